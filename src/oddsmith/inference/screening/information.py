"""The information value of a screen's columns, over the bins that `bins(x)` would find."""

from collections.abc import Collection, Sequence

import numpy as np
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
    """For the first of the `ranked` names, but for a group's members, and those of a wide matrix.

    `times` names the columns of dates, whose round edges differ from a number's.
    """
    places = {
        name: (columns, place)
        for columns in variables
        if columns.are_terms and len(columns.names) <= _MOST_COLUMNS
        for place, name in enumerate(columns.names)
    }
    found = {}
    for name in [name for name in ranked if name in places][:_MOST_COLUMNS]:
        column, place = places[name]
        values = column.values
        if not column.is_factor:
            values = values[:, [place]]
            values = np.asarray(values.toarray() if is_sparse(values) else values, dtype=float).ravel()
        binning = usual_bins(values, labels == 1, weights, is_factor=column.is_factor, is_time=name in times)
        found[name] = float(binning.information.sum())
    return pl.Series("information_value", [found.get(name) for name in ranked], pl.Float64)
