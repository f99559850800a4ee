"""Two labels: P(event) = sigmoid(x b)."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers
from oddsmith.design.block import Batch
from oddsmith.likelihood.base import LEAST_CURVATURE, Gram, Likelihood

# exp overflows a little above this, where log(1 + exp(x)) has long been x to the last bit.
_LARGEST_EXPONENT = 700.0


def sigmoid(logits: Floats) -> Floats:
    small = np.exp(-np.abs(logits))
    result: Floats = np.where(logits >= 0, 1.0, small) / (1 + small)
    return result


def softplus(values: Floats) -> Floats:
    """log(1 + exp(x))."""
    result: Floats = np.log1p(np.exp(-np.abs(values))) + np.maximum(values, 0)
    return result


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
        losses, gradients, *_ = self._slopes(batch, points, weights)
        return losses, gradients

    def expansion(
        self, batch: Batch, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        losses, gradients, wrong, total = self._slopes(batch, point[None], weights)
        curvatures = wrong[0] / np.minimum(total[0], 1 / LEAST_CURVATURE)
        return losses[0], gradients[0], gram(curvatures)

    def _slopes(self, batch: Batch, points: Floats, weights: Numbers | None) -> tuple[Floats, ...]:
        """Everything follows from the odds against the label that occurred, with no 1 - p to cancel."""
        signs = 1.0 - 2.0 * batch.labels
        against = batch.block.times(points)
        if batch.offset is not None:
            against += batch.offset
        against *= signs
        if against.max() > _LARGEST_EXPONENT:
            losses, odds = softplus(against), np.exp(np.minimum(against, _LARGEST_EXPONENT))
        else:
            odds = np.exp(against, out=against)
            losses = np.log1p(odds)
        total = odds + 1.0
        wrong = np.divide(odds, total, out=odds)
        if weights is not None:
            losses *= weights
            wrong *= weights
        return losses.sum(axis=1), batch.block.transposed_times(wrong * signs), wrong, total

    def row_curvatures(self, batch: Batch, point: Floats) -> Floats:
        smaller = sigmoid(-np.abs(self.logits(batch, point)))
        return smaller * (1 - smaller)

    def contrasts(self, label: int) -> Floats:
        return np.array([[1.0 if label else -1.0]])

    def divisions(self) -> Flags:
        return np.array([[False, True]])
