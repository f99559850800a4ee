"""The maximum of a marginal likelihood, with as many nodes as the answer needs."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.estimators.mixed.problem import MixedProblem
from oddsmith.solve.mixed.marginal import MarginalPoint
from oddsmith.solve.mixed.search import RUNAWAY, MarginalGoal, MarginalSearch, Optimum
from oddsmith.solve.strategy import Detail

# Each has about half as many again as the last.
NODE_COUNTS = (7, 11, 17, 25, 37, 55, 85, 131, 201)
# On the logit's scale. The groups then have 97% of the latent variance.
HUGE_STD_DEV = 10.0
# An entry of L is zero if it is under the first, and under the second in standard errors.
_SMALL = 0.02
_NEGLIGIBLE = 2e-3
_STEPS_BEFORE_TURNING = 50


class Maximum(Struct, frozen=True):
    """An optimum with its exact Hessian. `is_settled` unless the most nodes still moved the answer."""

    optimum: Optimum
    nodes: int
    is_settled: bool = True


def find_maximum(problem: MixedProblem, start: Floats, nodes: int | None) -> Maximum:
    """By Laplace's method unless each row has one effect. A variance that ends at zero is exactly zero."""
    if nodes == 1 or not problem.is_scalar:
        found = Maximum(_by_laplace(problem, start), nodes=1)
    elif nodes is None:
        found = _with_enough_nodes(problem, _from_sample(problem, start))
    else:
        found = Maximum(_with_these_nodes(problem, _from_sample(problem, start), nodes), nodes)
    _check_converged(problem, found)
    return replace(found, optimum=_with_exact_zeros(problem, found.optimum))


def _goal(problem: MixedProblem) -> MarginalGoal:
    """Errors come from the point before the last step, and this leaves them right to about 1e-4."""
    weight = float(problem.fixed.engine.totals.sum())
    return MarginalGoal(min(1e-10 * weight, 1e-4), reach=1e-4 * problem.unit, exact=True)


def _from_sample(problem: MixedProblem, start: Floats) -> Floats:
    """A better start, from some of the groups.

    Only the standard deviation and the coefficients' common scale move, which no rare level can lead astray.
    """
    sample = problem.rows.thinned()
    coefficients = np.append(start[:-1], 0)
    if sample is None or not coefficients.any():
        return start
    moves = np.column_stack([coefficients / np.linalg.norm(coefficients), np.eye(len(start))[-1]])
    search = replace(replace(problem, rows=sample).search(NODE_COUNTS[0]), moves=moves)
    optimum = search.from_start(start, MarginalGoal(decrement=4, steps=8))
    is_moderate = 0.1 < abs(optimum.parameters[-1]) / problem.unit < HUGE_STD_DEV / 2
    return optimum.parameters if optimum.converged and is_moderate else start


def _by_laplace(problem: MixedProblem, start: Floats) -> Optimum:
    """One search, or if that crawls, another along the effects' principal axes.

    If an effect hardly varies and a later one does, their entries of L can turn in a circle at almost no
    cost. Along the principal axes there is no such circle.
    """
    goal = _goal(problem)
    search = problem.search(1)
    if max(problem.layout.sizes) == 1:
        return search.from_start(start, goal)
    optimum = search.from_start(start, replace(goal, steps=_STEPS_BEFORE_TURNING))
    if optimum.converged or not np.isfinite(optimum.loss):
        return optimum
    turned = problem.along_axes(optimum.parameters)
    optimum = turned.search(1).from_start(turned.point_of(problem, optimum.parameters), goal)
    return search.from_start(problem.point_of(turned, optimum.parameters), goal)


def _with_enough_nodes(problem: MixedProblem, start: Floats) -> Maximum:
    """Search with few nodes, and add more until they no longer move the answer."""
    goal = _goal(problem)
    rough = MarginalGoal(max(5e4 * goal.decrement, 1e-4), steps=12)
    optimum = problem.search(NODE_COUNTS[0]).from_start(start, rough)
    for nodes in NODE_COUNTS[1:]:
        search = problem.search(nodes)
        point = search.likelihood.at(optimum.parameters, Detail.EXACT)
        if _agree(optimum, search, point):
            return Maximum(search.from_point(point, goal), nodes)
        optimum = search.from_point(point, goal if nodes == NODE_COUNTS[-1] else rough)
    return Maximum(search.differenced(optimum) if optimum.converged else optimum, nodes, is_settled=False)


def _with_these_nodes(problem: MixedProblem, start: Floats, nodes: int) -> Optimum:
    """Louis's information serves if the nodes are enough. If not, it isn't the Hessian of their loss."""
    search = problem.search(nodes)
    optimum = search.from_start(start, replace(_goal(problem), exact=False))
    if not optimum.converged:
        return optimum
    finer = problem.search(next((count for count in NODE_COUNTS if count > 1.4 * nodes), NODE_COUNTS[-1]))
    point = finer.likelihood.at(optimum.parameters, Detail.EXACT)
    if point.hessian is not None and _agree(optimum, finer, point):
        return replace(optimum, hessian=point.hessian)
    return search.differenced(optimum)


def _agree(coarse: Optimum, finer: MarginalSearch, point: MarginalPoint) -> bool:
    """Whether more nodes leave the loss and its minimum where they were. Their own error is far less."""
    if not (coarse.converged and abs(point.loss - coarse.loss) < 1e-3 + 1e-6 * coarse.loss):
        return False
    decrement = -float(point.gradient @ finer.step(point))
    return decrement < min(1e-5 + 3e-8 * coarse.loss, 0.01)


def _with_exact_zeros(problem: MixedProblem, optimum: Optimum) -> Optimum:
    parameters = optimum.parameters
    in_errors = np.abs(parameters) * np.sqrt(np.abs(optimum.hessian.diagonal()))
    is_zero = (np.abs(parameters) < _SMALL * problem.unit) & (in_errors < _NEGLIGIBLE)
    is_zero[: problem.layout.fixed] = False
    return replace(optimum, parameters=np.where(is_zero, 0.0, parameters))


def _check_converged(problem: MixedProblem, found: Maximum) -> None:
    """Too few nodes give a false maximum to a likelihood that rises for ever, so one may not count."""
    terms = problem.rows.terms
    sizes = [np.linalg.norm(factor) for factor in problem.layout.factors(found.optimum.parameters)]
    is_doubtful = not (found.is_settled and found.optimum.converged)
    if max(sizes) > (2 * HUGE_STD_DEV * problem.unit if is_doubtful else RUNAWAY / 2):
        term = terms[int(np.argmax(sizes))]
        raise FitError(
            f"The variance of {term.name} grows without limit: within the groups of {term.grouping.name}, "
            "the labels are separated, or all but constant. Look for a column that gives the label away in "
            "each group, or take that term out."
        )
    if not found.optimum.converged:
        raise FitError(
            f"The fit didn't converge, because the likelihood of {listed([term.name for term in terms])} is "
            "flat to within rounding. Take out the random effects that the rows say least about."
        )
