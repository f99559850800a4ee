"""Independent groups of rows, for intervals and resamples when single rows are not independent."""

import numpy as np

from oddsmith.base.arrays import Integers, Numbers, running
from oddsmith.decision.sample import Sample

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


def cross_table(rows: Integers, columns: Integers, amounts: Numbers, width: int) -> Numbers:
    """The total amount for each row code and column code, in the amounts' own type."""
    height = int(rows.max(initial=-1)) + 1
    totals = np.bincount(rows * width + columns, amounts, height * width)
    return totals.reshape(height, width).astype(amounts.dtype, copy=False)
