"""The gain kernel: weighted, grouped AUCs, and any signed sum of them with its interval.

An AUC is a ratio of pairs ordered rightly to all pairs. Each is reduced to one row per independent
unit (a user, as a rule) that holds the unit's part in both. From these follow the unit's influence
on the AUC (DeLong's placement values, summed per unit as in Obuchowski 1997), and so the standard
error of a gain, or of a difference between gains on rows that overlap.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from aucgap.checker.engine import Engine
from aucgap.checker.sql import literal
from aucgap.checker.statistics import Measured

BINS_PER_E = 4096
"""Binned scores are tied if they differ by less than one part in this many."""
MAX_BINNING_ERROR = 5e-4
"""If binning could move an AUC by more, even with every tied pair one way, it is done exactly."""

Average = Literal["impressions", "equal", "clicks", "pooled"]

# What a group's pairs are multiplied by. The first three give a mean of the groups' own AUCs.
# `pooled` divides by no count of pairs, which position weights can bring to zero or below.
_GROUP_FACTOR: Mapping[Average, str] = {
    "impressions": "(pos + neg) / pairs",
    "equal": "1 / pairs",
    "clicks": "pos / pairs",
    "pooled": "1 / (pos + neg)",
}


@dataclass(frozen=True)
class Auc:
    """Which AUC to compute. All text is SQL over `table`, which needs a `_unit` column."""

    table: str
    score: str
    where: str = "TRUE"
    label: str = "label"
    weight: str = "weight"
    examination: str | None = None
    """The chance that the row was looked at. A click then counts as 1/θ positives."""
    stratum: str | None = None
    """Compare only rows that share this value, pooling all pairs. Strata cut across units."""
    group: str | None = None
    """Compare only rows that share this value, and average. A group lies within one unit."""
    average: Average = "impressions"
    exact: bool = False
    """Never bin the scores. Grouped AUCs are always exact."""


@dataclass(frozen=True)
class Contrast:
    """A signed sum of AUCs: one AUC, a gain, a difference of gains."""

    terms: tuple[tuple[Auc, float], ...]

    @staticmethod
    def of(auc: Auc) -> Contrast:
        return Contrast(((auc, 1),))

    @staticmethod
    def gain(table: str, **options: Any) -> Contrast:
        candidate, baseline = (
            Auc(table, score, **options) for score in ("candidate_score", "baseline_score")
        )
        return Contrast(((candidate, 1), (baseline, -1)))

    def __add__(self, other: Contrast) -> Contrast:
        total: dict[Auc, float] = defaultdict(float)
        for auc, factor in self.terms + other.terms:
            total[auc] += factor
        return Contrast(tuple((auc, factor) for auc, factor in total.items() if factor))

    def __mul__(self, by: float) -> Contrast:
        return Contrast(tuple((auc, factor * by) for auc, factor in self.terms))

    def __sub__(self, other: Contrast) -> Contrast:
        return self + other * -1

    def map(self, change: Callable[[Auc], Auc]) -> Contrast:
        return Contrast(()) + Contrast(tuple((change(auc), factor) for auc, factor in self.terms))

    def using(self, **changes: Any) -> Contrast:
        return self.map(lambda auc: replace(auc, **changes))

    def where(self, condition: str) -> Contrast:
        return self.map(lambda auc: replace(auc, where=f"{auc.where} AND ({condition})"))

    def weighted(self, factor: str) -> Contrast:
        return self.map(lambda auc: replace(auc, weight=f"{auc.weight} * ({factor})"))


@dataclass(frozen=True)
class Placed:
    """One AUC, and the table of its units."""

    value: float | None
    table: str
    sql: str
    rows: int
    pairs: float
    units: int
    positive_units: int
    negative_units: int
    groups: int
    """Groups that have a pair to compare."""
    groups_left_out: int


class Kernel:
    """Computes each AUC once, however many contrasts it enters."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._placed: dict[Auc, Placed] = {}
        self._measured: dict[Contrast, Measured | None] = {}
        self.asked: list[Auc] = []
        """Every AUC asked for, in order, so that a finding can show its SQL."""

    def place(self, auc: Auc) -> Placed:
        self.asked.append(auc)
        exact = replace(auc, exact=True)
        if auc.group or exact in self._placed:
            auc = exact
        if auc not in self._placed:
            self._placed[auc] = self._compute(auc, f"_units_{len(self._placed)}")
        return self._placed[auc]

    def value(self, contrast: Contrast) -> float | None:
        """The contrast without its interval. None if an AUC in it has no pair to compare."""
        total = 0.0
        for auc, factor in contrast.terms:
            value = self.place(auc).value
            if value is None:
                return None
            total += factor * value
        # The order of a parallel sum leaves rounding noise, which must not read as a gain.
        return round(total, 13)

    def measure(self, contrast: Contrast) -> Measured | None:
        value = self.value(contrast)
        if contrast not in self._measured:
            self._measured[contrast] = None if value is None else self._with_error(contrast, value)
        return self._measured[contrast]

    def _compute(self, auc: Auc, table: str) -> Placed:
        sql = _grouped(auc) if auc.group else _exact(auc) if auc.exact else _binned(auc)
        self._engine.materialize(table, sql)
        total = self._engine.row(f"""
            SELECT sum(pos_hits) AS hits, coalesce(sum(pos_pairs), 0) AS pairs,
                   sum(doubt) AS doubt, coalesce(sum(row_count), 0) AS row_count,
                   count(*) AS units,
                   count(*) FILTER (pos_pairs <> 0) AS positive_units,
                   count(*) FILTER (neg_pairs <> 0) AS negative_units,
                   coalesce(sum(used), 0) AS used, coalesce(sum(unused), 0) AS unused
            FROM {table}""")
        pairs = total["pairs"]
        if pairs > 0 and total["doubt"] > MAX_BINNING_ERROR * pairs:
            return self._compute(replace(auc, exact=True), table)
        return Placed(
            value=total["hits"] / pairs if pairs > 0 else None,
            table=table,
            sql=sql,
            rows=total["row_count"],
            pairs=pairs,
            units=total["units"],
            positive_units=total["positive_units"],
            negative_units=total["negative_units"],
            groups=total["used"],
            groups_left_out=total["unused"],
        )

    def _with_error(self, contrast: Contrast, value: float) -> Measured:
        if not contrast.terms:
            return Measured(0, 0)
        parts, degrees = [], []
        for auc, factor in contrast.terms:
            placed = self.place(auc)
            sides = {"pos": placed.positive_units}
            if not auc.group:
                sides["neg"] = placed.negative_units
            if min(sides.values()) < 2:
                return Measured(value, math.inf)
            if placed.units < placed.rows:
                degrees.append(min(sides.values()) - 1)
            influence = " + ".join(
                f"{literal(factor * math.sqrt(units / (units - 1)) / placed.pairs)}"
                f" * ({side}_hits - {literal(placed.value)} * {side}_pairs)"
                for side, units in sides.items()
            )
            parts.append(f"SELECT _unit, {influence} AS influence FROM {placed.table}")
        variance = self._engine.row(f"""
            SELECT sum(influence * influence) AS variance
            FROM (SELECT sum(influence) AS influence
                  FROM ({" UNION ALL ".join(parts)}) GROUP BY _unit)""")["variance"]
        return Measured(value, round(math.sqrt(variance), 14), min(degrees, default=None))


