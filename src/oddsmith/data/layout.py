"""Finds the table in a sheet or text file: its header, and the rows and columns that aren't data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen
from oddsmith.base.notes import Note
from oddsmith.base.words import counted
from oddsmith.data.numbers import as_numbers, looks_numeric
from oddsmith.data.spellings import ABSENT_WORDS, number_in
from oddsmith.data.times import looks_like_date

Row = Sequence[str]

HEAD_ROWS = 120

_UNITS = re.compile(
    r"[(\[].*[)\]]|[-%$€£]|°[cf]?|[kmµ]?[gl](/[a-z0-9]+)?|[kcm]?m|m?s|min|h|lbs?|mmhg|bpm|usd|eur|gbp|count"
    r"|(year|yr|month|week|day|hour)s?",
    re.IGNORECASE,
)
REMARK = re.compile(r"(source|notes?|exported|generated|printed)\b.*\s", re.IGNORECASE)
_FOOTER = re.compile(rf"#|\*|```|\(?\d+ rows?\b|end of|{REMARK.pattern}", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Header(Frozen):
    """The name of each field ("" for none), and the index of the first row of data."""

    names: list[str]
    first: int
    notes: tuple[Note, ...]


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields; a tie goes to the widest, since titles are narrow."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    return max(
        widths, key=lambda width: (widths[width] if width > 1 else widths[width] / 4, width), default=0
    )


def find_header(head: Sequence[Row], source: str, spaced: Collection[int] = ()) -> Header:
    """The header among a table's first rows, which may begin with titles and export details.

    The `spaced` rows have a space after a separator, as prose does.
    """
    rows = {index: cells for index, row in enumerate(head) if any(cells := [cell.strip() for cell in row])}
    if not rows:
        raise DataError(f"{source} is empty. Check that it is the right file, and was saved in full.")
    width = _usual_width(list(rows.values()))
    body = [row for row in rows.values() if len(row) == width]
    body = body[len(body) // 2 :][:20]
    used = [column for column in range(width) if any(row[column] for row in body)]
    numeric = [column for column in used if _holds_values([row[column] for row in body])]
    at = _header_row(rows, used, numeric, width, spaced)
    above = [index for index in rows if index < at]
    notes = (
        _layout_note(f"{counted(len(above), 'row')} above the header of {source} left out.") if above else ()
    )
    below = [index for index in rows if index > at]
    if _is_data(rows[at], numeric) and not _is_numbering(rows[at], numeric, [rows[index] for index in below]):
        notes += _layout_note(
            f"{source} has no header, so its columns are named column_1, column_2 and so on."
        )
        return Header([f"column_{number + 1}" for number in range(width)], at, notes)
    names = _fit_names([" ".join(name.split("\n")) for name in rows[at]], width, used, body)
    names[0] = names[0].removeprefix("# ") or names[0]  # NumPy writes the header as a comment.
    if below and _is_units(rows[below[0]], numeric):
        return Header(names, below[0] + 1, notes + _layout_note(f"The row of units in {source} is left out."))
    return Header(names, at + 1, notes)


def _layout_note(message: str) -> tuple[Note, ...]:
    return (Note("layout", (), message),)


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or (looks_like_date(cell) and cell[0].isdigit())


def _holds_values(cells: Row) -> bool:
    present = [cell for cell in cells[:8] if cell.lower() not in ABSENT_WORDS]
    return sum(map(_is_value, present)) > len(present) / 2


def _cells(row: Row, columns: Sequence[int]) -> list[str]:
    return [row[column] if column < len(row) else "" for column in columns]


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    present = [cell for cell in _cells(row, numeric) if cell.lower() not in ABSENT_WORDS]
    return bool(present) and all(
        _is_value(cell) and not (cell[0].isalpha() or cell[-1].isalpha()) for cell in present
    )


def _is_numbering(row: Row, numeric: Sequence[int], below: Sequence[Row]) -> bool:
    """Names can be numbers too: 0, 1, 2 from pandas, or years, or wavelengths."""
    cells = [cell for cell in _cells(row, numeric) if cell]
    numbers = [number for cell in cells if (number := number_in(cell)) is not None]
    if len(numbers) < len(cells) or not all(low < high for low, high in pairwise(numbers)):
        return False
    steps = {round(high - low, 6) for low, high in pairwise(numbers)}
    words = [(column, cell) for column, cell in enumerate(row) if cell and column not in numeric]
    if words:  # A name doesn't come again further down its column, as a level does.
        return not any(_cells(other, [column]) == [cell] for column, cell in words for other in below)
    return len(numbers) > 5 or (steps == {1} and (numbers[0] == 0 or len(numbers) > 2))


def _header_row(
    rows: dict[int, list[str]], used: list[int], numeric: list[int], width: int, spaced: Collection[int]
) -> int:
    """The fullest row of names before the data starts."""

    def fullness(index: int) -> float:
        row = rows[index]
        below = rows.get(index + 1, ())
        if len(row) + 1 == len(below) == width > 2 and all(row) and not _is_names(below, used, numeric):
            return len(used) - 0.5  # R writes no name for its row names.
        cells = _cells(row, used)
        return sum(map(bool, cells)) + (0.5 if not cells[0] else 0) - (0.75 if row[0].startswith("# ") else 0)

    def is_title(index: int, below: int) -> bool:
        """In a narrow table a title can look full, but the real names follow: unspaced, or past a gap."""
        if index in spaced and below not in spaced and not _is_units(rows[below], numeric):
            years = [column for column, cell in enumerate(rows[index]) if _is_value(cell)]
            return _is_names(rows[below], used, numeric or years)
        return below > index + 1 and _is_names(rows[below], used, numeric)

    indexes = list(rows)[:100]
    for place, index in enumerate(indexes):
        row, following = rows[index], indexes[place + 1 : place + 2]
        is_detail = row[0].endswith(":") and len(used) > 1
        if place and _is_data(row, numeric) and len(row) >= width and not is_detail:
            earlier = max(reversed(indexes[:place]), key=fullness)
            # Past a row of names, this is data however empty. Past mere titles, it must be full.
            if fullness(earlier) > max(len(used) / 2, 1):
                return earlier
        if fullness(index) < len(used) - 0.5 or (is_detail and following):
            continue
        if not (following and is_title(index, following[0])):
            return index
    return max(indexes, key=fullness)


def _is_names(row: Row, used: Sequence[int], numeric: Sequence[int]) -> bool:
    cells = _cells(row, numeric)
    worded = all(not _is_value(cell) and cell.lower() not in ABSENT_WORDS for cell in cells)
    return bool(cells) and worded and all(_cells(row, used))


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    units = [cell for cell in row if cell and cell != "-"]
    is_bracketed = all(cell[0] in "([" for column, cell in enumerate(row) if cell and column not in numeric)
    return (
        bool(numeric)
        and bool(units)
        and is_bracketed
        and all(_UNITS.fullmatch(cell) and not _is_value(cell) for cell in units)
    )


def _fit_names(names: list[str], width: int, used: list[int], body: list[list[str]]) -> list[str]:
    """One name for each field, where the header's length differs from the rows' for a known reason."""
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) < width and used[-1] < len(names):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and len(body) > 2 and len({row[0] for row in body}) == len(body):
        return ["", *names]
    return names


def name_columns(frame: pl.DataFrame, names: Sequence[str], source: str) -> pl.DataFrame:
    """Apply the header. A column without name or values goes, as does an exact copy under the same name."""
    columns: dict[str, pl.Series] = {}
    unnamed = 0
    for name, series in zip(names, frame.get_columns(), strict=True):
        if not name:
            if _blank(series).all():
                continue
            while not name or name in names:
                unnamed += 1
                name = f"unnamed_{unnamed}"
        if name in columns and not series.equals(columns[name]):
            raise DataError(f'{source} has two different columns named "{name}". Rename one.')
        columns[name] = series.alias(name)
    return pl.DataFrame(columns)


def _blank(series: pl.Series) -> pl.Series:
    if series.dtype == pl.String:
        return series.str.strip_chars().fill_null("") == ""
    return series.is_null()


def empty_rows(frame: pl.DataFrame) -> Flags:
    """The rows with nothing in any column."""
    empty = np.zeros(frame.height, dtype=bool)
    columns = sorted(frame.get_columns(), key=lambda series: (series.dtype == pl.String, series.null_count()))
    if columns[0].dtype != pl.String and not columns[0].has_nulls():
        return empty
    rows = _blank(columns[0]).arg_true()
    for series in columns[1:]:
        if rows.is_empty():
            break
        rows = rows.filter(_blank(series.gather(rows)))
    empty[rows.to_numpy()] = True
    return empty


def data_rows(
    frame: pl.DataFrame,
    names: Sequence[str],
    keep_gaps: bool,
    source: str,
    first: bool = True,
    last: bool = True,
) -> tuple[Flags, tuple[Note, ...]]:
    """Which rows are data: not empty ones, repeats of the header, or totals and remarks at the end.

    A stretch of a longer table says whether it is the `first` and the `last`.
    """
    empty = empty_rows(frame)
    end, notes = _data_end(frame, empty, source, whole=first) if last else (frame.height, ())
    # In a single column, an empty line is a missing value.
    keep = np.ones_like(empty) if keep_gaps or frame.width == 1 else ~empty
    keep[end:] = False
    if frame.width > 1 and all(dtype == pl.String for dtype in frame.dtypes):
        named = (pl.nth(place).eq_missing(name or None) for place, name in enumerate(names[:4]))
        repeats = frame.select(pl.all_horizontal(named)).to_series().to_numpy() & ~empty
        if repeats.any():
            notes += _layout_note(f"{counted(repeats.sum(), 'repeat')} of the header in {source} left out.")
        keep &= ~repeats
    return keep, notes


def _data_end(frame: pl.DataFrame, empty: Flags, source: str, whole: bool) -> tuple[int, tuple[Note, ...]]:
    filled = np.flatnonzero(~empty)[-12:].tolist() if empty.any() else list(range(frame.height)[-12:])
    notes: tuple[Note, ...] = ()
    while len(filled) > whole and frame.width > 1:
        last = filled[-1]
        first, *others = ["" if cell is None else str(cell).strip() for cell in frame.row(last)]
        is_remark = not any(others) and (_FOOTER.match(first) or (empty[last - 1] and " " in first))
        if not is_remark and not _is_total(frame, last, next(filter(None, [first, *others]), ""), whole):
            break
        notes += _layout_note(f'The row "{(first or "Total")[:40]}" at the end of {source} is left out.')
        filled.pop()
    return filled[-1] + 1 if filled else 0, notes


def _is_total(frame: pl.DataFrame, row: int, first: str, whole: bool) -> bool:
    """Headed Total, and holding no numbers or else the sum of some column."""
    if not _TOTAL.fullmatch(first):
        return False
    if not whole:  # The sums can't be checked, but the word must not be a level.
        return not any((series.cast(pl.String) == first).any() for series in frame.head(row).get_columns())
    columns = [as_numbers(series).values for series in frame.head(row + 1).get_columns()]
    sums = [
        np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        for values in columns
        if np.isfinite(values[-1]) and values[-1]
    ]
    return any(sums) or sum(cell is not None for cell in frame.row(row)) == 1
