"""The round numbers at which a column might be cut. They depend on its values, and not on the outcome."""

from typing import Self

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.columns.round_numbers import roundest, roundest_date

# There is an edge near each of this many quantiles, less one.
QUANTILES = 40
_MOST_CELLS = 4096


class Histogram(Struct, frozen=True):
    """The lowest value, the highest and the total weight in each cell of a binary grid, in ascending order.

    A cell holds the values that agree in all but their last bits, and as few bits are dropped as will leave
    a few thousand cells. The grids nest, so partitions merge to the same cells whatever the order of the
    rows.
    """

    lows: Floats
    highs: Floats
    weights: Floats
    dropped_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> Self:
        """From values in any order. NaN is left out, and no weights means ones."""
        if weights is None:
            ordered = np.sort(values)
        else:
            order = np.argsort(values)
            ordered = values[order]
            weights = weights[order]
        count = int(ordered.searchsorted(np.nan))
        ordered = ordered[:count]
        return cls._pooled(ordered, ordered, None if weights is None else weights[:count], 0)

    def merged(self, other: Self) -> Self:
        """The histogram of both sets of rows."""
        lows = np.concatenate([self.lows, other.lows])
        order = np.argsort(lows, kind="stable")
        highs = np.concatenate([self.highs, other.highs])[order]
        weights = np.concatenate([self.weights, other.weights])[order]
        return self._pooled(lows[order], highs, weights, max(self.dropped_bits, other.dropped_bits))

    @classmethod
    def _pooled(cls, lows: Floats, highs: Floats, weights: Floats | None, dropped_bits: int) -> Self:
        if not len(lows):
            return cls(lows, highs, np.zeros(0))
        bits = (lows + 0.0).view(np.uint64)  # The sum turns -0 into 0.
        changes = bits[1:] ^ bits[:-1]
        if np.count_nonzero(changes) >= _MOST_CELLS:
            # A sample says which changes are surely too small to matter, so that few are sorted.
            sample = np.sort(changes[:: max(len(changes) // (8 * _MOST_CELLS), 1)])
            large = np.sort(changes[changes >= max(sample[-_MOST_CELLS], np.uint64(1))])
            dropped_bits = max(dropped_bits, int(large[-_MOST_CELLS]).bit_length())
        starts = np.append(0, np.flatnonzero(changes >= np.uint64(2**dropped_bits)) + 1)
        if weights is None:
            totals = np.diff(starts, append=len(lows)).astype(float)
        else:
            totals = np.add.reduceat(weights, starts, dtype=float)
        return cls(lows[starts], np.maximum.reduceat(highs, starts), totals, dropped_bits)

    def round_edges(self, is_time: bool = False) -> Floats:
        """The roundest number near each quantile. A value that fills several has an edge on either side."""
        if len(self.weights) < 2:
            return np.zeros(0)
        first, last = gaps_by_quantile(self.weights, QUANTILES)
        edge_in = roundest_date if is_time else roundest
        spans = zip(self.highs[first].tolist(), self.lows[last + 1].tolist(), strict=True)
        return np.array([edge_in(above, up_to) for above, up_to in spans])


def gaps_by_quantile(weights: Floats, quantiles: int) -> tuple[Integers, Integers]:
    """The first and the last of the gaps between cells that lie nearest to each quantile."""
    shares = np.cumsum(weights)[:-1] / weights.sum()
    # The nudge keeps rounding in the sums from deciding a gap that is halfway between two quantiles.
    nearest = np.floor(shares * quantiles + (0.5 + 1e-9))
    first = np.flatnonzero(np.diff(nearest, prepend=-1))
    return first, np.append(first[1:], len(shares)) - 1
