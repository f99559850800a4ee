"""The search for a maximum of the plain likelihood, which ends there or with a proof that there is none."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.errors import FitError, LimitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed, option
from oddsmith.engine.engine import Engine
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation import detect
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.starting import Start, curved_step, draw_sample, starting_values

MOST_UNPENALISED = 10_000
# Hessians between looks for separation. Most fits need fewer than the first.
_HESSIANS_PER_ROUND = (9, 12, 20, 40)


class FullRank(Struct, frozen=True):
    """A problem without its aliased columns, and a sample of its rows if they are many."""

    problem: Problem
    sample: Engine | None


class LikelihoodSearch(Struct, frozen=True):
    """The `solution` is the maximum, unless there is `separation`. It is then where the search had got to."""

    objective: Objective
    solution: Solution
    separation: Separation | None = None


def drop_aliased(problem: Problem) -> FullRank:
    """Leave out each column that is a combination of earlier ones."""
    if problem.free_count > MOST_UNPENALISED:
        raise LimitError(
            f"The model has {problem.free_count:,} coefficients, and without a penalty the limit is "
            f"{MOST_UNPENALISED:,}. Use {option('penalty', 'ridge')}, or fewer columns."
        )
    sample = draw_sample(problem.engine)
    rank = problem.rank or find_rank(problem.engine, problem.kept, sample)
    return FullRank(replace(problem, kept=rank.kept, rank=rank), sample)


def maximise_likelihood(full_rank: FullRank) -> LikelihoodSearch:
    """Newton's method, in rounds. Usually the first converges, which shows that a maximum exists.

    The rest is for a slow search: it looks for separation, by cheap tests first and a linear program last.
    """
    problem = full_rank.problem
    objective = Objective(problem)
    start = starting_values(objective, full_rank.sample)
    if problem.strategy.is_slow_to_read and full_rank.sample is not None:
        start = replace(start, parameters=curved_step(objective, full_rank.sample, start.parameters))

    for hessians in _HESSIANS_PER_ROUND:
        goal = replace(exact_goal(problem), hessians=hessians)
        solution = problem.run(minimise(objective, start.parameters, goal, start.guide))
        if solution.converged:
            return LikelihoodSearch(objective, solution)
        if separation := detect.by_single_columns(problem) or detect.by_trend(problem, solution):
            return LikelihoodSearch(objective, solution, separation)
        if solution.flat:
            break
        start = Start(solution.parameters)

    if separation := detect.by_linear_program(problem, problem.free):
        return LikelihoodSearch(objective, solution, separation)
    # The estimate exists, but some of it rests on rows so surely classified that it can't be pinned down.
    any_reach = Goal(goal.distance, reach=math.inf, exact=True)
    solution = problem.run(minimise(objective, solution.parameters, any_reach))
    if solution.flat and not (solution.converged or problem.family.link.is_logit):
        # A thin tail soon leaves those rows no curvature at all, so they are separated to within rounding.
        return LikelihoodSearch(objective, solution, Separation(terms=_moving_terms(problem, solution)))
    check_converged(problem, solution)
    return LikelihoodSearch(objective, solution)


def exact_goal(problem: Problem) -> Goal:
    """Standard errors come from the point before the last step, and this leaves them right to about 1e-8."""
    distance = 2e-9 * min(problem.family.size, 200)
    if problem.strategy.is_slow_to_read:
        # Every pass brings a Hessian, so the last step shrinks quadratically and more digits are cheap.
        distance /= 8
    return Goal(distance, reach=1e-7, exact=True, hessians=_HESSIANS_PER_ROUND[0])


def check_converged(problem: Problem, solution: Solution) -> None:
    """Raise a `FitError` that names the terms which were still moving, unless the search converged."""
    if solution.converged:
        return
    names = _moving_terms(problem, solution) or ["the intercept"]
    raise FitError(
        f"The fit didn't converge: the estimates for {listed(names)} were still moving, because the "
        "likelihood is flat there to within rounding. Look for extreme values or near copies among those "
        f"columns, or use a stronger penalty, such as {option('penalty', 'ridge')}."
    )


def _moving_terms(problem: Problem, solution: Solution) -> tuple[str, ...]:
    """The terms that the last step moved most."""
    encoding = problem.engine.design.encoding
    moves = np.abs(solution.step[problem.family.layout]).max(axis=0) * encoding.spans
    is_still = moves < 0.1 * moves.max()
    return tuple(encoding.effects_of(np.flatnonzero(~is_still)))
