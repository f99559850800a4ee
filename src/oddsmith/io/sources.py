"""A file or standard input as bytes: unpacked, and recoded to UTF-8 where it is text."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError, LimitError, OddsmithError
from oddsmith.base.output import PathLike
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.columns.names import nearest_names
from oddsmith.io.encodings import UTF_8, WINDOWS, decode, detect_encoding
from oddsmith.io.folders import names_many
from oddsmith.io.notes import ReadAsWindows1252
from oddsmith.notes.note import Note

MAX_UNPACKED = 4 << 30

_PACKERS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_HEAD_BYTES = 2**16
_SAMPLE_BYTES = 2**14
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_LONE_RETURN = re.compile(rb"\r(?!\n|\Z)")


class TextEncoding(Struct, frozen=True):
    """How a text file's characters and line ends are stored.

    Attributes:
        name: Python's name for the encoding.
        is_known: False if only ASCII was seen. That is read as UTF-8 until some other byte is met.
        needs_recoding: Whether the bytes must be rewritten before Polars can parse them.
        has_lone_returns: Whether lines end in a carriage return alone, as on an old Mac.
        notes: A warning, if the encoding may have been detected wrongly.
    """

    name: str
    is_known: bool
    needs_recoding: bool
    has_lone_returns: bool
    notes: tuple[Note, ...]

    @property
    def is_wide(self) -> bool:
        """Whether a line end takes more than one byte, as in UTF-16."""
        return b"\n".decode(self.name, "replace") != "\n"


class Source(Struct, frozen=True):
    """The bytes of one file.

    `content` is a path for as long as libraries can read the file in place. `known_encoding` is set once that
    of the content has been given or detected, so that it is detected only once.
    """

    name: str
    suffix: str
    content: Path | bytes
    notes: tuple[Note, ...] = ()
    known_encoding: str | None = None

    @property
    def size(self) -> int:
        """The number of bytes."""
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def open(self) -> IO[bytes]:
        """A binary stream, at the start."""
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    def head(self, size: int) -> bytes:
        """The first `size` bytes."""
        with self.open() as file:
            return file.read(size)

    def tail(self, size: int) -> bytes:
        """The last `size` bytes."""
        with self.open() as file:
            file.seek(max(self.size - size, 0))
            return file.read()

    def whole(self) -> bytes:
        """All the bytes."""
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def encoding(self, given: str | None, searched: int = _HEAD_BYTES) -> TextEncoding:
        """The encoding that the user has `given`, or else the one detected in the first `searched` bytes."""
        head = self.head(searched + _SAMPLE_BYTES)
        name = given or self.known_encoding
        notes: tuple[Note, ...] = ()
        if name is None and (sample := _telling_sample(head, searched)):
            name = detect_encoding(sample, self.name)
            if name == WINDOWS:
                notes = (ReadAsWindows1252(source=self.name),)
        has_lone_returns = _LONE_RETURN.search(head, 0, _HEAD_BYTES) is not None
        # Recoding refuses NUL bytes, which Polars would take for text.
        needs_recoding = name not in (None, UTF_8) or has_lone_returns or b"\0" in head
        return TextEncoding(name or UTF_8, name is not None, needs_recoding, has_lone_returns, notes)

    def decoded(self, given: str | None, lines_before: int = 0) -> "Source":
        """All the text checked and recoded: in UTF-8, with plain line ends."""
        encoding = self.encoding(given, searched=self.size)
        text = decode(self.whole(), encoding.name, self.name, lines_before)
        content = text.encode(errors="replace")
        return replace(self, content=content, notes=self.notes + encoding.notes, known_encoding=UTF_8)

    def for_polars(self, encoding: TextEncoding, lines_before: int = 0) -> "Source":
        """The text as Polars needs it. Most files are so already, and aren't read."""
        name = encoding.name if encoding.is_known else None
        source = replace(self, notes=self.notes + encoding.notes, known_encoding=name)
        return source.decoded(None, lines_before) if encoding.needs_recoding else source


def _telling_sample(head: bytes, searched: int) -> bytes:
    """Whole characters from near the first byte that isn't ASCII, since only those tell encodings apart."""
    first = None if head.isascii() else _NOT_ASCII.search(head, 0, searched)
    if first is None:
        return b""
    start = max(first.start() - 20, 0)
    end = start + _SAMPLE_BYTES
    # In any of the encodings, a character ends after four aligned ASCII bytes.
    while end < len(head) and end > start + 24 and not head[end - 4 : end].isascii():
        end -= 4
    return head[start:end]


def existing_path(given: PathLike) -> Path:
    """The path, or an error that offers the nearest names in its folder."""
    with reading(str(given)[:200], "a file"):
        path = Path(given).expanduser()
        if path.exists():
            return path
        if "://" in str(given):
            raise DataError(f"{given} is an address, not a file. Download it first.")
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        if nearest := nearest_names(beside[:5000], path.name):
            raise DataError(f"There is no file {given}. Did you mean {listed(nearest, joiner='or')}?")
        raise DataError(f"There is no file {given}. Check the path.")


def open_source(given: PathLike) -> Source:
    """The unpacked bytes of one file, or of standard input for "-"."""
    if given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError(
                '"-" reads standard input, but nothing is piped to it. Give a file, or pipe one in.'
            )
        return _unpacked(Source("standard input", "", sys.stdin.buffer.read()))
    if os.path.isdir(os.path.expanduser(given)) or ("*" in str(given) and names_many(given)):
        raise DataError(f"{given} is a folder or a pattern, and one file is needed here. Name a file in it.")
    path = existing_path(given)
    if path.is_char_device() or path.is_block_device():
        raise DataError(f'{given} is a device. Name a file, or "-" for standard input.')
    with reading(path.name, "a file"):
        # A pipe can be read only once.
        content = path if path.is_file() else path.read_bytes()
        return _unpacked(Source(path.name, path.suffix.lower(), content))


def packer_of(source: Source) -> str | None:
    """The module that unpacks a source, if it is packed."""
    magic = source.head(8)
    return next((module for start, module in _PACKERS.items() if re.match(start, magic)), None)


def inner_suffix(name: str) -> str:
    """The suffix of what a packed file holds: .csv for a.csv.gz."""
    return Path(Path(name).stem).suffix.lower()


def _unpacked(source: Source) -> Source:
    if (packer := packer_of(source)) is not None:
        with reading(source.name, f"a {packer} file"), source.open() as packed:
            content = _read_limited(import_module(packer).open(packed), source.name)
        return replace(source, suffix=inner_suffix(source.name), content=content)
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
    """Turn any error inside into a `DataError` that names the file and the `kind` that it was read as.

    Other libraries meet damaged files with errors of every class.
    """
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
