"""A streamed fit is the fit in memory, however the rows are divided."""

import gc
import gzip
import pickle
import re
import shutil
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyarrow import parquet
from support.scale import assert_same, assert_same_fit, awkward_table, count_passes, prepared, write_parts

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of
from oddsmith.dataset import opening, value_counts
from oddsmith.dataset.row_groups import cut_parquet
from oddsmith.decision import bins
from oddsmith.formula.terms import spline
from oddsmith.io import files
from oddsmith.io.partitions import File

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
CASES = Path(__file__).parents[1] / "cases"
FORMULA = "y ~ age + log(income) + site"
SHARES = (0.6, 0.2, 0.2)


@pytest.fixture(scope="module")
def table():
    return awkward_table()


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"))


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(files, "PARTITION_BYTES", 48_000)
    monkeypatch.setattr(files, "PARTITION_CELLS", 5_000)


def streamed(data, *arguments, **options):
    model = od.fit(data, *arguments, stream=True, **options)
    assert not prepared(model).in_memory
    return model


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        (FORMULA, {"split": SHARES, "missing": "indicator", "seed": 3}),
        (FORMULA, {"split": SHARES, "weights": "count"}),
        (FORMULA, {"split": (0.7, 0.3), "weights": "share"}),
        (FORMULA, {"split": od.Split(SHARES, by="patient"), "weights": "count"}),
        (FORMULA, {"split": od.Split(SHARES, time="day")}),
        (FORMULA, {"split": "part"}),
        (FORMULA, {"penalty": "firth"}),
        (FORMULA, {"link": "probit", "split": SHARES, "weights": "count"}),
        (FORMULA, {"link": "cloglog", "offset": "share"}),
        ("grade ~ age + site", {"ordered": ["low", "mid", "high"], "link": "cloglog", "split": SHARES}),
        ("y ~ . - grade - part", {"split": SHARES}),
        ("y ~ poly(age, 3) + ns(income, 4) + C(count) + offset(share)", {}),
        ('y ~ age * C(site, reference="south") - 1', {}),
        ("cbind(count, day) ~ age + site", {"split": SHARES}),
        ("grade ~ age + log(income) + site", {"split": SHARES}),
        ("grade ~ age + log(income) + site", {"ordered": ["low", "mid", "high"]}),
    ],
)
def test_a_streamed_fit_is_the_fit_in_memory(table, folder, formula, options):
    found, expected = streamed(folder, formula, **options), od.fit(table, formula, **options)
    assert_same_fit(found, expected)
    for part in expected.parts:
        assert np.array_equal(
            *(labelled_of(each.scores(part, label=each.labels[1])).row_numbers for each in (found, expected))
        )


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge"},
        {"penalty": "lasso", "weights": "count"},
        {"penalty": "ridge", "link": "probit"},
        {"penalty": "ridge", "split": od.Split(SHARES, by="patient")},
        {"penalty": "ridge", "split": od.Split(SHARES, time="day")},
    ],
)
def test_folds_are_those_in_memory(table, tmp_path, options):
    folder = write_parts(table, tmp_path, cuts=[0.6])
    found, expected = streamed(folder, FORMULA, **options), od.fit(table, FORMULA, **options)
    assert found.penalty.strength == pytest.approx(expected.penalty.strength, rel=1e-12)
    assert_same_fit(found, expected, 1e-6)
    ours, theirs = (model.scores("out-of-fold") for model in (found, expected))
    assert np.array_equal(labelled_of(ours).row_numbers, labelled_of(theirs).row_numbers)
    np.testing.assert_allclose(labelled_of(ours).values, labelled_of(theirs).values, atol=1e-6)


def test_every_statistic_is_that_in_memory(table, folder):
    options = {"split": SHARES, "cluster": False}
    found, expected = streamed(folder, FORMULA, **options), od.fit(table, FORMULA, **options)
    for ask in (
        lambda model: model.effects(),
        lambda model: model.whole_model(),
        lambda model: model.coefficients("profile"),
        lambda model: model.coefficients(errors="HC3"),
        lambda model: model.coefficients(cluster="day"),
        lambda model: model.coefficients(cluster="patient"),
        lambda model: model.marginal_effects(),
        lambda model: model.residuals(),
        lambda model: model.hosmer_lemeshow(),
        lambda model: model.lack_of_fit(),
        lambda model: model.stepwise().coefficients(),
        lambda model: model.scores("test").at(0.3, by="part"),
        lambda model: model.decide("recall >= 0.8", confidence=0.9).confusion(),
        lambda model: model.recalibrate().measures(),
    ):
        assert_same(ask(found), ask(expected), 1e-6)
    assert str(found) == str(expected)


