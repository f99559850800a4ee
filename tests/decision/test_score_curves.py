"""Partial AUC, the smooth calibration curve and the decision curve."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.special import expit, logit
from scipy.stats import norm
from support.reference import FOLDER

import oddsmith as od

R = json.loads((FOLDER / "score_curves.json").read_text())
WOMEN = pl.read_csv(FOLDER / "data/mroz.csv").with_columns(
    logit=(45 - pl.col("age")) / 10 + pl.col("lwg") - 1, subject=pl.int_range(pl.len()) % 400
)
BY_AGE = od.scores("lfp", score="age", direction="lower", event="yes", table=WOMEN)


@pytest.mark.parametrize("case", R["partial"])
def test_partial_auc_agrees_with_proc(case):
    found = BY_AGE.partial_auc(**{case["over"]: (case["from"], case["to"])}).row(0, named=True)
    assert {name: found[name] for name in case} == pytest.approx(case, abs=1e-10)


@pytest.mark.parametrize("whole", [{"fpr": 1}, {"recall": 0}])
@pytest.mark.parametrize("by", [None, "subject"])
def test_the_whole_range_gives_auc_and_its_variance(whole, by):
    scores = od.scores("lfp", logit="logit", event="yes", table=WOMEN, by=by)
    expected = scores.measures().select("auc", "auc_lower", "auc_upper").row(0)
    found = scores.partial_auc(**whole).select("area", "lower", "upper").row(0)
    assert found == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("over", ["fpr", "recall"])
def test_partial_auc_intervals_cover(over):
    truth, _ = quad(lambda rate: norm.cdf(1.2 + norm.ppf(rate)), 0, 0.2)
    random = np.random.default_rng(0)
    labels = np.arange(400) < 100
    limits = pl.concat(
        od.scores(labels, logit=random.normal(1.2 * labels)).partial_auc(
            **{over: 0.2 if over == "fpr" else 0.8}
        )
        for _ in range(500)
    )
    assert 0.93 <= ((limits["lower"] < truth) & (truth < limits["upper"])).mean() <= 0.98


@pytest.mark.parametrize("given", [{}, {"fpr": 0.1, "recall": 0.9}, {"fpr": 10}, {"recall": (0.9, 0.8)}])
def test_a_range_that_means_nothing_is_refused(given):
    with pytest.raises(od.DataError, match="range"):
        BY_AGE.partial_auc(**given)


@pytest.mark.parametrize(("case", "by"), [("plain", None), ("clustered", "subject")])
def test_the_calibration_curve_agrees_with_r(case, by):
    curve = od.scores("lfp", logit="logit", event="yes", table=WOMEN, by=by).calibration_curve(7)
    estimates = logit(curve["observed"].to_numpy())
    assert estimates == pytest.approx(R[case]["estimate"], abs=1e-6)
    errors = (logit(curve["upper"].to_numpy()) - estimates) / norm.ppf(0.975)
    assert errors == pytest.approx(R[case]["std_error"], rel=1e-5)


def test_the_calibration_curve_finds_a_bend_among_many_rows():
    random = np.random.default_rng(1)
    logits = random.normal(size=100_000)
    labels = random.random(len(logits)) < expit(2 * np.tanh(logits / 2))
    curve = (
        od.scores(labels, logit=logits).calibration_curve().filter(pl.col("predicted").is_between(0.1, 0.9))
    )
    truth = expit(2 * np.tanh(logit(curve["predicted"].to_numpy()) / 2))
    assert curve["observed"].to_numpy() == pytest.approx(truth, abs=0.015)


def test_the_decision_curve_draws_the_net_benefit():
    scores = od.scores("lfp", logit="logit", event="yes", table=WOMEN)
    (drawn,) = scores.chart.decision_curve().to_dict()["datasets"].values()
    lines = pl.DataFrame(drawn)
    threshold, benefit = lines.filter(policy="Model").select("threshold", "benefit").row(20)
    alarms = WOMEN.filter(pl.col("logit") >= logit(threshold))["lfp"] == "yes"
    expected = (alarms.sum() - (~alarms).sum() * threshold / (1 - threshold)) / len(WOMEN)
    assert benefit == pytest.approx(expected, abs=1e-4)
