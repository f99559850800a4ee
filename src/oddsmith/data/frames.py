"""Other libraries' frames and columns as Polars', without importing those libraries."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.data.levels import value_name


def to_frame(source: Any) -> pl.DataFrame:
    """A frame of any library that Narwhals knows, a dict of columns, or a list of rows."""
    if isinstance(source, pl.DataFrame):
        return source
    if _is_pandas(source, "DataFrame"):
        return _assemble([to_series(column, str(name)) for name, column in source.items()])
    if isinstance(source, Mapping):
        check_aligned({f"column {name}": values for name, values in source.items()})
        return _assemble([to_series(_as_column(values), str(name)) for name, values in source.items()])
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return to_frame({name: [row.get(name) for row in source] for name in names})
    if isinstance(source, np.ndarray) and source.dtype.names:
        return to_frame({name: source[name] for name in source.dtype.names})
    if is_dask(source):
        return to_frame(source.compute())
    import narwhals

    frame = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return to_frame(frame.collect().to_native())
    if isinstance(frame, narwhals.DataFrame):
        return _with_declared_order(frame.to_polars(), source)
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
        return pl.DataFrame(source)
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


def own_categories(data: Any, name: str) -> dict[Any, Any]:
    """Polars' categories are text. These are a pandas column's numbers or booleans, by that text."""
    is_frame = _is_pandas(data, "DataFrame") or is_dask_frame(data)
    categories = getattr(data.dtypes.get(name), "categories", None) if is_frame else None
    if categories is None or categories.dtype.kind not in "biuf":
        return {}
    return {value_name(value): value for value in categories.to_list()}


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


def _assemble(columns: list[pl.Series]) -> pl.DataFrame:
    seen: set[str] = set()
    for column in columns:
        if column.name in seen:
            raise DataError(f'Two columns are named "{column.name}". Rename one.')
        if len(column) != len(columns[0]):
            raise DataError(
                f"{column.name} has {len(column):,} values, but {columns[0].name} has {len(columns[0]):,}. "
                "Give every column one value for each row."
            )
        seen.add(column.name)
    return pl.DataFrame({column.name: column for column in columns})


def _with_declared_order(frame: pl.DataFrame, source: Any) -> pl.DataFrame:
    """Polars takes an Arrow dictionary for an unordered category, even if it is marked as ordered."""
    fields = source.schema if type(source).__module__.startswith("pyarrow") else ()
    ordered = [field.name for field in fields if getattr(field.type, "ordered", False)]
    return frame.with_columns(to_series(source[name], name) for name in ordered) if ordered else frame


def to_series(values: Any, name: str) -> pl.Series:
    """One column of any library, or a list."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if _is_pandas(values, "Series", "Index", "Categorical") or _is_pandas_array(values):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False), name)
    if isinstance(values, np.ndarray):
        if np.ma.isMaskedArray(values) or values.dtype.kind in "OS":
            return _from_objects(values.tolist(), name)
        if values.dtype.kind == "M":
            values = values.astype("datetime64[us]")
        if values.dtype.kind in "biufMUT" and values.ndim:
            return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        series = pl.Series(name, values)
        if getattr(getattr(values, "type", None), "ordered", False):
            whole = values.combine_chunks() if hasattr(values, "chunks") else values
            return series.cast(pl.String).cast(pl.Enum(map(value_name, whole.dictionary.to_pylist())))
        return series
    elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return _from_objects(list(values), name)
    elif hasattr(values, "__array__"):
        return to_series(np.asarray(values), name)
    raise DataError(f"{name} is {values!r:.60}. Give a list, array or series with one value for each row.")


def stacked(pieces: Iterable[pl.Series]) -> pl.Series:
    """The pieces of a column, end to end, in a type that holds them all."""
    return pl.concat([piece.to_frame() for piece in pieces], how="vertical_relaxed").to_series()


def label_column(labels: Any, name: str) -> tuple[Any, dict[str, Any] | None]:
    """Labels as a NumPy array of numbers or else a Series, and any declared categories in their own type."""
    if _is_pandas(labels, "Series") and isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return labels.to_numpy(), None
    if (isinstance(labels, pl.DataFrame) or _is_pandas(labels, "DataFrame")) and labels.shape[1] == 1:
        labels = labels[labels.columns[0]]
    series = to_series(labels, name)
    if isinstance(series.dtype, pl.Array) and series.dtype.size == 1:
        series = series.arr.first()
    if isinstance(series.dtype, pl.Enum):
        own = getattr(getattr(labels, "dtype", None), "categories", series.dtype.categories).to_list()
        return series, {value_name(value): value for value in own}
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
    """Polars' own conversion needs pyarrow for anything but numbers, and forgets the categories' order."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufM":
        return to_series(column.to_numpy(), name)
    if dtype.name == "category":
        names = [value_name(value) for value in dtype.categories.to_list()]
        codes = pl.Series(column.cat.codes.to_numpy())
        levels = pl.Series(name, names, dtype=pl.Enum(list(dict.fromkeys(names))))
        return levels.gather(codes.set(codes < 0, None) if column.hasnans else codes)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    if dtype.kind == "M":
        return to_series(column.dt.tz_convert(None).to_numpy(), name)
    if dtype.kind == "m":
        return pl.Series(name, column.to_numpy().astype("timedelta64[us]"))
    if dtype.name.startswith("period"):
        return to_series(column.dt.to_timestamp(), name)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = pl.Series(name, column.to_numpy(dtype=dtype.numpy_dtype, na_value=0))
        return filled.scatter(np.flatnonzero(column.isna()), None)
    return _from_objects(column.to_numpy(dtype=object, na_value=None).tolist(), name)


def _from_objects(values: list[Any], name: str) -> pl.Series:
    """Python objects of one kind keep it. A mixture becomes text, which is then read as a file's would be."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, values, dtype=pl.String)
    if not kinds <= {int, bool} or len(kinds) > 1:
        values = [_plain(value) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {int, float, bool} and len(kinds) > 1:
            return pl.Series(name, [None if value is None else float(value) for value in values])
        if len(kinds) == 1:
            series = pl.Series(name, values, strict=kinds != {list})
            if series.dtype != pl.Object:
                return series
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series(name, [None if value is None else value_name(value) for value in values], pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, tuple):
        return list(value)
    is_nan = isinstance(value, float) and value != value
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value
