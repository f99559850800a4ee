"""On a real cluster of worker processes, on loopback."""

import itertools
import os
import pickle
import shutil
import signal
from contextlib import suppress

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from solve.test_partial_separation import separated
from solve.test_rare_levels import towns
from support.scale import assert_same, assert_same_fit, awkward_table, count_passes, write_parts

import oddsmith as od
from oddsmith.api.scores import labelled_of
from oddsmith.cli.running import run
from oddsmith.decision import bins

pytestmark = pytest.mark.slow

FORMULA = "y ~ age + log(income) + site"
SHARES = (0.6, 0.2, 0.2)
SEPARATED = {
    "level": lambda: separated("binary", "level"),
    "count": lambda: separated("ordinal", "count"),
    "flag": lambda: separated("multinomial", "flag"),
    "shrunk": lambda: (towns()[:900], "y ~ x + town", {}),
}


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    return awkward_table()


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="module")
def frame(client, folder):
    frame = dd.read_parquet(folder).persist()
    assert 0 in frame.map_partitions(len).compute().tolist()
    return frame


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"split": SHARES, "weights": "count", "missing": "indicator"}),
        (FORMULA, {"penalty": od.Ridge(3)}),
        (FORMULA, {"penalty": od.Lasso(5)}),
        ("grade ~ age + site", {"split": od.Split(SHARES, time="day")}),
        ("grade ~ age + site", {"ordered": ["low", "mid", "high"]}),
    ],
)
def test_a_dask_frame_gives_the_fit_in_memory(table, frame, formula, options):
    found, expected = od.fit(frame, formula, **options), od.fit(table, formula, **options)
    assert_same_fit(found, expected)
    assert_same(found.effects(), expected.effects(), 1e-6)


def test_a_dask_frame_gives_the_curves_and_pairs_in_memory(table, frame):
    formula = "y ~ s(income) + s(age, site)"
    found, expected = (od.fit(each, formula, split=SHARES, cluster=False) for each in (frame, table))
    assert found.coefficients("wald")["term"].equals(expected.coefficients("wald")["term"])
    assert_same(found.predict(table), expected.predict(table), 1e-6)


def test_a_dask_frame_gives_the_card_in_memory(table, frame):
    formula = "y ~ bins(age) + bins(site) + bins(income, edges=[2000])"
    found, expected = (od.fit(rows, formula, cluster=False).to_points() for rows in (frame, table))
    assert_same(found.scorecard(), expected.scorecard())
    assert_same(found.measures(), expected.measures())


def test_workers_read_paths(client, table, folder, tmp_path):
    expected = od.fit(table, FORMULA, split=SHARES)
    texts = write_parts(table, tmp_path, "csv")
    for source, scheduler in ((folder, client.scheduler.address), (texts, client)):
        assert_same_fit(od.fit(source, FORMULA, split=SHARES, scheduler=scheduler), expected)
    assert_frame_equal(expected.predict(texts, scheduler=client), expected.predict(table))


def test_workers_find_the_header_and_skip_lines(client, table, tmp_path):
    names, *rows = table.write_csv().splitlines(keepends=True)
    path = tmp_path / "export.csv"
    path.write_text("".join([rows[0], names, *rows[:500], '"cut short\n', *rows[500:]]), encoding="cp1252")
    options = {"header": 2, "skip": [503], "scheduler": client}
    found = od.fit(path, FORMULA, **options)
    assert_same_fit(found, od.fit(table, FORMULA))
    assert_frame_equal(found.predict(path, **options), found.predict(table))


@pytest.mark.parametrize("bytes_digested", [2**20, 2**12])
def test_workers_may_have_their_own_copies_of_the_files(client, table, tmp_path, bytes_digested):
    def set_digest(whole, stretch):
        from oddsmith.io import partitions

        partitions._BYTES_DIGESTED, partitions._STRETCH_BYTES = whole, stretch

    path = tmp_path / "rows.parquet"
    table.write_parquet(path, compression="uncompressed")
    client.run(set_digest, bytes_digested, bytes_digested // 16)
    try:
        model = od.fit(path, FORMULA, scheduler=client, cluster=False)
        shutil.copy(path, tmp_path / "copy").replace(path)
        assert_same(model.effects(), od.fit(table, FORMULA, cluster=False).effects(), 1e-6)
        table.with_columns(y=1 - pl.col("y")).write_parquet(tmp_path / "other", compression="uncompressed")
        assert (tmp_path / "other").stat().st_size == path.stat().st_size
        (tmp_path / "other").replace(path)
        with pytest.raises(od.DataError, match=r"rows\.parquet has been changed"):
            model.coefficients("profile")
    finally:
        client.run(set_digest, 2**20, 2**16)


def test_a_dask_array_gives_the_fit_in_memory(client):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(126_000, 6)) * [1, 10, 100, 0.1, 1, 1] + 5
    labels = np.sort(random.logistic(size=len(matrix)) < -1)
    matrix[:, 0] += labels
    matrix[::1000, 2] = np.nan
    # More blocks than one merge takes, cut across the columns too, and labels cut elsewhere.
    blocks = da.from_array(matrix, chunks=((0, *[7000] * 18), (4, 2))).persist()
    beside = da.from_array(labels, chunks=40_000).persist()
    passes, found = count_passes(lambda: od.fit(blocks, beside, split=SHARES))
    assert passes <= 6
    assert_same_fit(found, od.fit(matrix, labels, split=SHARES))
    assert found.scores(blocks, beside).auc == found.scores(matrix, labels).auc
    assert_frame_equal(found.predict(blocks), found.predict(matrix))


