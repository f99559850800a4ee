"""Separation, selection, comparison, inverse prediction and costs, as their users meet them."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special
from support import reference

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.cli.running import run

CREDIT = reference.case("binary", "credit").path
PIMA = reference.case("binary", "pima").path
WOMEN = reference.case("multinomial", "womenlf").path
ENDOMETRIAL = reference.case("firth", "endometrial")


def pima(formula, data=PIMA, **options):
    return od.fit(data, f"type ~ {formula}", **options)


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


def test_a_stepwise_model_has_no_naive_inference(tmp_path):
    model = pima(". + I(glu^2)").stepwise("bic")
    model.save(tmp_path / "model.json")
    for each in (model, od.load(tmp_path / "model.json")):
        for table in (each.coefficients(), each.odds_ratios(), each.effects(), each.whole_model()):
            assert table["p_value"].is_null().all()
        assert each.coefficients()["std_error"].is_null().all()
        assert each.notes[0].kind == "selection"
        assert each.steps.equals(model.steps)
        assert "stepwise" in str(each)
        for refused in (
            lambda m: m.predict(PIMA, interval=True),
            lambda m: m.coefficients("profile"),
            lambda m: od.compare(m, pima(".")),
        ):
            with pytest.raises(od.FitError, match="stepwise"):
                refused(each)
    direct = od.fit(PIMA, model.formula)
    np.testing.assert_allclose(model.coefficients()["estimate"], direct.coefficients()["estimate"], 1e-7)


def test_stepwise_keeps_the_rows_and_needs_only_the_chosen_columns():
    data = pl.read_csv(PIMA).with_columns(skin=pl.when(pl.col("skin") > 20).then("skin"))
    full = pima("glu + skin + bp", data)
    chosen = full.stepwise("bic")
    assert chosen.formula == "type ~ glu"
    assert_frame_equal(
        chosen.measures(), pima("glu", data.drop_nulls()).measures().with_columns(full.measures()["unscored"])
    )
    assert chosen.predict(data.select("glu"))["probability"].null_count() == 0
    assert chosen.residuals()["row"].equals(full.residuals()["row"])


def test_each_fold_chooses_its_own_terms():
    """Among thirty columns of noise, terms chosen on all rows would seem to predict the held-out ones."""
    random = np.random.default_rng(0)
    data = pl.from_numpy(random.normal(size=(300, 30))).with_columns(y=random.integers(2, size=300))
    chosen = od.fit(data, "y").stepwise(direction="forward")
    assert chosen.scores("out-of-fold").auc < od.fit(data, chosen.formula).scores("out-of-fold").auc - 0.05


def test_stepwise_from_a_separated_model():
    """R's step(glm(HG ~ NV + PI + EH)) also drops PI alone."""
    chosen = od.fit(ENDOMETRIAL.path, ENDOMETRIAL.formula).stepwise()
    assert (chosen.formula, chosen.method) == ("HG ~ NV + EH", "firth")
    assert chosen.steps["log_likelihood"][0] == pytest.approx(-55.39326 / 2, abs=1e-3)
    assert chosen.coefficients()["lower"].is_null().all()


def test_nesting_is_by_span_and_rows_by_content():
    assert od.compare(pima("glu + age"), pima("glu + poly(age, 3)"))["df"][0] == 2
    assert od.compare(pima("I(bp + skin)"), pima("bp + skin"))["df"][0] == 1
    assert od.compare(pima("glu + offset(ped)"), pima("glu + ped"))["df"][0] == 1
    shuffled = pima("glu", pl.read_csv(PIMA).sample(fraction=1, shuffle=True, seed=0))
    assert_frame_equal(od.compare(shuffled, pima("glu + age")), od.compare(pima("glu"), pima("glu + age")))
    assert od.compare(pima("glu").scores(), pima("glu + age").scores())["test"][0] == "delong"


def test_comparisons_that_have_no_test():
    larger, data = pima("glu + age"), pl.read_csv(PIMA)
    for other in ("bmi", "log(age)", "glu + bmi", "glu + bmi + ped"):
        with pytest.raises(od.FitError, match="not nested"):
            od.compare(pima(other), larger)
    with pytest.raises(od.FitError, match="ridge"):
        od.compare(pima("glu", penalty=od.Ridge(1)), larger)
    for other in (data.head(150), data.with_columns(pl.col("glu").reverse())):
        with pytest.raises(od.DataError, match="same rows"):
            od.compare(pima("glu", other), larger)
    with pytest.raises(od.DataError, match="same rows"):
        od.compare(
            pima("1", split=(0.5, 0.5), seed=1, weights="npreg"), pima("glu", split=(0.5, 0.5), seed=2)
        )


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


