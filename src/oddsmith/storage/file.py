"""Saving a model to its file, and loading it again."""

import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from oddsmith.base.errors import LimitError, ModelFileError, OddsmithError
from oddsmith.base.output import MODEL, PathLike, check_destination, writing
from oddsmith.base.records import replace
from oddsmith.base.version import __version__
from oddsmith.model.fitted import FittedModel
from oddsmith.storage import format_1
from oddsmith.storage.agreement import ContradictionError, check_agreement, check_shown_threshold
from oddsmith.storage.checks import require
from oddsmith.storage.conversion import file_of, model_of
from oddsmith.storage.notes import EditedFile
from oddsmith.storage.schema import FORMAT, VERSION, FileHeader, ModelFile
from oddsmith.storage.text import checksum, laid_out

LARGEST_FILE = 2**31

_REMEDY = (
    "Restore it from a copy. To change a threshold, use decide and save again; for anything else, fit again."
)
# What the contents of a file can make the schema, the checks or a constructor raise.
_FAULTS = (
    OddsmithError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RecursionError,
    pl.exceptions.PolarsError,
)


def save(model: FittedModel, path: PathLike) -> None:
    """Write the model as JSON, whole or not at all.

    A loaded model may replace its own file, but no model may replace the data that it was fitted to.
    """
    inputs = model.inputs if model.has_rows else ()
    check_destination(path, inputs, MODEL)
    # Passing through the schema gives each number its declared type, so a loaded model saves the same bytes.
    text = msgspec.json.encode(file_of(model), enc_hook=_plain_number)
    content = msgspec.to_builtins(msgspec.json.decode(text, type=ModelFile))
    content["checksum"] = checksum(msgspec.json.encode(content))
    with writing(path, inputs, MODEL) as scratch:
        scratch.write_bytes(laid_out(content) + b"\n")


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value).__name__} has no place in a model file")


def load(path: PathLike) -> FittedModel:
    """Open a model file of this format or an earlier one. Any fault in it is a `ModelFileError`."""
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"load was given a {type(path).__name__}. Give the path of a model file.")
    text = _read_text(Path(path).expanduser())
    try:
        return _read_model(text, path)
    except ContradictionError as error:
        raise ModelFileError(f"{path} was edited, and contradicts itself: {error}. {_REMEDY}") from None
    except ModelFileError:
        raise
    except _FAULTS as error:
        raise ModelFileError(
            f"{path} is damaged, or is not a model file ({str(error)[:200]}). "
            "Restore it from a copy, or save the model again."
        ) from None


def _read_text(path: Path) -> str:
    try:
        size = path.stat().st_size
        if size > LARGEST_FILE:
            raise LimitError(
                f"{path} has {size:,} bytes, and a model file has at most {LARGEST_FILE:,}. Check the path."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelFileError(f"Can't read the model {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ModelFileError(
            f"{path} is not UTF-8 text, so it is not a model file as saved. Check the path."
        ) from None


def _read_model(text: str, path: PathLike) -> FittedModel:
    header = msgspec.json.decode(text, type=FileHeader)
    _check_header(header, path)
    place = Path(path).expanduser().resolve()
    if header.version == format_1.VERSION:
        file = format_1.decode(text)
        _check_checksum(header, text, path)
        model = model_of(file, place)
        _check_edits(header, format_1.as_stated(model))
        model = format_1.complete(model)
    else:
        file = _decode(text, header, path)
        _check_checksum(header, text, path)
        model = model_of(file, place)
        _check_edits(header, model)

    if header.checksum is None and not any(note.kind == EditedFile.kind for note in model.notes):
        return replace(model, notes=(*model.notes, EditedFile()))
    return model


def _check_checksum(header: FileHeader, text: str, path: PathLike) -> None:
    if header.checksum is not None and header.checksum != checksum(text):
        raise ModelFileError(f"{path} is damaged, or was edited: its checksum no longer matches. {_REMEDY}")


def _check_edits(header: FileHeader, model: FittedModel) -> None:
    check_shown_threshold(model)
    if header.checksum is None:
        check_agreement(model)


def _check_header(header: FileHeader, path: PathLike) -> None:
    if header.format != FORMAT:
        raise ModelFileError(f"{path} is JSON, but not an oddsmith model. Give a file that save wrote.")
    if header.version > VERSION:
        raise ModelFileError(
            f"{path} has format version {header.version}, and this oddsmith ({__version__}) reads up to "
            f"{VERSION}. It comes from a newer version: upgrade oddsmith to open it."
        )
    require(header.version >= 1, "version")


def _decode(text: str, header: FileHeader, path: PathLike) -> ModelFile:
    """A file that is just as another release wrote it, yet doesn't suit the schema, has a newer part."""
    try:
        return msgspec.json.decode(text, type=ModelFile)
    except msgspec.ValidationError as error:
        if header.written_by == f"oddsmith {__version__}" or header.checksum != checksum(text):
            raise
        raise ModelFileError(
            f"{path} was saved by {header.written_by:.40}, and has a part that this oddsmith ({__version__}) "
            f"doesn't know ({str(error)[:200]}). Upgrade oddsmith to open it."
        ) from None
