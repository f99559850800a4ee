"""Dates in the usual spellings, as time. Moments with a zone are taken to UTC."""

import re
from datetime import date

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.cells import MIXED, TIME, as_names, as_text
from oddsmith.columns.levels import casts_to_text
from oddsmith.columns.missing import NaValues
from oddsmith.columns.numbers import MICROSECONDS_A_DAY, ParsedValues, with_unreadable, word_keys
from oddsmith.columns.options import date_order

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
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
DATE_PATTERNS = tuple(f"^{_WEEKDAY}{spelling}{_CLOCK}$" for spelling in _DATES)
_DATE_LIKE = re.compile(rf"[0-9]{{1,4}}([-/]|\. ?)[0-9]{{1,4}}|.*({'|'.join(MONTHS)}).*[0-9]{{2}}")
_VERSION = re.compile(r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}")
_FIELDS = ("year", "month", "day", "between", "hour", "minute", "second", "half", "east", "east_minutes")


class DateFormat(Struct, frozen=True):
    """All that is needed to read a cell by itself as a time.

    `order` says whether "day" or "month" comes first where either could. A two-digit year is one of the
    hundred that end with `last_year`. Where either is None, such a cell is left unread.
    """

    order: str | None = None
    last_year: int | None = None
    na: NaValues = NaValues()


