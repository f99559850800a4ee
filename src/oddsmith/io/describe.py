"""How each column of a table was understood."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.identifiers import identifier_kind
from oddsmith.columns.levels import is_text, to_levels
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.sentinels import EndCodes, refuse_codes
from oddsmith.columns.times import as_times


def describe_table(table: FrameTable) -> pl.DataFrame:
    remarks: dict[str, list[str]] = {}
    for note in table.metadata.notes:
        for name in note.columns:
            remarks.setdefault(name, []).append(note.message)
    for series in table.frame.get_columns():
        try:
            _check_codes(table, series)
        except DataError as error:
            remarks.setdefault(series.name, []).append(str(error))
    rows = [_description(series, remarks.pop(series.name, [])) for series in table.frame.get_columns()]
    for name, unusable in table.metadata.unusable.items():
        remarks.setdefault(name, [unusable.message])
    rows += [(name, "left out", None, None, None, " ".join(messages)) for name, messages in remarks.items()]
    schema = {"column": str, "kind": str, "missing": int, "distinct": int, "values": str, "note": str}
    return pl.DataFrame(rows, schema, orient="row")


def _check_codes(table: FrameTable, series: pl.Series) -> None:
    """Raise the error that a fit would, if the column has codes that may stand for no answer."""
    time = series.dtype in (pl.Date, pl.Datetime)
    if not (time or series.dtype.is_numeric()):
        return
    values = (as_times(series) if time else as_numbers(series)).values
    values = values[np.isfinite(values)]
    if len(values):
        ends = EndCodes.of(values, None, float(values.min()), float(values.max()), time)
        refuse_codes(table.metadata, series.name, ends, time)


def _description(series: pl.Series, remarks: list[str]) -> tuple[Any, ...]:
    if isinstance(series.dtype, pl.Array):
        shape = " x ".join(map(str, series.dtype.shape))
        return series.name, "group", series.null_count(), None, f"{shape} numbers", " ".join(remarks) or None
    identifier = identifier_kind(series)
    if identifier is not None:
        remarks = [*remarks, "A formula's . leaves it out."]
    if is_text(series) or series.dtype == pl.Boolean:
        levels = to_levels(series)
        kind = "true or false" if series.dtype == pl.Boolean else "category"
        missing, distinct = int(np.count_nonzero(levels.codes < 0)), len(levels.names)
        values = listed([name[:30] for name in levels.names], most=5)
        spellings = [" and ".join(f'"{text}"' for text in group) for group in levels.merged[:3]]
        remarks = [*remarks, *(f"{group} are one level." for group in spellings)]
    else:
        present = series.drop_nans().drop_nulls()
        kind = "time" if series.dtype.is_temporal() else "number"
        missing, distinct = len(series) - len(present), present.n_unique()
        ends = [
            f"{end:.6g}" if isinstance(end, float) else str(end) for end in (present.min(), present.max())
        ]
        values = " to ".join(ends)
    return series.name, identifier or kind, missing, distinct, values, " ".join(remarks) or None
