"""Writes a table as one sheet of an Excel workbook. Text never becomes a formula or a link."""

import datetime as dt
import math
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from oddsmith.base.errors import LimitError
from oddsmith.base.progress import announce
from oddsmith.base.scratch import temporary_folder
from oddsmith.base.words import counted
from oddsmith.columns.cells import MIXED, mixed
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import is_text
from oddsmith.columns.numbers import as_numbers

MOST_ROWS = 2**20 - 1  # The names take a row.
MOST_COLUMNS = 2**14
LONGEST_TEXT = 32_767
_DIGITS = 15  # Excel keeps no more.
_FIRST_YEAR = 1901  # Excel has no dates before 1900, and takes that for a leap year.
_WIDEST_COLUMN = 40
_OTHER_FORMATS = "End the name in .csv or .parquet."
# The comment of the zip archive. Excel drops it on saving, so an edited workbook is never replaced.
_MARK = b"A table from oddsmith"
# Without a unit, a plus sign or a leading zero, any of which a number would lose.
_PLAIN_NUMBER = r"^-?(?:0|0?[.,][0-9]+|[1-9][0-9.,]*)(?:[eE][+-][0-9]+)?$"


def write_workbook(blocks: Iterable[pl.DataFrame], path: Path, like: FrameTable | None) -> None:
    """Write flat columns. Those that repeat the table `like` get back the numbers that it held as text."""
    table = _whole_table(blocks)
    _check_lengths(table)
    if like is not None:
        repeated = (table[name] for name in like.names if name in table.columns)
        table = table.with_columns(_with_numbers(series, like) for series in repeated)
    announce(f"Writing {counted(table.height, 'row')} for Excel")
    with temporary_folder() as folder:
        try:
            with Workbook(path, {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}) as book:
                _add_sheet(book, table)
        except FileCreateError as error:
            raise error.args[0] from None  # The system's own error, such as a full disk.
    with ZipFile(path, "a") as archive:
        archive.comment = _MARK


def written_names(path: Path) -> list[str] | None:
    """The columns of a workbook that `write_workbook` wrote. None for any other, and for an edited one."""
    try:
        with ZipFile(path) as archive:
            if archive.comment != _MARK:
                return None
            with archive.open("xl/worksheets/sheet1.xml") as sheet:
                rows = (element for _, element in iterparse(sheet) if element.tag.endswith("}row"))
                return ["".join(cell.itertext()) for cell in next(rows, ())]
    except (BadZipFile, KeyError, ParseError):
        return None


def write_text_cell(sheet: Any, row: int, place: int, text: str, *form: Any) -> None:
    """Text as it is. XlsxWriter would take some for its own markup, unless that comes in three pieces."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], *form)
    else:
        sheet.write_string(row, place, text, *form)


def _whole_table(blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Cells are slow to write, so none is written until the table is known to fit."""
    held = []
    rows = 0
    for block in blocks:
        rows += block.height
        if rows > MOST_ROWS:
            raise LimitError(f"The table has more rows than Excel's limit of {MOST_ROWS:,}. {_OTHER_FORMATS}")
        if block.width > MOST_COLUMNS:
            raise LimitError(
                f"The table has more columns than Excel's limit of {MOST_COLUMNS:,}. {_OTHER_FORMATS}"
            )
        held.append(block)
    return pl.concat(held, how="vertical_relaxed")


def _check_lengths(table: pl.DataFrame) -> None:
    for series in filter(is_text, table):
        if (series.cast(pl.String).str.len_chars() > LONGEST_TEXT).any():
            raise LimitError(
                f"{series.name:.80} has a text over Excel's limit of {LONGEST_TEXT:,} characters. "
                + _OTHER_FORMATS
            )


def _with_numbers(series: pl.Series, like: FrameTable) -> pl.Series:
    """A column of plain numbers as numbers, beside any words for missing. Codes such as 007 stay text."""
    source = like.frame[series.name].dtype
    is_untyped = like.metadata.separator is not None or source == MIXED
    if series.dtype != pl.String or not is_untyped:
        return series
    parsed = as_numbers(series, like.metadata.decimal)
    numbers = pl.Series(parsed.values).fill_nan(None)
    written = series.filter(numbers.is_not_null()).str.strip_chars()
    if parsed.unreadable.any() or not written.str.contains(_PLAIN_NUMBER).all():
        return series
    is_too_long = (numbers.abs() >= 10**_DIGITS).any()
    merges_codes = numbers.drop_nulls().n_unique() < written.n_unique()  # As 1.1 and 1.10 would.
    return series if is_too_long or merges_codes else mixed(series.name, numbers=numbers, texts=series)


def _add_sheet(book: Any, table: pl.DataFrame) -> None:
    sheet = book.add_worksheet()
    bold = book.add_format({"bold": True})
    time_forms = {
        dt.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        dt.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    for place, series in enumerate(table):
        least = 19 if series.dtype.is_temporal() else 12
        sheet.set_column(place, place, min(max(len(series.name) + 2, least), _WIDEST_COLUMN))
        write_text_cell(sheet, 0, place, series.name, bold)
    sheet.freeze_panes(1, 0)
    for row, values in enumerate(table.iter_rows(), 1):
        for place, given in enumerate(values):
            value = _cell(given)
            if isinstance(value, str):
                write_text_cell(sheet, row, place, value)
            elif isinstance(value, bool):
                sheet.write_boolean(row, place, value)
            elif isinstance(value, dt.date):
                sheet.write_datetime(row, place, value, time_forms[type(value)])
            elif value is not None:
                sheet.write_number(row, place, value)


def _cell(value: Any) -> Any:
    """A value in a type that Excel can hold it in, which in the last resort is text."""
    if isinstance(value, dict):  # A mixed column's cell.
        value = next((part for part in value.values() if part is not None), None)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int | Decimal) and abs(value) < 10**_DIGITS:
        return value
    if isinstance(value, dt.date) and value.year >= _FIRST_YEAR and getattr(value, "tzinfo", None) is None:
        return value
    return str(value)
