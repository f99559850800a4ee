"""The small tables in tests/cases, each of which has caught out another tool."""

import json
from pathlib import Path

import polars as pl
import pytest

import oddsmith as od

FOLDER = Path(__file__).parents[1] / "cases"
CASES = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


def fitted(name, **options):
    case = CASES[name]
    data = FOLDER / case["file"]
    if name == "float32":
        data = pl.read_csv(data).with_columns(pl.col("day", "b").cast(pl.Float32))
    return od.fit(data, case["task"].split(",")[0], weights="w" if "weights" in case else None, **options)


def scores(name, **options):
    table = od.read(FOLDER / CASES[name]["file"])
    return od.scores(table["y"], probability=table["score"], **options)


def column(model, name):
    return dict(model.coefficients().select("term", name).drop_nulls().rows())


def notes(model, kind):
    return [note for note in model.notes if note.kind == kind]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "loglik" in case["right"]])
def test_estimates(name):
    model, right = fitted(name), CASES[name]["right"]
    assert model.method == "mle"
    assert column(model, "estimate") == pytest.approx(right["coef"], rel=1e-9)
    assert column(model, "std_error") == pytest.approx(right["se"], rel=1e-7)
    assert model.whole_model().select("n", "log_likelihood").row(0) == pytest.approx(
        (right["n"], right["loglik"]), rel=1e-11
    )
    assert [name for note in notes(model, "aliased") for name in note.columns] == right.get("aliased", [])
    assert [name for note in notes(model, "identifier") for name in note.columns] == right.get("excluded", [])
    dropped = [int(note.message.split()[0]) for note in notes(model, "dropped_rows")]
    assert sum(dropped) == right.get("rows_dropped", 0)
    assert str(model.event) == CASES[name].get("positive", "1")


def test_what_was_tidied_is_said():
    assert any("yes" in note.message for note in fitted("label_messy").notes)
    assert any("?" in note.message for note in fitted("stray_token").notes)


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("separation_complete", "dose", "dose"),
        ("separation_quasi", "site", "all 5 rows with site = west are 1"),
    ],
)
def test_separation(name, cause, words):
    model = fitted(name)
    (note,) = notes(model, "separation")
    assert (model.method, note.columns) == ("firth", (cause,))
    assert words in note.message
    assert "Firth" in note.message


def test_one_label():
    with pytest.raises(od.DataError, match="y has no events"):
        fitted("label_one_class")


@pytest.mark.parametrize("name", ["unseen_category", "column_order"])
def test_predictions(name):
    found = fitted(name).predict(FOLDER / f"{name}_new.csv")
    for (probability, decision, problem), right in zip(found.rows(), CASES[name]["right"]["p"], strict=True):
        if right is None:
            assert (probability, decision) == (None, None)
            assert "south" in problem
        else:
            assert (probability, decision, problem) == (pytest.approx(right, rel=1e-9), right >= 0.5, None)


def test_a_tie_with_the_threshold_is_an_alarm_by_every_route():
    right = CASES["threshold_tie"]["right"]
    counts = tuple(right[cell] for cell in ("tp", "fp", "fn", "tn"))
    model = od.fit(FOLDER / "threshold_tie.csv", "y ~ x")
    assert column(model, "estimate") == pytest.approx(right["coef"], abs=1e-12)
    assert scores("threshold_tie").counts(0.5) == model.scores("train").counts(0.5) == counts
    assert tuple(model.confusion()["count"]) == tuple(right[cell] for cell in ("tn", "fp", "fn", "tp"))
    assert model.predict(FOLDER / "threshold_tie.csv")["decision"].sum() == right["tp"] + right["fp"]


def test_tied_scores():
    tied = scores("tied_scores")
    found = tied.auc, tied.measures()["average_precision"][0], tied.lift(0.1)["lift"][0]
    assert found == pytest.approx(tuple(CASES["tied_scores"]["right"].values()))


def test_an_event_that_is_not_evident_is_asked_for():
    with pytest.raises(od.DataError, match=r"churned.*stayed"):
        scores("positive_class")
    assert scores("positive_class", event="churned").auc == pytest.approx(
        CASES["positive_class"]["right"]["auc"]
    )


def test_a_sample_without_events():
    one = scores("eval_one_class")
    found, right = (
        one.at(0.5).row(0, named=True) | one.measures().row(0, named=True),
        CASES["eval_one_class"]["right"],
    )
    assert {name: found[name] for name in right} == right
