"""Describes how each column of a table was read."""

from collections import defaultdict

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import astuple

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.identifiers import identifier_kind
from oddsmith.columns.levels import is_text, to_levels
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.sentinels import EndCodes, refuse_codes
from oddsmith.columns.times import as_times

_SCHEMA = {"column": str, "kind": str, "missing": int, "distinct": int, "values": str, "note": str}


class _Description(Struct):
    """One row of the result."""

    column: str
    kind: str
    missing: int | None = None
    distinct: int | None = None
    values: str | None = None
    note: str | None = None

    def remark(self, *sentences: str) -> None:
        """Add sentences to the note."""
        self.note = " ".join(filter(None, [self.note, *sentences])) or None


def describe_table(table: FrameTable) -> pl.DataFrame:
    """One row for each column, and then one for each that was left out."""
    remarks: dict[str, list[str]] = defaultdict(list)
    for note in table.metadata.notes:
        for name in note.columns:
            remarks[name].append(note.message)
    rows = []
    for series in table.frame.get_columns():
        try:
            _check_codes(table, series)
        except DataError as error:
            remarks[series.name].append(str(error))
        rows.append(_describe_column(series, remarks.pop(series.name, [])))
    for name, unusable in table.metadata.unusable.items():
        remarks.setdefault(name, [unusable.message])
    rows += [_Description(name, "left out", note=" ".join(messages)) for name, messages in remarks.items()]
    return pl.DataFrame(list(map(astuple, rows)), _SCHEMA, orient="row")


def _check_codes(table: FrameTable, series: pl.Series) -> None:
    """Raise the error that a fit would, if the column has codes that may stand for no answer."""
    time = series.dtype in (pl.Date, pl.Datetime)
    if not (time or series.dtype.is_numeric()):
        return
    parsed = as_times(series) if time else as_numbers(series)
    values = parsed.values[np.isfinite(parsed.values)]
    if len(values):
        ends = EndCodes.of(values, None, float(values.min()), float(values.max()), time)
        refuse_codes(table.metadata, series.name, ends, time)


def _describe_column(series: pl.Series, remarks: list[str]) -> _Description:
    row = _Description(series.name, "group")
    row.remark(*remarks)
    if isinstance(series.dtype, pl.Array):
        row.missing = series.null_count()
        row.values = " x ".join(map(str, series.dtype.shape)) + " numbers"
        return row
    identifier = identifier_kind(series)
    if identifier is not None:
        row.remark("A formula's . leaves it out.")
    if is_text(series) or series.dtype == pl.Boolean:
        levels = to_levels(series)
        kind = "true or false" if series.dtype == pl.Boolean else "category"
        row.missing = int(np.count_nonzero(levels.codes < 0))
        row.distinct = len(levels.names)
        row.values = listed([name[:30] for name in levels.names], most=5)
        for spellings in levels.merged[:3]:
            row.remark(" and ".join(f'"{text}"' for text in spellings) + " are one level.")
    else:
        present = series.drop_nans().drop_nulls()
        kind = "time" if series.dtype.is_temporal() else "number"
        row.missing = len(series) - len(present)
        row.distinct = present.n_unique()
        row.values = f"{_shown(present.min())} to {_shown(present.max())}"
    row.kind = identifier or kind
    return row


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
