"""Each likelihood's derivatives against finite differences, and each kind of block against a plain matrix."""

import numpy as np
import pytest
from scipy import sparse

from oddsmith.design.block import Batch, Block, Borrowed, Places, Sparse
from oddsmith.likelihood.binary import Binary
from oddsmith.likelihood.multinomial import Multinomial
from oddsmith.likelihood.ordinal import Ordinal
from oddsmith.solve.whitening import whiten

ROWS, WIDTH = 23, 6
random = np.random.default_rng(0)
MATRIX = np.column_stack([np.ones(ROWS), random.normal(size=(ROWS, 5)) * (random.random((ROWS, 5)) < 0.6)])
WEIGHTS = random.uniform(0.5, 2, ROWS)


def block(kind):
    if kind == "own":
        return Block.of_columns(MATRIX.T.copy())
    if kind == "sparse":
        own, rest = np.array([0, 3]), sparse.csr_array(MATRIX * [0, 1, 1, 0, 1, 1])
        coded = Sparse(rest.indptr.astype(np.uint64), rest.indices.astype(np.uint32), rest.data)
        return Block(Places(WIDTH, own, slice(0), own), MATRIX.T[own], None, coded)
    own, centres = np.array([0, 4, 5]), np.array([3.0, -2.0, 7.0])
    values = np.array(MATRIX[:, 1:4] + centres, order="F" if kind == "columns" else "C")
    places = Places(WIDTH, own, slice(1, 4), np.r_[own, 1:4])
    return Block(places, MATRIX.T[own], Borrowed(values, centres, far=kind == "far"))


KINDS = pytest.mark.parametrize("kind", ["own", "sparse", "rows", "columns", "far"])


@KINDS
def test_products(kind):
    found, vectors = block(kind), np.random.default_rng(1).normal(size=(2, WIDTH))
    gram, chosen = MATRIX.T @ (WEIGHTS[:, None] * MATRIX), np.arange(ROWS) % 3 == 0
    pairs = [
        (found.times(vectors), vectors @ MATRIX.T),
        (found.transposed_times(WEIGHTS[None])[0], WEIGHTS @ MATRIX),
        (found.gram(WEIGHTS), gram),
        (found.squares(WEIGHTS), gram.diagonal()),
        (found.quadratic(gram), ((MATRIX @ gram) * MATRIX).sum(axis=1)),
        (found.extent(chosen), (MATRIX[chosen].min(axis=0), MATRIX[chosen].max(axis=0))),
        (found.columns(np.array([4, 0, 2])), MATRIX.T[[4, 0, 2]]),
    ]
    for product, expected in pairs:
        np.testing.assert_allclose(product, expected, atol=1e-12)


@KINDS
@pytest.mark.parametrize(
    "likelihood",
    [Binary(WIDTH), Multinomial(WIDTH, 3), Multinomial(WIDTH, 3, symmetric=True), Ordinal(WIDTH, 4)],
)
def test_derivatives(kind, likelihood):
    labels = (np.arange(ROWS) % likelihood.labels).astype(np.int8)
    offset = None if likelihood.kind == "multinomial" else np.linspace(-1, 1, ROWS)
    batch = Batch(block(kind), labels, WEIGHTS, offset)
    point = np.linspace(1.5, -1, likelihood.size)
    loss, gradient, hessian = likelihood.expansion(batch, point, WEIGHTS, batch.block.gram)

    own = likelihood.log_probabilities(likelihood.logits(batch, point))[labels, np.arange(ROWS)]
    assert loss == pytest.approx(-WEIGHTS @ own, rel=1e-13)
    nudges = 1e-5 * np.eye(likelihood.size)
    above, below = (likelihood.slopes(batch, point + sign * nudges, WEIGHTS) for sign in (1, -1))
    np.testing.assert_allclose(gradient, (above[0] - below[0]) / 2e-5, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(hessian, (above[1] - below[1]) / 2e-5, rtol=1e-6, atol=1e-7)


def test_whitening_inverts_what_it_keeps_and_passes_over_the_rest():
    columns = np.random.default_rng(2).normal(size=(300, 130)) * np.logspace(-8, 8, 130)
    columns[:, 70], columns[:, 5] = columns[:, 69] + 3 * columns[:, 68], 0
    gram = columns.T @ columns
    whitener = whiten(gram, 1e-10 * gram.diagonal())
    expected = np.eye(130)
    expected[[5, 70], [5, 70]] = 0
    np.testing.assert_allclose(whitener @ gram @ whitener.T, expected, atol=1e-10)
