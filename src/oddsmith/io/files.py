"""Summarises a file from its head or footer, and cuts it into partitions."""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import IO

import polars as pl
from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.columns.convert.arrow import StoredTypes, parquet_types
from oddsmith.columns.options import Options
from oddsmith.io.csv.dialect import find_layout, read_head
from oddsmith.io.csv.rows import whole_rows
from oddsmith.io.encodings import UTF_8
from oddsmith.io.formats import TEXT, file_format
from oddsmith.io.partitions import File, Partition, TextPartition, WholeFilePartition, scan_parquet
from oddsmith.io.sources import Source, TextEncoding, inner_suffix, packer_of, reading

# A partition is about 32 MB once it is read. Text is held twice or more while it is parsed.
PARTITION_CELLS = 2**22
PARTITION_BYTES = 2**24
_MOST_PARTITION_ROWS = 2**19
_LONGEST_ROW = 2**26
_COPY_BYTES = 2**22
# A packed file, or one with no columnar layout, is taken to grow this much when it is read.
_GROWTH = 5
_CELLS_OF_TEXT = 3


class FileSummary(Struct, frozen=True):
    """What a file's head or footer tells. Only Parquet tells its `schema`, `rows` and declared `types`."""

    file: File
    kind: str
    packer: str | None = None
    schema: pl.Schema | None = None
    rows: int = 0
    types: StoredTypes = StoredTypes()

    @property
    def bytes_in_memory(self) -> int:
        """About how much memory the file's table takes."""
        if self.schema is not None:
            return 8 * self.rows * cells_in_row(self.schema)
        if self.kind in (TEXT, "Arrow") and not self.packer:
            return self.file.size
        return _GROWTH * self.file.size


def cells_in_row(schema: Mapping[str, pl.DataType]) -> int:
    """The size of a row in memory, in cells of eight bytes."""
    cells = 0
    for dtype in schema.values():
        if isinstance(dtype, pl.Array):
            cells += math.prod(dtype.shape)
        elif dtype == pl.String:
            cells += _CELLS_OF_TEXT
        else:
            cells += 1
    return cells


def rows_in_partition(cells: int) -> int:
    """How many rows of so many `cells` make a partition."""
    return min(max(PARTITION_CELLS // max(cells, 1), 1), _MOST_PARTITION_ROWS)


def summarise_file(file: File) -> FileSummary:
    """A file's format and, if it is Parquet, what its footer says. No rows are read."""
    file.check()
    with reading(file.name, "a file"):
        source = Source(file.name, Path(file.name).suffix.lower(), file.path)
        if packer := packer_of(source):
            with import_module(packer).open(file.path) as plain:
                inside = Source(file.name, inner_suffix(file.name), plain.read(64))
            return FileSummary(file, file_format(inside), packer)
        kind = file_format(source)
    if kind != "Parquet":
        return FileSummary(file, kind)
    with reading(file.name, kind):
        scan = scan_parquet(file.path)
        stored = scan.collect_schema()
        types = parquet_types(file.path, stored)
        schema = file.completed(types.table(pl.DataFrame(schema=stored))).frame.schema
        return FileSummary(
            file, kind, schema=schema, rows=scan.select(pl.len()).collect().item(), types=types
        )


def partition_file(
    options: Options, raw: bool, scratch: Callable[[], Path] | None, summary: FileSummary
) -> list[Partition]:
    """Cut a text file at the ends of rows. A file of any other format is one partition.

    Text that is packed, in UTF-16 or with an old Mac's line ends is first copied to a `scratch` path.
    """
    file = summary.file
    whole: list[Partition] = [WholeFilePartition(file.name, file, options, raw)]
    if summary.kind != TEXT or options.sheet is not None or file.name.lower().endswith(".zip"):
        return whole
    with reading(file.name, "text"):
        if summary.packer is not None:
            if scratch is None:
                return whole
            with import_module(summary.packer).open(file.path) as plain:
                file = replace(copy_to_file(file.name, plain, scratch()), constants=file.constants)
        encoding = Source(file.name, "", file.path).encoding(options.encoding)
        if encoding.is_wide or encoding.has_lone_returns:
            if scratch is None or file.size <= PARTITION_BYTES:
                return whole
            file = _copy_in_utf8(file, encoding.name, scratch())
            encoding = replace(encoding, name=UTF_8, has_lone_returns=False)
        return list(_partition_text(file, encoding, options, raw))


def copy_to_file(name: str, content: IO[bytes], path: Path) -> File:
    """Copy a stream to `path`. Messages go on calling it by its `name`."""
    with path.open("wb") as copy:
        shutil.copyfileobj(content, copy, _COPY_BYTES)
    return File.at(path, name)


def _copy_in_utf8(file: File, encoding: str, path: Path) -> File:
    """A copy with plain line ends. A byte that isn't text stays, for its partition to name the line."""
    with (
        file.path.open(encoding=encoding, errors="surrogateescape") as text,
        path.open("w", encoding=UTF_8, errors="surrogateescape", newline="\n") as copy,
    ):
        shutil.copyfileobj(text, copy, _COPY_BYTES)
    return File.at(path, file.name, file.constants)


def _partition_text(
    file: File, encoding: TextEncoding, options: Options, raw: bool
) -> Iterator[TextPartition]:
    head = Source(file.name, "", read_head(Source(file.name, "", file.path), options))
    layout = find_layout(head.for_polars(encoding), options, raw)
    start = sum(map(len, head.open().readlines()[: layout.preamble_lines]))
    if layout.preamble and not layout.preamble.endswith("\n"):  # The file ends with its header.
        start = file.size
    # Each partition gets a copy of the preamble, for which its number of lines is enough.
    preamble_lines = layout.preamble_lines
    if start == file.size:
        preamble_lines = max(preamble_lines, 1)
    layout = replace(layout, preamble="\n" * preamble_lines)

    lines_before = 0
    last = False
    with file.path.open("rb") as text:
        while not last:
            text.seek(start)
            # The last partition is never tiny, so that it holds the whole of any footer.
            if start + PARTITION_BYTES + PARTITION_BYTES // 8 >= file.size:
                rows = b""
                stop = file.size
            else:
                rows = _next_rows(text, layout.separator)
                stop = start + len(rows)
            last = stop == file.size
            name = file.name
            if lines_before:
                name += f", from line {lines_before + preamble_lines + 1:,}"
            yield TextPartition(name, file, layout, (start, stop), lines_before, last, encoding, raw)
            start = stop
            lines_before += rows.count(b"\n")


def _next_rows(text: IO[bytes], separator: str) -> bytes:
    """About a partition's worth of whole rows, or one row that is longer."""
    data = text.read(PARTITION_BYTES)
    while not (end := whole_rows(data, separator)):
        more = text.read(len(data))
        if not more:
            return data
        if len(data) > _LONGEST_ROW:  # A quote that never closes: reading the partition will name its line.
            return data[: data.rfind(b"\n") + 1] or data
        data += more
    return data[:end]
