"""A pandas frame's index, column names and types are respected."""

import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od
from oddsmith.api.scores import labelled_of

FORMULA = "Status ~ Age + Income + Price + Job"


def test_one_index_in_two_orders_is_refused(credit):
    columns, labels = credit[["Age"]], credit.Status.sample(frac=1, random_state=0)
    model = od.fit(columns, credit.Status)
    for call in (
        lambda: od.fit(columns, labels),
        lambda: od.fit(credit, "Status ~ Age", weights=labels),
        lambda: od.fit({"Age": credit.Age, "Status": labels}, "Status"),
        lambda: od.screen(columns, labels),
        lambda: od.scores(labels, score=credit.Age),
        lambda: model.scores(columns, labels),
    ):
        with pytest.raises(od.DataError, match="same pandas index in different orders"):
            call()


def test_unrelated_indexes_go_by_position():
    labels = pd.Series([0, 1, 1], index=[9, 4, 1])
    assert od.scores(labels, probability=pd.Series([0.1, 0.8, 0.9])).auc == 1


def test_a_named_index_is_used_only_by_name(credit):
    indexed, split = credit.set_index(["Age", "Time"]), od.Split((60, 20, 20), time="Time")
    plain, model = (od.fit(table, "Status ~ Age", split=split) for table in (credit, indexed))
    assert_frame_equal(model.coefficients(), plain.coefficients())
    assert_frame_equal(model.predict(indexed), plain.predict(credit))
    assert od.fit(indexed[["Status", "Price"]], "Status").effects()["term"].to_list() == ["Price"]


def test_an_index_kept_by_parquet_is_no_predictor(credit, tmp_path):
    days = pd.Timestamp("2020") + pd.to_timedelta(credit.Status.to_numpy(), "D")
    credit[["Status", "Age"]].set_axis(days).to_parquet(tmp_path / "indexed.parquet")
    assert od.fit(tmp_path / "indexed.parquet", "Status").effects()["term"].to_list() == ["Age"]


@pytest.mark.parametrize("jumble", [lambda job: job.sort_index(), lambda job: job.set_axis(job.index + 1)])
def test_a_series_given_later_must_have_the_rows_own_index(credit, jumble):
    table = credit.dropna().sample(frac=1, random_state=0)
    model, wrong = od.fit(table, "Status ~ Age", split=(60, 40)), jumble(table.Job)
    held_out = model.scores("validation")
    own = table.Job.iloc[labelled_of(held_out).row_numbers]
    calls = [
        lambda: model.coefficients(cluster=wrong),
        lambda: held_out.at(by=wrong),
        lambda: held_out.at(by=jumble(own)),
        lambda: model.scores(table).costs(fn=jumble(table.Amount), fp=1),
        lambda: od.scores(table.Status, score=table.Age.to_numpy()).at(30, by=wrong),
        lambda: od.fit(table, table.Status.reset_index(drop=True), weights=jumble(table.Time)),
    ]
    for call in calls:
        with pytest.raises(od.DataError, match="pandas index"):
            call()
    for right in (table.Job, own, own.reset_index(drop=True)):
        assert_frame_equal(held_out.at(by=right), held_out.at(by="Job"))
    assert_frame_equal(model.coefficients(cluster=table.Job), model.coefficients(cluster="Job"))


def test_numbered_columns(credit):
    numbered = credit[["Status", "Age", "Time"]].set_axis(range(3), axis=1)
    expected = od.fit(credit, "Status ~ Age", weights="Time").coefficients()["estimate"]
    assert od.fit(numbered, 0, weights=2).coefficients()["estimate"].equals(expected)


@pytest.mark.parametrize("kind", [int, bool])
def test_categorical_labels_keep_their_type(credit, kind):
    plain = credit.astype({"Status": kind})
    model, expected = od.fit(plain.astype({"Status": "category"}), FORMULA), od.fit(plain, FORMULA)
    assert_frame_equal(model.predict(credit), expected.predict(credit))
