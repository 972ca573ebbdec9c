import datetime
import email
import email.policy
import json
from xml.etree import ElementTree

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import aucgap
from aucgap.cli import app
from tests.gate.logs import log

LENIENT = """
rules.feature-skew.severity = "warn"
rules.score-mismatch.severity = "warn"
"""


def waiver(days_left, feature=None):
    expires = datetime.date.today() + datetime.timedelta(days=days_left)
    return {"rule": "feature-skew", "feature": feature, "reason": "Migrating.", "expires": expires}


def waived(skewed, *waivers):
    return aucgap.check(log(), log(skewed=skewed), config={"waivers": list(waivers)})


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def healthy():
    return aucgap.check(log(), log())


@pytest.mark.parametrize(
    ("verdict", "codes"),
    [
        ("pass", [0, 0, 0]),
        ("warn", [0, 1, 0]),
        ("inconclusive", [3, 3, 0]),
        ("fail", [1, 1, 0]),
        ("error", [2, 2, 2]),
    ],
)
def test_exit_codes_and_the_exception_agree(healthy, verdict, codes):
    result = healthy.model_copy(update={"verdict": verdict})
    for fail_on, code in zip([None, "warn", "never"], codes, strict=True):
        assert result.exit_code(fail_on) == code
        if code:
            with pytest.raises(aucgap.CheckFailed, match=verdict) as raised:
                result.raise_for_verdict(fail_on)
            assert raised.value.result is result
        else:
            result.raise_for_verdict(fail_on)


def test_a_skipped_rule_counts_only_when_required(healthy):
    assert (healthy.finding("exposure-bias").status, healthy.verdict) == ("skipped", "pass")
    result = aucgap.check(log(), config={"gate": {"require": ["feature-skew"]}})
    assert (result.verdict, result.exit_code()) == ("inconclusive", 3)
    assert "feature-skew" in result.headline
    assert ElementTree.fromstring(result.render("junit")).get("failures") == "1"


def test_a_failure_outranks_a_required_rule():
    config = {"gate": {"require": ["exposure-bias"]}}
    assert aucgap.check(log(), log(skewed=["price"]), config=config).exit_code() == 1


def test_too_few_rows_are_inconclusive():
    assert aucgap.check(log(rows=150)).exit_code() == 3


def test_a_misspelt_rule_cannot_open_the_gate():
    with pytest.raises(aucgap.AucgapError, match="Did you mean 'feature-skew'"):
        aucgap.check(log(), config={"gate": {"require": ["feature-skw"]}})


@pytest.mark.parametrize(("margin", "code"), [(-0.001, 0), (0.001, 1)])
def test_a_minimum_surviving_gain(healthy, margin, code):
    gate = {"min_surviving_gain": healthy.surviving_gain.value + margin}
    result = aucgap.check(log(), log(), config={"gate": gate})
    assert result.exit_code() == code
    assert ("below the required" in result.headline) == bool(code)


def test_a_minimum_gain_is_not_met_by_an_unknown_one():
    one_model = log().drop_columns("baseline_score")
    assert aucgap.check(one_model, config={"gate": {"min_surviving_gain": 0}}).exit_code() == 3


def test_a_waived_finding_stays_visible_through_its_last_day():
    result = waived(["price"], waiver(0, "price"))
    finding = result.finding("feature-skew")
    assert (finding.status, finding.waived, finding.features) == ("fail", True, ["price"])
    assert (result.verdict, result.exit_code("warn")) == ("pass", 0)
    for format in ("html", "markdown", "junit"):
        assert "Migrating." in result.render(format)


def test_a_waiver_hides_no_other_feature():
    result = waived(["price", "age"], waiver(5, "price"))
    finding = result.finding("feature-skew")
    assert {subject.name: subject.waived for subject in finding.subjects} == {
        "age": False,
        "price": True,
    }
    assert result.exit_code() == 1
    assert "`age`" in result.headline
    assert "`price`" not in result.headline


def test_a_waiver_without_a_feature_covers_the_rule():
    assert waived(["price", "age"], waiver(5)).exit_code() == 0


def test_an_expired_waiver_fails_again():
    result = waived(["price"], waiver(-1, "price"))
    assert result.exit_code() == 1
    assert "expired" in result.render("markdown")


def test_a_setting_gives_one_verdict_in_every_output(tmp_path):
    verdict, code = "warn", 0  # These logs fail by default.
    pq.write_table(log(), tmp_path / "eval.parquet")
    pq.write_table(log(skewed=["price"]), tmp_path / "log.parquet")
    config = tmp_path / "aucgap.toml"
    config.write_text(f'offline.path = "eval.parquet"\nonline.path = "log.parquet"\n{LENIENT}')
    options = ["--config", config, "--out", tmp_path]
    junit, markdown = tmp_path / "junit.xml", tmp_path / "summary.md"

    checked = command("check", *options, "--junit", junit, "--markdown", markdown)
    assert (checked.exit_code, checked.stdout.split()[0].lower()) == (code, verdict)
    assert json.loads((tmp_path / "result.json").read_text())["verdict"] == verdict
    title = (tmp_path / "report.html").read_text().partition("<title>")[2].partition("</title>")[0]
    assert verdict in title.lower()
    assert markdown.read_text().lower().startswith(f"## aucgap: {verdict}")
    assert ElementTree.parse(junit).getroot().get("failures") == "0"
    for format, file in (("junit", junit), ("markdown", markdown)):
        rendered = command("render", tmp_path / "result.json", "--format", format)
        assert rendered.stdout == file.read_text()

    assert command("nightly", *options, "--date", "2026-03-02", "--dry-run").exit_code == code
    raw = (tmp_path / "2026-03-02" / "mail.eml").read_bytes()
    subject = email.message_from_bytes(raw, policy=email.policy.default)["Subject"]
    assert subject.startswith(f"[aucgap] {verdict} 2026-03-02")
