"""Reads a new column of numbers or dates by what the model knows of it.

A value such as 1,234 or 01/02/2024 has two readings. An option settles it, or else the rest of its file;
then, for a number, the training range; then the way that the training file was written. Failing all of
those, its row isn't scored.
"""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.frozen import Frozen
from oddsmith.base.words import option
from oddsmith.data.levels import is_text
from oddsmith.data.numbers import (
    EITHER_MARK,
    MICROSECONDS_A_DAY,
    Parsed,
    text_flags,
    text_numbers,
    with_unreadable,
)
from oddsmith.data.options import Habits
from oddsmith.data.table import Table
from oddsmith.data.times import text_times
from oddsmith.design.encoding import Encoding
from oddsmith.design.expressions import Column, columns_in, evaluate
from oddsmith.design.problems import Problems
from oddsmith.design.variables import Number

_TWO_READINGS = "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"


def _numbers_of(encoding: Encoding, column: Column) -> list[Number]:
    """The variables that come from this column alone, whose ranges therefore tell of its values."""
    return [
        each
        for each in encoding.variables
        if isinstance(each, Number) and set(columns_in(each.expression)) == {column}
    ]


def may_be_flag(encoding: Encoding, column: Column) -> bool:
    """Whether true and false can stand for 1 and 0 in it: not if training saw anything else."""
    return all(
        {number.low, number.high} <= set(evaluate(number.expression, lambda _: np.array([0.0, 1.0])))
        for number in _numbers_of(encoding, column)
    )


class NewColumn(Frozen):
    encoding: Encoding
    column: Column
    table: Table
    series: pl.Series
    problems: Problems

    def _familiar(self, values: Floats) -> Flags:
        """Whether each value is inside the training range, as far as the model records it."""
        inside = np.ones(len(values), dtype=bool)
        for number in _numbers_of(self.encoding, self.column):
            result = evaluate(number.expression, lambda _: values)
            inside &= (result >= number.low) & (result <= number.high)
        return inside

    @property
    def _habits(self) -> Habits:
        return self.column.habits or Habits()

    def read(self) -> Parsed:
        """The values, once any that can't be read have been reported."""
        if not is_text(series := self.series):
            parsed = self.table.numbers(series.name, self.column.time)
            self._report_unreadable(parsed.unreadable)
        else:
            text = series.cast(pl.String)
            values, unsure = self._dates(text) if self.column.time else self._numbers(text)
            parsed = with_unreadable(text, values)
            self._report_unreadable(parsed.unreadable & ~unsure)
            self._report_unsure(unsure)
        return self._from_fractions(parsed) if self._habits.unit == "%" else parsed

    def _report_unreadable(self, rows: Flags) -> None:
        kind = "date" if self.column.time else "number"
        unit = f" in {self._habits.unit}" if self._habits.unit else ""
        self.problems.report(rows, f'{self.column.name} is "', self.series, f'", which is not a {kind}{unit}')

    def _report_unsure(self, rows: Flags) -> None:
        name, values = (
            ("dates", ("day-first", "month-first")) if self.column.time else ("decimal", (".", ","))
        )
        remedy = " or ".join(option(name, value) for value in values)
        self.problems.report(
            rows, f'{self.column.name} is "', self.series, f'", which has two readings: give {remedy}'
        )

    def _dates(self, text: pl.Series) -> tuple[Floats, Flags]:
        read = text_times(text, self.table.loaded.dates if self.table.loaded else None)
        if self._habits.dates and read.unsure.any():
            read = text_times(text, self._habits.dates)
        return read.microseconds / MICROSECONDS_A_DAY, read.unsure

    def _numbers(self, text: pl.Series) -> tuple[Floats, Flags]:
        read = text_numbers(text, self.table.loaded.decimal if self.table.loaded else None, self._habits.unit)
        values, unsure = read.values.copy(), read.unsure
        if read.decimal not in (".", ","):
            rows, chosen = self._settle_marks(text, read.decimal)
            values[rows], unsure = chosen, rows.copy()
            unsure[rows] = np.isnan(chosen)
        if read.unit == "%" and self._habits.unit is None:
            self._to_fractions(values, _holding(text, "%"))
        unread = np.flatnonzero(np.isnan(values))
        if len(unread) and may_be_flag(self.encoding, self.column):
            values[unread] = text_flags(text.gather(unread)).cast(pl.Float64).to_numpy()
        return values, unsure

    def _settle_marks(self, text: pl.Series, hint: str | None) -> tuple[Flags, Floats]:
        """The rows whose mark may be decimal or may set off thousands, and their values; NaN if unsure."""
        habit, commas = self._habits.decimal, _holding(text, ",")
        rows = commas | (habit == "," or hint == EITHER_MARK)
        if rows.any():
            rows &= text.str.contains(_TWO_READINGS).fill_null(False).to_numpy()
        if not rows.any():
            return rows, np.empty(0)
        by_point, by_comma = (
            text_numbers(text.filter(rows), mark, self._habits.unit).values for mark in ".,"
        )
        # A point is in doubt only where commas are decimal, and in a file without a hint they seldom are.
        usual = {".": by_point, ",": by_comma, None: np.full(len(by_point), np.nan)}
        with_comma = usual[habit or ("." if hint is None else None)]
        with_point = usual["," if habit == "," and hint is not None else None]
        return rows, self._likelier(by_point, by_comma, np.where(commas[rows], with_comma, with_point))

    def _likelier(self, first: Floats, second: Floats, otherwise: Floats) -> Floats:
        """The reading that is inside the training range, if just one is."""
        is_first, is_second = self._familiar(first), self._familiar(second)
        return np.where(is_first == is_second, otherwise, np.where(is_first, first, second))

    def _to_fractions(self, values: Floats, rows: Flags) -> None:
        """Training had no percent signs, so 12% is 12 or, if training had only fractions, 0.12."""
        whole, fractions = values[rows], _shifted(values[rows], -2)
        had_fractions = (
            self._familiar(np.linspace(0, 1, 1001)).any() and not self._familiar(np.array([2.0]))[0]
        )
        values[rows] = self._likelier(whole, fractions, fractions if had_fractions else whole)

    def _from_fractions(self, parsed: Parsed) -> Parsed:
        """A spreadsheet holds 0.12 where it shows 12%, and where its CSV file has 12%."""
        values = parsed.values
        rows = (np.abs(values) <= 1) & ~self._familiar(values) & self._familiar(values * 100)
        if is_text(self.series):
            rows &= ~_holding(self.series.cast(pl.String), "%")
        if not rows.any():
            return parsed
        values = values.copy()
        values[rows] = _shifted(values[rows], 2)
        pieces = f"{self.column.name} is ", self.series, ", which was read as ", values, "% to match training"
        self.problems.report(rows, *pieces, fatal=False)
        return Parsed(values, parsed.unreadable)


def _holding(text: pl.Series, mark: str) -> Flags:
    return text.str.contains(mark, literal=True).fill_null(False).to_numpy()


def _shifted(values: Floats, places: int) -> Floats:
    """The decimal point moved, in text: 0.07 * 100 is not 7."""
    moved = (pl.Series(values).cast(pl.String) + f"e{places}").cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isnan(moved), values * 10.0**places, moved)
