"""For a model, a count of alarms is about the table that `fit` was given."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.decision import bins

FORMULA = "Status ~ Seniority + Income + Amount + Price"


@pytest.fixture(scope="module")
def credit():
    """Some rows can't be scored, and a fifth have no label."""
    table = od.read(Path(__file__).parents[2] / "examples/credit.csv")
    return table.with_columns(Status=pl.when(pl.int_range(pl.len()) % 5 > 0).then("Status"))


def alarms(model, table):
    return (model.predict(table)["decision"] == "bad").sum()


@pytest.mark.parametrize("split", [None, (80, 10, 10), (60, 20, 20)])
def test_the_split_does_not_change_the_count(split, credit):
    model = od.fit(credit, FORMULA, event="bad", split=split)
    decided = model.decide("alarms <= 200")
    assert alarms(decided, credit) == alarms(model.decide(decided.choice.printed), credit) == 200
    assert "200 alarms is 4.5% of the 4,454 rows" in str(decided.choice)
    assert "200 alarms" in str(decided)
    assert alarms(model.recalibrate("isotonic").decide("alarms <= 200"), credit) == 200


def test_weights_count_as_rows_and_thresholds_may_be_offered(credit):
    model = od.fit(credit.with_columns(n=2), FORMULA, event="bad", weights="n", split=(60, 40))
    assert alarms(model.decide("alarms <= 200"), credit) == 100
    offered = [0.4, 0.5, 0.6, 0.7]
    within = [each for each in offered if 2 * alarms(model.decide(each), credit) <= 500]
    assert model.decide("alarms <= 500", among=offered).choice.threshold == within[0]
    with pytest.raises(od.RuleError, match="at most 1 alarm"):
        model.decide("alarms <= 1", among=offered)


def test_other_rows_get_the_same_share(credit, tmp_path):
    od.fit(credit, FORMULA, event="bad", split=(60, 20, 20)).save(tmp_path / "model.json")
    half = credit.drop_nulls("Status").head(credit.height // 2)
    decided = od.load(tmp_path / "model.json").decide("alarms <= 200", data=half)
    assert 95 <= alarms(decided, half) <= 100
    assert "4.5% of the 4,454 rows" in decided.choice.reason


@pytest.mark.parametrize("most", [2**22, 100])
def test_streamed_rows(most, credit, tmp_path, monkeypatch):
    monkeypatch.setattr(bins, "MOST_SCORES", most)
    credit.write_parquet(tmp_path / "rows.parquet", row_group_size=1_000)
    model = od.fit(tmp_path / "rows.parquet", FORMULA, event="bad", split=(60, 20, 20), stream=True)
    assert fitted_of(model).setup.table_rows == credit.height
    assert alarms(model.decide("alarms <= 200"), credit) == 200


def test_for_scores_a_count_is_about_their_own_rows(draw):
    labels, logits = draw(500)
    choice = od.scores(labels, logit=logits).choose("alarms <= 20")
    assert choice.tp == labels[np.argsort(-logits)[:20]].sum()


def test_the_words_tell_which_rows_set_the_limit_and_which_judge_it():
    table = {"x": np.arange(200.0), "y": np.random.default_rng(0).random(200) < np.arange(200) / 200}
    model = od.fit(table, "y ~ x", split=(0.5, 0.5))
    text = " ".join(str(model.decide("alarms <= 20").choice).split())
    assert "judged on the validation rows" in text
    assert "20 alarms when the model scores those rows" in text
    assert "is more than all of the 200 rows" in model.decide("alarms <= 900").choice.reason
