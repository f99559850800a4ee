"""Cholesky's method, as one routine that factors, inverts and finds rank."""

from contextlib import suppress
from functools import cache

import numpy as np

from oddsmith.base.arrays import Floats

_LAPACK_SIZE = 48


def whiten(matrix: Floats, floors: Floats) -> Floats:
    """The lower-triangular W with W'W the inverse of a symmetric matrix, so that W A W' is the identity.

    Columns are taken in order. One whose pivot (what the earlier ones leave of its diagonal) is not above
    its floor is passed over: its row and column of W are zero. Halving turns the work into matrix products.
    """
    size = len(matrix)
    if size <= _LAPACK_SIZE:
        bordered = _border(size).copy()
        bordered[:size, :size] = matrix
        with suppress(np.linalg.LinAlgError):
            root = np.linalg.cholesky(bordered)
            if (root.diagonal()[:size] ** 2 > floors).all():
                return root[size:, :size].T.copy()
    if size == 1 or not (matrix.diagonal() > floors).any():
        return np.zeros((size, size))
    half = size // 2
    result = np.zeros((size, size))
    first = result[:half, :half] = whiten(matrix[:half, :half], floors[:half])
    shared = first @ matrix[:half, half:]
    second = result[half:, half:] = whiten(matrix[half:, half:] - shared.T @ shared, floors[half:])
    result[half:, :half] = -second @ (shared.T @ first)
    return result


@cache
def _border(size: int) -> Floats:
    """The factor of [[A, I], [I, huge]] has W' at its lower left, so one call both factors and inverts."""
    return np.kron([[0, 1], [1, 1e308]], np.eye(size))


def whiten_some(matrix: Floats, floors: Floats) -> Floats:
    """`whiten`, for when the columns with infinite floors may be many."""
    (kept,) = (floors < np.inf).nonzero()
    if len(kept) == len(matrix):
        return whiten(matrix, floors)
    result, inside = np.zeros_like(matrix), np.ix_(kept, kept)
    result[inside] = whiten(matrix[inside], floors[kept])
    return result
