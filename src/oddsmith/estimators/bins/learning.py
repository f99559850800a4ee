"""Learns the bins of `bins()` terms from an engine's rows, with their weights and labels.

It takes two passes. The first finds round edges near each number's quantiles. The second counts the events
and the other rows between those edges, or in each level. The counts are all that the search then needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Engine, LoadedRows, add_up
from oddsmith.estimators.bins.edges import QUANTILES, Histogram, gaps_by_quantile
from oddsmith.estimators.bins.merging import best_cuts, log_likelihood
from oddsmith.formula.bins.binning import NO_BIN, Binning, Monotone, number_places
from oddsmith.formula.bins.variables import BinnedFactor, BinnedNumber, BinnedVariable

# A level is rare if it would be expected to have fewer rows than this of the rarer label.
_FEWEST_EXPECTED = 5
# Levels are grouped only if their rates differ at this level of significance.
_LEVELS_DIFFER = 0.1
_ROWS_WORTH_THREADS = 50_000


def learn_bins(engine: Engine, variables: Sequence[BinnedVariable]) -> list[BinnedVariable]:
    """The variables with bins that are found afresh from these rows. Given bins are only counted."""
    numbers = [each for each in variables if isinstance(each, BinnedNumber)]
    edges = {number.name: np.array(number.binning.edges) for number in numbers}
    if searched := [number for number in numbers if not number.binning.given]:
        histograms = engine.reduce_loaded(partial(_histograms, searched), _merged)
        for number, histogram in zip(searched, histograms, strict=True):
            edges[number.name] = histogram.round_edges(number.is_time)
    cells = [
        LevelCells(len(each.known)) if isinstance(each, BinnedFactor) else NumberCells(edges[each.name])
        for each in variables
    ]
    by_name = {variable.name: own for variable, own in zip(variables, cells, strict=True)}
    counts = engine.reduce_loaded(partial(_counts, by_name), add_up)
    has_event = len(engine.totals) == 2
    return [
        replace(variable, binning=own.binned(variable.binning, table, has_event))
        for variable, own, table in zip(variables, cells, counts, strict=True)
    ]


def usual_bins(
    values: Any, is_event: Flags, weights: Floats | None, *, is_factor: bool, is_time: bool
) -> Binning:
    """The bins that `bins(x)` would find in a column of numbers, or of a factor's codes."""
    cells: LevelCells | NumberCells
    if is_factor:
        cells = LevelCells(int(values.max(initial=-1)) + 1)
    else:
        cells = NumberCells(Histogram.of(values, weights).round_edges(is_time))
    return cells.binned(Binning(), cells.counts(values, is_event, weights), has_event=True)


class NumberCells(Struct, frozen=True):
    """The finest bins of a number: those between these `edges`, and last one for missing."""

    edges: Floats

    def counts(self, values: Floats, is_event: Flags, weights: Floats | None) -> Floats:
        """(2, cells): the weight of the other rows in each cell, and of the events."""
        if weights is not None:
            return _table(number_places(self.edges, values), len(self.edges) + 2, is_event, weights)
        # Two sorts are quicker than a search for each row.
        ends = [*self.edges, np.nan]
        every, events = (
            np.diff(np.sort(own).searchsorted(ends), prepend=0, append=len(own))
            for own in (values, values.compress(is_event))
        )
        return np.array([every - events, events], dtype=float)

    def binned(self, binning: Binning, counts: Floats, has_event: bool) -> Binning:
        """The binning with the edges that these counts call for."""
        present = counts[:, :-1]
        cuts = np.arange(1, present.shape[1])
        if not binning.given:
            filled = np.flatnonzero(present.any(axis=0))
            least = binning.least * counts.sum()
            cuts = filled[best_cuts(present[:, filled], binning.most, least, binning.monotone)]
        groups = cuts.searchsorted(np.arange(present.shape[1]), side="right")
        table = np.column_stack([_pooled(present, groups), counts[:, -1]])
        return _counted(replace(binning, edges=tuple(self.edges[cuts - 1].tolist())), table, has_event)


class LevelCells(Struct, frozen=True):
    """The finest bins of a factor: each of so many `levels`, and last one for missing."""

    levels: int

    def counts(self, values: Integers, is_event: Flags, weights: Floats | None) -> Floats:
        """(2, cells): the weight of the other rows in each cell, and of the events."""
        return _table(np.where(values < 0, self.levels, values), self.levels + 1, is_event, weights)

    def binned(self, binning: Binning, counts: Floats, has_event: bool) -> Binning:
        """The binning with the groups of levels that these counts call for."""
        present = counts[:, :-1]
        groups: Integers = np.arange(self.levels)
        least = binning.least * counts.sum()
        if binning.monotone:
            groups = _grouped_in_order(present, binning.most, least, binning.monotone)
        elif not binning.given:
            groups = _grouped(present, binning.most, least)
        table = np.column_stack([_pooled(present, groups), np.zeros(2), counts[:, -1]])
        return _counted(replace(binning, groups=tuple(groups.tolist())), table, has_event)


