"""Each likelihood's derivatives against finite differences, and each kind of block against a plain matrix."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from oddsmith.family.binary import Binary
from oddsmith.family.choose import LINKS
from oddsmith.family.multinomial import Multinomial
from oddsmith.family.ordinal import Ordinal
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.matrix.parts import BorrowedMatrix, ColumnPlaces, CompressedRows
from oddsmith.solve.whitening import whiten

ROWS, WIDTH = 23, 6
random = np.random.default_rng(0)
MATRIX = np.column_stack([np.ones(ROWS), random.normal(size=(ROWS, 5)) * (random.random((ROWS, 5)) < 0.6)])
WEIGHTS = random.uniform(0.5, 2, ROWS)


def among_other_rows(values, centres):
    rows = np.sort(np.random.default_rng(3).choice(3 * len(values), len(values), replace=False))
    matrix = np.full((3 * len(values), values.shape[1]), np.nan, values.dtype)
    matrix[rows] = values
    return BorrowedMatrix(matrix, centres, far=False).take(rows)


def block(kind):
    if kind == "own":
        return MatrixBlock.of_columns(MATRIX.T.copy())
    if kind == "sparse":
        own, rest = np.array([0, 3]), sparse.csr_array(MATRIX * [0, 1, 1, 0, 1, 1])
        coded = CompressedRows(rest.indptr.astype(np.uint64), rest.indices.astype(np.uint32), rest.data)
        return MatrixBlock(ColumnPlaces(WIDTH, own, slice(0), own), MATRIX.T[own], None, coded)
    own, centres = np.array([0, 4, 5]), np.array([3.0, -2.0, 7.0])
    values = np.array(MATRIX[:, 1:4] + centres, order="F" if kind == "columns" else "C")
    places = ColumnPlaces(WIDTH, own, slice(1, 4), np.r_[own, 1:4])
    if kind == "chosen":
        return MatrixBlock(places, MATRIX.T[own], among_other_rows(values, centres))
    return MatrixBlock(places, MATRIX.T[own], BorrowedMatrix(values, centres, far=kind == "far"))


FAMILIES = [
    *(Binary(WIDTH, link=link) for link in LINKS.values()),
    *(Ordinal(WIDTH, 4, link) for link in LINKS.values()),
    Multinomial(WIDTH, 3),
    Multinomial(WIDTH, 3, symmetric=True),
]
KINDS = pytest.mark.parametrize("kind", ["own", "sparse", "rows", "columns", "far", "chosen"])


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
    "family",
    FAMILIES,
)
def test_derivatives(kind, family):
    labels = (np.arange(ROWS) % family.labels).astype(np.int8)
    offset = None if family.kind == "multinomial" else np.linspace(-1, 1, ROWS)
    batch = Block(block(kind), labels, WEIGHTS, offset)
    point = np.linspace(1.5, -1, family.size)
    loss, gradient, hessian = family.loss_gradient_hessian(batch, point, WEIGHTS, batch.matrix.gram)

    own = family.log_probabilities(family.linear_predictors(batch, point))[labels, np.arange(ROWS)]
    assert loss == pytest.approx(-WEIGHTS @ own, rel=1e-13)
    nudges = 1e-5 * np.eye(family.size)
    above, below = (family.loss_and_gradient(batch, point + sign * nudges, WEIGHTS) for sign in (1, -1))
    np.testing.assert_allclose(gradient, (above[0] - below[0]) / 2e-5, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(hessian, (above[1] - below[1]) / 2e-5, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_rows_own_derivatives(family):
    labels = np.arange(ROWS) % family.labels
    predictors = np.linspace(1.5, -1, family.size)[family.layout] @ MATRIX.T
    gradients = family.label_gradients(predictors, labels)
    curvatures = family.label_curvatures(predictors, labels)
    log_odds_gradients = family.log_odds_gradients(predictors, 1)
    for equation, nudge in enumerate(1e-6 * np.eye(len(predictors))[:, :, None]):
        for derivative, function, argument in (
            (gradients, family.own_log_probabilities, labels),
            (-curvatures, family.label_gradients, labels),
            (log_odds_gradients, family.log_odds, 1),
        ):
            change = function(predictors + nudge, argument) - function(predictors - nudge, argument)
            np.testing.assert_allclose(derivative[equation], change / 2e-6, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 23, 3_001])
def test_the_compiled_pass_over_chosen_rows(rows, dtype):
    generator = np.random.default_rng(rows)
    values, centres = generator.normal(size=(rows, 200)).astype(dtype), generator.normal(size=200)
    labels, weights = generator.integers(0, 2, rows, np.int8), generator.random(rows)
    places, point = ColumnPlaces(201, slice(1), slice(1, 201), slice(None)), generator.normal(size=201) / 10
    batch = Block(MatrixBlock(places, np.ones((1, rows)), among_other_rows(values, centres)), labels)
    loss, gradient, hessian = Binary(201).loss_gradient_hessian(batch, point, weights, batch.matrix.gram)

    plain = np.column_stack([np.ones(rows), values - centres])
    chances = expit(plain @ point)
    assert loss == pytest.approx(-weights @ np.log(np.where(labels, chances, 1 - chances)), rel=1e-12)
    np.testing.assert_allclose(gradient, (weights * (chances - labels)) @ plain, atol=1e-10)
    np.testing.assert_allclose(hessian, plain.T * (weights * chances * (1 - chances)) @ plain, atol=1e-10)


def test_a_badly_misfitted_row_keeps_the_digits_of_its_curvature():
    batch = Block(MatrixBlock.of_columns(np.ones((1, 1))), np.zeros(1, np.int8))
    _, _, hessian = Binary(1).loss_gradient_hessian(batch, np.array([20.0]), None, batch.matrix.gram)
    assert hessian[0, 0] == pytest.approx(expit(20) * expit(-20), rel=1e-13, abs=0)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("margin", [0, 8, 30, -200], ids=["usual", "small", "rounded away", "overflowing"])
def test_the_loss_of_many_rows_keeps_its_digits(margin, is_weighted):
    generator = np.random.default_rng(5)
    labels = generator.integers(2, size=4_003)
    signs = 2.0 * labels - 1
    column = signs * margin + generator.normal(size=len(labels))
    weights = generator.uniform(0, 2, len(labels)) if is_weighted else None
    rows = Block(MatrixBlock.of_columns(np.array([np.ones(len(labels)), column])), labels)
    losses, _ = Binary(2).loss_and_gradient(rows, np.array([[0.0, 1.0], [0.0, 0.9]]), weights)
    row_losses = np.logaddexp(0, -np.outer([1.0, 0.9], signs * column))
    assert losses == pytest.approx(
        (row_losses * (weights if is_weighted else 1)).sum(axis=1), rel=1e-13, abs=0
    )


def test_whitening_inverts_what_it_keeps_and_passes_over_the_rest():
    columns = np.random.default_rng(2).normal(size=(300, 130)) * np.logspace(-8, 8, 130)
    columns[:, 70], columns[:, 5] = columns[:, 69] + 3 * columns[:, 68], 0
    gram = columns.T @ columns
    whitener = whiten(gram, 1e-10 * gram.diagonal())
    expected = np.eye(130)
    expected[[5, 70], [5, 70]] = 0
    np.testing.assert_allclose(whitener @ gram @ whitener.T, expected, atol=1e-10)


def test_a_partial_hessian_is_part_of_the_whole():
    family = Multinomial(WIDTH, 3, symmetric=True)
    rows = Block(block("own"), (np.arange(ROWS) % 3).astype(np.int8))
    point = np.linspace(1.5, -1, family.size)
    members = np.array([0, 2, 6, 8, 9, 12, 17])
    _, _, whole = family.loss_gradient_hessian(rows, point, WEIGHTS, rows.matrix.gram)
    part = family.partial_hessian(rows, point, WEIGHTS, members, np.float64)
    np.testing.assert_allclose(part, whole[np.ix_(members, members)], atol=1e-9)
