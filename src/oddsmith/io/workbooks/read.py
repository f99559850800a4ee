"""Excel and OpenDocument workbooks."""

import datetime as dt
import io
from collections.abc import Sequence
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.cells import MIXED, with_text
from oddsmith.columns.convert.objects import from_objects
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import value_name
from oddsmith.columns.metadata import Metadata, Unusable
from oddsmith.columns.names import match_column
from oddsmith.columns.options import Options
from oddsmith.columns.times import narrowed_times
from oddsmith.io.header.find import Header, find_header, head_length, rows_of_data
from oddsmith.io.header.margins import data_rows, name_columns
from oddsmith.io.notes import HiddenSheetsCounted, OtherSheets
from oddsmith.io.sources import Source
from oddsmith.io.workbooks import markup
from oddsmith.io.workbooks.markup import Merge
from oddsmith.notes.note import Note

_DAY_ZERO = dt.datetime(1899, 12, 31)
# From here on, Excel's dates allow for a 29 February 1900 that never was.
_LAST_CLOCK = dt.datetime(1900, 2, 28)


class Workbook:
    """The sheets of cells in a file. Sheets that are only a chart or macros don't count."""

    def __init__(self, source: Source) -> None:
        self.content = source.whole()
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        self._is_open_document = markup.is_open_document(self.content)
        self.every_name = self._book.sheet_names
        sheets = [each for each in self._book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.names = [each.name for each in sheets]
        self.shown = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible] or self.names
        if not sheets:
            raise DataError(f"{source.name} has no sheet of cells. Check that it is the right file.")

    def sheet(self, name: str) -> CalamineSheet:
        """The cells of a sheet."""
        return self._book.get_sheet_by_name(name, load_merged_cells=not self._is_open_document)

    def merges(self, sheet: CalamineSheet) -> list[Merge]:
        """The merged cells of a sheet."""
        if self._is_open_document:
            return markup.open_document_merges(self.content, sheet.name)
        return [Merge(left, top, bottom) for (top, left), (bottom, _) in sheet.merged_cell_ranges]


def read_workbook(source: Source, options: Options, raw: bool) -> FrameTable:
    """One sheet. Each cell keeps its type, error cells are missing, and merges down a column are filled."""
    book = Workbook(source)
    sheet = _first_table(book) if options.sheet is None else _chosen_sheet(book, options.sheet, source.name)
    label = source.name if len(book.every_name) == 1 else f"sheet {sheet.name} of {source.name}"
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = [[None] * sheet.width for _ in range(top)] + sheet.to_python(empty_as_none=True)
    head = [list(map(_text, row)) for row in rows[: top + head_length(options)]]
    header = find_header(head, label, options, raw)
    for merge in book.merges(sheet):
        place = merge.column - left
        if header.first <= merge.first_row < len(rows) and 0 <= place < sheet.width:
            for row in rows[merge.first_row + 1 : merge.last_row + 1]:
                row[place] = rows[merge.first_row][place]

    table = _table(rows_of_data(rows, header, options, label), header, label)
    frame = table.frame
    for column, digits in markup.zero_padded_columns(book.content, sheet.name).items():
        if 0 <= column - left < len(header.names) and header.names[column - left] in frame.columns:
            frame = frame.with_columns(_with_zeros(frame[header.names[column - left]], digits))
    notes = (*header.notes, *_sheet_notes(book, sheet.name, label, options), *table.metadata.notes)
    unusable = _uncalculated(book, sheet.name, frame, header.names, left)
    return FrameTable(frame, Metadata(notes=notes, unusable=unusable, other_names=header.other_names))


def _text(cell: Any) -> str:
    """A cell as text, for finding the header."""
    if type(cell) is dt.date:
        cell = dt.datetime.combine(cell, dt.time())
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else value_name(cell)


def _first_table(book: Workbook) -> CalamineSheet:
    """The first visible sheet that holds a table: a page of remarks often comes before it."""
    others = []
    for name in book.shown:
        sheet = book.sheet(name)
        head = sheet.to_python(nrows=head_length(Options()))
        if sum(len(row) - row.count("") > 1 for row in head) > 2:
            return sheet
        others.append(sheet)
    return max(others, key=lambda sheet: sheet.height * sheet.width)


