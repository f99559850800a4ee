"""How a user asks for a table to be read, and what comes back."""

import codecs
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypedDict

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.spellings import level_key
from oddsmith.notes.note import Note

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_DATE_ORDERS = {"day": "day", "dayfirst": "day", "dmy": "day", "month": "month", "monthfirst": "month"}
_DATE_ORDERS["mdy"] = "month"

Groups = Mapping[str, tuple[int, ...] | int | None]
# A cell's value as a user or a file's dictionary names it.
Code = int | float | str
Codes = tuple[Code, ...]


class ReadOptions(TypedDict, total=False):
    """The keywords of `read`."""

    sheet: str | int | None
    encoding: str | None
    separator: str | None
    decimal: str | None
    dates: str | None
    groups: Groups | None
    na: Code | Iterable[Code] | Mapping[str, Code | Iterable[Code]] | None
    header: int | None
    skip: Iterable[int] | None
    last_year: int | None


@dataclass(frozen=True)
class Options:
    """`ReadOptions`, checked and spelt one way. `header` and `skip` count lines from 1."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    groups: Groups | None = None
    na: Codes | Mapping[str, Codes] | None = None
    header: int | None = None
    skip: tuple[int, ...] | None = None
    last_year: int | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.decimal is not None:
            if str(self.decimal) not in _DECIMALS:
                raise DataError(f'The decimal mark is {self.decimal!r}. Give "." or ",".')
            object.__setattr__(self, "decimal", _DECIMALS[self.decimal])
        if self.groups and not isinstance(self.groups, Mapping):
            raise DataError(f"groups is {self.groups!r:.60}. Give names and shapes: {{'pixel': (28, 28)}}")
        if self.dates is not None:
            object.__setattr__(self, "dates", date_order(self.dates))
        if isinstance(self.na, Mapping):
            object.__setattr__(self, "na", {str(name): _codes(codes) for name, codes in self.na.items()})
        elif self.na is not None:
            object.__setattr__(self, "na", _codes(self.na))
        if self.header is not None:
            object.__setattr__(self, "header", _line_number("header", self.header))
        if self.skip is not None:
            object.__setattr__(self, "skip", _skipped_lines(self.skip))
        if self.header in (self.skip or ()):
            raise DataError(f"Line {self.header} is the header, so it can't be skipped. Take it out of skip.")
        if self.last_year is not None:
            object.__setattr__(self, "last_year", _year(self.last_year))

    def na_of(self, column: str) -> Codes | None:
        """The further values that mean missing in a column. None leaves it open; () says there are none."""
        if not isinstance(self.na, Mapping):
            return self.na
        by_key = {level_key(name): codes for name, codes in self.na.items()}
        return self.na.get(column, by_key.get(level_key(column)))


@dataclass(frozen=True)
class Habits:
    """How a column was written in training. A model keeps this, and reads new values by it.

    `grouped` says that points set off thousands beside a decimal comma. `fractions` says that 15% was read as
    0.15, since the column held plain fractions too. `last_year` ends the century of two-digit years. `na` are
    further values that meant missing. `formatted` says that some numbers weren't plain, as 1 250 isn't.
    """

    decimal: str | None = None
    unit: str | None = None
    dates: str | None = None
    grouped: bool = False
    fractions: bool = False
    last_year: int | None = None
    na: Codes = ()
    formatted: bool = False


@dataclass(frozen=True)
class Coding:
    """What a typed source declares about a column of codes. The frame holds the codes themselves.

    `labels` are its value labels. `measure` is SPSS's level of measurement, which is often a default, or
    "category" where the column is categories for certain, as in pandas. `own_values` are such
    categories' numbers or booleans, by their text. `is_ranked` is False where their order is only a listing.
    """

    labels: Mapping[Code, str] = field(default_factory=dict)
    measure: Literal["nominal", "ordinal", "scale", "category"] | None = None
    own_values: Mapping[str, Any] = field(default_factory=dict)
    is_ranked: bool = True
    conflict: str | None = None  # How two of the table's files label one code differently, if they do.


@dataclass(frozen=True)
class Unusable:
    """Why a column isn't in the frame. `.` passes over it, unless the `kind` is "ambiguous"."""

    kind: str
    cause: str
    remedy: str

    @property
    def message(self) -> str:
        return f"{self.cause}. {self.remedy}"


