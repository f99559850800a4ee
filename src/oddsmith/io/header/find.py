"""Finds the header among the first rows of a sheet or text file.

The rows further down show what data look like: which columns are in use, and which hold numbers or dates.
The header starts at the first row that names those columns, and takes in each row below that describes them
too, with labels, units or the choices of a question. The options `header` and `skip` overrule both steps.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, option
from oddsmith.columns.options import Options
from oddsmith.io.header.rows import (
    Cells,
    DataSample,
    HeadRow,
    grouped_columns,
    is_numbering,
    is_units,
    is_value,
    kind_of_row,
    sample_data,
    top_row,
)
from oddsmith.io.notes import HeaderOfSeveralRows, NoHeader, TitlesLeftOut, UnitsRowLeftOut
from oddsmith.notes.note import Note

_HEAD_ROWS = 120
_MOST_ROWS_UNDER_NAMES = 4
_NARROW_TABLE = 3
# Qualtrics ends its header with a row of these.
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
# SurveyMonkey puts one of these under a question that takes one column.
_SINGLE_ANSWER = ("Response", "Open-Ended Response")


class Header(Struct, frozen=True):
    """The name of each field ("" for none), and the index of the first line of data.

    `rows` are the header's rows as written, by which to know them if they come again. `other_names` gives
    the line of each cell above the data that could have been a name.
    """

    names: list[str]
    first: int
    notes: tuple[Note, ...]
    rows: tuple[Cells, ...] = ()
    other_names: Mapping[str, int] = field(default_factory=dict)


def head_length(options: Options) -> int:
    """How many rows `find_header` needs."""
    return _HEAD_ROWS + (options.header or 0) + len(options.skip or ())


def find_header(
    head: Sequence[Cells | None],
    source: str,
    options: Options,
    raw: bool = False,
    prose: Collection[int] = (),
) -> Header:
    """The header of the table `source`, from the rows of its `head`.

    `head` has the cells of each line from the first, or None where the row above runs on. When the table is
    `raw`, for scoring, a row in doubt is data: at worst it is left without a score. `prose` are the numbers
    of the lines that have a space after a separator.
    """
    rows = _filled_rows(head, options, prose)
    if options.header is not None and (not rows or rows[0].line != options.header):
        raise DataError(
            f"{source} has nothing on line {options.header:,}, so the header can't be there. "
            "Give the line that names the columns, counting every line from 1."
        )
    if not rows and options.skip:
        raise DataError(f"Every line of {source} is skipped or empty. Skip fewer.")
    if not rows:
        raise DataError(f"{source} is empty. Check that it is the right file, and was saved in full.")
    data = sample_data(rows)
    top = 0 if options.header is not None else top_row(rows, data)
    notes: list[Note] = []
    if top:
        notes.append(TitlesLeftOut(source=source, rows=top))
    titles = rows[:top]
    rows = rows[top:]
    if options.header is None and data.is_data(rows[0]) and not is_numbering(rows, data):
        notes.append(NoHeader(source=source))
        names = [f"column_{number + 1}" for number in range(data.width)]
        other_names = _lines_of_cells([*titles, rows[0]], names)
        return Header(names, rows[0].line - 1, tuple(notes), other_names=other_names)

    header = rows[: _header_length(rows, data, options, source, raw)]
    if len(header) == 2 and is_units(header[1], data):
        notes.append(UnitsRowLeftOut(source=source))
    elif len(header) > 1:
        notes.append(HeaderOfSeveralRows(source=source, lines=tuple(row.line for row in header)))
    first = header[-1].line
    while first < len(head) and (head[first] is None or first + 1 in (options.skip or ())):
        first += 1
    names = _one_for_each_field(_names(header, data, options), data)
    # A header that reads like prose may be a title, with the names in what seems the first row of data.
    other_names = _lines_of_cells([*titles, *rows[: len(header) + rows[0].is_prose]], names)
    return Header(names, first, tuple(notes), tuple(row.cells for row in header), other_names)


def _lines_of_cells(rows: list[HeadRow], names: list[str]) -> dict[str, int]:
    """The line of each cell of these rows that isn't among the `names`."""
    known = {"", *names}
    return {cell: row.line for row in rows for cell in row.cells if cell not in known}


def rows_of_data(rows: list[Any], header: Header, options: Options, source: str) -> list[Any]:
    """A sheet's rows below its header, without those that the option `skip` names."""
    skip = set(options.skip or ())
    check_skipped(skip, len(rows), source)
    below = enumerate(rows[header.first :], start=header.first + 1)
    return [row for line, row in below if line not in skip]


