"""Decides whether data are read into memory, streamed, or left on a cluster."""

import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.data.options import ReadOptions
from oddsmith.data.reading import checked_options
from oddsmith.data.table import Table, open_table

if TYPE_CHECKING:
    from oddsmith.engine.dataset import Dataset

_SURELY_SMALL = 2**21


class SourceOptions(ReadOptions, total=False):
    """The keywords of `read`, with whether to `stream` and the address of a Dask `scheduler`."""

    stream: bool | None
    scheduler: Any


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def open_data(
    data: Any,
    options: SourceOptions,
    wanted: Collection[str] | None = None,
    arrays: Mapping[str, Any] | None = None,
    *,
    raw: bool = False,
    once: bool = False,
) -> "Table | Dataset":
    """`arrays` are labels and the like that come beside the data. `raw` is for scoring, `once` for one pass."""
    reading = cast(ReadOptions, {name: value for name, value in options.items() if name not in _OURS})
    stream, scheduler = options.get("stream"), options.get("scheduler")
    if stream not in (None, True, False):
        raise DataError(f"stream is {stream!r:.60}. Give True, False, or None to go by the size.")
    if stream is False and scheduler is not None:
        raise DataError(f"A cluster always takes the rows in pieces. Leave out {option('stream', False)}.")
    if stream is False and is_dask(data):
        data = data.compute()
    if scheduler is None and _is_at_hand(data, stream):
        return open_table(data, reading, wanted, raw=raw)

    from oddsmith.engine import dataset, opening

    purpose = opening.Purpose(checked_options(reading), wanted, raw, once)
    found = opening.open_pieces(data, purpose, stream, scheduler, arrays or {})
    return found if isinstance(found, dataset.Dataset) else open_table(found, reading, wanted, raw=raw)


_OURS = ("stream", "scheduler")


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
