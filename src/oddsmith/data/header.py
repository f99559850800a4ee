"""Finds the header among the first rows of a sheet or text file.

The rows further down show what data look like: which columns are in use, and which hold numbers or dates.
The header starts at the first row that names those columns, and takes in each row below that describes them
too, with labels, units or the choices of a question. The options `header` and `skip` overrule both steps.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import Any, Literal

from msgspec import field

from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen
from oddsmith.base.notes import Note
from oddsmith.base.words import counted, listed, option
from oddsmith.data.numbers import looks_numeric
from oddsmith.data.options import Options
from oddsmith.data.spellings import ABSENT_WORDS, number_in
from oddsmith.data.times import looks_like_date

Cells = Sequence[str]

_HEAD_ROWS = 120
_MOST_TITLES = 100
_MOST_ROWS_UNDER_NAMES = 4
_NARROW = 3
# With fewer rows than this, a column of text may hold anything next.
_ROWS_TO_KNOW_A_COLUMN = 8

_UNITS = re.compile(
    r"[(\[].*[)\]]|[-%$€£]|°[cf]?|[kmµ]?[gl](/[a-z0-9]+)?|[kcm]?m|m?s|min|h|lbs?|mmhg|bpm|usd|eur|gbp|count"
    r"|(year|yr|month|week|day|hour)s?",
    re.IGNORECASE,
)
# Qualtrics ends its header with a row of these.
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
# SurveyMonkey puts one of these under a question that takes one column.
_SINGLE_ANSWER = ("Response", "Open-Ended Response")


class Header(Frozen):
    """The name of each field ("" for none), and the index of the first line of data.

    `rows` are the header's rows as written, by which to know them if they come again. `other_names` gives
    the line of each cell above the data that could have been a name.
    """

    names: list[str]
    first: int
    notes: tuple[Note, ...]
    rows: tuple[Cells, ...] = ()
    other_names: Mapping[str, int] = field(default_factory=dict)


class _Row(Frozen):
    """A row with something in it. One that `is_prose` has a space after a separator."""

    line: int
    cells: list[str]
    follows_gap: bool
    is_prose: bool

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class _Body(Frozen):
    """Some rows that are surely data, the columns that they fill, and those that hold numbers or dates."""

    rows: list[_Row]
    width: int
    used: list[int]
    numeric: list[int]

    def is_data(self, row: _Row) -> bool:
        """Whether a row has plain numbers or dates wherever the body has."""
        present = [row.at(column) for column in self.numeric if not _is_absent(row.at(column))]
        return bool(present) and all(map(_is_plain_value, present))

    def is_names(self, row: _Row, numeric: Sequence[int]) -> bool:
        """Whether a row is full, and has words in the `numeric` columns."""
        cells = [row.at(column) for column in numeric]
        if not cells or any(_is_value(cell) or _is_absent(cell) for cell in cells):
            return False
        return all(map(row.at, self.used))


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
    """`head` has the cells of each line from the first, or None where the row above runs on.

    When the table is `raw`, for scoring, a row in doubt is data: at worst it is left without a score.
    `prose` are the numbers of the lines that have a space after a separator.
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
    body = _find_body(rows)
    top = 0 if options.header is not None else _top_row(rows, body)
    notes = []
    if top:
        notes.append(f"{counted(top, 'row')} above the header of {source} left out.")
    titles = rows[:top]
    rows = rows[top:]
    if options.header is None and body.is_data(rows[0]) and not _is_numbering(rows, body):
        notes.append(f"{source} has no header, so its columns are named column_1, column_2 and so on.")
        names = [f"column_{number + 1}" for number in range(body.width)]
        other_names = _lines_of_cells([*titles, rows[0]], names)
        return Header(names, rows[0].line - 1, layout_notes(*notes), other_names=other_names)

    header = rows[: _header_length(rows, body, options, source, raw)]
    if len(header) == 2 and _is_units(header[1], body):
        notes.append(f"The row of units in {source} is left out.")
    elif len(header) > 1:
        lines = listed([f"{row.line:,}" for row in header])
        notes.append(f"The header of {source} takes {len(header)} rows, on lines {lines}.")
    first = header[-1].line
    while first < len(head) and (head[first] is None or first + 1 in (options.skip or ())):
        first += 1
    names = _one_for_each_field(_names(header, body, options), body)
    # A header that reads like prose may be a title, with the names in what seems the first row of data.
    other_names = _lines_of_cells([*titles, *rows[: len(header) + rows[0].is_prose]], names)
    return Header(names, first, layout_notes(*notes), tuple(row.cells for row in header), other_names)


