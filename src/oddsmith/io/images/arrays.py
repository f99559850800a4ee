"""Pixels from IDX, .npy and .npz files."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Numbers
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import listed
from oddsmith.io.sources import reading

MAX_PIXELS = 1 << 20
MAX_VALUES = (1 << 32) - 2

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PIXEL_KEYS = ("images", "x", "data", "pixels", "x_train", "train_images", "arr_0")
_LABEL_KEYS = ("labels", "y", "target", "label", "y_train", "train_labels", "arr_1")


class StoredArrays(Struct, frozen=True):
    """A file's array of `values`, and its `labels` if it holds those too."""

    values: Numbers
    labels: Numbers | None = None


def check_size(shape: Sequence[int]) -> None:
    """Refuse images that are past the limits on pixels."""
    if math.prod(shape[1:]) > MAX_PIXELS:
        size = " x ".join(map(str, shape[1:]))
        raise LimitError(f"Each image is {size}, and the limit is {MAX_PIXELS:,} values. Scale them down.")
    if math.prod(shape) > MAX_VALUES:
        raise LimitError(
            f"The images hold {math.prod(shape):,} values, over the limit of {MAX_VALUES:,}. Use fewer."
        )


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    import gzip

    with reading(path.name, "images or labels"), path.open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file))
        else:
            yield file


def array_format(path: Path) -> str | None:
    """ "npy", "idx" or "npz", or None for any other file."""
    with _opened(path) as file:
        start = file.read(6)
    if start == b"\x93NUMPY":
        return "npy"
    if len(start) == 6 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3]:
        return "idx"
    return "npz" if path.suffix.lower() == ".npz" else None


def read_arrays(path: Path) -> StoredArrays:
    """Read an IDX, .npy or .npz file."""
    if (kind := array_format(path)) is None:
        raise DataError(
            f"{path.name} isn't an IDX, .npy or .npz file. Give one of those, or a folder of pictures."
        )
    with _opened(path) as file:
        if kind == "npz":
            return _read_npz(file, path.name)
        read = _read_idx if kind == "idx" else _read_npy
        return StoredArrays(read(file, path.name))


def _read_idx(file: IO[bytes], name: str) -> Numbers:
    code, dimensions = file.read(4)[2:]
    shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
    return _read_values(file, shape, np.dtype(_IDX_TYPES[code]), name).reshape(shape)


def _read_npy(file: IO[bytes], name: str) -> Numbers:
    """As np.load, but a header can't make it allocate more than the file holds."""
    major_version, _ = np.lib.format.read_magic(file)
    if major_version == 1:
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise DataError(
            f"{name} holds pickled Python objects, which are never loaded. Save plain numbers or text."
        )
    return _read_values(file, shape, dtype, name).reshape(shape, order="F" if is_fortran else "C")


def _read_values(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> Numbers:
    check_size(shape)
    size = math.prod(shape) * dtype.itemsize
    data = bytearray()
    while len(data) <= size and (block := file.read(min(1 << 22, size + 1 - len(data)))):
        data += block
    if len(data) != size:
        found = f"only {len(data):,}" if len(data) < size else "more"
        raise DataError(f"The header of {name} promises {size:,} bytes, but it holds {found}. Copy it again.")
    return np.frombuffer(data, dtype)


def _read_npz(file: IO[bytes], name: str) -> StoredArrays:
    """The arrays with the usual names, or else the only one or two. The larger is the images."""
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
    return StoredArrays(*arrays)
