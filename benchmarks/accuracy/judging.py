"""Check one case, and hold the answer against the truth."""

import time
from dataclasses import asdict
from typing import Any

from aucgap import api
from aucgap.checker.result import Estimate, Finding
from aucgap.simulator import Launch, Scenario, simulate, with_lift
from benchmarks.accuracy.cases import Case
from benchmarks.accuracy.expectations import NAMES_ITS_SUBJECT, need_only_warn

Record = dict[str, Any]


def scenario_of(case: Case) -> Scenario:
    return case.scenario if case.lift is None else with_lift(case.scenario, case.lift)


def check(launch: Launch) -> api.CheckResult:
    return api.check(**launch.tables, config=launch.config | {"engine": {"threads": 1}})


def run(case: Case) -> Record:
    scenario = scenario_of(case)
    launch = simulate(scenario)
    record = {
        "id": case.id,
        "group": case.group,
        "scenario": asdict(scenario) | {"learner": scenario.learner and scenario.learner.__name__},
        "guilty": launch.guilty,
        "aimed_lift": case.lift,
        "true_lift": launch.true_lift,
    }
    started = time.process_time()
    try:
        result = check(launch)
    except Exception as error:  # One crash is one miss, and must not end a long run.
        return record | {"verdict": "error", "causes": [], "miss": f"raised {error!r}"}
    return record | {
        "seconds": round(time.process_time() - started, 2),
        "verdict": result.verdict,
        "causes": result.causes,
        "features": {f.rule: _subjects(f) for f in result.findings if f.fired},
        "symptoms": {f.rule: f.symptom_of for f in result.findings if f.symptom_of},
        "headline": result.headline,
        "auc_gain": _plain(result.offline and result.offline.auc_gain),
        "surviving_gain": _plain(result.surviving_gain),
        "lift": _plain(result.online and result.online.lift),
        "miss": miss(case, launch, result),
    }


def miss(case: Case, launch: Launch, result: api.CheckResult) -> str | None:
    """What is wrong with the answer, if anything."""
    faults = case.scenario.faults
    if result.verdict == "error":
        crashed = [f"{f.rule}: {f.summary}" for f in result.findings if f.status == "error"]
        return f"crashed in {'; '.join(crashed)}"
    if case.group in ("graded", "small-lifts"):
        return None
    if case.group in ("faults", "small-faults"):
        if result.causes[:1] != list(faults):
            return f"{faults[0]} is not the first cause"
        must_fail = case.group == "faults" and not need_only_warn(case.scenario)
        if must_fail and result.exit_code("fail") != 1:
            return "the gate stays open"
    else:
        allowed = {"underpowered", *(["gain-noise"] if case.group == "retrains" else [])}
        if false := [cause for cause in result.causes if cause not in {*faults, *allowed}]:
            return f"false alarm from {', '.join(false)}"
        if unnamed := [fault for fault in faults if fault not in result.causes]:
            return f"{' and '.join(unnamed)} not among the causes"
        if result.verdict == "inconclusive":
            return "inconclusive on enough rows"
    for rule, guilty in launch.guilty.items():
        if guilty and rule in NAMES_ITS_SUBJECT:
            first = [name.replace(" ", "") for name in _subjects(result.finding(rule))[:1]]
            if first != [guilty]:
                return f"{rule} does not name {guilty} first"
    return None


def _subjects(finding: Finding) -> list[str]:
    names = [subject.name for subject in finding.subjects]
    return names if finding.rule == "segment-loss" else finding.features or names


def _plain(estimate: Estimate | None) -> dict[str, float] | None:
    return estimate.model_dump(exclude={"p_value"}) if estimate else None
