"""Copies of a row are one subject. Rows that repeat naturally are not."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.stats import norm

import oddsmith as od

SPLIT = (60, 20, 20)


def noise(seed, rows=150, columns=30):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.normal(size=(rows, columns)).round(3))
    return table.with_columns(y=random.integers(0, 2, rows))


def copied(table, times=4):
    return pl.concat([table] * times).sample(fraction=1, shuffle=True, seed=0)


def has_copies(model):
    return any(note.kind == "copies" for note in model.notes)


def part_rows(model, part):
    return model.scores(part).decisions(0.5)["row"].to_list()


def test_noise_is_not_learned_by_heart():
    models = [od.fit(copied(noise(seed)), "y", split=SPLIT) for seed in range(12)]
    assert all(map(has_copies, models))
    assert np.mean([model.scores("test").auc for model in models]) == pytest.approx(0.5, abs=0.06)
    unsplit = [od.fit(copied(noise(seed)), "y") for seed in range(4)]
    assert np.mean([model.scores("out-of-fold").auc for model in unsplit]) == pytest.approx(0.5, abs=0.06)


def test_a_guarantee_holds():
    """The events' scores are normal, so the true recall at a threshold is known."""
    broken = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        labels = random.integers(0, 2, 300)
        matrix = random.normal(size=(300, 3)) + labels[:, None] * [1, 0, 0]
        model = od.fit(matrix.repeat(4, axis=0), labels.repeat(4), split=(50, 50), seed=seed)
        intercept, *slopes = model.coefficients()["estimate"]
        cut = model.decide("recall >= 0.8", confidence=0.95).choice.cut
        broken += norm.sf(cut, intercept + slopes[0], np.linalg.norm(slopes)) < 0.8
    assert broken <= 8


@pytest.mark.parametrize("rows", [200, 30_000])
def test_no_copy_crosses_the_split_in_memory_or_streamed(rows, tmp_path):
    """A tenth of the rows are there twice. Some others are all zeros, and are no one subject."""
    table = noise(1, rows, 3).with_columns(site=pl.Series(["a", "b", None, "d"] * (rows // 4)))
    zeros = table.tail(rows // 5).with_columns(pl.col(pl.Float64) * 0, site=pl.lit("a"))
    table = pl.concat([table, table.head(rows // 8), zeros])
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=rows // 3)
    options = {"split": SPLIT, "missing": "indicator"}
    whole, streamed = (
        od.fit(table, "y", **options),
        od.fit(tmp_path / "rows.parquet", "y", stream=True, **options),
    )
    train, test = (table[part_rows(whole, part)].drop("y").unique() for part in ("train", "test"))
    assert train.join(test, train.columns, nulls_equal=True).rows() == [(0, 0, 0, "a")]
    assert part_rows(streamed, "test") == part_rows(whole, "test")
    assert streamed.notes == whole.notes
    assert streamed.scores("out-of-fold").auc == pytest.approx(whole.scores("out-of-fold").auc)


def test_two_formulas_get_the_same_split(tmp_path):
    table = copied(noise(7)).with_columns(y=pl.when(pl.int_range(600) % 7 > 0).then("y"))
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=200)
    full = od.fit(table, "y", split=SPLIT)
    small = od.fit(tmp_path / "rows.parquet", "y ~ column_3 + column_1 + column_7", split=SPLIT, stream=True)
    assert part_rows(small, "test") == part_rows(full, "test")


def test_weights_equal_copies():
    table = noise(2, columns=4)
    weighted = od.fit(table.with_columns(n=4), "y", weights="n", split=SPLIT)
    repeated = od.fit(table[np.arange(table.height).repeat(4)], "y", split=SPLIT)
    assert_frame_equal(weighted.measures(), repeated.measures())


def test_sparse_and_dense_matrices_are_dealt_alike():
    table = copied(noise(3, columns=40).with_columns(pl.col(pl.Float64).clip(0)))
    matrix = table.drop("y").to_numpy()
    dense, thin = (
        od.fit(each, table["y"], split=SPLIT, penalty="ridge") for each in (matrix, sparse.csr_array(matrix))
    )
    assert has_copies(dense)
    assert part_rows(dense, "test") == part_rows(thin, "test")


def test_copies_among_new_rows_count_once_in_a_guarantee():
    model = od.fit(noise(4, columns=3), "y")
    choice = model.decide("recall >= 0.5", confidence=0.9, data=copied(noise(5, columns=3))).choice
    assert f"of {noise(5, columns=3)['y'].sum()} events (one for each subject)" in choice.reason


def natural_tables():
    random = np.random.default_rng(0)
    coin = random.integers(0, 2, 600)
    yield pl.DataFrame(random.integers(0, 4, (600, 3))).cast(pl.String).with_columns(y=coin)
    # Sixteen votes that follow the party line, and so give the party away.
    yield pl.DataFrame((random.random((600, 16)) < 0.1) ^ coin[:, None]).with_columns(y=coin)
    # Ten facts about each of forty regions, joined to their people.
    yield pl.DataFrame(random.normal(size=(40, 10))[random.integers(0, 40, 600)]).with_columns(y=coin)


@pytest.mark.parametrize("table", list(natural_tables()), ids=["factors", "votes", "regions"])
def test_rows_that_repeat_naturally_are_split_by_their_rank(table):
    model = od.fit(table, "y", split=SPLIT)
    assert not has_copies(model)
    assert part_rows(model, "test") == part_rows(od.fit(table, "y ~ 1", split=SPLIT), "test")


def test_copies_do_not_make_noise_surely_backwards():
    labels, values = np.repeat([1, 0, 1, 0, 0], 20), np.repeat([1, 2, 3, 4, 5], 20)
    assert od.scores(labels, score=values, by=values).choose("min fn").fn == 0
    with pytest.raises(od.RuleError, match="backwards"):
        od.scores(labels, score=values).choose("min fn")


def test_a_table_that_was_copied_whole_needs_only_one_column():
    assert has_copies(od.fit(copied(noise(6, columns=1)), "y", split=SPLIT))
