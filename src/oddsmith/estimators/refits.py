"""Refits with some coefficients held at zero. All start from the full model's Hessian, and share passes."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.rare_levels import shrunk_columns
from oddsmith.solve.curvature import HeldHessian
from oddsmith.solve.firth.objective import SAME_HEIGHT, FirthObjective
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation.limit import approach, is_at_limit
from oddsmith.solve.starting import safe_start

# What a refit may leave of its objective, in all and for each row. The last step takes most of that too.
_LEFT_OVER = 1e-7
_LEFT_OVER_EACH = 1e-12


class Reduced(Struct, frozen=True):
    """A smaller model: its objective at the optimum (NaN if not found), and its count of free parameters."""

    value: float
    size: int


def whole_fit(fit: Fit) -> Reduced:
    """The model with every column, counted as its smaller models are."""
    if fit.mixed is not None:
        return Reduced(fit.value, fit.problem.free_count + fit.mixed.variance_count)
    whole = Reduced(best_value(fit), fit.problem.free_count)
    return _integrate_levels(fit, np.zeros_like(fit.problem.kept), whole)


def fit_without(
    fit: Fit, omissions: Sequence[Flags], separated: bool = False, share: float = 0.0
) -> list[Reduced]:
    """The model without each set of columns. If they may be `separated`, the fit is only a start.

    Models that will be compared only with the full one may be out by a `share` of their rise above it.
    """
    with own_threads():
        if fit.mixed is not None:
            return [Reduced(refit.loss, refit.size) for refit in fit.mixed.without(omissions, share)]
        models = fit.problem.run_together([_without(fit, omitted, separated, share) for omitted in omissions])
    return [_integrate_levels(fit, omitted, model) for omitted, model in zip(omissions, models, strict=True)]


def refit_goal(fit: Fit, separated: bool = False) -> Goal:
    """When a refit may stop. Under separation the parameters never settle, but the loss does."""
    # The distance is relative to the loss. A nearly perfect fit has hardly any, and needs no more digits.
    left_over = min(_LEFT_OVER, _LEFT_OVER_EACH * float(fit.problem.engine.totals.sum()))
    return Goal(distance=math.sqrt(left_over / fit.loss), reach=math.inf if separated else 0.03)


def _without(fit: Fit, omitted: Flags, separated: bool, share: float) -> Task[Reduced]:
    problem = fit.problem
    goal = refit_goal(fit, separated)
    if (smaller := _with_new_rank(fit, omitted)) is not None:
        objective = Objective(smaller, prior=fit.objective.prior)
        if fit.limit is None:
            solution = yield from minimise(objective, smaller.first_point, Goal(1e-7, goal.reach))
        else:
            solution = yield from approach(objective, smaller.first_point)
        return _reduced(solution, smaller.free_count)

    held = np.flatnonzero(problem.per_parameter(omitted) & problem.free)
    size = problem.free_count - len(held)
    if not len(held) and not separated:
        return Reduced(best_value(fit), size)
    if fit.limit is None:
        solution = yield from _refit(fit, held, goal, share)
    else:
        solution = yield from _refit_in_limit(fit, held, share)
    if separated and solution.value < _LEFT_OVER:
        # With every row separated the loss only dwindles, and no step is ever short beside it.
        return Reduced(solution.value, size)
    return _reduced(solution, size)


def _reduced(solution: Solution, size: int) -> Reduced:
    """A test is undefined if its refit fails, as when Firth's penalty loses its digits far away."""
    return Reduced(solution.value if solution.converged else math.nan, size)


def _with_new_rank(fit: Fit, omitted: Flags) -> Problem | None:
    """The smaller problem, if holding the omitted columns at zero wouldn't do.

    A column that was aliased with an omitted one may now take its place. And without its near copy, a column
    is nothing like what the full model's Hessian says.
    """
    if not (omitted.any() and fit.abilities.maximises_likelihood):
        return None
    problem = fit.problem
    shrunk = shrunk_columns(fit.shrunk, len(omitted))
    candidates = (problem.kept | (problem.engine.design.encoding.spans > 0)) & ~omitted & ~shrunk
    candidates[0] = problem.has_intercept
    has_near_copies = problem.rotation is not None
    if not (has_near_copies or (candidates & ~problem.kept).any()):
        return None
    rank = find_rank(problem.engine, candidates)
    if not (has_near_copies or (rank.kept & ~problem.kept).any()):
        return None
    return replace(problem, kept=rank.kept | (shrunk & ~omitted), rank=rank)


