"""The limit of maximum likelihood when only some rows are separated.

As the likelihood climbs, those rows come to be predicted perfectly and stop counting. The parameters run off
along the directions that change none of the other rows' probabilities, and every contrast that those
directions leave alone settles at the maximum-likelihood estimate of the other rows (Geyer's "limiting
conditional model"). A weak prior then picks a finite point along the directions, and moves nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.family.family import spread_over_columns
from oddsmith.formula.terms.variables import Factor
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Curvature, Factored
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.detect import PureLevel, classifies_all
from oddsmith.solve.separation.prior import weak_prior
from oddsmith.solve.whitening import null_space, whiten

# A row is taken to be separated from a label once its log-odds against that label pass this.
_SURE = 12.0
# Where a level is known to be separated, its log-odds start here.
_FAR = 36.0
# What the separated rows may still add to the loss, and to its slope, for rows of weight 1.
_LEFT_OVER = 1e-8
_LEFT_OVER_SLOPE = 1e-6
# The share of all coefficients that may be unbounded slopes.
_MOST_UNBOUNDED = 0.4
_MOST_ROUNDS = 6
_MOST_LEAPS = 25
_MOST_WEAKENINGS = 10
# The loss of a row whose label had one chance in 3,000.
_MOST_SURPRISE = 8.0


@dataclass(frozen=True)
class Limit:
    """A `solution` far enough out to pass for the limit, and the (parameters, directions) that lead there.

    The `objective` pins one parameter for each direction, so its Hessian has an inverse.
    """

    objective: Objective
    solution: Solution
    directions: Floats


def far_along(problem: Problem, start: Floats, levels: Sequence[PureLevel]) -> Floats:
    """The start, with the labels that these levels lack made all but impossible in them.

    Newton's method would get there too, but by only one unit of log-odds for each step.
    """
    family = problem.family
    terms = {term.name: term for term in problem.engine.design.encoding.terms}
    coefficients = start[family.layout]
    for level in levels:
        term = terms[level.factor]
        (factor,) = term.variables
        assert isinstance(factor, Factor)
        indicator = np.zeros(len(problem.kept))
        place = factor.levels.index(level.level) - factor.first_coded(term.every_level[0])
        if place < 0:
            indicator[0] = 1
            indicator[term.columns] = -1
        else:
            indicator[term.columns.start + place] = 1
        if not problem.kept[indicator != 0].all():
            continue
        lacking = (level.totals == 0).astype(float)
        if family.shares_slopes:
            lacking[1:] = lacking[-1]
        coefficients += _FAR * np.outer(lacking[0] - lacking[1:], indicator)
    result = np.empty_like(start)
    result[family.layout] = coefficients
    return result


def find_limit(objective: Objective, start: Floats, goal: Goal, guide: Curvature | None) -> Limit | None:
    """None if every row is separated, or the limit can't be told from rounding."""
    problem = objective.problem
    for _ in range(_MOST_ROUNDS):
        directions, pinned = _flat_directions(objective, start)
        if np.count_nonzero(pinned) == problem.free_count:
            return None
        restricted = replace(objective, pinned=pinned)
        # A guide knows nothing of the rotated columns that the pins may refer to.
        if isinstance(guide, Factored) and problem.rotation is None:
            guide = guide.holding(np.flatnonzero(pinned))
        else:
            guide = None
        solution = problem.run(minimise(restricted, start, goal, guide))
        if solution.converged and has_arrived(restricted, directions, solution):
            return Limit(restricted, solution, directions)
        if classifies_all(problem, solution.parameters):
            return None
        start = problem.run(approach(objective, solution.parameters)).parameters
    return None


def is_mostly_unbounded(limit: Limit) -> bool:
    """Whether numbers, and not just levels, separate so much that the table is all but wholly separated."""
    problem = limit.objective.problem
    design = problem.engine.design
    numbers = np.zeros(design.encoding.width, dtype=bool)
    for term in design.encoding.terms:
        numbers[term.columns] = not term.has_factor
    most = max(_MOST_UNBOUNDED * problem.free_count, 10)
    if limit.directions.shape[1] <= most or not numbers.any():
        return False
    moves = limit.directions * problem.per_parameter(design.scales)[:, None]
    moves /= np.abs(moves).max(axis=0)
    return bool(np.linalg.matrix_rank(moves[problem.per_parameter(numbers)], tol=1e-7) > most)


def has_arrived(objective: Objective, directions: Floats, solution: Solution) -> bool:
    """Whether a fit with pinned parameters has nothing left to gain along their directions."""
    problem = objective.problem
    scales = problem.per_parameter(problem.engine.design.scales)[objective.pinned]
    slopes = solution.last.gradient @ directions / scales
    return bool((np.abs(slopes) <= _LEFT_OVER_SLOPE * _row_weight(problem)).all())


def approach(objective: Objective, start: Floats, guide: Curvature | None = None) -> Task[Solution]:
    """Minimise an objective that may only approach its lowest value, as the parameters run off."""
    left_over = _LEFT_OVER * _row_weight(objective.problem)
    loss = float(objective.problem.engine.totals.sum())
    for _ in range(_MOST_LEAPS):
        goal = Goal(math.sqrt(left_over / loss), math.inf, hessians=2)
        solution = yield from minimise(objective, start, goal, guide)
        # An older curvature is too great along the way out, and so promises too little.
        is_sure = solution.converged and solution.last.curvature is not None
        if is_sure or not left_over < solution.value < math.inf:
            break
        loss = solution.last.loss
        start = yield from _leap(objective, solution)
        guide = None
    return solution


