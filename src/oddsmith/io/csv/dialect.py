"""What the first lines of a delimited file show: its separator, header, decimal mark and likely types."""

import io
import re

import polars as pl
from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.columns.numbers import EITHER_MARK, POINT_OR_UNSURE, decimal_mark, looks_numeric
from oddsmith.columns.options import Options
from oddsmith.columns.spellings import ABSENT_WORDS
from oddsmith.io.csv.rows import QUOTED_VALUE, check_skipped_whole, lines_of, long_fields, row_at, whole_rows
from oddsmith.io.csv.separator import SEPARATORS, sniff_separator
from oddsmith.io.header.find import Header, find_header, head_length
from oddsmith.io.sources import Source
from oddsmith.io.spreadsheet_text import unguarded

_HEAD_BYTES = 2**16
_MOST_HEAD_BYTES = 2**24
_FEWEST_HEAD_ROWS = 30
# Excel's first line for naming the separator.
_DECLARED = re.compile(r'"?sep=([!#-~\t])', re.IGNORECASE)
# These match many cells at once, one on each line.
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)*")
_DECIMAL = re.compile(r"(?:-?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\n)*")


class ExpectedType(Struct, frozen=True):
    """The type of a column that starts with plain numbers. Parsing straight to it is far quicker than text.

    Attributes:
        dtype: Int64 or Float64.
        missing: The column's word for missing.
        least: If its numbers are all of one length, like postcodes, any below this has lost leading zeros.
    """

    dtype: type[pl.DataType]
    missing: str
    least: int | None = None


class CsvLayout(Struct, frozen=True):
    """All that is needed to parse any partition of a delimited file.

    Attributes:
        separator: The character between fields.
        header: The columns' names.
        preamble: All the text before the first row of data.
        expected_types: By position, those of the columns that start with plain numbers.
        decimal: The decimal mark, or the file's hint of one.
        is_spaced: Whether spaces pad the fields. Polars would take a quote after a space for text, and a
            run of spaces for empty fields.
        skip: The numbers of the lines to pass over among the data.
    """

    separator: str
    header: Header
    preamble: str
    expected_types: dict[int, ExpectedType]
    decimal: str | None
    is_spaced: bool
    skip: tuple[int, ...]

    @property
    def width(self) -> int:
        """The number of fields in a row."""
        return len(self.header.names)

    @property
    def preamble_lines(self) -> int:
        """The number of lines before the first row of data."""
        return self.preamble.count("\n")


def find_layout(source: Source, options: Options, raw: bool) -> CsvLayout:
    """The layout of a file of UTF-8 text, from its head. `raw` is as for `find_header`."""
    head = read_head(source, options).decode("utf-8-sig", errors="replace")
    written = io.StringIO(head, newline="\n").readlines()
    separator = _separator(written, options, source.name)
    lines = lines_of(head, separator)
    rows = _first_rows(lines, separator, options, source.name)
    if _DECLARED.match(head):
        rows[0] = []

    header = find_header(rows, source.name, options, raw, _prose_lines(lines[: len(rows)], separator))
    if any("'" in name for name in header.names):
        header = replace(header, names=unguarded(pl.Series(header.names)).to_list())
    width = len(header.names)
    first = header.first
    while width > 1 and first < len(rows) and _is_blank_line(rows[first], width):
        first += 1

    columns = list(zip(*(row for row in rows[first:] if row and len(row) == width), strict=True))
    decimal = options.decimal or _decimal_hint(columns, separator)
    types = {place: _expected_type(cells, decimal) for place, cells in enumerate(columns)}
    for place, expected in types.items():
        if expected is not None and expected.dtype.is_float() and options.names_groups(header.names[place]):
            types[place] = None
    return CsvLayout(
        separator=separator,
        header=header,
        preamble="".join(written[:first]),
        expected_types={place: expected for place, expected in types.items() if expected is not None},
        decimal=decimal,
        is_spaced=separator == " " or f'{separator} "' in head,
        skip=tuple(line for line in options.skip or () if line > first),
    )


