from fractions import Fraction

import msgspec
import numpy as np
import pytest

from oddsmith import scores
from oddsmith.base.errors import DataError, RuleError
from oddsmith.decision.rules.choice import ALARM, NO_ALARM, REVIEW, UNSCORED, Choice, verdicts
from oddsmith.decision.rules.given import fixed_choice
from oddsmith.decision.scores import LabelledScores


def test_fewest_misses_explains_its_tie(five):
    choice = five.choose("min fn", among=[0.3, 0.5, 0.7])
    assert (choice.threshold, choice.tp, choice.fp, choice.fn, choice.tn) == (0.5, 3, 0, 0, 2)
    assert "0.3 ties on misses and has one more false alarm" in choice.reason
    assert "promises nothing" in choice.reason
    assert "promises nothing" in five.choose("min fp").reason
    assert choice.same_range_logit == (-0.5, 0)
    assert "Any threshold from 0.3776 up to 0.5 decides these rows alike" in str(choice)


def signed_square_mcc(tp, fp, fn, tn):
    top, bottom = tp * tn - fp * fn, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return top * abs(top) / bottom if bottom else None


# What each rule minimises, in order; None rules a candidate out.
ORDERS = {
    "min fn": lambda tp, fp, fn, tn: (fn, fp),
    "min fp": lambda tp, fp, fn, tn: (fp, fn),
    "max f1": lambda tp, fp, fn, tn: (-2 * tp / (2 * tp + fp + fn), fn, fp),
    "max youden": lambda tp, fp, fn, tn: (fp / (fp + tn) - tp / (tp + fn), fn, fp),
    "max accuracy": lambda tp, fp, fn, tn: (fp + fn, fn, fp),
    "max balanced_accuracy": lambda tp, fp, fn, tn: (-tp / (tp + fn) - tn / (fp + tn), fn, fp),
    "max mcc": lambda *c: None if signed_square_mcc(*c) is None else (-signed_square_mcc(*c), c[2], c[1]),
    "recall >= 0.7": lambda tp, fp, fn, tn: (fp, fn) if 10 * tp >= 7 * (tp + fn) else None,
    "fpr <= 0.3": lambda tp, fp, fn, tn: (fn, fp) if 10 * fp <= 3 * (fp + tn) else None,
    "specificity >= 70%": lambda tp, fp, fn, tn: (fn, fp) if 10 * fp <= 3 * (fp + tn) else None,
    "precision >= 0.6": lambda tp, fp, fn, tn: (fn, fp) if tp + fp and 5 * tp >= 3 * (tp + fp) else None,
    "alarms <= 6": lambda tp, fp, fn, tn: (fn, fp) if tp + fp <= 6 else None,
    "alarms <= 25%": lambda tp, fp, fn, tn: (fn, fp) if 3 * (tp + fp) <= fn + tn else None,
    "cost fn=0.3 fp=0.1": lambda tp, fp, fn, tn: (3 * fn + fp, fn, fp),
    "gain tp=0.7, fp=-0.2, tn=0.1": lambda tp, fp, fn, tn: (2 * fp - 7 * tp - tn, fn, fp),
}


@pytest.mark.parametrize("rule", ORDERS)
def test_each_rule_agrees_with_a_search_in_fractions(rule):
    generator = np.random.default_rng(0)
    for _ in range(40):
        labels = np.arange(20) % 2 == 0
        values = generator.integers(0, 7, 20) + labels * generator.integers(0, 3, 20)
        candidates = [
            tuple(
                Fraction(int(np.sum(cell))) for cell in (labels & a, ~labels & a, labels & ~a, ~labels & ~a)
            )
            for a in (values >= cut for cut in range(11))
        ]
        eligible = [counts for counts in candidates if ORDERS[rule](*counts) is not None]
        sample = scores(labels, score=values)
        if not eligible:
            with pytest.raises(RuleError, match="the best is"):
                sample.choose(rule)
            continue
        best = min(eligible, key=lambda counts: ORDERS[rule](*counts))
        choice = sample.choose(rule)
        assert choice.counts == sample.counts(choice.threshold) == best
        if rule != "alarms <= 6":  # Rounding in fractional weights must not break a tie.
            tenths = scores(labels, score=values, weights=np.full(20, 0.1)).choose(rule)
            assert tenths.threshold == choice.threshold