@dataclass(frozen=True)
class Loaded:
    """A table, what its user must know about how it was read, and the file it came from.

    `decimal` and `dates` are the hints to pass to `as_numbers` and `as_times`. `damaged` is filled only for
    scoring: it gives the problem with each row that has the wrong number of fields and mustn't be scored.
    `weight` is the column that the file itself names as its weight, and `index` those that hold a stored
    pandas index. `given` are the user's own options, without any hint from the file. `other_names` has
    the line of each cell around a file's header that isn't a column's name.

    Once the columns are understood, `level_codes` has the code of each level that was a value label, and
    `non_answers` the codes labelled as no answer that occur among numbers.
    """

    frame: pl.DataFrame
    notes: tuple[Note, ...] = ()
    path: Path | None = None
    decimal: str | None = None
    dates: str | None = None
    damaged: Mapping[int, str] = field(default_factory=dict)
    habits: Mapping[str, Habits] = field(default_factory=dict)
    separator: str | None = None
    codings: Mapping[str, Coding] = field(default_factory=dict)
    weight: str | None = None
    index: tuple[str, ...] = ()
    other_names: Mapping[str, int] = field(default_factory=dict)
    given: Options = Options()
    level_codes: Mapping[str, Mapping[str, Code]] = field(default_factory=dict)
    non_answers: Mapping[str, Codes] = field(default_factory=dict)
    unusable: Mapping[str, Unusable] = field(default_factory=dict)


def date_order(dates: str) -> str:
    """Either "day" or "month": which comes first."""
    order = _DATE_ORDERS.get("".join(filter(str.isalpha, str(dates).lower())))
    if order is None:
        raise DataError(
            f"The date order is {dates!r}. Give {option('dates', 'day-first')} or "
            f"{option('dates', 'month-first')}."
        )
    return order


def _one_or_many(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _codes(given: Any) -> Codes:
    codes: list[Code] = []
    for code in _one_or_many(given):
        if isinstance(code, str):
            codes.append(code.strip())
        elif isinstance(code, Integral) and not isinstance(code, bool):
            codes.append(int(code))
        elif isinstance(code, Real) and not isinstance(code, bool):
            if not math.isnan(code):
                codes.append(float(code) if math.isfinite(code) else str(code))
        elif code is not None:
            raise DataError(
                f"na holds {code!r:.60}. Give numbers or text, as in {option('na', [999, 'refused'])}."
            )
    return tuple(dict.fromkeys(codes))


def _line_number(name: str, given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 1:
        raise DataError(f"{name} has {given!r:.60}. Give a line's number, counting from 1.")
    return int(given)


def _skipped_lines(given: Any) -> tuple[int, ...]:
    if isinstance(given, Integral):  # In pandas this means the first so many lines.
        raise DataError(
            f"skip is {given}, but it takes a list of lines. Give {option('skip', [given])} for that one "
            f"line, or {option('header', int(given) + 1)} to pass over all the lines up to it."
        )
    return tuple(sorted({_line_number("skip", line) for line in _one_or_many(given)}))


def _year(given: Any) -> int:
    if not isinstance(given, Integral) or not 1000 <= int(given) <= 9999:
        raise DataError(
            f"last_year is {given!r:.60}. Give a year in full, as in {option('last_year', 2050)}."
        )
    return int(given)


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(codecs.lookup(encoding).name)
    except (LookupError, TypeError, ValueError):
        raise DataError(
            f"There is no encoding {encoding!r}. Usual ones are utf-8, cp1252 and utf-16."
        ) from None


def _separator(given: str) -> str:
    separator = _SEPARATORS.get(str(given).lower(), str(given))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise DataError(f"The separator is {given!r}. Give one character, such as ; or |, or the word tab.")
    return separator
