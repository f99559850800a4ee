import csv
import io
import os

import numpy as np
import polars as pl
import pytest

from oddsmith.base.errors import DataError
from oddsmith.io.reading import load_raw, read
from oddsmith.io.writing import _write_columnar, write_table

FRAME = pl.DataFrame({"word": ["é, b", None], "value": [1 / 3, -1e-300]})


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "parquet", "jsonl", "json", "arrow"])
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
