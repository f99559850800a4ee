"""The rows of CSV and its relatives. Polars parses them, after any lines that it can't take are mended."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, option, spelt
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.text import CODE_PATTERN, missing_words_note
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.options import Options
from oddsmith.io.csv.dialect import CsvLayout, ExpectedType, find_layout
from oddsmith.io.csv.long_text import LONG_FILE, collect_joined
from oddsmith.io.csv.rows import check_skipped_whole, lines_of, long_fields, row_at
from oddsmith.io.header.find import check_skipped
from oddsmith.io.header.margins import REMARK, data_rows, empty_rows, name_columns
from oddsmith.io.sources import Source
from oddsmith.io.spreadsheet_text import unguarded


def read_delimited(source: Source, options: Options, raw: bool) -> FrameTable:
    """With `raw`, every column stays text as written. Otherwise columns of plain numbers arrive typed."""
    return read_rows(*find_layout(source, options, raw), raw)


def read_rows(
    source: Source,
    layout: CsvLayout,
    raw: bool,
    as_text: Collection[str] = (),
    lines_before: int = 0,
    last: bool = True,
) -> FrameTable:
    """A preamble and rows: all of a file's, or a stretch that follows `lines_before` lines of them."""
    names = layout.header.names
    guesses = {place: each for place, each in layout.guesses.items() if not (raw or names[place] in as_text)}
    frame = None
    if not _has_skipped_lines(source, layout, lines_before, last):
        frame = _parsed_as_is(source, layout, guesses)
    ragged: dict[int, str] = {}
    if frame is None:
        source, ragged = _mend(source.in_utf8(None, lines_before), layout, lines_before)
        frame = _parse(source, layout, {})
    keep, notes = data_rows(
        frame, names, raw, source.name, first=not lines_before, last=last, header_rows=layout.header.rows
    )
    damaged = {row: problem for row, problem in ragged.items() if keep[row]}
    if damaged and (not raw or len(damaged) > max(1, frame.height / 2)):
        raise _ragged_error(source.name, damaged, frame.height if last else 0)
    if not keep.all():
        frame, places = frame.filter(keep), np.cumsum(keep) - 1
        damaged = {int(places[row]): problem for row, problem in damaged.items()}
    frame = _with_numbers(frame, guesses, layout.decimal)
    for place, dtype in enumerate(frame.dtypes):
        if dtype != pl.String:
            notes += missing_words_note(names[place], [guesses[place].missing])
    if pl.String in frame.dtypes and _has_apostrophe(source):
        frame = frame.with_columns(unguarded(series) for series in frame if series.dtype == pl.String)
    return FrameTable(
        name_columns(frame, names, source.name),
        Metadata(
            notes=tuple(dict.fromkeys(source.notes + layout.header.notes + notes)),
            decimal=layout.decimal,
            damaged=damaged,
            separator=layout.separator,
            other_names=layout.header.other_names,
        ),
    )


def _has_apostrophe(source: Source) -> bool:
    """Searching the bytes takes a small part of the time that searching the cells does."""
    with source.open() as file:
        return any(b"'" in block for block in iter(lambda: file.read(1 << 20), b""))


def _has_skipped_lines(source: Source, layout: CsvLayout, lines_before: int, last: bool) -> bool:
    """Whether the option `skip` names any of these lines."""
    if not layout.skip:
        return False
    text = source.whole()
    lines = lines_before + text.count(b"\n") + (not text.endswith(b"\n"))
    if last:
        check_skipped(layout.skip, lines, source.name)
    return any(lines_before + layout.preamble_lines < line <= lines for line in layout.skip)


def _parsed_as_is(
    source: Source, layout: CsvLayout, guesses: Mapping[int, ExpectedType]
) -> pl.DataFrame | None:
    """The rows, typed only if every guess holds, or None if some line needs mending."""
    # Polars panics, aloud, at a number that is cut off just after its opening quote.
    is_cut = source.tail(2) in (b'\n"', f'{layout.separator}"'.encode())
    attempts: list[Mapping[int, ExpectedType]] = [guesses, {}] if guesses and not is_cut else [{}]
    for types in [] if layout.is_spaced else attempts:
        try:
            frame = _parse(source, layout, types)
        except pl.exceptions.PolarsError:
            continue
        if (whole := _whole_lines(frame, source, layout)) is None:
            return None
        if _loses_nothing(whole, types):
            return whole
    return None


