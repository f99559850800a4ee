"""Names for the kinds of array in signatures, and the small steps on them that every layer takes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Numbers = NDArray[Any]

_ONES = np.ones(2**16)


def shared_ones(count: int) -> Floats:
    """Ones that nobody may write to. Blocks share them, so that an intercept costs no memory."""
    return _ONES[:count] if count <= len(_ONES) else np.ones(count)


def slices(length: int, size: int) -> list[slice]:
    """Consecutive slices of `size` items. The last may reach past `length`."""
    return [slice(start, start + size) for start in range(0, length, size)]


def concatenated(arrays: Sequence[Any], axis: int = 0) -> Any:
    """The arrays joined, or None if they are. A single one isn't copied."""
    if len(arrays) == 1 or arrays[0] is None:
        return arrays[0]
    return np.concatenate(arrays, axis=axis)


def joined_blocks(blocks: Iterable[Sequence[Any]], axis: int = 0) -> list[Any]:
    """From a few arrays for each block of rows, the same few for all the rows."""
    return [concatenated(arrays, axis) for arrays in zip(*blocks, strict=True)]


def quantile_places(weights: Numbers, shares: Any) -> Integers:
    """For the weights of sorted values: the first place at which their running total reaches each share."""
    totals = np.cumsum(weights)
    return np.asarray(totals.searchsorted(np.multiply(shares, totals[-1])))


def running(amounts: Numbers) -> Numbers:
    """Totals before each item and after the last, along the last axis. Flags are counted."""
    dtype = np.int64 if amounts.dtype == bool else amounts.dtype
    totals = np.zeros((*amounts.shape[:-1], amounts.shape[-1] + 1), dtype=dtype)
    np.cumsum(amounts, axis=-1, out=totals[..., 1:])
    return totals


def are_whole(weights: Numbers) -> bool:
    """Whether every weight is a whole number."""
    return bool((np.rint(weights) == weights).all())
