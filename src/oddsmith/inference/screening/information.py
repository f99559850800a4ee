"""The information value of a screen's columns, over the bins that `bins(x)` would find."""

from collections.abc import Collection, Sequence

import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.columns.matrices import is_sparse
from oddsmith.estimators.bins.learning import usual_bins
from oddsmith.formula.terms.interface import PlainColumns

# A search for bins takes far longer than a column's fit.
_MOST_COLUMNS = 200


def information_values(
    ranked: pl.Series,
    variables: Sequence[PlainColumns],
    times: Collection[str],
    labels: Integers,
    weights: Floats | None,
) -> pl.Series:
    """For the first of the `ranked` names that stand alone, and not in a group or a matrix.

    `times` names the columns of dates, whose round edges differ from a number's.
    """
    alone = {each.names[0]: each for each in variables if len(each.names) == 1 and not is_sparse(each.values)}
    found = {}
    for name in [name for name in ranked if name in alone][:_MOST_COLUMNS]:
        column = alone[name]
        values = column.values if column.is_factor else column.values[:, 0].astype(float, copy=False)
        binning = usual_bins(values, labels == 1, weights, is_factor=column.is_factor, is_time=name in times)
        found[name] = float(binning.information.sum())
    return pl.Series("information_value", [found.get(name) for name in ranked], pl.Float64)