def _weighted_rows(auc: Auc) -> str:
    clicks = f"{auc.label} / ({auc.examination})" if auc.examination else auc.label
    return f"""weighted AS (
    SELECT _unit, {auc.group or auc.stratum or 0} AS part, {auc.score} AS score,
           CAST({auc.weight} AS DOUBLE) * ({clicks}) AS pos,
           CAST({auc.weight} AS DOUBLE) * (1 - {clicks}) AS neg
    FROM {auc.table}
    WHERE {auc.where} AND ({auc.score}) IS NOT NULL AND ({auc.group or auc.stratum or 0}) IS NOT NULL
)"""


# Under position weights a row is both positive and negative. Its pair with itself is left out.
_PER_UNIT = """SELECT _unit, count(*) AS row_count, 0 AS used, 0 AS unused,
       sum(pos * (neg_below - neg / 2)) AS pos_hits, sum(pos * (neg_all - neg)) AS pos_pairs,
       sum(neg * (pos_all - pos_below - pos / 2)) AS neg_hits,
       sum(neg * (pos_all - pos)) AS neg_pairs,
       sum(abs(pos * neg_in_doubt)) / 2 AS doubt
FROM placed GROUP BY _unit"""


def _exact(auc: Auc) -> str:
    part = "PARTITION BY part" if auc.stratum else ""
    return f"""WITH {_weighted_rows(auc)},
placed AS (
    SELECT _unit, pos, neg, 0 AS neg_in_doubt,
           sum(neg) OVER up_to - sum(neg) OVER ties / 2 AS neg_below,
           sum(pos) OVER up_to - sum(pos) OVER ties / 2 AS pos_below, neg_all, pos_all
    FROM weighted
    JOIN (SELECT part, sum(neg) AS neg_all, sum(pos) AS pos_all FROM weighted GROUP BY part)
        USING (part)
    WINDOW up_to AS ({part} ORDER BY score),
           ties AS ({part} ORDER BY score RANGE BETWEEN CURRENT ROW AND CURRENT ROW)
)
{_PER_UNIT}"""


