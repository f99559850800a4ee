import io
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

from oddsmith.api.tables import describe
from oddsmith.base.errors import DataError
from oddsmith.io.reading import load, load_raw, read


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def columns(source, **options):
    return read(source, **options).to_dict(as_series=False)


PLAIN = {"y": [0, 1, 1], "a": [1.5, 2.5, 4.0]}
R_TABLE = {"unnamed_1": [7, 8, 9, 10, 11], "y": [0, 1, 1, 0, 0], "a": [1.5, 2, 3, 4, 5]}


@pytest.mark.parametrize(
    "text",
    [
        "y,a\n0,1.5\n1,2.5\n1,4",
        "y,a\n0,1.5,\n1,2.5,\n1,4,\n",
        "y,a,\n0,1.5\n1,2.5\n1,4\n",
        "y,a\r\r\n0,1.5\r\r\n1,2.5\r\r\n1,4\r\r\n",
        "y,a\n0,1.5\n  \n1,2.5\n,\n1,4\n",
        "y   a\n0 1.5\n1 2.5\n1   4\n",
        "Report,\n,\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "Report, by site\n\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "Loans, 2024\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "Loans; by site\ny;a\n0;1,5\n1;2,5\n1;4\n",
        "y, a\n0,1.5\n1,2.5\n1,4\n",
        "y, a\n(yes),(kg)\n0,1.5\n1,2.5\n1,4\n",
        "Date:,2024-01-31\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "# made by a tool, version two\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "One\nTwo\nThree\nFour\nFive\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "y,a\n,(kg)\n0,1.5\n1,2.5\n1,4\n",
        "y,a\n0,1.5\n1,2.5\n1,4\nTotal,8\n",
        "y,a\n0,1.5\n1,2.5\n1,4\n(3 rows)\n",
        "y,a\n0,1.5\ny,a\n1,2.5\n1,4\n",
        "y,a,a\n0,1.5,1.5\n1,2.5,2.5\n1,4,4\n",
        "y,a,remarks\n0,1.5,\n1,2.5,\n1,4,\n",
        "Sales, 2024\ny;a\n0;1,5\n1;2,5\n1;4\n",
        "Sales; 2024\ny,a\n0,1.5\n1,2.5\n1,4\n",
        "y;a\n0;1,5\n1;2,5\n1;4\n\nSource: the shop; 2024; all sites\n",
        '"y" "a"\n"0" "1.5"\n"1" "2.5"\n"1" "4"\n',
        '"y" , "a"\n"0" , "1.5"\n"1" , "2.5"\n"1" , "4"\n',
        '"y", "a"\n"0", "1.5"\n"1", "2.5"\n"1", "4"\n',
    ],
)
def test_layouts(saved, text):
    assert columns(saved(text)) == PLAIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Q 1,Q 2\n1,2\n3,4\n", {"Q 1": [1, 3], "Q 2": [2, 4]}),
        ("# y,a,b\n1,2,3\n", {"y": [1], "a": [2], "b": [3]}),
        ("a,b,c\n-,-,-\n1,2,3\n", {"a": [None, 1], "b": [None, 2], "c": [None, 3]}),
        ("a\n1,5\n2,25\n", {"a": [1.5, 2.25]}),
        ("a\n1\n\n3\n\n", {"a": [1, None, 3]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("y,place\n0,3;4\n1,5;6\n", {"y": [0, 1], "place": ["3;4", "5;6"]}),
        ("y;name\n0;O'Neil,'t Hooft\n1;Lee\n", {"y": [0, 1], "name": ["O'Neil,'t Hooft", "Lee"]}),
        ("Sales, 2024\nNorth, all\ny,a,b\n0,1,2\n1,3,4\n", {"y": [0, 1], "a": [1, 3], "b": [2, 4]}),
        ("y,a,b\n0,1,2\n1,3,4\nSource: the shop, 2024\n", {"y": [0, 1], "a": [1, 3], "b": [2, 4]}),
        ('"y" "a"\n"7" 0 1.5\n"8" 1 2\n"9" 1 3\n"10" 0 4\n"11" 0 5\n', R_TABLE),
        ("Loans, 2024\ny,home\nno,own\nyes,rent\n", {"y": ["no", "yes"], "home": ["own", "rent"]}),
        ("y, home\nno,own\nyes,rent\n", {"y": ["no", "yes"], "home": ["own", "rent"]}),
        ("0,1\n5,2\n3,4\n", {"0": [5, 3], "1": [2, 4]}),
        ("1,0.5\n0,2.5\n", {"column_1": [1, 0], "column_2": [0.5, 2.5]}),
        ("y,a,b\n1,,\n0,2,3\n", {"y": [1, 0], "a": [None, 2], "b": [None, 3]}),
        ("y,a\nNA,NA\n0,2\n1,3\n", {"y": [None, 0, 1], "a": [None, 2, 3]}),
        ('y,size\n0,5" nail\n1,"a\nb"\n', {"y": [0, 1], "size": ['5" nail', "a\nb"]}),
        ("y,zip\n0,02134\n1,90210\n", {"y": [0, 1], "zip": ["02134", "90210"]}),
        ("y,key\n0,9007199254740993\n1,?\n", {"y": [0, 1], "key": [9007199254740993, None]}),
        ("y;a\n0;1.200\n1;800\n1;950\n", {"y": [0, 1, 1], "a": [1200, 800, 950]}),
        ("y;a;b\n0;1.234;0,5\n", {"y": [0], "a": [1234], "b": [0.5]}),
        ('y,a\n0,"1,234"\n1,"2,345"\n', {"y": [0, 1], "a": [1234, 2345]}),
        ("y,a\n0,1.200\n1,800\n1,950\n", {"y": [0, 1, 1], "a": [1.2, 800, 950]}),
        ("y,a\nx,1\nTotal,7\n", {"y": ["x", "Total"], "a": [1, 7]}),
        (
            "y,a\n7,0,1\n8,1,2\n9,1,3\n3,0,4\n4,0,4\n5,0,4\n",
            {"unnamed_1": [7, 8, 9, 3, 4, 5], "y": [0, 1, 1, 0, 0, 0], "a": [1, 2, 3, 4, 4, 4]},
        ),
    ],
)
def test_awkward_files(saved, text, expected):
    assert columns(saved(text)) == expected


