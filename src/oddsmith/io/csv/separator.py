"""Finds the separator of a delimited file, with `csv.Sniffer`."""

import csv
import re
from itertools import pairwise

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.numbers import looks_numeric
from oddsmith.io.csv.rows import QUOTED_VALUE

# In order of preference. Commas lose ties, since numbers hold them too.
SEPARATORS = "\t;|,"

_MOST_CHARACTERS = 2**14
_MOST_LINES = 200
# The sniffer bears one uneven line in twenty, so a footer or a ragged row would defeat it in fewer lines.
_FEWEST_LINES = 60
# Titles and remarks have none of these: prose has a space after each mark, but for the comma in 1,234.
_BARE_SEPARATOR = re.compile(rf"[{SEPARATORS}](?! )(?<!\d,(?=\d))")
# A comment, or a detail such as "Source: the bank".
_ABOUT_TABLE = re.compile(r"# |[^\W\d][\w ]*:[ \t;|,]")
_MARK = re.compile(f"[{SEPARATORS}]")
_VALUE = "_"


def sniff_separator(text: str, name: str) -> str:
    """The separator of the first lines of the file `name`. Where they show none, it is the comma."""
    lines = _first_lines(text)
    if not lines:
        return ","
    if _is_column_of_decimals(lines):
        return "\t"
    # Spaces are in all prose, so they can separate only values, where nothing else does.
    may_be_spaced = not any(map(_MARK.search, lines)) and _has_values(lines[-1])
    candidates = " " if may_be_spaced else SEPARATORS
    sample = _without_titles(lines, candidates)
    if len(sample) < _FEWEST_LINES:
        sample = sample[:1]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(candidates)
    try:
        return sniffer.sniff("\n".join(sample), candidates).delimiter
    except csv.Error:
        if other := re.search("[\t;|]", sample[0]):
            example = "tab" if other[0] == "\t" else other[0]
            raise DataError(
                f"The lines of {name} differ in their numbers of fields, so its separator isn't clear. "
                f"Name it, such as {option('separator', example)}"
            ) from None
        return ","


def _first_lines(text: str) -> list[str]:
    """The lines that may be rows, without quoted values or apostrophes, which would mislead the sniffer."""
    text = QUOTED_VALUE.sub(_VALUE, text).replace('"', "").replace("'", "")
    # Whole lines, and even of the widest table enough to reach its data.
    count = min(text.count("\n", 0, _MOST_CHARACTERS) + 3, _MOST_LINES)
    lines = [line[:_MOST_CHARACTERS].strip(" \r") for line in text.split("\n", count)[:count] if line.strip()]
    lines = [re.sub(" +", " ", line) if "  " in line else line for line in lines]
    rows = [line for line in lines if not _ABOUT_TABLE.match(line)]
    # Over a single column, only the details show a separator.
    has_fields = any(map(_MARK.search, rows)) or any(map(_has_values, rows[-1:]))
    return rows if has_fields else lines


def _without_titles(lines: list[str], candidates: str) -> list[str]:
    """From the first line that has a candidate in common with the next, those that aren't prose."""
    for start, (line, following) in enumerate(pairwise(lines)):
        if any(mark in line and mark in following for mark in candidates):
            return list(filter(_BARE_SEPARATOR.search, lines[start:])) or lines[start:]
    return list(filter(_BARE_SEPARATOR.search, lines)) or lines[-1:]


def _is_column_of_decimals(lines: list[str]) -> bool:
    """Whether the file is one name over numbers such as 1,5, whose commas are no separators."""
    marked = list(filter(_MARK.search, lines))
    if not marked or marked[0] == lines[0]:
        return False
    return all(line.count(",") == 1 and looks_numeric(line) for line in marked)


def _has_values(line: str) -> bool:
    """Whether a line has several words, of which some are numbers or were quoted."""
    words = line.split(" ")
    return len(words) > 1 and any(word == _VALUE or looks_numeric(word) for word in words)
