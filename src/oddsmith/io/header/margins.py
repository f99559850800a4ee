"""The rows and columns of a sheet or text file that aren't data: empty ones, totals and remarks."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError
from oddsmith.columns.numbers import as_numbers
from oddsmith.io.header.find import Header
from oddsmith.io.header.rows import Cells
from oddsmith.io.notes import FooterLeftOut, HeaderRepeatsLeftOut
from oddsmith.notes.note import Note

REMARK = re.compile(r"(source|notes?|exported|generated|printed)\b.*\s", re.IGNORECASE)
_FOOTER = re.compile(rf"#|\*|```|\(?\d+ rows?\b|end of|{REMARK.pattern}", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_CELLS_COMPARED = 4
_MOST_FOOTER_ROWS = 12


class DataRows(Struct, frozen=True):
    """Which rows to `keep` as data, and the notes on those that are left out."""

    keep: Flags
    notes: tuple[Note, ...]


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
    header: Header,
    source: str,
    *,
    keep_gaps: bool,
    first: bool = True,
    last: bool = True,
) -> DataRows:
    """Which rows are data: not empty ones, repeats of the header, or totals and remarks at the end.

    With `keep_gaps`, empty rows among the data stay. A partition says whether it is the `first` and `last`.
    """
    empty = empty_rows(frame)
    # In a single column, an empty line is a missing value.
    keep = np.ones_like(empty) if keep_gaps or frame.width == 1 else ~empty
    notes: list[Note] = []
    if last:
        filled = _last_filled_rows(empty)
        # A table keeps at least one row, which a later partition needn't hold.
        fewest = 1 if first else 0
        while len(filled) > fewest and frame.width > 1 and _is_footer(frame, filled[-1], empty, first):
            first_cell = _cells(frame, filled.pop())[0] or "Total"
            notes.append(FooterLeftOut(source=source, first_cell=first_cell[:40]))
        end = filled[-1] + 1 if filled else 0
        keep[end:] = False
    if frame.width > 1 and all(dtype == pl.String for dtype in frame.dtypes):
        repeats = _header_repeats(frame, header, empty)
        if repeats.any():
            notes.append(HeaderRepeatsLeftOut(source=source, rows=int(repeats.sum())))
        keep &= ~repeats
    return DataRows(keep, tuple(notes))


def _last_filled_rows(empty: Flags) -> list[int]:
    rows = np.flatnonzero(~empty) if empty.any() else range(len(empty))
    return [int(row) for row in rows[-_MOST_FOOTER_ROWS:]]


def _header_repeats(frame: pl.DataFrame, header: Header, empty: Flags) -> Flags:
    """The rows that repeat the names, or any row of a header that takes several."""
    repeats = _copies_of(header.names, frame) & ~empty
    if len(header.rows) > 1:
        starts = np.flatnonzero(_copies_of(header.rows[0], frame) & ~empty)
        repeats[starts] = True
        for below, row in enumerate(header.rows[1:], start=1):
            repeats[np.intersect1d(starts + below, np.flatnonzero(_copies_of(row, frame)))] = True
    return repeats


def _copies_of(row: Cells, frame: pl.DataFrame) -> Flags:
    """The rows that start with the same cells."""
    cells = row[: min(_CELLS_COMPARED, frame.width)]
    alike = (pl.nth(place).fill_null("") == cell for place, cell in enumerate(cells))
    return frame.select(pl.all_horizontal(alike)).to_series().to_numpy()


def _cells(frame: pl.DataFrame, row: int) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in frame.row(row)]


def _is_footer(frame: pl.DataFrame, row: int, empty: Flags, whole: bool) -> bool:
    """Whether a last row is a remark or a total. `whole` says that the frame has all the rows above it."""
    first, *others = _cells(frame, row)
    is_phrase_apart = empty[row - 1] and " " in first
    if not any(others) and (_FOOTER.match(first) or is_phrase_apart):
        return True
    return _is_total(frame, row, next(filter(None, [first, *others]), ""), whole)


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
