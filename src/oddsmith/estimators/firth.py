"""Firth's method: the loss less half the log-determinant of the information. Its estimates are finite."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.base.logistic import sigmoid
from oddsmith.base.threads import scipy_linalg
from oddsmith.estimators.firth_multistart import Scout, curvature_roots, scout_for
from oddsmith.matrix.block import Block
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
# A peak this far below the highest is outside any usual interval.
_FAR_LOWER = 8.0
SAME_HEIGHT = 1e-3


class _Penalty(NamedTuple):
    """The penalty and its gradient, and the Hessian of the enlarged rows in rotated columns."""

    value: float
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True)
class FirthObjective(Objective):
    """Its gradient is that of the loss if each row gained half its leverage as an event and half as not.

    The Hessian of those enlarged rows is not this objective's own, but it is close enough to steer by.
    """

    @property
    def hessian_cost(self) -> float:
        # A fresh curvature costs little here, but it is inexact, so what L-BFGS has learned is worth keeping.
        return 8.0

    @cached_property
    def scout(self) -> Scout | None:
        return scout_for(self.problem)

    @cached_property
    def peaks(self) -> list[Solution]:
        """Those that can be found, with no parameter held."""
        problem, origin = self.problem, self.problem.null_point
        rough = self.scout.search(origin, np.zeros((0, len(origin)))) if self.scout else []
        starts = [start for value, start in rough if value < rough[0][0] + _FAR_LOWER]
        # One far row may hold a slope near zero against all the others, but not in the plain likelihood.
        # The more rows there are, the further out that one would have to be.
        if problem.hessian_cost <= 1:
            plain = minimise(Objective(problem), origin, Goal(1e-4, 1e-2, hessians=30))
            starts.append(problem.run(plain).parameters)
        found = problem.run_together([_climb(self, start, Goal(1e-10, 1e-8)) for start in starts])
        return [peak for peak in found if peak.converged]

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
    """Firth's likelihood can have several peaks. The first is the one that other programs find, and stands
    unless another is clearly higher."""
    first = yield from _climb(objective, start, goal)
    best = min(objective.peaks, key=lambda peak: peak.value, default=first)
    margin = _CLEARLY_HIGHER if first.converged else -SAME_HEIGHT
    return best if best.value < first.value - margin else first


def _climb(objective: Objective, start: Floats, goal: Goal) -> Task[Solution]:
    found = yield from minimise(objective, start, goal)
    # A peak exists, so with nothing left to gain only rounding can keep it moving.
    return replace(found, converged=found.converged or (found.flat and math.isfinite(found.value)))


@np.errstate(over="ignore", invalid="ignore")
def _enlarged_rows(
    problem: Problem, parameters: Floats, information: Factored, detail: Detail, batch: Block
) -> tuple[float, Floats, Floats]:
    logits = problem.family.logits(batch, parameters)[0]
    events, others = sigmoid(logits), sigmoid(-logits)
    leverages = batch.counts() * events * others * information.variances(batch.matrix)
    gradient = batch.matrix.transposed_times((leverages * (events - 0.5))[None])[0]
    if detail == Detail.SLOPE:
        return leverages.sum(), gradient, np.zeros(0)
    return (
        leverages.sum(),
        gradient,
        problem.steady_matrix(batch).gram((batch.counts() + leverages) * events * others),
    )


def _written_out(problem: Problem, parameters: Floats, batch: Block) -> list[tuple[Floats, Floats, Floats]]:
    logits = problem.family.logits(batch, parameters)[0]
    return [(problem.steady_matrix(batch).columns(np.arange(len(parameters))), logits, batch.counts())]


def _by_reflections(problem: Problem, columns: Floats, logits: Floats, counts: Floats) -> _Penalty | None:
    """Far from the estimate the rows' curvatures span more powers of ten than X'WX can hold. Householder's
    QR of the weighted rows, heaviest first and with pivoting, keeps the digits of each."""
    roots = curvature_roots(logits, counts)
    order, scales = np.argsort(-roots), problem.engine.design.scales[problem.free]
    weighted = (columns[problem.free] * roots).T[order] / scales
    basis, triangle, _ = scipy_linalg().qr(weighted, mode="economic", pivoting=True, check_finite=False)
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
