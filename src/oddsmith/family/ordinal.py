"""Ordered labels with proportional odds: P(Y <= j) = sigmoid(cut[j] - x b).

Inside, equation j is the logit of P(Y > j), whose intercept is -cut[j]: then it reads like any other.
"""

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers
from oddsmith.base.logistic import softplus
from oddsmith.family.family import LEAST_CURVATURE, Family, Gram
from oddsmith.matrix.block import Block


class Ordinal(Family):
    """A row's probability is sigmoid(u) - sigmoid(v), for the equations u and v below and above its label.

    That equals sigmoid(u) sigmoid(-v) (1 - exp(v - u)), which never cancels. So the loss is that of two
    binary rows, plus a term in the gap u - v, which depends on the intercepts alone.
    """

    kind = "ordinal"
    shares_slopes = True

    def __init__(self, width: int, labels: int) -> None:
        self.cuts = labels - 1
        layout = np.tile(np.arange(width) + self.cuts - 1, (self.cuts, 1))
        layout[:, 0] = np.arange(self.cuts)
        super().__init__(labels, layout)

    def with_width(self, width: int) -> "Ordinal":
        return Ordinal(width, self.labels)

    def null_intercepts(self, totals: Floats) -> Floats:
        below = np.cumsum(totals)[:-1]
        return np.asarray(np.log((totals.sum() - below) / below))

    def log_probabilities(self, logits: Floats) -> Floats:
        result = np.zeros((self.labels, logits.shape[1]))
        result[1:] -= softplus(-logits)
        result[:-1] -= softplus(logits)
        with np.errstate(divide="ignore"):  # Rounding closes the gap in a row of astronomical logits.
            result[1:-1] += np.log(-np.expm1(np.diff(logits, axis=0)))
        return result

    def loss_and_gradient(
        self, batch: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        losses, gradients, *_ = self._slopes(batch, points, weights)
        return losses, gradients

    def _slopes(self, batch: Block, points: Floats, weights: Numbers | None) -> tuple[Floats, ...]:
        intercepts, labels = points[:, : self.cuts], batch.labels.astype(np.intp)
        shared = batch.matrix.times(np.pad(points[:, self.cuts :], ((0, 0), (1, 0))))
        if batch.offset is not None:
            shared += batch.offset
        bounds = np.pad(intercepts, ((0, 0), (1, 1)), constant_values=((0, 0), (np.inf, -np.inf)))
        against = np.stack(
            [-(shared + bounds.take(labels, axis=1)), shared + bounds.take(labels + 1, axis=1)]
        )
        odds = np.exp(np.minimum(against, 700))
        row_losses = np.log1p(odds) if against.max() <= 700 else softplus(against)
        total = odds + 1
        wrong = np.divide(odds, total, out=odds)
        if weights is not None:
            row_losses *= weights
            wrong *= weights
        counts = self._by_label(labels, np.ones(len(labels)) if weights is None else weights)[:, 1:-1]
        gaps = -np.diff(intercepts, axis=1)
        ordered = (gaps > 0).all(axis=1)
        gaps = np.where(gaps > 0, np.minimum(gaps, 700), 1.0)
        losses = row_losses.sum(axis=(0, 2)) - (counts * np.log1p(-np.exp(-gaps))).sum(axis=1)
        pulls = counts / np.expm1(gaps)
        by_intercept = self._by_label(labels, wrong[1])[:, :-1] - self._by_label(labels, wrong[0])[:, 1:]
        by_intercept[:, :-1] -= pulls
        by_intercept[:, 1:] += pulls
        gradients = np.hstack([by_intercept, batch.matrix.transposed_times(wrong[1] - wrong[0])[:, 1:]])
        return np.where(ordered, losses, np.inf), gradients, wrong, total, pulls / -np.expm1(-gaps)

    def _by_label(self, labels: Numbers, values: Numbers) -> Floats:
        return np.array([np.bincount(labels, row, self.labels) for row in np.atleast_2d(values)])

    def loss_gradient_hessian(
        self, batch: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        losses, gradients, wrong, total, bends = self._slopes(batch, point[None], weights)
        below, above = (wrong / np.minimum(total, 1 / LEAST_CURVATURE))[:, 0]
        cuts, rows = self.cuts, np.arange(len(below))
        by_cut = np.zeros((cuts + 2, len(rows)))
        by_cut[batch.labels, rows], by_cut[batch.labels + 1, rows] = below, above
        hessian = np.empty((self.size, self.size))
        hessian[cuts:, cuts:] = gram(below + above)[1:, 1:]
        hessian[:cuts, cuts:] = batch.matrix.transposed_times(by_cut[1:-1])[:, 1:]
        hessian[cuts:, :cuts] = hessian[:cuts, cuts:].T
        steps = np.diff(np.eye(cuts), axis=0)
        hessian[:cuts, :cuts] = np.diag(by_cut[1:-1].sum(axis=1)) + steps.T @ (bends[0][:, None] * steps)
        return losses[0], gradients[0], hessian

    def row_curvatures(self, batch: Block, point: Floats) -> Floats:
        _, _, wrong, total, _ = self._slopes(batch, point[None], None)
        return np.broadcast_to((wrong / total).sum(axis=0), (self.cuts, len(batch.labels)))

    def contrasts(self, label: int) -> Floats:
        each = np.eye(self.cuts)
        return np.concatenate([each[max(label - 1, 0) : label], -each[label : label + 1]])

    def divisions(self) -> Flags:
        return np.arange(self.labels) > np.arange(self.cuts)[:, None]
