"""Gives each row one role: a part of the split, or a fold."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import counted, listed
from oddsmith.columns.levels import recode, to_levels
from oddsmith.columns.spellings import level_key, number_in
from oddsmith.sampling.grouped_splits import roles_by_subject, roles_by_time, subject_counts
from oddsmith.sampling.ranks import Deal

if TYPE_CHECKING:
    import polars as pl

PARTS = ("train", "validation", "test")
FOLDS = 5

# For a stretch of a longer table: each label's first rank in the stretch, and its ranks in the whole table.
Ranks = Sequence[tuple[int, int]]

_PART_WORDS = (
    ("train", "training", "trn", "tr", "learn", "learning", "fit"),
    ("validation", "validate", "validating", "valid", "val", "dev", "tune", "tuning"),
    ("test", "testing", "tst", "holdout", "hold-out", "hold out"),
)
_PART_NUMBERS = {word: part for part, words in enumerate(_PART_WORDS) for word in words}


@dataclass(frozen=True)
class Split:
    """Shares for train, validation and, if there are three, test: (0.6, 0.2, 0.2), (70, 30) or "60/20/20".

    `by` names a column of subjects, each of which stays in one part. `time` names a column by which the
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


@dataclass(frozen=True)
class Selection:
    """Ascending rows (None for all), and their weights in this selection (None for ones)."""

    rows: Integers | None
    weights: Floats | None


@dataclass(frozen=True)
class Folds:
    """(folds, rows): each row's weight among those that a fold fits, and among those it holds out."""

    fit: Numbers
    held: Numbers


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
    return {part: share for part, share in zip(PARTS, read_shares(shares), strict=False) if share > 0}


def split_rows(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    *,
    seed: int,
    subjects: Integers | None = None,
    times: Numbers | None = None,
) -> dict[str, Selection]:
    """The parts that have a share. Rows without a label or of weight zero are in none."""
    check_seed(seed)
    parts = shared_parts(shares)
    labels, portions = in_use(labels, weights), list(parts.values())
    if len(parts) == 1:
        roles = np.minimum(labels, 0)
    elif times is not None:
        roles = roles_by_time(labels, weights, portions, times, subjects)
    elif subjects is not None:
        roles = roles_by_subject(labels, weights, portions, subjects, np.random.default_rng([seed, 0]))
    elif weights is not None and are_whole(weights):
        divided = deal_by_rank(labels, weights, portions, seed, stream=0, divides=True)
        return _none_empty({part: select(row > 0, row) for part, row in zip(parts, divided, strict=True)})
    else:
        roles = _roles_by_rank(labels, portions, seed, stream=0)
    return _none_empty({part: select(roles == role, weights) for role, part in enumerate(parts)})


def split_by_column(series: pl.Series, labels: Integers, weights: Floats | None) -> dict[str, Selection]:
    """The parts that a column assigns, by the words train, validation and test or by 0, 1 and 2."""
    parts = parts_by_column(series, labels, weights)
    check_training_marked(series.name, parts)
    return parts


def check_training_marked(name: str, parts: Collection[str]) -> None:
    if "train" not in parts:
        raise DataError(f"The split column {name} marks no training rows. Mark them train, or 0.")


def parts_by_column(series: pl.Series, labels: Integers, weights: Floats | None) -> dict[str, Selection]:
    levels = to_levels(series)
    known = [_part_number(name) for name in levels.names]
    expected = "train, validation or test (or 0, 1 or 2)"
    if unknown := [name for name, part in zip(levels.names, known, strict=True) if part < 0]:
        raise DataError(f"The split column {series.name} holds {listed(unknown)}. Mark each row {expected}.")
    roles = recode(levels.codes, known, np.int8)
    used = in_use(labels, weights) >= 0
    if blank := int(np.count_nonzero(used & (roles < 0))):
        raise DataError(
            f"The split column {series.name} is empty in {counted(blank, 'row')}. Mark each {expected}."
        )
    chosen = {part: used & (roles == role) for role, part in enumerate(PARTS)}
    return {part: select(rows, weights) for part, rows in chosen.items() if rows.any()}


def make_folds(
    labels: Integers,
    weights: Floats | None,
    *,
    seed: int,
    subjects: Integers | None = None,
    times: Numbers | None = None,
) -> Folds:
    """Folds for cross-validation, whose fitted rows always hold every label.

    So some rows may never be held out: the earliest in time, and those of a label with one row or subject.
    """
    check_seed(seed)
    labels = in_use(labels, weights)
    if times is not None:
        return _forward_folds(labels, weights, times, subjects)
    divisible = subjects is None and weights is not None and are_whole(weights)
    used = labels >= 0
    if subjects is None:
        units: Numbers = np.bincount(labels + 1, weights if divisible else None)[1:]
    else:
        units = subject_counts(labels, subjects)
    count = fold_count(units, "rows" if subjects is None else "subjects")
    shares = [1 / count] * count
    if subjects is None:
        held = deal_by_rank(labels, weights, shares, seed, stream=1, divides=divisible)
    else:
        roles = roles_by_subject(labels, weights, shares, subjects, np.random.default_rng([seed, 1]))
        held = weighted(roles == np.arange(count)[:, None], weights)
    _keep_every_label(held, labels, np.flatnonzero(units == 1 if subjects is None else units > 0), subjects)
    return Folds(weighted(used, weights) - held, held)


