"""Independent groups of rows, for intervals and resamples when single rows are not independent."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers, running
from oddsmith.decision.sample import Sample
from oddsmith.decision.survey.rows import StratifiedUnits

MOST_GROUPS = 1_000


def merged_groups(codes: Integers, seed: int) -> Integers:
    """Codes from 0 with no gaps. Very many are merged at random, which leaves the groups independent."""
    present = np.bincount(codes) > 0
    dense: Integers = (np.cumsum(present) - 1)[codes]
    count = np.count_nonzero(present)
    if count <= MOST_GROUPS:
        return dense
    groups: Integers = np.random.default_rng([seed, 2]).permutation(int(count)) % MOST_GROUPS
    return groups[dense]


def subject_groups(sample: Sample) -> Integers | None:
    """A group for each kept row, keeping every subject whole."""
    if sample.subjects is None:
        return None
    return merged_groups(sample.subjects[sample.kept], sample.seed)


def independent_groups(sample: Sample) -> Integers | None:
    """The subjects' groups, or else periods of time. None if the rows themselves are independent."""
    if sample.subjects is None and sample.times is not None:
        return time_groups(sample.times[sample.kept], sample.kept_weights)
    return subject_groups(sample)


def time_groups(times: Numbers, weights: Numbers) -> Integers:
    """Periods about as long as the cube root of the rows. Rows of one moment stay together."""
    _, moments = np.unique(times, return_inverse=True)
    rows_before = running(np.bincount(moments, weights))
    rows = rows_before[-1]
    count = min(round(rows ** (2 / 3)), MOST_GROUPS)
    periods = (rows_before[:-1] * count / rows).astype(np.intp)
    return merged_groups(periods[moments], 0)


class StratifiedGroups(Struct, frozen=True):
    """Groups of a survey's units, numbered stratum by stratum. Some may have no rows.

    Attributes:
        of_rows: each kept row's group.
        sizes: the groups in each stratum, at least two.
        spreads: what each stratum's resampled changes are multiplied by, as for the finite correction.
    """

    of_rows: Integers
    sizes: Integers
    spreads: Floats


def stratified_groups(units: StratifiedUnits, seed: int) -> StratifiedGroups:
    """A group for each unit, or if they are very many for several of one stratum.

    Very many strata are treated as one, which can only widen an interval.
    """
    generator = np.random.default_rng([seed, 2])
    present = np.flatnonzero(units.strata.present)
    counts = units.strata.sizes[present]
    spreads = np.sqrt(units.strata.of_units[present] * np.maximum(counts - 1, 1) / counts)
    strata = present.searchsorted(units.unit_strata)
    # A lonely unit is paired with an empty one, so that it varies about zero.
    counts = np.maximum(counts, 2)
    if len(present) > MOST_GROUPS:
        counts = counts.sum(keepdims=True)
        spreads = spreads.max(keepdims=True)
        strata = np.zeros_like(strata)
    sizes = np.clip(counts * MOST_GROUPS // counts.sum(), 2, counts)
    starts = running(sizes)
    groups = np.empty(len(strata), dtype=np.intp)
    members = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
    for stratum, own in enumerate(members):
        places = generator.choice(counts[stratum], len(own), replace=False)
        groups[own] = starts[stratum] + places % sizes[stratum]
    return StratifiedGroups(groups if units.clusters is None else groups[units.clusters], sizes, spreads)


def cross_table(rows: Integers, columns: Integers, amounts: Numbers, width: int) -> Numbers:
    """The total amount for each row code and column code, in the amounts' own type."""
    height = int(rows.max(initial=-1)) + 1
    totals = np.bincount(rows * width + columns, amounts, height * width)
    return totals.reshape(height, width).astype(amounts.dtype, copy=False)