def _binned(auc: Auc) -> str:
    return f"""WITH {_weighted_rows(auc)},
binned AS (
    SELECT *, CAST(sign(score) * floor({BINS_PER_E} * (ln(abs(score) + 1e-300) + 700)) AS INTEGER)
              AS bin
    FROM weighted
),
bins AS (
    SELECT part, bin, sum(pos) AS pos, sum(neg) AS neg, min(score) < max(score) AS mixed
    FROM binned GROUP BY part, bin
),
running AS (
    SELECT part, bin, CASE WHEN mixed THEN neg ELSE 0 END AS neg_in_doubt,
           sum(neg) OVER up_to - neg / 2 AS neg_below, sum(neg) OVER whole AS neg_all,
           sum(pos) OVER up_to - pos / 2 AS pos_below, sum(pos) OVER whole AS pos_all
    FROM bins
    WINDOW up_to AS (PARTITION BY part ORDER BY bin ROWS UNBOUNDED PRECEDING),
           whole AS (PARTITION BY part)
),
placed AS (SELECT * FROM binned JOIN running USING (part, bin))
{_PER_UNIT}"""


def _grouped(auc: Auc) -> str:
    usable = "row_count > 1 AND pos > 0" if auc.average == "pooled" else "pairs > 0"
    return f"""WITH {_weighted_rows(auc)},
placed AS (
    SELECT *, sum(neg) OVER up_to - sum(neg) OVER ties / 2 AS neg_below
    FROM weighted
    WINDOW up_to AS (PARTITION BY part ORDER BY score),
           ties AS (PARTITION BY part ORDER BY score RANGE BETWEEN CURRENT ROW AND CURRENT ROW)
),
per_group AS (
    SELECT _unit, count(*) AS row_count, sum(pos) AS pos, sum(neg) AS neg,
           sum(pos * (neg_below - neg / 2)) AS hits, sum(pos) * sum(neg) - sum(pos * neg) AS pairs
    FROM placed GROUP BY _unit, part
),
scaled AS (
    SELECT *, CASE WHEN {usable} THEN {_GROUP_FACTOR[auc.average]} END AS factor FROM per_group
)
SELECT _unit, sum(row_count) AS row_count, count(factor) AS used,
       count(*) - count(factor) AS unused, coalesce(sum(factor * hits), 0) AS pos_hits,
       coalesce(sum(factor * pairs), 0) AS pos_pairs, 0 AS neg_pairs, 0 AS doubt
FROM scaled GROUP BY _unit"""
