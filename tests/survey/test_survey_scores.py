"""Scores with sampling weights: what the weights mean, and design-based intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import special, stats
from support.surveys import NHANES, VALUES, table, table_and_design

import oddsmith as od
from oddsmith.decision import bins

CASES = VALUES["measures"]
LINEARISED = [name for name, case in CASES.items() if "recall" in case]


def scores_of(case):
    frame, design = table_and_design(case)
    return od.scores(case["label"], score=case["score"], weights=design, table=frame, event=1)


def drawn(seed, rows=400, spread=1.0):
    generator = np.random.default_rng(seed)
    labels = generator.random(rows) < 0.3
    return labels, generator.normal(size=rows) + labels, generator.lognormal(0, spread, rows)


def wilson(rate, error, df):
    """The shares within t of their own errors of the rate, at the effective number of trials."""
    reach = stats.t.ppf(0.975, df) ** 2 * error**2 / (rate * (1 - rate))
    return np.sort(np.roots([1 + reach, -2 * rate - reach, rate**2]))


@pytest.mark.parametrize("name", CASES)
def test_auc_has_the_designs_error(name):
    case = CASES[name]
    found = scores_of(case).measures(method="delong").row(0, named=True)
    assert found["auc"] == pytest.approx(case["auc"], rel=1e-9)
    margin = stats.t.ppf(0.975, case["df"]) * case["auc_std_error"]
    assert found["auc_upper"] - found["auc"] == pytest.approx(margin, rel=1e-6)


@pytest.mark.parametrize(("name", "rate"), [(name, "accuracy") for name in CASES] + [("apiclus1", "recall")])
def test_rates_have_the_designs_error(name, rate):
    case = CASES[name]
    found = scores_of(case).at(case["cut"]).row(0, named=True)
    assert found[rate] == pytest.approx(case[rate], rel=1e-9)
    expected = wilson(case[rate], case[f"{rate}_std_error"], case["df"])
    assert_allclose([found[f"{rate}_lower"], found[f"{rate}_upper"]], expected, rtol=1e-6)


@pytest.mark.parametrize("name", LINEARISED)
def test_the_calibration_slope_agrees_with_svyglm(name):
    case = CASES[name]
    frame, design = table_and_design(case)
    labelled = frame[case["score"]][frame[case["label"]].notna()]
    frame["logit"] = (frame[case["score"]] - labelled.mean()) / labelled.std()
    scores = od.scores(case["label"], logit="logit", weights=design, table=frame, event=1)
    slope = scores.calibration_line().row(1, named=True)
    assert_allclose(
        [slope["estimate"], slope["std_error"]], [case["slope"], case["slope_std_error"]], rtol=1e-6
    )


def test_other_measures_come_from_the_replicates():
    case = CASES["brr"]
    found = scores_of(case).bootstrap("f1", threshold=case["cut"]).row(0, named=True)
    margin = stats.t.ppf(0.975, case["df"]) * case["f1_std_error"]
    assert_allclose([found["lower"], found["upper"]], [case["f1"] - margin, case["f1"] + margin], rtol=1e-6)
    assert found["method"] == "replicates"


@pytest.mark.parametrize("name", LINEARISED)
def test_resamples_spread_as_the_design_does(name):
    case = CASES[name]
    found = scores_of(case).bootstrap("accuracy", threshold=case["cut"], resamples=4000).row(0, named=True)
    width = 2 * stats.t.ppf(0.975, case["df"]) * case["accuracy_std_error"]
    assert found["upper"] - found["lower"] == pytest.approx(width, rel=0.12)


def test_a_group_is_a_domain():
    frame = table("nhanes")
    grouped = od.scores("HI_CHOL", score="age", weights=NHANES, table=frame).at(3, by="RIAGENDR")
    design = od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU", domain="RIAGENDR == 2")
    alone = od.scores("HI_CHOL", score="age", weights=design, table=frame).at(3)
    columns = ["recall", "recall_lower", "precision_upper", "fpr_lower"]
    assert_frame_equal(grouped[1:].select(columns), alone.select(columns))


def test_rescaling_changes_nothing():
    labels, logits, weights = drawn(0)
    first, second = (od.scores(labels, logit=logits, weights=weights * each) for each in (1, 12345.6))
    assert_frame_equal(first.intervals(0.5), second.intervals(0.5))
    assert_frame_equal(first.at(0.5), second.at(0.5))
    assert_frame_equal(first.calibration(), second.calibration())
    assert_frame_equal(first.calibration_line(), second.calibration_line())
    for rule in ("max f1", "alarms <= 100", "recall >= 0.8", "cost fn=5 fp=1"):
        assert first.choose(rule).threshold == second.choose(rule).threshold


def test_whole_weights_are_frequencies_unless_they_could_be_either():
    labels, logits, weights = drawn(1)
    small = np.ceil(weights)
    assert sum(od.scores(labels, logit=logits, weights=small).counts()) == small.sum()
    with pytest.raises(od.DataError, match=r"od\.Frequency.*od\.Sampling"):
        od.scores(labels, logit=logits, weights=1000 * small)
    assert (
        sum(od.scores(labels, logit=logits, weights=od.Frequency(1000 * small)).counts())
        == 1000 * small.sum()
    )
    assert sum(od.scores(labels, logit=logits, weights=od.Sampling(1000 * small)).counts()) == pytest.approx(
        400
    )


def test_a_guarantee_is_refused_with_the_reason():
    labels, logits, weights = drawn(2)
    for given in (weights, od.Sampling(np.ones(400))):
        with pytest.raises(od.RuleError, match="sampling weights"):
            od.scores(labels, logit=logits, weights=given).choose("recall >= 0.8", confidence=0.9)
        assert (
            "confidence" not in od.scores(labels, logit=logits, weights=given).choose("recall >= 0.8").reason
        )


def test_a_lonely_stratum_is_refused():
    with pytest.raises(od.DataError, match="Stratum 75 of SDMVSTRA has only one cluster"):
        od.scores("HI_CHOL", score="age", weights=NHANES, table=table("lonely"))


def test_a_paired_comparison_is_design_based():
    case = CASES["apiclus1"]
    frame, design = table_and_design(case)
    frame["flat"] = 0.0
    flat = od.scores("won", score="flat", weights=design, table=frame, event=1)
    test = scores_of(case).compare(flat).row(0, named=True)
    statistic = (case["auc"] - 0.5) / case["auc_std_error"]
    assert test["p_value"] == pytest.approx(2 * stats.t.sf(abs(statistic), case["df"]), rel=1e-6)


@pytest.mark.parametrize("name", ["nhanes", "brr"])
def test_a_models_scores_inherit_its_design(name):
    case = CASES[name]
    frame, design = table_and_design(case)
    model = od.fit(frame, "HI_CHOL ~ age", weights=design)
    margin = stats.t.ppf(0.975, case["df"]) * case["auc_std_error"]
    for scores in (model.scores(), model.scores(frame)):
        found = scores.measures(method="delong").row(0, named=True)
        assert found["auc_upper"] == pytest.approx(case["auc"] + margin, rel=1e-6)


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_intervals_cover(spread):
    truths = {"auc": special.ndtr(0.5**0.5), "recall": special.ndtr(0.5), "fpr": special.ndtr(-0.5)}
    covered = []
    for seed in range(300):
        labels, values, weights = drawn(seed, spread=spread)
        scores = od.scores(labels, score=values, weights=weights)
        found = scores.measures().row(0, named=True) | scores.at(0.5).row(0, named=True)
        covered.append(
            [found[f"{name}_lower"] <= truth <= found[f"{name}_upper"] for name, truth in truths.items()]
        )
    assert np.mean(covered, axis=0).min() >= 0.92


@pytest.mark.parametrize("name", ["nhanes", "brr"])
def test_pooled_rows_keep_their_weights_meaning(name, tmp_path, monkeypatch):
    case = CASES[name]
    frame, design = table_and_design(case)
    frame.to_parquet(path := tmp_path / "rows.parquet")
    held = scores_of(case).measures().row(0, named=True)
    monkeypatch.setattr(bins, "MOST_SCORES", 100)
    scores = od.scores("HI_CHOL", score="age", weights=design, table=path, stream=True)
    pooled = scores.measures().row(0, named=True)
    assert_allclose([pooled["n"], pooled["auc"]], [held["n"], held["auc"]])
    if name == "brr":
        assert pooled["auc_lower"] is None
        assert "no_intervals" in [note.kind for note in scores.notes]
        assert scores.intervals(3)["lower"].is_null().all()
    else:
        assert pooled["auc"] - pooled["auc_lower"] == pytest.approx(held["auc"] - held["auc_lower"], rel=0.5)


def test_a_guarantee_names_its_groups():
    generator = np.random.default_rng(0)

    def visits(first):
        sites = np.arange(1500) % 30
        frame = pd.DataFrame(
            {"x": generator.normal(size=1500), "site": [f"s{first + each}" for each in sites]}
        )
        frame["y"] = generator.logistic(size=1500) < frame["x"] + np.sin(first + sites)
        return frame

    model = od.fit(visits(0), "y ~ x + (1 | site)")
    for first, words in (
        (0, "the known groups of site"),
        (100, "new groups of site"),
        (15, "mix of new and known"),
    ):
        assert words in model.decide("recall >= 0.8", confidence=0.9, data=visits(first)).choice.guarantee


def test_a_split_by_time_leaves_the_clusters_in_the_intervals():
    frame = table("nhanes").assign(day=lambda rows: np.random.default_rng(0).permutation(len(rows)))
    model = od.fit(frame, "HI_CHOL ~ age", weights=NHANES, split=od.Split((0.5, 0, 0.5), time="day"))
    in_test = np.isin(np.arange(len(frame)), model.scores("test").decisions(0.5)["row"])
    design = od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU", domain=in_test)
    expected = od.scores("HI_CHOL", score="age", weights=design, table=frame).measures()
    assert_allclose(model.scores("test").measures()["auc_lower"], expected["auc_lower"])
