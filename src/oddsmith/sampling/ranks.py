"""Stratified random splits that can be worked out one partition at a time.

A class's rows take the ranks 0, 1, 2... in table order, a row of whole weight w taking w of them. The ranks
are shared out among the parts at random and in exact proportion, without ever being listed. The parts of any
run of ranks follow from the seed, the class and its total, so a row gets the same part by every route.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from oddsmith.base.arrays import Flags, Floats, Integers, running
from oddsmith.base.errors import LimitError
from oddsmith.base.records import cached_property
from oddsmith.sampling.counts import are_frequencies

CHUNK = 4096


class Ranks(Struct, frozen=True):
    """Where one partition lies in its table: by class, its `first` rank and the table's `totals`.

    `are_frequencies` says whether every weight of the table is whole, so that ranks count weight.
    """

    first: Integers
    totals: Integers
    are_frequencies: bool


def divides_rows(weights: Floats, ranks: Ranks | None) -> bool:
    """Whether a row's weight may be divided among parts. That is decided for the table as a whole."""
    return are_frequencies(weights) if ranks is None else ranks.are_frequencies


def parts_by_rank(
    labels: Integers, shares: Sequence[float], seed: int, stream: int, ranks: Ranks | None
) -> Integers:
    """Each row's part, or -1 where it has no label. Without `ranks`, these rows are the whole table."""
    parts = np.full(len(labels), -1, dtype=np.int8)
    for label in range(int(labels.max(initial=-1)) + 1):
        rows = np.flatnonzero(labels == label)
        first = 0 if ranks is None else int(ranks.first[label])
        total = len(rows) if ranks is None else int(ranks.totals[label])
        parts[rows] = RankSplit(total, shares, seed, label, stream).parts(first, first + len(rows))
    return parts


def divide_by_rank(
    labels: Integers, weights: Floats, shares: Sequence[float], seed: int, stream: int, ranks: Ranks | None
) -> Floats:
    """Shaped (parts, rows): each whole weight, divided as that many copies of its row would be."""
    check_divisible(weights.sum(dtype=np.float64))
    divided = np.zeros((len(shares), len(labels)))
    for label in range(int(labels.max(initial=-1)) + 1):
        rows = np.flatnonzero(labels == label)
        counts = weights[rows].astype(np.int64)
        first = 0 if ranks is None else int(ranks.first[label])
        total = int(counts.sum() if ranks is None else ranks.totals[label])
        divided[:, rows] = RankSplit(total, shares, seed, label, stream).divide(first, counts)
    return divided


def check_divisible(total: float) -> None:
    """Refuse weights whose ranks floating point can't count."""
    if total > 2**53:
        raise LimitError(f"The weights sum to {total:.3g}, and at most 9e15 can be split. Scale them down.")


class RankSplit(Struct, frozen=True, dict=True):
    """How one class's `total` ranks fall into parts. `stream` keeps folds independent of the split."""

    total: int
    shares: Sequence[float]
    seed: int
    label: int
    stream: int = 0

    def parts(self, start: int, stop: int) -> Integers:
        """The part that each of the ranks start .. stop - 1 falls in."""
        return _parts(self._subsets, start, stop)

    def divide(self, start: int, counts: Integers) -> Integers:
        """Shaped (parts, rows): the counts divided, for consecutive rows whose first rank is `start`."""
        edges = np.concatenate(([start], start + np.cumsum(counts, dtype=np.int64)))
        parts = []
        for subset in self._subsets:
            drawn = subset.count_below(edges)
            parts.append(np.diff(drawn))
            edges = edges - drawn
        return np.array([*parts, np.diff(edges)])

    @cached_property
    def _subsets(self) -> list["_RandomSubset"]:
        """Each part but the last draws its ranks from those that the earlier parts left."""
        random = np.random.default_rng([self.seed, self.label, self.stream])
        subsets = []
        left = self.total
        for size in apportion(self.total, self.shares)[:-1]:
            subsets.append(_RandomSubset(left, size, random))
            left -= size
        return subsets


