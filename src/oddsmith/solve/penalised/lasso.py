"""Proximal Newton for the lasso and elastic net.

A step minimises the penalty plus a quadratic model of the loss, over a working set: the parameters that
aren't zero, and those whose gradients press hardest against the penalty. One pass then gives the gradient in
every parameter, which both corrects the model's error and shows whether any outside the set should enter.
Like searches (nearby strengths, or folds) advance together, and share each pass and each Hessian.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.solve.objective import Objective, Point
from oddsmith.solve.penalised.partial_hessian import hessian_among
from oddsmith.solve.penalised.quadratic import DegenerateError, Quadratic
from oddsmith.solve.problem import Problem
from oddsmith.solve.strategy import Detail

_MOST_PASSES = 2000
# Parameters whose gradients reach this share of their penalty are likely to enter.
_NEAR = 0.9
# With about as many slopes in use as rows, signs settle one by one. In a large set that is so dear that
# the search without a Hessian is quicker.
_MANY_MEMBERS = 700
_MOST_SOLVES = 40
_DAMPING = {np.float32: 2e-6, np.float64: 1e-11}
# Above this variance inflation, float32's rounding of the Hessian would spoil the steps.
_MOST_INFLATION = 2e4


@dataclass
class PenalisedSearch:
    """One search, for the least of `objective` plus `lasso` times each parameter's size.

    Attributes:
        share: the part of the rows' weight that its fold has.
        distance: of its last step, as in `Goal`.
        rate: that distance over the one before.
        length: the share of its next step that it will try.
        here: the smooth objective at its `parameters`.
    """

    objective: Objective
    lasso: Floats
    parameters: Floats
    share: float = 1.0
    converged: bool = False
    distance: float = math.inf
    rate: float = 0.0
    length: float = 1.0
    here: Point = field(init=False)

    @cached_property
    def has_lasso(self) -> bool:
        """Whether any parameter's size is penalised."""
        return bool(self.lasso.any())

    def value(self, point: Point) -> float:
        """The whole objective, with the lasso's term."""
        if not self.has_lasso:
            return point.value
        return point.value + float(self.lasso @ np.abs(point.parameters))

    def move_to(self, point: Point) -> None:
        """Take a step."""
        self.parameters = point.parameters
        self.here = point


class _WorkingSet(Struct, frozen=True):
    """`members` are the parameters of the `quadratic`, which models the objective on all rows.

    A gradient `outside` may exceed its penalty by the share `slack`, as those of members' near copies will.
    `number` counts the sets before this one.
    """

    members: Integers
    outside: Flags
    quadratic: Quadratic
    dtype: Any
    number: int
    slack: float

    def is_too_small_for(self, search: PenalisedSearch) -> bool:
        """Whether a parameter outside should enter."""
        exceeds = np.abs(search.here.gradient) > search.lasso * (1 + self.slack)
        return bool(np.any(exceeds, where=self.outside))


def proximal_newton(problem: Problem, searches: list[PenalisedSearch], tolerance: float) -> None:
    """Move each search to its minimum and mark it converged, unless a whole Hessian stops paying its way."""
    starts = problem.run_together([each.objective.at(each.parameters, Detail.GRADIENT) for each in searches])
    for search, start in zip(searches, starts, strict=True):
        search.move_to(start)
    working = None
    age = 0
    for _ in range(_MOST_PASSES):
        if working is None or (age and _is_stale(problem, working, searches, age)):
            working = _choose_working_set(problem, searches, working, tolerance)
            age = 0
            if working is None:
                return
        try:
            targets = [_propose(search, working, tolerance) for search in searches]
        except DegenerateError:
            return
        moving = [
            (each, target) for each, target in zip(searches, targets, strict=True) if not each.converged
        ]
        if not moving:
            return
        if _advance(problem, moving) or len(searches) > 1:
            age += 1
        searches = [search for search, _ in moving]


def _is_stale(problem: Problem, working: _WorkingSet, searches: list[PenalisedSearch], age: int) -> bool:
    """Whether a new Hessian is needed, or would cost less than the passes that it saves."""
    strategy = problem.strategy
    if strategy.hessians_are_cheap or any(working.is_too_small_for(search) for search in searches):
        return True
    if min(search.distance for search in searches) > 0.1:
        return True
    lifetime = strategy.working_set_lifetime(len(working.members) / problem.family.size, len(searches))
    return age >= lifetime and any(search.rate > 0.3 or search.length < 1 for search in searches)


