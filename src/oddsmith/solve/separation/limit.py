"""The limit of maximum likelihood when only some rows are separated.

As the likelihood climbs, those rows come to be predicted perfectly and stop counting. The parameters run off
along the directions that change none of the other rows' probabilities, and every contrast that those
directions leave alone settles at the maximum-likelihood estimate of the other rows (Geyer's "limiting
conditional model"). That holds under every link.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.family.family import spread_over_columns
from oddsmith.formula.encoding import Term
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Curvature, FactoredHessian
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.detect import PureLevel, classifies_all
from oddsmith.solve.starting import Start
from oddsmith.solve.strategy import Detail
from oddsmith.solve.whitening import null_space

# A row is taken to be separated from a label once its log-odds against that label pass this.
_SURE = 12.0
# Where a level is known to be separated, its linear predictor starts this far out. No link has a heavier
# tail than the logit, under which that leaves a probability of 2e-16.
_FAR = 36.0
# What the separated rows may still add to the loss, and to its slope, for rows of weight 1.
_LEFT_OVER = 1e-8
_LEFT_OVER_SLOPE = 1e-6
# The share of all coefficients that may be unbounded slopes.
_MOST_UNBOUNDED = 0.4
_MOST_ROUNDS = 6
_MOST_EXTRAPOLATIONS = 25


class LimitingFit(Struct, frozen=True):
    """A `solution` far enough out to pass for the limit, and the (parameters, count) `directions` to it.

    The `objective` pins one parameter for each direction, so its Hessian has an inverse.
    """

    objective: Objective
    solution: Solution
    directions: Floats


def find_limit(objective: Objective, start: Start, goal: Goal) -> LimitingFit | None:
    """Pin the directions in which only sure rows move, fit the rest, and go further out if that wasn't all.

    None if every row is separated, or the limit can't be told from rounding.
    """
    problem = objective.problem
    for _ in range(_MOST_ROUNDS):
        directions, pinned = _flat_directions(objective, start.parameters)
        if np.count_nonzero(pinned) == problem.free_count:
            return None
        restricted = replace(objective, pinned=pinned)
        guide = None
        # A guide knows nothing of the rotated columns that the pins may refer to.
        if isinstance(start.guide, FactoredHessian) and problem.rotation is None:
            guide = start.guide.holding(np.flatnonzero(pinned))
        solution = problem.run(minimise(restricted, start.parameters, goal, guide))
        if solution.converged and is_at_limit(restricted, directions, solution):
            return LimitingFit(restricted, solution, directions)
        if classifies_all(problem, solution.parameters):
            return None
        start = Start(problem.run(approach(objective, solution.parameters)).parameters)
    return None


def start_near_limit(problem: Problem, start: Floats, levels: Sequence[PureLevel]) -> Floats:
    """The start, with the labels that these levels lack made all but impossible in them.

    Newton's method would get there too, but by only one unit of log-odds for each step.
    """
    family = problem.family
    terms = {term.name: term for term in problem.engine.design.encoding.terms}
    coefficients = start[family.layout]
    for level in levels:
        indicator = _indicator(terms[level.factor], level.level, len(problem.kept))
        if problem.kept[indicator != 0].all():
            coefficients += _FAR * np.outer(family.towards_labels(level.totals != 0), indicator)
    result = np.empty_like(start)
    result[family.layout] = coefficients
    return result


def _indicator(term: Term, level: str, width: int) -> Floats:
    """The combination of columns that is 1 in a level's rows, and 0 in the others."""
    factor = term.factor
    assert factor is not None
    indicator = np.zeros(width)
    place = factor.levels.index(level) - factor.first_coded(term.every_level[0])
    if place < 0:  # The reference level has no column.
        indicator[0] = 1
        indicator[term.columns] = -1
    else:
        indicator[term.columns.start + place] = 1
    return indicator


