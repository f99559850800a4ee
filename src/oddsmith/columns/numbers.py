"""Numbers as people write them: 1,234.5, 1.234,5, $12, 15 %, (3.2)."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.columns.cells import MIXED, NUMBER, TEXT, as_text
from oddsmith.columns.levels import is_text
from oddsmith.columns.missing import NaValues
from oddsmith.columns.spellings import ABSENT_WORDS

# Hints besides "." and ",", for files that don't show which mark is decimal. With no hint, it is the point.
EITHER_MARK = "either"
POINT_OR_UNSURE = "point or unsure"

MICROSECONDS_A_DAY = 86_400e6

_CURRENCY = r"(?:us|[acr]|nz|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|kr\.?|zł"
_UNIT = r"%|‰|°[cf]?|[kmµ]?g|lbs?|[kcm]m|ml|mmhg|bpm|kwh?|mph|km/h|ms|min|(?:year|yr|month|week|day|hour)s?"
NUMBER_PARTS = (
    rf"^(?<open>\()?(?<sign>[+-])?\s*(?<before>{_CURRENCY})?\s*(?<inner>[+(-])?"
    rf"(?<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:e[+-]?[0-9]+)?)(?<shut>\))?"
    rf"\s*(?<after>{_CURRENCY}|{_UNIT})?(?<end>[)-])?$"
)
TWO_READINGS = r"[1-9][0-9]{0,2}[.,][0-9]{3}"


def _grammar(decimal: str, thousands: str) -> str:
    """Thousands come in threes, or in twos before the last three, as in India. One mark sets them all off."""
    threes = "|".join(rf"(?:[{mark}][0-9]{{3}})+" for mark in (thousands, "'", " "))
    grouped = rf"[1-9][0-9]{{0,2}}(?:{threes})|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    fraction = rf"(?:[{decimal}][0-9]*)?"
    plain = rf"(?:[0-9]+{fraction}|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?"
    return rf"^(?:{plain}|(?:{grouped}){fraction})$"


GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_OTHER_MARK = {".": ",", ",": "."}
_DECORATED = re.compile(r"[^\w.,]*(?:[A-Za-z]{1,3}[$ ]+)?([0-9.,][0-9.,' ]*(?:e[+-]?\d+)?)[^0-9]{0,7}", re.I)


class ParsedValues(Struct, frozen=True):
    """Float64 values, NaN where missing. `unreadable` marks the rows that held something else."""

    values: Floats
    unreadable: Flags


Role = Literal["decimal", "thousands"]


class NumberFormat(Struct, frozen=True):
    """All that is needed to read a cell by itself as a number.

    Only digits like 1,234 and 1.234 have two readings: `comma` and `point` settle them, and None leaves them
    unread. `percent` says whether 15% is 15 or 0.15, or is unread. Any other unit must be `unit`, if that is
    set. With `flag`, true and false are 1 and 0. A positive number below `least_plain` needs its % sign.
    """

    comma: Role | None = None
    point: Role | None = "decimal"
    unit: str | None = None
    percent: Literal["points", "fractions"] | None = "points"
    flag: bool = False
    least_plain: float = 0.0
    na: NaValues = NaValues()


class CellNumbers(Struct, frozen=True):
    """NaN where a cell has no number. `unsure` marks two readings. `units` is None if no cell has one."""

    values: Floats
    unsure: Flags
    units: pl.Series | None = None

    def having(self, unit: str) -> Flags:
        """The cells that are written with this unit."""
        if self.units is None:
            return np.zeros(len(self.values), dtype=bool)
        return self.units.eq_missing(unit).to_numpy()

    def commonest_unit(self) -> str | None:
        """The unit that most numbers have, if any has one."""
        if self.units is None:
            return None
        units = self.units.filter(~np.isnan(self.values)).drop_nulls()
        return None if units.is_empty() else str(units.mode().sort()[0])

    def only_in(self, unit: str | None) -> "CellNumbers":
        """Without the numbers in other units: kilograms beside pounds are not one scale."""
        if self.units is None or unit is None:
            return self
        is_foreign = (self.units != unit).fill_null(False).to_numpy()
        return replace(self, values=np.where(is_foreign, np.nan, self.values))


def format_of(mark: str | None) -> NumberFormat:
    """The format for a decimal mark, or for a file's hint of one."""
    roles: dict[str | None, tuple[Role | None, Role | None]] = {
        ",": ("decimal", "thousands"),
        EITHER_MARK: (None, None),
        POINT_OR_UNSURE: (None, "decimal"),
    }
    return NumberFormat(*roles.get(mark, ("thousands", "decimal")))


