import random
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.times import as_times


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        (" 1.5 ", None, 1.5),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1.234", None, 1.234),
        ("1.234", ",", 1234),
        ("1,234", ",", 1.234),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", None, 1234.5),
        ("12,34,567", None, 1234567),
        ("1,5E-3", ",", 0.0015),
        ("-$1,200", None, -1200),
        ("($3.50)", None, -3.5),
        ("$(3.50)", None, -3.5),
        ("3.5-", None, -3.5),
        ("\u22123", None, -3),
        ("12 %", None, 12),
        ("EUR 7", None, 7),
        ("TRUE", None, 1),
    ],
)
def test_numbers(text, decimal, value):
    assert as_numbers(pl.Series([text]), decimal).values[0] == value


@pytest.mark.parametrize(
    "junk", ["abc", "1.2.3", "12 apples", "--3", "(3", "1,23,4", "1 2", "no", "true", "2024-01-01"]
)
def test_junk_is_flagged_and_changes_no_other_row(junk):
    parsed = as_numbers(pl.Series(["1.234", junk, "N/A", None, " "]))
    np.testing.assert_array_equal(parsed.values, [1.234, np.nan, np.nan, np.nan, np.nan])
    assert parsed.unreadable.tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-03-05", (2024, 3, 5)),
        ("20240305", (2024, 3, 5)),
        ("5.3.2024", (2024, 3, 5)),
        ("3/25/99", (1999, 3, 25)),
        ("Tue, 5 Mar 2024 10:30:00 GMT", (2024, 3, 5, 10, 30)),
        ("March 5th, 2024 12:05 AM", (2024, 3, 5, 0, 5)),
        ("25/03/2024 1:05:09 pm", (2024, 3, 25, 13, 5, 9)),
        ("05MAR2024:10:30:00", (2024, 3, 5, 10, 30)),
        ("2024-03-05T10:30:00.25Z", (2024, 3, 5, 10, 30, 0, 250_000)),
        ("2024-03-05T10:30:00-03:30", (2024, 3, 5, 14, 0)),
        ("Mar-2024", (2024, 3, 1)),
        ("2024-03", (2024, 3, 1)),
    ],
)
def test_times(text, moment):
    moment = datetime(*moment, tzinfo=UTC)
    (days,) = as_times(pl.Series([text])).values
    assert days == pytest.approx(moment.timestamp() / 86_400, abs=1e-10)
    assert days == as_times(pl.Series([moment])).values[0]


def test_dates_are_never_guessed():
    parsed = as_times(pl.Series(["01/02/2024", "2023-02-29", "soon", "NA", "02/02/2024"]))
    assert parsed.unreadable.tolist() == [True, True, True, False, False]
    assert as_times(pl.Series(["01/02/1970"]), "day-first").values[0] == 31
    assert as_times(pl.Series(["01/02/1970", "01/13/1970"])).values.tolist() == [1, 12]


def test_no_column_or_value_raises():
    pick = random.Random(0)
    noise = ["".join(pick.choices("0123456789.,-/: eE$%()T+é²", k=pick.randrange(12))) for _ in range(3000)]
    for values in (
        noise,
        [[1]],
        [date(2024, 1, 1)],
        [1.5],
        [None],
        [b"x"],
        [True],
        pl.Series([], dtype=pl.String),
    ):
        for parsed in (as_numbers(pl.Series(values)), as_times(pl.Series(values))):
            assert len(parsed.values) == len(values)
            assert np.isnan(parsed.values[parsed.unreadable]).all()
