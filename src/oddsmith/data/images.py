"""Images as a table: a `label` column and the column group `pixel`."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Numbers
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.output import PathLike
from oddsmith.base.progress import announce
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, listed, option
from oddsmith.data.columns import find_column
from oddsmith.data.frames import to_series
from oddsmith.data.levels import match_names, to_levels, value_name
from oddsmith.data.sources import existing_path, reading

MAX_PIXELS = 1 << 20
MAX_VALUES = (1 << 32) - 2

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_PIXEL_KEYS = ("images", "x", "data", "pixels", "x_train", "train_images", "arr_0")
_LABEL_KEYS = ("labels", "y", "target", "label", "y_train", "train_labels", "arr_1")


def images(source: Any, labels: Any = None, keep: Sequence[Any] | str | None = None) -> pl.DataFrame:
    """A frame with `label` and the group `pixel`, which has the images' shape and raw values.

    `source` is an IDX file (gzipped too), a .npy or .npz file, a NumPy array, or a folder of pictures with
    one subfolder for each label. `labels` is a list or array, or a file of them; without any, the frame has
    `pixel` alone. `keep` lists the labels to keep.
    """
    names = None if labels is None else _read_labels(labels)
    if isinstance(source, str | os.PathLike):
        path = existing_path(source)
        announce(f"Reading {path.name}")
        if path.is_dir():
            return _frame(*_read_folder(path, names, keep))
        pixels, stored = _read_arrays(path)
        if names is None and stored is not None:
            names = _read_labels(stored)
    else:
        with reading("the images", "an array of numbers"):
            pixels = np.asarray(source)
    _check_shape(pixels.shape, pixels.dtype)
    chosen = _chosen(names, len(pixels), keep)
    if names is not None and chosen is not None:
        pixels, names = pixels[chosen], names.filter(chosen)
    return _frame(pixels, names)


def looks_like_images(path: PathLike) -> bool:
    """Whether `images` is the way to read this path."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            return next(_pictures(path), None) is not None
        return path.is_file() and (path.suffix.lower() == ".npz" or _array_format(path) is not None)
    except (OSError, EOFError, DataError):
        return False


def _frame(pixels: Numbers, names: pl.Series | None) -> pl.DataFrame:
    dtype = {"b1": "u1", "f2": "f4"}.get(pixels.dtype.str[1:], pixels.dtype.newbyteorder("="))
    shape = pixels.shape[1:]
    if len(shape) == 3 and shape[2] == 1:
        shape = shape[:2]
    elif len(shape) == 1 and shape[0] >= 64 and math.isqrt(shape[0]) ** 2 == shape[0]:
        shape = (math.isqrt(shape[0]),) * 2  # Flattened squares, as scikit-learn gives them.
    flat = np.ascontiguousarray(pixels, dtype=dtype).reshape(-1)
    group = pl.Series("pixel", flat).reshape((len(pixels), *shape))
    return pl.DataFrame([group] if names is None else [names.alias("label"), group])


def _check_shape(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    shown = " x ".join(map(str, shape))
    if dtype.kind not in "biuf":
        raise DataError(f"The images hold {dtype} values. Give numbers, with every image the same size.")
    if not 2 <= len(shape) <= 4 or 0 in shape:
        hint = " Was this the file of labels?" if len(shape) == 1 else ""
        raise DataError(
            f"The images have the shape ({shown}). Give images x height x width (x colours).{hint}"
        )
    _check_size(shape)


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape[1:]) > MAX_PIXELS:
        size = " x ".join(map(str, shape[1:]))
        raise LimitError(f"Each image is {size}, and the limit is {MAX_PIXELS:,} values. Scale them down.")
    if math.prod(shape) > MAX_VALUES:
        raise LimitError(
            f"The images hold {math.prod(shape):,} values, over the limit of {MAX_VALUES:,}. Use fewer."
        )


