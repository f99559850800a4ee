"""From files, a LazyFrame or a Dask collection to a Dataset."""

import math
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.memory import available_memory
from oddsmith.base.progress import announce, count_pass
from oddsmith.columns.frames import is_dask
from oddsmith.columns.groups import as_group
from oddsmith.columns.table import MATRIX_NAME, FrameTable, Table
from oddsmith.dataset.dataset import Dataset
from oddsmith.dataset.executors import Executor, Local
from oddsmith.dataset.file_partitions import file_pieces
from oddsmith.dataset.purpose import Purpose
from oddsmith.dataset.schema import Recipe
from oddsmith.io import files
from oddsmith.io.folder_tables import find_files
from oddsmith.io.folders import names_many
from oddsmith.io.formats import TEXT
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.partitions import Columns, File, ParquetRows, Partition
from oddsmith.io.sources import reading
from oddsmith.notes.note import Note

# A fit in memory takes a few times the size of its table.
_ROOM = 4
# Past this, a table that comes in parts is streamed however much memory there is.
_LARGE = 2**28
_HEAD_ROWS = 1000


def open_pieces(
    data: Any, purpose: Purpose, stream: bool | None, scheduler: Any, arrays: Mapping[str, Any]
) -> Any:
    """A Dataset, or else something to read in memory."""
    is_path = isinstance(data, str | os.PathLike)
    if not is_path:
        check_has_lines(purpose.options, "The table")
    if is_dask(data) and hasattr(data, "chunks"):
        return _open_dask_array(data, purpose, scheduler, arrays)
    if arrays and (is_dask(data) or stream or scheduler is not None):
        raise DataError(f"For rows in pieces, give the {next(iter(arrays))} as a column, by its name.")
    if is_dask(data):
        return _open_dask_frame(data, purpose, scheduler)
    if arrays:
        stream = False
    if scheduler is not None and (not is_path or data == "-"):
        raise DataError("A cluster needs paths that its workers can read, or a Dask DataFrame or array.")
    if not is_path:
        return data if stream is False else _open_lazy(data, purpose, stream)
    if data == "-" or (os.path.exists(data) and Path(data).is_fifo()):
        return _open_piped(data, purpose)
    return _open_files(data, purpose, stream, scheduler)


def _open_files(given: Any, purpose: Purpose, stream: bool | None, scheduler: Any) -> Any:
    executor = Local() if scheduler is None else _cluster(scheduler)
    many = names_many(given)
    listing = find_files(given, purpose.options)
    glance = files.glance if scheduler is None else _glance_on_worker
    seen = executor.map(glance, [(file,) for file in listing.files])
    if stream is None:
        stream = scheduler is not None or sum(each.bytes_in_memory for each in seen) > _room(many)
    if not stream and not many:
        return given
    announce(f"Reading {Path(given).name}")
    dataset = _of_files(seen, purpose, executor, listing.notes)
    dataset = replace(dataset, paths=tuple(each.file.path for each in seen))
    if stream:
        return dataset
    return (dataset if purpose.raw else dataset.settled(purpose.wanted)).collect()


def _glance_on_worker(file: File) -> files.Glance:
    return files.glance(file.for_cluster())


def _open_piped(given: Any, purpose: Purpose) -> Dataset:
    """A pipe can be read only once, so it is copied first."""
    executor, name = Local(), "standard input" if given == "-" else Path(given).name
    with (
        reading(name, "a table"),
        nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe,
    ):
        file = files.copied(name, pipe, executor.scratch())
    return _of_files([files.glance(file)], purpose, executor)


def _open_lazy(rows: pl.LazyFrame, purpose: Purpose, stream: bool | None) -> Dataset | pl.DataFrame:
    """A query may be dear, and may not give its rows in one order twice. So it is run once, to a file."""
    executor = Local()
    with reading("the LazyFrame", "a table"):
        rows = _needed_of(rows, purpose)
        if stream is None and (whole := _if_small(rows)) is not None:
            return whole
        announce("Running the query")
        count_pass()
        rows.sink_parquet(path := executor.scratch(), compression="lz4", statistics=False)
    return _of_files([files.glance(File.at(path, "the LazyFrame"))], purpose, executor)


def _needed_of(rows: pl.LazyFrame, purpose: Purpose) -> pl.LazyFrame:
    """If a name matches nothing, every column stays, for the message to offer."""
    table = Table(FrameTable(pl.DataFrame(schema=rows.collect_schema())))
    needed = purpose.needed(table.names)
    if not needed or not all(map(table.match, purpose.wanted or ())):
        return rows
    return rows.select(pl.nth([place for place, name in enumerate(table.names) if name in needed]))


