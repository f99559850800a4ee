"""CR2, Satterthwaite's t and the HTZ test, against the values that make_clusters.R stored."""

import json

import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from support import reference
from support.routes import every_route, fit_by

import oddsmith as od
from oddsmith.inference.clusters import adjustment, bias_reduced

STORED = json.loads((reference.FOLDER / "clusters.json").read_text("utf-8"))
CASES = {name: reference.Case(name, values) for name, values in STORED["cases"].items()}
JOINT = [case for case in CASES.values() if "effects" in case.values]


def fit(case, **options):
    return od.fit(case.path, case.formula, **case.arguments | options)


def assert_row(row, expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-9)


def assert_as_in_r(model, case):
    coefficients = model.coefficients().rows_by_key("term", named=True, unique=True)
    assert list(coefficients) == list(case["coefficients"])
    for term, expected in case["coefficients"].items():
        assert_row(coefficients[term], expected)
    effects = model.effects().rows_by_key("term", named=True, unique=True)
    for term, expected in case["effects"].items():
        assert_row(effects[term], expected)
    assert_row(model.whole_model().row(0, named=True), case["whole_model"])


def test_a_repeated_identifier_is_the_default_cluster():
    model = od.fit(CASES["ohio"].path, "resp ~ age + smoke")
    assert model.coefficients()["p_value"][1:].to_list() == pytest.approx([0.0100800, 0.1278613], abs=1e-6)


@pytest.mark.parametrize("case", JOINT, ids=str)
def test_coefficients_and_tests(case):
    assert_as_in_r(fit(case), case)


@pytest.mark.parametrize("case", JOINT, ids=str)
def test_the_quadrature_suits_clusters_of_any_size(case, monkeypatch):
    monkeypatch.setattr(adjustment.Adjustment, "most_direct_rows", 0)
    assert_as_in_r(fit(case), case)


@pytest.mark.parametrize("case", JOINT, ids=str)
def test_the_method_for_many_coefficients(case, monkeypatch, tmp_path):
    monkeypatch.setattr(bias_reduced, "MOST_FULLY_DESCRIBED", 0)
    fit(case).save(tmp_path / "model.json")
    assert_as_in_r(od.load(tmp_path / "model.json"), case)


@every_route
@pytest.mark.parametrize("name", ["ohio", "cowles"])
def test_every_route(name, route, tmp_path):
    case = CASES[name]
    assert_as_in_r(fit_by(route, pd.read_csv(case.path), tmp_path, case.formula, **case.arguments), case)


@pytest.mark.parametrize("rows_over_moments", [0, 0.5, 100])
def test_scattered_clusters_may_take_turns(rows_over_moments, monkeypatch, tmp_path):
    monkeypatch.setattr(bias_reduced, "MOST_HELD_CELLS", 3000)
    monkeypatch.setattr(bias_reduced, "_ROWS_OVER_MOMENTS", rows_over_moments)
    case = CASES["cowles"]
    assert_as_in_r(fit_by("folder", pd.read_csv(case.path), tmp_path, case.formula, **case.arguments), case)


@pytest.mark.parametrize("scale", [1 / 7, 1000.1])
def test_fractional_weights_on_any_scale(scale):
    data = pl.read_csv(reference.FOLDER / "data" / "birthwt.csv").with_columns(weight=pl.col("age") * scale)
    table = od.fit(data, "low ~ lwt + smoke", weights="weight", cluster="ftv").coefficients()
    for row in table.iter_rows(named=True):
        assert_row(row, STORED["weighted"][row["term"]])


def test_clusters_may_be_named_after_the_fit():
    case = CASES["bacteria"]
    for row in fit(case, cluster=False).coefficients(cluster="ID").iter_rows(named=True):
        assert_row(row, case["coefficients"][row["term"]])


@pytest.mark.parametrize("most_direct_rows", [0, 1000])
def test_a_cluster_with_its_own_indicator(most_direct_rows, monkeypatch):
    monkeypatch.setattr(adjustment.Adjustment, "most_direct_rows", most_direct_rows)
    case = CASES["birthwt_indicators"]
    model = fit(case)
    table = model.coefficients().rows_by_key("term", named=True, unique=True)
    for term in ("lwt", "smoke"):
        assert_row(table[term], case["coefficients"][term])
    assert table["race[white]"]["p_value"] is None
    assert model.effects().filter(term="race")["p_value"][0] is None
    assert any("rest on a single cluster" in note.message for note in model.notes)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_any_contrast_has_its_own_degrees_of_freedom(is_loaded, tmp_path):
    case = CASES["bacteria"]
    model = fit(case)
    if is_loaded:
        model.save(tmp_path / "model.json")
        model = od.load(tmp_path / "model.json")

    ratio = model.odds_ratios(levels={"trt": ("placebo", "drug+")}, only="trt").row(0, named=True)
    assert ratio["p_value"] == pytest.approx(case["contrasts"]["difference"]["p_value"], rel=1e-6)

    expected = case["contrasts"]["first_row"]
    limits = model.predict(pl.read_csv(case.path).head(1), interval=True).select("lower", "upper").row(0)
    assert limits == pytest.approx(expit([expected["lower"], expected["upper"]]), rel=1e-6)


def test_nested_models_are_compared_by_walds_test(tmp_path):
    case = CASES["bacteria"]
    larger = fit(case)
    smaller = od.fit(case.path, "y ~ week", **case.arguments)
    assert_row(od.compare(smaller, larger).row(0, named=True), case["effects"]["trt"])
    larger.save(tmp_path / "larger.json")
    assert_row(
        od.compare(od.load(tmp_path / "larger.json"), smaller).row(0, named=True), case["effects"]["trt"]
    )
