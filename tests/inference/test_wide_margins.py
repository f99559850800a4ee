"""Marginal effects of very many columns of zeros and ones."""

import numpy as np
import pytest
from scipy import sparse

import oddsmith as od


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
