"""Tells titles and the rows of a header from data, by comparing them with the rows further down."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct

from oddsmith.columns.numbers import looks_numeric
from oddsmith.columns.spellings import ABSENT_WORDS, number_in
from oddsmith.columns.times import looks_like_date

Cells = Sequence[str]

_MOST_TITLES = 100
# With fewer rows than this, a column of text may hold anything next.
_ROWS_TO_KNOW_A_COLUMN = 8

_UNITS = re.compile(
    r"[(\[].*[)\]]|[-%$€£]|°[cf]?|[kmµ]?[gl](/[a-z0-9]+)?|[kcm]?m|m?s|min|h|lbs?|mmhg|bpm|usd|eur|gbp|count"
    r"|(year|yr|month|week|day|hour)s?",
    re.IGNORECASE,
)


class HeadRow(Struct, frozen=True):
    """A row with something in it. One that `is_prose` has a space after a separator."""

    line: int
    cells: list[str]
    follows_gap: bool
    is_prose: bool

    def at(self, column: int) -> str:
        """The cell in a column, which is empty past the row's end."""
        return self.cells[column] if column < len(self.cells) else ""


class DataSample(Struct, frozen=True):
    """Some rows that are surely data, the columns that they fill, and those that hold numbers or dates."""

    rows: list[HeadRow]
    width: int
    used: list[int]
    numeric: list[int]

    def is_data(self, row: HeadRow) -> bool:
        """Whether a row has plain numbers or dates wherever the sample has."""
        present = [row.at(column) for column in self.numeric if not _is_absent(row.at(column))]
        return bool(present) and all(map(_is_plain_value, present))

    def is_names(self, row: HeadRow, numeric: Sequence[int]) -> bool:
        """Whether a row is full, and has words in the `numeric` columns."""
        cells = [row.at(column) for column in numeric]
        if not cells or any(is_value(cell) or _is_absent(cell) for cell in cells):
            return False
        return all(map(row.at, self.used))


