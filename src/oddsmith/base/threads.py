"""Runs independent tasks on all cores, with results in task order."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

from oddsmith.base.errors import DataError
from oddsmith.base.memory import keep_freed_arrays

Task = TypeVar("Task")
Result = TypeVar("Result")

_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def thread_count() -> int:
    """ODDSMITH_THREADS, or else the cores that this process may use."""
    if _in_worker.get():
        return 1
    if setting := os.environ.get("ODDSMITH_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise DataError(f"ODDSMITH_THREADS is {setting!r}. Set it to a whole number from 1, or unset it.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Task], Result], tasks: Sequence[Task], most: int = 2**16
) -> Iterator[Result]:
    """`map` on threads that end with the call, or with `own_threads`: a global pool would hang after a fork.

    Few tasks run ahead of the caller, which bounds memory and lets Ctrl-C stop the work promptly.
    """
    workers = min(thread_count(), len(tasks), most) if len(tasks) > 1 else 1
    if workers == 1:
        yield from map(function, tasks)
        return

    def run(task: Task) -> Result:
        _in_worker.set(True)
        return function(task)

    lasting = _pool.get() if workers in (thread_count(), len(tasks)) else None
    ahead: deque[tuple[Callable[[], Result], Future[Result]]] = deque()
    with nullcontext(lasting) if lasting else ThreadPoolExecutor(workers - 1) as pool:
        try:
            for task in tasks:
                call = partial(copy_context().run, run, task)
                ahead.append((call, pool.submit(call)))
                if len(ahead) > 2 * workers:
                    yield _oldest(ahead)
            while ahead:
                yield _oldest(ahead)
        finally:  # After an error, no task may outlive the call.
            wait([queued for _, queued in ahead if not queued.cancel()])


def _oldest(ahead: deque[tuple[Callable[[], Result], Future[Result]]]) -> Result:
    """While it waits, the caller does tasks that no thread has started: sleeping and waking cost more."""
    for place in range(len(ahead)):
        if ahead[0][1].done():
            break
        call, queued = ahead[place]
        if queued.cancel():
            outcome: Future[Result] = Future()
            ahead[place] = call, outcome
            try:
                outcome.set_result(call())
            except Exception as error:  # It waits its turn, so the error raised is always the first task's.
                outcome.set_exception(error)
    return ahead.popleft()[1].result()


@contextmanager
def own_threads() -> Iterator[None]:
    """For work of many passes. Our threads last from one to the next, and BLAS keeps to one of its own."""
    keep_freed_arrays()
    with _single_threaded_blas(), ThreadPoolExecutor(max(thread_count() - 1, 1)) as pool:
        token = _pool.set(_pool.get() or pool)  # A pool starts no thread until it has a task.
        try:
            yield
        finally:
            _pool.reset(token)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task whose caller, such as a Dask worker, already keeps the cores busy."""
    token = _in_worker.set(True)
    try:
        with _single_threaded_blas():
            yield
    finally:
        _in_worker.reset(token)


def scipy_linalg() -> Any:
    """`scipy.linalg`, which brings a BLAS of its own. If BLAS is being held to one thread, so is that."""
    import scipy.linalg

    with _hold.lock:
        if _hold.holders:
            _hold.extend()
    return scipy.linalg


@cache
def _blas(with_scipy: bool) -> Any:
    """The BLAS libraries that are loaded. Finding them is slow, and only SciPy adds one that we call."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """The BLAS thread count is global, so the first holder lowers it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self._libraries: Any = None
        self._limits: list[Any] = []

    def extend(self) -> None:
        """Holds every library that is loaded now."""
        libraries = _blas("scipy.linalg._flapack" in sys.modules)
        if libraries is not self._libraries:
            self._libraries = libraries
            self._limits.append(libraries.limit(limits=1))
            # threadpoolctl ignores every other thread until the one that set a limit has left a `with`.
            with libraries.limit(limits=None):
                pass

    def release(self) -> None:
        """Give each library its threads back."""
        self._libraries = None
        while self._limits:
            with self._limits.pop():  # Leaving it restores the counts.
                pass


_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_hold, "lock", threading.Lock()))


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with our own threads, and its sums the same on any number of cores."""
    with _hold.lock:
        _hold.extend()
        _hold.holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.holders -= 1
            if _hold.holders == 0:
                _hold.release()
