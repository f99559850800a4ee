"""The binary gradient over a large matrix, reading each row from memory once."""

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.compiled import compiled


@compiled
def add_gradient(
    values: Numbers,
    centres: Floats,
    slopes: Floats,
    logits: Floats,
    signs: Floats,
    pulls: Floats,
    gradient: Floats,
) -> None:
    """Add the matrix's part to `logits`, turn the weights in `pulls` into the loss's slope in each logit,
    and add those times the rows to `gradient`. Four rows at a time share each load of the three vectors."""
    count = len(values)
    for first in range(0, count, 4):
        second, third, fourth = (
            min(first + 1, count - 1),
            min(first + 2, count - 1),
            min(first + 3, count - 1),
        )
        one, two, three, four = values[first], values[second], values[third], values[fourth]
        a = b = c = d = 0.0
        for column in range(len(slopes)):
            centre, slope = centres[column], slopes[column]
            a += (one[column] - centre) * slope
            b += (two[column] - centre) * slope
            c += (three[column] - centre) * slope
            d += (four[column] - centre) * slope
        sums = (a, b, c, d)
        for row in range(first, fourth + 1):
            logits[row] += sums[row - first]
            pulls[row] *= signs[row] / (1.0 + np.exp(-signs[row] * logits[row]))
        # Past the end, the last row stands in with no pull.
        a, b = pulls[first], pulls[second] * (second > first)
        c, d = pulls[third] * (third > second), pulls[fourth] * (fourth > third)
        for column in range(len(slopes)):
            centre = centres[column]
            gradient[column] += (
                (one[column] - centre) * a
                + (two[column] - centre) * b
                + (three[column] - centre) * c
                + (four[column] - centre) * d
            )