def _leap(objective: Objective, solution: Solution) -> Task[Floats]:
    """Once the rest has settled, every step is the same. So take many at once, while the loss falls."""
    best = solution.last
    for length in (4, 8, 16, 32):
        there = yield from objective.at(solution.last.parameters + length * solution.step, Detail.SLOPE)
        if not there.value < best.value:
            break
        best = there
    return best.parameters


def _row_weight(problem: Problem) -> float:
    return min(float(problem.engine.totals.sum()) / problem.engine.rows, 1.0)


def _flat_directions(objective: Objective, parameters: Floats) -> tuple[Floats, Flags]:
    """The directions that move only log-odds which are already sure, and a parameter to pin for each."""
    problem = objective.problem
    gram = problem.engine.reduce(partial(_overlap_gram, problem, parameters))
    movable = problem.free
    if objective.prior is not None:
        movable = movable & (objective.prior.diagonal() == 0)
    scales = problem.per_parameter(problem.engine.design.scales)
    directions, pinned = null_space(gram, movable, scales)
    if not gram.any():
        return directions, problem.free
    return directions if problem.rotation is None else problem.rotation.matrix @ directions, pinned


def _overlap_gram(problem: Problem, parameters: Floats, batch: Block) -> Floats:
    """The sum of a a' over the log-odds a'b of each row against each rival that are still in doubt."""
    family = problem.family
    logits = family.logits(batch, parameters)
    contrasts = [family.contrasts(label) for label in range(family.labels)]
    members = [np.flatnonzero(batch.labels == label) for label in range(family.labels)]
    in_doubt = [own @ logits[:, rows] < _SURE for own, rows in zip(contrasts, members, strict=True)]

    def weights(first: int, second: int) -> Floats:
        result = np.empty(len(batch.labels))
        for own, rows, doubts in zip(contrasts, members, in_doubt, strict=True):
            result[rows] = (own[:, first] * own[:, second]) @ doubts
        return result

    return spread_over_columns(problem.steady_matrix(batch), family.layout, weights)


@dataclass(frozen=True, kw_only=True)
class _Along(Objective):
    """An objective that is searched along some `directions` only."""

    directions: Floats

    def expand(self, parameters: Floats, detail: Detail) -> Task[tuple[float, Floats, Factored]]:
        # In float32, the rounding of the rows that don't move would swamp the few that do.
        return super().expand(parameters, Detail.EXACT)

    def factor(self, hessian: Floats, dtype: object = np.float64) -> "_Steered | None":
        assert self.prior is not None
        rotation = self.problem.rotation
        if rotation is not None:
            hessian = rotation.inverse.T @ hessian @ rotation.inverse
        pulls = self.directions.T @ (hessian + self.prior)
        root = whiten(pulls @ self.directions, np.zeros(len(pulls)))
        if not root.diagonal().all():
            return None
        return _Steered(root @ self.directions.T, exact=True, pulls=root @ pulls)


@dataclass(frozen=True, kw_only=True)
class _Steered(Factored):
    """A Hessian H along some directions. `pulls` is the whitener times the whole of H."""

    pulls: Floats


def finite_point(limit: Limit) -> tuple[Floats, Factored] | None:
    """The posterior mode along the limit's directions, under the weak prior, with its information.

    A contrast that has a limit keeps it, and its variance. The whitener's rows at the pinned parameters hold
    what the prior and the separated rows leave uncertain. None if the search fails.
    """
    problem, information = limit.objective.problem, limit.solution.curvature
    assert isinstance(information, Factored)
    if not limit.directions.size:
        return limit.solution.parameters, information
    moved = np.asarray(limit.directions[problem.family.layout].any(axis=(0, 2)))
    prior = weak_prior(problem, moved)
    parameters = _drawn_back(limit, prior)
    for _ in range(_MOST_WEAKENINGS):
        objective = _Along(problem, prior=prior, directions=limit.directions)
        solution = problem.run(minimise(objective, parameters, Goal(1e-7, 1e-6, exact=True)))
        along, parameters = solution.curvature, solution.parameters
        if not (solution.converged and isinstance(along, _Steered)):
            return None
        if not _is_too_doubtful(limit, solution):
            break
        prior = prior / 4
    assert isinstance(along, _Steered)
    # As the other parameters vary, the mode along the directions follows them.
    whitener = information.whitener - (information.whitener @ along.pulls.T) @ along.whitener
    whitener[limit.objective.pinned] = along.whitener
    return parameters, Factored(whitener)


def _drawn_back(limit: Limit, prior: Floats) -> Floats:
    """A start most of the way from the limit to the prior's own mode along the directions.

    At the limit the separated rows have no curvature, so every Newton step from there would overshoot.
    """
    parameters = limit.solution.parameters
    pulls = limit.directions.T @ prior
    root = whiten(pulls @ limit.directions, np.zeros(len(pulls)))
    to_mode: Floats = -limit.directions @ (root.T @ (root @ (pulls @ parameters)))
    return parameters + 0.8 * to_mode


def _is_too_doubtful(limit: Limit, finite: Solution) -> bool:
    """Whether the separated rows are expected to break their rule more than once for each direction.

    That is Laplace's rule of succession. It weakens the prior where the rows are many, and not for one row.
    """
    problem, allowed = limit.objective.problem, limit.directions.shape[1]
    family, points = problem.family, (finite.parameters, limit.solution.parameters)
    excess = finite.last.loss - limit.solution.last.loss
    if excess <= allowed:
        return False
    # Far rows can be badly wrong, and still be only one exception each.
    if excess > _MOST_SURPRISE + 2 * allowed:
        return True

    def exceptions(batch: Block) -> float:
        near, far = (
            family.own_log_probabilities(family.logits(batch, point), batch.labels) for point in points
        )
        return -float(np.expm1(near - far) @ batch.counts())

    return bool(problem.engine.reduce(exceptions) > allowed)
