"""The binary gradient over a large matrix, reading each row from memory once."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.compiled import compiled
from oddsmith.base.prefetch import prefetch, rows_ahead


@compiled
def odds_and_gradient(
    matrix: Numbers,
    rows: Integers,
    centres: Floats,
    point: Floats,
    labels: Integers,
    weights: Floats,
    results: tuple[Floats, Floats, Floats],
) -> None:
    """Fill in the odds against each row's label and its weighted residual, and add to the gradient.

    The gradient becomes NaN after an overflow. Four rows at a time share each load of the centres, the slopes
    and the gradient.
    """
    odds, residuals, gradient = results
    slopes = point[1:]
    by_slope = gradient[1:]
    count = len(rows)
    last = count - 1
    ahead = rows_ahead(matrix)
    four_residuals = np.zeros(4)
    for first in range(0, count, 4):
        # Past the end, the last row stands in with no residual.
        one = matrix[rows[first]]
        two = matrix[rows[min(first + 1, last)]]
        three = matrix[rows[min(first + 2, last)]]
        four = matrix[rows[min(first + 3, last)]]
        a = b = c = d = 0.0
        for column in range(len(slopes)):
            centre = centres[column]
            slope = slopes[column]
            a += (one[column] - centre) * slope
            b += (two[column] - centre) * slope
            c += (three[column] - centre) * slope
            d += (four[column] - centre) * slope
        for place in range(4):
            prefetch(matrix, rows[min(first + ahead + place, last)])
        for place, total in enumerate((a, b, c, d)):
            row = first + place
            four_residuals[place] = 0.0
            if row < count:
                sign = 1.0 - 2.0 * labels[row]
                odds[row] = np.exp(sign * (point[0] + total))
                residuals[row] = sign * weights[row] * (odds[row] / (1.0 + odds[row]))
                four_residuals[place] = residuals[row]
        a = four_residuals[0]
        b = four_residuals[1]
        c = four_residuals[2]
        d = four_residuals[3]
        gradient[0] += a + b + c + d
        for column in range(len(slopes)):
            centre = centres[column]
            by_slope[column] += (
                (one[column] - centre) * a
                + (two[column] - centre) * b
                + (three[column] - centre) * c
                + (four[column] - centre) * d
            )
