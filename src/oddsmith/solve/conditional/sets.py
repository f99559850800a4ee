"""The rows of matched sets, as the conditional likelihood sees them.

Whatever all the rows of a set share cancels from its likelihood. So each row is held as its difference from
one row of its set, and a set with only one label is left out. A column that is constant within sets is then
exactly zero, and the usual search for rank finds it.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.progress import count_pass
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Engine, Kernel, LoadedRows, Result, add_up
from oddsmith.formula.encoding import Encoding
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.prepare.groups import GroupBatch, GroupedRows
from oddsmith.sampling.assign_splits import Assignment

# Differences are written out in full. They are kept between passes if they have no more cells than this.
_MOST_KEPT_CELLS = 2**26
_BATCH_CELLS = 2**18
_FEWEST_BATCH_ROWS = 2**10
# A share times its trials is a whole number only to within this, or to within the share's own rounding.
_NEARLY_WHOLE = 1e-6


class SetBlock(Block, frozen=True, kw_only=True):
    """Some whole sets, each of which has both labels.

    The likelihood is the same if a set's labels are swapped and its columns change sign. That is done where
    cases outnumber controls, so label 1 is always the rarer, and every row is measured from one that has it.

    Attributes:
        starts: Set j has the rows from `starts[j]` up to `starts[j + 1]`.
        cases: The weight of label 1 in each set.
        totals: The weight of each set.
    """

    starts: Integers
    cases: Floats
    totals: Floats

    @classmethod
    def of(cls, batch: GroupBatch) -> "SetBlock":
        """The sets of a batch that carry information."""
        block = batch.block
        weights = _whole_weights(block)
        totals = np.add.reduceat(weights, batch.starts[:-1])
        cases = np.add.reduceat(weights * block.labels, batch.starts[:-1])
        is_swapped = np.repeat(2 * cases > totals, batch.sizes)
        cases = np.minimum(cases, totals - cases)
        is_rarer = (block.labels == 1) != is_swapped

        is_used = cases > 0
        sizes = batch.sizes[is_used]
        rows = np.flatnonzero(np.repeat(is_used, batch.sizes))
        last_rarer = np.maximum.reduceat(np.arange(len(weights)) * is_rarer, batch.starts[:-1])
        origins = np.repeat(last_rarer[is_used], sizes)
        signs = np.where(is_swapped[rows], -1.0, 1.0)

        def differences(values: Floats) -> Floats:
            moved: Floats = values.take(rows, axis=-1)
            moved -= values.take(origins, axis=-1)
            moved *= signs
            return moved

        return cls(
            MatrixBlock.of_columns(differences(_written_out(block.matrix))),
            is_rarer[rows].astype(np.intp),
            weights[rows],
            None if block.offset is None else differences(block.offset),
            starts=np.concatenate([[0], np.cumsum(sizes)]),
            cases=cases[is_used],
            totals=totals[is_used],
        )


def _written_out(matrix: MatrixBlock) -> Floats:
    width = matrix.places.width
    return matrix.own if len(matrix.own) == width else matrix.columns(np.arange(width))


def _whole_weights(block: Block) -> Floats:
    """A weight stands for so many like rows in the same set, so it must be a count."""
    if block.weights is None:
        return np.ones(len(block.labels))
    whole: Floats = np.rint(block.weights).astype(float)
    is_fraction = np.abs(block.weights - whole) > _NEARLY_WHOLE * whole
    if is_fraction.any():
        raise DataError(
            f"A row stands for {block.weights[is_fraction][0]:.6g} cases or controls, and a matched set has "
            "a whole number of each. Give whole counts, or fit without weights."
        )
    return whole


class SetCounts(Struct, frozen=True):
    """The `sets` that have both labels, and those that have only one. Rows are counted by their weight."""

    sets: int
    rows: float
    cases: float
    smallest: float
    largest: float
    uninformative_sets: int
    uninformative_rows: float

    @classmethod
    def of(cls, batch: GroupBatch) -> "SetCounts":
        """Those of one batch."""
        weights = _whole_weights(batch.block)
        totals = np.add.reduceat(weights, batch.starts[:-1])
        cases = np.add.reduceat(weights * batch.block.labels, batch.starts[:-1])
        is_used = (cases > 0) & (cases < totals)
        return cls(
            sets=int(is_used.sum()),
            rows=float(totals[is_used].sum()),
            cases=float(cases[is_used].sum()),
            smallest=float(totals[is_used].min(initial=np.inf)),
            largest=float(totals[is_used].max(initial=0)),
            uninformative_sets=int((~is_used).sum()),
            uninformative_rows=float(totals[~is_used].sum()),
        )

    def __add__(self, other: "SetCounts") -> "SetCounts":
        return SetCounts(
            sets=self.sets + other.sets,
            rows=self.rows + other.rows,
            cases=self.cases + other.cases,
            smallest=min(self.smallest, other.smallest),
            largest=max(self.largest, other.largest),
            uninformative_sets=self.uninformative_sets + other.uninformative_sets,
            uninformative_rows=self.uninformative_rows + other.uninformative_rows,
        )


class SetEngine(Engine):
    """An engine's rows as `SetBlock`s. Its `rows` and `totals` still count the sets that are left out."""

    def __init__(self, engine: Engine) -> None:
        width = engine.design.encoding.width
        self._source = engine
        self._grouped = GroupedRows.of(engine, batch_rows=max(_BATCH_CELLS // width, _FEWEST_BATCH_ROWS))
        self.design = engine.design.without_centres()
        self.rows = engine.rows
        self.totals = engine.totals
        self.in_memory = engine.in_memory
        self.reading_cost = engine.reading_cost

        keeps_blocks = engine.in_memory and engine.rows * width <= _MOST_KEPT_CELLS
        self.counts, blocks = self._grouped.reduce(partial(_count_sets, keeps_blocks))
        self._blocks: list[SetBlock] = blocks

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """One pass. Some set must carry information."""
        if self._blocks:
            count_pass()
            return reduce(merge, in_threads(kernel, self._blocks))
        results: list[Result] = self._grouped.reduce(partial(_on_sets, kernel), partial(_merge_any, merge))
        return results[0]

    def reduce_loaded(
        self, function: Callable[[LoadedRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The rows as they are in the table."""
        return self._source.reduce_loaded(function, merge)

    def sample(self, rows: int) -> Engine:
        """All of them: a sample of rows would break up the sets."""
        return self

    def restricted(self, encoding: Encoding) -> "SetEngine":
        """The same sets with some of the terms."""
        return SetEngine(self._source.restricted(encoding))

    def folded(self) -> tuple[Engine, int]:
        """Never asked for, since folds are for tuning and scoring, and a conditional fit does neither."""
        raise NotImplementedError

    def fold_engines(self) -> Iterator[Engine]:
        """As for `folded`."""
        raise NotImplementedError

    def fold_assignment(self) -> Assignment:
        """As for `folded`."""
        raise NotImplementedError


def _count_sets(keeps_blocks: bool, batch: GroupBatch) -> tuple[SetCounts, list[SetBlock]]:
    counts = SetCounts.of(batch)
    return counts, [SetBlock.of(batch)] if keeps_blocks and counts.sets else []


def _on_sets(kernel: Kernel[Result], batch: GroupBatch) -> list[Result]:
    """The kernel's result, or none if no set of the batch carries information."""
    block = SetBlock.of(batch)
    return [kernel(block)] if len(block.cases) else []


def _merge_any(
    merge: Callable[[Result, Result], Result], left: list[Result], right: list[Result]
) -> list[Result]:
    return [merge(left[0], right[0])] if left and right else left + right
