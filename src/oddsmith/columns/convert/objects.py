"""A list of Python objects as a typed column: a sheet's cells, JSON values or a pandas object column."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from oddsmith.columns.cells import mixed
from oddsmith.columns.levels import value_name

_DAY = dt.timedelta(days=1)
_LARGEST_EXACT = 2**53
_PLAIN = {str, bool, int, dt.date, dt.time, dt.timedelta}


def from_objects(values: list[Any], name: str) -> pl.Series:
    """A column from objects. In a mixture each cell keeps its own type, so that only text is ever parsed."""
    kinds = _kinds(values)
    if kinds == {float}:
        return pl.Series(name, np.array(values, dtype=float), nan_to_null=True)
    if not kinds <= _PLAIN:
        values = [value if type(value) in _PLAIN else _plain(value) for value in values]
        kinds = _kinds(values)
    if kinds <= {str}:
        return pl.Series(name, values, pl.String)
    try:
        column = _of_one_kind(values, kinds, name)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        column = None
    return _cell_by_cell(values, name) if column is None else column


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _plain(value: Any) -> Any:
    """The built-in value that an object stands for, with None for every spelling of missing."""
    if isinstance(value, float):
        return None if value != value else float(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, dt.datetime):
        return _in_utc(value)
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, Real | Decimal):
        return _plain(float(value))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, tuple):
        return list(value)
    if type(value).__name__ == "Period":
        return _in_utc(value.start_time)
    return value


def _in_utc(moment: dt.datetime) -> dt.datetime:
    """Without its zone. A moment that has none is taken as it is, as in text."""
    if type(moment) is dt.datetime and moment.tzinfo is None:
        return moment
    local = dt.datetime.combine(moment.date(), moment.time())
    # The first and last years are placeholders, which an offset could take off the calendar.
    if local.year in (dt.MINYEAR, dt.MAXYEAR):
        return local
    return local - (moment.utcoffset() or dt.timedelta())


def _of_one_kind(values: list[Any], kinds: set[type], name: str) -> pl.Series | None:
    """A column of one type, if the objects' `kinds` share one."""
    if kinds == {dict}:
        keys = dict.fromkeys(key for value in values if value for key in value)
        fields = [from_objects([(value or {}).get(key) for value in values], str(key)) for key in keys]
        return pl.DataFrame(fields).to_struct(name) if fields else pl.Series(name, [None] * len(values))
    if kinds == {dt.date, dt.datetime}:
        return pl.Series(name, list(map(_as_moment, values)), pl.Datetime("us"))
    if len(kinds) > 1 and kinds <= {int, float, bool}:
        return pl.Series(name, [None if value is None else float(value) for value in values])
    if len(kinds) > 1:
        return None
    column = pl.Series(name, values, strict=kinds != {list})
    return None if column.dtype == pl.Object else column


def _cell_by_cell(values: list[Any], name: str) -> pl.Series:
    """A mixed column, or text if no cell is a number or a date."""
    numbers = pl.Series(list(map(_as_number, values)), dtype=pl.Float64)
    moments = pl.Series(list(map(_as_moment, values)), dtype=pl.Datetime("us"))
    texts = pl.Series(name, [None if value is None else value_name(value) for value in values], pl.String)
    if not numbers.count() and not moments.count():
        return texts
    return mixed(name, numbers=numbers, times=moments, texts=texts)


def _as_number(value: Any) -> float | None:
    """Durations count in days. Longer whole numbers than a float can hold are codes, and stay text."""
    if type(value) is float:
        return value
    if type(value) is int and abs(value) <= _LARGEST_EXACT:
        return float(value)
    return value / _DAY if type(value) is dt.timedelta else None


def _as_moment(value: Any) -> dt.datetime | None:
    if type(value) is dt.date:
        return dt.datetime.combine(value, dt.time())
    return value if type(value) is dt.datetime else None
