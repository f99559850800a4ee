"""How a user asks for a table to be read, and what comes back."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import polars as pl
from msgspec import field
from msgspec.structs import force_setattr

from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen
from oddsmith.base.notes import Note
from oddsmith.base.words import option

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_DATE_ORDERS = {"day": "day", "dayfirst": "day", "dmy": "day", "month": "month", "monthfirst": "month"}
_DATE_ORDERS["mdy"] = "month"

Groups = Mapping[str, tuple[int, ...] | int | None]


class ReadOptions(TypedDict, total=False):
    """The keywords of `read`."""

    sheet: str | int | None
    encoding: str | None
    separator: str | None
    decimal: str | None
    dates: str | None
    groups: Groups | None


class Options(Frozen):
    """`ReadOptions`, checked and spelt one way."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    groups: Groups | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.separator is not None:
            force_setattr(self, "separator", _separator(self.separator))
        if self.decimal is not None:
            if self.decimal not in _DECIMALS:
                raise DataError(f'The decimal mark is {self.decimal!r}. Give "." or ",".')
            force_setattr(self, "decimal", _DECIMALS[self.decimal])
        if self.dates is not None:
            force_setattr(self, "dates", date_order(self.dates))


class Habits(Frozen):
    """How a column of text was written. A model keeps this, for new values that are ambiguous alone."""

    decimal: str | None = None
    unit: str | None = None
    dates: str | None = None


class Loaded(Frozen):
    """A table, what its user must know about how it was read, and the file it came from.

    `decimal` and `dates` are the hints to pass to `as_numbers` and `as_times`. `damaged` is filled only for
    scoring: it gives the problem with each row that has the wrong number of fields and mustn't be scored.
    """

    frame: pl.DataFrame
    notes: tuple[Note, ...] = ()
    path: Path | None = None
    decimal: str | None = None
    dates: str | None = None
    damaged: Mapping[int, str] = field(default_factory=dict)
    habits: Mapping[str, Habits] = field(default_factory=dict)
    separator: str | None = None


def date_order(dates: str) -> str:
    """Either "day" or "month": which comes first."""
    order = _DATE_ORDERS.get("".join(filter(str.isalpha, str(dates).lower())))
    if order is None:
        raise DataError(
            f"The date order is {dates!r}. Give {option('dates', 'day-first')} or "
            f"{option('dates', 'month-first')}."
        )
    return order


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
