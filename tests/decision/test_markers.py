"""Scores that are ordered ratings, or lower in events, and outside scores beside a model's."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import oddsmith as od
from oddsmith.api.scores import labelled_of
from oddsmith.decision import bins

RATED = Path(__file__).with_name("roc_ordered_rating.sav")
NAMES = ["Normal", "Probably normal", "Unsure", "Probably abnormal", "Abnormal"]
RULES = ["max youden", "min fn", "recall >= 0.8", "fpr <= 0.2", "cost fn=3 fp=1", "recall >= 0.9, fpr <= 0.1"]


@pytest.fixture(scope="module")
def rated():
    import pyreadstat

    table = pyreadstat.read_sav(RATED)[0].astype(int)
    return table["y"].to_numpy(), table["rating"].to_numpy()


def test_a_rating_is_a_score(rated):
    labels, codes = rated
    names = np.array(NAMES)[codes - 1]
    ordered = pd.Categorical(names, NAMES, ordered=True)
    every = [
        od.scores("y", score="rating", table=RATED),
        od.scores(labels, score=ordered),
        od.scores("y", score="rating", table=pd.DataFrame({"y": labels, "rating": ordered})),
        od.scores(labels, score=pl.Series(names, dtype=pl.Enum(NAMES))),
    ]
    for found in every:
        assert found.auc == pytest.approx(roc_auc_score(labels, codes)) == pytest.approx(0.7786, abs=5e-5)
        choice = found.choose("probably abnormal")
        assert (choice.threshold, choice.printed) == (4, "4 (Probably abnormal)")
        assert choice.counts == found.counts(4) == found.choose(choice.printed).counts
        assert choice.tp == labels[codes >= 4].sum()
        assert found.sweep()["threshold_rating"].to_list() == [None, *NAMES[::-1]]
        assert found.at(3, "Abnormal", by=labels)["threshold_rating"].to_list() == ["Unsure", "Abnormal"] * 2
        assert found.decisions(3)["rating"].to_list() == names.tolist()
        assert found.choose("fpr <= 0.4", confidence=0.9).threshold in range(1, 6)
        assert "1 Normal, 2 Probably normal" in str(found)


def test_categories_without_an_order_are_refused(rated):
    labels, codes = rated
    names = np.array(NAMES)[codes - 1]
    for score in (pd.Categorical(names), pl.Series(names, dtype=pl.Categorical), names):
        with pytest.raises(od.DataError, match="ordered Categorical or an Enum"):
            od.scores(labels, score=score)
    with pytest.raises(od.DataError, match="that is no rating"):
        od.scores(
            [0, 1, 1], score=pl.Series(["low", "high", "Refused"], dtype=pl.Enum(["low", "high", "Refused"]))
        )
    assert od.scores(labels, score=pd.Categorical(10 * codes)).choose("max youden").threshold % 10 == 0


@pytest.mark.parametrize("rule", RULES)
def test_a_marker_that_is_lower_in_events_keeps_its_units(rule, draw):
    labels, logits = draw(600, decimals=1)
    marker = (12 - logits).round(1)
    lower, mirror = od.scores(labels, score=marker, direction="lower"), od.scores(labels, score=-marker)
    for confidence in (None, 0.9) if "=" in rule and "cost" not in rule else (None,):
        choice, mirrored = (each.choose(rule, confidence=confidence) for each in (lower, mirror))
        assert (choice.threshold, choice.counts) == (-mirrored.threshold, mirrored.counts)
        assert choice.tp == labels[marker <= choice.threshold].sum() == labels[marker <= choice.cut].sum()
        assert lower.counts(choice.printed) == lower.counts(choice) == choice.counts
        assert f"Threshold {choice.printed} or lower" in str(choice)
        assert "-" not in str(choice).replace("non-", "").replace("false-", "")
    rows = lower.decisions(choice)
    assert rows["score"].to_list() == marker.tolist()
    assert rows["decision"].to_list() == (marker <= choice.threshold).tolist()
    row = lower.intervals(choice, resamples=50).filter(measure="threshold").row(0, named=True)
    assert 5 < row["lower"] <= row["upper"] < 20


def test_the_direction_is_declared_and_never_guessed(draw):
    labels, logits = draw(600)
    with pytest.raises(od.RuleError, match='direction="lower"'):
        od.scores(labels, score=-logits).choose("max f1")
    with pytest.raises(od.DataError, match="higher in events"):
        od.scores(labels, logit=-logits, direction="lower")
    with pytest.raises(od.RuleError, match="run the other way"):
        od.scores(labels, score=logits).at(od.scores(labels, score=-logits, direction="lower").choose(0))
    text = str(od.scores([1, 1, 0, 0], score=[1, 2, 4, 5], direction="lower").choose("max youden"))
    assert "Any threshold from 2 to just below 4 decides" in text


def test_a_long_table_of_ratings_that_are_lower_in_events(rated, tmp_path, monkeypatch):
    labels, codes = rated
    table = pl.DataFrame(
        {"y": 1 - labels, "rating": pl.Series(np.array(NAMES)[codes - 1], dtype=pl.Enum(NAMES))}
    )
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=50)
    whole = od.scores("y", score="rating", table=table, direction="lower")
    monkeypatch.setattr(bins, "MOST_SCORES", 10)
    pooled = od.scores("y", score="rating", table=tmp_path / "rows.parquet", direction="lower", stream=True)
    assert labelled_of(pooled).pooled
    assert_frame_equal(pooled.sweep(), whole.sweep())
    assert pooled.counts("Unsure").tp == np.count_nonzero((codes <= 3) & (labels == 0))


def test_a_models_test_scores_are_compared_with_outside_scores(draw):
    labels, logits = draw(600)
    order = np.argsort(labels, kind="stable")  # So other rows can have the very same run of labels.
    table = pd.DataFrame({"y": labels[order], "x": logits[order], "z": np.sin(logits[order])})
    model = od.fit(table, "y ~ x", split=(50, 25, 25))
    test, validation = (
        table.iloc[model.scores(part).decisions(0.5)["row"]] for part in ("test", "validation")
    )
    expected = od.compare(model.scores(test), od.scores(test["y"], logit=test["z"]))
    for rival in (
        od.scores(test["y"], logit=test["z"]),
        od.scores(test["y"].tolist(), logit=test["z"].tolist()),
    ):
        assert_frame_equal(od.compare(model.scores("test"), rival), expected)

    other_seed = od.fit(table.to_dict("list"), "y ~ x", split=(50, 25, 25), seed=1).scores("test")
    shuffled = test.sample(frac=1, random_state=0)
    assert labelled_of(other_seed).is_event.tolist() == labelled_of(model.scores("test")).is_event.tolist()
    for rival in (
        other_seed,
        od.scores(shuffled["y"], logit=shuffled["z"]),
        od.scores(shuffled["y"].tolist(), logit=shuffled["z"].tolist()),
        od.scores(validation["y"], logit=validation["z"]),
    ):
        with pytest.raises(od.DataError, match=r"rows|index"):
            od.compare(model.scores("test"), rival)


def test_a_files_own_weight_is_used():
    """Its four rows stand for 70, 30, 40 and 60."""
    path = Path(__file__).parents[1] / "data/saved/spss_weight_by.sav"
    assert od.scores("cured", score="drug", table=path).counts(1) == (60, 40, 30, 70)
    assert od.scores("cured", score="drug", table=path, weights=False).counts(1) == (1, 1, 1, 1)
