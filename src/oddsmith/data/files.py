"""Finds the files behind a path, folder or pattern, and cuts each into pieces."""

import glob
import io
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen, replace
from oddsmith.base.output import PathLike
from oddsmith.data.formats import SUFFIXES, TEXT, file_format
from oddsmith.data.heads import find_layout
from oddsmith.data.options import Options
from oddsmith.data.pieces import File, Piece, TextRows, WholeFile, scan_parquet
from oddsmith.data.sources import Source, existing_path, packer_of, reading

# A piece is about 32 MB once it is read. Text is held twice or more while it is parsed.
PIECE_CELLS = 2**22
PIECE_BYTES = 2**24
_MOST_PIECE_ROWS = 2**19
_HEAD_BYTES = 2**22
# A packed file, or one with no columnar layout, is taken to grow this much when it is read.
_GROWTH = 5

_TABLES = {*SUFFIXES, ".csv", ".tsv", ".tab", ".gz", ".bz2", ".xz", ".zip"}


def names_many(given: PathLike) -> bool:
    """Whether a path is a folder or a pattern. A file's own name is never a pattern."""
    text = os.path.expanduser(given)
    is_pattern = re.search(r"[*?\[]", text) is not None and "://" not in text
    return os.path.isdir(text) or (is_pattern and not os.path.exists(text))


def find_files(given: PathLike) -> list[File]:
    """In the order of their names, with numbers by value: part-2 comes before part-10."""
    if not names_many(given):
        path = existing_path(given)
        return [File.at(path, path.name)]
    root = Path(given).expanduser()
    if is_folder := root.is_dir():
        paths = _tables_in(root)
    else:
        paths = [path for path in map(Path, glob.glob(str(root), recursive=True)) if path.is_file()]
        paths = [path for path in paths if not path.name.startswith("_") or root.name.startswith("_")]
        root = next(parent for parent in root.parents if parent.is_dir())
    if not paths:
        found = f"The folder {given} holds no tables" if is_folder else f"No file matches {given}"
        raise DataError(f"{found}. Check the path: Parquet and CSV files are best.")
    names = sorted((path.relative_to(root) for path in paths), key=_natural)
    constants = _constants(names)
    return [File.at(root / name, name.as_posix(), each) for name, each in zip(names, constants, strict=True)]


def _tables_in(folder: Path) -> list[Path]:
    """Writers leave marks and checksums beside their tables, under names that start with . or _."""
    shown = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    plain = [path for path in shown if path.suffix.lower() in ("", ".txt")]
    tables = [path for path in shown if path.suffix.lower() in _TABLES]
    return [path for path in tables if path.suffix.lower() != ".json"] or tables or plain


def _natural(name: Path) -> list[Any]:
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split("([0-9]+)", name.as_posix()))]


def _constants(names: list[Path]) -> list[dict[str, Any]]:
    """The columns of folders named like year=2024, as whole numbers where all of them are."""
    found: list[dict[str, Any]] = [
        dict(map(unquote, part.split("=", 1)) for part in name.parent.parts if "=" in part)  # type: ignore[misc]
        for name in names
    ]
    for key in dict.fromkeys(key for each in found for key in each):
        having = [each for each in found if key in each]
        present = {each[key] for each in having} - {"__HIVE_DEFAULT_PARTITION__"}
        whole = all(re.fullmatch("0|-?[1-9][0-9]{0,8}", text) for text in present)
        for each in having:
            each[key] = None if each[key] not in present else int(each[key]) if whole else each[key]
    return found


class Glance(Frozen):
    """What a file's head or footer tells. Only Parquet tells its `schema` and `rows`."""

    file: File
    kind: str
    packer: str | None = None
    schema: pl.Schema | None = None
    rows: int = 0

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


