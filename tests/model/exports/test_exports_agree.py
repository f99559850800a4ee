"""Random models of awkward columns: every export gives what `predict` gives."""

import random
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from support import engines
from support.engines import assert_same

import oddsmith as od
from oddsmith.api.model import fitted_of

ROWS = 400
TRIES = 60
GAPS = [None, "", " NA ", "n/a", "?", "unknown", "NaN"]


class Kind(NamedTuple):
    """`write` makes a training cell of a number from 0 to 1. Exports must read `typed` and `texts` too."""

    write: Callable
    typed: list
    texts: list
    terms: tuple = ("{}",)
    na: list | None = None


def one_of(*values):
    return lambda share: values[int(share * len(values))]


def day(share):
    return date(1940, 1, 1) + timedelta(int(share * 25_000))


NUMBERS = [35.0, 0.0, -0.0, 0.35, 1.0, 1.234, -7.5, 999.0, 1200.0, 5e-324, 1e30, -1e35, float("nan"), None]
PLAIN = ["0", "0.35", " 35 ", "-7.5", "+4", "1e1", "1.234", "012", "999", "999.0", ".5", "5.", "x", "4_1"]
MARKED = ["1,234", "1,234.5", "1.234,5", "2,5", "1 234", "1'234.50", "1,234,567", "1,23,4", "12,345", "(5)"]
AMOUNTS = ["0,3", "0,30", "10%", "$2", "$2.00"]
MOMENTS = [datetime(1980, 3, 5, 10, 30, 1, 250_000), datetime(1900, 1, 1, 6), datetime(1850, 1, 1), None]
ISO = ["1980-03-05", "1980-03-05T10:30:01.25Z", "1980-03-05 10:30+02:00", "1981-02-29", "1900-01-01", "soon"]
DATES = ["05/03/1980", "5/3/80", "25/03/01", "03/25/01", "7-7-30", "5.3.1980 9:30", "31/02/80", "13/13/80"]
SPELT = [
    *("5 Mar 1980", "05-MAR-80", "05MAR1980", "March 5, 1980", "Sept. 5, 1980", "Mar 1980", "5 Marc 1980"),
    *("1980/03/05", "1980.3.5", "1980-03", "3/1980", "19800305", "9999-03", "5. 3. 1980", "31 Apr 1980"),
    *("3/25/1980 3:05 PM", "25/3/1980 12:05:09 am", "1980-03-05 13:05 PM", "1980-03-05 10:30:00 UTC"),
]
CURVES = ("{}", "log({})", "poly({}, 2)", "ns({}, 3)", "I({} > 35)")
KINDS = {
    "plain": Kind(lambda share: 1 + 80 * share, NUMBERS, PLAIN, CURVES),
    "flag": Kind(lambda share: int(share < 0.4), [True, False, None], ["1", "0", "TRUE", "false", "maybe"]),
    "sentinel": Kind(
        lambda share: 999 if share < 0.05 else round(18 + 60 * share),
        [*NUMBERS, 99.9],
        [*PLAIN, "Refused", "99.9", "007", "007.0", "7"],
        CURVES,
        [999, 99.9, "refused", "007"],
    ),
    "refusals": Kind(lambda share: "refused" if share < 0.03 else f"{80 * share:.1f}", NUMBERS, ["REFUSED"]),
    "percent": Kind(
        lambda share: f"{5 + 60 * share:.1f}%",
        NUMBERS,
        [*PLAIN, "35%", "0.35%", "7 %", "-2,5%", "(5%)", "%", "$5"],
        CURVES,
    ),
    "mixed percent": Kind(
        lambda share: f"{5 + 60 * share:.0f}%" if int(share * 1e4) % 2 else f"{0.05 + 0.6 * share:.2f}",
        NUMBERS,
        [*PLAIN, "35%", "7%", "1e1%"],
    ),
    "dollars": Kind(
        lambda share: f"${9000 * share + 1:,.2f}",
        NUMBERS,
        [*PLAIN, *MARKED, "$1,200", "-$5", "$-5", "$ 1,200.50", "($1,200)", "1200 USD", "€900", "$", "$inf"],
    ),
    "euros": Kind(
        lambda share: f"{9000 * share + 1:,.2f} €".translate(str.maketrans(",.", ".,")),
        NUMBERS,
        [*PLAIN, *MARKED, "1.200 €", "1,200€", "EUR 5", "1\u202f200,5\xa0€", "$5"],
    ),
    "decimal comma": Kind(lambda share: f"{9000 * share:.1f}".replace(".", ","), NUMBERS, [*PLAIN, *MARKED]),
    "years": Kind(
        lambda share: f"{1 + 40 * share:.0f} years", NUMBERS, ["1 year", "3 Years", "3yrs", "3 days"]
    ),
    "duration": Kind(
        lambda share: timedelta(hours=int(99 * share)),
        [timedelta(hours=36), timedelta(days=-2, microseconds=5), timedelta(days=900), None],
        ["1.5"],
    ),
    "date": Kind(day, MOMENTS, ISO, ("{}", "ns({}, 2)"), ["1900-01-01"]),
    "zoned": Kind(day, [moment and moment.replace(tzinfo=UTC) for moment in MOMENTS], ISO),
    "day first": Kind(lambda share: f"{day(share):%d/%m/%y}", MOMENTS, [*ISO, *DATES]),
    "month first": Kind(lambda share: f"{day(share):%m/%d/%Y}", MOMENTS, [*ISO, *DATES]),
    "month names": Kind(lambda share: f"{day(share):%d %b %Y}", MOMENTS, [*ISO, *DATES, *SPELT]),
    "year first": Kind(lambda share: f"{day(share):%Y/%m/%d} 3:05 PM", MOMENTS, [*ISO, *DATES, *SPELT]),
    "spaced": Kind(
        lambda share: f"{90_000 * share:,.0f}".replace(",", " "),
        NUMBERS,
        [*PLAIN, *MARKED, "\u22125", "1\u2019234"],
    ),
    "bracketed": Kind(
        lambda share: f"({90 * share:.0f})" if share < 0.5 else f"{90 * share:.0f}",
        NUMBERS,
        [*PLAIN, *MARKED],
    ),
    "words": Kind(
        one_of("north", "South", "Zürich", "New York", "none"),
        ["north", None],
        ["NORTH", " south\t", "ZÜRICH", "New\xa0York", "None", "west", "Refused", "-9", "constructor"],
        na=["refused", -9],
    ),
    "truth": Kind(one_of("no", "yes"), [1, 0, 2, None], ["Y", "true", "F", "1", "0.0", "maybe"]),
    "grades": Kind(
        one_of(0.1, 0.3, 2.0, 10.0),
        [0.1, 0.1 + 0.2, 0.3, 2.0, 3.0, 999.0, float("nan"), None],
        ["0.1", "0.10", "2.0", "1e1", "010", "3", "999", "999.0", "999.00", "true", *AMOUNTS],
        ("C({})",),
        [999],
    ),
    "text codes": Kind(
        one_of("250.1", "V27", "12", "007", "E88"),
        [250.1, 12.0, 7.0, 8.0, None],
        ["250.1", "250.10", "012", "12", "12.0", "007", "7", "v27"],
    ),
    "labelled": Kind(
        one_of(1.0, 2.0, 3.0, 4.0),
        [1.0, 2.0, 3.0, 4.0, 0.0, 5.0, None],
        ["never", "Often", "1", "2", "2.0", "3", "4", "0", "5"],
    ),
}
# The third code's label is the first code.
VALUE_LABELS = {1.0: "Never", 2.0: "Often", 3.0: "1", 4.0: "Always"}


