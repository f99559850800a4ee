"""What is built for the first report, and kept on disk for later ones."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError

from jinja2.bccache import Bucket, FileSystemBytecodeCache

from oddsmith.base.version import __version__


def cache_folder() -> Path:
    """oddsmith's folder among the user's caches. It may not exist yet."""
    if given := os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA"):
        return Path(given) / "oddsmith"
    caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path.home() / caches / "oddsmith"


class CompiledTemplates(FileSystemBytecodeCache):
    """Compiling the templates takes longer than filling them in. A copy that can't be read is made again."""

    def __init__(self) -> None:
        super().__init__("", f"template-{__version__}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        """Fill the bucket from its file, if there is a sound one."""
        with suppress(OSError, RuntimeError, EOFError, UnpicklingError):
            self.directory = str(cache_folder())
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        """Keep the bucket. There may be no home, or none that can be written to."""
        with suppress(OSError, RuntimeError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)
