"""The faults. Each bends a pipeline, and returns the feature or segment to blame, if any."""

from collections.abc import Callable, Mapping

from aucgap.simulator.faults import evaluation, experiment, leakage, serving
from aucgap.simulator.pipeline import Pipeline

BY_VARIANT: Mapping[str, Callable[[Pipeline], str | None]] = {
    "same-day-rate": leakage.same_day_rate,
    "train-overlap": leakage.train_overlap,
    "late-update": leakage.late_update,
    "outcome-feature": leakage.outcome_feature,
    "zero-fill": serving.zero_fill,
    "null": serving.null,
    "absent": serving.absent,
    "one-segment": serving.one_segment,
    "empty-text": serving.empty_text,
    "units": serving.units,
    "transform": serving.transform,
    "vocabulary": serving.vocabulary,
    "unseen-items": serving.unseen_items,
    "unseen-users": serving.unseen_users,
    "inflated": serving.inflated,
    "after-cut": serving.after_cut,
    "no-threshold": serving.no_threshold,
    "wrong-version": serving.wrong_version,
    "fallback": serving.fallback,
    "late-clicks": serving.late_clicks,
    "never-shown": evaluation.never_shown,
    "user-rate": evaluation.user_rate,
    "position-feature": evaluation.position_feature,
    "previous-rank": evaluation.previous_rank,
    "popularity": evaluation.popularity,
    "catalogue": evaluation.catalogue,
    "duplicates": evaluation.duplicates,
    "null-scores": evaluation.null_scores,
    "null-labels": evaluation.null_labels,
    "constant-score": evaluation.constant_score,
    "attribution": evaluation.attribution,
    "worse": evaluation.worse,
    "less-data": evaluation.less_data,
    "reversed-taste": evaluation.reversed_taste,
    "lost-users": experiment.lost_users,
    "both-arms": experiment.both_arms,
    "small-test": experiment.small_test,
    "clickbait": experiment.clickbait,
    "latency": experiment.latency,
}
