"""Parses the rows of CSV and its relatives, with Polars.

A sound file is parsed once, with its columns of plain numbers typed as they are read. If Polars refuses it,
it is read as text instead, and its lines are mended first if they need it.
"""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, option, spelt
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.text import CODE_PATTERN
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.notes import missing_words_notes
from oddsmith.columns.options import Options
from oddsmith.io.csv.dialect import CsvLayout, ExpectedType, find_layout
from oddsmith.io.csv.long_text import LONG_FILE, collect_joined
from oddsmith.io.csv.mend import mend
from oddsmith.io.header.find import check_skipped
from oddsmith.io.header.margins import data_rows, empty_rows, name_columns
from oddsmith.io.sources import Source
from oddsmith.io.spreadsheet_text import unguarded

ExpectedTypes = Mapping[int, ExpectedType]

_READ_BYTES = 2**20


def read_delimited(source: Source, options: Options, raw: bool) -> FrameTable:
    """A whole file. With `raw`, every column stays text as written; otherwise plain numbers arrive typed."""
    source = source.for_polars(source.encoding(options.encoding))
    return read_rows(source, find_layout(source, options, raw), raw)


def read_rows(
    source: Source,
    layout: CsvLayout,
    raw: bool,
    as_text: Collection[str] = (),
    lines_before: int = 0,
    last: bool = True,
) -> FrameTable:
    """A preamble and rows: all of a file's, or a partition that follows `lines_before` lines of them.

    The columns `as_text` aren't typed. Only the `last` partition can have a footer.
    """
    names = layout.header.names
    types = {} if raw else layout.expected_types
    types = {place: expected for place, expected in types.items() if names[place] not in as_text}
    frame = None
    ragged: dict[int, str] = {}
    if not _has_skipped_lines(source, layout, lines_before, last) and not layout.is_spaced:
        frame = _parse_unmended(source, layout, types)
    if frame is None:
        mended = mend(source, layout, lines_before)
        source = mended.source
        ragged = mended.ragged
        frame = _parse(source, layout, {})

    data = data_rows(frame, layout.header, source.name, keep_gaps=raw, first=not lines_before, last=last)
    damaged = {row: problem for row, problem in ragged.items() if data.keep[row]}
    if damaged and (not raw or len(damaged) > max(1, frame.height / 2)):
        raise _ragged_error(source.name, damaged, frame.height - 1 if last else None)
    if not data.keep.all():
        frame = frame.filter(data.keep)
        places = np.cumsum(data.keep) - 1
        damaged = {int(places[row]): problem for row, problem in damaged.items()}

    frame = _cast_numbers(frame, types, layout.decimal)
    notes = source.notes + layout.header.notes + data.notes
    for place, dtype in enumerate(frame.dtypes):
        if dtype != pl.String:
            notes += missing_words_notes(names[place], [types[place].missing])
    if pl.String in frame.dtypes and _has_apostrophe(source):
        frame = frame.with_columns(unguarded(series) for series in frame if series.dtype == pl.String)
    metadata = Metadata(
        notes=tuple(dict.fromkeys(notes)),
        decimal=layout.decimal,
        damaged=damaged,
        separator=layout.separator,
        other_names=layout.header.other_names,
    )
    return FrameTable(name_columns(frame, names, source.name), metadata)


