"""`prepare`: from a Dataset to the training rows of a design matrix.

Every step is a sum over partitions. A table in memory is one partition, so it takes the same steps as one
that is streamed or on a cluster, and its rows get the same parts and the same encoding.

A *part* is train, validation or test, and a *partition* is a stored run of the table's rows. The *classes*
are the outcome's distinct labels.

A *case* here is a row with one label and one weight. A row of counts or shares is two cases: its events and
its others.
"""

from functools import partial
from operator import or_

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.matrix_table import MatrixTable
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition, MemoryDataset
from oddsmith.engine.engine import Engine
from oddsmith.engine.memory import MemoryEngine
from oddsmith.engine.subsample import Subsample
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.training_rows import LearnedFormula
from oddsmith.matrix.design import DesignMatrix
from oddsmith.notes.note import Note
from oddsmith.prepare.cases import labels_of_counts, zero_if_missing
from oddsmith.prepare.labels import LabelCounts, label_pass
from oddsmith.prepare.notes import AveragedLevelsNote, FilledNote, MergedLevelsNote, NothingToLearnNote
from oddsmith.prepare.partitions import (
    PartitionReader,
    PartitionRows,
    Partitions,
    PartitionState,
    label_checksum,
    partition_weights,
    spelt_labels,
)
from oddsmith.prepare.plan import Plan, check_matrix, make_plan
from oddsmith.prepare.prepared import Prepared
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.summary import (
    TrainingSummary,
    check_classes,
    check_parts,
    count_parts,
    hash_for_copies,
    summarise,
)
from oddsmith.prepare.weighing import count_units, weigh, weights_count, with_unit_mean
from oddsmith.sampling.assign_splits import GroupTotals, RankAssignment, WholeTableAssignment
from oddsmith.sampling.copies import judge_copies
from oddsmith.sampling.counts import ClassCounts, label_totals
from oddsmith.sampling.domain import check_levels_left_out
from oddsmith.sampling.splits import Selection


def prepare(dataset: Dataset, spec: FitSpec) -> Prepared:
    """Read the labels, split the rows, learn the encoding from the training rows, and build their engine."""
    # Give each column its role, and expand the formula.
    dataset = _ready_for_plan(dataset, spec)
    return prepare_by_plan(dataset, make_plan(dataset.head, spec), spec)


def prepare_by_plan(dataset: Dataset, plan: Plan, spec: FitSpec) -> Prepared:
    """The steps of `prepare`, once each column has its role."""
    # 1. Find the classes, and what the weights mean.
    partitions = read_classes(dataset, plan, spec)
    # 2. Give each row its part.
    partitions = assign_splits(partitions)
    # 3. Sum up the complete training rows.
    summary = summarise(partitions)

    # That pass also looks for copied rows. They must stay together, so the rows are then split again.
    copies = judge_copies(summary.hashed, plan.copied_columns, partitions.height)
    if copies is not None:
        partitions = assign_splits(partitions.with_copies(copies))
        if plan.split_shares is not None:
            summary = summarise(partitions)

    # Every part must have rows, and every class must have complete training rows.
    labels = partitions.reader.labels.values
    part_sizes = check_parts(plan, summary.part_sizes)
    is_split = len(part_sizes) > 1
    dropped_notes = summary.dropped.notes(plan, labels, is_split)
    check_classes(labels, summary.totals, dropped_notes, is_split)

    # Sampling weights are to have mean 1 over those rows. If some rows were left out, that moves the sums.
    if (rescaled := with_unit_mean(partitions, summary.counts.values())) is not None:
        partitions = rescaled
        summary = summarise(partitions)

    # 4. Freeze the encoding: levels, knots, means and ranges.
    learned = summary.variables.freeze(dataset.head)
    partitions = partitions.with_encoding(learned)
    if not dataset.in_memory:
        partitions = _with_summary(partitions, summary)
    # 5. Build the engine over the training rows.
    engine = build_engine(partitions, summary, learned)
    # 6. Count the strata and the clusters, over every row that was sampled.
    partitions = count_units(partitions)
    return Prepared(
        partitions=partitions,
        setup=partitions.plan.setup(summary.dropped.table_weight),
        encoding=learned.encoding,
        engine=engine,
        part_sizes=part_sizes,
        training_partitions=[number for number, count in summary.counts.items() if count.rows.any()],
        notes=(*dropped_notes, *_reading_notes(partitions, learned), *filled_notes(learned.encoding)),
    )


