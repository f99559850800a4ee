"""How an additive model scores gaps, new levels and values beyond its range."""

import numpy as np
import polars as pl
import pytest
from support.awkward_rows import awkward_rows

import oddsmith as od

FORMULA = "y ~ s(income) + s(town) + s(age, job)"
ROW = {"income": 20.0, "town": "town 2", "age": 70.0, "job": "cook"}


@pytest.fixture(scope="module")
def model():
    return od.fit(awkward_rows(), FORMULA)


def scored(model, name, values):
    """The logits and the problems of one row, with each of these values in turn."""
    found = model.predict(pl.DataFrame([ROW | {name: value} for value in values]))
    probability = found["probability"].to_numpy()
    return np.log(probability / (1 - probability)), found["problem"].to_list()


def test_a_new_level_scores_as_the_mean_of_the_levels_and_says_so(model):
    known, _ = scored(model, "town", awkward_rows()["town"].unique())
    logits, problems = scored(model, "town", ["Atlantis", None])
    assert known.std() > 0.3
    np.testing.assert_allclose(logits, known.mean(), atol=1e-5)
    assert problems == [
        'town is "Atlantis", a level not seen in training, so it scores as the average level',
        "town is missing, so it scores as the average level",
    ]


def test_a_curve_and_its_pair_stay_level_beyond_the_range(model):
    ages = awkward_rows()["age"]
    logits, problems = scored(model, "age", [ages.max(), 90.0, 1e6, ages.min(), 0.0])
    assert logits[0] == logits[1] == logits[2] != logits[3] == logits[4]
    assert [problem is not None for problem in problems] == [False, False, True, False, False]
    assert "far outside the training range" in problems[2]


def test_a_gap_has_what_training_learned_of_gaps_or_else_the_mean(model):
    logits, problems = scored(model, "income", [awkward_rows()["income"].mean(), None])
    assert logits[1] - logits[0] > 0.7
    assert problems == [None, None]
    logits, problems = scored(model, "age", [awkward_rows()["age"].mean(), None])
    assert logits[1] == pytest.approx(logits[0])
    assert problems[1] == "age is missing, so its training mean was used"


@pytest.mark.parametrize("name", ROW)
def test_after_dropping_gaps_a_gap_is_not_scored(name):
    logits, problems = scored(od.fit(awkward_rows(), FORMULA, missing="drop"), name, [ROW[name], None])
    assert np.isnan(logits).tolist() == [False, True]
    assert problems[1] == f"{name} is missing"


def test_text_in_a_curves_column_is_not_taken_for_a_gap(model):
    logits, problems = scored(model, "income", ["20", "plenty"])
    assert np.isnan(logits).tolist() == [False, True]
    assert "not a number" in problems[1]


def test_a_held_out_row_with_a_new_level_is_measured():
    part = pl.when(pl.col("town") == "town 3").then(pl.lit("test")).otherwise(pl.lit("train"))
    rows = awkward_rows().with_columns(part=part)
    model = od.fit(rows, FORMULA, split="part")
    held_out = rows.filter(part="test")
    probability = model.predict(held_out)["probability"].to_numpy()
    log_loss = -np.log(np.where(held_out["y"], probability, 1 - probability)).mean()
    measures = model.measures().row(-1, named=True)
    assert (measures["n"], measures["unscored"]) == (held_out.height, 0)
    assert measures["mean_log_loss"] == pytest.approx(log_loss)
