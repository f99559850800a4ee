"""The order in which the effects are eliminated, and the entries that their Cholesky factor then has.

Two effects are joined if a row has both. The grouping with the most levels goes first: its levels share no
rows, so its part is block-diagonal. Nested groupings follow from the inside out, and fill nothing in. Crossed
ones fill in the last columns, which are then held as a dense corner for LAPACK.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, running
from oddsmith.base.errors import FitError
from oddsmith.base.words import amount, listed
from oddsmith.solve.mixed.laplace import pattern_loops

# Past this many entries, or nanoseconds for one factor, a fit would take hours or outgrow the memory.
_MOST_ENTRIES = 40_000_000
_MOST_NANOSECONDS = 4e9
# A factor that is cheaper than this isn't worth the search for a better order.
_CHEAP_NANOSECONDS = 3e7
# A grouping with so few levels costs little in the dense corner, and anywhere else would join everything.
_FEW_LEVELS = 300


class FactorPattern(Struct, frozen=True):
    """Where the lower triangle of a matrix over the effects is stored: sparse columns, then a dense corner.

    Attributes:
        places: (rows, a row's effects): the place of each in the order of elimination.
        slots: (rows, pairs of a row's effects): where each pair's entry is stored.
        starts: where each sparse column's entries start. The first is on the diagonal.
        indices: the row of each of those entries.
        corner: how many columns are dense. They are stored after the others, column by column.
    """

    places: Integers
    slots: Integers
    starts: Integers
    indices: Integers
    corner: int

    @property
    def size(self) -> int:
        """The number of effects."""
        return len(self.starts) - 1 + self.corner

    def identity(self) -> Floats:
        """The entries of the identity matrix."""
        entries = np.zeros(len(self.indices) + self.corner**2)
        entries[self.starts[:-1]] = 1.0
        entries[len(self.indices) :: self.corner + 1] = 1.0
        return entries

    def corner_of(self, entries: Floats) -> Floats:
        """A view of the dense corner, as LAPACK takes it."""
        return entries[len(self.indices) :].reshape(self.corner, self.corner).T


class _Elimination(Struct, frozen=True):
    """One order of the effects, with the count of each column's entries and the cheapest dense corner."""

    places: Integers
    neighbour_starts: Integers
    neighbours: Integers
    counts: Integers
    corner: int
    nanoseconds: float


def find_pattern(codes: Sequence[Integers], sizes: Sequence[int]) -> FactorPattern:
    """The pattern for groupings that give each level `sizes` effects. Their codes run from 0 without gaps."""
    level_counts = [int(each.max()) + 1 for each in codes]
    order = sorted(range(len(codes)), key=lambda grouping: -level_counts[grouping])
    # The levels of all the groupings are numbered together, the largest grouping's first.
    firsts = dict(zip(order, running(np.array([level_counts[each] for each in order])), strict=False))
    levels = [each + firsts[grouping] for grouping, each in enumerate(codes)]
    widths = np.concatenate([np.full(level_counts[each], sizes[each]) for each in order])

    best = _eliminate(levels, sizes, widths, np.arange(len(widths)))
    large = [levels[each] for each in order if level_counts[each] > _FEW_LEVELS]
    if best.nanoseconds > _CHEAP_NANOSECONDS and len(large) > 1:
        banded = _eliminate(levels, sizes, widths, _banded_order(large, len(widths)))
        best = min(best, banded, key=lambda each: each.nanoseconds)
    if best.nanoseconds > _MOST_NANOSECONDS + 100 * best.places.size * sum(sizes):
        raise FitError(
            f"Groupings with {listed([amount(count) for count in level_counts])} levels are crossed too "
            "widely to fit: apart from the largest, there is room for about 7,000 effects. Merge the rare "
            "levels of the smaller groupings, or leave out one of them or its slopes."
        )
    return _laid_out(best)


def _eliminate(
    levels: Sequence[Integers], sizes: Sequence[int], widths: Integers, order: Integers
) -> _Elimination:
    """Count the factor's entries when the levels go in this order. `widths` counts each level's effects."""
    first_places = np.empty(len(order), np.int64)
    first_places[order] = running(widths[order])[:-1]
    columns = [first_places[each, None] + np.arange(size) for each, size in zip(levels, sizes, strict=True)]
    places = np.hstack(columns).astype(np.uint32)
    counts = np.ones(widths.sum(), np.int64)
    starts = np.zeros(len(counts) + 1, np.int64)
    neighbours = np.empty(places.size, np.uint32)
    pattern_loops.list_neighbours(places, starts, neighbours)
    if not pattern_loops.count_entries(starts, neighbours, _MOST_ENTRIES + places.size * sum(sizes), counts):
        return _Elimination(places, starts, neighbours, counts, 0, np.inf)

    corners = np.arange(len(counts), -1, -1.0)
    # LAPACK is far faster for each product, but has to be loaded and called.
    costs = running(counts**2 / 2) + corners**3 / 90 + corners**2 + 2e4 * (corners > 0)
    sparse = int(costs.argmin())
    return _Elimination(places, starts, neighbours, counts, len(counts) - sparse, float(costs[sparse]))


def _banded_order(large: Sequence[Integers], level_count: int) -> Integers:
    """The largest grouping, the other large ones in reverse Cuthill-McKee order, and then the small ones.

    It suits groupings that are only locally crossed, as pupils are with the teachers of their own town.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    leading, *others = large
    ends = (np.tile(leading, len(others)), np.concatenate(others))
    joined = int(ends[1].max()) + 1
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(joined, joined))
    banded = reverse_cuthill_mckee((graph + graph.T).tocsr(), symmetric_mode=True)
    order = np.arange(level_count)
    order[int(leading.max()) + 1 : joined] = banded[banded > leading.max()]
    return order


def _laid_out(elimination: _Elimination) -> FactorPattern:
    places = elimination.places
    starts = running(elimination.counts[: len(elimination.counts) - elimination.corner])
    indices = np.empty(starts[-1], np.uint32)
    pattern_loops.list_entries(elimination.neighbour_starts, elimination.neighbours, starts, indices)
    rows, width = places.shape
    slots = np.empty((rows, width * (width + 1) // 2), np.uint32)
    pattern_loops.find_slots(places, starts, indices, elimination.corner, slots)
    return FactorPattern(places, slots, starts, indices, elimination.corner)
