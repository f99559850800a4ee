"""A column's distinct values and their counts, in bounded memory, and a short column that stands for it.

The stand-in lets the code that judges a column in memory judge one that was never in one place.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.columns.cells import MIXED, as_text
from oddsmith.columns.levels import is_text
from oddsmith.columns.numbers import word_keys
from oddsmith.columns.spellings import ABSENT_WORDS
from oddsmith.columns.text_columns import CODE

MOST_VALUES = 20_000
STAND_IN_ROWS = 200_000
_ALWAYS_SHOWN = 200


@dataclass(frozen=True)
class Tally:
    """`values` has the columns value, count, sort and hash.

    Of each sort of value, those with the lowest hashes are kept, with their exact counts. So a few words
    among a billion numbers are all here. `run` is the first and last of a column that counts up by one.
    """

    values: pl.DataFrame
    rows: int
    nulls: int
    run: tuple[float, float] | None

    @classmethod
    def of(cls, series: pl.Series) -> "Tally":
        present = (series.drop_nans() if series.dtype.is_float() else series).drop_nulls().alias("value")
        if is_text(series):
            present = present.cast(pl.String)
        elif not series.dtype.is_numeric() and series.dtype != MIXED:
            present = present.head(1)
        counts = present.value_counts().with_columns(pl.col("count").cast(pl.Int64))
        values = counts.with_columns(sort=_sorts(as_text(counts["value"])), hash=counts["value"].hash())
        return cls(_lowest(values), len(series), series.null_count(), _run(series))

    def merged(self, later: "Tally") -> "Tally":
        both = pl.concat([self.values, later.values], how="vertical_relaxed")
        values = both.group_by("hash").agg(pl.first("value"), pl.sum("count"), pl.first("sort"))
        run = None
        if self.run and later.run and later.run[0] == self.run[1] + 1:
            run = self.run[0], later.run[1]
        return Tally(
            _lowest(values.select(both.columns)), self.rows + later.rows, self.nulls + later.nulls, run
        )

    def estimates(self) -> pl.DataFrame:
        """The values, each with the `rows` that it stands for and the `share` of its sort that was kept."""
        full = pl.len().over("sort") >= MOST_VALUES
        share = pl.when(full).then(pl.max("hash").over("sort") / 2.0**64).otherwise(1.0)
        return self.values.with_columns(share=share, rows=pl.col("count") / share).sort("sort", "hash")

    @property
    def is_complete(self) -> bool:
        return bool((self.estimates()["share"] == 1).all())

    def stand_in(self, name: str) -> pl.Series:
        """The column itself in another order, if it is short, and else its values in proportion."""
        if self.run is not None:
            return pl.Series(name, self.run[0] + np.arange(min(self.rows, 1000)))
        values = self.estimates()
        scale = min(STAND_IN_ROWS / max(values["rows"].sum(), 1), values["share"].to_numpy().min(initial=1))
        running = (pl.col("rows") * scale).cum_sum().over("sort").round().cast(pl.Int64)
        repeats = pl.col("end").diff().fill_null(pl.col("end")).over("sort")
        least = pl.int_range(pl.len()).over("sort") < _ALWAYS_SHOWN
        times = values.with_columns(end=running).select(pl.max_horizontal(repeats, least)).to_series()
        places = np.random.default_rng(0).permutation(np.arange(len(times)).repeat(times.to_numpy()))
        return values["value"].gather(places).alias(name).extend_constant(None, min(self.nulls, 1))


def _run(series: pl.Series) -> tuple[float, float] | None:
    if series.dtype == pl.String and str(series[0]).isdecimal() and not series.str.contains(CODE).any():
        series = series.cast(pl.Int64, strict=False)
    if not series.dtype.is_numeric() or series.has_nulls() or series[0] != series[0]:
        return None
    return (series[0], series[-1]) if (series.diff() == 1).all() else None


def _sorts(values: pl.Series) -> pl.Series:
    """Kinds of value, of which even one changes how a column is read."""
    value = pl.lit(values)
    if values.dtype == pl.String:
        sorts = (
            pl.when(pl.lit(word_keys(values)).is_in(list(ABSENT_WORDS)))
            .then(0)
            .when(value.str.contains(CODE))
            .then(1)
            .when(value.cast(pl.Float64, strict=False).is_not_null())
            .then(2)
            .otherwise(3 + value.str.contains("[0-9]"))
        )
        return pl.select(sorts.cast(pl.Int8)).to_series()
    if values.dtype.is_numeric():
        return (values > 1).cast(pl.Int8) + (values % 1 != 0).cast(pl.Int8) * 2
    return pl.zeros(len(values), pl.Int8, eager=True)


def _lowest(values: pl.DataFrame) -> pl.DataFrame:
    if values.height <= MOST_VALUES:
        return values
    return pl.concat([each.bottom_k(MOST_VALUES, by="hash") for each in values.partition_by("sort")])
