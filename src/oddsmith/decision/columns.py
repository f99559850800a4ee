"""Columns on their way in: one number, or one group, for each row."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.columns.convert.series import to_series
from oddsmith.columns.levels import is_text, to_levels
from oddsmith.columns.numbers import as_numbers


def name_of(values: Any, role: str) -> str:
    """What messages call a column: a series' own name, or else its role."""
    name = getattr(values, "name", None)
    return name if name and isinstance(name, str) else role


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
    if not series.dtype.is_float():
        series = series.cast(pl.Float64)
    return series.to_numpy()


def _numbers_in_text(series: pl.Series) -> Floats:
    parsed = as_numbers(series)
    if parsed.unreadable.any():
        row = int(parsed.unreadable.argmax())
        raise DataError(f"{series.name} holds {series[row]!r:.60} in row {row:,}. Give a number there.")
    return parsed.values


def as_floats(values: Any, name: str) -> Floats:
    """`as_numbers_array` in double precision."""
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
