import csv
import datetime as dt
import io
import os

import numpy as np
import polars as pl
import pytest
from openpyxl import load_workbook

from oddsmith.base.errors import DataError, LimitError
from oddsmith.io.reading import load_raw, read
from oddsmith.io.writing import _write_columnar, write_table, write_tables

FRAME = pl.DataFrame({"word": ["é, b", None], "value": [1 / 3, -1e-300]})


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "parquet", "jsonl", "json", "arrow", "xlsx"])
def test_tables_come_back_the_same(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"out.{suffix}")
    assert read(tmp_path / f"out.{suffix}").equals(FRAME)


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-cmd|x"]
    harmless = ["-1.5", "+3", "-1,5", "-1e-3", "-12%", "-", "a=b"]
    frame = pl.DataFrame({"=name": formulas + harmless})
    write_table(frame.with_columns(level=pl.col("=name").cast(pl.Categorical)), None)
    expected = ["'" + text for text in formulas] + harmless
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows == [["'=name", "level"], *([text, text] for text in expected)]
    assert frame["=name"][0] == "=1+1"


def test_a_group_is_written_as_its_members(tmp_path):
    frame = pl.DataFrame({"pixel": np.arange(12).reshape(2, 2, 3)})
    write_table(frame, tmp_path / "out.csv")
    assert read(tmp_path / "out.csv", groups={"pixel": (2, 3)}).equals(frame)


def test_never_over_an_input_or_in_an_unknown_format(tmp_path):
    (path := tmp_path / "in.csv").write_text("kept")
    with pytest.raises(DataError, match="is an input"):
        write_table(FRAME, path, [path])
    with pytest.raises(DataError, match=r"\.docx"):
        write_table(FRAME, tmp_path / "out.docx")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("in.csv", "kept")]


def cells_in_any_country(text):
    """What a spreadsheet makes of a file, whichever separator it expects."""
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            yield from row


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_text_stays_text_in_any_country_and_comes_back(tmp_path, suffix):
    parts = ["=f(1)", "+ve", "-ve", "@x", "'", ";", ",", "\t", "\n", '"', "a", " b"]
    random = np.random.default_rng(0)
    texts = ["x;=1+1", "'=1", "+ve", *("".join(random.choice(parts, 4)) + "z" for _ in range(500))]
    frame = pl.DataFrame({"number": range(len(texts)), "=text": texts})
    write_table(frame, path := tmp_path / f"out.{suffix}")
    cells = list(cells_in_any_country(path.read_bytes().decode()))
    assert len(cells) > 1000
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []
    assert load_raw(path, separator="," if suffix == "csv" else "tab").frame["=text"].to_list() == texts


def test_a_column_that_parquet_cannot_hold_is_not_blamed_on_the_place(tmp_path):
    table = pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)})
    with pytest.raises(DataError, match=r"Can't write .*a\.parquet as Parquet: .*Convert or leave out"):
        write_table(table, tmp_path / "a.parquet")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("blocks", [1, 2])
def test_a_full_disk_is_the_systems_error(suffix, blocks):
    with open("/dev/full", "wb", buffering=0) as file, pytest.raises(OSError, match="No space left"):
        _write_columnar([pl.DataFrame({"a": [1]})] * blocks, file, suffix, "a" + suffix)


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = [
        "=1+1",
        "{=A1}",
        "@x",
        "007",
        "12",
        "https://example.com",
        "<r><t>a</t></r>",
        "<r>&</r>",
        " a\nb",
    ]
    write_table(pl.DataFrame({"=name": texts}), path := tmp_path / "out.xlsx")
    cells = [(cell.value, cell.data_type, cell.hyperlink) for (cell,) in load_workbook(path).active]
    assert cells == [(text, "s", None) for text in ["=name", *texts]]


def test_what_excel_would_change_is_written_as_text(tmp_path):
    columns = {
        "whole": [12, 2**60 + 1],
        "day": [dt.date(2024, 3, 1), dt.date(1850, 1, 2)],
        "figure": [float("nan"), float("inf")],
        "flag": [True, None],
    }
    write_table(pl.DataFrame(columns), path := tmp_path / "out.xlsx")
    assert list(load_workbook(path).active.values)[1:] == [
        (12, dt.datetime(2024, 3, 1), None, True),
        (str(2**60 + 1), "1850-01-02", "inf", None),
    ]


def test_a_table_that_excel_cannot_hold_is_refused_at_the_block_that_shows_it(tmp_path):
    blocks = iter([pl.DataFrame({"a": np.zeros(2**19)})] * 5)
    with pytest.raises(LimitError, match=r"1,048,575.*\.csv"):
        write_tables(blocks, tmp_path / "out.xlsx")
    assert len(list(blocks)) == 3
    with pytest.raises(LimitError, match="32,767 characters"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_workbook_is_replaced_only_until_it_is_edited(tmp_path):
    write_table(FRAME, path := tmp_path / "out.xlsx")
    write_table(FRAME.head(1), path)
    assert read(path).height == 1
    with pytest.raises(DataError, match="would destroy"):
        write_table(FRAME.select("value"), path)
    load_workbook(path).save(path)
    with pytest.raises(DataError, match="would destroy"):
        write_table(FRAME, path)
