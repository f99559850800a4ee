"""The range of each column of a matrix, and the rows that hold bad numbers."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.threads import in_threads
from oddsmith.columns.table import Matrix, is_sparse
from oddsmith.formula.values import split_into_blocks
from oddsmith.matrix.design import COMPILED_TYPES, LARGE_MATRIX

_CACHED_CELLS = 2**19


def matrix_extent(matrix: Matrix, rows: Integers | None) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value. A sparse matrix gets those of all its numbers, as a bound."""
    width = matrix.shape[1]
    if is_sparse(matrix):
        indices = (matrix if rows is None else matrix[rows]).indices
        used = np.zeros(width)
        used[indices] = 1
        with np.errstate(invalid="ignore"):
            return used * matrix.data.min(initial=0), used * matrix.data.max(initial=0)

    cells = (len(matrix) if rows is None else len(rows)) * width
    if cells <= _CACHED_CELLS:
        return _small_extent(matrix if rows is None else matrix[rows])
    find, most = (_large_extent, 2**20) if cells > LARGE_MATRIX else (_small_extent, _CACHED_CELLS)
    pieces = [chosen for _, chosen in split_into_blocks(rows, len(matrix), max(most // width, 1))]
    ends = np.array(list(in_threads(lambda chosen: find(matrix[chosen]), pieces)))
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def _large_extent(block: Matrix) -> tuple[Floats, Floats]:
    from oddsmith.matrix.dense_loops import widen_extent

    if not (block.flags.c_contiguous and block.dtype in COMPILED_TYPES):
        return _small_extent(block)
    low, high = np.full(block.shape[1], np.inf), np.full(block.shape[1], -np.inf)
    widen_extent(block, low, high)
    return low, high


def _small_extent(matrix: Matrix) -> tuple[Floats, Floats]:
    """NumPy reduces short rows slowly, so runs of them are first taken as one long row."""
    count, width = matrix.shape
    run = min(512 // width, math.isqrt(count) // 2)
    if run < 2 or not matrix.flags.c_contiguous:
        return np.asarray(np.minimum.reduce(matrix), float), np.asarray(np.maximum.reduce(matrix), float)
    long, rest = matrix[: count - count % run].reshape(-1, run * width), matrix[count - count % run :]
    ends = np.concatenate([long.min(axis=0), long.max(axis=0), rest.ravel()], dtype=float).reshape(-1, width)
    return ends.min(axis=0), ends.max(axis=0)


def rows_with(matrix: Matrix, test: np.ufunc) -> Flags:
    """The rows in which some number passes the test."""
    if is_sparse(matrix):
        found = np.zeros(matrix.shape[0], dtype=bool)
        found[np.searchsorted(matrix.indptr, np.flatnonzero(test(matrix.data)), side="right") - 1] = True
        return found
    pieces = [rows for _, rows in split_into_blocks(None, len(matrix), max(2**20 // matrix.shape[1], 1))]
    return np.concatenate(list(in_threads(lambda rows: test(matrix[rows]).any(axis=1), pieces)))
