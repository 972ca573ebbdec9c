"""The results as Markdown."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence

from scipy.stats import spearmanr

from aucgap.simulator import FORMS, VARIANTS
from benchmarks.accuracy import cases
from benchmarks.accuracy.expectations import NOT_ABOUT_RANKING, SHOWN_BY
from benchmarks.accuracy.judging import Record


def render(records: Sequence[Record], runs: Sequence[dict[str, bool]]) -> str:
    """Rows and tables for which nothing was run are left out."""
    sizes = [f"{rows:,} rows" for rows in cases.SMALL_ROWS]
    tables = [
        _table("Accuracy", ["measure", "target", "measured"], _headline(records, runs)),
        _table("Right answers by fault and form of log", ["rule", *FORMS], _by_form(records)),
        _table("Small faults named first", ["fault", "log", "strength", *sizes], _faults(records)),
        _table(
            "Small lifts whose direction an interval tells",
            ["true lift", "rows", "surviving gain", "A/B lift", "A/B margin", "told wrongly"],
            _lifts(records),
        ),
    ]
    return "\n\n".join(filter(None, tables))


def _headline(records: Sequence[Record], runs: Sequence[dict[str, bool]]) -> Iterator[list[str]]:
    for group, measure, target, counts_misses in (
        ("faults", "true cause first, with its feature, and the gate closes", "98% or more", False),
        ("pairs", "two independent faults, both named and nothing else", "95% or more", False),
        ("healthy", "healthy launches with any cause but `underpowered`", "2% or fewer", True),
        ("retrains", "equally good retrains with any other cause but `gain-noise`", "none", True),
    ):
        if chosen := _under(records, group):
            yield [measure, target, _share([bool(r["miss"]) == counts_misses for r in chosen])]
    forecast = [
        record
        for record in records
        if record.get("surviving_gain")
        and record["auc_gain"]
        and not record["group"].startswith("small")
        and not set(record["scenario"]["variants"]) & set(NOT_ABOUT_RANKING)
    ]
    if len(forecast) >= 10:
        truth = [record["true_lift"] for record in forecast]
        surviving, plain = (
            spearmanr([record[key]["value"] for record in forecast], truth).statistic
            for key in ("surviving_gain", "auc_gain")
        )
        yield [
            "rank correlation of the surviving gain with the true lift",
            "0.8 or more",
            f"{surviving:.2f} in {len(forecast)} launches (plain AUC gain: {plain:.2f})",
        ]
    for name in runs[0] if runs else ():
        held = _share([run[name] for run in runs])
        yield [f"coverage of the {name}'s 95% interval in A/A runs", "93 to 97%", held]


def _by_form(records: Sequence[Record]) -> Iterator[list[str]]:
    for rule, variants in VARIANTS.items():
        chosen = [r for r in _under(records, "faults") if rule in r["guilty"]]
        cells = [
            _right([r for r in chosen if r["scenario"]["form"] == form])
            if any(form in SHOWN_BY[variant] for variant in variants)
            else "cannot show it"
            for form in FORMS
        ]
        if chosen:
            yield [f"`{rule}`", *cells]


def _faults(records: Sequence[Record]) -> Iterator[list[str]]:
    for (variant, form), strength in itertools.product(cases.SMALL_FAULTS, cases.SMALL_STRENGTHS):
        name = f"small-faults/{variant}/{strength}"
        if chosen := _under(records, name):
            (rule,) = chosen[0]["guilty"]
            cells = [_right(_under(chosen, f"{name}/{rows}")) for rows in cases.SMALL_ROWS]
            yield [f"`{rule}` ({variant})", form, f"{strength:.0%}", *cells]


def _lifts(records: Sequence[Record]) -> Iterator[list[str]]:
    for lift, rows in itertools.product(cases.LIFTS, cases.LIFT_ROWS):
        if chosen := [r for r in _under(records, f"small-lifts/{lift}/{rows}") if r.get("lift")]:
            told = [
                [_direction(record[key]) * record["true_lift"] for record in chosen]
                for key in ("surviving_gain", "lift")
            ]
            margin = statistics.median((r["lift"]["high"] - r["lift"]["low"]) / 2 for r in chosen)
            yield [
                f"{statistics.mean(record['true_lift'] for record in chosen):+.1%}",
                f"{rows:,}",
                *(f"{sum(sign > 0 for sign in signs)} of {len(signs)}" for signs in told),
                f"±{margin:.1%}",
                str(sum(sign < 0 for signs in told for sign in signs)),
            ]


def _direction(estimate: dict[str, float] | None) -> int:
    if not estimate or estimate["low"] is None:
        return 0
    return (estimate["low"] > 0) - (estimate["high"] < 0)


def _under(records: Sequence[Record], prefix: str) -> list[Record]:
    return [record for record in records if record["id"].startswith(f"{prefix}/")]


def _right(records: Sequence[Record]) -> str:
    return f"{sum(not r['miss'] for r in records)} of {len(records)}" if records else "not run"


def _share(hits: Sequence[bool]) -> str:
    return f"{sum(hits) / len(hits):.1%} ({sum(hits):,} of {len(hits):,})"


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines]) if len(lines) > 2 else ""
