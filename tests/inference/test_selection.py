"""Stepwise selection, and the comparison of models."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import reference

import oddsmith as od

PIMA = reference.case("binary", "pima").path
ENDOMETRIAL = reference.case("firth", "endometrial")


def pima(formula, data=PIMA, **options):
    return od.fit(data, f"type ~ {formula}", **options)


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
