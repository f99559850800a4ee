"""A file or standard input as bytes, unpacked."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO

import polars as pl

from oddsmith.base.errors import DataError, LimitError, OddsmithError
from oddsmith.base.output import PathLike
from oddsmith.base.words import listed
from oddsmith.io.encodings import decoded, encoding_notes, find_encoding
from oddsmith.io.folders import names_many
from oddsmith.notes.note import Note

MAX_UNPACKED = 4 << 30

_PACKERS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\xfd7zXZ": "lzma"}


@dataclass(frozen=True)
class Source:
    """`content` is a path for as long as libraries can read the file in place."""

    name: str
    suffix: str
    content: Path | bytes
    notes: tuple[Note, ...] = ()

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def tail(self, size: int) -> bytes:
        with self.open() as file:
            file.seek(max(file.seek(0, io.SEEK_END) - size, 0))
            return file.read()

    def whole(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def text(self, encoding: str | None) -> str:
        """With plain line ends."""
        data = self.whole()
        return decoded(data, encoding or find_encoding(data, self.name), self.name)

    def in_utf8(self, encoding: str | None, lines_before: int = 0) -> "Source":
        """The same text in UTF-8, with plain line ends."""
        data = self.whole()
        notes = self.notes
        if encoding is None:
            encoding = find_encoding(data, self.name)
            notes += encoding_notes(encoding, self.name)
        text = decoded(data, encoding, self.name, lines_before)
        return replace(self, content=text.encode(errors="replace"), notes=notes)


def existing_path(given: PathLike) -> Path:
    with reading(str(given)[:200], "a file"):
        path = Path(given).expanduser()
        if path.exists():
            return path
        if "://" in str(given):
            raise DataError(f"{given} is an address, not a file. Download it first.")
        from oddsmith.columns.names import nearest_names

        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        nearest = listed(nearest_names(beside[:5000], path.name), joiner="or")
        raise DataError(
            f"There is no file {given}. " + (f"Did you mean {nearest}?" if nearest else "Check the path.")
        )


def open_source(given: PathLike) -> tuple[Source, Path | None]:
    """The bytes behind a path or "-", and the path if there is one."""
    if given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError(
                '"-" reads standard input, but nothing is piped to it. Give a file, or pipe one in.'
            )
        return _unpacked(Source("standard input", "", sys.stdin.buffer.read())), None
    if os.path.isdir(os.path.expanduser(given)) or ("*" in str(given) and names_many(given)):
        raise DataError(f"{given} is a folder or a pattern, and one file is needed here. Name a file in it.")
    path = existing_path(given)
    if path.is_char_device() or path.is_block_device():
        raise DataError(f'{given} is a device. Name a file, or "-" for standard input.')
    with reading(path.name, "a file"):
        # A pipe can be read only once.
        return _unpacked(
            Source(path.name, path.suffix.lower(), path if path.is_file() else path.read_bytes())
        ), path


def packer_of(source: Source) -> str | None:
    """The module that unpacks a source, if it is packed."""
    magic = source.head(8)
    return next((module for start, module in _PACKERS.items() if re.match(start, magic)), None)


def _unpacked(source: Source) -> Source:
    if (packer := packer_of(source)) is not None:
        with reading(source.name, f"a {packer} file"), source.open() as packed:
            content = _read_limited(import_module(packer).open(packed), source.name)
        return replace(source, suffix=Path(Path(source.name).stem).suffix.lower(), content=content)
    return _unzipped(source) if source.suffix == ".zip" else source


def _unzipped(source: Source) -> Source:
    from zipfile import ZipFile

    with reading(source.name, "a zip file"), source.open() as packed, ZipFile(packed) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise DataError(f"{source.name} holds {len(names)} files, not one. Unpack it and name the table.")
        content = _read_limited(archive.open(names[0]), source.name)
    return replace(source, suffix=Path(names[0]).suffix.lower(), content=content)


def _read_limited(file: IO[bytes], name: str) -> bytes:
    content = io.BytesIO()
    while block := file.read(1 << 24):
        if content.tell() + len(block) > MAX_UNPACKED:
            raise LimitError(f"{name} unpacks to over {MAX_UNPACKED >> 30} GB, the limit. Unpack it first.")
        content.write(block)
    return content.getvalue()


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Other libraries meet damaged files with errors of every class. Make each one ours, naming the file."""
    try:
        yield
    except OddsmithError:
        raise
    except MemoryError:
        raise LimitError(f"{name} doesn't fit in memory, or is damaged. Read a part of it.") from None
    except PermissionError:
        raise DataError(f"Can't open {name}: permission denied. Check who may read it.") from None
    except (Exception, pl.exceptions.PanicException) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:160].rstrip(".")
        raise DataError(
            f"Can't read {name} as {kind}: {cause}. Check that it was saved or copied in full."
        ) from error
