"""However a table is saved, it reads as the clean one; however it is damaged, the error is ours."""

import csv
import gzip
import io
import random
from datetime import date, timedelta

import numpy as np
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

from oddsmith.base.errors import OddsmithError
from oddsmith.columns.levels import match_names
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.times import as_times
from oddsmith.io.reading import load_raw, read

DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%d%b%Y",
]


def clean_table(seed):
    generator, size = np.random.default_rng(seed), 40
    gaps = [3, 17, 30]
    return pl.DataFrame(
        {
            "status": generator.choice(["good", "bad"], size),
            "price": pl.Series(generator.normal(800, 3000, size).round(2)).scatter(gaps, None),
            "city": pl.Series(generator.choice(["Zürich", "São Paulo", 'Rome, "RM"'], size)).scatter(
                [5], None
            ),
            "visits": generator.integers(0, 5000, size),
            "opened": [date(2023, 1, 1) + timedelta(int(days)) for days in generator.integers(0, 700, size)],
            "member": generator.random(size) < 0.5,
            "rate": pl.Series(generator.uniform(0, 60, size).round(1)).scatter(gaps[:2], None),
        }
    ).select(
        generator.permutation(["status", "price", "city", "visits", "opened", "member", "rate"]).tolist()
    )


def saved_by_someone(frame, seed):
    pick = random.Random(seed).choice
    separator, (decimal, thousands) = (
        pick(",;\t|"),
        pick([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")]),
    )
    missing, layout = pick(["", "NA", "N/A", "null", "?", "#N/A", ".", "NaN", "-"]), pick(DATES)
    shapes = {"price": pick(["{}", "${}", "{} €"]), "rate": pick(["{}", "{}%", "{} %"])}
    padding, case = pick(["", "", " "]), pick([str, str.upper, str.lower])

    def cell(name, value):
        if value is None or isinstance(value, bool):
            return missing if value is None else case(str(value))
        if isinstance(value, int | float):
            digits = f"{value:,}".translate({ord(","): thousands, ord("."): decimal})
            return shapes.get(name, "{}").format(digits)
        return value.strftime(layout) if isinstance(value, date) else value

    rows = [[case(name) + padding for name in frame.columns]]
    rows += [[padding + cell(*item) for item in row.items()] for row in frame.iter_rows(named=True)]
    if pick([True, False]):
        rows = [[str(number - 1) if number else "", *row] for number, row in enumerate(rows)]
    place = pick([None, None, 0, 3, 9])
    if place is not None:
        rows = [[*row[:place], "", *row[place:]] for row in rows]
    blank = [""] * len(rows[0])
    rows.insert(pick([1, 9, 99]), [])
    titles = pick(
        [[], [], [["Sales report"], []], [["Sales, 2024", *blank[1:]], blank], [["Exported:", "today"]]]
    )
    rows = titles + rows + pick([[], [[]], [blank, blank], [[], ["Source: the shop"]]])
    text, end = io.StringIO(), pick(["\n", "\r\n", "\r"])
    text.write(pick(["", "", f"sep={separator}{end}"]))
    csv.writer(
        text, delimiter=separator, lineterminator=end, quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ).writerows(rows)
    data = text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return pick([bytes, bytes, gzip.compress])(data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_every_spelling_gives_the_clean_table(tmp_path, seed):
    clean, path = clean_table(seed), tmp_path / "table.csv"
    path.write_bytes(saved_by_someone(clean, seed))
    found = read(path).rename(str.lower).drop("unnamed_1", strict=False)
    assert_frame_equal(found, clean, check_dtypes=False, check_exact=True)

    raw = load_raw(path)
    text = raw.frame.rename(str.lower)
    assert set(text.dtypes) == {pl.String}
    for name in ("price", "visits", "rate", "member"):
        parsed = as_numbers(text[name], raw.metadata.decimal)
        np.testing.assert_array_equal(parsed.values, clean[name].cast(float).to_numpy())
        assert not parsed.unreadable.any()
    np.testing.assert_array_equal(as_times(text["opened"]).values, clean["opened"].to_physical())
    assert match_names(text["city"].fill_null(""), ["Zürich"]) == match_names(
        clean["city"].fill_null(""), ["Zürich"]
    )


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": pl.DataFrame.write_excel,
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "dta": lambda frame, path: pyreadstat.write_dta(frame, str(path)),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_clean_table(tmp_path, suffix):
    clean, path = clean_table(0), tmp_path / f"table.{suffix}"
    WRITERS[suffix](clean, path)
    found = read(path).with_columns(pl.col("member").cast(bool))
    assert_frame_equal(found, clean, check_dtypes=False)


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if suffix != "xpt"])
def test_a_file_cut_short_is_an_error_that_names_it(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](clean_table(0), path)
    path.write_bytes(path.read_bytes()[: -25 if suffix == "csv" else -400])
    with pytest.raises(OddsmithError, match=path.name):
        read(path)


def mangled(data, seed):
    generator, data = random.Random(seed), bytearray(data)
    for _ in range(generator.choice([1, 2, 8, 40])):
        start = generator.randrange(generator.choice([60, len(data) + 1]))
        junk = generator.choice(
            [b"", b'"', b",", b"\n", b"\r", b";", b"-", b"e999", b"%", generator.randbytes(3)]
        )
        data[start : start + generator.choice([0, 1, 1, 30, 10_000] if seed % 4 == 0 else [0, 1])] = junk
    return bytes(data)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_mangled_files_raise_only_our_errors(tmp_path, suffix):
    path, outcomes = tmp_path / f"table.{suffix}", set()
    WRITERS[suffix](clean_table(1), path)
    data = path.read_bytes()
    for seed in range(200 if suffix == "csv" else 40):
        path.write_bytes(mangled(data, seed))
        try:
            for series in load_raw(path).frame:
                assert len(as_numbers(series).values) == len(series)
            outcomes.add(type(read(path)))
        except OddsmithError:
            outcomes.add(OddsmithError)
    assert OddsmithError in outcomes
