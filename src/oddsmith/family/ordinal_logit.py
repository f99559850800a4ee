"""The sums of the proportional odds model.

Under the logit link the gap in a row's loss (see `Ordinal`) is that between two intercepts. So its term is
worked out once for each label, and what is left for each row is two rows of logistic regression.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.logistic import LARGEST_EXPONENT, softplus
from oddsmith.family.family import LEAST_CURVATURE, Gram
from oddsmith.family.ordinal_sums import hessian_of, shared_sums, sums_by_label
from oddsmith.matrix.block import Block


class _Sums(Struct):
    """A row for each point.

    residuals, odds_plus_one: as in `binary_logit`, for the cut below each row's label and then the one above.
        The residuals are weighted, and without their signs.
    gap_curvatures: the second derivative in the gap between each pair of neighbouring cuts.
    """

    losses: Floats
    gradients: Floats
    residuals: Floats
    odds_plus_one: Floats
    gap_curvatures: Floats


def loss_and_gradient(
    block: Block, cuts: int, points: Floats, weights: Numbers | None
) -> tuple[Floats, Floats]:
    """The loss and its gradient at each point. Cuts that are out of order have an infinite loss."""
    sums = _sums(block, cuts, points, weights)
    return sums.losses, sums.gradients


def loss_gradient_hessian(
    block: Block, cuts: int, point: Floats, weights: Numbers | None, gram: Gram
) -> tuple[float, Floats, Floats]:
    """The same at one point, with the Hessian."""
    sums = _sums(block, cuts, point[None], weights)
    below, above = (sums.residuals / np.minimum(sums.odds_plus_one, 1 / LEAST_CURVATURE))[:, 0]
    hessian = hessian_of(
        block, cuts, gram, together=below + above, below=below, above=above, between=sums.gap_curvatures[0]
    )
    return sums.losses[0], sums.gradients[0], hessian


def _sums(block: Block, cuts: int, points: Floats, weights: Numbers | None) -> _Sums:
    intercepts = points[:, :cuts]
    labels = block.labels.astype(np.intp)
    shared = shared_sums(block, cuts, points)
    # An end label's missing cut lies at infinity, where its loss is zero.
    bounds = np.pad(intercepts, ((0, 0), (1, 1)), constant_values=((0, 0), (np.inf, -np.inf)))
    log_odds_against = np.stack(
        [-(shared + bounds.take(labels, axis=1)), shared + bounds.take(labels + 1, axis=1)]
    )
    odds = np.exp(np.minimum(log_odds_against, LARGEST_EXPONENT))
    overflows = log_odds_against.max() > LARGEST_EXPONENT
    row_losses = softplus(log_odds_against) if overflows else np.log1p(odds)
    odds_plus_one = odds + 1
    residuals = np.divide(odds, odds_plus_one, out=odds)
    if weights is not None:
        row_losses *= weights
        residuals *= weights

    counts = sums_by_label(labels, np.ones(len(labels)) if weights is None else weights, cuts + 1)[:, 1:-1]
    gaps = -np.diff(intercepts, axis=1)
    are_ordered = (gaps > 0).all(axis=1)
    gaps = np.where(gaps > 0, np.minimum(gaps, LARGEST_EXPONENT), 1.0)
    losses = row_losses.sum(axis=(0, 2)) - (counts * np.log1p(-np.exp(-gaps))).sum(axis=1)
    gap_gradients = counts / np.expm1(gaps)

    below, above = residuals
    by_cut = sums_by_label(labels, above, cuts + 1)[:, :-1] - sums_by_label(labels, below, cuts + 1)[:, 1:]
    by_cut[:, :-1] -= gap_gradients
    by_cut[:, 1:] += gap_gradients
    return _Sums(
        losses=np.where(are_ordered, losses, np.inf),
        gradients=np.hstack([by_cut, block.matrix.transposed_times(above - below)[:, 1:]]),
        residuals=residuals,
        odds_plus_one=odds_plus_one,
        gap_curvatures=gap_gradients / -np.expm1(-gaps),
    )