def split_table(table: Table, spec: FitSpec) -> PartitionRows:
    """The labels and the split that `prepare` would give a table in memory, without an encoding.

    Screening needs no summary of the predictors, so the search for copies is made on its own.
    """
    plan = make_plan(table, spec)
    partitions = read_classes(MemoryDataset.of(table, spec.arrays), plan, spec)
    hashed = hash_for_copies(table.height, partitions.whole())
    copies = judge_copies(hashed, plan.copied_columns, table.height)
    if copies is not None:
        partitions = partitions.with_copies(copies)
    rows = count_units(assign_splits(partitions)).whole()
    is_split = len(check_parts(plan, count_parts(rows))) > 1
    training = rows.selections["train"]
    totals = label_totals(training.pick(rows.codes), training.weights, len(rows.labels))
    check_classes(rows.labels, totals, (), is_split)
    return rows


def _ready_for_plan(dataset: Dataset, spec: FitSpec) -> Dataset:
    """The dataset with its columns in their types, and with a column for whatever may need a flag."""
    if spec.imputation is not None and not dataset.in_memory:
        raise LimitError(
            "Imputation visits every row hundreds of times, so it needs the table in memory. Give a table "
            f"that fits there, with {option('stream', False)}, or use {option('missing', 'indicator')}."
        )
    dataset = dataset.with_inferred_types(spec.columns())
    if spec.missing != "drop" and isinstance(dataset.head, MatrixTable):
        check_matrix(dataset.head, spec)
        if dataset.reduce(_has_missing_members, or_):
            return dataset.with_members_as_columns()
    return dataset


def _has_missing_members(partition: LoadedPartition) -> bool:
    return partition.table.has_missing_members()


# Step 1: the classes.


def read_classes(dataset: Dataset, plan: Plan, spec: FitSpec) -> Partitions:
    """Find the classes, and count each partition's cases in them.

    That is one pass. Shares take a second, since only then are their rows known to be events and others.
    """
    if not dataset.in_memory:
        announce("Reading the labels")
    check_levels_left_out(dataset, plan.design.domain)
    roles = dataset.using(plan.role_columns)
    if plan.has_counts:
        reader = PartitionReader(plan, dataset.in_memory, labels_of_counts(plan.response), {})
    else:
        column = plan.response[0] if plan.response else None
        read = partial(_count_labels, plan, dataset.in_memory)
        found = label_pass(
            roles,
            read,
            column=column,
            event=spec.event,
            ordered=spec.ordered,
            weights_count=weights_count(spec),
            has_domain=plan.design.has_domain,
        )
        reader = PartitionReader(plan, dataset.in_memory, found.labels, found.codes)
        if not found.labels.are_shares:
            states = found.extras if dataset.in_memory else _with_first_rows(found.extras)
            if not dataset.in_memory or spec.weights is not None or plan.sampling.weights is not None:
                return weigh(Partitions(dataset, reader, states, found.counts), spec)
            return Partitions(dataset, reader, states)
    if plan.design.is_survey:
        raise DataError(
            "Each row of this outcome holds counts or a share, and a survey's weights are for single rows. "
            "Give each row one label, or give the trials as plain weights with any clusters as cluster."
        )
    counted = roles.map(partial(_count_paired_cases, reader))
    states = {number: state for number, state, _ in counted}
    return Partitions(
        dataset, reader, _with_first_rows(states), {number: counts for number, _, counts in counted}
    )


def _count_labels(
    plan: Plan, in_memory: bool, partition: LoadedPartition
) -> tuple[LabelCounts, PartitionState]:
    weights = zero_if_missing(partition_weights(plan, partition))
    labels = spelt_labels(plan, partition)
    # Rows in memory are read just once, so they can't change between passes.
    checksum = None if in_memory else label_checksum(labels)
    return LabelCounts.of(labels, weights), PartitionState(partition.table.height, checksum)


def _count_paired_cases(
    reader: PartitionReader, partition: LoadedPartition
) -> tuple[int, PartitionState, ClassCounts]:
    rows = PartitionRows(reader, partition, PartitionState(partition.table.height))
    return rows.number, rows.state, ClassCounts.of(rows.codes, rows.weights, len(rows.labels))


def _with_first_rows(states: dict[int, PartitionState]) -> dict[int, PartitionState]:
    """Tell each partition where it starts."""
    placed = {}
    first_row = 0
    for number, state in states.items():
        placed[number] = replace(state, first_row=first_row)
        first_row += state.height
    return placed


# Step 2: the split.


