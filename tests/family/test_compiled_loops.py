"""The compiled sums of logistic regression, against NumPy's and SciPy's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from oddsmith.family.binary_loops import matrix_sums, row_terms
from oddsmith.matrix.dense_loops import fill_gram


def terms(linear_predictors, labels):
    residuals = np.array(linear_predictors, float)
    odds_plus_one = np.empty(len(residuals))
    loss = row_terms(residuals, np.array(labels, np.int8), np.ones(len(residuals)), odds_plus_one)
    return loss, residuals, odds_plus_one


@pytest.mark.parametrize("label", [0, 1])
def test_each_row_is_right_to_the_last_digits(label):
    values = np.concatenate([np.linspace(-40, 40, 1601), np.linspace(-699, 699, 301), [1e-300, -1e-9]])
    against = -values if label else values
    # Rounding x itself moves exp(x) by |x| units in the last place.
    allowed = 1e-15 * np.maximum(np.abs(values), 1)
    _, residuals, odds_plus_one = terms(values, [label] * len(values))
    losses = [terms([value], [label])[0] for value in values]
    assert (np.abs(losses / np.logaddexp(0, against) - 1) < allowed).all()
    assert (np.abs(residuals * (1 - 2 * label) / expit(against) - 1) < allowed).all()
    assert (np.abs(odds_plus_one / (1 + np.exp(against)) - 1) < allowed).all()


@pytest.mark.parametrize("count", [1, 37])
def test_beyond_the_range_of_exp(count):
    loss, residuals, _ = terms([1e4] * count, [0] * count)
    assert loss == pytest.approx(1e4 * count, rel=1e-15)
    assert (residuals == 1).all()
    loss, residuals, _ = terms([1e4] * count, [1] * count)
    assert loss == 0
    assert not residuals.any()
    assert terms([np.inf] * count, [0] * count)[0] == np.inf
    assert np.isnan(terms([np.nan, *[0.0] * count], [0] * (count + 1))[0])


@pytest.mark.parametrize(("count", "width"), [(1, 1), (3, 2), (249, 3), (1001, 7), (61, 300)])
def test_sums_over_some_rows_of_a_matrix(count, width):
    random = np.random.default_rng(count)
    matrix = random.normal(5, 1, (2 * count, width))
    rows = np.sort(random.permutation(2 * count)[:count])
    centres = random.normal(5, 1, width)
    labels = random.integers(2, size=count).astype(np.int8)
    weights = random.random(count)
    point = random.normal(size=width + 1) / width
    design = np.column_stack([np.ones(count), matrix[rows] - centres])
    linear_predictors = design @ point

    results = (np.empty(count), np.empty(count), np.zeros(width + 1))
    loss = matrix_sums(matrix, rows, centres, point, labels, weights, results)
    assert loss == pytest.approx(weights @ (np.logaddexp(0, linear_predictors) - labels * linear_predictors))
    assert_allclose(results[2], design.T @ (weights * (expit(linear_predictors) - labels)), atol=1e-11)

    gram = np.empty((width + 1, width + 1))
    fill_gram(np.ones((1, count)), matrix, rows, centres, weights, gram)
    assert_allclose(gram, design.T * weights @ design, atol=1e-11)
