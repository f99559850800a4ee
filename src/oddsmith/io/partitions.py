"""Stretches of a long table, each of which can be loaded on its own, in any process."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.arrow import StoredTypes
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.options import Options
from oddsmith.columns.table import Table
from oddsmith.io.csv.dialect import CsvLayout
from oddsmith.io.csv.parse import read_rows
from oddsmith.io.formats import file_format, read_file
from oddsmith.io.reading import unnested
from oddsmith.io.sources import Source, open_source, reading

Columns = Collection[str] | None

_CELLS_FETCHED = 2**22
_BYTES_DIGESTED = 2**20
_STRETCH_BYTES = 2**16


class Stamp(NamedTuple):
    """What changes when a file is written to, and which copy of it this is."""

    size: int
    modified: int
    copy: tuple[str, int, int]

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, (platform.node(), status.st_dev, status.st_ino))


@dataclass(frozen=True)
class File:
    """A file as it was when first seen. `constants` are columns that its folders' names give: year=2024.

    One with a `digest` may be read from any copy that has the same content, whenever that was made.
    """

    path: Path
    name: str
    stamp: Stamp
    constants: Mapping[str, Any]
    digest: bytes | None = None

    @classmethod
    def at(cls, path: Path, name: str, constants: Mapping[str, Any] | None = None) -> "File":
        with reading(name, "a file"):
            return cls(path.absolute(), name, Stamp.of(path), constants or {})

    @property
    def size(self) -> int:
        return self.stamp.size

    def for_cluster(self) -> "File":
        """The file as this worker finds it, so that workers with copies of their own can compare them."""
        stamp = self._stamp_now()
        if stamp.size != self.size:
            raise self._changed(stamp)
        return replace(self, stamp=stamp, digest=self._digest_now())

    def check(self) -> None:
        stamp = self._stamp_now()
        if (stamp.size, stamp.modified) == (self.size, self.stamp.modified):
            return
        # The digest of a long file is of a sample, which could miss an edit.
        was_edited = stamp.copy == self.stamp.copy and self.size > _BYTES_DIGESTED
        if self.digest is None or stamp.size != self.size or was_edited or self._digest_now() != self.digest:
            raise self._changed(stamp)

    def _stamp_now(self) -> Stamp:
        with reading(self.name, "a file"):
            if self.path.exists():
                return Stamp.of(self.path)
        raise DataError(
            f"{self.name} has gone, or this machine can't see it. It must stay at {self.path} "
            "for as long as its rows are needed."
        )

    def _digest_now(self) -> bytes:
        """Of a short file's every byte, and of stretches spread over a long one from end to end."""
        from hashlib import blake2b

        digest = blake2b()
        split_into_blocks = _BYTES_DIGESTED // _STRETCH_BYTES
        last = max(self.size - _STRETCH_BYTES, 0)
        with reading(self.name, "a file"), self.path.open("rb") as file:
            for start in sorted(
                {last * number // (split_into_blocks - 1) for number in range(split_into_blocks)}
            ):
                file.seek(start)
                digest.update(file.read(_STRETCH_BYTES))
        return digest.digest()

    def _changed(self, now: Stamp) -> DataError:
        if now.copy[0] == self.stamp.copy[0]:
            return DataError(
                f"{self.name} has been changed since it was first read. Fit again, or on a copy."
            )
        return DataError(
            f"{self.name} on {now.copy[0]} isn't what it was on {self.stamp.copy[0]}. Give every machine the "
            "same file, leave it unchanged, and fit again."
        )

    def completed(self, frame: pl.DataFrame) -> pl.DataFrame:
        absent = {name: pl.lit(value) for name, value in self.constants.items() if name not in frame.columns}
        return unnested(frame.with_columns(**absent) if absent else frame)


@dataclass(frozen=True)
class Partition(ABC):
    name: str

    @abstractmethod
    def load(self, columns: Columns) -> Table:
        """At least these columns, or all."""


@dataclass(frozen=True)
class MemoryPartition(Partition):
    """Rows in a worker's memory. A bare matrix brings its labels, weights and split as `arrays`."""

    table: Table
    arrays: Mapping[str, Any] = field(default_factory=dict)

    def load(self, columns: Columns) -> Table:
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
        with reading(f"the scratch copy of {self.name}", "Arrow"):
            return self.found.with_frame(_collect(pl.scan_ipc(self.path, glob=False), columns))


@dataclass(frozen=True)
class ParquetPartition(Partition):
    """`group_rows` is the length of the longest row group that these rows touch."""

    file: File
    start: int
    length: int
    group_rows: int
    types: StoredTypes

    def load(self, columns: Columns) -> Table:
        self.file.check()
        with reading(self.file.name, "Parquet"):
            rows = scan_parquet(self.file.path).slice(self.start, self.length)
            # Polars fetches a group's whole length, so a long one is read a few columns at a time.
            frame = _collect(rows, columns, at_once=max(_CELLS_FETCHED // self.group_rows, 1))
            found = self.types.table(frame)
            return found.with_frame(self.file.completed(found.frame))


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _collect(rows: pl.LazyFrame, columns: Columns, at_once: int = _CELLS_FETCHED) -> pl.DataFrame:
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
        self.file.check()
        source = replace(open_source(self.file.path)[0], name=self.file.name)
        found = read_file(source, file_format(source), self.options, self.raw)
        return found.with_frame(self.file.completed(found.frame))


@dataclass(frozen=True)
class TextPartition(Partition):
    """The bytes `span` of a delimited file, which follow `lines_before` lines of rows."""

    file: File
    layout: CsvLayout
    span: tuple[int, int]
    lines_before: int
    last: bool
    encoding: str | None
    needs_recoding: bool
    raw: bool
    as_text: frozenset[str] = frozenset()

    def load(self, columns: Columns) -> Table:
        self.file.check()
        with reading(self.file.name, "text"):
            found = read_rows(
                self._source(), self.layout, self.raw, self.as_text, self.lines_before, self.last
            )
        return found.with_frame(self.file.completed(found.frame))

    def _source(self) -> Source:
        with self.file.path.open("rb") as file:
            file.seek(self.span[0])
            rows = Source(self.file.name, "", file.read(self.span[1] - self.span[0]))
        if self.needs_recoding:
            rows = rows.in_utf8(self.encoding, self.layout.preamble_lines + self.lines_before)
        return replace(rows, content=self.layout.preamble.encode() + rows.whole())
