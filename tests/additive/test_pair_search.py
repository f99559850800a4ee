"""The score test that ranks pairs of variables."""

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.solve.additive import pair_search
from oddsmith.solve.additive.pair_search import rank_pairs


def table(rows=4000, seed=0, strength=1.0, labels=2, numbers=4):
    random = np.random.default_rng(seed)
    columns = {f"x{place}": random.normal(size=rows) for place in range(numbers)}
    city = random.integers(5, size=rows)
    latent = columns["x0"] - 0.5 * columns["x1"] + 0.3 * city + random.logistic(size=rows)
    latent += strength * (columns["x0"] * columns["x1"] + 1.2 * (city == 2) * columns["x2"])
    outcome = np.digitize(latent, np.linspace(-1, 2, labels + 1)[1:-1])
    return pl.DataFrame({**columns, "city": np.array(list("abcde"))[city], "y": outcome})


def search(model, **options):
    fit = model._fitted.results.estimate()
    return rank_pairs(fit.problem.engine, fit.problem.family, fit.parameters, **options)


def names(pairs):
    return [{pair.first, pair.second} for pair in pairs]


@pytest.mark.parametrize(
    ("labels", "options"), [(2, {}), (2, {"link": "cloglog"}), (3, {}), (4, {"ordered": True})]
)
def test_the_true_pairs_come_first(labels, options):
    found = search(od.fit(table(labels=labels), "y", **options))
    assert len(found) == 10
    assert names(found[:2]) == [{"x0", "x1"}, {"x2", "city"}]
    assert found[1].p_value < 1e-6


def test_two_factors_get_raos_statistic(monkeypatch):
    """Against a saturated model, Rao's statistic is Pearson's."""
    monkeypatch.setattr(pair_search, "CELL_PRIOR", 1e-12)
    data = table().with_columns(side=pl.col("x2").round().clip(-1, 1).cast(pl.Int8).cast(pl.String) + "s")
    model = od.fit(data, "y ~ city + side")
    fitted = data.with_columns(p=model.predict(data)["probability"])
    cells = fitted.group_by("city", "side").agg(
        pearson=(pl.col("y") - pl.col("p")).sum() ** 2 / (pl.col("p") * (1 - pl.col("p"))).sum()
    )
    (pair,) = search(model)
    assert pair.gain == pytest.approx(cells["pearson"].sum() - 4 * 2, rel=1e-6)


def test_a_missed_curve_is_not_taken_for_a_pair():
    random = np.random.default_rng(1)
    x = random.integers(8, size=6000)
    near = x + random.integers(3, size=6000)
    y = 0.05 * (x - 3.5) ** 2 + random.logistic(size=6000) > 0
    data = pl.DataFrame({"x": x, "near": near, "y": y})
    (pair,) = search(od.fit(data, "y"))
    assert pair.p_value > 0.01


def test_p_values_hold_their_rate_without_interactions():
    found = [pair for seed in range(20) for pair in search(od.fit(table(1000, seed, strength=0), "y"))]
    assert np.mean([pair.p_value < 0.05 for pair in found]) <= 0.07
    assert np.mean([pair.p_value < 0.5 for pair in found]) >= 0.15


def test_counts_streaming_and_the_compiled_loop_change_nothing(tmp_path, monkeypatch):
    data = table(1500).with_columns(n=pl.int_range(pl.len()) % 3 + 1)
    repeated = data.select(pl.exclude("n").repeat_by("n").explode())
    expected = search(od.fit(repeated, "y"))
    repeated.write_parquet(tmp_path / "rows.parquet", row_group_size=700)
    weighted = search(od.fit(data, "y", weights=od.Frequency("n")))
    monkeypatch.setattr(pair_search, "_MOST_UNCOMPILED", 0)
    streamed = search(od.fit(tmp_path / "rows.parquet", "y", stream=True))
    for found in (weighted, streamed):
        assert names(found) == names(expected)
        assert [pair.z for pair in found] == pytest.approx([pair.z for pair in expected], abs=1e-5)


def test_pairs_in_the_model_are_skipped_and_wide_tables_keep_the_strongest(monkeypatch):
    model = od.fit(table(numbers=8), "y ~ . + x0:x1")
    assert {"x0", "x1"} not in names(search(model))
    assert names(search(model, among=["x2", "city"])) == [{"x2", "city"}]
    monkeypatch.setattr(pair_search, "MOST_VARIABLES", 4)
    assert set().union(*names(search(model))) == {"x0", "x1", "x2", "city"}
