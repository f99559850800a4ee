"""Loops over a large matrix that NumPy would take in two or three sweeps, or slowly where rows are short."""

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.compiled import compiled


@compiled
def scale_rows(own: Floats, values: Numbers, centres: Floats, factors: Floats, result: Floats) -> None:
    """Fill each row of `result` with its own columns and its centred values, times its factor."""
    first = len(own)
    if result.flags.c_contiguous:
        for row in range(len(values)):
            for column in range(first):
                result[row, column] = own[column, row] * factors[row]
            source, target, factor = values[row], result[row, first:], factors[row]
            for member in range(len(source)):
                target[member] = (source[member] - centres[member]) * factor
    else:
        for column in range(first):
            for row in range(len(values)):
                result[row, column] = own[column, row] * factors[row]
        for member in range(len(centres)):
            source, target, centre = values[:, member], result[:, first + member], centres[member]
            for row in range(len(source)):
                target[row] = (source[row] - centre) * factors[row]


@compiled
def extent(values: Numbers) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value, or NaN if it holds one."""
    low, high = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
    for row in range(len(values)):
        source = values[row]
        for column in range(len(source)):
            value = source[column]
            low[column] = value if (value < low[column]) | (value != value) else low[column]
            high[column] = value if value > high[column] else high[column]
    return low, high
