"""Numba, set up one way for every loop. Importing this costs half a second: keep it off small jobs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be regrouped for vector instructions; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """A serial loop that releases the GIL, so that it is safe in threads and after a fork.

    A loop fills arrays and returns none: while Numba hands one back, Ctrl-C turns into a SystemError.
    Numba's cache doesn't see changes in other files, so a loop may call only loops in its own, and
    those of `prefetch`, on which no result depends.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step that is written into each loop that calls it, so that the loop can use vector instructions."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
