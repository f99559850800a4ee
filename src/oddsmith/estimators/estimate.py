"""From rows to an estimate: maximum likelihood where it exists, and something finite where it doesn't."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.threads import own_threads
from oddsmith.base.words import listed, option
from oddsmith.engine.engine import Engine
from oddsmith.estimators import rare_levels
from oddsmith.estimators.firth import FirthObjective, highest_peak
from oddsmith.estimators.penalised import Trial, fit_penalised
from oddsmith.estimators.rare_levels import Shrunk
from oddsmith.family.family import Family
from oddsmith.solve.curvature import Factored
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.penalised.penalties import ElasticNet, Ridge
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation import detect as proofs
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.separation.limit import far_along, find_limit, finite_point, is_mostly_unbounded
from oddsmith.solve.starting import curved_step, draw_sample, head_start

Penalty = ElasticNet | Literal["firth"] | None

MOST_UNPENALISED = 10_000
# Above this many parameters a Hessian is dear, so a pass to look for separating columns comes first.
_MANY_PARAMETERS = 400
# Hessians between looks for separation. Most fits need fewer than the first.
_PATIENCE = (9, 12, 20, 40)
# Up to this many rows, a separated table gains by Firth's correction of every term's bias.
SMALL_TABLE = 300
# A limit takes tens of Hessians, so a table with more coefficients than this counts as wide.
MOST_IN_LIMIT = 2000


@dataclass(frozen=True)
class Fit:
    """`value` is the objective at the `parameters`, and `loss` the negative log-likelihood there.

    A penalised estimate has no `information`. Firth's has a `correction`, which predictions add to the logit.

    Where only some rows are separated, the objective falls for ever along the (parameters, count)
    `directions`. `value` is then what it approaches, and tests come from the `limit`, which is an estimate
    far out along them. The `parameters` differ from the limit's only along the directions.
    """

    method: str
    objective: Objective
    parameters: Floats
    value: float
    loss: float
    information: Factored | None = None
    separation: Separation | None = None
    correction: float = 0.0
    penalty: ElasticNet | None = None
    trials: tuple[Trial, ...] = ()
    limit: "Fit | None" = None
    directions: Floats | None = None
    shrunk: tuple[Shrunk, ...] = ()

    @property
    def problem(self) -> Problem:
        return self.objective.problem


def threads_for(engine: Engine) -> AbstractContextManager[None]:
    """`own_threads`, unless the rows are so few that neither we nor BLAS would use more than one."""
    return nullcontext() if engine.rows * engine.design.encoding.width < 2**14 else own_threads()


def estimate(engine: Engine, family: Family, penalty: Penalty) -> Fit:
    announce("Fitting")
    with threads_for(engine):
        if isinstance(penalty, ElasticNet) and penalty.strength != 0:
            return _penalised(engine, family, penalty)
        encoding = engine.design.encoding
        candidates = encoding.spans > 0
        candidates[0] = encoding.intercept
        problem = Problem(engine, family, candidates)
        if penalty == "firth":
            return _firth(*_with_rank(problem))

        separation = proofs.by_levels(problem)
        if separation is None and family.size > _MANY_PARAMETERS:
            separation = proofs.by_single_columns(problem)
        if separation is not None:
            return _despite_separation(problem, separation)
        return _maximise_likelihood(*_with_rank(problem))


def _with_rank(problem: Problem) -> tuple[Problem, Engine | None]:
    """The problem without its aliased columns, and a sample of its rows if they are many."""
    if (size := problem.free_count) > MOST_UNPENALISED:
        raise LimitError(
            f"The model has {size:,} coefficients, and without a penalty the limit is {MOST_UNPENALISED:,}. "
            f"Use {option('penalty', 'ridge')}, or fewer columns."
        )
    sample = draw_sample(problem.engine)
    rank = problem.rank or find_rank(problem.engine, problem.kept, sample)
    return replace(problem, kept=rank.kept, rank=rank), sample


def _exact_goal(problem: Problem, hessians: int) -> Goal:
    """Standard errors come from the point before the last step, and this leaves them right to about 1e-8."""
    distance = 2e-9 * min(problem.family.size, 200)
    if problem.is_slow_to_read:
        # Every pass brings a Hessian, so the last step shrinks quadratically and more digits are cheap.
        distance /= 8
    return Goal(distance, reach=1e-7, exact=True, hessians=hessians)


def _maximise_likelihood(problem: Problem, sample: Engine | None) -> Fit:
    """Convergence proves that the estimate exists, so only a fit that drags on is searched for separation."""
    objective = Objective(problem)
    start, guide = head_start(objective, sample)
    if problem.is_slow_to_read and sample is not None:
        start = curved_step(objective, sample, start)
    for hessians in _PATIENCE:
        goal = _exact_goal(problem, hessians)
        solution = problem.run(minimise(objective, start, goal, guide))
        if solution.converged:
            break
        if separation := proofs.by_single_columns(problem) or proofs.by_trend(problem, solution):
            return _despite_separation(problem, separation, solution.parameters)
        if solution.flat:
            break
        start, guide = solution.parameters, None
    if not solution.converged:
        if separation := proofs.by_search(problem, problem.free):
            return _despite_separation(problem, separation, solution.parameters)
        # The estimate exists, but some of it rests on rows so surely classified that it can't be pinned down.
        loose = Goal(goal.distance, math.inf, exact=True)
        solution = _converged(problem, problem.run(minimise(objective, solution.parameters, loose)))
    assert isinstance(solution.curvature, Factored)
    return Fit("mle", objective, solution.parameters, solution.value, solution.value, solution.curvature)


def _despite_separation(problem: Problem, separation: Separation, start: Floats | None = None) -> Fit:
    """The limit of maximum likelihood. A small, wide or wholly separated table gets Firth's method or ridge.

    `start` is where a plain fit had got to.
    """
    totals = problem.engine.totals
    shrunk = rare_levels.factors_to_shrink(problem.engine.design.encoding, separation)
    # Firth's method needs enough of the rarer label for each coefficient; beyond that it predicts badly.
    most_for_firth = max(10, totals.min() / 5) if problem.family.kind == "binary" and not shrunk else 0
    most = max(_most_in_limit(totals), most_for_firth)
    plain = replace(problem, kept=problem.kept & ~rare_levels.shrunk_columns(shrunk, len(problem.kept)))
    sample = None
    # Finding the rank can only help if the count is near the limit.
    if plain.free_count <= min(most + 200, MOST_UNPENALISED):
        plain, sample = _with_rank(plain)
    is_wide = plain.free_count > min(most, MOST_UNPENALISED) or (
        shrunk and problem.free_count > MOST_IN_LIMIT
    )
    suits_firth = not is_wide and plain.free_count <= most_for_firth
    if is_wide:
        separation = replace(separation, extent="wide")
    elif not (suits_firth and totals.sum() <= SMALL_TABLE):
        if found := _in_limit(plain, sample, separation, shrunk, start):
            return replace(found, separation=separation)
        separation = replace(separation, extent="whole")
    found = _firth(plain, sample) if suits_firth else _penalised(problem.engine, problem.family, Ridge())
    return replace(found, separation=separation)


def _most_in_limit(totals: Floats) -> float:
    """One coefficient for each row outside the commonest label, or two if each still has ten rows in all."""
    rarer = totals.sum() - totals.max()
    return float(min(max(rarer, min(2 * rarer, totals.sum() / 10)), MOST_IN_LIMIT))


def _in_limit(
    problem: Problem,
    sample: Engine | None,
    separation: Separation,
    shrunk: tuple[Shrunk, ...],
    start: Floats | None,
) -> Fit | None:
    """None if the table is wholly separated, or nearly. The `problem` lacks the columns to be `shrunk`."""
    if separation.deciding_factors(problem.engine.totals.sum()):
        return None
    announce("Fitting the rows that aren't separated")
    objective, guide = Objective(problem), None
    if shrunk:
        problem = replace(problem, kept=problem.kept | rare_levels.shrunk_columns(shrunk, len(problem.kept)))
        shrunk, start = rare_levels.choose_variances(problem, shrunk)
        objective = Objective(problem, prior=rare_levels.level_prior(problem, shrunk))
    elif start is None:
        start, guide = head_start(objective, sample)
    names = {factor.name for factor in shrunk}
    levels = [level for level in separation.levels if level.factor not in names]
    start = far_along(problem, start, levels)
    limit = find_limit(objective, start, _exact_goal(problem, _PATIENCE[0]), guide)
    if limit is None or is_mostly_unbounded(limit) or (finite := finite_point(limit)) is None:
        return None
    far, (parameters, information) = limit.solution, finite
    assert isinstance(far.curvature, Factored)
    shrunk = tuple(rare_levels.with_charge(objective, factor, far.curvature) for factor in shrunk)
    far_loss = problem.loss(far.parameters) if shrunk else far.value
    return Fit(
        "mle",
        objective,
        parameters,
        far.value,
        problem.loss(parameters),
        information,
        limit=Fit("mle", limit.objective, far.parameters, far.value, far_loss, far.curvature),
        directions=limit.directions,
        shrunk=shrunk,
    )


def _firth(problem: Problem, sample: Engine | None) -> Fit:
    if problem.family.kind != "binary":
        raise FitError(f"Firth's method needs two labels. With more, use {option('penalty', 'ridge')}.")
    announce("Fitting by Firth's method")
    objective = FirthObjective(problem)
    start, _ = head_start(Objective(problem), sample)
    if sample is not None:
        # Firth's passes are dear, so cheap ones go most of the way, with a mild ridge to keep them finite.
        mild = Objective(problem, 0.1 * (problem.weakest * problem.engine.design.scales) ** 2)
        start = problem.run(minimise(mild, start, Goal(1e-4, 0.3, hessians=12))).parameters
    goal = Goal(1e-10, 1e-8) if sample is None else Goal(1e-7, 1e-6)
    solution = _converged(problem, problem.run(highest_peak(objective, start, goal)))
    loss, _, information = problem.run(objective.expand(solution.parameters, Detail.EXACT))
    correction = _intercept_correction(problem, solution.parameters) if problem.kept[0] else 0.0
    return Fit("firth", objective, solution.parameters, solution.value, loss, information, None, correction)


def _intercept_correction(problem: Problem, parameters: Floats) -> float:
    """Firth's estimates lean towards one half. This shift makes the predicted events total the observed."""
    intercept_only = replace(problem, kept=np.arange(len(parameters)) == 0)
    assert problem.rank is not None
    intercept_only = replace(intercept_only, rank=replace(problem.rank, rotation=None))
    guide = Factored(np.diag(intercept_only.kept / np.sqrt(problem.engine.totals.min())))
    solution = problem.run(minimise(Objective(intercept_only), parameters, Goal(1e-10, 1e-9), guide))
    return float(_converged(problem, solution).parameters[0] - parameters[0])


def _penalised(engine: Engine, family: Family, penalty: ElasticNet) -> Fit:
    fit = fit_penalised(engine, family, penalty)
    loss = fit.objective.problem.loss(fit.parameters)
    return Fit(
        penalty.method,
        fit.objective,
        fit.parameters,
        loss + fit.charge,
        loss,
        penalty=fit.penalty,
        trials=fit.trials,
    )


def _converged(problem: Problem, solution: Solution) -> Solution:
    if not solution.converged:
        raise unsettled(problem, solution)
    return solution


def unsettled(problem: Problem, solution: Solution) -> FitError:
    design = problem.engine.design
    moves = np.abs(solution.step[problem.family.layout]).max(axis=0) * design.encoding.spans
    names = design.encoding.effects_of(np.flatnonzero(~(moves < 0.1 * moves.max()))) or ["the intercept"]
    return FitError(
        f"The fit didn't converge: the estimates for {listed(names)} were still moving, because the "
        "likelihood is flat there to within rounding. Look for extreme values or near copies among those "
        f"columns, or use a stronger penalty, such as {option('penalty', 'ridge')}."
    )
