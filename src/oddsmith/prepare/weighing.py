"""The steps of `prepare` that concern the design: what the weights mean, their scale, and the units."""

from collections.abc import Collection
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import MemoryDataset
from oddsmith.prepare.cases import zero_if_missing
from oddsmith.prepare.partitions import PartitionRows, Partitions
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.study import declared_design
from oddsmith.prepare.units import SampleUnits, UnitReader, design_weights, replicate_weights
from oddsmith.sampling.counts import ClassCounts, in_use
from oddsmith.sampling.declarations import Frequency, Sampling
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import check_levels_left_out
from oddsmith.sampling.layout import SampleLayout, UnitCounts
from oddsmith.sampling.weights import WeightSummary, are_sampling_weights

# A mean this near to 1 differs from it only by rounding.
_ROUNDING = 1e-11


def weights_count(spec: FitSpec) -> bool | None:
    """Whether the weights are declared to be frequencies. None if they aren't declared."""
    if isinstance(spec.weights, Frequency):
        return True
    return None if spec.survey is None else False


def weigh(partitions: Partitions, spec: FitSpec) -> Partitions:
    """Find what the weights mean, from the labelled rows, and give sampling weights a mean of 1 there."""
    plan = partitions.plan
    summary = _summary(partitions.counts.values())
    if weights_count(spec) is None:
        name = plan.sampling.weights or getattr(spec.weights, "name", None)
        if are_sampling_weights(summary, name if isinstance(name, str) and name else None):
            partitions = partitions.with_plan(plan.with_sampling_weights())
    if not partitions.plan.design.is_survey:
        return partitions
    return partitions.with_weights_scaled(1 / summary.mean)


def with_unit_mean(partitions: Partitions, training: Collection[ClassCounts]) -> Partitions | None:
    """With sampling weights rescaled to mean 1 over the `training` rows. None if nothing need change."""
    if not partitions.plan.design.is_survey:
        return None
    mean = _summary(training).mean
    return None if abs(mean - 1) < _ROUNDING else partitions.with_weights_scaled(1 / mean)


def _summary(counts: Collection[ClassCounts]) -> WeightSummary:
    return WeightSummary(
        rows=sum(int(count.rows.sum()) for count in counts),
        total=sum(float(count.weights.sum()) for count in counts),
        are_whole=all(count.are_frequencies for count in counts),
    )


def count_units(partitions: Partitions) -> Partitions:
    """With the layout of the strata and the clusters, unless the rows are independent."""
    plan = partitions.plan
    if plan.design.is_independent:
        return partitions
    reader = UnitReader.of(partitions.dataset.using(plan.role_columns), plan.design)
    counts = partitions.reduce_roles(partial(_count, reader), UnitCounts.merged)
    return partitions.with_sample(SampleUnits.of(reader, counts))


def _count(reader: UnitReader, rows: PartitionRows) -> UnitCounts:
    is_used = in_use(rows.codes, rows.weights) >= 0
    if rows.cases.grouped:
        is_used = is_used[::2] | is_used[1::2]
    return reader.count(rows.partition, is_used)


class TableSample(Struct, frozen=True):
    """A survey's design in a table that isn't fitted. Each array has a value for each row.

    Attributes:
        weights: As the table has them, but zero outside the domain and NaN if missing. None stands for ones.
        replicates: Shaped (rows, replicates).
    """

    design: StudyDesign
    layout: SampleLayout
    weights: Floats | None
    strata: Integers | None
    clusters: Integers | None
    replicates: Floats | None


def read_sample(table: Table, survey: Sampling) -> TableSample:
    """Read a declared design from a table in memory, with the checks that a fit would make."""
    spec = FitSpec(None, weights=survey)
    columns = {role: table.find(name, f"the {role}") for role, name in spec.roles.items()}
    design = declared_design(table, spec, columns)
    dataset = MemoryDataset.of(table, spec.arrays)
    check_levels_left_out(dataset, design.domain)
    partition = dataset.partition
    weights = design_weights(partition, columns.get("weights"), design)
    is_used = in_use(np.zeros(table.height, np.int8), zero_if_missing(weights)) >= 0
    reader = UnitReader.of(dataset, design)
    sample = SampleUnits.of(reader, reader.count(partition, is_used))
    layout = sample.layout
    return TableSample(
        design=replace(design, cluster_count=layout.cluster_count, stratum_count=layout.stratum_count),
        layout=layout,
        weights=weights,
        strata=sample.strata(partition),
        clusters=sample.clusters(partition),
        replicates=replicate_weights(partition, design, is_used) if design.has_replicates else None,
    )
