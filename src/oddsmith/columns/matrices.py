"""Recognises the dense and sparse matrices that users pass, and gives them one form."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError

# A two-dimensional NumPy array, or a SciPy matrix in compressed rows.
Matrix = Any


def is_sparse(data: object) -> bool:
    """Whether it is a SciPy sparse matrix. It can't be one unless SciPy has been imported."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def is_matrix(data: object) -> bool:
    """Whether it is rows of values without column names."""
    if isinstance(data, list | tuple):
        return bool(data) and not isinstance(data[0], dict)
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    return is_sparse(data)


def as_matrix(data: Any) -> Matrix:
    """The user's numbers as rows by columns, without a copy wherever that can be avoided."""
    if is_sparse(data):
        return _as_compressed_rows(data)
    try:
        is_masked = hasattr(data, "filled")
        matrix = data.astype(float).filled(np.nan) if is_masked else np.asarray(data)
        if matrix.dtype.kind not in "fiubc":
            matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The matrix must hold rows of numbers ({error}). Pass a data frame to use text columns."
        ) from error
    if matrix.dtype.kind == "c" or matrix.ndim == 0:
        raise DataError(
            f"The matrix holds {matrix.dtype} of shape {matrix.shape}. Pass rows of real numbers."
        )
    if matrix.ndim == 2:
        return matrix
    return matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))


def _as_compressed_rows(data: Any) -> Matrix:
    matrix = data.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix.astype(np.float64, copy=False)


def stack_matrices(matrices: Sequence[Matrix]) -> Matrix:
    """The rows of several matrices of one kind, end to end."""
    if is_sparse(matrices[0]):
        from scipy.sparse import vstack

        return vstack(matrices, format="csr")
    return np.concatenate(matrices)
