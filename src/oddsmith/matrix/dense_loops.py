"""Loops over a large matrix that NumPy would take in two or three sweeps, or slowly where rows are short."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.compiled import compiled
from oddsmith.base.prefetch import prefetch, rows_ahead


@compiled
def scale_rows(
    own: Floats, matrix: Numbers, rows: Integers, centres: Floats, factors: Floats, result: Floats
) -> None:
    """Fill each row of `result` with its own columns and its centred values, times its factor.

    A matrix that goes by columns is always taken whole.
    """
    first, last, ahead = len(own), len(rows) - 1, rows_ahead(matrix)
    if result.flags.c_contiguous:
        for row in range(len(rows)):
            prefetch(matrix, rows[min(row + ahead, last)])
            for column in range(first):
                result[row, column] = own[column, row] * factors[row]
            source, target, factor = matrix[rows[row]], result[row, first:], factors[row]
            for member in range(len(source)):
                target[member] = (source[member] - centres[member]) * factor
    else:
        for column in range(first):
            for row in range(len(matrix)):
                result[row, column] = own[column, row] * factors[row]
        for member in range(len(centres)):
            source, target, centre = matrix[:, member], result[:, first + member], centres[member]
            for row in range(len(source)):
                target[row] = (source[row] - centre) * factors[row]


@compiled
def widen_extent(values: Numbers, low: Floats, high: Floats) -> None:
    """Take in each column's values. `low` becomes NaN if one is. Four streams of rows load fastest."""
    count, width = values.shape
    quarter, last = (count + 3) // 4, count - 1
    for first in range(quarter):
        one, two = values[first], values[min(first + quarter, last)]
        three, four = values[min(first + 2 * quarter, last)], values[min(first + 3 * quarter, last)]
        for column in range(width):
            a, b, c, d = one[column], two[column], three[column], four[column]
            least, unknown = min(min(a, b), min(c, d)), (a != a) | (b != b) | (c != c) | (d != d)
            low[column] = np.nan if unknown else least if least < low[column] else low[column]
            high[column] = max(high[column], max(max(a, b), max(c, d)))
