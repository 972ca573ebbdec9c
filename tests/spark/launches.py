"""Small simulated launches, checked on both engines."""

from dataclasses import replace

import aucgap
from aucgap.simulator import demo_scenario, simulate
from benchmarks.spark.parity import differences


def written(fault, folder):
    """The config of the demo's launch at an eighth of its size, and the rows of a source."""
    scenario = demo_scenario(fault)
    simulate(replace(scenario, rows=scenario.rows // 8)).write(folder)
    return folder / "aucgap.toml", scenario.rows // 8


def assert_parity(fault, config):
    expected, found = (aucgap.check(config=config, engine=name) for name in ("duckdb", "spark"))
    assert (expected.engine, found.engine) == ("duckdb", "spark")
    assert list(differences(expected.model_dump(), found.model_dump())) == []
    assert found.causes[:1] == ([fault] if fault else [])
    assert [finding.rule for finding in found.findings if finding.status == "error"] == []
