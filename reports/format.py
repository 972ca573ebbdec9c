"""How numbers and statuses are worded, so that every report says them alike."""

import math
import re
from collections.abc import Callable

from aucgap.checker.result import Estimate, Finding

Style = Callable[[float | None], str]

ABSENT = "n/a"

STATUS_WORDS = {
    "fail": "Fail",
    "warn": "Warn",
    "error": "Error",
    "inconclusive": "Inconclusive",
    "skipped": "Skipped",
    "pass": "Pass",
}
"""Of rules and of verdicts, worst first."""

CHANGE_WORDS = {
    "new": "New",
    "open": "Still open",
    "unchecked": "Not checked tonight",
    "resolved": "Resolved",
}

# Controls, which a terminal obeys and XML forbids; overrides, which reorder the text around them;
# surrogates and the last two code points, which no encoder or XML parser accepts.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    r"""One line, with characters that would act instead of show spelled out, as `\x1b`."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def split_code(text: str) -> list[str]:
    """Prose at the even places, and what stood in backticks at the odd ones."""
    return re.split(r"`([^`]+)`", text)


def status(finding: Finding) -> str:
    return STATUS_WORDS[finding.status] + (", waived" if finding.waived else "")


def metric(value: float | None) -> str:
    """An AUC or the like. Launches are decided in its third decimal, so four are shown."""
    return ABSENT if value is None else f"{value:.4f}"


def gain(value: float | None) -> str:
    return ABSENT if value is None else f"{value:+z.4f}"


def share(value: float | None) -> str:
    """A percentage. Rounding never turns a few into none, or nearly all into all."""
    if value is None:
        return ABSENT
    if 0.9999 < value < 1:
        return ">99.99%"
    if 0 < abs(value) < 0.001:
        return f"{100 * value:.2g}%"
    return f"{value:,.2%}" if 0 < abs(value) < 0.1 or 0.999 < value < 1 else f"{value:,.1%}"


def lift(value: float | None) -> str:
    return ABSENT if value is None else f"{value:+z,.2%}"


def number(value: float | None) -> str:
    """A figure of unknown scale: counts in full, the rest to four significant digits."""
    if value is None or not math.isfinite(value):
        return ABSENT
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.4g}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def interval(measured: Estimate | None, style: Style = gain) -> str:
    """`low to high`, or nothing where there is no interval."""
    if measured is None or measured.low is None or measured.high is None:
        return ""
    return f"{style(measured.low)} to {style(measured.high)}"


def estimate(measured: Estimate | None, style: Style = gain) -> str:
    """`value (low to high)`."""
    if measured is None:
        return ABSENT
    bounds = interval(measured, style)
    return style(measured.value) + (f" ({bounds})" if bounds else "")
