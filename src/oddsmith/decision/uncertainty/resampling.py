"""Seeded resamples of a sample, as new counts in the cells between chosen stops of its sweep.

A batch of resamples is shaped (resamples, tallies, cells). The tallies are the events and the others, and
then the amounts of tp, fp, fn and tn if costs differ from row to row.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers, running
from oddsmith.decision.rules.costs import row_amounts
from oddsmith.decision.rules.parse import Costs
from oddsmith.decision.sample import Sample
from oddsmith.decision.survey.rows import ReplicatedUnits, StratifiedUnits
from oddsmith.decision.uncertainty.groups import (
    cross_table,
    independent_groups,
    merged_groups,
    stratified_groups,
)

_CELLS_IN_A_BATCH = 50_000
_MOST_REPEATED_ROWS = 5_000_000


def needs_groups(sample: Sample, costs: Costs | None) -> bool:
    """Whether the counts in the cells aren't enough to resample from."""
    has_row_amounts = costs is not None and costs.per_row
    return not sample.is_independent or sample.times is not None or has_row_amounts


class RowResampler:
    """Draws independent rows, which makes the cells' counts multinomial."""

    def __init__(self, sample: Sample, stops: Integers) -> None:
        sweep = sample.swept
        self.batch_size = max(1, _CELLS_IN_A_BATCH // len(stops))
        self._counts = np.concatenate([np.diff(sweep.tp[stops]), np.diff(sweep.fp[stops])])
        self._filled = np.flatnonzero(self._counts)
        self._rows = max(round(sample.n), 1)
        self._cell_of_row = None
        # Drawing a row costs about a tenth of drawing a cell's count.
        if sample.whole and self._rows <= 10 * len(self._filled):
            self._cell_of_row = np.repeat(np.arange(len(self._counts)), self._counts)

    def draw(self, generator: np.random.Generator, size: int) -> Numbers:
        """A batch of so many resamples."""
        width = len(self._counts)
        if self._cell_of_row is None:
            drawn = np.zeros((size, width), dtype=np.int64)
            shares = self._counts[self._filled] / self._counts.sum()
            drawn[:, self._filled] = generator.multinomial(self._rows, shares, size)
        else:
            cells = self._cell_of_row.take(generator.integers(self._rows, size=(size, self._rows)))
            cells += np.arange(size)[:, None] * width
            drawn = np.bincount(cells.ravel(), minlength=size * width)
        return drawn.reshape(size, 2, -1)


class GroupResampler:
    """Draws whole subjects, periods of time, or rows with their own amounts, and adds up their tallies."""

    def __init__(self, sample: Sample, stops: Integers, costs: Costs | None) -> None:
        weights = sample.kept_weights
        tallies = _row_tallies(sample, costs)
        cells = sample.cells_between(stops)
        groups = independent_groups(sample)
        if groups is None:
            if sample.whole and len(weights) < sample.n <= _MOST_REPEATED_ROWS:
                # A weight stands for separate rows, which are drawn separately.
                cells = cells.repeat(weights)
                tallies = [(tally / weights).repeat(weights) for tally in tallies]
            groups = merged_groups(np.arange(len(cells)), sample.seed)

        self.batch_size = max(50, _CELLS_IN_A_BATCH // len(stops))
        self._shape = (len(tallies), len(stops) - 1)
        self._by_group: Floats = np.hstack(
            [cross_table(groups, cells, 1.0 * tally, len(stops) - 1) for tally in tallies]
        )

    def draw(self, generator: np.random.Generator, size: int) -> Numbers:
        """A batch of so many resamples."""
        groups = len(self._by_group)
        if groups < 2:  # One group says nothing of how groups differ.
            return np.full((size, *self._shape), np.nan)
        times_drawn = generator.multinomial(groups, np.full(groups, 1 / groups), size)
        return (times_drawn.astype(np.float64) @ self._by_group).reshape(size, *self._shape)


class StratifiedResampler:
    """Rao and Wu's rescaled bootstrap: from each stratum's n clusters it draws n - 1, and weights them up.

    Clusters without rows here are drawn too. Very many clusters are merged at random within their strata.
    """

    def __init__(self, sample: Sample, units: StratifiedUnits, stops: Integers, costs: Costs | None) -> None:
        self._groups = stratified_groups(units, sample.seed)
        tallies = _row_tallies(sample, costs)
        cells = sample.cells_between(stops)
        self.batch_size = max(50, _CELLS_IN_A_BATCH // len(stops))
        self._shape = (len(tallies), len(stops) - 1)
        self._filled, groups = np.unique(self._groups.of_rows, return_inverse=True)
        self._by_group: Floats = np.hstack(
            [cross_table(groups, cells, 1.0 * tally, len(stops) - 1) for tally in tallies]
        )

    def draw(self, generator: np.random.Generator, size: int) -> Numbers:
        """A batch of so many resamples."""
        sizes = self._groups.sizes
        starts = running(sizes)
        # The stratum of each draw, and then of each group.
        strata = np.repeat(np.arange(len(sizes)), sizes - 1)
        drawn = starts[strata] + generator.integers(sizes[strata], size=(size, len(strata)))
        resamples = np.repeat(np.arange(size), len(strata))
        times = cross_table(resamples, drawn.ravel(), np.ones(drawn.size), int(starts[-1]))[:, self._filled]
        strata = np.repeat(np.arange(len(sizes)), sizes)[self._filled]
        changes = times * (sizes / (sizes - 1))[strata] - 1
        multipliers = np.maximum(1 + self._groups.spreads[strata] * changes, 0)
        return np.asarray(multipliers @ self._by_group).reshape(size, *self._shape)


def replicate_tallies(sample: Sample, units: ReplicatedUnits, stops: Integers, costs: Costs | None) -> Floats:
    """A batch with the sample's own tallies, and then those under each set of replicate weights."""
    cells = sample.cells_between(stops)
    for_each_weight = [tally / units.weights for tally in _row_tallies(sample, costs)]
    return np.array(
        [
            [np.bincount(cells, weights * tally, len(stops) - 1) for tally in for_each_weight]
            for weights in units.weightings
        ]
    )


def _row_tallies(sample: Sample, costs: Costs | None) -> list[Numbers]:
    tallies = [sample.event_weights, sample.kept_weights - sample.event_weights]
    if costs is not None and costs.per_row:
        tallies += row_amounts(sample, costs)
    return tallies


def resampler_for(
    sample: Sample, stops: Integers, costs: Costs | None
) -> RowResampler | GroupResampler | StratifiedResampler:
    """The resampler that suits how these rows depend on each other."""
    units = sample.units
    # Periods of time stand in for clusters where there is no other design.
    if isinstance(units, StratifiedUnits) and (
        sample.times is None or units.clusters is not None or len(units.strata.sizes) > 1
    ):
        return StratifiedResampler(sample, units, stops, costs)
    if needs_groups(sample, costs):
        return GroupResampler(sample, stops, costs)
    return RowResampler(sample, stops)
