"""Settles once, for all the pieces of a table, what each column means."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl
from msgspec import field

from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen, replace
from oddsmith.base.notes import Note
from oddsmith.data.groups import as_group, gather_groups
from oddsmith.data.identifiers import may_count_rows
from oddsmith.data.levels import is_text
from oddsmith.data.meaning import READY, is_empty, understand, unreadable_note
from oddsmith.data.numbers import as_numbers, text_flags, text_numbers, whole_numbers, with_unreadable
from oddsmith.data.options import Groups, Habits, Loaded, Options
from oddsmith.data.pieces import Columns
from oddsmith.data.table import Table
from oddsmith.data.tallies import Tally
from oddsmith.data.times import text_times


class Meaning(Frozen):
    """How to bring a column to its `dtype`. `hint` is the decimal mark or the order of dates."""

    dtype: pl.DataType
    hint: str | None = None
    unit: str | None = None
    blanks: tuple[str, ...] = ()

    def read(self, series: pl.Series) -> pl.Series:
        if series.dtype == pl.List:
            if (group := as_group(series)) is None or group.dtype != self.dtype:
                raise DataError(f"{series.name} holds lists of different lengths. Leave it out.")
            return group
        if not is_text(series):
            if self.dtype == pl.String:
                return series.cast(pl.String)
            return pl.Series(series.name, as_numbers(series).values, nan_to_null=True)
        if self.dtype.base_type() in (pl.String, pl.Categorical):
            return pl.select(pl.when(~series.is_in(self.blanks)).then(series)).to_series()
        if self.dtype == pl.Boolean:
            return text_flags(series)
        if self.dtype.is_temporal():
            return text_times(series, self.hint).moments().cast(self.dtype).alias(series.name)
        if self.dtype.is_integer():
            return whole_numbers(series)
        return pl.Series(series.name, text_numbers(series, self.hint, self.unit).values, nan_to_null=True)


class Recipe(Frozen):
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
        if dtype != pl.String and family(series.dtype) != family(dtype):
            raise DataError(
                f"{name} holds {family(series.dtype)} here, but {family(dtype)} elsewhere. Give it one type."
            )
        return series.cast(dtype) if dtype in (pl.String, pl.Float64) else series


def family(dtype: pl.DataType) -> str:
    """Types of one family can share a column."""
    if dtype.base_type() in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if isinstance(dtype, pl.Array):
        return f"groups of shape {dtype.shape}"
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "numbers"
    return "times" if dtype in (pl.Date, pl.Datetime) else f"{dtype.base_type()} values"


def common_type(dtypes: Collection[pl.DataType]) -> pl.DataType:
    first, *others = dtypes
    if all(dtype == first for dtype in others):
        return first
    if any(family(dtype) == "text" for dtype in dtypes):
        return pl.String()
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int64()
    return pl.Float64() if family(first) == "numbers" else first


def needs_tally(head: pl.Series) -> bool:
    """Whether a column's first rows leave in doubt what it means, or whether it describes the rows."""
    if is_text(head) or is_empty(head):
        return True
    return head.dtype.is_numeric() and not head.dtype.is_decimal() and may_count_rows(head)


class Outline(Table):
    """A table's first rows, but with a stand-in for each column that was tallied."""

    def __init__(self, loaded: Loaded, stand_ins: Mapping[str, pl.Series]) -> None:
        super().__init__(loaded)
        self._stand_ins = stand_ins

    def series(self, name: str) -> pl.Series:
        return self._stand_ins[name] if name in self._stand_ins else super().series(name)


def settle(
    head: Loaded, tallies: Mapping[str, Tally], wanted: Columns, typed_source: bool
) -> tuple[Outline, dict[str, Meaning]]:
    """The table in outline, and the meaning of each column that isn't ready as it is found."""
    columns, stand_ins, meanings, notes = [], {}, {}, list(head.notes)
    habits = dict(head.habits)
    for series in head.frame.get_columns():
        name, tally = series.name, tallies.get(series.name)
        before = series if tally is None else tally.stand_in(name)
        before = before.cast(series.dtype) if is_text(series) else before
        if wanted is None or name in wanted:
            alone = replace(head, frame=before.to_frame(), notes=())
            understood = understand(alone, wanted, typed_source)
            notes += [_recounted(note, tally, understood.frame) for note in understood.notes]
            habits |= understood.habits
            if not understood.frame.width:
                continue
            after = understood.frame.to_series()
            if type(series.dtype) not in READY and (
                meaning := _meaning(before, after, tally, habits.get(name, Habits()))
            ):
                meanings[name], series = meaning, meaning.read(series)
            before = after
        stand_ins[name] = before
        columns.append(series)
    outline = replace(head, frame=pl.DataFrame(columns), notes=tuple(notes), habits=habits)
    return Outline(outline, stand_ins), meanings


def _meaning(before: pl.Series, after: pl.Series, tally: Tally | None, habits: Habits) -> Meaning | None:
    """The rule that gives `after`, with nothing left for a piece to judge by itself."""
    if tally is None or not is_text(before):
        return Meaning(after.dtype)
    if is_text(after):
        blanks = before.filter(after.is_null()).drop_nulls().unique().to_list()
        return Meaning(pl.String(), blanks=tuple(blanks)) if blanks else None
    if after.dtype == pl.Boolean or (after.dtype.is_integer() and tally.is_complete):
        return Meaning(after.dtype)
    if after.dtype.is_temporal():
        return Meaning(after.dtype if tally.is_complete else pl.Datetime("us"), habits.dates)
    return Meaning(pl.Float64(), habits.decimal or ".", habits.unit)


def is_iso(text: pl.Series) -> bool:
    """Whether dates start with the year, which leaves no doubt about the rest."""
    present = text.cast(pl.String).drop_nulls()
    return not present.is_empty() and bool(present.str.contains("^[0-9]{4}").all())


def _recounted(note: Note, tally: Tally | None, understood: pl.DataFrame) -> Note:
    """A stand-in has the column's stray entries, but not their number."""
    if note.kind != "unreadable_values" or tally is None:
        return note
    after = understood.to_series()
    before = tally.stand_in(after.name)
    strays = before.filter(with_unreadable(before, np.where(after.is_null(), np.nan, 0)).unreadable)
    rows = tally.estimates().filter(pl.col("value").is_in(strays.implode()))["rows"].sum()
    return unreadable_note(strays.sort(), "dates" if after.dtype.is_temporal() else "numbers", round(rows))
