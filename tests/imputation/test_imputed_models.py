"""An imputed model as its users meet it: its rows, its file, its summary, its commands and its refusals."""

import datetime
import json
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.dependent import FEW, fit_afresh, model_of, visits, visits_with_gaps

import oddsmith as od
from oddsmith.cli.running import run

FORMULA = "sick ~ dose + arm"
TABLE = visits_with_gaps()
IS_COMPLETE = pl.col("dose").is_not_null() & pl.col("arm").is_not_null()
INCOMPLETE = TABLE.filter(~IS_COMPLETE).height


def words(model):
    return " ".join(str(model).split())


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "clinic"}, {"penalty": "firth"}, {"link": "probit"}], ids=str
)
def test_the_estimates_pool_plain_fits_to_the_completed_tables(options):
    model = od.fit(TABLE, FORMULA, missing=FEW, **options)
    tables = model.completed_tables().partition_by("imputation")
    fits = [od.fit(table, FORMULA, **options).coefficients("wald") for table in tables]
    estimates, errors = (np.array([fit[name] for fit in fits]) for name in ("estimate", "std_error"))
    variances = (errors**2).mean(axis=0) + (1 + 1 / 3) * estimates.var(axis=0, ddof=1)
    pooled = model.coefficients()
    assert pooled["estimate"].to_numpy() == pytest.approx(estimates.mean(axis=0))
    assert pooled["std_error"].to_numpy() == pytest.approx(np.sqrt(variances))
    assert (pooled["df"] < (40 if "cluster" in options else 596)).all()
    assert model.measures()["auc"][0] == pytest.approx(
        np.mean([model.measures(each)["auc"][0] for each in tables])
    )


def test_completed_tables_keep_what_was_observed_and_each_columns_type():
    day = pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=(100 * pl.col("dose")).cast(int))
    table = TABLE.select("sick", day=day, arm=pl.col("arm").cast(pl.Enum(["c", "a", "b"])), region="region")
    completed = od.fit(table, "sick", missing=FEW).completed_tables()
    assert completed.null_count().sum_horizontal()[0] == 0
    assert completed["imputation"].value_counts(sort=True)["count"].to_list() == [600] * 3
    whole = table.with_row_index("row").drop_nulls()
    last = completed.filter(pl.col("row").is_in(whole["row"].to_list()), imputation=3)
    assert_frame_equal(last.drop("imputation", "row"), whole.drop("row"))
    assert set(completed["day"]) <= set(table["day"])


def test_the_seed_decides_and_the_threads_do_not(monkeypatch):
    expected = model_of("imputed").coefficients()
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    assert fit_afresh("imputed").coefficients().equals(expected)
    assert not fit_afresh("imputed", seed=1).coefficients().equals(expected)


def test_without_gaps_the_fit_is_the_ordinary_one():
    model = od.fit(visits(), FORMULA, missing="impute")
    assert model.coefficients().equals(model_of("plain").coefficients())
    assert model.predict(TABLE)["probability"].null_count() == INCOMPLETE


