"""Independent groups of rows, for intervals and resamples when single rows are not independent."""

import numpy as np

from oddsmith.base.arrays import Integers, Numbers, running
from oddsmith.decision.sample import Sample

MOST_GROUPS = 1_000


def pooled(codes: Integers, seed: int) -> Integers:
    """Codes from 0 with no gaps. Very many are dealt at random into groups, which are as independent."""
    present = np.bincount(codes) > 0
    dense: Integers = (np.cumsum(present) - 1)[codes]
    count = np.count_nonzero(present)
    if count <= MOST_GROUPS:
        return dense
    groups: Integers = np.random.default_rng([seed, 2]).permutation(int(count)) % MOST_GROUPS
    return groups[dense]


def subject_groups(sample: Sample) -> Integers | None:
    """A group for each kept row, keeping every subject whole."""
    return None if sample.subjects is None else pooled(sample.subjects[sample.kept], sample.seed)


def independent_groups(sample: Sample) -> Integers | None:
    """The subjects' groups, or else stretches of time. None if the rows themselves are independent."""
    if sample.subjects is None and sample.times is not None:
        return time_groups(sample.times[sample.kept], sample.kept_weights)
    return subject_groups(sample)


def time_groups(times: Numbers, weights: Numbers) -> Integers:
    """Stretches of time about as long as the cube root of the rows. Rows of one moment stay together."""
    moments = np.unique(times, return_inverse=True)[1]
    before = running(np.bincount(moments, weights))
    count = min(round(before[-1] ** (2 / 3)), MOST_GROUPS)
    return pooled((before[:-1] * count / before[-1]).astype(np.intp)[moments], 0)


def cross_table(rows: Integers, columns: Integers, amounts: Numbers, width: int) -> Numbers:
    """The total amount for each row code and column code, in the amounts' own type."""
    height = int(rows.max(initial=-1)) + 1
    totals = np.bincount(rows * width + columns, amounts, height * width)
    return totals.reshape(height, width).astype(amounts.dtype, copy=False)
