"""The number of rows, and their weight, in each class."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, are_whole, slices

# bincount copies its labels as 64-bit numbers, so it is given a block at a time.
_BLOCK_ROWS = 2**17
# For so few classes, a comparison with each is quicker than bincount.
_FEW_CLASSES = 4


def label_totals(labels: Integers, weights: Floats | None, label_count: int) -> Floats:
    """The weight of each class. A row with the label -1 is in none."""
    if weights is None and label_count <= _FEW_CLASSES:
        return np.array([np.count_nonzero(labels == label) for label in range(label_count)], dtype=float)
    if weights is not None and label_count == 2 and not np.isnan(weights.sum()):
        return np.array([np.einsum("i,i", weights, labels == label, dtype=float) for label in (0, 1)])
    totals = np.zeros(label_count + 1)
    for block in slices(len(labels), _BLOCK_ROWS):
        places = np.add(labels[block], 1, dtype=np.intp)
        totals += np.bincount(places, None if weights is None else weights[block], label_count + 1)
    return totals[1:]


def in_use(labels: Integers, weights: Floats | None) -> Integers:
    """The labels, with -1 for each row of weight zero, since such a row isn't there."""
    if weights is None or weights.min(initial=1) > 0:
        return labels
    return np.where(weights > 0, labels, -1)


def are_frequencies(weights: Floats | None) -> bool:
    """Whether each row stands for a whole number of observations, which a split may then divide."""
    return weights is None or are_whole(weights)


class ClassCounts(Struct, frozen=True):
    """By class, the `rows` that have any weight and their `weights`."""

    rows: Integers
    weights: Floats
    are_frequencies: bool

    @classmethod
    def of(cls, labels: Integers, weights: Floats | None, label_count: int) -> "ClassCounts":
        """The counts of these rows."""
        rows = label_totals(in_use(labels, weights), None, label_count)
        totals = rows if weights is None else label_totals(labels, weights, label_count)
        return cls(rows.astype(np.int64), totals, are_frequencies(weights))
