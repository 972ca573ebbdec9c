import random

from aucgap.checker.result import Subject
from aucgap.nightly.changes import changes
from tests.nightly.results import finding, result


def states(*nights):
    *earlier, tonight = (result(*findings) for findings in nights)
    return {(c.rule, c.subject): c.state for c in changes(earlier, tonight)}


def test_faults_are_followed_by_rule_and_subject():
    assert states(
        [finding("skew", "fail", "price", "age"), finding("shift", "warn")],
        [finding("skew", "warn", "price", "city"), finding("shift", "pass")],
    ) == {
        ("skew", "price"): "open",
        ("skew", "city"): "new",
        ("skew", "age"): "resolved",
        ("shift", None): "resolved",
    }


def test_a_subject_that_could_not_be_judged_is_not_resolved():
    tonight = finding("skew", "pass")
    tonight.subjects = [Subject(name="price", status="inconclusive")]
    assert states([finding("skew", "fail", "price")], [tonight]) == {("skew", "price"): "unchecked"}


def test_a_rule_that_still_fires_is_not_called_resolved():
    assert states([finding("skew", "fail")], [finding("skew", "fail", "price")]) == {
        ("skew", "price"): "new"
    }


def test_a_symptom_is_not_new_and_not_resolved():
    tonight = [finding("skew", "fail"), finding("shift", "warn", symptom_of="skew")]
    assert states([], tonight) == {("skew", None): "new"}
    assert states([finding("shift", "warn")], tonight)["shift", None] == "open"


def test_each_night_is_compared_with_the_last_on_which_the_rule_ran():
    rng = random.Random(5)
    for _ in range(300):
        statuses = rng.choices(["pass", "fail", "skipped", "inconclusive", "error", None], k=4)
        judged = [status for status in statuses[:-1] if status in ("pass", "fail")]
        if judged[-1:] == ["fail"]:
            expected = {"fail": "open", "pass": "resolved"}.get(statuses[-1], "unchecked")
        else:
            expected = "new" if statuses[-1] == "fail" else None
        nights = [[finding("skew", status)] if status else [] for status in statuses]
        assert states(*nights).get(("skew", None)) == expected, statuses
