"""What a reader wants first, picked from a result in the same way for every report."""

from dataclasses import dataclass

from aucgap.checker.result import Evaluation, Finding, ModelMetrics, Online, Result, Step

UNPAIRED = (
    "Each arm's AUC comes from different impressions, chosen by its own model, "
    "so the two do not compare like the paired offline ones."
)


@dataclass(frozen=True)
class Cause:
    finding: Finding
    symptoms: list[Finding]


def causes(result: Result) -> list[Cause]:
    """The result's causes, most likely first."""
    by_rule = {finding.rule: finding for finding in result.findings}
    return [
        Cause(by_rule[rule], symptoms(result, rule)) for rule in result.causes if rule in by_rule
    ]


def symptoms(result: Result, rule: str) -> list[Finding]:
    """The findings that `rule` accounts for, directly or through another symptom."""
    roots = {rule}
    while (
        wider := roots | {each.rule for each in result.findings if each.symptom_of in roots}
    ) != roots:
        roots = wider
    return [each for each in result.findings if each.rule in roots - {rule}]


def faults(result: Result) -> list[Finding]:
    """The findings that fired or crashed, worst first, each cause followed by its symptoms."""
    ordered = [each for cause in causes(result) for each in (cause.finding, *cause.symptoms)]
    ordered += [each for each in result.findings if each.fired or each.status == "error"]
    return list({finding.rule: finding for finding in ordered}.values())


def next_step(result: Result) -> Finding | None:
    """The first cause that has a remedy and still counts."""
    found = (cause.finding for cause in causes(result))
    return next((finding for finding in found if finding.remedy and not finding.waived), None)


def evaluations(result: Result) -> list[tuple[str, Evaluation]]:
    """The sources that have metrics, by title."""
    titled: list[tuple[str, Evaluation]] = []
    if result.offline:
        titled.append(("Offline", result.offline))
    if result.online:
        titled.append(("Online, per arm" if is_ab(result.online) else "Online", result.online))
    return titled


def is_ab(evaluation: Evaluation | None) -> bool:
    return isinstance(evaluation, Online) and evaluation.form == "ab"


def models(evaluation: Evaluation) -> list[tuple[str, ModelMetrics]]:
    both = (("Baseline", evaluation.baseline), ("Candidate", evaluation.candidate))
    return [(name, model) for name, model in both if model]


def surviving_scale(steps: list[Step]) -> str:
    """The metric that the surviving gain is counted in."""
    return steps[-1].metric.upper() if steps else "AUC"
