"""What is new, still open or resolved, and each night in brief for the trend."""

import datetime
from collections.abc import Iterable

from aucgap.checker.result import Change, Finding, ModelMetrics, Night, Result

Fault = tuple[str, str | None]
"""A rule, and the feature or segment at fault if it names one."""

_JUDGED = ("pass", "warn", "fail")


def brief(date: datetime.date, result: Result) -> Night:
    """The trend follows the candidate as served, or offline where there is no online log."""
    source = result.online or result.offline
    model = (source and source.candidate) or ModelMetrics()
    return Night(
        date=date,
        verdict=result.verdict,
        auc=model.auc,
        gauc=model.gauc,
        calibration=model.calibration,
        statuses={finding.rule: finding.status for finding in result.findings},
    )


def changes(earlier: Iterable[Result], tonight: Result) -> list[Change]:
    """Tonight's faults against those left open by `earlier`, which is oldest first.

    The nights are replayed instead of trusting the last one's stored changes, since a night
    before it may have been filled in or run again since.
    """
    compared: list[Change] = []
    for result in (*earlier, tonight):
        still_open = [(c.rule, c.subject) for c in compared if c.state != "resolved"]
        compared = _compare(still_open, result)
    return compared


def _compare(before: list[Fault], result: Result) -> list[Change]:
    findings = {finding.rule: finding for finding in result.findings}
    now = [(f.rule, subject) for f in result.findings if f.fired for subject in _at_fault(f)]
    open_rules = {rule for rule, _ in before}
    compared = []
    for rule, subject in now:
        known = (rule, subject) in before if subject is not None else rule in open_rules
        # A symptom is no news beside its cause, but one that was open has not gone away.
        if known or not findings[rule].symptom_of:
            compared.append(Change(rule=rule, subject=subject, state="open" if known else "new"))
    for rule, subject in before:
        finding = findings.get(rule)
        if (rule, subject) in now or (finding and finding.fired and subject is None):
            continue
        cleared = finding is not None and _judged(finding, subject)
        compared.append(
            Change(rule=rule, subject=subject, state="resolved" if cleared else "unchecked")
        )
    return compared


def _at_fault(finding: Finding) -> list[str | None]:
    names = [subject.name for subject in finding.subjects if subject.status in ("warn", "fail")]
    return [*dict.fromkeys(names or finding.features)] or [None]


def _judged(finding: Finding, subject: str | None) -> bool:
    own = [entry.status for entry in finding.subjects if entry.name == subject]
    return all(status in _JUDGED for status in (finding.status, *own))
