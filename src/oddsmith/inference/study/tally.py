"""A column's distinct values in each group of rows. Counts, moments and quantiles all follow from those."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, quantile_places
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.levels import value_name

# A share that misses a quantile's by less than this has reached it.
_ROUNDING = 1e-12


def collapsed(rows: pl.DataFrame, sums: Sequence[str]) -> pl.DataFrame:
    """The rows that are alike in every other column as one, with these columns added up."""
    return rows.group_by(pl.exclude(sums), maintain_order=True).sum()


def with_whole_counts(table: pl.DataFrame, *names: str) -> pl.DataFrame:
    """These columns as integers, unless shares of trials have left fractions in them."""
    counts = table.select(pl.col(names).round(6))
    if all((column % 1 == 0).all() and (column < 2**53).all() for column in counts):
        return table.with_columns(counts.cast(pl.Int64))
    return table


class Tallied(Struct, frozen=True, dict=True):
    """A column in one group of rows.

    Attributes:
        values: The distinct ones that are known, ascending. A factor's are the codes of its levels.
        counts: The rows that have each. A frequency counts as so many rows, and a survey's row as one.
        weights: Their total weight.
        missing: The count of the rows without a value.
    """

    values: Floats
    counts: Floats
    weights: Floats
    missing: float
    is_survey: bool

    @cached_property
    def n(self) -> float:
        """The count of the rows that have a value."""
        return float(self.counts.sum())

    @cached_property
    def shares(self) -> Floats:
        """Each value's share of the weight."""
        return self.weights / (self.weights.sum() or 1.0)

    @cached_property
    def mean(self) -> float:
        """The weighted mean."""
        return float(self.shares @ self.values) if self.n else np.nan

    @cached_property
    def variance(self) -> float:
        """With n - 1 for its divisor, as in R's `var` and the survey package's `svyvar`."""
        if self.n <= 1:
            return np.nan
        return self._moment(2) * self.n / (self.n - 1)

    @property
    def skewness(self) -> float:
        """The third standardised moment, or 0 if the values don't vary."""
        if len(self.values) < 2:
            return 0.0
        standardised = (self.values - self.mean) / np.sqrt(self._moment(2))
        return float(self.shares @ standardised**3)

    def _moment(self, power: int) -> float:
        return float(self.shares @ (self.values - self.mean) ** power)

    def quantile(self, share: float) -> float:
        """As R's default, with each frequency written out. A survey's is the first value to reach `share`."""
        if not self.n:
            return np.nan
        if self.is_survey:
            return float(self.values[quantile_places(self.shares, share - _ROUNDING)])
        rank, fraction = divmod(max(self.n - 1, 0) * share, 1)
        places = np.searchsorted(self.counts.cumsum(), [rank, rank + 1], side="right")
        below, above = self.values.take(places, mode="clip")
        return float(below + fraction * (above - below))

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """The count and the share of each of these ascending values, which include all of its own."""
        counts = np.zeros(len(values))
        shares = np.full(len(values), 0.0 if self.n else np.nan)
        places = np.searchsorted(values, self.values)
        counts[places] = self.counts
        shares[places] = self.shares
        return counts, shares


class Tally(Struct, frozen=True, dict=True):
    """A column in every group. The tallies of partitions merge into that of the table.

    Attributes:
        levels: A factor's names, by their codes. None for a number.
        cells: `group`, `value`, `count` and `weight`, for single rows or for several that are alike.
    """

    name: str
    levels: tuple[str, ...] | None
    cells: pl.DataFrame
    is_survey: bool

    @classmethod
    def of(
        cls,
        name: str,
        values: Floats | Integers,
        groups: Integers,
        weights: Floats | None,
        *,
        levels: tuple[str, ...] | None = None,
        is_survey: bool = False,
    ) -> Self:
        """From a value for each row. NaN is missing, and so is a code that none of the `levels` has."""
        values = np.asarray(values, dtype=float)
        if levels is not None:
            values = np.where((values >= 0) & (values < len(levels)), values, np.nan)
        ones = np.ones(len(values))
        weights = ones if weights is None else weights.astype(float)
        columns = {
            "group": groups,
            "value": values,
            "count": ones if is_survey else weights,
            "weight": weights,
        }
        rows = pl.DataFrame(columns, schema_overrides={"group": pl.Int32}, nan_to_null=True)
        # Measurements seldom repeat, so gathering those would cost more than it saves.
        return cls(name, levels, rows if levels is None else collapsed(rows, ["count", "weight"]), is_survey)

    def merged(self, later: Self) -> Self:
        """The tally of both partitions."""
        return replace(self, cells=collapsed(pl.concat([self.cells, later.cells]), ["count", "weight"]))

    def in_bins(self, edges: Sequence[float], names: tuple[str, ...]) -> Self:
        """A number as the levels that these edges cut it into. A bin holds its lower edge."""
        places = pl.Series(edges, dtype=pl.Float64).search_sorted(self.cells["value"], side="right")
        cells = self.cells.with_columns(value=pl.when(pl.col("value").is_not_null()).then(places.cast(float)))
        return replace(self, levels=names, cells=collapsed(cells, ["count", "weight"]))

    @cached_property
    def overall(self) -> Tallied:
        """The column in all the rows."""
        return self._tallied(self.cells)

    def in_group(self, group: int) -> Tallied:
        """The column in the rows of one group."""
        return self._tallied(self.cells.filter(pl.col("group") == group))

    def _tallied(self, cells: pl.DataFrame) -> Tallied:
        known = cells.drop_nulls("value")
        missing = cells.filter(pl.col("value").is_null())["count"].sum()
        values, places = np.unique(known["value"].to_numpy(), return_inverse=True)
        counts = np.bincount(places, known["count"].to_numpy()).astype(float)
        weights = np.bincount(places, known["weight"].to_numpy()).astype(float)
        return Tallied(values, counts, weights, float(missing), self.is_survey)

    @property
    def categories(self) -> list[str] | None:
        """A name for each value that occurs, if it is a factor or a number with at most two values."""
        values = self.overall.values
        if self.levels is not None:
            return [self.levels[int(code)] for code in values]
        return list(map(value_name, values.tolist())) if len(values) <= 2 else None
