"""Writes a file whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith.base.errors import DataError

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """The real path to write. Call it before long work, so that a mistake costs nothing."""
    destination = Path(path).expanduser().resolve()
    if destination.is_dir():
        raise DataError(f"{path} is a folder. Give a file name to write to.")
    if not destination.parent.is_dir():
        raise DataError(
            f"Can't write {path}: the folder {destination.parent} doesn't exist. Create it first."
        )
    if destination.exists():
        if not destination.is_file():
            raise DataError(f"{path} is not an ordinary file. Give a file name to write to.")
        if any(os.path.exists(source) and destination.samefile(source) for source in inputs):
            raise DataError(f"{path} is an input, and writing there would destroy it. Choose another name.")
    return destination


@contextmanager
def writing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends without an error."""
    destination = check_destination(path, inputs)
    scratch = destination.with_name(f".{os.urandom(6).hex()}{destination.suffix}")
    try:
        yield scratch
        if destination.exists():
            shutil.copymode(destination, scratch)
        scratch.replace(destination)
    except OSError as error:
        raise DataError(f"Can't write {path}: {error.strerror or error}. Choose another place.") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    with writing(path, inputs) as scratch:
        scratch.write_bytes(text.encode())
