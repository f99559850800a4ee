"""Dates in the usual spellings, as time. Moments with a zone are taken to UTC."""

import re

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.frozen import Frozen
from oddsmith.data.levels import casts_to_text
from oddsmith.data.numbers import MICROSECONDS_A_DAY, Parsed, with_unreadable, word_keys
from oddsmith.data.options import date_order

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_LONG_YEAR = "(?P<year>(?:1[6-9]|2[01])[0-9]{2})"
# In the second and third, `day` and `month` are just the first and second number until the order is known.
_DATES = (
    r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    rf"(?P<day>[0-9]{{1,2}})(?P<between>[-/]|\. ?)(?P<month>[0-9]{{1,2}})(?:[-/]|\. ?){_YEAR}",
    rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}",
    rf"{_MONTH}[-/ ]*{_DAY}[-/, ]+{_YEAR}",
    rf"{_LONG_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_MONTH}[-/, ]*{_LONG_YEAR}",
    rf"{_LONG_YEAR}[-/](?P<month>[0-9]{{2}})",
    rf"(?P<month>[0-9]{{1,2}})[-/]{_LONG_YEAR}",
    rf"{_LONG_YEAR}(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CLOCK = (
    r"(?:(?:t|:|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[+-][0-9]{2}):?(?P<east_minutes>[0-9]{2})?)?)?"
)
_PATTERNS = tuple(f"^{_WEEKDAY}{date}{_CLOCK}$" for date in _DATES)
_DATE_LIKE = re.compile(rf"[0-9]{{1,4}}([-/]|\. ?)[0-9]{{1,4}}|.*({'|'.join(_MONTHS)}).*[0-9]{{2}}")
_VERSION = re.compile(r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}")
_FIELDS = ("year", "month", "day", "between", "hour", "minute", "second", "half", "east", "east_minutes")


class TextTimes(Frozen):
    """Microseconds since 1970, NaN for none. `unsure` marks dates such as 01/02/2024 of unknown order."""

    microseconds: Floats
    unsure: Flags
    order: str | None = None  # The one that was given, or that the column showed.

    def moments(self) -> pl.Series:
        return pl.Series(self.microseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def as_times(series: pl.Series, dates: str | None = None) -> Parsed:
    """Any column as days since 1970. It never raises. `dates` says whether day or month comes first."""
    if series.dtype == pl.Date:
        return Parsed(series.to_physical().cast(pl.Float64).to_numpy(), np.zeros(len(series), dtype=bool))
    if series.dtype == pl.Datetime:
        microseconds = series.dt.epoch("us").cast(pl.Float64).to_numpy()
        return Parsed(microseconds / MICROSECONDS_A_DAY, np.zeros(len(series), dtype=bool))
    if not casts_to_text(series):
        return Parsed(np.full(len(series), np.nan), series.is_not_null().to_numpy())
    text = series.cast(pl.String)
    order = None if dates is None else date_order(dates)
    return with_unreadable(text, text_times(text, order).microseconds / MICROSECONDS_A_DAY)


def narrowed_times(moments: pl.Series) -> pl.Series:
    """As dates, if they are all at midnight."""
    return moments.cast(pl.Date) if (moments.dt.truncate("1d") == moments).all() else moments


def looks_like_date(cell: str) -> bool:
    """A quick, generous test on one cell."""
    cell = cell.strip().lower()
    return len(cell) < 50 and _DATE_LIKE.match(cell) is not None and not _VERSION.fullmatch(cell)


def text_times(text: pl.Series, order: str | None) -> TextTimes:
    if (quick := _iso_times(text)) is not None:
        return quick
    distinct = text.drop_nulls().unique()
    read = _take_apart(distinct, order)
    places = text.replace_strict(distinct, np.arange(len(distinct)), default=len(distinct)).to_numpy()
    microseconds = np.append(read.microseconds, np.nan)[places]
    return TextTimes(microseconds, np.append(read.unsure, False)[places], read.order)


def _iso_times(text: pl.Series) -> TextTimes | None:
    """A column that is ISO 8601 throughout is left to Polars."""
    first = text.head(100).drop_nulls().first() or ""
    shape = re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z?))?", str(first))
    if text.null_count() == len(text):
        return TextTimes(np.full(len(text), np.nan), np.zeros(len(text), dtype=bool))
    if shape is None or (text.str.slice(4, 1) != "-").any():
        return None
    layout = "%Y-%m-%d" + (f"{shape[1]}%H:%M:%S%.f{shape[3]}" if shape[1] else "")
    moments = text.str.to_datetime(layout, time_unit="us", strict=False)
    if moments.null_count() > text.null_count():
        return None
    microseconds = moments.dt.epoch("us").cast(pl.Float64).to_numpy()
    return TextTimes(microseconds, np.zeros(len(text), dtype=bool))


