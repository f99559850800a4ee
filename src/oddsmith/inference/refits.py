"""Refits with some coefficients held. All start from the full model's Hessian, and share passes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.frozen import replace
from oddsmith.base.threads import own_threads
from oddsmith.solve.estimate import Estimate
from oddsmith.solve.firth import SAME_HEIGHT, FirthObjective
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.rank import find_rank

# What a refit may leave of its objective, before the last step takes most of that too.
_LEFT_OVER = 1e-7


class Reduced(NamedTuple):
    """A smaller model: its objective at the optimum (NaN if not found), and its count of free parameters."""

    value: float
    size: int


def refit_goal(estimate: Estimate, separated: bool = False) -> Goal:
    """Under separation the parameters never settle, but the loss does."""
    return Goal(min(math.sqrt(_LEFT_OVER / estimate.loss), 1e-6), math.inf if separated else 0.03)


def other_peaks(estimate: Estimate) -> list[Solution]:
    """Those of Firth's likelihood, apart from the estimate's own."""
    peaks = estimate.objective.peaks if isinstance(estimate.objective, FirthObjective) else []
    own = estimate.parameters
    return [peak for peak in peaks if estimate.problem.reach(own, peak.parameters - own) > 1e-3]


def best_value(estimate: Estimate) -> float:
    """What a rise is measured from. Firth's estimate may be on a peak a little below the highest."""
    return min([estimate.value, *(peak.value for peak in other_peaks(estimate))])


def checked_rise(estimate: Estimate, rise: float) -> float:
    """A fall is rounding, or else it shows that the larger model's highest peak wasn't found."""
    return math.nan if estimate.method == "firth" and rise < -SAME_HEIGHT else max(rise, 0.0)


def higher_peak(
    estimate: Estimate, objective: Objective, contrasts: Floats, point: Floats, value: float
) -> Task[Solution | None]:
    """A refit of Firth's likelihood ends on the nearest peak. This is one whose objective is below `value`,
    if the scout finds any where the contrasts are as at `point`."""
    if not isinstance(estimate.objective, FirthObjective) or estimate.objective.scout is None:
        return None
    rough, start = estimate.objective.scout.search(point, contrasts)[0]
    if not rough < value - SAME_HEIGHT:
        return None
    return (yield from minimise(objective, start, refit_goal(estimate)))


def _refit(estimate: Estimate, held: Integers, goal: Goal, share: float) -> Task[Solution]:
    """The best fit with these free parameters held at zero, to within this share of its rise."""
    information, problem = estimate.information, estimate.problem
    assert information is not None, "a penalised fit has no tests"
    objective, guide = replace(estimate.objective, held=held), information.holding(held)
    start = estimate.parameters.copy()
    # The other parameters follow the held ones as they would if the likelihood were quadratic.
    triangle = guide.blocked.T @ information.whitener[:, held]
    whitened = np.linalg.solve(triangle.T, -start[held])
    start += (guide.blocked @ whitened) @ information.whitener
    start[held] = 0
    distance = min(math.sqrt(share * (whitened @ whitened) / estimate.loss), 1e-4)
    goal = replace(goal, distance=max(goal.distance, distance))
    solution = yield from minimise(objective, start, goal, guide)
    if not solution.converged:
        # A long step can put cuts out of order, or leave no information for Firth's penalty.
        solution = yield from minimise(objective, problem.null_point, goal)
    if estimate.method != "firth":
        return solution
    value = solution.value + (0 if solution.converged else 2 * SAME_HEIGHT)
    return (yield from higher_peak(estimate, objective, np.eye(len(start))[held], start, value)) or solution


def fit_without(
    estimate: Estimate, omissions: Sequence[Flags], separated: bool = False, share: float = 0.0
) -> list[Reduced]:
    """The model without each set of columns. If they may be `separated`, the estimate is only a start.

    Fits that will be compared only with the full one may be out by a `share` of their rise above it.
    """
    with own_threads():
        return estimate.problem.run_together(
            [_without(estimate, omitted, separated, share) for omitted in omissions]
        )


def _without(estimate: Estimate, omitted: Flags, separated: bool, share: float) -> Task[Reduced]:
    problem, goal = estimate.problem, refit_goal(estimate, separated)
    spans = problem.engine.design.encoding.spans
    candidates = (problem.kept | (spans > 0)) & ~omitted
    candidates[0] = problem.kept[0]
    # Without its near copy, a column is nothing like what the full model's Hessian says.
    is_weak = problem.rotation is not None
    if omitted.any() and estimate.method == "mle" and (is_weak or (candidates & ~problem.kept).any()):
        # A column that gave way to an omitted one may now take its place.
        rank = find_rank(problem.engine, candidates)
        if is_weak or (rank.kept & ~problem.kept).any():
            smaller = replace(problem, kept=rank.kept, rank=rank)
            solution = yield from minimise(Objective(smaller), smaller.null_point, Goal(1e-7, goal.reach))
            return _reduced(solution, smaller.free_count)
    held = np.flatnonzero(problem.per_parameter(omitted) & problem.free)
    size = problem.free_count - len(held)
    if not len(held) and not separated:
        return Reduced(best_value(estimate), size)
    return _reduced((yield from _refit(estimate, held, goal, share)), size)


def _reduced(solution: Solution, size: int) -> Reduced:
    """A test is undefined if its refit fails, as when Firth's penalty loses its digits far away."""
    return Reduced(solution.value if solution.converged else math.nan, size)
