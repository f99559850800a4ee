"""Monitoring with labels: the sequential test of a guarantee, and the measures beside it."""

import numpy as np
import polars as pl
import pytest
from support.batches import batch, guaranteed

import oddsmith as od
from oddsmith.decision.rules.parse import Limit
from oddsmith.model.monitoring.guarantee import SequentialTest
from oddsmith.model.monitoring.monitor import GUARANTEE_ALPHA

RECALL = Limit("recall", 0.9)


def sequence(failures, has_times=True):
    times = np.arange(len(failures)) * float(has_times)
    trials = pl.DataFrame({"time": times, "trials": 1.0, "failures": 1.0 * failures})
    return SequentialTest.of(RECALL, [trials], has_times)


def share_rejected(chances, repeats, has_times=True):
    draws = np.random.default_rng(0).random((repeats, len(chances))) < chances
    return np.mean([sequence(each, has_times).broken_at(GUARANTEE_ALPHA) is not None for each in draws])


def test_a_limit_that_just_holds_is_seldom_rejected_at_any_look():
    assert share_rejected(np.full(3_000, 0.1), 400) <= 0.04


@pytest.mark.parametrize("has_times", [True, False])
def test_a_fall_to_four_fifths_is_found_within_300_events(has_times):
    assert share_rejected(np.full(300, 0.2), 400, has_times) >= 0.9


def test_a_long_good_record_hides_no_later_fall():
    assert share_rejected(np.r_[np.full(5_000, 0.05), np.full(600, 0.2)], 50) >= 0.9


def test_the_wealth_is_a_martingale_at_the_limit():
    outcomes = (np.arange(2**8)[:, None] >> np.arange(8)) & 1
    chances = np.where(outcomes, 0.1, 0.9).prod(axis=1)
    wealth = np.array([np.exp(sequence(each).log_wealth) for each in outcomes])
    assert chances @ wealth == pytest.approx(np.ones(8))


def test_later_rows_change_no_earlier_look():
    failures = np.random.default_rng(0).random(9_000) < 0.12
    early = sequence(failures[:5_000]).log_wealth[:-1]
    assert sequence(failures).log_wealth[: len(early)] == pytest.approx(early)


def test_a_guarantee_that_holds_and_one_that_is_broken():
    rows = batch(4_000, 1)
    alarms = guaranteed().predict(rows)["decision"].filter(rows["y"])
    kept = guaranteed().monitor(rows).guarantee().row(0, named=True)
    assert (kept["n"], kept["estimate"], kept["holds"]) == (len(alarms), pytest.approx(alarms.mean()), True)
    # The rows look the same, and only the labels have changed.
    found = guaranteed().monitor(rows.with_columns(pl.col("y").shuffle(0)))
    assert not found.guarantee()["holds"][0]
    assert not found.drift()["drifted"].any()
    assert "guarantee of a recall of at least 90% is broken" in found.findings[0]


def test_the_order_of_a_file_without_times_cannot_matter():
    rows = batch(4_000, 1)
    assert (
        guaranteed().monitor(rows.sort("strong")).guarantee().equals(guaranteed().monitor(rows).guarantee())
    )


def test_unscored_events_count_as_missed():
    rows = batch(2_000, 1).with_columns(
        plan=pl.when(pl.col("idle") > 0.5).then(pl.lit("new")).otherwise("plan")
    )
    assert not guaranteed().monitor(rows).guarantee()["holds"][0]


@pytest.mark.parametrize("rule", ["fpr <= 0.1", "precision >= 0.6", "recall >= 0.9, fpr <= 0.1"])
def test_every_kind_of_limit_is_tested(rule):
    rows = batch(4_000, 1)
    assert guaranteed(rule).monitor(rows).guarantee()["holds"].to_list() == [True] * len(rule.split(","))
    assert not guaranteed(rule).monitor(rows.with_columns(~pl.col("y"))).guarantee()["holds"].any()


def test_labels_on_a_random_tenth_are_enough():
    rows = batch(10_000, 1).with_columns(y=pl.when(pl.int_range(pl.len()) % 10 == 0).then("y"))
    found = guaranteed().monitor(rows)
    assert found.guarantee()["n"][0] == rows["y"].sum()
    assert found.ok


@pytest.mark.parametrize(
    ("others", "cause"), [(0, "Only rows that raised an alarm"), (0.2, "of the alarms have a label")]
)
def test_labels_that_follow_the_alarms_are_refused(others, cause):
    rows = batch(3_000, 1)
    is_labelled = guaranteed().predict(rows)["decision"] | pl.Series(
        np.random.default_rng(0).random(3_000) < others
    )
    found = guaranteed().monitor(rows.with_columns(y=pl.when(is_labelled).then("y")))
    with pytest.raises(od.DataError, match=cause):
        found.guarantee()
    assert found.measures()["measure"].to_list() == ["precision"]
    assert cause in " ".join(str(found).split())


@pytest.mark.parametrize("change", [lambda rows: rows.drop("y"), lambda rows: rows.with_columns(y=None)])
def test_without_labels_the_guarantee_is_untested(change):
    found = guaranteed().monitor(change(batch(500, 1)))
    assert found.guarantee().select("n", "estimate", "holds").rows() == [(0, None, None)]
    assert found.measures().is_empty()


def test_a_subject_counts_once_however_many_rows_it_has():
    def visits(subjects, seed):
        return batch(subjects, seed).with_row_index("patient")[np.arange(subjects).repeat(20)]

    model = od.fit(visits(1_500, 0), "y ~ strong", cluster="patient", split=(50, 50))
    model = model.decide("recall >= 0.9", confidence=0.9)
    assert model.monitor(visits(300, 1)).guarantee()["n"][0] == batch(300, 1)["y"].sum()
    with pytest.raises(od.DataError, match="no column patient"):
        model.monitor(visits(300, 1).drop("patient")).guarantee()


def test_measures_and_calibration_are_those_of_the_scores():
    rows = batch(5_000, 1)
    found = guaranteed().monitor(rows.drop("y"), labels=rows["y"])
    expected = guaranteed().scores(rows).at(guaranteed().choice).row(0, named=True)
    for name, rate, lower in found.measures().head(3).select("measure", "rate", "lower").rows():
        assert (rate, lower) == pytest.approx((expected[name], expected[f"{name}_lower"]))
    bins = found.calibration()
    assert (bins["n"] * bins["predicted"]).sum() == pytest.approx(
        guaranteed().predict(rows)["probability"].sum()
    )
    assert bins["events"].sum() == rows["y"].sum()


def test_more_events_than_predicted_are_a_finding():
    rows = batch(3_000, 1).with_columns(y=pl.col("y") | (pl.col("idle") > 1))
    assert guaranteed().monitor(rows).measures().filter(measure="event_rate")["drifted"].item()
