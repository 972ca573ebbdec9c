"""What a Spark application planned and moved, from its event log."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def logging_to(folder: Path) -> dict[str, str]:
    """Spark's settings for a log that `read` can follow."""
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
    }


@dataclass
class Traffic:
    shuffled_bytes: int = 0
    task_seconds: float = 0
    executors: set[str] = field(default_factory=set)
    funnels: Counter[int] = field(default_factory=Counter)
    """The rows through each exchange that a plan leads into a single task."""
    stages: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The shuffled rows that each task of a stage read."""

    @property
    def widest_funnel(self) -> int:
        return max(self.funnels.values(), default=0)

    def worst_share(self, at_least: int) -> float:
        """Among stages that read this many rows, the most that fell to one task."""
        large = (tasks for tasks in self.stages.values() if sum(tasks) >= at_least)
        return max((max(tasks) / sum(tasks) for tasks in large), default=0)


def read(log: Path, offset: int = 0) -> Traffic:
    traffic, counters = Traffic(), set[int]()
    with log.open("rb") as lines:
        lines.seek(offset)
        for event in (json.loads(line) for line in lines if line.endswith(b"\n")):
            if "sparkPlanInfo" in event:
                counters.update(_funnel_counters(event["sparkPlanInfo"]))
            elif event["Event"] == "SparkListenerTaskEnd" and "Task Metrics" in event:
                task, moved = event["Task Info"], event["Task Metrics"]
                traffic.executors.add(task["Executor ID"])
                traffic.task_seconds += moved["Executor Run Time"] / 1000
                traffic.shuffled_bytes += moved["Shuffle Write Metrics"]["Shuffle Bytes Written"]
                received = moved["Shuffle Read Metrics"]["Total Records Read"]
                traffic.stages[event["Stage ID"]].append(received)
                for update in task["Accumulables"]:
                    if update["ID"] in counters:
                        traffic.funnels[update["ID"]] += int(update["Update"])
    return traffic


def _funnel_counters(plan: dict[str, Any]) -> Iterator[int]:
    if plan["simpleString"].startswith("Exchange SinglePartition"):
        yield from (
            m["accumulatorId"] for m in plan["metrics"] if m["name"] == "shuffle records written"
        )
    for child in plan["children"]:
        yield from _funnel_counters(child)