def _if_small(rows: pl.LazyFrame) -> pl.DataFrame | None:
    most = int(_room(in_parts=True) / 8 / max(files.cells_in_row(rows.collect_schema()), 1))
    first = rows.head(most + 1).collect(engine="streaming")
    return first if first.height <= most else None


def _room(in_parts: bool) -> float:
    """The bytes of a table that may be read into memory."""
    return min(available_memory() / _ROOM, _LARGE if in_parts else math.inf)


def _open_dask_array(matrix: Any, purpose: Purpose, scheduler: Any, arrays: Mapping[str, Any]) -> Dataset:
    from oddsmith.dataset.dask_partitions import array_pieces

    if purpose.options.na is not None:
        raise DataError(
            "na doesn't apply to a Dask array. Put NaN in those places, or give a Dask DataFrame."
        )
    executor, blocks = _cluster(scheduler), array_pieces(matrix, arrays)
    rows = None if math.isnan(matrix.shape[0]) else matrix.shape[0]
    head = _first_rows(executor, blocks, None, purpose)
    return Dataset(executor, lambda _: blocks, head, Recipe(), rows=rows)


def _open_dask_frame(frame: Any, purpose: Purpose, scheduler: Any) -> Dataset:
    from oddsmith.dataset.dask_partitions import FramePieces

    if not hasattr(frame, "assign"):
        raise DataError(f"A Dask {type(frame).__name__} isn't a table. Give a Dask DataFrame or array.")
    pieces, names, options = FramePieces(frame), list(map(str, frame.columns)), purpose.options
    executor, needed = _cluster(scheduler, pieces.sources), purpose.needed(names)
    head = _first_rows(executor, pieces(needed), needed, purpose)
    recipe = Recipe(head.frame.schema, options.groups, options.decimal, options.dates, given=options)
    every = [*(name for name in names if name not in needed), *head.names]
    return _with_full_head(Dataset(executor, pieces, head, recipe), every, purpose)


def _cluster(scheduler: Any, sources: Sequence[str] = ()) -> Executor:
    from oddsmith.dataset.dask_executor import Cluster

    return Cluster(scheduler, sources)


def _of_files(
    seen: list[files.Glance], purpose: Purpose, executor: Executor, notes: tuple[Note, ...] = ()
) -> Dataset:
    found = file_pieces(seen, purpose, executor)
    needed = {name: found.schema[name] for name in found.needed}
    head = _first_rows(executor, found.pieces, found.needed, purpose)
    options = purpose.options
    dataset = Dataset(
        executor,
        lambda _: found.pieces,
        Table(replace(found.about, frame=head.frame, notes=notes + found.about.notes)),
        Recipe(needed, options.groups, found.about.decimal, options.dates, given=options),
        rows=None if purpose.once else found.rows,
        typed_source=any(each.kind != TEXT for each in seen),
        is_guarded=True,
    )
    return _with_full_head(dataset, found.schema, purpose)


def _with_full_head(found: Dataset, names: Collection[str], purpose: Purpose) -> Dataset:
    """Finish the head, and add the columns that won't be read, so that messages can offer their names."""
    head = found.recipe.finish(found.head, None)
    unread = [name for name in names if name not in found.recipe.schema]
    columns = {series.name: series for series in head.frame.get_columns()}
    if purpose.raw:  # As when a whole table is read for scoring, lists of one length are a group.
        lists = {name: as_group(series) for name, series in columns.items() if series.dtype == pl.List}
        groups = {name: group for name, group in lists.items() if group is not None}
        found = replace(found, recipe=found.recipe.with_groups(groups))
        columns |= groups
    if unread:
        blank = pl.Series(dtype=pl.Null).extend_constant(None, head.height)
        columns = {name: columns.get(name, blank) for name in names}
    return replace(found, head=head.with_frame(pl.DataFrame(columns)), columns=head.names if unread else None)


def _first_rows(executor: Executor, pieces: Sequence[Any], columns: Columns, purpose: Purpose) -> Table:
    """Only a table that is to be scored may have none."""
    head = Table(FrameTable(pl.DataFrame()))
    for piece in pieces:
        (head,) = executor.map(partial(_head, columns), [(piece,)])
        if head.height:
            return head
    if purpose.raw:
        return head
    raise DataError("The table has no rows of data. Check that it is the right one, and complete.")


def _head(columns: Columns, piece: Partition) -> Table:
    if isinstance(piece, ParquetRows):
        piece = replace(piece, length=min(piece.length, _HEAD_ROWS))
    table = piece.load(columns)
    if not table.height:
        return table
    if table.bare:
        return Table(matrix=table.matrix(MATRIX_NAME)[:1].copy())
    # Gathering copies the rows, where a slice would keep the whole piece alive.
    assert table.loaded is not None
    frame = table.frame[list(range(min(table.height, _HEAD_ROWS)))]
    return Table(replace(table.loaded, frame=frame, damaged={}))
