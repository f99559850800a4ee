import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, logit

from oddsmith import Scores, scores
from oddsmith.api.scores import labelled_of
from oddsmith.base.errors import DataError, OddsmithError, RuleError
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sweep import in_order

CASES = Path(__file__).parent.parent / "cases"
CELLS = ["tp", "fp", "fn", "tn"]


def cells(table):
    return table.select(CELLS).rows()


def case(name):
    rows = pl.read_csv(CASES / f"{name}.csv")
    expected = json.loads((CASES / "expected.json").read_text())[name]["right"]
    return scores(rows["y"], probability=rows["score"]), expected


def test_the_five_samples(five):
    assert cells(five.at(0.3, 0.5, 0.7)) == [(3, 1, 0, 1), (3, 0, 0, 2), (1, 0, 2, 2)]
    assert five.probability == pytest.approx([0.1192, 0.3775, 0.5, 0.6225, 0.8808], abs=5e-5)
    assert five.changes(0.3, 0.5).select("row", "label", "before", "after").rows() == [(1, 0, 1, 0)]
    decisions = five.decisions(0.3, 0.7)
    assert decisions["decision"].to_list() == [0, 1, 1, 1, 1, 0, 0, 0, 0, 1]
    assert decisions["outcome"].to_list() == ["TN", "FP", "TP", "TP", "TP", "TN", "TN", "FN", "FN", "TP"]


def test_always_answering_zero():
    lazy = scores([1] * 10 + [0] * 90, probability=[0] * 100)
    row = lazy.at(0.5).row(0, named=True)
    assert [row[name] for name in CELLS] == [0, 0, 10, 90]
    assert (row["accuracy"], row["baseline_accuracy"], row["precision"]) == (0.9, 0.9, None)
    for text in (lazy.describe(), str(lazy.choose(0.5))):
        assert "all 10 were missed" in text
        assert "always answering 0 gives 90%" in text


def test_a_score_on_the_threshold_is_an_alarm():
    tied, expected = case("threshold_tie")
    assert tied.counts(0.5)._asdict() == {name: expected[name] for name in CELLS}


def test_tied_scores_share_lift():
    tied, expected = case("tied_scores")
    assert tied.auc == pytest.approx(expected["auc"])
    assert tied.measures()["average_precision"][0] == pytest.approx(expected["average_precision"])
    assert tied.lift()["lift"][0] == tied.lift(0.1)["lift"][0] == pytest.approx(expected["lift_top_10pct"])


def test_one_label_is_counted_but_not_ranked():
    quiet, expected = case("eval_one_class")
    row = quiet.at(0.5).row(0, named=True) | quiet.measures().row(0, named=True)
    assert {name: row[name] for name in expected} == expected
    assert quiet.auc is None
    with pytest.raises(RuleError, match="Only one label"):
        quiet.choose("max f1")


@pytest.mark.parametrize("rate", [0.02, 0.9])
@pytest.mark.parametrize("decimals", [1, 15])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sweep_of_many_blocks_matches_scikit_learn(rate, decimals, weighted):
    from sklearn.metrics import confusion_matrix_at_thresholds, roc_auc_score

    generator = np.random.default_rng(1)
    labels = generator.random(210_000) < rate
    values = (generator.normal(size=len(labels)) + labels).round(decimals)
    weights = generator.integers(1, 4, len(labels)) if weighted else None
    sample = scores(labels, score=values, weights=weights)
    tn, fp, fn, tp, thresholds = confusion_matrix_at_thresholds(labels, values, sample_weight=weights)
    found = sample.sweep()[1:].select("threshold", *CELLS).to_numpy()
    np.testing.assert_array_equal(found, np.column_stack([thresholds, tp, fp, fn, tn]))
    assert sample.auc == pytest.approx(roc_auc_score(labels, values, sample_weight=weights), abs=1e-12)


def test_keys_that_differ_in_their_last_bits_are_still_sorted():
    generator = np.random.default_rng(0)
    keys = generator.choice([-1.0, 1.0, 0.0], 5_000) * (1 + generator.integers(0, 900, 5_000) * 2.0**-52)
    order, ordered = in_order(keys)
    np.testing.assert_array_equal(ordered, np.sort(keys))
    np.testing.assert_array_equal(keys[order], ordered)
    np.testing.assert_array_equal(np.sort(order), np.arange(5_000))


@pytest.mark.parametrize("kind", ["logit", "probability", "float32", "score", "model"])
def test_returned_and_printed_thresholds_decide_alike(kind):
    generator = np.random.default_rng(2)
    logits = np.concatenate([generator.normal(0, 6, 80), 1 + 3e-10 * np.arange(6), [0.0, 25.0, -40.0]])
    labels = generator.random(len(logits)) < expit(logits)
    sample = {
        "logit": scores(labels, logit=logits),
        "probability": scores(labels, probability=expit(2 * logits)),
        "float32": scores(labels, probability=expit(logits).astype(np.float32)),
        "score": scores(labels, score=1e9 + logits),
        "model": Scores(LabelledScores(labels, logits)),
    }[kind]
    sweep = sample.sweep()
    assert np.isfinite(sweep["threshold"].to_numpy()).all()
    assert cells(sample.at(sweep["threshold"])) == cells(sweep)
    axis = labelled_of(sample).axis
    printed = [axis.printed(axis.at_stop(stop)) for stop in range(sweep.height)]
    assert cells(sample.at(printed)) == cells(sweep)