def fold_count(units: Numbers, noun: str) -> int:
    """`units` counts each label's rows or subjects."""
    if not (units > 1).any():
        raise DataError(f"Cross-validation needs a label with two {noun}.")
    return int(min(FOLDS, units[units > 1].min()))


def _keep_every_label(held: Numbers, labels: Integers, suspects: Integers, subjects: Integers | None) -> None:
    """Where a fold holds out all of a label, give those rows (and their subjects' others) back to it."""
    for label in suspects:
        rows = np.flatnonzero(labels == label)
        for fold in np.flatnonzero(held[:, rows].all(axis=1)):
            held[fold, rows] = 0
            if subjects is not None:
                held[fold, np.isin(subjects, subjects[rows]) & (subjects >= 0)] = 0


def _forward_folds(
    labels: Integers, weights: Floats | None, times: Numbers, subjects: Integers | None
) -> Folds:
    """Cut time into periods; each fold fits on the periods before the one it holds out."""
    periods = roles_by_time(labels, weights, [1 / (FOLDS + 1)] * (FOLDS + 1), times, subjects, exact=False)
    used = labels >= 0
    all_seen = max(periods[labels == label].min() for label in np.flatnonzero(np.bincount(labels[used])))
    later = np.arange(all_seen + 1, int(periods.max()) + 1)[:, None]
    if not len(later):
        raise DataError(
            "Cross-validation in time order needs every label to occur before the last training period, "
            "and one doesn't. Give training a larger share, or split without time."
        )
    return Folds(weighted(used & (periods < later), weights), weighted(periods == later, weights))


def deal_by_rank(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    seed: int,
    stream: int,
    divides: bool,
    ranks: Ranks | None = None,
) -> Numbers:
    """(parts, rows): each row's weight in each part. With `divides`, a whole weight is that many rows."""
    if weights is None or not divides:
        roles = _roles_by_rank(labels, shares, seed, stream, ranks)
        return weighted(roles == np.arange(len(shares), dtype=np.int8)[:, None], weights)
    check_divisible(weights.sum(dtype=np.float64))
    divided = np.zeros((len(shares), len(labels)))
    for label in range(int(labels.max(initial=-1)) + 1):
        rows = np.flatnonzero(labels == label)
        counts = weights[rows].astype(np.int64)
        start, total = (0, int(counts.sum())) if ranks is None else ranks[label]
        divided[:, rows] = Deal(total, shares, seed, label, stream).divide(start, counts)
    return divided


def _roles_by_rank(
    labels: Integers, shares: Sequence[float], seed: int, stream: int, ranks: Ranks | None = None
) -> Integers:
    roles = np.full(len(labels), -1, dtype=np.int8)
    for label in range(int(labels.max(initial=-1)) + 1):
        rows = np.flatnonzero(labels == label)
        start, total = (0, len(rows)) if ranks is None else ranks[label]
        roles[rows] = Deal(total, shares, seed, label, stream).roles(start, start + len(rows))
    return roles


def check_divisible(total: float) -> None:
    if total > 2**53:
        raise LimitError(f"The weights sum to {total:.3g}, and at most 9e15 can be split. Scale them down.")


def check_seed(seed: object) -> None:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise DataError(f"The seed is {seed!r}. Give a whole number from 0.")


def in_use(labels: Integers, weights: Floats | None) -> Integers:
    return labels if weights is None else np.where(weights > 0, labels, -1)


def weighted(chosen: Flags, weights: Floats | None) -> Numbers:
    return chosen.view(np.uint8) if weights is None else chosen * weights


def select(chosen: Flags, weights: Floats | None) -> Selection:
    rows = np.flatnonzero(chosen)
    return Selection(rows, None if weights is None else weights[rows])


def _none_empty(parts: dict[str, Selection]) -> dict[str, Selection]:
    for part, selection in parts.items():
        if selection.rows is not None and not len(selection.rows):
            raise empty_part(part)
    return parts


def empty_part(part: str) -> DataError:
    return DataError(f"There are too few rows to give any to {part}. Raise its share, or don't split.")


def _part_number(name: str) -> int:
    number = number_in(name)
    if number is not None:
        return int(number) if number in (0, 1, 2) else -1
    return _PART_NUMBERS.get(level_key(name).removesuffix("set").rstrip(" _-"), -1)
