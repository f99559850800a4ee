"""Numbers as people write them: 1,234.5, 1.234,5, $12, 15 %, (3.2)."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.frozen import Frozen
from oddsmith.data.levels import is_text
from oddsmith.data.spellings import ABSENT_WORDS

# Hints besides "." and ",", for files that don't show which mark is decimal. With no hint, it is the point.
EITHER_MARK = "either"
POINT_OR_UNSURE = "point or unsure"

MICROSECONDS_A_DAY = 86_400e6

_CURRENCY = r"(?:us|[acr]|nz|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|kr\.?|zł"
_UNIT = r"%|‰|°[cf]?|[kmµ]?g|lbs?|[kcm]m|ml|mmhg|bpm|kwh?|mph|km/h|ms|min|(?:year|yr|month|week|day|hour)s?"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[+-])?\s*(?<before>{_CURRENCY})?\s*(?<inner>[+(-])?"
    rf"(?<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:e[+-]?[0-9]+)?)(?<shut>\))?"
    rf"\s*(?<after>{_CURRENCY}|{_UNIT})?(?<end>[)-])?$"
)
_TWO_READINGS = r"[1-9][0-9]{0,2}[.,][0-9]{3}"


def _grammar(decimal: str, thousands: str) -> str:
    """Thousands come in threes, or in twos before the last three, as in India."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    return rf"^(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_OTHER_MARK = {".": ",", ",": "."}
_DECORATED = re.compile(r"[^\w.,]*(?:[A-Za-z]{1,3}[$ ]+)?([0-9.,][0-9.,' ]*(?:e[+-]?\d+)?)[^0-9]{0,7}", re.I)


class Parsed(Frozen):
    """Float64 values, NaN where missing. `unreadable` marks the rows that held something else."""

    values: Floats
    unreadable: Flags


class TextNumbers(Frozen):
    """What a text column holds. `unsure` marks values such as 1,234 when nothing says how to read them."""

    values: Floats
    unsure: Flags
    unit: str | None = None
    decimal: str | None = None  # The mark, if it was given or the column showed it; else the hint.


def as_numbers(series: pl.Series, decimal: str | None = None) -> Parsed:
    """Any column as numbers. It never raises. `decimal` is the hint that the table was loaded with."""
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / MICROSECONDS_A_DAY
    elif is_text(series):
        return _from_text(series.cast(pl.String), decimal)
    elif not (series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null)):
        return Parsed(np.full(len(series), np.nan), series.is_not_null().to_numpy())
    # NumPy joins a file's chunks three times as fast as Polars does, because it asks for large pages.
    first, *others = (chunk.to_numpy() for chunk in series.cast(pl.Float64).get_chunks())
    return Parsed(np.concatenate([first, *others]) if others else first, np.zeros(len(series), dtype=bool))


def _from_text(text: pl.Series, decimal: str | None) -> Parsed:
    values = text_numbers(text, decimal).values
    rows = np.flatnonzero(np.isnan(values))
    # True and false are 1 and 0, unless they stray among other numbers.
    if len(rows) and np.count_nonzero((values == 0) | (values == 1)) + len(rows) == len(values):
        values = values.copy()
        values[rows] = text_flags(text.gather(rows)).cast(pl.Float64).to_numpy()
    return with_unreadable(text, values)


def with_unreadable(text: pl.Series, values: Floats) -> Parsed:
    """Of the rows without a value, flag those whose text doesn't mean missing."""
    unreadable = np.isnan(values)
    rows = np.flatnonzero(unreadable)
    if len(rows):
        keys = word_keys(text.gather(rows)).fill_null("")
        unreadable[rows] = ~keys.is_in(list(ABSENT_WORDS)).to_numpy()
    return Parsed(values, unreadable)


def word_keys(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase()


def text_flags(text: pl.Series) -> pl.Series:
    return word_keys(text).replace_strict({"true": True, "false": False}, default=None)


def whole_numbers(text: pl.Series) -> pl.Series:
    return text.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)


def text_numbers(text: pl.Series, decimal: str | None, unit: str | None = None) -> TextNumbers:
    """Plain numbers take one cast, and only other rows are taken apart. `unit` defaults to the commonest."""
    if decimal not in _GRAMMARS:
        decimal = _column_mark(text, points_in_doubt=decimal is not None) or decimal
    plain = text
    if decimal == ",":
        plain = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    elif decimal == EITHER_MARK:
        plain = text.str.replace(".", "_", literal=True)
    cast = plain.cast(pl.Float64, strict=False)
    unsure = np.zeros(len(text), dtype=bool)
    if cast.null_count() == text.null_count():
        return TextNumbers(cast.to_numpy(), unsure, decimal=decimal)
    rows = (cast.is_null() & text.is_not_null()).arg_true().to_numpy()
    rest = _take_apart(text.gather(rows), decimal, unit)
    values = cast.to_numpy(writable=True)
    values[rows], unsure[rows] = rest.values, rest.unsure
    return TextNumbers(values, unsure, rest.unit, decimal)


