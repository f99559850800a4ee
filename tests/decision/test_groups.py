"""How one threshold treats each group of rows."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from sklearn.metrics import recall_score, roc_auc_score
from support.batches import batch, guaranteed

import oddsmith as od

ROWS = batch(3_000, 1)


def test_each_group_has_the_figures_of_its_own_rows_at_the_models_threshold():
    table = guaranteed().scores(ROWS).groups("plan")
    assert table.filter("is_reference")["group"].to_list() == ["basic"]
    for found in table.iter_rows(named=True):
        own = ROWS.filter(plan=found["group"])
        predicted = guaranteed().predict(own)
        line = od.fit(
            own.with_columns(x=(predicted["probability"] / (1 - predicted["probability"])).log()), "y ~ x"
        )
        expected = {
            "n": len(own),
            "alarm_rate": predicted["decision"].mean(),
            "recall": recall_score(own["y"], predicted["decision"]),
            "auc": roc_auc_score(own["y"], predicted["probability"]),
            "predicted": predicted["probability"].mean(),
            "observed": own["y"].mean(),
            "calibration_slope": line.coefficients()["estimate"][1],
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_ratios_interval_covers():
    random = np.random.default_rng(0)
    is_second = np.arange(260) >= 200
    truth = norm.sf(0.5) / norm.sf(1)
    covered = 0
    for _ in range(300):
        scores = od.scores(np.arange(260) % 2, score=random.normal(0.5 * is_second))
        row = scores.groups(is_second, 1.0).row(1, named=True)
        covered += row["alarm_rate_ratio_lower"] < truth < row["alarm_rate_ratio_upper"]
    assert 0.92 <= covered / 300 <= 0.98


def test_the_reference_can_be_named():
    table = guaranteed().scores(ROWS).groups("plan", 0.3, reference="plus")
    assert table["fpr_ratio"].to_numpy() == pytest.approx(
        (table["fpr"] / table.filter(group="plus")["fpr"]).to_numpy()
    )
    with pytest.raises(od.DataError, match="isn't one of the groups"):
        guaranteed().scores(ROWS).groups("plan", reference="silver")


def test_a_group_of_one_class_or_without_a_name_has_nulls():
    table = od.scores([0, 1, 0, 0, 1], probability=[0.2, 0.7, 0.1, 0.3, 0.4]).groups(
        ["a", "a", "b", "b", None]
    )
    assert table.select("group", "recall", "auc").rows() == [("a", 1, 1), ("b", None, None), (None, 0, None)]


def test_the_report_compares_groups_only_when_asked_and_leaves_out_the_smallest(tmp_path):
    rows = ROWS.with_columns(
        team=pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("tiny team")).otherwise(pl.lit("<b>rest"))
    )
    guaranteed().report(tmp_path / "plain.html", data=rows)
    guaranteed().report(tmp_path / "groups.html", data=rows, per="team")
    page = (tmp_path / "groups.html").read_text()
    assert "Rates by team" in page
    assert "&lt;b&gt;rest" in page
    assert "tiny team" not in page
    assert "Rates by" not in (tmp_path / "plain.html").read_text()
