"""Newton's method, which computes a Hessian only when that is cheaper than doing without.

Between Hessians it is L-BFGS, starting from the last one. A small problem gets a Hessian at every step. A
tall one starts from a sample's, takes a few passes for gradients, and ends with the one exact Hessian that
the standard errors need.
"""

import math

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import Frozen
from oddsmith.solve.curvature import Curvature, Memory
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task

_MOST_STEPS = 3000
_MOST_BACKTRACKS = 25
# A step that promises less is under 1e-7 of a standard error long.
_NO_FALL = 1e-15


class Goal(Frozen):
    """When to stop: the step that is left must be short in two senses.

    `distance` is the root of the fall that it promises, as a share of the loss: about the typical move of a
    logit. `reach` is the largest move. Under separation the first dwindles but the second stays near 1, and
    an exact Newton step that moves no logit by 1 proves that the estimate exists.
    `exact` asks for the exact Hessian at the end. After `hessians` Hessians the search gives up.
    """

    distance: float
    reach: float
    exact: bool = False
    hessians: int = 200


class Solution(Frozen):
    """`parameters` and `value` include the last `step`; `last` is the point where that was worked out."""

    parameters: Floats
    value: float
    last: Point
    step: Floats
    curvature: Curvature
    converged: bool

    @property
    def flat(self) -> bool:
        """Whether there is nothing left to gain, though the parameters may still be moving."""
        return bool(abs(self.last.gradient @ self.step) < _NO_FALL)


def minimise(
    objective: Objective, start: Floats, goal: Goal, guide: Curvature | None = None
) -> Task[Solution]:
    """`guide` is a curvature from a like problem, which spares the first Hessian."""
    cost = objective.hessian_cost
    if goal.exact and objective.problem.is_slow_to_read:
        cost, guide = 1, None  # Reading dominates, so a Hessian in every pass takes the fewest.
    here = yield from objective.at(
        start, Detail.SLOPE if guide else Detail.EXACT if cost <= 1 else Detail.ROUGH
    )
    curvature = here.curvature or guide
    assert curvature is not None
    memory, hessians = Memory(curvature), 0
    distances: list[float] = []
    step = 0 * start
    for _ in range(_MOST_STEPS if math.isfinite(here.value) else 0):
        step = -memory.solve(here.gradient)
        fall = max(-float(here.gradient.dot(step)), 0.0)
        distances.append(math.sqrt(fall / max(here.loss, 1e-300)))
        gap = _gap(objective, goal, here, step, distances[-1])
        if gap <= 1 and (not goal.exact or (here.curvature is not None and here.curvature.exact)):
            return Solution(here.parameters + step, here.value - fall / 2, here, step, memory.base, True)
        if hessians >= goal.hessians:
            break

        there = yield from _search_line(objective, here, step, fall, _plan(goal, gap, distances, cost))
        if there is None and here.curvature is not None:
            # Even Newton's step gains nothing. If it promised next to nothing, the rest is rounding.
            settled = fall < 1e-6 and not goal.exact
            return Solution(here.parameters, here.value, here, step, memory.base, settled)
        if there is None:
            there = yield from objective.at(here.parameters, Detail.EXACT)
        if there.curvature is None:
            memory = memory.after(there.parameters - here.parameters, there.gradient - here.gradient)
        else:
            memory, hessians, distances = Memory(there.curvature), hessians + 1, []
        here = there
    return Solution(here.parameters, here.value, here, step, memory.base, False)


def _gap(objective: Objective, goal: Goal, here: Point, step: Floats, distance: float) -> float:
    """How many times too long the step still is."""
    noise = objective.problem.noise
    gap = distance / max(goal.distance, 10 * noise)
    if gap <= 1 or objective.hessian_cost > 1:  # Otherwise the plan is the same whatever the reach.
        # If the step gains nothing and still has some reach, that is rounding in a flat direction.
        flat = distance**2 * here.loss < _NO_FALL
        allowed = max(goal.reach, 1e4 * noise, 1e-3 * flat)
        gap = max(gap, objective.problem.reach(here.parameters, step) / allowed)
    return gap if math.isfinite(gap) else 1e300


def _plan(goal: Goal, gap: float, distances: list[float], cost: float) -> Detail:
    """What to compute at the next point, given the distances since the last Hessian and a Hessian's cost."""
    if cost <= 1 or gap <= 1:
        return Detail.EXACT
    # Each step shrinks the distance by a steady rate, about the curvature's relative error. Until that has
    # been seen, take it to be the distance: both a sample's Hessian and a stale one are that far out.
    *before, distance = distances[-4:]
    rate = (distance / max(before[0], 1e-300)) ** (1 / len(before)) if before else distance
    gap *= rate
    if goal.exact and gap <= 0.7:
        return Detail.EXACT
    # A new Hessian would be out by as much as the step after it, or by float32's error.
    fresh_rate = min(max(distance * rate, 1e-4), 0.3)
    saved = _passes(gap, rate) - _passes(gap, fresh_rate)
    return Detail.ROUGH if saved > cost - 1 and len(distances) > cost / 4 else Detail.SLOPE


def _passes(gap: float, rate: float) -> float:
    if gap <= 1 or rate <= 0:
        return 0
    return math.log(gap) / -math.log(rate) if rate < 1 else math.inf


def _search_line(
    objective: Objective, here: Point, step: Floats, fall: float, detail: Detail
) -> Task[Point | None]:
    """The whole step if it is good, and else a shorter one. None if no length helps."""
    # Saturated rows have no curvature, so a step can promise far more than there is to gain.
    length = min(20 * (here.loss + abs(here.value)) / max(fall, 1e-300), 1.0)
    for attempt in range(_MOST_BACKTRACKS):
        there = yield from objective.at(here.parameters + length * step, Detail.SLOPE if attempt else detail)
        rise = there.value - here.value
        # Near the optimum the values differ only by rounding, but the slope can still be trusted.
        level = rise <= (1e-12 + 100 * objective.problem.noise) * here.loss
        flatter = fall < _NO_FALL or abs(float(there.gradient.dot(step))) <= 0.9 * fall
        if (level and flatter) or rise < -1e-4 * length * fall:
            if attempt and detail != Detail.SLOPE:
                there = yield from objective.at(there.parameters, detail)
            return there
        # The lowest point of the parabola through what is known, within limits.
        share = length * fall / (2 * (rise + length * fall)) if 0 < rise < math.inf else 0.5
        length *= min(max(share, 0.1), 0.5)
    return None
