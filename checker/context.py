"""What rules work with: the sources, the kernel, and facts that several of them share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aucgap.checker.config import Config
from aucgap.checker.engine import Engine
from aucgap.checker.kernel import Contrast, Kernel
from aucgap.checker.result import Finding
from aucgap.checker.rule import TooLittleData
from aucgap.checker.source import Source
from aucgap.checker.statistics import Measured

T = TypeVar("T")


@dataclass(frozen=True)
class Sources:
    offline: Source | None = None
    online: Source | None = None
    train: Source | None = None
    random: Source | None = None

    @property
    def given(self) -> list[Source]:
        return [source for source in (self.offline, self.online, self.train, self.random) if source]

    @property
    def reference(self) -> Source:
        """What the online log is compared with: the offline source, if there is one."""
        return self.offline or self["online"]

    @property
    def evaluation(self) -> Source:
        """The rows on which the gain is claimed: offline, unless only online has both scores."""
        sides = [source for source in (self.offline, self.online) if source]
        return next((source for source in sides if source.paired), sides[0])

    def __getitem__(self, role: str) -> Source:
        """A source that the caller's needs have vouched for."""
        source: Source | None = getattr(self, role)
        if source is None:
            raise LookupError(f"there is no {role} source")
        return source


class Context:
    def __init__(self, engine: Engine, config: Config, sources: Sources) -> None:
        self.engine = engine
        self.config = config
        self.sources = sources
        self.kernel = Kernel(engine)
        self.findings: list[Finding] = []
        """Those of the rules that have run."""
        self._shared: dict[Callable[..., Any], Any] = {}

    def shared(self, build: Callable[[Context], T]) -> T:
        """The result of `build`, which runs once, when it is first asked for."""
        if build not in self._shared:
            self._shared[build] = build(self)
        result: T = self._shared[build]
        return result

    def enough(self, rows: float, positives: float) -> bool:
        return min(positives, rows - positives) >= self.config.metrics.min_class_rows

    def demand_enough(self, *sources: Source) -> None:
        for source in sources:
            if not self.enough(source.rows, source.positives):
                raise TooLittleData(self.shortfall(source))

    def shortfall(self, source: Source) -> str:
        return (
            f"The {source.role} source has too few rows to judge: {source.positives:,} positives "
            f"and {source.rows - source.positives:,} negatives, where "
            f"{self.config.metrics.min_class_rows:,} of each are needed."
        )

    def measure(self, contrast: Contrast) -> Measured:
        """A contrast without which the rule cannot judge."""
        measured = self.kernel.measure(contrast)
        if measured is None:
            raise TooLittleData("The rows hold no positive and negative that can be compared.")
        return measured
