"""The compiled loop behind `extents`. It has a file of its own, since importing the compiler is slow."""

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.compiled import compiled


@compiled
def widen_extent(values: Numbers, low: Floats, high: Floats) -> None:
    """Widen `low` and `high` to take in each column's values. `low` becomes NaN if a value is.

    It reads four quarters of the matrix side by side, which is how memory delivers fastest.
    """
    count, width = values.shape
    quarter = (count + 3) // 4
    last = count - 1
    for row in range(quarter):
        first = values[row]
        second = values[min(row + quarter, last)]
        third = values[min(row + 2 * quarter, last)]
        fourth = values[min(row + 3 * quarter, last)]
        for column in range(width):
            a = first[column]
            b = second[column]
            c = third[column]
            d = fourth[column]
            least = min(min(a, b), min(c, d))
            lowest = least if least < low[column] else low[column]  # This keeps an earlier NaN.
            has_nan = (a != a) | (b != b) | (c != c) | (d != d)
            low[column] = np.nan if has_nan else lowest
            high[column] = max(high[column], max(max(a, b), max(c, d)))
