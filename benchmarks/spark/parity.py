"""Holds a result from Spark against the same check on DuckDB."""

import math
from collections.abc import Iterator
from typing import Any

TOLERANCE = 1e-9
OWN = {"engine", "created", "seconds", "sql"}
"""What may differ: a finding's SQL holds fitted numbers with all their digits."""


def differences(one: Any, other: Any, place: str = "result") -> Iterator[str]:
    """Every field in which two dumped results differ, numbers by more than rounding."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one.keys() - OWN:
            yield from differences(one[key], other[key], f"{place}.{key}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, (left, right) in enumerate(zip(one, other, strict=True)):
            name = left.get("rule", index) if isinstance(left, dict) else index
            yield from differences(left, right, f"{place}[{name}]")
    elif isinstance(one, float) and isinstance(other, float):
        close = math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        if not close and not (math.isnan(one) and math.isnan(other)):
            yield f"{place}: {one!r} against {other!r}"
    elif one != other:
        yield f"{place}: {one!r} against {other!r}"