def _choose_working_set(
    problem: Problem, searches: list[PenalisedSearch], last: _WorkingSet | None, tolerance: float
) -> _WorkingSet | None:
    """The next set, with its Hessian at the middle search's parameters. None if the set is too large."""
    strategy = problem.strategy
    middle = searches[len(searches) // 2]
    assert middle.objective.ridge is not None
    is_member = _candidates(problem, searches)
    members = np.flatnonzero(is_member)
    number = 0 if last is None else last.number + 1

    # On all rows the Hessian suits every fold. If the searches drag on it is the middle one's own, so that
    # one at least takes true Newton steps.
    fold = None
    share = 1.0
    if number > 2 or len(searches) == 1:
        fold = middle.objective.fold
        share = middle.share
    float32_has_served = last is None or last.dtype is np.float32
    is_rough = not strategy.hessians_are_cheap and problem.fits_float32 and float32_has_served
    can_go_without = strategy.is_preconditioned and len(members) > _MANY_MEMBERS
    most_solves = _MOST_SOLVES if can_go_without else math.inf

    for dtype in (np.float32, np.float64) if is_rough else (np.float64,):
        hessian = hessian_among(problem, members, middle.parameters, fold, dtype)
        if hessian is None:
            return None
        hessian /= share
        hessian[np.diag_indices_from(hessian)] += middle.objective.ridge[members] / middle.share
        in_use = (middle.parameters[members] != 0) | (middle.lasso[members] == 0)
        quadratic = Quadratic(hessian, in_use, _DAMPING[dtype], most_solves)
        if quadratic.inflation < _MOST_INFLATION:
            break
    return _WorkingSet(members, problem.free & ~is_member, quadratic, dtype, number, slack=tolerance / 10)


def _candidates(problem: Problem, searches: list[PenalisedSearch]) -> Flags:
    """The parameters in use, and at most about half as many again of those nearest to entering."""
    in_use = np.any([(search.parameters != 0) | (search.lasso == 0) for search in searches], axis=0)
    chosen: Flags = problem.free & in_use
    others = np.flatnonzero(problem.free & ~chosen)
    pressure = np.max([np.abs(each.here.gradient[others]) / each.lasso[others] for each in searches], axis=0)
    near = np.flatnonzero(pressure > _NEAR)
    nearest_first = near[np.argsort(-pressure[near], kind="stable")]
    room = 100 + np.count_nonzero(chosen) // 2
    chosen[others[nearest_first[:room]]] = True
    return chosen


def _propose(search: PenalisedSearch, working: _WorkingSet, tolerance: float) -> Floats:
    """Where the quadratic model's minimum lies. A search that is near enough moves there and ends."""
    members = working.members
    target = search.parameters.copy()
    target[members], decrement = working.quadratic.minimise(
        target[members], search.here.gradient[members] / search.share, search.lasso[members] / search.share
    )
    distance = math.sqrt(decrement * search.share / max(search.value(search.here), 1e-300))
    search.rate = distance / max(search.distance, 1e-300)
    # Steps shrink at about a constant rate, so those after this one add up to a geometric series.
    ratio = min(max(search.rate, 0.2), 0.9) if search.distance < math.inf else 0.5
    remaining = distance * ratio / (1 - ratio)
    search.distance = distance
    is_rounding = distance <= 1e-7 and search.rate >= 1
    if (is_rounding or remaining <= tolerance) and not working.is_too_small_for(search):
        search.parameters = target
        search.converged = True
    return target


def _advance(problem: Problem, moving: list[tuple[PenalisedSearch, Floats]]) -> bool:
    """Try every search's step in one pass, and say if any moved. One that goes uphill is shortened."""
    tasks = [
        search.objective.at(search.parameters + search.length * (target - search.parameters), Detail.GRADIENT)
        for search, target in moving
    ]
    any_moved = False
    for (search, _), there in zip(moving, problem.run_together(tasks), strict=True):
        least_fall = 1e-4 * search.length * min(search.distance, 1) ** 2
        if search.value(there) <= search.value(search.here) * (1 + 1e-13 - least_fall):
            search.move_to(there)
            search.length = 1.0 if search.length > 0.1 else 0.3
            any_moved = True
        else:
            search.length *= 0.3
    return any_moved