def _take_apart(text: pl.Series, order: str | None) -> TextTimes:
    parts = _fields(word_keys(text).str.normalize("NFKC"))
    year, month, day, hour, minute, second, east, east_minutes = (
        parts[name].cast(pl.Float64).to_numpy()
        for name in ("year", "month", "day", "hour", "minute", "second", "east", "east_minutes")
    )
    # As in POSIX, the years 69 to 99 are of the last century.
    year = np.where(parts["year"].str.len_bytes().eq_missing(2), year + np.where(year < 69, 2000, 1900), year)
    swappable = parts["between"].is_not_null().to_numpy() & (day != month)
    if order is None:
        dotted = bool(parts["between"].str.starts_with(".").any())
        order = _evident_order(day[swappable], month[swappable], dotted)
    swap = swappable & (order == "month" or (order is None) & (month > 12))
    unsure = swappable & (order is None) & (day <= 12) & (month <= 12)
    days = _days(year, np.where(swap, day, month), np.nan_to_num(np.where(swap, month, day), nan=1))
    afternoon = (parts["half"] == "pm").cast(pl.Float64).to_numpy()
    hour = np.where(np.isnan(afternoon), hour, np.where(hour > 12, 99, hour % 12 + 12 * afternoon))
    hour, minute, second, east, east_minutes = map(np.nan_to_num, (hour, minute, second, east, east_minutes))
    minutes = 60 * (hour - east) + minute - np.copysign(east_minutes, east)
    microseconds = days * MICROSECONDS_A_DAY + minutes * 60e6 + np.floor(second * 1e6 + 1e-4)
    microseconds[unsure | (hour > 24) | (minute > 59) | (second >= 61)] = np.nan
    return TextTimes(microseconds, unsure, order)


def _fields(text: pl.Series) -> pl.DataFrame:
    """Each value's fields, by the first spelling that it fits."""
    left = text.rename("text").to_frame().with_row_index()
    pieces = []
    for pattern in _PATTERNS:
        parts = left.with_columns(pl.col("text").str.extract_groups(pattern).struct.unnest())
        pieces.append(parts.filter(pl.col("year").is_not_null()))
        left = parts.filter(pl.col("year").is_null()).select("index", "text")
        if left.is_empty():
            break
    blank = pl.DataFrame(schema=dict.fromkeys(_FIELDS, pl.String))
    numbers = {name: str(number) for number, name in enumerate(_MONTHS, start=1)}
    whole = pl.concat([*pieces, left, blank], how="diagonal").sort("index")
    return whole.with_columns(pl.col("month").str.head(3).replace(numbers))


def _evident_order(first: Floats, second: Floats, dotted: bool) -> str | None:
    """A number over 12 is a day. It takes more than a rare slip to settle a column."""
    day_first = int(np.sum((first > 12) & (first <= 31) & (second <= 12)))
    month_first = int(np.sum((second > 12) & (second <= 31) & (first <= 12)))
    if day_first > max(10 * month_first, 0.02 * len(first)):
        return "day"
    if month_first > max(10 * day_first, 0.02 * len(first)):
        return "month"
    return "day" if dotted and not month_first else None


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Days since 1970, or NaN for a date that doesn't exist."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = ((months + step).astype("datetime64[D]").astype(np.int64) for step in (0, 1))
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)
