"""The range of each column of a user's matrix, and the rows that hold bad numbers."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.threads import in_threads
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.formula.values import Rows, split_into_blocks

# A matrix of more cells is worth starting the compiler for, and too large to copy.
LARGE_MATRIX = 2**22
COMPILED_TYPES = (np.float64, np.float32, np.uint8)
_CACHED_CELLS = 2**19
_BLOCK_CELLS = 2**20


def by_columns_if_small(matrix: Matrix) -> Matrix:
    """Ranges and blocks both go column by column, so one copy of a matrix that is far from large pays."""
    if is_sparse(matrix) or 128 * matrix.size > LARGE_MATRIX:
        return matrix
    return np.asfortranarray(matrix)


def matrix_extent(matrix: Matrix, rows: Integers | None) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value in some rows, or in all. A NaN shows in the lowest."""
    if is_sparse(matrix):
        return _sparse_extent(matrix, rows)
    count = len(matrix) if rows is None else len(rows)
    cells = count * matrix.shape[1]
    if cells <= _CACHED_CELLS:
        return _small_extent(matrix if rows is None else matrix[rows])
    if cells > LARGE_MATRIX:
        find = _large_extent
        blocks = _blocks(matrix, rows, _BLOCK_CELLS)
    else:
        find = _small_extent
        blocks = _blocks(matrix, rows, _CACHED_CELLS)
    ends = np.array(list(in_threads(lambda block: find(matrix[block]), blocks)))
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def _blocks(matrix: Matrix, rows: Integers | None, cells: int) -> list[Rows]:
    length = max(cells // matrix.shape[1], 1)
    return [block for _, block in split_into_blocks(rows, len(matrix), length)]


def _sparse_extent(matrix: Matrix, rows: Integers | None) -> tuple[Floats, Floats]:
    """As a bound, each column that has entries gets the range of all the matrix's numbers."""
    chosen = matrix if rows is None else matrix[rows]
    used = np.zeros(matrix.shape[1])
    used[chosen.indices] = 1
    with np.errstate(invalid="ignore"):
        return used * matrix.data.min(initial=0), used * matrix.data.max(initial=0)


def _large_extent(matrix: Matrix) -> tuple[Floats, Floats]:
    from oddsmith.formula.extent_loop import widen_extent

    if not (matrix.flags.c_contiguous and matrix.dtype in COMPILED_TYPES):
        return _small_extent(matrix)
    low = np.full(matrix.shape[1], np.inf)
    high = np.full(matrix.shape[1], -np.inf)
    widen_extent(matrix, low, high)
    return low, high


def _small_extent(matrix: Matrix) -> tuple[Floats, Floats]:
    """NumPy reduces short rows slowly, so runs of them are first taken as one long row."""
    count, width = matrix.shape
    run = min(512 // width, math.isqrt(count) // 2)
    if run < 2 or not matrix.flags.c_contiguous:
        return np.asarray(matrix.min(axis=0), float), np.asarray(matrix.max(axis=0), float)
    whole = count - count % run
    long = matrix[:whole].reshape(-1, run * width)
    ends = np.concatenate([long.min(axis=0), long.max(axis=0), matrix[whole:].ravel()], dtype=float)
    ends = ends.reshape(-1, width)
    return ends.min(axis=0), ends.max(axis=0)


def rows_with(matrix: Matrix, test: np.ufunc) -> Flags:
    """The rows in which some number passes the test."""
    if is_sparse(matrix):
        entries = np.flatnonzero(test(matrix.data))
        found = np.zeros(matrix.shape[0], dtype=bool)
        found[np.searchsorted(matrix.indptr, entries, side="right") - 1] = True
        return found
    blocks = _blocks(matrix, None, _BLOCK_CELLS)
    return np.concatenate(list(in_threads(lambda rows: test(matrix[rows]).any(axis=1), blocks)))
