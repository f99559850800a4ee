"""Refits with some coefficients held. All start from the full model's Hessian, and share passes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.threads import own_threads
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.firth import SAME_HEIGHT, FirthObjective
from oddsmith.estimators.rare_levels import shrunk_columns
from oddsmith.solve.curvature import Held
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation.limit import approach, has_arrived

# What a refit may leave of its objective, in all and for each row. The last step takes most of that too.
_LEFT_OVER = 1e-7
_LEFT_OVER_EACH = 1e-12


class Reduced(NamedTuple):
    """A smaller model: its objective at the optimum (NaN if not found), and its count of free parameters."""

    value: float
    size: int


def refit_goal(estimate: Fit, separated: bool = False) -> Goal:
    """Under separation the parameters never settle, but the loss does."""
    # The distance is relative to the loss. A nearly perfect fit has hardly any, and needs no more digits.
    left_over = min(_LEFT_OVER, _LEFT_OVER_EACH * float(estimate.problem.engine.totals.sum()))
    return Goal(math.sqrt(left_over / estimate.loss), math.inf if separated else 0.03)


def other_peaks(estimate: Fit) -> list[Solution]:
    """Those of Firth's likelihood, apart from the estimate's own."""
    peaks = estimate.objective.peaks if isinstance(estimate.objective, FirthObjective) else []
    own = estimate.parameters
    return [peak for peak in peaks if estimate.problem.reach(own, peak.parameters - own) > 1e-3]


def best_value(estimate: Fit) -> float:
    """What a rise is measured from. Firth's estimate may be on a peak a little below the highest."""
    return min([estimate.value, *(peak.value for peak in other_peaks(estimate))])


def checked_rise(estimate: Fit, rise: float) -> float:
    """A fall is rounding, or else it shows that the larger model's highest peak wasn't found."""
    return math.nan if estimate.method == "firth" and rise < -SAME_HEIGHT else max(rise, 0.0)


def higher_peak(
    estimate: Fit, objective: Objective, contrasts: Floats, point: Floats, value: float
) -> Task[Solution | None]:
    """A refit of Firth's likelihood ends on the nearest peak. This is one whose objective is below `value`,
    if the scout finds any where the contrasts are as at `point`."""
    if not isinstance(estimate.objective, FirthObjective) or estimate.objective.scout is None:
        return None
    rough, start = estimate.objective.scout.search(point, contrasts)[0]
    if not rough < value - SAME_HEIGHT:
        return None
    return (yield from minimise(objective, start, refit_goal(estimate)))


def _refit(estimate: Fit, held: Integers, goal: Goal, share: float) -> Task[Solution]:
    """The best fit with these free parameters held at zero, to within this share of its rise."""
    information, problem = estimate.information, estimate.problem
    assert information is not None, "a penalised fit has no tests"
    objective, guide = replace(estimate.objective, held=held), information.holding(held)
    start, rise = _following(estimate, guide)
    distance = min(math.sqrt(share * rise / estimate.loss), 1e-4)
    goal = replace(goal, distance=max(goal.distance, distance))
    solution = yield from minimise(objective, start, goal, guide)
    if not solution.converged and objective.pinned is None:
        # A long step can put cuts out of order, or leave no information for Firth's penalty.
        solution = yield from minimise(objective, problem.null_point, goal)
    if estimate.method != "firth":
        return solution
    value = solution.value + (0 if solution.converged else 2 * SAME_HEIGHT)
    return (yield from higher_peak(estimate, objective, np.eye(len(start))[held], start, value)) or solution


def whole_fit(estimate: Fit) -> Reduced:
    """The model with every column, counted as its smaller models are."""
    fit = Reduced(best_value(estimate), estimate.problem.free_count)
    return _marginal(estimate, np.zeros_like(estimate.problem.kept), fit)


def _marginal(estimate: Fit, omitted: Flags, fit: Reduced) -> Reduced:
    """The levels of a shrunk factor are integrated out, which leaves it one parameter: their variance."""
    for factor in estimate.shrunk:
        if not omitted[factor.columns].any():
            levels = np.unique(estimate.problem.family.layout[:, factor.columns])
            fit = Reduced(fit.value + factor.charge, fit.size - len(levels) + 1)
    return fit


