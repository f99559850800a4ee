"""Column groups: many numbers under one name, held as an Array column."""

import math
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.numbers import ParsedValues, as_numbers
from oddsmith.columns.options import Groups

# From a column and a decimal mark to its numbers.
NumberReader = Callable[[pl.Series, str | None], ParsedValues]


def as_group(series: pl.Series) -> pl.Series | None:
    """Lists of numbers, all of one shape, as an Array column."""
    shape = []
    inner = series
    while inner.dtype == pl.List:
        inner = inner.drop_nulls()
        lengths = inner.list.len().unique()
        if len(lengths) != 1 or lengths[0] == 0:
            return None
        shape.append(lengths[0])
        inner = inner.explode()
    if not (inner.dtype.is_numeric() or inner.dtype == pl.Boolean):
        return None
    return series.cast(pl.Array(inner.dtype, tuple(shape)))


def gather_groups(
    frame: pl.DataFrame, groups: Groups, decimal: str | None, read: NumberReader = as_numbers
) -> pl.DataFrame:
    """Replace the flat columns of each group, such as pixel_1 .. pixel_784, by one Array column."""
    for name, declared in groups.items():
        if name in frame.columns and frame[name].dtype == pl.Array:
            members = [name]
            flat = frame[name].to_numpy().reshape(frame.height, -1)
        else:
            members = group_members(frame.columns, name)
            flat = _matrix(frame, members, decimal, read)
        shape = _shape(name, declared, flat.shape[1])
        place = min(map(frame.columns.index, members))
        others = frame.drop(members).get_columns()
        frame = pl.DataFrame([*others[:place], pl.Series(name, flat.reshape(-1, *shape)), *others[place:]])
    return frame


def group_members(names: list[str], group: str) -> list[str]:
    """The columns that are named as the group and then a number, in the order of their numbers."""
    pattern = re.compile(rf"\s*{re.escape(group)}[ _.-]?([0-9]{{1,9}})\s*", re.IGNORECASE)
    numbered = sorted((int(match[1]), name) for name in names if (match := pattern.fullmatch(name)))
    if not numbered:
        raise DataError(f"No columns belong to the group {group}. Name them {group}_1, {group}_2 and so on.")
    if group in names:
        raise DataError(f"The group {group} has the name of another column. Rename that column.")
    for expected, (number, name) in enumerate(numbered, start=numbered[0][0]):
        if number != expected:
            raise DataError(
                f"The group {group} has {name} where number {expected} should be. Number without gaps."
            )
    return [name for _, name in numbered]


def _matrix(frame: pl.DataFrame, members: list[str], decimal: str | None, read: NumberReader) -> np.ndarray:
    columns = [frame[name] for name in members]
    if all(series.dtype.is_numeric() for series in columns):
        return pl.DataFrame(columns).to_numpy(order="c")
    return np.column_stack([read(series, decimal).values for series in columns])


def _shape(name: str, declared: tuple[int, ...] | int | None, size: int) -> tuple[int, ...]:
    if declared is None:
        return (size,)
    shape = tuple(declared) if isinstance(declared, tuple | list) else (declared,)
    if not all(isinstance(side, int) and side > 0 for side in shape) or math.prod(shape) != size:
        shown = " x ".join(map(str, shape))
        raise DataError(
            f"The group {name} has {size:,} columns, which don't make the shape {shown}. Correct it."
        )
    return shape
