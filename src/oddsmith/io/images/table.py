"""Images as a table: a `label` column and the column group `pixel`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.output import PathLike
from oddsmith.base.progress import announce
from oddsmith.base.words import counted, listed, option
from oddsmith.columns.convert.series import to_series
from oddsmith.columns.levels import match_names, to_levels, value_name
from oddsmith.columns.names import find_column
from oddsmith.io.folders import matching_files
from oddsmith.io.images.arrays import array_format, check_size, read_arrays
from oddsmith.io.images.pictures import PICTURE_SUFFIXES, pictures_in, read_pictures
from oddsmith.io.sources import existing_path, reading


def images(source: Any, labels: Any = None, keep: Sequence[Any] | str | None = None) -> pl.DataFrame:
    """A frame with `label` and the group `pixel`, which has the images' shape.

    `source` is an IDX file (gzipped too), a .npy or .npz file, a NumPy array, or a folder of pictures with
    one subfolder for each label. `labels` is a list or array, or a file of them; without any, the frame has
    `pixel` alone. `keep` lists the labels to keep. Arrays keep their values, and pictures run from 0 to 255.
    """
    names = None if labels is None else _read_labels(labels)
    if isinstance(source, str | os.PathLike):
        path = existing_path(source)
        announce(f"Reading {path.name}")
        if path.is_dir():
            return _read_folder(path, names, keep)
        stored = read_arrays(path)
        pixels = stored.values
        if names is None and stored.labels is not None:
            names = _read_labels(stored.labels)
    else:
        with reading("the images", "an array of numbers"):
            pixels = np.asarray(source)
    _check_shape(pixels.shape, pixels.dtype)
    chosen = _chosen(names, len(pixels), keep)
    if names is not None and chosen is not None:
        pixels = pixels[chosen]
        names = names.filter(chosen)
    return _frame(pixels, names)


def looks_like_images(path: PathLike) -> bool:
    """Whether `images` is the way to read this path."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            return _is_mostly_pictures(path)
        return path.is_file() and array_format(path) is not None
    except (OSError, EOFError, DataError):
        return False


def _is_mostly_pictures(folder: Path) -> bool:
    """Pictures may have a table of labels beside them, and tables a chart."""
    from oddsmith.io.folder_tables import TABLE_SUFFIXES

    suffixes = [path.suffix.lower() for path in matching_files(folder, hidden=".")]
    pictures = sum(suffix in PICTURE_SUFFIXES for suffix in suffixes)
    return pictures > sum(suffix in TABLE_SUFFIXES for suffix in suffixes)


def _frame(pixels: Numbers, names: pl.Series | None) -> pl.DataFrame:
    """The table of images, in a type that Polars has. A single channel is dropped."""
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
    check_size(shape)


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
    if isinstance(keep, str):
        keep = keep.split(",")
    elif isinstance(keep, set):
        keep = list(keep)
    wanted = [value_name(item) for item in np.atleast_1d(keep).tolist()]
    levels = to_levels(names)
    places = match_names(wanted, levels.names)
    if not places or min(places) < 0:
        absent = listed([name for name, place in zip(wanted, places, strict=True) if place < 0], joiner="or")
        raise DataError(
            f"No image has the label {absent or 'asked for'}. Keep some of {listed(levels.names, 12)}."
        )
    return np.isin(levels.codes, places)


def _read_labels(labels: Any) -> pl.Series:
    """Labels from a list, an array or a file."""
    if isinstance(labels, str | os.PathLike):
        path = existing_path(labels)
        if path.is_dir() or array_format(path) is None:
            return _table_labels(path)
        stored = read_arrays(path)
        labels = stored.values if stored.labels is None else stored.labels
    if isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if getattr(labels, "ndim", 1) != 1:
        raise DataError(f"The labels have the shape {labels.shape}. Give one label for each image.")
    series = to_series(labels, "label")
    return series.cast(pl.Int64) if series.dtype.is_integer() else series


def _table_labels(path: Path) -> pl.Series:
    from oddsmith.io.reading import read

    table = read(path)
    return table.to_series() if table.width == 1 else table[find_column(table.columns, "label")]


def _read_folder(folder: Path, names: pl.Series | None, keep: Sequence[Any] | str | None) -> pl.DataFrame:
    """The pictures in a folder. Unless `names` are given, each one's label is its subfolder."""
    files = pictures_in(folder)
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
        files = [files[row] for row in np.flatnonzero(chosen)]
        names = names.filter(chosen)
    return _frame(read_pictures(files), names)
