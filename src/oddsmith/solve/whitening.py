"""Cholesky's method, as one routine that factors, inverts and finds rank."""

from functools import cache

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.matrix.products import square, triangle_times

_LAPACK_SIZE = 48
# For a null space: the share of its diagonal that a column must keep, and of a combination that is rounding.
_DEPENDENT = 1e-10
_ROUNDING = 1e-7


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
    first = whiten(matrix[:half, :half], floors[:half])
    shared = triangle_times(first, matrix[:half, half:])
    second = whiten(matrix[half:, half:] - square(shared), floors[half:])
    result[:half, :half] = first
    result[half:, half:] = second
    result[half:, :half] = -triangle_times(second, triangle_times(first.T, shared, is_lower=False).T)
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
    if not (pivots * pivots > floors).all():
        return None
    return root[size:, :size].T.copy()


@cache
def _border(size: int) -> Floats:
    return np.asarray(np.kron([[0, 1], [1, 1e308]], np.eye(size)), float)


def whiten_some(matrix: Floats, wanted: Flags, share: float) -> Floats:
    """`whiten` for some of the columns, with floors that are this share of the diagonal."""
    floors = share * matrix.diagonal()
    if wanted.all():
        return whiten(matrix, floors)
    result = np.zeros_like(matrix)
    inside = np.ix_(wanted, wanted)
    result[inside] = whiten(matrix[inside], floors[wanted])
    return result


def null_space(gram: Floats, wanted: Flags, scales: Floats) -> tuple[Floats, Flags]:
    """The combinations of the wanted columns that a Gram matrix sends to zero, as (columns, combinations).

    Each combination has a 1 for a column that depends on earlier ones, which are the columns marked.
    `scales` holds the columns' usual sizes.
    """
    whitener = whiten_some(gram, wanted, _DEPENDENT)
    dependent = wanted & (whitener.diagonal() == 0)
    combinations = -whitener.T @ (whitener @ gram[:, dependent])
    combinations[dependent] = np.eye(combinations.shape[1])
    sizes = np.abs(combinations) * scales[:, None]
    combinations[(sizes < _ROUNDING * sizes.max(axis=0)) & ~dependent[:, None]] = 0
    return combinations, dependent