def _parse(source: Source, layout: CsvLayout, guesses: Mapping[int, ExpectedType]) -> pl.DataFrame:
    types = {place: guess.dtype for place, guess in guesses.items()}
    scan = pl.scan_csv(
        source.content,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.preamble_lines,
        schema={str(place): types.get(place, pl.String) for place in range(layout.width)},
        null_values={str(place): guess.missing for place, guess in guesses.items()} or None,
        glob=False,
    )
    if source.size < LONG_FILE:
        return scan.collect(engine="in-memory")
    tail = source.tail(2**16)
    return collect_joined(scan, 2 * source.size * tail.count(b"\n") // len(tail))


def _whole_lines(frame: pl.DataFrame, source: Source, layout: CsvLayout) -> pl.DataFrame | None:
    """Without blank lines, or None if a line is short. Polars fills both with nulls, so count separators."""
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


def _loses_nothing(frame: pl.DataFrame, guesses: Mapping[int, ExpectedType]) -> bool:
    """Only text keeps leading zeros, and tells a row of NAs from an empty one."""
    if len(guesses) == frame.width and empty_rows(frame).any():
        return False
    return not any(each.least and (frame[str(place)] < each.least).any() for place, each in guesses.items())


def _with_numbers(
    frame: pl.DataFrame, guesses: Mapping[int, ExpectedType], decimal: str | None
) -> pl.DataFrame:
    """Where one wrong guess left every column as text, the others still become numbers."""

    def typed(place: int) -> pl.Series:
        text, guess = frame.to_series(place), guesses[place]
        if guess.dtype == pl.Int64 and text.str.contains(CODE_PATTERN).any():
            return text
        present = text.set(text == guess.missing, None)
        dtypes = (guess.dtype, pl.Float64) if decimal in (None, ".") else (guess.dtype,)
        casts = (present.cast(dtype, strict=False) for dtype in dtypes)
        return next((cast for cast in casts if cast.null_count() == present.null_count()), text)

    places = [place for place, dtype in enumerate(frame.dtypes) if dtype == pl.String and place in guesses]
    return frame.with_columns(in_threads(typed, places)) if places else frame


def _mend(source: Source, layout: CsvLayout, lines_before: int) -> tuple[Source, dict[int, str]]:
    """The text with each odd line rewritten in standard form, and the problem with each ragged row.

    Polars refuses a quote inside a bare value, such as 5" nail, and can't say which line has a fault.
    """
    separator = layout.separator
    width = layout.width
    named = max((place + 1 for place, name in enumerate(layout.header.names) if name), default=width)
    before = lines_before + layout.preamble_lines
    *_, body = source.whole().decode().split("\n", layout.preamble_lines)
    lines = lines_of(body, separator) if layout.preamble.endswith("\n") or not layout.preamble else []
    skip = set(layout.skip)
    rows: list[str] = []
    ragged = {}
    stop = 0
    with long_fields():
        for start, line in enumerate(lines):
            number = before + start + 1
            if start < stop:
                continue
            if line.count(separator) == width - 1 and '"' not in line and not layout.is_spaced:
                if number not in skip:
                    rows.append(line)
                continue
            row = row_at(lines, start, separator)
            check_skipped_whole(row, skip, before, source.name)
            stop = row.stop
            cells = row.cells
            if number in skip:
                continue
            if cells is None:
                raise _quote_error(source.name, number)
            if len(cells) != width and width > 1 and not any(map(str.strip, cells)):
                continue
            if any(map(str.strip, cells[width:])) or (cells and len(cells) < named):
                ragged[len(rows)] = (
                    f"line {number:,} has {counted(len(cells), 'field')} where the header has {width}"
                )
                last = 0 if REMARK.match(cells[0]) else width - 1
                cells[last:] = [separator.join(cells[last:])]
            rows.append(_standard_line(cells, width, separator))
    return replace(source, content=("\n" * layout.preamble_lines + "".join(rows)).encode()), ragged


def _standard_line(cells: list[str], width: int, separator: str) -> str:
    fields = (cells + [""] * width)[:width]
    return separator.join('"' + cell.replace('"', '""') + '"' if cell else "" for cell in fields) + "\n"


def _quote_error(name: str, line: int) -> DataError:
    return DataError(
        f"In {name}, a quoted value from line {line:,} doesn't end where it should. "
        "Close the quote, double any quote inside it, or check whether the file is cut short."
    )


def _ragged_error(name: str, damaged: dict[int, str], height: int) -> DataError:
    row, problem = next(iter(damaged.items()))
    if row == height - 1:
        return DataError(
            f"In {name}, the last {problem}. The file may be cut short: copy it again, or fix that line."
        )
    others = f", and {counted(len(damaged) - 1, 'more line')} like it" if len(damaged) > 1 else ""
    return DataError(
        f"In {name}, {problem}{others}. Give every line the same fields, with quotes around values "
        f"that hold the separator. Pass over lines that aren't data with {spelt('skip', '--skip')}, or name "
        f"the right separator, such as {option('separator', ';')}"
    )
