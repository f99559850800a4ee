"""Newton's method, which computes a Hessian only when that is cheaper than doing without.

Between Hessians it is L-BFGS, starting from the last one. A small problem gets a Hessian at every step. A
tall one starts from a sample's, takes a few passes for gradients, and ends with the one exact Hessian that
the standard errors need.
"""

import math
from dataclasses import dataclass

from oddsmith.base.arrays import Floats
from oddsmith.solve.curvature import Curvature, Memory
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task

_MOST_STEPS = 3000
_MOST_BACKTRACKS = 25
# A step that promises less is under 1e-7 of a standard error long.
_NO_FALL = 1e-15


@dataclass(frozen=True)
class Goal:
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


@dataclass(frozen=True)
class Solution:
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
    progress = _Progress(objective, goal)
    here = yield from objective.at(start, progress.first_detail(guide))
    curvature = here.curvature or guide
    assert curvature is not None
    if not math.isfinite(here.value):
        return Solution(start, here.value, here, 0 * start, curvature, False)
    memory = Memory(curvature)
    while True:
        step = -memory.solve(here.gradient)
        fall = max(-float(here.gradient.dot(step)), 0.0)
        if progress.arrives(here, step, fall):
            return Solution(here.parameters + step, here.value - fall / 2, here, step, memory.base, True)
        if progress.is_spent:
            return Solution(here.parameters, here.value, here, step, memory.base, False)

        there = yield from _search_line(objective, here, step, fall, progress.next_detail())
        if there is None and here.curvature is not None:
            # Even Newton's step gains nothing. If it promised next to nothing, the rest is rounding.
            settled = fall < 1e-6 and not goal.exact
            return Solution(here.parameters, here.value, here, step, memory.base, settled)
        if there is None:
            there = yield from objective.at(here.parameters, Detail.EXACT)

        if there.curvature is None:
            memory = memory.after(there.parameters - here.parameters, there.gradient - here.gradient)
        else:
            memory = Memory(there.curvature)
            progress.count_hessian()
        here = there


class _Progress:
    """Says when a search is over, and when a new Hessian would be cheaper than the passes that it saves."""

    def __init__(self, objective: Objective, goal: Goal) -> None:
        self.objective, self.goal = objective, goal
        # Where reading dominates, a Hessian in every pass takes the fewest.
        self.is_reading = goal.exact and objective.problem.is_slow_to_read
        self.cost = 1 if self.is_reading else objective.hessian_cost
        self.steps = self.hessians = 0
        self.distances: list[float] = []  # Since the last Hessian.
        self.gap = math.inf  # How many times too long the step still is.

    def first_detail(self, guide: Curvature | None) -> Detail:
        if guide is not None and not self.is_reading:
            return Detail.SLOPE
        return Detail.EXACT if self.cost <= 1 else Detail.ROUGH

    def arrives(self, here: Point, step: Floats, fall: float) -> bool:
        """Record a step, and say whether it is the last."""
        goal, problem = self.goal, self.objective.problem
        distance, noise = math.sqrt(fall / max(here.loss, 1e-300)), problem.noise
        gap = distance / max(goal.distance, 10 * noise)
        if gap <= 1 or self.objective.hessian_cost > 1:  # Otherwise the plan is the same whatever the reach.
            # If the step gains nothing and still has some reach, that is rounding in a flat direction.
            allowed = max(goal.reach, 1e4 * noise, 1e-3 * (fall < _NO_FALL))
            gap = max(gap, problem.reach(here.parameters, step) / allowed)
        self.steps, self.gap = self.steps + 1, gap if math.isfinite(gap) else 1e300
        self.distances.append(distance)
        return gap <= 1 and (not goal.exact or (here.curvature is not None and here.curvature.exact))

    @property
    def is_spent(self) -> bool:
        return self.hessians >= self.goal.hessians or self.steps >= _MOST_STEPS

    def count_hessian(self) -> None:
        self.hessians, self.distances = self.hessians + 1, []

    def next_detail(self) -> Detail:
        if self.cost <= 1 or self.gap <= 1:
            return Detail.EXACT
        # Each step shrinks the distance by a steady rate, about the curvature's relative error. Until that
        # has been seen, take it to be the distance: both a sample's Hessian and a stale one are that far out.
        *before, distance = self.distances[-4:]
        rate = (distance / max(before[0], 1e-300)) ** (1 / len(before)) if before else distance
        gap = self.gap * rate
        if self.goal.exact and gap <= 0.7:
            return Detail.EXACT
        # A new Hessian would be out by as much as the step after it, or by float32's error.
        fresh_rate = min(max(distance * rate, 1e-4), 0.3)
        saved = _passes(gap, rate) - _passes(gap, fresh_rate)
        return Detail.ROUGH if saved > self.cost - 1 and len(self.distances) > self.cost / 4 else Detail.SLOPE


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
        if rise < -1e-4 * length * fall or (
            rise <= (1e-12 + 100 * objective.problem.noise) * here.loss
            and (fall < _NO_FALL or abs(float(there.gradient.dot(step))) <= 0.9 * fall)
        ):
            if attempt and detail != Detail.SLOPE:
                there = yield from objective.at(there.parameters, detail)
            return there
        # The lowest point of the parabola through what is known, within limits.
        share = length * fall / (2 * (rise + length * fall)) if 0 < rise < math.inf else 0.5
        length *= min(max(share, 0.1), 0.5)
    return None