@pytest.mark.parametrize(
    ("between", "end"), [(", ", ""), (", ", ", "), (", ", " "), (" , ", ""), (" ,", " ")]
)
def test_spaces_around_whole_numbers_leave_them_whole(saved, between, end):
    rows = [("y", "a", "key"), ("0", "1.5", "9007199254740993"), ("1", "2", "NA"), ("1", "3", "-4")]
    found = read(saved("".join(between.join(row) + end + "\n" for row in rows)))
    assert found.dtypes == [pl.Int64, pl.Float64, pl.Int64]
    assert found.rows() == [(0, 1.5, 9007199254740993), (1, 2, None), (1, 3, -4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("y,a\n", "no rows"),
        ("y,a,b\n0,1,2\n1,2\n0,3,4\n", "line 3 has 2 fields where the header has 3"),
        ("y;a;b\n0;1,5;2\n1;2,5\n0;3,5;4\n", "line 3 has 2 fields where the header has 3"),
        ('y,a\n0,"x\ny"\n\n1,2,3\n0,z\n', "line 5 has 3 fields"),
        ("y,a\n0,1\n1,2,3\n0,3\n", "line 3 has 3 fields"),
        ("y,a,b\n0,1,2\n1,2,3\n0", "may be cut short"),
        ("y,a\n0,1,5\n1,2,5\n1,3,5\n0,4,5\n1,4,5\n", "line 2 has 3 fields"),
        ('y,a\n0,"x\n1,y\n0,z\n', "quoted value from line 2"),
        ("y,a,a\n0,1,2\n", 'two different columns named "a"'),
        ("y;a\n0;1.234\n1;2.345\n", r'a holds 1\.234.* decimal=","'),
        ("y,day\n0,01/02/2024\n1,03/04/2024\n", 'day holds dates such as 01/02/2024.* dates="day-first"'),
        (bytes(range(256)), "isn't text"),
    ],
)
def test_errors_name_the_cause(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text))


