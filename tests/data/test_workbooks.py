"""Sheets as people keep them."""

from datetime import date, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from support.routes import estimates

import oddsmith as od
from oddsmith.base.errors import DataError
from oddsmith.io.reading import load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def book_of(cells):
    """A column x of these cells, beside a column y."""
    book = openpyxl.Workbook()
    book.active.append(["y", "x"])
    for number, cell in enumerate(cells):
        book.active.append([number % 2, cell])
    return book


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!"])
@pytest.mark.parametrize("value", [1.5, "north", date(2024, 3, 5)])
def test_error_cells_are_missing(path, error, value, capfd):
    book = book_of([value, error, value, value])
    book.active["B3"].data_type = "e"
    book.save(path)
    assert od.read(path)["x"].to_list() == [value, None, value, value]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([1.125, "2,5", 3.375, "1,75"], {}, [1.125, 2.5, 3.375, 1.75]),
        ([1.125, "2,5", 1 / 3, "1.250"], {"decimal": ","}, [1.125, 2.5, 1 / 3, 1250]),
        ([0.1, "11%", 0.12, "13%"], {}, [0.1, 0.11, 0.12, 0.13]),
        ([timedelta(hours=30), "?", timedelta(hours=6)], {}, [1.25, None, 0.25]),
        ([time(6), time(18), "?"], {}, [0.25, 0.75, None]),
        ([date(2024, 1, 2), "25/01/2024", "NA"], {}, [date(2024, 1, 2), date(2024, 1, 25), None]),
        ([date(2024, 1, 2), time(0), date(1900, 1, 1)], {}, [date(2024, 1, 2), None, date(1900, 1, 1)]),
        (["A1", 17, "B2", 2.5, True], {}, ["A1", "17", "B2", "2.5", "True"]),
        ([True, False, "n/a"], {}, [True, False, None]),
    ],
)
def test_each_cell_keeps_its_type_beside_text(path, cells, options, expected):
    book_of(cells * 5).save(path)
    assert od.read(path, **options)["x"].to_list() == expected * 5


def test_a_clock_that_passes_24_hours(path):
    book = book_of([0.25, 1, 1.25, 2.5])
    for (cell,) in book.active["B2:B5"]:
        cell.number_format = "h:mm"
    book.save(path)
    assert od.read(path)["x"].to_list() == [0.25, 1, 1.25, 2.5]


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
@pytest.mark.parametrize("corner", [(0, 0), (4, 2)])
def test_cells_merged_down_a_column_are_filled(tmp_path, suffix, corner):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 20), "ward": np.tile(np.repeat([5, 6], 10), 3)})
    table = table.assign(bed=range(60), x=random.integers(0, 9, 60), y=random.integers(0, 2, 60))
    with pd.ExcelWriter(path := tmp_path / f"book.{suffix}") as writer:
        table.set_index(["ward", "site", "bed"]).to_excel(writer, sheet_name="other")
        merged = table.set_index(["site", "ward", "bed"])
        merged.to_excel(writer, sheet_name="beds", startrow=corner[0], startcol=corner[1])
    assert od.read(path, sheet="beds").equals(od.read(table))


def test_a_total_leaves_the_column_as_numbers(path):
    book = book_of([0.5, 1.5, 2, 3])
    book.active.append(["Total", 7])
    book.save(path)
    assert od.read(path).rows() == [(0, 0.5), (1, 1.5), (0, 2), (1, 3)]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_named(path, state):
    book = book_of([1, 2, 3])
    old = book.create_sheet("old", 0)
    for row in [["y", "x"], [0, 7], [1, 8], [0, 9]]:
        old.append(row)
    old.sheet_state = state
    book.active = 1
    book.save(path)
    assert od.read(path)["x"].to_list() == [1, 2, 3]
    assert "old (hidden)" in load(path).metadata.notes[0].message
    assert od.read(path, sheet="old")["x"].to_list() == [7, 8, 9]
    assert "Read sheet old" in load(path, sheet=1).metadata.notes[0].message


def test_a_chart_sheet_is_passed_over(path):
    with xlsxwriter.Workbook(path) as book:
        page = book.add_chartsheet("plot")
        sheet = book.add_worksheet("data")
        sheet.write_column(0, 0, ["x", 4, 5, 6])
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=data!$A$2:$A$4"})
        page.set_chart(chart)
    assert od.read(path)["x"].to_list() == [4, 5, 6]
    with pytest.raises(DataError, match=r"plot .* has no cells. Give one of data"):
        od.read(path, sheet=1)


def test_formulas_that_were_never_calculated_are_named(path):
    book_of([f"=A{row}*2" for row in range(2, 12)]).save(path)
    with pytest.raises(DataError, match="x holds formulas that were never calculated"):
        od.fit(path, "y ~ x")


def test_a_folder_of_sheets_with_text_in_only_one(tmp_path):
    values = [1.125, 2.5, 3.375, 1.75, 0.5, 2.25] * 5
    book_of(values).save(tmp_path / "a.xlsx")
    book_of(["2,5" if value == 2.5 else value for value in values]).save(tmp_path / "b.xlsx")
    expected = estimates(od.fit({"x": values * 2, "y": [0, 1] * 30}, "y ~ x"))
    for stream in (False, True):
        assert estimates(od.fit(tmp_path, "y ~ x", stream=stream)) == pytest.approx(expected)


def test_header_and_skip_count_a_sheets_own_rows(path):
    book = openpyxl.Workbook()
    rows = {3: ["old", "names"], 4: ["y", "x"], 5: [0, 1.5], 6: [9, 9], 7: [1, 2.5], 9: [0, 3.5]}
    for number, cells in rows.items():
        for column, cell in enumerate(cells, start=2):
            book.active.cell(number, column, cell)
    book.save(path)
    assert od.read(path, header=4, skip=[6]).to_dict(as_series=False) == {
        "y": [0, 1, 0],
        "x": [1.5, 2.5, 3.5],
    }
    with pytest.raises(DataError, match="no line 10"):
        od.read(path, header=4, skip=[10])


@pytest.mark.parametrize(
    ("shown_as", "expected"),
    [("00000", ["02134", "10001", "00501"]), ("0", [2134, 10001, 501]), ("0.00", [2134, 10001, 501])],
)
def test_numbers_shown_with_leading_zeros_are_codes(path, shown_as, expected):
    book = book_of([2134, 10001, 501])
    for cell in book.active["B"][1:]:
        cell.number_format = shown_as
    book.save(path)
    assert od.read(path)["x"].to_list() == expected

    with xlsxwriter.Workbook(path) as other:
        sheet = other.add_worksheet()
        sheet.set_column(2, 2, None, other.add_format({"num_format": shown_as}))
        sheet.write_column(1, 1, ["y", 0, 1, 0])
        sheet.write_column(1, 2, ["x", 2134, 10001, 501])
    assert od.read(path).to_dict(as_series=False) == {"y": [0, 1, 0], "x": expected}
