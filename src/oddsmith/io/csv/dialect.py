"""What the first lines of a delimited file show: its separator, header, decimal mark and likely types."""

import io
import re
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from oddsmith.columns.numbers import EITHER_MARK, POINT_OR_UNSURE, decimal_mark, looks_numeric
from oddsmith.columns.options import Options
from oddsmith.columns.spellings import ABSENT_WORDS
from oddsmith.io.csv.rows import check_skipped_whole, lines_of, long_fields, row_at, whole_rows
from oddsmith.io.header.find import Header, find_header, head_length
from oddsmith.io.header.margins import REMARK
from oddsmith.io.sources import Source
from oddsmith.io.spreadsheet_text import unguarded

_HEAD_BYTES = 1 << 16
_MOST_HEAD_BYTES = 1 << 24
_FEWEST_HEAD_ROWS = 30
_LINES_SNIFFED = 60
# In order of preference: commas lose ties, since numbers hold them too.
_SEPARATORS = "\t;|,"
_DECLARED = re.compile(r'"?sep=([!#-~\t])', re.IGNORECASE)
# A quote at the start of a field. The quote comes before the look behind, since that is far quicker.
_QUOTED = re.compile(r'"(?<![^\t;|, \n]")(?:[^"]++|"")*+"')
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)*")
_DECIMAL = re.compile(r"(?:-?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\n)*")


@dataclass(frozen=True)
class ExpectedType:
    """A type for a column that starts with plain numbers, and its word for missing.

    If they are all of one length, like postcodes, a number below `least` may have lost its leading zeros.
    """

    dtype: type[pl.DataType]
    missing: str
    least: int | None = None


@dataclass(frozen=True)
class CsvLayout:
    """`preamble` is all the text before the first row of data. `guesses` go by the columns' places."""

    separator: str
    header: Header
    preamble: str
    guesses: dict[int, ExpectedType]
    decimal: str | None
    is_spaced: bool  # Polars would take a quote after a space for text, and a run of spaces for empty fields.
    skip: tuple[int, ...] = ()  # The numbers of the lines to pass over among the data.

    @property
    def width(self) -> int:
        return len(self.header.names)

    @property
    def preamble_lines(self) -> int:
        return self.preamble.count("\n")


def find_layout(source: Source, options: Options, raw: bool) -> tuple[Source, CsvLayout]:
    """The text, recoded if its head shows the need, and its layout."""
    head = read_head(source, options).decode("utf-8-sig", errors="replace")
    if options.encoding is not None or re.search(r"[\ufffd\0]|\r(?!\n|\Z)", head):
        source = source.in_utf8(options.encoding)
        head = read_head(source, options).decode()
    written = io.StringIO(head, newline="\n").readlines()
    declared = _DECLARED.match(head)
    separator = options.separator or (declared[1] if declared else _sniff(written, options))
    lines = lines_of(head, separator)
    rows = _first_rows(lines, separator, options, source.name)
    if declared:
        rows[0] = []
    prose = [
        number
        for number, line in enumerate(lines[: len(rows)], start=1)
        if f"{separator} " in line and f"{separator} " in _QUOTED.sub("", line)
    ]
    header = find_header(rows, source.name, options, raw, prose)
    if any("'" in name for name in header.names):
        header = replace(header, names=unguarded(pl.Series(header.names)).to_list())
    width = len(header.names)
    first = header.first
    while width > 1 and first < len(rows) and _is_blank_line(rows[first], width):
        first += 1
    columns = list(zip(*(row for row in rows[first:] if row and len(row) == width), strict=True))
    decimal = options.decimal or _decimal_hint(columns, separator)
    guesses = {place: guess for place, cells in enumerate(columns) if (guess := _guess(cells, decimal))}
    preamble = "".join(written[:first])
    is_spaced = separator == " " or f'{separator} "' in head
    skip = tuple(line for line in options.skip or () if line > first)
    return source, CsvLayout(separator, header, preamble, guesses, decimal, is_spaced, skip)


