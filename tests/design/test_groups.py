"""Random terms and matched sets in a formula, their groups in new rows, and batches of whole groups."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from oddsmith.base.errors import DataError, FormulaError
from oddsmith.columns.frame_table import FrameTable
from oddsmith.formula.scoring_rows import NewRows
from oddsmith.prepare.groups import GroupedRows, all_rows
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare


@cache
def table():
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "y": random.integers(0, 2, 300),
            "x": random.normal(size=300),
            "week": random.integers(0, 3, 300),
            "arm": random.choice(["drug", "placebo"], 300),
            "a": random.integers(10, 30, 300),
            "b": random.choice(["p", "q"], 300),
        }
    ).filter((pl.col("a") != 10) | (pl.col("b") != "q"))


def prepared(right, data=None, **reading):
    spec = FitSpec(f"y ~ {right}")
    return prepare(spec.open(table() if data is None else data, reading), spec)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("x + (1 | a)", [("a", ["Intercept"])]),
        ("(x | a)", [("a", ["Intercept", "x"])]),
        ("(1 + x | a) + (1 | b)", [("a", ["Intercept", "x"]), ("b", ["Intercept"])]),
        ("(0 + x | a)", [("a", ["x"])]),
        ("(x - 1 | a)", [("a", ["x"])]),
        ("(x || a)", [("a", ["Intercept"]), ("a", ["x"])]),
        ("(0 + arm | a)", [("a", ["arm[drug]", "arm[placebo]"])]),
        ("(x * arm | a)", [("a", ["Intercept", "x", "arm[placebo]", "x:arm[placebo]"])]),
        ("(1 | a:b)", [("a:b", ["Intercept"])]),
        ("(1 | a/b/arm)", [("a", ["Intercept"]), ("a:b", ["Intercept"]), ("a:b:arm", ["Intercept"])]),
        ("C(week) + (0 + week | a)", [("a", ["I(week)"])]),
    ],
)
def test_random_terms(right, expected):
    encoding = prepared(right).encoding
    assert encoding.intercept
    assert [(term.grouping.name, term.column_names) for term in encoding.random_terms] == expected
    assert all(term.is_sound() for term in encoding.random_terms)


@pytest.mark.parametrize("groups", ["(x | a/b)", "strata(a, b)", "strata(a) + strata(b)"])
def test_groups_leave_the_dot(groups):
    assert prepared(f". + {groups}").encoding.column_names == ["Intercept", "x", "week", "arm[placebo]"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + 1 | a", "A bar belongs in brackets"),
        ("x * (1 | a)", "not simply added"),
        ("x - strata(a)", "not simply added"),
        ("(1 | a + b)", r"write \(1 \| a\) \+ \(1 \| b\)"),
        ("(1 | log(a))", "name a column"),
        ("(0 | a)", "no intercept and no slope"),
        ("(. | a)", "only 0, 1 and named terms"),
        ("((1 | b) | a)", "only 0, 1 and named terms"),
        ("(a | a)", "both sides of the bar"),
        ("(1 | a) + (x | a)", "a random intercept twice"),
        ("(arm || a)", "for plain numbers"),
        ("week + (C(week) | a)", "a factor in"),
        ("x + (1 | a) + strata(b)", "keep one of them"),
        ("strata(a)", "nothing to fit"),
        ("x + strata(a > 3)", "must name the column"),
        ("x + (1 | y)", "both sides of the formula"),
        ("I((1 | a))", "not arithmetic"),
    ],
)
def test_refusals(right, message):
    with pytest.raises(FormulaError, match=message):
        prepared(right)


def test_an_unseen_or_missing_group_is_new_and_no_problem():
    encoding = prepared("(1 | a/b)").encoding
    rows = pl.DataFrame({"a": ["11", "11.0", "10", "99", None, "11"], "b": ["p", " Q", "q", "p", "p", None]})
    read = NewRows(encoding, FrameTable(rows))
    names = [
        [[*term.grouping.level_names, None][code] for code in term.codes(read.values)]
        for term in encoding.random_terms
    ]
    assert names == [["11", "11", "10", None, None, "11"], ["11:p", "11:q", None, None, None, None]]
    assert not read.problems


def test_a_table_without_the_groups_is_scored_with_a_remark():
    encoding = prepared("x + (1 | a)").encoding
    read = NewRows(encoding, FrameTable(pl.DataFrame({"x": [0.0]})))
    assert encoding.random_terms[0].codes(read.values).tolist() == [-1]
    assert not read.problems.unusable.any()
    assert read.problems.series().to_list() == ["there is no column a, so the group is taken as new"]


def group_sums(batch):
    sums = np.add.reduceat(np.array([batch.block.labels, *batch.columns]), batch.starts[:-1], axis=1)
    return dict(zip(batch.codes.tolist(), sums.T, strict=True))


@pytest.mark.parametrize("batch_rows", [1, 40, 10_000])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_batches_hold_whole_groups(is_streamed, batch_rows, tmp_path):
    for number in range(3):
        table().filter(pl.col("a") % 3 == number).write_parquet(tmp_path / f"{number}.parquet")
    engine = prepared("week + (x | a:b)", tmp_path, stream=is_streamed).engine
    rows = GroupedRows.of(engine, batch_rows=batch_rows)
    batches = rows.map(group_sums)
    found = {code: sums for batch in batches for code, sums in batch.items()}
    expected = table().group_by("a", "b").agg(pl.sum("y"), pl.len(), pl.sum("x")).sort("a", "b")
    assert sum(map(len, batches)) == rows.group_count == expected.height
    assert_allclose([found[code] for code in range(rows.group_count)], expected.drop("a", "b").to_numpy())


def test_crossed_groups_need_rows_in_memory(tmp_path):
    rows = all_rows(prepared("(1 | a) + (x | b)").engine)
    assert (rows.terms[0].codes + 10).tolist() == table()["a"].to_list()
    assert rows.terms[1].columns[1].tolist() == table()["x"].to_list()
    table().write_parquet(path := tmp_path / "table.parquet")
    with pytest.raises(DataError, match="only to rows in memory"):
        all_rows(prepared("(1 | a) + (1 | b)", path, stream=True).engine)


def test_more_groups_than_sixteen_bits_can_number():
    random = np.random.default_rng(0)
    groups = random.permutation(140_000) // 2
    engine = prepared("(1 | a)", pl.DataFrame({"y": groups % 2, "a": groups})).engine
    batches = GroupedRows.of(engine).map(lambda batch: batch.terms[0].codes)
    assert (np.concatenate(batches) == np.sort(groups)).all()
