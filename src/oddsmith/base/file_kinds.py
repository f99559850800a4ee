"""The kinds of file that oddsmith writes, other than tables, and how each is told from a user's own."""

from collections.abc import Callable
from pathlib import Path

from oddsmith.base.output import FileKind, contains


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
