"""Compiled loops that find where a Cholesky factor has entries, from the elimination tree (Liu, 1990)."""

import numpy as np

from oddsmith.base.arrays import Integers
from oddsmith.base.compiled import compiled


@compiled
def list_neighbours(places: Integers, starts: Integers, neighbours: Integers) -> None:
    """For each effect, list the earliest effect of each row that it appears in.

    Eliminating that one joins all of the row's others, so these edges stand for every pair in the row.
    """
    for row in range(len(places)):
        for place in places[row]:
            starts[place + 1] += 1
    for place in range(len(starts) - 1):
        starts[place + 1] += starts[place]
    filled = starts[:-1].copy()
    for row in range(len(places)):
        earliest = places[row, 0]
        for place in places[row]:
            earliest = min(earliest, place)
        for place in places[row]:
            neighbours[filled[place]] = earliest
            filled[place] += 1


@compiled
def count_entries(starts: Integers, neighbours: Integers, most: int, counts: Integers) -> bool:
    """Add each column's entries below the diagonal to `counts`. False as soon as they pass `most` in all."""
    parents = np.full(len(counts), -1)
    last_seen = np.full(len(counts), -1)
    total = 0
    for place in range(len(counts)):
        last_seen[place] = place
        for edge in range(starts[place], starts[place + 1]):
            column = np.int64(neighbours[edge])
            while last_seen[column] != place:
                if parents[column] < 0:
                    parents[column] = place
                counts[column] += 1
                total += 1
                last_seen[column] = place
                column = parents[column]
        if total > most:
            return False
    return True


@compiled
def list_entries(starts: Integers, neighbours: Integers, column_starts: Integers, indices: Integers) -> None:
    """Fill in the rows of each sparse column's entries: the diagonal, and then the others in order."""
    sparse = len(column_starts) - 1
    last_seen = np.full(sparse, -1)
    filled = column_starts[:-1].copy()
    for place in range(len(starts) - 1):
        if place < sparse:
            last_seen[place] = place
            indices[filled[place]] = place
            filled[place] += 1
        for edge in range(starts[place], starts[place + 1]):
            column = np.int64(neighbours[edge])
            while column < sparse and last_seen[column] != place:
                indices[filled[column]] = place
                filled[column] += 1
                last_seen[column] = place
                column = np.int64(indices[column_starts[column] + 1])  # Its parent in the tree.


@compiled
def find_slots(places: Integers, starts: Integers, indices: Integers, corner: int, slots: Integers) -> None:
    """Where each pair of a row's effects is stored, with the pairs in the order of `np.tril_indices`."""
    sparse = len(starts) - 1
    for row in range(len(places)):
        pair = 0
        for first in range(places.shape[1]):
            for second in range(first + 1):
                column = np.int64(min(places[row, first], places[row, second]))
                below = np.int64(max(places[row, first], places[row, second]))
                if column >= sparse:
                    slots[row, pair] = len(indices) + (column - sparse) * corner + below - sparse
                else:
                    low = starts[column]
                    high = starts[column + 1] - 1
                    while low < high:
                        middle = (low + high) // 2
                        if indices[middle] < below:
                            low = middle + 1
                        else:
                            high = middle
                    slots[row, pair] = low
                pair += 1