def _lines_of_cells(rows: list[_Row], names: list[str]) -> dict[str, int]:
    known = {"", *names}
    return {cell: row.line for row in rows for cell in row.cells if cell not in known}


def layout_notes(*messages: str) -> tuple[Note, ...]:
    return tuple(Note("layout", (), message) for message in messages)


def rows_of_data(rows: list[Any], header: Header, options: Options, source: str) -> list[Any]:
    """A sheet's rows below its header, without those that the option `skip` names."""
    skip = set(options.skip or ())
    check_skipped(skip, len(rows), source)
    below = enumerate(rows[header.first :], start=header.first + 1)
    return [row for line, row in below if line not in skip]


def check_skipped(skip: Collection[int], lines: int, source: str) -> None:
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


def _filled_rows(head: Sequence[Cells | None], options: Options, prose: Collection[int]) -> list[_Row]:
    skip = set(options.skip or ())
    rows = []
    follows_gap = False
    for line, written in enumerate(head, start=1):
        if written is None or line in skip or line < (options.header or 0):
            continue
        cells = [cell.strip() for cell in written]
        if any(cells):
            rows.append(_Row(line, cells, follows_gap, line in prose))
        follows_gap = not any(cells)
    return rows


def _find_body(rows: list[_Row]) -> _Body:
    widths = Counter(len(row.cells) for row in rows)
    # Titles are narrow, so a tie goes to the widest, and lines of one field count for little.
    width = max(widths, key=lambda width: (widths[width] if width > 1 else widths[width] / 4, width))
    usual = [row for row in rows if len(row.cells) == width]
    sample = usual[len(usual) // 2 :][:20]
    used = [column for column in range(width) if any(row.cells[column] for row in sample)]
    numeric = [column for column in used if _holds_values([row.cells[column] for row in sample[:8]])]
    return _Body(sample, width, used, numeric)


def _is_absent(cell: str) -> bool:
    return cell.lower() in ABSENT_WORDS


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or (looks_like_date(cell) and cell[0].isdigit())


def _is_plain_value(cell: str) -> bool:
    """A number or date that no one would take for a name, as they might "Q 1" or "2 weeks"."""
    return _is_value(cell) and not cell[0].isalpha() and not cell[-1].isalpha()


def _holds_values(cells: Cells) -> bool:
    present = [cell for cell in cells if not _is_absent(cell)]
    return sum(map(_is_value, present)) > len(present) / 2


def _top_row(rows: list[_Row], body: _Body) -> int:
    """The place of the first row that names every column, or else of the fullest above the data."""
    places = range(min(len(rows), _MOST_TITLES))

    def fullness(place: int) -> float:
        return _fullness(rows[place : place + 2], body)

    for place in places:
        row = rows[place]
        is_last = place == len(rows) - 1
        is_detail = row.cells[0].endswith(":") and len(body.used) > 1
        if place and body.is_data(row) and len(row.cells) >= body.width and not is_detail:
            fullest = max(reversed(places[:place]), key=fullness)
            # Past a row of names, this is data however empty. Past mere titles, it must be full.
            if fullness(fullest) > max(len(body.used) / 2, 1):
                return fullest
        if not is_last and _needs_next_row(rows[place:], body):
            return place
        is_full = fullness(place) >= len(body.used) - 0.5
        if is_full and (is_last or not (is_detail or _is_title(rows[place:], body))):
            return place
    return max(places, key=fullness)


def _fullness(rows: list[_Row], body: _Body) -> float:
    """How many columns the first of the rows names. A column of row names often has no name: it is half."""
    row = rows[0]
    is_one_short = len(rows) > 1 and len(row.cells) + 1 == len(rows[1].cells) == body.width > 2
    if is_one_short and all(row.cells) and not body.is_names(rows[1], body.numeric):
        return len(body.used) - 0.5  # As R writes it.
    named: float = sum(bool(row.at(column)) for column in body.used)
    if named and not row.at(body.used[0]):
        named += 0.5
    if row.cells[0].startswith("# "):
        named -= 0.75
    return named


def _is_title(rows: list[_Row], body: _Body) -> bool:
    """In a narrow table a title can look full, but the real names follow it: past a gap, or unspaced."""
    title = rows[0]
    # Further titles, of one field, set it off as a gap does.
    place = next((place for place in range(1, len(rows)) if len(rows[place].cells) > 1), 1)
    row = rows[place]
    if _is_units(row, body) or _is_survey_monkey(title, row):
        return False
    if title.is_prose and not row.is_prose:
        years = [column for column, cell in enumerate(title.cells) if _is_value(cell)]
        if not body.numeric and body.is_names(row, years):
            return True
    elif place == 1 and not row.follows_gap:
        return False
    if body.numeric:
        return body.is_names(row, body.numeric)
    return _kind_of_row(title, row, rows[place + 1 :], body) != "data"


def _needs_next_row(rows: list[_Row], body: _Body) -> bool:
    """Whether the first two rows name every column between them, and the second can't do so alone."""
    upper, lower, *below = rows
    if lower.follows_gap or len(upper.cells) != len(lower.cells) or sum(map(bool, upper.cells)) < 2:
        return False
    if not all(upper.at(column) or lower.at(column) for column in body.used[1:]):
        return False
    if _is_survey_monkey(upper, lower):
        return True
    names = [lower.at(column) for column in body.used]
    if all(names) and len(set(names)) == len(names):
        return False
    return bool(_grouped_columns(upper, lower)) and _kind_of_row(upper, lower, below, body) == "header"


def _is_numbering(rows: list[_Row], body: _Body) -> bool:
    """Whether the first row's numbers are names: 0, 1, 2 from pandas, or years, or wavelengths."""
    row, *below = rows
    cells = [row.at(column) for column in body.numeric if row.at(column)]
    numbers = [number for cell in cells if (number := number_in(cell)) is not None]
    if len(numbers) < len(cells) or not all(low < high for low, high in pairwise(numbers)):
        return False
    worded = [column for column, cell in enumerate(row.cells) if cell and column not in body.numeric]
    if worded:  # A name doesn't come again further down its column, as a level does.
        return not any(other.at(column) == row.at(column) for column in worded for other in below)
    steps = {round(high - low, 6) for low, high in pairwise(numbers)}
    return len(numbers) > 5 or (steps == {1} and (numbers[0] == 0 or len(numbers) > 2))


def _header_length(rows: list[_Row], body: _Body, options: Options, source: str, raw: bool) -> int:
    """How many of the rows are the header, which starts at the first."""
    if options.skip == ():
        return 1
    top = rows[0]
    candidates = rows[1 : 1 + _MOST_ROWS_UNDER_NAMES]
    for place, row in enumerate(candidates, start=1):
        if any(map(_IMPORT_ID.match, row.cells)):
            return place + 1
    for place, row in enumerate(candidates, start=1):
        kind = _kind_of_row(top, row, rows[place + 1 :], body)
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


def _kind_of_row(top: _Row, row: _Row, below: list[_Row], body: _Body) -> Literal["header", "data", "either"]:
    """Judges a row under the names by its cells. One that is like the rest of its column is a sign of data.

    Signs of a header are a word among numbers, a long phrase among words, a word that is none of a column's
    few levels, and a gap in a full column beside the names of a group. Strays give one, but hardly several.
    """
    if _is_units(row, body) or _is_survey_monkey(top, row):
        return "header"
    below = list(takewhile(lambda other: other.cells != top.cells, below))
    # The name of a box to tick, or of a point on a scale, is also what its column holds.
    grouped = _grouped_columns(top, row)
    signs_of_data = 0
    unlike = []
    for column in range(len(row.cells)):
        if not _is_like_column(row.at(column), column, below):
            unlike.append(column)
        elif column not in grouped:
            signs_of_data += 1
        if 3 * signs_of_data > len(row.cells):
            return "data"

    names_groups = bool(grouped) and not any(_is_value(row.at(column)) for column in grouped)
    sure = set()
    likely = set()
    gaps = 0
    for column in unlike:
        cell = _shape(row.at(column))
        others = [_shape(other.at(column)) for other in below]
        if not cell:
            gaps += names_groups and bool(others) and all(others)
        elif any(map(str.isalpha, cell)) and not _is_absent(cell) and not _is_value(cell):
            if column in body.numeric or _is_wordier(cell, others):
                sure.add(cell)
            elif _has_few_levels(others):
                likely.add(cell)

    # One sign of data isn't the last word: a column of row numbers may have been added to the whole file.
    balance = len(sure | likely) + gaps - 2 * signs_of_data
    if balance > 2 or (balance == 2 and sure):
        return "header"
    has_lone_phrase = body.width > 1 and not signs_of_data and any(" " in cell for cell in sure)
    return "either" if balance == 2 or has_lone_phrase else "data"


def _is_like_column(cell: str, column: int, below: list[_Row]) -> bool:
    if not cell:
        return False
    shape = _shape(cell)
    return _is_plain_value(cell) or any(_shape(other.at(column)) == shape for other in below)


def _is_wordier(cell: str, others: Cells) -> bool:
    """Whether a cell is a phrase, and far longer than any other in its column."""
    filled = list(filter(None, others))
    if " " not in cell or len(filled) < _ROWS_TO_KNOW_A_COLUMN:
        return False
    return len(cell) > 2 * max(map(len, filled))


def _shape(cell: str) -> str:
    """The same for cells that differ only in case or in their digits, such as P001 and P002."""
    return re.sub("[0-9]+", "0", cell.casefold())


def _has_few_levels(cells: Cells) -> bool:
    """Whether a new level would be a surprise. The share of cells seen once is Good and Turing's measure."""
    counts = Counter(filter(None, cells[_MOST_ROWS_UNDER_NAMES - 2 :]))  # The first may be header too.
    seen_once = sum(count == 1 for count in counts.values())
    return counts.total() >= _ROWS_TO_KNOW_A_COLUMN and seen_once <= counts.total() / 50


def _is_units(row: _Row, body: _Body) -> bool:
    units = [cell for cell in row.cells if cell and cell != "-"]
    if not body.numeric or not units or not all(_UNITS.fullmatch(cell) for cell in units):
        return False
    beside_text = [cell for column, cell in enumerate(row.cells) if cell and column not in body.numeric]
    return not any(map(_is_value, units)) and all(cell[0] in "([" for cell in beside_text)


def _is_survey_monkey(top: _Row, row: _Row) -> bool:
    """Whether a row is the second of SurveyMonkey's header. A file of few rows has no other sign."""
    if top.cells[0].replace(" ", "") == "RespondentID" and not row.cells[0]:
        return not any(map(_is_plain_value, row.cells[:4]))
    grouped = _grouped_columns(top, row)
    alone = [cell for column, cell in enumerate(row.cells) if cell and column not in grouped]
    return "Open-Ended Response" in alone or (len(row.cells) > 1 and set(alone) == {"Response"})


def _grouped_columns(upper: _Row, lower: _Row) -> dict[int, str]:
    """The columns where one name in the upper row stands over several in the lower, each with that name."""
    grouped = {}
    start = None
    for column, cell in enumerate(upper.cells):
        if start is not None and cell in ("", upper.cells[start]):
            if lower.at(column) and lower.at(start):
                grouped[start] = upper.cells[start]
                grouped[column] = upper.cells[start]
        elif cell:
            start = column
    return grouped


def _names(header: list[_Row], body: _Body, options: Options) -> list[str]:
    """The first row's, unless the second has the names of a group's columns, or plainly better ones."""
    names = header[0].cells
    if len(header) > 1 and not _is_units(header[1], body) and not _IMPORT_ID.match(header[-1].cells[0]):
        if options.header is None and _has_better_names(header[1], header[0], body):
            names = header[1].cells
        else:
            names = _joined_names(header[0], header[1])
    names = [" ".join(name.splitlines()) for name in names]
    names[0] = names[0].removeprefix("# ") or names[0]  # NumPy writes the header as a comment.
    return names


def _has_better_names(lower: _Row, upper: _Row, body: _Body) -> bool:
    """Whether the lower row has one word of its own for each column, and the upper has labels or groups."""
    words = {lower.at(column) for column in body.used} - {"", *_SINGLE_ANSWER}
    if len(words) < len(body.used) or any(" " in word for word in words):
        return False
    above = [upper.at(column) for column in body.used]
    if 2 * sum(" " in cell for cell in above) >= len(above):
        return True
    # In a narrow table, each column may be a group of its own.
    return len(above) <= _NARROW and all(cell.isalpha() and cell.istitle() for cell in above)


def _joined_names(upper: _Row, lower: _Row) -> list[str]:
    """A group's columns go by their own names. The group's name is put first where two would be alike."""
    grouped = _grouped_columns(upper, lower)
    names = []
    for column, name in enumerate(upper.cells):
        if column in grouped and lower.at(column) in _SINGLE_ANSWER:
            names.append(grouped.pop(column))
        elif column in grouped or not (name or _is_value(lower.at(column))):
            names.append(lower.at(column))
        else:
            names.append(name)
    counts = Counter(names)
    for column, group in grouped.items():
        if counts[names[column]] > 1:
            names[column] = f"{group} - {names[column]}"
    return names


def _one_for_each_field(names: list[str], body: _Body) -> list[str]:
    """Mends a header whose length differs from the rows' for a known reason."""
    width = body.width
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) < width and body.used[-1] < len(names):
        return names + [""] * (width - len(names))
    row_names = {row.cells[0] for row in body.rows}
    if len(names) == width - 1 and len(row_names) == len(body.rows) > 2:
        return ["", *names]
    return names
