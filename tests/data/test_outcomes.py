"""Outcomes that would give the wrong kind of model: shares, codes for no answer, and undeclared orders."""

from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from polars.testing import assert_frame_equal
from support.routes import estimates, every_route, fit_by

import oddsmith as od
from oddsmith.base.errors import DataError

SAVED = Path(__file__).parent / "saved"
DOSES = pd.read_csv(SAVED / "proportion_with_weights.csv")
ASTHMA = pd.read_csv(SAVED / "label_yes_no_refused.csv")
LIKERT = pd.read_csv(SAVED / "likert_unordered_category.csv")
AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
# From R: glm(share ~ dose, binomial, weights = n), glm(asthma == 1 ~ age) without 7 and 9, and MASS::polr.
DOSE_FIT = {"Intercept": -3.604118563503, "dose": 0.791366498282}
AGE_SLOPE = 0.0419872546208
AGREEMENT_SLOPE = 1.14295276909


def outcome(counts):
    """A table with these counts of each label, and a predictor of noise."""
    labels = np.repeat(list(counts), list(counts.values()))
    return {"y": labels, "x": np.random.default_rng(0).normal(size=len(labels))}


@every_route
def test_shares_with_trials_as_weights_are_binomial(route, tmp_path):
    model = fit_by(route, DOSES, tmp_path, "share ~ dose", weights="n")
    assert estimates(model) == pytest.approx(DOSE_FIT, rel=1e-8)
    assert model.coefficients("wald")["std_error"][1] == pytest.approx(0.0831083786053, rel=1e-7)
    assert model.labels == (0, 1)
    assert "shares" in [note.kind for note in model.notes]


@every_route
def test_shares_without_trials_point_to_cbind(route, tmp_path):
    with pytest.raises(DataError, match=r"cbind\(events, others\)"):
        fit_by(route, pd.concat([DOSES] * 20), tmp_path, "share ~ dose")


def test_shares_beside_a_matrix():
    matrix, shares, trials = (DOSES[each].to_numpy() for each in (["dose"], "share", "n"))
    for given in (matrix, da.from_array(matrix, chunks=3)):
        assert estimates(od.fit(given, shares, weights=trials))["x1"] == pytest.approx(DOSE_FIT["dose"])


def test_rounded_shares_are_fitted_as_they_are():
    rounded = DOSES.assign(share=[0.1, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.9], n=7)
    counts = rounded.assign(dead=7 * rounded["share"])
    expected = estimates(od.fit(counts, "cbind(dead, n - dead) ~ dose"))
    assert estimates(od.fit(rounded, "share ~ dose", weights="n")) == pytest.approx(expected)


def test_two_shares_are_not_two_labels():
    model = od.fit({"drug": [0, 1], "share": [0.3, 0.6], "n": [100, 100]}, "share ~ drug", weights="n")
    assert np.exp(estimates(model)["drug"]) == pytest.approx(60 / 40 / (30 / 70))


@pytest.mark.parametrize("stream", [False, True])
def test_shares_are_split_and_scored_as_their_counts_are(stream, tmp_path):
    path = SAVED / "proportion_with_weights.csv"
    shares = od.fit(path, "share ~ dose", weights="n", split=(70, 30), stream=stream)
    counts = od.fit(path, "cbind(dead, n - dead) ~ dose", split=(70, 30), stream=stream)
    assert_frame_equal(shares.measures(), counts.measures())
    shares.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.scores(path, stream=stream).auc == pytest.approx(counts.scores(path).auc)


def test_shares_that_only_later_partitions_show():
    ends = pd.DataFrame({"dose": [0, 9] * 4, "n": 5, "dead": [0, 5] * 4, "share": [0.0, 1.0] * 4})
    table = pd.concat([ends, DOSES], ignore_index=True)
    model = od.fit(dd.from_pandas(table, npartitions=2), "share ~ dose", weights="n")
    assert estimates(model) == pytest.approx(estimates(od.fit(table, "cbind(dead, n - dead) ~ dose")))


