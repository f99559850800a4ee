"""Proximal Newton for the lasso and elastic net.

A step minimises the penalty plus a quadratic model of the loss, over a working set: the parameters that
aren't zero, and those whose gradients press hardest against the penalty. One pass then gives the gradient in
every parameter, which both corrects the model's error and shows whether any outside the set should enter.
Like fits (nearby strengths, or folds) advance together, and share each pass and each Hessian.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.penalised.partial_hessian import hessian_among
from oddsmith.solve.penalised.quadratic import DegenerateError, Quadratic
from oddsmith.solve.problem import Problem

_MOST_PASSES = 2000
# Parameters whose gradients reach this share of their penalty are likely to enter.
_NEAR = 0.9
# With about as many slopes in use as rows, signs settle one by one. In a large set that is so dear that
# the search without a Hessian is quicker.
_MANY_MEMBERS, _MOST_SOLVES = 700, 40
_DAMPING = {np.float32: 2e-6, np.float64: 1e-11}


@dataclass
class Fit:
    """One search, for the least of `objective` plus `lasso` times each parameter's size.

    `share` is the part of the rows' weight that its fold has. `distance` is as in `Goal`, for the last step.
    """

    objective: Objective
    lasso: Floats
    parameters: Floats
    share: float = 1.0
    settled: bool = False
    distance: float = math.inf
    rate: float = 0.0
    length: float = 1.0
    here: Point = field(init=False)

    def value(self, point: Point) -> float:
        return point.value + float(self.lasso @ np.abs(point.parameters))


class WorkingSet(NamedTuple):
    """`members` are the parameters of the `quadratic`, which models the objective on all rows.

    A gradient `outside` may exceed its penalty by the share `slack`, as those of members' near copies will.
    """

    members: Integers
    outside: Flags
    quadratic: Quadratic
    dtype: Any
    number: int
    slack: float


def proximal_newton(problem: Problem, fits: list[Fit], tolerance: float) -> None:
    """Move each fit to its minimum and mark it settled, unless a whole Hessian stops paying its way."""
    starts = problem.run_together([fit.objective.at(fit.parameters, Detail.SLOPE) for fit in fits])
    for fit, start in zip(fits, starts, strict=True):
        fit.here = start
    working, age = None, 0
    for _ in range(_MOST_PASSES):
        if working is None or (age and _is_stale(problem, working, fits, age)):
            working, age = _choose_working_set(problem, fits, working, tolerance), 0
            if working is None:
                return
        try:
            targets = [_propose(fit, working, tolerance) for fit in fits]
        except DegenerateError:
            return
        moving = [(fit, target) for fit, target in zip(fits, targets, strict=True) if not fit.settled]
        if not moving:
            return
        age += _advance(problem, moving) or len(fits) > 1
        fits = [fit for fit, _ in moving]


def _is_stale(problem: Problem, working: WorkingSet, fits: list[Fit], age: int) -> bool:
    """Whether a new Hessian is needed, or would cost less than the passes that it saves."""
    if problem.hessian_cost <= 1 or any(_wants_more(fit, working) for fit in fits):
        return True
    if min(fit.distance for fit in fits) > 0.1:
        return True
    cost = problem.hessian_cost * (len(working.members) / problem.family.size) ** 2
    return age >= 2 + min(cost / len(fits), 10) and any(fit.rate > 0.3 or fit.length < 1 for fit in fits)


def _wants_more(fit: Fit, working: WorkingSet) -> bool:
    return bool(np.any(np.abs(fit.here.gradient) > fit.lasso * (1 + working.slack), where=working.outside))


def _choose_working_set(
    problem: Problem, fits: list[Fit], last: WorkingSet | None, tolerance: float
) -> WorkingSet | None:
    """The Hessian is at the middle fit. On all rows it suits every fold; if the search drags on, it is the
    middle fit's own, so that one at least takes true Newton steps."""
    focus, chosen = fits[len(fits) // 2], _candidates(problem, fits)
    members, ridge = np.flatnonzero(chosen), focus.objective.ridge
    assert ridge is not None
    number = 0 if last is None else last.number + 1
    fold, share = (focus.objective.fold, focus.share) if number > 2 or len(fits) == 1 else (None, 1.0)
    rough = problem.hessian_cost > 1 and problem.fits_float32 and (last is None or last.dtype is np.float32)
    has_way_out = problem.anchors is not None and len(members) > _MANY_MEMBERS
    most_solves = _MOST_SOLVES if has_way_out else math.inf
    for dtype in (np.float32, np.float64) if rough else (np.float64,):
        hessian = hessian_among(problem, members, focus.parameters, fold, dtype)
        if hessian is None:
            return None
        hessian /= share
        hessian[np.diag_indices_from(hessian)] += ridge[members] / focus.share
        base = (focus.parameters[members] != 0) | (focus.lasso[members] == 0)
        quadratic = Quadratic(hessian, base, _DAMPING[dtype], most_solves)
        if quadratic.inflation < 2e4:
            break
    return WorkingSet(members, problem.free & ~chosen, quadratic, dtype, number, tolerance / 10)


def _candidates(problem: Problem, fits: list[Fit]) -> Flags:
    """The parameters in use, and at most about half as many again of those nearest to entering."""
    chosen: Flags = problem.free & np.any([(fit.parameters != 0) | (fit.lasso == 0) for fit in fits], axis=0)
    others = np.flatnonzero(problem.free & ~chosen)
    pressure = np.max([np.abs(fit.here.gradient[others]) / fit.lasso[others] for fit in fits], axis=0)
    near = np.flatnonzero(pressure > _NEAR)
    room = 100 + np.count_nonzero(chosen) // 2
    chosen[others[near[np.argsort(-pressure[near], kind="stable")[:room]]]] = True
    return chosen


def _propose(fit: Fit, working: WorkingSet, tolerance: float) -> Floats:
    """Where the model's minimum lies. A fit that is near enough moves there and settles."""
    members, target = working.members, fit.parameters.copy()
    target[members], bend = working.quadratic.lowest(
        target[members], fit.here.gradient[members] / fit.share, fit.lasso[members] / fit.share
    )
    distance = math.sqrt(bend * fit.share / max(fit.value(fit.here), 1e-300))
    # Steps shrink at about a constant rate, so those after this one add up to a geometric series.
    fit.rate = distance / max(fit.distance, 1e-300)
    trusted = min(max(fit.rate, 0.2), 0.9) if fit.distance < math.inf else 0.5
    fit.distance = distance
    is_rounding = distance <= 1e-7 and fit.rate >= 1
    if (is_rounding or distance * trusted / (1 - trusted) <= tolerance) and not _wants_more(fit, working):
        fit.parameters, fit.settled = target, True
    return target


def _advance(problem: Problem, moving: list[tuple[Fit, Floats]]) -> bool:
    """Try every fit's step in one pass, and say if any moved. One that goes uphill is shortened."""
    trials = [fit.parameters + fit.length * (target - fit.parameters) for fit, target in moving]
    tasks = [fit.objective.at(trial, Detail.SLOPE) for (fit, _), trial in zip(moving, trials, strict=True)]
    for (fit, _), there in zip(moving, problem.run_together(tasks), strict=True):
        before = fit.value(fit.here)
        if fit.value(there) <= before * (1 + 1e-13 - 1e-4 * fit.length * min(fit.distance, 1) ** 2):
            fit.parameters, fit.here, fit.length = there.parameters, there, 1.0 if fit.length > 0.1 else 0.3
        else:
            fit.length *= 0.3
    return any(fit.parameters is trial for (fit, _), trial in zip(moving, trials, strict=True))
