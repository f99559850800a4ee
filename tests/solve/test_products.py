"""Products in bands, against NumPy's own."""

import numpy as np
import pytest

from oddsmith.matrix.products import square, triangle_times
from oddsmith.solve.whitening import whiten


@pytest.mark.parametrize("size", [1, 7, 241, 1001])
def test_bands_give_the_whole_product(size):
    matrix = np.random.default_rng(size).normal(size=(size, size))
    lower = np.tril(matrix)
    for each in (matrix, lower, lower[:3], lower[:0], 0 * lower):
        found = square(each)
        np.testing.assert_allclose(found, each.T @ each, atol=1e-10)
        assert (found == found.T).all()
    np.testing.assert_allclose(triangle_times(lower, matrix[:, :5]), lower @ matrix[:, :5], atol=1e-10)
    np.testing.assert_allclose(triangle_times(lower.T, matrix, is_lower=False), lower.T @ matrix, atol=1e-10)


def test_a_wide_whitener_is_the_same_on_any_number_of_threads(monkeypatch):
    columns = np.random.default_rng(0).normal(size=(900, 600))
    gram = columns.T @ columns
    found = []
    for threads in ("1", "3"):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        found.append(whiten(gram, np.zeros(600)))
    assert (found[0] == found[1]).all()
    np.testing.assert_allclose(square(found[0]), np.linalg.inv(gram), atol=1e-12)