def column_name(kind):
    return kind.replace(" ", "_")


@cache
def random_model(seed):
    """The model, the kinds of its columns, and its training rows. Each kind comes up in turn."""
    generator, numbers = random.Random(seed), np.random.default_rng(seed)
    names = [list(KINDS)[(4 * seed + place) % len(KINDS)] for place in range(4)]
    shares = numbers.random((len(names), ROWS))
    latent = shares.sum(axis=0) - 2 + numbers.logistic(size=ROWS)
    cells = {
        column_name(name): list(map(KINDS[name].write, own))
        for name, own in zip(names, shares.tolist(), strict=True)
    }
    outcome = generator.choice(["binary"] * 3 + ["multinomial", "ordinal"])
    rows = pl.DataFrame({**cells, "y": np.digitize(latent, [0] if outcome == "binary" else [-0.7, 0.7])})
    terms = [generator.choice(KINDS[name].terms).format(column_name(name)) for name in names]
    formula = f"y ~ {terms[0]} {generator.choice('+*')} {' + '.join(terms[1:])}"
    options = {
        "ordered": outcome == "ordinal" or None,
        "missing": "indicator" if seed // 6 % 2 else "drop",
        "penalty": generator.choice([None, None, od.Ridge(1)]),
        "na": {column_name(name): KINDS[name].na for name in names if KINDS[name].na},
    }
    with TemporaryDirectory() as folder:
        source = rows
        if "labelled" in names:
            source = Path(folder) / "rows.sav"
            labels = {"labelled": VALUE_LABELS}
            pyreadstat.write_sav(
                pd.DataFrame(rows.to_dict(as_series=False)), source, variable_value_labels=labels
            )
        model = od.fit(source, formula, **options)
        if outcome == "binary":
            model = model.decide(generator.choice(["max f1", "recall >= 0.8, fpr <= 0.1"]), data=source)
        model.save(Path(folder) / "model.json")
        return od.load(Path(folder) / "model.json"), names, rows.drop("y")


def varied(rows, values):
    """A row for each value of each column, with the first value of every other."""
    cells = {name: [] for name in rows.columns}
    for changed in values:
        for name, own in values.items():
            cells[name] += own if name == changed else [own[0]] * len(values[changed])
    return pl.DataFrame(cells, strict=False)


