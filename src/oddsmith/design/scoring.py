"""Reads new rows by a model's own column types. A bad value spoils its own row only, and says why."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.base.words import listed
from oddsmith.data.groups import gather_groups
from oddsmith.data.levels import MISSING, UNSEEN, match_levels
from oddsmith.data.numbers import Parsed
from oddsmith.data.table import MATRIX_NAME, Matrix, Table, is_sparse, member_prefix
from oddsmith.design.encoding import Encoding
from oddsmith.design.expressions import Column, Expression, columns_in, evaluate
from oddsmith.design.survey import matrix_extent
from oddsmith.design.values import Values, stretches
from oddsmith.design.variables import Factor, Group, Number

_LONGEST_QUOTE = 40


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
    """`values` for the encoding, the rows that are `unusable`, and each row's `problems()`."""

    def __init__(self, encoding: Encoding, table: Table) -> None:
        self._table = table
        self._parsed: dict[Column, Parsed] = {}
        self._found: list[tuple[Integers, pl.Series]] = []
        self.unusable = np.zeros(table.height, dtype=bool)
        self._require(encoding)
        columns: dict[str, Any] = {}
        for variable in encoding.variables:
            if isinstance(variable, Number):
                columns[variable.name] = self._number(variable)
            elif isinstance(variable, Factor):
                columns[variable.name] = self._factor(variable)
            else:
                columns[variable.name] = self._group(variable)
        offset = (
            None if encoding.offset is None else self._expression("The offset", encoding.offset, filled=False)
        )
        self.values = Values(table.height, columns, offset)
        if damaged := (table.loaded.damaged if table.loaded else None):
            rows = np.array(list(damaged))
            self.unusable[rows] = True
            self._found = [
                (places[sound], texts.filter(sound)) for places, texts, sound in self._outside(rows)
            ]
            self._found.append((rows, pl.Series(list(damaged.values()))))

    def _outside(self, rows: Integers) -> Iterator[tuple[Integers, pl.Series, Flags]]:
        return ((places, texts, ~np.isin(places, rows)) for places, texts in self._found)

    def report_unexplained(self, unscored: Flags) -> None:
        self._report(unscored & ~self.unusable, "its values are too large to compute with")

    def problems(self) -> pl.Series:
        result = pl.Series("problem", dtype=pl.String).extend_constant(None, self._table.height)
        if not self._found:
            return result
        rows, texts = zip(*self._found, strict=True)
        found = pl.DataFrame(
            {"row": np.concatenate(rows), "text": pl.concat([text.alias("") for text in texts])}
        )
        joined = (
            found.group_by("row").agg(pl.col("text").unique(maintain_order=True).str.join("; ")).sort("row")
        )
        return result.scatter(joined["row"], joined["text"])

    def _require(self, encoding: Encoding) -> None:
        groups = {group.name for group, _ in encoding.groups}
        absent = [
            name for name in needed_columns(encoding) if name not in groups and not self._table.match(name)
        ]
        if absent and self._table.bare:
            raise DataError(
                f"The model matches columns by name, and a matrix has no {listed(absent)}. Pass a data frame."
            )
        if len(absent) > 1:
            raise DataError(
                f"The model needs the columns {listed(absent, most=12)}, which the data lack. Add them: "
                f"the columns there are {listed(self._table.names, most=12)}."
            )

    def _report(
        self, chosen: Flags, before: str, quoted: Any = None, after: str = "", *, fatal: bool = True
    ) -> None:
        """`quoted` holds a value for every row, to be shown between the two texts."""
        if not chosen.any():
            return
        rows = np.flatnonzero(chosen)
        self.unusable[rows] |= fatal
        if quoted is None:
            texts = pl.Series([before]).new_from_index(0, len(rows))
        else:
            shown = pl.Series(quoted[rows])
            if shown.dtype.is_nested() or shown.dtype in (pl.Object, pl.Binary, pl.Duration):
                shown = pl.Series([str(value) for value in shown])
            texts = before + shown.cast(pl.String).str.slice(0, _LONGEST_QUOTE).fill_null("") + after
        self._found.append((rows, texts))

    def _series(self, name: str) -> pl.Series:
        return self._table.series(self._table.find(name, "the model"))

    def _expression(self, name: str, expression: Expression, filled: bool) -> Floats:
        columns = list(columns_in(expression))
        for column in columns:
            if column not in self._parsed:
                self._parsed[column] = self._table.numbers(
                    self._table.find(column.name, "the model"), column.time
                )
        values = evaluate(expression, lambda column: self._parsed[column].values)
        if np.isfinite(values).all():
            return values
        for column in columns:
            parsed, kind = self._parsed[column], "date" if column.time else "number"
            self._report(
                parsed.unreadable,
                f'{column.name} is "',
                self._series(column.name),
                f'", which is not a {kind}',
            )
            if not filled:
                self._report(np.isnan(parsed.values) & ~parsed.unreadable, f"{column.name} is missing")
        infinite, first = np.isinf(values), columns[0].name
        before = f"{name} is " if name == first else f"{name} is undefined where {first} is "
        self._report(infinite, before, self._series(first))
        return np.where(infinite, np.nan, values)

    def _number(self, number: Number) -> Floats:
        values = self._expression(number.name, number.expression, number.filled)
        if number.filled and not number.flagged:
            filled = np.isnan(values) & ~self.unusable
            self._report(filled, f"{number.name} is missing, so its training mean was used", fatal=False)
        span = number.high - number.low
        plain = isinstance(number.expression, Column)
        shown = self._series(number.expression.name) if isinstance(number.expression, Column) else values
        limits = f" of {number.low:.6g} to {number.high:.6g}"
        if plain and next(columns_in(number.expression)).time:
            limits = f" of {np.datetime64(int(number.low), 'D')} to {np.datetime64(int(number.high), 'D')}"
        far = (values < number.low - span) | (values > number.high + span)
        self._report(
            far, f"{number.name} is ", shown, f", far outside the training range{limits}", fatal=False
        )
        return values

    def _factor(self, factor: Factor) -> Integers:
        series = self._series(factor.name)
        known = len(factor.levels) - factor.flagged
        codes = match_levels(series, factor.levels[:known])
        if codes.min(initial=0) >= 0:
            return codes
        self._report(codes == UNSEEN, f'{factor.name} is "', series, '", a level not seen in training')
        if factor.flagged:
            return np.where(codes == MISSING, known, codes)
        self._report(codes == MISSING, f"{factor.name} is missing")
        return codes

    def _group(self, group: Group) -> Matrix:
        matrix = self._matrix(group)
        if matrix.shape[1] != group.width:
            raise DataError(
                f"The model needs {group.width:,} numbers in each row of {'the matrix' if group.bare else group.name}, "
                f"and these rows have {matrix.shape[1]:,}. Give rows like those it was fitted to."
            )
        low, high = np.array(group.low), np.array(group.high)
        # Members on one scale, and those that never varied, are judged by the range of the whole group.
        pooled = (low == high) | (not group.bare)
        low, high = np.where(pooled, low.min(), low), np.where(pooled, high.max(), high)
        low, high = 2 * low - high, 2 * high - low
        if matrix.shape[0]:
            least, most = matrix_extent(matrix, None)
            if not ((least >= low) & (most <= high)).all():
                self._report_members(group, *_first_outside(matrix, low, high))
        return matrix

    def _report_members(self, group: Group, members: Integers, numbers: Floats) -> None:
        prefix, finite, names = (
            member_prefix(group.name, group.bare),
            np.isfinite(numbers),
            pl.Series(members + 1),
        )
        self._report((members >= 0) & np.isnan(numbers), prefix, names, " is missing")
        self._report((members >= 0) & np.isinf(numbers), prefix, names, " is infinite")
        far = names.cast(pl.String) + " is " + pl.Series(numbers).cast(pl.String)
        self._report((members >= 0) & finite, prefix, far, ", far outside the training range", fatal=False)

    def _matrix(self, group: Group) -> Matrix:
        """The group itself, a bare matrix, or flat columns that hold its members."""
        table = self._table
        name = MATRIX_NAME if table.bare else table.match(group.name)
        if name is not None and table.kind(name) == "group":
            return table.matrix(name)
        assert table.loaded is not None
        members = group.column_names()
        if not group.bare and not table.match(members[-1]) and table.match(f"{group.name}1"):
            frame = gather_groups(table.loaded.frame, {group.name: group.shape}, table.loaded.decimal)
            return table.with_frame(frame).matrix(group.name)
        return np.column_stack([table.numbers(table.find(member, "the model")).values for member in members])


