"""Other libraries' frames and columns as Polars', without importing those libraries."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.convert.arrow import (
    StoredTypes,
    arrow_table,
    check_distinct,
    plain_columns,
)
from oddsmith.columns.convert.pandas_index import check_aligned
from oddsmith.columns.convert.series import coding_of, is_dask, is_dask_frame, is_pandas, typed_series
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.metadata import Coding, Metadata


def load_frame(source: Any) -> FrameTable:
    """A frame of any library that Narwhals knows, a dict of columns, or a list of rows, with its codings."""
    if isinstance(source, pl.DataFrame):
        return FrameTable(plain_columns(source))
    if is_pandas(source, "DataFrame"):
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
    return table.with_frame(frame).with_metadata(codings=codings)


def unknown_categories(frame: Any) -> list[str]:
    """The categorical columns of a Dask frame whose categories are known only to each partition."""
    dtypes = frame.dtypes.items()
    return [str(name) for name, dtype in dtypes if dtype.name == "category" and not frame[name].cat.known]


def _computed(source: Any) -> FrameTable:
    """A Dask collection, computed whole."""
    if is_dask_frame(source):
        return load_partition(source.compute(), unknown_categories(source))
    return load_frame(source.compute())


def _through_narwhals(source: Any) -> FrameTable:
    """A frame of any other library, such as DuckDB."""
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
    return FrameTable(pl.DataFrame(columns), Metadata(codings=codings))
