"""Finds whether a table's rows were copied, as by a join, a repeated export or oversampling.

A row and its copy in different parts of a split would let a model be tested on what it has learned by heart.
But rows also repeat naturally, in any table of a few factors. A repeated row is taken for a copy only if

- its values are too rare to meet twice by chance, were the columns independent;
- no other row differs from it in just one column, as some would if related columns made it common; and
- such rows have the same label nearly always, which rows that merely look alike wouldn't.

The first two aren't asked where a hundred or more distinct rows nearly all repeat, and all but never with
another label: that table was copied whole.

The judgement rests on a seeded sample of about 20 times the square root of the rows: by the birthday bound,
that meets a dozen pairs when 3% of the rows are copies.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole, slices
from oddsmith.columns.levels import distinct_values
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.table import Table

# The name of a series of subjects that are sets of copies.
COPIES = "(copies)"
# Fewer copies than this share of the rows change no figure enough to matter.
LEAST_SHARE = 0.03
_FEWEST_SETS = 5
_WHOLE_TABLE = 4096
_LARGEST_SAMPLE = 2**18
# A pattern of values is rare if chance would give it fewer rows than this.
_RARE = 0.2
_FAR_COMMONER = 10
# Of the sets that would have mixed labels by chance, the share that may.
_MOST_MIXED = 0.25
_MATRIX_PARTS = 32
_ROWS_AT_ONCE = 2**14


class Probe(NamedTuple):
    """Some rows: (columns, rows) of hashes, their labels' codes, and their weights."""

    hashes: Numbers
    labels: Integers
    weights: Floats

    @classmethod
    def of(
        cls, table: Table, names: Sequence[str], labels: Integers, weights: Floats | None, rows: Integers
    ) -> "Probe":
        hashes = np.array([*column_hashes(table, names, rows)], dtype=np.uint64)
        return cls(hashes, labels[rows], np.ones(len(rows)) if weights is None else weights[rows])

    @classmethod
    def joined(cls, pieces: Sequence["Probe"]) -> "Probe":
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Copies:
    """Rows that agree in the columns `names` are one subject, unless their hash is among the `common` ones.

    `by_weight` says that the copies are those that whole weights stand for, and no rows of the table.
    """

    names: tuple[str, ...]
    common: tuple[int, ...]
    by_weight: bool

    def subjects(self, table: Table) -> pl.Series:
        """Each row's subject. A row with null is one by itself."""
        hashes = np.zeros(table.height, dtype=np.uint64)
        for part in slices(table.height, _ROWS_AT_ONCE):
            for column in column_hashes(table, self.names, np.arange(*part.indices(table.height))):
                hashes[part] += column
        is_common = np.isin(hashes, np.array(self.common, dtype=np.uint64))
        return pl.Series(COPIES, hashes).scatter(np.flatnonzero(is_common), None)


def codes_by_appearance(subjects: pl.Series, unused: Flags | None = None) -> Integers:
    """Codes from 0 for `Copies.subjects`, in the order of their first rows that aren't `unused`.

    The hashes' own order depends on the formula's columns, and two formulas should get the same split.
    """
    is_alone = subjects.is_null().to_numpy()
    shared = np.flatnonzero(~is_alone if unused is None else ~(is_alone | unused))
    _, firsts, places = np.unique(subjects.gather(shared).to_numpy(), return_index=True, return_inverse=True)
    first_rows = np.arange(len(subjects))
    first_rows[shared] = shared[firsts][places]
    return np.asarray(np.cumsum(first_rows == np.arange(len(subjects)))[first_rows] - 1)


def sampled_rows(height: int) -> Integers:
    if height <= _WHOLE_TABLE:
        return np.arange(height)
    size = min(max(round(20 * math.sqrt(height)), _WHOLE_TABLE), _LARGEST_SAMPLE)
    return np.sort(np.random.default_rng(0).choice(height, size, replace=False))


def find_copies(
    table: Table, names: Sequence[str], labels: Integers, weights: Floats | None
) -> Copies | None:
    """In a table that is held whole. Most are cleared by their first column or two."""
    if table.height < _FEWEST_SETS:
        return None
    rows = sampled_rows(table.height)
    if weights is None or not are_whole(weights[rows]):
        # No set of rows counts for more in the judgement than a pair does, so fewer repeats can't be enough.
        is_used = labels[rows] >= 0 if weights is None else (labels[rows] >= 0) & (weights[rows] > 0)
        fewest = max(LEAST_SHARE * np.count_nonzero(is_used) * len(rows) / table.height, _FEWEST_SETS)
        total = np.zeros(len(rows), dtype=np.uint64)
        numbers_first = sorted(names, key=lambda name: table.kind(name) == "text")
        for count, column in enumerate(column_hashes(table, numbers_first, rows), 1):
            total += column
            if count <= 8 or count % 8 == 0:
                ordered = np.sort(total)
                if np.count_nonzero(ordered[1:] == ordered[:-1]) < fewest:
                    return None
    return judge_copies(Probe.of(table, names, labels, weights, rows), names, table.height)


