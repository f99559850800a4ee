"""What people bring from pandas and R gives the right answer, or an error."""

import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
FORMULA = "Status ~ Age + Income + Price + Job"


@pytest.fixture(scope="module")
def credit():
    return pd.read_csv(CREDIT).assign(Status=lambda table: (table.Status == "bad") * 1)


@pytest.fixture
def herds():
    size = np.arange(20, 32)
    ill = [2, 0, 5, 3, 7, 6, 4, 11, 9, 15, 12, 20]
    return pd.DataFrame({"dose": [0, 1, 2] * 4, "ill": ill, "size": size, "well": size - ill})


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


def test_numbered_columns(credit):
    numbered = credit[["Status", "Age", "Time"]].set_axis(range(3), axis=1)
    expected = od.fit(credit, "Status ~ Age", weights="Time").coefficients()["estimate"]
    assert od.fit(numbered, 0, weights=2).coefficients()["estimate"].equals(expected)


@pytest.mark.parametrize("kind", [int, bool])
def test_categorical_labels_keep_their_type(credit, kind):
    plain = credit.astype({"Status": kind})
    model, expected = od.fit(plain.astype({"Status": "category"}), FORMULA), od.fit(plain, FORMULA)
    assert_frame_equal(model.predict(credit), expected.predict(credit))


def test_weights_that_are_all_zero(credit):
    with pytest.raises(od.DataError, match="Every weight is zero"):
        od.fit(credit.assign(count=0), FORMULA, weights="count")


def test_the_formula_before_the_table(credit):
    with pytest.raises(od.DataError, match="The table comes first"):
        od.fit("Status ~ Age", credit)


def test_grouped_counts_leave_out_row_names(herds):
    table = herds.drop(columns="size").assign(rownames=range(1, 13))
    assert od.fit(table, "cbind(ill, well) ~ .").effects()["term"].to_list() == ["dose"]


@pytest.mark.parametrize("stream", [False, True])
def test_events_out_of_a_total(herds, stream, tmp_path):
    herds.drop(columns="well").to_csv(path := tmp_path / "herds.csv", index=False)
    expected = od.fit(herds, "cbind(ill, well) ~ dose")
    model = od.fit(path, "cbind(ill, size - ill) ~ .", stream=stream)
    assert_frame_equal(model.coefficients(), expected.coefficients())
    model.save(tmp_path / "herds.json")
    loaded = od.load(tmp_path / "herds.json")
    assert_frame_equal(loaded.measures(path, stream=stream), expected.measures(herds))
    with pytest.raises(od.DataError, match="size - ill must hold counts"):
        od.fit(herds.assign(size=10), "cbind(ill, size - ill) ~ dose")


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso"}, {"penalty": "firth", "split": (60, 20, 20)}])
def test_a_pickled_model_can_do_all_that_it_could(credit, options, tmp_path):
    model = od.fit(credit, FORMULA, **options).decide("max f1")
    summary = model.summary()
    copy = pickle.loads(pickle.dumps(model))
    assert str(copy) == summary
    assert_frame_equal(copy.predict(credit), model.predict(credit), check_exact=True)
    assert copy.decide("max mcc").choice == model.decide("max mcc").choice
    assert_frame_equal(
        pickle.loads(pickle.dumps(model.scores())).at(0.3, by="Job"), model.scores().at(0.3, by="Job")
    )
    model.save(tmp_path / "model.json")
    loaded = pickle.loads(pickle.dumps(od.load(tmp_path / "model.json")))
    assert_frame_equal(loaded.predict(credit), model.predict(credit), check_exact=True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_pickled_model_of_a_matrix(credit, form):
    model = od.fit(form(credit[["Age", "Price"]].to_numpy()), credit.Status)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).effects(), model.effects())


@pytest.fixture(params=["fresh", "loaded", "streamed"])
def fit_as(request, tmp_path):
    def fit(table, formula, **options):
        if request.param == "streamed":
            table.to_parquet(tmp_path / "rows.parquet")
            return od.fit(tmp_path / "rows.parquet", formula, stream=True, **options)
        model = od.fit(table, formula, **options)
        if request.param == "fresh":
            return model
        model.save(tmp_path / "model.json")
        return od.load(tmp_path / "model.json")

    return fit


def test_no_guarantee_on_some_of_the_fitted_rows(credit, fit_as):
    model = fit_as(credit[:3000], FORMULA, missing="indicator")
    for seen in (credit[:400], credit[2000:], credit[::-1]):
        with pytest.raises(od.RuleError, match="was fitted to"):
            model.decide("recall >= 0.8", confidence=0.9, data=seen)
    choice = model.decide("recall >= 0.8", confidence=0.9, data=credit[3000:]).choice
    assert "none of these rows helped to fit the model" in choice.guarantee


def test_a_model_vouches_only_for_its_own_split(credit):
    model = od.fit(credit, FORMULA, missing="indicator", split=(60, 20, 20))
    assert "helped to fit" not in model.decide("recall >= 0.8", confidence=0.9).choice.guarantee


def test_a_loaded_model_has_the_same_intervals_on_its_fit(credit, tmp_path):
    model = od.fit(credit, FORMULA, split=(60, 20, 20))
    model.save(tmp_path / "model.json")
    lower, upper = model.scores("test").measures()["auc_lower", "auc_upper"].row(0)
    assert f"({lower:.3f} to {upper:.3f})" in str(od.load(tmp_path / "model.json"))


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


def test_slips_in_arguments_are_named():
    with pytest.raises(od.DataError, match=r"probability=.*logit=.*score="):
        od.scores([0, 1], [0.2, 0.7])
    with pytest.raises(od.DataError, match="level is 95"):
        od.scores([0, 1], probability=[0.2, 0.7]).measures(level=95)


@pytest.mark.parametrize(
    "terms", ["Job", "Age", "Age + Job", "Age * Job + Time + Home", "Price", "Age + Price"]
)
@pytest.mark.parametrize("fitted", [100, 1000, 4000])
def test_new_rows_with_old_scores_are_not_taken_for_fitted(credit, terms, fitted):
    model = od.fit(credit[:fitted], f"Status ~ {terms}")
    assert not labelled_of(model.scores(credit[fitted:])).fitted
    footprint = fitted_of(model).results.footprint
    assert footprint is None or not footprint.are_among(fitted_of(model).scored(credit[fitted:]).rows)


@pytest.mark.parametrize("options", [{}, {"split": (0.6, 0.2, 0.2)}, {"penalty": "ridge"}])
def test_a_matrix_is_let_go_with_its_model(options):
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(5_000, 8))
    model, held = od.fit(matrix, generator.integers(0, 2, 5_000), **options), weakref.ref(matrix)
    gc.disable()  # Or the cycle collector might happen by, and hide a cycle.
    try:
        model = model.decide("max f1")
        del matrix
        assert held() is not None
        del model
        assert held() is None
    finally:
        gc.enable()


def test_a_group_of_empty_arrays_is_refused():
    table = pl.DataFrame({"y": [0, 1, 0, 1], "image": pl.Series([[]] * 4, dtype=pl.Array(pl.Float64, 0))})
    with pytest.raises(od.OddsmithError, match="image holds empty arrays"):
        od.fit(table, "y ~ .")


def test_editing_a_table_of_coefficients_leaves_the_next_one_alone(credit):
    model = od.fit(credit, "Status ~ Age")
    edited = model.coefficients()
    edited[0, "term"] = "Constant"
    assert model.coefficients()["term"].to_list() == ["Intercept", "Age"]
