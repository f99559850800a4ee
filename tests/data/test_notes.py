"""The notes on reading: their wording, and that no single row's value is kept in a file."""

import msgspec
import pytest

from oddsmith.io.reading import load

NUMBERS = "y,a\n" + "".join(f"{row % 2},{row}\n" for row in range(300))


@pytest.mark.parametrize(
    ("text", "private", "message", "without_cells"),
    [
        (
            NUMBERS + "1,ask Ann\n",
            "Ann",
            'a holds numbers, but 1 row can\'t be read: "ask Ann". That counts as missing.',
            "a holds numbers, but 1 row can't be read. That counts as missing.",
        ),
        (
            NUMBERS + "".join(f"1,ask {name}\n" for name in ("Ann", "Bo", "Cy", "Di", "Ed")),
            "ask",
            'a holds numbers, but 5 rows can\'t be read: "ask Ann", "ask Bo", "ask Cy" and 2 more. '
            "That counts as missing.",
            "a holds numbers, but 5 rows can't be read. That counts as missing.",
        ),
        (
            "y,a\n0,$73519\n1,$20\n",
            "73519",
            "a is read as plain numbers, without the unit in $73519.",
            "a is read as plain numbers, without its unit.",
        ),
        (
            NUMBERS + "Printed by Ann Lee\n",
            "Ann",
            'The row "Printed by Ann Lee" at the end of t.csv is left out.',
            "A row at the end of t.csv is left out.",
        ),
    ],
    ids=["stray", "many strays", "unit", "footer"],
)
def test_no_cell_survives_without_cells(tmp_path, text, private, message, without_cells):
    (path := tmp_path / "t.csv").write_text(text)
    (note,) = load(path).metadata.notes
    assert note.message == message
    assert note.without_cells().message == without_cells
    saved = msgspec.json.encode(note.without_cells())
    assert private.encode() not in saved
    assert msgspec.json.decode(saved, type=type(note)) == note.without_cells()
