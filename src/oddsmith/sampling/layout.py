"""`SampleLayout`: the strata and the clusters of the whole sample, numbered alike in every partition.

Every row of the table counts here, even if it is outside the domain, incomplete or held out. It was sampled
all the same, and a unit that adds nothing to an estimate still adds to that estimate's variance.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import amount, counted
from oddsmith.columns.levels import distinct_values, recode, to_levels

# Pairs of stratum and cluster are found by counting, not sorting, if there can't be more than this.
_FEW_PAIRS = 2**22


class SampleLayout(Struct, frozen=True, eq=False):
    """The sampling units: clusters or, if there are none, rows. Without strata there is one stratum.

    Attributes:
        stratum_names: By code.
        unit_counts: The units that were sampled in each stratum.
        cluster_strata: Each cluster's stratum, if there are clusters.
        fractions: The share of each stratum's units that was sampled, if the population is given.
    """

    stratum_names: tuple[str, ...]
    unit_counts: Integers
    cluster_strata: Integers | None = None
    fractions: Floats | None = None

    @property
    def cluster_count(self) -> int:
        """The number of clusters, which is 0 if each row is its own unit."""
        return 0 if self.cluster_strata is None else len(self.cluster_strata)

    @property
    def stratum_count(self) -> int:
        """The number of strata."""
        return len(self.unit_counts)


class LevelCodes(Struct, frozen=True, eq=False):
    """The levels of a whole column, with the code of each value as it is spelt."""

    names: tuple[str, ...]
    code_of: Mapping[Any, int]

    @classmethod
    def of(cls, distinct: pl.Series) -> "LevelCodes":
        """From the column's distinct values."""
        levels = to_levels(distinct)
        return cls(levels.names, dict(zip(distinct.to_list(), levels.codes.tolist(), strict=True)))

    def codes(self, series: pl.Series) -> Integers:
        """The code of each of one partition's rows, or -1."""
        codes, values = distinct_values(series)
        if any(value not in self.code_of for value in values):
            raise DataError(
                f"{series.name} has values that weren't there at first. Fit on rows that stay put."
            )
        return recode(codes, [self.code_of[value] for value in values])


class RowUnits(Struct, frozen=True, eq=False, dict=True):
    """One partition's strata and clusters, as codes into the levels of their columns. Missing is -1."""

    strata: Integers
    stratum_names: tuple[str, ...]
    clusters: Integers | None
    cluster_count: int

    @property
    def stratum_count(self) -> int:
        """The number of strata in the whole table."""
        return len(self.stratum_names)

    @cached_property
    def pairs(self) -> Integers:
        """A number for each row's stratum and cluster together, or -1 if either is missing."""
        assert self.clusters is not None
        if not self.strata.any():
            return self.clusters
        pairs = np.multiply(self.strata, self.cluster_count, dtype=np.int64)
        pairs += self.clusters
        pairs[(self.strata < 0) | (self.clusters < 0)] = -1
        return pairs

    def lone_rows(self) -> Integers:
        """The rows that have a stratum but no cluster."""
        assert self.clusters is not None
        return np.flatnonzero((self.clusters < 0) & (self.strata >= 0))

    @property
    def has_few_pairs(self) -> bool:
        """Whether an array can hold something for every pair that there could be."""
        return self.stratum_count * self.cluster_count <= _FEW_PAIRS