@pytest.mark.parametrize(
    "column", [DOSES["dead"], 100 * DOSES["share"], [f"{25 * (n % 4)}%" for n in range(8)]]
)
def test_counts_and_percents_of_events_are_no_labels(column):
    with pytest.raises(DataError, match="cbind"):
        od.fit(DOSES.assign(y=column), "y ~ dose", weights="n")


@every_route
def test_codes_for_no_answer_are_refused_until_na_settles_them(route, tmp_path):
    with pytest.raises(DataError, match=r"stray labels.*7 \(24 rows\).*na=\{'asthma': \[7, 9\]\}"):
        fit_by(route, ASTHMA, tmp_path, "asthma ~ age")
    model = fit_by(route, ASTHMA, tmp_path, "asthma ~ age", event=1, na=[7, 9])
    assert estimates(model)["age"] == pytest.approx(AGE_SLOPE)
    assert fit_by(route, ASTHMA, tmp_path, "asthma ~ age", na=[]).labels == (1, 2, 7, 9)


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        ({0: 200, 1: 200, 9: 60}, {}),
        ({1: 200, 2: 200, 8: 20, 9: 3}, {"na": [8]}),
        ({1: 200, 2: 200, -9: 20, -1: 30}, {}),
        ({1: 100, 2: 100, 3: 100, 99: 150}, {}),
        ({1: 50, 2: 50, 3: 50, 4: 50, 5: 50, 7: 4, 9: 2}, {"ordered": True}),
        ({"yes": 200, "no": 200, "Refused": 30}, {}),
        ({"smoker": 200, "never": 200, "Don't know": 12}, {}),
    ],
)
def test_other_non_answers(counts, options):
    with pytest.raises(DataError, match=r"stray labels.*na="):
        od.fit(outcome(counts), "y ~ x", **options)


@pytest.mark.parametrize(
    "labels",
    [["<=50K", ">50K", "<=50K.", ">50K."], ["smoker", "non-smoker", "non smoker"], ["a", "b", "c", "'c'"]],
)
def test_labels_that_differ_only_in_punctuation(labels):
    with pytest.raises(DataError, match="stray labels that differ only in punctuation"):
        od.fit(outcome(dict.fromkeys(labels, 50)), "y ~ x")


@pytest.mark.parametrize(
    "counts",
    [
        {0: 100, 1: 100, 7: 100},
        {0: 891, 1: 319, 2: 42, 3: 20, 4: 22, 5: 6, 8: 9},
        {1: 70, 2: 76, 3: 17, 5: 13, 6: 9, 7: 29},
        {-1: 10, 0: 100, 1: 100},
        {-2: 9, -1: 30, 1: 90, 2: 90},
        {0.0: 354, 0.5: 44, 1.0: 20},
        {"Yes": 474, "No": 364, "Not sure": 72},
        dict.fromkeys(["A+", "A", "A-", "C", "C++", "C#", "<5", ">5", "1.5", "15"], 30),
    ],
)
def test_real_classes_stay(counts):
    assert set(od.fit(outcome(counts), "y ~ x").labels) == set(counts)


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    def save(table, labels):
        path = tmp_path / f"survey.{request.param}"
        getattr(pyreadstat, f"write_{request.param}")(table, path, variable_value_labels=labels)
        return path

    return save


