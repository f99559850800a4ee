"""The interface of a family: all that the rest of the program may ask about a kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.graph import Node
from oddsmith.family.link import Link
from oddsmith.matrix.block import Block, MatrixBlock

# From row weights to X'WX.
Gram = Callable[[Floats], Floats]

# A row that is badly misfitted has a gradient but almost no curvature. Giving it this share of its gradient
# keeps Newton's step finite, and is too little to show in a standard error.
LEAST_CURVATURE = 1e-11


class CoefficientRows(Struct, frozen=True):
    """The rows of a table of coefficients, in R's order.

    names: the columns that name the rows, "term" and perhaps "level".
    parameters: the place of each row's parameter.
    signs: what to multiply each parameter by, to show it as R does.
    """

    names: dict[str, list[str]]
    parameters: Integers
    signs: Floats


class Family(ABC):
    """A model of an outcome's labels by one or more linear equations.

    The loss is the negative log-likelihood. Linear predictors are shaped (equations, rows), and labels are
    codes from 0. Methods that name things take `label_names`, the text of each label in order.

    kind: "binary", "multinomial" or "ordinal".
    link: as the user chose it.
    labels: the number of labels.
    layout: `layout[equation, column]` is the parameter that multiplies that column in that equation, so
        `parameters[layout]` is a matrix of coefficients. Column 0 is the intercept.
    size: the number of parameters.
    event: the label that raises an alarm, if the family has one.
    is_ordered: whether it uses the order of the labels.
    shares_slopes: whether the equations differ only in their intercepts.
    intercept_sign: what to multiply an intercept by, to show it as R does.
    """

    kind: ClassVar[str]
    event: ClassVar[int | None] = None
    is_ordered: ClassVar[bool] = False
    shares_slopes: ClassVar[bool] = False
    intercept_sign: ClassVar[float] = 1.0

    def __init__(self, labels: int, layout: Integers, link: Link) -> None:
        self.labels = labels
        self.layout = layout
        self.link = link
        self.size = int(layout[-1].max()) + 1

    @abstractmethod
    def with_width(self, width: int) -> "Family":
        """The same family and link on another number of columns."""

    # Probabilities.

    @property
    def curve(self) -> Link:
        """The curve that turns one equation's linear predictor into the probability that it models."""
        return self.link

    def linear_predictors(self, block: Block, parameters: Floats) -> Floats:
        """X b for each equation, with any offset."""
        products = block.matrix.times(parameters[self.layout])
        return products if block.offset is None else products + block.offset

    @abstractmethod
    def log_probabilities(self, linear_predictors: Floats) -> Floats:
        """Each label's, shaped (labels, rows)."""

    def own_log_probabilities(self, linear_predictors: Floats, labels: Integers) -> Floats:
        """The log-probability of the label that each row has."""
        return self.log_probabilities(linear_predictors)[labels, np.arange(len(labels))]

    def log_odds(self, linear_predictors: Floats, label: int) -> Floats:
        """The log-odds of one label against all the others."""
        own, rest = self._against_rest(linear_predictors, label)
        return own - rest

    def log_odds_gradients(self, linear_predictors: Floats, label: int) -> Floats:
        """(equations, rows): the derivatives of `log_odds`."""
        _, rest = self._against_rest(linear_predictors, label)
        result: Floats = self.label_gradients(linear_predictors, label) / np.exp(rest).clip(min=1e-300)
        return result

    def _against_rest(self, linear_predictors: Floats, label: int) -> tuple[Floats, Floats]:
        """The log-probabilities of one label, and of all the others together."""
        with np.errstate(invalid="ignore"):
            every = self.log_probabilities(linear_predictors)
            return every[label], np.logaddexp.reduce(np.delete(every, label, axis=0), axis=0)

    @abstractmethod
    def probability_nodes(self, linear_predictors: Sequence[Node], label_names: Sequence[str]) -> list[Node]:
        """The probability of each of the `reported_labels`, in the language of the exports."""

    # Sums over a block of rows, for the solver.

    @abstractmethod
    def null_intercepts(self, totals: Floats) -> Floats:
        """Each equation's intercept in the model that knows only the labels' totals."""

    @abstractmethod
    def loss_and_gradient(
        self, block: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """The loss and its gradient at each of several points.

        `points` has a row of parameters for each. `weights` has a row for each too, or one for all.
        """

    @abstractmethod
    def loss_gradient_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian, which is the observed information."""

    @abstractmethod
    def row_curvatures(self, block: Block, point: Floats) -> Floats:
        """(equations, rows): the loss's second derivative along each equation's slopes, at unit weight."""

    def partial_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, members: Integers, dtype: Any
    ) -> Floats:
        """The Hessian among the parameters `members`, in order, on dense columns.

        Only a family that `has_partial_hessian` need give it. The others are narrowed to fewer columns.
        """
        raise NotImplementedError

    @property
    def has_partial_hessian(self) -> bool:
        """Whether `partial_hessian` is cheaper than the whole Hessian on the columns that it involves."""
        return False

    def are_valid(self, parameters: Floats) -> bool:
        """Whether these parameters give every label a probability."""
        return True

    # Each row's derivatives in its own linear predictors, for inference. `labels` may be one for all rows.

    @abstractmethod
    def label_gradients(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        """(equations, rows): the first derivatives of log P(label)."""

    @abstractmethod
    def label_curvatures(self, linear_predictors: Floats, labels: Integers | int) -> Floats:
        """(equations, equations, rows): the second derivatives of -log P(label)."""

    # Separation and penalties.

    @abstractmethod
    def contrasts(self, label: int) -> Floats:
        """Combinations of the linear predictors, one to a row, that rise as this label gets likelier.

        Data are separated if some direction raises one of these for some row, and lowers none for any.
        """

    @abstractmethod
    def divisions(self) -> Flags:
        """The ways that one column could part the labels, each marking the labels on one side."""

    def is_separated(self, parted: Sequence[Flags]) -> Flags:
        """Whether each column separates the data, given which of the `divisions` it parts. One is enough."""
        return np.asarray(np.any(parted, axis=0))

    def towards_labels(self, present: Flags) -> Floats:
        """A change in each equation that makes the labels that aren't `present` less likely, if one does."""
        absent = (~present).astype(float)
        result: Floats = absent[0] - absent[1:]
        return result

    def equation_precision(self) -> Floats:
        """(equations, equations): how a prior that treats all labels alike ties the equations together."""
        equations = len(self.layout)
        return (np.eye(equations) - 1 / self.labels) * self.labels / equations

    def for_penalty(self) -> "Family":
        """The form of this family under which a penalty treats all labels alike."""
        return self

    def against_reference(self, parameters: Floats) -> Floats:
        """This form's parameters as those of the usual form. It undoes `for_penalty`."""
        return parameters

    @property
    def is_overparameterised(self) -> bool:
        """Whether adding the same to every equation changes no probability."""
        return len(self.layout) == self.labels

    @property
    def is_binary_logit(self) -> bool:
        """Whether this is plain logistic regression, for methods that are derived for it alone."""
        return False

    # Names and shapes of results.

    @property
    def slope_layout(self) -> Integers:
        """The rows of `layout` that have slopes of their own."""
        return self.layout

    @property
    def reported_labels(self) -> range:
        """The labels whose probabilities are reported."""
        return range(self.labels)

    def equation_names(self, label_names: Sequence[str]) -> list[str]:
        """A name for each equation: the label that it sets against the first."""
        return list(label_names[1:])

    def slope_names(self, label_names: Sequence[str]) -> list[str]:
        """A name for each row of `slope_layout`, or none if one set of slopes serves the whole model."""
        return []

    def coefficient_rows(
        self, label_names: Sequence[str], column_names: Sequence[str], intercept: bool
    ) -> CoefficientRows:
        """Equation by equation. `column_names` starts with the intercept's, whether or not there is one."""
        first = 0 if intercept else 1
        terms = list(column_names[first:])
        names = {"term": terms * len(self.layout)}
        if levels := self.slope_names(label_names):
            names = {"level": [level for level in levels for _ in terms], **names}
        parameters = self.layout[:, first:].ravel()
        return CoefficientRows(names, parameters, np.ones(len(parameters)))

    @classmethod  # noqa: B027 - most formulas suit most families.
    def check_formula(cls, *, has_intercept: bool, has_offset: bool) -> None:
        """Refuse a formula that has no meaning in this family."""


def spread_over_columns(
    matrix: MatrixBlock, layout: Integers, weights: Callable[[int, int], Floats]
) -> Floats:
    """The sum over rows of X' A X, where `weights` gives each row's A for a pair of equations."""
    size = int(layout.max()) + 1
    result = np.zeros((size, size))
    for first, second in combinations_with_replacement(range(len(layout)), 2):
        signed = weights(first, second)
        # X'WX is taken through the weights' square roots, so each sign goes by itself.
        for sign in (1, -1):
            part = (sign * signed).clip(min=0)
            if not part.any():
                continue
            gram = sign * matrix.gram(part)
            result[np.ix_(layout[first], layout[second])] += gram
            if first != second:
                result[np.ix_(layout[second], layout[first])] += gram
    return result
