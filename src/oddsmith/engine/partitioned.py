"""The engine for rows on disk or on a cluster. Each pass reads, encodes and sums every partition anew."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import or_
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import unheard
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.table import Table
from oddsmith.engine.engine import Engine, Kernel, LoadedRows, Result, add_up
from oddsmith.engine.memory import MemoryEngine
from oddsmith.engine.subsample import Subsample, draw_subsample, merge_fragments, sampling_rates
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.values import Rows, Values
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.design import DesignMatrix, probe_rows
from oddsmith.sampling.assign_splits import Assignment, GroupTotals, RankAssignment
from oddsmith.sampling.counts import ClassCounts
from oddsmith.sampling.folds import fold_count
from oddsmith.sampling.sampling import RowRoles, Units
from oddsmith.sampling.splits import Selection

# Blocks are never kept, so a longer table calls for no other layout, nor for the compiler's memory.
_MOST_PLANNED_ROWS = 2**21
# Nanoseconds to read and encode one number.
_READING = 6.0


class TrainingPartition(Protocol):
    """What the engine needs of one partition."""

    @property
    def units(self) -> Units:
        """Its labels, and what else decides its folds."""

    @property
    def training(self) -> Selection:
        """Its complete training rows."""

    @property
    def values(self) -> Values:
        """The variables' values."""

    @property
    def predictors(self) -> Table:
        """The columns that those are read from."""


class TrainingSource(Protocol):
    """What the engine needs of the whole table."""

    @property
    def sampling(self) -> RowRoles:
        """How its rows were drawn."""

    def reduce(
        self,
        function: Callable[[Any], Result],
        merge: Callable[[Result, Result], Result],
        numbers: Collection[int] | None = None,
    ) -> Result:
        """One pass over the partitions with these numbers, each as a `TrainingPartition`."""

    def read_values(self, predictors: Table) -> Values:
        """The variables' values in some rows taken from the partitions."""


class TrainingSubset(Struct, frozen=True):
    """The training rows or, within them, those that a fold fits; and so on, if folds are nested."""

    folds: tuple[tuple[Assignment, int], ...] = ()

    def select(self, partition: TrainingPartition) -> Selection:
        """The partition's rows in this subset."""
        selection = partition.training
        for assignment, fold in self.folds:
            selection = assignment.folds(partition.units, selection).fitted_rows(fold, selection)
        return selection


class FoldRule(Struct, frozen=True):
    """How some rows are assigned to `count` folds."""

    assignment: Assignment
    count: int


