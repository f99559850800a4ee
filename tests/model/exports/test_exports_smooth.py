"""Curves, shrunk factors and pairs in every export, against `predict`."""

from datetime import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
from support import engines
from support.awkward_rows import awkward_rows

import oddsmith as od

PAIRS = "s(age, owner) + s(age, job) + s(income, debt) + s(town, job) + s(town, income)"
MODELS = {
    "binary": (f"y ~ s(.) - grade + {PAIRS}", {}),
    "dropped": ('y ~ s(log(income), monotone="down") + s(age, job) + s(town, owner)', {"missing": "drop"}),
    "multinomial": ("grade ~ s(income) + job + s(age, job) + s(age, cycle=44)", {}),
    "ordinal": ("grade ~ s(income, town) + age", {"ordered": True, "link": "probit"}),
}


@cache
def model_of(kind):
    formula, options = MODELS[kind]
    return od.fit(awkward_rows(), formula, **options)


def new_rows():
    """Training rows, and then each column in turn beyond its range, unseen or missing."""
    rows = awkward_rows().drop("y", "grade").drop_nulls().head(50)
    changes = {
        "age": [-5.0, 1e9, float("inf"), None],
        "debt": [1e-300, 1e12, None],
        "income": [1e-3, 0.0, 1e5, None],
        "owner": [-1, 2, None],
        "town": ["nowhere", "TOWN 3", "town 30", "", None],
        "job": ["pilot", None],
        "opened": [datetime(1960, 5, 5, 23, 59), datetime(2040, 12, 31), datetime(2023, 1, 2), None],
    }
    changed = [
        rows.head(len(each)).with_columns(pl.Series(name, each, rows[name].dtype))
        for name, each in changes.items()
    ]
    return pl.concat([rows, *changed])


@pytest.mark.parametrize("kind", MODELS)
def test_each_export_agrees_with_predict(run, kind):
    model = model_of(kind)
    expected = model.predict(new_rows())
    assert expected.drop("problem").drop_nulls().height >= (len(expected) - 1 if kind == "binary" else 50)
    engines.assert_same(run(model, new_rows()), expected)


@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_model_has_the_same_scores_and_exports(kind, tmp_path):
    model = model_of(kind)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.predict(new_rows()).equals(model.predict(new_rows()))
    assert loaded.export("python") == model.export("python")


@pytest.mark.parametrize(
    ("argument", "gaps", "options"),
    [("fee", 9, {}), ("log(fee + 9)", 0, {}), ("fee", 9, {"missing": "drop"})],
)
def test_repeated_values(run, argument, gaps, options):
    random = np.random.default_rng(0)
    fees = np.append(random.uniform(-5, 5, 119).round(3), 0.0)
    places = random.integers(120, size=1500)
    x = random.normal(size=1500)
    events = 1.5 * random.normal(size=120)[places] + x + random.logistic(size=1500) > 0
    rows = pl.DataFrame({"fee": pl.Series(fees[places]).scatter(np.arange(gaps), None), "x": x, "y": events})
    model = od.fit(rows, f"y ~ s({argument}) + s(x)", **options)
    assert model.effects()["term"][-1] == f"s(C({argument}))"
    new = pl.DataFrame(
        {"fee": [*fees, *fees + 1e-4, *fees.astype(np.float32).tolist(), -8.0, 99.0, None], "x": 0.5}
    )
    engines.assert_same(run(model, new), model.predict(new))
