"""A table whose partitions are loaded anew in every pass: from disk, or by a Dask cluster's workers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce, count_pass, unheard
from oddsmith.base.records import replace
from oddsmith.columns.convert.series import stacked
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.table import Table
from oddsmith.dataset.column_types import TypedHead, infer_types_from_counts, needs_counting
from oddsmith.dataset.dataset import Dataset, Extras, LoadedPartition, Result, merge_by_name
from oddsmith.dataset.executors import Calls, Executor
from oddsmith.dataset.schema import Schema
from oddsmith.dataset.value_counts import ValueCounts
from oddsmith.io.partitions import Columns, MemoryPartition, Partition


@dataclass(frozen=True, eq=False)
class PartitionedDataset(Dataset):
    """A table that is streamed, or on a cluster.

    Attributes:
        partitions: Gives the partitions that hold some columns. On a cluster, each is the promise of one.
        first_rows: The head.
        schema: Brings each partition to the same columns and types.
        columns: Those that passes read, or None for all.
        rows: The number of rows, or more, if that is known without a pass.
        typed_source: Whether the source stores types, as Parquet does and CSV doesn't.
        from_files: Whether we read the files ourselves, and so check that they haven't changed.
    """

    executor: Executor
    partitions: Callable[[Columns], Sequence[Any]]
    first_rows: Table
    schema: Schema
    columns: Columns = None
    rows: int | None = None
    typed_source: bool = True
    from_files: bool = False

    def __reduce__(self) -> NoReturn:
        raise DataError(
            "This reads rows that are on a Dask cluster or streamed, so it can't be pickled. "
            "Use model.save, and pickle what od.load gives back."
        )

    @property
    def head(self) -> Table:
        """Up to a thousand rows of the first partition that has any."""
        return self.first_rows

    @property
    def in_memory(self) -> bool:
        """Never true."""
        return False

    @property
    def on_cluster(self) -> bool:
        """Whether the executor is Dask's."""
        return self.executor.is_cluster

    @property
    def notices_changes(self) -> bool:
        """A file is checked each time that it is read. A Dask collection is not."""
        return self.from_files

    def each(self, function: Callable[..., Result], extras: Extras = None) -> Iterator[Result]:
        """One pass, which keeps just a few partitions ahead of its caller."""
        results = self.executor.each(self._job(function), self._start_pass(extras))
        return (result for result in results if result is not None)

    def map(self, function: Callable[..., Result], extras: Extras = None) -> list[Result]:
        """One pass, with all its tasks handed to the executor at once."""
        results = self.executor.map(self._job(function), self._start_pass(extras))
        return [result for result in results if result is not None]

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        extras: Extras = None,
    ) -> Result:
        """One pass. On a cluster, the workers merge most of the results."""
        merge_present = partial(_merge_present, merge)
        result: Result = self.executor.reduce(self._job(function), merge_present, self._start_pass(extras))
        return result

    def _job(self, function: Callable[..., Result]) -> Callable[..., Result | None]:
        return partial(_load_and_call, function, self.schema, self.columns)

    def _start_pass(self, extras: Extras) -> Calls:
        """The arguments of the job's calls."""
        count_pass()
        partitions = self.partitions(self.columns)
        if extras is None:
            return list(enumerate(partitions))
        return [(number, partitions[number], extra) for number, extra in extras.items()]

    def using(self, columns: Collection[str] | None) -> Self:
        """Passes will load only these columns."""
        if columns is None:
            return self
        return replace(self, columns=self.head.stored_columns(columns))

    def with_column(self, name: str) -> Self:
        """If the column wasn't asked for at first, it is taken in the type that it is found in."""
        stored = self.head.stored_columns([name])
        schema = self.schema.with_column(name) if stored == [name] else self.schema
        columns = None if self.columns is None else [*self.columns, *stored]
        return replace(self, schema=schema, columns=columns)

    def with_inferred_types(self, wanted: Collection[str] | None) -> Self:
        """This takes a pass only if there is text, or a likely identifier."""
        head = self.head
        if not isinstance(head, FrameTable) or isinstance(head, TypedHead):
            return self
        read = head.names if self.columns is None else [name for name in head.names if name in self.columns]
        counts: dict[str, ValueCounts] = {}
        if doubtful := [name for name in read if needs_counting(head.cells(name), head.metadata)]:
            announce("Reading the text columns")
            merge = partial(merge_by_name, ValueCounts.merged)
            counts = self.using(doubtful).reduce(partial(_count_values, doubtful), merge)
        stored = None if wanted is None else head.stored_columns(wanted)
        typed_head = infer_types_from_counts(head, counts, stored, self.typed_source)
        schema = replace(self.schema, conversions=typed_head.conversions)
        columns = typed_head.names if self.columns is None else self.columns
        return replace(self, first_rows=typed_head, schema=schema, columns=columns)

    def with_members_as_columns(self) -> Self:
        """Each block of a matrix will be copied into a frame as it is loaded."""
        schema = replace(self.schema, members_as_columns=True)
        return replace(self, first_rows=self.head.members_as_columns(), schema=schema)

    def count_rows(self) -> int:
        """This takes a pass over one column, unless the files have said."""
        if self.rows is not None:
            return self.rows
        return sum(self.using(self.head.names[:1]).map(lambda partition: partition.table.height))

    def column(self, name: str) -> pl.Series:
        """This takes a pass over that column."""
        found = self.head.find(name)
        alone = self.using([]).with_column(found)
        return stacked(alone.each(lambda partition: partition.table.labelled_series(found)))

    def collect(self) -> Table:
        """This takes a pass. It is for data that turn out to be few."""
        first, *later = list(self.each(lambda partition: partition.table)) or [self.head]
        whole: Table = first.concatenate(later)
        if not isinstance(whole, FrameTable):
            return whole
        return FrameTable(whole.frame, replace(self.head.metadata, damaged=whole.metadata.damaged))


def _load_and_call(
    function: Callable[..., Result],
    schema: Schema,
    columns: Columns,
    number: int,
    partition: Partition,
    *extra: Any,
) -> Result | None:
    """The function's result, or None for a partition without rows that wasn't asked for by its number."""
    table = partition.load(columns)
    if not table.height and not extra:
        return None
    arrays = partition.arrays if isinstance(partition, MemoryPartition) else {}
    try:
        with unheard():
            return function(LoadedPartition(number, schema.conform(table, columns), arrays), *extra)
    except DataError as error:
        raise DataError(f"In {partition.name}: {error}") from error


def _merge_present(merge: Callable[[Result, Result], Result], left: Any, right: Any) -> Any:
    if left is None:
        return right
    if right is None:
        return left
    return merge(left, right)


def _count_values(names: list[str], partition: LoadedPartition) -> dict[str, ValueCounts]:
    return {name: ValueCounts.of(partition.table.series(name)) for name in names}
