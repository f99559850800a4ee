"""What monitoring expects of new rows, where that isn't simply what the training rows were."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support.batches import batch, guaranteed

import oddsmith as od


def saved(model, tmp_path):
    model.save(tmp_path / "model.json")
    return od.load(tmp_path / "model.json")


@pytest.mark.parametrize("split", [None, (60, 20, 20)])
def test_gaps_that_training_imputed_are_expected(split, tmp_path):
    def gappy(seed):
        return batch(2_000, seed).with_columns(weak=pl.when(pl.col("strong") < 0.5).then("weak"))

    model = od.fit(gappy(0), "y ~ strong + weak", missing=od.Impute(2), split=split)
    found = saved(model, tmp_path).monitor(gappy(1))
    assert found.findings == ()
    assert found.alarms().filter(measure="unscored")["expected"].item() == pytest.approx(0.31, abs=0.03)


def undersampled():
    rows = batch(12_000, 0)
    kept = rows.filter(pl.col("y") | (pl.int_range(pl.len()) % 5 == 0))
    return od.fit(kept, "y ~ strong + weak + plan", split=(60, 20, 20)), rows["y"].mean()


def test_rows_at_the_stated_prevalence_are_no_drift(tmp_path):
    model, prevalence = undersampled()
    assert not model.monitor(batch(5_000, 1)).ok
    model = model.decide("recall >= 0.9", prevalence=prevalence)
    for each in (model, saved(model, tmp_path)):
        found = each.monitor(batch(5_000, 1))
        assert found.findings == ()
        assert found.measures().filter(measure="event_rate")["expected"].item() == pytest.approx(prevalence)
        assert "weak has drifted" in " ".join(each.monitor(batch(1_000, 1, weak=0.5)).findings)


def test_a_baseline_for_another_prevalence_is_not_used(tmp_path):
    model, prevalence = undersampled()
    found = saved(model, tmp_path).decide("recall >= 0.9", data=batch(3_000, 2), prevalence=prevalence)
    found = found.monitor(batch(5_000, 1))
    assert found.ok
    assert found.drift().is_empty()
    assert "another share of events" in " ".join(str(found).split())


@pytest.mark.parametrize("code", [9_999.0, -9_999.0])
def test_a_few_values_far_outside_the_range_are_a_finding(code):
    rows = batch(3_000, 1).with_columns(
        idle=pl.when(pl.int_range(pl.len()) % 50 == 0).then(code).otherwise("idle")
    )
    found = guaranteed().monitor(rows.drop("y"))
    assert "idle has drifted: 2% of the rows are far outside its range in training." in found.findings
    assert found.drift().filter(column="idle")["far"].item() == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("start", "time"), [(dt.date(2026, 1, 1), None), (dt.date(2026, 1, 1), "day"), (0, "day")]
)
def test_that_time_has_moved_on_is_no_finding(start, time):
    def dated(seed):
        days = pl.int_range(pl.len()) % 30 + 30 * seed
        return batch(20_000, seed).with_columns(day=start + (days if start == 0 else pl.duration(days=days)))

    assert od.fit(dated(0), "y ~ strong + day").monitor(dated(1).drop("y"), time).findings == ()


def with_times(*times):
    return batch(200, 1).with_columns(when=pl.Series(times * 100))


@pytest.mark.parametrize("times", [("2026-03", "2026-04"), ("Mar 2026", "Apr 2026"), (20260301, 20260401)])
def test_months_are_periods_of_a_month(times):
    found = guaranteed().monitor(with_times(*times), "when")
    assert found.alarms(by_period=True)["period"][:2].to_list() == [dt.date(2026, 3, 1), dt.date(2026, 4, 1)]
    assert "By month" in str(found)


def test_dates_that_could_be_either_way_round_ask_for_their_order():
    rows = with_times("01/03/2026", "01/04/2026")
    with pytest.raises(od.DataError, match="day-first"):
        guaranteed().monitor(rows, "when")
    assert "By month" in str(guaranteed().monitor(rows, "when", dates="day-first"))


def test_the_report_quotes_no_value_of_a_single_row(tmp_path):
    place = pl.int_range(pl.len())
    plan = pl.when(place < 40).then(pl.format("secret {}", place)).when(place < 50).then(pl.lit("trial"))
    found = guaranteed().monitor(batch(200, 1).with_columns(plan=plan.otherwise("plan")))
    found.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "secret" in str(found)
    assert "secret" not in page
    assert "trial" in page


@pytest.mark.parametrize(("outcome", "weights"), [("cbind(bad, n - bad)", None), ("share", "n")])
def test_a_row_of_counts_with_its_own_measurements_is_one_draw(outcome, weights, tmp_path):
    def shops(count, seed, **shifts):
        rows = batch(count, seed, **shifts)
        random = np.random.default_rng(seed)
        n = random.integers(20, 200, count)
        bad = random.binomial(n, expit(rows["strong"].to_numpy() - 1))
        return rows.with_columns(n=n, bad=bad, share=bad / n)

    model = od.fit(shops(1_500, 0), f"{outcome} ~ strong + weak + plan", weights=weights, split=(60, 20, 20))
    model = saved(model, tmp_path)
    for hidden in ([], ["bad", "share"], ["bad", "share", "n"]):
        assert all(model.monitor(shops(200, seed).drop(hidden)).ok for seed in range(1, 6))
        assert not model.monitor(shops(1_000, 1, weak=0.5).drop(hidden)).ok


def test_the_cells_of_a_table_of_counts_are_not_draws():
    def cells(rows):
        return rows.group_by("plan", pl.col("strong").round()).agg(bad=pl.col("y").sum(), n=pl.len())

    model = od.fit(cells(batch(3_000, 0)), "cbind(bad, n - bad) ~ strong + plan")
    assert "strong has drifted" in " ".join(model.monitor(cells(batch(1_000, 1, strong=0.5))).findings)