def _take_apart(text: pl.Series, decimal: str | None, unit: str | None) -> TextNumbers:
    tidy = word_keys(text).str.normalize("NFKC").str.replace_many(["\u2212", "\u2013", "\u2019"], list("--'"))
    parts = tidy.str.replace("\u03bc", "µ").str.extract_groups(_PARTS).struct.unnest()
    digits = pl.col("digits")
    mark = "," if decimal == "," else "."
    marks = pl.concat_str("open", "sign", "inner", "shut", "end", ignore_nulls=True)
    sign = marks.replace_strict({"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}, default=None)
    unsure = digits.str.contains(f"^{_TWO_READINGS}$") & (
        digits.str.contains(",") if decimal == POINT_OR_UNSURE else pl.lit(decimal == EITHER_MARK)
    )
    read = parts.select(
        value=pl.when(~unsure).then(
            sign * pl.coalesce(_read(digits, mark), _read(digits, _OTHER_MARK[mark]))
        ),
        unsure=unsure.fill_null(False),
        unit=pl.coalesce("before", "after")
        .str.replace(r"(year|yr|month|week|day|hour|lb)s", "$1")
        .replace({"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "yr": "year"}),
    )
    units = read["unit"].drop_nulls()
    unit = unit or (None if units.is_empty() else units.mode().sort()[0])
    # Kilograms beside pounds, or dollars beside euros, are not one scale.
    values = read.select(pl.when(pl.col("unit").is_null() | pl.col("unit").eq_missing(unit)).then("value"))
    return TextNumbers(values.to_series().to_numpy(), read["unsure"].to_numpy(), unit)


def _read(digits: pl.Expr, mark: str) -> pl.Expr:
    plain = digits.str.replace_many([_OTHER_MARK[mark], "'", " ", mark], ["", "", "", "."])
    return pl.when(digits.str.contains(_GRAMMARS[mark])).then(plain.cast(pl.Float64, strict=False))


def _column_mark(text: pl.Series, points_in_doubt: bool) -> str | None:
    """A spread of rows usually tells. Failing that, a spread of the rows that hold a mark."""
    mark = decimal_mark(spread(text).to_list(), points_in_doubt)
    if mark is None and len(text) > 200:
        mark = decimal_mark(
            spread(text.filter(text.str.contains_any([".", ","])), 2000).to_list(), points_in_doubt
        )
    return mark


def spread(series: pl.Series, size: int = 200) -> pl.Series:
    """About `size` values from all through a column, none of them null."""
    present = series.drop_nulls()
    return present.gather_every(max(1, len(present) // size))


def looks_numeric(cell: str) -> bool:
    """A quick, generous test on one cell."""
    match = _DECORATED.fullmatch(cell.strip().replace("\xa0", " ").replace("\u202f", " "))
    return match is not None and any(map(str.isdigit, match[1]))


def decimal_mark(cells: Iterable[str], points_in_doubt: bool) -> str | None:
    """The decimal mark that a column's cells show, if any. 1.200 needs `points_in_doubt` to be thousands."""
    found = [match[1].strip().lower() for cell in cells if (match := _DECORATED.fullmatch(cell.strip()))]
    marked = [digits for digits in found if "," in digits or 0 < digits.count(".") != 3]  # No IP addresses.
    readings = [
        [mark for mark, grammar in _GRAMMARS.items() if re.match(grammar, digits)] for digits in marked
    ]
    votes = {mark: readings.count([mark]) for mark in _GRAMMARS}
    winner = max(votes, key=lambda mark: votes[mark])
    unsure = [digits for digits, marks in zip(marked, readings, strict=True) if len(marks) == 2]
    # One stray 1,5 mustn't turn a column of 1.234 into thousands.
    against = sum(_OTHER_MARK[winner] in digits for digits in unsure)
    if votes[winner] > max(votes[_OTHER_MARK[winner]], 0.1 * against):
        return winner
    used = {digits[-4] for digits in unsure if re.fullmatch(_TWO_READINGS, digits)}
    if len(used) != 1 or any(votes.values()):
        return None
    (mark,) = used
    whole = [digits for digits in found if digits.isdecimal() and digits != "0"]
    # Whoever writes 1.200 for a decimal also writes 800.000, so beside a bare 800 it is thousands.
    if len(whole) > 1 and max(map(len, whole)) == 3 and any(digits.endswith("0") for digits in unsure):
        return _OTHER_MARK[mark] if mark == "," or points_in_doubt else None
    return None