def sample_data(rows: list[HeadRow]) -> DataSample:
    """A sample of rows of the commonest width, from the middle of the head on."""
    widths = Counter(len(row.cells) for row in rows)
    # Titles are narrow, so a tie goes to the widest, and lines of one field count for little.
    width = max(widths, key=lambda width: (widths[width] if width > 1 else widths[width] / 4, width))
    usual = [row for row in rows if len(row.cells) == width]
    sample = usual[len(usual) // 2 :][:20]
    used = [column for column in range(width) if any(row.cells[column] for row in sample)]
    numeric = [column for column in used if _holds_values([row.cells[column] for row in sample[:8]])]
    return DataSample(sample, width, used, numeric)


def _is_absent(cell: str) -> bool:
    return cell.lower() in ABSENT_WORDS


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date."""
    return looks_numeric(cell) or (looks_like_date(cell) and cell[0].isdigit())


def _is_plain_value(cell: str) -> bool:
    """A number or date that no one would take for a name, as they might "Q 1" or "2 weeks"."""
    return is_value(cell) and not cell[0].isalpha() and not cell[-1].isalpha()


def _holds_values(cells: Cells) -> bool:
    present = [cell for cell in cells if not _is_absent(cell)]
    return sum(map(is_value, present)) > len(present) / 2


def top_row(rows: list[HeadRow], data: DataSample) -> int:
    """The place of the first row that names every column, or else of the fullest above the data."""
    places = range(min(len(rows), _MOST_TITLES))

    def fullness(place: int) -> float:
        return _fullness(rows[place : place + 2], data)

    for place in places:
        row = rows[place]
        is_last = place == len(rows) - 1
        is_detail = row.cells[0].endswith(":") and len(data.used) > 1
        if place and data.is_data(row) and len(row.cells) >= data.width and not is_detail:
            fullest = max(reversed(places[:place]), key=fullness)
            # Past a row of names, this is data however empty. Past mere titles, it must be full.
            if fullness(fullest) > max(len(data.used) / 2, 1):
                return fullest
        if not is_last and _needs_next_row(rows[place:], data):
            return place
        is_full = fullness(place) >= len(data.used) - 0.5
        if is_full and (is_last or not (is_detail or _is_title(rows[place:], data))):
            return place
    return max(places, key=fullness)


def _fullness(rows: list[HeadRow], data: DataSample) -> float:
    """How many columns the first of the rows names. A column of row names often has no name: it is half."""
    row = rows[0]
    is_one_short = len(rows) > 1 and len(row.cells) + 1 == len(rows[1].cells) == data.width > 2
    if is_one_short and all(row.cells) and not data.is_names(rows[1], data.numeric):
        return len(data.used) - 0.5  # As R writes it.
    named: float = sum(bool(row.at(column)) for column in data.used)
    if named and not row.at(data.used[0]):
        named += 0.5
    if row.cells[0].startswith("# "):
        named -= 0.75
    return named


def _is_title(rows: list[HeadRow], data: DataSample) -> bool:
    """In a narrow table a title can look full, but the real names follow it: past a gap, or unspaced."""
    title = rows[0]
    # Further titles, of one field, set it off as a gap does.
    place = next((place for place in range(1, len(rows)) if len(rows[place].cells) > 1), 1)
    row = rows[place]
    if is_units(row, data) or _is_survey_monkey(title, row):
        return False
    if title.is_prose and not row.is_prose:
        years = [column for column, cell in enumerate(title.cells) if is_value(cell)]
        if not data.numeric and data.is_names(row, years):
            return True
    elif place == 1 and not row.follows_gap:
        return False
    if data.numeric:
        return data.is_names(row, data.numeric)
    return kind_of_row(title, row, rows[place + 1 :], data) != "data"


def _needs_next_row(rows: list[HeadRow], data: DataSample) -> bool:
    """Whether the first two rows name every column between them, and the second can't do so alone."""
    upper, lower, *below = rows
    if lower.follows_gap or len(upper.cells) != len(lower.cells) or sum(map(bool, upper.cells)) < 2:
        return False
    if not all(upper.at(column) or lower.at(column) for column in data.used[1:]):
        return False
    if _is_survey_monkey(upper, lower):
        return True
    names = [lower.at(column) for column in data.used]
    if all(names) and len(set(names)) == len(names):
        return False
    return bool(grouped_columns(upper, lower)) and kind_of_row(upper, lower, below, data) == "header"


def is_numbering(rows: list[HeadRow], data: DataSample) -> bool:
    """Whether the first row's numbers are names: 0, 1, 2 from pandas, or years, or wavelengths."""
    row, *below = rows
    cells = [row.at(column) for column in data.numeric if row.at(column)]
    numbers = [number for cell in cells if (number := number_in(cell)) is not None]
    if len(numbers) < len(cells) or not all(low < high for low, high in pairwise(numbers)):
        return False
    worded = [column for column, cell in enumerate(row.cells) if cell and column not in data.numeric]
    if worded:  # A name doesn't come again further down its column, as a level does.
        return not any(other.at(column) == row.at(column) for column in worded for other in below)
    steps = {round(high - low, 6) for low, high in pairwise(numbers)}
    return len(numbers) > 5 or (steps == {1} and (numbers[0] == 0 or len(numbers) > 2))


def kind_of_row(
    top: HeadRow, row: HeadRow, below: list[HeadRow], data: DataSample
) -> Literal["header", "data", "either"]:
    """Judges a row under the names by its cells. One that is like the rest of its column is a sign of data.

    Signs of a header are a word among numbers, a long phrase among words, a word that is none of a column's
    few levels, and a gap in a full column beside the names of a group. Strays give one, but hardly several.
    """
    if is_units(row, data) or _is_survey_monkey(top, row):
        return "header"
    below = list(takewhile(lambda other: other.cells != top.cells, below))
    # The name of a box to tick, or of a point on a scale, is also what its column holds.
    grouped = grouped_columns(top, row)
    signs_of_data = 0
    unlike = []
    for column in range(len(row.cells)):
        if not _is_like_column(row.at(column), column, below):
            unlike.append(column)
        elif column not in grouped:
            signs_of_data += 1
        if 3 * signs_of_data > len(row.cells):
            return "data"

    names_groups = bool(grouped) and not any(is_value(row.at(column)) for column in grouped)
    sure = set()
    likely = set()
    gaps = 0
    for column in unlike:
        cell = _shape(row.at(column))
        others = [_shape(other.at(column)) for other in below]
        if not cell:
            gaps += names_groups and bool(others) and all(others)
        elif any(map(str.isalpha, cell)) and not _is_absent(cell) and not is_value(cell):
            if column in data.numeric or _is_wordier(cell, others):
                sure.add(cell)
            elif _has_few_levels(others):
                likely.add(cell)

    # One sign of data isn't the last word: a column of row numbers may have been added to the whole file.
    balance = len(sure | likely) + gaps - 2 * signs_of_data
    if balance > 2:
        return "header"
    if balance == 2:
        # Two stray entries in one row look the same, but for the capitals or spaces of labels.
        has_labels = any(" " in cell or cell[:1].isupper() for cell in (*top.cells, *row.cells))
        return "header" if sure and has_labels else "either"
    has_phrase = any(" " in cell for cell in sure)
    if has_phrase and not signs_of_data and data.width > 1 and all(map(row.at, data.used)):
        return "either"
    return "data"


def _is_like_column(cell: str, column: int, below: list[HeadRow]) -> bool:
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
    counts = Counter(filter(None, cells[2:]))  # The first two may be header too.
    seen_once = sum(count == 1 for count in counts.values())
    return counts.total() >= _ROWS_TO_KNOW_A_COLUMN and seen_once <= counts.total() / 50


def is_units(row: HeadRow, data: DataSample) -> bool:
    """Whether a row gives the units of the numeric columns, such as kg or (years)."""
    units = [cell for cell in row.cells if cell and cell != "-"]
    if not data.numeric or not units or not all(_UNITS.fullmatch(cell) for cell in units):
        return False
    beside_text = [cell for column, cell in enumerate(row.cells) if cell and column not in data.numeric]
    return not any(map(is_value, units)) and all(cell[0] in "([" for cell in beside_text)


def _is_survey_monkey(top: HeadRow, row: HeadRow) -> bool:
    """Whether a row is the second of SurveyMonkey's header. A file of few rows has no other sign."""
    if top.cells[0].replace(" ", "") == "RespondentID" and not row.cells[0]:
        return not any(map(_is_plain_value, row.cells[:4]))
    grouped = grouped_columns(top, row)
    alone = [cell for column, cell in enumerate(row.cells) if cell and column not in grouped]
    return "Open-Ended Response" in alone or (len(row.cells) > 1 and set(alone) == {"Response"})


def grouped_columns(upper: HeadRow, lower: HeadRow) -> dict[int, str]:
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
