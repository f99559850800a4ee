import math

import numpy as np
import pytest
from decision.simulation import BAND, DRAWS, LIMITS, Population, coverage, failure_rates, ranking_coverage
from scipy.stats import binom

from oddsmith import scores
from oddsmith.api.scores import labelled_of
from oddsmith.base.errors import LimitError, RuleError
from oddsmith.base.records import replace


def allowed(trials, rate, risk):
    return np.flatnonzero(binom.cdf(np.arange(trials), trials, rate) <= risk)[-1]


@pytest.mark.parametrize("rows", [200, 1_500, 15_000])
@pytest.mark.parametrize("decimals", [1, 12])
def test_cuts_are_the_order_statistics(draw, rows, decimals):
    labels, logits = draw(rows, decimals=decimals)
    sample = scores(labels, logit=logits)
    events, others = np.sort(logits[labels == 1]), -np.sort(-logits[labels == 0])
    recall = sample.choose("recall >= 0.9", confidence=0.95)
    assert recall.threshold_logit == events[allowed(len(events), 0.1, 0.05)]
    fpr, chosen = sample.choose("fpr <= 0.1", confidence=0.95), others[allowed(len(others), 0.1, 0.05)]
    assert chosen < fpr.cut <= fpr.threshold_logit <= logits[logits > chosen].min()
    assert sample.counts(fpr.threshold) == sample.counts(fpr.printed) == fpr.counts
    assert float(recall.printed) <= recall.threshold
    band = sample.choose("recall >= 0.9, fpr <= 0.1", confidence=0.95)
    assert band.review_threshold_logit == events[allowed(len(events), 0.1, 0.025)]
    assert band.fp == np.sum(others > others[allowed(len(others), 0.1, 0.025)])


def test_unscored_events_are_the_lowest_of_all(draw):
    labels, logits = draw(1_000)
    logits[np.flatnonzero(labels)[:10]] = np.nan
    events = np.sort(np.nan_to_num(logits[labels == 1], nan=-99))
    sample = scores(labels, logit=logits)
    assert (
        sample.choose("recall >= 0.9", confidence=0.95).threshold_logit
        == events[allowed(len(events), 0.1, 0.05)]
    )
    with pytest.raises(RuleError, match='missing="indicator"'):
        sample.choose("recall >= 0.97", confidence=0.95)


@pytest.mark.parametrize(
    ("rule", "needed"), [("recall >= 0.95", 59), ("recall >= 0.99", 299), ("fpr <= 0.05", 59)]
)
def test_too_few_rows_says_how_many(rule, needed):
    def choose(count):
        return scores([0, 1] * count, score=range(2 * count)).choose(rule, confidence=0.95)

    with pytest.raises(RuleError, match=f"at least {needed} .*have {needed - 1}"):
        choose(needed - 1)
    assert min(choose(needed).fn, choose(needed).fp) == 0


