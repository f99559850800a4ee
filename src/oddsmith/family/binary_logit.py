"""The sums of plain logistic regression, with one exponential and at most one logarithm for each row.

Everything is worked from the odds against each row's own label, o = exp(-x b) for an event and exp(x b) for a
non-event. The row's loss is then log(1 + o), the size of its residual p - y is o / (1 + o), and its curvature
p (1 - p) is that over 1 + o. No 1 - p is left to cancel.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers, shared_ones
from oddsmith.base.logistic import LARGEST_EXPONENT, softplus
from oddsmith.family.family import LEAST_CURVATURE, Gram
from oddsmith.matrix.block import Block

_MANY_ROWS = 2_000
_ROWS_IN_A_PRODUCT = 8
# Rounding 1 + o moves a row's loss by up to 1e-16, which is 1e-12 of this.
_LEAST_MEAN_LOSS = 1e-4


class _Sums(Struct):
    """A row for each point. `residuals` are each row's weight times p - y."""

    losses: Floats
    gradients: Floats
    residuals: Floats
    odds_plus_one: Floats


def loss_and_gradient(block: Block, points: Floats, weights: Numbers | None) -> tuple[Floats, Floats]:
    """The loss and its gradient X'(p - y) at each point."""
    sums = _sums(block, points, weights)
    return sums.losses, sums.gradients


def loss_gradient_hessian(
    block: Block, point: Floats, weights: Numbers | None, gram: Gram
) -> tuple[float, Floats, Floats]:
    """The same at one point, with the Hessian X' diag(p (1 - p)) X."""
    sums = _sums(block, point[None], weights)
    curvatures = np.abs(sums.residuals) / np.minimum(sums.odds_plus_one, 1 / LEAST_CURVATURE)
    return sums.losses.item(), sums.gradients[0], gram(curvatures[0])


def _sums(block: Block, points: Floats, weights: Numbers | None) -> _Sums:
    matrix = block.matrix
    if len(points) == 1 and _is_one_large_matrix(block):
        return _matrix_sums(block, points[0], weights)
    linear_predictors = matrix.times(points)
    if block.offset is not None:
        linear_predictors += block.offset
    # Both kinds of row terms leave residuals in the place of the linear predictors, which spares page faults.
    row_terms = _row_terms if matrix.borrowed is None and matrix.sparse is None else _compiled_row_terms
    losses, odds_plus_one = row_terms(block, linear_predictors, weights)
    return _Sums(losses, matrix.transposed_times(linear_predictors), linear_predictors, odds_plus_one)


def _row_terms(block: Block, values: Floats, weights: Numbers | None) -> tuple[Floats, Floats]:
    """Each point's loss, and each row's 1 + o. The `values` turn from linear predictors into residuals."""
    signs = block.signs
    values *= signs
    losses = None
    if values.max() > LARGEST_EXPONENT:
        losses = _total(softplus(values), weights)
        np.minimum(values, LARGEST_EXPONENT, out=values)
    odds = np.exp(values, out=values)
    odds_plus_one = odds + 1
    if losses is None:
        losses = _losses(odds, odds_plus_one, weights)
    values /= odds_plus_one
    values *= signs if weights is None else signs * weights
    return losses, odds_plus_one


def _compiled_row_terms(block: Block, values: Floats, weights: Numbers | None) -> tuple[Floats, Floats]:
    """The same, for a block whose products have started the compiler already."""
    from oddsmith.family.binary_loops import row_terms

    losses = np.empty(len(values))
    odds_plus_one = np.empty_like(values)
    for point in range(len(values)):
        counts = _counts(weights, point, len(block.labels))
        losses[point] = row_terms(values[point], block.labels, counts, odds_plus_one[point])
    return losses, odds_plus_one


def _is_one_large_matrix(block: Block) -> bool:
    borrowed = block.matrix.borrowed
    if borrowed is None or block.offset is not None:
        return False
    return len(borrowed.centres) + 1 == block.matrix.places.width and borrowed.matrix.flags.c_contiguous


def _matrix_sums(block: Block, point: Floats, weights: Numbers | None) -> _Sums:
    """In one compiled loop, since here the speed of memory is the limit."""
    from oddsmith.family.binary_loops import matrix_sums

    borrowed = block.matrix.borrowed
    assert borrowed is not None
    shape = (1, len(block.labels))
    sums = _Sums(np.empty(1), np.zeros((1, len(point))), np.empty(shape), np.empty(shape))
    results = (sums.residuals[0], sums.odds_plus_one[0], sums.gradients[0])
    counts = _counts(weights, 0, len(block.labels))
    rows = (borrowed.matrix, borrowed.rows, borrowed.centres)
    sums.losses[0] = matrix_sums(*rows, point, block.labels, counts, results)
    return sums


def _counts(weights: Numbers | None, point: int, rows: int) -> Floats:
    """One point's weights. They are always read-only floats, so that each loop is compiled only once."""
    if weights is None:
        weights = shared_ones(rows)
    counts = np.ascontiguousarray(weights if weights.ndim == 1 else weights[point], np.float64).view()
    counts.flags.writeable = False
    return counts


def _losses(odds: Floats, odds_plus_one: Floats, weights: Numbers | None) -> Floats:
    """The total of log(1 + o) at each point.

    log1p would be the slowest step of a pass. A plain logarithm takes under half as long, and without
    weights several rows can share one. But their product may overflow, and 1 + o rounds a tiny loss away.
    """
    points, rows = odds.shape
    if rows >= _MANY_ROWS:
        if weights is None:
            whole = rows - rows % _ROWS_IN_A_PRODUCT
            with np.errstate(over="ignore"):
                products = odds_plus_one[:, :whole].reshape(points, _ROWS_IN_A_PRODUCT, -1).prod(axis=1)
            losses: Floats = np.log(products).sum(axis=1) + np.log(odds_plus_one[:, whole:]).sum(axis=1)
        else:
            losses = _total(np.log(odds_plus_one), weights)
        count = rows if weights is None else weights.sum(axis=-1)
        if np.isfinite(losses).all() and (losses > _LEAST_MEAN_LOSS * count).all():
            return losses
    return _total(np.log1p(odds), weights)


def _total(row_losses: Floats, weights: Numbers | None) -> Floats:
    if weights is not None:
        row_losses *= weights
    totals: Floats = row_losses.sum(axis=1)
    return totals
