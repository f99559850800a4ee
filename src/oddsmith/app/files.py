"""The only files that the app reads: those that were uploaded, or named at launch."""

import re
import secrets
from pathlib import Path, PurePosixPath
from zipfile import ZipFile, is_zipfile

from msgspec import Struct

from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import counted
from oddsmith.io.images.pictures import PICTURE_SUFFIXES
from oddsmith.io.images.table import looks_like_images
from oddsmith.io.sources import reading

MOST_UPLOADED = 2**30
_MOST_PACKED_FILES = 200_000
EXAMPLE = Path(__file__).with_name("static") / "credit.csv"


class Held(Struct, frozen=True):
    """A file or folder that may be read.

    Attributes:
        name: What the user calls it.
        read_as: The same for the code that is shown. For a zip of pictures it is a folder, in `unpacked_as`.
    """

    name: str
    path: Path
    read_as: str
    is_images: bool
    unpacked_as: str | None = None


class Files:
    """Files by name. New rows to score are kept apart, since their file may be named like the table."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.sources: dict[str, Held] = {}
        self.batches: dict[str, Held] = {}

    def source(self, name: str) -> Held:
        """A table or images to fit to, or the images' labels."""
        return _found(self.sources, name)

    def batch(self, name: str) -> Held:
        """New rows."""
        return _found(self.batches, name)

    def new_path(self, name: str) -> Path:
        """A place in a scratch folder of its own. It keeps the name, which tells a format and is quoted."""
        folder = self._scratch / secrets.token_hex(8)
        folder.mkdir()
        return folder / (re.sub(r'[\\/:*?"<>|\[\]\x00-\x1f]', "_", name[-60:]).strip(". ") or "file")

    def hold(self, name: str, path: Path) -> Held:
        """Look at a file, and unpack it if it is a zip of pictures."""
        if not _is_zip_of_pictures(path):
            return Held(name, path, name, looks_like_images(path))
        stem = re.sub(r"\.zip$", "", name, flags=re.IGNORECASE)
        root = folder = self.new_path(path.stem)
        _unpack(path, root)
        # A zip of a folder has that folder at its top, and the labels' folders in it.
        while len(inside := _visible(folder)) == 1 and any(map(Path.is_dir, _visible(inside[0]))):
            folder = inside[0]
        return Held(name, folder, PurePosixPath(stem, *folder.relative_to(root).parts).as_posix(), True, stem)


def too_large(name: str) -> LimitError:
    """For an upload past the limit."""
    return LimitError(
        f"{name:.80} is over the limit of {MOST_UPLOADED / 2**30:g} GB for an upload. "
        "Name it when you start: oddsmith app FILE"
    )


def _found(held: dict[str, Held], name: str) -> Held:
    if name not in held:
        raise DataError(f"{name:.80} isn't open. Drop that file on the page.")
    return held[name]


def _visible(folder: Path) -> list[Path]:
    return [each for each in folder.glob("*") if not each.name.startswith((".", "__MACOSX"))]


def _is_zip_of_pictures(path: Path) -> bool:
    if path.suffix.lower() != ".zip" or not is_zipfile(path):
        return False
    with reading(path.name, "a zip file"), ZipFile(path) as archive:
        suffixes = [PurePosixPath(name).suffix.lower() for name in archive.namelist()]
    return sum(suffix in PICTURE_SUFFIXES for suffix in suffixes) > 1


def _unpack(path: Path, folder: Path) -> None:
    """ZipFile keeps every member inside the folder, makes no links, and stops at each one's stated size."""
    with reading(path.name, "a zip file"), ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > _MOST_PACKED_FILES or sum(each.file_size for each in members) > MOST_UPLOADED:
            raise LimitError(
                f"{path.name} unpacks to over {MOST_UPLOADED / 2**30:g} GB or "
                f"{counted(_MOST_PACKED_FILES, 'file')}. Unpack it, and start with: oddsmith app FOLDER"
            )
        archive.extractall(folder, [each for each in members if not each.filename.startswith("__MACOSX")])
