"""The one pass over the predictors, which sums up all that the encoding, the engine and the notes need."""

import math
from functools import partial, reduce
from operator import add

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.engine.subsample import Subsample, draw_subsample, merge_fragments, sampling_rates
from oddsmith.formula.training_rows import FormulaSummary
from oddsmith.notes.note import Note
from oddsmith.prepare.dropped import DroppedRows
from oddsmith.prepare.partitions import PartitionReader, PartitionRows, Partitions
from oddsmith.prepare.plan import Plan
from oddsmith.sampling.copies import HashedRows, hash_sample, sampled_rows
from oddsmith.sampling.counts import ClassCounts


class TrainingSummary(Struct, frozen=True):
    """Sums over some partitions.

    Attributes:
        part_sizes: The cases in each of the plan's parts.
        variables: The ranges, means and levels of the complete training rows.
        counts: By partition, the classes of those rows.
        complete: The partitions that have no missing values.
        subsample: Fragments of the solver's subsample. A table in memory draws its own when it needs one.
        hashed: The sample in which to look for copied rows.
    """

    part_sizes: Integers
    dropped: DroppedRows
    variables: FormulaSummary
    counts: dict[int, ClassCounts]
    complete: frozenset[int]
    subsample: list[Subsample]
    hashed: list[HashedRows]

    def merged(self, later: "TrainingSummary") -> "TrainingSummary":
        """The summary of these partitions and some later ones."""
        return TrainingSummary(
            part_sizes=self.part_sizes + later.part_sizes,
            dropped=self.dropped.merged(later.dropped),
            variables=self.variables.merged(later.variables),
            counts=self.counts | later.counts,
            complete=self.complete | later.complete,
            subsample=merge_fragments(self.subsample, later.subsample),
            hashed=self.hashed + later.hashed,
        )

    @property
    def totals(self) -> Floats:
        """The weight of each class among the complete training rows."""
        return reduce(add, (count.weights for count in self.counts.values()))


def summarise(partitions: Partitions) -> TrainingSummary:
    """Sum up the training rows, in one pass."""
    rates = None
    if not partitions.dataset.in_memory:
        announce("Surveying the columns")
        rates = _subsample_rates(partitions)
    job = partial(_summarise_partition, rates, partitions.height)
    return _with_sample_for_copies(partitions).reduce(job, TrainingSummary.merged)


def _summarise_partition(rates: Floats | None, table_height: int, rows: PartitionRows) -> TrainingSummary:
    """`rates` are the shares of each class to draw for the subsample. A table in memory has none."""
    part_sizes = count_parts(rows)
    training = rows.training
    labels = training.pick(rows.codes)
    gaps = rows.reading.incomplete_rows
    if rates is None:
        variables = rows.reading.summarise(training)
        subsample = []
    else:  # Passes are costly here, so this one also does what the solver's first passes would.
        variables = rows.reading.summarise(training, labels, len(rows.labels)).condensed()
        subsample = draw_subsample(rows.predictors, rows.codes, training, rates)
    return TrainingSummary(
        part_sizes=part_sizes,
        dropped=DroppedRows.of(rows.cases, rows.plan, gaps),
        variables=variables,
        counts={rows.number: ClassCounts.of(labels, training.weights, len(rows.labels))},
        complete=frozenset() if any(flags.any() for flags in gaps.values()) else frozenset([rows.number]),
        subsample=subsample,
        hashed=hash_for_copies(table_height, rows),
    )


def _subsample_rates(partitions: Partitions) -> Floats:
    head = partitions.dataset.head
    formula = partitions.plan.formula
    members = sum(math.prod(head.shape(name)) for name in head.groups if name in formula.columns)
    return sampling_rates(partitions.counts.values(), width=len(formula.requests) + members)


def _with_sample_for_copies(partitions: Partitions) -> Partitions:
    """Tell each of several partitions which of its rows to hash, if the table is searched for copies."""
    if partitions.dataset.in_memory or not _may_have_copies(partitions.reader):
        return partitions
    sampled = sampled_rows(partitions.height)
    states = {}
    for number, state in partitions.states.items():
        start, stop = sampled.searchsorted([state.first_row, state.first_row + state.height])
        states[number] = replace(state, sampled=sampled[start:stop] - state.first_row)
    return replace(partitions, states=states)


def hash_for_copies(table_height: int, rows: PartitionRows) -> list[HashedRows]:
    """One partition's share of the sample in which to look for copies."""
    if not _may_have_copies(rows.reader):
        return []
    sampled = sampled_rows(table_height) if rows.state.sampled is None else rows.state.sampled
    return hash_sample(
        rows.cases.table, rows.plan.copied_columns, rows.codes, rows.weights, sampled, table_height
    )


def _may_have_copies(reader: PartitionReader) -> bool:
    return not reader.labels.are_shares and bool(reader.plan.copied_columns)


def count_parts(rows: PartitionRows) -> Integers:
    """One partition's cases in each of the plan's parts."""
    return np.array(
        [len(rows.codes if part.rows is None else part.rows) for part in rows.selections.values()]
    )


def check_parts(plan: Plan, sizes: Integers) -> dict[str, int]:
    """The size of each part that has rows. Shares must fill them all, and a column must fill training."""
    found = dict(zip(plan.parts, sizes.tolist(), strict=True))
    empty = [part for part, size in found.items() if not size]
    if empty and plan.split_shares is not None:
        raise DataError(f"There are too few rows to give any to {empty[0]}. Raise its share, or don't split.")
    if "train" in empty and plan.split_is_given:
        name = plan.split_column or "the split"
        raise DataError(f"The split column {name} marks no training rows. Mark them train, or 0.")
    return {part: size for part, size in found.items() if size}


def check_classes(
    labels: tuple[Label, ...], totals: Floats, dropped: tuple[Note, ...], is_split: bool
) -> None:
    """Refuse a class that has no weight among the training rows. `dropped` are the notes that may say why."""
    absent = [value_name(label) for label, total in zip(labels, totals, strict=True) if not total]
    if not absent:
        return
    if dropped:
        advice = " ".join(note.message for note in dropped)
    elif is_split:
        advice = "Give training a larger share, or split another way."
    else:
        advice = "Check the labels and weights."
    raise DataError(f"No complete training row is labelled {listed(absent, joiner='or')}. {advice}")
