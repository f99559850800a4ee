"""Settles once, for all the pieces of a table, what each column means."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.cells import MIXED, as_mixed, as_names, as_text
from oddsmith.columns.groups import as_group, gather_groups
from oddsmith.columns.identifiers import may_count_rows, names_postal_code
from oddsmith.columns.infer_types import (
    READY,
    check_na_columns,
    is_empty,
    is_ready,
    understand_column,
    with_findings,
)
from oddsmith.columns.levels import is_text
from oddsmith.columns.metadata import Coding, ColumnFormat, Unusable
from oddsmith.columns.missing import Blanks, missing_codes
from oddsmith.columns.numbers import (
    as_numbers,
    format_of,
    is_written,
    read_numbers,
    text_flags,
    whole_numbers,
    with_unreadable,
)
from oddsmith.columns.options import Code, Groups, Options
from oddsmith.columns.table import FrameTable, Table
from oddsmith.columns.text_columns import Understood, unreadable_note
from oddsmith.columns.times import DateFormat, WrittenTimes
from oddsmith.columns.value_labels import holds_codes, labelled
from oddsmith.dataset.tallies import Tally
from oddsmith.io.partitions import Columns
from oddsmith.notes.note import Note


@dataclass(frozen=True)
class Meaning:
    """How to bring a piece of a column to its `dtype`, with nothing left for the piece to judge by itself.

    `blanks` are the spellings of missing among levels. `codes` become levels by their `coding`.
    """

    dtype: pl.DataType
    habits: ColumnFormat = ColumnFormat()
    blanks: tuple[str, ...] = ()
    codes: tuple[Code, ...] = ()
    coding: Coding | None = None

    def read(self, series: pl.Series) -> pl.Series:
        na = Blanks.of(self.habits.na)
        typed = self._typed(na.from_series(series)).alias(series.name)
        return typed if typed.dtype == series.dtype else na.from_series(typed)

    def _typed(self, series: pl.Series) -> pl.Series:
        if self.coding is not None:
            return labelled(series, self.coding, self.codes)
        if series.dtype == pl.List:
            if (group := as_group(series)) is None or group.dtype != self.dtype:
                raise DataError(f"{series.name} holds lists of different lengths. Leave it out.")
            return group
        if self.dtype.base_type() in (pl.String, pl.Categorical):
            text = series if is_text(series) else as_names(series)
            if not self.blanks:
                return text
            return pl.select(pl.when(~text.is_in(self.blanks)).then(text)).to_series()
        if type(series.dtype) in READY:
            return series
        if not is_written(series):
            return pl.Series(as_numbers(series).values, nan_to_null=True)
        return self._parsed(series)

    def _parsed(self, series: pl.Series) -> pl.Series:
        habits = self.habits
        if self.dtype == pl.Boolean:
            return text_flags(as_text(series))
        if self.dtype.is_integer():
            return whole_numbers(as_text(series))
        if self.dtype.is_temporal():
            read = WrittenTimes(series).read(DateFormat(habits.dates, habits.last_year))
            return read.without_contrary().moments().cast(self.dtype)
        form = replace(
            format_of(habits.decimal), unit=habits.unit, percent="fractions" if habits.fractions else "points"
        )
        return pl.Series(read_numbers(series, form).values, nan_to_null=True)


@dataclass(frozen=True)
class Recipe:
    """From a piece as it was found to the same columns, of the same types, as every other piece."""

    schema: Mapping[str, pl.DataType] = field(default_factory=dict)
    groups: Groups | None = None
    decimal: str | None = None
    dates: str | None = None
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    given: Options = Options()

    def finish(self, table: Table, columns: Columns) -> Table:
        if table.loaded is None:
            return table
        found = {series.name: series for series in table.frame.get_columns()}
        names = [name for name in self.schema if columns is None or self.groups or name in columns]
        frame = pl.DataFrame([self._conformed(found.get(name), name, table.height) for name in names])
        if self.groups:
            frame = gather_groups(frame, self.groups, self.decimal)
        if self.meanings:
            frame = pl.DataFrame(
                [
                    self.meanings[series.name].read(series) if series.name in self.meanings else series
                    for series in frame.get_columns()
                ]
            )
        return Table(
            replace(table.loaded, frame=frame, decimal=self.decimal, dates=self.dates, given=self.given)
        )

    def with_groups(self, groups: Mapping[str, pl.Series]) -> "Recipe":
        """Read these columns of lists as groups like those given."""
        return replace(self, meanings={name: Meaning(group.dtype) for name, group in groups.items()})

    def _conformed(self, series: pl.Series | None, name: str, height: int) -> pl.Series:
        dtype = self.schema[name]
        if dtype == pl.Null:  # It wasn't asked for at first, so no type was settled.
            if series is None:
                raise DataError(f"{name} wasn't kept when the file was parsed. Fit with a . in the formula.")
            return series
        if series is None or (series.dtype != dtype and series.null_count() == height):
            return pl.Series(name, dtype=dtype).extend_constant(None, height)
        if series.dtype == dtype or (series.dtype.is_float() and dtype.is_integer()):
            return series
        if dtype == MIXED:
            return as_mixed(series)
        if dtype != pl.String and family(series.dtype) != family(dtype):
            raise DataError(
                f"{name} holds {family(series.dtype)} here, but {family(dtype)} elsewhere. Give it one type."
            )
        if dtype == pl.String or dtype == pl.Categorical:
            return as_names(series).cast(dtype)
        return series.cast(dtype) if dtype == pl.Float64 or dtype.is_temporal() else series


def family(dtype: pl.DataType) -> str:
    """Types of one family can share a column."""
    if dtype.base_type() in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype == MIXED:
        return "both text and numbers or dates"
    if isinstance(dtype, pl.Array):
        return f"groups of shape {dtype.shape}"
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "numbers"
    return "times" if dtype in (pl.Date, pl.Datetime) else f"{dtype.base_type()} values"


def common_type(dtypes: Collection[pl.DataType]) -> pl.DataType:
    first, *others = dtypes
    if all(dtype == first for dtype in others):
        return first
    families = set(map(family, dtypes))
    if ("text" in families and families & {"numbers", "times"}) or MIXED in dtypes:
        return MIXED
    if all(dtype.base_type() in (pl.Enum, pl.Categorical) for dtype in dtypes):
        return pl.Categorical()
    if "text" in families:
        return pl.String()
    if families == {"times"}:
        return pl.Datetime("us")
    if all(dtype == pl.Duration for dtype in dtypes):
        return pl.Duration("us")
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int64()
    return pl.Float64() if family(first) == "numbers" else first


def needs_tally(head: pl.Series, table: FrameTable) -> bool:
    """Whether a column's first rows leave in doubt what it means, or whether it describes the rows."""
    if is_written(head) or is_empty(head) or names_postal_code(head.name):
        return True
    if table.given.na_of(head.name) or holds_codes(head, table.codings.get(head.name)):
        return head.dtype.is_numeric()
    return head.dtype.is_numeric() and not head.dtype.is_decimal() and may_count_rows(head)