def test_saturated_logits_keep_their_order():
    sure = scores([0, 0, 1, 1], logit=[-900, 40, 50, 60])
    choice = sure.choose("max accuracy")
    assert (sure.auc, choice.threshold, choice.threshold_logit, choice.printed) == (1, 1, 50, "logit 50.0")
    for table in (sure.at(choice), sure.at(choice.printed), sure.at(logit=choice.cut)):
        assert cells(table) == [(2, 0, 0, 2)]
    assert cells(sure.at(0)) == [(2, 2, 0, 0)]
    assert sure.measures()["log_loss"][0] == pytest.approx(10)


def test_zero_and_one_have_finite_logits(five):
    table = five.at(0, 1)
    assert cells(table) == [(3, 2, 0, 0), (0, 0, 3, 2)]
    assert table["threshold_logit"].is_finite().all()


def test_another_library_s_probability_of_a_score_is_an_alarm():
    logits = np.linspace(-12, 6, 700)
    sample = scores(np.arange(700) % 2, logit=logits)
    assert sample.at(expit(logits))["alarms"].to_list() == list(range(700, 0, -1))
    probabilities = np.arange(1, 100) / 100
    sample = scores(np.arange(99) % 2, logit=logit(probabilities))
    assert sample.at(probabilities)["alarms"].to_list() == list(range(99, 0, -1))


def test_only_a_model_s_logits_get_slack():
    labels, logits = np.array([False, True, True]), np.array([-1e-12, 0, 1])
    assert scores(labels, logit=logits).counts(0.5).fp == 0
    assert LabelledScores(labels, logits).counts(0.5).fp == 1


def test_single_precision_scores_meet_the_number_that_they_show():
    assert scores([0, 1], probability=np.array([0.1, 0.7], dtype=np.float32)).counts(0.7).tp == 1


def test_whole_weights_equal_repeated_rows_in_any_order(draw):
    labels, logits = draw(400, decimals=1)
    generator = np.random.default_rng(3)
    weights, sites = generator.integers(0, 4, 400), generator.choice(["a", "b"], 400)
    rows = generator.permutation(np.arange(400).repeat(weights))
    pair = (
        scores(labels, logit=logits, weights=weights.astype(float), table={"site": sites}),
        scores(labels[rows], logit=logits[rows], table={"site": sites[rows]}),
    )
    for call in (
        lambda s: s.at(0.2, 0.5, by="site"),
        lambda s: s.intervals(s.choose("recall >= 0.8", confidence=0.9), resamples=50),
        Scores.sweep,
        Scores.measures,
        Scores.lift,
        Scores.calibration,
        Scores.calibration_line,
    ):
        assert_frame_equal(*map(call, pair))
    assert pair[0].choose("precision >= 0.5", confidence=0.9) == pair[1].choose(
        "precision >= 0.5", confidence=0.9
    )


def test_groups_have_the_counts_of_their_own_rows(draw):
    labels, logits = draw(300, decimals=1)
    sites = np.random.default_rng(4).choice(np.array(["north", "south", None]), 300)
    sample = scores(labels, logit=logits, table={"site": sites})
    table = sample.at(0.5, 0.2, by="site")
    assert table["site"].unique(maintain_order=True).to_list() == ["north", "south", None]
    for (site,), part in table.group_by("site"):
        rows = sites == site
        assert_frame_equal(part.drop("site"), scores(labels[rows], logit=logits[rows]).at(0.5, 0.2))
    assert_frame_equal(sample.at(0.5, 0.2, by=sites).drop("by"), table.drop("site"))
    assert sample.at(0.5, by=labels * 7)["by"].to_list() == [0, 7]


def test_rows_without_a_score_or_a_label_are_reported():
    sample = scores(["no", None, "yes", "yes", "no"], probability=[0.1, 0.9, None, 0.8, 0.6])
    assert sample.counts(0.5) == (1, 1, 0, 1)
    assert "1 more event couldn't be scored, so that 50% of all events were caught" in sample.describe()
    assert sample.measures().select("n", "unscored").row(0) == (3, 1)
    assert {note.kind for note in sample.notes} == {"dropped_rows", "unscored"}
    rows = sample.decisions(0.5).select("row", "decision", "outcome").rows()
    assert rows == [(0, "no", "TN"), (2, None, None), (3, "yes", "TP"), (4, "yes", "FP")]
    assert sample.at(0.5, by=list("aaabb")).select("by", "alarms").rows() == [("a", 0), ("b", 2)]


