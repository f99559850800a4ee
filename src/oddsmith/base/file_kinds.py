"""The kinds of file that oddsmith writes, other than tables, and how each is told from a user's own."""

import re
from pathlib import Path

from oddsmith.base.output import FileKind, contains

# Each text export opens with a comment that names the model and the version that wrote it.
_EXPORT_HEADING = re.compile(rb"Model: .*; oddsmith \d")


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def _is_model(path: Path) -> bool:
    is_object = start_of(path).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    return is_object and contains(path, b'"oddsmith model"')


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm") or start_of(path).lower().startswith(b"<!doctype html")


def _is_text_export(path: Path) -> bool:
    return _EXPORT_HEADING.search(start_of(path)) is not None and not _is_page(path)


def _is_onnx_export(path: Path) -> bool:
    """The second field of an ONNX file is its producer's name."""
    return b"\x12\x08oddsmith" in start_of(path)[:16]


MODEL = FileKind("a model file", (".json", ".txt"), _is_model)
PAGE = FileKind("a web page", (".html", ".htm"), _is_page)
EXPORTS = {
    "sql": FileKind("an export to SQL", (".sql", ".txt"), _is_text_export),
    "python": FileKind("an export to Python", (".py", ".txt"), _is_text_export),
    "javascript": FileKind("an export to JavaScript", (".js", ".mjs", ".cjs", ".txt"), _is_text_export),
    "onnx": FileKind("an export to ONNX", (".onnx",), _is_onnx_export),
}
