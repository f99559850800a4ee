"""Two labels: P(event) = sigmoid(x b)."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.design.block import Batch, Block
from oddsmith.likelihood.base import LEAST_CURVATURE, Gram, Likelihood

# exp overflows a little above this, where log(1 + exp(x)) has long been x to the last bit.
_LARGEST_EXPONENT = 700.0


class Binary(Likelihood):
    kind = "binary"

    def __init__(self, width: int) -> None:
        super().__init__(2, np.arange(width)[None])

    def with_width(self, width: int) -> "Binary":
        return Binary(width)

    def null_intercepts(self, totals: Floats) -> Floats:
        return np.array([math.log(totals[1] / totals[0])])

    def log_probabilities(self, logits: Floats) -> Floats:
        return -softplus(np.concatenate([logits, -logits]))

    def slopes(self, batch: Batch, points: Floats, weights: Numbers | None) -> tuple[Floats, Floats]:
        losses, gradients, _ = _slopes(batch, points, weights)
        return losses, gradients

    def expansion(
        self, batch: Batch, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        losses, gradients, odds = _slopes(batch, point[None], weights)
        total = odds[0] + 1.0
        curvatures = odds[0] / total / np.minimum(total, 1 / LEAST_CURVATURE)
        return losses[0], gradients[0], gram(curvatures if weights is None else curvatures * weights)

    def row_curvatures(self, batch: Batch, point: Floats) -> Floats:
        smaller: Floats = sigmoid(-np.abs(self.logits(batch, point)))
        return smaller * (1 - smaller)

    def contrasts(self, label: int) -> Floats:
        return np.array([[1.0 if label else -1.0]])

    def divisions(self) -> Flags:
        return np.array([[False, True]])


def _slopes(batch: Batch, points: Floats, weights: Numbers | None) -> tuple[Floats, Floats, Floats]:
    """Losses, gradients, and the odds against each row's label, which leave no 1 - p to cancel."""
    block, signs = batch.block, 1.0 - 2.0 * batch.labels
    fused = len(points) == 1 and block.borrowed is not None and block.borrowed.values.flags.c_contiguous
    against = (replace(block, borrowed=None) if fused else block).times(points)
    if batch.offset is not None:
        against += batch.offset
    gradients = _fused_gradient(block, points[0], against[0], signs, weights) if fused else None
    against *= signs
    if against.max() > _LARGEST_EXPONENT:
        losses, odds = softplus(against), np.exp(np.minimum(against, _LARGEST_EXPONENT))
    else:
        odds = np.exp(against, out=against)
        losses = np.log1p(odds)
    if weights is not None:
        losses *= weights
    if gradients is None:
        pulls = odds / (odds + 1.0)
        pulls *= signs if weights is None else signs * weights
        gradients = block.transposed_times(pulls)
    return losses.sum(axis=1), gradients, odds


def _fused_gradient(
    block: Block, point: Floats, logits: Floats, signs: Floats, weights: Numbers | None
) -> Floats:
    """A large matrix is limited by memory's speed, so it is read once. Its part is added to `logits`."""
    from oddsmith.likelihood.binary_loops import add_gradient

    assert block.borrowed is not None
    members, values, centres = block.places.borrowed, block.borrowed.values, block.borrowed.centres
    pulls = np.ones(len(signs)) if weights is None else weights.astype(np.float64).ravel()
    part = np.zeros(len(centres))
    add_gradient(values, centres, np.ascontiguousarray(point[members]), logits, signs, pulls, part)
    gradients = replace(block, borrowed=None).transposed_times(pulls[None])
    gradients[0, members] = part
    return gradients
