"""Scratch files, which may hold copies of a user's rows and so must never outlast the process.

Python runs no clean-up when SIGTERM or SIGHUP ends it. While a scratch path exists, those signals remove it
first and then end the process as they would have. A program's own handlers are left as they are.
"""

import os
import shutil
import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from oddsmith.base.errors import DataError

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
_paths: set[Path] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_paths.clear)  # A child must leave its parent's files.


@contextmanager
def scratch_path(path: Path) -> Iterator[Path]:
    """Removes whatever is at `path` when the block ends, or the process does."""
    _register(path)
    try:
        yield path
    finally:
        _release(path)


def scratch_folder(owner: object) -> Path:
    """A new private folder in TMPDIR, which lasts as long as `owner`."""
    path = _temporary_name()
    _register(path)
    weakref.finalize(owner, _release, path)
    return _made(path)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A new private folder in TMPDIR, which lasts as long as the block."""
    with scratch_path(_temporary_name()) as path:
        yield _made(path)


def watch_signals() -> None:
    """Sets the handlers. Only the main thread can, so it calls this before others make scratch files."""
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _remove_all_and_end)


def _temporary_name() -> Path:
    from tempfile import gettempdir

    return Path(gettempdir(), f"oddsmith-{os.urandom(8).hex()}")


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700)
    except OSError as error:
        raise DataError(
            f"Can't make a scratch folder in {folder.parent}: {error.strerror}. Set TMPDIR to another place."
        ) from error
    return folder


def _register(path: Path) -> None:
    watch_signals()
    _paths.add(path)


def _release(path: Path) -> None:
    if path in _paths:
        _remove(path)
        _paths.discard(path)
    if not _paths and threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) == _remove_all_and_end:
                signal.signal(number, signal.SIG_DFL)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            # Other threads may still be adding files, and can't once the folder has another name.
            shutil.rmtree(path.rename(path.with_name(f"{path.name}-removed")))
        else:
            path.unlink()


def _remove_all_and_end(number: int, _: FrameType | None) -> None:
    for path in list(_paths):
        _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
