"""Each export of a mixed model gives what `predict` gives, in known groups and in new ones."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats
from support.engines import assert_same, run_javascript, run_python

import oddsmith as od
from oddsmith.api.model import Model, fitted_of

GRADES = ["low", "fair", "good"]


@cache
def table():
    random = np.random.default_rng(3)
    patient = np.repeat(np.arange(120), 10)
    week = np.tile(np.arange(10.0), 120)
    arm = random.integers(0, 2, len(week))
    ward = random.integers(0, 4, len(week))
    site = patient % 6
    effects = random.normal(size=(3, 120))
    latent = 0.1 * week - 0.6 + effects[0, patient] + effects[1, patient] * (0.2 * week + arm)
    latent += effects[2, site] + effects[2, 6 + 4 * site + ward] + random.logistic(size=len(week))
    return pl.DataFrame(
        {
            "patient": 1000 + 7 * patient,
            "week": week,
            "arm": np.array(["drug", "placebo"])[arm],
            "site": np.array(["Ayr", "Bath", "Cork", "Derry", "Évora", "Fife"])[site],
            "ward": ward,
            "sick": latent > 0,
            "grade": pl.Series(np.array(GRADES)[np.digitize(latent, [-1, 1])], dtype=pl.Enum(GRADES)),
        }
    ).filter((pl.col("site") != "Bath") | (pl.col("ward") != 2))


def rows_to_score():
    """Known groups; new and missing ones; a new combination of known levels; rows that can't be scored."""
    known = table().drop("sick", "grade")[::9]
    others = [
        (5, 3.0, "drug", "Ayr", 1),
        (None, 9.0, "placebo", None, None),
        (1007, 0.0, "drug", "Goa", 0),
        (1007, 2.0, "drug", "Ayr", 77),
        (1007, 2.0, "placebo", "Bath", 2),
        (1014, 2.0, "drug", "CORK", 3),
        (5, 400.0, "drug", "Goa", 1),
        (5, None, "drug", "Goa", 1),
        (1007, None, "drug", "Ayr", 1),
        (5, 1.0, "herbs", "Goa", 1),
        (1007, 1.0, None, "Ayr", 1),
    ]
    return pl.concat([known, pl.DataFrame(others, known.schema, orient="row")])


@cache
def fitted(formula, link="logit", missing="drop"):
    return od.fit(table(), formula, link=link, ordered=formula.startswith("grade"), missing=missing)


def check(run, model):
    rows = rows_to_score()
    expected = model.predict(rows)
    assert expected["probability"].null_count() <= 4
    assert_same(run(model, rows), expected)


@pytest.mark.parametrize(
    "formula",
    [
        "sick ~ week + (1 | patient)",
        "sick ~ arm + (1 + week | patient)",
        "sick ~ week + (arm | patient) + (1 | site)",
        "sick ~ (0 + week:arm | patient)",
        "sick ~ week + (1 | site/ward)",
        "sick ~ week + (1 | patient:ward)",
        "grade ~ week + (1 | patient)",
    ],
)
def test_known_and_new_groups(formula, run):
    check(run, fitted(formula))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("outcome", ["sick", "grade"])
def test_other_links(outcome, link, run):
    check(run, fitted(f"{outcome} ~ week + (1 | patient)", link))


def test_a_missing_slope_is_filled_in(run):
    check(run, fitted("sick ~ arm + (0 + week | patient)", missing="indicator"))


def test_a_new_group_gets_the_mean_probability(run):
    model = fitted("sick ~ week + (1 | patient)")
    intercept, slope = model.coefficients()["estimate"]
    std_dev = model.variances()["std_dev"][0]

    def weighted(effect):
        return special.expit(intercept + 4 * slope + effect) * stats.norm.pdf(effect, scale=std_dev)

    (row,) = run(model, pl.DataFrame({"patient": [5], "week": [4.0]}))
    assert row["probability"] == pytest.approx(integrate.quad(weighted, -30, 30)[0], abs=1e-7)


@pytest.mark.parametrize("program", [run_python, run_javascript])
def test_a_program_takes_a_row_without_its_group_as_new(program):
    model = fitted("sick ~ week + (1 | patient)")
    rows = pl.DataFrame({"week": [4.0]})
    assert_same(program(model, rows), model.predict(rows.with_columns(patient=5)))


def test_an_export_for_new_groups_names_none(run):
    model = Model(fitted_of(fitted("sick ~ week + (1 | site/ward)")).for_new_groups())
    assert "Derry" not in model.export("javascript")
    check(run, model)


@pytest.mark.parametrize("target", ["sql", "python", "javascript", "onnx"])
def test_a_conditional_model_has_nothing_to_export(target):
    with pytest.raises(od.FitError, match="conditional model has none"):
        od.fit(table(), "sick ~ week + strata(patient)").export(target)


def test_a_group_that_is_a_date_is_known_however_it_is_written(run):
    days = table().with_columns(day=pl.col("patient").cast(pl.Date).cast(pl.Datetime))
    model = od.fit(days, "sick ~ week + (1 | day)")
    spellings = ["1972-09-27", "1972-09-27 00:00:00", "1972-09-27T00:00:00.000000", "1972-09-27 09:30:00"]
    rows = pl.DataFrame({"week": 0.0, "day": spellings})
    expected = model.predict(rows)
    assert expected["new_group"].to_list() == [False, False, False, True]
    assert expected["probability"][:3].to_list() == [model.predict(days[:1])["probability"][0]] * 3
    assert_same(run(model, rows), expected)
