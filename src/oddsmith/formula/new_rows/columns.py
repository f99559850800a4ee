"""A table that is to be scored, as a model's variables read it."""

from collections.abc import Callable

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.columns.numbers import ParsedValues
from oddsmith.columns.table import Table
from oddsmith.formula.expressions import Column, Expression, distinct_columns, evaluate
from oddsmith.formula.new_rows.cells import NewDates, NewNumbers
from oddsmith.formula.new_rows.formats import StoredColumn
from oddsmith.formula.new_rows.problems import Phrase, Problems

_MOST_NAMED = 4


class NewColumns:
    """Reads each column once, however many variables use it, and gathers the `problems` of the rows."""

    def __init__(self, table: Table, stored_column: Callable[[Column], StoredColumn]) -> None:
        self.table = table
        self.problems = Problems(table.height)
        self._stored_column = stored_column
        self._parsed: dict[Column, ParsedValues] = {}

    def find(self, name: str) -> str:
        """The table's own spelling of one of the model's columns."""
        return self.table.find(name, "the model")

    def series(self, name: str) -> pl.Series:
        """One of the model's columns as the table has it, for a message to quote."""
        return self.table.series(self.find(name))

    def evaluate(self, name: str, expression: Expression, may_be_missing: bool) -> Floats:
        """The value of the variable `name` in each row, or NaN once the reason has been reported."""
        values = evaluate(expression, self._numbers)
        if np.isfinite(values).all():
            return values
        columns = distinct_columns(expression)
        if not may_be_missing:
            for column in columns:
                parsed = self._parsed[column]
                is_blank = np.isnan(parsed.values) & ~parsed.unreadable
                self.problems.report(is_blank, f"{column.name} is missing")

        phrases: list[Phrase] = []
        if name != columns[0].name:
            phrases.append(f"{name} is undefined where ")
        for place, column in enumerate(columns[:_MOST_NAMED]):
            joint = " and " if place else ""
            phrases += [f"{joint}{column.name} is ", self.series(column.name)]
        infinite = np.isinf(values)
        self.problems.report(infinite, *phrases)
        return np.where(infinite, np.nan, values)

    def _numbers(self, column: Column) -> Floats:
        if column not in self._parsed:
            reader = NewDates if column.time else NewNumbers
            stored = self._stored_column(column)
            self._parsed[column] = reader(stored, self.table, self.find(column.name), self.problems).read()
        return self._parsed[column].values