def _parse(source: Source, layout: CsvLayout, types: ExpectedTypes) -> pl.DataFrame:
    """The rows, in columns named by position. A column without an expected type is text."""
    schema = {
        str(place): types[place].dtype if place in types else pl.String for place in range(layout.width)
    }
    scan = pl.scan_csv(
        source.content,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.preamble_lines,
        schema=schema,
        null_values={str(place): expected.missing for place, expected in types.items()} or None,
        glob=False,
    )
    if source.size < LONG_FILE:
        return scan.collect(engine="in-memory")
    tail = source.tail(2**16)
    return collect_joined(scan, expected_rows=2 * source.size * tail.count(b"\n") // len(tail))


def _parse_unmended(source: Source, layout: CsvLayout, types: ExpectedTypes) -> pl.DataFrame | None:
    """The rows: typed if every expected type holds, and otherwise text. None if a line needs mending."""
    # Polars panics, aloud, at a number that is cut off just after its opening quote.
    if types and source.tail(2) in (b'\n"', f'{layout.separator}"'.encode()):
        return None
    try:
        frame = _without_blank_lines(_parse(source, layout, types), source, layout)
    except pl.exceptions.PolarsError:
        return _parse_unmended(source, layout, {}) if types else None
    if frame is not None and _loses_information(frame, types):
        return _parse_unmended(source, layout, {})
    return frame


def _without_blank_lines(frame: pl.DataFrame, source: Source, layout: CsvLayout) -> pl.DataFrame | None:
    """None if a line is short. Polars fills short and blank lines with nulls, so separators are counted."""
    if layout.width == 1 or not frame.to_series(-1).has_nulls():
        return frame
    separators = -layout.preamble.count(layout.separator)
    with source.open() as file:
        while block := file.read(_READ_BYTES):
            separators += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(layout.separator)))
    for series in frame.get_columns():
        if series.dtype == pl.String:
            separators -= int(series.str.count_matches(layout.separator, literal=True).sum())
    if separators == (layout.width - 1) * frame.height:
        return frame
    filled = frame.filter(~empty_rows(frame))
    return filled if separators == (layout.width - 1) * filled.height else None


def _loses_information(frame: pl.DataFrame, types: ExpectedTypes) -> bool:
    """Only text keeps leading zeros, and tells a row of NAs from an empty one."""
    if len(types) == frame.width and empty_rows(frame).any():
        return True
    return any(each.least and (frame[str(place)] < each.least).any() for place, each in types.items())


def _cast_numbers(frame: pl.DataFrame, types: ExpectedTypes, decimal: str | None) -> pl.DataFrame:
    """Where the rows were read as text, each column that bears out its expected type becomes numbers."""

    def cast(place: int) -> pl.Series:
        text = frame.to_series(place)
        expected = types[place]
        if expected.dtype == pl.Int64 and text.str.contains(CODE_PATTERN).any():
            return text
        present = text.set(text == expected.missing, None)
        dtypes = [expected.dtype]
        if decimal in (None, "."):
            dtypes.append(pl.Float64)
        for dtype in dtypes:
            numbers = present.cast(dtype, strict=False)
            if numbers.null_count() == present.null_count():
                return numbers
        return text

    places = [place for place, dtype in enumerate(frame.dtypes) if dtype == pl.String and place in types]
    return frame.with_columns(in_threads(cast, places)) if places else frame


def _has_apostrophe(source: Source) -> bool:
    """Searching the bytes takes a small part of the time that searching the cells does."""
    with source.open() as file:
        while block := file.read(_READ_BYTES):
            if b"'" in block:
                return True
    return False


def _has_skipped_lines(source: Source, layout: CsvLayout, lines_before: int, last: bool) -> bool:
    """Whether the option `skip` names any of these lines."""
    if not layout.skip:
        return False
    text = source.whole()
    lines = lines_before + text.count(b"\n") + (not text.endswith(b"\n"))
    if last:
        check_skipped(layout.skip, lines, source.name)
    return any(lines_before + layout.preamble_lines < line <= lines for line in layout.skip)


def _ragged_error(name: str, damaged: dict[int, str], last_row: int | None) -> DataError:
    row, problem = next(iter(damaged.items()))
    if row == last_row:
        return DataError(
            f"In {name}, the last {problem}. The file may be cut short: copy it again, or fix that line."
        )
    if len(damaged) > 1:
        problem += f", and {counted(len(damaged) - 1, 'more line')} like it"
    return DataError(
        f"In {name}, {problem}. Give every line the same fields, with quotes around values "
        f"that hold the separator. Pass over lines that aren't data with {spelt('skip', '--skip')}, or name "
        f"the right separator, such as {option('separator', ';')}"
    )
