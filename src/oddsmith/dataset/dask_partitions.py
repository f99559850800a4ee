"""A Dask collection's partitions or blocks, as tasks that give pieces."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError, import_extra
from oddsmith.base.words import counted
from oddsmith.columns.frames import is_dask, load_partition, unknown_categories
from oddsmith.columns.matrices import as_matrix
from oddsmith.columns.table import Table
from oddsmith.dataset.dask_executor import tasks_of
from oddsmith.dataset.file_partitions import naming_damage
from oddsmith.io.partitions import Columns, Held
from oddsmith.io.reading import unnested


class FramePieces:
    """A Dask DataFrame's partitions. Only the columns that are asked for are computed."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.sources = _parquet_paths(frame)
        self._cache: dict[tuple[Any, ...], list[Any]] = {}
        self._unknown = unknown_categories(frame)

    def __call__(self, columns: Columns) -> list[Any]:
        wanted = None if columns is None else {*columns, *(name.partition(".")[0] for name in columns)}
        every = list(self._frame.columns)
        names = tuple(name for name in every if wanted is None or str(name) in wanted) or (every[0],)
        if names not in self._cache:
            frame = self._frame if len(names) == len(every) else self._frame[list(names)]
            with naming_damage(self.sources):
                partitions = frame.to_delayed()
            self._cache[names] = tasks_of(partial(_frame_piece, self._unknown), list(enumerate(partitions)))
        return self._cache[names]


def _parquet_paths(frame: Any) -> list[str]:
    """The local files, folders and patterns that the frame reads."""
    given = [step.operand("path") for step in frame.expr.walk() if "ReadParquet" in type(step).__name__]
    paths = (str(path) for each in given for path in (each if isinstance(each, list | tuple) else [each]))
    return [path for path in paths if "://" not in path]


def _frame_piece(unknown: list[str], number: int, partition: Any) -> Held:
    table = load_partition(partition, unknown)
    return Held(f"partition {number}", Table(replace(table, frame=unnested(table.frame))))


def array_pieces(matrix: Any, arrays: Mapping[str, Any]) -> list[Any]:
    """A Dask array's blocks of whole rows, each with its stretch of the labels and other `arrays`."""
    whole_rows = matrix.rechunk(dict.fromkeys(range(1, matrix.ndim), -1))
    beside = [_blocks_like(matrix, values, role) for role, values in arrays.items()]
    calls = list(zip(range(matrix.numblocks[0]), whole_rows.to_delayed().ravel(), *beside, strict=True))
    return tasks_of(partial(_array_piece, list(arrays)), calls)


def _blocks_like(matrix: Any, values: Any, role: str) -> Any:
    rows = matrix.chunks[0]
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    if not is_dask(values):
        values = import_extra("dask.array", "dask").from_array(np.asarray(values), chunks=-1, name=False)
    if math.isnan(values.shape[0]) and values.numblocks[0] == len(rows):
        return values.to_delayed().ravel()  # Each block's length is checked when it is read.
    if math.isnan(matrix.shape[0]) or math.isnan(values.shape[0]):
        rows, values = matrix.copy().compute_chunk_sizes().chunks[0], values.copy().compute_chunk_sizes()
    if values.shape[0] != sum(rows):
        raise DataError(
            f"The data have {counted(sum(rows), 'row')}, but there are {values.shape[0]:,} values for the "
            f"{role}. Give one for each row."
        )
    return values.rechunk((rows, *values.shape[1:])).to_delayed().ravel()


def _array_piece(roles: list[str], number: int, block: Any, *arrays: Any) -> Held:
    return Held(f"block {number}", Table(matrix=as_matrix(block)), dict(zip(roles, arrays, strict=True)))