def test_options_settle_what_a_file_leaves_open(saved):
    assert columns(saved("a;b\n1.234;1\n"), decimal=",")["a"] == [1234]
    assert columns(saved("a;b\n1.234;1\n"), decimal=".")["a"] == [1.234]
    assert columns(saved("a,b\n01/02/2024,1\n"), dates="month-first")["a"] == [date(2024, 1, 2)]
    assert columns(saved("a:b\nŁódź:1\n".encode("cp1250")), encoding="cp1250", separator=":")["a"] == ["Łódź"]
    assert load(saved("a,b\n01/02/2024,1\n"), columns=[" B"]).frame["a"].to_list() == ["01/02/2024"]
    for option in (
        {"encoding": "base64"},
        {"decimal": ";"},
        {"dates": "x"},
        {"separator": ";;"},
        {"sheet": "a"},
    ):
        with pytest.raises(DataError):
            read(saved("a,b\n1,2\n"), **option)


def test_paths(saved, tmp_path, monkeypatch):
    odd = saved("a,b\n1,2\n").rename(tmp_path / "table [1].csv")
    assert columns(odd) == {"a": [1], "b": [2]}
    with pytest.raises(DataError, match=r"Did you mean table \[1\]\.csv"):
        read(tmp_path / "tabel [1].csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a;b\n1,5;2\n")))
    assert columns("-") == {"a": [1.5], "b": [2]}


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (b"2.5,7,35004,x", (2.5, 7, 35004, "x")),
        (b"?,1e3,02134,NA", (None, 1000, "02134", None)),
        (b"1,1,02134,x", (1, 1, "02134", "x")),
        (b"1,2,35004,caf\xe9", (1, 2, 35004, "café")),
    ],
)
def test_types_come_from_all_rows(saved, last, expected):
    frame = read(saved(b"a,b,part,word\n" + b"1,2,35004,some\n" * 100_001 + last))
    assert (frame.height, frame.row(-1)) == (100_002, expected)


def test_late_points_after_whole_numbers_may_set_off_thousands(saved):
    assert columns(saved("y\ta\n" + "0\t800\n1\t950\n" * 100 + "1\t1.200\n"))["a"][-1] == 1200


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["APAC", "EU", "NA"], ["APAC", "EU", "NA"]),
        (["M", "F", "NA"], ["M", "F", None]),
        (["rent", "own", "NA", "None"], ["rent", "own", None, "None"]),
        (["+", "-", "?"], ["+", "-", None]),
        (["1", "2", "None", "?"], [1, 2, None, None]),
        (["0", "1", "2", "3+"] * 9, ["0", "1", "2", "3+"] * 9),
        ([*map(str, range(30)), *["refused"] * 20], [*range(30), *[None] * 20]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1-5", "6-10", "11-20"], ["1-5", "6-10", "11-20"]),
        (["5 kg", "3 lb", "2 lb", "9 kg"], ["5 kg", "3 lb", "2 lb", "9 kg"]),
        (["May", "June"], ["May", "June"]),
        (["2024-01-31 10:30", "2024-02-01"], [datetime(2024, 1, 31, 10, 30), datetime(2024, 2, 1)]),
        (["Yes", "yes ", "Yes", "No"], ["Yes", "Yes", "Yes", "No"]),
    ],
)
def test_what_text_means(cells, expected):
    assert columns({"a": cells})["a"] == expected


def test_values_that_become_missing_are_reported(saved):
    text = "y,a\n" + "".join(f"0,{number}\n" for number in range(30))
    assert [note.message for note in load(saved(text + "1,?\n")).metadata.notes] == [
        'In a, "?" is read as missing.'
    ]
    (note,) = load(saved(text + "1,<5\n")).metadata.notes
    assert (note.kind, note.columns) == ("unreadable_values", ("a",))
    assert '"<5"' in note.message


