"""The graph's curves, steps and grids in every engine, against NumPy and SciPy."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.interpolate import RegularGridInterpolator

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.base import graph
from oddsmith.export import targets
from oddsmith.export.inputs import RowInputs

KNOTS = [-2.5, 0.0, 0.1, 3.0, 7.25]
VALUES = [0.3, -1.2, -1.2, 0.7, 0.123456789012345]
TABLE = np.random.default_rng(0).normal(size=(5, 4))
X = np.array([*KNOTS, -1e30, -1.0, 5e-324, 0.05, 2.9, 5.5, 1e30])


@pytest.fixture
def run_graph(run, monkeypatch):
    """Exports a hand-made graph of the numbers x and z and the factor g, whose levels are a, b and c."""
    rows = {"x": np.arange(24.0), "z": np.arange(24.0) % 5, "g": list("abc") * 8, "y": np.arange(24) % 2}
    model = od.fit(rows, "y ~ x + z + g")
    encoding = fitted_of(model).equations.encoding
    inputs = RowInputs(encoding, True)
    x, z = (inputs.value(number.expression) for number in encoding.numbers)
    given = SimpleNamespace(x=x, z=z, g=inputs.level(encoding.factors[0].matcher, may_be_new=True))

    def results(build, **columns):
        outputs = build(given)
        monkeypatch.setattr(targets, "scoring_graph", lambda *_, **__: graph.ScoringGraph(outputs, ()))
        found = run(model, pl.DataFrame(columns, nan_to_null=True))
        return [np.array([row[name] for row in found], dtype=float) for name in outputs]

    return results


def test_curves_and_steps(run_graph):
    def build(given):
        return {
            "curve": graph.interpolate("curve", KNOTS, VALUES, given.x),
            "left": graph.steps("left", KNOTS[:-1], VALUES, given.x),
            "right": graph.steps("right", KNOTS[:-1], VALUES, given.x, right=True),
            "one": graph.steps("one", [], [2], given.x),
            "whole": graph.apply("floor", given.x),
            "root": graph.interpolate("root", KNOTS, VALUES, graph.apply("^", given.x, 0.5)),
        }

    with np.errstate(invalid="ignore"):
        expected = [
            np.interp(X, KNOTS, VALUES),
            np.take(VALUES, np.digitize(X, KNOTS[:-1])),
            np.take(VALUES, np.digitize(X, KNOTS[:-1], right=True)),
            np.full(len(X), 2),
            np.floor(X),
            np.interp(np.sqrt(X), KNOTS, VALUES),
        ]
    found = np.array(run_graph(build, x=np.append(X, np.nan)))
    np.testing.assert_allclose(found[:, :-1], expected, rtol=1e-14, atol=1e-14)
    assert np.isnan(found[:, -1]).all()


def test_grids_of_numbers_and_levels(run_graph):
    def build(given):
        row = graph.interpolate("row", KNOTS, range(5), given.x)
        column = graph.interpolate("column", KNOTS[:4], range(4), given.z)
        return {"two": graph.grid("two", TABLE, row, column), "mix": graph.grid("mix", TABLE, row, given.g)}

    x, z = (each.ravel() for each in np.meshgrid(X, X))
    places = np.arange(len(x)) // 5 % 4
    levels = [*np.take(["a", "b", "C", "unseen"], places).tolist(), None, "NA"]
    two, mix = run_graph(build, x=np.append(x, [1, 1]), z=np.append(z, [1, 1]), g=levels)
    x, z = np.clip(x, KNOTS[0], KNOTS[4]), np.clip(z, KNOTS[0], KNOTS[3])
    np.testing.assert_allclose(
        two[:-2], RegularGridInterpolator((KNOTS, KNOTS[:4]), TABLE)((x, z)), atol=1e-14
    )
    np.testing.assert_allclose(
        mix[:-2], RegularGridInterpolator((KNOTS, range(4)), TABLE)((x, places)), atol=1e-14
    )
    assert np.isnan(mix[-2:]).all()
