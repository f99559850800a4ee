"""Keeps text in a CSV file from running as a spreadsheet formula, in a way that reading undoes.

An apostrophe goes wherever a cell could start with a formula. That is at the start of the text, and after
any separator that the file doesn't use, since a spreadsheet in another country splits the line there.
Text that has such an apostrophe already gets one more, so that dropping one always gives the text back.
"""

import re

import polars as pl

_SIGNS = "=+@\uff1d\uff0b\uff0d\uff20-"
_BREAKS = ";,\t\r\n"
_FORMULA = f"['\"\\s]*[{_SIGNS}]"
_AT_START = f"(?:{_FORMULA}|'*[\t\r])"
_PLACES = re.compile(f"^(?={_AT_START})|(?<=[{_BREAKS}])(?={_FORMULA})")
_GUARDS = re.compile(f"^'(?={_AT_START})|(?<=[{_BREAKS}])'(?={_FORMULA})")
# A signed number, or a lone sign that stands for missing or for a grade, can't call anything.
_HARMLESS = (
    r"(?:[+-] ?[$£€¥]?[0-9.,][0-9.,' \xa0\u202f]*(?:[eE][+-]?[0-9]+)?[%$£€¥]?|[+-]+|-(?i:inf|infinity))"
)
_HARMLESS_CELL = re.compile(rf" *{_HARMLESS} *(?:[;\t\r\n]|\Z)")
# In Polars' syntax, to pass over most text without looking at it in Python.
_MAY_NEED_GUARD = f"^{_AT_START}|[{_BREAKS}]{_FORMULA}"


def guarded(text: pl.Series, separator: str) -> pl.Series:
    """Text as it must stand in a file with this separator."""

    def guard(place: re.Match[str]) -> str:
        cell = place.string
        start = place.start()
        is_quoted = start > 0 and cell[start - 1] == separator
        if cell[start] != "'" and (is_quoted or _HARMLESS_CELL.match(cell, start)):
            return ""
        return "'"

    found = text.filter(text.str.contains(_MAY_NEED_GUARD))
    found = found.filter(~found.str.contains(f"^ *{_HARMLESS} *$")).unique()
    if found.is_empty():
        return text
    return text.replace(found, pl.Series([_PLACES.sub(guard, cell) for cell in found]))


def unguarded(text: pl.Series) -> pl.Series:
    """A file's text without the apostrophes that `guarded` adds."""
    found = text.filter(text.str.contains("'", literal=True))
    found = found.filter(found.str.contains(_MAY_NEED_GUARD)).unique()
    if found.is_empty():
        return text
    return text.replace(found, pl.Series([_GUARDS.sub("", cell) for cell in found]))
