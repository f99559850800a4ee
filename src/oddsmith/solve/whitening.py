"""Cholesky's method, as one routine that factors, inverts and finds rank."""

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
        try:
            root = np.linalg.cholesky(matrix)
            pivots = root.diagonal()
            if np.count_nonzero(pivots * pivots > floors) == size:
                # Inverting the upper triangle never swaps rows, so columns of any scale keep their digits.
                return np.linalg.inv(root.T).T
        except np.linalg.LinAlgError:
            pass
    if size == 1 or not (matrix.diagonal() > floors).any():
        return np.zeros((size, size))
    half = size // 2
    result = np.zeros((size, size))
    first = result[:half, :half] = whiten(matrix[:half, :half], floors[:half])
    shared = first @ matrix[:half, half:]
    second = result[half:, half:] = whiten(matrix[half:, half:] - shared.T @ shared, floors[half:])
    result[half:, :half] = -second @ (shared.T @ first)
    return result


def whiten_some(matrix: Floats, floors: Floats) -> Floats:
    """`whiten`, for when the columns with infinite floors may be many."""
    (kept,) = (floors < np.inf).nonzero()
    if len(kept) == len(matrix):
        return whiten(matrix, floors)
    result, inside = np.zeros_like(matrix), np.ix_(kept, kept)
    result[inside] = whiten(matrix[inside], floors[kept])
    return result
