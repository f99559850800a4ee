"""Effects of a number's repeated values, as in a panel where an income stands for a household."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from support.routes import fit_by

import oddsmith as od
from oddsmith.solve.additive import sampled_residuals

FORMULA = "y ~ s(income) + s(x)"
TERM = "s(C(income))"


def panel(households=150, rows=1800, seed=0, spread=1.2):
    """Each seed gives new rows of the same households."""
    fixed = np.random.default_rng(99)
    incomes = fixed.lognormal(10, 0.5, households).round(2)
    effects = spread * fixed.normal(size=households)
    random = np.random.default_rng(seed)
    household = random.integers(households, size=rows)
    x = random.normal(size=rows)
    latent = np.log(incomes[household]) - 10 + x + effects[household] + random.logistic(size=rows)
    return pl.DataFrame({"income": incomes[household], "x": x, "home": household, "y": latent > 0})


@cache
def fitted():
    return od.fit(panel(), FORMULA)


def terms(model):
    return model.effects()["term"].to_list()


def logits(model, table):
    return logit(model.predict(table)["probability"].to_numpy())


def test_the_effects_are_those_of_a_random_intercept_for_each_household():
    new = panel(seed=1)
    mixed = od.fit(panel(), "y ~ log(income) + x + (1 | home)")
    assert terms(fitted()) == ["s(income)", "s(x)", TERM]
    assert np.corrcoef(logits(fitted(), new), logits(mixed, new))[0, 1] > 0.99
    assert fitted().scores(new).auc == pytest.approx(mixed.scores(new).auc, abs=0.003)
    # The curve is spared the households' noise.
    assert fitted().effects()["edf"][0] < 3


def test_any_other_value_scores_by_the_curve_alone_and_is_no_problem():
    new = panel(seed=1).with_columns(pl.col("income") + 0.5, x=0.0)
    curve = fitted().shapes("s(income)")
    expected = np.interp(new["income"], curve["number"], curve["effect"])
    assert np.ptp(logits(fitted(), new) - expected) < 1e-9
    assert fitted().predict(new)["problem"].is_null().all()


def test_a_value_is_known_again_in_single_precision():
    new = panel(seed=1)
    single = new.cast({"income": pl.Float32})
    assert logits(fitted(), single) == pytest.approx(logits(fitted(), new), abs=1e-4)


@pytest.mark.parametrize("first", [0, 20_240_000, 10**15])
def test_a_code_isnt_taken_for_its_neighbour(first):
    table = panel().with_columns(code=first + 2 * pl.col("home"))
    model = od.fit(table, "y ~ s(code) + s(x)")
    new = pl.DataFrame({"code": first + np.arange(300), "x": 0.0})
    own = model.contributions(new).filter(term="s(C(code))")["contribution"].to_numpy()
    assert np.ptp(own[1::2]) == 0
    assert own[::2].std() > 0.5


def test_the_note_says_what_it_may_mean_and_the_term_has_no_test():
    (note,) = [note for note in fitted().notes if note.kind == "repeated_values"]
    assert note.columns == ("income",)
    assert "keeps each whole" in note.message
    assert fitted().effects().filter(term=TERM)["p_value"].item() is None
    assert TERM in str(fitted())


def test_a_value_of_one_row_isnt_kept():
    table = pl.concat([panel(), panel().head(1).with_columns(income=23456.78)])
    kept = od.fit(table, FORMULA).shapes(TERM)
    assert len(kept) == (table["income"].value_counts()["count"] > 1).sum()


@pytest.mark.parametrize(
    ("formula", "options"),
    [(FORMULA, {"cluster": "home"}), ('y ~ s(income, monotone="up") + s(x)', {})],
)
def test_clusters_and_monotone_curves_get_none(formula, options):
    assert TERM not in terms(od.fit(panel(), formula, **options))


@pytest.mark.parametrize("copies", [1, 4])
def test_values_that_repeat_by_chance_or_in_copies_of_rows_seldom_get_effects(copies):
    tables = (pl.concat([panel(rows=900, seed=seed, spread=0)] * copies) for seed in range(20))
    assert sum(TERM in terms(od.fit(table, FORMULA)) for table in tables) <= 1


def test_of_two_columns_that_stand_for_the_same_households_one_is_enough():
    table = panel().with_columns(rent=(pl.col("income") * 7919) % 1000)
    assert [name for name in terms(od.fit(table, FORMULA + " + s(rent)")) if "C(" in name] == [TERM]


def test_whole_weights_equal_repeated_rows():
    table = panel().with_columns(count=np.arange(1800) % 3 + 1)
    weighted = od.fit(table, FORMULA, weights=od.Frequency("count"))
    repeated = od.fit(table[np.repeat(np.arange(1800), table["count"])].reverse(), FORMULA)
    assert TERM in terms(weighted)
    assert logits(repeated, table) == pytest.approx(logits(weighted, table), abs=1e-3)


@pytest.mark.parametrize("route", ["folder", "dask"])
def test_a_fit_in_partitions_is_the_same(route, tmp_path):
    model = fit_by(route, panel().to_pandas(), tmp_path, FORMULA)
    assert logits(model, panel()) == pytest.approx(logits(fitted(), panel()), abs=1e-4)


@pytest.mark.parametrize("ordered", [True, False])
def test_more_labels_get_them_too(ordered):
    table = panel(60).with_columns(y=pl.col("y").cast(int) + panel(60, seed=0, spread=2)["y"])
    table = table.with_columns(y=(pl.col("y") + (pl.int_range(1800) % 7 == 0)) % 3)
    assert TERM in terms(od.fit(table, FORMULA, ordered=ordered))


def test_pairs_are_sought_beside_them_and_a_refit_seeks_its_own():
    table = panel(rows=3000).with_columns(z=np.random.default_rng(5).normal(size=3000))
    table = table.with_columns(y=pl.col("y") | (pl.col("x") * pl.col("z") > 0.7))
    model = od.fit(table, "y ~ s(income) + s(x) + s(z) + pairs()")
    assert terms(model)[3:] == ["s(x, z)", TERM]
    fit = model._fitted.results.estimate()
    again = fit.estimator.fit(fit.problem.engine, fit.problem.family)
    assert again.parameters == pytest.approx(fit.parameters)


def test_contributions_add_up_and_a_loaded_model_is_the_same(tmp_path):
    new = panel(seed=1).head(50)
    total = fitted().contributions(new)["contribution"].to_numpy().reshape(50, -1).sum(axis=1)
    assert expit(total) == pytest.approx(fitted().predict(new)["probability"].to_numpy())
    fitted().save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.predict(new, interval=True).equals(fitted().predict(new, interval=True))
    assert loaded.shapes().equals(fitted().shapes())
    assert loaded.notes == fitted().notes


@pytest.mark.parametrize(
    "edit",
    [
        lambda repeats: repeats[0]["values"].reverse(),
        lambda repeats: repeats[0].update(variable="nothing"),
        lambda repeats: repeats[0]["values"].append(1e300),
        lambda repeats: repeats.append(repeats[0]),
    ],
)
def test_an_edited_file_is_refused(edit, tmp_path):
    fitted().save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text("utf-8"))
    del saved["checksum"]
    edit(saved["encoding"]["repeats"])
    path.write_text(json.dumps(saved), "utf-8")
    with pytest.raises(od.OddsmithError, match="repeated values"):
        od.load(path)


def codes_table():
    """The mean of the codes is one of them."""
    random = np.random.default_rng(0)
    code = np.tile(np.arange(101), 30)
    x = random.normal(size=len(code))
    latent = random.normal(0, 1.5, 101)[code] + x + random.logistic(size=len(code))
    return pl.DataFrame({"code": code, "x": x, "y": latent > 0})


def test_a_change_in_the_number_moves_along_its_curve_alone():
    model = od.fit(codes_table(), "y ~ s(code) + s(x)")
    assert "s(C(code))" in terms(model)
    curve = model.shapes("s(code)")
    expected = np.exp(np.diff(np.interp([20, 40], curve["number"], curve["effect"])).item())
    assert model.odds_ratios({"code": (20, 40)}, only="code")["odds_ratio"].item() == pytest.approx(expected)
    assert model.contrast({"code": 40}, {"code": 20})["odds_ratio"].item() == pytest.approx(expected)
    at_values, beside = (model.risks("code", values)["risk"] for values in ([20, 40], [20.001, 40.001]))
    assert at_values.to_list() == pytest.approx(beside.to_list(), abs=1e-4)


def test_a_missing_value_doesnt_take_the_effect_of_the_mean():
    model = od.fit(codes_table(), "y ~ s(code) + s(x)")
    missing, beside, at_mean = logits(model, pl.DataFrame({"code": [None, 50.0001, 50.0], "x": 0.0}))
    assert missing == pytest.approx(beside, abs=1e-4)
    assert abs(at_mean - beside) > 0.1


def test_they_are_found_where_the_number_is_the_only_predictor():
    assert terms(od.fit(panel(), "y ~ s(income)")) == ["s(income)", TERM]
    tables = (panel(seed=seed, spread=0) for seed in range(20))
    assert sum(TERM in terms(od.fit(table, "y ~ s(income)")) for table in tables) <= 1


def test_they_are_found_though_the_test_sees_one_row_in_four(monkeypatch):
    monkeypatch.setattr(sampled_residuals, "_ROWS", 1200)
    assert TERM in terms(od.fit(panel(400, 4800), FORMULA))


def test_a_plain_term_that_separates_is_held_beside_them():
    table = panel().with_columns(rare=pl.col("y") & (pl.int_range(1800) % 20 == 0))
    model = od.fit(table, FORMULA + " + rare")
    assert {"separation", "repeated_values"} <= {note.kind for note in model.notes}


def test_a_cluster_that_the_formula_names_isnt_called_unused():
    model = od.fit(panel().drop("home"), "y ~ s(income) + s(.)", cluster="income")
    assert terms(model) == ["s(income)", "s(x)"]
    assert "reserved" not in {note.kind for note in model.notes}
