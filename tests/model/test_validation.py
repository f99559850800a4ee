"""The bootstrap's correction for optimism."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score
from support.dependent import model_of, visits
from support.reference import FOLDER

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.model.validation.optimism import optimism_table
from oddsmith.model.validation.resamples import Bootstrap

R = json.loads((FOLDER / "validation.json").read_text())
BIRTHS = pl.read_csv(FOLDER / "data/birthwt.csv")
FORMULA = "low ~ age + lwt + race + smoke + ui"
DRAWN = np.array(R["drawn"], dtype=float)


def bootstrap_of(model):
    return Bootstrap.of(fitted_of(model).training("A test").rows, 0)


def on_resamples(model, drawn):
    fitted = fitted_of(model)
    table = optimism_table(
        fitted.training("A test"), fitted.equations, bootstrap_of(model), drawn.__getitem__, len(drawn)
    )
    return by_measure(table)


def by_measure(table):
    return table.rows_by_key("measure", named=True, unique=True)


def noise(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)), random.random(rows) < 0.5


def test_it_agrees_with_rms_on_the_same_resamples():
    found = on_resamples(od.fit(BIRTHS, FORMULA), DRAWN)
    for name in ("brier", "calibration_intercept", "calibration_slope"):
        assert {column: found[name][column] for column in R[name]} == pytest.approx(R[name], abs=1e-6)
    assert found["auc"]["optimism"] == pytest.approx(R["auc_optimism"], abs=1e-9)
    assert 2 * found["auc"]["corrected"] - 1 == pytest.approx(R["dxy"]["corrected"], abs=1e-3)


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: od.fit(table, "low ~ race + smoke + ht"),  # Most scores are tied.
        lambda table: od.fit(table, "low ~ age + lwt + offset(smoke)"),
        lambda table: od.fit(table, FORMULA, link="cloglog"),
        lambda table: od.fit(table, FORMULA, penalty="firth"),
        lambda table: od.fit(table, FORMULA).stepwise("bic"),
    ],
)
def test_it_equals_fitting_each_resample_as_a_table(fit):
    gaps = []
    for copies in DRAWN[:5].astype(int):
        rows = np.repeat(np.arange(len(BIRTHS)), copies)
        found = fit(BIRTHS[rows]).predict(BIRTHS)["probability"].to_numpy()
        labels = BIRTHS["low"].to_numpy()
        gaps.append(
            [
                each(labels[rows], found[rows]) - each(labels, found)
                for each in (roc_auc_score, brier_score_loss)
            ]
        )
    table = on_resamples(fit(BIRTHS), DRAWN[:5])
    assert [table["auc"]["optimism"], table["brier"]["optimism"]] == pytest.approx(np.mean(gaps, 0), abs=1e-6)


def test_the_slope_of_an_overfitted_model_is_found():
    matrix, labels = noise(120, 20)
    copies = np.bincount(np.random.default_rng(3).integers(120, size=120), minlength=120)
    logits = logit(od.fit(matrix.repeat(copies, 0), labels.repeat(copies)).predict(matrix)["probability"])
    expected = od.scores(labels, logit=logits).calibration_line()["estimate"][1]
    found = on_resamples(od.fit(matrix, labels), copies[None].astype(float))
    assert found["calibration_slope"]["corrected"] == pytest.approx(expected, abs=1e-5)


def test_the_correction_comes_near_the_figure_on_new_rows():
    random = np.random.default_rng(0)
    slopes = np.r_[0.8, 0.5, np.zeros(13)]
    errors = []
    for _ in range(40):
        matrix = random.normal(size=(5_300, 15))
        labels = random.random(len(matrix)) < expit(matrix @ slopes)
        model = od.fit(matrix[:300], labels[:300])
        found = by_measure(model.validate(30))["auc"]
        new = model.scores(matrix[300:], labels[300:]).auc
        errors.append([found["apparent"] - new, found["corrected"] - new])
    apparent, corrected = np.mean(errors, axis=0)
    assert apparent > 0.04
    assert abs(corrected) < 0.015


def test_a_penalty_is_tuned_afresh_with_a_rows_copies_in_one_fold():
    tuned = od.fit(BIRTHS, FORMULA, penalty="ridge")
    fixed = od.fit(BIRTHS, FORMULA, penalty=tuned.penalty)
    assert not tuned.validate(10).equals(fixed.validate(10))
    engine = fitted_of(tuned).training("A test").candidates().reweighted(DRAWN[0])
    fitted, held = np.concatenate(engine.folded()[0].map(lambda block: block.folds), axis=-1)
    assert not (fitted * held).any()
    assert held.sum() == len(BIRTHS)


def test_clusters_are_drawn_whole():
    drawn = bootstrap_of(od.fit(visits(), "sick ~ dose", cluster="clinic")).draw(0)
    by_clinic = visits().with_columns(drawn=drawn).group_by("clinic").agg(pl.col("drawn").unique())
    assert (by_clinic["drawn"].list.len() == 1).all()
    assert by_clinic["drawn"].list.first().sum() == len(by_clinic)
    assert drawn.max() > 1


def test_a_surveys_resamples_have_its_design_variance():
    table = pl.read_csv(FOLDER / "survey/nhanes.csv")
    model = od.fit(
        table, "HI_CHOL ~ 1", weights=od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")
    )
    bootstrap = bootstrap_of(model)
    shares = [np.average(bootstrap.labels, weights=bootstrap.draw(number)) for number in range(1_000)]
    assert np.std(logit(shares)) == pytest.approx(model.coefficients()["std_error"][0], rel=0.07)


def test_counts_are_drawn_as_separate_rows():
    counted = BIRTHS.group_by("low", "race", "smoke", "ui", maintain_order=True).len()
    formula = "low ~ race + smoke + ui"
    found = by_measure(od.fit(counted, formula, weights="len").validate(2_000))["auc"]
    expected = by_measure(od.fit(BIRTHS, formula).validate(2_000))["auc"]
    assert found["apparent"] == pytest.approx(expected["apparent"])
    assert found["optimism"] == pytest.approx(expected["optimism"], abs=0.004)


def test_each_of_several_classes_is_set_against_the_rest():
    model = od.fit(visits(), "grade ~ dose + arm")
    areas = model.validate(10).filter(measure="auc")
    assert areas["apparent"].to_list() == pytest.approx(
        [model.scores(label=each).auc for each in model.labels]
    )


def test_resamples_without_an_event_are_not_counted():
    matrix, _ = noise(60, 1)
    used = by_measure(od.fit(matrix, np.arange(60) < 2).validate(100))["auc"]["resamples"]
    assert 75 < used < 97  # About 1 - exp(-2) of them have one.


def test_the_seed_alone_decides_the_result(monkeypatch):
    model = od.fit(BIRTHS, FORMULA)
    table = model.validate(400)
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    assert model.validate(400).equals(table)
    assert not model.validate(400, seed=1).equals(table)


def test_what_it_cannot_repeat_is_refused(tmp_path):
    with pytest.raises(od.FitError, match="before it is recalibrated"):
        model_of("plain").recalibrate().validate()
    BIRTHS.write_csv(tmp_path / "births.csv")
    with pytest.raises(od.LimitError, match="rows in memory"):
        od.fit(tmp_path / "births.csv", FORMULA, stream=True).validate()
