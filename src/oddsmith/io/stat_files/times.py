"""Dates and durations in SPSS, Stata and SAS files: plain numbers that only a display format marks.

Each function takes a column of numbers and its format, and gives None unless the format is one of time.
"""

import re
from datetime import date

import polars as pl

_SECONDS_A_DAY = 86_400
# In days since 1970.
_SPSS_EPOCH = (date(1582, 10, 14) - date(1970, 1, 1)).days
_EPOCH_OF_1960 = (date(1960, 1, 1) - date(1970, 1, 1)).days

_SPSS_DATES = re.compile("[AEJS]?DATE|QYR|MOYR|WKYR")
_SPSS_MOMENTS = re.compile("DATETIME|YMDHMS")
_SPSS_DURATIONS = re.compile("[DM]?TIME")

_SAS_MOMENTS = re.compile(
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*|EURDFDT"
)
_SAS_DURATIONS = re.compile("TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)|NLTIME|NLTIMAP")
_SAS_DATES = re.compile(
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR"
    "|YYMON|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|([BE]|IS)8601DA|NLDATE[A-Z]*"
    "|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO"
)

_STATA_FORMAT = re.compile("%-?(?:t([cCdwmqh])|(d))(.*)")
_STATA_DATE_PARTS = re.compile("CC|cc|YY|yy|JJJ|jjj|[Mm]on|NN|nn|DD|dd|[Dd]a|WW|ww")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
# Stata's calendar ends with the year 9999, and shows no date for a larger count.
_MOST_PERIODS = 52 * (10_000 - 1960)


def spss_times(seconds: pl.Expr, display_format: str) -> pl.Expr | None:
    """SPSS counts seconds, from 1582 for dates."""
    name = _without_width(display_format)
    if _SPSS_DATES.fullmatch(name):
        return _dates(seconds / _SECONDS_A_DAY, _SPSS_EPOCH)
    if _SPSS_MOMENTS.fullmatch(name):
        return _moments(seconds, _SPSS_EPOCH)
    return _durations(seconds) if _SPSS_DURATIONS.fullmatch(name) else None


def sas_times(numbers: pl.Expr, display_format: str) -> pl.Expr | None:
    """SAS counts days for dates and seconds for the others, from 1960."""
    name = _without_width(display_format)
    if _SAS_DATES.fullmatch(name):
        return _dates(numbers, _EPOCH_OF_1960)
    if _SAS_MOMENTS.fullmatch(name):
        return _moments(numbers, _EPOCH_OF_1960)
    return _durations(numbers) if _SAS_DURATIONS.fullmatch(name) else None


def stata_times(numbers: pl.Expr, display_format: str) -> pl.Expr | None:
    """The letter after %t is the unit, and the rest is only display. A period becomes its first day."""
    found = _STATA_FORMAT.fullmatch(display_format)
    if found is None:
        return None
    unit = found[1] or found[2]
    if unit == "d":
        return _dates(numbers, _EPOCH_OF_1960)
    if unit in "cC":
        shows_only_clock = bool(found[3]) and not _STATA_DATE_PARTS.search(found[3])
        return _durations(numbers / 1000) if shows_only_clock else _moments(numbers / 1000, _EPOCH_OF_1960)
    periods = pl.when(numbers.abs() < _MOST_PERIODS).then(numbers.floor()).cast(pl.Int32)
    if unit == "w":  # Every year has 52 weeks, and the last takes the odd days.
        return pl.date(1960 + periods // 52, 1, 1) + pl.duration(weeks=periods % 52)
    months = periods * _MONTHS_IN[unit]
    return pl.date(1960 + months // 12, months % 12 + 1, 1)


def _without_width(display_format: str) -> str:
    return display_format.upper().rstrip("0123456789.")


def _dates(days: pl.Expr, epoch: int) -> pl.Expr:
    return (days.floor() + epoch).cast(pl.Int32, strict=False).cast(pl.Date)


def _moments(seconds: pl.Expr, epoch: int) -> pl.Expr:
    return _microseconds(seconds + epoch * _SECONDS_A_DAY).cast(pl.Datetime("us"))


def _durations(seconds: pl.Expr) -> pl.Expr:
    return _microseconds(seconds).cast(pl.Duration("us"))


def _microseconds(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64, strict=False)
