"""The sums of plain logistic regression, with one exponential and at most one logarithm for each row.

Everything is worked from the odds against each row's own label, o = exp(-x b) for an event and exp(x b) for a
non-event. The row's loss is then log(1 + o), the size of its residual p - y is o / (1 + o), and its curvature
p (1 - p) is that over 1 + o. No 1 - p is left to cancel.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.logistic import softplus
from oddsmith.family.family import LEAST_CURVATURE, Gram
from oddsmith.matrix.block import Block

# exp overflows a little above this, where log(1 + exp(x)) has long been x to the last bit.
LARGEST_EXPONENT = 700.0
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
    if len(points) == 1 and (found := _compiled_sums(block, points[0], weights)):
        return found
    signs = block.signs
    log_odds_against = block.matrix.times(points)
    if block.offset is not None:
        log_odds_against += block.offset
    log_odds_against *= signs
    if log_odds_against.max() > LARGEST_EXPONENT:
        odds = np.exp(np.minimum(log_odds_against, LARGEST_EXPONENT))
        odds_plus_one = odds + 1
        losses = _total(softplus(log_odds_against), weights)
    else:
        # Reusing the arrays' memory spares page faults, which cost as much as the arithmetic.
        odds = np.exp(log_odds_against, out=log_odds_against)
        odds_plus_one = odds + 1
        losses = _losses(odds, odds_plus_one, weights)
    if weights is not None:
        signs = signs * weights
    residuals = np.divide(odds, odds_plus_one, out=odds)
    residuals *= signs
    return _Sums(losses, block.matrix.transposed_times(residuals), residuals, odds_plus_one)


def _compiled_sums(block: Block, point: Floats, weights: Numbers | None) -> _Sums | None:
    """The same for a block that is all one large matrix, where the speed of memory is the limit.

    None for any other block, or after an overflow.
    """
    borrowed = block.matrix.borrowed
    if borrowed is None or len(borrowed.centres) + 1 < len(point) or block.offset is not None:
        return None
    if not borrowed.matrix.flags.c_contiguous:
        return None
    from oddsmith.family.binary_loops import odds_and_gradient

    counts = block.matrix.own[0]  # The intercept's column of ones.
    if weights is not None:
        counts = np.ravel(weights).astype(np.float64, copy=False)
    odds = np.empty(len(counts))
    residuals = np.empty(len(counts))
    gradient = np.zeros(len(point))
    results = (odds, residuals, gradient)
    odds_and_gradient(borrowed.matrix, borrowed.rows, borrowed.centres, point, block.labels, counts, results)
    if math.isnan(gradient[0]):
        return None
    odds_plus_one = odds[None] + 1
    return _Sums(_losses(odds[None], odds_plus_one, weights), gradient[None], residuals[None], odds_plus_one)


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
