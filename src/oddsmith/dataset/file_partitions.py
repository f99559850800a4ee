"""Cuts files into partitions, parses those that need it, and checks that all have the same columns."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.progress import count_pass
from oddsmith.base.records import replace
from oddsmith.base.words import listed, option
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.value_labels import merged_codings
from oddsmith.dataset.executors import Executor
from oddsmith.dataset.row_groups import cut_parquet
from oddsmith.dataset.schema import ReadRequest, common_type, contents
from oddsmith.io.files import FileSummary, cells_in_row, partition_file, rows_in_partition
from oddsmith.io.formats import TEXT
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.partitions import MemoryPartition, ParquetPartition, Partition, TextPartition


class PartitionedFiles(Struct, frozen=True):
    """Files as one table. In `dtypes`, a column that isn't `needed` has the type Null."""

    partitions: list[Any]
    dtypes: dict[str, pl.DataType]
    needed: list[str]
    rows: int
    metadata: Metadata


class FileContents(Struct, frozen=True):
    """What a file, or a parsed partition of one, holds. A column without a value has the type Null.

    `is_typed` says that the file declares those types, so that they weren't inferred from this part of it.
    """

    file: str
    dtypes: Mapping[str, pl.DataType]
    rows: int
    metadata: Metadata
    is_typed: bool


def partition_files(
    summaries: list[FileSummary], request: ReadRequest, executor: Executor
) -> PartitionedFiles:
    """The files' partitions, in order, and the columns that they share."""
    scratch = executor.scratch if any(each.kind == TEXT for each in summaries) else None
    by_file = executor.map(partial(_cut, request, scratch), [(each,) for each in summaries])
    partitions, parsed = _parse_once(list(chain(*by_file)), request, executor)
    declared = [
        FileContents(each.file.name, each.schema, each.rows, each.types.table(pl.DataFrame()).metadata, True)
        for each in summaries
        if each.schema is not None
    ]
    found = declared + parsed
    metadata = _shared_metadata(found, request)
    with_rows = [each for each in found if each.rows] or found
    dtypes: dict[str, pl.DataType] = {name: pl.Null() for each in with_rows for name in each.dtypes}
    needed = request.needed(dtypes, metadata.weight)
    for name in needed:
        _check_present(name, with_rows)
        dtypes[name] = _shared_type(name, with_rows)
    return PartitionedFiles(partitions, dtypes, needed, sum(each.rows for each in found), metadata)


def _cut(request: ReadRequest, scratch: Callable[[], Path] | None, summary: FileSummary) -> list[Partition]:
    if summary.schema is None:
        return partition_file(request.options, request.raw, scratch, summary)
    check_has_lines(request.options, summary.file.name)
    needed = {name: summary.schema[name] for name in request.needed(summary.schema)}
    return cut_parquet(summary, rows_in_partition(cells_in_row(needed)))


def _parse_once(
    partitions: list[Any], request: ReadRequest, executor: Executor
) -> tuple[list[Any], list[FileContents]]:
    """The partitions, with a parsed copy in place of each that isn't Parquet, and what those copies hold.

    Only if a column has numbers in some partitions and text in others are the former parsed again.
    """
    unparsed = {
        place: each for place, each in enumerate(partitions) if not isinstance(each, ParquetPartition)
    }
    if request.once and all(map(_header_names_every_column, unparsed.values())):
        return partitions, [_from_header(each) for each in unparsed.values() if not each.lines_before]
    if not unparsed:
        return partitions, []
    partitions = list(partitions)
    found: dict[int, FileContents] = {}

    def parse(chosen: dict[int, Any]) -> None:
        count_pass()
        results = executor.persist(partial(_parse, request), [(each,) for each in chosen.values()])
        for place, result in zip(chosen, results, strict=True):
            partitions[place], found[place] = result

    parse(unparsed)
    text = frozenset(
        name for each in found.values() for name in each.dtypes if each.dtypes[name] == pl.String
    )
    again = {
        place: replace(each, as_text=text)
        for place, each in unparsed.items()
        if isinstance(each, TextPartition)
        and any(name in text and dtype.is_numeric() for name, dtype in found[place].dtypes.items())
    }
    if again:
        parse(again)
    return partitions, list(found.values())


