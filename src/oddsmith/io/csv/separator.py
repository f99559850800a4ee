"""Finds the separator of a delimited file, with `csv.Sniffer`."""

import csv
import re

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.numbers import looks_numeric
from oddsmith.io.csv.rows import QUOTED_VALUE

# In order of preference. Commas lose ties, since numbers hold them too.
SEPARATORS = "\t;|,"

_MOST_CHARACTERS = 2**16
_MOST_LINES = 200
# The sniffer bears one uneven line in twenty, so a footer or a ragged row would defeat it in fewer lines.
_FEWEST_LINES = 60
# Titles and remarks have none of these: prose has a space after each mark, but for the comma in 1,234.
_BARE_SEPARATOR = re.compile(r"\t|[;|](?! )|(?<!\d),(?! )|,(?![ \d])")
_VALUE = "_"


def sniff_separator(text: str, name: str) -> str:
    """The separator of the first lines of the file `name`. Where they show none, it is the comma."""
    # What is quoted says nothing of the separator, and apostrophes would mislead the sniffer.
    text = re.sub("[\"']", "", QUOTED_VALUE.sub(_VALUE, text)[:_MOST_CHARACTERS])
    lines = [re.sub(" +", " ", line).strip(" \r") for line in text.split("\n", _MOST_LINES)[:_MOST_LINES]]
    lines = [line for line in lines if line.strip()]
    if not lines:
        return ","
    if _is_column_of_decimals(lines):
        return "\t"
    sample = _table_lines(lines)
    candidates = SEPARATORS + " " if _has_spaced_values(lines[-1]) else SEPARATORS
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


def _table_lines(lines: list[str]) -> list[str]:
    """The lines that aren't titles or remarks. Of a short table, just the first."""
    rows = [line for line in lines if _BARE_SEPARATOR.search(line)]
    rows = rows or [line for line in lines if not line.startswith("# ")] or lines
    return rows if len(rows) >= _FEWEST_LINES else rows[:1]


def _is_column_of_decimals(lines: list[str]) -> bool:
    """Whether the file is one name over numbers such as 1,5, whose commas are no separators."""
    marked = [line for line in lines if re.search(f"[{SEPARATORS}]", line)]
    if not marked or marked[0] == lines[0]:
        return False
    return all(line.count(",") == 1 and looks_numeric(line) for line in marked)


def _has_spaced_values(line: str) -> bool:
    """Whether a line is values with spaces between them, and not a phrase."""
    words = line.split(" ")
    if len(words) < 2 or _BARE_SEPARATOR.search(line):
        return False
    return any(word == _VALUE or looks_numeric(word) for word in words)
