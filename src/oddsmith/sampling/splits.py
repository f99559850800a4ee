"""Splits rows into training, validation and test parts: at random within each class, or by a column."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, listed
from oddsmith.columns.levels import recode, to_levels
from oddsmith.columns.spellings import level_key, number_in
from oddsmith.sampling.counts import in_use
from oddsmith.sampling.grouped_splits import parts_by_subject, parts_by_time
from oddsmith.sampling.ranks import Ranks, divide_by_rank, divides_rows, parts_by_rank

if TYPE_CHECKING:
    import polars as pl

PARTS = ("train", "validation", "test")

# The split and the folds draw from different random streams, so that they are independent.
SPLIT_STREAM = 0
FOLD_STREAM = 1

_PART_WORDS = (
    ("train", "training", "trn", "tr", "learn", "learning", "fit"),
    ("validation", "validate", "validating", "valid", "val", "dev", "tune", "tuning"),
    ("test", "testing", "tst", "holdout", "hold-out", "hold out"),
)
_PART_NUMBERS = {word: part for part, words in enumerate(_PART_WORDS) for word in words}


@dataclass(frozen=True)
class Split:
    """Shares for train, validation and, if there are three, test: (0.6, 0.2, 0.2), (70, 30) or "60/20/20".

    `by` names a column of subjects, each of which stays in one split. `time` names a column by which the
    past comes before the future.
    """

    shares: Sequence[float]
    by: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shares", read_shares(self.shares))
        for name, column in (("by", self.by), ("time", self.time)):
            if column is not None and not isinstance(column, str):
                raise DataError(f"The split's {name} is {column!r:.60}. Give the name of a column.")


class Selection(Struct, frozen=True):
    """Some of a table's rows, ascending (None for all), and their weights in it (None for ones)."""

    rows: Integers | None
    weights: Floats | None

    @classmethod
    def where(cls, chosen: Flags, weights: Floats | None) -> Selection:
        """The rows that are flagged. `weights` has a value for every row of the table."""
        rows = np.flatnonzero(chosen)
        return cls(rows, None if weights is None else weights[rows])

    @classmethod
    def labelled(cls, labels: Integers, weights: Floats | None) -> Selection:
        """The rows that have a label and some weight."""
        used = in_use(labels, weights) >= 0
        if used.all():
            return cls(None, weights)
        return cls.where(used, weights)

    def pick(self, values: Any) -> Any:
        """These rows of an array that has a value for every row of the table. None stays None."""
        if values is None or self.rows is None:
            return values
        return values[self.rows]

    def row_numbers(self, count: int) -> Integers:
        """The rows, listed even if they are all of a table of `count`."""
        return np.arange(count) if self.rows is None else self.rows

    def narrowed(self, places: Integers, weights: Floats | None) -> Selection:
        """Some of these rows, by their places in this selection, with new weights."""
        return Selection(places if self.rows is None else self.rows[places], weights)

    def without(self, unusable: Collection[Flags]) -> Selection:
        """The rows that none of these arrays flags. Each has a flag for every row of the table."""
        if not unusable:
            return self
        dropped = self.pick(np.logical_or.reduce(list(unusable)))
        if not dropped.any():
            return self
        kept = Selection.where(~dropped, self.weights)
        return self.narrowed(kept.row_numbers(len(dropped)), kept.weights)


def read_shares(shares: Any) -> tuple[float, ...]:
    """Two or three fractions that sum to 1, from fractions or percents."""
    example = "such as 60/20/20 for train, validation and test"
    try:
        items = shares.replace(",", "/").replace("%", "").split("/") if isinstance(shares, str) else shares
        numbers = [float(item) for item in items]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (2, 3):
        raise DataError(f"The split is {shares!r:.60}. Give two or three shares, {example}.")
    shown = "/".join(f"{number:g}" for number in numbers)
    if not all(0 <= number < math.inf for number in numbers) or numbers[0] == 0:
        raise DataError(f"The split is {shown}. No share can be negative, and training needs one: {example}.")
    total = math.fsum(numbers)
    if not any(abs(total / whole - 1) < 0.0101 for whole in (1, 100)):  # 33/33/33 will do.
        raise DataError(f"The shares {shown} sum to {total:g}. Make them sum to 1 or to 100, {example}.")
    return tuple(number / total for number in numbers)


def shared_parts(shares: Sequence[float]) -> dict[str, float]:
    """The parts that have a share, and their shares."""
    return {part: share for part, share in zip(PARTS, read_shares(shares), strict=False) if share > 0}


def split_rows(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    *,
    seed: int,
    subjects: Integers | None = None,
    times: Numbers | None = None,
    ranks: Ranks | None = None,
) -> dict[str, Selection]:
    """The rows of each part that has a share. Rows without a label or of weight zero are in none.

    With `times` the past comes first. With `subjects` each stays whole. Otherwise the split is stratified:
    each class is shared out at random, and a row that stands for several observations is divided.
    `ranks` says where these rows lie in a longer table, if they are one of its partitions.
    """
    check_seed(seed)
    names = list(shared_parts(shares))
    portions = list(shared_parts(shares).values())
    labels = in_use(labels, weights)
    if len(names) == 1:
        parts = np.minimum(labels, 0)
    elif times is not None:
        parts = parts_by_time(labels, weights, portions, times, subjects)
    elif subjects is not None:
        random = np.random.default_rng([seed, SPLIT_STREAM])
        parts = parts_by_subject(labels, weights, portions, subjects, random)
    elif weights is not None and divides_rows(weights, ranks):
        divided = divide_by_rank(labels, weights, portions, seed, SPLIT_STREAM, ranks)
        return {name: Selection.where(own > 0, own) for name, own in zip(names, divided, strict=True)}
    else:
        parts = parts_by_rank(labels, portions, seed, SPLIT_STREAM, ranks)
    return {name: Selection.where(parts == part, weights) for part, name in enumerate(names)}


def split_by_column(series: pl.Series, labels: Integers, weights: Floats | None) -> dict[str, Selection]:
    """The rows of each part, as a column marks them: train, validation and test, or 0, 1 and 2."""
    levels = to_levels(series)
    known = [_part_number(name) for name in levels.names]
    expected = "train, validation or test (or 0, 1 or 2)"
    if unknown := [name for name, part in zip(levels.names, known, strict=True) if part < 0]:
        raise DataError(f"The split column {series.name} holds {listed(unknown)}. Mark each row {expected}.")
    parts = recode(levels.codes, known, np.int8)
    used = in_use(labels, weights) >= 0
    if blank := int(np.count_nonzero(used & (parts < 0))):
        raise DataError(
            f"The split column {series.name} is empty in {counted(blank, 'row')}. Mark each {expected}."
        )
    return {name: Selection.where(used & (parts == part), weights) for part, name in enumerate(PARTS)}


def check_seed(seed: object) -> None:
    """Refuse a seed that isn't a whole number from 0."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise DataError(f"The seed is {seed!r}. Give a whole number from 0.")


def _part_number(name: str) -> int:
    """The place in PARTS that a value of a split column stands for, or -1."""
    number = number_in(name)
    if number is not None:
        return int(number) if number in (0, 1, 2) else -1
    return _PART_NUMBERS.get(level_key(name).removesuffix("set").rstrip(" _-"), -1)
