"""Looks at a file's head or footer, and cuts the file into pieces."""

import math
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO

import polars as pl

from oddsmith.columns.convert.arrow import StoredTypes, parquet_types
from oddsmith.columns.options import Options
from oddsmith.io.csv.dialect import find_layout, read_head
from oddsmith.io.csv.rows import whole_rows
from oddsmith.io.encodings import find_encoding
from oddsmith.io.formats import TEXT, file_format
from oddsmith.io.partitions import File, Partition, TextPartition, WholeFilePartition, scan_parquet
from oddsmith.io.sources import Source, packer_of, reading

# A piece is about 32 MB once it is read. Text is held twice or more while it is parsed.
PARTITION_CELLS = 2**22
PARTITION_BYTES = 2**24
_MOST_PIECE_ROWS = 2**19
_HEAD_BYTES = 2**16
_LONGEST_ROW = 2**26
# A packed file, or one with no columnar layout, is taken to grow this much when it is read.
_GROWTH = 5


@dataclass(frozen=True)
class FileSummary:
    """What a file's head or footer tells. Only Parquet tells its `schema`, `rows` and declared `types`."""

    file: File
    kind: str
    packer: str | None = None
    schema: pl.Schema | None = None
    rows: int = 0
    types: StoredTypes = StoredTypes()

    @property
    def bytes_in_memory(self) -> int:
        if self.schema is not None:
            return 8 * self.rows * cells_in_row(self.schema)
        return self.file.size * (1 if self.kind in (TEXT, "Arrow") and not self.packer else _GROWTH)


def cells_in_row(schema: pl.Schema | dict[str, pl.DataType]) -> int:
    """In units of eight bytes. Text takes about three."""
    return sum(
        math.prod(dtype.shape) if isinstance(dtype, pl.Array) else 3 if dtype == pl.String else 1
        for dtype in schema.values()
    )


def rows_in_partition(cells: int) -> int:
    return min(max(PARTITION_CELLS // max(cells, 1), 1), _MOST_PIECE_ROWS)


def summarise_file(file: File) -> FileSummary:
    file.check()
    with reading(file.name, "a file"):
        source = Source(file.name, Path(file.name).suffix.lower(), file.path)
        if packer := packer_of(source):
            with import_module(packer).open(file.path) as plain:
                inside = Source(file.name, Path(Path(file.name).stem).suffix.lower(), plain.read(64))
            return FileSummary(file, file_format(inside), packer)
        kind = file_format(source)
    if kind != "Parquet":
        return FileSummary(file, kind)
    with reading(file.name, kind):
        rows = scan_parquet(file.path)
        stored = rows.collect_schema()
        types = parquet_types(file.path, stored)
        schema = file.completed(types.table(pl.DataFrame(schema=stored)).frame).schema
        return FileSummary(file, kind, None, schema, rows.select(pl.len()).collect().item(), types)


def partition_file(
    options: Options, raw: bool, scratch: Callable[[], Path] | None, seen: FileSummary
) -> list[Partition]:
    """Text is cut at the ends of rows. If it is packed or in UTF-16, that takes a plain `scratch` copy."""
    file = seen.file
    whole: list[Partition] = [WholeFilePartition(file.name, file, options, raw)]
    if seen.kind != TEXT or options.sheet is not None or file.name.lower().endswith(".zip"):
        return whole
    with reading(file.name, "text"):
        if seen.packer is not None:
            if scratch is None:
                return whole
            with import_module(seen.packer).open(file.path) as plain:
                file = replace(copy_to_file(file.name, plain, scratch()), constants=file.constants)
        head = Source(file.name, "", file.path).head(_HEAD_BYTES)
        is_wide = b"\0" in head[:1024] or b"\n".decode(options.encoding or "ascii", "replace") != "\n"
        if is_wide or re.search(rb"\r(?!\n|\Z)", head):
            if scratch is None or file.size <= PARTITION_BYTES:
                return whole
            if is_wide:
                file = _rewritten(file, scratch(), options.encoding or find_encoding(head, file.name))
                options = replace(options, encoding=None)
            else:
                file = _rewritten(file, scratch())
        return list(_cut_text(file, options, raw))


def copy_to_file(name: str, content: IO[bytes], path: Path) -> File:
    with path.open("wb") as copy:
        shutil.copyfileobj(content, copy, 2**22)
    return File.at(path, name)


def _rewritten(file: File, path: Path, encoding: str | None = None) -> File:
    """With plain line ends, and in UTF-8 if an encoding is given. Otherwise all other bytes stay."""
    errors = "strict" if encoding else "surrogateescape"
    with (
        file.path.open(encoding=encoding or "utf-8", errors=errors) as text,
        path.open("w", encoding="utf-8", errors=errors, newline="\n") as copy,
    ):
        shutil.copyfileobj(text, copy, 2**22)
    return File.at(path, file.name, file.constants)


def _cut_text(file: File, options: Options, raw: bool) -> Iterator[TextPartition]:
    head = Source(file.name, "", read_head(Source(file.name, "", file.path), options))
    recoded, layout = find_layout(head, options, raw)
    start = sum(map(len, head.open().readlines()[: layout.preamble_lines]))
    if layout.preamble and not layout.preamble.endswith("\n"):
        start = file.size
    # Each piece gets a copy of the preamble, for which its number of lines is enough.
    header = replace(layout.header, notes=recoded.notes + layout.header.notes)
    layout = replace(layout, header=header, preamble="\n" * max(layout.preamble_lines, start == file.size))
    lines_before = 0
    with file.path.open("rb") as text:
        while True:
            text.seek(start)
            # The last piece is never tiny, so that it holds the whole of any footer.
            last = start + PARTITION_BYTES + PARTITION_BYTES // 8 >= file.size
            block = b"" if last else _next_rows(text, layout.separator)
            last = last or start + len(block) == file.size
            span = (start, file.size if last else start + len(block))
            line = lines_before + layout.preamble_lines + 1
            name = file.name + (f", from line {line:,}" if lines_before else "")
            yield TextPartition(
                name, file, layout, span, lines_before, last, options.encoding, recoded is not head, raw
            )
            if last:
                return
            start += len(block)
            lines_before += block.count(b"\n")


def _next_rows(text: IO[bytes], separator: str) -> bytes:
    """About a piece's worth of whole rows, or one row that is longer."""
    block = text.read(PARTITION_BYTES)
    while not (end := whole_rows(block, separator)):
        more = text.read(len(block))
        if not more:
            return block
        if len(block) > _LONGEST_ROW:  # A quote that never closes: reading the piece will name its line.
            return block[: block.rfind(b"\n") + 1] or block
        block += more
    return block[:end]
