"""From a file or a frame to typed columns."""

import os
from collections.abc import Collection
from dataclasses import replace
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
    """`columns` are those that will be used, if known. With `raw`, a text file's cells stay as written."""
    if isinstance(data, Table):
        return data
    if is_matrix(data):
        matrix = as_matrix(data)
        return (
            MatrixTable(matrix, Metadata(options=checked_options(options)))
            if options
            else MatrixTable(matrix)
        )
    return load_raw(data, **options) if raw else load(data, columns=columns, **options)


def read(source: Any, **options: Unpack[ReadOptions]) -> pl.DataFrame:
    """One file or frame, in the types that a model would give its columns."""
    return user_frame(load(source, **options))


def user_frame(table: FrameTable) -> pl.DataFrame:
    """The columns without the table's notes and codings. One with two readings is an error."""
    for unusable in table.metadata.unusable.values():
        if unusable.kind == "ambiguous":
            raise DataError(unusable.message)
    return pl.DataFrame(
        [_for_user(series, table.metadata.codings.get(series.name)) for series in table.frame]
    )


def load(
    source: Any, *, columns: Collection[str] | None = None, **options: Unpack[ReadOptions]
) -> FrameTable:
    """The table with its notes. Given `columns`, the others are kept, but may be left as they were found."""
    settings = checked_options(options)
    require_polars("Reading a table")
    table, typed_source = _open(source, settings, raw=False)
    if table.frame.is_empty():
        name = table.metadata.paths[0].name if table.metadata.paths else "The table"
        raise DataError(f"{name} has no rows of data. Check that it is the right one, and complete.")
    check_na_columns(table)
    if settings.groups:
        table = replace(table, frame=gather_groups(table.frame, settings.groups, table.metadata.decimal))
    return infer_types(table, columns, typed_source)


def load_raw(source: Any, **options: Unpack[ReadOptions]) -> FrameTable:
    """The table for scoring: a text file's cells stay as written, for `as_numbers` and the like to read."""
    settings = checked_options(options)
    require_polars("Reading a table")
    table, _ = _open(source, settings, raw=True)
    frame = table.frame
    for series in frame.get_columns():
        if series.dtype == pl.List and (group := as_group(series)) is not None:
            frame = frame.with_columns(group)
    if settings.groups:
        frame = gather_groups(frame, settings.groups, settings.decimal, cell_numbers)
    return replace(table, frame=frame)


def checked_options(options: ReadOptions) -> Options:
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        known = listed(list(ReadOptions.__annotations__))
        raise DataError(f"There is no reading option {listed(sorted(unknown))}. The options are {known}.")
    return Options(**options)  # type: ignore[arg-type]


def _open(source: Any, settings: Options, raw: bool) -> tuple[FrameTable, bool]:
    """The table as found, and whether its source could have held types other than text."""
    if isinstance(source, str | os.PathLike):
        from oddsmith.io.formats import TEXT, file_format, read_file

        file, path = open_source(source)
        announce(f"Reading {file.name}")
        kind = file_format(file)
        table = read_file(file, kind, settings, raw).with_metadata(paths=(path,) if path else ())
        typed_source = kind != TEXT
    elif isinstance(source, pl.LazyFrame):
        check_has_lines(settings, "The table")
        with reading("the LazyFrame", "a table"):
            table, typed_source = load_frame(source.collect()), True
    else:
        check_has_lines(settings, "The table")
        table, typed_source = load_frame(source), True
    frame, decimal = unnested(table.frame), settings.decimal or table.metadata.decimal
    return table.with_frame(frame).with_metadata(
        decimal=decimal, dates=settings.dates, options=settings
    ), typed_source


def unnested(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct and dtype != MIXED]:
        with reading("the nested columns", "a table"):
            frame = frame.unnest(nested, separator=".")
    return frame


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
