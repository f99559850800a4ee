"""Compiled products of a sparse matrix S, which each loop takes as the three arrays of `CompressedRows`.

Those hold unsigned integers, which spares Numba a test for negative positions.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled
from oddsmith.matrix.parts import CompressedRows


@compiled
def add_times(starts: Integers, indices: Integers, data: Floats, vectors: Floats, result: Floats) -> None:
    """Add S v to a row of `result`, for each of the vectors v."""
    for which in range(len(vectors)):
        vector = vectors[which]
        for row in range(len(starts) - 1):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += data[entry] * vector[indices[entry]]
            result[which, row] += total


@compiled
def add_transposed_times(
    starts: Integers, indices: Integers, data: Floats, vectors: Floats, result: Floats
) -> None:
    """Add S'v to a row of `result`, for each of the vectors v.

    Additions to one total wait for each other, so vectors go four at a time while they last.
    """
    fours = len(vectors) // 4 * 4
    for first in range(0, fours, 4):
        for row in range(len(starts) - 1):
            for entry in range(starts[row], starts[row + 1]):
                column = indices[entry]
                value = data[entry]
                for place in range(4):
                    result[first + place, column] += value * vectors[first + place, row]
    for which in range(fours, len(vectors)):
        totals = result[which]
        for row in range(len(starts) - 1):
            factor = vectors[which, row]
            for entry in range(starts[row], starts[row + 1]):
                totals[indices[entry]] += data[entry] * factor


@compiled
def add_squares(starts: Integers, indices: Integers, data: Floats, weights: Floats, result: Floats) -> None:
    """Add the diagonal of S'WS to `result`."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            result[indices[entry]] += data[entry] * data[entry] * weights[row]


@compiled
def add_gram(
    starts: Integers,
    indices: Integers,
    data: Floats,
    roots: Floats,
    weighted: Floats,
    half: Floats,
    cross: Floats,
) -> None:
    """Add one triangle of S'WS to `half`, with its diagonal halved, and S'WD to `cross`.

    `roots` is the root of W's diagonal, and `weighted` is the dense D with its rows times `roots`.
    """
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column = indices[entry]
            value = data[entry] * roots[row]
            for dense in range(weighted.shape[1]):
                cross[column, dense] += value * weighted[row, dense]
            half[column, column] += 0.5 * value * value
            for other in range(starts[row], entry):
                half[indices[other], column] += value * roots[row] * data[other]


@compiled
def add_quadratic(
    starts: Integers,
    indices: Integers,
    data: Floats,
    dense: Floats,
    inner: Floats,
    cross: Floats,
    result: Floats,
) -> None:
    """Add s' inner s + 2 s' cross d for each row's sparse part s and dense part d."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column = indices[entry]
            total = 0.0
            for place in range(dense.shape[1]):
                total += 2.0 * cross[column, place] * dense[row, place]
            for other in range(starts[row], starts[row + 1]):
                total += inner[column, indices[other]] * data[other]
            result[row] += data[entry] * total


@compiled
def widen_extent(
    starts: Integers, indices: Integers, data: Floats, rows: Integers, low: Floats, high: Floats
) -> None:
    """Stretch each column's `low` and `high` over these rows, counting the zeros that aren't stored."""
    stored = np.zeros(len(low), np.int64)
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            column = indices[entry]
            low[column] = min(low[column], data[entry])
            high[column] = max(high[column], data[entry])
            stored[column] += 1
    for place in range(len(low)):
        if stored[place] < len(rows):
            low[place] = min(low[place], 0.0)
            high[place] = max(high[place], 0.0)


@compiled
def copy_columns(starts: Integers, indices: Integers, data: Floats, places: Integers, result: Floats) -> None:
    """Write column j into `result[places[j]]`, where that place is not negative."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            if places[indices[entry]] >= 0:
                result[places[indices[entry]], row] = data[entry]


def keep_columns(rows: CompressedRows, places: Integers) -> CompressedRows:
    """The same rows with column j moved to `places[j]`, or dropped where that is negative."""
    entries = int(rows.starts[-1] - rows.starts[0])
    starts = np.zeros(len(rows.starts), np.uint64)
    indices = np.empty(entries, np.uint32)
    data = np.empty(entries)
    _copy_kept(*rows, places, (starts, indices, data))
    return CompressedRows(starts, indices[: starts[-1]], data[: starts[-1]])


@compiled
def _copy_kept(
    starts: Integers,
    indices: Integers,
    data: Floats,
    places: Integers,
    kept: tuple[Integers, Integers, Floats],
) -> None:
    new_starts, new_indices, new_data = kept
    count = 0
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            # Every entry is written, and one that is dropped is overwritten: that avoids a branch.
            place = places[indices[entry]]
            new_indices[count] = place
            new_data[count] = data[entry]
            count += place >= 0
        new_starts[row + 1] = count
