"""The short summary that a check prints."""

import textwrap

from aucgap.checker.result import Evaluation, Result
from aucgap.reports import digest
from aucgap.reports import format as fmt

WIDTH = 88


def render(result: Result) -> str:
    """Plain text without a final newline."""
    blocks = [
        _wrapped(result.headline, f"{result.verdict.upper()}  "),
        *(_metrics(title, evaluation) for title, evaluation in digest.evaluations(result)),
        _outlook(result),
        *(_cause(cause) for cause in digest.causes(result)),
        _asides(result),
        _wrapped(result.coverage, "Coverage: "),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _metrics(title: str, evaluation: Evaluation) -> list[str]:
    rows = [(f"{title}, {fmt.count(evaluation.rows, 'row')}", " AUC", " GAUC")]
    rows += [
        (f"  {name.lower()}", f" {fmt.metric(model.auc)}", f" {fmt.metric(model.gauc)}")
        for name, model in digest.models(evaluation)
    ]
    if gains := [evaluation.auc_gain, evaluation.gauc_gain] if evaluation.auc_gain else []:
        auc, gauc = (fmt.estimate(gain) if gain else f" {fmt.ABSENT}" for gain in gains)
        rows.append(("  gain (95% interval)", auc, gauc))
    return [f"{name:<27} {auc:<29} {gauc}" for name, auc, gauc in rows]


def _outlook(result: Result) -> list[str]:
    lines = []
    if result.surviving_gain:
        scale = digest.surviving_scale(result.waterfall)
        lines.append(f"Surviving gain: {fmt.estimate(result.surviving_gain)} {scale}")
        lines += _wrapped(result.surviving_note, "  ")
    else:
        lines += _wrapped(result.surviving_note, "Surviving gain: ")
    if result.online and result.online.lift:
        lines.append(f"Online lift:    {fmt.estimate(result.online.lift, fmt.lift)} per impression")
    return lines


def _cause(cause: digest.Cause) -> list[str]:
    finding = cause.finding
    return [
        fmt.printable(f"Cause: {finding.rule} ({fmt.status(finding).lower()})"),
        *_wrapped(finding.summary, "  "),
        *_wrapped(", ".join(symptom.rule for symptom in cause.symptoms), "  Also shows as: "),
        *_wrapped(finding.remedy or "", "  Remedy: "),
    ]


def _asides(result: Result) -> list[str]:
    """What bears on the verdict without being a cause."""
    lines = [line for demand in result.gate for line in _wrapped(demand, "Gate not met: ")]
    for finding in result.findings:
        if finding.status == "error":
            lines += _wrapped(f"{finding.rule}: {finding.summary}", "Crashed: ")
        elif finding.waived and finding.rule not in result.causes:
            lines += _wrapped(f"{finding.rule}: {finding.summary}", "Waived: ")
    return lines


def _wrapped(text: str, lead: str) -> list[str]:
    # Names and paths stay whole, so that they can be copied and searched for.
    return textwrap.wrap(
        fmt.printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