def assign_splits(partitions: Partitions) -> Partitions:
    """Find the rule by which each partition splits its rows, when its `selections` are first read.

    The rule holds what it must know of the other partitions. For subjects or times, that takes a pass.
    """
    shares = partitions.plan.split_shares
    sampling = partitions.sampling
    if shares is None:  # There is no split, or each row is marked with its part.
        return partitions
    if partitions.dataset.in_memory:
        return partitions.with_assignment(WholeTableAssignment())
    if not sampling.has_subjects_or_times or len(partitions.plan.parts) == 1:
        return partitions.with_assignment(RankAssignment.of(partitions.counts, sampling.seed))
    totals = partitions.reduce_roles(_group_totals, GroupTotals.merged)
    return partitions.with_assignment(totals.assign_splits(shares, sampling.seed), totals.time_edges())


def _group_totals(rows: PartitionRows) -> GroupTotals:
    return GroupTotals.of(rows.units, Selection(None, rows.weights))


# Steps 3 and 4 are in summary.py and formula/training_rows.py. These take up what they found.


def _with_summary(partitions: Partitions, summary: TrainingSummary) -> Partitions:
    """Tell each partition whether it is complete, and where its training rows start."""
    states = {}
    first = 0
    for number, state in partitions.states.items():
        states[number] = replace(state, is_complete=number in summary.complete, first_training_row=first)
        first += int(summary.counts[number].rows.sum())
    return replace(partitions, states=states)


def _reading_notes(partitions: Partitions, learned: LearnedFormula) -> list[Note]:
    """The notes on the plan, the labels, the columns that the fit uses, and their merged levels."""
    plan = partitions.plan
    table = partitions.dataset.head
    notes = [*plan.notes, *partitions.reader.labels.notes]
    if table.metadata.notes:
        used = {
            *plan.formula.columns,
            *plan.response,
            plan.sampling.weights,
            plan.sampling.time,
            *plan.design_columns,
        }
        unused = set(table.names) - used
        notes += [note for note in table.metadata.notes if not (note.columns and unused >= set(note.columns))]
    if learned.unused_columns:
        notes.append(NothingToLearnNote(columns=tuple(learned.unused_columns)))
    notes += [
        AveragedLevelsNote(columns=(factor.name,), kept=len(factor.levels), left_out=factor.left_out)
        for factor in learned.encoding.factors
        if factor.left_out
    ]
    return notes + [MergedLevelsNote.of(name, merged) for name, merged in learned.merged_spellings.items()]


def filled_notes(encoding: Encoding) -> list[Note]:
    """The note on the variables whose missing values were kept, if there are any."""
    flagged = [number for number in encoding.numbers if number.flagged and number not in encoding.binned]
    numbers = [number.name for number in flagged if not number.is_penalised]
    # A curve has a coefficient for missing, as a factor has.
    curves = [name for number in flagged if number.is_penalised for name in number.source_columns]
    factors = list(
        dict.fromkeys(
            curves
            + [factor.name for factor in encoding.factors if factor.flagged and factor not in encoding.binned]
        )
    )
    if not numbers and not factors:
        return []
    return [FilledNote(columns=(*numbers, *factors), factors=tuple(factors))]


# Step 5: the engine.


def build_engine(partitions: Partitions, summary: TrainingSummary, learned: LearnedFormula) -> Engine:
    """Rows in memory are encoded now, once. Others are encoded in each pass, as they are read."""
    if partitions.dataset.in_memory:
        rows = partitions.whole()
        design = DesignMatrix.of(learned.encoding, rows.values, rows.training.rows)
        rows.release_raw_columns()
        make_folds = partial(WholeTableAssignment().folds, rows.units)
        return MemoryEngine(design, rows.values, rows.codes, rows.training, len(rows.labels), make_folds)

    # Imported here, so that a small job doesn't load the code for large ones.
    from oddsmith.engine.partitioned import PartitionedEngine, design_from_subsample

    subsample = Subsample.joined(summary.subsample)
    row_count = sum(int(count.rows.sum()) for count in summary.counts.values())
    design = design_from_subsample(learned.encoding, learned.values_of_table(subsample.table), row_count)
    return PartitionedEngine(partitions, summary.counts, design, subsample, _label_sums(summary, learned))


def _label_sums(summary: TrainingSummary, learned: LearnedFormula) -> Floats:
    """`Engine.label_sums`, by which separation is found without a pass."""
    encoding = learned.encoding
    sums = np.zeros((2, len(summary.totals), encoding.width))
    sums[:, :, 0] = sum(np.array([count.rows, count.weights]) for count in summary.counts.values())
    level_totals = learned.level_totals
    for term in encoding.terms:
        if term.factor is not None:
            sums[:, :, term.columns] = level_totals[term.factor.name][:, :, -term.width :]
    return sums
