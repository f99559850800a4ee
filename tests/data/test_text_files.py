"""Encodings, separators and quotes."""

import csv

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od
from oddsmith.dataset.access import open_dataset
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
def small_partitions(monkeypatch):
    monkeypatch.setattr(files, "PARTITION_BYTES", 500)


def cities(names, header="y,Área,city"):
    return (
        header + "\n" + "".join(f"{row % 2},{row % 7},{names[row // 2 % len(names)]}\n" for row in range(90))
    )


def in_partitions(path, **options):
    """The table that a streamed fit sees."""
    return open_dataset(path, {"stream": True, **options}).with_inferred_types(None).collect().frame


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("names", [WESTERN, ["Bern", "Basel"]])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_usual_encodings_need_no_option(tmp_path, encoding, names, end):
    (path := tmp_path / "a.csv").write_bytes(cities(names).replace("\n", end).encode(encoding))
    expected = pl.read_csv(cities(names).encode())
    assert_frame_equal(od.read(path), expected)
    assert_frame_equal(in_partitions(path), expected)
    assert [note.kind for note in load(path).metadata.notes] == (["encoding"] if encoding == "cp1252" else [])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Москва", "Тверь"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("shift_jis", ["東京", "大阪"]),
        ("gbk", ["北京", "上海"]),
        ("utf-16-le", ["Zürich", "Málaga"]),
    ],
)
@pytest.mark.parametrize("read", [od.read, in_partitions])
def test_other_encodings_must_be_named(tmp_path, encoding, names, read):
    text = cities(names, "y,x,city")
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    with pytest.raises(od.DataError, match="encoding="):
        read(path)
    assert_frame_equal(read(path, encoding=encoding), pl.read_csv(text.encode()))


@pytest.mark.parametrize(
    ("encoding", "names"), [("cp1250", ["Łódź", "Kraków"]), ("mac_roman", ["Zürich", "Málaga"])]
)
def test_near_neighbours_of_windows_1252_get_the_note_that_names_the_option(tmp_path, encoding, names):
    text = cities(names, "y,x,city")
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    (note,) = load(path).metadata.notes
    assert note.kind == "encoding"
    assert "encoding=" in note.message
    for read in (od.read, in_partitions):
        assert_frame_equal(read(path, encoding=encoding), pl.read_csv(text.encode()))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "names",
    [["Åre", "Växjö", "Ö"], ["été", "à côté"], ["kyllä", "ei", "ääni"], ["Sí", "No"], ["A £", "€", "½ m²"]],
)
def test_western_text_is_read_however_many_accents_it_has(tmp_path, encoding, names):
    (path := tmp_path / "a.csv").write_bytes(cities(names).encode(encoding))
    assert set(od.read(path)["city"]) == set(names)


@pytest.mark.parametrize("read", [od.read, in_partitions])
def test_the_first_accent_may_come_late(tmp_path, monkeypatch, read):
    monkeypatch.setattr(files, "PARTITION_BYTES", 50_000)
    (path := tmp_path / "a.csv").write_bytes(b"y,city\n" + b"1,Bern\n" * 30_000 + "0,Köln\n".encode("cp1252"))
    assert read(path)["city"][-1] == "Köln"


@pytest.mark.parametrize("read", [od.read, in_partitions])
def test_two_encodings_in_one_file_are_refused(tmp_path, read):
    for more_rows, options in ((0, {"encoding": "utf-8"}), (0, {}), (2000, {})):
        text = cities(WESTERN) + "0,1,Bern\n" * more_rows
        (path := tmp_path / "a.csv").write_bytes(text.encode() + "1,5,Köln\n".encode("cp1252"))
        with pytest.raises(od.DataError, match=rf"Line {92 + more_rows:,} of a\.csv isn't utf-8"):
            read(path, **options)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("rows", [3, 30, 300])
def test_the_separator_is_sniffed_past_titles_and_remarks(tmp_path, separator, rows):
    table = pl.DataFrame({"y": [0, 1, 1], "name": ["O'Neil", "Lee; Kim", "a, b"], "x": [5, 6, 7]})
    table = pl.concat([table] * (rows // 3))
    titles = f"Loans; 1,234 in all\nBy:{separator}Ann\nRun:{separator}4\nv1|v2\n\n"
    text = titles + table.write_csv(separator=separator) + "\nSource: the bank, 2024\n"
    (path := tmp_path / "a.csv").write_text(text)
    assert_frame_equal(od.read(path), table)


@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize("width", [50, 4000])
def test_the_separator_of_a_wide_table(tmp_path, separator, width):
    table = pl.DataFrame({f"gene{place}": [place, 7, 8] * 30 for place in range(width)})
    table.write_csv(path := tmp_path / "a.csv", separator=separator)
    assert_frame_equal(od.read(path), table)


def test_a_separator_that_the_lines_disagree_on_must_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("y;a;b;\n" + "0;1;2\n1;2;3;\n" * 50)
    with pytest.raises(od.DataError, match='separator=";"'):
        od.read(path)
    assert od.read(path, separator=";").shape == (100, 3)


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
    assert_frame_equal(in_partitions(path), table)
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
