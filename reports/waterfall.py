"""Lays out the waterfall."""

from dataclasses import dataclass

from aucgap.checker.result import Step
from aucgap.reports import axis
from aucgap.reports import format as fmt


@dataclass(frozen=True)
class Bar:
    step: Step
    before: float | None
    """The gain that this step started from. None where that was on another scale."""
    rescaled: bool

    @property
    def change(self) -> str:
        """What the step did to the gain, where that shows in the digits printed."""
        moved = 0 if self.before is None else round(self.step.gain.value - self.before, 4)
        return fmt.gain(moved) if moved else ""

    @property
    def lost(self) -> bool:
        return self.change.startswith("-")


@dataclass(frozen=True)
class Waterfall:
    x: axis.Axis
    bars: list[Bar]


def lay_out(steps: list[Step]) -> Waterfall:
    bars = []
    for previous, step in zip([None, *steps], steps, strict=False):
        rescaled = previous is not None and previous.metric != step.metric
        bars.append(Bar(step, previous.gain.value if previous and not rescaled else None, rescaled))
    ends = [end for step in steps for end in (step.gain.value, step.gain.low, step.gain.high)]
    return Waterfall(axis.numeric([0, *ends]), bars)
