"""The numbers of a level's only row stay out of the model's file, its exports and its report."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.engines import assert_same
from support.scale import write_parts

import oddsmith as od

FORMULAS = [
    "y ~ site * income + age",
    'y ~ C(site, "lone") * income',
    'y ~ C(site, "lone") * (income + age)',
    "y ~ 0 + site * income",
    "y ~ site * poly(income, 2)",
    "y ~ site / income",
    "y ~ site * kit * income",
    'y ~ C(site, "lone") * kit * income',
]


def with_lone_rows(income=51234.0, age=47):
    """Its last two rows are the only ones of their sites."""
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "site": [*random.choice(["a", "b", "c"], 400).tolist(), "lone", "other"],
            "kit": [*random.choice(["new", "old"], 400).tolist(), "new", "old"],
            "income": [*random.normal(50000, 9000, 400).round(), income, 43219.0],
            "age": [*random.integers(20, 70, 400).tolist(), age, 33],
            "y": [*random.integers(2, size=400).tolist(), 1, 0],
        }
    )


def stored_dependencies(model, path):
    model.save(path)
    return json.loads(path.read_bytes())["dependencies"]


@pytest.mark.parametrize("formula", FORMULAS)
def test_dependencies_are_the_same_whatever_the_rows_numbers(formula, tmp_path):
    first, second = (
        stored_dependencies(od.fit(rows, formula), tmp_path / "model.json")
        for rows in (with_lone_rows(), with_lone_rows(38765.0, 29))
    )
    assert first == second
    assert {abs(weight) for each in first for weight in each["weights"]} == {1}


@pytest.mark.parametrize("formula", FORMULAS)
def test_only_those_rows_are_unscored(formula):
    rows = with_lone_rows()
    model = od.fit(rows, formula)
    found = model.predict(rows)
    assert found["probability"].is_null().arg_true().to_list() == [400, 401]
    assert model.measures().select("n", "unscored").row(0) == (402, 0)


def test_nothing_that_is_written_shows_the_value(tmp_path):
    rows = with_lone_rows()
    model = od.fit(rows, FORMULAS[0])
    model.save(tmp_path / "model.json")
    model.report(tmp_path / "report.html")
    texts = [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()]
    for text in [*texts, *map(model.export, ["sql", "python", "javascript"])]:
        assert "51234." not in text
        assert "51234 " not in text
    assert model.predict(rows)["problem"][400] == 'site is "lone", a level that had only one row in training'
    assert_frame_equal(od.load(tmp_path / "model.json").predict(rows), model.predict(rows), check_exact=True)


def test_exports_leave_the_level_unscored(run):
    rows = with_lone_rows()
    model = od.fit(rows, FORMULAS[2])
    assert_same(run(model, rows[390:]), model.predict(rows[390:]))


def test_a_row_that_stands_for_many_is_scored():
    rows = with_lone_rows().with_columns(count=5)
    assert od.fit(rows, FORMULAS[0], weights="count").predict(rows)["probability"].null_count() == 0


def test_streams_and_stepwise_models(tmp_path):
    rows = with_lone_rows()
    rows = rows.with_columns(y=(pl.col("y") == 1) | ((pl.col("site") == "a") == (pl.col("income") > 50000)))
    streamed = od.fit(write_parts(rows, tmp_path / "parts"), FORMULAS[0], stream=True)
    for model in (streamed, od.fit(rows, FORMULAS[0]).stepwise()):
        assert model.predict(rows)["probability"].is_null().arg_true().to_list() == [400, 401]


def test_the_rows_still_count_in_tests_of_the_fit():
    rows = with_lone_rows()
    smaller = od.fit(rows, "y ~ site * income")
    larger = od.fit(rows, FORMULAS[0])
    gain = larger.whole_model()["log_likelihood"][0] - smaller.whole_model()["log_likelihood"][0]
    assert od.compare(smaller, larger)["statistic"][-1] == pytest.approx(2 * gain)
