"""How a model reads each of its columns: constants that `predict` and every export share.

They come from what training recorded, so a value is read alike in any file and beside any other rows.
"""

import math
from dataclasses import replace
from datetime import date, timedelta
from typing import Literal

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.columns.missing import EPOCH, Blanks
from oddsmith.columns.numbers import NumberFormat, Role
from oddsmith.columns.options import Habits
from oddsmith.columns.times import DateFormat
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column, columns_in, evaluate
from oddsmith.formula.terms.variables import Number

# The sizes that 1,234 can have where the mark sets off thousands.
_THOUSANDS = np.geomspace(1000, 999_999, 500)


class StoredColumn:
    """What a model knows of a column of numbers or times."""

    def __init__(self, encoding: Encoding, column: Column) -> None:
        numbers = [
            each for each in (*encoding.variables, *encoding.inner_columns) if isinstance(each, Number)
        ]
        self.habits = column.habits or Habits()
        self.own = next((each for each in numbers if each.expression == column), None)
        self.is_from_version_1 = any(each.whole is None for each in numbers)
        self._column = column
        self._numbers = numbers

    @property
    def has_thousands(self) -> bool:
        """Whether training had values of a thousand or more."""
        if self.own is not None:
            return max(self.own.high, -self.own.low) >= 1000
        return self.reaches(_THOUSANDS)

    @property
    def is_whole(self) -> bool:
        return self.own is not None and bool(self.own.whole)

    def reaches(self, values: Floats) -> bool:
        return bool(self.in_range(values).any())

    def in_range(self, values: Floats) -> Flags:
        """Whether each value is inside the training range of every variable made of this column."""
        inside = np.ones(len(values), dtype=bool)
        for number in self._made_of_it():
            result = evaluate(number.expression, lambda _: values)
            inside &= (result >= number.low) & (result <= number.high)
        return inside

    def _made_of_it(self) -> list[Number]:
        return [each for each in self._numbers if set(columns_in(each.expression)) == {self._column}]

    @property
    def may_be_flag(self) -> bool:
        """Whether true and false can stand for 1 and 0 in it: not if training saw anything else."""
        return all(
            {number.low, number.high} <= set(evaluate(number.expression, lambda _: np.array([0.0, 1.0])))
            for number in self._made_of_it()
        )


def number_format(encoding: Encoding, column: Column) -> NumberFormat:
    stored = StoredColumn(encoding, column)
    habits = stored.habits
    comma, point = _marks(stored)
    return NumberFormat(
        comma=comma,
        point=point,
        unit=habits.unit,
        percent=_percent(stored),
        flag=stored.may_be_flag,
        least_plain=_least_plain(stored),
        na=Blanks.of(habits.na),
    )


def _least_plain(stored: StoredColumn) -> float:
    """A spreadsheet holds 35% as 0.35, so a number that small is in doubt unless training had its like."""
    if stored.habits.unit != "%" or stored.habits.fractions:
        return 0.0
    if stored.own is None:
        return 0.0 if stored.reaches(np.linspace(0, 0.99, 100)) else 1.0
    most = math.nextafter(1, 2) if stored.own.high >= 100 else 1.0
    return min(max(stored.own.low, 0.0), most)


def _marks(stored: StoredColumn) -> tuple[Role | None, Role | None]:
    """What the comma means in 1,234 and the point in 1.234. A mark that training never had may be either."""
    habits = stored.habits
    if habits.decimal == ".":
        return "thousands", "decimal"
    if habits.decimal == ",":
        if not stored.has_thousands:
            return "decimal", "decimal"
        return "decimal", "thousands" if habits.grouped or stored.is_from_version_1 else None
    if stored.has_thousands:
        return "thousands" if stored.is_whole or stored.is_from_version_1 else None, "decimal"
    return "decimal" if stored.is_from_version_1 else None, "decimal"


def in_file(form: NumberFormat, stored: StoredColumn, separator: str | None) -> NumberFormat:
    """The format in a delimited file, whose separator may speak against the marks of training."""
    habits = stored.habits
    if separator == "," and habits.decimal == ",":
        return replace(form, point=None if form.point == "thousands" else "decimal")
    if separator != ";" or habits.decimal == ",":
        return form
    # Semicolons separate fields where the comma is the decimal mark.
    if habits.decimal == ".":
        return replace(form, point=None) if stored.has_thousands else form
    if not stored.has_thousands:
        return replace(form, comma="decimal")
    had_fractions = stored.own is not None and stored.own.whole is False
    return replace(form, comma=None, point="decimal" if had_fractions else None)


def _percent(stored: StoredColumn) -> Literal["points", "fractions"] | None:
    if stored.habits.unit == "%":
        return "fractions" if stored.habits.fractions else "points"
    if not stored.is_from_version_1:
        return None
    # Such a model read percents even if training had none, and must go on giving the same scores.
    had_fractions = stored.reaches(np.linspace(0, 1, 1001)) and not stored.reaches(np.array([2.0]))
    return "fractions" if had_fractions else "points"


def date_format(encoding: Encoding, column: Column) -> DateFormat:
    stored = StoredColumn(encoding, column)
    habits = stored.habits
    return DateFormat(habits.dates, habits.last_year or _last_year(stored), Blanks.of(habits.na))


def _last_year(stored: StoredColumn) -> int | None:
    """Where training wrote its years in full: the century that holds them, with some room for later ones."""
    if stored.own is None:
        return 2068 if stored.is_from_version_1 else None
    first, last = _year(stored.own.low), _year(stored.own.high)
    return last + min(20, max(99 - (last - first), 0) // 2)


def _year(days: float) -> int:
    within = min(max(days, (date.min - EPOCH).days), (date.max - EPOCH).days)
    return (EPOCH + timedelta(math.floor(within))).year
