"""Reasons and centred contributions, against plain calculations and in every export."""

import json
from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse, special
from support import engines
from support.dependent import model_of, new_visits
from support.engines import assert_same
from support.models import awkward, fitted, training

import oddsmith as od

OLD_FILE = Path(__file__).with_name("saved") / "version_1/footprint.json"
COLUMNS = ["dose", "site", "year", "hours"]
FORMULAS = [
    "y ~ dose + site + year + hours",
    "y ~ poly(dose, 2) + site + year + I(dose > 2) + offset(log(hours))",
    "y ~ dose * site * year + hours",
    "y ~ 0 + site + site:dose + year:hours",
    "y ~ s(dose, site) + s(dose, hours) + s(year)",
    "y ~ bins(dose) + bins(site) + bins(year, edges=[2021]) + hours",
]


@cache
def trial():
    """Its columns have few values, so that every combination can be scored. They depend on one another."""
    random = np.random.default_rng(0)
    site = random.integers(3, size=900)
    dose = random.integers(4, size=900) + (site == 1)
    year = 2020 + random.integers(3, size=900)
    hours = 1 + random.integers(3, size=900) + (dose > 2)
    score = (dose - 2) * (site - 0.5) / 2 + (year - 2021) * 0.4 + (hours - 2) * 0.3 * dose - 0.5
    columns = {"dose": dose, "site": np.array(list("abc"))[site], "year": year, "hours": hours}
    return pl.DataFrame(columns | {"y": score > random.logistic(size=900), "n": random.integers(1, 4, 900)})


def reasons_in(table):
    return [[name for name in row if name is not None] for row in table.select("^reason_.*$").rows()]


def strongest(pushes, names):
    return [[names[place] for place in np.argsort(-row) if row[place] > 0.001] for row in pushes]


@pytest.mark.parametrize("formula", FORMULAS)
def test_reasons_follow_shapley_values_by_their_definition(formula):
    """A column that isn't yet the row's is averaged over its weighted training values."""
    model = od.fit(trial(), formula, weights=od.Frequency("n"))
    totals = [trial().group_by(name).agg(pl.sum("n")).sort(name) for name in COLUMNS]
    rows = pl.DataFrame(list(product(*(each[:, 0] for each in totals))), schema=COLUMNS, orient="row")
    logits = special.logit(model.predict(rows)["probability"].to_numpy()).reshape(list(map(len, totals)))
    pushes = np.zeros((*logits.shape, 4))
    for order in permutations(range(4)):
        known = logits
        for axis in order:
            averaged = np.average(known, axis, totals[axis]["n"].to_numpy(), keepdims=True)
            pushes[..., axis] += (known - averaged) / 24
            known = averaged
    assert reasons_in(model.predict(rows, reasons=4)) == strongest(pushes.reshape(-1, 4), COLUMNS)


def test_reference_levels_and_origins_change_no_reason():
    moved = trial().with_columns(pl.col("year") - 2020, pl.col("site").replace("a", "z"))
    first, second = (od.fit(rows, FORMULAS[2]).predict(rows, reasons=3) for rows in (trial(), moved))
    assert reasons_in(first) == reasons_in(second)


@pytest.mark.parametrize("formula", FORMULAS)
def test_contributions_average_zero_and_sum_to_the_logit(formula):
    model = od.fit(trial(), formula, weights=od.Frequency("n"))
    parts = model.contributions(trial())["contribution"].to_numpy().reshape(len(trial()), -1)
    logits = special.logit(model.predict(trial())["probability"].to_numpy())
    np.testing.assert_allclose(parts.sum(axis=1), logits, atol=1e-9)
    np.testing.assert_allclose(np.average(parts[:, 1:], 0, trial()["n"].to_numpy()), 0, atol=1e-9)


@pytest.mark.parametrize("name", ["indicator", "multinomial", "ordinal", "group"])
def test_contributions_of_other_models_average_zero(name):
    table = fitted(name).contributions(training()).drop_nulls("contribution")
    means = table.group_by(pl.exclude("row", "contribution")).mean().filter(pl.col("term") != "Intercept")
    assert means["contribution"].abs().max() < 1e-4  # A column near 1e12 has only so many digits.


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_column_of_a_matrix_is_a_reason(form):
    random = np.random.default_rng(1)
    matrix = random.normal(3, 1, (300, 6)) * (random.random((300, 6)) < 0.7)
    model = od.fit(
        form(matrix), matrix[:, 0] - matrix[:, 1] > random.logistic(size=300), penalty=od.Lasso(12)
    )
    slopes = model.coefficients()["estimate"].to_numpy()[1:]
    assert 0 in slopes
    expected = strongest((matrix - matrix.mean(axis=0)) * slopes, [f"x{place}" for place in range(1, 7)])
    assert reasons_in(model.predict(form(matrix), reasons=6)) == expected