def apportion(total: int, shares: Sequence[float]) -> list[int]:
    """Whole sizes in proportion, by the largest remainder method. The first part is never left empty."""
    units = [round(share * 1e12) for share in shares]
    sizes, remainders = zip(*(divmod(total * unit, sum(units)) for unit in units), strict=True)
    claims = sorted(range(len(units)), key=lambda part: (part > 0 or sizes[0] > 0, -remainders[part]))
    favoured = claims[: total - sum(sizes)]
    return [size + (part in favoured) for part, size in enumerate(sizes)]


def _parts(subsets: Sequence["_RandomSubset"], start: int, stop: int) -> Integers:
    """Part 0 for the ranks in the first subset. The others are ranked anew, for the later subsets."""
    drawn = subsets[0].contains(start, stop)
    parts = (~drawn).view(np.int8)
    if len(subsets) > 1:
        left = np.flatnonzero(~drawn)
        first = start - int(subsets[0].count_below(np.array([start]))[0]) if start else 0
        parts[left] = 1 + _parts(subsets[1:], first, first + len(left))
    return parts


class _RandomSubset:
    """Exactly `size` of `total` ranks, drawn at random.

    Each chunk of ranks has a quota, which it fills by one shuffled pattern, rotated by an offset of its own.
    So counting the drawn ranks below any rank is a look-up. The tail is shuffled afresh, and takes the rest.
    """

    def __init__(self, total: int, size: int, random: np.random.Generator) -> None:
        self.chunks = max(total // CHUNK - 1, 0)
        self.in_chunks = 0
        if self.chunks:
            self.quota, remainder = divmod(size * CHUNK, total)
            self.fraction = (remainder << 42) // total
            self.salt = random.integers(1 << 63, dtype=np.uint64)
            order = np.tile(random.permutation(CHUNK), 2)
            self.patterns = np.array([order < self.quota, order <= self.quota])
            self.in_chunks = int(self._before_chunk(np.array(self.chunks)))
        self.tail = random.permutation(total - self.chunks * CHUNK) < size - self.in_chunks

    def contains(self, start: int, stop: int) -> Flags:
        """Whether each of the ranks start .. stop - 1 is drawn."""
        end = self.chunks * CHUNK
        tail: Flags = self.tail[max(start - end, 0) : max(stop - end, 0)]
        if start >= end:
            return tail
        chunks = np.arange(start // CHUNK, -(-min(stop, end) // CHUNK))
        drawn = sliding_window_view(self.patterns, CHUNK, axis=1)[self._pattern(chunks)].ravel()
        return np.concatenate((drawn[start % CHUNK :][: min(stop, end) - start], tail))

    def count_below(self, ranks: Integers) -> Integers:
        """How many drawn ranks lie below each of these ascending ranks."""
        end = self.chunks * CHUNK
        in_chunks, in_tail = np.split(ranks, [ranks.searchsorted(end)])
        counts: Integers = self.in_chunks + running(self.tail)[in_tail - end]
        if not len(in_chunks):
            return counts
        chunks, places = np.divmod(in_chunks, CHUNK)
        pattern, offset = self._pattern(chunks)
        before = running(self.patterns)
        within = before[pattern, offset + places] - before[pattern, offset]
        return np.concatenate((self._before_chunk(chunks) + within, counts))

    def _before_chunk(self, chunks: Integers) -> Integers:
        """How many drawn ranks lie in the chunks before each of these."""
        # chunks * fraction / 2**42, multiplied in two halves so that it can't overflow.
        extra = ((chunks >> 21) * self.fraction + ((chunks & 0x1FFFFF) * self.fraction >> 21)) >> 21
        before: Integers = chunks * self.quota + extra
        return before

    def _pattern(self, chunks: Integers) -> tuple[Integers, Integers]:
        """An index into the rotated `patterns`: each chunk's row, and its offset, a hash of its number."""
        mixed = (chunks.astype(np.uint64) + self.salt) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
        offsets = (mixed >> np.uint64(40)).astype(np.int64) % CHUNK
        return self._before_chunk(chunks + 1) - self._before_chunk(chunks) - self.quota, offsets