@pytest.mark.parametrize("stream", [False, True])
def test_a_labelled_outcome_by_code_or_by_label(labelled, stream):
    path = labelled(ASTHMA, {"asthma": {1: "Has asthma", 2: "None", 7: "Don't know", 9: "Refused"}})
    with pytest.raises(DataError, match=r"Refused \(8 rows\).*na=\{'asthma': \[7, 9\]\}"):
        od.fit(path, "asthma ~ age", stream=stream)
    for event, na in ((1, [7, 9]), ("1", [7, 9]), ("has asthma", ["Refused", "Don't know"])):
        model = od.fit(path, "asthma ~ age", event=event, na=na, stream=stream)
        assert model.labels == ("None", "Has asthma")
        assert estimates(model)["age"] == pytest.approx(AGE_SLOPE)
    assert model.scores(path, stream=stream).auc == pytest.approx(model.scores().auc)
    assert len(od.fit(path, "asthma ~ age", na=[], stream=stream).labels) == 4


def test_a_code_is_not_taken_for_the_word_that_it_usually_means(labelled):
    path = labelled(ASTHMA[ASTHMA["asthma"] < 3], {"asthma": {1: "No", 2: "Yes"}})
    assert od.fit(path, "asthma ~ age").event == "Yes"
    assert od.fit(path, "asthma ~ age", event=1).event == "No"
    assert od.fit(path, "asthma ~ age", event=2).event == "Yes"


def test_labelled_codes_are_classes_and_bare_ones_are_strays(labelled):
    table = ASTHMA[ASTHMA["asthma"] != 7]
    assert len(od.fit(labelled(table, {"asthma": {1: "a", 2: "b", 9: "Other"}}), "asthma ~ age").labels) == 3
    with pytest.raises(DataError, match=r"stray labels.*\[9\]"):
        od.fit(labelled(table, {"asthma": {1: "a", 2: "b"}}), "asthma ~ age")


def test_labelled_zeros_and_ones_score_a_model_of_either(labelled):
    table = ASTHMA[ASTHMA["asthma"] < 3].assign(asthma=lambda rows: 2 - rows["asthma"])
    path = labelled(table, {"asthma": {0: "well", 1: "ill"}})
    by_label, by_code = od.fit(path, "asthma ~ age"), od.fit(table, "asthma ~ age")
    assert by_label.event == "ill"
    assert by_label.scores(path).auc == by_code.scores(path).auc == by_code.scores().auc


def test_labelled_ratings_are_ordered_by_their_codes(labelled):
    table = LIKERT.assign(answer=LIKERT["answer"].map(AGREEMENT.index) + 1)
    path = labelled(table, {"answer": dict(enumerate(AGREEMENT, start=1))})
    for ordered in (True, [1, 2, 3, 4, 5], AGREEMENT):
        assert estimates(od.fit(path, "answer ~ x", ordered=ordered))["x"] == pytest.approx(AGREEMENT_SLOPE)


def test_a_scale_with_a_few_labels_keeps_its_numbers(labelled):
    table = pd.DataFrame(outcome({0: 30, 1: 30, 2: 30, 3: 30, 4: 30}))
    path = labelled(table, {"y": {0: "never", 4: "always"}})
    assert od.fit(path, "y ~ x", ordered=["always", 3, 2, 1, "never"]).labels == (4, 3, 2, 1, 0)
    ages = pd.DataFrame(outcome(dict.fromkeys(range(20, 90), 2)))
    with pytest.raises(DataError, match="looks continuous"):
        od.fit(labelled(ages, {"y": {89: "89 or older"}}), "y ~ x")


def ranked():
    return LIKERT.astype({"answer": pd.CategoricalDtype(AGREEMENT, ordered=True)})


@every_route
def test_a_declared_order_survives(route, tmp_path):
    model = fit_by(route, ranked(), tmp_path, "answer ~ x", ordered=True)
    assert model.labels == tuple(AGREEMENT)
    assert estimates(model)["x"] == pytest.approx(AGREEMENT_SLOPE)


@every_route
def test_unordered_categories_declare_no_order(route, tmp_path):
    table = LIKERT.astype({"answer": "category"})
    with pytest.raises(DataError, match=r"order isn't known.*List them"):
        fit_by(route, table, tmp_path, "answer ~ x", ordered=True)
    model = fit_by(route, table, tmp_path, "answer ~ x", ordered=AGREEMENT)
    assert estimates(model)["x"] == pytest.approx(AGREEMENT_SLOPE)


