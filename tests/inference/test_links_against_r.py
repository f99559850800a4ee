"""Every statistic under probit and cloglog, binary and ordinal, against the values of make_links.R."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import reference

import oddsmith as od

LINKS = ("probit", "cloglog")


def each(having):
    cases = [
        pytest.param(case, id=f"{link}-{case.name}")
        for link in LINKS
        for case in reference.cases(link, having)
    ]
    return pytest.mark.parametrize("case", cases)


@cache
def _fitted(link, name):
    case = reference.case(link, name)
    return od.fit(case.path, case.formula, **case.arguments, cluster=False)


def fitted(case):
    return _fitted(case.arguments["link"], case.name)


def assert_rows(table, expected, rel=1e-6):
    """`expected` is {term: {column: value}}."""
    assert table["term"].to_list() == list(expected)
    for row, values in zip(table.iter_rows(named=True), expected.values(), strict=True):
        assert_row(row, values, rel)


def assert_row(row, expected, rel=1e-6):
    for name, value in expected.items():
        # A tiny p-value magnifies the last digits of its statistic.
        assert row[name] == pytest.approx(value, rel=rel, abs=1e-7 if name == "p_value" else 1e-9), name


def assert_columns(table, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-6, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(("link", "expected"), [("probit", -111.333427), ("cloglog", -111.619398)])
def test_the_birthweight_model_has_the_log_likelihood_of_glm(link, expected):
    assert _fitted(link, "birthwt").whole_model()["log_likelihood"][0] == pytest.approx(expected, abs=1e-6)


@each("coefficients")
def test_wald_tests_and_intervals(case):
    assert_rows(fitted(case).coefficients(), case["coefficients"])


@each("profile")
def test_profile_intervals(case):
    table = fitted(case).coefficients("profile")
    for row in table.iter_rows(named=True):
        for end, expected in case["profile"][row["term"]].items():
            assert row[end] == pytest.approx(expected, abs=1e-5 * row["std_error"])


@each("effects")
def test_likelihood_ratio_tests(case):
    model = fitted(case)
    assert_rows(model.effects(), case["effects"], rel=1e-5)
    expected = {name: value for name, value in case["whole_model"].items() if name != "aic"}
    assert_row(model.whole_model().row(0, named=True), expected)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("name", "dropped"), [("birthwt", "smoke"), ("pima", "ped"), ("wine", "contact")])
def test_nested_models(link, name, dropped):
    case = reference.case(link, name)
    smaller = od.fit(case.path, case.formula.removesuffix(f" + {dropped}"), **case.arguments, cluster=False)
    assert_row(od.compare(smaller, fitted(case)).row(0, named=True), case["effects"][dropped])


@each("robust")
def test_sandwich_errors(case):
    for kind, expected in case["robust"].items():
        assert_columns(fitted(case).coefficients(errors=kind), {"std_error": list(expected.values())})


@each("clustered")
def test_clustered_errors(case):
    for kind in ("HC0", "HC1"):
        table = fitted(case).coefficients(errors=kind, cluster=case["clustered"]["cluster"])
        assert_columns(table, {"std_error": list(case["clustered"][kind].values())})


@each("marginal_effects")
def test_marginal_effects(case):
    assert_columns(fitted(case).marginal_effects(), case["marginal_effects"])


@each("predictions")
def test_prediction_intervals(case):
    expected = case["predictions"]
    table = fitted(case).predict(pl.read_csv(case.path)[expected["rows"]], interval=True)
    for name in ("probability", "lower", "upper"):
        columns = [column for column in table.columns if column.startswith(f"{name}_")] or [name]
        found = table[columns].to_numpy().T.ravel()
        np.testing.assert_allclose(found, expected[name], rtol=1e-6, atol=1e-12)


@each("inverse")
def test_inverse_prediction(case):
    expected = dict(case["inverse"])
    assert_columns(fitted(case).inverse_predict(expected.pop("probability")), expected)


@each("diagnostics")
def test_residuals_and_influence(case):
    assert_columns(fitted(case).residuals(), case["diagnostics"])


@each("lack_of_fit")
def test_lack_of_fit(case):
    assert_row(fitted(case).lack_of_fit().row(0, named=True), case["lack_of_fit"])


@each("hosmer_lemeshow")
def test_hosmer_lemeshow(case):
    assert_row(fitted(case).hosmer_lemeshow().row(0, named=True), case["hosmer_lemeshow"])


@each("parallel_slopes")
def test_parallel_slopes(case):
    assert_row(fitted(case).proportional_odds().row(0, named=True), case["parallel_slopes"])
