"""The check of a plain fit's residuals, and the formula that its summary suggests."""

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.formula.smooth.suggestion import with_curves
from oddsmith.model import training
from oddsmith.solve.additive import missed

TITLE = "A better fit is likely"


def table(rows=3000, seed=0, bend=0.0, cross=0.0, labels=2, intercept=0.0):
    random = np.random.default_rng(seed)
    age, pay, debt = 0.8 * random.normal(size=(3, rows)) + 0.6 * random.normal(size=rows)
    city = random.integers(4, size=rows)
    latent = intercept + 0.5 * age - 0.5 * pay + 0.2 * city + random.logistic(size=rows)
    latent += bend * (age**2 - 1) + cross * (city % 2) * debt
    outcome = np.digitize(latent, [0.0, 1.5][: labels - 1])
    columns = {"age": age, "pay": pay, "net debt": debt, "city": np.array(list("abcd"))[city], "y": outcome}
    return pl.DataFrame(columns)


def found_in(model):
    return model._fitted.results.missed


@pytest.mark.parametrize(
    ("labels", "options"), [(2, {}), (2, {"link": "probit"}), (3, {}), (3, {"ordered": True})]
)
def test_a_curve_is_blamed_on_its_own_column(labels, options):
    found = found_in(od.fit(table(bend=0.5, labels=labels), "y", **options))
    assert found == missed.Missed("y ~ s(.) + pairs()", curves=("age",))


def test_the_suggested_formula_does_better_on_new_rows():
    rows, new_rows = (table(seed=seed, bend=0.4, cross=1.3) for seed in (0, 1))
    plain = od.fit(rows, "y ~ age + pay + `net debt` + city")
    found = found_in(plain)
    assert (found.curves, found.pair) == (("age",), ("net debt", "city"))
    assert found.formula == "y ~ s(age) + pay + s(`net debt`) + s(city) + pairs()"
    assert od.fit(rows, found.formula).scores(new_rows).auc > plain.scores(new_rows).auc + 0.02


def test_the_summary_says_so_and_a_loaded_model_does_too(tmp_path):
    model = od.fit(table(bend=0.5), "y ~ age + city")
    model.save(tmp_path / "model.json")
    for text in (str(model), str(od.load(tmp_path / "model.json"))):
        assert "The residuals show a curve in age," in text
        assert "y ~ s(age) + city" in text
    assert TITLE not in str(od.fit(table(bend=0.5), "y ~ poly(age, 2) + city"))


def test_a_fit_that_isnt_shown_isnt_checked(monkeypatch):
    monkeypatch.setattr(training, "find_missed", lambda *_: pytest.fail("the residuals were checked"))
    rows = table(bend=0.5)
    od.fit(rows, "y").predict(rows)


@pytest.mark.parametrize("settings", [{"rows": 120}, {"rows": 1500, "intercept": -4}, {"labels": 3}])
def test_a_right_model_is_left_in_peace(settings):
    options = {"ordered": True} if "labels" in settings else {}
    assert not any(found_in(od.fit(table(seed=seed, **settings), "y", **options)) for seed in range(30))


def test_a_bend_that_is_sure_but_slight_is_not_worth_telling(monkeypatch):
    rows = table(60_000, bend=0.07)
    monkeypatch.setattr(missed, "_USUAL_ROWS", 60_000)
    assert found_in(od.fit(rows, "y")) is None
    monkeypatch.setattr(missed, "_LEAST_SHARE", 0)
    assert found_in(od.fit(rows, "y")).curves == ("age",)


def test_counts_samples_streams_and_gaps_find_the_same(tmp_path):
    rows = table(25_000, bend=0.5).with_columns(pl.col("age", "pay", "net debt").round())
    rows.write_parquet(tmp_path / "rows.parquet", row_group_size=7000)
    gappy = rows.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("age").alias("age"))
    models = [
        od.fit(rows.group_by(pl.all()).len("n"), "y", weights=od.Frequency("n")),
        od.fit(tmp_path / "rows.parquet", "y", stream=True, split=(60, 20, 20)),
        od.fit(gappy, "y", missing="indicator"),
    ]
    assert [found_in(model).curves for model in models] == [("age",)] * 3


def test_it_keeps_quiet_where_its_test_or_its_advice_would_not_hold():
    rows = table(600, bend=1.0).with_columns(trio=pl.int_range(pl.len()) // 3)
    assert found_in(od.fit(rows, "y ~ age + pay"))
    models = [
        od.fit(rows, "y ~ age + pay", cluster="trio"),
        od.fit(rows, "y ~ age + pay", penalty="ridge"),
        od.fit(rows, "y ~ age + pay", penalty="firth"),
        od.fit(rows, "y ~ age + pay + (1 | trio)"),
        od.fit(rows, "y ~ age + pay + strata(trio)"),
        od.fit(rows, "y ~ 0 + age + pay"),
        od.fit(rows, "y ~ age + s(pay)"),
        od.fit(rows, "y ~ age + pay").stepwise(),
        od.fit(rows.select("age", "pay"), rows["y"].to_numpy()),
    ]
    assert not any(map(found_in, models))


@pytest.mark.parametrize(
    ("formula", "names", "expected"),
    [
        ("`my y` ~ . - id", ["a"], "`my y` ~ s(.) - id + pairs()"),
        ("y ~ log(`a b`) + c * d + offset(e)", ["log(a b)"], "y ~ s(log(`a b`)) + c * d + offset(e)"),
        ('cbind(k, n - k) ~ (a + C(g, ref="2"))', ["g"], "cbind(k, n - k) ~ (a + s(C(g)))"),
        ("y ~ . - a + log(a)", ["log(a)"], "y ~ s(.) - a + s(log(a)) + pairs()"),
    ],
)
def test_formulas_are_rewritten_as_they_would_be_typed(formula, names, expected):
    assert with_curves(formula, names, has_pairs=False) == expected
