"""Newton's method with a backtracking line search.

At a point with gradient g and Hessian H, the step is -H⁻¹g. If the objective were quadratic it would fall by
half of g'H⁻¹g, which is called the decrement here.

A Hessian can cost as much as hundreds of gradients, so a `HessianSchedule` says which points get one. At the
others, L-BFGS corrects the last Hessian by how the gradient has changed since.

Each `yield from` is a pass over the rows, which other searches may share: see `passes.py`.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.solve.curvature import LBFGS, Curvature, FactoredHessian, Secant
from oddsmith.solve.objective import Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.strategy import Detail, HessianSchedule

_MOST_STEPS = 3000
_MOST_BACKTRACKS = 25
# A step with a smaller decrement is under 1e-7 of a standard error long.
_NO_DECREMENT = 1e-15
# Armijo's rule: a step must gain this share of what its slope promises.
_SUFFICIENT_DECREASE = 1e-4


class Goal(Struct, frozen=True):
    """When to stop. The step that is left must be short in two senses.

    Attributes:
        distance: the root of the decrement over the loss, which is about a linear predictor's typical move.
        reach: the largest move. Under separation the distance dwindles and the reach doesn't, so a tiny
            reach shows that the estimate exists.
        exact: whether the search must end with the exact Hessian, as standard errors need.
        hessians: after so many, the search gives up.
    """

    distance: float
    reach: float
    exact: bool = False
    hessians: int = 200


class Solution(Struct, frozen=True):
    """Where a search ended.

    The last `step` was worked out at the point `last`. If the search converged, then `parameters` and `value`
    include it. `curvature` is the last Hessian, or the guide if none was computed.
    """

    parameters: Floats
    value: float
    last: Point
    step: Floats
    curvature: Curvature
    converged: bool

    @property
    def flat(self) -> bool:
        """Whether there is nothing left to gain, though the parameters may still be moving."""
        return bool(abs(self.last.gradient @ self.step) < _NO_DECREMENT)

    @property
    def hessian(self) -> FactoredHessian:
        """The curvature, from a search that used whole Hessians."""
        assert isinstance(self.curvature, FactoredHessian)
        return self.curvature


def minimise(
    objective: Objective, start: Floats, goal: Goal, guide: Curvature | None = None
) -> Task[Solution]:
    """Minimise the objective from `start`. A `guide` is a like problem's Hessian, which spares the first."""
    schedule = HessianSchedule(objective.strategy, ends_exact=goal.exact)
    here = yield from objective.at(start, schedule.first_detail(has_guide=guide is not None))
    curvature = here.curvature or guide
    assert curvature is not None
    if not math.isfinite(here.value):
        return Solution(start, here.value, here, np.zeros_like(start), curvature, converged=False)
    hessian = LBFGS(curvature)

    while True:
        step = -hessian.solve(here.gradient)
        decrement = max(-float(here.gradient.dot(step)), 0.0)
        distance = math.sqrt(decrement / max(here.loss, 1e-300))

        excess = _excess(objective, goal, here, step, decrement, distance)
        if excess <= 1 and (here.has_exact_hessian or not goal.exact):
            lowest = here.value - decrement / 2
            return Solution(here.parameters + step, lowest, here, step, hessian.base, converged=True)
        schedule.record_step(distance, excess)
        if schedule.hessians >= goal.hessians or schedule.steps >= _MOST_STEPS:
            return Solution(here.parameters, here.value, here, step, hessian.base, converged=False)

        there = yield from _line_search(objective, here, step, decrement, schedule.next_detail())
        if there is None and here.curvature is not None:
            # Even a fresh Hessian's step gains nothing. If it promised next to nothing, the rest is rounding.
            is_rounding = decrement < 1e-6 and not goal.exact
            return Solution(here.parameters, here.value, here, step, hessian.base, converged=is_rounding)
        if there is None:
            there = yield from objective.at(here.parameters, Detail.EXACT)

        if there.curvature is None:
            secant = Secant.of(there.parameters - here.parameters, there.gradient - here.gradient)
            hessian = hessian.updated(secant)
        else:
            hessian = LBFGS(there.curvature)
            schedule.record_hessian()
        here = there


def _excess(
    objective: Objective, goal: Goal, here: Point, step: Floats, decrement: float, distance: float
) -> float:
    """How many times longer the step is than the goal allows. No goal is held to less than rounding."""
    problem = objective.problem
    excess = distance / max(goal.distance, 10 * problem.noise)
    if excess > 1 and objective.strategy.hessians_are_cheap:
        return min(excess, 1e300)  # The next point gets a Hessian whatever the reach.
    allowed_reach = max(goal.reach, 1e4 * problem.noise)
    if decrement < _NO_DECREMENT:
        # A step that gains nothing and still has a little reach is rounding in a flat direction.
        allowed_reach = max(allowed_reach, 1e-3)
    excess = max(excess, problem.reach(here.parameters, step) / allowed_reach)
    return excess if math.isfinite(excess) else 1e300


def _line_search(
    objective: Objective, here: Point, step: Floats, decrement: float, detail: Detail
) -> Task[Point | None]:
    """The point after the whole step if that is good, or else after a shorter one. None if none helps."""
    # Saturated rows have no curvature, so a step can promise far more than there is to gain.
    length = min(20 * (here.loss + abs(here.value)) / max(decrement, 1e-300), 1.0)
    rounding = (1e-12 + 100 * objective.problem.noise) * here.loss
    trial_detail = detail
    for _ in range(_MOST_BACKTRACKS):
        there = yield from objective.at(here.parameters + length * step, trial_detail)
        rise = there.value - here.value
        is_good = rise < -_SUFFICIENT_DECREASE * length * decrement
        if not is_good and rise <= rounding:
            # Near the minimum the values differ only by rounding, but the slope can still be trusted.
            is_good = decrement < _NO_DECREMENT or abs(float(there.gradient.dot(step))) <= 0.9 * decrement
        if is_good:
            if trial_detail != detail:
                there = yield from objective.at(there.parameters, detail)
            return there
        length *= _shortening(rise, length * decrement)
        trial_detail = Detail.GRADIENT
    return None


def _shortening(rise: float, promised_fall: float) -> float:
    """The share of a failed step to try next: to the lowest point of the parabola, within limits."""
    if not 0 < rise < math.inf:
        return 0.5
    return min(max(promised_fall / (2 * (rise + promised_fall)), 0.1), 0.5)