def _table(places: Integers, size: int, is_event: Flags, weights: Floats | None) -> Floats:
    return np.bincount(is_event * size + places, weights, 2 * size).reshape(2, size).astype(float)


def _pooled(counts: Floats, groups: Integers) -> Floats:
    """(2, groups): the counts of the cells in each group."""
    kept = groups != NO_BIN
    return np.array([np.bincount(groups[kept], own[kept]) for own in counts], dtype=float)


def _counted(binning: Binning, table: Floats, has_event: bool) -> Binning:
    """With the counts of a (2, bins) table and, if the bins were searched for, their scores."""
    events = tuple(table[1].tolist()) if has_event else ()
    binning = replace(binning, counts=tuple(table.sum(axis=0).tolist()), events=events)
    if binning.given:
        return binning
    evidence = binning.evidence
    # The search judged every cut but the one between missing and known, which must also pay Akaike's price.
    gain = log_likelihood(table).sum() - log_likelihood(table.sum(axis=1))
    if np.isfinite(evidence).sum() < 2 or gain <= 1:
        evidence[:] = 0.0
    return replace(binning, scores=tuple(np.nan_to_num(evidence).tolist()))


def _grouped(levels: Floats, most: int, least: float) -> Integers:
    """The bin of each level, from the safest bin to the riskiest.

    Rare levels are pooled first, since their own rates are mostly chance. The best groups are then runs of
    the levels in the order of their rates (Fisher, 1958).
    """
    sizes = levels.sum(axis=0)
    groups = np.where(sizes > 0, 0, NO_BIN)
    totals = levels.sum(axis=1)
    if not totals.all():
        return groups
    is_rare = sizes < min(_FEWEST_EXPECTED * totals.sum() / totals.min(), least)
    seen = np.flatnonzero(sizes)
    _, cell_of = np.unique(np.where(is_rare[seen], -1, seen), return_inverse=True)
    cells = _pooled(levels[:, seen], cell_of)

    # Sorting by the outcome makes any levels look different, so the test is of the levels as they came.
    statistic = 2 * float(log_likelihood(cells).sum() - log_likelihood(totals))
    if not chi_square_p(max(statistic, 0.0), cells.shape[1] - 1) < _LEVELS_DIFFER:
        return groups
    by_rate = np.argsort(np.round(cells[1] / cells.sum(axis=0), 12), kind="stable")
    ranks = _thinned(cells, np.argsort(by_rate))
    cuts = best_cuts(_pooled(cells, ranks), most, least, "up", has_evidence=True)
    groups[seen] = cuts.searchsorted(ranks[cell_of], side="right")
    return groups


def _grouped_in_order(levels: Floats, most: int, least: float, monotone: Monotone) -> Integers:
    """The bin of each level, where levels have an order, as grades do. They are cut as a number would be."""
    groups = np.full(levels.shape[1], NO_BIN)
    seen = np.flatnonzero(levels.sum(axis=0))
    ranks = _thinned(levels[:, seen], np.arange(len(seen)))
    cuts = best_cuts(_pooled(levels[:, seen], ranks), most, least, monotone)
    groups[seen] = cuts.searchsorted(ranks, side="right")
    return groups


def _thinned(cells: Floats, ranks: Integers) -> Integers:
    """The cells' ranks, with neighbours sharing one if there are too many to search among."""
    if len(ranks) <= QUANTILES:
        return ranks
    _, last = gaps_by_quantile(_pooled(cells, ranks).sum(axis=0), QUANTILES)
    return last.searchsorted(ranks)


# What each pass does with one partition.


def _each(rows: LoadedRows, function: Callable[[Any], Any], items: Sequence[Any]) -> tuple[Any, ...]:
    if rows.values.count > _ROWS_WORTH_THREADS:
        return tuple(in_threads(function, items))
    return tuple(map(function, items))


def _histograms(numbers: list[BinnedNumber], rows: LoadedRows) -> tuple[Histogram, ...]:
    def histogram(number: BinnedNumber) -> Histogram:
        return Histogram.of(rows.selection.pick(rows.values.columns[number.name]), rows.selection.weights)

    return _each(rows, histogram, numbers)


def _merged(first: tuple[Histogram, ...], second: tuple[Histogram, ...]) -> tuple[Histogram, ...]:
    return tuple(map(Histogram.merged, first, second))


def _counts(cells: dict[str, NumberCells | LevelCells], rows: LoadedRows) -> tuple[Floats, ...]:
    is_event = rows.selection.pick(rows.labels) == 1

    def counts(name: str) -> Floats:
        return cells[name].counts(
            rows.selection.pick(rows.values.columns[name]), is_event, rows.selection.weights
        )

    return _each(rows, counts, list(cells))