def through(carrier, table, folder):
    if carrier == "feather":
        table.to_feather(folder / "table.feather")
        return folder / "table.feather"
    if carrier == "dask parquet":
        dd.from_pandas(table, npartitions=3).to_parquet(folder / "parts")
        return dd.read_parquet(folder / "parts")
    if carrier == "row groups":
        table.sort_values("answer").to_parquet(folder / "groups.parquet", row_group_size=50)
        return folder / "groups.parquet"
    if carrier == "duckdb":
        return duckdb.from_df(table)
    if carrier == "columns":
        return dict(table.items())
    arrow = pa.table(table)
    return {"arrow": arrow, "batch": arrow.to_batches()[0], "reader": arrow.to_reader()}[carrier]


@pytest.mark.parametrize("stream", [None, True, False])
@pytest.mark.parametrize(
    "carrier", ["feather", "dask parquet", "row groups", "duckdb", "columns", "arrow", "batch", "reader"]
)
def test_orders_through_other_libraries(carrier, stream, tmp_path):
    model = od.fit(through(carrier, ranked(), tmp_path), "answer ~ x", ordered=True, stream=stream)
    assert estimates(model)["x"] == pytest.approx(AGREEMENT_SLOPE)
    unordered = through(carrier, LIKERT.astype({"answer": "category"}), tmp_path)
    with pytest.raises(DataError, match="order isn't known"):
        od.fit(unordered, "answer ~ x", ordered=True, stream=stream)


def test_other_categories_without_an_order(tmp_path):
    ranked().to_parquet(tmp_path / "plain.parquet", use_dictionary=False)
    sources = [
        tmp_path / "plain.parquet",
        pl.DataFrame(LIKERT).cast({"answer": pl.Categorical}),
        dd.from_pandas(LIKERT, npartitions=3).astype({"answer": "category"}),
    ]
    for source in sources:
        with pytest.raises(DataError, match="order isn't known"):
            od.fit(source, "answer ~ x", ordered=True)
    with pytest.raises(DataError, match="order isn't known"):
        od.fit(LIKERT[["x"]], LIKERT["answer"].astype("category"), ordered=True)


@every_route
@pytest.mark.parametrize("kind", [int, str])
def test_unordered_categories_of_numbers_go_by_value(route, kind, tmp_path):
    points = LIKERT["answer"].map(AGREEMENT.index) + 8
    table = LIKERT.assign(answer=points.astype(kind).astype("category"))
    model = fit_by(route, table, tmp_path, "answer ~ x", ordered=True)
    assert model.labels == tuple(map(kind, range(8, 13)))
    assert estimates(model)["x"] == pytest.approx(AGREEMENT_SLOPE)


@pytest.mark.parametrize("stream", [False, True])
def test_files_with_different_categories_declare_no_order(stream, tmp_path):
    ranked().to_parquet(tmp_path / "2.parquet")
    fewer = ranked().query("answer != 'Neutral'")
    fewer.assign(answer=fewer["answer"].cat.remove_unused_categories()).to_parquet(tmp_path / "1.parquet")
    for source in [tmp_path, dd.read_parquet(tmp_path)][: 1 + stream]:
        with pytest.raises(DataError, match="order isn't known"):
            od.fit(source, "answer ~ x", ordered=True, stream=stream)
        assert od.fit(source, "answer ~ x", ordered=AGREEMENT, stream=stream).labels == tuple(AGREEMENT)


def test_reading_a_table_first_does_not_make_up_an_order():
    with pytest.raises(DataError, match="order isn't known"):
        od.fit(od.read(LIKERT.astype({"answer": "category"})), "answer ~ x", ordered=True)
    assert od.fit(od.read(ranked()), "answer ~ x", ordered=True).labels == tuple(AGREEMENT)
