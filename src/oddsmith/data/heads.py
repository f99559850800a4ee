"""What the first lines of a delimited file show: its separator, header, decimal mark and likely types."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from oddsmith.base.frozen import Frozen
from oddsmith.data.layout import HEAD_ROWS, REMARK, Header, find_header
from oddsmith.data.numbers import EITHER_MARK, POINT_OR_UNSURE, decimal_mark, looks_numeric
from oddsmith.data.options import Options
from oddsmith.data.sources import Source
from oddsmith.data.spellings import ABSENT_WORDS

_HEAD_BYTES = 1 << 16
# In order of preference: commas lose ties, since numbers hold them too.
_SEPARATORS = "\t;|, "
_DECLARED = re.compile(r'"?sep=([!#-~\t])', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\t;|, \n])"(?:[^"]|"")*"')
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)*")
_DECIMAL = re.compile(r"(?:-?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\n)*")


class Guess(Frozen):
    """A type for a column that starts with plain numbers, and its word for missing.

    If they are all of one length, like postcodes, a number below `least` may have lost its leading zeros.
    """

    dtype: type[pl.DataType]
    missing: str
    least: int | None = None


class Layout(Frozen):
    """`preamble` is all the text before the first row of data. `guesses` go by the columns' places."""

    separator: str
    header: Header
    preamble: str
    guesses: dict[int, Guess]
    decimal: str | None
    is_spaced: bool  # Polars would take a quote after a space for text, and a run of spaces for empty fields.

    @property
    def width(self) -> int:
        return len(self.header.names)


def find_layout(source: Source, options: Options) -> tuple[Source, Layout]:
    """The text, recoded if its head shows the need, and its layout."""
    head = _head(source)
    if options.encoding is not None or re.search(r"[\ufffd\0]|\r(?!\n|\Z)", head):
        source = Source(source.name, source.suffix, source.text(options.encoding).encode(errors="replace"))
        head = _head(source)
    declared = _DECLARED.match(head)
    separator = options.separator or (declared[1] if declared else _sniff(head))
    lines = io.StringIO(head, newline="\n").readlines()
    split = list(_first_rows(lines, separator))
    rows = [[] if declared and end == 1 else row for row, end in split]
    spaced = [place for place, (_, end) in enumerate(split) if f"{separator} " in lines[end - 1]]
    header = find_header(rows, source.name, spaced)
    width, first = len(header.names), header.first
    while width > 1 and first < len(rows) and len(rows[first]) < width and not "".join(rows[first]).strip():
        first += 1
    columns = list(zip(*(row for row in rows[first:] if len(row) == width), strict=True))
    decimal = options.decimal or _decimal_hint(columns, separator)
    guesses = {place: guess for place, cells in enumerate(columns) if (guess := _guess(cells, decimal))}
    preamble = "".join(lines[: split[first - 1][1] if first else 0])
    is_spaced = separator == " " or f'{separator} "' in head
    return source, Layout(separator, header, preamble, guesses, decimal, is_spaced)


def _head(source: Source) -> str:
    """Whole lines from the start: a few dozen, even if they are long."""
    size = _HEAD_BYTES
    while len(data := source.head(size)) == size and data.count(b"\n") < 30 and size < 1 << 24:
        size *= 4
    if len(data) == size:
        data = data[: data.rfind(b"\n") + 1] or data
    return data.decode("utf-8-sig", errors="replace")


def _sniff(head: str) -> str:
    """The separator, from the first lines with their values blanked out."""
    lines = _QUOTED.sub('""', "\n".join(head.strip("\r\n").split("\n", 60)[:60])).split("\n")
    lines = [line for line in lines if line.strip() and not _is_remark(line)] or lines
    rows = [line for line in lines if re.search("[\t;|,]", line)]
    sample = [re.sub("[^\t;|,]+", "x", row) for row in rows]
    if not rows and " " in lines[0] and _are_values(lines[-1].split()):
        sample = [" ".join("x" * len(words)) for line in lines if (words := line.split())[1:]]
    elif lines[0] not in rows and _is_one_column(lines, rows):
        return "\t" if rows else ","
    # The sniffer gives up if one line in twenty is odd, so a typical row must outnumber titles and remarks.
    typical = sorted(sample, key=len)[2 * len(sample) // 3]
    copies = [typical] * 25 * (len(sample) - sample.count(typical))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    return sniffer.sniff("\n".join([typical, *sample, *copies]), _SEPARATORS).delimiter


def _is_remark(line: str) -> bool:
    """Such as "Source: the bank, 2024", whose comma says nothing about the table."""
    return bool(REMARK.match(line) or re.match(r"[#*] |[\w ]+: ", line)) and not re.search(
        r"[\t;|]|,\S", line
    )


def _are_values(words: list[str]) -> bool:
    return len(words) > 1 and any(word == '""' or looks_numeric(word) for word in words)


def _is_one_column(lines: list[str], rows: list[str]) -> bool:
    """Whether the `rows` among the lines only look divided: numbers such as 1,5, or the odd phrase."""
    if all(row.count(",") == 1 and looks_numeric(row) for row in rows):
        return True
    return 2 * len(rows) < len(lines) - lines.index(rows[0])


def _first_rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each with the number of lines read so far."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in islice(reader, HEAD_ROWS):
            yield row, reader.line_num
    except csv.Error:  # An endless field: reading the body will name its line.
        return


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


def _guess(cells: tuple[str, ...], decimal: str | None) -> Guess | None:
    distinct = set(cells) - {""}
    words = {cell for cell in distinct if cell.lower() in ABSENT_WORDS}
    numbers = distinct - words
    if not numbers or len(words) > 1:
        return None
    joined, missing = "\n".join(numbers) + "\n", min(words, default="NA")
    if _WHOLE.fullmatch(joined):
        length, *others = set(map(len, filter(str.isdecimal, numbers))) or {0}
        return Guess(pl.Int64, missing, None if others or length < 4 else 10 ** (length - 1))
    if decimal not in (",", EITHER_MARK) and _DECIMAL.fullmatch(joined):
        return Guess(pl.Float64, missing)
    return None
