"""Inverse prediction, contributions and intervals for rows, and the models that can't give a statistic."""

import numpy as np
import pytest
from scipy import special
from support import reference

import oddsmith as od

CREDIT = reference.case("binary", "credit").path
PIMA = reference.case("binary", "pima").path
WOMEN = reference.case("multinomial", "womenlf").path
ENDOMETRIAL = reference.case("firth", "endometrial")


def pima(formula, data=PIMA, **options):
    return od.fit(data, f"type ~ {formula}", **options)


def test_inverse_prediction_inverts_predict():
    model = od.fit(CREDIT, "Status ~ log(Amount) * Records + Age + Job", event="bad")
    row = model.inverse_predict(0.4, "Amount", at={"Records": "yes", "Age": 50}).row(0, named=True)
    assert row["at"] == "Age = 50, Records = yes, Job = fixed"
    held = {"Records": ["yes"] * 3, "Age": [50] * 3, "Job": ["fixed"] * 3}
    found = model.predict({"Amount": [row["estimate"], row["lower"], row["upper"]], **held}, interval=True)
    assert (found["probability"][0], found["upper"][1], found["lower"][2]) == pytest.approx([0.4] * 3)

    ordinal = od.fit(WOMEN, "partic ~ hincome", ordered=["not.work", "parttime", "fulltime"])
    found = ordinal.predict({"hincome": ordinal.inverse_predict(0.3)["estimate"]})
    assert (found["probability_not.work"][0], found["probability_fulltime"][1]) == pytest.approx((0.7, 0.3))


def test_an_unbounded_interval_is_null_and_says_so():
    row = pima("glu + bp").inverse_predict(0.5, "bp").row(0, named=True)
    assert (row["lower"], row["upper"]) == (None, None)
    assert "unbounded" in row["problem"]
    with pytest.raises(od.FitError, match="straight line"):
        pima("age + I(age^2)").inverse_predict(0.5, "age")
    with pytest.raises(od.DataError, match="Say which"):
        pima("glu + bp").inverse_predict(0.5)


def test_contributions_are_estimates_times_values():
    model = od.fit(WOMEN, "partic ~ hincome + children")
    table = model.contributions({"hincome": 10, "children": "present"}, centred=False)
    np.testing.assert_allclose(
        table["contribution"], model.coefficients()["estimate"] * np.tile([1, 10, 1], 2)
    )
    firth = od.fit(ENDOMETRIAL.path, ENDOMETRIAL.formula)
    logit = special.logit(firth.predict(ENDOMETRIAL.path)["probability"][7])
    assert firth.contributions(7)["contribution"].sum() == pytest.approx(logit)
    with pytest.raises(od.DataError, match="not seen in training"):
        model.contributions({"hincome": 10, "children": "many"})


def test_a_row_without_a_score_has_no_interval():
    table = pima("glu + bp").predict({"glu": [None, 100, None], "bp": [70, 70, 70]}, interval=0.5)
    assert table["lower"].is_null().to_list() == [True, False, True]


def test_statistics_that_do_not_apply():
    ridge = pima("glu + bp", penalty=od.Ridge(1))
    for name in ("lack_of_fit", "hosmer_lemeshow", "variance_inflation", "stepwise"):
        with pytest.raises(od.FitError, match="ridge"):
            getattr(ridge, name)()
    assert ridge.marginal_effects()["p_value"].is_null().all()
    assert ridge.residuals()["leverage"].is_null().all()
    with pytest.raises(od.FitError, match="ordinal"):
        pima("glu").proportional_odds()
    with pytest.raises(od.DataError, match="profile"):
        pima("glu").coefficients("profile", errors="HC0")
    with pytest.raises(od.DataError, match="cluster is missing in 6"):
        od.fit(CREDIT, "Status ~ Age", event="bad").coefficients(cluster="Home")