def test_costs_too_close_for_floats_are_told_apart():
    sample = scores([1, 0, 1, 0], score=[4, 3, 2, 1])
    assert sample.choose("cost fn=1 fp=1.00000000000001").threshold == 4
    assert sample.choose("cost fn=1 fp=1").threshold == 2


def test_amounts_for_each_row(draw):
    labels, logits = draw(200, decimals=1)
    amounts = np.random.default_rng(1).exponential(20, 200)
    sample = scores(labels, logit=logits, table={"loan size": amounts})
    table = sample.costs(fn=amounts / 2, fp=3)
    expected = [
        (amounts / 2)[(labels == 1) & (logits < cut)].sum() + 3 * np.sum((labels == 0) & (logits >= cut))
        for cut in table["threshold_logit"]
    ]
    assert table["cost"].to_list() == pytest.approx(expected)
    choice = sample.choose("cost fn=0.5*`loan size` fp=3")
    assert choice.cost == pytest.approx(min(expected))
    assert sample.costs(choice.rule, at=choice)["cost"][0] == pytest.approx(min(expected))
    amounts = np.where(np.arange(200) == labels.argmax(), np.nan, amounts)
    with pytest.raises(DataError, match="no amount in 1 row"):
        sample.costs(fn=amounts)


@pytest.mark.parametrize(
    "rule", ["cost fn=9 fp=1", "precision >= 0.3", "max f1", "max accuracy", "alarms <= 10%"]
)
def test_prevalence_equals_reweighting(draw, rule):
    labels, logits = draw(600)
    weights = np.where(labels, 0.05 / labels.mean(), 0.95 / (1 - labels.mean()))
    sample, field = scores(labels, logit=logits), scores(labels, logit=logits, weights=weights)
    choice, expected = sample.choose(rule, prevalence=0.05), field.choose(rule)
    assert choice.threshold == expected.threshold
    assert choice.cost == pytest.approx(expected.cost)
    names = ["precision", "recall", "alarms", "alarm_rate", "accuracy"]
    assert sample.at(0.4, prevalence=0.05).select(names).row(0) == pytest.approx(
        field.at(0.4).select(names).row(0)
    )


def test_unscored_events_count_against_recall():
    sample = scores([1] * 10 + [0] * 10, score=[np.nan, *range(1, 10), *np.arange(10) - 0.5])
    assert sample.choose("recall >= 0.8").counts[::2] == (8, 1)
    with pytest.raises(RuleError, match=r'1 of 10 events.*missing="indicator"'):
        sample.choose("recall >= 0.95")


def test_a_review_band(draw):
    labels, logits = draw(1_000)
    sample = scores(labels, logit=logits)
    band = sample.choose("recall >= 0.95, fpr <= 0.05")
    assert band.threshold == sample.choose("fpr <= 0.05").threshold
    assert band.review_threshold == sample.choose("recall >= 0.95").threshold
    codes = verdicts(logits, band)
    assert np.sum((codes == REVIEW) & (labels == 1)) == band.review_events
    assert np.sum((codes == REVIEW) & (labels == 0)) == band.review_others
    assert np.sum(codes == ALARM) == band.tp + band.fp
    assert sample.decisions(band)["review"].to_list() == list(codes == REVIEW)
    assert verdicts(np.array([np.nan, -50]), band).tolist() == [UNSCORED, NO_ALARM]
    easy = sample.choose("recall >= 0.5 and fpr <= 0.5")
    assert easy.review_cut is None
    assert easy.recall >= 0.5 >= easy.fpr


