"""Monitoring without labels: drift in the columns, the scores and the alarm rate."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact
from support.batches import batch, guaranteed

import oddsmith as od
from oddsmith.model.monitoring.drift import two_shares_p


def drifted(found):
    return found.drift().filter("drifted")["column"].to_list()


def with_days(table, days):
    return table.with_columns(
        day=pl.lit(dt.date(2026, 1, 1)) + pl.duration(days=pl.int_range(pl.len()) * days // pl.len())
    )


@pytest.mark.parametrize(("rows", "repeats"), [(100, 60), (2_000, 40), (1_000_000, 1)])
def test_batches_without_drift_seldom_raise_a_finding(rows, repeats):
    raised = 0
    for seed in range(1, repeats + 1):
        # A small training sample is itself off, and a large batch would show that.
        model = od.fit(batch(500, [seed, 0]), "y", missing="indicator", split=(70, 30))
        raised += not model.monitor(batch(rows, [seed, 1])).ok
    assert raised <= 0.05 * repeats


@pytest.mark.parametrize("column", ["strong", "idle"])
def test_half_a_standard_deviation_is_found_in_a_thousand_rows(column):
    for seed in range(1, 11):
        found = guaranteed().monitor(batch(1_000, seed, **{column: 0.5}).drop("y"))
        assert set(drifted(found)) - {"(score)"} == {column}
        assert not found.ok


def test_a_certain_but_trifling_shift_is_no_finding():
    model = od.fit(batch(200_000, 0), "y ~ strong + idle")
    found = model.monitor(batch(200_000, 1, idle=0.07).drop("y"))
    assert found.drift().filter(column="idle")["p_value"].item() < 1e-4
    assert found.ok


def test_columns_are_ranked_by_how_far_they_move_the_predictions():
    table = guaranteed().monitor(batch(20_000, 1, strong=0.3, weak=0.8, idle=1.5)).drift()
    slopes = dict(guaranteed().coefficients().select("term", "estimate").rows())
    assert table["column"][:2].to_list() == ["strong", "weak"]
    assert table["move"][:2].to_list() == pytest.approx(
        [0.3 * slopes["strong"], 0.8 * slopes["weak"]], rel=0.2
    )


def test_psi_is_that_of_the_levels_shares():
    old = pl.DataFrame({"kind": ["a"] * 600 + ["b"] * 400, "y": [0, 1] * 500})
    table = od.fit(old, "y").monitor(pl.DataFrame({"kind": ["a"] * 30 + ["b"] * 70})).drift()
    assert table["psi"][0] == pytest.approx(-0.3 * np.log(0.3 / 0.6) + 0.3 * np.log(0.7 / 0.4))


@pytest.mark.parametrize(
    "cells", [(0, 500, 6, 94), (50, 450, 25, 75), (3, 997, 400, 9_600), (5, 95, 0, 1_000)]
)
def test_two_shares_are_tested_much_as_by_fisher(cells):
    first, second = np.reshape(cells, (2, 2)).astype(float)
    found = two_shares_p(first[:1] / first.sum(), first.sum(), second[:1] / second.sum(), second.sum())[0]
    one_sided = min(fisher_exact([first, second], side).pvalue for side in ("less", "greater"))
    assert np.log10(found) == pytest.approx(np.log10(2 * one_sided), abs=0.3)


def test_new_levels_gaps_and_unscored_rows_are_named():
    place = pl.int_range(pl.len())
    rows = batch(1_000, 1).with_columns(
        plan=pl.when(place < 150).then(pl.lit("trial")).otherwise("plan"),
        spend=pl.when(place < 700).then("spend"),
    )
    found = guaranteed().monitor(rows.drop("y"))
    assert found.new_levels().rows() == [("plan", "trial", 150)]
    assert found.alarms().filter(measure="unscored").select("rate", "drifted").row(0) == (0.15, True)
    assert found.drift().filter(column="spend")["missing"].item() == rows["spend"].null_count() / 1_000
    assert {"plan", "spend"} <= set(drifted(found))
    assert any('"trial"' in each for each in found.findings)


def test_the_alarm_rate_is_that_of_predict_against_the_test_rows():
    rows = batch(3_000, 1, strong=-1)
    found = guaranteed().monitor(rows).alarms().row(0, named=True)
    assert found["rate"] == guaranteed().predict(rows)["decision"].mean()
    assert found["expected"] == pytest.approx(guaranteed().scores().at(guaranteed().choice)["alarm_rate"][0])
    assert found["drifted"]


def test_gaps_that_training_dropped_are_expected():
    model = od.fit(batch(5_000, 0), "y ~ strong + spend")
    assert model.monitor(batch(50_000, 1)).ok


@pytest.mark.parametrize("levels", [30, 100, 400])
def test_many_equally_rare_levels_raise_no_finding(levels):
    def towns(rows, seed):
        return batch(rows, seed).with_columns(
            town=np.random.default_rng(seed).integers(levels, size=rows).astype(str)
        )

    for seed in range(3):
        model = od.fit(towns(6 * levels, seed), "y ~ strong + town", penalty=od.Ridge(10))
        assert model.monitor(towns(20_000, seed + 10)).findings == ()


def test_new_clusters_are_no_drift_but_a_change_of_units_still_is():
    def clinics(seed):
        own = np.random.default_rng(seed).normal(size=15).repeat(200)
        return batch(3_000, seed).with_columns(clinic=np.arange(15).repeat(200), wealth=own).drop("spend")

    found = [
        od.fit(clinics(seed), "y", cluster="clinic").monitor(clinics(seed + 50)).ok for seed in range(20)
    ]
    assert sum(found) >= 19
    model = od.fit(clinics(0), "y", cluster="clinic")
    assert "weak" in drifted(model.monitor(clinics(1).with_columns(pl.col("weak") + 0.5)))


def test_a_table_of_counts_equals_its_repeated_rows():
    rows = batch(2_000, 1).select(pl.col("strong").round(), "plan", "y")
    counted = rows.group_by(rows.columns, maintain_order=True).len("n")
    by_counts = od.fit(counted, "y ~ strong + plan", weights="n").monitor(
        counted.filter(pl.col("strong") > -1)
    )
    by_rows = od.fit(rows, "y ~ strong + plan").monitor(rows.filter(pl.col("strong") > -1))
    for call in ("drift", "alarms", "measures"):
        found, expected = (
            getattr(each, call)().select(pl.selectors.float()).to_numpy() for each in (by_counts, by_rows)
        )
        assert found == pytest.approx(expected, nan_ok=True, rel=1e-5)


def test_a_matrix_is_monitored_by_its_columns():
    old, new = (
        each.select("strong", "weak").to_numpy() for each in (batch(2_000, 0), batch(1_000, 1, weak=1))
    )
    assert "x2" in drifted(od.fit(old, batch(2_000, 0)["y"]).monitor(new))


def test_a_late_drift_is_found_in_its_own_period():
    rows = with_days(pl.concat([batch(11_600, 1), batch(400, 2, weak=0.8)]), 365).drop("y")
    assert guaranteed().monitor(rows).ok
    table = guaranteed().monitor(rows, "day").drift(by_period=True).filter("drifted")
    assert table.select("period", "column").rows() == [(dt.date(2026, 12, 1), "weak")]


@pytest.mark.parametrize("time", ["day", "number"])
def test_a_stream_of_files_gives_the_results_of_one_table(tmp_path, time):
    rows = with_days(batch(6_000, 1, strong=0.4), 200).with_columns(number=pl.int_range(pl.len()) * 0.37)
    for number, part in enumerate(rows.iter_slices(1_100)):
        part.write_csv(tmp_path / f"{number}.csv")
    guaranteed().save(tmp_path / "model.json")
    streamed = od.load(tmp_path / "model.json").monitor(str(tmp_path / "*.csv"), time, stream=True)
    assert str(streamed) == str(guaranteed().monitor(rows, time))


def test_the_file_has_no_count_under_five_and_no_rows_value(tmp_path):
    rows = batch(60, 3)
    od.fit(rows, "y ~ strong + plan + spend", missing="indicator").save(tmp_path / "model.json")
    columns = json.loads((tmp_path / "model.json").read_text())["summary"]["baseline"]["columns"]
    assert len(columns) == 3
    for column in columns:
        assert all(count == 0 or count >= 5 for count in column["counts"])
        assert sum(column["counts"]) == 60
        assert not set(column.get("edges", ())) & set(rows[column["name"]])


@pytest.mark.parametrize(
    ("change", "time", "message"),
    [
        (lambda rows: rows.clear(), None, "no rows"),
        (lambda rows: rows, "plan", 'plan has the value "'),
        (lambda rows: rows, "spend", "spend is missing in some rows"),
        (lambda rows: rows.drop("weak"), None, "weak"),
    ],
)
def test_mistakes_are_refused(change, time, message):
    with pytest.raises(od.DataError, match=message):
        guaranteed().monitor(change(batch(200, 1)), time)


@pytest.mark.parametrize(
    ("names", "starts", "unit"),
    [
        (
            ["2024-Q4", "2025Q1", "q2 2025", "2025 Q3"],
            ["2024-10-01", "2025-01-01", "2025-04-01", "2025-07-01"],
            "quarter",
        ),
        (
            ["2020-W53", "2021W01", "2025-w1", "2025-W05"],
            ["2020-12-28", "2021-01-04", "2024-12-30", "2025-01-27"],
            "week",
        ),
    ],
)
def test_quarters_and_iso_weeks_are_periods(names, starts, unit, tmp_path):
    rows = batch(400, 1).with_columns(when=pl.Series(np.repeat(names, [40, 80, 120, 160])))
    rows.write_csv(tmp_path / "rows.csv")
    for source in (rows, rows.cast({"when": pl.Categorical}), tmp_path / "rows.csv"):
        found = guaranteed().monitor(source, time="when")
        sizes = found.alarms(by_period=True).group_by("period").agg(pl.col("n").max()).sort("period")
        assert sizes["period"].cast(pl.String).to_list() == starts
        assert sizes["n"].to_list() == [40, 80, 120, 160]
        assert f"By {unit}" in str(found)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["2024-Q1", "2024-Q5"], '"2024-Q5".*a quarter'),
        (["2024-W52", "2024-W53"], '"2024-W53".*a week'),
        (["2024-Q1", "2024-W05"], '"2024-W05".*a quarter'),
        ([None, "2024-Q1"], "is missing"),
    ],
)
def test_a_period_that_the_calendar_lacks_is_refused(names, message):
    with pytest.raises(od.DataError, match=message):
        guaranteed().monitor(batch(100, 1).with_columns(when=pl.Series(names * 50)), time="when")
