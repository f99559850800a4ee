"""Estimates, standard errors and tests against R's, on public data."""

import numpy as np
import pytest
from support import reference

import oddsmith as od

WALD = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")


def fitted(case, **options):
    return od.fit(case.path, case.formula, **case.arguments, **options, cluster=False)


def assert_rows(table, expected, columns):
    assert table["term"].to_list() == list(expected)
    for column in columns:
        found, wanted = table[column].to_numpy(), np.array([row[column] for row in expected.values()], float)
        # A p-value of 1e-50 magnifies its statistic's error 200 times, so those are compared as logarithms.
        if column == "p_value":
            found, wanted = np.log(found.clip(1e-300)), np.log(wanted.clip(1e-300))
        np.testing.assert_allclose(
            found, wanted, 1e-6, 1e-6 if column == "p_value" else 1e-12, err_msg=column
        )


def assert_whole_model(model, expected):
    found = model.whole_model().row(0, named=True)
    shared = found.keys() & expected.keys()
    assert {"statistic", "df", "p_value"} <= shared
    assert {name: found[name] for name in shared} == pytest.approx(
        {name: expected[name] for name in shared}, rel=1e-6
    )


@pytest.mark.parametrize("case", reference.cases("binary") + reference.cases("ordinal"), ids=str)
def test_binary_and_ordinal(case):
    model = fitted(case)
    assert model.method == "mle"
    assert model.measures()["n"][0] == case["n"]
    assert_rows(model.coefficients(), case["coefficients"], WALD)
    assert_rows(model.effects(), case["effects"], ("df", "statistic", "p_value"))
    assert_whole_model(model, case["whole_model"])


@pytest.mark.parametrize("case", reference.cases("multinomial"), ids=str)
def test_multinomial(case):
    model = fitted(case)
    tables = model.coefficients().partition_by("level", as_dict=True)
    assert [level for (level,) in tables] == case["labels"][1:]
    for (level,), table in tables.items():
        assert_rows(table, case["coefficients"][level], WALD)
    assert_rows(model.effects(), case["effects"], ("df", "statistic", "p_value"))
    assert_whole_model(model, case["whole_model"])


@pytest.mark.parametrize(
    "case", reference.cases("binary") + reference.cases("multinomial") + reference.cases("ordinal"), ids=str
)
def test_predictions(case):
    expected = case["predictions"]
    found = fitted(case).predict(case.path)[expected["rows"]]
    columns = [name for name in expected if name.startswith("probability")]
    assert columns
    for name in columns:
        assert found[name].to_list() == pytest.approx(expected[name], rel=1e-6)


@pytest.mark.parametrize("case", reference.cases("binary", having="new_predictions"), ids=str)
def test_curves_beyond_the_training_range(case):
    expected = case["new_predictions"]
    found = fitted(case).predict(expected["data"])
    assert found["probability"].to_list() == pytest.approx(expected["probability"], rel=1e-6)


@pytest.mark.parametrize("case", reference.cases("aliased"), ids=str)
def test_aliased(case):
    model = fitted(case)
    assert [note.columns for note in model.notes if note.kind == "aliased"] == [tuple(case["aliased"])]
    assert_rows(model.coefficients(), case["coefficients"], WALD)
    assert_whole_model(model, case["whole_model"])


@pytest.mark.parametrize("case", reference.cases("firth"), ids=str)
def test_firth(case):
    model = fitted(case, penalty="firth")
    assert_rows(model.coefficients(), case["coefficients"], ("estimate", "std_error"))
    assert_rows(model.effects(), case["effects"], ("df", "statistic", "p_value"))
    assert_whole_model(model, case["whole_model"])
    assert model.whole_model()["log_likelihood"][0] == pytest.approx(case["log_likelihood"], rel=1e-8)


@pytest.mark.parametrize("case", reference.cases("penalised"), ids=str)
def test_ridge(case):
    ridges = [fit for fit in case["fits"] if fit["mix"] == 0]
    assert ridges
    for fit in ridges:
        model = fitted(case, penalty=od.Ridge(fit["strength"], standardize=fit["standardize"]))
        table = model.coefficients()
        assert dict(table.select("term", "estimate").rows()) == pytest.approx(fit["estimates"], rel=1e-5)
        assert table["p_value"].null_count() == table.height
