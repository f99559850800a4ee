"""Seeded resamples of a sample, as new counts in the cells between chosen stops of its sweep.

A batch of resamples is shaped (resamples, tallies, cells). The tallies are the events and the others, and
then the amounts of tp, fp, fn and tn if costs differ from row to row.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.decision.rules.costs import row_amounts
from oddsmith.decision.rules.parse import Costs
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table, independent_groups, merged_groups

_CELLS_IN_A_BATCH = 50_000
_MOST_REPEATED_ROWS = 5_000_000


def needs_groups(sample: Sample, costs: Costs | None) -> bool:
    """Whether the counts in the cells aren't enough to resample from."""
    has_row_amounts = costs is not None and costs.per_row
    return sample.subjects is not None or sample.times is not None or has_row_amounts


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
        drawn = np.zeros((size, len(self._counts)), dtype=np.int64)
        if self._cell_of_row is None:
            shares = self._counts[self._filled] / self._counts.sum()
            drawn[:, self._filled] = generator.multinomial(self._rows, shares, size)
        else:
            for resample in drawn:
                rows = generator.integers(self._rows, size=self._rows)
                resample[:] = np.bincount(self._cell_of_row.take(rows), minlength=len(self._counts))
        return drawn.reshape(size, 2, -1)


class GroupResampler:
    """Draws whole subjects, periods of time, or rows with their own amounts, and adds up their tallies."""

    def __init__(self, sample: Sample, stops: Integers, costs: Costs | None) -> None:
        weights = sample.kept_weights
        tallies = [sample.event_weights, weights - sample.event_weights]
        if costs is not None and costs.per_row:
            tallies += row_amounts(sample, costs)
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


def resampler_for(sample: Sample, stops: Integers, costs: Costs | None) -> RowResampler | GroupResampler:
    """The resampler that suits how these rows depend on each other."""
    if needs_groups(sample, costs):
        return GroupResampler(sample, stops, costs)
    return RowResampler(sample, stops)
