import json
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from oddsmith import scores
from oddsmith.api.scores import labelled_of
from oddsmith.base.errors import DataError, FitError
from oddsmith.decision.calibration import fit_recalibration
from oddsmith.decision.recalibration import Recalibration

HERE = Path(__file__).parent
FROM_R = json.loads((HERE / "proc.json").read_text())
CREDIT = pl.read_csv(HERE / "credit_logits.csv")


def credit(column, part="all"):
    return scores("bad", logit=column, table=CREDIT.head(FROM_R[part]["rows"]))


def auc_interval(sample, level=0.95):
    return sample.measures(level=level, method="delong").select("auc_lower", "auc", "auc_upper").row(0)


def width(table):
    return (table["upper"] - table["lower"]).to_numpy()


def test_credit_s_auc():
    assert auc_interval(credit("full")) == pytest.approx((0.825089, 0.838882, 0.852675), abs=5e-7)


@pytest.mark.parametrize("part", FROM_R)
def test_auc_intervals_and_paired_tests_match_r(part):
    expected, full, small = FROM_R[part], credit("full", part), credit("small", part)
    assert auc_interval(full) == pytest.approx(expected["full"], rel=1e-10)
    assert auc_interval(small) == pytest.approx(expected["small"], rel=1e-10)
    assert auc_interval(full, 0.8) == pytest.approx(expected["full_at_80"], rel=1e-10)
    delong, mcnemar = full.compare(small).rows(named=True)[:2]
    assert delong["statistic"] == pytest.approx(expected["paired"]["statistic"], rel=1e-10)
    assert delong["p_value"] == pytest.approx(expected["paired"]["p_value"], rel=1e-8, abs=0)
    assert [delong["lower"], delong["upper"]] == pytest.approx(expected["paired"]["interval"], rel=1e-10)
    assert mcnemar["statistic"] ** 2 == pytest.approx(expected["mcnemar"]["chi_squared"])
    assert mcnemar["p_value"] == pytest.approx(expected["mcnemar"]["p_value"], rel=1e-8, abs=0)


@pytest.mark.parametrize("part", FROM_R)
def test_the_calibration_line_matches_r(part):
    expected = FROM_R[part]["calibration"]
    found = credit("full", part).calibration_line().select("estimate", "std_error").to_numpy()
    np.testing.assert_allclose(found, [expected["intercept"], *expected["line"][::-1]], atol=1e-6)


def test_an_auc_without_variance_still_has_an_interval():
    """If a share q of events outscore all other rows and the rest none, AUC is q: the limit is binomial."""
    labels, least = np.arange(66) < 22, stats.binomtest(22, 22).proportion_ci().low
    assert auc_interval(scores(labels, score=-np.arange(66))) == pytest.approx((least, 1, 1))
    assert auc_interval(scores(labels, score=np.arange(66))) == pytest.approx((0, 0, 1 - least))
    assert auc_interval(scores(labels, score=np.ones(66))) == pytest.approx((least / 2, 0.5, 1 - least / 2))
    paired = scores(labels, score=-np.arange(66), by=np.arange(66) // 2)
    assert auc_interval(paired) == pytest.approx((stats.binomtest(11, 11).proportion_ci().low, 1, 1))
    table = scores(labels, logit=21.5 - np.arange(66)).intervals(0.5)
    assert (table["upper"] > table["lower"]).all()


def test_a_comparison_needs_the_same_rows(five):
    same = five.compare(five)
    assert (same["difference"].to_list(), same["p_value"].to_list()) == ([0] * 4, [1] * 4)
    assert five.compare(scores([0, 0, 1, 1, 1], score=[1, 2, np.nan, 3, 4]))["n"].to_list() == [4]
    assert five.compare(five, thresholds=(0.3, 0.7)).select("a", "b").row(2) == (1, 1 / 3)
    with pytest.raises(DataError, match="events differ, first at row 1"):
        five.compare(scores([0, 1, 0, 1, 1], logit=labelled_of(five).values))
    with pytest.raises(DataError, match="5 rows and the other 2"):
        five.compare(scores([0, 1], logit=[0, 1]))


@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("weighting", ["none", "whole", "fractional"])
def test_curves_and_measures_match_scikit_learn(draw, decimals, weighting):
    labels, logits = draw(700, decimals=decimals)
    generator, probabilities = np.random.default_rng(1), expit(logits)
    weights = {"none": None, "whole": generator.integers(0, 5, 700), "fractional": generator.random(700)}[
        weighting
    ]
    sample, weighted = (
        scores(labels, probability=probabilities, weights=weights),
        {"sample_weight": weights},
    )

    fpr, tpr, thresholds = metrics.roc_curve(labels, probabilities, drop_intermediate=False, **weighted)
    np.testing.assert_allclose(sample.roc().select("fpr", "recall"), np.column_stack([fpr, tpr]), atol=1e-12)
    np.testing.assert_array_equal(sample.roc()["threshold"][1:], thresholds[1:])
    precision, recall, _ = metrics.precision_recall_curve(labels, probabilities, **weighted)
    curve = sample.precision_recall().select("precision", "recall")
    np.testing.assert_allclose(curve, np.column_stack([precision, recall])[-2::-1], atol=1e-12)

    alarms = probabilities >= 0.4
    expected = {
        "auc": metrics.roc_auc_score(labels, probabilities, **weighted),
        "average_precision": metrics.average_precision_score(labels, probabilities, **weighted),
        "ks": np.abs(tpr - fpr).max(),
        "brier": metrics.brier_score_loss(labels, probabilities, **weighted),
        "log_loss": metrics.log_loss(labels, probabilities, **weighted),
        "entropy_r2": metrics.d2_log_loss_score(labels, probabilities, **weighted),
        "mean_abs_deviation": metrics.mean_absolute_error(labels, probabilities, **weighted),
        "f1": metrics.f1_score(labels, alarms, **weighted),
        "mcc": metrics.matthews_corrcoef(labels, alarms, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, alarms, **weighted),
        "youden": metrics.balanced_accuracy_score(labels, alarms, adjusted=True, **weighted),
    }
    row = sample.measures().row(0, named=True) | sample.at(0.4).row(0, named=True)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.95])
