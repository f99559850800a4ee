"""Compiled loops that gather, centre and weight a large matrix's rows. NumPy would take three passes."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.compiled import compiled
from oddsmith.base.prefetch import prefetch, rows_ahead

_TILE_ROWS = 248  # Not a power of two, or its columns would compete for the same places in the cache.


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


@compiled
def fill_gram(
    own: Floats, matrix: Numbers, rows: Integers, centres: Floats, weights: Floats, result: Floats
) -> None:
    """X'WX for a narrow matrix, on which BLAS spends more time repacking than multiplying.

    Each tile of weighted rows is written by columns, which zeros pad to a multiple of three.
    """
    padded = (len(result) + 2) // 3 * 3
    tile = np.zeros((padded, _TILE_ROWS))
    sums = np.zeros((padded, padded))
    members = tile[len(own) :]
    last = len(rows) - 1
    ahead = rows_ahead(matrix)
    for first in range(0, len(rows), _TILE_ROWS):
        count = min(_TILE_ROWS, len(rows) - first)
        for place in range(count):
            row = first + place
            prefetch(matrix, rows[min(row + ahead, last)])
            root = np.sqrt(weights[row])
            for column in range(len(own)):
                tile[column, place] = own[column, row] * root
            source = matrix[rows[row]]
            for member in range(len(centres)):
                members[member, place] = (source[member] - centres[member]) * root
        for left in range(0, padded, 3):
            for right in range(0, left + 1, 3):
                _add_nine_products(tile, count, left, right, sums)
    for left in range(len(result)):
        for right in range(left + 1):
            result[left, right] = result[right, left] = sums[left, right]


@compiled
def _add_nine_products(tile: Floats, count: int, left: int, right: int, sums: Floats) -> None:
    """Of three columns with three others. Their nine sums stay in registers."""
    a, b, c = tile[left], tile[left + 1], tile[left + 2]
    x, y, z = tile[right], tile[right + 1], tile[right + 2]
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for row in range(count):
        ax += a[row] * x[row]
        ay += a[row] * y[row]
        az += a[row] * z[row]
        bx += b[row] * x[row]
        by += b[row] * y[row]
        bz += b[row] * z[row]
        cx += c[row] * x[row]
        cy += c[row] * y[row]
        cz += c[row] * z[row]
    for place, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
        sums[left + place // 3, right + place % 3] += total
