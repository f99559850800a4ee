"""Labels without order: P(label) is proportional to exp(x b[label])."""

from itertools import combinations

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers
from oddsmith.family.family import LEAST_CURVATURE, Family, Gram
from oddsmith.matrix.block import Block


class Multinomial(Family):
    """The first label is the reference, with a logit of zero.

    With `symmetric` it gets an equation like the others, so that a penalty treats all labels alike.
    """

    kind = "multinomial"

    def __init__(self, width: int, labels: int, symmetric: bool = False) -> None:
        self.first = 0 if symmetric else 1
        super().__init__(labels, np.arange((labels - self.first) * width).reshape(-1, width))

    def with_width(self, width: int) -> "Multinomial":
        return Multinomial(width, self.labels, symmetric=not self.first)

    def null_intercepts(self, totals: Floats) -> Floats:
        return np.asarray(np.log(totals[self.first :] / totals[0]))

    def log_probabilities(self, logits: Floats) -> Floats:
        shifted = self._shifted(logits)
        # The largest term is exactly 1, and the sum of the rest must not be rounded against it.
        # They are added in turn, because NumPy would pair them up for a single row, and change its last bits.
        rest = sum(np.exp(shifted, where=shifted < 0, out=np.zeros_like(shifted)))
        result: Floats = shifted - np.log1p(rest + np.maximum((shifted == 0).sum(axis=0) - 1, 0))
        return result

    def _shifted(self, logits: Floats) -> Floats:
        """Every label's logit less the largest, along the second axis from the end."""
        shifted = np.zeros((*logits.shape[:-2], self.labels, logits.shape[-1]))
        shifted[..., self.first :, :] = logits
        shifted -= shifted.max(axis=-2, keepdims=True)
        return shifted

    def loss_and_gradient(
        self, batch: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        count, rows = len(points), len(batch.labels)
        logits = batch.matrix.times(points.reshape(-1, self.layout.shape[1]))
        terms = self._shifted(logits.reshape(count, -1, rows))
        flat, occurred = terms.reshape(count, -1), batch.labels.astype(np.intp) * rows + np.arange(rows)
        own_logit = flat.take(occurred, axis=1)
        np.exp(terms, out=terms)
        own = flat.take(occurred, axis=1)
        # Summing the other labels' terms alone keeps 1 - p accurate when p is near 1.
        flat[:, occurred] = 0
        others = terms.sum(axis=1)
        losses = np.log1p(others + (own - 1)) - own_logit
        flat[:, occurred] = -others
        shares = 1 / (others + own)
        if weights is not None:
            losses *= weights
        terms *= (shares if weights is None else shares * weights)[:, None]
        gradients = batch.matrix.transposed_times(terms[:, self.first :].reshape(-1, rows))
        return losses.sum(axis=1), gradients.reshape(count, -1)

    def loss_gradient_hessian(
        self, batch: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """Each pair of labels adds X' p[j] p[k] X to both diagonal blocks and takes it from their cross."""
        losses, gradients = self.loss_and_gradient(batch, point[None], weights)
        probabilities = self._probabilities(batch, point)
        probabilities[batch.labels, np.arange(len(batch.labels))] += LEAST_CURVATURE
        weighted = probabilities if weights is None else probabilities * weights
        equations, width = self.layout.shape
        hessian = np.zeros((equations, width, equations, width))
        for low, high in combinations(range(self.labels), 2):
            pair = gram(weighted[low] * probabilities[high])
            first, second = low - self.first, high - self.first
            hessian[second, :, second] += pair
            if first >= 0:
                hessian[first, :, first] += pair
                hessian[first, :, second] = hessian[second, :, first] = -pair
        return losses[0], gradients[0], hessian.reshape(self.size, self.size)

    def _probabilities(self, batch: Block, point: Floats) -> Floats:
        terms = np.exp(self._shifted(self.logits(batch, point)))
        result: Floats = terms / terms.sum(axis=0)
        return result

    def row_curvatures(self, batch: Block, point: Floats) -> Floats:
        probabilities = self._probabilities(batch, point)[self.first :]
        return probabilities * (1 - probabilities)

    def contrasts(self, label: int) -> Floats:
        each = np.eye(self.labels)[:, self.first :]
        return np.asarray(each[label] - np.delete(each, label, axis=0))

    def divisions(self) -> Flags:
        return np.eye(self.labels, dtype=bool)
