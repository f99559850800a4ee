"""Polars' threads don't survive a fork: in the child of a process that used them, every query hangs."""

import os
from functools import cache
from pathlib import Path

from oddsmith.base.errors import OddsmithError

# Linux's flag for a process that was forked and hasn't started a program of its own since.
_FORKED_WITHOUT_EXEC = 0x40


@cache
def _lost_its_threads(process: int) -> bool:
    """Asking for the size of Polars' pool starts its threads, unless the parent had started them.

    This needs no hook in the parent, which may have used Polars before anything imported oddsmith.
    """
    try:
        status = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:  # Other systems don't fork unless they are told to.
        return False
    if not int(status[6]) & _FORKED_WITHOUT_EXEC:
        return False
    import polars as pl

    before = set(os.listdir("/proc/self/task"))
    pl.thread_pool_size()
    threads = set(os.listdir("/proc/self/task"))
    return threads <= before and not any(map(_is_in_pool, threads))


def _is_in_pool(thread: str) -> bool:
    try:
        name = Path("/proc/self/task", thread, "comm").read_bytes()
    except OSError:  # It has just ended.
        return False
    return name.removeprefix(b"polars-").strip().isdigit()


def require_polars(purpose: str) -> None:
    """Raise an error where Polars would hang. `purpose` is the subject of its message."""
    if _lost_its_threads(os.getpid()):
        raise OddsmithError(
            f"{purpose} needs Polars, which hangs in a process forked from one that had used it. "
            'Start workers with multiprocessing.get_context("spawn"), or fork before reading any table.'
        )