def read_head(source: Source, options: Options) -> bytes:
    """Whole rows from the start: a few dozen past any that are passed over, even if they are long."""
    wanted = _FEWEST_HEAD_ROWS + (options.header or 0) + len(options.skip or ())
    size = _HEAD_BYTES
    while len(data := source.head(size)) == size:
        head = data[: whole_rows(data, options.separator or SEPARATORS)]
        if size >= _MOST_HEAD_BYTES:
            return head or data[: data.rfind(b"\n") + 1] or data
        if QUOTED_VALUE.sub("", head.decode(errors="replace")).count("\n") >= wanted:
            return head
        size *= 4
    return data


def _separator(lines: list[str], options: Options, name: str) -> str:
    """The separator that the user or the file names, or else the one sniffed in the lines that are read."""
    if options.separator is not None:
        return options.separator
    if lines and (declared := _DECLARED.match(lines[0])):
        return declared[1]
    skip = set(options.skip or ())
    start = options.header or 1
    kept = [line for number, line in enumerate(lines[start - 1 :], start) if number not in skip]
    return sniff_separator("".join(kept), name)


def _first_rows(lines: list[str], separator: str, options: Options, name: str) -> list[list[str] | None]:
    """The cells of the row that starts on each line, or None where none does."""
    skip = set(options.skip or ())
    # What lies above a header that is given need not be a table's text, so its quotes mean nothing.
    rows: list[list[str] | None] = [None] * min((options.header or 1) - 1, len(lines))
    with long_fields():
        for _ in range(head_length(options)):
            if len(rows) == len(lines):
                break
            row = row_at(lines, len(rows), separator)
            check_skipped_whole(row, skip, 0, name)
            if row.start + 1 in skip:
                rows.append(None)
            elif row.cells is None:
                # A title may have odd quotes. If this is data, reading the rows will name the fault.
                rows.append(lines[row.start].rstrip("\r\n").split(separator))
            else:
                rows.append(row.cells)
            rows += [None] * (row.stop - len(rows))
    return rows


def _prose_lines(lines: list[str], separator: str) -> list[int]:
    """The numbers of the lines that have a space after a separator, outside quotes."""
    spaced = f"{separator} "
    return [
        number
        for number, line in enumerate(lines, start=1)
        if spaced in line and spaced in QUOTED_VALUE.sub("", line)
    ]


def _is_blank_line(row: list[str] | None, width: int) -> bool:
    return row is None or (len(row) < width and not "".join(row).strip())


def _decimal_hint(columns: list[tuple[str, ...]], separator: str) -> str | None:
    """The mark that the file's columns agree on, or else how far its separator suggests one."""
    marks = set()
    has_points = False
    has_both = False
    for cells in columns[:200]:
        joined = "".join(cells[:40])
        if "," in joined or ("." in joined and "." not in marks):
            present = [cell for cell in cells[:40] if cell.strip().lower() not in ABSENT_WORDS]
            if all(map(looks_numeric, present[:5])):
                marks.add(decimal_mark(present, points_in_doubt=separator != ","))
                has_points |= "." in joined
                has_both |= any("." in cell and "," in cell for cell in present)
    marks.discard(None)
    # Short of a value like 1.234,5, the commas may be lists, such as "1,2", beside true decimal points.
    if separator == "," and marks == {","} and has_points and not has_both:
        return EITHER_MARK
    if len(marks) == 1:
        return marks.pop()
    return {",": None, ";": EITHER_MARK}.get(separator, POINT_OR_UNSURE)


def _expected_type(cells: tuple[str, ...], decimal: str | None) -> ExpectedType | None:
    """The type of a column whose first cells are plain numbers, with at most one word for missing."""
    distinct = set(cells) - {""}
    words = {cell for cell in distinct if cell.lower() in ABSENT_WORDS}
    numbers = distinct - words
    if not numbers or len(words) > 1:
        return None
    missing = min(words, default="NA")
    joined = "\n".join(numbers) + "\n"
    if _WHOLE.fullmatch(joined):
        lengths = set(map(len, filter(str.isdecimal, numbers)))
        if len(lengths) == 1 and min(lengths) >= 4:
            return ExpectedType(pl.Int64, missing, least=10 ** (min(lengths) - 1))
        return ExpectedType(pl.Int64, missing)
    if decimal not in (",", EITHER_MARK) and _DECIMAL.fullmatch(joined):
        return ExpectedType(pl.Float64, missing)
    return None
