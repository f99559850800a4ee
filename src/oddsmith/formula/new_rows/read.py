"""Reads new rows by a model's own column types. A bad value spoils its own row only, and says why."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.numbers import Parsed
from oddsmith.columns.table import Table
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column, Expression, columns_in, evaluate
from oddsmith.formula.new_rows.groups import read_group
from oddsmith.formula.new_rows.levels import read_factor
from oddsmith.formula.new_rows.numbers import NewColumn
from oddsmith.formula.new_rows.problems import Partition, Problems
from oddsmith.formula.terms.variables import Factor, Number
from oddsmith.formula.values import Values


def needed_columns(encoding: Encoding) -> list[str]:
    names: list[str] = []
    for variable in encoding.variables:
        if isinstance(variable, Number):
            names += [column.name for column in columns_in(variable.expression)]
        else:
            names.append(variable.name)
    if encoding.offset is not None:
        names += [column.name for column in columns_in(encoding.offset)]
    return list(dict.fromkeys(names))


class NewRows:
    """`values` for the encoding, and the `problems` of the rows."""

    def __init__(self, encoding: Encoding, table: Table) -> None:
        self._encoding, self._table = encoding, table
        self._parsed: dict[Column, Parsed] = {}
        self.problems = Problems(table.height)
        if not (len(encoding.variables) == len(encoding.groups) == 1 and encoding.offset is None):
            self._require_columns()
        columns: dict[str, Any] = {}
        for variable in encoding.variables:
            if isinstance(variable, Number):
                columns[variable.name] = self._number(variable)
            elif isinstance(variable, Factor):
                columns[variable.name] = read_factor(
                    variable, table, table.find(variable.name, "the model"), self.problems
                )
            else:
                columns[variable.name] = read_group(variable, table, self.problems)
        offset = (
            None if encoding.offset is None else self._expression("the offset", encoding.offset, filled=False)
        )
        self.values = Values(table.height, columns, offset)
        if table.loaded and table.loaded.damaged:
            self.problems.overrule(dict(table.loaded.damaged))

    def _require_columns(self) -> None:
        """One absent column is left to `find`, which suggests near names."""
        table, groups = self._table, [group.name for group, _ in self._encoding.groups]
        absent = [
            name for name in needed_columns(self._encoding) if name not in groups and not table.match(name)
        ]
        if table.bare and (absent := absent + groups[1:]):
            raise DataError(
                f"The model matches columns by name, and a matrix has no {listed(absent)}. Pass a data frame."
            )
        # If they are all in another row around the header, `find` says which row.
        elsewhere = {} if table.loaded is None else table.loaded.other_names
        if len(absent) > 1 and not all(name in elsewhere for name in absent):
            raise DataError(
                f"The model needs the columns {listed(absent, most=12)}, which the data lack. Add them: "
                f"the columns there are {listed(table.names, most=12) or 'none'}."
            )

    def _series(self, name: str) -> pl.Series:
        return self._table.series(self._table.find(name, "the model"))

    def _column(self, column: Column) -> Floats:
        if column not in self._parsed:
            name = self._table.find(column.name, "the model")
            self._parsed[column] = NewColumn(self._encoding, column, self._table, name, self.problems).read()
        return self._parsed[column].values

    def _expression(self, name: str, expression: Expression, filled: bool) -> Floats:
        values = evaluate(expression, self._column)
        if np.isfinite(values).all():
            return values
        columns = list(dict.fromkeys(columns_in(expression)))
        for column in () if filled else columns:
            parsed = self._parsed[column]
            self.problems.report(np.isnan(parsed.values) & ~parsed.unreadable, f"{column.name} is missing")
        pieces: list[Partition] = [] if name == columns[0].name else [f"{name} is undefined where "]
        for place, column in enumerate(columns[:4]):
            pieces += [f"{' and ' * bool(place)}{column.name} is ", self._series(column.name)]
        self.problems.report(infinite := np.isinf(values), *pieces)
        return np.where(infinite, np.nan, values)

    def _number(self, number: Number) -> Floats:
        values = self._expression(number.name, number.expression, number.filled)
        span = number.high - number.low
        low, high = number.low - span, number.high + span
        if values.min(initial=low) >= low and values.max(initial=high) <= high:
            return values
        column = number.expression if isinstance(number.expression, Column) else None
        name = number.name if column is None else column.name
        if number.filled and not number.flagged:
            filled = np.isnan(values) & ~self.problems.unusable
            self.problems.report(filled, f"{name} is missing, so its training mean was used", fatal=False)
        ends = [
            np.datetime64(int(end // 1), "D") if column and column.time else f"{end:.6g}"
            for end in (number.low, number.high)
        ]
        shown = values if column is None else self._series(name)
        remark = f", far outside the training range of {ends[0]} to {ends[1]}"
        self.problems.report((values < low) | (values > high), f"{name} is ", shown, remark, fatal=False)
        return values
