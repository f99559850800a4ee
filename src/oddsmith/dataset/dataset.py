"""`Dataset`: a table as partitions, and passes over them. A table in memory is one cached partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl
from msgspec import Struct, field

from oddsmith.base.records import replace
from oddsmith.columns.table import Table

Result = TypeVar("Result")
# By a partition's number, what the function of a pass is told about it.
Extras = Mapping[int, Any] | None


class LoadedPartition(Struct, frozen=True, eq=False):
    """One partition's rows. `arrays` holds, by role, what came beside the table, such as its labels."""

    number: int
    table: Table
    arrays: Mapping[str, Any]
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Work something out once for as long as the partition is loaded.

        For a table in memory that is for good, so later passes repeat no work. Otherwise it is for one pass.
        """
        if key not in self._cache:
            self._cache[key] = compute()
        result: Result = self._cache[key]
        return result

    def forget(self, *keys: Hashable) -> None:
        """Free what is cached under these keys."""
        for key in keys:
            self._cache.pop(key, None)


class Dataset(ABC):
    """A table in one or more partitions. Results always come back, and merge, in the partitions' order.

    A pass calls `function(partition)` on every partition that has rows or, given `extras`,
    `function(partition, extra)` on those that it lists.
    """

    @property
    @abstractmethod
    def head(self) -> Table:
        """The first rows, or all of them, with every column's name and type."""

    @property
    @abstractmethod
    def in_memory(self) -> bool:
        """Whether it is one partition that stays loaded, so that a pass costs no reading."""

    @property
    def on_cluster(self) -> bool:
        """Whether passes run on Dask's workers."""
        return False

    @property
    def notices_changes(self) -> bool:
        """Whether a pass would fail if the rows had been changed since the first."""
        return False

    @property
    def index(self) -> Any:
        """The index of pandas data, which a Series that is given later must agree with."""
        return None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it is read from."""
        return self.head.metadata.paths

    @abstractmethod
    def each(self, function: Callable[..., Result], extras: Extras = None) -> Iterator[Result]:
        """One pass, which holds few results ahead of its caller."""

    def map(self, function: Callable[..., Result], extras: Extras = None) -> list[Result]:
        """One pass, for results that are small."""
        return list(self.each(function, extras))

    @abstractmethod
    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        extras: Extras = None,
    ) -> Result:
        """One pass, whose results are merged into one."""

    def using(self, columns: Collection[str] | None) -> Self:
        """The same, but passes need read only these columns. A group's member stands for its group."""
        return self

    def with_column(self, name: str) -> Self:
        """The same, but passes read this column too."""
        return self

    def with_inferred_types(self, wanted: Collection[str] | None) -> Self:
        """The same, with each wanted column in one type throughout. A table in memory has that already."""
        return self

    @abstractmethod
    def with_members_as_columns(self) -> Self:
        """The same, but a matrix's members are columns of their own."""

    @abstractmethod
    def count_rows(self) -> int:
        """The number of rows."""

    @abstractmethod
    def column(self, name: str) -> pl.Series:
        """One whole column."""

    @abstractmethod
    def collect(self) -> Table:
        """All the rows, in memory."""


@dataclass(frozen=True, eq=False)
class MemoryDataset(Dataset):
    """A table in memory. A pass is a plain call on its one partition."""

    partition: LoadedPartition
    pandas_index: Any = None

    @classmethod
    def of(cls, table: Table, arrays: Mapping[str, Any] | None = None, index: Any = None) -> "MemoryDataset":
        """The table as it is, without a copy."""
        return cls(LoadedPartition(0, table, arrays or {}), index)

    @property
    def head(self) -> Table:
        """The whole table."""
        return self.partition.table

    @property
    def in_memory(self) -> bool:
        """Always true."""
        return True

    @property
    def index(self) -> Any:
        """The index of the data or of an array beside them, if either came from pandas."""
        return self.pandas_index

    def each(self, function: Callable[..., Result], extras: Extras = None) -> Iterator[Result]:
        """The result of the one call."""
        if extras is None:
            return iter([function(self.partition)])
        return iter([function(self.partition, extra) for extra in extras.values()])

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        extras: Extras = None,
    ) -> Result:
        """The result of the one call, since there is nothing to merge it with."""
        return next(self.each(function, extras))

    def with_members_as_columns(self) -> Self:
        """A matrix is copied into a frame."""
        return replace(
            self, partition=LoadedPartition(0, self.head.members_as_columns(), self.partition.arrays)
        )

    def count_rows(self) -> int:
        """The height of the table."""
        return self.head.height

    def column(self, name: str) -> pl.Series:
        """One column, with any value labels in place of its codes."""
        return self.head.labelled_series(self.head.find(name))

    def collect(self) -> Table:
        """The table itself."""
        return self.head


def merge_by_name(
    merge: Callable[[Result, Result], Result], left: Mapping[str, Result], right: Mapping[str, Result]
) -> dict[str, Result]:
    """Merge two results that each have an entry for the same names."""
    return {name: merge(left[name], right[name]) for name in left}
