"""Other libraries' frames and columns as Polars', without importing those libraries."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.arrow_types import (
    StoredTypes,
    arrow_table,
    as_categories,
    categories_coding,
    check_distinct,
    plain_column,
    plain_columns,
)
from oddsmith.columns.cells import as_text
from oddsmith.columns.levels import value_name
from oddsmith.columns.metadata import Coding
from oddsmith.columns.objects import from_objects
from oddsmith.columns.table import FrameTable


def load_frame(source: Any) -> FrameTable:
    """A frame of any library that Narwhals knows, a dict of columns, or a list of rows, with its codings."""
    if isinstance(source, pl.DataFrame):
        return FrameTable(plain_columns(source))
    if _is_pandas(source, "DataFrame"):
        return _assemble(list(source.items()))
    if isinstance(source, Mapping):
        check_aligned({f"column {name}": values for name, values in source.items()})
        return _assemble([(name, _as_column(values)) for name, values in source.items()])
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _assemble([(name, [row.get(name) for row in source]) for name in names])
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _assemble([(name, source[name]) for name in source.dtype.names])
    if is_dask(source):
        return _computed(source)
    if type(source).__module__.startswith("pyarrow") and hasattr(source, "schema"):
        if hasattr(source, "read_all"):
            return arrow_table(source.read_all())
        if hasattr(source, "column_names"):
            return arrow_table(source)
    return _through_narwhals(source)


def load_partition(partition: Any, unknown: Collection[str]) -> FrameTable:
    """One partition of a Dask frame. The categories of the `unknown` columns differ between partitions.

    They stay categories but declare no order, unless they are marked as ordered, as when read from Parquet.
    """
    table = load_frame(partition)
    frame = table.frame
    codings = dict(table.metadata.codings)
    for name, column in partition.items():
        if str(name) not in unknown or column.dtype.name != "category":
            continue
        kind = column.dtype.categories.dtype.kind
        if kind in "biuf":
            frame = frame.with_columns(typed_series(column.astype(object), str(name)))
            codings[str(name)] = Coding(measure=None if kind == "b" else "category")
        elif not column.dtype.ordered:
            frame = frame.with_columns(frame[str(name)].cast(pl.String).cast(pl.Categorical))
    return replace(table, frame=frame, codings=codings)


def unknown_categories(frame: Any) -> list[str]:
    """The categorical columns of a Dask frame whose categories are known only to each partition."""
    dtypes = frame.dtypes.items()
    return [str(name) for name, dtype in dtypes if dtype.name == "category" and not frame[name].cat.known]


def _computed(source: Any) -> FrameTable:
    if is_dask_frame(source):
        return load_partition(source.compute(), unknown_categories(source))
    return load_frame(source.compute())


def _through_narwhals(source: Any) -> FrameTable:
    import narwhals

    frame = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        schema = frame.collect_schema().items()
        enums = {name: tuple(dtype.categories) for name, dtype in schema if isinstance(dtype, narwhals.Enum)}
        # DuckDB makes an ENUM of any pandas category, so one in alphabetical order may rank nothing.
        codings = {name: Coding(is_ranked=list(each) != sorted(each)) for name, each in enums.items()}
        return StoredTypes(enums, codings).table(load_frame(frame.collect().to_native()).frame)
    if isinstance(frame, narwhals.DataFrame):
        return load_frame(frame.to_polars())
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
        return load_frame(pl.DataFrame(source))
    raise DataError(
        f"A {type(source).__name__} isn't a table. Give a file's path, a pandas, Polars or Arrow frame, "
        "a dict of columns or a list of rows as dicts."
    )


def with_index(data: Any, wanted: Collection[str] | None = None) -> Any:
    """A pandas frame with the named levels of its index, or just those `wanted`, as columns."""
    if is_dask_frame(data):
        name = data.index.name
        return data.reset_index() if name in (wanted or ()) and name not in data.columns else data
    if not _is_pandas(data, "DataFrame"):
        return data
    named = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
    levels = [name for name in named if wanted is None or name in wanted]
    return data.reset_index(levels) if levels else data


def check_aligned(given: Mapping[str, Any]) -> None:
    """Rows are paired by position. pandas pairs them by index, so where the two differ, neither is safe."""
    indexed = [(role, each) for role, each in given.items() if _is_pandas(each, "DataFrame", "Series")]
    for (role, each), (other_role, other) in combinations(indexed, 2):
        check_index(each.index, role, other, other_role)


def index_of(*given: Any) -> Any:
    """The first pandas index among these, if there is one."""
    return next((each.index for each in given if _is_pandas(each, "DataFrame", "Series")), None)


def check_index(index: Any, role: str, given: Any, given_role: str) -> None:
    """An index of another type, or one that was reset, says nothing against pairing by position."""
    other = index_of(given)
    if index is None or other is None or len(index) != len(other) or index.nlevels != other.nlevels:
        return
    if index.equals(other):
        return
    if other.isin(index).all() and index.isin(other).all():
        found = "the same pandas index in different orders"
    elif index.dtype == other.dtype and not any(
        np.array_equal(each, np.arange(len(each))) for each in (index, other)
    ):
        found = "different pandas indexes, so they seem to be other rows"
    else:
        return
    raise DataError(
        f"The {role} and the {given_role} have {found}. To pair rows by index, reindex one like the other; "
        f"to pair them by position, give the {given_role} as .to_numpy()."
    )


def _as_column(values: Any) -> Any:
    """A dict of single values is one row."""
    return [values] if isinstance(values, str) or not hasattr(values, "__len__") else values


def _assemble(given: list[tuple[Any, Any]]) -> FrameTable:
    """A table from pairs of a name and its values."""
    check_distinct([str(name) for name, _ in given])
    columns: dict[str, pl.Series] = {}
    codings = {}
    for name, values in given:
        column = typed_series(values, str(name))
        first = next(iter(columns.values()), column)
        if len(column) != len(first):
            raise DataError(
                f"{column.name} has {counted(len(column), 'value')}, but {first.name} has {len(first):,}. "
                "Give every column one value for each row."
            )
        columns[column.name] = column
        if isinstance(column.dtype, pl.Enum):
            codings[column.name] = coding_of(values)
    return FrameTable(pl.DataFrame(columns), codings=codings)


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
    if _is_pandas(values, "Series", "Index", "Categorical") or _is_pandas_array(values):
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


def stacked(pieces: Iterable[pl.Series]) -> pl.Series:
    """The pieces of a column, end to end, in a type that holds them all."""
    return pl.concat([piece.to_frame() for piece in pieces], how="vertical_relaxed").to_series()


def label_column(labels: Any, name: str) -> tuple[Any, Coding | None]:
    """Labels as a NumPy array of numbers or else a Series, and the coding of any declared categories."""
    if _is_pandas(labels, "Series") and isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return labels.to_numpy(), None
    if (isinstance(labels, pl.DataFrame) or _is_pandas(labels, "DataFrame")) and labels.shape[1] == 1:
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
    return (series.to_numpy() if series.dtype.is_float() else series), None


def is_dask_frame(data: object) -> bool:
    return is_dask(data) and hasattr(data, "assign")


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _is_pandas(value: Any, *kinds: str) -> bool:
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
