"""The tables that results come in."""

from collections.abc import Mapping

import polars as pl

from oddsmith.base.arrays import Numbers


def frame(columns: Mapping[str, Numbers | pl.Series]) -> pl.DataFrame:
    """A table in which whatever is undefined is null."""
    series = []
    for name, column in columns.items():
        if isinstance(column, pl.Series):
            series.append(column.alias(name))
        else:
            series.append(pl.Series(name, column, nan_to_null=True))
    return pl.DataFrame(series)
