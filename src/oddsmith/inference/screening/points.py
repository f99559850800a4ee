"""Many columns, each as a list of points with every label's weight at each."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Numbers, slices

# Numbers in one tile of a pass: few enough that a chain of NumPy steps stays in cache.
_TILE = 2**18
# Columns with no more points than this need no short cuts.
FEW_POINTS = 512


class Points(Struct, frozen=True):
    """A point is a row, or all the rows that share a value.

    Attributes:
        values: (columns, points).
        counts: (labels, columns, points), or (labels, 1, points) if all the columns have the same.
    """

    values: Numbers
    counts: Floats

    def of_columns(self, chosen: Flags | slice) -> "Points":
        """Some of the columns."""
        if isinstance(chosen, np.ndarray) and chosen.all():
            return self
        counts = self.counts if self.counts.shape[1] == 1 else self.counts[:, chosen]
        return Points(self.values[chosen], counts)

    def of_points(self, chosen: slice) -> "Points":
        """Some of each column's points."""
        return Points(self.values[:, chosen], self.counts[..., chosen])

    def summed(self, function: Callable[..., Floats], *per_column: Floats) -> Floats:
        """Each column's sums, tile by tile. The function takes a tile's values, counts and `per_column`."""
        columns, length = self.values.shape
        sums = []
        for some in slices(columns, max(_TILE // length, 1)):
            strip = self.of_columns(some)
            arguments = [each[some] for each in per_column]
            tiles = (strip.of_points(part) for part in slices(length, _TILE))
            by_tile = [function(tile.values, tile.counts, *arguments) for tile in tiles]
            sums.append(np.sum(by_tile, axis=0, dtype=float))
        return np.concatenate(sums)


def weighted_sums(amounts: Numbers, weights: Floats) -> Floats:
    """For each column. Unlike `vecdot`, `dot` lets other threads run however small its result."""
    if len(weights) == 1:
        return np.asarray(np.dot(amounts, weights[0]))
    return np.asarray(np.vecdot(amounts, weights))


def entropies(totals: Floats) -> Floats:
    """The loss of the model that knows only the labels' totals, for each row of them."""
    shares = np.divide(totals, totals.sum(axis=1)[:, None], out=np.ones(totals.shape), where=totals > 0)
    return np.asarray(-(totals * np.log(shares)).sum(axis=1))
