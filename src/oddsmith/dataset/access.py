"""Opens any data as a Dataset, and decides whether they are held in memory, streamed, or on a cluster."""

import os
from collections.abc import Collection, Mapping
from typing import Any, cast

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.words import option
from oddsmith.columns.convert.pandas_index import index_of
from oddsmith.columns.convert.series import is_dask, is_dask_frame
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, MemoryDataset
from oddsmith.io.reading import checked_options, open_table

_SURELY_SMALL_BYTES = 2**21
_SOURCE_KEYWORDS = ("stream", "scheduler")


class SourceOptions(ReadOptions, total=False):
    """The keywords of `read`, with whether to `stream` and the address of a Dask `scheduler`."""

    stream: bool | None
    scheduler: Any


def open_dataset(
    data: Any,
    options: SourceOptions,
    wanted: Collection[str] | None = None,
    arrays: Mapping[str, Any] | None = None,
    *,
    raw: bool = False,
    once: bool = False,
) -> Dataset:
    """The data as a Dataset that has at least the `wanted` columns, or all.

    Args:
        arrays: By role, what comes beside the data with a value for each row, such as the labels.
        raw: For scoring, where the model and not the table says how values are read.
        once: Whether there will be just one pass.
    """
    arrays = arrays or {}
    opened = _open(data, options, wanted, arrays, raw, once)
    if isinstance(opened, Dataset):
        return opened
    return MemoryDataset.of(opened, arrays, index_of(data, *arrays.values()))


def open_whole(data: Any, options: ReadOptions, wanted: Collection[str] | None) -> Table:
    """The data in memory whatever their size, for work that can't be done a partition at a time."""
    checked_options(options)
    return open_dataset(data, cast(SourceOptions, {**options, "stream": False}), wanted).collect()


def is_source(data: object) -> bool:
    """Whether `open_dataset` is the way to the rows: they aren't a plain frame in memory."""
    return isinstance(data, str | os.PathLike | pl.LazyFrame | Table | Dataset) or is_dask(data)


def with_labels(data: Any, labels: Any) -> tuple[Any, Any]:
    """The data and the labels. Beside a Dask DataFrame they become a column, so that Dask lines them up."""
    if not (is_dask(labels) and is_dask_frame(data)):
        return data, labels
    name = str(labels.name or "y") if hasattr(labels, "index") else "y"
    while name in data.columns:
        name += "_"
    return data.assign(**{name: labels}), name


def _open(
    data: Any,
    options: SourceOptions,
    wanted: Collection[str] | None,
    arrays: Mapping[str, Any],
    raw: bool,
    once: bool,
) -> Table | Dataset:
    if isinstance(data, Dataset):
        return data.head if data.in_memory else data  # Each use of a table starts with an empty cache.
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray) and not options:
        return open_table(data, {}, wanted, raw=raw)
    if isinstance(data, list | tuple) and data and _is_file(data[0]):
        raise DataError('The data are a list of files. Give their folder, or a pattern like "parts/*.csv".')
    reading = cast(
        ReadOptions, {name: value for name, value in options.items() if name not in _SOURCE_KEYWORDS}
    )
    stream = options.get("stream")
    scheduler = options.get("scheduler")
    if stream not in (None, True, False):
        raise DataError(f"stream is {stream!r:.60}. Give True, False, or None to go by the size.")
    if stream is False and scheduler is not None:
        raise DataError(f"A cluster always takes the rows in pieces. Leave out {option('stream', False)}.")
    if stream is False and is_dask_frame(data):
        return open_table(data, reading, wanted, raw=raw)
    if stream is False and is_dask(data):
        data = data.compute()
    if scheduler is None and _belongs_in_memory(data, stream):
        return open_table(data, reading, wanted, raw=raw)

    require_polars("Reading a table in pieces")
    # Imported here, so that a small job doesn't load the code for large ones.
    from oddsmith.dataset.opening import open_partitioned
    from oddsmith.dataset.schema import ReadRequest

    request = ReadRequest(checked_options(reading), wanted, raw, once)
    found = open_partitioned(data, request, stream, scheduler, arrays)
    return found if isinstance(found, Dataset) else open_table(found, reading, wanted, raw=raw)


def _is_file(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def _belongs_in_memory(data: Any, stream: bool | None) -> bool:
    """Whether that is plain without looking inside the data."""
    if not isinstance(data, str | os.PathLike):
        return not (isinstance(data, pl.LazyFrame) or is_dask(data))
    if stream:
        return False
    path = os.path.expanduser(data)
    if os.path.isfile(path):
        return stream is False or os.path.getsize(path) < _SURELY_SMALL_BYTES
    return data == "-" or (os.path.exists(path) and not os.path.isdir(path))
