"""Excel and OpenDocument workbooks."""

from typing import Any

import fastexcel
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.notes import Note
from oddsmith.base.words import listed, option
from oddsmith.data.columns import match_column
from oddsmith.data.layout import HEAD_ROWS, data_rows, find_header, name_columns
from oddsmith.data.options import Loaded
from oddsmith.data.sources import Source
from oddsmith.data.times import narrowed_times


def read_workbook(source: Source, sheet: str | int | None) -> Loaded:
    book = fastexcel.read_excel(source.whole())
    name, head = _first_table(book) if sheet is None else _chosen_sheet(book, sheet, source.name)
    label = source.name if len(book.sheet_names) == 1 else f"sheet {name} of {source.name}"
    header = find_header([[cell or "" for cell in row] for row in head.rows()], label)
    notes = header.notes
    if sheet is None and len(book.sheet_names) > 1:
        others = [other for other in book.sheet_names if other != name]
        message = f"Read {label}. It also has {listed(others)}; choose with {option('sheet', others[0])}"
        notes += (Note("sheet", (), message),)
    frame = _typed_cells(book, name, header.first, head)
    keep, trimmed = data_rows(frame, header.names, keep_gaps=False, source=label)
    frame = name_columns(frame.filter(keep), header.names, label)
    return Loaded(pl.DataFrame([_narrowed(series) for series in frame.get_columns()]), notes + trimmed)


def _cells(book: Any, name: str, **options: Any) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, schema_sample_rows=None, **{"skip_rows": 0} | options)
    return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()


def _head(book: Any, name: str) -> pl.DataFrame:
    return _cells(book, name, n_rows=HEAD_ROWS, dtypes="string")


def _first_table(book: Any) -> tuple[str, pl.DataFrame]:
    """The first sheet that holds a table: a page of remarks often comes before it."""
    heads = []
    for name in book.sheet_names:
        head = _head(book, name)
        if sum(sum(map(bool, row)) > 1 for row in head.rows()) > 2:
            return name, head
        heads.append((name, head))
    return max(heads, key=lambda pair: pair[1].height * pair[1].width)


def _chosen_sheet(book: Any, sheet: str | int, source: str) -> tuple[str, pl.DataFrame]:
    names = book.sheet_names
    name = match_column(names, str(sheet))
    if name is None and str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        name = names[int(sheet) - 1]
    if name is None:
        raise DataError(
            f"{source} has no sheet {sheet}. Give one of {listed(names, 12)}, or its number from 1."
        )
    return name, _head(book, name)


def _typed_cells(book: Any, name: str, first: int, head: pl.DataFrame) -> pl.DataFrame:
    if first >= head.height:
        return head.clear()
    frame = _cells(book, name, skip_rows=first)
    mixed = [series for series in frame.get_columns() if series.dtype == pl.String and _has_numbers(series)]
    if not mixed:
        return frame
    # fastexcel rounds the numbers in a column that also holds text, so fetch them again in full.
    exact = _cells(book, name, skip_rows=first, dtypes="float")
    return frame.with_columns(
        pl.when(
            exact[series.name].is_not_null() & (exact[series.name] != series.cast(pl.Float64, strict=False))
        )
        .then(exact[series.name].cast(pl.String))
        .otherwise(series)
        .alias(series.name)
        for series in mixed
    )


def _has_numbers(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() < len(text)


def _narrowed(series: pl.Series) -> pl.Series:
    """A sheet keeps whole numbers as floats and dates as moments."""
    if series.dtype == pl.Float64 and ((series % 1 == 0) & (series.abs() < 2**53)).all():
        return series.cast(pl.Int64)
    return narrowed_times(series) if series.dtype == pl.Datetime else series
