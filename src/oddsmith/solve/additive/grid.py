"""Cuts each variable into a few bins, on which residuals can be tabulated."""

import math
from collections.abc import Sequence
from functools import partial
from operator import add

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers, joined_blocks, quantile_places
from oddsmith.engine.engine import Engine, LoadedRows
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number

BINS = 16
# One more bin holds a number's missing values, or a factor's rarer levels.
SIDE = BINS + 1
_ROWS_FOR_EDGES = 8192


class NumberBins(Struct, frozen=True):
    """Bins of about equal weight. A value's bin is the number of `edges` below it."""

    name: str
    edges: Floats

    def codes(self, values: Numbers) -> Integers:
        """Each value's bin. For so few edges, comparing with them all is quicker than a search."""
        numbers = np.ascontiguousarray(values)
        codes: Integers = (numbers > self.edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        codes[np.isnan(numbers)] = BINS
        return codes


class LevelBins(Struct, frozen=True):
    """A bin for each of the commonest levels. `bins` has each level's, and then that of a row without one."""

    name: str
    bins: Integers

    def codes(self, values: Numbers) -> Integers:
        """The bin of each level's code."""
        return np.asarray(self.bins[np.maximum(values, -1)])


Bins = NumberBins | LevelBins


def bins_of(variable: Number | Factor, values: Numbers, weights: Floats) -> Bins:
    """The bins for a variable that has these values in some weighted rows."""
    if isinstance(variable, Factor):
        totals = np.bincount(values[values >= 0], weights[values >= 0], len(variable.levels))
        commonest = np.argsort(-totals, kind="stable")[:BINS]
        bins = np.full(len(totals) + 1, BINS, np.uint8)
        bins[commonest] = np.arange(len(commonest))
        return LevelBins(variable.name, bins)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return NumberBins(variable.name, np.zeros(0))
    ordered = values[order]
    edges = ordered[quantile_places(weights[order], np.arange(1, BINS) / BINS)]
    # Tied edges are kept, so that halving the grid halves the weight. But a common highest value, which
    # no row lies above, must be parted from the rest.
    below_highest = ordered[max(ordered.searchsorted(ordered[-1]) - 1, 0)]
    return NumberBins(variable.name, np.minimum(edges, below_highest))


def learn_bins(engine: Engine, variables: Sequence[Number | Factor]) -> list[Bins]:
    """Each variable's bins, from a few thousand evenly spaced rows."""
    names = [variable.name for variable in variables]
    job = partial(_spaced_values, names, math.ceil(engine.rows / _ROWS_FOR_EDGES))
    weights, *columns = joined_blocks(engine.reduce_loaded(job, add))
    return [bins_of(variable, column, weights) for variable, column in zip(variables, columns, strict=True)]


def _spaced_values(names: list[str], step: int, loaded: LoadedRows) -> list[list[Numbers]]:
    """The weights and then each variable's values."""
    rows, weights = spaced_rows(loaded, step)
    return [[weights, *(loaded.values.columns[name][rows] for name in names)]]


def spaced_rows(loaded: LoadedRows, step: int) -> tuple[Integers, Floats]:
    """The numbers and the weights of one row from each run of `step`."""
    selection = loaded.selection
    count = loaded.values.count if selection.rows is None else len(selection.rows)
    starts = np.arange(0, count, step)
    # A fixed place in each run could fall in step with a cycle in the table.
    places = np.minimum(starts + np.random.default_rng(0).integers(step, size=len(starts)), count - 1)
    weights = np.ones(len(places)) if selection.weights is None else selection.weights[places]
    return places if selection.rows is None else selection.rows[places], weights