def _chosen_sheet(book: Workbook, wanted: str | int, source: str) -> CalamineSheet:
    """The sheet with this name, or else this number from 1."""
    name = match_column(book.every_name, str(wanted))
    if name is None and str(wanted).isdecimal() and 1 <= int(wanted) <= len(book.every_name):
        name = book.every_name[int(wanted) - 1]
    if name is None:
        raise DataError(
            f"{source} has no sheet {wanted}. Give one of {listed(book.names, 12)}, or its number from 1."
        )
    if name not in book.names:
        raise DataError(f"Sheet {name} of {source} has no cells. Give one of {listed(book.names, 12)}.")
    return book.sheet(name)


def _sheet_notes(book: Workbook, name: str, label: str, options: Options) -> tuple[Note, ...]:
    """Name the sheets that the user may have meant instead."""
    others = tuple(other for other in book.shown if other != name)
    hidden = tuple(other for other in book.names if other not in book.shown)
    if options.sheet is None and (others or hidden):
        return (OtherSheets(source=label, visible=others, hidden=hidden),)
    if hidden and match_column(book.every_name, str(options.sheet)) is None:
        return (HiddenSheetsCounted(source=label, hidden=hidden),)
    return ()


def _table(rows: Sequence[list[Any]], header: Header, label: str) -> FrameTable:
    """The rows under the header as named columns, without those that aren't data."""
    cells = list(zip(*rows, strict=True)) or [()] * len(header.names)
    frame = pl.DataFrame([_column(each, str(place)) for place, each in enumerate(cells)])
    data = data_rows(with_text(frame), header, label, keep_gaps=False)
    keep = data.keep
    columns = frame.filter(keep).get_columns()
    for place, column in enumerate(columns):
        if column.dtype in (MIXED, pl.String) and not keep.all():  # Its text may have been only a footer.
            kept = [cell for cell, is_kept in zip(cells[place], keep, strict=True) if is_kept]
            columns[place] = _column(kept, column.name)
    frame = name_columns(pl.DataFrame(list(map(_narrowed, columns))), header.names, label)
    return FrameTable(frame, Metadata(notes=data.notes))


def _column(cells: Any, name: str) -> pl.Series:
    kinds = set(map(type, cells))
    if str in kinds:  # An error such as #DIV/0! comes as empty text.
        cells = [None if cell == "" else cell for cell in cells]
    if dt.time in kinds:
        cells = _clocks_as_durations(cells)
    return from_objects(list(cells), name)


def _clocks_as_durations(cells: Any) -> list[Any]:
    """A clock's cell is a fraction of a day. Past 24 hours it comes as a date early in 1900."""
    durations = []
    for cell in cells:
        if type(cell) is dt.time:
            cell = dt.datetime.combine(_DAY_ZERO, cell)
        elif type(cell) is dt.date:
            cell = dt.datetime.combine(cell, dt.time())
        is_clock = type(cell) is dt.datetime and cell <= _LAST_CLOCK
        durations.append(cell - _DAY_ZERO if is_clock else cell)
    if any(type(cell) is dt.datetime for cell in durations):
        # Among real dates, a bare time is what a formula shows for an empty cell, and has no date.
        return [None if type(cell) is dt.time else cell for cell in cells]
    return durations


def _narrowed(series: pl.Series) -> pl.Series:
    """A sheet keeps whole numbers as floats and dates as moments."""
    if series.dtype == pl.Float64 and ((series % 1 == 0) & (series.abs() < 2**53)).all():
        return series.cast(pl.Int64)
    return narrowed_times(series) if series.dtype == pl.Datetime else series


def _with_zeros(series: pl.Series, digits: int) -> pl.Series:
    """Numbers that a sheet shows with leading zeros are codes, as they would be in its CSV file."""
    if not series.dtype.is_integer() or (series < 0).any() or not (series < 10 ** (digits - 1)).any():
        return series
    return series.cast(pl.String).str.zfill(digits)


def _uncalculated(
    book: Workbook, sheet: str, frame: pl.DataFrame, names: list[str], left: int
) -> dict[str, Unusable]:
    """A program that writes formulas leaves their cells empty until a spreadsheet has opened the file."""
    empty = {left + place: name for place, name in enumerate(names) if name and not frame[name].count()}
    formulas = markup.uncalculated_columns(book.content, sheet) if empty else ()
    remedy = "Open the workbook in a spreadsheet, and save it."
    return {
        name: Unusable("empty_column", f"{name} holds formulas that were never calculated", remedy)
        for place, name in empty.items()
        if place in formulas
    }
