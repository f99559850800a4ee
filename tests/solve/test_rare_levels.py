"""A column of very many rare levels is shrunk, and noise in it ranks low."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od


def towns():
    """Three hundred towns whose logits have a standard deviation of 1."""
    random = np.random.default_rng(0)
    town, x = random.integers(0, 300, 3000), random.normal(size=3000)
    labels = x - 1.5 + random.normal(size=300)[town] + random.logistic(size=3000) > 0
    return pl.DataFrame({"x": x, "town": [f"t{each}" for each in town], "y": labels * 1})


def noisy(label_count=2, rows=3000):
    """Five weak columns, and one of hundreds of levels that has nothing to do with the label."""
    random = np.random.default_rng(1)
    numbers = random.normal(size=(rows, 5))
    score = numbers @ [0.8, 0.6, 0.4, 0.3, 0.2] + random.logistic(size=rows)
    city = np.minimum(random.zipf(1.4, rows), 900)
    return pl.DataFrame(numbers, orient="row").with_columns(
        y=np.digitize(score, [1.5, 0][: label_count - 1][::-1]), city=pl.Series([f"c{each}" for each in city])
    )


def test_the_levels_are_shrunk_as_random_intercepts_are(tmp_path):
    model = od.fit(towns(), "y ~ x + town")
    # mgcv's gam(y ~ x + s(town, bs = "re"), method = "REML") gives 0.887 (0.0536), and a deviation of 0.96.
    # Its approximation of the marginal likelihood has one term more.
    assert model.coefficients().filter(term="x").row(0)[1:3] == pytest.approx((0.887, 0.0536), rel=0.02)
    (note,) = model.notes
    assert (note.kind, note.columns) == ("separation", ("town",))
    assert float(note.message.split("deviation of ")[1][:4]) == pytest.approx(0.96, abs=0.15)
    test = od.compare(od.fit(towns(), "y ~ x"), model).row(0, named=True)
    assert (test["statistic"], test["df"]) == pytest.approx((model.effects()["statistic"][1], 1), abs=1e-4)
    assert test["p_value"] < 1e-20
    model.save(tmp_path / "model.json")
    for each in (model, od.load(tmp_path / "model.json")):
        assert each.odds_ratios().filter(pl.col("lower").is_not_null())["term"].to_list() == ["x"]


def test_the_shrinkage_ignores_the_reference_and_treats_weights_as_rows():
    table = towns()[:1200].with_columns(count=1 + pl.int_range(pl.len()) % 2)
    repeated = table[np.repeat(np.arange(len(table)), table["count"])].reverse()
    weighted = od.fit(table, "y ~ x + town", weights="count")
    other = od.fit(repeated, 'y ~ x + C(town, reference="t7")')
    assert_frame_equal(other.predict(table), weighted.predict(table), rel_tol=1e-6)


@pytest.mark.parametrize(
    ("label_count", "options"),
    [(2, {}), (3, {}), (3, {"ordered": True}), (2, {"penalty": "ridge"}), (2, {"penalty": "lasso"})],
    ids=str,
)
def test_noise_ranks_last_and_has_no_large_ratio(label_count, options):
    table = noisy(label_count)
    model = od.fit(table, "y", **options)
    assert model.effects().sort("importance")["term"][0] == "city"
    assert model.odds_ratios().filter(variable="city")["odds_ratio"].is_between(0.5, 2).all()
    if "penalty" not in options:
        assert model.effects().sort("p_value")["term"][-1] == "city"
        found, expected = (
            each.coefficients().filter(term="column_0")
            for each in (model, od.fit(table, "y ~ . - city", **options))
        )
        assert_frame_equal(found, expected, rel_tol=0.01)


def test_a_tuned_penalty_can_be_given_again():
    table = noisy(rows=600)
    tuned = od.fit(table, "y", penalty="ridge")
    assert tuned.penalty.standardize == "common"
    assert_frame_equal(
        od.fit(table, "y", penalty=tuned.penalty).coefficients(), tuned.coefficients(), abs_tol=1e-4
    )
    assert od.fit(table, "y ~ . - city", penalty="ridge").penalty.standardize is True


@pytest.mark.parametrize("standardize", [True, "common"])
def test_a_given_strength_acts_on_the_documented_scale(standardize):
    table = towns()[:500].with_columns(town=pl.col("town").str.slice(0, 2))
    model = od.fit(table, "y ~ x + town", penalty=od.Ridge(3, standardize))
    design = table.select("x", "town").to_dummies("town").drop("town_t0").to_numpy().astype(float)
    residuals = (table["y"] - model.predict(table)["probability"]).to_numpy()
    squares = design.var(axis=0)
    if standardize == "common":
        rare = np.r_[False, design[:, 1:].mean(axis=0) < 0.05]
        assert rare.sum() > 1
        squares[rare] = np.sqrt(rare.sum())
    slopes = model.coefficients()["estimate"].to_numpy()[1:]
    assert residuals @ design == pytest.approx(3 * squares * slopes, abs=1e-6)


def test_what_shrinkage_would_falsify_is_refused_or_null():
    model = od.fit(towns(), "y ~ x + town")
    for call in (model.hosmer_lemeshow, model.lack_of_fit, lambda: model.coefficients(cluster="town")):
        with pytest.raises(od.FitError, match="the levels of town were shrunk"):
            call()
    assert model.marginal_effects().drop_nulls("p_value")["term"].to_list() == ["x"]
    assert "maximum likelihood, with the levels of town shrunk" in str(model)


def test_shrunk_levels_are_not_compared_with_free_ones():
    random = np.random.default_rng(0)
    town = np.concatenate([np.arange(25).repeat(2), random.integers(25, 28, 2000)])
    x = random.normal(size=len(town))
    labels = (x + random.logistic(size=len(town)) > 0) & (town >= 25)
    table = pl.DataFrame({"x": x, "town": [f"t{each}" for each in town], "y": labels})
    with pytest.raises(od.FitError, match=r"town were shrunk in y ~ x \+ town but not in y ~ x \* town"):
        od.compare(od.fit(table, "y ~ x + town"), od.fit(table, "y ~ x * town"))


def test_a_flag_that_separates_beside_shrunk_levels_is_named():
    table = towns()
    is_gap = (pl.int_range(pl.len()) < 20) & (pl.col("y") == 0)
    table = table.with_columns(x=pl.when(~is_gap).then("x"))
    model = od.fit(table, "y ~ x + town", missing="indicator")
    assert model.notes[0].message.startswith("Separation: x[missing] predicts")
