"""Headers of several rows, and the options that say where the header is."""

import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from support.scale import assert_same

import oddsmith as od
from oddsmith.io import files
from oddsmith.io.reading import load

RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 70, 60)
CLEAN = pl.DataFrame(
    {
        "id": np.arange(1001, 1061),
        "joined": np.where(RANDOM.logistic(size=60) < (AGES - 44) / 20, "Yes", "No"),
        "age": AGES,
        "arm": RANDOM.choice(["control", "treated"], 60),
    }
)
NAMES = "id,joined,age,arm\n"
ROWS = CLEAN.write_csv(include_header=False)
LABELS = 'Record ID,"Would you join, or not?",How old are you?,Study arm\n'
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(4)) + "\n"
HEADERS = {
    "Qualtrics": NAMES + LABELS + IMPORT_IDS,
    "Qualtrics, with a question over lines": NAMES + 'ID,"Join?\n\nSay, 1",18+,control\n' + IMPORT_IDS,
    "SurveyMonkey": NAMES + ",Response,Open-Ended Response,Response\n",
    "labels below": NAMES + LABELS,
    "one-word labels": NAMES + "Number,Outcome,Years,Group\n",
    "labels above": LABELS + NAMES,
    "labels and units": NAMES + LABELS + ",,(years),\n",
    "types": NAMES + "integer,character,numeric,factor\n",
    "a title and labels": "Spring survey\n\n" + NAMES + LABELS,
    "groups above": "Person,,Trial,\n" + NAMES,
    "merged cells": "id,joined,At entry,\n,,age,arm\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def saved_sheet(folder, rows):
    with xlsxwriter.Workbook(folder / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return folder / "book.xlsx"


@pytest.fixture(scope="module")
def clean_fit():
    return od.fit(CLEAN, "joined ~ age + arm")


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_a_header_of_several_rows_gives_the_clean_table(saved, monkeypatch, clean_fit, header):
    monkeypatch.setattr(files, "PARTITION_BYTES", 400)
    path = saved(header + ROWS)
    assert_frame_equal(od.read(path), CLEAN)
    assert_same(od.fit(path, "joined ~ age + arm", stream=True).coefficients(), clean_fit.coefficients())
    for stream in (False, True):
        assert_frame_equal(clean_fit.predict(path, stream=stream), clean_fit.predict(CLEAN))


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_a_sheet_is_read_as_text_is(tmp_path, header):
    path = saved_sheet(tmp_path, [*csv.reader(io.StringIO(header)), *CLEAN.rows()])
    assert_frame_equal(od.read(path), CLEAN)


def test_header_and_skip_count_the_rows_of_a_sheet(tmp_path, clean_fit):
    rows = CLEAN.rows()
    path = saved_sheet(
        tmp_path, [[], [], *rows[:2], CLEAN.columns, *rows[:9], ["Subtotal", "", 9], *rows[9:]]
    )
    assert_frame_equal(od.read(path, header=5, skip=[15]), CLEAN)
    assert_frame_equal(clean_fit.predict(path, header=5, skip=[15], stream=True), clean_fit.predict(CLEAN))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("options", [{"header": 1}, {"skip": [2]}])
def test_only_text_and_sheets_have_lines(tmp_path, options, stream):
    CLEAN.write_parquet(tmp_path / "a.parquet")
    CLEAN.write_ndjson(tmp_path / "b.jsonl")
    for source in (tmp_path / "a.parquet", tmp_path / "b.jsonl", tmp_path, CLEAN, CLEAN.lazy()):
        with pytest.raises(od.DataError, match="no lines to count"):
            od.fit(source, "joined ~ age", stream=stream, **options)


@pytest.mark.parametrize("tool", ["Qualtrics", "SurveyMonkey"])
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_survey_with_hardly_any_answers_keeps_them_all(saved, clean_fit, tool, rows):
    path = saved(HEADERS[tool] + CLEAN.head(rows).write_csv(include_header=False))
    assert_frame_equal(clean_fit.predict(path), clean_fit.predict(CLEAN.head(rows)))


@pytest.mark.parametrize("columns", [("joined", "age"), ("id", "age"), ("joined", "arm")])
def test_two_rows_over_two_columns(saved, columns):
    table = CLEAN.select(columns)
    text = ",".join(columns) + "\nResponse,Open-Ended Response\n" + table.write_csv(include_header=False)
    assert_frame_equal(od.read(saved(text)), table)
    if "age" in columns:
        assert_frame_equal(od.read(saved(text.replace("Response,Open-Ended Response", "Who,Years"))), table)


@pytest.mark.parametrize("names", [["joined", "age"], ["Status", "Age"]])
def test_a_group_over_each_of_two_columns(saved, names):
    table = CLEAN.select("joined", "age")
    table.columns = names
    assert_frame_equal(od.read(saved("Details,Values\n" + table.write_csv())), table)


def test_row_numbers_that_were_added_later_do_not_make_labels_data(saved):
    lines = (LABELS + ROWS).splitlines(keepends=True)
    numbered = "".join(f"{number},{line}" for number, line in enumerate(lines))
    assert_frame_equal(od.read(saved(f",{NAMES}{numbered}")).drop("unnamed_1"), CLEAN)


def test_the_choices_of_a_question_name_its_columns(saved):
    path = saved(
        "Respondent ID,Email Address,Gender,,Which do you own?,,,Which do you want?,,\n"
        ",,Response,Other (please specify),Car,Bike,Boat,Car,Bike,Van\n"
        "11401,,Female,,Car,Bike,Boat,Car,Bike,Van\n"
        "11402,,Other,None of these,,Bike,,Car,,\n"
        "11403,,Male,,Car,,,,,Van\n"
    )
    table = od.read(path)
    own = ["Which do you own? - Car", "Which do you own? - Bike", "Boat"]
    want = ["Which do you want? - Car", "Which do you want? - Bike", "Van"]
    assert table.columns == ["Respondent ID", "Gender", "Other (please specify)", *own, *want]
    assert table[own[0]].to_list() == ["Car", None, "Car"]


def test_groups_tell_apart_names_that_come_twice(saved):
    path = saved(
        "Patient,Before,,After,,Outcome\nid,high,low,high,low,y\n1,140,90,130,85,1\n2,150,95,155,90,0\n"
    )
    assert od.read(path).columns == [
        "id",
        "Before - high",
        "Before - low",
        "After - high",
        "After - low",
        "y",
    ]


def test_a_header_may_be_longer_than_the_first_bytes_looked_at(saved):
    questions = ",".join(['"' + "Please read this first.\n" * 600 + '"'] * 4) + "\n"
    assert_frame_equal(
        od.read(saved(NAMES + questions + IMPORT_IDS.replace("QID", "Q" * 3000) + ROWS)), CLEAN
    )


def test_files_that_were_joined_lose_every_row_of_each_header(saved):
    assert_frame_equal(od.read(saved((HEADERS["Qualtrics"] + ROWS) * 2)), pl.concat([CLEAN] * 2))
    assert_frame_equal(od.read(saved((NAMES + LABELS + ROWS) * 2)), pl.concat([CLEAN] * 2))


@pytest.mark.parametrize(
    "first",
    [
        "1000,Maybe,not asked,placebo",
        "refused,refused,refused,refused",
        "unknown,Yes,too old,placebo",
        ",Yes,,",
        "First wave,,,",
        "NA,NA,NA,NA",
        "<1000,Yes,>90,control",
    ],
)
def test_an_odd_first_row_is_still_data(saved, first):
    assert od.read(saved(f"{NAMES}{first}\n{ROWS}")).height == 61


def test_a_first_row_that_cannot_be_scored_keeps_its_place(saved, clean_fit):
    path = saved("age,arm\noops,placebo\n" + CLEAN.select("age", "arm").write_csv(include_header=False))
    assert clean_fit.predict(path)["probability"].is_null().to_list() == [True] + [False] * 60


def test_a_level_called_response_is_data(saved):
    assert od.read(saved("dose,outcome\n5,Response\n7,Stable\n")).rows() == [(5, "Response"), (7, "Stable")]


def test_a_row_with_two_readings_is_settled_by_either_option(saved):
    table = CLEAN.select("joined", "arm")
    path = saved("joined,arm\nMaybe,placebo\n" + table.write_csv(include_header=False))
    with pytest.raises(od.DataError, match=r"Line 2 of table\.csv.* skip=\[2\].* header=1"):
        od.read(path)
    assert_frame_equal(od.read(path, skip=[2]), table)
    assert od.read(path, header=1).row(0) == ("Maybe", "placebo")
    scored = od.fit(table, "joined ~ arm").predict(path)
    assert scored["problem"].is_not_null().to_list() == [True] + [False] * 60


@pytest.mark.parametrize("stream", [False, True])
def test_a_name_from_another_row_of_the_header_points_to_that_row(saved, clean_fit, stream):
    path = saved("V1,V2,V3,V4\n" + NAMES + ROWS)
    advice = r'no column "\w+", but line 2 .* header=2'
    with pytest.raises(od.DataError, match=advice):
        od.fit(path, "joined ~ age + arm", stream=stream)
    with pytest.raises(od.DataError, match=advice):
        clean_fit.predict(path, stream=stream)
    assert_frame_equal(od.read(path, header=2), CLEAN)


def test_an_empty_skip_keeps_a_row_that_looks_like_header(saved):
    path = saved(NAMES + LABELS + ROWS)
    assert [note.message for note in load(path).metadata.notes] == [
        "The header of table.csv takes 2 rows, on lines 1 and 2."
    ]
    assert od.read(path, skip=[]).height == 61


LINES = ROWS.splitlines(keepends=True)
PLACED = {
    "a table above": ("a;b;c\n" + "1;2;3\n" * 200 + NAMES + ROWS, {"header": 202}),
    "a long preamble": (("x" * 400 + "\n") * 300 + NAMES + ROWS, {"skip": range(1, 301)}),
    "a quote above": ('"Best of\n\n' + NAMES + '1,"x",2,y\n' + ROWS, {"header": 3, "skip": [4]}),
    "among the rows": (
        NAMES + "".join(LINES[:30]) + '1,No,2,x\nSubtotal,"a\nb"\n"cut\n' + "".join(LINES[30:]) + "9,No,9,z",
        {"skip": [32, 33, 35, 66]},
    ),
    "Qualtrics": (LABELS + NAMES + IMPORT_IDS + ROWS, {"header": 2, "skip": [3]}),
    "only the header given": (LABELS + NAMES + IMPORT_IDS + ROWS, {"header": 2}),
}


@pytest.mark.parametrize(("text", "options"), PLACED.values(), ids=PLACED)
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.replace("\n", "\r").encode()),
    ],
)
def test_header_and_skip_count_lines_from_one(saved, monkeypatch, clean_fit, text, options, save):
    monkeypatch.setattr(files, "PARTITION_BYTES", 400)
    path = saved(save(text))
    assert_frame_equal(od.read(path, **options), CLEAN)
    streamed = od.fit(path, "joined ~ age + arm", stream=True, **options)
    assert_same(streamed.coefficients(), clean_fit.coefficients())
    for stream in (False, True):
        assert_frame_equal(clean_fit.predict(path, stream=stream, **options), clean_fit.predict(CLEAN))


def test_a_header_that_is_given_may_be_numbers(saved):
    assert od.read(saved("7,3\n1,2\n5,4\n"), header=1).to_dict(as_series=False) == {"7": [1, 5], "3": [2, 4]}


def test_a_skipped_line_of_one_column_is_no_missing_value(saved):
    assert od.read(saved("a\n1\n2\n\n4\n"), skip=[3])["a"].to_list() == [1, None, 4]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "from 1"),
        ({"header": 1.5}, "from 1"),
        ({"skip": [-1]}, "from 1"),
        ({"header": 3, "skip": [3]}, "Line 3 is the header"),
        ({"header": 2}, "nothing on line 2"),
        ({"header": 900}, "nothing on line 900"),
        ({"skip": [900]}, "only 65 lines"),
        ({"skip": [5]}, "line 5 is inside a quoted value"),
        ({"skip": range(1, 66)}, "Every line"),
    ],
)
def test_lines_that_cannot_be_meant_are_refused(saved, options, message, stream):
    path = saved(f'Title\n\n{NAMES}1,No,30,"two\nlines"\n{ROWS}')
    with pytest.raises(od.DataError, match=message):
        od.fit(path, "joined ~ age", stream=stream, **options)
