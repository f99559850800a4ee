"""A head start for tall problems: the fit and the Hessian of a sample."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.engine.base import Engine
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Detail, Objective

_FEWEST_ROWS = 20_000
_ROWS_PER_COLUMN = 100


def draw_sample(engine: Engine) -> Engine | None:
    """A sample worth fitting first, unless the rows are few."""
    rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * engine.design.encoding.width, min(engine.rows // 20, 400_000))
    return engine.sample(rows) if engine.rows >= 3 * rows else None


def head_start(
    objective: Objective, sample: Engine | None, guide: Curvature | None = None
) -> tuple[Floats, Curvature | None]:
    """A point to start from and a curvature to steer by. `guide` is the curvature of the null model."""
    problem = objective.problem
    if sample is None:
        return problem.null_point, guide
    # A trace of ridge, less than one sampled row's worth, stands in for the rare levels that were missed
    # and keeps a separated sample finite. Nearly dependent columns have too little curvature to bear it.
    strength = 0.05 * sample.totals.min() / min(sample.rows / len(sample.totals), sample.totals.min())
    prior = strength * problem.noise**-2 * 1e-30 * sample.design.scales**2
    prior[0] = 0
    ridge = problem.per_parameter(prior) + (0 if objective.ridge is None else objective.ridge)
    small = Objective(replace(problem, engine=sample), ridge)
    # There is no use in getting closer than the sample's own noise.
    goal = Goal(distance=math.sqrt(np.count_nonzero(problem.free) / sample.rows), reach=math.inf, hessians=12)
    solution = small.problem.run(minimise(small, problem.null_point, goal, guide))
    return solution.parameters, small.problem.run(small.at(solution.parameters, Detail.ROUGH)).curvature
