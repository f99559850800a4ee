"""CR2: the bias-reduced clustered covariance, with Satterthwaite's degrees of freedom.

The method is Bell and McCaffrey's (2002), as Pustejovsky and Tipton (2018) extend it. It takes two passes.

1. A census finds the expected information, and the size of each cluster.
2. The rows are whitened by that information (`rows`), each cluster's residuals are adjusted for its leverage
   (`adjustment`), and the results are summed (`variability`).

A cluster that lies in one block is finished there. The rows of any other are held until the pass ends or, if
they are many, only their moments are. Where that would take too much memory, the clusters take turns.
"""

import math
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, slices
from oddsmith.base.records import replace
from oddsmith.engine.engine import add_up
from oddsmith.estimators.covariance import BIAS_REDUCED, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.inference.clusters.adjustment import AdjustedClusters, Adjustment
from oddsmith.inference.clusters.rows import WhitenedRows, Whitening
from oddsmith.inference.clusters.sums import ClusterSums
from oddsmith.inference.clusters.variability import (
    MOST_FULLY_DESCRIBED,
    ChosenVariability,
    FullVariability,
    Sums,
)
from oddsmith.inference.hypotheses import term_hypotheses, whole_model_hypothesis
from oddsmith.matrix.source_block import BlockSource, SourceBlock

# The most numbers that one pass holds for its unfinished clusters.
MOST_HELD_CELLS = 2**24
# A cluster is held as moments once its rows would take this many times their room.
_ROWS_OVER_MOMENTS = 4
_CHUNK_CELLS = 2**19


class Census(Struct, frozen=True):
    """What the first pass finds.

    Attributes:
        whitening: by the observed information.
        counts: each cluster's whitened rows, and the number of blocks that they lie in.
        information: the expected information, whitened by the observed.
        lowest, highest: the range of the outcomes' variances.
    """

    whitening: Whitening
    counts: ClusterSums
    information: Floats
    lowest: float
    highest: float

    @classmethod
    def of(cls, fit: Fit, rows: BlockSource, cluster: object, *, has_frequencies: bool) -> "Census":
        """One pass over the rows. Separated ones have no score and no information in the limit."""
        assert fit.information is not None
        whitener = fit.information.whitener
        parameters = (fit.limit or fit).parameters
        whitening = Whitening(fit.problem.family, parameters, whitener[whitener.any(axis=1)], has_frequencies)
        return rows.over_blocks(partial(_count_block, whitening), cls.merged, cluster)

    def merged(self, other: "Census") -> "Census":
        """That of both sets of rows."""
        return Census(
            self.whitening,
            self.counts.merged(other.counts),
            self.information + other.information,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )

    @property
    def cluster_count(self) -> int:
        """How many clusters have rows."""
        return int(np.count_nonzero(self.counts.sums[:, 0]))

    @property
    def adjustment(self) -> Adjustment:
        """The one that suits these rows."""
        return Adjustment(len(self.information), self.lowest, self.highest)

    @property
    def work(self) -> float:
        """About how many multiplications the second pass will take."""
        size = len(self.information)
        heights = self.counts.sums[:, 0]
        by_moments = self.adjustment.moment_count * (heights + 4 * size)
        each = np.where(heights <= self.adjustment.most_direct_rows, 10 * heights**3, by_moments)
        return float(each.sum() + 8.0 * self.cluster_count * size**3)


def _count_block(whitening: Whitening, source: SourceBlock) -> Census:
    assert source.clusters is not None
    rows = whitening.rows(source.block, source.clusters)
    codes, heights = np.unique(rows.clusters, return_counts=True)
    return Census(
        whitening,
        ClusterSums(np.column_stack([heights, np.ones(len(codes))]), codes),
        (rows.values.T @ rows.values)[:-1, :-1],
        float(rows.variances.min(initial=math.inf)),
        float(rows.variances.max(initial=0.0)),
    )


def bias_reduced_covariance(fit: Fit, rows: BlockSource, cluster: object, census: Census) -> Covariance:
    """CR2 for the fit's own parameters, which are those of centred columns."""
    whitening = census.whitening
    prior = _whitened_prior(fit, whitening.whitener)
    rewhitener = np.linalg.inv(np.linalg.cholesky(census.information + prior))
    root = rewhitener @ whitening.whitener

    variability: FullVariability | ChosenVariability = FullVariability(root)
    if len(root) > MOST_FULLY_DESCRIBED:
        hypotheses = [*term_hypotheses(fit, root.T @ root), whole_model_hypothesis(fit)]
        variability = ChosenVariability.of(root, fit.problem.about_zero(), hypotheses, census.cluster_count)
    totals = _Sweep.of(replace(whitening, whitener=root), census, variability).run(rows, cluster)
    squares, expectation, alone_projector, sums = totals

    # What rests on a prior, or on one cluster, keeps the uncertainty that the model gives it.
    unestimated = rewhitener @ prior @ rewhitener.T + alone_projector
    shares, axes = np.linalg.eigh(alone_projector)
    matrix = root.T @ (squares + unestimated) @ root
    return Covariance(
        (matrix + matrix.T) / 2,
        df=census.cluster_count - 1.0,
        kind=BIAS_REDUCED,
        satterthwaite=variability.satterthwaite(sums, expectation + unestimated, axes[:, shares > 0.5].T),
    )


