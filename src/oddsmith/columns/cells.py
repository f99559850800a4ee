"""A column whose cells are partly numbers or dates and partly text, as in a sheet or a list of rows.

Each cell keeps its own type, so that only the text is ever parsed. The column is a Struct with one field set
in each row, which survives slicing, stacking and scratch files like any other column.
"""

import polars as pl

NUMBER = "number cell"
TIME = "time cell"
TEXT = "text cell"
MIXED = pl.Struct({NUMBER: pl.Float64, TIME: pl.Datetime("us"), TEXT: pl.String})


def mixed(
    name: str,
    *,
    numbers: pl.Series | None = None,
    times: pl.Series | None = None,
    texts: pl.Series | None = None,
) -> pl.Series:
    """Join parts of one length, each null where the cell is of another type. The first that is set counts."""
    parts = {NUMBER: numbers, TIME: times, TEXT: texts}
    frame = pl.DataFrame({field: part for field, part in parts.items() if part is not None})
    frame = frame.with_columns(pl.lit(None).alias(field) for field, part in parts.items() if part is None)
    number = pl.col(NUMBER).cast(pl.Float64).fill_nan(None)
    time = pl.when(number.is_null()).then(pl.col(TIME).cast(pl.Datetime("us")))
    text = pl.when(number.is_null() & time.is_null()).then(pl.col(TEXT).cast(pl.String))
    is_filled = number.is_not_null() | time.is_not_null() | text.is_not_null()
    return frame.select(pl.when(is_filled).then(pl.struct(number, time, text)).alias(name)).to_series()


def as_mixed(series: pl.Series) -> pl.Series:
    """Any plain column in the mixed type, so that it can be stacked with blocks that have other types."""
    if series.dtype == MIXED:
        return series
    if series.dtype.is_numeric():
        return mixed(series.name, numbers=series)
    if series.dtype in (pl.Date, pl.Datetime):
        return mixed(series.name, times=series)
    return mixed(series.name, texts=series)


def as_text(series: pl.Series) -> pl.Series:
    """A mixed column as it would be shown, for levels, messages and output. Others stay as they are."""
    if not isinstance(series.dtype, pl.Struct) or series.dtype != MIXED:
        return series
    number = pl.col(NUMBER).cast(pl.String).str.strip_suffix(".0")
    time = pl.col(TIME).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return series.struct.unnest().select(pl.coalesce(number, time, TEXT).alias(series.name)).to_series()


def as_names(series: pl.Series) -> pl.Series:
    """Any column as text, with 12 for 12.0."""
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return as_text(series).cast(pl.String)


def with_text(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each mixed column as text."""
    shown = [as_text(series) for series in frame.get_columns() if series.dtype == MIXED]
    return frame.with_columns(shown) if shown else frame