class Outline(Table):
    """A table's first rows, but with a stand-in for each column that was tallied."""

    def __init__(self, loaded: FrameTable, stand_ins: Mapping[str, pl.Series]) -> None:
        super().__init__(loaded)
        self._stand_ins = stand_ins

    def cells(self, name: str) -> pl.Series:
        return self._stand_ins[name] if name in self._stand_ins else super().cells(name)


def settle(
    head: FrameTable, tallies: Mapping[str, Tally], wanted: Columns, typed_source: bool
) -> tuple[Outline, dict[str, Meaning]]:
    """The table in outline, and the meaning of each column that isn't ready as it is found."""
    check_na_columns(head)
    columns, stand_ins, meanings = [], {}, {}
    results: dict[str, Understood | Unusable] = {}
    for series in head.frame.get_columns():
        name, tally = series.name, tallies.get(series.name)
        whole = series if tally is None else tally.stand_in(name)
        if isinstance(series.dtype, pl.Enum) and not set(whole.drop_nulls()) <= set(series.dtype.categories):
            series = series.cast(pl.String).cast(pl.Categorical)  # The pieces declare no one order.
        if is_text(series):
            whole = whole.cast(series.dtype)
        if (wanted is None or name in wanted) and not is_ready(whole, head):
            result = understand_column(head, typed_source, whole)
            if isinstance(result, Unusable):
                if wanted is not None:
                    raise DataError(result.message)
                results[name] = result
                continue
            notes = tuple(_recounted(note, tally, result, head) for note in result.notes)
            results[name] = replace(result, notes=notes)
            meanings[name] = _meaning(whole, result, tally, head.codings.get(name))
            series = meanings[name].read(series)
            whole = result.series.alias(name)
        stand_ins[name] = whole
        columns.append(series)
    outline = with_findings(replace(head, frame=pl.DataFrame(columns)), results)
    return Outline(outline, stand_ins), meanings


def _meaning(before: pl.Series, result: Understood, tally: Tally | None, coding: Coding | None) -> Meaning:
    """The rule that takes a column from `before` to the result."""
    after, habits = result.series, result.habits
    if result.level_codes:
        return Meaning(after.dtype, habits, codes=tuple(result.level_codes.values()), coding=coding)
    if tally is None or not is_written(before) or after.dtype == pl.Enum:
        return Meaning(pl.String() if after.dtype == pl.Categorical else after.dtype, habits)
    if is_text(after):
        blanks = as_text(before).filter(after.is_null()).drop_nulls().unique().to_list()
        return Meaning(pl.String(), habits, tuple(blanks))
    if after.dtype == pl.Boolean or tally.is_complete:
        return Meaning(after.dtype, habits)
    # The values that the tally didn't keep may have fractions, or times of day.
    return Meaning(pl.Datetime("us") if after.dtype.is_temporal() else pl.Float64(), habits)


def _recounted(note: Note, tally: Tally | None, result: Understood, head: FrameTable) -> Note:
    """A stand-in has the column's stray entries, but not their number."""
    if note.kind != "unreadable_values" or tally is None:
        return note
    after, before = result.series, as_text(tally.stand_in(note.columns[0]))
    strays = before.filter(with_unreadable(before, np.where(after.is_null(), np.nan, 0)).unreadable)
    strays = Blanks.of(missing_codes(head, before.name)).from_series(strays).drop_nulls()
    estimates = tally.estimates()
    rows = estimates["rows"].filter(as_text(estimates["value"]).is_in(strays.implode())).sum()
    return unreadable_note(strays.sort(), "dates" if after.dtype.is_temporal() else "numbers", round(rows))