def _header_names_every_column(partition: Partition) -> bool:
    return isinstance(partition, TextPartition) and all(partition.layout.header.names)


def _from_header(partition: TextPartition) -> FileContents:
    """A text file's columns without parsing it. All are taken as text, and it is taken to have rows."""
    layout = partition.layout
    dtypes = dict.fromkeys([*layout.header.names, *partition.file.constants], pl.String())
    metadata = Metadata(
        notes=layout.header.notes,
        decimal=layout.decimal,
        separator=layout.separator,
        other_names=layout.header.other_names,
    )
    return FileContents(partition.file.name, dtypes, 1, metadata, is_typed=False)


def _parse(request: ReadRequest, partition: Any) -> tuple[MemoryPartition, FileContents]:
    table = partition.load(None)
    frame = table.frame
    needed = request.needed(frame.columns, table.metadata.weight)
    dtypes = {
        series.name: series.dtype if series.count() and series.name in needed else pl.Null()
        for series in frame.get_columns()
    }
    kept = pl.DataFrame([frame[name] for name in needed or frame.columns[:1]])
    found = FileContents(partition.file.name, dtypes, frame.height, table.metadata, is_typed=False)
    return MemoryPartition(partition.name, table.with_frame(kept)), found


def _shared_metadata(found: list[FileContents], request: ReadRequest) -> Metadata:
    """What the files declare and show, as of one table."""
    return Metadata(
        notes=tuple(dict.fromkeys(note for each in found for note in each.metadata.notes)),
        decimal=request.options.decimal or _shared_decimal(found, request),
        separator=found[0].metadata.separator,
        other_names=found[0].metadata.other_names,
        codings=merged_codings({each.file: each.metadata.codings for each in found}),
        variable_labels=dict(ChainMap(*(dict(each.metadata.variable_labels) for each in found))),
        weight=None if request.raw else _shared_weight(found),
        index=tuple(dict.fromkeys(name for each in found for name in each.metadata.index)),
    )


def _shared_weight(found: list[FileContents]) -> str | None:
    """The column that the files themselves name as their weight."""
    first, *others = found
    for other in others:
        if other.metadata.weight != first.metadata.weight:
            raise DataError(
                f"{first.file} is weighted by {first.metadata.weight or 'nothing'}, but {other.file} by "
                f"{other.metadata.weight or 'nothing'}. Save the files with the same weight, or with none."
            )
    return first.metadata.weight


def _shared_decimal(found: list[FileContents], request: ReadRequest) -> str | None:
    first_file_with = {each.metadata.decimal: each.file for each in reversed(found)}
    if "." in first_file_with and "," in first_file_with:
        if request.raw:  # The model or the value itself decides.
            return None
        raise DataError(
            f"{first_file_with[',']} has decimal commas, but {first_file_with['.']} has points. "
            f"Save the files alike, or say which is right: {option('decimal', '.')}"
        )
    return next((mark for mark in (".", ",", *first_file_with) if mark and mark in first_file_with), None)


def _check_present(name: str, found: list[FileContents]) -> None:
    lacking = list(dict.fromkeys(each.file for each in found if name not in each.dtypes))
    # A column without a name is left out of any partition where it is blank.
    if not lacking or name.startswith("unnamed_"):
        return
    first = found[0].file
    odd = next(each.file for each in found if (name in each.dtypes) == (first in lacking))
    raise DataError(
        f"{odd} doesn't have the same columns as {first}: {name} is missing from "
        f"{listed(lacking, most=3)}. Give every file the same columns, or leave it out."
    )


def _shared_type(name: str, found: list[FileContents]) -> pl.DataType:
    filled = [each for each in found if each.dtypes.get(name, pl.Null) != pl.Null]
    if not filled:
        return pl.String()
    first = filled[0]
    expected = contents(first.dtypes[name])
    for each in filled:
        own = contents(each.dtypes[name])
        if own != expected and (each.is_typed or first.is_typed):
            raise DataError(
                f"{name} holds {own} in {each.file}, but {expected} in {first.file}. "
                "Give it one type in every file."
            )
    return common_type([each.dtypes[name] for each in filled])
