"""Reads a new column of numbers or dates, each cell by itself, as the kind that the model stores."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.cells import as_text
from oddsmith.columns.missing import Blanks, missing_codes
from oddsmith.columns.numbers import (
    MICROSECONDS_A_DAY,
    CellNumbers,
    NumberFormat,
    Parsed,
    format_of,
    is_written,
    read_numbers,
    text_cells,
    with_unreadable,
)
from oddsmith.columns.sentinels import is_non_answer
from oddsmith.columns.table import Table
from oddsmith.columns.times import CellTimes, DateFormat, WrittenTimes, as_times
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.new_rows.kinds import StoredColumn, date_format, in_file, number_format
from oddsmith.formula.new_rows.problems import Problems

_SHEET_DAY_ZERO = -25568
# Fewer dates in the other order than training's may be slips.
_FEWEST_CONTRARY = 3


class NewColumn:
    """The column `name` of a table that is to be scored, which the model knows as `column`."""

    def __init__(
        self, encoding: Encoding, column: Column, table: Table, name: str, problems: Problems
    ) -> None:
        self._encoding = encoding
        self._column = column
        self._table = table
        self._name = name
        self._problems = problems
        self._given = table.given

    def read(self) -> Parsed:
        """The values, once any that can't be read have been reported."""
        column, loaded = self._column, self._table.loaded
        series = self._table.cells(self._name)
        na = () if column.habits is None else column.habits.na
        na += () if loaded is None else missing_codes(loaded, self._name)
        blanks = Blanks.of(na)
        if is_written(series):
            series = blanks.from_series(series)
            return self._times(series, blanks) if column.time else self._numbers(series, blanks)
        return self._typed(series, blanks)

    def _typed(self, series: pl.Series, blanks: Blanks) -> Parsed:
        column = self._column
        if column.time and series.dtype == pl.Duration and self._had_times_of_day():
            series = series.dt.total_microseconds() + _SHEET_DAY_ZERO * int(MICROSECONDS_A_DAY)
            return as_times(series.cast(pl.Datetime("us")))
        parsed = self._table.numbers(self._name, column.time)
        self._report(parsed.unreadable, series, f"is not a {'date' if column.time else 'number'}")
        values = blanks.from_values(parsed.values, column.time)
        if column.time:
            return Parsed(values, parsed.unreadable)
        doubtful = self._non_answers(series, values)
        if column.habits is not None and column.habits.unit == "%":
            doubtful |= self._maybe_fractions(series, values, number_format(self._encoding, column))
        if doubtful.any():
            values = np.where(doubtful, np.nan, values)
        return Parsed(values, parsed.unreadable | doubtful)

    def _had_times_of_day(self) -> bool:
        """A model of format version 1 holds a sheet's times of day as moments of 31 December 1899."""
        own = StoredColumn(self._encoding, self._column).own
        return own is not None and _SHEET_DAY_ZERO <= own.low < _SHEET_DAY_ZERO + 1

    def _non_answers(self, series: pl.Series, values: Floats) -> Flags:
        """Report codes that the file labels as no answer, unless training took their like for numbers."""
        found = np.zeros(len(values), dtype=bool)
        coding = None if self._table.loaded is None else self._table.loaded.codings.get(self._name)
        if coding is None or self._given.na_of(self._name) == ():
            return found
        stored = StoredColumn(self._encoding, self._column)
        for code, label in coding.labels.items():
            if not isinstance(code, str) and is_non_answer(label) and not stored.reaches(np.array([code])):
                rows = values == code
                self._report(rows, series, f'is labelled "{label:.40}"')
                found |= rows
        return found

    def _maybe_fractions(self, series: pl.Series, plain: Floats, form: NumberFormat) -> Flags:
        rows = (plain > 0) & (plain < form.least_plain)
        self._report(rows, series, "may be a fraction or a percent: write it with its % sign")
        return rows

    def _numbers(self, series: pl.Series, blanks: Blanks) -> Parsed:
        form = self._number_format()
        read = read_numbers(series, form)
        if read.unsure.any():
            read = self._settled_by_range(series, read, form)
        values = blanks.from_values(read.values)
        is_percent = read.having("%")
        small = self._maybe_fractions(series, np.where(is_percent, np.nan, values), form)
        unreadable = with_unreadable(as_text(series).cast(pl.String), read.values).unreadable
        if unreadable.any():
            marks = f"{option('decimal', '.')} or {option('decimal', ',')}"
            self._report(read.unsure, series, f"has two readings: give {marks}")
            no_scale = is_percent & ~read.unsure & (form.percent is None)
            self._report(no_scale, series, "is a percent, and training had none: give it as a plain number")
            unit = f" in {form.unit}" if form.unit else ""
            self._report(unreadable & ~read.unsure & ~no_scale, series, f"is not a number{unit}")
        return Parsed(np.where(small, np.nan, values), unreadable | small)

    def _settled_by_range(self, series: pl.Series, read: CellNumbers, form: NumberFormat) -> CellNumbers:
        """A model of format version 1 stores too little to read 1,234 in a file, and goes by its range.

        If both readings are in range, or neither, the mark that goes with the file's separator is decimal.
        """
        stored = StoredColumn(self._encoding, self._column)
        separator = None if self._table.loaded is None else self._table.loaded.separator
        if separator is None or not stored.is_from_version_1:
            return read
        small = read_numbers(series, replace(form, comma="decimal", point="decimal")).values
        large = read_numbers(series, replace(form, comma="thousands", point="thousands")).values
        has_own_mark = text_cells(series).str.contains("," if separator == ";" else ".", literal=True)
        usual = np.where(has_own_mark.fill_null(False).to_numpy(), small, np.nan)
        fits_small = stored.in_range(small)
        fits_large = stored.in_range(large)
        chosen = np.where(fits_small == fits_large, usual, np.where(fits_small, small, large))
        values = np.where(read.unsure, chosen, read.values)
        return replace(read, values=values, unsure=read.unsure & np.isnan(values))

    def _number_format(self) -> NumberFormat:
        form = number_format(self._encoding, self._column)
        if self._given.decimal is not None:
            marks = format_of(self._given.decimal)
            return replace(form, comma=marks.comma, point=marks.point)
        separator = None if self._table.loaded is None else self._table.loaded.separator
        return in_file(form, StoredColumn(self._encoding, self._column), separator)

    def _times(self, series: pl.Series, blanks: Blanks) -> Parsed:
        given, form = self._given, date_format(self._encoding, self._column)
        form = replace(form, order=given.dates or form.order, last_year=given.last_year or form.last_year)
        written = WrittenTimes(series)
        read = written.read(form)
        if given.dates is None:
            self._refuse_other_order(written, read, form.order, series)
        days = read.microseconds / MICROSECONDS_A_DAY
        unreadable = with_unreadable(as_text(series).cast(pl.String), days).unreadable
        orders = f"{option('dates', 'day-first')} or {option('dates', 'month-first')}"
        self._report(read.unsure, series, f"has two readings: give {orders}")
        no_century = read.short & ~read.unsure & (form.last_year is None)
        self._report(no_century, series, f"has no century: give one, as in {option('last_year', 2050)}")
        self._report(unreadable & ~read.unsure & ~no_century, series, "is not a date")
        other = "month-first" if form.order == "day" else "day-first"
        remark = f"is {other}: if the other rows are too, give {option('dates', other)}"
        self._report(read.contrary, series, remark, fatal=False)
        return Parsed(blanks.from_values(days, time=True), unreadable)

    def _refuse_other_order(
        self, written: WrittenTimes, read: CellTimes, order: str | None, series: pl.Series
    ) -> None:
        """Stop at a column that is plainly in the other order, where 01/02/2024 would be misread."""
        if np.count_nonzero(read.contrary) < _FEWEST_CONTRARY:
            return
        evident = written.evident_order()
        if evident in (None, order) or not written.read(DateFormat(last_year=2000)).unsure.any():
            return
        example = as_text(series)[int(read.contrary.argmax())]
        raise DataError(
            f"{self._name} holds {evident}-first dates, such as {example}, but those of training were "
            f"{order}-first. Say how to read the ones that could be either: "
            f"{option('dates', f'{evident}-first')} or {option('dates', f'{order}-first')}"
        )

    def _report(self, rows: Flags, series: pl.Series, complaint: str, fatal: bool = True) -> None:
        if rows.any():
            name = self._column.name
            self._problems.report(rows, f'{name} is "', as_text(series), f'", which {complaint}', fatal=fatal)
