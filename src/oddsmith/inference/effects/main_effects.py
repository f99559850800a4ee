"""The same sums as in `marginal_sums`, for many columns at once, where each is a term and in no other.

Such a column moves every row's linear predictors by its own coefficients. So all the derivatives share one
set of sums, and all the changes from 0 to 1, or from level to level, share the points of an interpolation.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, slices
from oddsmith.formula.encoding import Term
from oddsmith.inference.effects.interpolation import Interpolation
from oddsmith.inference.effects.marginal_sums import EffectSums, ScoredBlock
from oddsmith.inference.equations import Equations

# The most numbers in an array that has one for every row and effect.
_MOST_CELLS = 2**20


def slopes_of(equations: Equations, columns: Integers) -> Floats:
    """(columns, sets of slopes): what one unit of each column adds to the linear predictors."""
    return equations.parameters[equations.family.slope_layout[:, columns]].T


def slope_sums(columns: Integers, block: ScoredBlock) -> EffectSums:
    """The derivatives in these columns of the design matrix."""
    equations = block.equations
    layout = equations.family.layout
    slopes = equations.coefficients[:, columns].T
    derivatives = block.fitted.derivatives @ block.counts
    gradients = block.empty_gradients(len(columns))
    if block.needs_gradients:
        # By the product rule: the derivatives' own gradients times the slopes, and then the slopes' part.
        units = np.eye(len(layout))[..., None]
        second = [block.by_parameter(block.sums_by_column(block.second_derivatives(unit))) for unit in units]
        gradients = np.tensordot(slopes, np.array(second), 1)
        for equation, parameters in enumerate(layout):
            gradients[np.arange(len(columns)), :, parameters[columns]] += derivatives[:, equation]
    return EffectSums(slopes @ derivatives.T, gradients, *_counted(block, columns))


def _counted(block: ScoredBlock, columns: Integers) -> tuple[Floats, Floats]:
    """The `weights` and `undetermined` of effects that move one column each."""
    is_estimable = block.equations.estimable(columns[:, None], np.ones((len(columns), 1)))
    return np.full(len(columns), block.counts.sum()), 1.0 - is_estimable


class Switches(Struct, frozen=True):
    """Columns of zeros and ones, each to be switched from 0 to 1 in every row.

    A row that has a 0 is scored again with the column's slopes added, and one that has a 1 with them taken
    away. The `interpolation` is for those shifts: all the first kind, and then all the second.
    """

    columns: Integers
    interpolation: Interpolation

    def sums(self, block: ScoredBlock) -> EffectSums:
        """The changes in probability."""
        columns = self.columns
        raising, lowering = np.split(self.interpolation.weights, 2)
        fitted = _figures(block, block.linear_predictors)

        # Sums of the figures, shaped (labels, figures, columns): with every row at 1, and that less the same
        # with every row at 0. Each point adds its differences from the fitted figures.
        change = np.zeros((*fitted.shape[:2], len(columns)))
        at_one = change + (fitted @ block.counts)[..., None]
        along_slopes = []
        for place, point in enumerate(self.interpolation.points):
            differences = _figures(block, block.linear_predictors + point[:, None]) - fitted
            sums = block.sums_by_column(differences)
            over_ones = self._over_ones(block, sums)
            over_zeros = sums[..., :1] - over_ones
            raised = over_zeros * raising[:, place]
            at_one += raised
            change += raised - over_ones * lowering[:, place]
            along_slopes.append(_along_slopes(block, differences))

        gradients = block.empty_gradients(len(columns))
        if block.needs_gradients:
            self._fill_slope_gradients(gradients, block, np.array(along_slopes))
            family = block.equations.family
            gradients[..., family.layout[:, 0]] = change[:, 1:].transpose(2, 0, 1)
            # In its own column, a row holds 1 less the centre at one end, and 0 less the centre at the other.
            own = _along_slopes(block, at_one - change * block.equations.centres[columns])
            for slope_set, parameters in enumerate(family.slope_layout):
                gradients[np.arange(len(columns)), :, parameters[columns]] = own[:, slope_set].T
        return EffectSums(change[:, 0].T, gradients, *_counted(block, columns))

    def _over_ones(self, block: ScoredBlock, sums_by_column: Floats) -> Floats:
        """Sums times the centred columns, as sums over the rows in which each column is 1."""
        centres = block.equations.centres[self.columns]
        return np.asarray(sums_by_column[..., self.columns] + sums_by_column[..., :1] * centres)

    def _fill_slope_gradients(self, gradients: Floats, block: ScoredBlock, differences: Floats) -> None:
        """The gradients in the slopes: as if every row held a 0, and then corrected for those with a 1.

        `differences` from the fitted derivatives are shaped (points, labels, sets of slopes, rows).
        """
        slope_layout = block.equations.family.slope_layout
        raising, lowering = np.split(self.interpolation.weights, 2)
        as_if_zeros = block.sums_by_column(differences)
        for some in slices(len(self.columns), max(_MOST_CELLS // differences[0].size, 1)):
            columns = self.columns[some]
            is_one = block.source.block.matrix.columns(columns) + block.equations.centres[columns, None]
            corrections = np.tensordot(raising[some] + lowering[some], differences, 1)
            corrections *= is_one[:, None, None]
            sums = np.tensordot(raising[some], as_if_zeros, 1) - block.sums_by_column(corrections)
            gradients[some, :, slope_layout[:, 1:]] = sums[..., 1:]


class LevelChanges(Struct, frozen=True):
    """A factor's levels, each given to every row in turn and set against the first.

    Attributes:
        columns: each level's column of the design matrix.
        numbers: what the level puts in that column, which is 0 for a reference level.
        interpolation: for what each level adds to the linear predictors.
    """

    term: Term
    columns: Integers
    numbers: Floats
    interpolation: Interpolation

    def sums(self, block: ScoredBlock) -> EffectSums:
        """The changes in probability."""
        equations = block.equations
        rest = block.linear_predictors - block.times(block.entries([self.term], {}))
        at_points = [
            block.sums_by_column(_figures(block, rest + point[:, None]))
            for point in self.interpolation.points
        ]
        weights = self.interpolation.weights
        at_levels = np.tensordot(weights, np.array(at_points)[..., 0], 1)

        gradients = block.empty_gradients(len(weights))
        if block.needs_gradients:
            gradients = np.tensordot(weights, block.by_parameter(np.array(at_points)[:, :, 1:]), 1)
            # In the factor's own columns, every row holds the level's numbers less the centres.
            (parameters,) = equations.family.slope_layout
            derivatives = at_levels[:, :, 1:].sum(axis=2)
            own = self.term.columns
            gradients[..., parameters[own]] = -derivatives[..., None] * equations.centres[own]
            levels = np.arange(len(weights))
            gradients[levels, :, parameters[self.columns]] += derivatives * self.numbers[:, None]

        others = len(weights) - 1
        is_estimable = equations.estimable(
            np.column_stack([self.columns[1:], np.full(others, self.columns[0])]),
            np.column_stack([self.numbers[1:], np.full(others, -self.numbers[0])]),
        )
        return EffectSums(
            totals=at_levels[1:, :, 0] - at_levels[0, :, 0],
            gradients=gradients[1:] - gradients[0],
            weights=np.full(others, block.counts.sum()),
            undetermined=1.0 - is_estimable,
        )


def _figures(block: ScoredBlock, linear_predictors: Floats) -> Floats:
    """(labels, figures, rows): each probability, and then its derivatives if they are needed."""
    if not block.needs_gradients:
        equations = block.equations
        return equations.probabilities(linear_predictors)[equations.family.reported_labels, None]
    probabilities = block.probabilities(linear_predictors)
    return np.concatenate([probabilities.values[:, None], probabilities.derivatives], axis=1)


def _along_slopes(block: ScoredBlock, figures: Floats) -> Floats:
    """(labels, sets of slopes, ...): the derivatives among the figures, summed where slopes are shared."""
    derivatives = figures[:, 1:]
    if block.equations.family.shares_slopes:
        return np.asarray(derivatives.sum(axis=1, keepdims=True))
    return derivatives
