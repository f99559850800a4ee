"""A finite estimate in place of a limit: the posterior mode along its directions, under a weak prior.

The prior moves nothing else, so every contrast that has a limit keeps it, and keeps its variance.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Expansion, Objective
from oddsmith.solve.passes import Task
from oddsmith.solve.separation.limit import LimitingFit
from oddsmith.solve.separation.prior import weak_prior
from oddsmith.solve.strategy import Detail
from oddsmith.solve.whitening import whiten

_MOST_WEAKENINGS = 10
# The loss of a row whose label had one chance in 3,000.
_MOST_SURPRISE = 8.0


class FinitePoint(Struct, frozen=True):
    """The mode, and its information: along the directions, that of the prior and the separated rows."""

    parameters: Floats
    information: FactoredHessian


class _HessianAlong(FactoredHessian, frozen=True, kw_only=True):
    """A Hessian H along some directions. `with_others` is the whitener times the whole of H."""

    with_others: Floats


class _ObjectiveAlong(Objective, frozen=True, kw_only=True):
    """An objective that is searched along some `directions` only."""

    directions: Floats

    def expand(self, parameters: Floats, detail: Detail) -> Task[Expansion]:
        """Always exact: in float32, the rounding of the rows that don't move would swamp the few that do."""
        return super().expand(parameters, Detail.EXACT)

    def factor(self, hessian: Floats, dtype: object = np.float64) -> _HessianAlong | None:
        """Add the prior, and factor the Hessian among the directions."""
        assert self.prior is not None
        rotation = self.problem.rotation
        if rotation is not None:
            hessian = rotation.inverse.T @ hessian @ rotation.inverse
        rows = self.directions.T @ (hessian + self.prior)
        root = whiten(rows @ self.directions, np.zeros(len(rows)))
        if not root.diagonal().all():
            return None
        return _HessianAlong(root @ self.directions.T, exact=True, with_others=root @ rows)


def finite_point(limit: LimitingFit) -> FinitePoint | None:
    """The mode, under a prior that is weakened until it suits the rows. None if the search fails."""
    problem = limit.objective.problem
    information = limit.solution.hessian
    if not limit.directions.size:
        return FinitePoint(limit.solution.parameters, information)

    moved = np.asarray(limit.directions[problem.family.layout].any(axis=(0, 2)))
    prior = weak_prior(problem, moved)
    parameters = _towards_prior(limit, prior)
    goal = Goal(distance=1e-7, reach=1e-6, exact=True)
    for _ in range(_MOST_WEAKENINGS):
        objective = _ObjectiveAlong(problem, prior=prior, directions=limit.directions)
        solution = problem.run(minimise(objective, parameters, goal))
        along = solution.curvature
        if not (solution.converged and isinstance(along, _HessianAlong)):
            return None
        parameters = solution.parameters
        if not _prior_is_too_strong(limit, solution):
            break
        prior = prior / 4

    # As the other parameters vary, the mode along the directions follows them.
    assert isinstance(along, _HessianAlong)
    whitener = information.whitener - (information.whitener @ along.with_others.T) @ along.whitener
    whitener[limit.objective.pinned] = along.whitener
    return FinitePoint(parameters, FactoredHessian(whitener))


def _towards_prior(limit: LimitingFit, prior: Floats) -> Floats:
    """A start most of the way from the limit to the prior's own mode along the directions.

    At the limit the separated rows have no curvature, so every Newton step from there would overshoot.
    """
    parameters = limit.solution.parameters
    rows = limit.directions.T @ prior
    root = whiten(rows @ limit.directions, np.zeros(len(rows)))
    to_mode: Floats = -limit.directions @ (root.T @ (root @ (rows @ parameters)))
    problem = limit.objective.problem
    if problem.family.link.is_logit:
        return parameters + 0.8 * to_mode
    # Under a thinner tail, a far row that this put on the wrong side would cost exp(x b).
    objective = Objective(problem, prior=prior)
    tasks = [objective.at(parameters + share * to_mode, Detail.GRADIENT) for share in np.linspace(0, 1, 21)]
    return min(problem.run_together(tasks), key=lambda point: point.value).parameters


def _prior_is_too_strong(limit: LimitingFit, finite: Solution) -> bool:
    """Whether the separated rows are expected to break their rule more than once for each direction.

    That is Laplace's rule of succession. It weakens the prior where the rows are many, and not for one row.
    """
    problem = limit.objective.problem
    family = problem.family
    allowed = limit.directions.shape[1]
    excess = finite.last.loss - limit.solution.last.loss
    if excess <= allowed:
        return False
    # Far rows can be badly wrong, and still be only one exception each.
    if excess > _MOST_SURPRISE + 2 * allowed:
        return True
    points = (finite.parameters, limit.solution.parameters)

    def exceptions(block: Block) -> float:
        near, far = (
            family.own_log_probabilities(family.linear_predictors(block, point), block.labels)
            for point in points
        )
        return -float(np.expm1(near - far) @ block.counts())

    return bool(problem.engine.reduce(exceptions) > allowed)