class UnitCounts(Struct, frozen=True, eq=False):
    """What some partitions hold of the sample.

    Attributes:
        stratum_names: Those of the whole table.
        cluster_levels: How many names its clusters have.
        rows: Those of each stratum, if they are its units.
        pairs: The distinct `RowUnits.pairs`, ascending, if there are clusters.
        lone_strata: By partition, the stratum of each row that is a cluster by itself.
        populations: Shaped (2, strata): the least and the greatest that each stratum's rows give.
    """

    stratum_names: tuple[str, ...]
    cluster_levels: int
    rows: Integers
    pairs: Integers | None
    lone_strata: dict[int, Integers]
    populations: Floats | None

    @classmethod
    def of(
        cls, partition: int, units: RowUnits, populations: Floats | None, keeps_lone: bool
    ) -> "UnitCounts":
        """Count one partition. With `keeps_lone`, a row without a cluster is one by itself."""
        ranges = None if populations is None else _ranges(populations, units)
        if units.clusters is None:
            rows = np.bincount(units.strata + 1, minlength=units.stratum_count + 1)[1:]
            return cls(units.stratum_names, 0, rows, None, {}, ranges)
        pairs = units.pairs
        if units.has_few_pairs:
            distinct = np.flatnonzero(np.bincount(pairs + 1)[1:])
        else:
            distinct = np.unique(pairs[pairs >= 0])
        lone_strata = {partition: units.strata[units.lone_rows()]} if keeps_lone else {}
        rows = np.zeros(units.stratum_count, dtype=np.intp)
        return cls(units.stratum_names, units.cluster_count, rows, distinct, lone_strata, ranges)

    def merged(self, later: "UnitCounts") -> "UnitCounts":
        """The counts of these partitions and some later ones."""
        pairs = None
        if self.pairs is not None and later.pairs is not None:
            pairs = np.union1d(self.pairs, later.pairs)
        populations = None
        if self.populations is not None and later.populations is not None:
            least = np.fmin(self.populations[0], later.populations[0])
            populations = np.array([least, np.fmax(self.populations[1], later.populations[1])])
        return replace(
            self,
            rows=self.rows + later.rows,
            pairs=pairs,
            lone_strata=self.lone_strata | later.lone_strata,
            populations=populations,
        )

    def layout(self) -> SampleLayout:
        """The layout, once every partition is counted."""
        unit_counts = self.rows
        cluster_strata = None
        if self.pairs is not None:
            named = self.pairs // max(self.cluster_levels, 1)
            cluster_strata = np.concatenate([named, *self.lone_strata.values()])
            unit_counts = np.bincount(cluster_strata, minlength=len(self.rows))
        fractions = None
        if self.populations is not None:
            fractions = _fractions(self.populations, unit_counts, self.stratum_names)
        return SampleLayout(self.stratum_names, unit_counts, cluster_strata, fractions)

    def clusters(self, partition: int, units: RowUnits) -> Integers:
        """Each row's place among the layout's clusters, or -1."""
        assert self.pairs is not None
        pairs = units.pairs
        if units.has_few_pairs:
            places = np.full(units.stratum_count * units.cluster_count + 1, -1, dtype=np.int32)
            places[self.pairs] = np.arange(len(self.pairs))
            clusters: Integers = places[pairs]
        else:
            clusters = np.where(pairs < 0, -1, self.pairs.searchsorted(pairs))
        if own := len(self.lone_strata.get(partition, ())):
            before = sum(len(strata) for number, strata in self.lone_strata.items() if number < partition)
            clusters[units.lone_rows()] = len(self.pairs) + before + np.arange(own)
        return clusters


def _ranges(populations: Floats, units: RowUnits) -> Floats:
    """The least and the greatest value in each stratum, or NaN. The last place takes rows without one."""
    ranges = np.full((2, units.stratum_count + 1), np.nan)
    np.fmin.at(ranges[0], units.strata, populations)
    np.fmax.at(ranges[1], units.strata, populations)
    return ranges[:, :-1]


def _fractions(populations: Floats, unit_counts: Integers, names: Sequence[str]) -> Floats:
    """The share of each stratum that was sampled. If no population is above 1, they are those shares."""
    least, greatest = populations
    are_shares = bool((greatest <= 1).all())
    for name, low, high, count in zip(names, least, greatest, unit_counts, strict=True):
        where = f" of stratum {name}" if len(names) > 1 else ""
        if np.isnan(low):
            raise DataError(f"The population{where} is missing. Fill it in.")
        if high - low > 1e-9 * abs(high):
            raise DataError(
                f"The population{where} runs from {low:g} to {high:g}. It is the number of units that the "
                "stratum's sample was drawn from, so give one value for each stratum."
            )
        if low < (0 if are_shares else count):
            raise DataError(
                f"The population{where} is {amount(low)}, but its sample has {counted(count, 'unit')}. Give "
                "the number of clusters, or else of rows, that it was drawn from, or the share drawn."
            )
    fractions: Floats = greatest if are_shares else unit_counts / greatest
    return fractions