def test_decisions_and_the_report_come_from_the_workers(table, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(bins, "MOST_SCORES", 100)
    found, expected = (
        od.fit(
            data.drop(columns="patient") if data is frame else data.drop("patient"), FORMULA, split=SHARES
        ).decide("recall >= 0.8", confidence=0.9)
        for data in (frame, table)
    )
    assert labelled_of(found.scores("test")).pooled
    assert found.choice.threshold == pytest.approx(expected.choice.threshold, rel=1e-9)
    assert_same_fit(found, expected)
    assert_same(found.measures(frame), expected.measures(table))
    assert_same(found.coefficients(cluster="day"), expected.coefficients(cluster="day"), 1e-7)
    assert_same(found.marginal_effects(), expected.marginal_effects(), 1e-7)
    assert str(found).split("Fit")[0] == str(expected).split("Fit")[0]
    found.report(tmp_path / "report.html")
    assert "site" in (tmp_path / "report.html").read_text()


def test_labels_may_come_beside_a_frame(table, frame):
    found = od.fit(frame[["income", "site"]], frame["y"], penalty=od.Ridge(1))
    assert_same_fit(found, od.fit(table["y", "income", "site"], "y", penalty=od.Ridge(1)))


def test_declared_categories_keep_their_order_and_type(client, table):
    rows = table.drop("patient").to_pandas().astype({"y": "category"})
    rows["site"] = (
        rows["site"].astype("category").cat.set_categories(["west", "south", "north", "east", "none"])
    )
    assert_same_fit(od.fit(dd.from_pandas(rows, npartitions=3), FORMULA), od.fit(rows, FORMULA))


def test_an_index_can_put_the_rows_in_time_order(client, table):
    rows = table.drop("patient").sort("day").to_pandas().set_index("day")
    split = od.Split(SHARES, time="day")
    assert_same_fit(
        *(od.fit(each, FORMULA, split=split) for each in (dd.from_pandas(rows, npartitions=3), rows))
    )


def test_the_command_line_joins_a_cluster(client, folder, capsys):
    outputs = []
    for extra in (["--no-stream"], ["--scheduler", client.scheduler.address]):
        assert run(["fit", str(folder), FORMULA, *extra]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


def test_no_rows_give_no_predictions(table, frame):
    model = od.fit(table, FORMULA)
    assert_frame_equal(model.predict(frame[frame["age"] > 1e9]), model.predict(table.clear()))
    model = od.fit(np.arange(6.0), [0, 1, 0, 1, 1, 0])
    assert_frame_equal(model.predict(da.zeros((0, 1))), model.predict(np.zeros((0, 1))))


def test_a_truncated_file_is_named(client, table, tmp_path):
    path = write_parts(table, tmp_path) / "part-11.parquet"
    frame = dd.read_parquet(tmp_path)
    path.write_bytes(path.read_bytes()[:-50])
    for source in (tmp_path, frame):
        with pytest.raises(od.DataError, match=r"part-11\.parquet"):
            od.fit(source, FORMULA, scheduler=client)


def test_rows_that_move_between_passes_are_refused(frame):
    shuffled = frame.map_partitions(lambda rows: rows.iloc[np.random.default_rng().permutation(len(rows))])
    with pytest.raises(od.DataError, match="persist"):
        od.fit(shuffled, FORMULA, split=SHARES)


def test_rows_that_cannot_be_made_again_are_an_error(client, table):
    rows = table.to_pandas()
    futures = client.scatter([rows[:1500], rows[1500:]], hash=False)
    model = od.fit(dd.from_delayed(futures, meta=rows[:0], verify_meta=False), FORMULA)
    client.cancel(futures[:1])
    with pytest.raises(od.OddsmithError, match="gone from the Dask cluster"):
        model.effects()


def test_a_pickle_is_refused_with_the_remedy(frame):
    with pytest.raises(od.DataError, match=r"model\.save"):
        pickle.dumps(od.fit(frame, FORMULA))


def test_killing_a_worker_in_the_middle_of_a_task_gives_the_same_answer(client, table, tmp_path):
    """It dies in a solver's pass, with sums that it has yet to return and its share of the parsed rows."""
    texts, workers = write_parts(table, tmp_path / "parts", "csv"), set(client.nthreads())
    expected = od.fit(texts, FORMULA, scheduler=client)

    def arm(mark):
        from oddsmith.engine.partitioned import OnePassEngine

        calls, reduce = itertools.count(), OnePassEngine.reduce

        def fatal(*arguments):
            result = reduce(*arguments)
            if next(calls) == 5:
                with suppress(FileExistsError):  # Only the first worker to get here dies.
                    mark.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        OnePassEngine.reduce = fatal

    client.run(arm, tmp_path / "killed")
    found = od.fit(texts, FORMULA, scheduler=client)
    assert len(workers - set(client.nthreads())) == 1
    assert_frame_equal(found.coefficients(), expected.coefficients(), check_exact=True)


@pytest.mark.parametrize("case", SEPARATED)
def test_a_separated_fit_is_the_one_in_memory(client, case):
    table, formula, options = SEPARATED[case]()
    expected = od.fit(table, formula, **options)
    found = od.fit(dd.from_pandas(table.to_pandas(), npartitions=2), formula, **options)
    assert found.method == "mle"
    assert found.notes[0] == expected.notes[0]
    assert found.notes[0].kind == "separation"
    for name in ("coefficients", "whole_model"):
        assert_frame_equal(getattr(found, name)(), getattr(expected, name)(), rel_tol=1e-3, abs_tol=1e-4)


def test_na_is_refused_for_an_array(client):
    with pytest.raises(od.DataError, match="na doesn't apply to a Dask array"):
        od.fit(da.ones((10, 2)), da.arange(10) % 2, na=[999])