def test_a_known_group_is_a_reason_and_a_new_one_is_not():
    model = od.fit(trial().with_columns(ward=pl.col("hours") * 10 + pl.col("dose")), "y ~ year + (1 | ward)")
    effects = model.group_effects().sort("estimate")["level"]
    rows = {"year": [2020] * 3, "ward": [effects[-1], effects[0], "new"]}
    assert reasons_in(model.predict(rows, reasons=2)) == [["ward"], [], []]


def test_streams_files_and_single_rows_get_the_same_reasons(tmp_path):
    trial().write_parquet(path := tmp_path / "trial.parquet", row_group_size=200)
    expected = od.fit(trial(), FORMULAS[2]).predict(trial(), reasons=2)
    od.fit(path, FORMULAS[2], stream=True).save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    model.predict_to(tmp_path / "scores.parquet", path, reasons=2, stream=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "scores.parquet"), expected)
    assert_frame_equal(model.predict(trial().row(7, named=True), reasons=2), expected[7])
    assert model.predict(trial().clear(), reasons=2).schema == expected.schema


def test_an_older_file_says_what_it_lacks():
    model = od.load(OLD_FILE)
    for call in (lambda: model.predict(training(), reasons=2), lambda: model.export("sql", reasons=2)):
        with pytest.raises(od.DataError, match=r"average training row.*Fit the model again"):
            call()
    table = model.contributions(training().head(2))
    assert "counts from zero" in table["problem"][0]
    assert_frame_equal(table.drop("problem"), model.contributions(training().head(2), centred=False))


def test_a_file_with_the_wrong_means_is_refused(tmp_path):
    od.fit(trial(), FORMULAS[0]).save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes())
    del content["checksum"]
    content["summary"]["average_row"]["terms"][1]["margins"][0].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(od.ModelFileError, match="average row"):
        od.load(path)


def test_mistakes_are_explained():
    with pytest.raises(od.FitError, match="has no event"):
        fitted("multinomial").predict(training(), reasons=2)
    with pytest.raises(od.DataError, match="ONNX export gives no reasons"):
        fitted("ridge").export("onnx", reasons=2)
    for count in (True, -1, 2.5, "4", 51):
        with pytest.raises(od.OddsmithError, match="reasons is"):
            fitted("ridge").predict(training(), reasons=count)


# Exports.

in_text = pytest.mark.parametrize("run", dict.fromkeys(engines.READ_TEXT + engines.TRANSLATED), indirect=True)


@pytest.mark.parametrize("run", engines.READ_TEXT, indirect=True)
@pytest.mark.parametrize("name", ["indicator", "group", "review"])
def test_exports_give_the_same_reasons(name, run):
    rows = pl.concat([awkward(), training().head(100)])
    expected = fitted(name).predict(rows, reasons=4)
    assert expected.filter(pl.col("probability").is_null())["reason_1"].count() == 0
    assert_same(run(fitted(name), rows, reasons=4), expected)


@cache
def exported_model(kind):
    if kind == "mixed":
        return model_of("slopes"), new_visits()
    if kind == "matrix":
        rows = trial().select(x1="dose", x2="year", x3="hours")
        return od.fit(rows.to_numpy(), trial()["y"]), rows.head(60)
    if kind == "card":
        card = od.fit(trial(), "y ~ bins(dose) + bins(site) + bins(hours)").to_points(600, 50, 20)
        return card, trial().head(60)
    formulas = {"crossed": FORMULAS[2], "curves": FORMULAS[4], "bins": FORMULAS[5], "empty": "y ~ 1"}
    return od.fit(trial(), formulas[kind]), trial().head(60)


@in_text
@pytest.mark.parametrize("kind", ["mixed", "matrix", "crossed", "curves", "bins", "card", "empty"])
def test_exports_of_other_kinds_of_model(kind, run):
    model, rows = exported_model(kind)
    assert_same(run(model, rows, reasons=3), model.predict(rows, reasons=3))


@in_text
def test_a_tie_goes_to_the_earlier_column(run):
    rows = trial().select("y", b="hours", c="hours", a="hours")
    model = od.fit(rows, "y ~ b + c + a", penalty=od.Ridge(50))
    new = pl.DataFrame({"a": [4, 4, 1], "b": [4, 1, 1], "c": [4, 4, 1]})
    expected = model.predict(new, reasons=4)
    assert reasons_in(expected) == [["b", "c", "a"], ["c", "a"], []]
    assert_same(run(model, new, reasons=4), expected)


@in_text
def test_a_term_that_shrank_to_nothing_is_no_reason(run):
    """Every row comes once with each side of the coin, but for one, so the coin tells next to nothing."""
    rows = pl.concat([trial().with_columns(coin=side) for side in (0, 1)])[1:]
    model = od.fit(rows, "y ~ s(hours) + s(coin)")
    parts = model.contributions(rows).filter(term="s(coin)")["contribution"]
    assert 1e-9 < parts.max() < 1e-4
    new = pl.DataFrame({"hours": [4, 4, 1, 1], "coin": [0, 1, 0, 1]})
    expected = model.predict(new, reasons=2)
    assert reasons_in(expected) == [["hours"], ["hours"], [], []]
    assert_same(run(model, new, reasons=2), expected)
