"""Encodings, separators and quotes."""

import csv

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od
from oddsmith.dataset.access import open_data
from oddsmith.io import files
from oddsmith.io.reading import load
from oddsmith.io.writing import write_table

WESTERN = [
    "Zürich",
    "Þórshöfn",
    "Hämeenlinna",
    "Conceição",
    "10³/µL",
    "£5 to £9",
    "d\u2019été",
    "5 °C",
    "¿Qué?",
]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(files, "PARTITION_BYTES", 500)


def cities(names, header="y,Área,city"):
    return (
        header + "\n" + "".join(f"{row % 2},{row % 7},{names[row // 2 % len(names)]}\n" for row in range(90))
    )


def in_pieces(path, **options):
    """The table that a streamed fit sees."""
    return open_data(path, {"stream": True, **options}).settled(None).collect().frame


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("names", [WESTERN, ["Bern", "Basel"]])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_usual_encodings_need_no_option(tmp_path, encoding, names, end):
    (path := tmp_path / "a.csv").write_bytes(cities(names).replace("\n", end).encode(encoding))
    expected = pl.read_csv(cities(names).encode())
    assert_frame_equal(od.read(path), expected)
    assert_frame_equal(in_pieces(path), expected)
    assert [note.kind for note in load(path).notes] == (["encoding"] if encoding == "cp1252" else [])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1251", ["Москва", "Тверь"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("mac_roman", ["Zürich", "Málaga"]),
        ("shift_jis", ["東京", "大阪"]),
        ("gbk", ["北京", "上海"]),
        ("utf-16-le", ["Zürich", "Málaga"]),
    ],
)
@pytest.mark.parametrize("read", [od.read, in_pieces])
def test_other_encodings_must_be_named(tmp_path, encoding, names, read):
    text = cities(names, "y,x,city")
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    with pytest.raises(od.DataError, match="encoding="):
        read(path)
    assert_frame_equal(read(path, encoding=encoding), pl.read_csv(text.encode()))


@pytest.mark.parametrize("read", [od.read, in_pieces])
def test_two_encodings_in_one_file_are_refused(tmp_path, read):
    (path := tmp_path / "a.csv").write_bytes(cities(WESTERN).encode() + "1,5,Köln\n".encode("cp1252"))
    for options in ({}, {"encoding": "utf-8"}):
        with pytest.raises(od.DataError, match=r"Line 92 of a\.csv isn't utf-8"):
            read(path, **options)


@pytest.mark.parametrize("row", [0, 3, 200])
@pytest.mark.parametrize("between", [", ", ",\n"])
@pytest.mark.parametrize("has_bare_quote", [False, True])
def test_a_long_field_is_read_whole(tmp_path, row, between, has_bare_quote):
    notes = [f"t{number % 3}" for number in range(300)]
    notes[row] = between.join(['a "word" '] * 20_000) + "end"
    table = pl.DataFrame({"y": [0, 1] * 150, "note": notes})
    text = table.write_csv()
    if has_bare_quote:
        text = text.replace("1,t1", '1,5" nail')
        table = table.with_columns(note=pl.when(y=1, note="t1").then(pl.lit('5" nail')).otherwise("note"))
    (path := tmp_path / "a.csv").write_text(text)
    limit = csv.field_size_limit()
    assert_frame_equal(od.read(path), table)
    assert_frame_equal(in_pieces(path), table)
    assert csv.field_size_limit() == limit


def test_spaces_inside_a_quoted_value_are_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text('y,note\n"0" ,"said ""no"" , twice"\n1,5" nail\n')
    assert od.read(path)["note"].to_list() == ['said "no" , twice', '5" nail']


def test_text_that_was_kept_from_running_as_a_formula_is_read_back(tmp_path):
    table = pl.DataFrame({"y": ["+ve", "-ve", "-ve", "+ve", "+ve"] * 30, "=x": ["-1 to 0", "a;=1+1"] * 75})
    model = od.fit(table, "y", event="+ve")
    write_table(table, path := tmp_path / "written.csv")
    assert "'+ve" in path.read_text()
    assert_frame_equal(od.read(path), table)
    for stream in (False, True):
        assert_frame_equal(model.predict(path, stream=stream), model.predict(table))
