from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.base.errors import DataError
from oddsmith.sampling.folds import make_folds
from oddsmith.sampling.ranks import CHUNK, RankSplit
from oddsmith.sampling.splits import Split, split_by_column, split_rows

SHARES = (0.6, 0.2, 0.2)


def some_labels(size, seed=0, rate=0.2):
    return (np.random.default_rng(seed).random(size) < rate).astype(np.int8)


def table(parts, size):
    """(parts, rows): each row's weight in each part."""
    result = np.zeros((len(parts), size))
    for row, part in zip(result, parts.values(), strict=True):
        row[part.rows] = 1 if part.weights is None else part.weights
    return result


@pytest.mark.parametrize("shares", [(0.6, 0.2, 0.2), [60, 20, 20], "60/20/20", "60%,20%,20%"])
def test_shares_in_any_spelling(shares):
    assert Split(shares).shares == pytest.approx(SHARES)


@pytest.mark.parametrize("shares", [0.8, (1,), (60, 20), (0, 1), (1.2, -0.2), "abc", (np.nan, 1), (25,) * 4])
def test_bad_shares(shares):
    with pytest.raises(DataError, match="60/20/20"):
        Split(shares)


@pytest.mark.parametrize("size", [23, 1000, 60_001])
def test_shares_are_exact_within_each_label(size):
    labels = some_labels(size)
    labels[::11] = -1
    roles = table(split_rows(labels, None, SHARES, seed=1), size)
    assert (roles.sum(axis=0) == (labels >= 0)).all()
    for label in (0, 1):
        assert roles[:, labels == label].sum(axis=1) == pytest.approx(
            np.sum(labels == label) * np.array(SHARES), abs=0.99
        )
    assert (roles == table(split_rows(labels, None, SHARES, seed=1), size)).all()
    assert (roles != table(split_rows(labels, None, SHARES, seed=2), size)).any()


@pytest.mark.parametrize("most", [4, 3000])
def test_whole_weights_equal_repeated_rows(most):
    labels, counts = some_labels(80), np.random.default_rng(1).integers(0, most, 80)
    origin = np.repeat(np.arange(80), counts)
    repeated = table(split_rows(labels[origin], None, SHARES, seed=3), len(origin))
    weighted = table(split_rows(labels, counts.astype(float), SHARES, seed=3), 80)
    assert (weighted == [np.bincount(origin, row, 80) for row in repeated]).all()
    folds, long = make_folds(labels, counts.astype(float), seed=3), make_folds(labels[origin], None, seed=3)
    assert (folds.held == [np.bincount(origin, row, 80) for row in long.held]).all()
    assert (folds.fit + folds.held == counts).all()


def test_huge_weights_are_divided_and_fractions_stay_whole():
    labels = np.arange(4000) % 2
    roles = table(split_rows(labels, np.full(4000, 1e12), SHARES, seed=0), 4000)
    assert roles.sum(axis=1).tolist() == [24e14, 8e14, 8e14]
    assert (roles.sum(axis=0) == 1e12).all()
    assert set(table(split_rows(labels, np.full(4000, 1.5), SHARES, seed=0), 4000).flat) == {0, 1.5}


@pytest.mark.parametrize("shares", [SHARES, (0.9998, 0.0001, 0.0001), (1 / 3,) * 3, (0.5, 0.5)])
@pytest.mark.parametrize("total", [100, 2 * CHUNK - 1, 2 * CHUNK, 50_001])
def test_any_partition_can_find_its_roles_alone(shares, total):
    whole = RankSplit(total, shares, seed=5, label=1).parts(0, total)
    assert np.bincount(whole, minlength=len(shares)) == pytest.approx(total * np.array(shares), abs=0.99)
    edges = [0, 0, *sorted(np.random.default_rng(total).integers(0, total, 9).tolist()), total, total]
    for start, stop in pairwise(edges):
        deal = RankSplit(total, shares, seed=5, label=1)
        assert (deal.parts(start, stop) == whole[start:stop]).all()
        assert (deal.divide(start, np.ones(stop - start, int)).argmax(axis=0) == whole[start:stop]).all()


