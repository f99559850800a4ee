"""Shrinks the levels of a factor that has too many rare ones to estimate each, and no other term.

The levels are taken to be normal about their mean, as random intercepts are. Their variance is the one with
the highest marginal likelihood, in Laplace's approximation.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import replace
from oddsmith.formula.encoding import Encoding
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.separation.prior import over_parameters

# Where a label never occurs in this many levels, many others have it in a row or two, and are noise.
FEWEST_SEPARATED = 20
# On a grid, rounding and the order of the rows can't change the choice.
_VARIANCES = 10 ** np.arange(-4, 1.51, 1 / 8)
_FIRST_VARIANCE = 0.3
_MOST_ROUNDS = 8


class ShrunkFactor(Struct, frozen=True):
    """A factor whose levels have this `variance`, on the scale of the linear predictor.

    `laplace_term` is what integrating over the levels adds to the negative log-likelihood.
    """

    name: str
    columns: slice
    variance: float = _FIRST_VARIANCE
    laplace_term: float = 0.0

    def parameters_in(self, problem: Problem) -> Integers:
        """The places of its levels' parameters."""
        return np.unique(problem.family.layout[:, self.columns])


def factors_to_shrink(encoding: Encoding, separation: Separation) -> tuple[ShrunkFactor, ...]:
    """Those with many separated levels, unless they interact or stand in for the intercept."""
    if not encoding.intercept:
        return ()
    separated = Counter(level.factor for level in separation.levels)
    interacting = {name for names in encoding.term_names if len(names) > 1 for name in names}
    return tuple(
        ShrunkFactor(term.name, term.columns)
        for term in encoding.terms
        if separated[term.name] >= FEWEST_SEPARATED and term.name not in interacting
    )


def shrunk_columns(factors: Sequence[ShrunkFactor], width: int) -> Flags:
    """Which of the design's columns belong to these factors."""
    columns = np.zeros(width, dtype=bool)
    for factor in factors:
        columns[factor.columns] = True
    return columns


def level_prior(problem: Problem, factors: Sequence[ShrunkFactor]) -> Floats:
    """The precision matrix of the parameters. Each is a level's distance from the reference."""
    precision = np.zeros((len(problem.kept), len(problem.kept)))
    for factor in factors:
        width = factor.columns.stop - factor.columns.start
        precision[factor.columns, factor.columns] = (np.eye(width) - 1 / (width + 1)) / factor.variance
    return over_parameters(problem.family, precision)


def choose_variances(
    problem: Problem, factors: tuple[ShrunkFactor, ...]
) -> tuple[tuple[ShrunkFactor, ...], Floats]:
    """The factors with their variances, and a start for the fit.

    Each round fits the model, and takes the variances that are best if the loss is quadratic about that fit.
    """
    # A trace of ridge keeps the other terms finite, if they separate too.
    ridge = problem.per_parameter(1e-3 * (problem.weakest * problem.engine.design.encoding.spans) ** 2)
    ridge[problem.family.layout[:, 0]] = 0
    goal = Goal(distance=1e-5, reach=1e-2, exact=True)
    start = problem.first_point
    tried: list[tuple[ShrunkFactor, ...]] = []
    while factors not in tried and len(tried) < _MOST_ROUNDS:
        tried.append(factors)
        prior = level_prior(problem, factors)
        solution = problem.run(minimise(Objective(problem, ridge, prior=prior), start, goal))
        start = solution.parameters
        factors = tuple(
            _with_best_variance(problem, each, prior, start, solution.hessian) for each in factors
        )
    return factors, start


def _with_best_variance(
    problem: Problem, factor: ShrunkFactor, prior: Floats, parameters: Floats, information: FactoredHessian
) -> ShrunkFactor:
    """In coordinates where the levels are independent, each has a score and a precision from the rows."""
    own = factor.parameters_in(problem)
    root = np.linalg.cholesky(prior[np.ix_(own, own)] * factor.variance)
    whitened = information.whitener[:, own] @ root
    variances, axes = np.linalg.eigh(whitened.T @ whitened)
    scores = parameters[own] @ root @ axes / variances
    precisions = (1 / variances - 1 / factor.variance).clip(min=0)
    ratios = 1 + np.outer(_VARIANCES, precisions)
    likelihoods = (np.outer(_VARIANCES, scores**2) / ratios - np.log(ratios)).sum(axis=1)
    return replace(factor, variance=float(_VARIANCES[likelihoods.argmax()]))


def with_laplace_term(
    objective: Objective, factor: ShrunkFactor, information: FactoredHessian
) -> ShrunkFactor:
    """The term is half the log-determinant of the levels' posterior precision over their prior's."""
    assert objective.prior is not None
    own = factor.parameters_in(objective.problem)
    whitener = information.whitener[:, own]
    _, log_posterior_variance = np.linalg.slogdet(whitener.T @ whitener)
    _, log_prior_precision = np.linalg.slogdet(objective.prior[np.ix_(own, own)])
    return replace(factor, laplace_term=-float(log_posterior_variance + log_prior_precision) / 2)