def test_held_out_rows_never_inform_it():
    is_test = pl.int_range(pl.len()) % 3 == 0
    table = TABLE.with_columns(part=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train")))
    changed = table.with_columns(
        dose=pl.when(is_test).then(pl.col("dose") * 50 + 7).otherwise("dose"),
        sick=pl.when(is_test).then(1 - pl.col("sick")).otherwise("sick"),
        arm=pl.when(is_test).then(pl.lit("c")).otherwise("arm"),
    )
    first, second = (
        od.fit(each, "sick ~ ns(dose, 2) + arm", missing=FEW, split="part") for each in (table, changed)
    )
    assert first.coefficients().equals(second.coefficients())
    measures = first.measures()
    assert measures["unscored"].to_list() == [0, table.filter(is_test, ~IS_COMPLETE).height]
    assert measures["n"][0] == 400


def test_each_fold_is_imputed_without_the_rows_that_it_scores(monkeypatch):
    from oddsmith.model.imputed import training

    impute = training.impute
    seen = []
    monkeypatch.setattr(
        training, "impute", lambda rows, *more: seen.append(rows.source_rows) or impute(rows, *more)
    )
    scores = fit_afresh("imputed").scores("out-of-fold")
    assert np.bincount(np.concatenate(seen)).tolist() == [len(seen) - 1] * 600
    assert scores.measures()["n"][0] == 600 - INCOMPLETE


def test_an_incomplete_row_gets_a_problem():
    predictions = model_of("imputed").predict(TABLE)
    assert predictions["problem"][6] == "dose is missing"
    assert predictions["problem"][10] == "arm is missing"
    assert predictions["probability"].null_count() == INCOMPLETE


def test_a_matrix_and_a_table_with_no_complete_row(tmp_path):
    matrix = visits()["dose", "weight"].to_numpy(writable=True)
    matrix[::2, 0] = matrix[1::2, 1] = np.nan
    model = od.fit(matrix, visits()["sick"], missing=FEW)
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").measures()["n"][0] == 600


@pytest.mark.parametrize("kind", ["imputed", "imputed probit survey", "imputed ordinal clustered"])
def test_a_saved_model_gives_the_same_bits(kind, tmp_path):
    model = model_of(kind)
    model.save(tmp_path / "model.json")
    for other in (od.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert other.coefficients().equals(model.coefficients())
        assert other.effects().equals(model.effects())
        assert other.predict(TABLE, interval=True).equals(model.predict(TABLE, interval=True))


@pytest.mark.parametrize(
    "field", [{"imputations": 1}, {"imputations": 9}, {"between": ""}, {"between": None}], ids=str
)
def test_a_file_whose_pooling_was_edited_is_refused(field, tmp_path):
    path = tmp_path / "model.json"
    model_of("imputed").save(path)
    stored = json.loads(path.read_text())
    del stored["checksum"]
    path.write_text(json.dumps(stored))
    assert od.load(path).coefficients().equals(model_of("imputed").coefficients())
    stored["errors"] |= field
    path.write_text(json.dumps(stored))
    with pytest.raises(od.ModelFileError):
        od.load(path)


def test_the_summary_says_what_was_done():
    text = words(model_of("imputed"))
    worst = model_of("imputed").coefficients()["missing_information"].max()
    assert "600 used in the fit" in text
    assert "3 tables by chained equations, with 3 iterations each" in text
    assert f"Missing information is at most {worst:.0%}" in text
    assert f"Missing values in {INCOMPLETE} rows were imputed: dose (85) and arm (54)" in text
    assert f"These figures leave out {INCOMPLETE} rows with missing values" in text
    assert "log-likelihood" not in text


def test_separation_in_only_some_tables_gives_all_of_them_firths_method():
    x = np.linspace(-1, 1, 40)
    table = pl.DataFrame({"y": x > 0, "x": pl.Series(x).scatter([5, 18, 21, 30], None)})
    model = od.fit(table, "y ~ x", missing=od.Impute(6, iterations=3))
    tables = model.completed_tables().partition_by("imputation")
    assert {od.fit(each, "y ~ x").method for each in tables} == {"mle", "firth"}
    assert model.method == "firth"
    estimates = [
        od.fit(each, "y ~ x", penalty="firth").coefficients("wald")["estimate"][1] for each in tables
    ]
    assert model.coefficients()["estimate"][1] == pytest.approx(np.mean(estimates))
    assert "separation" in [note.kind for note in model.notes]


def test_a_separated_level_has_no_interval():
    table = TABLE.with_columns(sick=pl.when(pl.col("region") == 3).then(0).otherwise("sick"))
    found = od.fit(table, "sick ~ dose + C(region)", missing=FEW).coefficients()
    assert found.filter(pl.col("p_value").is_null())["term"].to_list() == ["region[3]"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("sick ~ s(dose)", {}, "can't respect s"),
        ("sick ~ bins(dose)", {}, "can't respect s"),
        ("sick ~ dose + (1 | clinic)", {}, 'use cluster="clinic"'),
        ("sick ~ dose + strata(block)", {}, "matched sets of block"),
        (FORMULA, {"penalty": "ridge"}, "a fit by ridge has none"),
        (FORMULA, {"weights": "count"}, "rows that count several subjects"),
        ("cbind(sick, count) ~ dose", {}, "rows that count several subjects"),
        ("sick ~ dose + doubled", {}, "Wherever doubled is known, it follows exactly"),
        ("sick ~ of_the_sick", {}, "missing in every training row labelled 0"),
        ("sick ~ many", {}, "many has 120 levels"),
        (FORMULA, {"missing": od.Impute(auxiliary="sick")}, "is the outcome"),
        (FORMULA, {"missing": od.Impute(auxiliary="height")}, 'no column "height"'),
        (FORMULA, {"missing": "mice"}, 'missing="impute"'),
    ],
)
def test_refusals(formula, options, message):
    table = TABLE.with_columns(
        count=2,
        doubled=2 * pl.col("dose"),
        of_the_sick=pl.when(pl.col("sick") == 1).then("dose"),
        many=pl.when(pl.col("dose").is_not_null()).then(pl.format("b{}", "block")),
    )
    with pytest.raises(od.OddsmithError, match=message):
        od.fit(table, formula, **{"missing": "impute"} | options)


@pytest.mark.parametrize(
    "settings", [{"imputations": 1}, {"imputations": 10**6}, {"iterations": 0}, {"auxiliary": [3]}], ids=str
)
def test_bad_settings(settings):
    with pytest.raises(od.OddsmithError):
        od.Impute(**settings)


def test_a_path_is_refused():
    with pytest.raises(od.FitError, match="no standard errors"):
        od.path(TABLE, FORMULA, missing="impute")


def test_the_commands(tmp_path, capsys):
    TABLE.write_csv(tmp_path / "visits.csv")
    start = [str(tmp_path / "visits.csv"), FORMULA, "--imputations", "3", "--iterations", "3"]
    assert run(["fit", *start, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["imputation"]["imputations"] == 3
    assert_frame_equal(pl.DataFrame(answer["coefficients"]), model_of("imputed").coefficients())
    output = ["--show", "completed-tables", "--output", str(tmp_path / "completed.csv")]
    assert run(["analyse", *start, "--auxiliary", "region", *output]) == 0
    assert pl.read_csv(tmp_path / "completed.csv").shape == (1800, 6)
    assert run(["fit", *start, "--missing", "drop"]) != 0
    assert "--imputations goes with --missing impute" in capsys.readouterr().err
