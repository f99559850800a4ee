"""CSV and its relatives. Polars parses the rows; the csv module reads the head, and what Polars refuses."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.notes import Note
from oddsmith.base.words import counted, option
from oddsmith.data.layout import Header, data_rows, empty_rows, find_header, name_columns, usual_width
from oddsmith.data.meaning import missing_words_note
from oddsmith.data.numbers import EITHER_MARK, POINT_OR_UNSURE, decimal_mark, looks_numeric
from oddsmith.data.options import Loaded, Options
from oddsmith.data.sources import Source
from oddsmith.data.spellings import ABSENT_WORDS

_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 120
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)*")
_DECIMAL = re.compile(r"(?:-?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\n)*")


@dataclass(frozen=True)
class Layout:
    """What the head of a file shows. `preamble` is all the text before the first row of data."""

    separator: str
    header: Header
    preamble: str
    columns: list[list[str]]
    decimal: str | None
    is_regular: bool

    @property
    def width(self) -> int:
        return len(self.header.names)

    def numeric(self) -> set[str]:
        """The columns that start with plain numbers."""
        pairs = zip(self.header.names, self.columns, strict=True)
        return {name for name, cells in pairs if _guess_type(cells, self.decimal)[0] != pl.String}


@dataclass(frozen=True)
class _Body:
    """The fields, and for each row of the wrong length its line and number of fields."""

    frame: pl.DataFrame
    ragged: dict[int, tuple[int, int]]
    notes: tuple[Note, ...] = ()


def read_delimited(source: Source, options: Options, raw: bool) -> Loaded:
    """With `raw`, every column stays text as written. Otherwise columns of plain numbers arrive typed."""
    source, layout = find_layout(source, options)
    return read_rows(source, layout, layout.header.names if raw else (), raw)


def find_layout(source: Source, options: Options) -> tuple[Source, Layout]:
    """The text, recoded if its head shows the need, and its layout."""
    head = _head(source)
    if options.encoding is not None or re.search(r"[\ufffd\0]|\r(?!\n|\Z)", head):
        source = _as_utf8(source, options.encoding)
        head = _head(source)
    return source, _find_layout(head, options, source.name)


def read_rows(
    source: Source, layout: Layout, as_text: Collection[str], raw: bool, skipped: int = 0, last: bool = True
) -> Loaded:
    """A preamble and rows: all of a file's, or a stretch that follows `skipped` lines of them."""
    body = _parse_quickly(source, layout, as_text) if layout.is_regular else None
    if body is None:
        body = _parse_carefully(_as_utf8(source, None), layout, skipped)
    frame = body.frame
    keep, notes = data_rows(frame, layout.header.names, raw, source.name, first=not skipped, last=last)
    damaged = {}
    for row, (line, fields) in body.ragged.items():
        if keep[row]:
            damaged[row] = f"line {line:,} has {counted(fields, 'field')} where the header has {layout.width}"
    if damaged and (not raw or len(damaged) > max(1, frame.height / 2)):
        raise _ragged_error(source.name, damaged, frame.height if last else 0)
    if not keep.all():
        frame, places = frame.filter(keep), np.cumsum(keep) - 1
        damaged = {int(places[row]): problem for row, problem in damaged.items()}
    frame = name_columns(frame, layout.header.names, source.name)
    notes = layout.header.notes + notes + body.notes
    return Loaded(frame, notes, decimal=layout.decimal, damaged=damaged, separator=layout.separator)


def _ragged_error(name: str, damaged: dict[int, str], height: int) -> DataError:
    row, problem = next(iter(damaged.items()))
    if row == height - 1:
        return DataError(
            f"In {name}, the last {problem}. The file may be cut short: copy it again, or fix that line."
        )
    others = f", and {counted(len(damaged) - 1, 'more line')} like it" if len(damaged) > 1 else ""
    return DataError(
        f"In {name}, {problem}{others}. Give every line the same fields, with quotes around values "
        f"that hold the separator, or name the right one, such as {option('separator', ';')}"
    )


