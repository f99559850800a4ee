"""Two labels: P(event) = G(x b), where G is the link's curve."""

import math
from collections.abc import Sequence

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.graph import Node
from oddsmith.family import binary_logit
from oddsmith.family.family import LEAST_CURVATURE, Family, Gram
from oddsmith.family.link import Link
from oddsmith.family.logit import LOGIT
from oddsmith.matrix.block import Block


class Binary(Family):
    """Label 1 is the event. Its loss is -log G(x b), and that of label 0 is -log(1 - G(x b)).

    With r and w the first and second derivatives of each row's loss in x b, the gradient is X'r and the
    Hessian is X'WX. The logit takes the same sums by cheaper arithmetic, in `binary_logit`.
    """

    kind = "binary"
    event = 1

    def __init__(self, width: int, labels: int = 2, link: Link = LOGIT) -> None:
        super().__init__(labels, np.arange(width)[None], link)

    def with_width(self, width: int) -> "Binary":
        return Binary(width, link=self.link)

    def log_probabilities(self, linear_predictors: Floats) -> Floats:
        """log(1 - G) and log G."""
        link = self.link
        return np.concatenate(
            [link.log_complement(linear_predictors), link.log_probability(linear_predictors)]
        )

    def own_log_probabilities(self, linear_predictors: Floats, labels: Integers) -> Floats:
        return -self._losses(linear_predictors[0], labels)

    def log_odds(self, linear_predictors: Floats, label: int) -> Floats:
        """The link's log-odds, which change sign for the non-event."""
        of_event: Floats = self.link.log_odds(linear_predictors[0])
        return of_event if label == self.event else -of_event

    def log_odds_gradients(self, linear_predictors: Floats, label: int) -> Floats:
        of_event, _ = self.link.log_odds_derivatives(linear_predictors)
        return of_event if label == self.event else -of_event

    def probability_nodes(self, linear_predictors: Sequence[Node], label_names: Sequence[str]) -> list[Node]:
        return [self.link.probability_node(linear_predictors[0])]

    def null_intercepts(self, totals: Floats) -> Floats:
        """The link of the share of events."""
        if self.link.is_logit:
            return np.array([math.log(totals[1] / totals[0])])
        return np.array([self.link.linear_predictor(totals[1] / totals.sum())])

    def loss_and_gradient(
        self, block: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """The loss and X'r."""
        if self.link.is_logit:
            return binary_logit.loss_and_gradient(block, points, weights)
        losses, gradients, _ = self._sums(block, points, weights)
        return losses, gradients

    def loss_gradient_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """The loss, X'r and X'WX."""
        if self.link.is_logit:
            return binary_logit.loss_gradient_hessian(block, point, weights, gram)
        losses, gradients, curvatures = self._sums(block, point[None], weights)
        return losses.item(), gradients[0], gram(curvatures[0])

    def _sums(self, block: Block, points: Floats, weights: Numbers | None) -> tuple[Floats, Floats, Floats]:
        """At each point: the loss, its gradient, and each row's weighted curvature."""
        linear_predictors = block.matrix.times(points)
        if block.offset is not None:
            linear_predictors += block.offset
        if self.link.reflected() is self.link:  # A symmetric curve needs only one of its tails.
            signs = -block.signs
            losses, residuals, curvatures = self.link.event_loss_and_derivatives(linear_predictors * signs)
            residuals *= signs
        else:
            losses = self._losses(linear_predictors, block.labels)
            residuals, curvatures = self._derivatives(linear_predictors, block.labels)
        curvatures = np.maximum(curvatures, LEAST_CURVATURE * np.abs(residuals))
        if weights is not None:
            losses *= weights
            residuals *= weights
            curvatures *= weights
        return losses.sum(axis=1), block.matrix.transposed_times(residuals), curvatures

    def _losses(self, linear_predictors: Floats, labels: Integers) -> Floats:
        """Each row's loss. Rows lie along the last axis."""
        if self.link.reflected() is self.link:
            return -self.link.log_probability(linear_predictors * (2.0 * labels - 1.0))
        of_event = self.link.log_probability(linear_predictors)
        return -np.where(labels == self.event, of_event, self.link.log_complement(linear_predictors))

    def _derivatives(self, linear_predictors: Floats, labels: Integers | int) -> tuple[Floats, Floats]:
        """The first and second derivatives of each row's loss."""
        if self.link.reflected() is self.link:  # A symmetric curve needs only one of its tails.
            signs = 2.0 * labels - 1.0
            first, second = self.link.event_derivatives(linear_predictors * signs)
            return first * signs, second
        is_event = labels == self.event
        event_first, event_second = self.link.event_derivatives(linear_predictors)
        other_first, other_second = self.link.non_event_derivatives(linear_predictors)
        return np.where(is_event, event_first, other_first), np.where(is_event, event_second, other_second)

    def row_curvatures(self, block: Block, point: Floats) -> Floats:
        _, curvatures = self._derivatives(self.linear_predictors(block, point), block.labels)
        return curvatures

    def label_gradients(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        residuals, _ = self._derivatives(linear_predictors, labels)
        return -residuals

    def label_curvatures(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        _, curvatures = self._derivatives(linear_predictors, labels)
        return curvatures[None]

    def contrasts(self, label: int) -> Floats:
        """The linear predictor for an event, and its negative for a non-event."""
        return np.array([[1.0 if label == self.event else -1.0]])

    def divisions(self) -> Flags:
        """The one division: non-events from events."""
        return np.array([[False, True]])

    @property
    def is_binary_logit(self) -> bool:
        return self.link.is_logit

    @property
    def reported_labels(self) -> range:
        """The event alone."""
        return range(1, 2)
