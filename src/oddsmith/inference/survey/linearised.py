"""Taylor's linearisation: the variance of the total score, from its totals in the units and the strata.

It takes one pass. Clusters and strata may span any number of blocks and partitions.
"""

import math
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.decision.survey.strata import Strata, df_of_weights, refuse_lonely_strata
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import Family, spread_over_columns
from oddsmith.inference.survey.notes import UnevenWeightsNote
from oddsmith.inference.survey.totals import ScoreTotals, over_groups, score_totals, weighted_gradients
from oddsmith.inference.survey.variance import WhitenedVariance
from oddsmith.matrix.block import Block
from oddsmith.prepare.prepared import Prepared
from oddsmith.solve.problem import Rotation


def linearised_variance(fit: Fit, rows: Prepared) -> WhitenedVariance:
    """Over the clusters if there are any, and otherwise over the rows."""
    assert rows.layout is not None
    if rows.layout.cluster_strata is None:
        return _over_rows(fit, rows)
    return _over_clusters(fit, rows, rows.layout.cluster_strata)


def _strata(rows: Prepared, present: Integers) -> Strata:
    """Those of the design, of which so many units have training rows."""
    layout = rows.layout
    assert layout is not None
    if present.sum() < 2:
        raise DataError(
            "The training rows are all in one cluster, and a variance takes two. Use more of the sample, "
            "or name a column of clusters that has more values."
        )
    refuse_lonely_strata(rows.design, layout, present)
    return Strata.of(layout.unit_counts, present, _fractions(rows), rows.design.lonely)


def _fractions(rows: Prepared) -> Floats | None:
    """The share of each stratum's population that was drawn, and then kept for training."""
    if rows.layout is None or rows.layout.fractions is None:
        return None
    return rows.layout.fractions * (rows.part_sizes["train"] / sum(rows.part_sizes.values()))


def _design_df(rows: Prepared, strata: Strata) -> int:
    """A split may leave a stratum one cluster, which still differs from those that were held out."""
    return strata.rank if len(rows.parts) > 1 else strata.design_df


def _weighted_squares(totals: Floats, factors: Floats) -> Floats:
    return np.asarray((totals.T * factors) @ totals)


# Clusters.


def _over_clusters(fit: Fit, rows: Prepared, cluster_strata: Integers) -> WhitenedVariance:
    assert fit.information is not None
    assert rows.layout is not None
    kernel = partial(_cluster_totals, fit.problem.family, fit.parameters, len(cluster_strata))
    totals = over_groups(rows, kernel, ScoreTotals.merged).whole()
    is_present = totals[:, -1] > 0
    own_strata = cluster_strata[is_present]
    count = rows.layout.stratum_count
    strata = _strata(rows, np.bincount(own_strata, minlength=count))

    whitened = totals[is_present, :-1] @ fit.information.whitener.T
    sums = np.array([np.bincount(own_strata, column, count) for column in whitened.T], dtype=float).T
    middle = _weighted_squares(whitened, strata.of_units[own_strata])
    middle = middle - _weighted_squares(sums, strata.of_sums)
    parts = totals[is_present, -1] * strata.of_units[own_strata]
    df = float(df_of_weights(parts.sum(), parts @ parts, len(parts)))
    # A survey's clusters have a rule for their degrees of freedom that every program follows.
    return _with_df(middle, _design_df(rows, strata), df, may_cut=False)


def _with_df(middle: Floats, design_df: int, weights_df: float, *, may_cut: bool) -> WhitenedVariance:
    if weights_df >= design_df:
        return WhitenedVariance(middle, design_df)
    note = UnevenWeightsNote(units=round(weights_df, 1), is_allowed_for=may_cut)
    return WhitenedVariance(middle, design_df, weights_df if may_cut else math.inf, (note,))


def _cluster_totals(
    family: Family, parameters: Floats, count: int, block: Block, clusters: Integers
) -> ScoreTotals:
    """The last figure is the total of the squared weights."""
    gradients = weighted_gradients(family, parameters, block)
    return score_totals(family, block, gradients, clusters, count, block.counts() ** 2)


# Rows.


class _RowSums(Struct, frozen=True):
    """Sums over rows, each of which is counted by its stratum's factor.

    Attributes:
        squares: of their scores, in any rotated columns.
        weight_powers: of the squares of their weights, and the squares of those.
        strata: the plain totals of their scores in each stratum.
    """

    squares: Floats
    weight_powers: Floats
    strata: ScoreTotals

    def merged(self, later: "_RowSums") -> "_RowSums":
        """The sums over the rows of both."""
        powers = self.weight_powers + later.weight_powers
        return _RowSums(self.squares + later.squares, powers, self.strata.merged(later.strata))


def _over_rows(fit: Fit, rows: Prepared) -> WhitenedVariance:
    layout = rows.layout
    problem = fit.problem
    assert fit.information is not None
    assert layout is not None

    def summed(strata: Strata) -> _RowSums:
        kernel = partial(_row_sums, problem.family, fit.parameters, problem.rotation, strata.of_units)
        return over_groups(rows, kernel, _RowSums.merged)

    # Which strata have rows here is known only after the pass, and it seldom changes their factors.
    assumed = Strata.of(layout.unit_counts, layout.unit_counts, _fractions(rows), rows.design.lonely)
    sums = summed(assumed)
    totals = sums.strata.whole()
    strata = _strata(rows, totals[:, -1].astype(np.int64))
    if (strata.of_units != assumed.of_units)[strata.present > 0].any():
        sums = summed(strata)

    whitener = fit.information.whitener
    rotated = whitener if problem.rotation is None else whitener @ problem.rotation.inverse.T
    middle = rotated @ sums.squares @ rotated.T
    middle = middle - _weighted_squares(totals[:, :-1] @ whitener.T, strata.of_sums)
    total, squares = sums.weight_powers
    df = float(df_of_weights(total, squares, strata.present.sum()))
    return _with_df(middle, _design_df(rows, strata), df, may_cut=True)


def _row_sums(
    family: Family,
    parameters: Floats,
    rotation: Rotation | None,
    factors: Floats,
    block: Block,
    strata: Integers,
) -> _RowSums:
    own_factors = factors[strata]
    gradients = weighted_gradients(family, parameters, block)
    squares = spread_over_columns(
        block.matrix if rotation is None else rotation.rotated(block).matrix,
        family.layout,
        lambda first, second: gradients[first] * gradients[second] * own_factors,
    )
    parts = own_factors * block.counts() ** 2
    powers = np.array([parts.sum(), (parts**2).sum()])
    return _RowSums(squares, powers, score_totals(family, block, gradients, strata, len(factors)))
