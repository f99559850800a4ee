"""Reading an additive model: its shapes, tests, summary, report and file."""

import base64
import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import oddsmith as od
from oddsmith.api.scores import labelled_of


@cache
def table(rows=2000, seed=0):
    """x waves, v is straight and interacts with x, z and the arm do nothing, and some of v is missing."""
    random = np.random.default_rng(seed)
    x, v, noise = random.normal(size=(3, rows))
    latent = 1.2 * np.sin(2 * x) + 0.6 * v + 0.7 * x * v + random.logistic(size=rows)
    return pl.DataFrame(
        {
            "y": (latent > 0).astype(int),
            "grade": np.digitize(latent, [-1, 1]),
            "x": x,
            "v": v,
            "z": 0.6 * x + 0.8 * noise,
            "gappy": pl.Series(np.where(noise > 1, np.nan, v)).fill_nan(None),
            "arm": random.choice(["a", "b", "c"], rows),
            "site": np.arange(rows) % 50,
        }
    )


@cache
def fitted(formula, **options):
    return od.fit(table(), formula, **options)


def logits(model, rows):
    return logit(model.predict(rows)["probability"].to_numpy())


@pytest.mark.parametrize("term", ["s(gappy)", "gappy", "ns(gappy, 3)"])
def test_a_shape_is_the_logit_less_its_training_mean(term):
    model = fitted(f"y ~ {term}", missing="indicator")
    shape = model.shapes()
    assert shape["value"][-1] == "missing"
    expected = logits(model, shape.select(gappy="number")) - logits(model, table()).mean()
    assert shape["effect"].to_numpy() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("is_card", [False, True])
def test_each_bin_has_its_effect(is_card):
    model = fitted("y ~ bins(v, edges=[-1, 1])")
    model = model.to_points() if is_card else model
    shape = model.shapes()
    assert shape["value"].to_list()[:3] == ["< -1", "-1 to < 1", ">= 1"]
    expected = logits(model, pl.DataFrame({"v": [-2, 0, 2]})) - logits(model, table()).mean()
    assert shape["effect"].to_numpy()[:3] == pytest.approx(expected, abs=1e-9)


def test_a_lines_band_is_its_slopes_interval_times_the_distance_from_the_mean():
    model = fitted("y ~ v + s(x)")
    slope = model.coefficients(level=0.9).row(1, named=True)
    last = model.shapes("v", level=0.9).row(-1, named=True)
    distance = table()["v"].max() - table()["v"].mean()
    assert (last["lower"], last["upper"]) == pytest.approx(
        (slope["lower"] * distance, slope["upper"] * distance)
    )


def test_a_pair_and_its_columns_add_up_to_the_logit():
    model = fitted("y ~ s(x, v)")
    cells = model.shapes("s(x, v)").select("effect", x="number", v="second_number")
    total = cells["effect"].to_numpy().copy()
    for name in "xv":
        own = model.shapes(name)
        total += np.interp(cells[name], own["number"], own["effect"])
    assert total == pytest.approx(logits(model, cells) - logits(model, table()).mean(), abs=1e-9)


def test_a_pair_hides_nothing_of_a_columns_own_effect():
    model = fitted("y ~ s(x, v)")
    shape = model.shapes("x").filter(pl.col("number").abs() < 1.5)
    assert shape["effect"].to_numpy() == pytest.approx(1.2 * np.sin(2 * shape["number"].to_numpy()), abs=0.4)
    assert (shape["upper"] - shape["lower"]).max() < 0.8
    assert model.effects()["p_value"].max() < 1e-6
    assert model.effects()["edf"][0] > 4
    assert model.effects()["edf"].sum() + 1 == pytest.approx(model.whole_model()["edf"][0])


def test_a_searched_pair_and_a_curves_heights_have_no_p_value():
    model = fitted("y ~ s(x) + s(v) + arm + pairs()")
    assert model.effects().filter(pl.col("p_value").is_null())["term"].to_list() == ["s(x, v)"]
    assert model.coefficients().drop_nulls("p_value")["term"].to_list() == ["Intercept", "arm[b]", "arm[c]"]


def test_the_criteria_count_effective_degrees_of_freedom():
    model = fitted("y ~ s(x) + s(v) + arm")
    edf = dict(model.effects()["term", "edf"].iter_rows())
    assert edf["arm"] == pytest.approx(2)
    assert edf["s(v)"] < 4 < edf["s(x)"]
    whole = model.whole_model().row(0, named=True)
    assert whole["edf"] == pytest.approx(1 + sum(edf.values()))
    assert whole["bic"] == pytest.approx(-2 * whole["log_likelihood"] + whole["edf"] * np.log(2000))


