"""What the solver needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, highest
from oddsmith.matrix.block import Block, MatrixBlock

# From row weights to X'WX.
Gram = Callable[[Floats], Floats]

# A row that is badly misfitted has a slope but almost no curvature. Giving it this share of its slope keeps
# Newton's step finite, and is too little to show in a standard error.
LEAST_CURVATURE = 1e-11


class Family(ABC):
    """The loss (negative log-likelihood) of a model with one or more linear equations.

    `layout[equation, column]` is the parameter that multiplies that column in that equation, so
    `parameters[layout]` is a matrix of coefficients. Logits are shaped (equations, rows).
    """

    kind: ClassVar[str]
    shares_slopes: ClassVar[bool] = False

    def __init__(self, labels: int, layout: Integers) -> None:
        self.labels = labels
        self.layout = layout
        self.size = int(highest(layout[-1])) + 1

    def logits(self, batch: Block, parameters: Floats) -> Floats:
        logits = batch.matrix.times(parameters[self.layout])
        return logits if batch.offset is None else logits + batch.offset

    @abstractmethod
    def with_width(self, width: int) -> "Family":
        """The same kind of model on another number of columns."""

    @abstractmethod
    def null_intercepts(self, totals: Floats) -> Floats:
        """Each equation's intercept in the model that knows only the labels' totals."""

    @abstractmethod
    def log_probabilities(self, logits: Floats) -> Floats:
        """Shaped (labels, rows)."""

    def own_log_probabilities(self, logits: Floats, labels: Integers) -> Floats:
        """Each row's, of its own label."""
        return self.log_probabilities(logits)[labels, np.arange(len(labels))]

    @abstractmethod
    def loss_and_gradient(
        self, batch: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """The loss and its gradient at each point. `weights` has a row for each point, or one for all."""

    @abstractmethod
    def loss_gradient_hessian(
        self, batch: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""

    @abstractmethod
    def row_curvatures(self, batch: Block, point: Floats) -> Floats:
        """The loss's second derivative in each equation's own logit, for rows of unit weight."""

    @abstractmethod
    def contrasts(self, label: int) -> Floats:
        """Combinations of the logits, one to a row, none of which falls when this label gets likelier.

        Data are separated if some direction raises one of these for some row, and lowers none for any.
        """

    @abstractmethod
    def divisions(self) -> Flags:
        """The ways that one column could part the labels, each marking the labels on one side.

        One parting separates the data, unless the equations share their slopes: then it takes all.
        """


def spread_over_columns(
    block: MatrixBlock, layout: Integers, weights: Callable[[int, int], Floats]
) -> Floats:
    """The sum over rows of X' A X, where `weights` gives each row's A for a pair of equations."""
    size = int(layout.max()) + 1
    result = np.zeros((size, size))
    for first, second in combinations_with_replacement(range(len(layout)), 2):
        signed = weights(first, second)
        for sign in (1, -1):
            if (part := (sign * signed).clip(min=0)).any():
                gram = sign * block.gram(part)
                result[np.ix_(layout[first], layout[second])] += gram
                if first != second:
                    result[np.ix_(layout[second], layout[first])] += gram
    return result
