"""Ordered labels, by the cumulative link model: P(Y <= j) = G(cut[j] - x b).

Under the logit link this is the model of proportional odds.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import FormulaError
from oddsmith.base.graph import Node, apply
from oddsmith.base.logistic import LARGEST_EXPONENT
from oddsmith.family import ordinal_logit
from oddsmith.family.family import LEAST_CURVATURE, CoefficientRows, Family, Gram
from oddsmith.family.link import Link
from oddsmith.family.logit import LOGIT
from oddsmith.family.ordinal_sums import hessian_of, shared_sums, sums_by_label
from oddsmith.matrix.block import Block

# Rounding can close a gap, or turn it over. This one stands in, so that every derivative stays finite.
_LEAST_GAP = 1e-15


class _RowLosses(Struct, frozen=True):
    """Each row's loss, and its derivatives in the linear predictors of the cuts below and above its label.

    `together` is the second derivative when both move alike, as they do with a slope.
    """

    losses: Floats
    below: Floats
    above: Floats
    below_below: Floats
    above_above: Floats
    below_above: Floats
    together: Floats


class Ordinal(Family):
    """Equation j is x b - cut[j], so that it reads like any other: P(Y > j) = H(x b - cut[j]).

    H is the link's curve reflected, which for a symmetric link is the curve itself. With u and v the
    equations below and above a row's label, and L the log-odds of H, the row's probability is

        H(u) - H(v) = H(u) (1 - H(v)) (1 - exp(L(v) - L(u))),

    which never cancels. So its loss is that of an event at u and a non-event at v, plus a term in the gap
    L(u) - L(v). The logit takes the same sums by cheaper arithmetic, in `ordinal_logit`.
    """

    kind = "ordinal"
    is_ordered = True
    shares_slopes = True
    intercept_sign = -1.0

    def __init__(self, width: int, labels: int, link: Link = LOGIT) -> None:
        self.cuts = labels - 1
        layout = np.tile(np.arange(width) + self.cuts - 1, (self.cuts, 1))
        layout[:, 0] = np.arange(self.cuts)
        super().__init__(labels, layout, link)

    def with_width(self, width: int) -> "Ordinal":
        return Ordinal(width, self.labels, self.link)

    @property
    def curve(self) -> Link:
        """H, which gives P(Y > j)."""
        return self.link.reflected()

    def log_probabilities(self, linear_predictors: Floats) -> Floats:
        """The product in the class's docstring, on the log scale."""
        curve = self.curve
        result = np.zeros((self.labels, linear_predictors.shape[1]))
        result[1:] += curve.log_probability(linear_predictors)
        result[:-1] += curve.log_complement(linear_predictors)
        with np.errstate(divide="ignore"):  # Rounding closes the gap in a row of astronomical values.
            result[1:-1] += np.log(-np.expm1(np.diff(curve.log_odds(linear_predictors), axis=0)))
        return result

    def probability_nodes(self, linear_predictors: Sequence[Node], label_names: Sequence[str]) -> list[Node]:
        """The differences of neighbouring upper tails."""
        tails = [
            self.curve.probability_node(node).named(f"tail {name}")
            for node, name in zip(linear_predictors, label_names[1:], strict=True)
        ]
        middle = [wider - narrower for wider, narrower in pairwise(tails)]
        return [apply("-", 1, tails[0]), *middle, tails[-1]]

    def null_intercepts(self, totals: Floats) -> Floats:
        """Minus the link of each cumulative share."""
        below = np.cumsum(totals)[:-1]
        if self.link.is_logit:
            return np.asarray(np.log((totals.sum() - below) / below))
        return np.asarray(-self.link.linear_predictor(below / totals.sum()))

    def are_valid(self, parameters: Floats) -> bool:
        """Whether the cuts are in order."""
        return bool((np.diff(parameters[: self.cuts]) < 0).all())

    def loss_and_gradient(
        self, block: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        if self.link.is_logit:
            return ordinal_logit.loss_and_gradient(block, self.cuts, points, weights)
        return self._sums(block, points, self._in_block(block, points), weights)

    def loss_gradient_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        if self.link.is_logit:
            return ordinal_logit.loss_gradient_hessian(block, self.cuts, point, weights, gram)
        rows = self._in_block(block, point[None])
        losses, gradients = self._sums(block, point[None], rows, weights)
        counts = 1.0 if weights is None else weights
        # The least curvature goes to each side alone, which keeps the Hessian positive definite.
        least_below = LEAST_CURVATURE * np.abs(rows.below)
        least_above = LEAST_CURVATURE * np.abs(rows.above)
        hessian = hessian_of(
            block,
            self.cuts,
            gram,
            together=((rows.together + least_below + least_above) * counts)[0],
            below=((rows.below_below + rows.below_above + least_below) * counts)[0],
            above=((rows.above_above + rows.below_above + least_above) * counts)[0],
            between=-sums_by_label(block.labels, rows.below_above * counts, self.labels)[0, 1:-1],
        )
        return losses[0], gradients[0], hessian

    def _sums(
        self, block: Block, points: Floats, rows: _RowLosses, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """The loss and its gradient at each point. Cuts that are out of order have an infinite loss."""
        counts = 1.0 if weights is None else weights
        below = rows.below * counts
        above = rows.above * counts
        by_cut = sums_by_label(block.labels, below, self.labels)[:, 1:]
        by_cut += sums_by_label(block.labels, above, self.labels)[:, :-1]
        by_slope = block.matrix.transposed_times(below + above)[:, 1:]
        is_valid = [self.are_valid(point) for point in points]
        return np.where(is_valid, (rows.losses * counts).sum(axis=1), np.inf), np.hstack([by_cut, by_slope])

    def _in_block(self, block: Block, points: Floats) -> _RowLosses:
        """The rows' losses, shaped (points, rows)."""
        shared = shared_sums(block, self.cuts, points)
        lower, upper = self._cuts_around(block.labels)
        below = shared + points.take(lower, axis=1)
        above = shared + points.take(upper, axis=1)
        return self._row_losses(below, above, block.labels)

    def _cuts_around(self, labels: Integers) -> tuple[Integers, Integers]:
        """The equations below and above each label. An end label has only one, which stands for both."""
        labels = labels.astype(np.intp)
        return np.maximum(labels - 1, 0), np.minimum(labels, self.cuts - 1)

    def _row_losses(self, below: Floats, above: Floats, labels: Integers) -> _RowLosses:
        """Differentiate the loss in the class's docstring, at u = `below` and v = `above`."""
        curve = self.curve
        has_below = labels > 0
        has_above = labels < self.cuts
        is_middle = has_below & has_above
        event_first, event_second = (np.where(has_below, each, 0) for each in curve.event_derivatives(below))
        other_first, other_second = (
            np.where(has_above, each, 0) for each in curve.non_event_derivatives(above)
        )
        gaps = np.clip(curve.log_odds(below) - curve.log_odds(above), _LEAST_GAP, LARGEST_EXPONENT)
        has_gap = is_middle & (gaps < LARGEST_EXPONENT)
        losses = -np.where(has_below, curve.log_probability(below), 0)
        losses -= np.where(has_above, curve.log_complement(above), 0)
        losses -= np.where(has_gap, np.log(-np.expm1(-gaps)), 0)

        # The gap's term has the derivatives -r and r (1 + r), where r = 1 / (exp(gap) - 1).
        first = np.where(has_gap, 1 / np.expm1(gaps), 0)
        second = first * (1 + first)
        below_slope, below_curvature = curve.log_odds_derivatives(below)
        above_slope, above_curvature = curve.log_odds_derivatives(above)
        together = event_second + other_second + second * (below_slope - above_slope) ** 2
        together -= first * (below_curvature - above_curvature)
        return _RowLosses(
            losses=losses,
            below=event_first - first * below_slope,
            above=other_first + first * above_slope,
            below_below=event_second + second * below_slope**2 - first * below_curvature,
            above_above=other_second + second * above_slope**2 + first * above_curvature,
            below_above=-second * below_slope * above_slope,
            together=np.maximum(together, 0),  # It is never negative, but for rounding.
        )

    def row_curvatures(self, block: Block, point: Floats) -> Floats:
        together = self._in_block(block, point[None]).together
        return np.broadcast_to(together, (self.cuts, len(block.labels)))

    def label_gradients(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        lower, upper, rows, found = self._at_labels(linear_predictors, labels)
        result = np.zeros(linear_predictors.shape)
        result[lower, rows] -= found.below
        result[upper, rows] -= found.above
        return result

    def label_curvatures(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        lower, upper, rows, found = self._at_labels(linear_predictors, labels)
        result = np.zeros((self.cuts, *linear_predictors.shape))
        result[lower, lower, rows] += found.below_below
        result[upper, upper, rows] += found.above_above
        result[lower, upper, rows] += found.below_above
        result[upper, lower, rows] += found.below_above
        return result

    def _at_labels(
        self, linear_predictors: Floats, labels: Integers | int
    ) -> tuple[Integers, Integers, Integers, _RowLosses]:
        """The equations below and above each row's label, the rows' numbers, and their losses."""
        rows = np.arange(linear_predictors.shape[1])
        each = np.broadcast_to(labels, rows.shape)
        lower, upper = self._cuts_around(each)
        found = self._row_losses(linear_predictors[lower, rows], linear_predictors[upper, rows], each)
        return lower, upper, rows, found

    def contrasts(self, label: int) -> Floats:
        """The equation below the label, and the negative of the one above."""
        each = np.eye(self.cuts)
        return np.concatenate([each[max(label - 1, 0) : label], -each[label : label + 1]])

    def divisions(self) -> Flags:
        """The labels above each cut."""
        return np.arange(self.labels) > np.arange(self.cuts)[:, None]

    def is_separated(self, parted: Sequence[Flags]) -> Flags:
        """One slope serves every cut, so a column must part the labels at all of them."""
        return np.asarray(np.all(parted, axis=0))

    def towards_labels(self, present: Flags) -> Floats:
        """The equations move together, and so only away from the first or the last label."""
        return np.full(self.cuts, float(present[-1]) - float(present[0]))

    def equation_precision(self) -> Floats:
        return np.eye(self.cuts) / self.cuts

    @property
    def slope_layout(self) -> Integers:
        return self.layout[:1]

    def equation_names(self, label_names: Sequence[str]) -> list[str]:
        """Each cut, as "low|high"."""
        return [f"{below}|{above}" for below, above in pairwise(label_names)]

    def coefficient_rows(
        self, label_names: Sequence[str], column_names: Sequence[str], intercept: bool
    ) -> CoefficientRows:
        """The cuts, and then the slopes."""
        parameters = np.arange(self.size)
        signs = np.where(parameters < self.cuts, self.intercept_sign, 1.0)
        terms = [*self.equation_names(label_names), *column_names[1:]]
        return CoefficientRows({"term": terms}, parameters, signs)

    @classmethod
    def check_formula(cls, *, has_intercept: bool, has_offset: bool) -> None:
        """The cuts need the intercept."""
        if not has_intercept:
            raise FormulaError(
                "An ordinal model's cuts are its intercepts, so they can't be removed. "
                "Take out the - 1 or + 0."
            )
