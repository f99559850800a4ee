"""The rows and columns of a sheet or text file that aren't data: empty ones, totals and remarks."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.numbers import as_numbers
from oddsmith.io.header.find import layout_notes
from oddsmith.io.header.rows import Cells
from oddsmith.notes.note import Note

REMARK = re.compile(r"(source|notes?|exported|generated|printed)\b.*\s", re.IGNORECASE)
_FOOTER = re.compile(rf"#|\*|```|\(?\d+ rows?\b|end of|{REMARK.pattern}", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_CELLS_COMPARED = 4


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
    header_rows: Sequence[Cells] = (),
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
        repeats = _copies_of(names, frame) & ~empty
        if len(header_rows) > 1:
            starts = np.flatnonzero(_copies_of(header_rows[0], frame) & ~empty)
            repeats[starts] = True
            for below, row in enumerate(header_rows[1:], start=1):
                repeats[np.intersect1d(starts + below, np.flatnonzero(_copies_of(row, frame)))] = True
        if repeats.any():
            notes += layout_notes(f"{counted(repeats.sum(), 'repeat')} of the header in {source} left out.")
        keep &= ~repeats
    return keep, notes


def _copies_of(row: Cells, frame: pl.DataFrame) -> Flags:
    """The rows that start with the same cells."""
    cells = row[: min(_CELLS_COMPARED, frame.width)]
    alike = (pl.nth(place).fill_null("") == cell for place, cell in enumerate(cells))
    return frame.select(pl.all_horizontal(alike)).to_series().to_numpy()


def _data_end(frame: pl.DataFrame, empty: Flags, source: str, whole: bool) -> tuple[int, tuple[Note, ...]]:
    filled = np.flatnonzero(~empty)[-12:].tolist() if empty.any() else list(range(frame.height)[-12:])
    notes: tuple[Note, ...] = ()
    while len(filled) > whole and frame.width > 1:
        last = filled[-1]
        first, *others = ["" if cell is None else str(cell).strip() for cell in frame.row(last)]
        is_remark = not any(others) and (_FOOTER.match(first) or (empty[last - 1] and " " in first))
        if not is_remark and not _is_total(frame, last, next(filter(None, [first, *others]), ""), whole):
            break
        notes += layout_notes(f'The row "{(first or "Total")[:40]}" at the end of {source} is left out.')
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
