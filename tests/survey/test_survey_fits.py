"""Fits to surveys, against R's survey package and in simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.routes import fit_by
from support.surveys import CHOLESTEROL, NHANES, VALUES, table, table_and_design

import oddsmith as od


def errors(model):
    return model.coefficients()["std_error"].to_numpy()


def test_nhanes_as_published():
    model = od.fit(table("nhanes"), CHOLESTEROL, weights=NHANES)
    intercept = model.coefficients().row(0, named=True)
    assert_allclose([intercept["estimate"], intercept["std_error"]], [-4.95074372, 0.28789438], atol=1e-6)
    # glm's default settings take the covariance a step early, and give 3.105771. The tight value is below.
    assert model.effects()["statistic"][0] == pytest.approx(3.105771, rel=1e-5)
    assert model.effects()["denominator_df"][0] == 9


@pytest.mark.parametrize("name", VALUES["logit"])
def test_logits_agree_with_svyglm(name):
    case = VALUES["logit"][name]
    frame, design = table_and_design(case)
    model = od.fit(frame, case["formula"], weights=design)
    coefficients = model.coefficients()
    for column in ("estimate", "std_error", "p_value", "lower"):
        assert_allclose(coefficients[column], case[column], rtol=1e-6, atol=1e-9, err_msg=column)
    assert_allclose(model.effects()["statistic"], case["f"], rtol=1e-6)
    assert_allclose(model.effects()["p_value"], case["f_p_value"], rtol=1e-6, atol=1e-9)
    slope = model.marginal_effects().row(-1, named=True)
    assert_allclose(
        [slope["estimate"], slope["std_error"]], [case["slope"], case["slope_std_error"]], rtol=1e-6
    )


@pytest.mark.parametrize("name", VALUES["other"])
def test_other_links_and_families_agree_with_r(name):
    case = VALUES["other"][name]
    frame, design = table_and_design(case)
    model = od.fit(frame, case["formula"], weights=design, link=case["link"], ordered=case["ordered"] or None)
    cuts = 3 if case["ordered"] else 0  # R puts them last.
    for column in ("estimate", "std_error"):
        assert_allclose(np.roll(model.coefficients()[column], -cuts), case[column], rtol=1e-6)
    if "df" in case:
        assert set(model.effects()["denominator_df"]) == {case["df"]}
    # svyolr differences its Hessian in steps of 0.001, and its "cloglog" is the mirrored curve.
    if "df" in case and case["link"] != "cloglog":
        assert_allclose(np.roll(errors(model), -cuts), case["svyolr_std_error"], rtol=5e-3)


@pytest.mark.parametrize("route", ["streamed", "folder", "dask"])
@pytest.mark.parametrize("name", ["nhanes_domain", "apistrat_domain", "jk1"])
def test_every_route_gives_the_same_errors(name, route, tmp_path):
    case = VALUES["logit"][name]
    frame, design = table_and_design(case)
    model = fit_by(route, frame, tmp_path, case["formula"], weights=design)
    assert_allclose(errors(model), case["std_error"], rtol=1e-6)
    assert_allclose(model.coefficients()["p_value"], case["p_value"], rtol=1e-6, atol=1e-9)


def test_a_lonely_stratum_is_named_with_its_remedies():
    with pytest.raises(od.DataError, match=r'Stratum 75 of SDMVSTRA has only one cluster.*lonely="adjust"'):
        od.fit(table("lonely"), CHOLESTEROL, weights=NHANES)


def test_a_split_may_leave_a_stratum_one_cluster():
    model = od.fit(table("nhanes"), "HI_CHOL ~ age", weights=NHANES, split=(60, 20, 20))
    whole = od.fit(table("nhanes"), "HI_CHOL ~ age", weights=NHANES)
    assert np.all(np.abs(np.log(errors(model) / errors(whole))) < np.log(2.5))


def test_factors_are_not_taken_for_replicate_weights():
    case = VALUES["logit"]["jk1"]
    frame, design = table_and_design(case)
    names = list(design.replicates)
    frame[names] = frame[names].div(frame["pw"], axis=0)
    with pytest.raises(od.DataError, match="multiply each by the sampling weight"):
        od.fit(frame, case["formula"], weights=design)


def test_a_replicate_without_a_maximum_still_gives_errors():
    frame, design = table_and_design(VALUES["logit"]["jk1"])
    frame["rare"] = (frame["dnum"] == frame["dnum"].mode()[0]).astype(int)
    replicated = od.fit(frame, "won ~ meals + rare", weights=design)
    linearised = od.fit(frame, "won ~ meals + rare", weights=od.Sampling("pw", cluster="dnum"))
    assert "one_step_replicates" in [note.kind for note in replicated.notes]
    # One step of the jackknife is Taylor's linearisation.
    assert_allclose(errors(replicated), errors(linearised), rtol=1e-6)


@pytest.mark.parametrize(("spread", "strata"), [(0.3, 0), (1.0, 0), (2.0, 0), (1.0, 15)])
def test_noise_is_seldom_significant(spread, strata):
    generator = np.random.default_rng(0)
    rows = 600 if strata else 300
    p_values = []
    for _ in range(150):
        clusters = np.arange(rows) % max(2 * strata, 1)
        shared = generator.normal(size=(5, 2 * strata))[:, clusters] if strata else np.zeros((5, rows))
        frame = pd.DataFrame(generator.normal(size=(rows, 4)) + shared[1:].T, columns=list("abcd"))
        frame["y"] = generator.logistic(size=rows) + 0.5 * shared[0] > 0.7
        weights = generator.lognormal(0, spread, rows)
        if strata:
            weights = od.Sampling(weights, strata=clusters // 2, cluster=clusters % 2)
        p_values += list(od.fit(frame, "y ~ a + b + c + d", weights=weights).coefficients()["p_value"][1:])
    assert np.mean(np.array(p_values) < 0.05) <= 0.07


def test_very_uneven_weights_are_noted():
    frame = table("apiclus2")
    alone = od.fit(frame, "won ~ meals", weights="pw")
    squares = frame["pw"] ** 2
    assert alone.coefficients()["df"][0] == pytest.approx(squares.sum() ** 2 / (squares**2).sum())
    clustered = od.fit(frame, "won ~ meals", weights=od.Sampling("pw", cluster="dnum"))
    assert clustered.coefficients()["df"][0] == 38
    for model, words in ((alone, "at most that many"), (clustered, "may be too small")):
        assert any(note.kind == "uneven_weights" and words in note.message for note in model.notes)


def test_the_whole_model_has_the_adjusted_wald_test():
    """With one term, it is R's test of that term, rescaled as Hotelling's is to leave the term's 13 df."""
    model = od.fit(table("nhanes"), "HI_CHOL ~ C(race)", weights=NHANES)
    whole = model.whole_model().row(0, named=True)
    assert whole["statistic"] == pytest.approx(model.effects()["statistic"][0] * 13 / 15)
    assert whole["denominator_df"] == 13


def test_one_slope_has_one_p_value():
    model = od.fit(table("nhanes"), "HI_CHOL ~ RIAGENDR", weights=NHANES)
    found = [model.whole_model()["p_value"][0], model.effects()["p_value"][0]]
    assert_allclose(found, model.coefficients()["p_value"][1])
