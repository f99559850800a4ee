"""Columns and arguments on their way in, and tables on their way out."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError, LimitError
from oddsmith.data.frames import to_series
from oddsmith.data.levels import is_text, to_levels


def frame(columns: Mapping[str, Numbers | pl.Series]) -> pl.DataFrame:
    """A table in which whatever is undefined is null."""
    series = [
        column.alias(name) if isinstance(column, pl.Series) else pl.Series(name, column, nan_to_null=True)
        for name, column in columns.items()
    ]
    return pl.DataFrame(series)


def as_numbers_array(values: Any, name: str) -> Numbers:
    """One number for each row, in the precision given, with NaN for missing."""
    if getattr(values, "ndim", 1) == 2 or isinstance(values, pl.DataFrame):
        if values.shape[1] != 1:
            raise DataError(
                f"{name} has the shape {values.shape}. Give one column, such as the event's: [:, 1]"
            )
        values = np.asarray(values)[:, 0]
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    series = to_series(values, name)
    if is_text(series):
        return _numbers_in_text(series)
    if not (series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null)):
        raise DataError(f"{name} holds values of type {series.dtype}. Give one number for each row.")
    return (series if series.dtype.is_float() else series.cast(pl.Float64)).to_numpy()


def _numbers_in_text(series: pl.Series) -> Floats:
    from oddsmith.data.numbers import as_numbers

    parsed = as_numbers(series)
    if parsed.unreadable.any():
        row = int(parsed.unreadable.argmax())
        raise DataError(f"{series.name} holds {series[row]!r:.60} in row {row:,}. Give a number there.")
    return parsed.values


def as_floats(values: Any, name: str) -> Floats:
    return as_numbers_array(values, name).astype(np.float64, copy=False)


def group_codes(series: pl.Series) -> tuple[Integers, pl.Series]:
    """Codes from 0, and the value of each in the column's own type. Missing values are a last group, null."""
    levels = to_levels(series)
    missing = levels.codes < 0
    codes = np.where(missing, len(levels.names), levels.codes).astype(np.intp)
    if is_text(series):
        values = pl.Series(series.name, levels.names, dtype=pl.String)
    else:
        examples = np.zeros(len(levels.names) + 1, dtype=np.intp)
        examples[codes] = np.arange(len(codes))
        values = series.gather(examples[:-1])
    return codes, values.extend_constant(None, int(missing.any()))


def flattened(items: Iterable[Any]) -> list[Any]:
    """Arguments given one by one or in a list, array or series."""
    found: list[Any] = []
    for item in items:
        if isinstance(item, np.ndarray):
            item = item.ravel()
        found.extend(item if isinstance(item, Iterable) and not isinstance(item, str | bytes) else [item])
    return found


def whole_number(value: object, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} is {value!r:.60}. Give a whole number from {least}.")
    if int(value) > most:
        raise LimitError(f"{name} is {int(value):,}, and the most is {most:,}. Give a smaller number.")
    return int(value)
