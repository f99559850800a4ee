"""Converts one column of any library to a Polars series, without importing that library."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.cells import as_text
from oddsmith.columns.convert.arrow import (
    as_categories,
    categories_coding,
    plain_column,
)
from oddsmith.columns.convert.objects import from_objects
from oddsmith.columns.levels import value_name
from oddsmith.columns.metadata import Coding


def coding_of(values: Any) -> Coding:
    """What a pandas or Arrow column declares about its categories. Only the mark "ordered" ranks them."""
    dtype: Any = getattr(values, "dtype", None)
    if getattr(dtype, "name", None) == "category":
        return categories_coding(dtype.categories.to_list(), bool(dtype.ordered))
    return Coding()


def to_series(values: Any, name: str) -> pl.Series:
    """One column of any library, or a list. Mixed cells become text."""
    return as_text(typed_series(values, name))


def typed_series(values: Any, name: str) -> pl.Series:
    """`to_series`, but mixed cells keep their types, for `as_numbers` and the like to read."""
    if isinstance(values, pl.Series):
        return plain_column(values.alias(name))
    if is_pandas(values, "Series", "Index", "Categorical") or _is_pandas_array(values):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False), name)
    if isinstance(values, np.ndarray):
        if values.ndim and values.dtype.kind in "biufmMOSUT":
            return _from_numpy(values, name)
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return _from_arrow(values, name)
    elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return from_objects(list(values), name)
    elif hasattr(values, "__array__"):
        return typed_series(np.asarray(values), name)
    raise DataError(f"{name} is {values!r:.60}. Give a list, array or series with one value for each row.")


def _from_numpy(values: Any, name: str) -> pl.Series:
    kind = values.dtype.kind
    if kind in "mM":
        values = values.astype(f"{kind}8[us]")
    elif kind == "f" and values.itemsize > 8:
        values = values.astype(float)
    if np.ma.isMaskedArray(values) or kind in "OS":
        return from_objects(values.tolist(), name)
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_arrow(values: Any, name: str) -> pl.Series:
    series = plain_column(pl.Series(name, values))
    if getattr(getattr(values, "type", None), "ordered", False):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return as_categories(series, tuple(map(value_name, whole.dictionary.to_pylist())))
    return series


def stacked(blocks: Iterable[pl.Series]) -> pl.Series:
    """The blocks of a column, end to end, in a type that holds them all."""
    return pl.concat([block.to_frame() for block in blocks], how="vertical_relaxed").to_series()


def label_column(labels: Any, name: str) -> tuple[Any, Coding | None]:
    """Labels as a NumPy array of numbers or else a Series, and the coding of any declared categories."""
    if is_pandas(labels, "Series") and isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return labels.to_numpy(), None
    if (isinstance(labels, pl.DataFrame) or is_pandas(labels, "DataFrame")) and labels.shape[1] == 1:
        labels = labels[labels.columns[0]]
    series = to_series(labels, name)
    if isinstance(series.dtype, pl.Array) and series.dtype.size == 1:
        series = series.arr.first()
    if isinstance(series.dtype, pl.Enum):
        return series, coding_of(labels)
    if series.dtype in (pl.Int128, pl.UInt128):
        return series, None
    if (series.dtype.is_integer() or series.dtype == pl.Boolean) and not series.has_nulls():
        return series.to_numpy(), None
    if series.dtype.is_float():
        return series.to_numpy(), None
    return series, None


def is_dask_frame(data: object) -> bool:
    """Whether it is a Dask DataFrame."""
    return is_dask(data) and hasattr(data, "assign")


def is_dask(data: object) -> bool:
    """Whether it is any Dask collection."""
    return hasattr(type(data), "__dask_graph__")


def is_pandas(value: Any, *kinds: str) -> bool:
    """Whether it is of one of these pandas classes. It can't be unless pandas has been imported."""
    pandas = sys.modules.get("pandas")
    if pandas is None or type(value) is np.ndarray:
        return False
    return isinstance(value, tuple(getattr(pandas, kind) for kind in kinds))


def _is_pandas_array(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.api.extensions.ExtensionArray)


def _from_pandas(column: Any, name: str) -> pl.Series:
    """Polars' own conversion is slower to start, and forgets the categories' order."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return _from_numpy(column.to_numpy(), name)
    if dtype.name == "category":
        names = [value_name(value) for value in dtype.categories.to_list()]
        codes = pl.Series(column.cat.codes.to_numpy())
        levels = pl.Series(name, names, dtype=pl.Enum(list(dict.fromkeys(names))))
        return levels.gather(codes.set(codes < 0, None) if column.hasnans else codes)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(column.array.__arrow_array__(), name)
    if dtype.name.startswith("Sparse"):
        return _from_pandas(column.sparse.to_dense(), name)
    if dtype.kind == "M":
        return _from_pandas(column.dt.tz_convert(None), name)
    if dtype.name.startswith("period"):
        return _from_pandas(column.dt.to_timestamp(), name)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = pl.Series(name, column.to_numpy(dtype=dtype.numpy_dtype, na_value=0))
        return filled.scatter(np.flatnonzero(column.isna()), None)
    return from_objects(column.to_numpy(dtype=object, na_value=None).tolist(), name)