def test_rates_have_wilson_intervals(draw, threshold):
    labels, logits = draw(300)
    row = scores(labels, logit=logits).at(threshold, level=0.9).row(0, named=True)
    tp, fp, fn, tn = (row[name] for name in ("tp", "fp", "fn", "tn"))
    for name, hits, rest in (
        ("recall", tp, fn),
        ("fpr", fp, tn),
        ("precision", tp, fp),
        ("accuracy", tp + tn, fp + fn),
    ):
        expected = stats.binomtest(hits, hits + rest).proportion_ci(0.9, method="wilson")
        assert (row[f"{name}_lower"], row[f"{name}_upper"]) == pytest.approx(tuple(expected), abs=1e-12)


def test_intervals_at_another_prevalence_cover():
    generator, covered = np.random.default_rng(0), np.zeros(2)
    truths = {"precision": 0.02 * 0.8 / (0.02 * 0.8 + 0.98 * 0.05), "alarm_rate": 0.02 * 0.8 + 0.98 * 0.05}
    for tp, fp in generator.binomial([100, 400], [0.8, 0.05], (600, 2)):
        sample = scores([1, 0, 1, 0], score=[1, 1, 0, 0], weights=[tp, fp, 100 - tp, 400 - fp])
        row = sample.at(1, prevalence=0.02).row(0, named=True)
        covered += [row[f"{name}_lower"] <= truth <= row[f"{name}_upper"] for name, truth in truths.items()]
    assert covered / 600 == pytest.approx(0.95, abs=0.025)


def test_copies_within_a_subject_narrow_no_interval(draw):
    labels, logits = draw(500)
    rival, rows = logits + np.random.default_rng(5).normal(size=500), np.arange(500).repeat(6)
    once = scores(labels, logit=logits)
    copied = scores(labels[rows], logit=logits[rows], by=rows)
    np.testing.assert_allclose(width(copied.intervals(0.4)), width(once.intervals(0.4)), rtol=0.15)
    np.testing.assert_allclose(width(copied.calibration(5)), width(once.calibration(5)), rtol=0.02)
    np.testing.assert_allclose(width(copied.calibration_line()), width(once.calibration_line()), rtol=0.1)
    tests = (
        copied.compare(scores(labels[rows], logit=rival[rows])),
        once.compare(scores(labels, logit=rival)),
    )
    np.testing.assert_allclose(tests[0]["statistic"], tests[1]["statistic"], rtol=0.01)


def test_resamples_keep_a_moment_s_rows_together(draw):
    labels, logits = draw(150)
    rows = np.arange(150).repeat(9)
    in_time = scores(labels[rows], logit=logits[rows], time=rows).bootstrap("brier")
    assert width(in_time) == pytest.approx(width(scores(labels, logit=logits).bootstrap("brier")), rel=0.2)


@pytest.mark.slow
def test_the_bootstrap_agrees_with_resampling_rows(draw):
    labels, logits = draw(400, decimals=1)
    amounts = np.random.default_rng(2).exponential(10, 400)
    sample = scores(labels, logit=logits, table={"amount": amounts})
    choice = sample.choose("cost fn=amount fp=2")
    costs = np.where(labels, amounts * (logits < choice.cut), 2 * (logits >= choice.cut))
    draws = np.random.default_rng(3).integers(0, 400, (3_000, 400))
    expected = {
        "average_precision": [metrics.average_precision_score(labels[rows], logits[rows]) for rows in draws],
        "brier": ((expit(logits) - labels) ** 2)[draws].mean(axis=1),
        "cost": costs[draws].sum(axis=1),
    }
    for name, values in expected.items():
        threshold = choice if name == "cost" else None
        table = sample.bootstrap(name, threshold=threshold, resamples=4_000, method="percentile")
        ends = table.select("lower", "upper").row(0)
        assert ends == pytest.approx(np.quantile(values, [0.025, 0.975]), abs=0.3 * np.std(values))


