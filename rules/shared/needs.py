"""What rules can need."""

from aucgap.checker.rule import Need

BOTH_SIDES = Need(
    "an evaluation set (--offline) and an online log (--online)",
    lambda sources: bool(sources.offline and sources.online),
)
TWO_MODELS = Need(
    "both models' scores on the same rows (baseline_score and candidate_score)",
    lambda sources: sources.evaluation.paired,
)
AB_LOG = Need(
    "an A/B log (--online, with arm and score)",
    lambda sources: bool(sources.online and sources.online.has("arm")),
)
FEATURES_ON_BOTH_SIDES = Need(
    "the features in the evaluation set, and in the online log as they were served",
    lambda sources: all(side and side.features for side in (sources.offline, sources.online)),
)


def column(role: str) -> Need:
    return Need(f"a {role} column", lambda sources: sources.evaluation.has(role))
