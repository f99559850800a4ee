"""Deals the ranks 0 .. total - 1 into parts of exact sizes, at random, without listing them.

A label's rows take ranks in table order, a row of whole weight w taking w of them. Any stretch of ranks
can be dealt knowing only the seed, the label and its total, so every engine gives a row the same role.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddsmith.base.arrays import Flags, Integers, running
from oddsmith.base.caching import cached_property

CHUNK = 4096


@dataclass(frozen=True)
class Deal:
    """How one label's `total` ranks fall into parts. `stream` keeps folds independent of the split."""

    total: int
    shares: Sequence[float]
    seed: int
    label: int
    stream: int = 0

    def roles(self, start: int, stop: int) -> Integers:
        """The part that each of the ranks start .. stop - 1 falls in."""
        return _roles(self._draws, start, stop)

    def divide(self, start: int, counts: Integers) -> Integers:
        """(parts, rows): each row's count divided, for consecutive rows whose first rank is `start`."""
        edges = np.concatenate(([start], start + np.cumsum(counts, dtype=np.int64)))
        parts = []
        for draw in self._draws:
            drawn = draw.before(edges)
            parts.append(np.diff(drawn))
            edges = edges - drawn
        return np.array([*parts, np.diff(edges)])

    @cached_property
    def _draws(self) -> list["_Draw"]:
        """Each part but the last draws its ranks from those that the earlier parts left."""
        random = np.random.default_rng([self.seed, self.label, self.stream])
        draws, left = [], self.total
        for size in apportion(self.total, self.shares)[:-1]:
            draws.append(_Draw(left, size, random))
            left -= size
        return draws


def apportion(total: int, shares: Sequence[float]) -> list[int]:
    """Whole sizes in proportion, by largest remainder. The first part is never left empty."""
    units = [round(share * 1e12) for share in shares]
    sizes, remainders = zip(*(divmod(total * unit, sum(units)) for unit in units), strict=True)
    claims = sorted(range(len(units)), key=lambda part: (part > 0 or sizes[0] > 0, -remainders[part]))
    favoured = claims[: total - sum(sizes)]
    return [size + (part in favoured) for part, size in enumerate(sizes)]


def _roles(draws: Sequence["_Draw"], start: int, stop: int) -> Integers:
    drawn = draws[0].between(start, stop)
    roles = (~drawn).view(np.int8)
    if len(draws) > 1:
        left = np.flatnonzero(~drawn)
        first = start - int(draws[0].before(np.array([start]))[0]) if start else 0
        roles[left] = 1 + _roles(draws[1:], first, first + len(left))
    return roles


class _Draw:
    """Exactly `size` of `total` ranks.

    Each chunk of ranks has a quota, which it fills by one shuffled pattern turned by an offset of its own.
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

    def between(self, start: int, stop: int) -> Flags:
        """Whether each of the ranks start .. stop - 1 is drawn."""
        end = self.chunks * CHUNK
        tail: Flags = self.tail[max(start - end, 0) : max(stop - end, 0)]
        if start >= end:
            return tail
        chunks = np.arange(start // CHUNK, -(-min(stop, end) // CHUNK))
        drawn = sliding_window_view(self.patterns, CHUNK, axis=1)[self._pattern(chunks)].ravel()
        return np.concatenate((drawn[start % CHUNK :][: min(stop, end) - start], tail))

    def before(self, ranks: Integers) -> Integers:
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
        # chunks * fraction / 2**42, multiplied in two halves so that it can't overflow.
        extra = ((chunks >> 21) * self.fraction + ((chunks & 0x1FFFFF) * self.fraction >> 21)) >> 21
        before: Integers = chunks * self.quota + extra
        return before

    def _pattern(self, chunks: Integers) -> tuple[Integers, Integers]:
        """Each chunk's row in `patterns`, and its offset, which is a hash of its number."""
        mixed = (chunks.astype(np.uint64) + self.salt) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
        offsets = (mixed >> np.uint64(40)).astype(np.int64) % CHUNK
        return self._before_chunk(chunks + 1) - self._before_chunk(chunks) - self.quota, offsets
