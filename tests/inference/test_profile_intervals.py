"""Which coefficients and contrasts get profile intervals, with and without separation."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import reference

import oddsmith as od

CREDIT = reference.case("binary", "credit").path
ENDOMETRIAL = reference.case("firth", "endometrial")


def test_under_separation_the_default_interval_is_the_profile():
    model = od.fit(ENDOMETRIAL.path, ENDOMETRIAL.formula)
    assert model.coefficients("wald").filter(term="NV")["lower"][0] < 0
    expected = ENDOMETRIAL["profile"]["NV"]
    row = model.odds_ratios({"NV": -2}).filter(term="NV").row(0, named=True)
    assert (row["lower"], row["upper"]) == pytest.approx(
        np.exp([-2 * expected["upper"], -2 * expected["lower"]])
    )
    assert row["p_value"] == pytest.approx(ENDOMETRIAL["coefficient_tests"]["NV"]["p_value"])


def test_a_larger_separated_fit_profiles_only_what_separates(tmp_path):
    model = od.fit(CREDIT, "Status ~ . - Home - Marital", event="bad", missing="indicator")
    model.save(tmp_path / "model.json")
    doubtful, usual = pl.col("term") == "Job[missing]", model.coefficients()
    assert model.interval == "wald"
    assert_frame_equal(usual.filter(doubtful), model.coefficients("profile").filter(doubtful))
    assert_frame_equal(usual.filter(~doubtful), model.coefficients("wald").filter(~doubtful))
    assert_frame_equal(od.load(tmp_path / "model.json").odds_ratios(), model.odds_ratios())


def test_a_huge_separated_fit_withholds_only_the_misleading_limits(monkeypatch):
    monkeypatch.setattr("oddsmith.inference.unbounded._MOST_WORK", 0)
    data = pl.read_csv(ENDOMETRIAL.path).with_columns(w=1_000_000)
    model = od.fit(data, ENDOMETRIAL.formula, weights="w")
    assert model.interval == "wald"
    for table in (model.coefficients(), model.odds_ratios()):
        assert table.filter(pl.col("p_value").is_null() | pl.col("lower").is_null())["term"].to_list() == [
            "NV"
        ]
    assert model.coefficients("profile").filter(term="NV")["lower"][0] > 0


def test_a_contrast_is_profiled_like_the_coefficient_it_could_be():
    path = reference.case("binary", "birthwt").path
    pair = od.fit(path, "low ~ race + lwt").odds_ratios(
        levels={"race": ("other", "white")}, interval="profile"
    )
    recoded = od.fit(path, 'low ~ C(race, reference="white") + lwt').coefficients("profile")
    np.testing.assert_allclose(
        pair[0]["lower", "upper"], np.exp(recoded.filter(term="race[other]")["lower", "upper"]), 1e-6
    )
