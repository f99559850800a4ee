"""The candidates for a column's gaps, given the other predictors and not yet the outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import replace
from oddsmith.estimators.imputation.draws import LogisticFit, linear_fit
from oddsmith.estimators.imputation.gaps import IncompleteColumn
from oddsmith.estimators.imputation.matrix import CompletedMatrix
from oddsmith.family.choose import family_class
from oddsmith.family.logit import LOGIT
from oddsmith.matrix.block import Block, MatrixBlock

_CANDIDATES = 8
_FEWEST_NEIGHBOURS = 10
# A value is a spike, as zero is among debts, if it has this share of the rows and stands out so many times.
_SPIKE_SHARE = 0.1
_SPIKE_HEIGHT = 5
# A kurtosis. That of the normal distribution is 3.
_HEAVY_TAILED = 6
_FEWEST_ROWS_A_COLUMN = 10


class Candidates(Struct, frozen=True):
    """(candidates, gaps): donors, the current one first, and the logarithm of each one's weight."""

    donors: Integers
    log_weights: Floats


class Proposal(ABC):
    """A regression of one column on the others, in the table as it is now completed."""

    def following(self, matrix: CompletedMatrix) -> "Proposal":
        """The regression once the imputed values have changed."""
        return self

    @abstractmethod
    def candidates(self, matrix: CompletedMatrix, weights: Floats, random: np.random.Generator) -> Candidates:
        """Draw the regression's parameters under these random weights, and then candidates for each gap."""


def proposal_for(column: IncompleteColumn, matrix: CompletedMatrix) -> Proposal:
    """The one that the column's `method` names."""
    if column.method == "matching":
        return Matching.of(column, matrix)
    if len(column.holders) == 1:
        return OnlyValue(column)
    return LevelRegression.of(column, matrix)


@dataclass(frozen=True)
class OnlyValue(Proposal):
    """For a column whose observed values are all the same."""

    column: IncompleteColumn

    def candidates(self, matrix: CompletedMatrix, weights: Floats, random: np.random.Generator) -> Candidates:
        """The current donors."""
        donors = matrix.donors[self.column.name][None, self.column.gaps]
        return Candidates(donors, np.zeros(donors.shape))


@dataclass(frozen=True)
class LevelRegression(Proposal):
    """A logistic, multinomial or proportional-odds regression. Every level is a candidate."""

    column: IncompleteColumn
    fit: LogisticFit

    @classmethod
    def of(cls, column: IncompleteColumn, matrix: CompletedMatrix) -> "LevelRegression":
        """The first fit, from which every chain starts."""
        places = matrix.other_places(column.name)
        levels = len(column.holders)
        family = family_class(levels, column.method == "proportional odds")(len(places), levels, LOGIT)
        return cls(column, LogisticFit.of(family, _block(column, matrix), matrix.is_level[places]))

    def following(self, matrix: CompletedMatrix) -> "LevelRegression":
        """Refitted, if the table has changed enough."""
        return replace(self, fit=self.fit.following(_block(self.column, matrix)))

    def candidates(self, matrix: CompletedMatrix, weights: Floats, random: np.random.Generator) -> Candidates:
        """Each level has its probability. The current donor has none of its own, since its level is there."""
        column = self.column
        block = _block(column, matrix)
        linear_predictors = self.fit.draw(block, weights) @ block.matrix.own[:, column.gaps]
        levels = np.repeat(column.holders[:, None], len(column.gaps), axis=1)
        never = np.full(len(column.gaps), -np.inf)
        return Candidates(
            np.vstack([matrix.donors[column.name][column.gaps], levels]),
            np.vstack([never, self.fit.family.log_probabilities(linear_predictors)]),
        )


def _block(column: IncompleteColumn, matrix: CompletedMatrix) -> Block:
    predictors = MatrixBlock.of_columns(matrix.columns[matrix.other_places(column.name)])
    return Block(predictors, column.ranks[matrix.donors[column.name]], matrix.rows.weights)