def test_roles_have_no_period():
    tested = RankSplit(400_000, SHARES, seed=0, label=0).parts(0, 400_000) == 2
    for lag in (1, 2, 5, 7, 24, CHUNK, 2 * CHUNK):
        assert abs(np.corrcoef(tested[lag:], tested[:-lag])[0, 1]) < 0.02


@pytest.mark.parametrize("count", [15, 60, 3000])
def test_subjects_stay_whole_and_parts_balanced(count):
    random = np.random.default_rng(count)
    subjects = random.permutation(np.repeat(np.arange(count), random.integers(4, 9, count)))
    labels = (subjects % 3 == 0).astype(np.int8)
    roles = table(split_rows(labels, None, SHARES, seed=0, subjects=subjects), len(labels))
    assert sum(len(set(subjects[row > 0])) for row in roles) == count
    assert roles @ labels / labels.sum() == pytest.approx(SHARES, abs=1.5 / count + 0.002)
    folds = make_folds(labels, None, seed=0, subjects=subjects)
    assert (folds.held.sum(axis=0) == 1).all()
    assert not any(
        set(subjects[fit > 0]) & set(subjects[held > 0])
        for fit, held in zip(folds.fit, folds.held, strict=True)
    )


def test_time_puts_the_past_first():
    labels, times = some_labels(900), np.random.default_rng(1).integers(0, 40, 900).astype(float)
    train, validation, test = (
        part.rows for part in split_rows(labels, None, SHARES, seed=0, times=times).values()
    )
    assert times[train].max() < times[validation].min() <= times[validation].max() < times[test].min()
    assert len(train) == pytest.approx(540, abs=20)
    folds = make_folds(labels, None, seed=0, times=times)
    assert len(folds.fit) == 5
    assert all(
        times[fit > 0].max() < times[held > 0].min() for fit, held in zip(folds.fit, folds.held, strict=True)
    )


def test_time_and_subjects_are_honoured_or_refused():
    rows, labels = np.arange(700), some_labels(700)
    parts = split_rows(labels, None, SHARES, seed=0, times=rows, subjects=rows // 13)
    assert [part.rows[0] for part in parts.values()] == [0, 416, 559]
    with pytest.raises(DataError, match="overlap in time"):
        split_rows(labels, None, SHARES, seed=0, times=rows, subjects=rows % 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": np.array([1.0, 2] * 10)}, "2 different values"),
        ({"times": np.array([np.nan, *range(19)])}, "missing in 1 row"),
        ({"subjects": np.arange(20) // 10}, "2 subjects"),
        ({"seed": -1}, "seed"),
    ],
)
def test_impossible_splits(options, message):
    with pytest.raises(DataError, match=message):
        split_rows(np.arange(20) % 2, None, SHARES, **{"seed": 0} | options)


def test_every_fold_fits_every_label():
    labels = np.array([0] * 30 + [1] * 3 + [2])
    for options in ({}, {"subjects": np.arange(34) % 17}):
        folds = make_folds(labels, None, seed=0, **options)
        assert len(folds.fit) == 3
        assert all(set(labels[fit > 0]) == {0, 1, 2} for fit in folds.fit)


def test_a_column_of_roles():
    labels = np.array([0, 1, 0, 1, -1])
    for column in (["Training", "valid ", "TEST", "train", None], [0, 1, 2, 0, 2]):
        parts = split_by_column(pl.Series("part", column), labels, None)
        assert {name: part.rows.tolist() for name, part in parts.items()} == {
            "train": [0, 3],
            "validation": [1],
            "test": [2],
        }
    for column, message in (
        ([1, 2, 3, 1, 1], "holds 3"),
        ([0, None, 1, 1, 1], "empty"),
        ([2] * 5, "no training"),
    ):
        with pytest.raises(DataError, match=message):
            od.fit(pl.DataFrame({"y": [0, 1, 0, 1, None], "part": column}), "y ~ 1", split="part")
