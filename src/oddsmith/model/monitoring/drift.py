"""Whether a share, or a whole histogram, differs between the baseline and a batch by more than chance."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import normal_p
from oddsmith.decision.measures import divide
from oddsmith.model.monitoring.histograms import Histogram

# A column's drift matters if this share of its rows has changed sides at some value or level,
_LEAST_GAP = 0.05
# or the share with a gap, a new level or a far value has risen by this much, and by half besides,
LEAST_RISE = 0.01
# or the linear predictor has moved by this much on average.
_LEAST_MOVE = 0.2


@np.errstate(divide="ignore", invalid="ignore")
def two_shares_p(first: Floats, first_size: Floats | float, second: Floats, second_size: Floats) -> Floats:
    """The likelihood-ratio test of two shares, with Yates's correction.

    Unlike Pearson's it follows Fisher's exact test far into the tails, even for a cell that is nearly empty.
    """
    pooled = (first * first_size + second * second_size) / (first_size + second_size)
    excess = np.abs(second - pooled) * second_size
    shift = np.sign(second - pooled) * np.maximum(excess - 0.5, 0)
    deviance = 0.0 * shift
    for size, sign in ((second_size, 1), (first_size, -1)):
        for expected, change in ((pooled * size, sign * shift), ((1 - pooled) * size, -sign * shift)):
            deviance += np.nan_to_num(2 * (expected + change) * np.log1p(change / expected))
    return normal_p(np.sqrt(np.nan_to_num(deviance).clip(min=0)).ravel()).reshape(deviance.shape)


class Drift(Struct, frozen=True):
    """A histogram against some batches, each of which has a row in every array.

    Attributes:
        shares: Of each cell.
        p_value: The least over the histogram's sets of cells, with Bonferroni's correction for their number.
        gap: The largest difference in the share of one of those sets.
        move: The least mean change in the column's terms that would turn the baseline into the batch.
        far: The share of rows that are far outside the training range. The outer bins would hide those.
        moves_on: Whether it is a time, whose values change as a matter of course. Only their effect matters.
    """

    histogram: Histogram
    shares: Floats
    p_value: Floats
    gap: Floats
    move: Floats
    far: Floats
    moves_on: bool = False

    @classmethod
    def of(
        cls,
        histogram: Histogram,
        counts: Floats,
        sizes: Floats,
        cluster_size: float,
        far_counts: Floats | float = 0,
    ) -> "Drift":
        """For `counts` as (batches, cells), which would be worth `sizes` rows if those were independent."""
        shares = divide(counts, counts.sum(axis=1, keepdims=True))
        before = histogram.in_sets(histogram.shares)
        after = histogram.in_sets(shares)
        worth = sizes / (1 + (cluster_size - 1) * histogram.correlation)
        p_values = two_shares_p(before, histogram.size, after, worth[:, None])
        far = np.asarray(divide(far_counts, counts.sum(axis=1)))
        if histogram.levels is None:
            p_values = np.column_stack([p_values, two_shares_p(0 * far, histogram.size, far, worth)])
        changes = shares - histogram.shares
        gap = np.abs(after - before).max(axis=1)
        if histogram.levels is not None:
            gap = np.abs(after - before).sum(axis=1) / 2
        move = np.full(len(counts), np.nan)
        if histogram.effects:
            # The earth mover's distance between the two distributions of the cells' effects.
            order = np.argsort(histogram.effects)
            move = np.abs(changes[:, order].cumsum(axis=1)[:, :-1]) @ np.diff(np.sort(histogram.effects))
        return cls(histogram, shares, np.minimum(p_values.min(axis=1) * p_values.shape[1], 1), gap, move, far)

    @property
    def psi(self) -> Floats:
        """The population stability index. A share counts as at least 0.01%, so that the index is finite."""
        before = self.histogram.shares.clip(min=1e-4)
        after = self.shares.clip(min=1e-4)
        return np.asarray(((after - before) * np.log(after / before)).sum(axis=1))

    def is_found(self, alpha: float) -> Flags:
        """Whether each batch's drift is both beyond chance and large enough to matter."""
        unusual_cells = 1 if self.histogram.levels is None else 2
        before = self.histogram.in_sets(self.histogram.shares)[-unusual_cells:]
        after = self.histogram.in_sets(self.shares)[:, -unusual_cells:]
        has_risen = (after - before >= np.maximum(LEAST_RISE, before / 2)).any(axis=1)
        matters = has_risen | (self.move >= _LEAST_MOVE)
        if not self.moves_on:
            matters |= (self.gap >= _LEAST_GAP) | (self.far >= LEAST_RISE)
        return np.asarray(matters & (self.p_value < alpha))
