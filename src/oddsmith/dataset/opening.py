"""Opens files, a LazyFrame or a Dask collection as a partitioned table, unless they fit in memory."""

import math
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.memory import available_memory
from oddsmith.base.progress import announce, count_pass
from oddsmith.base.records import replace
from oddsmith.columns.convert.series import is_dask, is_dask_frame
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import as_group
from oddsmith.columns.table import Table
from oddsmith.dataset.column_types import Conversion
from oddsmith.dataset.executors import Executor, ThreadExecutor
from oddsmith.dataset.file_partitions import partition_files
from oddsmith.dataset.partitioned import PartitionedDataset
from oddsmith.dataset.schema import ReadRequest, Schema
from oddsmith.io.files import FileSummary, cells_in_row, copy_to_file, summarise_file
from oddsmith.io.folder_tables import find_files
from oddsmith.io.folders import names_many
from oddsmith.io.formats import TEXT
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.partitions import Columns, File, ParquetPartition, Partition
from oddsmith.io.sources import reading
from oddsmith.notes.note import Note

# A fit in memory takes about this many times the size of its table.
_MEMORY_FACTOR = 4
# Past this, a table that comes in parts is streamed however much memory there is.
_LARGE_BYTES = 2**28
_HEAD_ROWS = 1000


def open_partitioned(
    data: Any, request: ReadRequest, stream: bool | None, scheduler: Any, arrays: Mapping[str, Any]
) -> Any:
    """A Dataset or, for data that turn out to be few, something to read in memory."""
    is_path = isinstance(data, str | os.PathLike)
    if not is_path:
        check_has_lines(request.options, "The table")
    if is_dask(data) and hasattr(data, "chunks"):
        return _open_dask_array(data, request, scheduler, arrays)
    if arrays and (is_dask(data) or stream or scheduler is not None):
        raise DataError(f"For rows in pieces, give the {next(iter(arrays))} as a column, by its name.")
    if is_dask(data):
        return _open_dask_frame(data, request, scheduler)
    if arrays:
        stream = False
    if scheduler is not None and (not is_path or data == "-"):
        raise DataError("A cluster needs paths that its workers can read, or a Dask DataFrame or array.")
    if not is_path:
        return data if stream is False else _open_lazy_frame(data, request, stream)
    if data == "-" or (os.path.exists(data) and Path(data).is_fifo()):
        return _open_pipe(data, request)
    return _open_files(data, request, stream, scheduler)


def _most_bytes_in_memory(comes_in_parts: bool) -> float:
    """The size of the largest table that is read whole, unless the user says otherwise."""
    return min(available_memory() / _MEMORY_FACTOR, _LARGE_BYTES if comes_in_parts else math.inf)


# Files.


def _open_files(given: Any, request: ReadRequest, stream: bool | None, scheduler: Any) -> Any:
    executor = ThreadExecutor() if scheduler is None else _cluster(scheduler)
    are_many = names_many(given)
    listing = find_files(given, request.options)
    summarise = summarise_file if scheduler is None else _summarise_on_worker
    summaries = executor.map(summarise, [(file,) for file in listing.files])
    if stream is None:
        size = sum(each.bytes_in_memory for each in summaries)
        stream = scheduler is not None or size > _most_bytes_in_memory(are_many)
    if not stream and not are_many:
        return given
    announce(f"Reading {Path(given).name}")
    paths = tuple(each.file.path for each in summaries)
    dataset = _dataset_of_files(summaries, request, executor, listing.notes, paths)
    if stream:
        return dataset
    if not request.raw:
        dataset = dataset.with_inferred_types(request.wanted)
    return dataset.collect()


def _summarise_on_worker(file: File) -> FileSummary:
    return summarise_file(file.for_cluster())


def _open_pipe(given: Any, request: ReadRequest) -> PartitionedDataset:
    """A pipe can be read only once, so it is copied first."""
    executor = ThreadExecutor()
    name = "standard input" if given == "-" else Path(given).name
    with (
        reading(name, "a table"),
        nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe,
    ):
        file = copy_to_file(name, pipe, executor.scratch())
    return _dataset_of_files([summarise_file(file)], request, executor)


def _dataset_of_files(
    summaries: list[FileSummary],
    request: ReadRequest,
    executor: Executor,
    notes: tuple[Note, ...] = (),
    paths: tuple[Path, ...] = (),
) -> PartitionedDataset:
    found = partition_files(summaries, request, executor)
    first_rows = _first_frame(executor, found.partitions, found.needed, request)
    metadata = replace(found.metadata, notes=notes + found.metadata.notes, paths=paths)
    dtypes = {name: found.dtypes[name] for name in found.needed}
    dataset = PartitionedDataset(
        executor,
        partitions=lambda _: found.partitions,
        first_rows=FrameTable(first_rows.frame, metadata),
        schema=Schema(dtypes, request.options, metadata.decimal),
        rows=None if request.once else found.rows,
        typed_source=any(each.kind != TEXT for each in summaries),
        from_files=True,
    )
    return _with_every_name(dataset, found.dtypes, request)


# A LazyFrame.