def _chosen(names: pl.Series | None, count: int, keep: Sequence[Any] | str | None) -> Flags | None:
    """The images to keep, or None for all."""
    if names is not None and len(names) != count:
        raise DataError(
            f"There are {counted(count, 'image')} but {counted(len(names), 'label')}. "
            "Check that they belong together."
        )
    if keep is None:
        return None
    if names is None:
        raise DataError(f"Keeping only some labels needs labels. Give them: {option('labels', 'labels.gz')}")
    items = (
        keep.split(",")
        if isinstance(keep, str)
        else np.atleast_1d(list(keep) if isinstance(keep, set) else keep).tolist()
    )
    wanted, levels = [value_name(item) for item in items], to_levels(names)
    places = match_names(wanted, levels.names)
    if not places or min(places) < 0:
        absent = listed([name for name, place in zip(wanted, places, strict=True) if place < 0], joiner="or")
        raise DataError(
            f"No image has the label {absent or 'asked for'}. Keep some of {listed(levels.names, 12)}."
        )
    return np.isin(levels.codes, places)


def _read_labels(labels: Any) -> pl.Series:
    if isinstance(labels, str | os.PathLike):
        path = existing_path(labels)
        if path.is_dir() or (_array_format(path) is None and path.suffix.lower() != ".npz"):
            return _table_labels(path)
        first, stored = _read_arrays(path)
        labels = first if stored is None else stored
    if isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if getattr(labels, "ndim", 1) != 1:
        raise DataError(f"The labels have the shape {labels.shape}. Give one label for each image.")
    series = to_series(labels, "label")
    return series.cast(pl.Int64) if series.dtype.is_integer() else series


def _table_labels(path: Path) -> pl.Series:
    from oddsmith.data.reading import read

    table = read(path)
    return table.to_series() if table.width == 1 else table[find_column(table.columns, "label")]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    import gzip

    with reading(path.name, "images or labels"), path.open("rb") as file:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _array_format(path: Path) -> str | None:
    with _opened(path) as file:
        start = file.read(6)
    if start == b"\x93NUMPY":
        return "npy"
    return "idx" if len(start) == 6 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] else None


def _read_arrays(path: Path) -> tuple[Numbers, Numbers | None]:
    """A file's array, and its labels if it holds those too."""
    kind = _array_format(path)
    if kind is None and path.suffix.lower() != ".npz":
        raise DataError(
            f"{path.name} isn't an IDX, .npy or .npz file. Give one of those, or a folder of pictures."
        )
    with _opened(path) as file:
        if kind is None:
            return _read_npz(file, path.name)
        return (_read_idx if kind == "idx" else _read_npy)(file, path.name), None


def _read_idx(file: IO[bytes], name: str) -> Numbers:
    code, dimensions = file.read(4)[2:]
    shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
    return _read_values(file, shape, np.dtype(_IDX_TYPES[code]), name).reshape(shape)


def _read_npy(file: IO[bytes], name: str) -> Numbers:
    """As np.load, but a header can't make it allocate more than the file holds."""
    formats = np.lib.format
    read_header = (
        formats.read_array_header_1_0 if formats.read_magic(file)[0] == 1 else formats.read_array_header_2_0
    )
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise DataError(
            f"{name} holds pickled Python objects, which are never loaded. Save plain numbers or text."
        )
    return _read_values(file, shape, dtype, name).reshape(shape, order="F" if is_fortran else "C")