def _head(source: Source) -> str:
    """Whole lines from the start: a few dozen, even if they are long."""
    size = _HEAD_BYTES
    while len(data := source.head(size)) == size and data.count(b"\n") < 30 and size < 1 << 24:
        size *= 4
    if len(data) == size:
        data = data[: data.rfind(b"\n") + 1] or data
    return data.decode("utf-8-sig", errors="replace")


def _as_utf8(source: Source, encoding: str | None) -> Source:
    """The same text in UTF-8, with plain line ends."""
    text = re.sub(r"\r*\n|\r", "\n", source.text(encoding)).removesuffix("\x1a")
    return replace(source, content=text.encode(errors="replace"))


def _split(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """The first rows, each with the number of lines read so far."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for _, row in zip(range(_HEAD_ROWS), reader, strict=False):
            yield row, reader.line_num
    except csv.Error:  # An endless field: reading the body will name its line.
        return


def _find_separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of fields. Commas lose ties: numbers hold them too."""
    if lines and (declared := re.match(r'"?sep=([!#-~\t])', lines[0], re.IGNORECASE)):
        return declared[1]
    best, most = ",", 0
    for separator in "\t;|, ":
        if (separator == " " and most) or not any(separator in line for line in lines[:60]):
            continue
        rows = [row for row, _ in _split(lines[:60], separator) if any(map(str.strip, row))]
        width = usual_width(rows)
        alike = [row for row in rows if len(row) == width]
        # One name over rows that only look divided: 1,5 or New York.
        lone = (
            len(rows) > 1
            and len(rows[0]) == 1
            and width > 1
            and (separator == " " or (separator == "," and looks_numeric(",".join(alike[0])) and width == 2))
        )
        if lone and separator == "," and not most:
            best = "\t"
        if separator == " " and (
            len(alike) < len(rows) or not any(map(looks_numeric, rows[-1] if rows else []))
        ):
            continue
        if width > 1 and not lone and len(alike) > most:
            best, most = separator, len(alike)
    return best


def _find_layout(head: str, options: Options, name: str) -> Layout:
    lines = io.StringIO(head, newline="\n").readlines()
    separator = options.separator or _find_separator(lines)
    split = list(_split(lines, separator))
    rows = [[] if row and row[0].lower().startswith("sep=") and end == 1 else row for row, end in split]
    header = find_header(rows, name)
    width = len(header.names)
    first = header.first
    while width > 1 and first < len(rows) and not "".join(rows[first]).strip() and len(rows[first]) < width:
        first += 1
    body = [row for row in rows[first:] if len(row) == width]
    columns = [list(cells) for cells in zip(*body, strict=True)] or [[] for _ in range(width)]
    # Polars takes a quote after a space for text, and a run of spaces for empty fields.
    is_regular = separator != " " and f'{separator} "' not in head
    decimal = options.decimal or _decimal_hint(columns, separator)
    preamble = "".join(lines[: split[first - 1][1] if first else 0])
    return Layout(separator, header, preamble, columns, decimal, is_regular)


def _decimal_hint(columns: list[list[str]], separator: str) -> str | None:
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


def _guess_type(cells: list[str], decimal: str | None) -> tuple[type[pl.DataType], str]:
    """A type to try, and the column's word for missing."""
    words = {cell for cell in set(cells) if cell.lower() in ABSENT_WORDS}
    joined = "".join(cell + "\n" for cell in cells if cell not in words)
    words.discard("")
    if joined and len(words) <= 1:
        if _WHOLE.fullmatch(joined):
            return pl.Int64, min(words, default="")
        if decimal not in (",", EITHER_MARK) and _DECIMAL.fullmatch(joined):
            return pl.Float64, min(words, default="")
    return pl.String, ""


def _parse_quickly(source: Source, layout: Layout, as_text: Collection[str]) -> _Body | None:
    """Polars' parse. A column whose type the head misjudged is read again as text, for all rows to decide."""
    texts = set(as_text)
    guesses = [
        (pl.String, "") if name in texts else _guess_type(cells, layout.decimal)
        for name, cells in zip(layout.header.names, layout.columns, strict=True)
    ]
    schema = {str(column): dtype for column, (dtype, _) in enumerate(guesses)}
    words = {str(column): word or "NA" for column, (_, word) in enumerate(guesses)}
    for attempt in range(4):
        try:
            frame = _polars_parse(source, layout, schema, words)
            misjudged = [name for name in schema if _lost_zeros(frame[name], layout.columns[int(name)])]
            if pl.String not in schema.values() and empty_rows(frame).any():
                misjudged.append("0")  # Only text tells a row of NAs from an empty line.
        except pl.exceptions.PolarsError as error:
            blamed = re.search(r"as dtype `[if]64` at column '(\d+)'", str(error))
            if blamed is None:
                return None
            misjudged = [blamed[1]] if attempt < 2 else list(schema)
        if not misjudged:
            break
        schema |= dict.fromkeys(misjudged if attempt < 2 else schema, pl.String)
    else:
        return None
    whole = _without_blank_lines(frame, source, layout)
    if whole is None:
        return None
    typed = [(layout.header.names[int(name)], words[name]) for name in schema if schema[name] != pl.String]
    return _Body(whole, {}, tuple(note for name, word in typed for note in missing_words_note(name, [word])))


def _polars_parse(
    source: Source, layout: Layout, schema: dict[str, type[pl.DataType]], words: dict[str, str]
) -> pl.DataFrame:
    return pl.read_csv(
        source.content,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.preamble.count("\n"),
        schema=schema,
        null_values={name: word for name, word in words.items() if word and schema[name] != pl.String}
        or None,
        glob=False,
    )


def _lost_zeros(series: pl.Series, cells: list[str]) -> bool:
    """Whether whole numbers all of one length in the head, such as postcodes, turn shorter further down."""
    if series.dtype != pl.Int64:
        return False
    lengths = {len(cell) for cell in cells if cell.isdecimal()}
    if len(lengths) != 1 or (length := lengths.pop()) < 4:
        return False
    return bool((series < 10 ** (length - 1)).any())


def _without_blank_lines(frame: pl.DataFrame, source: Source, layout: Layout) -> pl.DataFrame | None:
    """Polars fills a short line with nulls. Count the separators: None unless every line is whole."""
    if layout.width == 1 or not frame.to_series(-1).has_nulls():
        return frame
    separators = -layout.preamble.count(layout.separator)
    with source.open() as file:
        while block := file.read(1 << 20):
            separators += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(layout.separator)))
    for series in frame.get_columns():
        if series.dtype == pl.String:
            separators -= int(series.str.count_matches(layout.separator, literal=True).sum())
    if separators == (layout.width - 1) * frame.height:
        return frame
    filled = frame.filter(~empty_rows(frame))
    return filled if separators == (layout.width - 1) * filled.height else None