def is_mostly_unbounded(limit: LimitingFit) -> bool:
    """Whether numbers, and not just levels, separate so much that the table is all but wholly separated."""
    problem = limit.objective.problem
    design = problem.engine.design
    is_number = np.zeros(design.encoding.width, dtype=bool)
    for term in design.encoding.terms:
        is_number[term.columns] = not term.has_factor
    most = max(_MOST_UNBOUNDED * problem.free_count, 10)
    if limit.directions.shape[1] <= most or not is_number.any():
        return False
    moves = limit.directions * problem.per_parameter(design.scales)[:, None]
    moves /= np.abs(moves).max(axis=0)
    return bool(np.linalg.matrix_rank(moves[problem.per_parameter(is_number)], tol=1e-7) > most)


def is_at_limit(objective: Objective, directions: Floats, solution: Solution) -> bool:
    """Whether a fit with pinned parameters has nothing left to gain along their directions."""
    problem = objective.problem
    scales = problem.per_parameter(problem.engine.design.scales)[objective.pinned]
    slopes = solution.last.gradient @ directions / scales
    return bool((np.abs(slopes) <= _LEFT_OVER_SLOPE * _row_weight(problem)).all())


def approach(objective: Objective, start: Floats, guide: Curvature | None = None) -> Task[Solution]:
    """Minimise an objective that may only approach its lowest value, as the parameters run off."""
    left_over = _LEFT_OVER * _row_weight(objective.problem)
    loss = float(objective.problem.engine.totals.sum())
    for _ in range(_MOST_EXTRAPOLATIONS):
        goal = Goal(distance=math.sqrt(left_over / loss), reach=math.inf, hessians=2)
        solution = yield from minimise(objective, start, goal, guide)
        # An older Hessian is too great along the way out, and so promises too little.
        is_sure = solution.converged and solution.last.curvature is not None
        if is_sure or not left_over < solution.value < math.inf:
            break
        loss = solution.last.loss
        start = yield from _extrapolate(objective, solution)
        guide = None
    return solution


def _extrapolate(objective: Objective, solution: Solution) -> Task[Floats]:
    """Once the rest has settled, every step is much the same. So take many at once, while the loss falls."""
    best = solution.last
    for length in (4, 8, 16, 32):
        there = yield from objective.at(solution.last.parameters + length * solution.step, Detail.GRADIENT)
        if not there.value < best.value:
            break
        best = there
    return best.parameters


def _row_weight(problem: Problem) -> float:
    """The mean weight of a row, if that is under 1."""
    return min(float(problem.engine.totals.sum()) / problem.engine.rows, 1.0)


def _flat_directions(objective: Objective, parameters: Floats) -> tuple[Floats, Flags]:
    """The directions that move only log-odds which are already sure, and a parameter to pin for each."""
    problem = objective.problem
    gram = problem.engine.reduce(partial(_overlap_gram, problem, parameters))
    movable = problem.free
    if objective.prior is not None:
        movable = movable & (objective.prior.diagonal() == 0)
    directions, pinned = null_space(gram, movable, problem.per_parameter(problem.engine.design.scales))
    if not gram.any():
        return directions, problem.free
    if problem.rotation is not None:
        directions = problem.rotation.matrix @ directions
    return directions, pinned


def _overlap_gram(problem: Problem, parameters: Floats, block: Block) -> Floats:
    """The sum of a a' over each row's contrasts a'b, against each rival label, that are still in doubt."""
    family = problem.family
    log_odds = family.curve.log_odds(family.linear_predictors(block, parameters))
    contrasts = [family.contrasts(label) for label in range(family.labels)]
    members = [np.flatnonzero(block.labels == label) for label in range(family.labels)]
    in_doubt = [own @ log_odds[:, rows] < _SURE for own, rows in zip(contrasts, members, strict=True)]

    def weights(first: int, second: int) -> Floats:
        result = np.empty(len(block.labels))
        for own, rows, doubts in zip(contrasts, members, in_doubt, strict=True):
            result[rows] = (own[:, first] * own[:, second]) @ doubts
        return result

    return spread_over_columns(problem.steady_matrix(block), family.layout, weights)
