"""Two labels: P(event) = sigmoid(x b)."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, highest
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.family.family import LEAST_CURVATURE, Family, Gram
from oddsmith.matrix.block import Block

# exp overflows a little above this, where log(1 + exp(x)) has long been x to the last bit.
_LARGEST_EXPONENT = 700.0

# At each point: the loss, its gradient, each row's slope in its own logit, and 1 / the chance of its label.
_Slopes = tuple[Floats, Floats, Floats, Floats]


class Binary(Family):
    kind = "binary"

    def __init__(self, width: int) -> None:
        super().__init__(2, np.arange(width)[None])

    def with_width(self, width: int) -> "Binary":
        return Binary(width)

    def null_intercepts(self, totals: Floats) -> Floats:
        return np.array([math.log(totals[1] / totals[0])])

    def log_probabilities(self, logits: Floats) -> Floats:
        return -softplus(np.concatenate([logits, -logits]))

    def own_log_probabilities(self, logits: Floats, labels: Integers) -> Floats:
        return -softplus(logits[0] * (1.0 - 2.0 * labels))

    def loss_and_gradient(
        self, batch: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        return _slopes(batch, points, weights)[:2]

    def loss_gradient_hessian(
        self, batch: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        losses, gradients, pulls, rarities = _slopes(batch, point[None], weights)
        curvatures = abs(pulls) / np.minimum(rarities, 1 / LEAST_CURVATURE)
        return losses.item(), gradients[0], gram(curvatures[0])

    def row_curvatures(self, batch: Block, point: Floats) -> Floats:
        smaller: Floats = sigmoid(-np.abs(self.logits(batch, point)))
        return smaller * (1 - smaller)

    def contrasts(self, label: int) -> Floats:
        return np.array([[1.0 if label else -1.0]])

    def divisions(self) -> Flags:
        return np.array([[False, True]])


def _slopes(batch: Block, points: Floats, weights: Numbers | None) -> _Slopes:
    """Working from the odds against each row's label leaves no 1 - p to cancel."""
    if len(points) == 1 and (found := _in_one_reading(batch, points[0], weights)):
        return found
    signs, against = batch.signs, batch.matrix.times(points)
    if batch.offset is not None:
        against += batch.offset
    against *= signs
    if highest(against) > _LARGEST_EXPONENT:
        losses, odds = softplus(against), np.exp(np.minimum(against, _LARGEST_EXPONENT))
    else:
        odds = np.exp(against, against)
        losses = np.log1p(odds)
    if weights is not None:
        losses *= weights
        signs = signs * weights
    loss = np.add.reduce(losses, 1)
    # Reusing the losses' memory spares page faults, which cost as much as the arithmetic.
    rarities = np.add(odds, 1.0, losses)
    pulls = np.divide(odds, rarities, odds)
    pulls *= signs
    return loss, batch.matrix.transposed_times(pulls), pulls, rarities


def _in_one_reading(batch: Block, point: Floats, weights: Numbers | None) -> _Slopes | None:
    """The same for a block that is all one large matrix, where the speed of memory is the limit."""
    lent = batch.matrix.borrowed
    if lent is None or len(lent.centres) + 1 < len(point) or batch.offset is not None:
        return None
    if not lent.matrix.flags.c_contiguous:
        return None
    from oddsmith.family.binary_loops import odds_and_gradient

    counts = batch.matrix.own[0] if weights is None else np.ravel(weights).astype(np.float64, copy=False)
    results = odds, pulls, gradient = np.empty(len(counts)), np.empty(len(counts)), np.zeros(len(point))
    odds_and_gradient(lent.matrix, lent.rows, lent.centres, point, batch.labels, counts, results)
    if math.isnan(gradient[0]):
        return None
    losses = np.log1p(odds)
    loss = (losses if weights is None else losses * counts).sum(keepdims=True)
    return loss, gradient[None], pulls[None], np.add(odds, 1.0, odds)[None]
