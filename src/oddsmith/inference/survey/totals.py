"""The rows' weighted scores, totalled in each cluster or stratum."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.threads import in_threads
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.matrix.source_block import Result, SourceBlock
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.prepare.prepared import Prepared


class ScoreTotals(Struct, frozen=True):
    """The totals of some of `count` groups. Each has one for each parameter, and then a tally of its rows.

    Attributes:
        totals: (groups, parameters + 1).
        codes: those groups. None if they are all, in order.
    """

    count: int
    totals: Floats
    codes: Integers | None = None

    def whole(self) -> Floats:
        """The totals of every group. They may be this object's own."""
        if self.codes is None:
            return self.totals
        whole = np.zeros((self.count, self.totals.shape[1]))
        whole[self.codes] = self.totals
        return whole

    def merged(self, later: "ScoreTotals") -> "ScoreTotals":
        """The totals of both. A running total is added to in place, so that a block costs only its groups."""
        whole = self.whole()
        whole[slice(None) if later.codes is None else later.codes] += later.totals
        return ScoreTotals(self.count, whole)


def weighted_gradients(family: Family, parameters: Floats, block: Block) -> Floats:
    """(equations, rows): the derivatives of each row's weighted log-likelihood in its linear predictors."""
    return family.label_gradients(family.linear_predictors(block, parameters), block.labels) * block.counts()


def score_totals(
    family: Family,
    block: Block,
    gradients: Floats,
    groups: Integers,
    count: int,
    tallies: Floats | None = None,
) -> ScoreTotals:
    """One block's totals. `groups` has each row's code, and `tallies` what it counts as, if not 1."""
    codes = None
    size = count
    if count > len(groups):
        codes, groups = np.unique(groups, return_inverse=True)
        size = len(codes)
    groups = groups.astype(np.intp, copy=False)
    totals = np.zeros((size, family.size + 1))
    totals[:, -1] = np.bincount(groups, tallies, size)
    if size == 1:
        np.add.at(totals[0], family.layout, block.matrix.transposed_times(gradients))
        return ScoreTotals(count, totals, codes)
    matrix = block.matrix
    is_written_out = len(matrix.own) == matrix.places.width
    columns = matrix.own if is_written_out else matrix.columns(np.arange(matrix.places.width))
    for parameters, own in zip(family.layout, gradients, strict=True):
        totals[:, parameters] += np.array([np.bincount(groups, own * column, size) for column in columns]).T
    return ScoreTotals(count, totals, codes)


def over_groups(
    rows: Prepared, kernel: Callable[[Block, Integers], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """One pass, in which each block comes with its rows' clusters, or else with their strata."""
    if not rows.in_memory or rows.engine.design.borrows or rows.engine.design.sparse_entries:
        return rows.over_blocks(partial(_with_groups, kernel), merge)
    # The engine holds its blocks written out, and encoding them again would take as long as the kernel.
    blocks = rows.engine.map(lambda block: block)
    (groups,) = rows.reduce(_training_groups, add)
    ends = np.cumsum([len(block.labels) for block in blocks])
    pairs = list(zip(blocks, np.split(groups, ends[:-1]), strict=True))
    return reduce(merge, in_threads(lambda pair: kernel(*pair), pairs))


def _with_groups(kernel: Callable[[Block, Integers], Result], source: SourceBlock) -> Result:
    return kernel(source.block, _finest(source.clusters, source.strata, len(source.block.labels)))


def _training_groups(rows: PartitionRows) -> list[Integers]:
    return [rows.training.pick(_finest(rows.clusters, rows.strata, len(rows.codes)))]


def _finest(clusters: Integers | None, strata: Integers | None, count: int) -> Integers:
    if clusters is not None:
        return clusters
    return np.zeros(count, dtype=np.intp) if strata is None else strata
