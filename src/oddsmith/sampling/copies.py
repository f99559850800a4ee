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

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole, slices
from oddsmith.columns.levels import distinct_values
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.matrix_table import MatrixTable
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


class Copies(Struct, frozen=True):
    """Rows that agree in the columns `names` are one subject, unless their hash is among the `common` ones.

    `by_weight` says that the copies are those that whole weights stand for, and no rows of the table.
    """

    names: tuple[str, ...]
    common: tuple[int, ...]
    by_weight: bool

    def subjects(self, table: Table) -> pl.Series:
        """Each row's subject. A row with null is one by itself."""
        hashes = np.zeros(table.height, dtype=np.uint64)
        for block in slices(table.height, _ROWS_AT_ONCE):
            for column in _column_hashes(table, self.names, np.arange(*block.indices(table.height))):
                hashes[block] += column
        is_common = np.isin(hashes, np.array(self.common, dtype=np.uint64))
        return pl.Series(COPIES, hashes).scatter(np.flatnonzero(is_common), None)


def codes_by_appearance(subjects: pl.Series, unused: Flags | None = None) -> Integers:
    """Codes from 0 for `Copies.subjects`, in the order of their first rows that aren't `unused`.

    The hashes' own order depends on the formula's columns, and two formulas should get the same split.
    """
    is_alone = subjects.is_null().to_numpy()
    if unused is not None:
        is_alone = is_alone | unused
    shared = np.flatnonzero(~is_alone)
    _, firsts, places = np.unique(subjects.gather(shared).to_numpy(), return_index=True, return_inverse=True)
    first_rows = np.arange(len(subjects))
    first_rows[shared] = shared[firsts][places]
    return np.asarray(np.cumsum(first_rows == np.arange(len(subjects)))[first_rows] - 1)


class HashedRows(Struct, frozen=True):
    """Sampled rows: their hashes, shaped (columns, rows), their labels' codes, and their weights."""

    hashes: Numbers
    labels: Integers
    weights: Floats


def find_copies(
    table: Table, names: Sequence[str], labels: Integers, weights: Floats | None
) -> Copies | None:
    """The three steps below, for a table that is held whole."""
    sample = hash_sample(table, names, labels, weights, sampled_rows(table.height), table.height)
    return judge_copies(sample, names, table.height)


def sampled_rows(height: int) -> Integers:
    """The rows to examine in a table of this height, ascending."""
    if height <= _WHOLE_TABLE:
        return np.arange(height)
    size = min(max(round(20 * math.sqrt(height)), _WHOLE_TABLE), _LARGEST_SAMPLE)
    return np.sort(np.random.default_rng(0).choice(height, size, replace=False))


def hash_sample(
    table: Table, names: Sequence[str], labels: Integers, weights: Floats | None, rows: Integers, height: int
) -> list[HashedRows]:
    """Hash the sampled `rows` of one partition of a table of `height` rows. Partitions' lists add up.

    The list is empty if this is the whole table and plainly has no copies.
    """
    if not len(rows):
        return []
    labels = labels[rows]
    weights = None if weights is None else weights[rows]
    if table.height == height and _repeats_too_seldom(table, names, labels, weights, rows):
        return []
    hashes = np.array([*_column_hashes(table, names, rows)], dtype=np.uint64)
    return [HashedRows(hashes, labels, np.ones(len(rows)) if weights is None else weights)]


def _repeats_too_seldom(
    table: Table, names: Sequence[str], labels: Integers, weights: Floats | None, rows: Integers
) -> bool:
    """A short cut, by which most tables are cleared by their first column or two."""
    is_used = labels >= 0
    if weights is not None:
        if are_whole(weights):  # One row may then stand for a whole set of copies.
            return False
        is_used &= weights > 0
    # No set of rows counts for more in the judgement than a pair does, so fewer repeats can't be enough.
    fewest = max(LEAST_SHARE * np.count_nonzero(is_used) * len(rows) / table.height, _FEWEST_SETS)
    if isinstance(table, MatrixTable) and not is_sparse(table.values):
        # Equal rows agree in their first column, and its numbers can be compared without hashing.
        ordered = np.sort(table.values[rows, 0].astype(np.float64))
        if len(rows) - 1 - np.count_nonzero(ordered[1:] > ordered[:-1]) < fewest:
            return True
    total = np.zeros(len(rows), dtype=np.uint64)
    numbers_first = sorted(names, key=lambda name: table.kind(name) == "text")
    for count, column in enumerate(_column_hashes(table, numbers_first, rows), 1):
        total += column
        if count <= 8 or count % 8 == 0:
            ordered = np.sort(total)
            if np.count_nonzero(ordered[1:] == ordered[:-1]) < fewest:
                return True
    return False


