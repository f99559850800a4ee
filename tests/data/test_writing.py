import csv
import io

import numpy as np
import polars as pl
import pytest

from oddsmith.base.errors import DataError
from oddsmith.data.reading import read
from oddsmith.data.writing import write_table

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