def as_numbers(series: pl.Series, decimal: str | None = None) -> ParsedValues:
    """Any whole column as numbers. It never raises. `decimal` is the hint that the table was loaded with."""
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / MICROSECONDS_A_DAY
    elif is_written(series):
        return _from_cells(series, decimal)
    elif not (series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null)):
        return ParsedValues(np.full(len(series), np.nan), series.is_not_null().to_numpy())
    # NumPy joins a file's chunks three times as fast as Polars does, because it asks for large pages.
    first, *others = (chunk.to_numpy() for chunk in series.cast(pl.Float64).get_chunks())
    return ParsedValues(
        np.concatenate([first, *others]) if others else first, np.zeros(len(series), dtype=bool)
    )


def cell_numbers(series: pl.Series, decimal: str | None) -> ParsedValues:
    """As `as_numbers`, but each cell by itself. Without `decimal`, 1,234 is unreadable."""
    if not is_written(series):
        return as_numbers(series)
    form = NumberFormat() if decimal is None else format_of(decimal)
    values = read_numbers(series, replace(form, flag=True)).values
    return with_unreadable(as_text(series).cast(pl.String), values)


def is_written(series: pl.Series) -> bool:
    """Whether any of its cells are text."""
    return is_text(series) or (isinstance(series.dtype, pl.Struct) and series.dtype == MIXED)


def text_cells(series: pl.Series) -> pl.Series:
    """The cells that are text, with null for the others."""
    return series.struct.field(TEXT) if isinstance(series.dtype, pl.Struct) else series.cast(pl.String)


def _from_cells(series: pl.Series, decimal: str | None) -> ParsedValues:
    """A text or mixed column as numbers, by its own decimal mark and in its commonest unit."""
    read = read_numbers(series, format_of(column_mark(series, decimal)))
    values = read.only_in(read.commonest_unit()).values
    text = as_text(series).cast(pl.String)
    rows = np.flatnonzero(np.isnan(values))
    # True and false are 1 and 0, unless they stray among other numbers.
    if len(rows) and np.count_nonzero((values == 0) | (values == 1)) + len(rows) == len(values):
        values = values.copy()
        values[rows] = text_flags(text.gather(rows)).cast(pl.Float64).to_numpy()
    return with_unreadable(text, values)


def with_unreadable(text: pl.Series, values: Floats) -> ParsedValues:
    """Of the rows without a value, flag those whose text doesn't mean missing."""
    unreadable = np.isnan(values)
    rows = np.flatnonzero(unreadable)
    if len(rows):
        keys = word_keys(text.gather(rows)).fill_null("")
        unreadable[rows] = ~keys.is_in(list(ABSENT_WORDS)).to_numpy()
    return ParsedValues(values, unreadable)


def word_keys(text: pl.Series) -> pl.Series:
    """Text in lower case, without surrounding spaces."""
    return text.str.strip_chars().str.to_lowercase()


def text_flags(text: pl.Series) -> pl.Series:
    """The words true and false as booleans, and null for any other."""
    return word_keys(text).replace_strict({"true": True, "false": False}, default=None)


def whole_numbers(text: pl.Series) -> pl.Series:
    """Text as integers, and null for any other."""
    return text.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)


def read_numbers(series: pl.Series, form: NumberFormat) -> CellNumbers:
    """Each cell of a text or mixed column by itself. A cell that is a number stays that number."""
    text = text_cells(series)
    plain = text if form.point == "decimal" else text.str.replace(".", "_", literal=True)
    if form.comma == "decimal":
        plain = plain.str.replace(",", ".", literal=True)
    cast = plain.cast(pl.Float64, strict=False)
    is_odd = cast.is_null() & text.is_not_null()
    if isinstance(series.dtype, pl.Struct):
        cast = cast.fill_null(series.struct.field(NUMBER))
    unsure = np.zeros(len(text), dtype=bool)
    if not is_odd.any():
        return CellNumbers(cast.to_numpy(), unsure)
    # Plain numbers took one cast, and only the other cells are taken apart.
    rows = is_odd.arg_true().to_numpy()
    rest = _take_apart(text.gather(rows), form)
    values = cast.to_numpy(writable=True)
    values[rows] = rest["value"].to_numpy()
    unsure[rows] = rest["unsure"].to_numpy()
    units = text.clear(len(text)).scatter(rows, rest["unit"]) if rest["unit"].count() else None
    return CellNumbers(values, unsure, units).only_in(form.unit)


