"""Table 1 and the crude and adjusted odds ratios, against R's stats, survey, MASS, lme4 and survival."""

import json
from pathlib import Path

import polars as pl
import pytest

import oddsmith as od

REFERENCE = Path(__file__).parents[1] / "reference"
EXPECTED = json.loads((REFERENCE / "study.json").read_text("utf-8"))
NHANES = od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")


@pytest.mark.parametrize(
    ("case", "file", "formula", "weights"),
    [
        ("plain", "data/titanic.csv", "passengerClass ~ age + sex + survived", None),
        ("survey", "survey/apistrat.csv", "won ~ meals + stype", od.Sampling("pw", strata="stype")),
    ],
)
def test_characteristics(case, file, formula, weights):
    table = od.characteristics(REFERENCE / file, formula, weights=weights)
    for row, expected in zip(table.to_dicts(), EXPECTED["characteristics"][case], strict=True):
        for name, value in expected.items():
            assert row[name] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-9))


@pytest.mark.parametrize(
    ("case", "file", "formula", "options", "tolerance"),
    [
        ("plain", "data/titanic.csv", "survived ~ age + sex + passengerClass", {}, 1e-6),
        ("survey", "survey/nhanes.csv", "HI_CHOL ~ C(race) + agecat", {"weights": NHANES}, 1e-6),
        # polr and lme4 find their Hessians by differences.
        (
            "ordinal",
            "data/housing.csv",
            "Sat ~ Infl + Cont",
            {"weights": "Freq", "ordered": ["Low", "Medium", "High"]},
            1e-4,
        ),
        ("mixed", "../../examples/ohio.csv", "resp ~ age + smoke + (1 | id)", {"nodes": 25}, 1e-3),
        ("matched", "../../examples/infert.csv", "case ~ spontaneous + induced + strata(stratum)", {}, 1e-6),
    ],
)
def test_crude_and_adjusted(case, file, formula, options, tolerance):
    table = od.fit(REFERENCE / file, formula, **options).crude_and_adjusted()
    rows = table.filter(pl.col("contrast") != "reference").to_dicts()
    for row, expected in zip(rows, EXPECTED["ratios"][case], strict=True):
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=tolerance)
