"""Starting values. For a tall problem: the fit of a small sample, and a Newton step on a larger one."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Curvature, FactoredHessian
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.strategy import Detail

_FEWEST_ROWS = 10_000
_ROWS_PER_COLUMN = 50
# The most that a start, and a step without a line search, may move a linear predictor.
_BOLDEST_START = 10
_BOLDEST_STEP = 3
# The same for the moves of all columns together.
_BOLDEST_TOTAL = 40


class Start(Struct, frozen=True):
    """A point to start from, and a Hessian to steer by if one came cheaply."""

    parameters: Floats
    guide: Curvature | None = None


def draw_sample(engine: Engine) -> Engine | None:
    """A sample worth fitting first, unless the rows are few."""
    rows = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * engine.design.encoding.width)
    return engine.sample(rows) if engine.rows >= 4 * rows else None


def starting_values(objective: Objective, sample: Engine | None) -> Start:
    """The best start that can be had for much less than the fit itself."""
    problem = objective.problem
    start = _discriminant(problem, sample or problem.engine)
    if sample is None:
        return Start(start.parameters) if objective.strategy.hessians_are_cheap else start
    start = _from_samples(objective, sample, start)
    parameters = problem.run(safe_start(objective, start.parameters))
    return start if parameters is start.parameters else Start(parameters)


def safe_start(objective: Objective, guess: Floats) -> Task[Floats]:
    """The guess, unless it fits so much worse than no slopes at all that a search from there would crawl.

    That can't happen under the logit, whose loss grows only linearly. Under a link with a thinner tail, one
    far row on the wrong side can have a loss of exp(x b), from which each Newton step takes 1 off x b.
    """
    problem = objective.problem
    if problem.family.link.is_logit:
        return guess
    point = yield from objective.at(guess, Detail.GRADIENT)
    # Giving every label the same probability is about the worst that the null model can do.
    if point.loss <= 2 * problem.engine.totals.sum() * math.log(problem.family.labels):
        return guess
    first = yield from objective.at(problem.first_point, Detail.GRADIENT)
    return guess if point.value <= first.value else problem.first_point


def _from_samples(objective: Objective, sample: Engine, start: Start) -> Start:
    problem = objective.problem
    small = _on_sample(objective, sample)
    # The step that ends the search is taken too, and leaves less than the sample's own noise.
    distance = min(2 * math.sqrt(problem.free_count / sample.rows), 0.15)
    goal = Goal(distance, reach=math.inf, hessians=9)
    solution = small.problem.run(minimise(small, start.parameters, goal, start.guide))
    if not solution.converged:  # The sample is all but separated, and its fit far too sure of itself.
        return Start(problem.first_point)

    start = Start(solution.parameters, solution.curvature)
    rows = objective.strategy.steering_rows(problem.engine, problem.free_count)
    if rows < 1.5 * sample.rows:
        return _newton_step(small, start, Detail.ROUGH)
    large = _on_sample(objective, problem.engine.sample(rows))
    if rows > 4 * sample.rows:  # Else its Hessian would inherit the small sample's error.
        start = _newton_step(large, start, Detail.GRADIENT)
    return _newton_step(large, start, Detail.ROUGH)


def _newton_step(objective: Objective, start: Start, detail: Detail) -> Start:
    """There is no line search here, so a step that a rare level has made wild is left to the full fit."""
    point = objective.problem.run(objective.at(start.parameters, detail))
    curvature = point.curvature or start.guide
    assert curvature is not None
    step = -curvature.solve(point.gradient)
    if objective.problem.reach(start.parameters, step) < _BOLDEST_STEP:
        return Start(start.parameters + step, curvature)
    return Start(start.parameters, curvature)


def _discriminant(problem: Problem, engine: Engine) -> Start:
    """Fisher's linear discriminant, from the X'X that gave the rank.

    For normal columns it estimates the coefficients of binary logistic regression, and under another link
    those are rescaled. For more labels, or where it would make a wild start, the null model serves.
    """
    if problem.rank is None or problem.family.event is None or not problem.has_intercept:
        return Start(problem.first_point)
    others, events = engine.totals.tolist()
    rate = events / (events + others)
    whitener = problem.rank.whitener / math.sqrt(rate * (1 - rate))

    def score(block: Block) -> Floats:
        residuals = block.labels[None] - rate
        if block.weights is not None:
            residuals = residuals * block.weights
        return block.matrix.transposed_times(residuals)

    whitened = whitener.dot(engine.reduce(score)[0])
    # The discriminant is the least-squares fit over its residual variance, and its intercept lies midway
    # between the labels' means. The cap keeps a nearly perfect fit finite.
    r_squared = min(float(whitened.dot(whitened)) / (events + others), 0.75)
    step = whitened.dot(whitener) / (1 - r_squared)
    step[0] -= r_squared / (1 - r_squared) * (1 / rate - 1 / (1 - rate)) / 2
    step /= problem.log_odds_per_unit
    whitener /= problem.log_odds_per_unit
    null = problem.first_point
    if r_squared > 2 * min(rate, 1 - rate) or _is_wild(problem, step):
        return Start(null, FactoredHessian(whitener))
    return Start(null + step, FactoredHessian(whitener / math.sqrt(1 - r_squared)))


def _is_wild(problem: Problem, step: Floats) -> bool:
    """Whether a step from the null model moves some row too far to be a good start."""
    if problem.reach(problem.null_point, step) > _BOLDEST_START:
        return True
    if problem.family.link.is_logit:
        return False
    # Under a thinner tail, a row that is far out in every column at once could cost exp(x b).
    return bool(np.abs(step) @ problem.engine.design.encoding.spans > _BOLDEST_TOTAL)


def curved_step(objective: Objective, sample: Engine, start: Floats) -> Floats:
    """Newton's step on all rows, with Chebyshev's correction from the sample's third derivatives.

    It spares a streamed fit a pass.
    """
    point = objective.problem.run(objective.at(start, Detail.ROUGH))
    assert point.curvature is not None
    step = -point.curvature.solve(point.gradient)
    if not objective.problem.reach(start, step) < 1:
        return start
    small = _on_sample(objective, sample)
    behind, here, ahead = small.problem.run_together(
        [small.at(start + way * step, Detail.GRADIENT) for way in (-1, 0, 1)]
    )
    correction = point.curvature.solve((behind.gradient + ahead.gradient) / 2 - here.gradient)
    return start + step - correction if np.isfinite(correction).all() else start


def _on_sample(objective: Objective, sample: Engine) -> Objective:
    """The objective on a sample, with a trace of ridge.

    The ridge is less than one sampled row's worth. It stands in for the rare levels that were missed, and
    keeps a separated sample finite. Nearly dependent columns have too little curvature to bear it.
    """
    problem = objective.problem
    row_weight = max(sample.totals.min() * len(sample.totals) / sample.rows, 1)
    trace = 0.05 * row_weight * (problem.weakest * problem.engine.design.scales) ** 2
    trace[0] = 0
    ridge = problem.per_parameter(trace)
    if objective.ridge is not None:
        ridge += objective.ridge
    return Objective(replace(problem, engine=sample), ridge)
