"""The marginal likelihood of a model with one effect for each group, by adaptive quadrature.

The groups are independent, so it is a sum over batches of them, and each point takes one pass. `scalar.py`
has the method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.engine.engine import add_up
from oddsmith.family.family import Family
from oddsmith.solve.mixed.marginal import LevelModes, MarginalLikelihood, MarginalPoint, ParameterLayout
from oddsmith.solve.mixed.scalar import (
    MODE_TOLERANCE,
    MOST_MODE_STEPS,
    GroupPeaks,
    HermiteRule,
    ScalarIntegrand,
    ScalarRows,
    hermite_rule,
)
from oddsmith.solve.strategy import Detail

# One pass: a kernel of `ScalarRows`, and how its results merge.
ScalarPass = Callable[[Callable[[ScalarRows], Any], Callable[[Any, Any], Any]], Any]

# With fewer nodes, Louis's information is too rough to steer by without BFGS's corrections.
_FEWEST_FOR_NEWTON = 7
# With more parameters it costs many gradients.
_MOST_FOR_NEWTON = 60


@dataclass(frozen=True)
class Quadrature(MarginalLikelihood):
    """Adaptive Gauss-Hermite quadrature. Its information is as exact as its integral.

    Attributes:
        level_count: how many levels the grouping has.
        is_compiled: whether the rows are enough to repay starting the compiler.
    """

    family: Family
    layout: ParameterLayout
    level_count: int
    reduce: ScalarPass
    nodes: int
    is_compiled: bool = False

    def at(self, parameters: Floats, detail: Detail) -> MarginalPoint:
        """One pass, which brings the information whenever that is cheap and good."""
        if not self.family.are_valid(parameters):
            return MarginalPoint(parameters, np.inf, np.zeros_like(parameters))
        is_worthwhile = self.nodes >= _FEWEST_FOR_NEWTON and len(parameters) <= _MOST_FOR_NEWTON
        with_hessian = is_worthwhile or detail != Detail.GRADIENT
        kernel = partial(_expand, self.family, parameters, self.is_compiled, self.nodes, with_hessian)
        loss, gradient, hessian = self.reduce(kernel, add_up)
        return MarginalPoint(parameters, loss, gradient, hessian if with_hessian else None, with_hessian)

    def modes(self, parameters: Floats) -> list[LevelModes]:
        """The modes of sd * u. A level without rows keeps the population's variance."""
        std_dev = parameters[-1]
        found = np.zeros((3, self.level_count))
        found[1] = 1
        for levels, values in self.reduce(partial(_modes, self.family, parameters, self.is_compiled), add):
            found[:, levels] = values
        modes, errors, weights = found
        return [LevelModes(std_dev * modes[:, None], (std_dev * errors)[:, None, None] ** 2, weights)]


class _LogitIntercepts:
    """`ScalarIntegrand` by the compiled loops, given the odds against each row's label."""

    def __init__(self, odds: Floats, std_dev: float, rows: ScalarRows) -> None:
        self._rows = rows
        self._std_dev = std_dev
        self._by_row = (odds, rows.block.labels.astype(np.uint8), np.array(rows.block.counts(), float))
        self._edges = rows.edges.astype(np.int64)

    def _peaks(self) -> Floats:
        from oddsmith.solve.mixed.logit_loops import find_modes

        peaks = np.empty((2, len(self._rows.levels)))
        find_modes(self._by_row, self._edges, self._std_dev, (MOST_MODE_STEPS, MODE_TOLERANCE), peaks)
        return peaks

    def peaks(self) -> GroupPeaks:
        """Each group's mode and its standard error."""
        return GroupPeaks(*self._peaks())

    def expand(self, rule: HermiteRule, with_hessian: bool) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and Louis's information, which is empty unless it is wanted."""
        from oddsmith.solve.mixed.logit_loops import differentiate, integrate

        matrix = self._rows.block.matrix
        inputs = (self._by_row, self._edges, self._std_dev)
        peaks = self._peaks()
        posterior = np.empty((2, peaks.shape[1], len(rule.nodes)))
        loss = integrate(*inputs, (rule.nodes, rule.log_weights), peaks, posterior)

        columns = np.ascontiguousarray(self._rows.columns() if with_hessian else matrix.own[:1])
        by_row = np.empty((4, matrix.row_count))
        own = np.zeros(2)
        covariance = np.zeros((len(columns) + 1, len(columns) + 1))
        differentiate(*inputs, (rule.nodes, peaks, posterior), columns, (by_row, own, covariance))
        by_column, with_std_dev = matrix.transposed_times(by_row[:2])
        gradient = np.append(by_column, own[0])
        if not with_hessian:
            return loss, gradient, np.empty(0)
        hessian = np.block([[matrix.gram(by_row[2]), with_std_dev[:, None]], [with_std_dev, own[1]]])
        return loss, gradient, hessian - covariance - np.tril(covariance, -1).T


def _integrand(
    family: Family, parameters: Floats, is_compiled: bool, rows: ScalarRows
) -> ScalarIntegrand | _LogitIntercepts:
    """The compiled loops where they apply, and where no row is so far out that they would overflow."""
    if is_compiled and family.is_binary_logit and rows.values is None:
        from oddsmith.solve.mixed.logit_loops import FARTHEST_PREDICTOR

        (against,) = family.linear_predictors(rows.block, parameters) * rows.block.signs
        if np.abs(against).max() < FARTHEST_PREDICTOR:
            return _LogitIntercepts(np.exp(against), float(parameters[-1]), rows)
    return ScalarIntegrand(family, parameters, rows)


def _expand(
    family: Family, parameters: Floats, is_compiled: bool, nodes: int, with_hessian: bool, rows: ScalarRows
) -> tuple[float, Floats, Floats]:
    # A wild trial point may overflow. Its loss is then no number, and the search steps back.
    with np.errstate(over="ignore", invalid="ignore"):
        return _integrand(family, parameters, is_compiled, rows).expand(hermite_rule(nodes), with_hessian)


def _modes(
    family: Family, parameters: Floats, is_compiled: bool, rows: ScalarRows
) -> list[tuple[Integers, Floats]]:
    """The batch's levels, and their modes, standard errors and weights."""
    peaks = _integrand(family, parameters, is_compiled, rows).peaks()
    return [(rows.levels, np.array([peaks.modes, peaks.errors, rows.sums(rows.block.counts())]))]
