"""Cholesky's method, as one routine that factors, inverts and finds rank."""

from functools import cache

import numpy as np

from oddsmith.base.arrays import Flags, Floats

_LAPACK_SIZE = 48


def whiten(matrix: Floats, floors: Floats) -> Floats:
    """The lower-triangular W with W'W the inverse of a symmetric matrix, so that W A W' is the identity.

    Columns are taken in order. One whose pivot (what the earlier ones leave of its diagonal) is not above
    its floor is passed over: its row and column of W are zero. Halving turns the work into matrix products.
    """
    size = len(matrix)
    if size <= _LAPACK_SIZE and (whole := _whiten_whole(matrix, floors)) is not None:
        return whole
    if size == 1 or not (matrix.diagonal() > floors).any():
        return np.zeros((size, size))
    half = size // 2
    result = np.zeros((size, size))
    first = result[:half, :half] = whiten(matrix[:half, :half], floors[:half])
    shared = first @ matrix[:half, half:]
    second = result[half:, half:] = whiten(matrix[half:, half:] - shared.T @ shared, floors[half:])
    result[half:, :half] = -second @ (shared.T @ first)
    return result


def _whiten_whole(matrix: Floats, floors: Floats) -> Floats | None:
    """The factor of [[A, I], [I, huge]] has W' at its lower left, so one call both factors and inverts."""
    size = len(matrix)
    bordered = _border(size).copy()
    bordered[:size, :size] = matrix
    try:
        root = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        return None
    pivots = root.diagonal()[:size]
    return root[size:, :size].T.copy() if all((pivots * pivots > floors).tolist()) else None


@cache
def _border(size: int) -> Floats:
    return np.asarray(np.kron([[0, 1], [1, 1e308]], np.eye(size)), float)


def whiten_some(matrix: Floats, wanted: Flags, share: float) -> Floats:
    """`whiten` for some of the columns, with floors that are this share of the diagonal."""
    floors = share * matrix.diagonal()
    if all(wanted.tolist()):
        return whiten(matrix, floors)
    result, inside = np.zeros_like(matrix), np.ix_(wanted, wanted)
    result[inside] = whiten(matrix[inside], floors[wanted])
    return result
