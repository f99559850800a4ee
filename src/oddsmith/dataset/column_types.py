"""Infers the types of a partitioned table's columns, once for all its partitions.

One pass counts each doubtful column's values. A short stand-in is made from those counts, and the code that
infers a type in memory judges that. Its verdict becomes a `Conversion`, which every partition then applies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.cells import as_names, as_text
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import as_group
from oddsmith.columns.infer.column_types import (
    READY_TYPES,
    check_na_columns,
    infer_column,
    is_empty,
    is_ready,
    with_inferred,
)
from oddsmith.columns.infer.identifiers import may_count_rows, names_postal_code
from oddsmith.columns.infer.text import TypedColumn, unreadable_note
from oddsmith.columns.levels import is_text
from oddsmith.columns.metadata import Coding, ColumnFormat, Metadata, Unusable
from oddsmith.columns.missing import NaValues, missing_codes
from oddsmith.columns.numbers import (
    as_numbers,
    format_of,
    is_written,
    read_numbers,
    text_flags,
    whole_numbers,
    with_unreadable,
)
from oddsmith.columns.options import Code
from oddsmith.columns.times import DateFormat, WrittenTimes
from oddsmith.columns.value_labels import holds_codes, labelled
from oddsmith.dataset.value_counts import ValueCounts
from oddsmith.io.partitions import Columns
from oddsmith.notes.note import Note


class Conversion(Struct, frozen=True):
    """How to bring one partition of a column to its `dtype`, with nothing left to judge.

    Attributes:
        format: How its numbers or dates are written.
        blanks: The spellings of missing among its levels.
        codes: The codes that become levels, by their `coding`.
    """

    dtype: pl.DataType
    format: ColumnFormat = ColumnFormat()
    blanks: tuple[str, ...] = ()
    codes: tuple[Code, ...] = ()
    coding: Coding | None = None

    def apply(self, series: pl.Series) -> pl.Series:
        """The column in its type. A value that `na` names is missing, as it is written or as it is read."""
        na = NaValues.of(self.format.na)
        typed = self._typed(na.from_series(series)).alias(series.name)
        return typed if typed.dtype == series.dtype else na.from_series(typed)

    def _typed(self, series: pl.Series) -> pl.Series:
        if self.coding is not None:
            return labelled(series, self.coding, self.codes)
        if series.dtype == pl.List:
            group = as_group(series)
            if group is None or group.dtype != self.dtype:
                raise DataError(f"{series.name} holds lists of different lengths. Leave it out.")
            return group
        if self.dtype.base_type() in (pl.String, pl.Categorical):
            text = series if is_text(series) else as_names(series)
            if not self.blanks:
                return text
            return pl.select(pl.when(~text.is_in(self.blanks)).then(text)).to_series()
        if type(series.dtype) in READY_TYPES:
            return series
        if not is_written(series):
            return pl.Series(as_numbers(series).values, nan_to_null=True)
        return self._parsed(series)

    def _parsed(self, series: pl.Series) -> pl.Series:
        written = self.format
        if self.dtype == pl.Boolean:
            return text_flags(as_text(series))
        if self.dtype.is_integer():
            return whole_numbers(as_text(series))
        if self.dtype.is_temporal():
            times = WrittenTimes(series).read(DateFormat(written.dates, written.last_year))
            return times.without_contrary().moments().cast(self.dtype)
        percent: Literal["fractions", "points"] = "fractions" if written.fractions else "points"
        number_format = replace(format_of(written.decimal), unit=written.unit, percent=percent)
        return pl.Series(read_numbers(series, number_format).values, nan_to_null=True)


@dataclass(frozen=True, eq=False)
class TypedHead(FrameTable):
    """A table's first rows in their inferred types, with the `conversions` that gave them those.

    Asked for a column that was counted, it gives the stand-in for all of it, by which the column is judged.
    """

    stand_ins: Mapping[str, pl.Series] = field(default_factory=dict)
    conversions: Mapping[str, Conversion] = field(default_factory=dict)

    def cells(self, name: str) -> pl.Series:
        """A column's stand-in if it has one, and else its first rows."""
        return self.stand_ins[name] if name in self.stand_ins else super().cells(name)


