"""The one place where names and values become SQL text."""

from collections.abc import Mapping, Sequence


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(value: str | float | bool | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    # An exponent makes the literal a DOUBLE; without one it would be a DECIMAL.
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


def bucket(expression: str, edges: Sequence[float], first: int = 0) -> str:
    """SQL for `first` plus the number of ascending edges that lie below the value."""
    if not edges:
        return str(first)
    middle = len(edges) // 2
    below = bucket(expression, edges[:middle], first)
    above = bucket(expression, edges[middle + 1 :], first + middle + 1)
    return f"CASE WHEN {expression} <= {literal(edges[middle])} THEN {below} ELSE {above} END"


def lookup(expression: str, values: Mapping[int, float], default: float) -> str:
    """SQL that maps an integer expression to numbers."""
    if not values:
        return literal(default)
    branches = " ".join(f"WHEN {key} THEN {literal(value)}" for key, value in values.items())
    return f"CASE {expression} {branches} ELSE {literal(default)} END"


def element(values: Sequence[float], index: str) -> str:
    """SQL that picks from a list of numbers by a zero-based index."""
    return f"[{', '.join(map(literal, values))}][1 + {index}]"