def _open_lazy_frame(
    query: pl.LazyFrame, request: ReadRequest, stream: bool | None
) -> PartitionedDataset | pl.DataFrame:
    """A query may be costly, and may not give its rows in one order twice. So it is run once, to a file."""
    executor = ThreadExecutor()
    with reading("the LazyFrame", "a table"):
        query = _select_needed(query, request)
        if stream is None and (whole := _collect_if_small(query)) is not None:
            return whole
        announce("Running the query")
        count_pass()
        path = executor.scratch()
        query.sink_parquet(path, compression="lz4", statistics=False)
    return _dataset_of_files([summarise_file(File.at(path, "the LazyFrame"))], request, executor)


def _select_needed(query: pl.LazyFrame, request: ReadRequest) -> pl.LazyFrame:
    """If a name matches nothing, every column stays, for the message to offer."""
    table = FrameTable(pl.DataFrame(schema=query.collect_schema()))
    needed = request.needed(table.names)
    if not needed or not all(map(table.match, request.wanted or ())):
        return query
    return query.select(pl.nth([place for place, name in enumerate(table.names) if name in needed]))


def _collect_if_small(query: pl.LazyFrame) -> pl.DataFrame | None:
    row_bytes = 8 * max(cells_in_row(query.collect_schema()), 1)
    most_rows = int(_most_bytes_in_memory(comes_in_parts=True) / row_bytes)
    first = query.head(most_rows + 1).collect(engine="streaming")
    return first if first.height <= most_rows else None


# Dask. Its modules are imported only here, since it is an optional extra.


def _open_dask_array(
    matrix: Any, request: ReadRequest, scheduler: Any, arrays: Mapping[str, Any]
) -> PartitionedDataset:
    from oddsmith.dataset.dask_partitions import array_partitions

    if request.options.na is not None:
        raise DataError(
            "na doesn't apply to a Dask array. Put NaN in those places, or give a Dask DataFrame."
        )
    executor = _cluster(scheduler)
    partitions = array_partitions(matrix, arrays)
    rows = None if math.isnan(matrix.shape[0]) else matrix.shape[0]
    first_rows = _first_rows(executor, partitions, None, request)
    return PartitionedDataset(executor, lambda _: partitions, first_rows, Schema(), rows=rows)


def _open_dask_frame(frame: Any, request: ReadRequest, scheduler: Any) -> PartitionedDataset:
    from oddsmith.dataset.dask_partitions import FramePartitions

    if not is_dask_frame(frame):
        raise DataError(f"A Dask {type(frame).__name__} isn't a table. Give a Dask DataFrame or array.")
    partitions = FramePartitions(frame)
    executor = _cluster(scheduler, partitions.sources)
    names = [str(name) for name in frame.columns]
    needed = request.needed(names)
    first_rows = _first_frame(executor, partitions(needed), needed, request)
    schema = Schema(first_rows.frame.schema, request.options, request.options.decimal)
    unread = [name for name in names if name not in needed]
    dataset = PartitionedDataset(executor, partitions, first_rows, schema)
    return _with_every_name(dataset, [*unread, *first_rows.names], request)


def _cluster(scheduler: Any, sources: Sequence[str] = ()) -> Executor:
    from oddsmith.dataset.dask_executor import DaskExecutor

    return DaskExecutor(scheduler, sources)


# The head.


def _with_every_name(
    dataset: PartitionedDataset, names: Collection[str], request: ReadRequest
) -> PartitionedDataset:
    """Conform the head, and add the columns that won't be read, so that messages can offer their names."""
    schema = dataset.schema
    head = schema.conform(dataset.head, None)
    assert isinstance(head, FrameTable)
    columns = {series.name: series for series in head.frame.get_columns()}
    if request.raw:  # As when a whole table is read for scoring, lists of one length are a group.
        lists = {name: as_group(series) for name, series in columns.items() if series.dtype == pl.List}
        groups = {name: group for name, group in lists.items() if group is not None}
        schema = replace(
            schema, conversions={name: Conversion(group.dtype) for name, group in groups.items()}
        )
        columns |= groups
    to_read = None
    if any(name not in schema.dtypes for name in names):
        to_read = head.names
        blank = pl.Series(dtype=pl.Null).extend_constant(None, head.height)
        columns = {name: columns.get(name, blank) for name in names}
    return replace(dataset, first_rows=head.with_frame(pl.DataFrame(columns)), schema=schema, columns=to_read)


def _first_frame(
    executor: Executor, partitions: Sequence[Any], columns: Columns, request: ReadRequest
) -> FrameTable:
    first_rows = _first_rows(executor, partitions, columns, request)
    assert isinstance(first_rows, FrameTable), "only a Dask array has partitions that aren't frames"
    return first_rows


def _first_rows(
    executor: Executor, partitions: Sequence[Any], columns: Columns, request: ReadRequest
) -> Table:
    """From the first partition that has any. Only a table that is to be scored may have none."""
    head: Table = FrameTable(pl.DataFrame())
    for partition in partitions:
        (head,) = executor.map(partial(_load_first_rows, columns), [(partition,)])
        if head.height:
            return head
    if request.raw:
        return head
    raise DataError("The table has no rows of data. Check that it is the right one, and complete.")


def _load_first_rows(columns: Columns, partition: Partition) -> Table:
    if isinstance(partition, ParquetPartition):
        partition = replace(partition, length=min(partition.length, _HEAD_ROWS))
    table = partition.load(columns)
    if not table.height:
        return table
    if not isinstance(table, FrameTable):  # One row of a matrix shows all that there is to know of it.
        return table.take([0])
    return table.take(list(range(min(table.height, _HEAD_ROWS)))).with_metadata(damaged={})