def _refit(fit: Fit, held: Integers, goal: Goal, share: float) -> Task[Solution]:
    """The best fit with these free parameters held at zero, to within this share of its rise."""
    objective = replace(fit.objective, held=held)
    guess = _quadratic_guess(fit, held)
    distance = min(math.sqrt(share * guess.wald_statistic / fit.loss), 1e-4)
    goal = replace(goal, distance=max(goal.distance, distance))
    start = guess.parameters
    if objective.pinned is None:
        start = yield from safe_start(objective, start)
    solution = yield from minimise(objective, start, goal, guess.hessian)
    if not solution.converged and objective.pinned is None:
        # A long step can put cuts out of order, or leave no information for Firth's penalty.
        solution = yield from minimise(objective, fit.problem.first_point, goal)
    if objective.is_convex:
        return solution
    to_beat = solution.value if solution.converged else solution.value + 2 * SAME_HEIGHT
    higher = yield from higher_peak(fit, objective, np.eye(len(start))[held], start, to_beat)
    return higher or solution


def _refit_in_limit(fit: Fit, held: Integers, share: float) -> Task[Solution]:
    """The same where some rows are separated, so that the smaller model may only approach its best."""
    assert fit.limit is not None
    assert fit.directions is not None
    problem = fit.problem
    # Without columns that play no part in the separation, the same rows are separated in the same way.
    if not fit.directions[held].any():
        solution = yield from _refit(fit.limit, held, refit_goal(fit.limit), share)
        if solution.converged and is_at_limit(fit.limit.objective, fit.directions, solution):
            return solution
    objective = replace(fit.objective, held=held)
    guess = _quadratic_guess(fit, held)
    # A long step can put cuts out of order, or go far wrong where the rows are all but separated.
    here = yield from objective.at(guess.parameters, Detail.GRADIENT)
    if here.value < problem.engine.totals.sum() * math.log(problem.family.labels):
        solution = yield from approach(objective, guess.parameters, guess.hessian)
        if solution.converged:
            return solution
    return (yield from approach(objective, problem.first_point))


class _QuadraticGuess(Struct, frozen=True):
    """The smaller model as it would be if the log-likelihood were quadratic."""

    parameters: Floats
    hessian: HeldHessian
    wald_statistic: float


def _quadratic_guess(fit: Fit, held: Integers) -> _QuadraticGuess:
    assert fit.information is not None, "a penalised fit has no tests"
    whitener = fit.information.whitener
    hessian = fit.information.holding(held)
    whitened = np.linalg.solve((hessian.blocked.T @ whitener[:, held]).T, -fit.parameters[held])
    parameters = fit.parameters + (hessian.blocked @ whitened) @ whitener
    parameters[held] = 0
    return _QuadraticGuess(parameters, hessian, float(whitened @ whitened))


def _integrate_levels(fit: Fit, omitted: Flags, model: Reduced) -> Reduced:
    """The levels of a shrunk factor are integrated out, which leaves it one parameter: their variance."""
    for factor in fit.shrunk:
        if not omitted[factor.columns].any():
            levels = len(factor.parameters_in(fit.problem))
            model = Reduced(model.value + factor.laplace_term, model.size - levels + 1)
    return model


# Firth's likelihood can have several peaks. For any other fit, the functions below find no more.


def other_peaks(fit: Fit) -> list[Solution]:
    """The likelihood's peaks, apart from the fit's own."""
    if not isinstance(fit.objective, FirthObjective):
        return []
    own = fit.parameters
    return [peak for peak in fit.objective.peaks if fit.problem.reach(own, peak.parameters - own) > 1e-3]


def best_value(fit: Fit) -> float:
    """What a rise is measured from. Firth's estimate may be on a peak a little below the highest."""
    return min([fit.value, *(peak.value for peak in other_peaks(fit))])


def checked_rise(fit: Fit, rise: float) -> float:
    """A fall is rounding, or else it shows that the larger model's highest peak wasn't found."""
    if rise < -SAME_HEIGHT and not fit.objective.is_convex:
        return math.nan
    return max(rise, 0.0)


def higher_peak(
    fit: Fit, objective: Objective, contrasts: Floats, point: Floats, value: float
) -> Task[Solution | None]:
    """A peak whose objective is below `value`, with the contrasts as they are at `point`, if one is found."""
    if not isinstance(fit.objective, FirthObjective) or fit.objective.multistart is None:
        return None
    best = fit.objective.multistart.search(point, contrasts)[0]
    if not best.value < value - SAME_HEIGHT:
        return None
    return (yield from minimise(objective, best.parameters, refit_goal(fit)))
