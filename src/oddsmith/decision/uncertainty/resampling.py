"""Seeded resamples of a sample, as new counts in the cells between chosen stops of its sweep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.decision.rules.costs import row_amounts
from oddsmith.decision.rules.parse import Costs
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table, independent_groups, pooled

# Gives so many resamples as an array: resample, then channel, then cell. The channels are the events and
# the others, followed by the amounts of tp, fp, fn and tn if costs differ from row to row.
Draw = Callable[[np.random.Generator, int], Numbers]

_MOST_REPEATED_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class Resampler:
    draw: Draw
    batch: int  # Resamples that are worth drawing at once.


def rows_are_independent(sample: Sample) -> bool:
    return sample.subjects is None and sample.times is None


def resampler(sample: Sample, stops: Integers, costs: Costs | None) -> Resampler:
    batch = max(1, 50_000 // len(stops))
    if rows_are_independent(sample) and not (costs and costs.per_row):
        return Resampler(_by_row(sample, stops), batch)
    return Resampler(_by_group(sample, stops, costs), max(batch, 50))


def _by_row(sample: Sample, stops: Integers) -> Draw:
    sweep = sample.swept
    counts = np.concatenate([np.diff(sweep.tp[stops]), np.diff(sweep.fp[stops])])
    filled, rows = np.flatnonzero(counts), max(round(sample.n), 1)
    # Drawing each row costs about a tenth of drawing a cell's count.
    cell_of_row = (
        np.repeat(np.arange(len(counts)), counts) if sample.whole and rows <= 10 * len(filled) else None
    )

    def draw(generator: np.random.Generator, size: int) -> Numbers:
        drawn = np.zeros((size, len(counts)), dtype=np.int64)
        if cell_of_row is None:
            drawn[:, filled] = generator.multinomial(rows, counts[filled] / counts.sum(), size)
        else:
            for resample in drawn:
                resample[:] = np.bincount(
                    cell_of_row.take(generator.integers(rows, size=rows)), None, len(counts)
                )
        return drawn.reshape(size, 2, -1)

    return draw


def _by_group(sample: Sample, stops: Integers, costs: Costs | None) -> Draw:
    """Whole subjects, stretches of time, or rows with their own amounts: a resample is a sum of groups."""
    weights = sample.kept_weights
    events = weights * sample.is_event[sample.kept]
    channels = [events, weights - events, *(row_amounts(sample, costs) if costs and costs.per_row else ())]
    cells = stops.searchsorted(sample.places, side="right") - 1
    groups = independent_groups(sample)
    if groups is None:
        if (
            sample.whole and len(weights) < sample.n <= _MOST_REPEATED_ROWS
        ):  # A weight stands for separate rows.
            cells, channels = (
                cells.repeat(weights),
                [(channel / weights).repeat(weights) for channel in channels],
            )
        groups = pooled(np.arange(len(cells)), sample.seed)
    table: Floats = np.hstack(
        [cross_table(groups, cells, 1.0 * channel, len(stops) - 1) for channel in channels]
    )

    def draw(generator: np.random.Generator, size: int) -> Numbers:
        if len(table) < 2:  # One group says nothing of how groups differ.
            return np.full((size, len(channels), len(stops) - 1), np.nan)
        times_drawn = generator.multinomial(len(table), np.full(len(table), 1 / len(table)), size)
        return (times_drawn.astype(np.float64) @ table).reshape(size, len(channels), -1)

    return draw
