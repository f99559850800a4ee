"""The tables that results come in."""

from collections.abc import Mapping

import polars as pl

from oddsmith.base.arrays import Numbers


def frame(columns: Mapping[str, Numbers | pl.Series]) -> pl.DataFrame:
    """A table in which whatever is undefined is null."""
    first, *others = [
        column.alias(name) if isinstance(column, pl.Series) else pl.Series(name, column, nan_to_null=True)
        for name, column in columns.items()
    ]
    return first.to_frame().hstack(others, in_place=True)
