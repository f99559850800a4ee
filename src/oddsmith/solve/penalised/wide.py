"""Penalised fits with too many parameters in use for their Hessian: L-BFGS, steered by an outline of it.

The outline is renewed ever more rarely, and what past steps have shown of the curvature outlives it.
Under a lasso the objective is smooth only while no parameter changes sign. So a step moves the parameters
that aren't zero or are pressing to enter, and any that would cross zero stops there, as in OWL-QN.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.solve.curvature import Curvature, Memory, Sketch
from oddsmith.solve.objective import Detail, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.penalised.lasso import Fit

_MOST_STEPS = 10_000
_MOST_BACKTRACKS = 30
_REMEMBERED_STEPS = 10
_LEAST_BEND = 3e-3

# Each step, and the change in the gradient over it.
History = list[tuple[Floats, Floats]]


def descend(fit: Fit, tolerance: float, sketch: Sketch | None = None) -> Task[None]:
    """Move the fit to its minimum, and mark it settled. `sketch` is from a like problem."""
    objective, has_lasso = fit.objective, fit.lasso.any()
    interval = 2 + round(objective.hessian_cost / 8)
    renewal, outline = 0 if sketch is None else 4 * interval, None
    history: History = []
    fit.here = yield from objective.at(fit.parameters, Detail.SLOPE)
    for count in range(_MOST_STEPS):
        if count == renewal or sketch is None:
            _, _, sketch = yield from objective.sketch(fit.parameters)
            renewal, outline = 2 * count + interval, None
        if has_lasso:
            step, slope, fall = _step_in_orthant(fit, sketch, history)
        else:
            outline, slope = outline or objective.outline(sketch), fit.here.gradient
            step = -_remembering(outline, history).solve(slope)
            fall = -float(slope @ step)
        if fall <= tolerance**2 * fit.value(fit.here):
            fit.settled = True
            return
        there = yield from _search_line(fit, step, slope)
        if there is not None:
            pair = there.parameters - fit.parameters, there.gradient - fit.here.gradient
            history = [*history, pair][-_REMEMBERED_STEPS:]
            fit.parameters, fit.here = there.parameters, there
        elif history:
            history = []
        else:
            return


def _remembering(outline: Curvature, history: History) -> Memory:
    earlier = [(step, change, float(step @ change)) for step, change in history[:-1]]
    memory = Memory(outline, tuple(pair for pair in earlier if pair[2] > 0))
    return memory.after(*history[-1]) if history else memory


def _step_in_orthant(fit: Fit, sketch: Sketch, history: History) -> tuple[Floats, Floats, float]:
    """The step; the objective's gradient on the side of zero that each parameter is on or heads for; and
    the fall that is left."""
    problem, at_zero = fit.objective.problem, (fit.parameters == 0) & (fit.lasso > 0)
    signs = np.sign(np.where(at_zero, -fit.here.gradient, fit.parameters))
    slope = fit.here.gradient + fit.lasso * signs
    moving = problem.free & (~at_zero | (slope * signs < 0))
    members = np.flatnonzero(moving)
    # Saturated rows leave a rare column no curvature, and under a pure lasso nothing else bounds its step.
    least = _LEAST_BEND * fit.lasso * problem.per_parameter(problem.engine.design.scales)
    outline = replace(sketch, ridge=np.maximum(sketch.ridge, least)).outline(moving)
    # Past steps are cut down to the parameters that move now, since only their curvature matters.
    memory = _remembering(
        _Part(outline, moving), [(step[members], change[members]) for step, change in history]
    )
    step = np.zeros_like(slope)
    step[members] = -memory.solve(slope[members])
    step[at_zero & (step * signs < 0)] = 0
    # One sharp bend scales all steps down for a while, and that is no sign of the end.
    return step, slope, -float(slope @ step) / min(memory.scale, 1)


@dataclass(frozen=True)
class _Part:
    """A curvature for vectors that hold only the moving parameters."""

    whole: Curvature
    moving: Flags
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        spread = np.zeros(len(self.moving))
        spread[self.moving] = gradient
        return self.whole.solve(spread)[self.moving]


def _search_line(fit: Fit, step: Floats, slope: Floats) -> Task[Point | None]:
    before, length = fit.value(fit.here), 1.0
    for _ in range(_MOST_BACKTRACKS):
        trial = fit.parameters + length * step
        trial[(trial * fit.parameters < 0) & (fit.lasso > 0)] = 0
        there = yield from fit.objective.at(trial, Detail.SLOPE)
        fall, rise = max(float(slope @ (fit.parameters - trial)), 0), fit.value(there) - before
        # Near the optimum the values differ only by rounding, but the slope can still be trusted.
        turn = (there.gradient - fit.here.gradient) @ (trial - fit.parameters)
        if rise < -1e-4 * fall or (rise <= 1e-13 * before and 0 < turn < 1.8 * fall):
            return there
        length *= max(fall / (2 * (rise + fall)), 0.1) if 0 < rise < math.inf else 0.5
    return None
