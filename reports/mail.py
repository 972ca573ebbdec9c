"""The nightly mail's subject and bodies."""

from dataclasses import dataclass

from aucgap.checker.result import Change, Finding, Result
from aucgap.reports import digest
from aucgap.reports import format as fmt
from aucgap.reports.templating import render_template

NIGHTS_SHOWN = 8
"""Tonight, back to the same weekday a week ago."""

SUBJECTS_SHOWN = 5
"""A broken pipeline can fault hundreds of features, and Gmail clips a long body."""


@dataclass(frozen=True)
class ChangedRule:
    state: str
    rule: str
    subjects: str


def subject(result: Result) -> str:
    """As `fail 2026-03-02: feature-skew (1 new)`, so that the inbox alone tells the story."""
    changes = result.nightly.changes if result.nightly and result.nightly.previous else []
    counts = [
        f"{count} {state}"
        for state in ("new", "resolved")
        if (count := sum(change.state == state for change in changes))
    ]
    causes = [cause.finding.rule for cause in digest.causes(result) if not cause.finding.waived]
    line = result.verdict + (f" {result.nightly.date}" if result.nightly else "")
    if causes:
        line += f": {_some(causes, 2)}"
    return fmt.printable(line + (f" ({', '.join(counts)})" if counts else ""))


def text(result: Result) -> str:
    return _render("mail.txt", result)


def html(result: Result) -> str:
    """Tables and inline styles only, as mail clients drop the rest."""
    return _render("mail.html", result)


def _render(template: str, result: Result) -> str:
    nightly = result.nightly
    evaluations = digest.evaluations(result)
    return render_template(
        template,
        result=result,
        nightly=nightly,
        digest=digest,
        changed=_changed(nightly.changes) if nightly else [],
        causes=digest.causes(result),
        details=_details,
        crashed=[finding for finding in result.findings if finding.status == "error"],
        waivers=[(finding, waiver) for finding in result.findings for waiver in finding.waivers],
        evaluations=evaluations,
        two_models=any(evaluation.baseline for _, evaluation in evaluations),
        nights=nightly.history[-NIGHTS_SHOWN:][::-1] if nightly and nightly.previous else [],
    )


def _changed(changes: list[Change]) -> list[ChangedRule]:
    """One line for each state and rule, the new first."""
    names: dict[tuple[str, str], list[str]] = {}
    for change in sorted(changes, key=lambda change: list(fmt.CHANGE_WORDS).index(change.state)):
        subjects = names.setdefault((change.state, change.rule), [])
        if change.subject is not None:
            subjects.append(change.subject)
    return [
        ChangedRule(state, rule, fmt.printable(_some(subjects, SUBJECTS_SHOWN)))
        for (state, rule), subjects in names.items()
    ]


def _details(finding: Finding) -> list[str]:
    """The summary speaks of the worst feature, and tonight's news may be another."""
    lines = list(
        dict.fromkeys([finding.summary, *(s.detail for s in finding.subjects if s.detail)])
    )
    more = len(lines) - SUBJECTS_SHOWN
    return lines[:SUBJECTS_SHOWN] + ([f"The report has {more} more."] if more > 0 else [])


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