def read_head(source: Source, options: Options) -> bytes:
    """Whole rows from the start: a few dozen past any that are passed over, even if they are long."""
    wanted = _FEWEST_HEAD_ROWS + (options.header or 0) + len(options.skip or ())
    size = _HEAD_BYTES
    while len(data := source.head(size)) == size:
        head = data[: whole_rows(data, options.separator or _SEPARATORS)]
        if size >= _MOST_HEAD_BYTES:
            return head or data[: data.rfind(b"\n") + 1] or data
        if _QUOTED.sub("", head.decode(errors="replace")).count("\n") >= wanted:
            return head
        size *= 4
    return data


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
            # A title may have odd quotes. If this is data, reading the rows will name the fault.
            rows.append(lines[row.start].rstrip("\r\n").split(separator) if row.cells is None else row.cells)
            rows += [None] * (row.stop - len(rows))
            if row.start + 1 in skip:
                rows[row.start] = None
    return rows


def _is_blank_line(row: list[str] | None, width: int) -> bool:
    return row is None or (len(row) < width and not "".join(row).strip())


def _sniff(written: list[str], options: Options) -> str:
    """The separator that most of the first lines hold outside quotes, and then most evenly."""
    skip = set(options.skip or ())
    start = options.header or 1
    kept = (line for number, line in enumerate(written, start=1) if number >= start and number not in skip)
    lines = [line for line in _QUOTED.sub('""', "".join(kept)).split("\n") if line.strip()][:_LINES_SNIFFED]
    lines = [line for line in lines if not _is_remark(line)] or lines
    divided = [line for line in lines if re.search(f"[{_SEPARATORS}]", line)]
    if not divided:
        return " " if lines and " " in lines[0] and _are_values(lines[-1].split()) else ","
    if lines[0] not in divided and _is_one_column(lines, divided):
        return "\t"
    # Titles have a space after each mark, as prose does.
    unspaced = [line for line in divided if re.search(r"\t|[;|,](?! )", line)]
    rows = unspaced if 2 * len(unspaced) >= len(divided) else divided

    def merit(separator: str) -> tuple[int, int]:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return sum(separator in row for row in rows), max(counts.values(), default=0)

    return max(_SEPARATORS, key=merit)


def _is_remark(line: str) -> bool:
    """Such as "Source: the bank, 2024", whose comma says nothing about the table."""
    starts_as_one = REMARK.match(line) or re.match(r"[#*] |[\w ]+: ", line)
    return bool(starts_as_one) and not re.search(r"[\t;|]|,\S", line)


def _are_values(words: list[str]) -> bool:
    return len(words) > 1 and any(word == '""' or looks_numeric(word) for word in words)


def _is_one_column(lines: list[str], divided: list[str]) -> bool:
    """Whether some of the lines only look `divided`: numbers such as 1,5, or the odd phrase."""
    if all(line.count(",") == 1 and looks_numeric(line) for line in divided):
        return True
    return 2 * len(divided) < len(lines) - lines.index(divided[0])


def _decimal_hint(columns: list[tuple[str, ...]], separator: str) -> str | None:
    """The mark that the file's columns agree on, or else how far its separator suggests one."""
    marks, has_points, has_both = set(), False, False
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


def _guess(cells: tuple[str, ...], decimal: str | None) -> ExpectedType | None:
    distinct = set(cells) - {""}
    words = {cell for cell in distinct if cell.lower() in ABSENT_WORDS}
    numbers = distinct - words
    if not numbers or len(words) > 1:
        return None
    joined, missing = "\n".join(numbers) + "\n", min(words, default="NA")
    if _WHOLE.fullmatch(joined):
        length, *others = set(map(len, filter(str.isdecimal, numbers))) or {0}
        return ExpectedType(pl.Int64, missing, None if others or length < 4 else 10 ** (length - 1))
    if decimal not in (",", EITHER_MARK) and _DECIMAL.fullmatch(joined):
        return ExpectedType(pl.Float64, missing)
    return None