def fit_without(
    estimate: Fit, omissions: Sequence[Flags], separated: bool = False, share: float = 0.0
) -> list[Reduced]:
    """The model without each set of columns. If they may be `separated`, the estimate is only a start.

    Fits that will be compared only with the full one may be out by a `share` of their rise above it.
    """
    with own_threads():
        fits = estimate.problem.run_together(
            [_without(estimate, omitted, separated, share) for omitted in omissions]
        )
    return [_marginal(estimate, omitted, fit) for omitted, fit in zip(omissions, fits, strict=True)]


def _without(estimate: Fit, omitted: Flags, separated: bool, share: float) -> Task[Reduced]:
    problem, goal = estimate.problem, refit_goal(estimate, separated)
    if (smaller := _with_new_rank(estimate, omitted)) is not None:
        objective = Objective(smaller, prior=estimate.objective.prior)
        if estimate.limit is None:
            solution = yield from minimise(objective, smaller.null_point, Goal(1e-7, goal.reach))
        else:
            solution = yield from approach(objective, smaller.null_point)
        return _reduced(solution, smaller.free_count)
    held = np.flatnonzero(problem.per_parameter(omitted) & problem.free)
    size = problem.free_count - len(held)
    if not len(held) and not separated:
        return Reduced(best_value(estimate), size)
    if estimate.limit is None:
        return _reduced((yield from _refit(estimate, held, goal, share)), size)
    return _reduced((yield from _refit_in_limit(estimate, held, share)), size)


def _with_new_rank(estimate: Fit, omitted: Flags) -> Problem | None:
    """The smaller problem, if holding the omitted columns at zero wouldn't do."""
    problem = estimate.problem
    shrunk = shrunk_columns(estimate.shrunk, len(omitted))
    candidates = (problem.kept | (problem.engine.design.encoding.spans > 0)) & ~omitted & ~shrunk
    candidates[0] = problem.kept[0]
    # Without its near copy, a column is nothing like what the full model's Hessian says.
    is_weak = problem.rotation is not None
    if omitted.any() and estimate.method == "mle" and (is_weak or (candidates & ~problem.kept).any()):
        # A column that gave way to an omitted one may now take its place.
        rank = find_rank(problem.engine, candidates)
        if is_weak or (rank.kept & ~problem.kept).any():
            return replace(problem, kept=rank.kept | (shrunk & ~omitted), rank=rank)
    return None


def _refit_in_limit(estimate: Fit, held: Integers, share: float) -> Task[Solution]:
    """Without columns that play no part in the separation, the same rows are separated in the same way."""
    limit, directions, problem = estimate.limit, estimate.directions, estimate.problem
    assert limit is not None
    assert directions is not None
    if not directions[held].any():
        solution = yield from _refit(limit, held, refit_goal(limit), share)
        if solution.converged and has_arrived(limit.objective, directions, solution):
            return solution
    assert estimate.information is not None
    guide = estimate.information.holding(held)
    start, _ = _following(estimate, guide)
    objective = replace(estimate.objective, held=held)
    # A long step can put cuts out of order, or go far wrong where the rows are all but separated.
    here = yield from objective.at(start, Detail.SLOPE)
    if here.value < problem.engine.totals.sum() * math.log(problem.family.labels):
        solution = yield from approach(objective, start, guide)
        if solution.converged:
            return solution
    return (yield from approach(objective, problem.null_point))


def _following(estimate: Fit, guide: Held) -> tuple[Floats, float]:
    """Where the other parameters would follow the held ones to if the likelihood were quadratic, and twice
    the rise in the objective on the way."""
    whitener, held = guide.whole.whitener, guide.held
    whitened = np.linalg.solve((guide.blocked.T @ whitener[:, held]).T, -estimate.parameters[held])
    start = estimate.parameters + (guide.blocked @ whitened) @ whitener
    start[held] = 0
    return start, float(whitened @ whitened)


def _reduced(solution: Solution, size: int) -> Reduced:
    """A test is undefined if its refit fails, as when Firth's penalty loses its digits far away."""
    return Reduced(solution.value if solution.converged else math.nan, size)
