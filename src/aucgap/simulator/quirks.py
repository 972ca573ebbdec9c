"""Differences between offline and online that a healthy launch has, and that cost nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from aucgap.simulator.faults.leakage import add_item_rate, declare_update_time, dwell_seconds
from aucgap.simulator.pipeline import Pipeline, setting
from aucgap.simulator.rows import Array, Rows, log_odds, sigmoid, take


def downsampled(pipeline: Pipeline) -> None:
    """Offline, three negatives in ten are kept, at random and with no weight column."""
    pipeline.sampling.append(
        lambda rows: take(rows, (rows["label"] == 1) | pipeline.dice.impressions("down", rows, 0.3))
    )


def float32(pipeline: Pipeline) -> None:
    """Serving holds features and scores in single precision."""

    def rounded(rows: Rows) -> Rows:
        names = (*pipeline.candidate_features, "baseline_score", "candidate_score", "score")
        return rows | {
            name: rows[name].astype(np.float32)
            for name in names
            if name in rows and rows[name].dtype == np.float64
        }

    pipeline.serving.append(rounded)
    pipeline.logging.append(rounded)


def drift(pipeline: Pipeline) -> None:
    """A feature that neither model reads is far higher online."""
    pipeline.serving.append(setting("page_load_ms", lambda rows: rows["page_load_ms"] + 200))


def new_items(pipeline: Pipeline) -> None:
    """Some items are new, and dearer than the old."""
    if not any(pipeline.world.new_items):
        pipeline.world.new_items = (0, 0.05, 0.2)


def one_visit(pipeline: Pipeline) -> None:
    """Every user comes once."""
    pipeline.world.one_visit = True


def sampled_logs(pipeline: Pipeline) -> None:
    """The evaluation set keeps some requests, and the online log, independently, some rows."""
    dice = pipeline.dice
    pipeline.export.append(lambda rows: take(rows, dice.requests("evaluated", rows, 0.7)))
    pipeline.logging.append(lambda rows: take(rows, dice.impressions("logged", rows, 0.6)))


def recalibrated(pipeline: Pipeline) -> None:
    """Serving draws the candidate's scores a little towards the mean, which keeps their order."""

    def shrunk(rows: Rows) -> Array:
        centre = log_odds(np.array(pipeline.scenario.click_rate))
        return sigmoid(centre + 0.9 * (log_odds(rows["candidate_score"]) - centre))

    pipeline.scoring.append(setting("candidate_score", shrunk))


def threshold(pipeline: Pipeline) -> None:
    """A threshold is declared, and both models are calibrated."""
    pipeline.threshold_quantile = pipeline.threshold_quantile or 0.4


def outcome_column(pipeline: Pipeline) -> None:
    """An undeclared column gives the label away, but no model reads it."""
    if "dwell_seconds" not in pipeline.candidate_features:
        pipeline.also_logged.append("dwell_seconds")
        for steps in (pipeline.backfill, pipeline.logging):
            steps.append(setting("dwell_seconds", lambda rows: dwell_seconds(pipeline, rows, 1)))


def update_times(pipeline: Pipeline) -> None:
    """A feature's update time is declared, and lies before the event."""
    declare_update_time(pipeline, "item_rating")


def lagged_rate(pipeline: Pipeline) -> None:
    """The candidate also reads the item's click rate, honestly: that of the day before."""
    if "item_ctr_1d" not in pipeline.candidate_features:
        add_item_rate(pipeline, overrun=0)


BY_NAME: Mapping[str, Callable[[Pipeline], None]] = {
    "downsampled": downsampled,
    "float32": float32,
    "drift": drift,
    "new-items": new_items,
    "one-visit": one_visit,
    "sampled-logs": sampled_logs,
    "recalibrated": recalibrated,
    "threshold": threshold,
    "outcome-column": outcome_column,
    "update-times": update_times,
    "lagged-rate": lagged_rate,
}