def test_every_spelling_of_a_cost_matrix_decides_alike(tmp_path):
    model = od.fit(WOMEN, "partic ~ hincome + children")
    costs = np.array([[0, 1, 1], [2, 0, 1], [2, 5, 0]])
    labels = list(model.labels)
    probabilities = model.predict(WOMEN).select(f"probability_{label}" for label in labels).to_numpy()
    expected = np.array(labels)[(probabilities @ costs).argmin(axis=1)].tolist()
    assert expected != model.predict(WOMEN)["decision"].to_list()
    named = pd.DataFrame(costs, labels, labels).iloc[::-1]
    named.to_csv(tmp_path / "costs.csv", index_label="actual")
    text = "cost *->fulltime=2 parttime -> not.work = 5"
    decided = model.decide(text)
    for rule in (costs, named, named.to_dict("index"), tmp_path / "costs.csv", decided.cost_matrix()):
        assert fitted_of(model.decide(rule)).costs == fitted_of(decided).costs
    decided.save(tmp_path / "model.json")
    for each in (decided, od.load(tmp_path / "model.json")):
        assert each.predict(WOMEN)["decision"].to_list() == expected
        counts = dict(each.confusion().group_by("predicted").agg(pl.sum("count")).rows())
        assert counts == {label: expected.count(label) for label in labels}


def test_a_cost_matrix_for_two_labels_is_the_cost_rule():
    model = pima("glu")
    assert (
        model.decide({"Yes": {"No": 4}}).choice.threshold == model.decide("cost fn=4 fp=1").choice.threshold
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("recall >= 0.9", "needs two labels"),
        ("cost fulltime->retired=2", "no label"),
        ("cost fulltime->parttime=lots", "Can't read"),
        ("cost fulltime->parttime=2, fulltime->parttime=3", "twice"),
        ([[0, 1], [1, 0]], "in that order"),
        ({"fulltime": {"parttime": float("nan")}}, "finite"),
    ],
)
def test_unusable_costs(rule, message):
    with pytest.raises(od.RuleError, match=message):
        od.fit(WOMEN, "partic ~ hincome").decide(rule)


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


def analyse(capsys, *arguments):
    assert run(["analyse", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_gives_the_same_tables(capsys):
    model = pima("glu + age + bp")
    usual = analyse(capsys, PIMA, model.formula, "--interval", "profile")
    assert usual["coefficients"] == model.coefficients("profile").to_dicts()
    for name in ("effects", "lack_of_fit", "hosmer_lemeshow", "variance_inflation", "marginal_effects"):
        assert usual[name] == getattr(model, name)().to_dicts()
    asked = analyse(
        capsys,
        *(PIMA, model.formula, "--against", "type ~ glu", "--row", 3, "--predict", PIMA, "--level", "90%"),
        *("--inverse", "0.2,0.5", "--variable", "glu", "--at", "age=40", "--show", "residuals"),
    )
    assert asked["compare"] == od.compare(model, pima("glu")).to_dicts()
    assert asked["contributions"] == model.contributions(3).to_dicts()
    assert asked["predict"] == model.predict(PIMA, interval=0.9).to_dicts()
    assert (
        asked["inverse_predict"]
        == model.inverse_predict([0.2, 0.5], "glu", at={"age": 40}, level=0.9).to_dicts()
    )
    assert asked["residuals"] == model.residuals().to_dicts()
    assert (
        analyse(capsys, PIMA, model.formula, "--stepwise", "bic")["steps"]
        == model.stepwise("bic").steps.to_dicts()
    )


def test_the_command_takes_costs_as_a_rule(capsys):
    rule = "cost parttime->not.work=5"
    assert run(["fit", str(WOMEN), "partic ~ hincome", "--rule", rule, "--json"]) == 0
    expected = od.fit(WOMEN, "partic ~ hincome").decide(rule).confusion()
    assert json.loads(capsys.readouterr().out)["confusion"] == expected.to_dicts()
