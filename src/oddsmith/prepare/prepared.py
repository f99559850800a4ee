"""`Prepared`: the rows of a fit, and all that a model may later ask of them, wherever they are held."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import to_levels
from oddsmith.columns.outcome.labels import Label
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition, Result
from oddsmith.engine.engine import Engine
from oddsmith.family.choose import family_for
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import read_expression
from oddsmith.formula.values import Rows, split_into_blocks
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.notes.note import Note
from oddsmith.prepare.partitions import PartitionRows, Partitions
from oddsmith.prepare.plan import Setup
from oddsmith.prepare.units import united
from oddsmith.sampling.assign_splits import Assignment
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.folds import Folds
from oddsmith.sampling.layout import LevelCodes, SampleLayout

# Kernels may write a block out in full, or keep a number for each pair of classes.
_MOST_BLOCK_ROWS = 2**14
_MOST_BLOCK_CELLS = 2**22


class Prepared(Struct, frozen=True, eq=False):
    """What `prepare` gives.

    Attributes:
        partitions: Every row of the table, in any part or none.
        engine: The complete training rows, for the solver.
        part_sizes: The cases in each part that has any, training first.
        training_partitions: The numbers of the partitions that have complete training rows.
    """

    partitions: Partitions
    setup: Setup
    encoding: Encoding
    engine: Engine
    part_sizes: Mapping[str, int]
    training_partitions: Sequence[int]
    notes: tuple[Note, ...]

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes, in order."""
        return self.partitions.reader.labels.values

    @property
    def design(self) -> StudyDesign:
        """How the rows were drawn."""
        return self.setup.design

    @property
    def layout(self) -> SampleLayout | None:
        """The strata and the clusters of every row that was sampled, unless the rows are independent."""
        sample = self.partitions.reader.sample
        return None if sample is None else sample.layout

    @property
    def is_ordered(self) -> bool:
        """Whether the classes are said to have an order."""
        return self.partitions.plan.is_ordered

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts that have rows, training first."""
        return tuple(self.part_sizes)

    @property
    def case_count(self) -> int:
        """The cases of the whole table, with or without a label."""
        return self.partitions.height * (2 if self.partitions.rows_are_two_cases else 1)

    @property
    def time_edges(self) -> Floats | None:
        """The times that cut a partitioned table into periods, if it is split by time."""
        return self.partitions.time_edges

    @property
    def dataset(self) -> Dataset:
        """The table, with the columns that the fit doesn't use too."""
        return self.partitions.dataset

    @property
    def in_memory(self) -> bool:
        """Whether the table is held whole."""
        return self.dataset.in_memory

    @property
    def on_cluster(self) -> bool:
        """Whether passes run on Dask's workers."""
        return self.dataset.on_cluster

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that the table is read from."""
        return self.dataset.paths

    @property
    def index(self) -> Any:
        """The index of pandas data, which a Series that is given later must agree with."""
        return self.dataset.index

    @property
    def may_change(self) -> bool:
        """Whether the engine's rows could change without any sign but their log-likelihood."""
        return self.engine.design.borrows if self.in_memory else not self.dataset.notices_changes

    def family(self, link: Link) -> Family:
        """The family that these classes call for, with this link."""
        return family_for(
            len(self.labels),
            self.encoding.width,
            is_ordered=self.is_ordered,
            link=link,
            has_intercept=self.encoding.intercept,
            has_offset=self.encoding.offset is not None,
        )

    def with_engine(self, engine: Engine) -> "Prepared":
        """The same rows, under the encoding of this engine."""
        return replace(self, engine=engine, encoding=engine.design.encoding)

    def reduce(
        self, function: Callable[[PartitionRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass over every partition."""
        return self.partitions.reduce(function, merge)

    def fold_engines(self) -> Iterator[Engine]:
        """For each fold, an engine over the training rows that it fits."""
        return self.engine.fold_engines()

    def reduce_folds(
        self, function: Callable[[PartitionRows, Folds], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass, in which each partition comes with the folds of its complete training rows."""
        return self.reduce(partial(_call_with_folds, function, self.engine.fold_assignment()), merge)

    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        """One pass over the complete training rows. `cluster`, a name or an array, replaces the design's."""
        job = partial(_reduce_blocks, self.engine.design, kernel, merge)
        numbers = self.training_partitions
        if cluster is None:
            return self.partitions.reduce(partial(job, None), merge, numbers)
        if self.in_memory:
            return self.partitions.reduce(partial(job, partial(_whole_clusters, cluster)), merge, numbers)
        if not isinstance(cluster, str):
            raise DataError("For rows that aren't in memory, give the clusters as a column, by its name.")
        name = self.dataset.head.find(cluster, "the clusters")
        read_clusters = partial(_partition_clusters, name, _level_codes(self.dataset, name))
        return self.partitions.reduce_with_column(name, partial(job, read_clusters), merge, numbers)

    def source_row(self, number: int) -> Table:
        """One row of the table, counting from 0."""
        if not self.in_memory:
            raise DataError("Rows that aren't in memory can't be found by number. Give the row itself.")
        table = self.dataset.head
        if not 0 <= number < table.height:
            raise DataError(f"There is no row {number:,}. Give a number from 0 to {table.height - 1:,}.")
        # A slice needs none of Polars' threads, which a forked process may have lost.
        if isinstance(table, FrameTable):
            return table.with_frame(table.frame.slice(number, 1))
        return table.take([number])


def _call_with_folds(
    function: Callable[[PartitionRows, Folds], Result], assignment: Assignment, rows: PartitionRows
) -> Result:
    return function(rows, assignment.folds(rows.units, rows.training))


def _reduce_blocks(
    design: DesignMatrix,
    kernel: Callable[[SourceBlock], Result],
    merge: Callable[[Result, Result], Result],
    read_clusters: Callable[[PartitionRows], Integers] | None,
    rows: PartitionRows,
) -> Result:
    """Run a kernel on each block of one partition's complete training rows."""
    training = rows.training
    values = rows.values
    codes = rows.codes
    read_numbers = cache(partial(read_expression, rows.cases.table))
    source_rows = rows.cases.source_rows(training.row_numbers(values.count))
    assert source_rows is not None
    block_rows = min(design.block_rows, _MOST_BLOCK_ROWS, _MOST_BLOCK_CELLS // len(rows.labels) ** 2)
    strata = training.pick(rows.strata)
    clusters = training.pick(rows.clusters if read_clusters is None else read_clusters(rows))
    has_replicates = rows.plan.design.has_replicates
    if clusters is not None:
        block_rows = min(block_rows, _MOST_BLOCK_CELLS // design.encoding.width)
        if unknown := np.count_nonzero(clusters < 0):
            raise DataError(
                f"The cluster is missing in {unknown:,} of the training rows. Fill it in, or leave them out."
            )

    def replicates(chosen: Rows) -> Floats:
        weights = rows.replicate_weights
        assert weights is not None
        return weights[chosen]

    def run(where: tuple[slice, Rows]) -> Result:
        place, chosen = where
        own_values = values.take(chosen)
        weights = None if training.weights is None else training.weights[place]
        before = rows.state.first_training_row
        block = SourceBlock(
            block=Block(design.loader(values, chosen)(), codes[chosen], weights, own_values.offset),
            values=own_values,
            place=slice(before + place.start, before + place.stop),
            rows=rows.state.first_row + source_rows[place],
            numbers=lambda column: read_numbers(column)[chosen],
            clusters=None if clusters is None else clusters[place],
            strata=None if strata is None else strata[place],
            read_replicates=partial(replicates, chosen) if has_replicates else None,
        )
        return kernel(block)

    return reduce(merge, in_threads(run, split_into_blocks(training.rows, values.count, max(block_rows, 1))))


def _whole_clusters(cluster: object, rows: PartitionRows) -> Integers:
    return to_levels(rows.cases.column(cluster, "the clusters")).codes


def _partition_clusters(name: str, levels: LevelCodes, rows: PartitionRows) -> Integers:
    return levels.codes(rows.cases.table.series(name))


def _level_codes(dataset: Dataset, name: str) -> LevelCodes:
    """The code of each of a column's values, from one pass."""
    return LevelCodes.of(dataset.using([]).with_column(name).reduce(partial(_distinct, name), united))


def _distinct(name: str, partition: LoadedPartition) -> pl.Series:
    return partition.table.series(name).unique()
