"""The fit that ignores the groups, which starts a mixed model's search and shows any separation.

A direction that separates the labels does so whatever the groups' effects, so then the marginal likelihood
has no maximum either. The terms that separate get a weak normal prior, on the scale of Gelman et al. (2008).
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation import detect
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.unpenalised import FullRank, drop_aliased, maximise_likelihood

# Of the log-odds ratio between a factor's levels, or across two standard deviations of a number.
PRIOR_STD_DEV = 2.5


class PooledFit(Struct, frozen=True):
    """The `problem` without its aliased columns, and `parameters` that leave out the `separating` ones."""

    problem: Problem
    parameters: Floats
    separating: Flags

    @property
    def prior(self) -> Floats | None:
        """A precision for each parameter, which is zero unless its column separates."""
        if not self.separating.any():
            return None
        problem = self.problem
        spans = problem.engine.design.encoding.spans
        sizes = np.where(
            spans == 1, 1, 2 * np.sqrt(problem.engine.reduce(_squares) / problem.engine.totals.sum())
        )
        return problem.per_parameter(
            self.separating * (sizes * problem.log_odds_per_unit / PRIOR_STD_DEV) ** 2
        )


def fit_pooled(problem: Problem) -> PooledFit:
    """Maximum likelihood, without each term that separates in turn, until the rest have an estimate."""
    whole = drop_aliased(problem)
    rest = whole
    while rest.problem.free_count:
        separation = detect.before_fitting(problem) if rest is whole else None
        if separation is None or not _columns_of(rest.problem, separation).any():
            search = maximise_likelihood(rest)
            if search.separation is None:
                return PooledFit(
                    whole.problem, search.solution.parameters, whole.problem.kept & ~rest.problem.kept
                )
            separation = search.separation
        columns = _columns_of(rest.problem, separation)
        if not columns.any():
            raise FitError(
                f"The labels are separated by {listed(separation.terms) or 'the intercept'}, so the model "
                "has no estimate. Look for a label that has no training rows."
            )
        rank = find_rank(problem.engine, rest.problem.kept & ~columns)
        rest = FullRank(replace(problem, kept=rank.kept, rank=rank), whole.sample)
    return PooledFit(whole.problem, np.zeros(problem.family.size), whole.problem.kept)


def _columns_of(problem: Problem, separation: Separation) -> Flags:
    """The kept columns of the terms that separate."""
    encoding = problem.engine.design.encoding
    names = {*separation.terms, *encoding.effects_of(separation.columns)}
    factors = {level.factor for level in separation.levels}
    columns = np.zeros(encoding.width, bool)
    for effect in encoding.effects:
        columns[effect.columns] = effect.name in names
    for term in encoding.terms:
        columns[term.columns] |= term.factor is not None and term.factor.name in factors
    result: Flags = columns & problem.kept
    return result


def _squares(block: Block) -> Floats:
    return block.matrix.squares(block.counts())
