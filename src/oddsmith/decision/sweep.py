"""The cumulative counts at each distinct score, from which every decision figure follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, running, slices
from oddsmith.base.caching import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import RANK_MEASURES, Counts

_WORTH_THREADS = 200_000
_BLOCK = 1 << 16


Totals = tuple[Numbers, Numbers]  # tp and fp at consecutive stops; integers unless weights are fractional.


@dataclass(frozen=True, eq=False)
class Lookup:
    """Unweighted rows in a form that gives the totals of any block, without the memory for them all."""

    rare_keys: Floats  # The sorted keys of the rows with the rarer label.
    events_are_rarer: bool
    alarms: Integers | None  # At each stop; None if there are no ties, when it is the stop itself.

    def totals(self, keys: Floats, block: slice) -> Totals:
        part = keys[block]
        start, end = self.rare_keys.searchsorted(part[0]), self.rare_keys.searchsorted(part[-1], side="right")
        rare = start + running(np.bincount(part.searchsorted(self.rare_keys[start:end]), minlength=len(part)))
        stops = np.arange(block.start, block.start + len(rare))
        common = (stops if self.alarms is None else self.alarms[stops]) - rare
        return (rare, common) if self.events_are_rarer else (common, rare)


@dataclass(frozen=True, eq=False)
class Sweep:
    """At stop k the k highest distinct scores are alarms: stop 0 raises none and the last raises all."""

    keys: Floats  # The distinct scores, negated so that NumPy's rising order puts the highest first.
    events: float
    others: float
    source: Totals | Lookup

    @cached_property
    def _totals(self) -> Totals:
        source = self.source
        if not isinstance(source, Lookup):
            return source
        tp, fp = np.zeros((2, self.last + 1), dtype=np.int64)

        def fill(block: slice) -> None:
            tp[_around(block)], fp[_around(block)] = source.totals(self.keys, block)

        list(in_threads(fill, blocks(self.last)))
        return tp, fp

    @property
    def tp(self) -> Numbers:
        return self._totals[0]

    @property
    def fp(self) -> Numbers:
        return self._totals[1]

    @property
    def last(self) -> int:
        return len(self.keys)

    @property
    def levels(self) -> Floats:
        """The distinct scores, highest first."""
        return 0.0 - self.keys

    def level(self, stop: int) -> float:
        """The lowest score that is an alarm at `stop`, which counts from 1."""
        return 0.0 - float(self.keys[stop - 1])

    def stop(self, cut: float) -> int:
        """The stop at which the alarms are the scores >= `cut`."""
        return int(self.keys.searchsorted(-cut, side="right"))

    def stops(self, cuts: Floats) -> Integers:
        return self.keys.searchsorted(-cuts, side="right")

    def counts(self, stops: Any = slice(None)) -> Counts:
        return self.counts_from(self.tp[stops], self.fp[stops])

    def counts_from(self, tp: Any, fp: Any) -> Counts:
        return Counts(tp, fp, self.events - tp, self.others - fp)

    def stretch(self, block: slice) -> Totals:
        """tp and fp at the stops on both sides of a block of distinct scores."""
        if isinstance(self.source, Lookup) and self.last > _BLOCK and "_totals" not in vars(self):
            return self.source.totals(self.keys, block)
        return self.tp[_around(block)], self.fp[_around(block)]

    def steps(self, block: slice) -> tuple[Numbers, Numbers]:
        """The events and the others at each of a block of distinct scores."""
        tp, fp = self.stretch(block)
        return np.diff(tp), np.diff(fp)

    def measure(self, name: str) -> float:
        """One of RANK_MEASURES; NaN where it is undefined."""
        measure = RANK_MEASURES[name]

        def part(block: slice) -> Any:
            return measure.stretch(*self.stretch(block), self.events, self.others)

        parts = list(in_threads(part, blocks(self.last)))
        return min(float(measure.merge(parts)), 1.0) if parts else np.nan

    def spread(self, most: int, near: int | None = None) -> Integers:
        """Up to `most` stops that trace the curves well: dense at both ends, and densest around `near`."""
        if self.last < most:
            return np.arange(self.last + 1)
        # Each of four parts gets a quarter: events, others, the two ends, and the two sides of `near`.
        part = (most - 3) // (3 if near is None else 4)
        shares = np.linspace(0, 1, part + 2)[1:-1]
        steps = _widening(self.last, part // 2)
        stops = [
            np.array([0, self.last]),
            self.tp.searchsorted((shares * self.events).astype(self.tp.dtype)),
            self.fp.searchsorted((shares * self.others).astype(self.fp.dtype)),
            steps,
            self.last - steps,
        ]
        if near is not None:
            stops += [np.array([near]), near - steps, near + steps]
        return np.unique(np.concatenate(stops).clip(0, self.last))


def _around(block: slice) -> slice:
    return slice(block.start, block.stop + 1)


def _widening(span: int, count: int) -> Integers:
    """`count` distinct distances up to `span`, starting at single steps and growing geometrically."""
    return np.arange(count) + np.geomspace(1, max(span - count, 1), count).astype(np.int64)


def blocks(length: int) -> list[slice]:
    """Slices small enough that a chain of NumPy steps stays in the cache."""
    return slices(length, _BLOCK)


def sweep_of(values: Floats, is_event: Flags, weights: Numbers | None = None) -> Sweep:
    """The sweep of finite scores with positive weights."""
    if weights is None:
        return _unweighted(values, is_event)
    order, keys = in_order(0.0 - values)
    signed = np.where(is_event, weights, -weights).take(order)  # One scattered read serves both labels.
    tp, fp = running(signed.clip(min=0)), running((0 - signed).clip(min=0))
    if not (edges := _edges(keys)).all():
        keys, tp, fp = keys[edges[:-1]], tp[edges], fp[edges]
    return Sweep(keys, tp[-1].item(), fp[-1].item(), (tp, fp))


def in_order(keys: Floats) -> tuple[Integers, Floats]:
    """The order that sorts float64 keys, and the sorted keys, at a fraction of the cost of argsort.

    Each key lends its last bits to its row number, so that a plain sort carries the rows along. That can
    misplace only keys that agree in all their other bits, and a merge sort mends those in about one pass.
    """
    row_bits = (1 << len(keys).bit_length()) - 1
    # As integers, the bits of negative floats run backwards.
    packed = keys.view(np.int64) ^ ((keys.view(np.int64) >> 63) & np.iinfo(np.int64).max)
    packed &= ~row_bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = np.bitwise_and(packed, row_bits, out=packed)
    keys = keys.take(order)
    mended = keys.argsort(kind="stable")
    return order.take(mended), keys.take(mended)


def _edges(keys: Floats) -> Flags:
    """Which gaps between sorted keys, the two ends included, separate different values."""
    edges = np.ones(len(keys) + 1, dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=edges[1:-1])
    return edges


def _unweighted(values: Floats, is_event: Flags) -> Sweep:
    """Plain sorts are several times quicker than argsort, so sort the rarer label apart and look it up."""
    events = int(np.count_nonzero(is_event))
    events_are_rarer = 2 * events <= len(values)

    def sort(rare_only: bool) -> Floats:
        keys = np.empty(min(events, len(values) - events) if rare_only else len(values))
        filled = 0
        for block in blocks(len(values)):  # Fresh memory costs as much as the sort, so take no more.
            part = values[block].compress(is_event[block] == events_are_rarer) if rare_only else values[block]
            filled += len(np.subtract(0.0, part, out=keys[filled : filled + len(part)]))
        keys.sort()
        return keys

    keys, rare_keys = (in_threads if len(values) >= _WORTH_THREADS else map)(sort, [False, True])
    edges = _edges(keys)
    alarms = None if edges.all() else np.flatnonzero(edges)
    distinct = keys if alarms is None else keys[alarms[:-1]]
    return Sweep(distinct, events, len(values) - events, Lookup(rare_keys, events_are_rarer, alarms))