def test_a_tall_fit_takes_few_passes_and_effects_share_theirs(tmp_path):
    random = np.random.default_rng(1)
    matrix = random.normal(size=(150_000, 12)) * np.logspace(-1, 2, 12) + 3
    labels = random.logistic(size=len(matrix)) < (matrix - 3) @ (0.4 / np.logspace(-1, 2, 12)) - 2
    table = pl.from_numpy(matrix).with_columns(y=labels).sort("y")
    passes, found = count_passes(lambda: streamed(write_parts(table, tmp_path), "y"))
    assert passes <= 6
    assert count_passes(found.effects)[0] <= 6
    assert_same_fit(found, od.fit(table, "y"))


def test_separation_in_the_last_file_is_found(table, tmp_path):
    table = table.with_columns(y=pl.when(site="west").then(1).otherwise("y"))
    found = streamed(write_parts(table, tmp_path), FORMULA)
    assert found.notes[0].kind == "separation"
    assert_same_fit(found, od.fit(table, FORMULA))


def test_curves_are_learned_from_condensed_values(monkeypatch, tmp_path):
    table = awkward_table(30_000)
    folder, formula = write_parts(table, tmp_path), "y ~ poly(income, 3)"
    assert_same_fit(streamed(folder, formula), od.fit(table, formula))
    monkeypatch.setattr(spline, "MOST_DISTINCT", 4000)
    (income,) = prepared(streamed(folder, "y ~ ns(income, 4)")).encoding.variables
    ranks = np.searchsorted(np.sort(table["income"]), income.curve.knots) / table.height
    np.testing.assert_allclose(ranks, [0, 0.25, 0.5, 0.75, 1], atol=2e-3)


def test_a_glob_a_lazy_frame_and_one_file_are_alike(table, folder, tmp_path, small_partitions):
    table.write_parquet(tmp_path / "whole.parquet")
    expected = od.fit(table, FORMULA, split=SHARES)
    for source in (str(folder / "part-*.parquet"), table.lazy(), tmp_path / "whole.parquet"):
        assert_same_fit(streamed(source, FORMULA, split=SHARES), expected)


@pytest.mark.parametrize(
    ("groups", "pieces"),
    [
        ([400, 500, 0, 300, 1800], [900, 300, 1800]),
        ([20] * 150, [1000] * 3),
        ([10, 6990, 1000], [10, 2330, 2330, 2330, 1000]),
    ],
)
def test_parquet_is_cut_along_its_row_groups(tmp_path, monkeypatch, groups, pieces):
    monkeypatch.setattr("oddsmith.io.partitions._CELLS_FETCHED", 4000)
    table = awkward_table(sum(groups)).with_columns(nested=pl.struct("age", "site"))
    rows, path = table.to_arrow(), tmp_path / "groups.parquet"
    sorting = [parquet.SortingColumn(0, descending=True)]
    with parquet.ParquetWriter(path, rows.schema, write_page_index=True, sorting_columns=sorting) as writer:
        for start, stop in pairwise(accumulate(groups, initial=0)):
            writer.write_table(rows[start:stop])
    found = cut_parquet(files.summarise_file(File.at(path, path.name)), 1000)
    assert [piece.length for piece in found] == pieces
    assert_frame_equal(
        pl.concat(piece.load(None).frame for piece in found), table.unnest("nested", separator=".")
    )


def test_no_partition_waits_for_the_garbage_collector(table, folder, monkeypatch):
    monkeypatch.setattr(bins, "MOST_SCORES", 100)
    gc.freeze()  # Whatever earlier tests left may become garbage at any time, so only new objects count.
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        model = streamed(folder, "y ~ log(income) + site", split=SHARES)
        model.measures(), model.measures(folder, stream=True), model.predict(folder, stream=True)
        gc.collect()
        assert not [each for each in gc.garbage if type(each).__module__.startswith("oddsmith")]
    finally:
        gc.set_debug(0)
        gc.unfreeze()
        gc.garbage.clear()


