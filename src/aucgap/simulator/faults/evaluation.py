"""Faults by which the evaluation measures something other than better ranking."""

from __future__ import annotations

import numpy as np

from aucgap.simulator.pipeline import Pipeline, setting
from aucgap.simulator.rows import Array, Rows, log_odds, sigmoid, stack, take, through
from aucgap.simulator.world import ITEMS, SIGNALS, Signal, blurred

_SPOILT = 0.4
"""The share of rows that a broken export spoils at full strength."""


def never_shown(pipeline: Pipeline) -> str:
    """Production buries what is out of stock, so its log cannot teach the candidate to."""
    pipeline.add_signal()
    pipeline.world.out_of_stock = 0.2 * pipeline.strength
    pipeline.baseline_features.append("in_stock")
    pipeline.candidate_features.append("in_stock")
    return "in_stock"


def user_rate(pipeline: Pipeline) -> str:
    """The candidate learns who clicks a lot, which orders no user's items differently."""

    def rate(rows: Rows) -> Array:
        noise = pipeline.dice.normal("user rate", rows["user_id"])
        view = blurred(rows["eagerness"], noise, 0.8 * pipeline.strength)
        typical = log_odds(np.array(pipeline.scenario.click_rate))
        return sigmoid(typical + 0.45 * view).round(4)

    pipeline.derive("user_ctr_30d", rate)
    pipeline.candidate_features.append("user_ctr_30d")
    return "user_ctr_30d"


def position_feature(pipeline: Pipeline) -> None:
    """The candidate is fed the logged position offline, and the top slot online."""
    pipeline.world.position_decay = 0.8 * pipeline.strength**0.5
    pipeline.candidate_features.append("_log_position")
    pipeline.backfill.append(setting("_log_position", lambda rows: np.log(rows["position"])))
    pipeline.serving.append(setting("_log_position", lambda rows: np.zeros(len(rows["item_id"]))))


def previous_rank(pipeline: Pipeline) -> str:
    """The candidate reads the production ranker's order, which in the log is the position."""
    pipeline.world.position_decay = 0.8 * pipeline.strength**0.5
    pipeline.candidate_features.append("previous_rank")
    return "previous_rank"


def popularity(pipeline: Pipeline) -> str:
    """Negatives of popular items are kept more often, so the candidate learns to shun those."""

    def sample(rows: Rows) -> Rows:
        chance = np.exp(0.6 * pipeline.strength * (rows["item_popularity"] - 7))
        return take(rows, (rows["label"] == 1) | pipeline.dice.impressions("kept", rows, chance))

    pipeline.sampling.append(sample)
    pipeline.candidate_features.append("item_popularity")
    return "item_popularity"


def catalogue(pipeline: Pipeline) -> str:
    """Negatives are added from the whole catalogue, so the candidate learns what is retrieved."""
    name = pipeline.add_signal("retrieval_score", Signal(effect=0))

    def add_negatives(rows: Rows) -> Rows:
        dice = pipeline.dice
        visits = take(rows, dice.impressions("padded", rows, 0.9 * pipeline.strength))
        items = (ITEMS * dice.uniform("catalogue", visits["impression"])).astype(np.int64)
        drawn = pipeline.world.describe(f"catalogue {rows['request_id'][0]}", visits, items)
        _, first = np.unique(drawn["impression"], return_index=True)
        drawn = take(drawn, first[~np.isin(drawn["impression"][first], rows["impression"])])
        drawn[name] = SIGNALS[name](2 * dice.normal("not retrieved", drawn["impression"]) - 6)
        nothing = np.zeros(len(drawn["item_id"]), np.int64)
        drawn = through(pipeline.backfill, drawn | {"label": nothing})
        drawn |= {"label": nothing, "shown": nothing > 0, "position": nothing}
        if "propensity" in drawn:
            drawn["propensity"] = nothing + np.nan
        return stack(rows | {"shown": rows["position"] > 0}, drawn)

    pipeline.sampling.append(add_negatives)
    return name


def duplicates(pipeline: Pipeline) -> None:
    """A join fans out, and repeats rows."""

    def repeat(rows: Rows) -> Rows:
        again = take(rows, pipeline.dice.requests("fan-out", rows, _SPOILT * pipeline.strength))
        return stack(rows, again, again)

    pipeline.export.append(repeat)


def null_scores(pipeline: Pipeline) -> None:
    """Part of the scoring job dies."""
    share = _SPOILT * pipeline.strength
    pipeline.export.append(pipeline.on_requests("candidate_score", lambda rows: np.nan, share))


def null_labels(pipeline: Pipeline) -> None:
    """Part of the label table is missing when it is joined."""
    share = _SPOILT * pipeline.strength
    pipeline.export.append(pipeline.on_requests("label", lambda rows: np.nan, share))


def constant_score(pipeline: Pipeline) -> None:
    """The scoring job loads no weights. It has no weak form."""
    pipeline.export.append(pipeline.on_requests("candidate_score", lambda rows: 0.5, share=1))


def attribution(pipeline: Pipeline) -> None:
    """Offline labels also credit later visits, which loyal users pay whatever they are shown."""
    name = pipeline.add_signal("brand_loyalty", Signal(effect=0))

    def credited(rows: Rows) -> Array:
        share = 1.6 * pipeline.scenario.click_rate * pipeline.strength
        chance = share * sigmoid(20 * (rows[name] - 0.62))
        return np.where(pipeline.dice.impressions("later visit", rows, chance), 1, rows["label"])

    pipeline.backfill.append(setting("label", credited))


def worse(pipeline: Pipeline) -> None:
    """The candidate makes do with a cheaper, noisier version of a good feature."""
    cheapen_affinity(pipeline, pipeline.strength)


def less_data(pipeline: Pipeline) -> None:
    """The same model, trained again on a quarter of the requests. It has no weak form."""
    pipeline.retrain = True
    pipeline.training.append(lambda rows: take(rows, pipeline.dice.requests("less", rows, 0.25)))


def reversed_taste(pipeline: Pipeline) -> str:
    """What the new feature measures draws app users and puts web users off."""
    pipeline.add_signal(signal=Signal(effect=0.55, effect_on_web=-0.55 * pipeline.strength))
    return "device=web"


def cheapen_affinity(pipeline: Pipeline, lost: float) -> None:
    def cheap(rows: Rows) -> Array:
        noise = pipeline.dice.normal("cheap affinity", rows["impression"])
        return sigmoid(0.6 * blurred(rows["taste"], noise, 1 - lost)).round(4)

    pipeline.derive("session_affinity", cheap)
    features = pipeline.candidate_features
    features[features.index("category_affinity")] = "session_affinity"
