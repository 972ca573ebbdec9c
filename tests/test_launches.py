"""The simulator's launches through the whole check: a slice of the accuracy benchmark."""

from dataclasses import replace

import pytest

from aucgap.simulator import FAULTS, Scenario, demo_scenario, simulate
from benchmarks.accuracy.judging import check


@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS, start=900)))
def test_each_fault_is_the_one_cause(seed, fault):
    launch = simulate(replace(demo_scenario(fault), seed=seed))
    result = check(launch)
    assert [c for c in result.causes if c != "underpowered" or fault == c] == [fault]
    assert result.verdict == ("warn" if fault == "underpowered" else "fail")
    finding = result.finding(fault)
    assert finding.remedy and finding.explanation
    if guilty := launch.guilty[fault]:
        assert guilty == finding.subjects[0].name.replace(" ", "")


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(seed=930, form="offline", quirks=("downsampled", "lagged-rate", "outcome-column")),
        Scenario(seed=931, random=True, quirks=("float32", "drift", "sampled-logs", "threshold")),
        Scenario(seed=932, form="ab", quirks=("new-items", "one-visit", "drift")),
    ],
    ids=lambda scenario: scenario.form,
)
def test_a_healthy_launch_has_no_cause(scenario):
    result = check(simulate(scenario))
    assert set(result.causes) <= {"underpowered"}
    assert result.surviving_gain.low > 0
