"""Infers the type of each column of a table: numbers, times, true or false, levels or a group."""

from collections.abc import Collection, Mapping
from functools import partial

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads
from oddsmith.columns.cells import MIXED, as_names, as_text
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import as_group
from oddsmith.columns.infer.identifiers import names_postal_code
from oddsmith.columns.infer.text import TypedColumn, as_levels, infer_text
from oddsmith.columns.metadata import Coding, ColumnFormat, Unusable
from oddsmith.columns.missing import NaValues, missing_codes
from oddsmith.columns.names import find_column
from oddsmith.columns.notes import ColumnLeftOut, DurationInDays, PostalCodeLevels
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.sentinels import labelled_non_answers
from oddsmith.columns.spellings import level_key
from oddsmith.columns.value_labels import (
    are_categories,
    holds_codes,
    labelled,
    level_names,
    occurring_codes,
    without_strays,
)

# The types that a model can use as they are.
READY_TYPES = frozenset(
    {pl.Float64, pl.Float32, pl.Boolean, pl.Date, pl.Datetime, pl.Enum, pl.Array}
    | {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)
_ROWS_WORTH_THREADS = 20_000


def infer_types(table: FrameTable, wanted: Collection[str] | None, typed_source: bool) -> FrameTable:
    """Type the `wanted` columns (None for all). `typed_source` says that text didn't have to be text.

    A wanted column that no model could use is an error. With None it is set aside, as it may never be used.
    """
    keys = None if wanted is None else {level_key(name) for name in wanted}
    columns = {series.name: series for series in table.frame.get_columns()}
    unready = [
        series
        for name, series in columns.items()
        if not is_ready(series, table) and (keys is None or level_key(name) in keys)
    ]
    if not unready:
        return table
    work = partial(infer_column, table, typed_source)
    inferred = in_threads(work, unready) if table.height > _ROWS_WORTH_THREADS else map(work, unready)
    results = {series.name: result for series, result in zip(unready, inferred, strict=True)}
    for name, result in results.items():
        if isinstance(result, TypedColumn):
            columns[name] = result.series.alias(name)
        elif wanted is None:
            del columns[name]
        else:
            raise DataError(result.message)
    return with_inferred(table.with_frame(pl.DataFrame(columns)), results)


def with_inferred(table: FrameTable, results: Mapping[str, TypedColumn | Unusable]) -> FrameTable:
    """The table with what was inferred of its columns in its metadata."""
    typed = {name: each for name, each in results.items() if isinstance(each, TypedColumn)}
    unusable = {name: each for name, each in results.items() if isinstance(each, Unusable)}
    notes = list(table.metadata.notes)
    for name, result in results.items():
        if isinstance(result, TypedColumn):
            notes += result.notes
        elif result.kind != "ambiguous":  # That cause quotes a cell, so it is only ever an error.
            notes.append(ColumnLeftOut(kind=result.kind, columns=(name,), cause=result.cause))
    return table.with_metadata(
        notes=tuple(notes),
        formats={name: each.format for name, each in typed.items() if each.format != ColumnFormat()},
        level_codes={name: each.level_codes for name, each in typed.items() if each.level_codes},
        non_answers={name: each.non_answers for name, each in typed.items() if each.non_answers},
        unusable=unusable,
    )


def check_na_columns(table: FrameTable) -> None:
    """Refuse the option `na` if it names a column that the table lacks."""
    if isinstance(table.metadata.options.na, Mapping):
        for name in table.metadata.options.na:
            find_column(table.frame.columns, name, "na")


def is_ready(series: pl.Series, table: FrameTable) -> bool:
    """Whether a column can be used as it was found."""
    if type(series.dtype) not in READY_TYPES or is_empty(series) or series.name in table.metadata.codings:
        return False
    return not table.metadata.options.na_of(series.name) and not names_postal_code(series.name)


def is_empty(series: pl.Series) -> bool:
    """Whether every value is null or NaN."""
    if series.has_nulls():
        return series.null_count() == len(series)
    return series.dtype.is_float() and len(series) > 0 and series[0] != series[0] and series.is_nan().all()


def infer_column(table: FrameTable, typed_source: bool, series: pl.Series) -> TypedColumn | Unusable:
    """The column in its type, or why no model could use it."""
    name = series.name
    na = missing_codes(table.metadata, name)
    na_values = NaValues.of(na)
    result = _by_type(na_values.from_series(series), table, typed_source)
    if isinstance(result, Unusable):
        return result
    # Text can spell a code in other ways, such as 999,0 or $999.
    typed = result.series if series.dtype == result.series.dtype else na_values.from_series(result.series)
    if is_empty(typed):
        # The source may know why, as a sheet does whose formulas were never calculated.
        empty = Unusable("empty_column", f"{name} is empty", "Leave it out, or fill it in.")
        return table.metadata.unusable.get(name, empty)
    return replace(result, series=typed, format=replace(result.format, na=(*na, *result.format.na)))


def _by_type(series: pl.Series, table: FrameTable, typed_source: bool) -> TypedColumn | Unusable:
    """Type a column by what its source holds: codes, text, numbers, durations or lists."""
    name = series.name
    dtype = series.dtype
    if is_empty(series):
        return TypedColumn(series)
    if holds_codes(series, table.metadata.codings.get(name)):
        return _from_codes(series, table.metadata.codings[name])
    if names_postal_code(name) and (postal := _postal_codes(series)) is not None:
        return postal
    if type(dtype) in READY_TYPES:
        return TypedColumn(series)
    if dtype in (pl.String, MIXED):
        return infer_text(series, table, typed_source)
    if dtype == pl.Categorical:
        return as_levels(series, few=True)
    if dtype.is_numeric() or dtype == pl.Duration:
        notes = (DurationInDays(columns=(name,)),) if dtype == pl.Duration else ()
        return TypedColumn(pl.Series(as_numbers(series).values, nan_to_null=True), notes)
    if dtype == pl.Time:
        return TypedColumn(series.cast(pl.String))
    if dtype == pl.List and (group := as_group(series)) is not None:
        return TypedColumn(group)
    holds = "lists of different lengths or of text" if dtype == pl.List else f"{dtype} values"
    return Unusable("unusable_column", f"{name} holds {holds}", "Leave it out, or convert it.")


def _from_codes(series: pl.Series, coding: Coding) -> TypedColumn | Unusable:
    """A column with value labels, as levels if it is categories and otherwise as its numbers."""
    if coding.conflict is not None:
        return Unusable("ambiguous", coding.conflict, "Code the files alike, or leave the column out.")
    codes = occurring_codes(series)
    if not (are_categories(codes, coding) or are_categories(without_strays(series, codes, coding), coding)):
        return TypedColumn(series, non_answers=labelled_non_answers(codes, coding.labels))
    level_codes = dict(zip(level_names(codes, coding), codes, strict=True))
    return TypedColumn(labelled(series, coding, codes), level_codes=level_codes)


def _postal_codes(series: pl.Series) -> TypedColumn | None:
    """A postal code's digits are a name, and its size means nothing."""
    if not (series.dtype.is_numeric() or series.dtype in (pl.String, MIXED)):
        return None
    numbers = as_text(series).cast(pl.Float64, strict=False)
    if not (numbers >= 100).any() or (numbers.drop_nans() % 1 != 0).any():
        return None
    levels = as_levels(as_names(series), few=True)
    return replace(levels, notes=(*levels.notes, PostalCodeLevels(columns=(series.name,))))
