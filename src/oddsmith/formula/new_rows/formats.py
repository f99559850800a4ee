"""The format in which a model reads each column of numbers or dates. `predict` and every export share it.

A format follows from what training recorded, and from no new value. So a cell is read alike beside any
other rows.
"""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, Protocol

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.metadata import ColumnFormat
from oddsmith.columns.missing import EPOCH, NaValues
from oddsmith.columns.numbers import NumberFormat, Role
from oddsmith.columns.times import DateFormat
from oddsmith.formula.expressions import Column, Expression, distinct_columns, evaluate

# The sizes that 1,234 can have where the mark sets off thousands.
_THOUSANDS = np.geomspace(1000, 999_999, 500)
_PLAIN = ColumnFormat()


class TrainingRange(Protocol):
    """What a model keeps of a number's training values."""

    @property
    def expression(self) -> Expression:
        """How the number is computed."""

    @property
    def low(self) -> float:
        """Its lowest value."""

    @property
    def high(self) -> float:
        """Its highest value."""

    @property
    def whole(self) -> bool | None:
        """Whether all its values were whole. A model file of format 1 doesn't tell."""


class StoredColumn:
    """What a model with these `numbers` knows of one column. `format` is how training wrote it."""

    def __init__(self, column: Column, numbers: Sequence[TrainingRange]) -> None:
        self.column = column
        self.format = column.habits or _PLAIN
        self._numbers = numbers

    @cached_property
    def training(self) -> TrainingRange | None:
        """The range of the column itself, unless the model knows it only through arithmetic."""
        return next((number for number in self._numbers if number.expression == self.column), None)

    @cached_property
    def is_from_format_1(self) -> bool:
        """Whether the model was loaded from a file of format 1, which recorded less."""
        return any(number.whole is None for number in self._numbers)

    @cached_property
    def _made_of_it(self) -> list[TrainingRange]:
        return [each for each in self._numbers if distinct_columns(each.expression) == [self.column]]

    def in_range(self, values: Floats) -> Flags:
        """Whether each value is inside the training range of every number made of this column."""
        inside = np.ones(len(values), dtype=bool)
        for number in self._made_of_it:
            result = evaluate(number.expression, lambda _: values)
            inside &= (result >= number.low) & (result <= number.high)
        return inside

    def reaches(self, values: Floats) -> bool:
        """Whether any of the values is in range."""
        return bool(self.in_range(values).any())

    # Numbers.

    def number_format(self) -> NumberFormat:
        """How text is read as a number."""
        return NumberFormat(
            comma=self._comma(),
            point=self._point(),
            unit=self.format.unit,
            percent=self._percent(),
            flag=self._may_be_flag(),
            least_plain=self._least_plain(),
            na=NaValues.of(self.format.na),
        )

    def number_format_in_file(self, separator: str | None) -> NumberFormat:
        """The format in a delimited file, whose separator may speak against the marks of training."""
        form = self.number_format()
        decimal = self.format.decimal
        if separator == "," and decimal == ",":
            return replace(form, point=None if form.point == "thousands" else "decimal")
        if separator != ";" or decimal == ",":
            return form
        # Semicolons separate fields where the comma is the decimal mark.
        if decimal == ".":
            return replace(form, point=None) if self._has_thousands else form
        if not self._has_thousands:
            return replace(form, comma="decimal")
        had_fractions = self.training is not None and self.training.whole is False
        return replace(form, comma=None, point="decimal" if had_fractions else None)

    @cached_property
    def _has_thousands(self) -> bool:
        """Whether training had values of a thousand or more."""
        if self.training is None:
            return self.reaches(_THOUSANDS)
        return max(self.training.high, -self.training.low) >= 1000

    def _comma(self) -> Role | None:
        """What the comma means in 1,234. None leaves such a cell unread."""
        if self.format.decimal == ".":
            return "thousands"
        if self.format.decimal == ",":
            return "decimal"
        if self.is_from_format_1:
            return "thousands" if self._has_thousands else "decimal"
        is_whole = self.training is not None and self.training.whole
        return "thousands" if is_whole and self._has_thousands else None

    def _point(self) -> Role | None:
        """What the point means in 1.234."""
        if self.format.decimal != "," or not self._has_thousands:
            return "decimal"
        return "thousands" if self.format.grouped or self.is_from_format_1 else None

    def _percent(self) -> Literal["points", "fractions"] | None:
        """Whether 15% is 15 or 0.15."""
        if self.format.unit == "%":
            return "fractions" if self.format.fractions else "points"
        if not self.is_from_format_1:
            return None
        # Such a model read percents even if training had none, and must go on giving the same scores.
        had_fractions = self.reaches(np.linspace(0, 1, 1001)) and not self.reaches(np.array([2.0]))
        return "fractions" if had_fractions else "points"

    def _may_be_flag(self) -> bool:
        """Whether true and false can stand for 1 and 0: not if training saw anything else."""
        zero_and_one = np.array([0.0, 1.0])
        return all(
            {number.low, number.high} <= set(evaluate(number.expression, lambda _: zero_and_one))
            for number in self._made_of_it
        )

    def _least_plain(self) -> float:
        """A spreadsheet holds 35% as 0.35, so such a number is in doubt unless training had its like."""
        if self.format.unit != "%" or self.format.fractions:
            return 0.0
        if self.training is None:
            return 0.0 if self.reaches(np.linspace(0, 0.99, 100)) else 1.0
        most = math.nextafter(1, 2) if self.training.high >= 100 else 1.0
        return min(max(self.training.low, 0.0), most)

    # Dates.

    def date_format(self) -> DateFormat:
        """How text is read as a date."""
        last_year = self.format.last_year or self._last_year()
        return DateFormat(self.format.dates, last_year, NaValues.of(self.format.na))

    def _last_year(self) -> int | None:
        """Where training wrote its years in full: the century that holds them, with room for later ones."""
        if self.training is None:
            return 2068 if self.is_from_format_1 else None
        first = _year(self.training.low)
        last = _year(self.training.high)
        spare_years = max(99 - (last - first), 0)
        return last + min(20, spare_years // 2)


def _year(days: float) -> int:
    within = min(max(days, (date.min - EPOCH).days), (date.max - EPOCH).days)
    return (EPOCH + timedelta(math.floor(within))).year
