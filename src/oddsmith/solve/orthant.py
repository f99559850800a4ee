"""The lasso when too many parameters are in use for their Hessian: L-BFGS, one orthant at a time.

While no parameter changes sign the objective is smooth. So each step is a quasi-Newton step in the parameters
that aren't zero or are pressing to enter, and any that would cross zero stops there (Andrew and Gao, 2007).
"""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.solve.curvature import Curvature, Memory
from oddsmith.solve.lasso import Fit
from oddsmith.solve.objective import Detail, Point
from oddsmith.solve.passes import Task

_MOST_STEPS = 5000
_MOST_BACKTRACKS = 40
_REMEMBERED_STEPS = 12


def orthant_descent(fit: Fit, tolerance: float) -> Task[None]:
    """Move the fit to its minimum, and mark it settled."""
    objective, problem = fit.objective, fit.objective.problem
    history: list[tuple[Floats, Floats]] = []
    renewal = 0
    for count in range(_MOST_STEPS):
        if count == renewal:
            _, _, sketch = yield from objective.sketch(fit.parameters)
            renewal = 3 * count + 5
        here = fit.here
        signs = np.sign(np.where(here.parameters == 0, -here.gradient, here.parameters))
        slope = here.gradient + fit.lasso * signs
        moving = problem.free & ((here.parameters != 0) | (slope * signs < 0))
        step = _step(sketch.outline(moving), history, moving, slope)
        step[(here.parameters == 0) & (step * signs < 0)] = 0
        # An outline knows less than a Hessian, so its steps understate what is left.
        if math.sqrt(max(-float(slope @ step), 0) / fit.value(here)) <= tolerance / 4:
            fit.settled = True
            return
        there = yield from _search_line(fit, step, signs, slope)
        if there is None:
            if not history:
                return
            history = []
            continue
        history = [*history, (there.parameters - here.parameters, there.gradient - here.gradient)]
        history = history[-_REMEMBERED_STEPS:]
        fit.parameters, fit.here = there.parameters, there


def _step(outline: Curvature, history: list[tuple[Floats, Floats]], moving: Flags, slope: Floats) -> Floats:
    """Past steps are cut down to the parameters that move now, since only their curvature matters."""
    members = np.flatnonzero(moving)
    memory = Memory(_Part(outline, moving))
    pairs = [(step[members], change[members]) for step, change in history]
    if pairs:
        earlier = tuple((step, change, float(step @ change)) for step, change in pairs[:-1])
        memory = Memory(memory.base, tuple(pair for pair in earlier if pair[2] > 0)).after(*pairs[-1])
    step = np.zeros_like(slope)
    step[members] = -memory.solve(slope[members])
    return step


class _Part:
    """A curvature for vectors that hold only the moving parameters."""

    exact = False

    def __init__(self, whole: Curvature, moving: Flags) -> None:
        self._whole, self._moving = whole, moving

    def solve(self, gradient: Floats) -> Floats:
        spread = np.zeros(len(self._moving))
        spread[self._moving] = gradient
        return self._whole.solve(spread)[self._moving]


def _search_line(fit: Fit, step: Floats, signs: Floats, slope: Floats) -> Task[Point | None]:
    before = fit.value(fit.here)
    for attempt in range(_MOST_BACKTRACKS):
        trial = fit.parameters + step / 2**attempt
        trial[(trial * signs < 0) & (fit.lasso > 0)] = 0
        there = yield from fit.objective.at(trial, Detail.SLOPE)
        if fit.value(there) < before + 1e-4 * min(slope @ (trial - fit.parameters), 0):
            return there
    return None