def test_scoring_keeps_rows_and_cells_as_written(saved):
    table = load_raw(saved("Title\n\nid;a\n007;1,50\n;\n\n8;2;3\n9;NA\n;\n"))
    assert table.frame.rows() == [("007", "1,50"), (None, None), ("8", "2;3"), ("9", "NA")]
    assert (table.metadata.decimal, table.metadata.damaged) == (
        ",",
        {2: "line 7 has 3 fields where the header has 2"},
    )
    assert load_raw(saved("a,b\n")).frame.shape == (0, 2)


def test_frames_of_every_library():
    frame = pl.DataFrame(PLAIN)
    assert load(frame).frame is frame
    for source in (
        frame.lazy(),
        frame.to_pandas(),
        frame.to_arrow(),
        PLAIN,
        frame.to_dicts(),
        frame.to_numpy(structured=True),
    ):
        assert columns(source) == PLAIN
    for source in (7, None, [1, 2], {"a": [1], "b": [1, 2]}, pd.DataFrame([[1, 2]], columns=["a", "a"])):
        with pytest.raises(DataError):
            read(source)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None], dtype="Int64"),
            "size": pd.Categorical(["small", None], ["small", "large"]),
            "mixed": [1.5, "?"],
            "when": pd.to_datetime(["2024-01-01 12:00+01:00", None]),
            "wait": pd.to_timedelta(["36h", None]),
            "money": [Decimal("1.25"), None],
            "flag": pd.array([True, None], dtype="boolean"),
            "text": ["a", None],
        }
    )
    found = read(frame)
    assert found.rows() == [(1, "small", 1.5, datetime(2024, 1, 1, 11), 1.5, 1.25, True, "a"), (None,) * 8]
    assert found["size"].dtype == pl.Enum(["small", "large"])
    ordered = pa.table({"size": pa.array(pd.Categorical(["b", "a"], ["b", "a"], ordered=True))})
    assert read(ordered)["size"].dtype == pl.Enum(["b", "a"])


def test_a_feather_file_may_have_a_missing_category(tmp_path):
    sizes = pd.Categorical(["large", None, "small"], ["small", "large"], ordered=True)
    pd.DataFrame({"size": sizes}).to_feather(tmp_path / "a.feather")
    found = read(tmp_path / "a.feather")["size"]
    assert found.to_list() == ["large", None, "small"]
    assert found.dtype == pl.Enum(["small", "large"])


def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None; import pandas as pd;"
        "from oddsmith.io.reading import read;"
        "frame = pd.DataFrame({'a': ['x', None], 'b': pd.Categorical([2, 1]), 'c': pd.array([1, None])});"
        "assert read(frame).rows() == [('x', '2', 1), (None, '1', None)]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_groups():
    flat = {f"pixel{number}": [number, number + 1] for number in reversed(range(12))}
    frame = read({"y": [0, 1]} | flat, groups={"pixel": (3, 4)})
    assert frame.columns == ["y", "pixel"]
    assert (frame["pixel"].to_numpy()[0] == np.arange(12).reshape(3, 4)).all()
    with pytest.raises(DataError, match="12 columns"):
        read(flat, groups={"pixel": (5, 5)})
    for source in (pl.DataFrame({"v": [[1.0, 2], [3.0, 4]]}), pd.DataFrame({"v": list(np.eye(2))})):
        assert read(source)["v"].dtype == pl.Array(pl.Float64, 2)
    table = load({"y": [0, 1], "v": [[1], [2, 3]]})
    assert (table.frame.columns, table.metadata.notes[0].kind) == (["y"], "unusable_column")


