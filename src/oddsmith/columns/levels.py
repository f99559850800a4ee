"""Any column as whole-number codes with names. Polars is imported only for Polars input."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.columns.spellings import (
    ABSENT_WORDS,
    MISSING_WORDS,
    TRUTH,
    caseless,
    level_key,
    number_in,
    number_name,
)

if TYPE_CHECKING:
    import polars as pl

MISSING = -1
UNSEEN = -2

_ALLELES = re.compile(r"[^\W\dyn]|(([a-z])\W?\2\W?)+")


class Levels(Struct, frozen=True):
    """A column as levels.

    Attributes:
        codes: Each row's place in `names`, or -1 for missing.
        names: The levels, in order.
        merged: The spellings of each level that has several, with its name first.
        declared: Whether the source gave the order.
    """

    codes: Integers
    names: tuple[str, ...]
    merged: tuple[tuple[str, ...], ...]
    declared: bool


def to_levels(series: pl.Series) -> Levels:
    """The levels that occur, in declared order or else sorted."""
    import polars as pl

    codes, values = distinct_values(series)
    if not is_text(series):
        return Levels(codes.astype(np.int32, copy=False), tuple(map(value_name, values)), (), False)
    return text_levels(codes, values, declared=series.dtype == pl.Enum)


def subject_codes(series: pl.Series) -> Integers:
    """Codes from 0. A row without a subject is one of its own."""
    levels = to_levels(series)
    alone = levels.codes < 0
    return np.where(alone, len(levels.names) + np.cumsum(alone) - 1, levels.codes)


def text_levels(
    codes: Integers, values: Sequence[str], declared: bool, repeats: Numbers | None = None
) -> Levels:
    """Levels from codes into distinct spellings. Each code may stand for `repeats` rows."""
    groups = _same_level(values, declared)
    if any(len(group) > 1 for group in groups):
        counts = np.bincount(codes + 1, repeats, len(values) + 1)[1:].tolist()
        for group in groups:
            group.sort(key=lambda index: (-counts[index], values[index]))
    if not declared:
        order = _sort_key([values[group[0]] for group in groups])
        groups.sort(key=lambda group: order(values[group[0]].strip()))
    lookup = [MISSING] * len(values)
    for code, group in enumerate(groups):
        for index in group:
            lookup[index] = code
    names = tuple(values[group[0]].strip() for group in groups)
    merged = tuple(tuple(values[index] for index in group) for group in groups if len(group) > 1)
    return Levels(recode(codes, lookup), names, merged, declared)


def match_names(found: Sequence[str], names: Sequence[str], by_number: bool = True) -> list[int]:
    """Each value's place in `names`, or MISSING or UNSEEN.

    A looser reading counts only where one name answers to it. Without `by_number`, 12.0 and 012 are not 12.
    """
    readings: list[Callable[[str], Hashable]] = [str.strip, caseless, level_key]
    if by_number:
        readings.append(number_in)
    readings.append(_meaning)
    places = [UNSEEN] * len(found)
    for reading in readings:
        if UNSEEN not in places:
            break
        # F is false only beside true: beside M it is female.
        if reading is _meaning and any(_meaning(name) not in (0, 1) for name in names):
            break
        known: dict[Hashable, int] = {}
        for place, key in enumerate(map(reading, names)):
            known[key] = UNSEEN if key is None or key in known else place
        for index, text in enumerate(found):
            if places[index] == UNSEEN:
                places[index] = known.get(reading(text), UNSEEN)
    for index, text in enumerate(found):
        if places[index] == UNSEEN and level_key(text) in ABSENT_WORDS and _is_blank(text, names):
            places[index] = MISSING
    return places


def _is_blank(text: str, names: Sequence[str]) -> bool:
    """Among text, "unknown" is a new level. Among numbers or yes and no, it is a missing value."""
    return level_key(text) in MISSING_WORDS or all(_meaning(name) is not None for name in names)


def _meaning(text: str) -> float | None:
    """The number that a name spells, with true and yes as 1."""
    truth = TRUTH.get(level_key(text))
    return number_in(text) if truth is None else truth


def casts_to_text(series: pl.Series) -> bool:
    """Whether Polars can cast the column to text."""
    import polars as pl

    return not (series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration))


def is_text(series: pl.Series) -> bool:
    """Whether a column holds text or categories."""
    import polars as pl

    return series.dtype.base_type() in (pl.String, pl.Categorical, pl.Enum)


def value_name(value: object) -> str:
    """A value as the name of a level or a label."""
    return number_name(value) if isinstance(value, float) else str(value)


def recode(codes: Integers, lookup: Sequence[int], dtype: Any = np.int32) -> Integers:
    """`lookup[code]` for each row, with missing rows left missing."""
    table: Integers = np.array([*lookup, MISSING], dtype=dtype)
    return table.take(codes, mode="wrap")


def distinct_values(series: pl.Series) -> tuple[Integers, list[Any]]:
    """Codes (-1 for missing) into the values that occur. Values other than text come sorted."""
    import polars as pl

    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise DataError(
            f"{series.name} holds {series.dtype} values, which can't be levels. Use text or numbers."
        )
    if series.dtype == pl.String:
        # A private set of categories holds just the values of this column, and costs one pass.
        categories = pl.Categories.random()
        coded = series.cast(pl.Categorical(categories))  # The categories last only as long as this does.
        return _physical(coded), categories.to_series().to_list()
    if isinstance(series.dtype, pl.Enum | pl.Categorical):
        declared = series.dtype.categories
        names = declared if isinstance(declared, pl.Series) else declared.to_series()
        codes, used = _occurring(_physical(series), len(names))
        return codes, names.gather(used).to_list()
    if series.dtype == pl.Boolean:
        codes, used = _occurring(_physical(series), 2)
        return codes, used.astype(bool).tolist()
    if series.dtype.is_decimal():
        series = series.cast(pl.Float64)
    fits_numpy = series.dtype.is_integer() and series.dtype not in (pl.Int128, pl.UInt128)
    if series.dtype.is_float() or (fits_numpy and not series.has_nulls()):
        return distinct_numbers(series.to_numpy())
    values = series.drop_nulls().unique().sort()
    if values.is_empty():
        return np.full(len(series), MISSING, np.int32), []
    return _physical(series.rank("dense") - 1), values.to_list()


def distinct_numbers(values: Numbers) -> tuple[Integers, list[Any]]:
    """`distinct_values` for a NumPy array, in which NaN is missing."""
    if values.dtype.kind in "iu" and len(values):
        low = int(values.min())
        high = int(values.max())
        if high - low < max(1 << 16, 4 * len(values)) and high < 1 << 63:
            codes, used = _occurring(np.subtract(values, low, dtype=np.int64), high - low + 1)
            return codes, (used + low).tolist()
    distinct = np.unique(values)
    codes = distinct.searchsorted(values)
    if len(distinct) and distinct[-1] != distinct[-1]:
        distinct = distinct[:-1]
        codes[codes == len(distinct)] = MISSING
    if distinct.dtype.kind == "f" and distinct.itemsize < 8:
        return codes, [float(str(value)) for value in distinct]  # 0.1, not 0.10000000149.
    return codes, distinct.tolist()


def _physical(series: pl.Series) -> Integers:
    """The whole numbers that Polars stores for a column, with -1 for null."""
    import polars as pl

    # No expression is used, since those hang after a fork.
    codes = series.to_physical().cast(pl.Int32).to_numpy()
    return np.nan_to_num(codes, nan=MISSING).astype(np.int32) if series.has_nulls() else codes


def _occurring(codes: Integers, size: int) -> tuple[Integers, Integers]:
    """Codes without the gaps that unused values leave, and the old codes that are used."""
    seen = np.zeros(size + 1, dtype=bool)
    seen[codes[:4096]] = True
    if not seen[:size].all():
        seen[codes] = True
    used = np.flatnonzero(seen[:size])
    if len(used) == size:
        return codes, used
    lookup = np.cumsum(seen, dtype=np.int32) - 1
    lookup[-1] = MISSING
    return lookup.take(codes, mode="wrap"), used


def _same_level(values: Sequence[str], declared: bool) -> list[list[int]]:
    """The places of the spellings of each level. Blanks belong to none."""
    groups = _grouped(values, level_key)
    if len(groups) < len(values) and _case_matters(values, groups, declared):
        groups = _grouped(values, str.strip)
    return list(groups.values())


def _grouped(values: Sequence[str], fold: Callable[[str], str]) -> dict[str, list[int]]:
    """The places of the values, by their folded spelling."""
    groups: dict[str, list[int]] = {}
    for index, key in enumerate(map(fold, values)):
        if key:
            groups.setdefault(key, []).append(index)
    return groups


def _case_matters(values: Sequence[str], groups: dict[str, list[int]], declared: bool) -> bool:
    """Case is the information in genotypes (AA, Aa, aa) and in generated codes (xK9p, Xk9P)."""
    shared = [key for key, group in groups.items() if len(group) > 1]
    if (declared or len(groups) == 1) and all(map(_ALLELES.fullmatch, shared)):
        return True
    irregular = sum(value not in (value.lower(), value.upper(), value.title()) for value in values)
    return len(groups) > max(50, 0.8 * len(values)) and irregular > len(values) / 2


def _sort_key(names: Sequence[str]) -> Callable[[str], Any]:
    """Numbers by value. Text as in an English dictionary: case and accents only break ties."""
    if all(number_in(name) is not None for name in names):
        return lambda name: (number_in(name), name)
    return lambda name: (
        _unaccented(name.lower()).translate(_PUNCTUATION_FIRST),
        name.lower(),
        name.swapcase(),
    )


# R collates marks before digits and letters, in this order.
_PUNCTUATION_FIRST = {ord(mark): rank for rank, mark in enumerate(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return "".join(part for part in unicodedata.normalize("NFD", text) if not unicodedata.combining(part))
