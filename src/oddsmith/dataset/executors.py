"""Runs a function on each partition of a table. Results come back, and merge, in the partitions' order."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from oddsmith.base.errors import DataError
from oddsmith.base.scratch import scratch_folder, watch_signals
from oddsmith.base.threads import in_threads
from oddsmith.columns.frame_table import FrameTable
from oddsmith.dataset.dataset import Result
from oddsmith.io.partitions import MemoryPartition, ScratchPartition

# Each takes about 100 MB while it is worked on. Polars still decodes on every core.
_MOST_PARTITIONS_AT_ONCE = 8

# The arguments of each call. On a cluster, one of them may be the promise of a partition.
Calls = Sequence[tuple[Any, ...]]


class Executor(ABC):
    """Where the work of a pass is done."""

    is_cluster: ClassVar[bool]

    @abstractmethod
    def each(self, function: Callable[..., Result], calls: Calls) -> Iterator[Result]:
        """The result of each call. Few are held ahead of the caller."""

    def map(self, function: Callable[..., Result], calls: Calls) -> list[Result]:
        """The same all at once, for results that are small."""
        return list(self.each(function, calls))

    def reduce(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], calls: Calls
    ) -> Result:
        """The results merged into one."""
        return reduce(merge, self.each(function, calls))

    @abstractmethod
    def persist(
        self, function: Callable[..., tuple[MemoryPartition, Result]], calls: Calls
    ) -> list[tuple[Any, Result]]:
        """Make partitions once, and keep them where they load cheaply. Each comes with a small result."""

    @property
    def scratch(self) -> Callable[[], Path] | None:
        """A maker of new paths that every task can use, if there are such."""
        return None


class ThreadExecutor(Executor):
    """The threads of this process. Its scratch files go when it does."""

    is_cluster = False

    def __init__(self) -> None:
        self._numbers = count()
        self._lock = threading.Lock()
        self._folder: Path | None = None

    def each(self, function: Callable[..., Result], calls: Calls) -> Iterator[Result]:
        """A few partitions are worked on at once."""
        return in_threads(lambda arguments: function(*arguments), calls, _MOST_PARTITIONS_AT_ONCE)

    def persist(
        self, function: Callable[..., tuple[MemoryPartition, Result]], calls: Calls
    ) -> list[tuple[Any, Result]]:
        """They are kept in scratch files, in Arrow's format."""

        def make_and_write(path: Path, *arguments: Any) -> tuple[ScratchPartition, Result]:
            partition, result = function(*arguments)
            return _write_scratch_copy(partition, path), result

        return self.map(make_and_write, [(self._new_path(), *arguments) for arguments in calls])

    @property
    def scratch(self) -> Callable[[], Path]:
        """New paths in a temporary folder."""
        watch_signals()  # The first path may be asked for on a thread that can't do this.
        return self._new_path

    def _new_path(self) -> Path:
        with self._lock:
            if self._folder is None:
                self._folder = scratch_folder(self)
            return self._folder / str(next(self._numbers))


def _write_scratch_copy(partition: MemoryPartition, path: Path) -> ScratchPartition:
    table = partition.table
    assert isinstance(table, FrameTable), "only files are parsed"
    try:
        table.frame.write_ipc(path)
    except OSError as error:
        raise DataError(
            f"Can't keep a scratch copy of {partition.name} in {path.parent.parent}: {error}. "
            "Set TMPDIR to a folder with more room, or save the table as Parquet."
        ) from error
    return ScratchPartition(partition.name, path, table.with_frame(table.frame.clear()))