class CellTimes(Struct, frozen=True):
    """Microseconds since 1970, NaN for none.

    `unsure` marks dates such as 01/02/2024 of unknown order, `contrary` those that could only be read in the
    other order than the format's, and `short` those with a two-digit year.
    """

    microseconds: Floats
    unsure: Flags
    contrary: Flags
    short: Flags

    @classmethod
    def plain(cls, microseconds: Floats) -> "CellTimes":
        """Times that each have one reading."""
        none = np.zeros(len(microseconds), dtype=bool)
        return cls(microseconds, none, none, none)

    def without_contrary(self) -> "CellTimes":
        """With NaN for the dates that contradict the column's order."""
        return replace(self, microseconds=np.where(self.contrary, np.nan, self.microseconds))

    def moments(self) -> pl.Series:
        """The times as a Datetime series."""
        return pl.Series(self.microseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


class WrittenTimes:
    """A text or mixed column, with each distinct spelling taken apart once."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series
        self._text = as_names(series)  # A number may be a date too, as 20240305 is.
        if series.dtype == MIXED:
            self._text = self._text.set(series.struct.field(TIME).is_not_null(), None)
        self._iso = _iso_times(self._text)
        self._distinct = self._text.drop_nulls().unique() if self._iso is None else self._text.clear()

    @cached_property
    def _parts(self) -> pl.DataFrame:
        return _fields(word_keys(self._distinct).str.normalize("NFKC"))

    def evident_order(self) -> str | None:
        """ "day" or "month" if the cells show which comes first. A number over 12 is a day, but for slips."""
        if self._iso is not None:
            return None
        swappable = self._parts.filter(pl.col("between").is_not_null())
        first = swappable["day"].cast(pl.Float64).to_numpy()
        second = swappable["month"].cast(pl.Float64).to_numpy()
        day_first = int(np.sum((first > 12) & (first <= 31) & (second <= 12)))
        month_first = int(np.sum((second > 12) & (second <= 31) & (first <= 12)))
        slips = 0.02 * np.count_nonzero(first != second)
        if day_first > max(10 * month_first, slips):
            return "day"
        if month_first > max(10 * day_first, slips):
            return "month"
        is_dotted = swappable["between"].str.starts_with(".").any()
        return "day" if is_dotted and not month_first else None

    def short_years(self) -> list[int]:
        """The distinct years that are written with two digits."""
        if self._iso is not None:
            return []
        years = self._parts["year"].drop_nulls().unique()
        return sorted(int(year) for year in years if len(year) == 2)

    def read(self, form: DateFormat) -> CellTimes:
        """Each cell by itself. A cell that is a date stays that date."""
        if self._iso is not None:
            read = CellTimes.plain(self._iso)
        else:
            count = len(self._distinct)
            places = self._text.replace_strict(self._distinct, np.arange(count), default=count).to_numpy()
            each = _put_together(self._parts, form)
            flags = (np.append(rows, False)[places] for rows in (each.unsure, each.contrary, each.short))
            read = CellTimes(np.append(each.microseconds, np.nan)[places], *flags)
        if self._series.dtype != MIXED:
            return read
        own = self._series.struct.field(TIME).dt.epoch("us").cast(pl.Float64).to_numpy()
        return replace(read, microseconds=np.where(np.isnan(own), read.microseconds, own))


def as_times(series: pl.Series, dates: str | None = None) -> ParsedValues:
    """Any whole column as days since 1970. It never raises. `dates` says whether day or month comes first."""
    if series.dtype == pl.Date:
        return ParsedValues(
            series.to_physical().cast(pl.Float64).to_numpy(), np.zeros(len(series), dtype=bool)
        )
    if series.dtype == pl.Datetime:
        microseconds = series.dt.epoch("us").cast(pl.Float64).to_numpy()
        return ParsedValues(microseconds / MICROSECONDS_A_DAY, np.zeros(len(series), dtype=bool))
    text = as_text(series)
    if not casts_to_text(text):
        return ParsedValues(np.full(len(series), np.nan), series.is_not_null().to_numpy())
    written = WrittenTimes(series)
    order = written.evident_order() if dates is None else date_order(dates)
    read = written.read(DateFormat(order, date.today().year))
    return with_unreadable(text.cast(pl.String), read.microseconds / MICROSECONDS_A_DAY)


def past_century(written: WrittenTimes, order: str | None, today: date) -> int | None:
    """The last year for a column's two-digit years that puts none of them in the future.

    It is None if they run from the past a little way into the future, as due dates do. A model keeps the
    year, so a column of recent dates is given room for those to come.
    """
    years = sorted(today.year - (today.year - short) % 100 for short in written.short_years())
    gaps = np.diff(years)
    gap_at_today = years[0] + 100 - years[-1]
    if len(gaps) and gap_at_today <= 5 and gaps.max() >= max(10, 2 * gap_at_today):
        # The years are one run across today: the births of 1925 to 2005, or the due dates of 2025 to 2031.
        widest = int(gaps.argmax())
        if years[widest] - years[0] <= 50:
            return None
        return min(today.year, years[widest] + 20, years[widest + 1] - 1)
    read = written.read(DateFormat(order, today.year))
    tomorrow = (today - date(1970, 1, 1)).days + 1
    if gap_at_today <= 5 and (read.microseconds[read.short] >= tomorrow * MICROSECONDS_A_DAY).any():
        return today.year - 1
    return max(today.year, min(years[-1] + 20, years[0] + 99))


def narrowed_times(moments: pl.Series) -> pl.Series:
    """As dates, if they are all at midnight."""
    return moments.cast(pl.Date) if (moments.dt.truncate("1d") == moments).all() else moments


def looks_like_date(cell: str) -> bool:
    """A quick, generous test on one cell."""
    cell = cell.strip().lower()
    return len(cell) < 50 and _DATE_LIKE.match(cell) is not None and not _VERSION.fullmatch(cell)


def _iso_times(text: pl.Series) -> Floats | None:
    """The microseconds of a column that is ISO 8601 throughout, which is left to Polars."""
    first = text.head(100).drop_nulls().first() or ""
    shape = re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z?))?", str(first))
    if text.null_count() == len(text):
        return np.full(len(text), np.nan)
    if shape is None or (text.str.slice(4, 1) != "-").any():
        return None
    layout = "%Y-%m-%d"
    if shape[1]:
        layout += f"{shape[1]}%H:%M:%S%.f{shape[3]}"
    moments = text.str.to_datetime(layout, time_unit="us", strict=False)
    if moments.null_count() > text.null_count():
        return None
    return moments.dt.epoch("us").cast(pl.Float64).to_numpy()


def _put_together(parts: pl.DataFrame, form: DateFormat) -> CellTimes:
    """The times that the fields of `_fields` spell."""
    year, month, day, hour, minute, second, east, east_minutes = (
        parts[name].cast(pl.Float64).to_numpy()
        for name in ("year", "month", "day", "hour", "minute", "second", "east", "east_minutes")
    )
    short = parts["year"].str.len_bytes().eq_missing(2).to_numpy()
    last = np.nan if form.last_year is None else form.last_year
    year = np.where(short, last - (last - year) % 100, year)
    swappable = parts["between"].is_not_null().to_numpy() & (day != month)
    either = swappable & (day <= 12) & (month <= 12)
    swap = (swappable & (month > 12)) | (either & (form.order == "month"))
    # Nobody writes the month first between dots.
    dotted = parts["between"].str.starts_with(".").fill_null(False).to_numpy()
    unsure = either & ~dotted & (form.order is None)
    days = _days(year, np.where(swap, day, month), np.nan_to_num(np.where(swap, month, day), nan=1))
    afternoon = (parts["half"] == "pm").cast(pl.Float64).to_numpy()
    hour = np.where(np.isnan(afternoon), hour, np.where(hour > 12, 99, hour % 12 + 12 * afternoon))
    hour, minute, second, east, east_minutes = map(np.nan_to_num, (hour, minute, second, east, east_minutes))
    minutes = 60 * (hour - east) + minute - np.copysign(east_minutes, east)
    microseconds = days * MICROSECONDS_A_DAY + minutes * 60e6 + np.floor(second * 1e6 + 1e-4)
    microseconds[unsure | (hour > 24) | (minute > 59) | (second >= 61)] = np.nan
    contrary = swappable & ~np.isnan(microseconds) & (form.order == np.where(swap, "day", "month"))
    return CellTimes(microseconds, unsure, contrary, short)


def _fields(text: pl.Series) -> pl.DataFrame:
    """Each value's fields, by the first spelling that it fits."""
    left = text.rename("text").to_frame().with_row_index()
    matched = []
    for pattern in DATE_PATTERNS:
        parts = left.with_columns(pl.col("text").str.extract_groups(pattern).struct.unnest())
        matched.append(parts.filter(pl.col("year").is_not_null()))
        left = parts.filter(pl.col("year").is_null()).select("index", "text")
        if left.is_empty():
            break
    blank = pl.DataFrame(schema=dict.fromkeys(_FIELDS, pl.String))
    numbers = {name: str(number) for number, name in enumerate(MONTHS, start=1)}
    whole = pl.concat([*matched, left, blank], how="diagonal").sort("index")
    return whole.with_columns(pl.col("month").str.head(3).replace(numbers))


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Days since 1970, or NaN for a date that doesn't exist."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start = months.astype("datetime64[D]").astype(np.int64)
    end = (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64)
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)