def needs_counting(head: pl.Series, metadata: Metadata) -> bool:
    """Whether a column's first rows leave its type in doubt, or whether it is an identifier."""
    if is_written(head) or is_empty(head) or names_postal_code(head.name):
        return True
    if metadata.options.na_of(head.name) or holds_codes(head, metadata.codings.get(head.name)):
        return head.dtype.is_numeric()
    return head.dtype.is_numeric() and not head.dtype.is_decimal() and may_count_rows(head)


def infer_types_from_counts(
    head: FrameTable, counts: Mapping[str, ValueCounts], wanted: Columns, typed_source: bool
) -> TypedHead:
    """Infer the type of each wanted column, from its counts if it has any and else from the first rows."""
    check_na_columns(head)
    columns = []
    stand_ins = {}
    conversions = {}
    results: dict[str, TypedColumn | Unusable] = {}
    for series in head.frame.get_columns():
        name = series.name
        own_counts = counts.get(name)
        whole = series if own_counts is None else own_counts.stand_in(name)
        if isinstance(series.dtype, pl.Enum) and not set(whole.drop_nulls()) <= set(series.dtype.categories):
            series = series.cast(pl.String).cast(pl.Categorical)  # The partitions declare no one order.
        if is_text(series):
            whole = whole.cast(series.dtype)
        if (wanted is None or name in wanted) and not is_ready(whole, head):
            result = infer_column(head, typed_source, whole)
            if isinstance(result, Unusable):
                if wanted is not None:
                    raise DataError(result.message)
                results[name] = result
                continue
            notes = tuple(_recounted(note, own_counts, result.series, head.metadata) for note in result.notes)
            results[name] = replace(result, notes=notes)
            conversions[name] = _conversion(whole, result, own_counts, head.metadata.codings.get(name))
            series = conversions[name].apply(series)
            whole = result.series.alias(name)
        stand_ins[name] = whole
        columns.append(series)
    typed = with_inferred(head.with_frame(pl.DataFrame(columns)), results)
    return TypedHead(typed.frame, typed.metadata, stand_ins, conversions)


def _conversion(
    before: pl.Series, result: TypedColumn, counts: ValueCounts | None, coding: Coding | None
) -> Conversion:
    """The rule that takes a column from `before` to the result."""
    after = result.series
    if result.level_codes:
        return Conversion(after.dtype, result.format, codes=tuple(result.level_codes.values()), coding=coding)
    if counts is None or not is_written(before) or after.dtype == pl.Enum:
        return Conversion(pl.String() if after.dtype == pl.Categorical else after.dtype, result.format)
    if is_text(after):
        blanks = as_text(before).filter(after.is_null()).drop_nulls().unique().to_list()
        return Conversion(pl.String(), result.format, tuple(blanks))
    if after.dtype == pl.Boolean or counts.is_complete:
        return Conversion(after.dtype, result.format)
    # The values that weren't counted may have fractions, or times of day.
    return Conversion(pl.Datetime("us") if after.dtype.is_temporal() else pl.Float64(), result.format)


def _recounted(note: Note, counts: ValueCounts | None, typed: pl.Series, metadata: Metadata) -> Note:
    """A stand-in has the column's unreadable values, but not their number, so a note on them is redone."""
    if note.kind != "unreadable_values" or counts is None:
        return note
    text = as_text(counts.stand_in(note.columns[0]))
    unreadable = text.filter(with_unreadable(text, np.where(typed.is_null(), np.nan, 0)).unreadable)
    unreadable = NaValues.of(missing_codes(metadata, text.name)).from_series(unreadable).drop_nulls()
    estimates = counts.estimates()
    rows = estimates["rows"].filter(as_text(estimates["value"]).is_in(unreadable.implode())).sum()
    return unreadable_note(
        unreadable.sort(), "dates" if typed.dtype.is_temporal() else "numbers", round(rows)
    )
