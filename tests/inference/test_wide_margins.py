"""Marginal effects of very many columns of zeros and ones, and of factors with many levels."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse, special

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.inference.equations import Equations

CURVES = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(t))}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("cuts", "ordered"), [([0], None), ([-1, 1], True), ([-1, 1], None)])
def test_each_effect_is_the_change_that_predict_gives(form, cuts, ordered):
    random = np.random.default_rng(0)
    matrix = (random.random((400, 70)) < 0.1) * 1.0
    labels = np.digitize(matrix[:, :3] @ [6, -3, 1] + random.logistic(size=400), cuts)
    weights = random.integers(1, 4, 400)
    model = od.fit(form(matrix), labels, weights=weights, ordered=ordered, penalty=od.Ridge(0.1))
    found = model.marginal_effects()["estimate"].to_numpy().reshape(-1, 70)

    def mean_probabilities(column, value):
        changed = matrix.copy()
        changed[:, column] = value
        table = model.predict(changed).select("^probability.*$").to_numpy()
        return np.average(table[:, -len(found) :], axis=0, weights=weights)

    for column in (0, 1, 2, 35, 69):
        expected = mean_probabilities(column, 1) - mean_probabilities(column, 0)
        assert found[:, column] == pytest.approx(expected, abs=1e-12)


def wide_table(cuts, columns=30, levels=40, rows=3000):
    random = np.random.default_rng(1)
    flags = (random.random((rows, columns)) < 0.4) * 1
    sites = random.integers(levels, size=rows)
    latent = flags[:, :3] @ [1, -0.7, 0.4] + sites / levels - 0.8 + random.logistic(size=rows)
    table = {f"x{place}": column for place, column in enumerate(flags.T)}
    return pl.DataFrame({**table, "site": [f"s{site:03}" for site in sites], "y": np.digitize(latent, cuts)})


@pytest.mark.parametrize("link", CURVES)
@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_effects_and_their_errors_are_those_of_a_plain_delta_method(link, cuts):
    table = wide_table(cuts)
    options = {"ordered": True} if cuts[1:] else {"event": 1}
    model = od.fit(table, "y", link=link, **options)
    matrix = table.drop("y").to_dummies("site").drop("site_s000").to_numpy().astype(float)
    estimates = model.coefficients()["estimate"].to_numpy()
    covariance = fitted_of(model).equations.covariance.matrix
    # The table shows each cut with the opposite sign to its parameter's.
    signs = np.where(np.arange(len(estimates)) < len(cuts), -1 if cuts[1:] else 1, 1)

    def last_label(rows, parameters):
        sums = rows @ parameters[len(cuts) :]
        if cuts[1:]:
            return 1 - CURVES[link](parameters[len(cuts) - 1] - sums).mean()
        return CURVES[link](parameters[0] + sums).mean()

    found = model.marginal_effects().tail(matrix.shape[1])
    for column in (0, 1, 29, 30, 68):
        before = matrix.copy()
        before[:, column if column < 30 else slice(30, None)] = 0
        after = before.copy()
        after[:, column] = 1

        def effect(parameters, before=before, after=after):
            return last_label(after, parameters) - last_label(before, parameters)

        steps = 1e-5 * np.eye(len(estimates))
        gradient = signs * [(effect(estimates + step) - effect(estimates - step)) / 2e-5 for step in steps]
        assert found["estimate"][column] == pytest.approx(effect(estimates), abs=1e-12)
        assert found["std_error"][column] == pytest.approx(
            np.sqrt(gradient @ covariance @ gradient), rel=1e-7
        )


def test_the_rows_are_not_scored_again_for_each_column_and_level(monkeypatch):
    model = od.fit(wide_table([0], columns=100, levels=100), "y", event=1)
    scored = []
    probabilities = Equations.probabilities

    def counted(equations, linear_predictors):
        scored.append(linear_predictors.shape[1])
        return probabilities(equations, linear_predictors)

    monkeypatch.setattr(Equations, "probabilities", counted)
    assert model.marginal_effects().height == 199
    assert 0 < sum(scored) < 60 * 3000
