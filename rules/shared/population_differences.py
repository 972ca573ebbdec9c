"""Feature differences without matched rows, from the two sides' distributions."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from aucgap.checker import sql
from aucgap.checker.context import Context
from aucgap.checker.engine import Row
from aucgap.checker.examples import example_rows, identity
from aucgap.checker.kernel import Auc, Contrast
from aucgap.rules.shared.bins import QUANTILES, Bins, feature_bins, sample
from aucgap.rules.shared.dependence import dependence, effect, worth
from aucgap.rules.shared.difference import EXAMINED, Difference, distance, falling_auc
from aucgap.rules.shared.profiles import Array, Histogram, comparable, offline_profile, profile
from aucgap.rules.shared.sampling import sampling
from aucgap.rules.shared.serving import holding

SHIFTED = 0.1
"""The distance between distributions from which a feature counts as different."""
FAR = 0.3
"""The distance that the traffic of other days seldom reaches."""
RESCALED = 2.5
"""The factor that a change of units reaches and a change in the traffic does not."""


def population_differences(context: Context) -> list[Difference]:
    online, bins = context.sources["online"], context.shared(feature_bins)
    here, rows = context.shared(offline_profile), context.shared(comparable).online
    arms = [f"{rows} AND arm = '{arm}'" for arm in ("baseline", "candidate")]
    wheres = arms if online.has("arm") else [rows]
    fair, *steered = (profile(context, online, where) for where in wheres)
    query, fit = context.engine.log[-1], context.shared(dependence)

    differences = []
    for name in sorted(bins, key=lambda name: -fit.shares.get(name, 0)):
        if name not in fair:
            gone = replace(here[name], weight=np.eye(len(here[name].rows))[0])
            sides = here[name], gone
            differences.append(
                Difference(bins[name], sides, False, 1, absent=True, fill=0, gross=True)
            )
            continue
        found = _compared(bins[name], here[name], fair[name], len(bins))
        # The candidate's ranking shifts its own arm, where only a gross fault can be told from
        # that.
        for side in steered:
            own = _compared(bins[name], here[name], side[name], len(bins))
            if own and own.gross and not (found and found.gross):
                found = own
        plain = not found or not (found.fill is not None or found.gross)
        if plain and fit.depends_on(name):
            same = _difference(bins[name], here[name], fair[name])
            same.own_auc = _own_auc(context, same, wheres[0])
            same.recoded = not same.own_auc and _recoded(here[name], fair[name])
            found = same if same.own_auc or same.recoded else found
        if found:
            found.sql = [query]
            differences.append(found)
    del differences[EXAMINED:]
    _blame(context, differences)
    return differences


def _difference(bins: Bins, offline: Histogram, online: Histogram) -> Difference:
    apart = distance(bins, offline.shares, online.shares)
    return Difference(bins, (offline, online), matched=False, share=apart)


def _compared(bins: Bins, offline: Histogram, online: Histogram, tests: int) -> Difference | None:
    if not offline.rows.sum() or not online.rows.sum():
        return None
    # Rows repeat their user's or item's value, so they count for far fewer than they are.
    independent = min(offline.rows.sum(), online.rows.sum()) / 5
    noise = math.sqrt(math.log(2000 * tests) / independent)
    found = _difference(bins, offline, online)
    found.fill = _fill(bins, found.offline, found.online, noise)
    if found.fill is None and found.share < max(SHIFTED, noise):
        return None
    found.factor = _factor(bins) if found.fill is None else None
    found.gross = _gross(found)
    return found


def _fill(bins: Bins, offline: Array, online: Array, noise: float) -> int | None:
    target = max(bins.single, key=lambda index: online[index] - offline[index])
    excess = online[target] - offline[target]
    # A value that is common anyway, such as a flag's 0, moves with the traffic.
    ordinary = target != 0 and bins.distinct <= QUANTILES
    needed = 0.02 if offline[target] < 0.01 else 0.4 if ordinary else 0.15
    chance = 2 * noise * math.sqrt(max(offline[target] * (1 - offline[target]), 0.01))
    if excess < max(needed * (1 - offline[target]), chance):
        return None
    rest = (np.delete(shares, target) for shares in (offline, online))
    kept_shape = online[target] > 0.98 or distance(bins, *rest) < (
        0.5 if target in bins.fills else 0.15
    )
    return target if kept_shape or target == 0 else None


def _lost(difference: Difference) -> float:
    """The share of real values that the fill replaced."""
    before, after = difference.offline[difference.fill], difference.online[difference.fill]
    return float(after - before) / max(1 - float(before), 1e-12)


def _factor(bins: Bins) -> float | None:
    """The ratio of the quantiles, if it is one ratio throughout."""
    pairs = [
        (bins.offline.quantile(q), bins.online.quantile(q)) for q in (0.1, 0.25, 0.5, 0.75, 0.9)
    ]
    largest = max(abs(one) for one, _ in pairs)
    ratios = [other / one for one, other in pairs if abs(one) > largest / 5]
    if len(ratios) < 2 or min(ratios) <= 0 or max(ratios) > 1.5 * min(ratios):
        return None
    factor = float(np.median(ratios))
    # Other traffic blurs the ratio, and units mostly differ by a power of ten.
    power = math.log10(factor)
    factor = 10.0 ** round(power) if abs(power - round(power)) < 0.15 else factor
    return factor if max(factor, 1 / factor) >= RESCALED else None


def _gross(difference: Difference) -> bool:
    if difference.fill is not None:
        new = difference.offline[difference.fill] < 0.01
        return _lost(difference) >= (0.1 if new else 0.5)
    return bool(difference.factor) or difference.foreign


def _recoded(offline: Histogram, online: Histogram) -> bool:
    """Whether the values tell as much about the label as before, but mean something else."""
    before, after = offline.auc(offline.rates) - 0.5, online.auc(offline.rates) - 0.5
    strong = offline.information * min(offline.rows.sum(), online.rows.sum()) > 100
    return strong and online.information > offline.information / 2 and after < 0.4 * before


def _own_auc(context: Context, difference: Difference, where: str) -> tuple[float, float] | None:
    bins, (here, there) = difference.bins, difference.histograms
    order = None if bins.numeric else here.rates
    if abs(here.auc(order) - 0.5) - abs(there.auc(order) - 0.5) < 0.01:
        return None
    offline, online = context.sources["offline"], context.sources["online"]
    sides = []
    for source, rows in ((offline, context.shared(comparable).offline), (online, where)):
        value = source.features[bins.column.name].sql
        if order is not None:
            value = sql.element(order.tolist(), bins.code(value))
        auc = Auc(source.table, value, where=f"{rows} AND {sample(source)}")
        sides.append(Contrast.of(context.shared(sampling).undo(auc)))
    return falling_auc(context, difference, sides[0], sides[1], len(offline.features))


def _blame(context: Context, differences: list[Difference]) -> None:
    fit = context.shared(dependence)
    real = [d for d in differences if not _is_a_clock(context, d)]
    if not any(fit.depends_on(d.name) or not fit.can_clear for d in real):
        return
    served = context.shared(holding)
    for difference in (d for d in real if fit.depends_on(d.name)):
        if difference.absent and not served.falls and _still_served(context, difference.name):
            continue
        whole = worth(context, difference.name)
        if difference.own_auc:
            offline, online = difference.own_auc
            # The model trusts the feature as much as before, so it loses twice what the feature
            # does.
            difference.loss = whole.part(min(1, 2 * (offline - online) / (offline - 0.5)))
            if whole.gain is not None:
                # Over the days a feature can age, which costs both models and is no fault.
                difference.loss = replace(difference.loss, auc=0)
        elif difference.fill is not None:
            difference.loss = whole.part(_lost(difference))
        elif difference.gross or difference.recoded or difference.share >= FAR:
            difference.loss = whole
        certain = difference.gross or difference.recoded or bool(difference.own_auc)
        difference.sure = certain or served.falls
        logged_as_filled = difference.fill is not None and not difference.absent
        if difference.loss and not logged_as_filled and served.refutes(difference.loss):
            difference.loss = None
    # One faulty feature changes what is shown, and with that the others' distributions.
    if any(d.loss and d.gross for d in real):
        for difference in real:
            if not (difference.gross or difference.recoded or difference.own_auc):
                difference.loss = None
    blamed = [d for d in real if d.loss]
    if served.falls and not blamed:
        # Served AUC does not hold, so the regression clears nothing that it may have misjudged.
        blamed = [d for d in real if fit.depends_on(d.name)][:1]
        blamed = blamed or [d for d in real if not fit.can_clear and d.gross and not d.absent][:3]
    if served.falls and blamed and (len(blamed) == 1 or not blamed[0].loss):
        for difference in blamed:
            paired = context.sources["online"].paired or not difference.loss
            difference.loss = served.loss.part(1 / len(blamed)) if paired else difference.loss
    for difference in blamed:
        if difference.strange_bins and not difference.absent:
            difference.examples = _examples(context, difference)


def _is_a_clock(context: Context, difference: Difference) -> bool:
    """A date or a day counter differs on other days, as it should."""
    offline = context.sources["offline"]
    if difference.fill is not None or not difference.bins.numeric or not offline.has("timestamp"):
        return False
    value = difference.bins.column.sql
    pace = context.engine.row(
        f"SELECT corr({value}, timestamp) AS r FROM {offline.table} WHERE "
        f"{sample(offline, 20_000, 0)}"
    )["r"]
    return pace is not None and abs(pace) > 0.7


def _still_served(context: Context, feature: str) -> bool:
    """Whether a column that is not logged still moves the score: the logged ones leave more
    of it unexplained online than they would if it had become a constant."""
    fit, online = context.shared(dependence), context.sources["online"]
    if not online.has("candidate_score"):
        return False
    logged = [name for name in fit.joint if name in online.features]
    explained = " + ".join(
        ["0", *(effect(context, name, value=online.features[name].sql) for name in logged)]
    )
    left = context.engine.row(f"""
        SELECT var_pop({online.logit("candidate")} - ({explained})) AS variance
        FROM {online.table}
        WHERE {context.shared(comparable).online} AND {sample(online, 30_000, 0)}""")["variance"]
    absent = sum(fit.shares[name] for name in fit.joint if name not in online.features)
    expected = 1 - fit.explained + absent - fit.shares[feature] / 2
    return bool((left or 0) / fit.variance > expected)


def _examples(context: Context, difference: Difference) -> list[Row]:
    online = context.sources["online"]
    value = online.features[difference.name].sql
    strange = ", ".join(map(str, difference.strange_bins))
    return example_rows(
        context.engine,
        f"""SELECT {", ".join([*identity(online), f"{value} AS {sql.name(difference.name)}"])}
        FROM {online.table} WHERE {difference.bins.code(value)} IN ({strange})""",
    )
