"""Runs passes on a Dask cluster. Each partition is a task's result, so a lost worker's are made again."""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial, reduce
from operator import itemgetter
from typing import Any
from uuid import uuid4

from oddsmith.base.errors import DataError, OddsmithError, import_extra
from oddsmith.base.threads import one_thread
from oddsmith.base.words import on_command_line
from oddsmith.columns.options import Options
from oddsmith.dataset.dataset import Result
from oddsmith.dataset.executors import Calls, Executor
from oddsmith.io.files import summarise_file
from oddsmith.io.folder_tables import find_files
from oddsmith.io.partitions import MemoryPartition

distributed = import_extra("distributed", "dask")
dask = import_extra("dask", "dask")
cloudpickle = import_extra("cloudpickle", "dask")

_FAN_IN = 16
_FEWEST_AHEAD = 32
_SHORT_JOB = 2**16
_SECONDS_TO_CONNECT = 10


class DaskExecutor(Executor):
    """The workers of a Dask cluster.

    `scheduler` is an address or a Client. Without one, work goes wherever Dask sends it by default.
    `sources` are the files that a Dask collection reads by itself.
    """

    is_cluster = True

    def __init__(self, scheduler: Any, sources: Sequence[str] = ()) -> None:
        self._client = scheduler
        self._sources = sources
        if scheduler is None:
            with suppress(ValueError):
                self._client = distributed.get_client()
        elif not isinstance(scheduler, distributed.Client):
            self._client = _connect(scheduler)
            weakref.finalize(self, self._client.close)

    def each(self, function: Callable[..., Result], calls: Calls) -> Iterator[Result]:
        """The calls go out in batches that are large enough to keep every worker busy."""
        threads = 0 if self._client is None else sum(self._open_client().nthreads().values())
        ahead = max(2 * threads, _FEWEST_AHEAD)
        for first in range(0, len(calls), ahead):
            yield from self.map(function, calls[first : first + ahead])

    def map(self, function: Callable[..., Result], calls: Calls) -> list[Result]:
        """The calls all go out at once."""
        return self._compute(tasks_of(function, calls))

    def reduce(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], calls: Calls
    ) -> Result:
        """Workers merge in a tree whose shape depends only on the number of partitions."""
        level = tasks_of(function, calls)
        while len(level) > _FAN_IN:
            groups = [tuple(level[first : first + _FAN_IN]) for first in range(0, len(level), _FAN_IN)]
            level = tasks_of(partial(_merge_all, merge), groups)
        results: list[Result] = self._compute(level)
        return reduce(merge, results)

    def persist(
        self, function: Callable[..., tuple[MemoryPartition, Result]], calls: Calls
    ) -> list[tuple[Any, Result]]:
        """They are kept on the workers."""
        pairs = [(pair,) for pair in tasks_of(function, calls)]
        partitions = tasks_of(itemgetter(0), pairs)
        results = tasks_of(itemgetter(1), pairs)
        kept = dask.persist(*partitions, *results, scheduler=self._client)
        return list(zip(kept[: len(calls)], self._compute(kept[len(calls) :]), strict=True))

    def _open_client(self) -> Any:
        if self._client is not None and self._client.status != "running":
            raise OddsmithError("The rows are on a Dask cluster whose client has been closed. Fit again.")
        return self._client

    def _compute(self, tasks: Any) -> list[Any]:
        try:
            with naming_damaged_files(self._sources):
                return list(dask.compute(*tasks, scheduler=self._open_client(), optimize_graph=False))
        except distributed.KilledWorker as error:
            raise OddsmithError(
                "Dask workers kept dying on one piece of the data, most likely for want of memory. "
                "Use smaller partitions, or give the workers more."
            ) from error
        except CancelledError as error:
            raise OddsmithError(
                "Some rows have gone from the Dask cluster, and can't be made again: they were scattered "
                "to a worker that died, or their work was cancelled. Load them again, best from files."
            ) from error


@contextmanager
def naming_damaged_files(sources: Iterable[str]) -> Iterator[None]:
    """Dask won't say which of these files, folders or patterns it failed to read, so we look for it."""
    try:
        yield
    except (OSError, ValueError):
        for source in sources:
            for file in find_files(source, Options()).files:
                summarise_file(file)
        raise


def _connect(scheduler: Any) -> Any:
    try:
        return distributed.Client(scheduler, set_as_default=False, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"There is no Dask scheduler at {scheduler!s:.100}. Check the address, which looks like "
            "tcp://127.0.0.1:8786, and that the scheduler is running."
        ) from error


def tasks_of(function: Callable[..., Any], calls: Calls) -> list[Any]:
    """A Dask task for each call.

    The function is pickled once. A short one goes with each task, which then runs where its rows are. A long
    one is shared. Its key is a pair like the others', or Dask would run all the tasks beside it.
    """
    name = f"oddsmith-{uuid4().hex}"
    pickled = cloudpickle.dumps((function, on_command_line.get()))
    job = pickled if len(pickled) < _SHORT_JOB else dask.delayed(pickled, name=(f"{name}-job", 0))
    run = dask.delayed(_run, name=name)
    return [
        run(job, *map(_opaque, arguments), dask_key_name=(name, place))
        for place, arguments in enumerate(calls)
    ]


class _Sealed:
    """Keeps Dask from taking an argument apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _opaque(argument: Any) -> Any:
    return argument if dask.is_dask_collection(argument) else _Sealed(argument)


def _run(job: bytes, *arguments: Any) -> Any:
    function, for_shell = pickle.loads(job)

    def call() -> Any:
        on_command_line.set(for_shell)
        with one_thread():
            return function(*(each.value if isinstance(each, _Sealed) else each for each in arguments))

    return Context().run(call)


def _merge_all(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)
