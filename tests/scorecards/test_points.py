"""A card of whole points: its arithmetic, its threshold, its file, its page and its command."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from model.test_edited_files import edited
from scipy.special import logit
from support.awkward_rows import awkward_rows
from support.scale import assert_same, write_parts

import oddsmith as od
from oddsmith.cli.running import run

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


@cache
def unrounded():
    return od.fit(CREDIT, "Status ~ bins(.)", event="bad", split=(70, 30))


@cache
def card():
    return unrounded().to_points(base=600, odds=50, double=20)


def holds(label, value):
    """Whether a bin holds a value, going by its printed name alone."""
    if value is None or label in ("missing", "any"):
        return (value is None) == (label == "missing")
    if isinstance(value, str):
        return value in label.split(", ")
    low, high = re.fullmatch(r"(?:>= )?([-\d.]+)?(?: to )?(?:< (.+))?", label).groups()
    return float(low or "-inf") <= value < float(high or "inf")


def test_the_printed_card_gives_every_rows_points_and_probability():
    rows = od.read(CREDIT)
    by_hand = sum(
        points * np.array([holds(label, value) for value in rows[term]])
        for term, label, points in card().scorecard()["term", "bin", "points"].iter_rows()
    )
    predictions = card().predict(rows)
    assert predictions["points"].to_list() == by_hand.tolist()
    odds = 50 * 2 ** ((by_hand - 600) / 20)
    assert predictions["probability"].to_numpy() == pytest.approx(1 / (1 + odds), rel=1e-12)
    assert predictions["probability"].n_unique() == predictions["points"].n_unique()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ bins(.) - grade", {}),
        ("y ~ bins(.) - grade", {"penalty": "lasso"}),
        ("y ~ bins(age, edges=[30, 60]) + bins(income, edges=[20]) + job", {"penalty": "firth"}),
        ("y ~ 0 + job + bins(debt)", {}),
    ],
)
@pytest.mark.parametrize("is_recalibrated", [False, True])
def test_rounding_moves_each_term_by_half_a_point_at_most(formula, options, is_recalibrated):
    model = od.fit(awkward_rows(), formula, **options)
    model = model.recalibrate() if is_recalibrated else model
    rounded = model.to_points(base=100, odds=2, double=500)
    exact = 100 + 500 * (-logit(model.predict(awkward_rows())["probability"].to_numpy()) / np.log(2) - 1)
    errors = rounded.predict(awkward_rows())["points"].to_numpy() - exact
    assert np.abs(errors).max() <= rounded.scorecard()["term"].n_unique() / 2


def test_measures_are_those_of_the_points():
    coarse = unrounded().to_points(double=2)
    rows = od.read(CREDIT)
    by_points = od.scores(rows["Status"] == "bad", score=-coarse.predict(rows)["points"])
    assert coarse.scores(rows).auc == pytest.approx(by_points.auc, abs=1e-12)
    assert coarse.measures()["mean_log_loss"][0] > unrounded().measures()["mean_log_loss"][0]
    assert coarse.to_points().scorecard().equals(card().scorecard())


@pytest.mark.parametrize("rule", ["recall >= 0.8", "cost fn=5 fp=1", 0.5, "points <= 520"])
def test_a_threshold_is_a_cut_off_in_points(rule):
    decided = card().decide(rule)
    cut_off = int(re.search(r"bad at (\d+) points or fewer", str(decided))[1])
    predictions = decided.predict(CREDIT)
    assert ((predictions["points"] <= cut_off) == (predictions["decision"] == "bad")).all()
    assert rule != "points <= 520" or cut_off == 520


@pytest.mark.parametrize(
    "rule", ["points <= 520, review 540", "Points<521,review<541", "points ≤ 520, review points <= 540"]
)
def test_a_review_band_is_given_in_points(rule):
    decided = card().decide(rule)
    predictions = decided.predict(CREDIT)
    points = predictions["points"].to_numpy()
    assert {520, 521, 540, 541} <= set(points)
    expected = np.select([points <= 520, points <= 540], ["bad", "review"], "good")
    assert predictions["decision"].to_list() == expected.tolist()
    assert "520 points or fewer, and review up to 540" in str(decided)


def test_the_commands_take_a_rule_in_points(tmp_path):
    rule = "points <= 520, review 540"
    card().save(saved := str(tmp_path / "card.json"))
    expected = card().decide(rule).predict(CREDIT)["decision"]
    commands = [
        ["decide", saved],
        ["decide", saved, "--data", str(CREDIT)],
        ["fit", str(CREDIT), "Status ~ bins(.)", "--event", "bad", "--split", "70/30", "--points"],
    ]
    for number, command in enumerate(commands):
        path = tmp_path / f"{number}.json"
        assert run([*command, "--rule", rule, "--save", str(path)]) == 0
        assert od.load(path).predict(CREDIT)["decision"].equals(expected)


def test_a_threshold_of_zero_has_no_cut_off():
    everyone = card().decide(0)
    assert "or fewer" not in str(everyone) + everyone.export("python")


def test_a_card_needs_only_the_columns_that_it_shows():
    used = card().scorecard()["term"].unique()
    rows = od.read(CREDIT)
    assert len(used) < rows.width - 1
    assert card().predict(rows[used.to_list()]).equals(card().predict(rows))


def test_the_first_reason_is_the_term_that_loses_most_points_against_the_average():
    rows = od.read(CREDIT).head(200)
    table = card().scorecard()
    losses = {}
    for (term,), own in table.group_by("term"):
        points = sum(
            p * np.array([holds(b, value) for value in rows[term]]) for b, p in own["bin", "points"].rows()
        )
        losses[term] = np.average(own["points"], weights=own["count"]) - points
    expected = np.array(list(losses))[np.argmax(list(losses.values()), axis=0)]
    expected = np.where(np.max(list(losses.values()), axis=0) > 0, expected, None)
    assert card().predict(rows, reasons=1)["reason_1"].to_list() == expected.tolist()


def test_a_streamed_card_has_the_same_folds(tmp_path):
    folder = write_parts(awkward_rows(), tmp_path)
    formula = "y ~ bins(debt) + bins(town) + bins(age, edges=[40]) + job"
    found = od.fit(folder, formula, stream=True).to_points()
    expected = od.fit(awkward_rows(), formula).to_points()
    assert_same(found.scorecard(), expected.scorecard())
    assert found.scores("out-of-fold").auc == pytest.approx(expected.scores("out-of-fold").auc)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: unrounded().decide(0.3).to_points(), "to_points first"),
        (lambda: unrounded().recalibrate("isotonic").to_points(), "straight line"),
        (lambda: unrounded().to_points(odds=0), "odds is 0"),
        (lambda: unrounded().to_points(double=float("nan")), "double is nan"),
        (lambda: unrounded().to_points(base="600"), "base is '600'"),
        (lambda: unrounded().decide("points <= 500"), "for a card"),
        (lambda: card().decide("points >= 500"), "points <= 540"),
        (lambda: card().decide("points <= 500, review 0.2"), "points <= 540, review 560"),
        (lambda: card().decide("points <= 500, review 480"), "more than 500 points"),
        (lambda: card().recalibrate(), "Recalibrate first"),
        (lambda: od.fit(awkward_rows(), "y ~ bins(debt) + age").to_points(), "none in age"),
        (lambda: od.fit(awkward_rows(), "y ~ bins(debt) + offset(owner)").to_points(), "offset"),
        (lambda: od.fit(awkward_rows(), "y ~ bins(branch)").to_points(), "no points to give"),
        (
            lambda: od.fit(awkward_rows().with_columns(work="job"), "y ~ job + work").to_points(),
            "job and work",
        ),
        (lambda: od.fit(awkward_rows(), "y ~ age").scorecard(), "has none"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(od.OddsmithError, match=message):
        call()


@pytest.mark.parametrize(
    "changes",
    [
        {"encoding.points.double": 40},
        {"encoding.points.odds": -1},
        {"encoding.variables.0.binning.scores.0": 20.5},
        {"encoding.variables.0.binning.edges.0": 1e9},
        {"encoding.variables.0.binning.counts": [1]},
        {"encoding.variables.1.binning.groups.0": 10**12},
    ],
)
def test_a_file_that_no_card_gives_is_refused(changes, tmp_path):
    assert edited(card(), tmp_path).scorecard().equals(card().scorecard())
    with pytest.raises(od.ModelFileError):
        edited(card(), tmp_path, changes)


def test_the_page_has_the_card_with_levels_as_text(tmp_path):
    table = awkward_rows().with_columns(pl.col("job").replace("cook", "<b>cook"))
    od.fit(table, "y ~ bins(job) + bins(debt)").to_points().report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Scorecard" in page
    assert "&lt;b&gt;cook" in page
    assert "<b>cook" not in page


def test_the_command_gives_the_same_card(capsys):
    words = ["fit", str(CREDIT), "Status ~ bins(.)", "--event", "bad", "--split", "70/30", "--json"]
    assert run([*words, "--points", "600,50,20"]) == 0
    found = json.loads(capsys.readouterr().out)["scorecard"]
    assert [row["points"] for row in found] == card().scorecard()["points"].to_list()


def test_the_summary_names_every_level_of_a_long_bin():
    random = np.random.default_rng(0)
    numbers = random.integers(40, size=8000)
    table = pl.DataFrame(
        {
            "grade": [f"grade{number:02}" for number in numbers],
            "y": 2 * (numbers >= 20) + random.logistic(size=8000) > 1,
        }
    )
    summary = str(od.fit(table, "y ~ bins(grade, most=2)").to_points())
    assert sorted(re.findall(r"grade\d\d", summary)) == sorted(table["grade"].unique())


def test_the_summary_names_the_terms_that_rounding_made_idle():
    # The weak column multiplies the odds by 1.03, which is a twentieth of a point at double=1.
    table = pl.DataFrame({"strong": list("aabb") * 2, "weak": list("cdcd") * 2, "y": [0] * 4 + [1] * 4})
    table = table.with_columns(n=pl.Series([1000, 1000, 1000, 1000, 100, 103, 400, 412]))
    model = od.fit(table, "y ~ strong + weak", weights="n")
    assert "Every bin has the same points in weak." in str(model.to_points(odds=40, double=1))
    assert "same points" not in str(model.to_points(double=100))


def test_the_chart_of_the_scores_is_in_points():
    fitted = od.fit(CREDIT, "Status ~ bins(.)", event="bad").to_points().decide("points <= 530")
    rows = od.read(CREDIT)
    points = fitted.predict(rows)["points"]
    chart = fitted.chart.distributions().to_dict(validate=False)
    assert '"title": "Points"' in json.dumps(chart)
    assert "530.5" in json.dumps(chart["layer"])
    (bars,) = (table for table in chart["datasets"].values() if table and "events" in table[0])
    (width,) = {bar["end"] - bar["start"] for bar in bars}
    assert width % 1 == 0
    for name, label in (("events", "bad"), ("others", "good")):
        own = points.filter(rows["Status"] == label)
        # The bars at the ends also hold the tails.
        for bar in bars[1:-1]:
            assert bar[name] == pytest.approx(own.is_between(bar["start"], bar["end"]).mean())


def test_monitoring_tells_a_drift_in_points(tmp_path):
    rows = od.read(CREDIT).with_columns(Seniority=0, Records=pl.lit("yes"))
    found = card().monitor(rows)
    (sentence,) = (each for each in found.findings if each.startswith("The scores"))
    share, edge = re.search(r"([\d.]+)% of the rows have more than (\d+) points", sentence).groups()
    assert float(share) == pytest.approx(100 * (card().predict(rows)["points"] > int(edge)).mean(), abs=0.05)
    found.report(tmp_path / "page.html")
    assert "The points" in (tmp_path / "page.html").read_text("utf-8")


def test_a_threshold_that_no_points_stand_for_is_told_as_a_probability(tmp_path):
    card().decide(0).report(tmp_path / "page.html")
    text = re.sub("<.*?>", "", (tmp_path / "page.html").read_text("utf-8"))
    assert "At a threshold of 0, the model catches 100.0%" in text
