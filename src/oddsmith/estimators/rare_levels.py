"""Shrinks the levels of a factor that has too many rare ones to estimate each, and no other term.

The levels are taken to be normal about their mean, as random intercepts are. Their variance is the one with
the highest marginal likelihood, in Laplace's approximation.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.solve.curvature import Factored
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


@dataclass(frozen=True)
class Shrunk:
    """A factor whose levels have this `variance`, on the logit scale.

    `charge` is what integrating over the levels adds to the negative log-likelihood.
    """

    name: str
    columns: slice
    variance: float = _FIRST_VARIANCE
    charge: float = 0.0


def factors_to_shrink(encoding: Encoding, separation: Separation) -> tuple[Shrunk, ...]:
    """Those with many separated levels, unless they interact or stand in for the intercept."""
    separated = Counter(level.factor for level in separation.levels)
    interacting = {name for names in encoding.term_names if len(names) > 1 for name in names}

    def is_crowded(term: Term) -> bool:
        return separated[term.name] >= FEWEST_SEPARATED and term.name not in interacting

    terms = filter(is_crowded, encoding.terms) if encoding.intercept else ()
    return tuple(Shrunk(term.name, term.columns) for term in terms)


def shrunk_columns(factors: Sequence[Shrunk], width: int) -> Flags:
    columns = np.zeros(width, dtype=bool)
    for factor in factors:
        columns[factor.columns] = True
    return columns


def level_prior(problem: Problem, factors: Sequence[Shrunk]) -> Floats:
    """The precision matrix of the parameters. Each is a level's distance from the reference."""
    precision = np.zeros((len(problem.kept), len(problem.kept)))
    for factor in factors:
        width = factor.columns.stop - factor.columns.start
        precision[factor.columns, factor.columns] = (np.eye(width) - 1 / (width + 1)) / factor.variance
    return over_parameters(problem.family, precision)


def choose_variances(problem: Problem, factors: tuple[Shrunk, ...]) -> tuple[tuple[Shrunk, ...], Floats]:
    """The factors with their variances, and a start for the fit.

    Each round fits the model, and takes the variances that are best if the loss is quadratic about that fit.
    """
    # A trace of ridge keeps the other terms finite, if they separate too.
    ridge = problem.per_parameter(1e-3 * (problem.weakest * problem.engine.design.encoding.spans) ** 2)
    ridge[problem.family.layout[:, 0]] = 0
    start = problem.null_point
    tried: list[tuple[Shrunk, ...]] = []
    while factors not in tried and len(tried) < _MOST_ROUNDS:
        tried.append(factors)
        prior = level_prior(problem, factors)
        solution = problem.run(
            minimise(Objective(problem, ridge, prior=prior), start, Goal(1e-5, 1e-2, True))
        )
        assert isinstance(solution.curvature, Factored)
        start = solution.parameters
        factors = tuple(
            _with_best_variance(problem, each, prior, start, solution.curvature) for each in factors
        )
    return factors, start


def _with_best_variance(
    problem: Problem, factor: Shrunk, prior: Floats, parameters: Floats, information: Factored
) -> Shrunk:
    """In coordinates where the levels are independent, each has a score and a precision from the rows."""
    own = _parameters(problem, factor)
    root = np.linalg.cholesky(prior[np.ix_(own, own)] * factor.variance)
    whitened = information.whitener[:, own] @ root
    variances, axes = np.linalg.eigh(whitened.T @ whitened)
    scores = parameters[own] @ root @ axes / variances
    precisions = (1 / variances - 1 / factor.variance).clip(min=0)
    ratios = 1 + np.outer(_VARIANCES, precisions)
    likelihoods = (np.outer(_VARIANCES, scores**2) / ratios - np.log(ratios)).sum(axis=1)
    return replace(factor, variance=float(_VARIANCES[likelihoods.argmax()]))


def with_charge(objective: Objective, factor: Shrunk, information: Factored) -> Shrunk:
    """Half the log of the levels' posterior precision over their prior's, in determinants."""
    own, prior = _parameters(objective.problem, factor), objective.prior
    assert prior is not None
    whitener = information.whitener[:, own]
    shares = np.linalg.slogdet(whitener.T @ whitener)[1] + np.linalg.slogdet(prior[np.ix_(own, own)])[1]
    return replace(factor, charge=-float(shares) / 2)


def _parameters(problem: Problem, factor: Shrunk) -> Integers:
    return np.unique(problem.family.layout[:, factor.columns])
