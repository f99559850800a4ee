"""Reads the names of quarters, such as 2026-Q1, and of ISO weeks, such as 2026-W05."""

import re
from datetime import date

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats

_YEAR = "(?P<year>[1-9][0-9]{3})"
_FORMS = {
    "quarter": (f"{_YEAR}[-/ ]?Q(?P<number>[0-9])", f"Q(?P<number>[0-9])[-/ ]?{_YEAR}"),
    "week": (f"{_YEAR}[-/ ]?W(?P<number>[0-9]{{1,2}})",),
}
EXAMPLES = {"quarter": "2026-Q1", "week": "2026-W05"}
_EPOCH = date(1970, 1, 1)


def unit_of(cell: object) -> str | None:
    """Whether a cell is written as a "quarter" or as a "week". None if it is neither."""
    return next((unit for unit in _FORMS if _match(str(cell), unit)), None)


def first_days(cells: pl.Series, unit: str) -> Floats:
    """Each period's first day, in days since 1970. NaN where a cell names no period of this `unit`."""
    texts = cells.cast(pl.String).fill_null("")
    distinct = texts.unique()
    days = pl.Series([_first_day(text, unit) for text in distinct], dtype=pl.Float64)
    return texts.replace_strict(distinct, days, return_dtype=pl.Float64).to_numpy()


def _match(text: str, unit: str) -> re.Match[str] | None:
    matches = (re.fullmatch(form, text.strip().upper()) for form in _FORMS[unit])
    return next(filter(None, matches), None)


def _first_day(text: str, unit: str) -> float:
    match = _match(text, unit)
    if match is None:
        return np.nan
    year = int(match["year"])
    number = int(match["number"])
    try:
        first = date(year, 3 * number - 2, 1) if unit == "quarter" else date.fromisocalendar(year, number, 1)
    except ValueError:  # Such as a fifth quarter, or week 53 of a year that has 52.
        return np.nan
    return float((first - _EPOCH).days)