def test_idle_terms_have_even_p_values_and_bands_cover():
    chances = []
    covered = []
    for seed in range(60):
        rows = table(500, seed)
        truth = np.sin(1.5 * rows["x"].to_numpy())
        labels = np.random.default_rng(seed + 1000).random(500) < expit(truth)
        model = od.fit(rows.with_columns(y=labels.astype(int)), "y ~ s(x) + s(z) + s(arm)")
        chances += model.effects()["p_value"][1:].to_list()
        shape = model.shapes("x")
        heights = pl.Series(np.sin(1.5 * shape["number"].to_numpy()) - truth.mean())
        inside = shape.filter(shape["lower"] < heights, heights < shape["upper"])
        covered.append([inside["share"].sum(), len(inside) / len(shape)])
    assert np.mean(np.array(chances) < 0.05) < 0.1
    assert 0.4 < np.mean(chances) < 0.6
    over_rows, over_knots = np.mean(covered, axis=0)
    assert 0.9 < over_rows < 0.995
    assert 0.9 < over_knots < 0.995


KINDS = [
    ("y ~ s(x, v) + arm", {}),
    ("y ~ s(x) + s(arm) + v", {"cluster": "site"}),
    ("y ~ s(x) + bins(v) + bins(arm)", {}),
    ("grade ~ s(x, arm)", {"ordered": False}),
    ("grade ~ s(x) + v", {"ordered": True, "link": "probit"}),
]


@pytest.mark.parametrize(("formula", "options"), KINDS)
def test_a_loaded_model_reads_the_same(formula, options, tmp_path):
    model = fitted(formula, **options)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    for name in ("shapes", "effects", "whole_model", "coefficients"):
        assert getattr(loaded, name)().equals(getattr(model, name)())
    assert ("level" in loaded.shapes().columns) == (loaded.kind == "multinomial")
    loaded.report(tmp_path / "page.html")
    assert "The curves" in (tmp_path / "page.html").read_text("utf-8")


def test_the_file_is_small_and_a_cut_covariance_is_refused(tmp_path):
    model = fitted("y ~ s(x, v) + arm")
    path = tmp_path / "model.json"
    model.save(path)
    stored = json.loads(path.read_text())
    packed = base64.b64decode(stored["covariance"])
    size = len(model.coefficients())
    assert len(packed) < 4 * size * (size + 1) / 2
    del stored["checksum"]
    path.write_text(json.dumps(stored | {"covariance": base64.b64encode(packed[:-40]).decode()}))
    with pytest.raises(od.OddsmithError, match="covariance"):
        od.load(path)


def test_the_summary_has_a_line_for_each_term():
    lines = str(fitted("y ~ s(x) + s(v) + arm")).splitlines()
    assert [line.split()[1] for line in lines if line.startswith("  s(")] == ["waves:", "rises:"]
    assert any(line.startswith("  arm") and "b vs a" in line for line in lines)


def test_what_has_no_shape_is_refused():
    with pytest.raises(od.OddsmithError, match="interact"):
        fitted("y ~ x * v").shapes()
    with pytest.raises(od.OddsmithError, match=r"'nothing'.*s\(x\)"):
        fitted("y ~ v + s(x)").shapes("nothing")


def test_a_map_crosses_out_the_cells_with_few_rows(tmp_path):
    rows = table().with_columns(w=pl.col("x") + 0.5 * pl.col("v"))
    model = od.fit(rows, "y ~ s(x, w)", split=(75, 0, 25))
    training = rows[labelled_of(model.scores("train")).row_numbers]
    cells = model.shapes("s(x, w)")
    knots = [cells[name].unique(maintain_order=True).to_numpy() for name in ("number", "second_number")]
    across, up = (
        abs(training[name].to_numpy()[:, None] - own).argmin(axis=1)
        for name, own in zip("xw", knots, strict=True)
    )
    counts = np.bincount(up * len(knots[0]) + across, minlength=len(cells))

    def coloured(subject):
        tables = subject.chart.shapes("s(x, w)").to_dict(validate=False)["datasets"].values()
        return [(row["first"], row["second"]) for own in tables for row in own if "effect" in row]

    assert (counts == 0).any()
    assert coloured(model) == cells.filter(counts >= 5)["value", "second_value"].rows()
    model.save(tmp_path / "model.json")
    assert len(coloured(od.load(tmp_path / "model.json"))) == len(cells)
