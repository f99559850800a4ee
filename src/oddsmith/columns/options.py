"""The options for reading a table: the user's keywords, and their checked form."""

import codecs
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypedDict

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.spellings import level_key

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_DATE_ORDERS = {
    **dict.fromkeys(["day", "dayfirst", "dmy"], "day"),
    **dict.fromkeys(["month", "monthfirst", "mdy"], "month"),
}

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
    """`ReadOptions`, checked and spelt one way. `header` and `skip` count lines from 1.

    `group_columns` is no keyword of the user's: a fit gives the columns that name its clusters or groups.
    """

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
    group_columns: tuple[str, ...] = ()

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

    def names_groups(self, column: str) -> bool:
        """Whether a column's values are the names of groups, among which 1.1 isn't 1.10."""
        return bool(self.group_columns) and level_key(column) in map(level_key, self.group_columns)

    def na_of(self, column: str) -> Codes | None:
        """The further values that mean missing in a column. None leaves it open; () says there are none."""
        if not isinstance(self.na, Mapping):
            return self.na
        by_key = {level_key(name): codes for name, codes in self.na.items()}
        return self.na.get(column, by_key.get(level_key(column)))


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
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [given]


def _codes(given: Any) -> Codes:
    """The distinct values that `na` names, as plain numbers and text. NaN and None are missing already."""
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
