"""Every threshold that a user sees or gives is one of the probabilities that `predict` reports."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of
from oddsmith.decision.calibration import fit_recalibration

ROOT = Path(__file__).parents[2]
CREDIT = ROOT / "examples/credit.csv"
METHODS = ["logistic", "isotonic"]
RULES = ["recall >= 0.9", "max f1", "min fp", "0.3", "recall >= 0.95, fpr <= 0.05", "0.6, review 0.2"]


@pytest.fixture(scope="module")
def model():
    formula = "Status ~ Seniority + Income + Records + Amount"
    return od.fit(CREDIT, formula, event="bad", missing="indicator", split=(60, 20, 20))


def assert_one_scale(model, rows=CREDIT, event="bad"):
    found, choice = model.predict(rows).drop_nulls("probability"), fitted_of(model).policy.threshold
    assert (found["probability"] >= choice.threshold).equals(found["decision"] == event)
    assert float(choice.printed) == pytest.approx(choice.threshold, rel=2e-3)
    if choice.review_threshold is not None:
        seen = found["decision"].is_in([event, "review"])
        assert (found["probability"] >= choice.review_threshold).equals(seen)
    return found["decision"]


@pytest.mark.parametrize("method", METHODS)
def test_a_threshold_is_one_of_predicts_probabilities(method, model, tmp_path):
    mended = model.recalibrate(method)
    assert assert_one_scale(mended).equals(model.predict(CREDIT)["decision"])
    mended.save(tmp_path / "model.json")
    for rule in RULES:
        plain, after = model.decide(rule), mended.decide(rule)
        before = plain.recalibrate(method)
        assert assert_one_scale(before).equals(plain.predict(CREDIT)["decision"])
        decisions = assert_one_scale(after)
        if rule[0].isdigit():
            assert after.choice.threshold == float(rule[:3])
            assert assert_one_scale(od.load(tmp_path / "model.json").decide(rule)).equals(decisions)
        else:
            assert decisions.equals(plain.predict(CREDIT)["decision"])
            assert before.choice.printed == after.choice.printed in before.choice.reason
            assert before.choice.same_range == after.choice.same_range
            assert mended.decide(after.choice.printed).choice.counts == after.choice.counts
        for each in (before, after):
            each.save(tmp_path / "decided.json")
            assert od.load(tmp_path / "decided.json").choice == each.choice


def test_a_reason_names_its_rivals_on_the_new_scale(model):
    options = {"rule": "min fn", "among": [0.001, 0.002, 0.5]}
    choice = model.decide(**options).recalibrate().choice
    line = model.recalibrate().recalibration
    expected = expit(line.intercept + line.slope * logit([0.5, 0.002, 0.001]))
    assert choice.among == pytest.approx(expected)
    named = [float(text) for text in re.findall(r"0\.00\d+", choice.reason)]
    assert named == pytest.approx(expected[1:], rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", ["logit", "probability"])
def test_tables_and_typed_numbers_of_recalibrated_scores(method, scale, draw):
    labels, logits = draw(600)
    bold = 2 * logits + 1
    mended = od.scores(labels, **{scale: bold if scale == "logit" else expit(bold)}).recalibrate(method)
    probabilities = mended.probability
    for threshold in (0, 1e-9, 0.1, 0.3, 0.5, 1, *probabilities[:40]):
        assert mended.counts(threshold).alarms == np.count_nonzero(probabilities >= threshold)
    table = mended.sweep()
    assert table["threshold"][1:].to_list() == sorted(probabilities, reverse=True)
    rows = mended.decisions(mended.choose("max f1"))
    assert (rows["probability"] >= rows["threshold"]).equals(rows["decision"].cast(pl.Boolean))


def test_the_tilt_leaves_an_isotonic_fit_as_good_as_it_was(draw):
    labels, logits = draw(2_000)
    given = od.scores(labels, logit=logits)
    plain = fit_recalibration(labelled_of(given), "isotonic").log_odds(logits)
    assert np.abs(logit(given.recalibrate("isotonic").probability) - plain).max() == pytest.approx(0.001)


@pytest.mark.parametrize("method", METHODS)
def test_a_file_of_0_2_1_is_shown_on_its_own_probabilities(method):
    folder = ROOT / "tests/model/saved/version_1"
    loaded = od.load(folder / f"{method}.json")
    found, choice = loaded.predict(folder / "rows.csv"), loaded.choice
    flagged, cleared = (found.filter(decision=label)["probability"] for label in ("yes", "no"))
    assert choice.threshold == pytest.approx(loaded.recalibration.probabilities(choice.threshold_logit))
    assert cleared.max() <= choice.threshold <= flagged.min()
    assert float(choice.printed) == pytest.approx(choice.threshold, abs=1e-4)
    assert choice.reason.startswith(f"{choice.printed} has the highest F1")
    assert_one_scale(loaded.decide(0.4), folder / "rows.csv", "yes")


def test_a_given_review_band(draw):
    labels, logits = draw(500)
    found = od.scores(labels, logit=logits)
    choice = found.choose("60%, review logit -1")
    reviewed = (logits >= -1) & (expit(logits) < 0.6)
    assert (choice.review_events, choice.review_others) == (
        labels[reviewed].sum(),
        (1 - labels[reviewed]).sum(),
    )
    assert found.decisions("60%, review logit -1")["review"].to_list() == reviewed.tolist()
    assert found.choose("0.6, review 0.6").review_cut is None
    with pytest.raises(od.RuleError, match="swap the two"):
        found.choose("0.2, review 0.6")