def test_workbooks(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write(0, 0, "Remarks")
        book.add_worksheet("Blank")
        for name in ("North", "South"):
            sheet = book.add_worksheet(name)
            rows = [
                ["Survey"],
                [],
                ["zip", "a"],
                ["007", 1 / 3],
                ["010", "?"],
                [],
                ["020", 1e-12],
                ["030", len(name) + (name == "South")],
            ]
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    assert columns(path) == {"zip": ["007", "010", "020", "030"], "a": [1 / 3, None, 1e-12, 5]}
    assert columns(path, sheet="south")["a"][-1] == columns(path, sheet=4)["a"][-1] == 6
    with pytest.raises(DataError, match="Read me, Blank, North and South"):
        read(path, sheet="East")


def test_value_labels_become_levels(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}}
    frame = pl.DataFrame({"sex": [2.0, 1, None], "age": [30.0, 41, 52]})
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    found = read(tmp_path / "a.sav")
    assert found.rows() == [("female", 30), ("male", 41), (None, 52)]
    assert found["sex"].dtype == pl.Enum(["male", "female"])


def test_describe(saved):
    rows = "".join(f"C{row},{row % 3 or '?'},2024-01-{row + 1:02},{'ab'[row % 2]},\n" for row in range(12))
    table = describe(saved("id,visits,day,site,remarks\n" + rows))
    assert table.drop("note", "values").rows() == [
        ("id", "identifier", 0, 12),
        ("visits", "number", 4, 2),
        ("day", "time", 0, 12),
        ("site", "category", 0, 2),
        ("remarks", "left out", None, None),
    ]
    assert table["values"][2] == "2024-01-01 to 2024-01-12"


def test_an_identifier_keeps_its_lettered_values():
    cells = [*map(str, range(40)), "15A"]
    assert columns({"patient_id": cells})["patient_id"] == cells


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y;a\n1;2,5\n\nSource: the bank, 2024\n", {"y": [1], "a": [2.5]}),
        ("Exported: 1 May, 2024\n\ny\ta\n1\t2.5\n", {"y": [1], "a": [2.5]}),
        ("y\ta, net\tb\n0\t1,5\t2\n1\t2,5\t\n", {"y": [0, 1], "a, net": [1.5, 2.5], "b": [2, None]}),
        ("Bank: X, Y\nPeriod: May, 2024\nBranch: a, b\n\ny;a\n1;2,5\n", {"y": [1], "a": [2.5]}),
        ('pay\n"$83,842"\n"$9,576"\n', {"pay": [83842, 9576]}),
        ("seen at\n2024-01-18 10:30:00\n", {"seen at": [datetime(2024, 1, 18, 10, 30)]}),
        ("remark\nlate; called\nfine\nok\n", {"remark": ["late; called", "fine", "ok"]}),
    ],
)
def test_small_files(saved, text, expected):
    assert columns(saved(text)) == expected


def test_a_file_cut_after_an_opening_quote(saved, capfd):
    with pytest.raises(DataError, match="a quoted value from line 3 doesn't end"):
        read(saved('"y","x"\n"0","1.5"\n"1","'))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("late", ["7", "7.5", "?"])
def test_a_long_file_collected_in_batches_keeps_every_value(tmp_path, monkeypatch, late):
    """Its last lines are far longer than the rest, so the first guess at the number of rows is too low."""
    monkeypatch.setattr("oddsmith.io.csv.parse.LONG_FILE", 0)
    rows = 120_000
    full = np.arange(rows) / 8 + 0.0625
    gappy = [None if row % 50_000 == 49_999 else value for row, value in enumerate(full.tolist())]
    counts = [str(row % 9) for row in range(rows - 1)] + [late]
    notes = ["a"] * (rows - 100) + ["b" * 900] * 100
    pl.DataFrame({"full": full, "note": notes, "gappy": gappy, "count": counts}).write_csv(
        tmp_path / "long.csv"
    )
    table = read(tmp_path / "long.csv")
    assert table.columns == ["full", "note", "gappy", "count"]
    assert table["full"].to_list() == full.tolist()
    assert table["gappy"].to_list() == gappy
    assert table["note"].to_list() == notes
    assert table["count"].to_list() == [None if count == "?" else float(count) for count in counts]