def sound_text(series, model, rows):
    """A cell of the first training row that has a score, as text."""
    return str(series[model.predict(rows)["probability"].is_not_null().arg_max()])


SEEDS = range(12)
in_text = pytest.mark.parametrize("run", engines.READ_TEXT, indirect=True)


@pytest.mark.slow
@in_text
@pytest.mark.parametrize("seed", SEEDS)
def test_training_rows_and_text(seed, run):
    """The training rows hold the very row whose score set the threshold."""
    model, names, rows = random_model(seed)
    assert_same(run(model, rows), model.predict(rows))
    values = {
        series.name: [sound_text(series, model, rows), *KINDS[name].texts, *GAPS]
        for name, series in zip(names, rows, strict=True)
    }
    if "duration" in values:
        values["duration"][0] = "1.5"
    texts = varied(rows, values)
    expected = model.predict(texts)
    assert 0 < expected["probability"].null_count() < len(texts)
    assert_same(run(model, texts), expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_typed_values(seed, run):
    model, names, rows = random_model(seed)
    typed = varied(rows, {column_name(name): KINDS[name].typed for name in names})
    single = typed.cast({pl.Float64: pl.Float32})
    for frame in (typed, single):
        if run is engines.run_onnx:  # It takes levels as text.
            levels = [each.name for each in fitted_of(model).equations.encoding.factors]
            frame = frame.with_columns(pl.col(levels).cast(pl.String))
        expected = model.predict(frame)
        assert expected["probability"].count()
        assert_same(run(model, frame), expected)


@in_text
def test_durations_as_levels(run):
    rows = pl.DataFrame(
        {"wait": [timedelta(hours=12 * (row % 3)) for row in range(30)], "y": np.arange(30) % 4 > 1}
    )
    model = od.fit(rows, "y ~ C(wait)")
    assert model.predict(rows)["probability"].null_count() == 0
    assert_same(run(model, rows), model.predict(rows))


def test_python_takes_its_own_durations():
    model = od.fit(
        {"wait": [timedelta(hours=row) for row in range(30)], "y": np.arange(30) % 4 > 1}, "y ~ wait"
    )
    module = {}
    exec(model.export("python"), module)
    waits = [timedelta(hours=36), pd.Timedelta(hours=36), np.timedelta64(36 * 3600 * 10**9, "ns")]
    assert_same([module["predict"]({"wait": wait}) for wait in waits], model.predict({"wait": [1.5] * 3}))


def mangled(text, generator):
    letters = list(text)
    for _ in range(generator.choice([1, 1, 2])):
        place = generator.randrange(len(letters) + 1)
        letters[place : place + generator.randrange(2)] = generator.choice(
            [*"0123456789.,+-/: eTmp%$()'\xa0\t", ""]
        )
    return "".join(letters)


@cache
def mangled_rows(seed):
    """Rows of text with slips, and what `predict` gives them."""
    model, names, rows = random_model(seed)
    generator = random.Random(seed)
    values = {}
    for name, series in zip(names, rows, strict=True):
        first = "1.5" if name == "duration" else sound_text(series, model, rows)
        known = [first, *KINDS[name].texts]
        values[series.name] = [first, *(mangled(generator.choice(known), generator) for _ in range(TRIES))]
    texts = varied(rows, values)
    # A column with many dates in the other order is refused as a whole, so such rows go in pairs.
    batch = 2 if {"day first", "month first"} & set(names) else len(texts)
    return texts, pl.concat(map(model.predict, texts.iter_slices(batch)))


@pytest.mark.slow
@in_text
@pytest.mark.parametrize("seed", SEEDS)
def test_any_other_text_gets_the_same_answer_or_in_sql_none(seed, run):
    model, names, _ = random_model(seed)
    texts, expected = mangled_rows(seed)
    found = run(model, texts)
    has_numbers_as_levels = {"truth", "grades"} & set(names)
    if run in (engines.run_python, engines.run_javascript) and not has_numbers_as_levels:
        assert_same(found, expected)
    answered = [row["probability"] is not None for row in found]
    assert any(answered)
    assert_same([row for row in found if row["probability"] is not None], expected.filter(answered))


@pytest.mark.parametrize("run", ["python", "javascript"], indirect=True)
def test_programs_read_spellings_that_training_lacked(run):
    rows = pl.DataFrame({"size": np.arange(60) * 50, "seen": [day(row % 7 / 7) for row in range(60)]})
    model = od.fit(rows.with_columns(y=np.arange(60) % 4 > 1), "y ~ size + seen")
    sizes = ["2,5", "$3", "1 250", "1,23,456", "12 kg", "5-", "\uff11\uff12", "7%"]
    days = ["Wed, 5th March 1980", "05MAR1980:10:30:00", "1980-Mar-05", "1980-03-05 10:30 GMT+02:00"]
    texts = varied(rows, {"size": sizes, "seen": [*days, "3/5/1980"]})
    expected = model.predict(texts)
    assert expected["probability"].is_null().arg_true().to_list() == [7, 12]
    assert_same(run(model, texts), expected)
