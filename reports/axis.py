"""Axes: where a value lies, as a percentage of the plot, and which ticks fit on a phone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

# A plot stretches with the page while its text keeps its size, so labels are chosen for the
# narrowest one: that of a 320-pixel screen.
NARROWEST = 200
CHARACTER = 7
GAP = 8
MOST_TICKS = 6
LONGEST_LABEL = 14
LARGEST = 1e300
"""Beyond this, a span would overflow."""


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    labels: dict[float, str]

    def at(self, value: float) -> float:
        inside = min(max(value, self.low), self.high)
        return round(100 * (inside - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.at(value), label) for value, label in self.labels.items()]

    @property
    def label_width(self) -> int:
        return CHARACTER * max(map(len, self.labels.values()), default=0)


def numeric(
    values: Iterable[float | None], *, percent: bool = False, upright: bool = False
) -> Axis:
    """An axis around the values. An upright one stacks its labels, so their width is no limit."""
    known = [min(max(value, -LARGEST), LARGEST) for value in values if value is not None]
    low, high = min(known, default=0), max(known, default=1)
    if math.isclose(low, high, rel_tol=1e-9, abs_tol=1 / LARGEST):
        margin = abs(low) / 20 if abs(low) > 1 / LARGEST else 0.01
        low, high = low - margin, high + margin
    else:
        # An axis that ends at zero does so exactly, since bars stand on it.
        margin = (high - low) / 30
        low, high = low and low - margin, high and high + margin

    magnitude = math.floor(math.log10(high - low))
    labels: dict[float, str] = {}
    for exponent, digit in product(range(magnitude, magnitude - 3, -1), (5, 2, 1)):
        step = digit * 10.0**exponent
        multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
        finer = {n * step: _label(n * step, exponent, percent) for n in multiples}
        needed = CHARACTER * max(map(len, finer.values()), default=0) + GAP
        fits = upright or NARROWEST * step / (high - low) >= needed
        if len(labels) >= 2 and not (fits and len(finer) <= MOST_TICKS):
            break
        labels = finer
    if not upright and len(labels) > 2 and not _apart(labels, high - low):
        labels = {end: labels[end] for end in (min(labels), max(labels))}
    return Axis(low, high, labels)


def categorical(names: Sequence[str]) -> Axis:
    """Category n lies at n. The last is always labelled: it is tonight, or the tail."""
    shown = [
        name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…" for name in names
    ]
    places = range(len(names) - 1, -1, -stride(shown))
    return Axis(-0.5, max(len(names), 1) - 0.5, {place: shown[place] for place in places})


def stride(names: Sequence[str]) -> int:
    """Every how many of these names one can be written side by side."""
    needed = CHARACTER * max(map(_columns, names), default=0) + GAP / 2
    return max(1, math.ceil(len(names) * needed / NARROWEST))


def _columns(name: str) -> int:
    """Letters beyond Latin may be twice as wide."""
    return sum(1 if ord(character) < 0x2E80 else 2 for character in name)


def _apart(labels: dict[float, str], span: float) -> bool:
    first, second, *_ = labels
    return NARROWEST * (second - first) / span >= CHARACTER * max(map(len, labels.values()))


def _label(value: float, exponent: int, percent: bool) -> str:
    """With as many digits as tell one tick from the next."""
    if value == 0:
        return "0"
    if percent:
        return _label(100 * value, exponent + 2, percent=False) + "%"
    if -6 < exponent < 6:
        return f"{value:,.{max(0, -exponent)}f}"
    digits = math.floor(math.log10(abs(value))) - exponent + 1
    return f"{value:.{max(1, digits)}g}"