def _whitened_prior(fit: Fit, whitener: Floats) -> Floats:
    """The information that comes from no row: that on shrunk levels, and on unbounded directions."""
    assert fit.information is not None
    objective = (fit.limit or fit).objective
    prior = np.zeros((len(whitener), len(whitener)))
    if objective.prior is not None:
        prior += whitener @ objective.prior @ whitener.T
    if objective.pinned is not None:
        prior += np.diag(objective.pinned[fit.information.whitener.any(axis=1)])
    return prior


class _Gathered(Struct, frozen=True):
    """The `sums` of the finished clusters, if there are any, and the `rows` or `moments` of the others."""

    sums: Sums | None
    rows: list[WhitenedRows]
    moments: ClusterSums

    def merged(self, other: "_Gathered") -> "_Gathered":
        """Those of both blocks."""
        sums = _total([self.sums, other.sums])
        return _Gathered(sums, self.rows + other.rows, self.moments.merged(other.moments))


def _total(parts: Iterable[Sums | None]) -> Sums | None:
    def add(left: Sums | None, right: Sums | None) -> Sums | None:
        return left or right if left is None or right is None else add_up(left, right)

    return reduce(add, parts, None)


class _Sweep(Struct, frozen=True):
    """The second pass. It is sent to Dask's workers, so it refers to no rows.

    Attributes:
        turns: by code, the pass in which each cluster is dealt with.
        is_whole: whether it lies in one block.
        is_large: whether it is held as moments.
    """

    whitening: Whitening
    adjustment: Adjustment
    variability: FullVariability | ChosenVariability
    turns: Integers
    is_whole: Flags
    is_large: Flags

    @classmethod
    def of(
        cls, whitening: Whitening, census: Census, variability: FullVariability | ChosenVariability
    ) -> "_Sweep":
        """The plan that holds the least, in the fewest passes."""
        adjustment = census.adjustment
        heights, blocks = census.counts.by_code().T
        is_whole = blocks <= 1
        cells = np.where(is_whole, 0, heights * (adjustment.size + 3))
        is_large = cells > _ROWS_OVER_MOMENTS * adjustment.moment_count
        cells[is_large] = adjustment.moment_count
        turns = np.where(is_whole, 0, np.cumsum(cells) // MOST_HELD_CELLS).astype(np.int32)
        return cls(whitening, adjustment, variability, turns, is_whole, is_large)

    def run(self, rows: BlockSource, cluster: object) -> Sums:
        """The sums over every cluster."""
        sums = _total(self._turn(rows, cluster, turn) for turn in np.unique(self.turns).tolist())
        assert sums is not None
        return sums

    def _turn(self, rows: BlockSource, cluster: object, turn: int) -> Sums | None:
        large = np.flatnonzero(self.is_large & (self.turns == turn))
        gathered = rows.over_blocks(partial(self._gather, turn, large), _Gathered.merged, cluster)
        parts = [gathered.sums]
        if gathered.rows:
            parts.append(self._sums(self.adjustment.whole_clusters(WhitenedRows.joined(gathered.rows))))
        moments = gathered.moments.by_code()
        chunks = slices(len(large), max(_CHUNK_CELLS // self.adjustment.moment_count, 1))
        parts.append(self._sums(self.adjustment.from_moments(moments[: len(large)][each]) for each in chunks))
        return _total(parts)

    def _gather(self, turn: int, large: Integers, source: SourceBlock) -> _Gathered:
        """One block's part in a turn, whose `large` clusters are numbered by their places in that list."""
        assert source.clusters is not None
        rows = self.whitening.rows(source.block, source.clusters)
        is_due = self.turns[rows.clusters] == turn
        is_whole = self.is_whole[rows.clusters]
        is_large = self.is_large[rows.clusters]
        summed = rows.take(is_due & is_large)
        held = rows.take(is_due & ~is_whole & ~is_large)
        return _Gathered(
            self._sums(self.adjustment.whole_clusters(rows.take(is_due & is_whole))),
            [held] if len(held.clusters) else [],
            self.adjustment.moments(replace(summed, clusters=np.searchsorted(large, summed.clusters))),
        )

    def _sums(self, chunks: Iterable[AdjustedClusters]) -> Sums | None:
        return _total(
            (
                each.scores.T @ each.scores,
                each.variances.sum(axis=0),
                each.alone.T @ each.alone,
                self.variability.sums(each),
            )
            for each in chunks
        )
