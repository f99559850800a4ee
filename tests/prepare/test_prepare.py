"""One way to prepare rows, whether they are in memory, streamed or on Dask."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.oracle import simulate
from support.scale import awkward_table, count_passes, write_parts

import oddsmith as od
from oddsmith.api.scores import labelled_of
from oddsmith.formula.training_rows import FormulaReading
from oddsmith.prepare import partitions, units
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare

SHARES = (60, 20, 20)
ROUTES = ["memory", "streamed", "dask"]


def by_route(route, table, folder):
    """The data, and the options that take them that way."""
    if route == "memory":
        return table, {}
    if route == "streamed":
        return write_parts(table, folder / "parts"), {"stream": True}
    return dd.from_pandas(table.to_pandas(), npartitions=4, sort=False), {}


def prepare_rows(data, target, reading=None, **options):
    spec = FitSpec(target, **options)
    return prepare(spec.open(data, reading or {}), spec)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("options", "validation", "test"),
    [
        ({"split": SHARES}, [8, 13, 14, 17, 20, 24, 29], [3, 6, 16, 19, 23]),
        (
            {"split": SHARES, "seed": 5, "weights": "n"},
            [2, 6, 8, 12, 14, 16, 17, 18, 20, 22],
            [4, 5, 8, 9, 10, 11, 14, 19, 25, 28],
        ),
        ({"split": od.Split(SHARES, by="who")}, [2, 3, 12, 13, 22, 23], [0, 4, 10, 14, 20, 24]),
        ({"split": od.Split(SHARES, time="day")}, [3, 10, 17, 19, 24, 26], [5, 7, 12, 14, 21, 28]),
    ],
)
def test_rows_get_the_parts_that_release_0_2_1_gave_them(route, tmp_path, options, validation, test):
    row = np.arange(30)
    columns = {"x": row * 11 % 13, "n": row % 3 + 1, "who": row * 7 % 10, "day": row * 17 % 30 // 2}
    table = pl.DataFrame({"y": (row * 7 % 5 < 2).astype(int), **columns})
    data, reading = by_route(route, table, tmp_path)
    model = od.fit(data, "y ~ x", **options, **reading)
    assert labelled_of(model.scores("validation")).row_numbers.tolist() == validation
    assert labelled_of(model.scores("test")).row_numbers.tolist() == test


def test_a_table_in_memory_is_read_once_however_many_steps_follow(monkeypatch):
    calls = []

    def count_calls(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or function(*arguments))

    count_calls(units, "read_weights")
    count_calls(partitions.SpeltLabels, "recoded")
    count_calls(FormulaReading, "of")
    model = od.fit(awkward_table(600), "y ~ age + site", weights="count", split=SHARES)
    model.measures()
    model.scores("out-of-fold")
    model.coefficients(cluster="patient")
    assert sorted(calls) == ["of", "read_weights", "recoded"]


def test_preparing_a_table_in_memory_counts_no_pass():
    assert count_passes(lambda: prepare_rows(awkward_table(600), "y ~ age", split=SHARES))[0] == 0


def test_a_large_matrix_is_borrowed(monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "1")  # Each thread holds a block of its own.
    matrix, labels = simulate(1, 400_000, 20)
    prepare_rows(matrix, labels)  # Whatever is imported or compiled on first use doesn't count.
    tracemalloc.start()
    try:
        prepared = prepare_rows(matrix, labels, split=SHARES)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert prepared.engine.design.borrows
    assert peak < matrix.nbytes / 4


@pytest.mark.parametrize("route", ROUTES)
def test_a_row_of_missing_counts_is_one_row(route, tmp_path):
    table = pl.DataFrame({"events": [1, 2, None, 3] * 5, "others": [4, 1, 2, 2] * 5, "x": range(20)})
    data, reading = by_route(route, table, tmp_path)
    prepared = prepare_rows(data, "cbind(events, others) ~ x", reading)
    assert prepared.setup.table_rows == 5 * (5 + 3 + 1 + 5)
    assert [note.rows for note in prepared.notes if note.kind == "dropped_rows"] == [5]


def test_labels_beside_a_matrix_keep_their_name_order_and_advice():
    matrix, labels = simulate(2, 300, 2)
    grades = pd.Categorical.from_codes(labels + (matrix[:, 0] > 1), ["low", "mid", "high"], ordered=True)
    assert od.fit(matrix, grades, ordered=True).labels == ("low", "mid", "high")
    strays = pd.Series(np.where(np.arange(300) < 9, 99, labels), name="sick")
    with pytest.raises(od.DataError, match=r"^sick has stray labels.*make them missing, with None or NaN"):
        od.fit(matrix, strays)
    with pytest.raises(od.DataError, match=r"^y looks continuous: it has 1,500 different values"):
        od.fit(np.tile(matrix, (5, 1)), np.arange(1500) / 7)


def test_notes_hold_their_facts_and_survive_the_model_file(tmp_path):
    table = awkward_table(600).drop("grade")
    model = od.fit(table, "y ~ .", split="part")
    notes = {note.kind: note for note in model.notes}
    incomplete = table.filter(pl.col("age").is_null())
    assert notes["dropped_rows"].rows == incomplete.height
    assert [each.lost for each in notes["dropped_rows"].by_class] == np.bincount(incomplete["y"]).tolist()
    assert notes["reserved"].roles == ("split",)
    assert notes["cluster"].columns == ("patient",)
    assert notes["merged_levels"].spellings == (("north", "North "),)
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").notes == model.notes


@pytest.mark.parametrize("call", [od.fit, od.path])
def test_a_bad_link_is_refused_before_the_data_are_read(call, tmp_path):
    with pytest.raises(od.DataError, match=r"The link is 'probut'\. Use .*probit"):
        call(tmp_path / "absent.csv", "y", link="probut")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_other_links_solve_their_likelihood_equations_by_every_route(route, link, tmp_path):
    """The score of a binomial model is X' w (y - p) p' / (p (1 - p)), and is zero at the maximum."""
    from scipy.stats import gumbel_l, norm

    table = awkward_table(900).drop_nulls()
    data, reading = by_route(route, table, tmp_path)
    model = od.fit(data, "y ~ age + log(income)", weights="count", offset="share", link=link, **reading)
    design = np.column_stack([np.ones(table.height), table["age"], np.log(table["income"])])
    linear = design @ model.coefficients("wald")["estimate"].to_numpy() + table["share"].to_numpy()
    distribution = {"probit": norm, "cloglog": gumbel_l}[link]
    chance = distribution.cdf(linear)
    residuals = (table["y"].to_numpy() - chance) * distribution.pdf(linear) / (chance * (1 - chance))
    terms = design * (table["count"].to_numpy() * residuals)[:, None]
    np.testing.assert_allclose(terms.sum(axis=0) / np.abs(terms).sum(axis=0), 0, atol=1e-8)
