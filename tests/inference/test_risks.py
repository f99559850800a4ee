"""Adjusted risks, contrasts between sets of values, and the covariance matrix."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from support.dependent import model_of, visits
from support.reference import FOLDER

import oddsmith as od

R = json.loads((FOLDER / "risks.json").read_text())
BIRTHS = pl.read_csv(FOLDER / "data/birthwt.csv")
FORMULA = "low ~ race * smoke + log(lwt) + age + I(age^2)"


@pytest.fixture(scope="module")
def model():
    return od.fit(BIRTHS, FORMULA)


def assert_agrees(table, case, critical=norm.ppf(0.975)):  # noqa: B008
    risks = np.array(case["risks"])
    covariance = np.array(case["covariance"])
    variances = covariance.diagonal()
    reach = critical * np.sqrt(variances) / (risks * (1 - risks))
    ratio_reach = critical * np.sqrt(
        (variances / risks**2 + variances[0] / risks[0] ** 2 - 2 * covariance[0] / (risks * risks[0]))[1:]
    )
    difference_reach = critical * np.sqrt((variances + variances[0] - 2 * covariance[0])[1:])
    ratios = risks[1:] / risks[0]
    differences = risks[1:] - risks[0]
    expected = {
        "risk": risks,
        "std_error": np.sqrt(variances),
        "lower": expit(logit(risks) - reach),
        "upper": expit(logit(risks) + reach),
        "ratio": [1, *ratios],
        "ratio_lower": [np.nan, *(ratios * np.exp(-ratio_reach))],
        "ratio_upper": [np.nan, *(ratios * np.exp(ratio_reach))],
        "difference": [0, *differences],
        "difference_lower": [np.nan, *(differences - difference_reach)],
        "difference_upper": [np.nan, *(differences + difference_reach)],
    }
    for name, values in expected.items():
        assert table[name].to_numpy() == pytest.approx(values, abs=1e-6, nan_ok=True), name


@pytest.mark.parametrize(("column", "values"), [("race", None), ("smoke", None), ("age", [25, 18, 35])])
def test_risks_agree_with_r(model, column, values):
    assert_agrees(model.risks(column, values), R[column])


def test_clustered_risks_use_the_sandwich():
    table = od.fit(FOLDER / "../../examples/ohio.csv", "resp ~ smoke + age", cluster="id").risks(
        "smoke", errors="HC0"
    )
    assert table["std_error"].to_numpy() ** 2 == pytest.approx(
        np.diag(R["clustered"]["covariance"]), rel=1e-6
    )


def test_a_surveys_risks_agree_with_its_predictive_margins():
    from scipy.stats import t

    design = od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")
    survey = od.fit(
        FOLDER / "survey/nhanes.csv", "HI_CHOL ~ agecat + RIAGENDR + factor(race)", weights=design
    )
    assert_agrees(survey.risks("race"), R["survey"], t.ppf(0.975, survey.coefficients()["df"][0]))


def test_whole_weights_equal_repeated_rows():
    counted = BIRTHS.with_columns(n=pl.int_range(pl.len()) % 3 + 1)
    repeated = counted[np.repeat(np.arange(len(counted)), counted["n"])]
    found = od.fit(counted, FORMULA, weights="n").risks("race").drop("level").to_numpy()
    assert found == pytest.approx(
        od.fit(repeated, FORMULA).risks("race").drop("level").to_numpy(), nan_ok=True
    )


@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"ordered": True, "link": "probit"}])
def test_each_class_has_the_mean_of_its_predictions(options):
    graded = od.fit(visits(), "grade ~ dose + arm", **options)
    table = graded.risks("dose", [0, 1])
    for outcome, dose, risk in table.select("outcome", "level", "risk").rows():
        predictions = graded.predict(visits().with_columns(dose=float(dose)))
        assert risk == pytest.approx(predictions[f"probability_{outcome}"].mean())


def test_a_mixed_models_risks_are_those_of_new_groups():
    mixed = model_of("mixed")
    (grouping,) = mixed.variances()["group"]
    strangers = visits().with_columns(pl.lit(None, visits()[grouping].dtype).alias(grouping), dose=1.0)
    expected = mixed.predict(strangers)["probability"].mean()
    assert mixed.risks("dose", [1])["risk"][0] == pytest.approx(expected, abs=1e-5)


def test_a_column_of_a_matrix_has_risks_and_contrasts():
    matrix = BIRTHS.select("smoke", "age", "lwt").to_numpy()
    by_place = od.fit(matrix, BIRTHS["low"])
    by_name = od.fit(BIRTHS, "low ~ smoke + age + lwt")
    first, second = by_place.coefficients()["term"][1:3]
    assert by_place.risks(first)["risk"].to_numpy() == pytest.approx(
        by_name.risks("smoke")["risk"].to_numpy()
    )
    found = by_place.contrast({first: 1, second: 30}, {first: 0, second: 20})
    expected = by_name.contrast({"smoke": 1, "age": 30}, {"smoke": 0, "age": 20})
    assert found["lower"][0] == pytest.approx(expected["lower"][0])


def test_a_level_without_events_gets_no_wald_limits():
    rare = BIRTHS.filter(pl.col("low") == 0).head(3).with_columns(race=pl.lit("z"))
    separated = od.fit(pl.concat([BIRTHS] * 20 + [rare]), "low ~ race + lwt")
    assert separated.method == "mle"
    risks = separated.risks("race")
    assert risks["lower"].is_null().to_list() == [False, False, False, True]
    assert risks["ratio_upper"].is_null().to_list() == [True, False, False, True]


def test_a_risk_in_an_empty_cell_is_unknown():
    table = BIRTHS.filter((pl.col("race") != "other") | (pl.col("smoke") == 0))
    assert od.fit(table, "low ~ race * smoke").risks("race")["risk"].is_null().to_list() == [
        False,
        True,
        False,
    ]


def test_a_number_with_many_values_needs_some_named(model):
    with pytest.raises(od.DataError, match="more than 10 values"):
        model.risks("age")


def test_a_contrast_agrees_with_r(model):
    found = model.contrast(
        {"smoke": 1, "race": "white", "lwt": 100}, {"smoke": 0, "race": "black", "lwt": 150}
    )
    reach = norm.ppf(0.975) * R["contrast"]["variance"] ** 0.5
    expected = np.exp(R["contrast"]["estimate"] + np.array([0, -reach, reach]))
    assert found.select("odds_ratio", "lower", "upper").row(0) == pytest.approx(expected, rel=1e-6)


def test_a_contrast_says_where_it_held_a_partner(model):
    found = model.contrast({"smoke": 1}, {"smoke": 0})
    assert found["at"][0] == "race = white"
    assert found["upper"][0] == pytest.approx(
        model.odds_ratios(only="smoke", at={"race": "white"})["upper"][0]
    )


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"age": 30, "smoke": 1}, {"age": 20}, "Only one of the two sets of values has smoke"),
        ({"age": 30}, {"age": 30}, "the same"),
        ({"lwt": -1}, {"lwt": 100}, "undefined"),
        ({"race": "green"}, {"race": "white"}, "no level"),
        ("age", {"age": 1}, "Give columns and values"),
    ],
)
def test_a_contrast_that_means_nothing_is_refused(model, first, second, message):
    with pytest.raises(od.DataError, match=message):
        model.contrast(first, second)


def test_the_covariance_agrees_with_r(model, tmp_path):
    table = model.covariance()
    names = [name.replace("[", "").replace("]", "").replace(" ", "") for name in table["term"][1:]]
    order = [0, *(R["covariance"]["terms"].index(name) for name in names)]
    expected = np.array(R["covariance"]["matrix"])[np.ix_(order, order)]
    assert table.drop("term").to_numpy() == pytest.approx(expected, rel=1e-6)
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").covariance().equals(table)


def test_a_predictor_may_be_called_term():
    assert od.fit(BIRTHS.rename({"age": "term"}), "low ~ term").covariance().columns[::2] == ["term_", "term"]
