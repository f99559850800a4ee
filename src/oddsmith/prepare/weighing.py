"""The steps of `prepare` that concern the design: what the weights mean, their scale, and the units."""

from collections.abc import Collection
from functools import partial

from oddsmith.prepare.partitions import PartitionRows, Partitions
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.units import SampleUnits, UnitReader
from oddsmith.sampling.counts import ClassCounts, in_use
from oddsmith.sampling.declarations import Frequency
from oddsmith.sampling.layout import UnitCounts
from oddsmith.sampling.weights import WeightSummary, are_sampling_weights

# A mean this near to 1 differs from it only by rounding.
_ROUNDING = 1e-13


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
