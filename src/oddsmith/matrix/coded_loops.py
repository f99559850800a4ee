"""Compiled products of one strip of coded columns, which each loop takes as the five fields of a `Strip`.

Numba compiles a loop anew for each field that is None, without its branch. Positions are unsigned, which
spares it a test for negative ones.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled

_TILE = 32
_RUN = 1024


@compiled
def locate(knots: Floats, values: Floats, pieces: Integers, fractions: Floats) -> None:
    """Each value's piece, and how far along it lies. A run of values is compared with each knot at once."""
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        own_pieces = pieces[start : start + _RUN]
        own_fractions = fractions[start : start + _RUN]
        own_pieces[:] = 0
        for knot in knots[1:-1]:
            for row in range(len(run)):
                own_pieces[row] += np.int32(run[row] >= knot)
        for row in range(len(run)):
            piece = np.uint32(own_pieces[row])
            fraction = (run[row] - knots[piece]) / (knots[piece + np.uint32(1)] - knots[piece])
            own_fractions[row] = 0.0 if fraction < 0 else 1.0 if fraction > 1 else fraction


@compiled
def add_times(
    column: int,
    codes: Integers,
    step: int,
    fractions: Floats | None,
    scales: Floats | None,
    vector: Floats,
    result: Floats,
) -> None:
    """Add the strip times the vector to `result`."""
    firsts = vector[column:]
    seconds = vector[column + step :]
    for row in range(len(codes)):
        value = firsts[codes[row]]
        if fractions is not None:
            value = (1 - fractions[row]) * value + fractions[row] * seconds[codes[row]]
        if scales is not None:
            value *= scales[row]
        result[row] += value


@compiled
def add_transposed_times(
    column: int,
    codes: Integers,
    step: int,
    fractions: Floats | None,
    scales: Floats | None,
    vector: Floats,
    result: Floats,
) -> None:
    """Add the strip's transpose times the vector to `result`."""
    firsts = result[column:]
    seconds = result[column + step :]
    for row in range(len(codes)):
        code = codes[row]
        value = vector[row]
        if scales is not None:
            value *= scales[row]
        if fractions is not None:
            share = value * fractions[row]
            seconds[code] += share
            value -= share
        firsts[code] += value


@compiled
def weigh(
    column: int,
    codes: Integers,
    step: int,
    fractions: Floats | None,
    scales: Floats | None,
    first_row: int,
    weights: Floats,
    width: int,
    starts: Integers,
    shares: Floats,
) -> None:
    """For the rows from `first_row` on: where each one's row of X'WX starts, and its two weighted numbers."""
    for place in range(len(starts)):
        row = np.uint64(first_row + place)
        starts[place] = (column + codes[row]) * width
        value = weights[row]
        if scales is not None:
            value *= scales[row]
        share = 0.0 if fractions is None else value * fractions[row]
        shares[0, place] = value - share
        shares[1, place] = share


@compiled
def add_cross(
    starts: Integers,
    shares: Floats,
    below: int | None,
    column: int,
    codes: Integers,
    step: int,
    fractions: Floats | None,
    scales: Floats | None,
    first_row: int,
    cells: Floats,
) -> None:
    """Add the product of a strip from `weigh` and another to the `cells` of X'WX.

    The weighed strip's second column is so many cells `below` its first, if it has one.
    """
    table = cells[column:]
    beside = np.uint64(step)
    for place in range(len(starts)):
        row = np.uint64(first_row + place)
        cell = starts[place] + np.uint64(codes[row])
        upper = shares[0, place]
        lower = shares[1, place]
        scale = 1.0 if scales is None else scales[row]
        right = 0.0 if fractions is None else scale * fractions[row]
        left = scale - right
        table[cell] += upper * left
        if fractions is not None:
            table[cell + beside] += upper * right
        if below is not None:
            cell += np.uint64(below)
            table[cell] += lower * left
            if fractions is not None:
                table[cell + beside] += lower * right


@compiled
def add_transpose(matrix: Floats) -> None:
    """Add a square matrix's transpose to it, a tile at a time so that its columns stay in the cache."""
    size = len(matrix)
    for top in range(0, size, _TILE):
        for left in range(0, top + 1, _TILE):
            for row in range(top, min(top + _TILE, size)):
                for column in range(left, min(left + _TILE, row + 1)):
                    total = matrix[row, column] + matrix[column, row]
                    matrix[row, column] = total
                    matrix[column, row] = total
