"""Decides whether data are read into memory, streamed, or left on a cluster."""

import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.words import option
from oddsmith.columns.frames import is_dask, is_dask_frame
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import Table
from oddsmith.io.reading import checked_options, open_table

if TYPE_CHECKING:
    from oddsmith.dataset.dataset import Dataset

_SURELY_SMALL = 2**21
_OURS = ("stream", "scheduler")
# Named, not imported, so that a small job doesn't load the code for large ones.
_DATASET = "oddsmith.dataset.dataset"


class SourceOptions(ReadOptions, total=False):
    """The keywords of `read`, with whether to `stream` and the address of a Dask `scheduler`."""

    stream: bool | None
    scheduler: Any


def is_source(data: object) -> bool:
    """Whether `open_data` is the way to the rows: they aren't a plain frame in memory."""
    return isinstance(data, str | os.PathLike | pl.LazyFrame) or is_dask(data) or _is_open(data)


def _is_open(data: object) -> bool:
    return isinstance(data, Table) or type(data).__module__ == _DATASET


def with_labels(data: Any, labels: Any) -> tuple[Any, Any]:
    """Labels that come beside a Dask DataFrame become its column, so that Dask lines the two up."""
    if not (is_dask(labels) and is_dask_frame(data)):
        return data, labels
    name = str(labels.name or "y") if hasattr(labels, "index") else "y"
    while name in data.columns:
        name += "_"
    return data.assign(**{name: labels}), name


def open_data(
    data: Any,
    options: SourceOptions,
    wanted: Collection[str] | None = None,
    arrays: Mapping[str, Any] | None = None,
    *,
    raw: bool = False,
    once: bool = False,
) -> "Table | Dataset":
    """`arrays`, such as labels, come beside the data. `raw` is for scoring, and `once` for one pass."""
    if _is_open(data):
        return cast("Table | Dataset", data)
    if isinstance(data, np.ndarray) and not options:
        return open_table(data, {}, wanted, raw=raw)
    if isinstance(data, list | tuple) and data and _is_file(data[0]):
        raise DataError('The data are a list of files. Give their folder, or a pattern like "parts/*.csv".')
    reading = cast(ReadOptions, {name: value for name, value in options.items() if name not in _OURS})
    stream, scheduler = options.get("stream"), options.get("scheduler")
    if stream not in (None, True, False):
        raise DataError(f"stream is {stream!r:.60}. Give True, False, or None to go by the size.")
    if stream is False and scheduler is not None:
        raise DataError(f"A cluster always takes the rows in pieces. Leave out {option('stream', False)}.")
    if stream is False and is_dask_frame(data):
        return open_table(data, reading, wanted, raw=raw)
    if stream is False and is_dask(data):
        data = data.compute()
    if scheduler is None and _is_at_hand(data, stream):
        return open_table(data, reading, wanted, raw=raw)

    require_polars("Reading a table in pieces")
    from oddsmith.dataset import dataset, opening
    from oddsmith.dataset.purpose import Purpose

    purpose = Purpose(checked_options(reading), wanted, raw, once)
    found = opening.open_pieces(data, purpose, stream, scheduler, arrays or {})
    return found if isinstance(found, dataset.Dataset) else open_table(found, reading, wanted, raw=raw)


def open_whole(data: Any, options: ReadOptions, wanted: Collection[str] | None) -> Table:
    """In memory whatever its size, for work that can't be done in pieces."""
    checked_options(options)
    found = open_data(data, cast(SourceOptions, {**options, "stream": False}), wanted)
    assert isinstance(found, Table)
    return found


def _is_file(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def _is_at_hand(data: Any, stream: bool | None) -> bool:
    """Whether it is plain, without looking inside, that the data belong in memory."""
    if not isinstance(data, str | os.PathLike):
        return not (isinstance(data, pl.LazyFrame) or is_dask(data))
    if stream:
        return False
    path = os.path.expanduser(data)
    if os.path.isfile(path):
        return stream is False or os.path.getsize(path) < _SURELY_SMALL
    return data == "-" or (os.path.exists(path) and not os.path.isdir(path))
