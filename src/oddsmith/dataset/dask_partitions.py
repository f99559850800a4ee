"""The partitions of a Dask DataFrame, or the blocks of a Dask array, as tasks that give our partitions."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError, import_extra
from oddsmith.base.words import counted
from oddsmith.columns.convert.frames import load_partition, unknown_categories
from oddsmith.columns.convert.series import is_dask
from oddsmith.columns.matrices import as_matrix
from oddsmith.columns.matrix_table import MatrixTable
from oddsmith.dataset.dask_executor import naming_damaged_files, tasks_of
from oddsmith.io.partitions import Columns, MemoryPartition
from oddsmith.io.reading import unnested


class FramePartitions:
    """Called with some columns, it gives a Dask DataFrame's partitions with only those computed."""

    def __init__(self, frame: Any) -> None:
        self.sources = _parquet_paths(frame)
        self._frame = frame
        self._convert = partial(_frame_partition, unknown_categories(frame))
        self._tasks: dict[tuple[Any, ...], list[Any]] = {}

    def __call__(self, columns: Columns) -> list[Any]:
        every = tuple(self._frame.columns)
        names = every
        if columns is not None:
            # A nested column goes by the names of its fields.
            wanted = {*columns, *(name.partition(".")[0] for name in columns)}
            names = tuple(name for name in every if str(name) in wanted) or every[:1]
        if names not in self._tasks:
            frame = self._frame if names == every else self._frame[list(names)]
            with naming_damaged_files(self.sources):
                partitions = frame.to_delayed()
            self._tasks[names] = tasks_of(self._convert, list(enumerate(partitions)))
        return self._tasks[names]


def _parquet_paths(frame: Any) -> list[str]:
    """The local files, folders and patterns that the frame reads."""
    paths = []
    for step in frame.expr.walk():
        if "ReadParquet" in type(step).__name__:
            given = step.operand("path")
            paths += list(given) if isinstance(given, list | tuple) else [given]
    return [str(path) for path in paths if "://" not in str(path)]


def _frame_partition(unknown: list[str], number: int, partition: Any) -> MemoryPartition:
    table = load_partition(partition, unknown)
    return MemoryPartition(f"partition {number}", table.with_frame(unnested(table.frame)))


def array_partitions(matrix: Any, arrays: Mapping[str, Any]) -> list[Any]:
    """A Dask array's blocks of whole rows, each with its own rows of the labels and other `arrays`."""
    whole_rows = matrix.rechunk(dict.fromkeys(range(1, matrix.ndim), -1))
    beside = [_blocks_like(matrix, values, role) for role, values in arrays.items()]
    calls = list(zip(range(matrix.numblocks[0]), whole_rows.to_delayed().ravel(), *beside, strict=True))
    return tasks_of(partial(_array_partition, list(arrays)), calls)


def _blocks_like(matrix: Any, values: Any, role: str) -> Any:
    """An array with a value for each row, cut where the matrix is."""
    rows = matrix.chunks[0]
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    if not is_dask(values):
        values = import_extra("dask.array", "dask").from_array(np.asarray(values), chunks=-1, name=False)
    if math.isnan(values.shape[0]) and values.numblocks[0] == len(rows):
        return values.to_delayed().ravel()  # Each block's length is checked when it is read.
    if math.isnan(matrix.shape[0]) or math.isnan(values.shape[0]):
        rows = matrix.copy().compute_chunk_sizes().chunks[0]
        values = values.copy().compute_chunk_sizes()
    if values.shape[0] != sum(rows):
        raise DataError(
            f"The data have {counted(sum(rows), 'row')}, but there are {values.shape[0]:,} values for the "
            f"{role}. Give one for each row."
        )
    return values.rechunk((rows, *values.shape[1:])).to_delayed().ravel()


def _array_partition(roles: list[str], number: int, block: Any, *arrays: Any) -> MemoryPartition:
    table = MatrixTable(as_matrix(block))
    return MemoryPartition(f"block {number}", table, dict(zip(roles, arrays, strict=True)))
