"""Where the rows of delimited text begin and end. A quoted value may hold separators and run over lines."""

import csv
import io
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec import Struct

from oddsmith.base.errors import DataError

# Each repeated group is atomic. Before Python 3.11.5, a possessive repeat keeps part of a turn that failed.
# A quoted value at the start of a field. The quote comes before the look behind, since that is far quicker.
QUOTED_VALUE = re.compile(r'"(?<![^\t;|, \n]")(?>[^"]++|"")*+"')

_QUOTED = r'"(?>[^"]++|"")*+"'
_LONGEST_FIELD = 2**31 - 1
_field_limit_lock = threading.RLock()


class CsvRow(Struct):
    """The lines from `start` to before `stop`, by index. A row with a broken quote has no `cells`."""

    start: int
    stop: int
    cells: list[str] | None


def lines_of(text: str, separator: str) -> list[str]:
    """The lines with their ends, and without spaces between a quoted value and the next separator."""
    end = rf"(?={re.escape(separator)}|\r?$)"
    if separator != " " and re.search(f'" +{end}', text, re.MULTILINE):
        value = rf"(?<![^{re.escape(separator)}\n ])({_QUOTED})(?: +{end})?"
        text = re.sub(value, r"\1", text, flags=re.MULTILINE)
    return io.StringIO(text, newline="\n").readlines()


@contextmanager
def long_fields() -> Iterator[None]:
    """Lifts the csv module's limit on a field's length, which the whole process shares, for a while."""
    with _field_limit_lock:
        limit = csv.field_size_limit(_LONGEST_FIELD)
        try:
            yield
        finally:
            csv.field_size_limit(limit)


def row_at(lines: list[str], start: int, separator: str) -> CsvRow:
    """The row that starts on a line. If a quote doesn't end where it should, the row is that line alone."""
    following = (lines[index] for index in range(start, len(lines)))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return CsvRow(start, start + 1, None)
    return CsvRow(start, start + reader.line_num, cells)


def check_skipped_whole(row: CsvRow, skip: Collection[int], lines_before: int, name: str) -> None:
    """Refuse to `skip` a line inside a row. A row is skipped by the number of its first line."""
    first, *others = range(lines_before + row.start + 1, lines_before + row.stop + 1)
    inside = [line for line in others if line in skip]
    if inside and first not in skip:
        raise DataError(
            f"In {name}, line {inside[0]:,} is inside a quoted value of the row that starts on line "
            f"{first:,}. Count lines as a text editor does, and skip a row by its first."
        )


def whole_rows(block: bytes, separators: Collection[str]) -> int:
    """The length of the rows that end within a block of text, which starts where a row does."""
    if b'"' not in block:
        return block.rfind(b"\n") + 1
    breaks = re.escape("".join(separators)) + r"\r\n"
    at_start = rf"(?:(?<![^{breaks}])|(?<=[{breaks}] ))"
    closed = rf"{at_start}{_QUOTED}(?= *[{breaks}])"
    still_open = rf"{at_start}{_QUOTED}? *\Z"
    rows = re.compile(rf'(?>(?>[^"\n]++|{closed}|(?!{still_open})")*+\n)*+'.encode())
    # A quote between a break and a letter can only open a value, so it saves reading from the start.
    opening = re.compile(rf'(?<=[{breaks}])"[^{breaks}" ]'.encode()).search(block, max(len(block) - 2**16, 0))
    starts = [opening.start(), 0] if opening else [0]
    for start in starts:
        found = rows.match(block, start)
        if found and found.end() > start:
            return found.end()
    return 0
