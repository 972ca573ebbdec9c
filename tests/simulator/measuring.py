"""Measurements of simulated launches that owe nothing to the checker."""

import functools

import numpy as np
from sklearn.metrics import roc_auc_score

from aucgap.simulator import VARIANTS, Scenario, simulate

RULE_OF = {variant: rule for rule, variants in VARIANTS.items() for variant in variants}


class Logs:
    def __init__(self, launch):
        self.lift, self.config = launch.true_lift, launch.config
        self.guilty = next(iter(launch.guilty.values()), None)
        for role, table in launch.tables.items():
            setattr(self, role, table.to_pandas())

    @functools.cached_property
    def matched(self):
        return self.offline.merge(self.online, on=["request_id", "item_id"], suffixes=("", "_on"))


@functools.cache
def logs(*variants, **options):
    faults = tuple(RULE_OF[variant] for variant in variants)
    scenario = {"seed": 1, "rows": 20_000, "click_rate": 0.2} | options
    return Logs(simulate(Scenario(faults=faults, variants=variants, **scenario)))


def auc(rows, column, weight=None):
    return roc_auc_score(rows.label, rows[column], sample_weight=weight)


def gain(rows, weight=None):
    return auc(rows, "candidate_score", weight) - auc(rows, "baseline_score", weight)


def gain_within(rows, column):
    """The gain over the pairs of rows that share the column's value."""
    positives = rows.groupby(column).label.sum()
    pairs = (positives * (rows.groupby(column).size() - positives)).sum()
    ranks = rows.groupby(column)[["candidate_score", "baseline_score"]].rank()
    return ((ranks.candidate_score - ranks.baseline_score) * rows.label).sum() / pairs


def calibration(rows, column):
    return rows[column].mean() / rows.label.mean()


def arm_ratio(rows, column):
    means = rows.groupby("arm")[column].mean()
    return means["candidate"] / means["baseline"]


def same(first, second):
    return np.allclose(first, second, rtol=1e-12, atol=0)
