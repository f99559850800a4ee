"""The sweep: the cumulative counts at each distinct score, from which every figure of a threshold follows.

A *level* is a distinct score. A *stop* is a place for a threshold: at stop k the k highest levels are alarms,
so stop 0 raises none and the last raises all. One sort gives the counts at every stop.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, running, slices
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import RANK_MEASURES, Counts

_WORTH_THREADS = 200_000
_BLOCK = 1 << 16


# tp and fp at consecutive stops. They are integers unless the weights are fractional.
Totals = tuple[Numbers, Numbers]


class LazyTotals(Struct, frozen=True, eq=False):
    """Unweighted rows in a form that gives the totals of any block, without the memory for them all."""

    rare_keys: Floats  # The sorted keys of the rows with the rarer label.
    events_are_rarer: bool
    alarms: Integers | None  # At each stop. Without ties that is the stop itself, and this is None.

    def totals(self, keys: Floats, block: slice) -> Totals:
        """tp and fp at the stops on both sides of a block of the sweep's keys."""
        block_keys = keys[block]
        start = self.rare_keys.searchsorted(block_keys[0])
        end = self.rare_keys.searchsorted(block_keys[-1], side="right")
        rare_at_each = np.bincount(
            block_keys.searchsorted(self.rare_keys[start:end]), minlength=len(block_keys)
        )
        rare = start + running(rare_at_each)
        stops = np.arange(block.start, block.start + len(rare))
        alarms = stops if self.alarms is None else self.alarms[stops]
        common = alarms - rare
        if self.events_are_rarer:
            return (rare, common)
        return (common, rare)


@dataclass(frozen=True, eq=False)
class Sweep:
    """The counts at every stop of one set of scores."""

    keys: Floats  # The distinct scores, negated so that NumPy's rising order puts the highest first.
    events: float  # Their total weight.
    others: float  # That of the non-events.
    source: Totals | LazyTotals

    @cached_property
    def _totals(self) -> Totals:
        source = self.source
        if not isinstance(source, LazyTotals):
            return source
        tp, fp = np.zeros((2, self.last + 1), dtype=np.int64)

        def fill(block: slice) -> None:
            tp[_around(block)], fp[_around(block)] = source.totals(self.keys, block)

        list(in_threads(fill, blocks(self.last)))
        return tp, fp

    @property
    def tp(self) -> Numbers:
        """The events that are alarms at each stop."""
        return self._totals[0]

    @property
    def fp(self) -> Numbers:
        """The non-events that are alarms at each stop."""
        return self._totals[1]

    @property
    def last(self) -> int:
        """The stop at which every row is an alarm, which is also the number of levels."""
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
        """`stop` for each of many cuts."""
        return self.keys.searchsorted(-cuts, side="right")

    def counts(self, stops: Any = slice(None)) -> Counts:
        """The four counts at a stop, at an array of them, or at all."""
        return self.counts_from(self.tp[stops], self.fp[stops])

    def counts_from(self, tp: Any, fp: Any) -> Counts:
        """The four counts that go with these two."""
        return Counts(tp, fp, self.events - tp, self.others - fp)

    def stretch(self, block: slice) -> Totals:
        """tp and fp at the stops on both sides of a block of distinct scores."""
        are_cached = "_totals" in vars(self)
        if isinstance(self.source, LazyTotals) and self.last > _BLOCK and not are_cached:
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
        if parts:
            return min(float(measure.merge(parts)), 1.0)
        return np.nan

    def spread(self, most: int, near: int | None = None) -> Integers:
        """Up to `most` stops that trace the curves well: dense at both ends, and densest around `near`."""
        if self.last < most:
            return np.arange(self.last + 1)
        # Equal numbers go to even steps in recall, to those in fpr, to the two ends, and to around `near`.
        count = (most - 3) // (3 if near is None else 4)
        shares = np.linspace(0, 1, count + 2)[1:-1]
        steps = _widening(self.last, count // 2)
        stops = [
            np.array([0, self.last]),
            self.tp.searchsorted((shares * self.events).astype(self.tp.dtype)),
            self.fp.searchsorted((shares * self.others).astype(self.fp.dtype)),
            steps,
            self.last - steps,
        ]
        if near is not None:
            stops.append(self.around(near, count))
        return np.unique(np.concatenate(stops).clip(0, self.last))

    def around(self, near: int, count: int) -> Integers:
        """The two ends, and about `count` stops that are ever further apart on both sides of `near`."""
        steps = _widening(self.last, count // 2)
        return np.unique(
            np.concatenate([[0, near, self.last], near - steps, near + steps]).clip(0, self.last)
        )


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
    tp = running(signed.clip(min=0))
    fp = running((0 - signed).clip(min=0))
    edges = _edges(keys)
    if not edges.all():
        keys = keys[edges[:-1]]
        tp = tp[edges]
        fp = fp[edges]
    return Sweep(keys, tp[-1].item(), fp[-1].item(), (tp, fp))


def in_order(keys: Floats) -> tuple[Integers, Floats]:
    """The order that sorts float64 keys, and the sorted keys, at a fraction of the cost of argsort.

    Each key lends its last bits to its row number, so that a plain sort carries the rows along. That can
    misplace only keys that agree in all their other bits, and a merge sort corrects those in about one pass.
    """
    row_bits = (1 << len(keys).bit_length()) - 1
    # As integers, the bits of negative floats run backwards.
    packed = keys.view(np.int64) ^ ((keys.view(np.int64) >> 63) & np.iinfo(np.int64).max)
    packed &= ~row_bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = np.bitwise_and(packed, row_bits, out=packed)
    keys = keys.take(order)
    correction = keys.argsort(kind="stable")
    return order.take(correction), keys.take(correction)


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
        rare_rows = min(events, len(values) - events)
        keys = np.empty(rare_rows if rare_only else len(values))
        filled = 0
        for block in blocks(len(values)):  # Fresh memory costs as much as the sort, so take no more.
            scores = values[block]
            if rare_only:
                scores = scores.compress(is_event[block] == events_are_rarer)
            np.subtract(0.0, scores, out=keys[filled : filled + len(scores)])
            filled += len(scores)
        keys.sort()
        return keys

    if len(values) >= _WORTH_THREADS:
        keys, rare_keys = in_threads(sort, [False, True])
    else:
        keys = sort(rare_only=False)
        rare_keys = sort(rare_only=True)
    edges = _edges(keys)
    alarms = None
    if not edges.all():
        alarms = np.flatnonzero(edges)
        keys = keys[alarms[:-1]]
    return Sweep(keys, events, len(values) - events, LazyTotals(rare_keys, events_are_rarer, alarms))
