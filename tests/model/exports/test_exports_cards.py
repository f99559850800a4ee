"""Bins and cards of points in every export, against `predict`."""

from datetime import datetime
from functools import cache

import polars as pl
import pytest
from support import engines
from support.awkward_rows import awkward_rows

import oddsmith as od

GIVEN = 'bins(age, edges=[30, 50.5]) + bins(income, edges=[20]) + bins(opened, edges=["2023-01-02"])'
MODELS = {
    "searched": lambda rows: od.fit(rows, "y ~ bins(.) - grade"),
    "card": lambda rows: model_of("searched").to_points().decide("recall >= 0.8"),
    "given card": lambda rows: od.fit(rows, f"y ~ {GIVEN} + job + C(owner)").to_points(0, 1, 40),
    "dropped": lambda rows: od.fit(rows, "y ~ bins(.) - grade", missing="drop").to_points(),
    "multinomial": lambda rows: od.fit(rows, f"grade ~ {GIVEN} + job"),
}


@cache
def model_of(kind):
    return MODELS[kind](awkward_rows())


def new_rows():
    """Training rows, and then each column in turn on an edge, beyond its range, unseen or missing."""
    rows = awkward_rows().drop("y", "grade").drop_nulls().head(60)
    changes = {
        "age": [-5.0, 30.0, 50.5, 1e9, float("inf"), None],
        "debt": [0.0, 1e12, None],
        "income": [*range(10, 40), None],
        "owner": [-1, 2, None],
        "town": ["nowhere", "TOWN 3", "", None],
        "job": ["pilot", None],
        "opened": [datetime(2023, 1, 1, 23, 59, 59), datetime(2023, 1, 2), None],
    }
    changed = [
        rows.head(len(each)).with_columns(pl.Series(name, each, rows[name].dtype))
        for name, each in changes.items()
    ]
    return pl.concat([rows, *changed])


@pytest.mark.parametrize("kind", MODELS)
def test_each_export_agrees_with_predict(run, kind):
    expected = model_of(kind).predict(new_rows())
    assert expected["probability"].count() >= len(expected) - 10
    engines.assert_same(run(model_of(kind), new_rows()), expected)


@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_model_has_the_same_scores_summary_and_exports(kind, tmp_path):
    model = model_of(kind)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.predict(new_rows()).equals(model.predict(new_rows()))
    assert loaded.export("python") == model.export("python")
    assert str(loaded).partition("\nFit")[0] == str(model).partition("\nFit")[0]
