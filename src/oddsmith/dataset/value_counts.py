"""A column's distinct values and their counts in bounded memory, by a bottom-k sketch of their hashes.

From the counts comes a short column that stands in for the whole. That lets the code which judges a column
in memory judge one that was never in one place.
"""

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.columns.cells import MIXED, as_text
from oddsmith.columns.infer.text import CODE_PATTERN
from oddsmith.columns.levels import is_text
from oddsmith.columns.numbers import word_keys
from oddsmith.columns.spellings import ABSENT_WORDS

MOST_VALUES = 20_000
STAND_IN_ROWS = 200_000
_ALWAYS_SHOWN = 200


class RowCounter(Struct, frozen=True):
    """The ends of a column that counts up by one, as row numbers do."""

    first: float
    last: float


class ValueCounts(Struct, frozen=True):
    """`values` has the columns value, count, kind and hash.

    Of each kind of value, those with the lowest hashes are kept, with their exact counts. So a few words
    among a billion numbers are all here.
    """

    values: pl.DataFrame
    rows: int
    nulls: int
    counter: RowCounter | None

    @classmethod
    def of(cls, series: pl.Series) -> "ValueCounts":
        """The counts of one partition's column."""
        present = series.drop_nulls().alias("value")
        if series.dtype.is_float():
            present = present.drop_nans()
        elif is_text(series):
            present = present.cast(pl.String)
        elif not series.dtype.is_numeric() and series.dtype != MIXED:
            present = present.head(1)
        counts = present.value_counts().with_columns(pl.col("count").cast(pl.Int64))
        values = counts.with_columns(kind=_kinds(as_text(counts["value"])), hash=counts["value"].hash())
        return cls(_lowest_hashes(values), len(series), series.null_count(), _counter(series))

    def merged(self, later: "ValueCounts") -> "ValueCounts":
        """The counts of both partitions."""
        both = pl.concat([self.values, later.values], how="vertical_relaxed")
        values = both.group_by("hash").agg(pl.first("value"), pl.sum("count"), pl.first("kind"))
        counter = None
        if self.counter and later.counter and later.counter.first == self.counter.last + 1:
            counter = RowCounter(self.counter.first, later.counter.last)
        kept = _lowest_hashes(values.select(both.columns))
        return ValueCounts(kept, self.rows + later.rows, self.nulls + later.nulls, counter)

    def estimates(self) -> pl.DataFrame:
        """The values, each with the `rows` that it stands for and the `share` of its kind that was kept."""
        is_full = pl.len().over("kind") >= MOST_VALUES
        share = pl.when(is_full).then(pl.max("hash").over("kind") / 2.0**64).otherwise(1.0)
        return self.values.with_columns(share=share, rows=pl.col("count") / share).sort("kind", "hash")

    @property
    def is_complete(self) -> bool:
        """Whether every distinct value was kept."""
        return bool((self.estimates()["share"] == 1).all())

    def stand_in(self, name: str) -> pl.Series:
        """The column itself in another order, if it is short, and else its values in proportion."""
        if self.counter is not None:
            return pl.Series(name, self.counter.first + np.arange(min(self.rows, 1000)))
        values = self.estimates()
        scale = min(STAND_IN_ROWS / max(values["rows"].sum(), 1), values["share"].to_numpy().min(initial=1))
        # Rounding the running total, and not each count, keeps each kind's share right.
        running = (pl.col("rows") * scale).cum_sum().over("kind").round().cast(pl.Int64)
        in_proportion = pl.col("end").diff().fill_null(pl.col("end")).over("kind")
        at_least = pl.int_range(pl.len()).over("kind") < _ALWAYS_SHOWN
        repeats = values.with_columns(end=running).select(pl.max_horizontal(in_proportion, at_least))
        places = np.arange(values.height).repeat(repeats.to_series().to_numpy())
        shuffled = values["value"].gather(np.random.default_rng(0).permutation(places))
        return shuffled.alias(name).extend_constant(None, min(self.nulls, 1))


def _counter(series: pl.Series) -> RowCounter | None:
    starts_with_number = series.dtype == pl.String and str(series[0]).isdecimal()
    if starts_with_number and not series.str.contains(CODE_PATTERN).any():
        series = series.cast(pl.Int64, strict=False)
    if not series.dtype.is_numeric() or series.has_nulls() or series[0] != series[0]:
        return None
    return RowCounter(series[0], series[-1]) if (series.diff() == 1).all() else None


def _kinds(values: pl.Series) -> pl.Series:
    """Numbers the kinds of value of which even one changes how a column is read.

    Text is a word for missing, a code, a number, a word, or a word with digits. Numbers are told apart by
    being above 1, and by having a fraction.
    """
    value = pl.lit(values)
    if values.dtype == pl.String:
        kinds = (
            pl.when(pl.lit(word_keys(values)).is_in(list(ABSENT_WORDS)))
            .then(0)
            .when(value.str.contains(CODE_PATTERN))
            .then(1)
            .when(value.cast(pl.Float64, strict=False).is_not_null())
            .then(2)
            .otherwise(3 + value.str.contains("[0-9]"))
        )
        return pl.select(kinds.cast(pl.Int8)).to_series()
    if values.dtype.is_numeric():
        return (values > 1).cast(pl.Int8) + (values % 1 != 0).cast(pl.Int8) * 2
    return pl.zeros(len(values), pl.Int8, eager=True)


def _lowest_hashes(values: pl.DataFrame) -> pl.DataFrame:
    if values.height <= MOST_VALUES:
        return values
    return pl.concat([each.bottom_k(MOST_VALUES, by="hash") for each in values.partition_by("kind")])
