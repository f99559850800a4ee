"""The partitions of a long table, each of which can be loaded on its own, in any process."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.convert.arrow import StoredTypes
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.options import Options
from oddsmith.columns.table import Table
from oddsmith.io.csv.dialect import CsvLayout
from oddsmith.io.csv.parse import read_rows
from oddsmith.io.formats import file_format, read_file
from oddsmith.io.reading import unnested
from oddsmith.io.sources import Source, TextEncoding, open_source, reading

Columns = Collection[str] | None

_CELLS_FETCHED = 2**22
_BYTES_DIGESTED = 2**20
_STRETCH_BYTES = 2**16


class FileStamp(Struct, frozen=True):
    """What changes when a file is written to, and which copy of it this is."""

    size: int
    modified: int
    machine: str
    inode: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> "FileStamp":
        """The stamp that a path has now."""
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, platform.node(), (status.st_dev, status.st_ino))


class File(Struct, frozen=True):
    """A file as it was when first seen. `constants` are columns that its folders' names give: year=2024.

    One with a `digest` may be read from any copy that has the same content, whenever that was made.
    """

    path: Path
    name: str
    stamp: FileStamp
    constants: Mapping[str, Any]
    digest: bytes | None = None

    @classmethod
    def at(cls, path: Path, name: str, constants: Mapping[str, Any] | None = None) -> "File":
        """The file at `path`, which messages call `name`."""
        with reading(name, "a file"):
            return cls(path.absolute(), name, FileStamp.of(path), constants or {})

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self.stamp.size

    def for_cluster(self) -> "File":
        """The file as this worker finds it, so that workers with copies of their own can compare them."""
        stamp = self._stamp_now()
        if stamp.size != self.size:
            raise self._changed(stamp)
        return replace(self, stamp=stamp, digest=self._digest_now())

    def check(self) -> None:
        """Stop if the file has changed since it was first seen."""
        stamp = self._stamp_now()
        if (stamp.size, stamp.modified) == (self.size, self.stamp.modified):
            return
        # The digest of a long file is of a sample, which could miss an edit.
        is_same_copy = (stamp.machine, stamp.inode) == (self.stamp.machine, self.stamp.inode)
        was_edited = is_same_copy and self.size > _BYTES_DIGESTED
        if self.digest is None or stamp.size != self.size or was_edited or self._digest_now() != self.digest:
            raise self._changed(stamp)

    def _stamp_now(self) -> FileStamp:
        with reading(self.name, "a file"):
            if self.path.exists():
                return FileStamp.of(self.path)
        raise DataError(
            f"{self.name} has gone, or this machine can't see it. It must stay at {self.path} "
            "for as long as its rows are needed."
        )

    def _digest_now(self) -> bytes:
        """Of a short file's every byte, and of stretches spread over a long one from end to end."""
        from hashlib import blake2b

        digest = blake2b()
        stretches = _BYTES_DIGESTED // _STRETCH_BYTES
        last = max(self.size - _STRETCH_BYTES, 0)
        starts = sorted({last * number // (stretches - 1) for number in range(stretches)})
        with reading(self.name, "a file"), self.path.open("rb") as file:
            for start in starts:
                file.seek(start)
                digest.update(file.read(_STRETCH_BYTES))
        return digest.digest()

    def _changed(self, now: FileStamp) -> DataError:
        if now.machine == self.stamp.machine:
            return DataError(
                f"{self.name} has been changed since it was first read. Fit again, or on a copy."
            )
        return DataError(
            f"{self.name} on {now.machine} isn't what it was on {self.stamp.machine}. Give every machine the "
            "same file, leave it unchanged, and fit again."
        )

    def completed(self, table: FrameTable) -> FrameTable:
        """Rows of this file, with the columns that its folders' names give, and nested ones spread out."""
        absent = {name: pl.lit(value) for name, value in self.constants.items() if name not in table.names}
        frame = table.frame.with_columns(**absent) if absent else table.frame
        return table.with_frame(unnested(frame))


@dataclass(frozen=True)
class Partition(ABC):
    """A stored part of a table. Messages call it by its `name`."""

    name: str

    @abstractmethod
    def load(self, columns: Columns) -> Table:
        """The rows, with at least these columns, or all for None."""


@dataclass(frozen=True)
class MemoryPartition(Partition):
    """Rows in a worker's memory. A matrix brings its labels, weights and split as `arrays`."""

    table: Table
    arrays: Mapping[str, Any] = field(default_factory=dict)

    def load(self, columns: Columns) -> Table:
        """The table that is held, whole."""
        return self.table

    def __sizeof__(self) -> int:
        """Dask goes by this when it places tasks, and when it moves results to disk."""
        return self.table.estimated_bytes()


@dataclass(frozen=True)
class ScratchPartition(Partition):
    """Parsed rows in a scratch file. `found` is the table without its frame."""

    path: Path
    found: FrameTable

    def load(self, columns: Columns) -> Table:
        """Read these columns of the scratch file."""
        with reading(f"the scratch copy of {self.name}", "Arrow"):
            return self.found.with_frame(_collect(pl.scan_ipc(self.path, glob=False), columns))


@dataclass(frozen=True)
class ParquetPartition(Partition):
    """`length` rows of a Parquet file from `start`. `group_rows` is the longest row group that they touch."""

    file: File
    start: int
    length: int
    group_rows: int
    types: StoredTypes

    def load(self, columns: Columns) -> Table:
        """Read these columns of the rows, in the types that the file declares."""
        self.file.check()
        with reading(self.file.name, "Parquet"):
            rows = scan_parquet(self.file.path).slice(self.start, self.length)
            # Polars fetches a group's whole length, so a long one is read a few columns at a time.
            frame = _collect(rows, columns, at_once=max(_CELLS_FETCHED // self.group_rows, 1))
            return self.file.completed(self.types.table(frame))


def scan_parquet(path: Path) -> pl.LazyFrame:
    """Scan one file, taking its name and its folders' names literally."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _collect(rows: pl.LazyFrame, columns: Columns, at_once: int = _CELLS_FETCHED) -> pl.DataFrame:
    """These columns, or else the first, read `at_once` at a time."""
    names = rows.collect_schema().names()
    # A nested column goes by the names of its fields.
    wanted = set(names) if columns is None else {*columns, *(name.partition(".")[0] for name in columns)}
    places = [place for place, name in enumerate(names) if name in wanted] or [0]
    parts = (rows.select(pl.nth(places[first : first + at_once])) for first in range(0, len(places), at_once))
    return pl.DataFrame([series for part in parts for series in part.collect(engine="in-memory")])


@dataclass(frozen=True)
class WholeFilePartition(Partition):
    """A file of a kind that can't be read in parts."""

    file: File
    options: Options
    raw: bool

    def load(self, columns: Columns) -> Table:
        """Read the file, with all its columns."""
        self.file.check()
        source = replace(open_source(self.file.path), name=self.file.name)
        return self.file.completed(read_file(source, file_format(source), self.options, self.raw))


@dataclass(frozen=True)
class TextPartition(Partition):
    """The bytes `span` of a delimited file, which follow `lines_before` lines of rows."""

    file: File
    layout: CsvLayout
    span: tuple[int, int]
    lines_before: int
    last: bool
    encoding: TextEncoding
    raw: bool
    as_text: frozenset[str] = frozenset()

    def load(self, columns: Columns) -> Table:
        """Parse the rows, with all their columns."""
        self.file.check()
        with reading(self.file.name, "text"):
            source = self._source()
            table = read_rows(source, self.layout, self.raw, self.as_text, self.lines_before, self.last)
        return self.file.completed(table)

    def _source(self) -> Source:
        """The preamble and these rows, in UTF-8."""
        start, stop = self.span
        with self.file.path.open("rb") as file:
            file.seek(start)
            rows = Source(self.file.name, "", file.read(stop - start))
        rows = rows.for_polars(self.encoding, self.layout.preamble_lines + self.lines_before)
        return replace(rows, content=self.layout.preamble.encode() + rows.whole())
