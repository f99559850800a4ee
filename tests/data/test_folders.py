"""A folder gives every row that belongs to it, once, or an error."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import oddsmith as od
from oddsmith.api import tables
from oddsmith.dataset.access import open_dataset
from oddsmith.io.images.table import looks_like_images

SAVED = Path(__file__).parent / "saved"


def put(path, *numbers):
    """A table whose rows are known by their numbers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pl.DataFrame({"x": numbers, "y": [number % 2 for number in numbers]})
    writers = {".parquet": table.write_parquet, "": table.write_parquet, ".json": table.write_json}
    writers.get(path.suffix, table.write_csv)(path)
    return path


def table_of(source):
    return open_dataset(source, {"stream": False}).collect()


def numbers_in(source):
    return sorted(table_of(source).frame["x"])


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**/*.parquet", "**"])
def test_links_are_followed_and_no_file_counts_twice(tmp_path, pattern):
    folder = tmp_path / "table"
    put(folder / "year=2023/0.parquet", 1, 2)
    put(tmp_path / "archive/old/0.parquet", 3)
    put(tmp_path / "unrelated.parquet", 99)
    (folder / "year=2022").symlink_to(tmp_path / "archive/old")
    (folder / "latest").symlink_to("year=2023")
    (folder / "year=2023/again.parquet").symlink_to("0.parquet")
    (folder / "year=2023/loop").symlink_to(folder)
    (folder / "up").symlink_to("..")
    assert table_of(folder / pattern).frame.select("x", "year").rows() == [(3, 2022), (1, 2023), (2, 2023)]


@pytest.mark.parametrize("pattern", ["", "*/*.csv"])
def test_what_cannot_be_seen_is_an_error(tmp_path, monkeypatch, pattern):
    put(tmp_path / "a/0.csv", 1)
    put(tmp_path / "b/0.csv", 2)
    (tmp_path / "c").symlink_to(tmp_path / "unmounted")
    with pytest.raises(od.DataError, match=r"c is a link to .*unmounted"):
        table_of(tmp_path / pattern)
    (tmp_path / "c").unlink()
    scandir = os.scandir

    def guarded(folder):  # An administrator may read a folder whatever its mode.
        if folder == tmp_path / "b":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.raises(od.DataError, match=r"folder .*b: Permission denied"):
        table_of(tmp_path / pattern)
    assert numbers_in(tmp_path / "a*/*.csv") == [1]


def test_every_file_with_the_columns_is_read(tmp_path):
    for number, name in enumerate(
        ["a.csv", "b.txt", "c.json", "d.dat", "000000_0", "e.export", "_k=1/f.csv"]
    ):
        put(tmp_path / name, number, number + 10)
    for name in ("a.csv.bak", "a.csv~", "~$a.csv", "_temporary/a.csv", ".hidden.csv"):
        put(tmp_path / name, 99)
    (tmp_path / "README.txt").write_text("x,y\nare the columns")
    (tmp_path / "codebook.txt").write_text("variable,meaning\nx,dose\ny,outcome\n")
    (tmp_path / "types.json").write_text('{"x": "float", "y": "int"}')
    (tmp_path / "DONE").touch()
    (tmp_path / "chart.png").touch()
    table = open_dataset(tmp_path, {"stream": False}, wanted=["x"]).collect()
    assert sorted(table.frame["x"]) == [*range(7), *range(10, 17)]
    assert "DONE, codebook.txt and types.json" in table.metadata.notes[0].message
    assert not looks_like_images(tmp_path)


def test_workbooks_of_every_kind_are_read(tmp_path):
    for number, suffix in enumerate(["csv", "xls", "ods"]):
        shutil.copy(SAVED / f"table.{suffix}", tmp_path / f"{number}.{suffix}")
    assert table_of(tmp_path).frame.equals(pl.concat([od.read(SAVED / "table.csv")] * 3))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv.zst", "anything", r"b\.csv\.zst may hold rows.*\*\.csv"),
        ("a.json", '[{"x": 1, "y": 1}]', "same rows in two formats"),
        ("b.json", '[{"x": 1, "y": 1}, {"x"', r"b\.json"),
        ("b.txt", "3,1\n5,0\n8,1\n", r"b\.txt doesn't have the same columns"),
        ("b.txt", "x,y,z\n3,1,2\n", r"b\.txt doesn't have the same columns"),
    ],
)
def test_a_file_that_may_hold_rows_is_never_passed_over(tmp_path, name, content, message):
    put(tmp_path / "a.csv", 1, 2)
    (tmp_path / name).write_text(content)
    with pytest.raises(od.DataError, match=message):
        table_of(tmp_path)
    assert numbers_in(tmp_path / "*.csv") == [1, 2]


