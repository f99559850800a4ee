"""Firth's objective: the loss less half the log-determinant of the information.

Everything here is the logit's arithmetic. A peak is one of the penalised likelihood, and so a minimum of the
objective.
"""

import math
from functools import partial
from typing import ClassVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import scipy_linalg
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.firth.multistart import Multistart, curvature_roots
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.strategy import QUASI_NEWTON, Detail, Strategy

# Leverages add up to the number of parameters. Past this gap, rounding has spoilt the information.
_LEVERAGE_GAP = 1e-9
_MOST_GATHERED_CELLS = 2**19
# Half the chi-square that rejects at 5%.
_CLEARLY_HIGHER = 1.92
# A peak this far below the highest is outside any usual interval.
_FAR_LOWER = 8.0
SAME_HEIGHT = 1e-3


class _JeffreysTerm(Struct, frozen=True):
    """The penalty and its gradient, and the Hessian of the augmented rows in rotated columns."""

    value: float
    gradient: Floats
    hessian: Floats


class FirthObjective(Objective, frozen=True, dict=True):
    """Its gradient is that of the loss if each row gained half its leverage as an event and half as not.

    The Hessian of those augmented rows is not this objective's own, but it is close enough to steer by.
    """

    is_convex: ClassVar[bool] = False

    @property
    def strategy(self) -> Strategy:
        """A fresh Hessian is cheap here but inexact, so what L-BFGS has learned is worth keeping."""
        return QUASI_NEWTON

    @cached_property
    def multistart(self) -> Multistart | None:
        """The search for other peaks. None if the table is too large for it."""
        return Multistart.of(self.problem)

    @cached_property
    def peaks(self) -> list[Solution]:
        """Those that can be found, with no parameter held."""
        problem = self.problem
        origin = problem.null_point
        starts = []
        if self.multistart is not None:
            rough = self.multistart.search(origin, np.zeros((0, len(origin))))
            starts = [peak.parameters for peak in rough if peak.value < rough[0].value + _FAR_LOWER]
        # One far row may hold a slope near zero against all the others, but not in the plain likelihood.
        # The more rows there are, the further out that one would have to be.
        if problem.strategy.hessians_are_cheap:
            plain = minimise(Objective(problem), origin, Goal(distance=1e-4, reach=1e-2, hessians=30))
            starts.append(problem.run(plain).parameters)
        goal = Goal(distance=1e-10, reach=1e-8)
        found = problem.run_together([_climb(self, start, goal) for start in starts])
        return [peak for peak in found if peak.converged]

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        """One pass for the information, and one for the leverages. The value is infinite where they fail."""
        plain = yield from self.expand(parameters, Detail.EXACT)
        term = yield from self._jeffreys_term(parameters, plain.hessian, detail)
        if term is None or not np.isfinite([term.value, *term.gradient]).all():
            return Point(parameters, math.inf, plain.loss, plain.gradient, self.restrict(plain.hessian))
        curvature = None
        if detail != Detail.GRADIENT:
            curvature = self.restrict(self.factor(term.hessian) or self.factor_damped(term.hessian))
        return Point(
            parameters, plain.loss + term.value, plain.loss, plain.gradient + term.gradient, curvature
        )

    def _jeffreys_term(
        self, parameters: Floats, information: FactoredHessian, detail: Detail
    ) -> Task[_JeffreysTerm | None]:
        problem = self.problem
        can_gather = problem.engine.rows * len(parameters) <= _MOST_GATHERED_CELLS
        if information.exact:
            sums = partial(_augmented_sums, problem, parameters, information, detail)
            total_leverage, gradient, hessian = yield sums
            if abs(total_leverage - problem.free_count) <= _LEVERAGE_GAP or not can_gather:
                return _JeffreysTerm(-information.log_determinant / 2, gradient, hessian)
        if not can_gather:
            return None
        blocks = yield partial(_gather_rows, problem, parameters)
        columns, log_odds, counts = (np.hstack(parts) for parts in zip(*blocks, strict=True))
        return _by_householder(problem, columns, log_odds, counts)


def highest_peak(objective: FirthObjective, start: Floats, goal: Goal) -> Task[Solution]:
    """The peak nearest the start, which other programs find too, unless another is clearly higher."""
    first = yield from _climb(objective, start, goal)
    best = min(objective.peaks, key=lambda peak: peak.value, default=first)
    margin = _CLEARLY_HIGHER if first.converged else -SAME_HEIGHT
    return best if best.value < first.value - margin else first


def _climb(objective: Objective, start: Floats, goal: Goal) -> Task[Solution]:
    solution = yield from minimise(objective, start, goal)
    # A peak exists, so with nothing left to gain only rounding can keep the search moving.
    if solution.flat and math.isfinite(solution.value):
        return replace(solution, converged=True)
    return solution


@np.errstate(over="ignore", invalid="ignore")
def _augmented_sums(
    problem: Problem, parameters: Floats, information: FactoredHessian, detail: Detail, block: Block
) -> tuple[float, Floats, Floats]:
    """A block's total leverage, the penalty's gradient, and the Hessian of the augmented rows if wanted."""
    link = problem.family.link
    log_odds = problem.family.linear_predictors(block, parameters)[0]
    of_event = link.probability(log_odds)
    of_other = link.probability(-log_odds)
    leverages = block.counts() * of_event * of_other * information.variances(block.matrix)
    gradient = block.matrix.transposed_times((leverages * (of_event - 0.5))[None])[0]
    hessian: Floats = np.zeros(0)
    if detail != Detail.GRADIENT:
        hessian = problem.steady_matrix(block).gram((block.counts() + leverages) * of_event * of_other)
    return leverages.sum(), gradient, hessian


def _gather_rows(problem: Problem, parameters: Floats, block: Block) -> list[tuple[Floats, Floats, Floats]]:
    """A block's columns, log-odds and counts, in a list so that a pass joins them."""
    columns = problem.steady_matrix(block).columns(np.arange(len(parameters)))
    return [(columns, problem.family.linear_predictors(block, parameters)[0], block.counts())]


def _by_householder(
    problem: Problem, columns: Floats, log_odds: Floats, counts: Floats
) -> _JeffreysTerm | None:
    """The penalty from Householder's QR of the weighted rows, heaviest first and with pivoting.

    Far from the estimate the rows' curvatures span more powers of ten than X'WX can hold, and this keeps the
    digits of each.
    """
    roots = curvature_roots(log_odds, counts)
    order = np.argsort(-roots)
    scales = problem.engine.design.scales[problem.free]
    weighted = (columns[problem.free] * roots).T[order] / scales
    basis, triangle, _ = scipy_linalg().qr(weighted, mode="economic", pivoting=True, check_finite=False)
    pivots = np.abs(triangle.diagonal())
    # Heavy rows that depend on one another leave their rounding, which must not pass for information.
    if not (pivots > 1e-13 * problem.weakest * np.abs(weighted[: len(pivots)]).max(axis=1)).all():
        return None
    leverages = np.empty(len(roots))
    leverages[order] = (basis**2).sum(axis=1)

    of_event = problem.family.link.probability(log_odds)
    of_other = problem.family.link.probability(-log_odds)
    gradient = columns @ (leverages * (of_event - 0.5))
    if problem.rotation is not None:
        gradient = gradient @ problem.rotation.inverse
    hessian = (columns * (counts + leverages) * of_event * of_other) @ columns.T
    return _JeffreysTerm(-float(np.log([pivots, scales]).sum()), gradient, hessian)