@dataclass(frozen=True)
class Matching(Proposal):
    """Predictive mean matching with local residuals (Schenker and Taylor, 1996).

    A candidate is the row's predicted mean plus the residual of a row whose predicted mean is near it, and
    is then rounded to the nearest observed value. So it follows the column's own skew, spread and range.

    In a long tail, the nearest may be far away. Rounding to it would make the row an outlier, with the
    leverage to flatten the slopes. Such a candidate takes one of the column's unobserved values instead.

    Attributes:
        response: each donor's value, standardised. If the residuals have long tails, a few would decide the
            regression, so the values' normal scores take their place, provided that those fit no worse.
        is_spike: the donors whose values a neighbour hands on as they are.
        spread: the residuals' standard deviation, which is the furthest that a candidate is rounded.
    """

    column: IncompleteColumn
    response: Floats
    is_spike: Flags
    spread: float

    @classmethod
    def of(cls, column: IncompleteColumn, matrix: CompletedMatrix) -> "Matching":
        """What the observed values settle."""
        assert column.scale is not None
        observed = column.ranks[column.ranks >= 0]
        counts = np.bincount(observed)
        is_spike = counts >= max(_SPIKE_SHARE * counts.sum(), _SPIKE_HEIGHT * np.median(counts))
        centre = column.scale[observed].mean()
        deviation = column.scale[observed].std()
        values = (column.scale - centre) / deviation
        unobserved = (column.unobserved_scale - centre) / deviation

        rows = _most_complete_rows(column, matrix)
        ranks = column.ranks[rows]
        predictors = matrix.columns[np.ix_(matrix.other_places(column.name), rows)]
        residuals = _residuals(values[ranks], predictors)
        if np.mean(residuals**4) > _HEAVY_TAILED * np.mean(residuals**2) ** 2:
            from scipy.special import ndtri

            scores = ndtri((counts.cumsum() - counts / 2) / counts.sum())
            of_scores = _residuals(scores[ranks], predictors)
            if of_scores.var() / scores[ranks].var() <= residuals.var() / values[ranks].var():
                values, residuals, unobserved = scores, of_scores, np.zeros(0)
        return cls(
            column,
            np.concatenate([values[column.ranks], unobserved]),
            np.concatenate([is_spike[column.ranks], np.zeros(len(unobserved), dtype=bool)]),
            float(residuals.std()),
        )

    def candidates(self, matrix: CompletedMatrix, weights: Floats, random: np.random.Generator) -> Candidates:
        """A few, equally likely. The current donor is among them, which keeps the choice unbiased."""
        column = self.column
        current = matrix.donors[column.name]
        values = self.response[current]
        predictors = MatrixBlock.of_columns(matrix.columns[matrix.other_places(column.name)])
        coefficients = linear_fit(predictors.gram(weights), predictors.own @ (values * weights))
        means = coefficients @ predictors.own

        neighbours = self._neighbours(means, weights, random)
        shifted = values[neighbours] + means[column.gaps] - means[neighbours]
        theirs = current[neighbours]
        chosen = np.where(self.is_spike[theirs], theirs, self._donors_near(shifted))
        donors = np.vstack([current[column.gaps], chosen])
        return Candidates(donors, np.zeros(donors.shape))

    def _donors_near(self, values: Floats) -> Integers:
        holders = self.column.holders
        donors = holders[_nearest(self.response[holders], values)]
        count = len(self.column.ranks)
        if len(self.response) > count:
            distances = np.abs(self.response[donors] - values)
            far = np.flatnonzero(distances > self.spread)
            others = count + _nearest(self.response[count:], values.take(far))
            is_nearer = np.abs(self.response[others] - values.take(far)) < distances.take(far)
            donors.put(far[is_nearer], others[is_nearer])
        return donors

    def _neighbours(self, means: Floats, weights: Floats, random: np.random.Generator) -> Integers:
        """(candidates, gaps): rows near each gap's row, in proportion to their weights.

        Imputed rows count too: if the outcome decides what is missing, the observed ones alone are a biased
        sample. But a neighbourhood always reaches as far as so many observed rows on each side.
        """
        gaps = self.column.gaps
        order = np.argsort(means + 1e-9 * random.random(len(means)))  # Ties fall in a random order.
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        observed = np.flatnonzero(self.column.ranks[order] >= 0)
        reach = max(_FEWEST_NEIGHBOURS, round(len(observed) ** (2 / 3)))
        edges = np.concatenate([np.zeros(reach, np.intp), observed, np.full(reach, len(order))])
        middles = observed.searchsorted(places[gaps]) + reach
        totals = np.concatenate([[0], weights[order].cumsum()])
        low = totals[edges[middles - reach]]
        high = totals[edges[middles + reach - 1]]
        drawn = low + (high - low) * random.random((_CANDIDATES, len(gaps)))
        return np.asarray(order[totals[1:-1].searchsorted(drawn)])


def _nearest(ascending: Floats, values: Floats) -> Integers:
    return np.asarray(((ascending[1:] + ascending[:-1]) / 2).searchsorted(values))


def _most_complete_rows(column: IncompleteColumn, matrix: CompletedMatrix) -> Integers:
    """The rows with no gap, if they are enough for a regression. Others hold random values as yet."""
    complete = np.flatnonzero(np.all([each.ranks >= 0 for each in matrix.rows.incomplete], axis=0))
    is_enough = len(complete) >= _FEWEST_ROWS_A_COLUMN * len(matrix.columns)
    return complete if is_enough else np.flatnonzero(column.ranks >= 0)


def _residuals(values: Floats, predictors: Floats) -> Floats:
    return np.asarray(values - linear_fit(predictors @ predictors.T, predictors @ values) @ predictors)
