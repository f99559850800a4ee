"""Writes a file whole or not at all: never over an input, and only over a file of its own kind."""

import errno
import mmap
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.scratch import scratch_path

PathLike = str | os.PathLike[str]

# Names that promise a format. Other programs would open such a file wrongly if it held anything else.
_FORMAT_SUFFIX = re.compile(
    r"\.(csv|tsv|tab|parquet|pq|arrow|feather|ipc|json|jsonl|ndjson|xml|ya?ml|toml"
    r"|xls[xmb]?|ods|z?sav|por|dta|sas7bdat|xpt|rds|rdata|db|sqlite|duckdb"
    r"|docx?|odt|rtf|pptx?|pdf|tex|md|txt|html?|ipynb|png|jpe?g|gif|svg|tiff?|webp"
    r"|gz|bz2|xz|zst|zip|tar|pkl|pickle|joblib|np[yz]|h5|onnx|pmml|sql|py|[mc]?js|ts|r)"
)


class FileKind(Struct, frozen=True):
    """What is being written: its name in a sentence, the suffixes that suit it, and how to know one."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]


def contains(path: Path, mark: bytes) -> bool:
    """Whether a file that isn't empty holds these bytes anywhere."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(mark) >= 0


def start_of(path: Path) -> bytes:
    """A file's first kilobyte."""
    with path.open("rb") as file:
        return file.read(1024)


def _is_model(path: Path) -> bool:
    is_object = start_of(path).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    return is_object and contains(path, b'"oddsmith model"')


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm") or start_of(path).lower().startswith(b"<!doctype html")


def _opening_with(words: bytes) -> Callable[[Path], bool]:
    """Each text export opens with a comment in fixed words."""
    return lambda path: start_of(path).startswith(words)


def _is_onnx_export(path: Path) -> bool:
    """The second field of an ONNX file is its producer's name."""
    return b"\x12\x08oddsmith" in start_of(path)[:16]


def _is_document(path: Path) -> bool:
    """An Office file that oddsmith wrote. Word, Excel and their like drop the mark when they save one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(DOCUMENT_MARK), 0))
        return file.read() == DOCUMENT_MARK


# The comment of an Office file's zip archive, which is its last bytes.
DOCUMENT_MARK = b"Written by oddsmith"
DOCUMENT = FileKind("an unedited document of oddsmith's", (".docx", ".xlsx"), _is_document)
MODEL = FileKind("a model file", (".json", ".txt"), _is_model)
PAGE = FileKind("a web page", (".html", ".htm"), _is_page)
EXPORTS = {
    "sql": FileKind("an export to SQL", (".sql", ".txt"), _opening_with(b"-- Scores each row of")),
    "python": FileKind("an export to Python", (".py", ".txt"), _opening_with(b'"""Scores one row with')),
    "javascript": FileKind(
        "an export to JavaScript", (".js", ".mjs", ".cjs", ".txt"), _opening_with(b"// Scores one row with")
    ),
    "onnx": FileKind("an export to ONNX", (".onnx",), _is_onnx_export),
}


def report_kind(path: PathLike) -> FileKind:
    """A report is a web page, unless its name asks for Word or Excel."""
    is_named = isinstance(path, str | os.PathLike)
    suffixes = (*DOCUMENT.suffixes, ".doc", ".odt", ".rtf")  # The last three are then told to use .docx.
    return DOCUMENT if is_named and Path(path).suffix.lower() in suffixes else PAGE


def check_destination(path: PathLike, inputs: Iterable[PathLike] = (), kind: FileKind | None = None) -> Path:
    """The real path to write. Call it before long work, so that a mistake costs nothing."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Can't write to {path!r:.60}. Give a file name.")
    try:
        named = Path(path).expanduser()
        if named.exists() and not (named.is_file() or named.is_dir()):
            raise DataError(f"{path} is not an ordinary file. Give a file name to write to.")
        destination = named.resolve()
        _check_place(path, destination)
        if destination.exists():
            _check_replaceable(path, destination, inputs)
        if kind is not None:
            _check_kind(path, destination, kind)
    except OSError as error:
        raise _cannot_write(path, error) from error
    return destination


@contextmanager
def writing(path: PathLike, inputs: Iterable[PathLike] = (), kind: FileKind | None = None) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends without an error."""
    destination = check_destination(path, inputs, kind)
    with scratch_path(destination.with_name(f".{os.urandom(6).hex()}{destination.suffix}")) as scratch:
        try:
            scratch.touch(exist_ok=False)
            if destination.exists():
                shutil.copymode(destination, scratch)  # Before any content, which may be private.
            yield scratch
            scratch.replace(destination)
        except OSError as error:
            raise _cannot_write(path, error) from error


def write_text(
    path: PathLike, text: str, inputs: Iterable[PathLike] = (), kind: FileKind | None = None
) -> None:
    """Write UTF-8 text, whole or not at all."""
    with writing(path, inputs, kind) as scratch:
        scratch.write_bytes(text.encode())


def write_standard_output(content: bytes) -> None:
    """Writes every byte or raises. An unbuffered stream may take only a part, and say so by its count."""
    if sys.stdout is None:
        raise DataError("Standard output is closed. Leave it open, or name a file with --output.")
    if not hasattr(sys.stdout, "buffer"):  # A notebook's takes only text.
        sys.stdout.write(content.decode())
        return
    try:
        sys.stdout.flush()
        rest = memoryview(content)
        while rest:
            count = sys.stdout.buffer.write(rest)
            if not count:
                raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            rest = rest[count:]
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(
            f"Can't write to standard output: {error.strerror or error}. What was written is incomplete. "
            "Make room, or send it to another place."
        ) from error


def _check_place(path: PathLike, destination: Path) -> None:
    if destination.is_dir():
        raise DataError(f"{path} is a folder. Give a file name to write to.")
    if not destination.parent.is_dir():
        raise DataError(
            f"Can't write {path}: the folder {destination.parent} doesn't exist. Create it first."
        )
    if not _may_write(destination.parent):
        raise DataError(
            f"Can't write {path}: the folder {destination.parent} is read-only. Choose another place."
        )


def _check_replaceable(path: PathLike, destination: Path, inputs: Iterable[PathLike]) -> None:
    if any(os.path.exists(source) and destination.samefile(source) for source in inputs):
        raise DataError(f"{path} is an input, and writing there would destroy it. Choose another name.")
    # An administrator may write anything, but a file without write permission was still meant to be kept.
    if not _may_write(destination) or not destination.stat().st_mode & 0o222:
        raise DataError(f"{path} is write-protected. Choose another name, or make it writable.")


def _check_kind(path: PathLike, destination: Path, kind: FileKind) -> None:
    if destination.exists() and destination.stat().st_size and not kind.recognises(destination):
        raise DataError(
            f"{path} is not {kind.name}, and writing one there would destroy it. "
            "Choose another name, or delete that file first."
        )
    suffix = Path(path).suffix.lower()
    if _FORMAT_SUFFIX.fullmatch(suffix) and suffix not in kind.suffixes:
        raise DataError(f"Can't write {kind.name} as {suffix}. End the name in {kind.suffixes[0]}.")


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _cannot_write(path: PathLike, error: OSError) -> DataError:
    return DataError(f"Can't write {path}: {error.strerror or error}. Choose another place.")
