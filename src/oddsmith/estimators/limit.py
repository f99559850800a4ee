"""The fit of a table in which only some rows are separated: the limit of maximum likelihood.

`solve/separation/limit.py` has the mathematics, and `rare_levels.py` that of the shrunk factors.
"""

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.estimators import rare_levels
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.estimators.rare_levels import ShrunkFactor
from oddsmith.solve.objective import Objective
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.separation.finite_point import finite_point
from oddsmith.solve.separation.limit import find_limit, is_mostly_unbounded, start_near_limit
from oddsmith.solve.starting import Start, starting_values
from oddsmith.solve.unpenalised import FullRank, exact_goal


def fit_in_limit(
    estimator: Estimator,
    full_rank: FullRank,
    separation: Separation,
    shrunk: tuple[ShrunkFactor, ...],
    reached: Floats | None,
) -> Fit | None:
    """None if the table is wholly separated, or nearly.

    `full_rank` lacks the columns of the factors to be `shrunk`. `reached` is where a plain fit had got to.
    """
    problem = full_rank.problem
    if separation.deciding_factors(problem.engine.totals.sum()):
        return None
    announce("Fitting the rows that aren't separated")

    objective = Objective(problem)
    if shrunk:
        problem = replace(problem, kept=problem.kept | rare_levels.shrunk_columns(shrunk, len(problem.kept)))
        shrunk, parameters = rare_levels.choose_variances(problem, shrunk)
        objective = Objective(problem, prior=rare_levels.level_prior(problem, shrunk))
        start = Start(parameters)
    elif reached is not None:
        start = Start(reached)
    else:
        start = starting_values(objective, full_rank.sample)

    shrunk_names = {factor.name for factor in shrunk}
    levels = [level for level in separation.levels if level.factor not in shrunk_names]
    start = replace(start, parameters=start_near_limit(problem, start.parameters, levels))
    limit = find_limit(objective, start, exact_goal(problem))
    if limit is None or is_mostly_unbounded(limit):
        return None
    finite = finite_point(limit)
    if finite is None:
        return None

    far = limit.solution
    far_loss = problem.loss(far.parameters) if shrunk else far.value
    return Fit(
        estimator=estimator,
        objective=objective,
        parameters=finite.parameters,
        value=far.value,
        loss=problem.loss(finite.parameters),
        information=finite.information,
        separation=separation,
        directions=limit.directions,
        limit=Fit(estimator, limit.objective, far.parameters, far.value, far_loss, far.hessian),
        shrunk=tuple(rare_levels.with_laplace_term(objective, factor, far.hessian) for factor in shrunk),
    )