def test_pooling_keeps_the_intervals(draw):
    labels, logits = draw(12_000)
    sample = scores(labels, logit=logits)
    names, choice = ["auc", "average_precision", "log_loss", "threshold"], sample.choose("recall >= 0.9")
    exact, pooled = (sample.bootstrap(names, threshold=choice, most=most) for most in (None, 500))
    for end in ("lower", "upper"):
        assert np.all(np.abs(exact[end] - pooled[end]).to_numpy() < 0.12 * width(exact))


def test_the_bootstrap_follows_its_seed_and_not_the_threads(draw, monkeypatch):
    labels, logits = draw(2_000)
    sample = scores(labels, logit=logits)
    first = sample.bootstrap(resamples=100)
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    assert_frame_equal(sample.bootstrap(resamples=100), first, check_exact=True)
    assert not sample.bootstrap(resamples=100, seed=1).equals(first)


def test_a_rule_runs_again_only_on_its_own_rows(draw):
    own, other = (scores(labels, logit=logits) for labels, logits in (draw(500), draw(500, seed=1)))
    choice = own.choose("cost fn=3 fp=1", among=[0.1, 0.2, 0.3, 0.6])
    _, estimate, lower, upper, _ = own.intervals(choice, resamples=100).row(-1)
    assert lower <= estimate == choice.threshold <= upper
    assert {lower, upper} <= {0.1, 0.2, 0.3}
    assert other.intervals(choice, resamples=100)["measure"][-1] == "cost"


def test_calibration_bins_and_net_benefit(draw):
    from sklearn.calibration import calibration_curve

    labels, logits = draw(1_000)
    sample, probabilities = scores(labels, logit=logits), expit(logits)
    for strategy in ("quantile", "uniform"):
        table = sample.calibration(5, equal_width=strategy == "uniform")
        expected = calibration_curve(labels, probabilities, n_bins=5, strategy=strategy)
        np.testing.assert_allclose(table.select("observed", "predicted"), np.column_stack(expected))
    gains = np.where(labels, 1, -0.25)
    expected = (0.2, np.mean(gains * (probabilities >= 0.2)), gains.mean(), 0)
    assert sample.net_benefit(0.2).row(0) == pytest.approx(expected)
    top = labels[np.argsort(-logits)].cumsum()[99::100]
    np.testing.assert_allclose(sample.lift()["gain"], top / labels.sum())


@pytest.mark.parametrize("method", ["logistic", "isotonic"])
def test_recalibration_mends_probabilities_and_keeps_decisions(draw, method):
    labels, logits = draw(4_000, decimals=2)
    bold = scores(labels, logit=3 * logits + 1)
    mended = bold.recalibrate(method)
    assert np.abs(mended.probability - expit(logits)).mean() < 0.025
    assert mended.measures()["log_loss"][0] < 0.8 * bold.measures()["log_loss"][0]
    assert_frame_equal(mended.sweep().drop("threshold"), bold.sweep().drop("threshold"))
    choice = bold.choose(0.3)
    assert mended.decisions(choice)["decision"].equals(bold.decisions(choice)["decision"])
    stored = msgspec.json.decode(msgspec.json.encode(mended.recalibration), type=Recalibration)
    np.testing.assert_allclose(stored.probabilities(labelled_of(bold).values), mended.probability)
    assert np.isnan(stored.probabilities(np.array([np.nan]))).all()


def test_isotonic_matches_scikit_learn(draw):
    labels, logits = draw(800, decimals=1)
    grid, least = np.linspace(-8, 8, 300), 0.5 / 801
    expected = IsotonicRegression(y_min=least, y_max=1 - least, out_of_bounds="clip").fit(logits, labels)
    found = fit_recalibration(labelled_of(scores(labels, logit=logits)), "isotonic")
    np.testing.assert_allclose(found.probabilities(grid), expected.predict(grid), atol=1e-12)


def test_probabilities_of_zero_and_one(draw):
    labels, logits = draw(500)
    plain = scores(labels, probability=expit(logits))
    right = scores([*labels, 0, 1], probability=[*expit(logits), 0, 1])
    assert_frame_equal(right.calibration_line(), plain.calibration_line())
    assert right.recalibrate().recalibration.slope == pytest.approx(plain.recalibrate().recalibration.slope)
    wrong = scores([*labels, 1], probability=[*expit(logits), 0])
    assert wrong.measures()["log_loss"][0] == np.inf
    assert np.isfinite(wrong.recalibrate("isotonic").measures()["log_loss"][0])
    with pytest.raises(FitError, match="isotonic"):
        wrong.recalibrate()


def test_recalibration_refuses_what_it_cannot_learn(five, draw):
    labels, logits = draw(300)
    with pytest.raises(FitError, match="don't overlap"):
        five.recalibrate()
    with pytest.raises(FitError, match="rank backwards"):
        scores(labels, logit=-logits).recalibrate()