def judge_copies(probe: Probe, names: Sequence[str], height: int) -> Copies | None:
    """From the probe of `sampled_rows(height)`."""
    rate = len(probe.labels) / max(height, 1)
    used = (probe.labels >= 0) & (probe.weights > 0)
    if not (len(names) and used.any()):
        return None
    hashes, labels = probe.hashes[:, used], probe.labels[used]
    counts = probe.weights[used] if are_whole(probe.weights) else np.ones(len(labels))
    patterns, firsts, places = np.unique(hashes.sum(axis=0), return_index=True, return_inverse=True)
    lines = np.bincount(places)
    sizes = np.bincount(places, counts).astype(float)
    # A sample meets a pair only if it draws both rows, but it meets a larger set at about its own rate.
    extras = sizes - 1 + (lines == 2) * (1 / rate - 1)

    def are_many(suspects: Flags) -> bool:
        return bool(suspects.sum() >= _FEWEST_SETS and extras[suspects].sum() >= LEAST_SHARE * sizes.sum())

    suspects = sizes > 1
    if not are_many(suspects):
        return None
    is_mixed = np.bincount(places, labels != labels[firsts][places]) > 0
    shares = np.bincount(labels[firsts]) / len(firsts)
    mixed_by_chance = 1 - (shares[:, None] ** sizes).sum(axis=0)

    def labels_agree(sets: Flags, tolerance: float) -> bool:
        return bool(is_mixed[sets].sum() <= tolerance * mixed_by_chance[sets].sum())

    is_wholly_copied = len(sizes) >= 100 and suspects.mean() >= 0.9 and labels_agree(suspects, 0.02)
    if not is_wholly_copied:
        expected = _chances(hashes[:, firsts], sizes) * sizes.sum() / rate
        is_rare = expected < _RARE
        suspects &= is_rare
        by_chance = (sizes * expected)[is_rare].sum() / 2
        if extras[suspects].sum() < _FAR_COMMONER * by_chance:
            return None
        if not (are_many(suspects) and labels_agree(suspects, _MOST_MIXED)):
            return None
        suspects &= ~_have_neighbours(hashes[:, firsts], patterns)
        if not are_many(suspects):
            return None
    # Beside the copies there may be one very common row, such as all zeros, which is no single subject.
    is_common = (sizes > 0.01 * sizes.sum()) & (sizes > 10 * np.median(sizes[suspects]))
    return Copies(tuple(names), tuple(patterns[is_common].tolist()), not are_many(suspects & (lines > 1)))


def _chances(hashes: Numbers, sizes: Floats) -> Floats:
    """Each pattern's probability, were the columns independent."""
    chances = np.ones(len(sizes))
    for column in hashes:
        values = np.unique(column, return_inverse=True)[1]
        chances *= np.bincount(values, sizes)[values] / sizes.sum()
    return chances


def _have_neighbours(hashes: Numbers, patterns: Numbers) -> Flags:
    """Whether another pattern differs from each in one column alone. A row's hash is its columns' sum."""
    found = np.zeros(len(patterns), dtype=bool)
    for column in hashes:
        _, places, counts = np.unique(patterns - column, return_inverse=True, return_counts=True)
        found |= counts[places] > 1
    return found


def column_hashes(table: Table, names: Sequence[str], rows: Integers) -> Iterator[Numbers]:
    """For each column, and for a few parts of each group. A split depends on them, so they are our own."""
    for place, name in enumerate(names):
        salt = np.uint64(place << 32)
        if table.kind(name) == "group":
            matrix = (
                table.matrix(name) if table.bare else table.with_frame(table.frame[rows, [name]]).matrix(name)
            )
            yield from _matrix_hashes(matrix, rows if table.bare else slice(None), salt)
            continue
        series = table.series(name).gather(rows)
        if table.kind(name) == "text":
            codes, values = distinct_values(series.cast(pl.String))
            numbers = np.array([*(zlib.crc32(value.encode()) for value in values), np.nan])[codes]
        else:
            numbers = series.to_physical().cast(pl.Float64).to_numpy()
        yield _hashed(numbers, salt)


def _matrix_hashes(matrix: Matrix, rows: Integers | slice, salt: np.uint64) -> Iterator[Numbers]:
    width = -(-matrix.shape[1] // _MATRIX_PARTS)
    if is_sparse(matrix):
        entries = matrix[rows].tocoo()
        sums = np.zeros((-(-matrix.shape[1] // width), entries.shape[0]), dtype=np.uint64)
        hashes = _hashed(entries.data, salt + entries.col.astype(np.uint64))
        np.add.at(sums, (entries.col // width, entries.row), hashes)
        yield from sums
        return
    for first in range(0, matrix.shape[1], width):
        part = matrix[rows, first : first + width]
        salts = salt + np.arange(first, first + part.shape[1], dtype=np.uint64)
        yield _hashed(part, salts).sum(axis=1)


def _hashed(numbers: Numbers, salts: Numbers | np.uint64) -> Numbers:
    """By multiplying and shifting, as SplitMix64 does. Zero gives zero, so a sparse matrix needs no more."""
    floats = np.asarray(numbers, dtype=np.float64) + 0.0
    floats[np.isnan(floats)] = np.nan
    hashes = floats.view(np.uint64)
    for factor in (2 * salts + np.uint64(1), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(31)
        hashes *= factor
    return hashes ^ hashes >> np.uint64(31)
