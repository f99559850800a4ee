"""The compiled loop that gathers, centres and weights a large matrix's rows. NumPy would take 3 passes."""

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
    first = len(own)
    last = len(rows) - 1
    ahead = rows_ahead(matrix)
    if result.flags.c_contiguous:
        for row in range(len(rows)):
            prefetch(matrix, rows[min(row + ahead, last)])
            for column in range(first):
                result[row, column] = own[column, row] * factors[row]
            source = matrix[rows[row]]
            target = result[row, first:]
            factor = factors[row]
            for member in range(len(source)):
                target[member] = (source[member] - centres[member]) * factor
    else:
        for column in range(first):
            for row in range(len(matrix)):
                result[row, column] = own[column, row] * factors[row]
        for member in range(len(centres)):
            source = matrix[:, member]
            target = result[:, first + member]
            centre = centres[member]
            for row in range(len(source)):
                target[row] = (source[row] - centre) * factors[row]
