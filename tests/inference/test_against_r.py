"""Intervals, tests and diagnostics against R's, on public data."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import reference

import oddsmith as od


@cache
def _fitted(kind, name, formula):
    case = reference.case(kind, name)
    penalty = "firth" if kind == "firth" else None
    return od.fit(case.path, formula or case.formula, **case.arguments, penalty=penalty, cluster=False)


def each(kind, having):
    return pytest.mark.parametrize(
        ("case", "kind"), [pytest.param(case, kind, id=case.name) for case in reference.cases(kind, having)]
    )


def fitted(case, kind, formula=None):
    return _fitted(kind, case.name, formula)


def assert_terms(table, expected, columns, tolerance=1e-6):
    assert expected
    found = {row["term"]: row for row in table.iter_rows(named=True)}
    for term, wanted in expected.items():
        for column in columns:
            assert found[term][column] == pytest.approx(wanted[column], rel=tolerance), (term, column)


def assert_limits(table, expected):
    """To a millionth of the interval's width, since a limit may lie at zero."""
    found = {row["term"]: row for row in table.iter_rows(named=True)}
    for term, wanted in expected.items():
        width = wanted["upper"] - wanted["lower"]
        for end in ("lower", "upper"):
            assert found[term][end] == pytest.approx(wanted[end], abs=1e-6 * width), (term, end)


def assert_test(table, expected):
    assert table.height == 1
    for name in ("statistic", "df", "p_value"):
        assert table[name][0] == pytest.approx(expected[name], rel=1e-6), name


@each("binary", "profile")
def test_profile_intervals(case, kind):
    assert_limits(fitted(case, kind).coefficients("profile"), case["profile"])


@each("ordinal", "profile")
def test_ordinal_profile_intervals(case, kind):
    assert_limits(fitted(case, kind).coefficients(interval="profile"), case["profile"])


@each("firth", "profile")
def test_firth_is_profiled_unasked(case, kind):
    model = fitted(case, kind)
    table = model.coefficients()
    assert model.interval == "profile"
    assert_limits(table, case["profile"])
    squared = table.with_columns(pl.col("statistic") ** 2)
    assert_terms(squared, case["coefficient_tests"], ("statistic", "p_value"))
    assert_terms(model.coefficients("wald"), case["coefficients"], ("statistic", "lower", "upper"))


@each("binary", "robust")
def test_robust_errors(case, kind):
    for errors, expected in case["robust"].items():
        table = fitted(case, kind).coefficients(errors=errors)
        assert dict(table.select("term", "std_error").rows()) == pytest.approx(expected, rel=1e-6), errors


@each("binary", "clustered")
def test_clustered_errors(case, kind):
    expected = case["clustered"]
    for errors, key in (("robust", "HC0"), ("HC0", "HC0"), ("HC1", "HC1")):
        table = fitted(case, kind).coefficients(errors=errors, cluster=expected["cluster"])
        assert dict(table.select("term", "std_error").rows()) == pytest.approx(expected[key], rel=1e-6)


@each("binary", "nested")
def test_nested_models(case, kind):
    smaller, larger = fitted(case, kind, case["nested"]["formula"]), fitted(case, kind)
    assert_test(od.compare(smaller, larger), case["nested"])
    assert od.compare(larger, smaller).equals(od.compare(smaller, larger))


@each("binary", "lack_of_fit")
def test_lack_of_fit(case, kind):
    table, expected = fitted(case, kind).lack_of_fit(), case["lack_of_fit"]
    assert table["patterns"][0] == expected["patterns"]
    assert_test(table, expected)


@each("binary", "hosmer_lemeshow")
def test_hosmer_lemeshow(case, kind):
    assert_test(fitted(case, kind).hosmer_lemeshow(), case["hosmer_lemeshow"])


@each("ordinal", "proportional_odds")
def test_proportional_odds(case, kind):
    assert_test(fitted(case, kind).proportional_odds(), case["proportional_odds"]["score"])


@each("binary", "diagnostics")
def test_residuals(case, kind):
    table = fitted(case, kind).residuals()
    assert table["row"].to_list() == list(range(case["n"]))
    for name, expected in case["diagnostics"].items():
        np.testing.assert_allclose(table[name], expected, rtol=1e-6, err_msg=name)


@each("binary", "vif")
def test_variance_inflation(case, kind):
    assert_terms(fitted(case, kind).variance_inflation().rename({"vif": "gvif"}), case["vif"], ("gvif", "df"))


@each("binary", "marginal_effects")
def test_marginal_effects(case, kind):
    table = fitted(case, kind).marginal_effects()
    assert sorted(table["term"]) == sorted(case["marginal_effects"])
    assert_terms(table, case["marginal_effects"], ("estimate", "std_error"))


@each("binary", "predictions")
def test_intervals_on_probabilities(case, kind):
    expected = case["predictions"]
    table = fitted(case, kind).predict(case.path, interval=True)[expected["rows"]]
    for end in ("lower", "upper"):
        assert table[end].to_list() == pytest.approx(expected[end], rel=1e-6)


@each("binary", "predictions")
def test_contributions_sum_to_the_logit(case, kind):
    expected = case["predictions"]
    for row, logit in zip(expected["rows"], expected["logit"], strict=True):
        assert fitted(case, kind).contributions(row)["contribution"].sum() == pytest.approx(logit, rel=1e-6)


@each("binary", "inverse")
def test_inverse_prediction(case, kind):
    table = fitted(case, kind).inverse_predict(case["inverse"]["probability"])
    for name, expected in case["inverse"].items():
        assert table[name].to_list() == pytest.approx(expected, rel=1e-6), name


@each("binary", "stepwise")
def test_stepwise(case, kind):
    for search in case["stepwise"]:
        criterion = search["criterion"]
        chosen = fitted(case, kind).stepwise(criterion, direction=search["direction"], start=search["start"])
        assert chosen.effects()["term"].to_list() == search["terms"]
        assert chosen.whole_model()[criterion][0] == pytest.approx(search["value"], rel=1e-8)
        assert chosen.steps[criterion][-1] == pytest.approx(search["value"], rel=1e-8)