def _parse_carefully(source: Source, layout: Layout, earlier: int) -> _Body:
    """Slower, but it takes a stray quote for text and knows the line that each fault is on."""
    skipped, width = layout.preamble.count("\n"), layout.width
    lines = io.StringIO(re.sub(r'(?<=")[ ]+$', "", source.whole().decode(), flags=re.M)).readlines()[skipped:]
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    named = max((column + 1 for column, name in enumerate(layout.header.names) if name), default=width)
    rows: list[list[str]] = []
    ragged = {}
    line = earlier + skipped + 1
    try:
        for row in reader:
            if len(row) != width and any(map(str.strip, row)):
                if len(row) < named or any(map(str.strip, row[width:])):
                    ragged[len(rows)] = line, len(row)
                    row[width - 1 :] = [layout.separator.join(row[width - 1 :])]
                rows.append((row + [""] * width)[:width])
            elif len(row) == width or width == 1:
                rows.append(row[:width] or [""])
            line = earlier + skipped + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"In {source.name}, a quoted value from line {line:,} doesn't end where it should. "
            "Close the quote, double any quote inside it, or check whether the file is cut short."
        ) from None
    schema = {str(column): pl.String for column in range(width)}
    return _Body(pl.DataFrame(rows, schema, orient="row").select(pl.all().replace("", None)), ragged)