def test_the_cut_sits_just_below_the_threshold():
    labels = np.array([False, True, True])
    assert LabelledScores(labels, np.array([0.0, 1, 2])).choose("min fn").cut == 1 - 1e-9
    assert LabelledScores(labels, np.array([1 - 2**-32, 1, 2])).choose("min fn").cut == 1 - 2**-33
    assert LabelledScores(labels, np.array([np.nextafter(1, 0), 1, 2])).choose("min fn").cut == 1


def test_a_threshold_without_scores():
    choice = fixed_choice("0.31")
    assert (choice.threshold, choice.tp, choice.recall) == (0.31, None, None)
    assert choice.cut == pytest.approx(np.log(0.31 / 0.69) - 1e-9, abs=1e-14)
    assert fixed_choice().cut == -1e-9
    with pytest.raises(RuleError, match="needs labelled rows"):
        fixed_choice("max f1")


def test_a_choice_round_trips_through_json(draw):
    labels, logits = draw(900)
    sample = scores(labels, logit=logits)
    for choice in (
        sample.choose("recall >= 0.9, fpr <= 0.1", confidence=0.95),
        sample.choose("cost fn=2 fp=1", among=np.array([0.2, 0.4]), prevalence=0.1),
        sample.choose("alarms <= 0"),
        sample.choose(0),
        scores(labels, score=logits, weights=np.full(900, 0.25)).choose("max f1"),
        fixed_choice(1),
    ):
        again = msgspec.json.decode(msgspec.json.encode(choice), type=Choice)
        assert again == choice
        assert type(again.tp) is type(choice.tp)


def test_backward_scores_are_named_and_never_flipped(draw):
    labels, logits = draw(300)
    backwards = scores(labels, logit=-logits)
    assert backwards.auc == pytest.approx(1 - scores(labels, logit=logits).auc)
    assert [note.kind for note in backwards.notes] == ["backwards"]
    with pytest.raises(RuleError, match="rank backwards"):
        backwards.choose("max youden")
    assert "rank backwards" in scores([1, 0, 1, 0], score=[1, 2, 3, 4]).choose("min fn").reason


@pytest.mark.parametrize(
    "rule",
    ["", "best", "max auc", "recall > 0.9", "fpr >= 0.1", "cost", "cost miss=3", "cost fn=1,000 fp=1", "0,31",
     "recall >= 0.9, precision >= 0.5", "nan", None, True, [0.5], pytest.param("1" * 2_000, id="long")],
)  # fmt: skip
def test_an_unreadable_rule_lists_the_forms(five, rule):
    with pytest.raises(RuleError, match=r"(?s)Can't read the rule.*min fn.*recall >= 0.9.*cost fn=10"):
        five.choose(rule)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        ("recall >= 90", {}, "such as 0.9 or 90%"),
        ("alarms <= 0.1", {}, "share such as 5%"),
        ("cost fn=1 fn=2", {}, "twice"),
        ("cost fn=0 fp=0", {}, "nothing to choose"),
        ("recall >= 0.9", {"among": [0.7]}, "None of the thresholds given.*33.3%, at 0.7"),
        ("precision >= 0.5", {"among": [0.99]}, "precision is undefined"),
        ("min fn", {"among": []}, "among is empty"),
        (0.5, {"among": [0.3]}, "already a threshold"),
        ("max f1", {"confidence": 0.95}, "goes with a recall, fpr or precision limit"),
        ("recall >= 0.9", {"confidence": 95}, "confidence is 95"),
    ],
)
def test_a_rule_that_cannot_be_met_says_why(five, rule, options, message):
    with pytest.raises(RuleError, match=message):
        five.choose(rule, **options)


def test_a_long_run_of_ties_goes_to_the_fewest_false_alarms():
    labels = np.repeat([0, 1, 0], [5_000, 3, 10])
    choice = scores(labels, score=np.arange(len(labels))).choose("cost fn=10 fp=0")
    assert (choice.fn, choice.fp) == (0, 10)
