"""The subsample on which a solver finds its start: systematic, and stratified to favour rare classes."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.threads import in_threads
from oddsmith.columns.table import Table
from oddsmith.formula.values import split_into_blocks
from oddsmith.sampling.counts import ClassCounts, label_totals
from oddsmith.sampling.splits import Selection

# The size of the subsample of a partitioned table.
_MOST_ROWS = 200_000
_MOST_CELLS = 2**22
_FEWEST_ROWS = 20_000
_TOKEN_ROWS = 100
_FRAGMENT_ROWS = 4096


def rows_by_class(labels: Integers, label_count: int) -> list[Integers]:
    """The places of each class's rows."""
    dtype = np.int32 if len(labels) < 2**31 else np.int64

    def within(block: slice) -> list[Integers]:
        found = (np.flatnonzero(labels[block] == label) for label in range(label_count))
        return [np.add(places, block.start, dtype=dtype, casting="unsafe") for places in found]

    blocks = [block for block, _ in split_into_blocks(None, len(labels), 2**18)]
    return list(map(np.concatenate, zip(*in_threads(within, blocks), strict=True)))


def equal_allocation(counts: Integers, size: int) -> Floats:
    """The rows to draw of each class: equal, but for what a class with too few leaves to the others."""
    sizes = np.zeros(len(counts))
    for done, label in enumerate(np.argsort(counts)):
        sizes[label] = min(counts[label], (size - sizes.sum()) / (len(counts) - done))
    return sizes


def systematic_sample(
    classes: list[Integers], weights: Floats | None, totals: Floats, sizes: Integers
) -> Selection:
    """Draw so many rows of each class, with weights that stand for its total.

    One seeded draw comes from each equal stretch of a class's weight, which covers a sorted file evenly.
    """
    random = np.random.default_rng(0)
    drawn = []
    stands_for = []
    for rows, size, total in zip(classes, sizes, totals, strict=True):
        if size == len(rows):
            drawn.append(rows)
            stands_for.append(np.ones(size) if weights is None else weights[rows])
            continue
        marks = (np.arange(size) + random.random(size)) * (total / size)
        places = marks.astype(np.intp) if weights is None else np.cumsum(weights[rows]).searchsorted(marks)
        drawn.append(rows.take(places, mode="clip"))
        stands_for.append(np.full(size, total / size))
    chosen = np.concatenate(drawn)
    order = np.argsort(chosen, kind="stable")
    return Selection(chosen[order].astype(np.intp), np.concatenate(stands_for)[order])


class Subsample(Struct, frozen=True):
    """Rows drawn from one or more partitions, and held in memory."""

    table: Table
    labels: Integers
    weights: Floats

    @classmethod
    def joined(cls, fragments: Sequence["Subsample"]) -> "Subsample":
        """The fragments, end to end."""
        first, *later = fragments
        return cls(
            first.table.concatenate([each.table for each in later]),
            np.concatenate([each.labels for each in fragments]),
            np.concatenate([each.weights for each in fragments]),
        )


def sampling_rates(counts: Collection[ClassCounts], width: int) -> Floats:
    """The share of each class's rows to draw from every partition, for a table of `width` columns."""
    rows = np.sum([count.rows for count in counts], axis=0)
    size = _TOKEN_ROWS  # A short table isn't worth a subsample, but the columns' centres need a few rows.
    if rows.sum() >= 3 * _FEWEST_ROWS:
        size = max(min(_MOST_ROWS, _MOST_CELLS // max(width, 1), rows.sum() // 10), _FEWEST_ROWS)
    rates: Floats = equal_allocation(rows, size) / np.maximum(rows, 1)
    return rates


def draw_subsample(table: Table, labels: Integers, selection: Selection, rates: Floats) -> list[Subsample]:
    """One partition's fragment of the subsample, or none if no row is selected."""
    rows = selection.row_numbers(len(labels))
    if not len(rows):
        return []
    labels = labels[rows]
    classes = rows_by_class(labels, len(rates))
    sizes = np.ceil(np.array([len(each) for each in classes]) * rates).astype(int)
    totals = label_totals(labels, selection.weights, len(rates))
    drawn = systematic_sample(classes, selection.weights, totals, sizes)
    assert drawn.weights is not None
    return [Subsample(table.take(drawn.pick(rows)), drawn.pick(labels), drawn.weights)]


def merge_fragments(earlier: list[Subsample], later: list[Subsample]) -> list[Subsample]:
    """Short fragments are joined as they come, so that a longer table doesn't have more of them."""
    if earlier and later and len(earlier[-1].labels) < _FRAGMENT_ROWS:
        return [*earlier[:-1], Subsample.joined([earlier[-1], later[0]]), *later[1:]]
    return earlier + later
