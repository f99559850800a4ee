"""Products of large square matrices, in bands that threads share and that pass over a triangle's zeros.

BLAS keeps to one thread during a fit. The bands don't depend on the number of cores, so neither do the sums.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from oddsmith.base.arrays import Floats, slices
from oddsmith.base.threads import in_threads

_NARROWEST_BAND = 120
_MOST_BANDS = 8


def _bands(size: int) -> list[slice]:
    count = min(max(size // _NARROWEST_BAND, 1), _MOST_BANDS)
    return slices(size, max(math.ceil(size / count), 1))


def square(matrix: Floats) -> Floats:
    """M'M, which is exactly symmetric. Rows that are zero at the top of a band of columns cost nothing."""
    size = matrix.shape[1]
    bands = _bands(size)
    if len(bands) < 2 or not len(matrix):
        return np.asarray(np.dot(matrix.T, matrix))
    tops = [int(matrix[:, band].any(axis=1).argmax()) for band in bands]
    result = np.empty((size, size), matrix.dtype)

    def fill(places: tuple[int, ...]) -> None:
        rows = matrix[max(tops[place] for place in places) :]
        first, second = (bands[place] for place in places)
        result[first, second] = rows[:, first].T @ rows[:, second]
        if first != second:
            result[second, first] = result[first, second].T

    list(in_threads(fill, list(combinations_with_replacement(range(len(bands)), 2))))
    return result


def triangle_times(triangle: Floats, matrix: Floats, *, is_lower: bool = True) -> Floats:
    """A lower or an upper triangle times a matrix."""
    bands = _bands(len(triangle))
    if len(bands) < 2:
        return triangle @ matrix
    result = np.empty((len(triangle), matrix.shape[1]))

    def fill(band: slice) -> None:
        filled = slice(band.stop) if is_lower else slice(band.start, None)
        np.matmul(triangle[band, filled], matrix[filled], out=result[band])

    list(in_threads(fill, bands[::-1] if is_lower else bands))
    return result