@dataclass(eq=False)
class PartitionedEngine(Engine):
    """Rows of a partitioned table.

    Attributes:
        counts: The rows that each partition has of them.
        subsample: The solver's subsample, if an earlier pass has drawn it.
        carried_folds: The folds that the blocks carry, if they do.
    """

    source: TrainingSource
    counts: Mapping[int, ClassCounts]
    design: DesignMatrix
    subsample: Subsample | None = None
    label_sums: Floats | None = None
    subset: TrainingSubset = TrainingSubset()
    carried_folds: FoldRule | None = None

    def __post_init__(self) -> None:
        self.rows = int(sum(count.rows.sum() for count in self.counts.values()))
        self.totals = np.sum([count.weights for count in self.counts.values()], axis=0)
        self.reading_cost = _READING * (len(self.design.dense_columns) + 3 * self.design.sparse_entries + 3)
        self.partitions = [number for number, count in self.counts.items() if count.rows.any()]

    def __getstate__(self) -> dict[str, Any]:
        """A kernel that mentions its engine must not take the subsample and the cluster along."""
        return {name: vars(self)[name] for name in ("design", "rows", "totals", "reading_cost")}

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """One pass over the partitions that hold any of these rows."""
        label_count = len(self.totals)
        job = partial(_sum_blocks, self.subset, self.carried_folds, self.design, label_count, kernel, merge)
        return self.source.reduce(job, merge, self.partitions)

    def reduce_loaded(
        self, function: Callable[[LoadedRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass over the same partitions, each as a whole."""
        return self.source.reduce(partial(_call_on_loaded, self.subset, function), merge, self.partitions)

    def sample(self, rows: int) -> Engine:
        """Always the same subsample: it is as large as is useful, and came with another pass if it could."""
        drawn = self._drawn()
        values = self.source.read_values(drawn.table)
        everything = Selection(None, drawn.weights)
        return SubsampleEngine(self.design, values, drawn.labels, everything, len(self.totals))

    def _drawn(self) -> Subsample:
        if self.subsample is None:
            rates = sampling_rates(self.counts.values(), len(self.design.dense_columns))
            job = partial(_draw_subsample, self.subset, rates)
            self.subsample = Subsample.joined(self.source.reduce(job, merge_fragments, self.partitions))
        return self.subsample

    def restricted(self, encoding: Encoding) -> "PartitionedEngine":
        """The same rows with some of the terms."""
        values = self.source.read_values(self._drawn().table)
        return replace(self, design=design_from_subsample(encoding, values, self.rows), label_sums=None)

    @cached_property
    def _fold_rule(self) -> FoldRule:
        """Folds by subject or time take a pass, for the totals of those groups."""
        if self.carried_folds is not None:
            return self.carried_folds
        sampling = self.source.sampling
        if sampling.has_subjects_or_times:
            job = partial(_group_totals, self.subset)
            groups = self.source.reduce(job, GroupTotals.merged, self.partitions).assign_folds(sampling.seed)
            return FoldRule(groups, groups.set_count // 2)
        ranks = RankAssignment.of(self.counts, sampling.seed)
        return FoldRule(ranks, fold_count(ranks.totals, "rows"))

    @cached_property
    def _with_folds(self) -> "PartitionedEngine":
        return replace(self, carried_folds=self._fold_rule)

    def folded(self) -> tuple["PartitionedEngine", int]:
        """The same rows, in blocks that carry their folds, and the number of folds."""
        engine = self._with_folds if self.carried_folds is None else self
        return engine, self._fold_rule.count

    def fold_engines(self) -> Iterator["PartitionedEngine"]:
        """For each fold, an engine over the rows that it fits. One pass counts them all."""
        assignment = self.fold_assignment()
        job = partial(_count_folds, self.subset, assignment, len(self.totals))
        counts = self.source.reduce(job, or_, self.partitions)
        for fold in range(self._fold_rule.count):
            own_counts = {number: by_fold[fold] for number, by_fold in counts.items()}
            subset = TrainingSubset((*self.subset.folds, (assignment, fold)))
            yield PartitionedEngine(self.source, own_counts, self.design, subset=subset)

    def fold_assignment(self) -> Assignment:
        """The rule that gives each partition's rows these folds."""
        return self._fold_rule.assignment


def design_from_subsample(encoding: Encoding, subsample: Values, rows: int) -> DesignMatrix:
    """The design matrix of a partitioned table of so many rows."""
    # Rows picked by number are copied, where a slice would take the whole subsample to every worker.
    probe = subsample.take(np.arange(subsample.count)[probe_rows(None, subsample.count)])
    return DesignMatrix(encoding, probe, min(rows, _MOST_PLANNED_ROWS))


class SubsampleEngine(MemoryEngine):
    """The subsample of a partitioned table."""

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """A pass over the subsample isn't one over the data, so it isn't counted."""
        with unheard():
            return super().reduce(kernel, merge)


class OnePassEngine(MemoryEngine):
    """One partition's rows. Each block is encoded only when its turn comes, so it stays in the cache."""

    def _make_loaders(self, blocks: list[Rows]) -> list[Callable[[], MatrixBlock]]:
        # No closure over self: a cycle would keep the partition's rows until the next collection.
        return [partial(_encode, self.design, self._values, rows) for rows in blocks]


def _encode(design: DesignMatrix, values: Values, rows: Rows) -> MatrixBlock:
    return design.loader(values, rows)()


# What each kind of pass does with one partition. On a cluster, these run on the workers.


def _sum_blocks(
    subset: TrainingSubset,
    folds: FoldRule | None,
    design: DesignMatrix,
    label_count: int,
    kernel: Kernel[Result],
    merge: Callable[[Result, Result], Result],
    partition: TrainingPartition,
) -> Result:
    units = partition.units
    selection = subset.select(partition)
    if folds is None:
        engine = OnePassEngine(design, partition.values, units.labels, selection, label_count)
        return engine.reduce(kernel, merge)
    make_folds = partial(folds.assignment.folds, units)
    engine = OnePassEngine(design, partition.values, units.labels, selection, label_count, make_folds)
    with_folds, _ = engine.folded()
    return with_folds.reduce(kernel, merge)


def _call_on_loaded(
    subset: TrainingSubset, function: Callable[[LoadedRows], Result], partition: TrainingPartition
) -> Result:
    return function(LoadedRows(partition.values, partition.units.labels, subset.select(partition)))


def _draw_subsample(subset: TrainingSubset, rates: Floats, partition: TrainingPartition) -> list[Subsample]:
    return draw_subsample(partition.predictors, partition.units.labels, subset.select(partition), rates)


def _group_totals(subset: TrainingSubset, partition: TrainingPartition) -> GroupTotals:
    return GroupTotals.of(partition.units, subset.select(partition))


def _count_folds(
    subset: TrainingSubset, assignment: Assignment, label_count: int, partition: TrainingPartition
) -> dict[int, list[ClassCounts]]:
    units = partition.units
    selection = subset.select(partition)
    labels = selection.pick(units.labels)
    fitted = assignment.folds(units, selection).fit
    return {units.partition: [ClassCounts.of(labels, each.astype(float), label_count) for each in fitted]}