def commit(table, version, *actions):
    (table / "_delta_log").mkdir(parents=True, exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)) + "\n")


@pytest.fixture
def delta(tmp_path):
    """Rows 1 and 2 were replaced by 3, 4 was added, and 5 is from a write that never finished."""
    for number in range(1, 6):
        put(tmp_path / f"site=a b/{number}.parquet", number)
    first, second, third, fourth = ({"path": f"site=a%20b/{number}.parquet"} for number in range(1, 5))
    commit(tmp_path, 0, {"protocol": {"minReaderVersion": 1}}, {"add": first}, {"add": second})
    commit(tmp_path, 1, {"add": third}, {"remove": first}, {"remove": second})
    commit(tmp_path, 2, {"add": fourth})
    return tmp_path


@pytest.mark.parametrize("part", ["", "site=a b", "*/*.parquet", "**/*.parquet"])
def test_a_delta_table_gives_its_current_rows(delta, part):
    assert numbers_in(delta / part) == [3, 4]


def test_a_delta_log_may_start_from_a_checkpoint(delta):
    for version in (0, 1):
        (delta / f"_delta_log/{version:020}.json").unlink()
    with pytest.raises(od.DataError, match="lacks some versions"):
        table_of(delta)
    state = pl.DataFrame({"add": [{"path": "site=a%20b/3.parquet"}, None], "remove": [None, {"path": "x"}]})
    state.write_parquet(delta / f"_delta_log/{1:020}.checkpoint.parquet")
    assert numbers_in(delta) == [3, 4]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            {"add": {"path": "site=a%20b/4.parquet", "deletionVector": {"cardinality": 1}}},
            "marked as deleted",
        ),
        ({"add": {"path": "site=a%20b/6.parquet"}}, r"lacks its file site=a b/6\.parquet"),
        ({"add": {"path": "../1.parquet"}}, "outside its folder"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "other names"),
        ({"protocol": {"readerFeatures": ["v2Checkpoint"]}}, "v2Checkpoint"),
    ],
)
def test_a_delta_table_that_its_files_do_not_tell_is_refused(delta, action, message):
    commit(delta, 3, action)
    with pytest.raises(od.DataError, match=message):
        table_of(delta)


@pytest.mark.parametrize(
    ("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
@pytest.mark.parametrize("part", ["", "data", "data/*.parquet"])
def test_other_tables_that_keep_old_rows_are_refused(tmp_path, mark, name, part):
    path = put(tmp_path / "data/0.parquet", 1, 2)
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    with pytest.raises(od.DataError, match=name):
        table_of(tmp_path / part)
    assert numbers_in(path) == [1, 2]


@pytest.mark.parametrize("stream", [False, True])
def test_times_with_and_without_zones_are_all_taken_to_utc(tmp_path, stream):
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 30), "1d", eager=True)
    table = pl.DataFrame({"t": times, "y": [0, 1, 0, 0, 0, 1, 0, 1, 1, 1] * 3})
    in_tokyo = pl.col("t").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    table[:10].with_columns(pl.col("t").dt.date()).write_parquet(tmp_path / "a.parquet")
    table[10:20].with_columns(in_tokyo).write_parquet(tmp_path / "b.parquet")
    table[20:].with_columns(pl.col("t").dt.cast_time_unit("ns")).write_parquet(tmp_path / "c.parquet")
    found = od.fit(tmp_path, "y ~ t", stream=stream).predict(tmp_path, stream=stream)
    expected = od.fit(table, "y ~ t").predict(table)
    assert found["probability"].to_list() == pytest.approx(expected["probability"].to_list(), rel=1e-7)


def test_a_folder_can_be_read_and_described(tmp_path):
    put(tmp_path / "site=north" / "a.csv", 5, 8, 3)
    put(tmp_path / "site=south" / "a.parquet", 4, 7)
    table = tables.read(tmp_path)
    assert table["x"].to_list() == [5, 8, 3, 4, 7]
    assert table["site"].to_list() == ["north"] * 3 + ["south"] * 2
    assert tables.describe(tmp_path).equals(tables.describe(table))
    assert tables.read(tmp_path / "*" / "*.csv")["x"].to_list() == [5, 8, 3]