def test_the_promise_gives_its_assumption_and_cost(draw):
    labels, logits = draw(900)

    def promise(rule, **options):
        return scores(labels, logit=logits, **options).choose(rule, confidence=0.95)

    choice = promise("recall >= 0.9")
    assert choice.guarantee.startswith("With 95% confidence, at least 90% of events are caught")
    assert f"{choice.fp} false alarms" in choice.guarantee
    assert "independent draws" in str(choice)
    assert f"{promise('fpr <= 0.1').fn} misses" in promise("fpr <= 0.1").guarantee
    assert "no drift" in promise("recall >= 0.9", time=np.arange(900)).guarantee
    assert "subject" in promise("recall >= 0.9", by=np.arange(900) // 2).guarantee


def test_rows_that_cannot_promise_are_refused(draw):
    labels, logits = draw(900)
    sample = labelled_of(scores(labels, logit=logits))
    for refused, message in (
        (replace(sample, fitted=True), "was fitted to.*split="),
        (replace(sample, out_of_fold=True), "out-of-fold.*split="),
        (replace(sample, weights=np.full(900, 1.5)), "fractional"),
        (replace(sample, subjects=np.arange(900) % 20), "29 events from different subjects.*have 20"),
    ):
        with pytest.raises(RuleError, match=message):
            refused.choose("recall >= 0.9", confidence=0.95)
    with pytest.raises(RuleError, match="No sample can promise"):
        sample.choose("recall >= 1", confidence=0.95)
    with pytest.raises(RuleError, match="No threshold can promise a precision"):
        sample.choose("precision >= 0.98", confidence=0.95)
    with pytest.raises(RuleError, match="can't take a prevalence"):
        sample.choose("precision >= 0.5", confidence=0.95, prevalence=0.1)
    with pytest.raises(LimitError, match="at most 20"):
        sample.choose("precision >= 0.5", confidence=0.95, among=np.linspace(0.1, 0.9, 21))


def test_a_promise_among_given_thresholds(draw):
    labels, logits = draw(2_000)
    sample, among = scores(labels, logit=logits), np.arange(1, 10) / 10
    free = [sample.choose(rule, confidence=0.95).threshold for rule in ("recall >= 0.8", "fpr <= 0.2")]
    assert (
        sample.choose("recall >= 0.8", confidence=0.95, among=among).threshold
        == among[among <= free[0]].max()
    )
    assert (
        sample.choose("fpr <= 0.2", confidence=0.95, among=among).threshold == among[among >= free[1]].min()
    )
    table = sample.at(among)
    passed = binom.sf(table["tp"] - 1, table["alarms"], 0.7) <= 0.05 / 9
    assert sample.choose("precision >= 0.7", confidence=0.95, among=among).threshold == among[passed].min()
    with pytest.raises(RuleError, match="None of the thresholds given can promise"):
        sample.choose("recall >= 0.8", confidence=0.95, among=[0.9])


def test_copies_of_a_subject_s_row_add_nothing(draw):
    labels, logits = draw(600)
    rows = np.random.default_rng(0).permutation(np.arange(600).repeat(4))
    once, copied = scores(labels, logit=logits), scores(labels[rows], logit=logits[rows], by=rows)
    for rule in LIMITS.values():
        assert copied.choose(rule, confidence=0.9).threshold == once.choose(rule, confidence=0.9).threshold


def test_precision_is_not_flattered_by_a_subject_s_many_non_events():
    # Each subject has one event and nine other rows, all scored alike, so precision is 10% at any threshold.
    subjects = np.arange(500).repeat(10)
    sample = scores(np.arange(5_000) % 10 == 0, score=subjects, by=subjects)
    with pytest.raises(RuleError, match="No threshold can promise"):
        sample.choose("precision >= 0.3", confidence=0.95)


POPULATIONS = [
    Population(60),
    Population(5_000),
    Population(60, step=0.5),
    Population(500, step=0.5),
    Population(100, rows_each=5),
    Population(500, unscorable=0.04),
]


@pytest.mark.parametrize(
    "population",
    [each if each == Population(60) else pytest.param(each, marks=pytest.mark.slow) for each in POPULATIONS],
    ids=str,
)
def test_guarantees_fail_no_more_often_than_stated(population):
    rules = [*LIMITS.values(), *([BAND] if population == Population(60) else [])]
    error = 3 * math.sqrt(0.05 * 0.95 / DRAWS)
    for (rule, _), (failed, refused) in failure_rates(population, rules).items():
        assert failed <= 0.05 + error
        assert refused < 0.5
        if population == Population(5_000) and "precision" not in rule:  # Here one rank is next to nothing.
            assert failed >= 0.05 - error


def test_the_plain_rule_fails_about_half_the_time():
    ((failed, _),) = failure_rates(Population(500), ["recall >= 0.9"], [None], draws=500).values()
    assert 0.4 < failed < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("population", [Population(500), Population(100, rows_each=5)], ids=str)
def test_closed_form_intervals_cover(population):
    for rate in coverage(population, ["recall", "fpr", "precision", "auc"], draws=1_000).values():
        assert 0.925 <= rate <= 0.975


@pytest.mark.slow
def test_bootstrap_intervals_cover():
    names = ["average_precision", "brier", "f1", "threshold"]
    for rate in coverage(Population(150), names, draws=250, resamples=120).values():
        assert 0.9 <= rate <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "auc", "prevalence"),
    [("normal", 0.92, 0.3), ("some events hidden", 0.92, 0.05), ("uniform", 0.6, 0.3)],
)
def test_the_figures_of_a_ranking_are_covered_with_few_events(shape, auc, prevalence):
    covered, widths = ranking_coverage(shape, auc, prevalence, draws=400)
    assert covered.min() >= 0.94
    assert widths.max() < 1.35


def test_a_huge_sample_still_finds_its_precise_cut():
    sample = scores([0, 1] * 3, score=[0, 0, 1, 1, 2, 2], weights=[9e9, 1e7, 1e9, 1e8, 1e7, 2e9])
    assert sample.choose("precision >= 0.9", confidence=0.95).tp == 2e9