@pytest.mark.parametrize("values", [[np.nan] * 3, [0.2, np.nan, 0.2], [0.0, 1.0, 1.0], [0.5] * 3])
@pytest.mark.parametrize("subjects", [None, [1, 1, 1], [1, 2, 3]])
def test_every_table_copes_with_next_to_nothing(values, subjects):
    sample = scores([0, 1, 0], probability=values, by=subjects)
    calls = "at sweep decisions measures roc precision_recall lift calibration calibration_line net_benefit"
    tables = [getattr(sample, call)() for call in calls.split()]
    tables += [
        sample.calibration_curve(),
        sample.partial_auc(recall=0.9),
        sample.at(by=[1, 1, 2], prevalence=0.1),
        sample.costs(fn=[1, 2, 3]),
        sample.intervals(0.5, resamples=20),
    ]
    for table in tables:
        assert not any(column.is_nan().any() for column in table if column.dtype.is_float())
    assert str(sample.choose(0.5)).startswith("Threshold 0.5")


def test_thinned_stops_are_exact_and_densest_near_the_choice(draw):
    labels, logits = draw(50_000)
    sample = scores(labels, logit=logits)
    choice = sample.choose("max f1")
    table = sample.sweep(most=1_000, near=choice)
    assert 800 < table.height <= 1_000
    assert cells(sample.at(table["threshold"])) == cells(table)
    alarms = choice.tp + choice.fp
    assert {0, 50_000, alarms, alarms + 1, alarms - 1} <= set(table["tp"] + table["fp"])


def test_binned_scores_give_the_true_rows_counts(draw):
    labels, logits = draw(5_000)
    exact = scores(labels, logit=logits)
    binned = LabelledScores(labels == 1, np.floor(logits * 8) / 8, binned_up_to=logits.max())
    for table in (binned.sweep(), binned.at(0.123, 0.5, 0.77)):
        assert cells(exact.at(logit=table["threshold_logit"])) == cells(table)
    for rule in ("fpr <= 0.1", "recall >= 0.9", "precision >= 0.6"):
        choice = binned.choose(rule, confidence=0.95)
        assert exact.counts(choice) == choice.counts
    bound = float(binned.notes[0].message.split("within ")[1].split()[0])
    assert abs(binned.auc - exact.auc) <= bound < 0.02


def test_later_changes_to_the_input_change_nothing():
    values = np.array([0.1, 0.9])
    sample = scores([0, 1], probability=values)
    values[:] = [0.9, 0.1]
    assert sample.auc == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "No scores were given"),
        ({"logit": [1, 2, 3], "score": [1, 2, 3]}, "exactly one"),
        ({"logit": [1, 2]}, "logit has 2 values, but labels has 3"),
        ({"logit": 1.5}, "one value for each row"),
        ({"probability": [0.1, 1.5, 0.2]}, "is 1.5 in row 1.*logit="),
        ({"logit": [0, 1, np.inf]}, "is inf in row 2"),
        ({"score": ["1", "high", "2"]}, "high"),
        ({"probability": np.full((3, 2), 0.5)}, r"shape \(3, 2\)"),
        ({"score": [1, 2, 3], "weights": [1, -1, 1]}, "is -1 in row 1"),
        ({"score": [1, 2, 3], "weights": [1, None, 1]}, "is missing in row 1"),
        ({"score": [1, 2, 3], "by": ["a", None, "b"]}, "Give every row its subject"),
        ({"score": [1, 2, 3], "time": ["2024-01-02", "soon", "2024-03-01"]}, "soon.*no clear place"),
        ({"score": "z"}, "no table"),
        ({"score": "zz", "table": {"z": [1, 2, 3]}}, 'no column "zz"'),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(DataError, match=message):
        scores([0, 1, 1], **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.at(30), "probability from 0 to 1"),
        (lambda s: s.at(float("nan")), "finite number"),
        (lambda s: s.at("max f1"), "is a rule"),
        (lambda s: s.at(0.5, prevalence=5), "prevalence is 5"),
        (lambda s: s.at(0.5, by="site"), "without a table"),
        (lambda s: s.at(0.5, by=[1, 2]), "2 values for 5 rows"),
        (lambda s: s.lift(10), "bins=10"),
        (lambda s: s.calibration(0), "bins is 0"),
        (lambda s: s.bootstrap("f1"), "need a threshold"),
        (lambda s: s.bootstrap(resamples=10**9), "the most is"),
        (lambda s: s.costs(miss=3), "fn="),
        (lambda s: s.recalibrate("platt"), "isotonic"),
        (lambda s: scores([0, 1], score=[1, 2]).probability, "scale of their own"),
    ],
)
def test_bad_arguments_are_named(five, call, message):
    with pytest.raises(OddsmithError, match=message):
        call(five)


def test_small_jobs_stay_clear_of_heavy_imports():
    code = """
import sys
from oddsmith import scores
s = scores([0, 1] * 50, logit=[i % 2 + i / 50 for i in range(100)])
s.intervals(s.choose("recall >= 0.8", confidence=0.9), resamples=20), s.sweep(), s.calibration_line()
print([name for name in ("numba", "scipy.stats", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