def _take_apart(text: pl.Series, form: NumberFormat) -> pl.DataFrame:
    """The value, unit and unsure of each cell."""
    tidy = word_keys(text).str.normalize("NFKC").str.replace_many(["\u2212", "\u2013", "\u2019"], list("--'"))
    parts = tidy.str.replace("\u03bc", "µ").str.extract_groups(NUMBER_PARTS).struct.unnest()
    digits = pl.col("digits")
    marks = pl.concat_str("open", "sign", "inner", "shut", "end", ignore_nulls=True)
    sign = marks.replace_strict({"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}, default=None)
    unit = (
        pl.coalesce("before", "after")
        .str.replace(r"(year|yr|month|week|day|hour|lb)s", "$1")
        .replace({"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "yr": "year"})
    )
    comma = pl.lit(form.comma, pl.String)
    point = pl.lit(form.point, pl.String)
    role = pl.when(digits.str.contains(",")).then(comma).otherwise(point)
    has_two_readings = digits.str.contains(f"^{TWO_READINGS}$")
    plain: pl.Expr = (
        pl.when(~has_two_readings)
        .then(pl.coalesce(_with_point(digits, "."), _with_point(digits, ",")))
        .when(role == "decimal")
        .then(digits.str.replace(",", "."))
        .when(role == "thousands")
        .then(digits.str.replace("[.,]", ""))
    )
    parts = parts.select(plain=plain, sign=sign, unit=unit, unsure=has_two_readings & role.is_null())
    plain = pl.col("plain")
    if form.percent != "points":
        # The point is moved in the text, since 7 / 100 may differ from 0.07 in its last bit.
        hundredths = plain + "e-2" if form.percent == "fractions" else None
        plain = pl.when(pl.col("unit") == "%").then(hundredths).otherwise(plain)
    value = pl.col("sign") * plain.cast(pl.Float64, strict=False)
    if form.flag:
        value = value.fill_null(text_flags(text).cast(pl.Float64))
    return parts.select("unit", value=value, unsure=pl.col("unsure").fill_null(False))


def _with_point(digits: pl.Expr, mark: str) -> pl.Expr:
    """The digits as a program would write them, if they are sound with `mark` as the decimal mark."""
    plain = digits.str.replace_many([_OTHER_MARK[mark], "'", " ", mark], ["", "", "", "."])
    return pl.when(digits.str.contains(GRAMMARS[mark])).then(plain)


def column_mark(series: pl.Series, hint: str | None) -> str | None:
    """The decimal mark that was given, or that the column's text shows; or else the hint."""
    if hint in GRAMMARS:
        return hint
    text = text_cells(series)
    mark = decimal_mark(spread_sample(text).to_list(), hint is not None)
    if mark is None and len(text) > 200:
        marked = text.filter(text.str.contains_any([".", ","]))
        mark = decimal_mark(spread_sample(marked, 2000).to_list(), hint is not None)
    return mark or hint


def spread_sample(series: pl.Series, size: int = 200) -> pl.Series:
    """About `size` values from all through a column, none of them null."""
    present = series.drop_nulls()
    if len(present) <= 2 * size:
        return present
    # Steps of the golden ratio can't fall in with a pattern that repeats every so many rows.
    return present.gather((np.arange(size) * 0.6180339887498949 % 1 * len(present)).astype(np.int64))


def looks_numeric(cell: str) -> bool:
    """A quick, generous test on one cell."""
    match = _DECORATED.fullmatch(cell.strip().replace("\xa0", " ").replace("\u202f", " "))
    return match is not None and any(map(str.isdigit, match[1]))


def decimal_mark(cells: Iterable[str], points_in_doubt: bool) -> str | None:
    """The decimal mark that a column's cells show, if any. 1.200 needs `points_in_doubt` to be thousands."""
    found = [match[1].strip().lower() for cell in cells if (match := _DECORATED.fullmatch(cell.strip()))]
    marked = [digits for digits in found if "," in digits or 0 < digits.count(".") != 3]  # No IP addresses.
    readings = [
        [mark for mark, grammar in GRAMMARS.items() if re.match(grammar, digits)] for digits in marked
    ]
    votes = {mark: readings.count([mark]) for mark in GRAMMARS}
    winner = max(votes, key=lambda mark: votes[mark])
    unsure = [digits for digits, marks in zip(marked, readings, strict=True) if len(marks) == 2]
    # One stray 1,5 mustn't turn a column of 1.234 into thousands.
    against = sum(_OTHER_MARK[winner] in digits for digits in unsure)
    if votes[winner] > max(votes[_OTHER_MARK[winner]], 0.1 * against):
        return winner
    used = {digits[-4] for digits in unsure if re.fullmatch(TWO_READINGS, digits)}
    if len(used) != 1 or any(votes.values()):
        return None
    (mark,) = used
    whole = [digits for digits in found if digits.isdecimal() and digits != "0"]
    # Whoever writes 1.200 for a decimal also writes 800.000, so beside a bare 800 it is thousands.
    has_bare_hundreds = len(whole) > 1 and max(map(len, whole)) == 3
    has_last_zero = any(digits.endswith("0") for digits in unsure)
    if has_bare_hundreds and has_last_zero and (mark == "," or points_in_doubt):
        return _OTHER_MARK[mark]
    return None