def _read_values(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> Numbers:
    _check_size(shape)
    size = math.prod(shape) * dtype.itemsize
    data = bytearray()
    while len(data) <= size and (block := file.read(min(1 << 22, size + 1 - len(data)))):
        data += block
    if len(data) != size:
        found = f"only {len(data):,}" if len(data) < size else "more"
        raise DataError(f"The header of {name} promises {size:,} bytes, but it holds {found}. Copy it again.")
    return np.frombuffer(data, dtype)


def _read_npz(file: IO[bytes], name: str) -> tuple[Numbers, Numbers | None]:
    from zipfile import ZipFile

    with ZipFile(file) as archive:
        members = {member.removesuffix(".npy").lower(): member for member in archive.namelist()}
        for pixel_key, label_key in zip(_PIXEL_KEYS, _LABEL_KEYS, strict=True):
            if pixel_key in members:
                keys = [pixel_key, *(key for key in (label_key, *_LABEL_KEYS[:4]) if key in members)][:2]
                break
        else:
            keys = list(members)
        if len(keys) not in (1, 2):
            raise DataError(
                f"{name} holds {listed(keys) or 'nothing'}. Save the two to use as images and labels."
            )
        arrays = sorted(
            (_read_npy(archive.open(members[key]), name) for key in keys), key=lambda array: -array.size
        )
    return arrays[0], arrays[1] if len(arrays) == 2 else None


def _pictures(folder: Path) -> Iterator[Path]:
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        for name in sorted(files, key=lambda name: (len(name), name)):  # 2.png before 10.png
            if not name.startswith(".") and Path(name).suffix.lower() in _PICTURES:
                yield Path(parent, name)


def _read_folder(
    folder: Path, names: pl.Series | None, keep: Sequence[Any] | str | None
) -> tuple[Numbers, pl.Series | None]:
    files = list(_pictures(folder))
    if not files:
        raise DataError(f"{folder} holds no pictures. Put them in it, in one subfolder for each label.")
    loose = [file for file in files if file.parent == folder]
    if names is None and len(loose) < len(files):
        if loose:
            raise DataError(f"{loose[0]} is in no label's subfolder. Move it into one, or out of {folder}.")
        names = pl.Series([file.relative_to(folder).parts[0] for file in files])
        if names.str.contains(r"^(0|[1-9][0-9]{0,8})$").all():
            names = names.cast(pl.Int64)
    chosen = _chosen(names, len(files), keep)
    if names is not None and chosen is not None:
        files, names = [files[row] for row in np.flatnonzero(chosen)], names.filter(chosen)
    return _read_pictures(files), names


def _read_pictures(files: list[Path]) -> Numbers:
    first = _read_picture(files[0])
    _check_size((len(files), *first.shape))

    def read_batch(start: int) -> list[Numbers]:
        pictures = [_read_picture(file) for file in files[start : start + 64]]
        for file, picture in zip(files[start : start + 64], pictures, strict=True):
            if picture.shape[:2] != first.shape[:2]:
                sizes = [f"{image.shape[1]} x {image.shape[0]}" for image in (picture, first)]
                raise DataError(
                    f"{file} is {sizes[0]}, but {files[0]} is {sizes[1]}. Make them all one size."
                )
        return pictures

    pictures = [picture for batch in in_threads(read_batch, range(0, len(files), 64)) for picture in batch]
    if all(picture.ndim == 2 for picture in pictures):
        return np.stack(pictures)
    shape = (*first.shape[:2], 3)
    _check_size((len(files), *shape))
    return np.stack([np.broadcast_to(np.atleast_3d(picture), shape) for picture in pictures])


def _read_picture(file: Path) -> Numbers:
    """Grey pictures as height x width, and all others as red, green and blue."""
    from PIL import Image, ImageOps

    with reading(str(file), "a picture"), Image.open(file, formats=_DECODERS) as opened:
        is_grey = opened.mode in ("1", "L", "LA", "I", "F") or opened.mode.startswith("I;")
        _check_size((1, opened.height, opened.width, *(() if is_grey else (3,))))
        picture = ImageOps.exif_transpose(opened)
        if not is_grey or picture.mode in ("1", "LA"):
            picture = picture.convert("L" if is_grey else "RGB")
        pixels = np.asarray(picture)
    # A palette is only a way of storing: greys in one are still grey.
    return pixels[..., 0] if opened.mode == "P" and (pixels == pixels[..., :1]).all() else pixels
