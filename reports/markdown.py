"""A summary for a pull request or a job page, in GitHub's and GitLab's Markdown."""

import re
from collections.abc import Iterable

from aucgap.checker.result import Finding, Result
from aucgap.reports import digest
from aucgap.reports import format as fmt

# Everything that can open markup, mathematics, an emoji, an issue reference or a bare link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|~&$#!]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def render(result: Result) -> str:
    blocks = [
        f"## aucgap: {fmt.STATUS_WORDS[result.verdict]}",
        _paragraph(result.headline),
        *(f"**Gate not met:** {_text(demand)}" for demand in result.gate),
        _metrics(result),
        *_outlook(result),
        *_causes(result),
        *_waterfall(result),
        *_rules(result),
        f"**Coverage:** {_text(result.coverage)}" if result.coverage else "",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _metrics(result: Result) -> str:
    rows = []
    for title, evaluation in digest.evaluations(result):
        rows += [
            [title, name, fmt.metric(model.auc), fmt.metric(model.gauc)]
            for name, model in digest.models(evaluation)
        ]
        if evaluation.auc_gain:
            gains = fmt.estimate(evaluation.auc_gain), fmt.estimate(evaluation.gauc_gain)
            rows.append([title, "**Gain** (95% interval)", *gains])
    return _table(["Source", "Model", "AUC", "GAUC"], rows)


def _outlook(result: Result) -> Iterable[str]:
    if result.surviving_gain:
        scale = digest.surviving_scale(result.waterfall)
        gain = f"{fmt.estimate(result.surviving_gain)} {scale}."
        yield f"**Surviving gain:** {gain} {_text(result.surviving_note)}".rstrip()
    elif result.surviving_note:
        yield f"**Surviving gain:** {_text(result.surviving_note)}"
    if result.online and digest.is_ab(result.online):
        lift = fmt.estimate(result.online.lift, fmt.lift)
        yield f"**Online lift:** {lift} per impression. {digest.UNPAIRED}"


def _causes(result: Result) -> Iterable[str]:
    for cause in digest.causes(result):
        finding = cause.finding
        yield f"### {fmt.status(finding)}: {_text(finding.rule)}"
        yield _paragraph(finding.summary)
        if finding.remedy:
            yield f"**Remedy:** {_text(finding.remedy)}"
        if cause.symptoms:
            yield f"Also shows as {_text(', '.join(each.rule for each in cause.symptoms))}."
    for finding in result.findings:
        if finding.status == "error":
            yield f"### Error: {_text(finding.rule)}"
            yield _paragraph(finding.summary)
        for waiver in finding.waivers:
            scope = finding.rule + (f", `{waiver.feature}`" if waiver.feature else "")
            state = "Waiver expired" if waiver.expired else "Waived until"
            yield f"**{state} {waiver.expires}** ({_text(scope)}): {_text(waiver.reason)}"


def _waterfall(result: Result) -> Iterable[str]:
    if len(result.waterfall) < 2:
        return
    yield "### Where the gain goes"
    yield _table(
        ["Step", "Rule", "Scale", "Gain (95% interval)"],
        [
            [_cell(step.step), _cell(step.rule or ""), step.metric.upper(), fmt.estimate(step.gain)]
            for step in result.waterfall
        ],
    )


def _rules(result: Result) -> Iterable[str]:
    if not result.findings:
        return
    yield f"<details><summary>{fmt.count(len(result.findings), 'rule')}</summary>"
    yield _table(
        ["Status", "Rule", "Summary"],
        [[fmt.status(each), _cell(each.rule), _cell(_gist(each))] for each in result.findings],
    )
    yield "</details>"


def _gist(finding: Finding) -> str:
    return (f"Symptom of {finding.symptom_of}. " if finding.symptom_of else "") + finding.summary


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str, pipe: str = "|") -> str:
    """Text that stays text, but for its code spans."""
    parts = fmt.split_code(fmt.printable(text))
    # A backslash does not stop a mention; an invisible joiner after the @ does. One between two
    # code spans keeps their backticks from pairing up differently.
    parts[::2] = [_ACTIVE.sub(r"\\\g<0>", part).replace("@", "@&#8288;") for part in parts[::2]]
    parts[2:-1:2] = [part or "&#8288;" for part in parts[2:-1:2]]
    parts[1::2] = [f"`{code.replace('|', pipe)}`" for code in parts[1::2]]
    return "".join(parts)


def _cell(text: str) -> str:
    """In a table, a pipe ends the cell even inside a code span."""
    return _text(text, pipe=r"\|")


def _paragraph(text: str) -> str:
    """At the start of a line, text could also open a list, a rule or a GitLab quick action."""
    return re.sub(r"^(\d+(?=[.)](?:\s|$))|(?=[-+/]))", r"\1\\", _text(text.strip()))
