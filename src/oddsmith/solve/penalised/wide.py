"""Penalised fits with too many parameters in use for their Hessian: preconditioned L-BFGS.

The preconditioner is renewed ever more rarely, and what past steps have shown of the curvature outlives it.
Under a lasso the objective is smooth only while no parameter changes sign. So a step moves the parameters
that aren't zero or are pressing to enter, and any that would cross zero stops there, as in OWL-QN.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.solve.curvature import LBFGS, Curvature, Secant
from oddsmith.solve.objective import Point
from oddsmith.solve.passes import Task
from oddsmith.solve.penalised.lasso import PenalisedSearch
from oddsmith.solve.preconditioner import HessianParts
from oddsmith.solve.strategy import Detail

_MOST_STEPS = 10_000
_MOST_BACKTRACKS = 30
_REMEMBERED_STEPS = 10
_LEAST_CURVATURE = 3e-3


class _Descent(Struct, frozen=True):
    """A step and its decrement. The `gradient` is that of the orthant in which the step lies."""

    step: Floats
    gradient: Floats
    decrement: float


def descend(search: PenalisedSearch, tolerance: float, parts: HessianParts | None = None) -> Task[None]:
    """Move the search to its minimum, and mark it converged. `parts` are from a like problem."""
    objective = search.objective
    lifetime = objective.strategy.preconditioner_lifetime
    renewal = 0 if parts is None else 4 * lifetime
    preconditioner = None
    history: list[Secant] = []
    search.move_to((yield from objective.at(search.parameters, Detail.GRADIENT)))
    for count in range(_MOST_STEPS):
        if count == renewal or parts is None:
            parts = yield from objective.hessian_parts(search.parameters)
            renewal = 2 * count + lifetime
            preconditioner = None
        if search.has_lasso:
            descent = _step_in_orthant(search, parts, history)
        else:
            preconditioner = preconditioner or objective.preconditioner(parts)
            descent = _smooth_step(search, preconditioner, history)
        if descent.decrement <= tolerance**2 * search.value(search.here):
            search.converged = True
            return

        there = yield from _line_search(search, descent)
        if there is not None:
            history.append(
                Secant.of(there.parameters - search.parameters, there.gradient - search.here.gradient)
            )
            history = history[-_REMEMBERED_STEPS:]
            search.move_to(there)
        elif history:
            history = []
        else:
            return


def _corrected(preconditioner: Curvature, history: list[Secant]) -> LBFGS:
    """The preconditioner, corrected by the past steps along which the objective curved upwards."""
    if not history:
        return LBFGS(preconditioner)
    earlier = tuple(each for each in history[:-1] if each.product > 0)
    return LBFGS(preconditioner, earlier).updated(history[-1])


def _smooth_step(search: PenalisedSearch, preconditioner: Curvature, history: list[Secant]) -> _Descent:
    gradient = search.here.gradient
    step = -_corrected(preconditioner, history).solve(gradient)
    return _Descent(step, gradient, -float(gradient @ step))


def _step_in_orthant(search: PenalisedSearch, parts: HessianParts, history: list[Secant]) -> _Descent:
    problem = search.objective.problem
    at_zero = (search.parameters == 0) & (search.lasso > 0)
    signs = np.sign(np.where(at_zero, -search.here.gradient, search.parameters))
    gradient = search.here.gradient + search.lasso * signs
    moving = problem.free & (~at_zero | (gradient * signs < 0))
    members = np.flatnonzero(moving)

    # Saturated rows leave a rare column no curvature, and under a pure lasso nothing else bounds its step.
    least = _LEAST_CURVATURE * search.lasso * problem.per_parameter(problem.engine.design.scales)
    preconditioner = replace(parts, ridge=np.maximum(parts.ridge, least)).preconditioner(moving)
    # Past steps are cut down to the parameters that move now, since only their curvature matters.
    own_history = [Secant.of(each.step[members], each.change[members]) for each in history]
    hessian = _corrected(_AmongMoving(preconditioner, moving), own_history)

    step = np.zeros_like(gradient)
    step[members] = -hessian.solve(gradient[members])
    step[at_zero & (step * signs < 0)] = 0
    # One sharp curve scales all steps down for a while, and that is no sign of the end.
    return _Descent(step, gradient, -float(gradient @ step) / min(hessian.scale, 1))


class _AmongMoving(Struct, frozen=True):
    """A curvature for vectors that hold only the moving parameters."""

    whole: Curvature
    moving: Flags
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        """Pad with zeros, solve, and cut down again."""
        padded = np.zeros(len(self.moving))
        padded[self.moving] = gradient
        return self.whole.solve(padded)[self.moving]


def _line_search(search: PenalisedSearch, descent: _Descent) -> Task[Point | None]:
    """Backtrack along the step, stopping at zero each parameter that would cross it."""
    before = search.value(search.here)
    length = 1.0
    for _ in range(_MOST_BACKTRACKS):
        trial = search.parameters + length * descent.step
        if search.has_lasso:
            trial[(trial * search.parameters < 0) & (search.lasso > 0)] = 0
        there = yield from search.objective.at(trial, Detail.GRADIENT)
        promised_fall = max(float(descent.gradient @ (search.parameters - trial)), 0)
        rise = search.value(there) - before
        if rise < -1e-4 * promised_fall:
            return there
        # Near the minimum the values differ only by rounding, but the slope can still be trusted.
        slope_change = (there.gradient - search.here.gradient) @ (trial - search.parameters)
        if rise <= 1e-13 * before and 0 < slope_change < 1.8 * promised_fall:
            return there
        if 0 < rise < math.inf:
            length *= max(promised_fall / (2 * (rise + promised_fall)), 0.1)
        else:
            length *= 0.5
    return None
