import pytest

import aucgap
from tests.rules.shop import scored, traffic

CHEAP = """\
-- name: too-cheap
-- description: Items are served for under a dollar.
-- remedy: Check the price feed.
-- needs: online
-- warn_above: 0
-- fail_above: 50%
SELECT item_id, cents, timestamp FROM online WHERE cents < 100;
"""
REPRICED = """\
-- description: The price differs.
-- needs: matched
SELECT request_id, cents, online_cents FROM matched WHERE cents <> online_cents
"""


@pytest.fixture(scope="module")
def rows():
    return scored(traffic(users=60))


def run(tmp_path, files, offline, online=None, **config):
    for name, text in files.items():
        (tmp_path / f"{name}.sql").write_text(text)
    return aucgap.check(offline, online, config={"rules_folder": str(tmp_path), **config})


def test_a_rule_counts_its_rows_and_appears_in_every_output(tmp_path, rows):
    online = rows.assign(cents=rows.cents + (rows.index < 7))
    result = run(tmp_path, {"cheap": CHEAP, "repriced": REPRICED}, rows, online)
    cheap, repriced = result.finding("too-cheap"), result.finding("repriced")
    assert (cheap.status, cheap.evidence["rows"]) == ("warn", (online.cents < 100).sum())
    assert cheap.examples[0]["timestamp"].startswith("2025-06-1")
    assert (repriced.status, repriced.evidence["rows"]) == ("fail", 7)
    assert (result.verdict, result.causes) == ("fail", ["repriced", "too-cheap"])
    for text in (str(result), *map(result.render, ("html", "markdown", "junit"))):
        assert "too-cheap" in text


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"fail_above": "1%"}, "fail"),
        ({"warn_above": 10_000}, "pass"),
        ({"severity": "fail"}, "fail"),
        ({"enabled": False}, "skipped"),
    ],
)
def test_the_config_wins_over_the_header(tmp_path, rows, settings, status):
    result = run(tmp_path, {"cheap": CHEAP}, rows, rows, rules={"too-cheap": settings})
    assert result.finding("too-cheap").status == status


def test_a_rule_without_its_source_is_skipped(tmp_path, rows):
    assert run(tmp_path, {"cheap": CHEAP}, rows).finding("too-cheap").status == "skipped"


def test_broken_sql_is_an_error_and_the_others_run(tmp_path, rows):
    files = {"broken": "-- description: Typo.\nSELECT prise FROM offline", "cheap": CHEAP}
    result = run(tmp_path, files, rows, rows)
    broken = result.finding("broken")
    assert (result.verdict, result.exit_code("never"), broken.status) == ("error", 2, "error")
    assert "prise" in broken.summary and "SELECT prise FROM offline" in broken.sql[0]
    assert result.finding("too-cheap").status == "warn"


def test_a_rule_is_one_query_and_changes_nothing(tmp_path, rows):
    copy = tmp_path / "copy.csv"
    text = f"-- description: Two.\nSELECT 1; COPY offline TO '{copy}'"
    assert run(tmp_path, {"two": text}, rows).finding("two").status == "error"
    assert not copy.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT 1", "description"),
        ("-- descripton: x\nSELECT 1", "Did you mean 'description'"),
        ("-- description: x\n-- needs: onlin\nSELECT 1", "Did you mean 'online'"),
        ("-- description: x\n-- name: feature-skew\nSELECT 1", "exists"),
    ],
)
def test_a_bad_header_names_the_file(tmp_path, rows, text, message):
    with pytest.raises(aucgap.AucgapError, match=f"mine.sql.*{message}"):
        run(tmp_path, {"mine": text}, rows)