def judge_copies(sample: Sequence[HashedRows], names: Sequence[str], height: int) -> Copies | None:
    """Whether the sample of a table of `height` rows shows copies, by the tests at the top of this file."""
    if not sample or not names:
        return None
    labels = np.concatenate([each.labels for each in sample])
    weights = np.concatenate([each.weights for each in sample])
    used = (labels >= 0) & (weights > 0)
    if not used.any():
        return None
    hashes = np.concatenate([each.hashes for each in sample], axis=1)[:, used]
    counts = weights[used] if are_whole(weights) else np.ones(np.count_nonzero(used))
    sets = _EqualRows(hashes, labels[used], counts, rate=len(labels) / height)

    suspects = sets.sizes > 1
    if not sets.are_many(suspects):
        return None
    is_wholly_copied = len(suspects) >= 100 and suspects.mean() >= 0.9 and sets.labels_agree(suspects, 0.02)
    if not is_wholly_copied:
        expected = _chances(sets.hashes, sets.sizes) * sets.sizes.sum() / sets.rate
        is_rare = expected < _RARE
        suspects &= is_rare
        pairs_by_chance = (sets.sizes * expected)[is_rare].sum() / 2
        if sets.copies[suspects].sum() < _FAR_COMMONER * pairs_by_chance:
            return None
        if not (sets.are_many(suspects) and sets.labels_agree(suspects, _MOST_MIXED)):
            return None
        suspects &= ~_have_neighbours(sets.hashes, sets.patterns)
        if not sets.are_many(suspects):
            return None
    # Beside the copies there may be one very common row, such as all zeros, which is no single subject.
    is_common = (sets.sizes > 0.01 * sets.sizes.sum()) & (sets.sizes > 10 * np.median(sets.sizes[suspects]))
    by_weight = not sets.are_many(suspects & (sets.rows > 1))
    return Copies(tuple(names), tuple(sets.patterns[is_common].tolist()), by_weight)


class _EqualRows:
    """The sets of equal rows in a sample that took the share `rate` of a table.

    Attributes:
        patterns: Each set's hash, which is the sum of its columns' `hashes`.
        rows: How many sampled rows are in each set.
        sizes: How many observations those stand for.
        copies: The copies that each set suggests, on the sample's scale.
    """

    def __init__(self, hashes: Numbers, labels: Integers, counts: Floats, rate: float) -> None:
        self.patterns, firsts, places = np.unique(hashes.sum(axis=0), return_index=True, return_inverse=True)
        self.hashes = hashes[:, firsts]
        self.rate = rate
        self.rows = np.bincount(places)
        self.sizes = np.bincount(places, counts).astype(float)
        # A sample meets a pair only if it draws both rows, but it meets a larger set at about its own rate.
        self.copies = self.sizes - 1 + (self.rows == 2) * (1 / rate - 1)
        self._labels = labels[firsts]
        self._is_mixed = np.bincount(places, labels != self._labels[places]) > 0

    def are_many(self, chosen: Flags) -> bool:
        """Whether these sets hold enough copies to matter."""
        enough_copies = self.copies[chosen].sum() >= LEAST_SHARE * self.sizes.sum()
        return bool(chosen.sum() >= _FEWEST_SETS and enough_copies)

    def labels_agree(self, chosen: Flags, tolerance: float) -> bool:
        """Whether at most `tolerance` times as many of these sets mix their labels as chance would give."""
        shares = np.bincount(self._labels) / len(self._labels)
        mixed_by_chance = 1 - (shares[:, None] ** self.sizes[chosen]).sum(axis=0)
        return bool(self._is_mixed[chosen].sum() <= tolerance * mixed_by_chance.sum())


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


def _column_hashes(table: Table, names: Sequence[str], rows: Integers) -> Iterator[Numbers]:
    """For each column, and for a few parts of each group. A split depends on them, so they are our own."""
    for place, name in enumerate(names):
        salt = np.uint64(place << 32)
        if isinstance(table, MatrixTable):  # Its rows are picked a few columns at a time, as they are needed.
            yield from _matrix_hashes(table.matrix(name), rows, salt)
        elif table.kind(name) == "group":
            yield from _matrix_hashes(table.select([name]).take(rows).matrix(name), slice(None), salt)
        elif table.kind(name) == "text":
            codes, values = distinct_values(table.series(name).gather(rows).cast(pl.String))
            checksums = np.array([*(zlib.crc32(value.encode()) for value in values), np.nan])
            yield _hashed(checksums[codes], salt)
        else:
            yield _hashed(table.series(name).gather(rows).to_physical().cast(pl.Float64).to_numpy(), salt)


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
