"""Compiled loops over the sparse columns of a Cholesky factor, stored as `FactorPattern` says.

The rows that a column has below some row r are all among those of column r. So one walk down column r finds
them, and nothing outside the pattern is ever needed.
"""

import math

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled


@compiled
def eliminate(starts: Integers, indices: Integers, corner: int, entries: Floats) -> None:
    """Factor the sparse columns in place, which leaves their Schur complement in the corner."""
    sparse = len(starts) - 1
    for column in range(sparse):
        start = starts[column]
        stop = starts[column + 1]
        entries[start] = math.sqrt(entries[start])
        for entry in range(start + 1, stop):
            entries[entry] /= entries[start]
        for entry in range(start + 1, stop):
            target = np.int64(indices[entry])
            value = entries[entry]
            if target >= sparse:
                top = np.uint64(len(indices) + (target - sparse) * corner - sparse)
                for other in range(np.uint64(entry), np.uint64(stop)):
                    entries[top + indices[other]] -= value * entries[other]
            else:
                slot = starts[target]
                for other in range(entry, stop):
                    while indices[slot] != indices[other]:
                        slot += 1
                    entries[slot] -= value * entries[other]


@compiled
def solve_forwards(starts: Integers, indices: Integers, entries: Floats, vector: Floats) -> None:
    """The sparse columns' part in solving L x = vector, in place."""
    for column in range(len(starts) - 1):
        value = vector[column] / entries[starts[column]]
        vector[column] = value
        for entry in range(np.uint64(starts[column] + 1), np.uint64(starts[column + 1])):
            vector[indices[entry]] -= entries[entry] * value


@compiled
def solve_backwards(starts: Integers, indices: Integers, entries: Floats, vector: Floats) -> None:
    """The sparse columns' part in solving L'x = vector, in place."""
    for column in range(len(starts) - 2, -1, -1):
        total = vector[column]
        for entry in range(np.uint64(starts[column] + 1), np.uint64(starts[column + 1])):
            total -= entries[entry] * vector[indices[entry]]
        vector[column] = total / entries[starts[column]]


@compiled
def invert(starts: Integers, indices: Integers, corner: int, entries: Floats) -> None:
    """Turn the sparse columns into the inverse's by Takahashi's recurrence, once the corner has been."""
    sparse = len(starts) - 1
    products = np.empty(sparse + corner)
    for column in range(sparse - 1, -1, -1):
        start = starts[column]
        stop = starts[column + 1]
        # The later part of the inverse, times this column of the factor.
        products[: stop - start] = 0.0
        for entry in range(start + 1, stop):
            target = np.int64(indices[entry])
            value = entries[entry]
            if target >= sparse:
                top = np.uint64(len(indices) + (target - sparse) * corner - sparse)
                total = entries[top + indices[entry]] * value
                for other in range(np.uint64(entry + 1), np.uint64(stop)):
                    known = entries[top + indices[other]]
                    total += known * entries[other]
                    products[other - np.uint64(start)] += known * value
            else:
                slot = starts[target]
                total = entries[slot] * value
                for later in range(entry + 1, stop):
                    while indices[slot] != indices[later]:
                        slot += 1
                    total += entries[slot] * entries[later]
                    products[later - start] += entries[slot] * value
            products[entry - start] += total
        pivot = entries[start]
        diagonal = 1.0
        for entry in range(start + 1, stop):
            diagonal += products[entry - start] * entries[entry]
            entries[entry] = -products[entry - start] / pivot
        entries[start] = diagonal / pivot**2
