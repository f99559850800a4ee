"""A head start for tall problems: the fit of a small sample, and a Newton step on a larger one."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.engine.engine import Engine
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Curvature, Factored
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.problem import Problem

_FEWEST_ROWS = 10_000
_ROWS_PER_COLUMN = 50
# A sample's Hessian is out by about the root of this times parameters over rows.
_SAMPLING_NOISE = 2.5
_BOLDEST_START = 10


def draw_sample(engine: Engine) -> Engine | None:
    """A sample worth fitting first, unless the rows are few."""
    rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * engine.design.encoding.width)
    return engine.sample(rows) if engine.rows >= 4 * rows else None


def head_start(objective: Objective, sample: Engine | None) -> tuple[Floats, Curvature | None]:
    """A point to start from, and a curvature to steer by if one comes cheaply."""
    problem = objective.problem
    start, guide = _discriminant(problem, sample or problem.engine)
    if sample is None:
        return start, guide if objective.hessian_cost > 1 else None
    small, size = _on_sample(objective, sample), problem.free_count
    # The step that ends the search is taken too, and leaves less than the sample's own noise.
    goal = Goal(distance=min(2 * math.sqrt(size / sample.rows), 0.15), reach=math.inf, hessians=9)
    solution = small.problem.run(minimise(small, start, goal, guide))
    if not solution.converged:  # The sample is all but separated, and its fit far too sure of itself.
        return problem.null_point, None
    start, guide, rows = solution.parameters, solution.curvature, _steering_rows(objective, size)
    if rows < 1.5 * sample.rows:
        return _step(small, start, Detail.ROUGH, guide)
    large = _on_sample(objective, problem.engine.sample(rows))
    if rows > 4 * sample.rows:  # Else its Hessian would inherit the small sample's error.
        start, _ = _step(large, start, Detail.SLOPE, guide)
    return _step(large, start, Detail.ROUGH, guide)


def _step(objective: Objective, start: Floats, detail: Detail, guide: Curvature) -> tuple[Floats, Curvature]:
    """There is no line search here, so a step that a rare level has made wild is left to the full fit."""
    point = objective.problem.run(objective.at(start, detail))
    curvature = point.curvature or guide
    step = -curvature.solve(point.gradient)
    return start + step if objective.problem.reach(start, step) < 3 else start, curvature


def _discriminant(problem: Problem, engine: Engine) -> tuple[Floats, Curvature | None]:
    """Fisher's linear discriminant, from the X'X that gave the rank. For normal columns it estimates the
    same coefficients; where it would make a wild start, the null model serves."""
    if problem.rank is None or problem.family.kind != "binary" or not problem.kept[0]:
        return problem.null_point, None
    others, events = engine.totals.tolist()
    share = events / (events + others)
    whitener = problem.rank.whitener / math.sqrt(share * (1 - share))

    def score(batch: Block) -> Floats:
        residuals = batch.labels[None] - share
        return batch.matrix.transposed_times(
            residuals if batch.weights is None else residuals * batch.weights
        )

    whitened = whitener.dot(engine.reduce(score)[0])
    explained = min(float(whitened.dot(whitened)) / (events + others), 0.75)
    step = whitened.dot(whitener) / (1 - explained)
    step[0] -= explained / (1 - explained) * (1 / share - 1 / (1 - share)) / 2
    if explained > 2 * min(share, 1 - share) or problem.reach(problem.null_point, step) > _BOLDEST_START:
        return problem.null_point, Factored(whitener)
    return problem.null_point + step, Factored(whitener / math.sqrt(1 - explained))


def curved_step(objective: Objective, sample: Engine, start: Floats) -> Floats:
    """Newton's step on all rows, bent by the sample's third derivatives. It spares a streamed fit a pass."""
    point = objective.problem.run(objective.at(start, Detail.ROUGH))
    assert point.curvature is not None
    step = -point.curvature.solve(point.gradient)
    if not objective.problem.reach(start, step) < 1:
        return start
    small = _on_sample(objective, sample)
    back, here, on = small.problem.run_together(
        [small.at(start + way * step, Detail.SLOPE) for way in (-1, 0, 1)]
    )
    bend = point.curvature.solve((back.gradient + on.gradient) / 2 - here.gradient)
    return start + step - bend if np.isfinite(bend).all() else start


def _steering_rows(objective: Objective, size: int) -> int:
    """Each full pass shrinks the error by the sample's noise, so weigh more rows against more passes."""
    engine = objective.problem.engine
    # A sampled row costs a gradient and a Hessian, and unless it is borrowed it must be encoded first.
    total, cost = engine.rows, objective.hessian_cost + (1 if engine.design.borrows else 7)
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