def _first_outside(matrix: Matrix, low: Floats, high: Floats) -> tuple[Integers, Floats]:
    """Each row's worst member (not finite, or else out of bounds) and its value; -1 where there is none."""
    if is_sparse(matrix):
        members, numbers = np.full(matrix.shape[0], -1), np.zeros(matrix.shape[0])
        outside = (matrix.data < low[matrix.indices]) | (matrix.data > high[matrix.indices])
        for entries in (np.flatnonzero(outside), np.flatnonzero(~np.isfinite(matrix.data))):
            rows = np.searchsorted(matrix.indptr, entries, side="right") - 1
            members[rows], numbers[rows] = matrix.indices[entries], matrix.data[entries]
        return members, numbers

    def worst(rows: Any) -> tuple[Integers, Floats]:
        block = matrix[rows]
        badness = ((block < low) | (block > high)) + np.uint8(2) * ~np.isfinite(block)
        members, every = badness.argmax(axis=1), np.arange(len(block))
        return np.where(badness[every, members] > 0, members, -1), block[every, members].astype(float)

    pieces = [rows for _, rows in stretches(None, len(matrix), max(2**18 // len(low), 1))]
    members, numbers = map(np.concatenate, zip(*in_threads(worst, pieces), strict=True))
    return members, numbers
