"""Polars' threads don't survive a fork: in the child of a process that used them, every query hangs."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from oddsmith.base.errors import OddsmithError

Result = TypeVar("Result")

# Linux's flag for a process that was forked and hasn't started a program of its own since.
_FORKED_WITHOUT_EXEC = 0x40


def polars_is_stranded() -> bool:
    return _lost_its_threads(os.getpid())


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
    if polars_is_stranded():
        raise OddsmithError(
            f"{purpose} needs Polars, which hangs in a process forked from one that had used it. "
            'Start workers with multiprocessing.get_context("spawn"), or fork before reading any table.'
        )


class _Pickler(pickle.Pickler):
    """Polars' own way of pickling runs a query."""

    def reducer_override(self, value: Any) -> Any:
        polars = sys.modules["polars"]
        if isinstance(value, polars.DataFrame):
            return polars.DataFrame, (value.get_columns(),)
        if isinstance(value, polars.Series):
            plain = (value.dtype.is_integer() or value.dtype.is_float()) and not value.has_nulls()
            dtype = polars.Categorical if value.dtype == polars.Categorical else value.dtype
            return polars.Series, (value.name, value.to_numpy() if plain else value.to_list(), dtype)
        return NotImplemented


def in_fresh_process(call: Callable[[], Result]) -> Result:
    """Only bytes that these two processes wrote are unpickled."""
    import subprocess

    request = io.BytesIO()
    _Pickler(request).dump(call)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    reply = subprocess.run(
        command, input=request.getvalue(), stdout=subprocess.PIPE, env=environment, check=True
    )
    result: Result = pickle.loads(reply.stdout)
    if isinstance(result, OddsmithError):
        raise result
    return result


if __name__ == "__main__":
    try:
        answer = pickle.load(sys.stdin.buffer)()
    except OddsmithError as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
