"""Labels without order: P(label) is proportional to exp(x b[label])."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import FitError, FormulaError
from oddsmith.base.graph import Node, apply, as_node, combine
from oddsmith.base.words import option
from oddsmith.family.family import LEAST_CURVATURE, Family, Gram
from oddsmith.family.link import Link
from oddsmith.family.logit import LOGIT
from oddsmith.matrix.block import Block


class Multinomial(Family):
    """The baseline-category logit model. The first label is the reference, with a linear predictor of zero.

    With `symmetric` it gets an equation like the others, so that a penalty treats all labels alike.
    `first` is the first label that has an equation.
    """

    kind = "multinomial"

    def __init__(self, width: int, labels: int, link: Link = LOGIT, *, symmetric: bool = False) -> None:
        if not link.is_logit:
            raise FitError(
                f"The {link.name} link needs two labels, or ordered ones, and there are {labels} without an "
                f"order. Give their order with {option('ordered', True)} or as a list, or leave out the link."
            )
        self.first = 0 if symmetric else 1
        super().__init__(labels, np.arange((labels - self.first) * width).reshape(-1, width), link)

    def with_width(self, width: int) -> "Multinomial":
        return Multinomial(width, self.labels, symmetric=self.is_overparameterised)

    def log_probabilities(self, linear_predictors: Floats) -> Floats:
        """The log-softmax of the linear predictors."""
        shifted = self._shifted(linear_predictors)
        # The largest term is exactly 1, and the sum of the rest must not be rounded against it.
        # They are added in turn, because NumPy would pair them up for a single row, and change its last bits.
        rest = sum(np.exp(shifted, where=shifted < 0, out=np.zeros_like(shifted)))
        other_largest = np.maximum((shifted == 0).sum(axis=0) - 1, 0)
        result: Floats = shifted - np.log1p(rest + other_largest)
        return result

    def _shifted(self, linear_predictors: Floats) -> Floats:
        """Every label's linear predictor less the largest, along the second axis from the end."""
        *points, _, rows = linear_predictors.shape
        shifted = np.zeros((*points, self.labels, rows))
        shifted[..., self.first :, :] = linear_predictors
        shifted -= shifted.max(axis=-2, keepdims=True)
        return shifted

    def _probabilities(self, block: Block, point: Floats) -> Floats:
        terms = np.exp(self._shifted(self.linear_predictors(block, point)))
        result: Floats = terms / terms.sum(axis=0)
        return result

    def probability_nodes(self, linear_predictors: Sequence[Node], label_names: Sequence[str]) -> list[Node]:
        """The softmax, shifted by its largest argument so that nothing overflows."""
        largest = apply("max", 0, *linear_predictors).named("top logit")
        weights = [
            apply("exp", apply("-", node, largest)).named(f"weight {name}")
            for node, name in zip((as_node(0), *linear_predictors), label_names, strict=True)
        ]
        total = combine("sum", weights).named("total weight")
        return [weight / total for weight in weights]

    def null_intercepts(self, totals: Floats) -> Floats:
        """The log of each label's total over the first's."""
        return np.asarray(np.log(totals[self.first :] / totals[0]))

    def loss_and_gradient(
        self, block: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """Each equation's gradient is X'(p - y), where y marks the rows that have its label."""
        return self._sums(block, points, weights)

    def _sums(
        self, block: Block, points: Floats, weights: Numbers | None, probabilities: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The loss and the gradient. For one point, it can fill in the `probabilities` on the way."""
        count = len(points)
        rows = len(block.labels)
        linear_predictors = block.matrix.times(points.reshape(-1, self.layout.shape[1]))
        # One array holds the shifted linear predictors, then their exponentials, and last the residuals.
        terms = self._shifted(linear_predictors.reshape(count, -1, rows))
        flat = terms.reshape(count, -1)
        own_places = block.labels.astype(np.intp) * rows + np.arange(rows)
        own_predictors = flat.take(own_places, axis=1)
        np.exp(terms, out=terms)
        if probabilities is not None:
            np.divide(terms[0], terms[0].sum(axis=0), out=probabilities)
        own = flat.take(own_places, axis=1)
        # Summing the other labels' terms alone keeps 1 - p accurate when p is near 1.
        flat[:, own_places] = 0
        others = terms.sum(axis=1)
        losses = np.log1p(others + (own - 1)) - own_predictors
        flat[:, own_places] = -others
        scales = 1 / (others + own)
        if weights is not None:
            losses *= weights
            scales *= weights
        terms *= scales[:, None]
        gradients = block.matrix.transposed_times(terms[:, self.first :].reshape(-1, rows))
        return losses.sum(axis=1), gradients.reshape(count, -1)

    def loss_gradient_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """Each pair of labels adds X' p[j] p[k] X to both diagonal blocks and takes it from their cross."""
        probabilities = np.empty((self.labels, len(block.labels)))
        losses, gradients = self._sums(block, point[None], weights, probabilities)
        probabilities[block.labels, np.arange(len(block.labels))] += LEAST_CURVATURE
        weighted = probabilities if weights is None else probabilities * weights
        equations, width = self.layout.shape
        hessian = np.zeros((equations, width, equations, width))
        for low, high in combinations(range(self.labels), 2):
            pair = gram(weighted[low] * probabilities[high])
            first = low - self.first
            second = high - self.first
            hessian[second, :, second] += pair
            if first >= 0:
                hessian[first, :, first] += pair
                hessian[first, :, second] = -pair
                hessian[second, :, first] = -pair
        return losses[0], gradients[0], hessian.reshape(self.size, self.size)

    @property
    def has_partial_hessian(self) -> bool:
        """In the symmetric form under a lasso, each label uses few of the columns that some label does."""
        return self.is_overparameterised

    def partial_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, members: Integers, dtype: Any
    ) -> Floats:
        """-X' p[j] p[k] X between labels j and k, all from one product, and X' p (1 - p) X within one."""
        labels, columns = np.divmod(members, self.layout.shape[1])
        distinct, places = np.unique(columns, return_inverse=True)
        values = block.matrix.columns(distinct)
        if weights is not None:
            values = values * np.sqrt(weights, dtype=float)
        values = values.astype(dtype)[places]
        logs = self.log_probabilities(self.linear_predictors(block, point))
        # Probabilities that float32 could only hold as subnormal numbers would slow the products greatly.
        probabilities = np.exp(logs) * (logs > np.log(np.finfo(dtype).tiny) / 3)
        between = values * probabilities.astype(dtype)[labels]
        hessian: Floats = np.dot(between, between.T)
        np.negative(hessian, out=hessian)
        for label, ends in enumerate(pairwise(labels.searchsorted(range(self.labels + 1)))):
            chances = probabilities[label] + LEAST_CURVATURE * (block.labels == label)
            own = slice(*ends)
            within = values[own] * np.sqrt(chances * -np.expm1(logs[label])).astype(dtype)
            hessian[own, own] = np.dot(within, within.T)
        return hessian

    def row_curvatures(self, block: Block, point: Floats) -> Floats:
        """p (1 - p)."""
        probabilities = self._probabilities(block, point)[self.first :]
        return probabilities * (1 - probabilities)

    def label_gradients(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        """y - p."""
        logs = self.log_probabilities(linear_predictors)[self.first :]
        is_own = labels == np.arange(self.first, self.labels)[:, None]
        return np.where(is_own, -np.expm1(logs), -np.exp(logs))

    def label_curvatures(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        """diag(p) - p p', whatever the label."""
        logs = self.log_probabilities(linear_predictors)[self.first :]
        probabilities = np.exp(logs)
        curvatures: Floats = -probabilities * probabilities[:, None]
        diagonal = np.arange(len(logs))
        curvatures[diagonal, diagonal] = -probabilities * np.expm1(logs)
        return curvatures

    def contrasts(self, label: int) -> Floats:
        """This label's linear predictor less each other label's."""
        each = np.eye(self.labels)[:, self.first :]
        return np.asarray(each[label] - np.delete(each, label, axis=0))

    def divisions(self) -> Flags:
        """Each label against the rest."""
        return np.eye(self.labels, dtype=bool)

    def for_penalty(self) -> "Multinomial":
        """The symmetric form, as in glmnet."""
        return Multinomial(self.layout.shape[1], self.labels, symmetric=True)

    def against_reference(self, parameters: Floats) -> Floats:
        """Each equation less the first label's."""
        if not self.is_overparameterised:
            return parameters
        every = parameters[self.layout]
        result: Floats = (every[1:] - every[0]).ravel()
        return result

    def slope_names(self, label_names: Sequence[str]) -> list[str]:
        return self.equation_names(label_names)

    @classmethod
    def check_formula(cls, *, has_intercept: bool, has_offset: bool) -> None:
        """An offset would have no one equation to go in."""
        if has_offset:
            raise FormulaError(
                "An offset needs two labels, or ordered ones. Remove it, or give the labels' order."
            )