def test_a_pickled_model_outlives_its_files(table, tmp_path):
    model = streamed(write_parts(table, tmp_path / "parts", "csv"), FORMULA, split=SHARES).decide("max f1")
    pickled = pickle.dumps(model)
    model.save(tmp_path / "model.json")
    with pytest.raises(od.DataError, match="can't be pickled"):
        pickle.dumps(model.scores())
    shutil.rmtree(tmp_path / "parts")
    copy = pickle.loads(pickled)
    assert str(copy) == str(od.load(tmp_path / "model.json"))
    assert_frame_equal(copy.predict(table), model.predict(table), check_exact=True)


def test_size_decides_whether_to_stream(table, folder, tmp_path, monkeypatch):
    pl.concat([table] * 15).write_csv(one := tmp_path / "one.csv")
    sources = (folder, table.lazy(), one)
    small = [od.fit(source, FORMULA) for source in sources]
    assert all(prepared(model).in_memory for model in small)
    assert_same_fit(small[0], od.fit(table, FORMULA))
    assert len(fitted_of(small[0]).inputs) == 6
    monkeypatch.setattr(opening, "available_memory", lambda: 200_000)
    assert not any(prepared(od.fit(source, FORMULA)).in_memory for source in sources)
    assert all(prepared(od.fit(source, FORMULA, stream=False)).in_memory for source in sources)


