"""`oddsmith monitor`, and the line that `predict` adds about drift."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import oddsmith as od

SAVED = Path(__file__).parents[1] / "model" / "saved"


@pytest.fixture
def drifted(folder):
    pl.read_csv("credit.csv").with_columns(pl.col("Age") * 12, day=pl.int_range(pl.len())).write_csv(
        "drifted.csv"
    )


def test_the_exit_status_tells_all_well_from_a_finding_and_a_mistake(oddsmith, drifted):
    assert "no finding in 4,454 rows" in oddsmith("monitor credit.json credit.csv").words
    found = oddsmith("monitor credit.json drifted.csv --time day --json --report drift.html")
    facts = json.loads(found.out)
    assert (found.status, facts["ok"], facts["drift"][0]["column"]) == (1, False, "Age")
    assert {row["period"] for row in facts["by_period"]["alarms"]} == set(range(0, 4_454, 200))
    assert "Age has drifted" in Path("drift.html").read_text("utf-8")
    assert oddsmith("monitor credit.json scores.csv").status == 2
    assert oddsmith("monitor credit.json credit.csv --report credit.json").status == 2


def test_predict_adds_a_line_only_for_plain_drift(oddsmith, drifted):
    assert "unlike" not in oddsmith("predict credit.json credit.csv").err
    assert "unlike the training rows in Age" in oddsmith("predict credit.json drifted.csv").err


def test_a_file_of_format_1_monitors_what_it_can(oddsmith):
    shutil.copy(SAVED / "version_1" / "guarantee.json", "old.json")
    found = od.load("old.json").monitor(SAVED / "version_1" / "rows.csv")
    assert found.drift().is_empty()
    assert found.alarms()["expected"][0] > 0
    assert len(found.guarantee()) == 1
    assert "fit the model again and save it" in " ".join(str(found).split())


def test_groups_are_compared_at_the_models_threshold(oddsmith):
    od.load("credit.json").decide(0.3).save("decided.json")
    rows = oddsmith("evaluate decided.json credit.csv --per Records --show compare-groups --json").json[
        "compare_groups"
    ]
    assert [(row["group"], row["threshold"]) for row in rows] == [("no", 0.3), ("yes", 0.3)]


def test_compared_groups_are_printed_in_words(oddsmith):
    rows = pl.read_csv("credit.csv").hstack(od.load("credit.json").predict("credit.csv"))
    events = rows.filter(Records="yes", Status="bad").drop_nulls("decision")
    words = oddsmith("evaluate credit.json credit.csv --per Records --show compare-groups").words
    rates = words[words.index("Compare groups") : words.index("Ratios to the largest group")]
    assert f" {100 * (events['decision'] == 'bad').mean():.1f}% (" in rates
    assert "_lower" not in words