def rows_in_piece(cells: int) -> int:
    return min(max(PIECE_CELLS // max(cells, 1), 1), _MOST_PIECE_ROWS)


def glance(file: File) -> Glance:
    file.check()
    with reading(file.name, "a file"):
        source = Source(file.name, Path(file.name).suffix.lower(), file.path)
        if packer := packer_of(source):
            with import_module(packer).open(file.path) as plain:
                inside = Source(file.name, Path(Path(file.name).stem).suffix.lower(), plain.read(64))
            return Glance(file, file_format(inside), packer)
        kind = file_format(source)
    if kind != "Parquet":
        return Glance(file, kind)
    with reading(file.name, kind):
        rows = scan_parquet(file.path)
        schema = file.completed(pl.DataFrame(schema=rows.collect_schema())).schema
        return Glance(file, kind, None, schema, rows.select(pl.len()).collect().item())


def cut_other(options: Options, raw: bool, scratch: Callable[[], Path] | None, seen: Glance) -> list[Piece]:
    """Text is cut at the ends of lines. If it is packed or in UTF-16, that takes a plain `scratch` copy."""
    file, encoding = seen.file, options.encoding
    whole: list[Piece] = [WholeFile(file.name, file, options, raw)]
    if seen.kind != TEXT or options.sheet is not None or file.name.lower().endswith(".zip"):
        return whole
    with reading(file.name, "text"):
        if seen.packer is not None:
            if scratch is None:
                return whole
            with import_module(seen.packer).open(file.path) as plain:
                file = replace(copied(file.name, plain, scratch()), constants=file.constants)
        head = Source(file.name, "", file.path).head(_HEAD_BYTES)
        is_wide = b"\0" in head[:1024]
        if is_wide or re.search(rb"\r(?!\n|\Z)", head):
            if scratch is None or file.size <= PIECE_BYTES:
                return whole
            file, encoding = _recoded(file, encoding or ("utf-16" if is_wide else None), scratch()), None
            head = Source(file.name, "", file.path).head(_HEAD_BYTES)
        return list(_cut_text(file, head, replace(options, encoding=encoding), raw))


def copied(name: str, content: IO[bytes], path: Path) -> File:
    with path.open("wb") as copy:
        shutil.copyfileobj(content, copy, 2**22)
    return File.at(path, name)


def _recoded(file: File, encoding: str | None, path: Path) -> File:
    """With plain line ends, and in UTF-8 if the encoding is known. Otherwise each byte stays as it is."""
    with (
        file.path.open(encoding=encoding or "latin-1") as text,
        path.open("w", encoding="utf-8" if encoding else "latin-1", newline="\n") as copy,
    ):
        shutil.copyfileobj(text, copy, 2**22)
    return File.at(path, file.name, file.constants)


def _cut_text(file: File, head: bytes, options: Options, raw: bool) -> Iterator[TextRows]:
    if len(head) == _HEAD_BYTES:
        head = head[: head.rfind(b"\n") + 1] or head
    _, layout = find_layout(Source(file.name, "", head), options)
    start = sum(map(len, io.BytesIO(head).readlines()[: layout.preamble.count("\n")]))
    start = start if layout.preamble.endswith("\n") or not layout.preamble else file.size
    skipped = 0
    with file.path.open("rb") as text:
        while True:
            text.seek(start)
            block = text.read(PIECE_BYTES)
            # The last piece is never tiny, so that it holds the whole of any footer.
            last = start + len(block) + PIECE_BYTES // 8 >= file.size
            stop = file.size if last else start + (_end_of_rows(block) or len(block + text.readline()))
            line = skipped + layout.preamble.count("\n") + 1
            name = file.name + (f", from line {line:,}" if skipped else "")
            yield TextRows(name, file, layout, (start, stop), skipped, last, options.encoding, raw)
            if last:
                return
            start, skipped = stop, skipped + max(block.count(b"\n", 0, stop - start), 1)


def _end_of_rows(block: bytes) -> int:
    """The end of the last line that isn't inside quotes. A quote that never closes is taken for text."""
    last = end = block.rfind(b"\n") + 1
    if b'"' not in block:
        return last
    quotes = block.count(b'"', 0, end)
    while quotes % 2 and end > max(last - 2**16, 0):
        earlier = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return last if quotes % 2 or not end else end