def test_folders_named_for_a_column_give_that_column(table, tmp_path):
    table = table.sort("count", maintain_order=True)
    for (count,), rows in table.group_by("count"):
        (tmp_path / f"count={count}").mkdir()
        rows.drop("count").write_parquet(tmp_path / f"count={count}" / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_same_fit(streamed(tmp_path, "y ~ age + count"), od.fit(table, "y ~ age + count"))


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
@pytest.mark.parametrize("stream", [True, None])
def test_files_keep_the_categories_and_index_of_pandas(table, tmp_path, small_partitions, suffix, stream):
    rows = table.select("y", "age", "grade", "site", "count").to_pandas().sort_values("y", kind="stable")
    rows["grade"] = pd.Categorical(rows["grade"], ["low", "mid", "high"], ordered=True)
    rows["site"] = pd.Categorical(rows["site"], sorted(set(rows["site"].dropna()), reverse=True))
    rows["count"] = rows["count"].astype("category")
    rows.index = pd.Index(np.linspace(0, 1, len(rows)) ** 2, name="position")
    for number, part in enumerate([rows[:1000], rows[1000:]]):
        getattr(part, f"to_{suffix}")(tmp_path / f"{number}.{suffix}")
    for formula, options in (("y ~ .", {}), ("grade ~ age + position", {"ordered": True})):
        found, expected = (
            od.fit(tmp_path, formula, stream=stream, **options),
            od.fit(rows, formula, **options),
        )
        assert_same(found.coefficients(), expected.coefficients(), 1e-7)


def test_groups_of_columns_stream(tmp_path):
    random = np.random.default_rng(2)
    pixels = random.integers(0, 255, (2000, 2, 3), dtype=np.uint8)
    table = pl.DataFrame({"pixel": pixels, "y": random.logistic(size=2000) < pixels[:, 0, 1] / 100 - 1})
    folder = write_parts(table, tmp_path)
    for formula in ("y ~ pixel", "y ~ pixel_2"):
        found, expected = streamed(folder, formula, split=SHARES), od.fit(table, formula, split=SHARES)
        assert_same_fit(found, expected)
        assert_frame_equal(found.predict(folder, stream=True), found.predict(table))


def _messy(table):
    """Columns whose first pieces mislead."""
    row = pl.int_range(pl.len())
    return table.sort("share").select(
        row.alias("n"),
        pl.format("A{}", row).alias("ticket"),
        y=pl.when(row == 5).then(pl.lit(" YES")).when(y=1).then(pl.lit("yes")).otherwise(pl.lit("no")),
        stray=pl.when((row > 2000) & (row % 40 == 0))
        .then(pl.lit("oops"))
        .otherwise(pl.col("income").round(3).cast(str)),
        later=pl.when(row < 1000).then(pl.col("day").cast(str)).otherwise((pl.col("day") / 8).cast(str)),
        code=pl.when(row < 2000).then((pl.col("count") + 10).cast(str)).otherwise(pl.format("0{}", "count")),
        price=pl.format("${}", (pl.col("income") % 7).round(2)),
        when=pl.format("{}/{}/2024", 1 + pl.col("day") % (12 + 16 * (row > 2700)), 1 + pl.col("count") * 3),
        rare=pl.when(row > 1500).then(pl.col("income") % 1),
        blank=pl.lit(None, str),
        flag=pl.when(row % 50 == 0).then(pl.lit("n/a")).otherwise((pl.col("age") > 50).cast(str)),
        note=pl.when(site="east")
        .then(pl.lit('two\nlines, "quoted"'))
        .when(row % 70 == 0)
        .then(pl.lit("?"))
        .otherwise(pl.col("site") + "é"),
    )


def _gist(model):
    """The notes, apart from their order and which value they quote as an example."""
    return sorted((note.kind, note.columns, note.message.split("$")[0]) for note in model.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: f"Exported 2024\n\n{text}Source: the ledger\n".replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("cp1252"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_messy_csv_is_read_as_it_is_in_memory(table, tmp_path, small_partitions, save):
    (path := tmp_path / "messy.csv").write_bytes(save(_messy(table).write_csv()))
    found, expected = streamed(path, "y", missing="indicator"), od.fit(path, "y", missing="indicator")
    assert len(prepared(found).engine.partitions) > 4
    assert _gist(found) == _gist(expected)
    assert_same(found.coefficients(), expected.coefficients(), 1e-7)
    assert_frame_equal(found.predict(path, stream=True), found.predict(path))


def test_columns_with_more_values_than_are_counted(table, tmp_path, small_partitions, monkeypatch):
    monkeypatch.setattr(value_counts, "MOST_VALUES", 300)
    _messy(table).with_columns(patient_id=table["patient"]).write_csv(path := tmp_path / "messy.csv")
    found, expected = (
        od.fit(path, "y", missing="indicator", split=SHARES, stream=each) for each in (True, False)
    )
    assert _gist(found) == _gist(expected)
    assert_same(found.coefficients(), expected.coefficients(), 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("path", [CREDIT, *sorted(CASES.glob("*.csv"))], ids=lambda path: path.stem)
def test_awkward_tables_fit_or_fail_as_in_memory(path, monkeypatch):
    monkeypatch.setattr(files, "PARTITION_BYTES", max(path.stat().st_size // 4, 30))
    label = next((name for name in ("Status", "y") if name in od.read(path).columns), "y")
    options = {"event": "bad"} if label == "Status" else {}
    try:
        expected = od.fit(path, label, **options)
    except od.OddsmithError as error:
        with pytest.raises(type(error), match=f"^{re.escape(str(error))}$"):
            streamed(path, label, **options)
    else:
        assert_same_fit(streamed(path, label, **options), expected, 1e-7)


def test_a_csv_is_parsed_once_and_leaves_nothing_behind(table, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    folder = write_parts(table, tmp_path / "parts", "csv")
    parses, parse = [], pl.scan_csv
    monkeypatch.setattr(
        pl, "scan_csv", lambda *given, **options: parses.append(1) or parse(*given, **options)
    )
    model = streamed(folder, FORMULA)
    model.effects()
    assert len(parses) == 6
    assert list(scratch.iterdir())
    assert_same_fit(model, od.fit(table, FORMULA))
    del model
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("suffix", "spoil", "words"),
    [
        ("parquet", lambda path, _: path.write_bytes(path.read_bytes()[:-50]), "in full"),
        ("parquet", lambda path, _: path.write_bytes(b""), "empty"),
        ("parquet", lambda path, rows: rows.drop("age").write_parquet(path), "age"),
        (
            "parquet",
            lambda path, rows: rows.with_columns(age=pl.lit("old")).write_parquet(path),
            "age holds text",
        ),
        ("parquet", lambda path, rows: rows.with_columns(income=0.0).write_parquet(path), "infinite"),
        ("csv", lambda path, _: path.write_bytes(path.read_bytes()[:-40]), "cut short"),
        ("csv", lambda path, rows: rows.rename({"age": "years"}).write_csv(path), "age"),
    ],
)
@pytest.mark.parametrize("stream", [True, None])
def test_a_bad_file_is_named(table, tmp_path, suffix, spoil, words, stream):
    spoil(write_parts(table, tmp_path, suffix) / f"part-10.{suffix}", table.head(50))
    named = "" if words == "infinite" and not stream else f"part-10.{suffix}"
    with pytest.raises(od.DataError, match=words) as raised:
        od.fit(tmp_path, FORMULA, stream=stream)
    assert named in str(raised.value)


def test_a_ragged_line_is_found_by_its_number(table, tmp_path, small_partitions):
    lines = table.write_csv().splitlines()
    lines[2000] += ",extra"
    (tmp_path / "ragged.csv").write_text("\n".join(lines))
    with pytest.raises(od.DataError, match=r"ragged\.csv, line 2,001 has 11 fields"):
        streamed(tmp_path / "ragged.csv", FORMULA)


def test_a_file_changed_since_the_fit_is_noticed(table, tmp_path):
    model = streamed(write_parts(table, tmp_path), FORMULA, split=SHARES, cluster=False)
    table.head(300).with_columns(age=1.0).write_parquet(tmp_path / "part-7.parquet")
    for ask in (model.effects, model.measures):
        with pytest.raises(od.DataError, match=r"part-7\.parquet has been changed"):
            ask()


def test_mistakes_are_explained(table, folder, tmp_path):
    for call, words in (
        (lambda: od.fit(tmp_path, "y"), "holds no tables"),
        (lambda: od.fit(str(tmp_path / "*.parquet"), "y"), "No file matches"),
        (lambda: od.fit(list(folder.iterdir()), "y"), "Give their folder"),
        (lambda: streamed(folder, "y ~ agee"), 'Did you mean "age"'),
        (lambda: streamed(table.lazy(), "y ~ agee"), 'Did you mean "age"'),
        (lambda: streamed(folder, "income ~ age"), "looks continuous"),
        (lambda: streamed(folder, table["y"]), "as a column"),
        (lambda: od.fit(table, "y", scheduler="tcp://127.0.0.1:1"), "needs paths"),
    ):
        with pytest.raises(od.DataError, match=words):
            call()


def test_no_rows_give_no_predictions(table, tmp_path):
    model, empty = od.fit(table, FORMULA), table.select("y", "age", "income", "site").clear()
    empty.write_csv(tmp_path / "a.csv")
    empty.write_parquet(tmp_path / "b.parquet")
    for source in (tmp_path / "a.csv", tmp_path / "b.parquet", tmp_path, empty.lazy()):
        assert_frame_equal(model.predict(source, stream=True), model.predict(empty))
        with pytest.raises(od.DataError, match="no rows"):
            od.fit(source, FORMULA, stream=True)
    with pytest.raises(od.DataError, match='no column "age"'):
        model.predict(empty.drop("age").lazy(), stream=True)
    with pytest.raises(od.OddsmithError, match=r"a\.csv"):
        model.predict_to(tmp_path / "a.csv", tmp_path)


def test_no_rows_may_have_groups(tmp_path):
    rows = pl.DataFrame({"p1": [1, 2, 3, 4, 5, 6], "p2": [1, 0, 0, 1, 1, 0], "y": [0, 1, 0, 1, 0, 1]})
    model, path = od.fit(rows, "y", groups={"p": (2,)}), tmp_path / "none.csv"
    rows.clear().write_csv(path)
    assert model.predict(path, groups={"p": (2,)}, stream=True).is_empty()


@pytest.mark.parametrize("stream", [None, True, False])
def test_a_damaged_file_under_a_query_is_a_clear_error(table, tmp_path, stream):
    path = write_parts(table, tmp_path) / "part-11.parquet"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(od.DataError, match="Can't read the LazyFrame"):
        od.fit(pl.scan_parquet(tmp_path), FORMULA, stream=stream)


def test_spaced_whole_numbers_stay_whole(tmp_path):
    (path := tmp_path / "spaced.csv").write_text("y , x\n" + "0 , 1\n1 , 2\n0 , 3\n1 , 1\n" * 5)
    decisions = streamed(path, "y").predict({"x": [1]})["decision"]
    assert decisions.dtype == pl.Int64
