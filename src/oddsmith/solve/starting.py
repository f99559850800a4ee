"""A head start for tall problems: the fit of a small sample, and a Newton step on a larger one."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.engine.base import Engine
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Detail, Objective

_FEWEST_ROWS = 20_000
_ROWS_PER_COLUMN = 50
# A sample's Hessian is out by about the root of this times parameters over rows.
_SAMPLING_NOISE = 1.6


def draw_sample(engine: Engine) -> Engine | None:
    """A sample worth fitting first, unless the rows are few."""
    rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * engine.design.encoding.width)
    return engine.sample(rows) if engine.rows >= 3 * rows else None


def head_start(
    objective: Objective, sample: Engine | None, guide: Curvature | None = None
) -> tuple[Floats, Curvature | None]:
    """A point to start from and a curvature to steer by. `guide` is the curvature of the null model."""
    problem = objective.problem
    if sample is None:
        return problem.null_point, guide
    small, size = _on_sample(objective, sample), np.count_nonzero(problem.free)
    # The step that ends the search is taken too, and leaves less than the sample's own noise.
    goal = Goal(distance=min(2 * math.sqrt(size / sample.rows), 0.15), reach=math.inf, hessians=12)
    start = small.problem.run(minimise(small, problem.null_point, goal, guide)).parameters
    rows = _steering_rows(objective, size)
    large = _on_sample(objective, problem.engine.sample(rows)) if rows > 1.5 * sample.rows else small
    point = large.problem.run(large.at(start, Detail.ROUGH))
    assert point.curvature is not None
    step = -point.curvature.solve(point.gradient)
    # There is no line search here, so a step that a rare level has made wild is left to the full fit.
    return start + step if problem.reach(start, step) < 3 else start, point.curvature


def _steering_rows(objective: Objective, size: int) -> int:
    """Each pass over all rows shrinks the error by the sample's noise: weigh more rows against more passes."""
    total, cost = objective.problem.engine.rows, objective.hessian_cost + 1
    options = {passes: _SAMPLING_NOISE * size * 1e-7 ** (-2 / (passes + 1)) for passes in range(2, 10)}
    best = min(options, key=lambda passes: passes + cost * options[passes] / total)
    return int(min(options[best], total / 3))


def _on_sample(objective: Objective, sample: Engine) -> Objective:
    """A trace of ridge, less than one sampled row's worth, stands in for the rare levels that were missed
    and keeps a separated sample finite. Nearly dependent columns have too little curvature to bear it."""
    problem, rarest = objective.problem, sample.totals.min()
    row_weight = max(rarest * len(sample.totals) / sample.rows, 1)
    prior = 0.05 * row_weight * (problem.weakest * problem.engine.design.scales) ** 2
    prior[0] = 0
    ridge = problem.per_parameter(prior) + (0 if objective.ridge is None else objective.ridge)
    return Objective(replace(problem, engine=sample), ridge)
