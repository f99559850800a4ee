"""Reads a new column of numbers or of dates, each cell by itself, in the format that the model stores."""

from abc import ABC, abstractmethod

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.cells import as_text
from oddsmith.columns.missing import NaValues, missing_codes
from oddsmith.columns.numbers import (
    MICROSECONDS_A_DAY,
    CellNumbers,
    NumberFormat,
    ParsedValues,
    format_of,
    is_written,
    read_numbers,
    text_cells,
    with_unreadable,
)
from oddsmith.columns.sentinels import is_non_answer
from oddsmith.columns.table import Table
from oddsmith.columns.times import CellTimes, DateFormat, WrittenTimes, as_times
from oddsmith.formula.new_rows.formats import StoredColumn
from oddsmith.formula.new_rows.problems import Problems

# The day, counted from 1970, on which a spreadsheet puts a bare time of day.
_SHEET_DAY_ZERO = -25568
# Fewer dates than this in the other order than training's may be slips.
_FEWEST_CONTRARY = 3


class _NewCells(ABC):
    """The column `name` of a table that is to be scored, which the model knows as `stored`."""

    def __init__(self, stored: StoredColumn, table: Table, name: str, problems: Problems) -> None:
        self._stored = stored
        self._table = table
        self._name = name
        self._problems = problems
        self._options = table.metadata.options

    def read(self) -> ParsedValues:
        """The values, once any that can't be read have been reported."""
        series = self._table.cells(self._name)
        blanks = NaValues.of(self._stored.format.na + missing_codes(self._table.metadata, self._name))
        if is_written(series):
            return self._read_text(blanks.from_series(series), blanks)
        return self._read_typed(series, blanks)

    @abstractmethod
    def _read_text(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        """Read a column that holds text."""

    @abstractmethod
    def _read_typed(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        """Read a column of any other type."""

    def _report(self, rows: Flags, series: pl.Series, complaint: str, fatal: bool = True) -> None:
        if rows.any():
            name = self._stored.column.name
            self._problems.report(rows, f'{name} is "', as_text(series), f'", which {complaint}', fatal=fatal)


def _unreadable(series: pl.Series, values: Floats) -> Flags:
    """The cells that gave no value, though they aren't blank."""
    return with_unreadable(as_text(series).cast(pl.String), values).unreadable


class NewNumbers(_NewCells):
    """A column that held numbers in training."""

    def _read_typed(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        parsed = self._table.numbers(self._name)
        self._report(parsed.unreadable, series, "is not a number")
        values = blanks.from_values(parsed.values)
        doubtful = self._non_answers(series, values)
        if self._stored.format.unit == "%":
            doubtful |= self._maybe_fractions(series, values, self._stored.number_format())
        if doubtful.any():
            values = np.where(doubtful, np.nan, values)
        return ParsedValues(values, parsed.unreadable | doubtful)

    def _read_text(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        form = self._format()
        cells = read_numbers(series, form)
        if self._stored.is_from_format_1 and cells.unsure.any():
            cells = self._as_in_format_1(series, cells, form)
        values = blanks.from_values(cells.values)
        is_percent = cells.having("%")
        small = self._maybe_fractions(series, np.where(is_percent, np.nan, values), form)
        unreadable = _unreadable(series, cells.values)
        if unreadable.any():
            marks = f"{option('decimal', '.')} or {option('decimal', ',')}"
            self._report(cells.unsure, series, f"has two readings: give {marks}")
            no_scale = is_percent & ~cells.unsure & (form.percent is None)
            self._report(no_scale, series, "is a percent, and training had none: give it as a plain number")
            unit = f" in {form.unit}" if form.unit else ""
            self._report(unreadable & ~cells.unsure & ~no_scale, series, f"is not a number{unit}")
        return ParsedValues(np.where(small, np.nan, values), unreadable | small)

    def _format(self) -> NumberFormat:
        """The model's format, with the decimal mark that the user gives or the file's separator implies."""
        if self._options.decimal is None:
            return self._stored.number_format_in_file(self._table.metadata.separator)
        marks = format_of(self._options.decimal)
        return replace(self._stored.number_format(), comma=marks.comma, point=marks.point)

    def _non_answers(self, series: pl.Series, values: Floats) -> Flags:
        """Report codes that the file labels as no answer, unless training took their like for numbers."""
        found = np.zeros(len(values), dtype=bool)
        coding = self._table.metadata.codings.get(self._name)
        if coding is None or self._options.na_of(self._name) == ():
            return found
        for code, label in coding.labels.items():
            if isinstance(code, str) or not is_non_answer(label):
                continue
            if not self._stored.reaches(np.array([code])):
                rows = values == code
                self._report(rows, series, f'is labelled "{label:.40}"')
                found |= rows
        return found

    def _maybe_fractions(self, series: pl.Series, plain: Floats, form: NumberFormat) -> Flags:
        """Report numbers such as 0.35 in a column of percents."""
        rows = (plain > 0) & (plain < form.least_plain)
        self._report(rows, series, "may be a fraction or a percent: write it with its % sign")
        return rows

    def _as_in_format_1(self, series: pl.Series, cells: CellNumbers, form: NumberFormat) -> CellNumbers:
        """A model file of format 1 stores too little to read 1,234 in a text file, and goes by its range.

        No other model does: this is kept so that those files give the scores that they always did. If both
        readings are in range, or neither, the mark that goes with the file's separator is decimal.
        """
        separator = self._table.metadata.separator
        if separator is None:
            return cells
        small = read_numbers(series, replace(form, comma="decimal", point="decimal")).values
        large = read_numbers(series, replace(form, comma="thousands", point="thousands")).values
        usual_mark = "," if separator == ";" else "."
        has_usual_mark = text_cells(series).str.contains(usual_mark, literal=True).fill_null(False)
        usual = np.where(has_usual_mark.to_numpy(), small, np.nan)
        small_fits = self._stored.in_range(small)
        large_fits = self._stored.in_range(large)
        chosen = np.where(small_fits == large_fits, usual, np.where(small_fits, small, large))
        values = np.where(cells.unsure, chosen, cells.values)
        return replace(cells, values=values, unsure=cells.unsure & np.isnan(values))


class NewDates(_NewCells):
    """A column that held dates or times in training. Its values are days since 1970."""

    def _read_typed(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        if series.dtype == pl.Duration and self._had_times_of_day():
            moments = series.dt.total_microseconds() + _SHEET_DAY_ZERO * int(MICROSECONDS_A_DAY)
            return as_times(moments.cast(pl.Datetime("us")))
        parsed = self._table.numbers(self._name, time=True)
        self._report(parsed.unreadable, series, "is not a date")
        return ParsedValues(blanks.from_values(parsed.values, time=True), parsed.unreadable)

    def _had_times_of_day(self) -> bool:
        """A model file of format 1 holds a sheet's times of day as moments of 31 December 1899."""
        training = self._stored.training
        return training is not None and _SHEET_DAY_ZERO <= training.low < _SHEET_DAY_ZERO + 1

    def _read_text(self, series: pl.Series, blanks: NaValues) -> ParsedValues:
        stored = self._stored.date_format()
        form = replace(
            stored,
            order=self._options.dates or stored.order,
            last_year=self._options.last_year or stored.last_year,
        )
        written = WrittenTimes(series)
        cells = written.read(form)
        if self._options.dates is None:
            self._refuse_other_order(written, cells, form.order, series)
        days = cells.microseconds / MICROSECONDS_A_DAY
        unreadable = _unreadable(series, days)

        orders = f"{option('dates', 'day-first')} or {option('dates', 'month-first')}"
        self._report(cells.unsure, series, f"has two readings: give {orders}")
        no_century = cells.short & ~cells.unsure & (form.last_year is None)
        self._report(no_century, series, f"has no century: give one, as in {option('last_year', 2050)}")
        self._report(unreadable & ~cells.unsure & ~no_century, series, "is not a date")
        other = "month-first" if form.order == "day" else "day-first"
        remark = f"is {other}: if the other rows are too, give {option('dates', other)}"
        self._report(cells.contrary, series, remark, fatal=False)
        return ParsedValues(blanks.from_values(days, time=True), unreadable)

    def _refuse_other_order(
        self, written: WrittenTimes, cells: CellTimes, order: str | None, series: pl.Series
    ) -> None:
        """Stop at a column that is plainly in the other order, where 01/02/2024 would be misread."""
        if np.count_nonzero(cells.contrary) < _FEWEST_CONTRARY:
            return
        evident = written.evident_order()
        if evident in (None, order) or not written.read(DateFormat(last_year=2000)).unsure.any():
            return
        example = as_text(series)[int(cells.contrary.argmax())]
        raise DataError(
            f"{self._name} holds {evident}-first dates, such as {example}, but those of training were "
            f"{order}-first. Say how to read the ones that could be either: "
            f"{option('dates', f'{evident}-first')} or {option('dates', f'{order}-first')}"
        )
