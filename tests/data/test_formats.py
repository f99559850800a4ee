"""Formats and packings that hold the table of saved/table.csv, which saved/make.py copies."""

import bz2
import gzip
import io
import lzma
import sys
from datetime import date
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from oddsmith import load
from oddsmith.base.errors import DataError
from oddsmith.io.reading import read

SAVED = Path(__file__).parent / "saved"
CLEAN = pl.read_csv(SAVED / "table.csv", try_parse_dates=True)


def assert_clean(found, clean=CLEAN):
    assert (found["opened"].dtype, found["seen"].dtype) == (pl.Date, pl.Datetime)
    assert_frame_equal(found, clean, check_dtypes=False, rel_tol=1e-15, abs_tol=0)


@pytest.mark.parametrize("suffix", ["csv", "xls", "ods", "sas7bdat"])
def test_a_saved_file_gives_the_clean_table_by_path_and_by_pipe(suffix, monkeypatch):
    path = SAVED / f"table.{suffix}"
    assert_clean(read(path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert_clean(read("-"))


def test_spss_portable(tmp_path):
    clean = CLEAN.drop("city")  # The writer takes only ASCII, and puts names in capitals.
    pyreadstat.write_por(clean, str(tmp_path / "table.por"))
    assert_clean(read(tmp_path / "table.por").rename(str.lower), clean)


def zipped(path, *names):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._table", "")
        for name in names:
            archive.write(SAVED / name, f"export/{name}")
    return path


@pytest.mark.parametrize("name", ["table.csv", "table.xls", "table.ods", "table.sas7bdat"])
@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, partial(bz2.compress, compresslevel=1), lzma.compress, None]
)
def test_packed_files(tmp_path, name, pack):
    if pack is None:
        path = zipped(tmp_path / "table.zip", name)
    else:
        (path := tmp_path / f"{name}.packed").write_bytes(pack((SAVED / name).read_bytes()))
    assert_clean(read(path))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=f"{path.name}.* in full"):
        read(path)


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds 2 files"):
        read(zipped(tmp_path / "tables.zip", "table.csv", "table.xls"))


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(("stray", "expected"), [("NA", None), ("2024-05-06", date(2024, 5, 6))])
def test_date_cells_are_dates_beside_text(tmp_path, date_1904, stray, expected):
    days = [date(2024, month, 2) for month in range(1, 5)]
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["day", *days, stray], book.add_format({"num_format": "dd/mm/yy"}))
        sheet.write_column(0, 1, ["y", 0, 1, 0, 1, 0])
    assert read(path)["day"].to_list() == [*days, expected]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shifts.xlsx", [0.5944149008217979, 0.5778368650230099]),
        ("shifts.sav", [0.5999999999999999, 0.5666666666666667]),
    ],
)
def test_models_that_read_clocks_as_dates_or_levels_predict_the_same_bits(name, expected):
    """Version 0.2.1 saved these models, and gave these probabilities."""
    assert load(SAVED / f"{name}.json").predict(SAVED / name)["probability"][:2].to_list() == expected
