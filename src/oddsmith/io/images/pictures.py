"""Pixels from a folder of pictures, as they look: upright, on their ground, and from 0 to 255."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Numbers, slices
from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.io.folders import matching_files
from oddsmith.io.images.arrays import check_size
from oddsmith.io.sources import reading

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm"}
)
_NOT_READ = frozenset(
    {".heic", ".heif", ".jxl", ".jp2", ".j2k", ".tga", ".pcx", ".psd", ".svg", ".eps", ".exr", ".dcm", ".nii"}
    | {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw"}
)
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
_WHITE = 255
_NEARLY_WHITE = 240
# TIFF's tags.
_SUBFILE_TYPE = 254
_BITS_PER_SAMPLE = 258


class _Picture(Struct, frozen=True):
    """`pixels` are height x width if grey, and otherwise have three channels.

    They run from 0 to 255 if the picture `is_scaled`, which needs a format that says what white is.
    """

    pixels: Numbers
    is_scaled: bool


def pictures_in(folder: Path) -> list[Path]:
    """Folder by folder, with 2.png before 10.png. A file with an unusual suffix is known by its content."""
    pictures = []
    for path in matching_files(folder, hidden="."):
        if path.suffix.lower() in _NOT_READ:
            raise DataError(f"{path} is a kind of picture that isn't read. Save it as PNG, or move it out.")
        if path.suffix.lower() in PICTURE_SUFFIXES or _is_picture(path):
            pictures.append(path)
    return sorted(pictures, key=lambda path: (path.parent.parts, len(path.name), path.name))


def _is_picture(path: Path) -> bool:
    from PIL import UnidentifiedImageError

    if path.name.endswith(("~", ".bak")):
        return False
    with reading(str(path), "a picture"):
        try:
            _open(path).close()
        except (UnidentifiedImageError, ValueError):  # Some text starts as a picture does.
            return False
    return True


def _open(path: Path) -> "Image":
    from PIL import Image

    Image.init()
    return Image.open(path, formats=[name for name in _DECODERS if name in Image.OPEN])


def read_pictures(files: list[Path]) -> Numbers:
    """The pictures as one array. If any has colour, all get three channels."""
    first = _read_picture(files[0])
    size = first.pixels.shape[:2]
    check_size((len(files), *first.pixels.shape))

    def read(file: Path) -> Numbers:
        picture = _read_picture(file)
        if picture.pixels.shape[:2] != size:
            sizes = [f"{each.pixels.shape[1]} x {each.pixels.shape[0]}" for each in (picture, first)]
            raise DataError(f"{file} is {sizes[0]}, but {files[0]} is {sizes[1]}. Make them all one size.")
        if picture.is_scaled != first.is_scaled:
            raise DataError(
                f"Of {files[0]} and {file}, one runs from black to white and the other holds measurements "
                "with no set range, so they have no common scale. Save them all alike."
            )
        return picture.pixels

    batches = in_threads(lambda batch: [read(file) for file in files[batch]], slices(len(files), 64))
    pictures = [picture for batch in batches for picture in batch]
    if all(picture.ndim == 2 for picture in pictures):
        return np.stack(pictures)
    shape = (*size, 3)
    check_size((len(files), *shape))
    return np.stack([np.broadcast_to(np.atleast_3d(picture), shape) for picture in pictures])


def _read_picture(file: Path) -> _Picture:
    """One picture, upright and on its ground."""
    from PIL import ImageOps

    with reading(str(file), "a picture"), _open(file) as opened:
        is_grey = opened.mode in _GREY_MODES or opened.mode.startswith("I;")
        channels = () if is_grey else (3,)
        check_size((1, opened.height, opened.width, *channels))
        if _has_more_pages(opened):
            raise DataError(f"{file} holds several pages or frames. Save each picture as a file of its own.")
        white = _white(opened)
        picture = ImageOps.exif_transpose(opened)
        if white is None:
            return _Picture(np.asarray(picture), is_scaled=False)
        if white != _WHITE:
            return _Picture((np.asarray(picture) * float(_WHITE) / white).astype(np.float32), is_scaled=True)
        if picture.has_transparency_data:
            picture = _on_ground(picture)
        pixels = np.asarray(picture.convert("L" if is_grey else "RGB"))
    # A palette is only a way of storing: greys in one are still grey.
    if opened.mode == "P" and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    return _Picture(pixels, is_scaled=True)


def _has_more_pages(picture: Any) -> bool:
    """The previews that cameras and scanners add don't count."""
    if picture.format == "MPO" or not getattr(picture, "is_animated", False):
        return False
    if picture.format != "TIFF":
        return True
    for page in range(1, picture.n_frames):
        picture.seek(page)
        if not picture.tag_v2.get(_SUBFILE_TYPE, 0) & 1:
            return True
    picture.seek(0)
    return False


def _white(picture: Any) -> int | None:
    """The value that stands for white. Floating-point and signed pictures have none."""
    if picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format != "TIFF"):
        bits: int = picture.tag_v2[_BITS_PER_SAMPLE][0] if picture.format == "TIFF" else 16
        return (1 << bits) - 1
    return None if picture.mode in ("I", "F") else _WHITE


def _on_ground(picture: "Image") -> "Image":
    """What is transparent shows white, as paper would. If the strokes are white too, it shows black."""
    from PIL import Image

    picture = picture.convert("RGBA")
    pixels = np.asarray(picture)
    visible = pixels[pixels[..., 3] > 0][:, :3]
    are_strokes_white = visible.size > 0 and visible.min() >= _NEARLY_WHITE
    ground = Image.new("RGBA", picture.size, "black" if are_strokes_white else "white")
    return Image.alpha_composite(ground, picture)
