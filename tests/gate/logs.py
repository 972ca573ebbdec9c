"""A small launch whose candidate knows two features that the baseline lacks."""

import numpy as np
import pyarrow as pa


def log(seed=0, skewed=(), rows=3000):
    """The same impressions for one seed. Serving gets `skewed` features in another unit."""
    rng = np.random.default_rng(seed)
    features = {name: rng.normal(size=rows) for name in ("quality", "price", "age")}
    label = rng.random(rows) < _sigmoid(sum(features.values()) - 1)
    served = features | {name: 10 * features[name] for name in skewed}
    return pa.table(
        {
            "user_id": seed * rows + np.arange(rows) // 10,
            "request_id": seed * rows + np.arange(rows) // 5,
            "item_id": np.arange(rows) % 50,
            "label": label,
            "baseline_score": _sigmoid(0.75 * (served["quality"] - 1)),
            "candidate_score": _sigmoid(sum(served.values()) - 1),
            **served,
        }
    )


def _sigmoid(logit):
    return 1 / (1 + np.exp(-logit))
