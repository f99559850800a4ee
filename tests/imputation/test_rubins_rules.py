"""Pooling, against mice on the same imputed tables and against a worked example."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import t
from support.reference import FOLDER

import oddsmith as od
from oddsmith.estimators.imputation.rubin import joint_df, pool_each
from oddsmith.model.imputed import fitting
from oddsmith.prepare.gaps import Filling

R = json.loads((FOLDER / "imputation.json").read_text())
FORMULA = "low ~ age + log(lwt) + race + smoke"


def fit_to_the_tables_of_mice(formula):
    """The public call, with mice's values in place of the chains'. Each is one that some row has."""
    births = pl.read_csv(FOLDER / "data/birthwt.csv")
    births = births.with_columns(births[name].clone().scatter(rows, None) for name, rows in R["gaps"].items())

    def donors_of_mice(rows, imputations, *_):
        def holders(name, number):
            return np.array([births[name].index_of(value) for value in R["imputed"][name][number]])

        names = [column.name for column in rows.incomplete]
        return [
            {name: Filling(np.array(R["gaps"][name]), holders(name, number)) for name in names}
            for number in range(imputations)
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "impute", donors_of_mice)
        return od.fit(births, formula, missing=od.Impute(7))


@pytest.fixture(scope="module")
def model():
    return fit_to_the_tables_of_mice(FORMULA)


def assert_same_test(row, expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_the_worked_example():
    estimates = np.array([0.5, 0.6, 0.4, 0.55, 0.45])
    variances = np.array([0.04, 0.05, 0.045, 0.04, 0.05])
    assert pool_each(estimates, variances, np.array(100.0 - 3)) == pytest.approx((0.5, 0.0525, 57.55399))


def test_without_variance_between_imputations_the_complete_data_set_the_degrees_of_freedom():
    _, variances, df = pool_each(np.ones((4, 2)), np.full((4, 2), 0.3), np.array([20, np.inf]))
    assert variances == pytest.approx([0.3, 0.3])
    assert df == pytest.approx([20 * 21 / 23, np.inf])


@pytest.mark.parametrize(("count", "imputations", "complete_df"), [(1, 2, 500), (2, 3, 500), (3, 20, 5)])
def test_a_joint_test_has_degrees_of_freedom_where_reiters_expansion_fails(count, imputations, complete_df):
    found = [joint_df(increase, count, imputations, complete_df) for increase in (0.05, 0.5, 5)]
    assert complete_df > found[0] > found[1] > found[2] > 0


def test_coefficients(model):
    table = model.coefficients()
    for name, expected in R["coefficients"].items():
        assert table[name].to_numpy() == pytest.approx(expected, rel=1e-6), name


def test_odds_ratios_and_predictions_have_degrees_of_freedom_of_their_own(model):
    expected = R["coefficients"]
    smoke = model.odds_ratios().filter(term="smoke")
    assert smoke["lower", "upper"].row(0) == pytest.approx(
        np.exp([expected["lower"][-1], expected["upper"][-1]])
    )
    at_zero = model.predict([{"age": 0, "lwt": 1, "race": "black", "smoke": 0}], interval=True)
    assert at_zero["lower", "upper"].row(0) == pytest.approx(
        expit([expected["lower"][0], expected["upper"][0]])
    )


def test_d1_of_terms_and_models(model):
    for row in model.effects().iter_rows(named=True):
        assert_same_test(row, R["effects"][row["term"]])
    assert_same_test(model.whole_model().row(0, named=True), R["whole_model"])
    smaller = fit_to_the_tables_of_mice("low ~ age + log(lwt)")
    assert_same_test(od.compare(smaller, model).row(0, named=True), R["nested"])


def test_marginal_effects_and_risks(model):
    def limits(estimate, std_error, df):
        return estimate + np.array([-1, 1]) * t.ppf(0.975, df) * std_error

    effect = model.marginal_effects().filter(term="smoke")
    assert effect["lower", "upper"].row(0) == pytest.approx(limits(**R["difference"]), rel=1e-6)
    smokers = model.risks("smoke").filter(level="1")
    assert smokers["difference_lower", "difference_upper"].row(0) == pytest.approx(limits(**R["difference"]))
    risk, std_error, df = R["risk"].values()
    expected = expit(limits(logit(risk), std_error / (risk * (1 - risk)), df))
    assert smokers["risk", "lower", "upper"].row(0) == pytest.approx((risk, *expected))


def test_crude_odds_ratios(model):
    smokers = model.crude_and_adjusted().filter(variable="smoke", level="1")
    found = smokers["crude_odds_ratio", "crude_lower", "crude_upper"].row(0)
    assert found == pytest.approx(np.exp(R["crude_smoke"]))