def check_skipped(skip: Collection[int], lines: int, source: str) -> None:
    """Refuse to `skip` a line past the last of a source's `lines`."""
    if skip and max(skip) > lines:
        raise DataError(
            f"{source} has only {counted(lines, 'line')}, so there is no line {max(skip):,} to skip. "
            "Check the number."
        )


def check_has_lines(options: Options, source: str) -> None:
    """Refuses the options `header` and `skip`, for a source that is neither text nor a sheet."""
    if options.header is not None:
        given = option("header", options.header)
    elif options.skip:
        given = option("skip", list(options.skip))
    else:
        return
    raise DataError(
        f"{source} has names for its columns, and no lines to count. Leave out {given:.60}, "
        "which is for text files and sheets."
    )


def _filled_rows(head: Sequence[Cells | None], options: Options, prose: Collection[int]) -> list[HeadRow]:
    """The rows that have something in them, from the given header on, less those that are skipped."""
    skip = set(options.skip or ())
    rows = []
    follows_gap = False
    for line, written in enumerate(head, start=1):
        if written is None or line in skip or line < (options.header or 0):
            continue
        cells = [cell.strip() for cell in written]
        if any(cells):
            rows.append(HeadRow(line, cells, follows_gap, line in prose))
        follows_gap = not any(cells)
    return rows


def _header_length(rows: list[HeadRow], data: DataSample, options: Options, source: str, raw: bool) -> int:
    """How many of the rows are the header, which starts at the first."""
    if options.skip == ():
        return 1
    top = rows[0]
    candidates = rows[1 : 1 + _MOST_ROWS_UNDER_NAMES]
    for place, row in enumerate(candidates, start=1):
        if any(map(_IMPORT_ID.match, row.cells)):
            return place + 1
    for place, row in enumerate(candidates, start=1):
        kind = kind_of_row(top, row, rows[place + 1 :], data)
        if kind == "either" and options.header is None and not raw:
            example = max(row.cells, key=len)[:60]
            raise DataError(
                f'Line {row.line:,} of {source}, with "{example}", may be more of the header or the first '
                f"row of data. To pass over it, give {option('skip', [*(options.skip or ()), row.line])}. "
                f"To keep it as data, give {option('header', top.line)}"
            )
        if kind != "header":
            return place
    return 1 + len(candidates)


def _names(header: list[HeadRow], data: DataSample, options: Options) -> list[str]:
    """The first row's, unless the second has the names of a group's columns, or plainly better ones."""
    names = header[0].cells
    if len(header) > 1 and not is_units(header[1], data) and not _IMPORT_ID.match(header[-1].cells[0]):
        if options.header is None and _has_better_names(header[1], header[0], data):
            names = header[1].cells
        else:
            names = _joined_names(header[0], header[1], data)
    names = [" ".join(name.splitlines()) for name in names]
    names[0] = names[0].removeprefix("# ") or names[0]  # NumPy writes the header as a comment.
    return names


def _has_better_names(lower: HeadRow, upper: HeadRow, data: DataSample) -> bool:
    """Whether the lower row has one word of its own for each column, and the upper has labels or groups."""
    words = {lower.at(column) for column in data.used} - {"", *_SINGLE_ANSWER}
    if len(words) < len(data.used) or any(" " in word for word in words):
        return False
    above = [upper.at(column) for column in data.used]
    if 2 * sum(" " in cell for cell in above) >= len(above):
        return True
    # In a narrow table, each column may be a group of its own.
    return len(above) <= _NARROW_TABLE and all(cell.isalpha() and cell.istitle() for cell in above)


def _joined_names(upper: HeadRow, lower: HeadRow, data: DataSample) -> list[str]:
    """A group's columns go by their own names. The group's name is put first where two would be alike."""
    grouped = grouped_columns(upper, lower)
    are_all_below = bool(grouped) and all(map(lower.at, data.used))
    names = []
    for column, name in enumerate(upper.cells):
        own = lower.at(column)
        if own in _SINGLE_ANSWER:
            names.append(grouped.pop(column, name))
        elif column in grouped or ((are_all_below or not name) and own and not is_value(own)):
            names.append(own)
        else:
            names.append(name)
    counts = Counter(names)
    for column, group in grouped.items():
        if counts[names[column]] > 1:
            names[column] = f"{group} - {names[column]}"
    return names


def _one_for_each_field(names: list[str], data: DataSample) -> list[str]:
    """Mends a header whose length differs from the rows' for a known reason."""
    width = data.width
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) < width and data.used[-1] < len(names):
        return names + [""] * (width - len(names))
    row_names = {row.cells[0] for row in data.rows}
    if len(names) == width - 1 and len(row_names) == len(data.rows) > 2:
        return ["", *names]
    return names
