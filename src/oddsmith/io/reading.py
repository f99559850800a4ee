"""The door for every table in memory: from a file, a frame or a matrix to a `Table`."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.progress import announce
from oddsmith.base.words import listed
from oddsmith.columns.cells import MIXED
from oddsmith.columns.convert.frames import load_frame
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import as_group, gather_groups
from oddsmith.columns.infer.column_types import check_na_columns, infer_types
from oddsmith.columns.infer.identifiers import identifier_kind
from oddsmith.columns.infer.text import is_declared
from oddsmith.columns.levels import to_levels
from oddsmith.columns.matrices import as_matrix, is_matrix
from oddsmith.columns.matrix_table import MatrixTable
from oddsmith.columns.metadata import Coding, Metadata
from oddsmith.columns.numbers import cell_numbers
from oddsmith.columns.options import Options, ReadOptions
from oddsmith.columns.table import Table
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.sources import open_source, reading


def open_table(
    data: Any, options: ReadOptions, columns: Collection[str] | None = None, *, raw: bool = False
) -> Table:
    """Whatever the user gave as a table. This is the only place that tells a matrix from a frame.

    `columns` are those that will be used, if known. With `raw`, a text file's cells stay as written.
    """
    if isinstance(data, Table):
        return data
    if is_matrix(data):
        if not options:
            return MatrixTable(as_matrix(data))
        return MatrixTable(as_matrix(data), Metadata(options=checked_options(options)))
    if raw:
        return load_raw(data, **options)
    return load(data, columns=columns, **options)


def read(source: Any, **options: Unpack[ReadOptions]) -> pl.DataFrame:
    """One file or frame, in the types that a model would give its columns."""
    return user_frame(load(source, **options))


def load(
    source: Any, *, columns: Collection[str] | None = None, **options: Unpack[ReadOptions]
) -> FrameTable:
    """The table for fitting, with its types inferred. Given `columns`, the others may stay as found."""
    settings = checked_options(options)
    table = _open(source, settings, raw=False)
    metadata = table.metadata
    if table.frame.is_empty():
        name = metadata.paths[0].name if metadata.paths else "The table"
        raise DataError(f"{name} has no rows of data. Check that it is the right one, and complete.")
    check_na_columns(table)
    if settings.groups:
        table = table.with_frame(gather_groups(table.frame, settings.groups, metadata.decimal))
    # Only delimited text has a separator, and only it can't hold types.
    return infer_types(table, columns, typed_source=metadata.separator is None)


def load_raw(source: Any, **options: Unpack[ReadOptions]) -> FrameTable:
    """The table for scoring: a text file's cells stay as written, for a model to read as it was trained."""
    settings = checked_options(options)
    table = _open(source, settings, raw=True)
    frame = table.frame
    for series in frame.get_columns():
        if series.dtype == pl.List and (group := as_group(series)) is not None:
            frame = frame.with_columns(group)
    if settings.groups:
        frame = gather_groups(frame, settings.groups, settings.decimal, cell_numbers)
    return table.with_frame(frame)


def checked_options(options: ReadOptions) -> Options:
    """The user's keywords as `Options`. An unknown one is an error."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys() - {"group_columns"}:
        known = listed(list(ReadOptions.__annotations__))
        raise DataError(f"There is no reading option {listed(sorted(unknown))}. The options are {known}.")
    return Options(**options)  # type: ignore[arg-type]


def _open(source: Any, options: Options, raw: bool) -> FrameTable:
    """The table as its source holds it, with the user's options in its metadata."""
    require_polars("Reading a table")
    if isinstance(source, str | os.PathLike):
        from oddsmith.io.formats import file_format, read_file  # A fit from a frame needs no reader.

        file = open_source(source)
        announce(f"Reading {file.name}")
        table = read_file(file, file_format(file), options, raw)
        if source != "-":
            table = table.with_metadata(paths=(Path(source).expanduser(),))
    else:
        check_has_lines(options, "The table")
        if isinstance(source, pl.LazyFrame):
            with reading("the LazyFrame", "a table"):
                source = source.collect()
        table = load_frame(source)
    decimal = options.decimal or table.metadata.decimal
    table = table.with_frame(unnested(table.frame))
    return table.with_metadata(decimal=decimal, dates=options.dates, options=options)


def unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each field of a nested column as a column, named like `address.city`."""
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct and dtype != MIXED]:
        with reading("the nested columns", "a table"):
            frame = frame.unnest(nested, separator=".")
    return frame


def user_frame(table: FrameTable) -> pl.DataFrame:
    """The columns without the table's metadata. One that has two readings is an error."""
    for unusable in table.metadata.unusable.values():
        if unusable.kind == "ambiguous":
            raise DataError(unusable.message)
    return pl.DataFrame(
        [_for_user(series, table.metadata.codings.get(series.name)) for series in table.frame]
    )


def _for_user(series: pl.Series, coding: Coding | None) -> pl.Series:
    """A column in a type that means the same without the table's codings, should it be fitted later."""
    if isinstance(series.dtype, pl.Enum):
        # An Enum would claim that the alphabet is a ranking.
        is_listing = coding is not None and not coding.is_ranked and series.dtype.categories.is_sorted()
        return series.cast(pl.String).cast(pl.Categorical) if is_listing else series
    if series.dtype.base_type() not in (pl.String, pl.Categorical):
        return series
    text = _one_spelling(series)
    return text.cast(pl.Categorical) if is_declared(series) else text


def _one_spelling(series: pl.Series) -> pl.Series:
    """Text with each level under one name, as a model will have it."""
    if identifier_kind(series) is not None:
        return series.cast(pl.String).str.strip_chars()
    levels = to_levels(series)
    names = pl.Series(series.name, [*levels.names, None], dtype=pl.String)
    return names.gather(levels.codes)
