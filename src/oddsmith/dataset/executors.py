"""Runs a function on each piece of a table. Results always come back, and merge, in the pieces' order."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from oddsmith.base.errors import DataError
from oddsmith.base.scratch import scratch_folder, watch_signals
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Result
from oddsmith.io.partitions import Held, Spilled

# Each takes about 100 MB while it is worked on. Polars still decodes on every core.
_MOST_PIECES_AT_ONCE = 8

Fact = TypeVar("Fact")
# The arguments of each call. On a cluster, one of them may be the promise of a piece.
Calls = Sequence[tuple[Any, ...]]


class Executor(ABC):
    @abstractmethod
    def each(self, function: Callable[..., Result], calls: Calls) -> Iterator[Result]:
        """Few results are held ahead of the caller."""

    def map(self, function: Callable[..., Result], calls: Calls) -> list[Result]:
        """For results that are small."""
        return list(self.each(function, calls))

    def reduce(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], calls: Calls
    ) -> Result:
        return reduce(merge, self.each(function, calls))

    @abstractmethod
    def keep(self, function: Callable[..., tuple[Held, Fact]], calls: Calls) -> list[tuple[Any, Fact]]:
        """Work out pieces once, and keep them where they can be loaded again cheaply."""

    @property
    def scratch(self) -> Callable[[], Path] | None:
        """Gives new paths that every task can use, if there are such."""
        return None


class Local(Executor):
    """Threads. Scratch files go when this does."""

    def __init__(self) -> None:
        self._numbers = count()
        self._lock = threading.Lock()
        self._folder: Path | None = None

    def each(self, function: Callable[..., Result], calls: Calls) -> Iterator[Result]:
        return in_threads(lambda arguments: function(*arguments), calls, _MOST_PIECES_AT_ONCE)

    def keep(self, function: Callable[..., tuple[Held, Fact]], calls: Calls) -> list[tuple[Any, Fact]]:
        def spill(path: Path, *arguments: Any) -> tuple[Spilled, Fact]:
            held, fact = function(*arguments)
            assert held.table.loaded is not None
            try:
                held.table.frame.write_ipc(path)
            except OSError as error:
                raise DataError(
                    f"Can't keep a scratch copy of {held.name} in {path.parent.parent}: {error}. "
                    "Set TMPDIR to a folder with more room, or save the table as Parquet."
                ) from error
            return Spilled(held.name, path, replace(held.table.loaded, frame=held.table.frame.clear())), fact

        return list(self.each(spill, [(self._new_path(), *arguments) for arguments in calls]))

    def _new_path(self) -> Path:
        with self._lock:
            if self._folder is None:
                self._folder = scratch_folder(self)
            return self._folder / str(next(self._numbers))

    @property
    def scratch(self) -> Callable[[], Path]:
        watch_signals()  # The first path may be asked for on a thread that can't do this.
        return self._new_path
