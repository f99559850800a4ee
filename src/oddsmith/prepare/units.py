"""Reads each row's place in the design: its weights, its stratum and its cluster."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, option
from oddsmith.columns.convert.series import stacked, to_series
from oddsmith.columns.levels import to_levels
from oddsmith.columns.numbers import as_numbers
from oddsmith.dataset.dataset import Dataset, LoadedPartition, merge_by_name
from oddsmith.prepare.cases import check_length, read_replicates, read_weights
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import flagged_rows, rows_in_domain
from oddsmith.sampling.layout import LevelCodes, RowUnits, SampleLayout, UnitCounts

_ROUNDING = 1e-11


def design_weights(partition: LoadedPartition, column: str | None, design: StudyDesign) -> Floats | None:
    """Each row's weight, from this column or else an array: rescaled, and zero outside the domain."""
    weights = read_weights(partition.table, column or partition.arrays.get("weights"))
    if weights is not None and design.weight_scale != 1:
        weights *= design.weight_scale
        # Equal weights are to be no weights at all, whatever rounding made of their mean.
        weights[np.abs(weights - 1) < _ROUNDING] = 1
    if design.domain is not None:
        is_inside = rows_in_domain(partition.table, design.domain)
    elif design.has_domain:
        is_inside = flagged_rows(_series(design, partition, "domain"))
    else:
        return weights
    return np.where(is_inside, 1.0 if weights is None else weights, 0.0)


def replicate_weights(partition: LoadedPartition, design: StudyDesign, is_used: Flags) -> Floats:
    """Shaped (rows, replicates): on the scale of `design_weights`, and zero in rows that aren't used."""
    replicates = read_replicates(partition.table, design.replicates or partition.arrays["replicates"])
    replicates[~is_used] = 0
    if not np.isfinite(replicates).all():
        row, place = np.argwhere(~np.isfinite(replicates))[0]
        name = design.replicates[place] if design.replicates else f"Replicate {place + 1}"
        raise DataError(
            f"{name} has no number in row {row:,} (counting from 0), which has a weight. Fill it in: a row "
            "that a replicate leaves out has 0."
        )
    replicates *= design.weight_scale
    return replicates


class UnitReader(Struct, frozen=True, eq=False):
    """Reads a partition's strata and clusters. `levels` are, by role, those of a table not in memory."""

    design: StudyDesign
    levels: Mapping[str, LevelCodes]

    @classmethod
    def of(cls, dataset: Dataset, design: StudyDesign) -> "UnitReader":
        """Rows that aren't in memory take a pass, to list the names of their strata and clusters."""
        roles = ["strata"] * design.has_strata + ["cluster"] * design.has_clusters
        if dataset.in_memory or not roles:
            return cls(design, {})
        distinct = dataset.reduce(partial(_distinct, design, roles), partial(merge_by_name, united))
        return cls(design, {role: LevelCodes.of(values) for role, values in distinct.items()})

    def units(self, partition: LoadedPartition) -> RowUnits:
        """The codes of each row of the partition's table."""
        return partition.cached("row units", lambda: self._read(partition))

    def count(self, partition: LoadedPartition, is_used: Flags) -> UnitCounts:
        """Count a partition's units. The rows that are used must each have their place in the design."""
        design = self.design
        units = self.units(partition)
        _refuse_missing(design.strata, "stratum", is_used & (units.strata < 0))
        if units.clusters is not None and not design.cluster_is_default:
            _refuse_missing(design.cluster, "cluster", is_used & (units.clusters < 0))
        return UnitCounts.of(partition.number, units, self._populations(partition), design.cluster_is_default)

    def _read(self, partition: LoadedPartition) -> RowUnits:
        strata: Integers = np.zeros(partition.table.height, dtype=np.int32)
        stratum_names: tuple[str, ...] = ("",)
        if self.design.has_strata:
            strata, stratum_names = self._levels(partition, "strata")
        if not self.design.has_clusters:
            return RowUnits(strata, stratum_names, None, 0)
        clusters, cluster_names = self._levels(partition, "cluster")
        return RowUnits(strata, stratum_names, clusters, len(cluster_names))

    def _levels(self, partition: LoadedPartition, role: str) -> tuple[Integers, tuple[str, ...]]:
        series = _series(self.design, partition, role)
        if role in self.levels:
            return self.levels[role].codes(series), self.levels[role].names
        levels = to_levels(series)
        return levels.codes, levels.names

    def _populations(self, partition: LoadedPartition) -> Floats | None:
        design = self.design
        if design.population_size is not None:
            return np.full(partition.table.height, design.population_size)
        if design.population is not None:
            return partition.table.numbers(design.population).values
        return as_numbers(_series(design, partition, "population")).values if design.has_population else None


class SampleUnits(Struct, frozen=True, eq=False):
    """The sample's `layout`, and what gives each partition's rows their place in it."""

    reader: UnitReader
    counts: UnitCounts
    layout: SampleLayout

    @classmethod
    def of(cls, reader: UnitReader, counts: UnitCounts) -> "SampleUnits":
        """From the counts of the whole table."""
        layout = counts.layout()
        design = reader.design
        if design.has_clusters and layout.cluster_count < 2:
            raise DataError(
                f"{design.cluster or 'The array of clusters'} has one value, and errors come from how "
                f"clusters differ. Name a column with more, or give {option('cluster', False)}."
            )
        return cls(reader, counts, layout)

    def clusters(self, partition: LoadedPartition) -> Integers | None:
        """Each row's cluster, if there are clusters."""
        if not self.reader.design.has_clusters:
            return None
        units = self.reader.units(partition)
        return partition.cached("clusters", lambda: self.counts.clusters(partition.number, units))

    def strata(self, partition: LoadedPartition) -> Integers | None:
        """Each row's stratum, if there are strata."""
        return self.reader.units(partition).strata if self.reader.design.has_strata else None


def _series(design: StudyDesign, partition: LoadedPartition, role: str) -> pl.Series:
    """The column or the array that has this role."""
    if role not in design.arrays:
        return partition.table.series(getattr(design, role))
    series = to_series(partition.arrays[role], role)
    check_length(partition.table, len(series), role)
    return series


def _distinct(design: StudyDesign, roles: list[str], partition: LoadedPartition) -> dict[str, pl.Series]:
    return {role: _series(design, partition, role).unique() for role in roles}


def united(left: pl.Series, right: pl.Series) -> pl.Series:
    """The distinct values of both."""
    return stacked([left, right]).unique()


def _refuse_missing(column: str | None, noun: str, is_missing: Flags) -> None:
    if count := int(np.count_nonzero(is_missing)):
        named = "" if column is None else f", {column},"
        raise DataError(
            f"The {noun}{named} is missing in {counted(count, 'row')}, such as row {is_missing.argmax():,} "
            "(counting from 0). Fill it in, or remove those rows."
        )
