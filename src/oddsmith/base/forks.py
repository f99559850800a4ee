"""Polars' threads don't survive a fork: in the child of a process that used them, every query hangs.

Fitting needs no query once a table is read, so such a child has a fresh process do the reading.
"""

import io
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from oddsmith.base.errors import OddsmithError

Result = TypeVar("Result")

_state = {"running": False, "stranded": False}


def _before_fork() -> None:
    if "polars" in sys.modules and not _state["running"]:
        with suppress(OSError):
            names = (task.read_text() for task in Path("/proc/self/task").glob("*/comm"))
            _state["running"] = any(name.startswith(("polars-0", "async-executor")) for name in names)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=lambda: _state.update(stranded=_state["running"]))


def polars_is_stranded() -> bool:
    return _state["stranded"]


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
