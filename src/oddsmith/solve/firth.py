"""Firth's method: the loss less half the log-determinant of the information. Its estimates are finite."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import replace
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.design.block import Batch
from oddsmith.solve.curvature import Factored
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem

# Leverages add up to the number of parameters. Past this gap, rounding has spoilt the information.
_LEVERAGE_GAP = 1e-9
_MOST_GATHERED_CELLS = 2**19
# Half the chi-square that rejects at 5%.
_CLEARLY_HIGHER = 1.92


class _Penalty(NamedTuple):
    """The penalty and its gradient, and the Hessian of the enlarged rows in rotated columns."""

    value: float
    gradient: Floats
    hessian: Floats


class FirthObjective(Objective):
    """Its gradient is that of the loss if each row gained half its leverage as an event and half as not.

    The Hessian of those enlarged rows is not this objective's own, but it is close enough to steer by.
    """

    @property
    def hessian_cost(self) -> float:
        # A fresh curvature costs little here, but it is inexact, so what L-BFGS has learned is worth keeping.
        return 8.0

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        loss, gradient, information = yield from self.expand(parameters, Detail.EXACT)
        penalty = yield from self._penalty(parameters, information, detail)
        if penalty is None or not np.isfinite([penalty.value, *penalty.gradient]).all():
            return Point(parameters, math.inf, loss, gradient, self.restrict(information))
        curvature = None
        if detail != Detail.SLOPE:
            curvature = self.restrict(self.factor(penalty.hessian) or self.prop_up(penalty.hessian))
        return Point(parameters, loss + penalty.value, loss, gradient + penalty.gradient, curvature)

    def _penalty(self, parameters: Floats, information: Factored, detail: Detail) -> Task[_Penalty | None]:
        problem, size = self.problem, self.problem.free_count
        can_gather = problem.engine.rows * len(parameters) <= _MOST_GATHERED_CELLS
        if information.exact:
            total, gradient, hessian = yield partial(_enlarged_rows, problem, parameters, information, detail)
            if abs(total - size) <= _LEVERAGE_GAP or not can_gather:
                return _Penalty(-information.log_determinant / 2, gradient, hessian)
        if not can_gather:
            return None
        blocks = yield partial(_written_out, problem, parameters)
        return _by_reflections(problem, *map(np.hstack, zip(*blocks, strict=True)))


def highest_peak(objective: FirthObjective, start: Floats, goal: Goal) -> Task[Solution]:
    """Firth's likelihood can have several peaks: one far row may hold a slope near zero against all the
    others. The plain likelihood has one, so a second search starts from where that leads. The first peak is
    the one that other programs find, and stands unless the second is clearly higher."""
    problem = objective.problem
    first = yield from minimise(objective, start, goal)
    # The estimate exists, so with nothing left to gain only rounding can keep it moving.
    first = replace(first, converged=first.converged or (first.flat and math.isfinite(first.value)))
    if problem.hessian_cost > 1:  # The more rows there are, the further out that one would have to be.
        return first
    plain = yield from minimise(Objective(problem), first.parameters, Goal(1e-4, 1e-2, hessians=30))
    if first.last.loss - plain.value < _CLEARLY_HIGHER + problem.free_count / 2:
        return first  # The penalty usually costs about a half for each parameter.
    second = yield from minimise(objective, plain.parameters, goal)
    return second if second.converged and second.value < first.value - _CLEARLY_HIGHER else first


@np.errstate(over="ignore", invalid="ignore")
def _enlarged_rows(
    problem: Problem, parameters: Floats, information: Factored, detail: Detail, batch: Batch
) -> tuple[float, Floats, Floats]:
    logits = problem.likelihood.logits(batch, parameters)[0]
    events, others = sigmoid(logits), sigmoid(-logits)
    leverages = batch.counts() * events * others * information.variances(batch.block)
    gradient = batch.block.transposed_times((leverages * (events - 0.5))[None])[0]
    if detail == Detail.SLOPE:
        return leverages.sum(), gradient, np.zeros(0)
    return (
        leverages.sum(),
        gradient,
        problem.steady_block(batch).gram((batch.counts() + leverages) * events * others),
    )


def _written_out(problem: Problem, parameters: Floats, batch: Batch) -> list[tuple[Floats, Floats, Floats]]:
    logits = problem.likelihood.logits(batch, parameters)[0]
    return [(problem.steady_block(batch).columns(np.arange(len(parameters))), logits, batch.counts())]


def _by_reflections(problem: Problem, columns: Floats, logits: Floats, counts: Floats) -> _Penalty | None:
    """Far from the estimate the rows' curvatures span more powers of ten than X'WX can hold. Householder's
    QR of the weighted rows, heaviest first and with pivoting, keeps the digits of each."""
    from scipy.linalg import qr

    roots = np.sqrt(counts) * np.exp(-np.abs(logits) / 2 - softplus(-np.abs(logits)))
    order, scales = np.argsort(-roots), problem.engine.design.scales[problem.free]
    weighted = (columns[problem.free] * roots).T[order] / scales
    basis, triangle, _ = qr(weighted, mode="economic", pivoting=True, check_finite=False)
    pivots = np.abs(triangle.diagonal())
    # Heavy rows that depend on one another leave their rounding, which must not pass for information.
    if not (pivots > 1e-13 * problem.weakest * np.abs(weighted[: len(pivots)]).max(axis=1)).all():
        return None
    leverages = np.empty(len(roots))
    leverages[order] = (basis**2).sum(axis=1)
    gradient = columns @ (leverages * (sigmoid(logits) - 0.5))
    return _Penalty(
        -float(np.log([pivots, scales]).sum()),
        gradient if problem.rotation is None else gradient @ problem.rotation.inverse,
        (columns * (counts + leverages) * sigmoid(logits) * sigmoid(-logits)) @ columns.T,
    )
