"""The engine for rows in memory. It encodes its blocks once, and sums them on threads."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial, reduce

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.progress import count_pass
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.columns.matrices import Matrix
from oddsmith.engine.engine import Engine, Kernel, LoadedRows, Result, add_up
from oddsmith.engine.subsample import equal_allocation, rows_by_class, systematic_sample
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.extents import LARGE_MATRIX, matrix_extent
from oddsmith.formula.terms.group import Group
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.matrix.design import DesignMatrix
from oddsmith.sampling.assign_splits import Assignment, WholeTableAssignment
from oddsmith.sampling.counts import label_totals
from oddsmith.sampling.folds import Folds
from oddsmith.sampling.splits import Selection

# Handing a task to a thread costs about as much as a light pass over one block, so a task takes several.
_MOST_TASKS = 32
# A sample is copied if it has at most this share of the rows, and this many cells.
_MOST_COPIED_SHARE = 1 / 8
_MOST_COPIED_CELLS = LARGE_MATRIX / 4
# Blocks that were made this many times longer for the sake of a wide Hessian are cut again for tuning.
_OVERLONG = 8


class MemoryEngine(Engine):
    """The selected rows of `values` and `labels`. `make_folds` gives the folds of any selection of them."""

    in_memory = True

    def __init__(
        self,
        design: DesignMatrix,
        values: Values,
        labels: Integers,
        selection: Selection,
        label_count: int,
        make_folds: Callable[[Selection], Folds] | None = None,
    ) -> None:
        self.design = design
        self._values = values
        self._all_labels = labels
        self._selection = selection
        self._make_folds = make_folds
        self._labels = selection.pick(labels)
        self._offset = selection.pick(values.offset)
        self._fold_weights: Floats | None = None
        self.rows = len(self._labels)
        self.totals = label_totals(self._labels, selection.weights, label_count)
        self._cut_into_blocks(design.block_rows)

    def _cut_into_blocks(self, block_rows: int) -> None:
        blocks = split_into_blocks(self._selection.rows, self._values.count, block_rows)
        self._places = [place for place, _ in blocks]
        self._block_rows = [rows for _, rows in blocks]
        self._loaders = self._make_loaders(self._block_rows)
        # A lone block is kept, with whatever passes work out from it.
        self._only_block: Block | None = None

    def _make_loaders(self, blocks: list[Rows]) -> list[Callable[[], MatrixBlock]]:
        """Encode every block now. That is no work for a borrowed matrix, so it needs no threads."""
        encode = partial(self.design.loader, self._values)
        if self.design.borrows or len(blocks) == 1:
            return list(map(encode, blocks))
        return list(in_threads(encode, blocks))

    def _block(self, index: int) -> Block:
        place = self._places[index]
        weights = self._selection.weights
        return Block(
            self._loaders[index](),
            self._labels[place],
            None if weights is None else weights[place],
            None if self._offset is None else self._offset[place],
            None if self._fold_weights is None else self._fold_weights[..., place],
            partial(self._values.take, self._block_rows[index]),
        )

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """One pass, in which each task sums a run of blocks."""
        count_pass()
        if self._only_block is not None:
            return kernel(self._only_block)
        count = len(self._places)
        if count == 1:
            block = self._block(0)
            if not self.design.borrows:
                self._only_block = block
            return kernel(block)

        def sum_blocks(indices: range) -> Result:
            return reduce(merge, (kernel(self._block(index)) for index in indices))

        length = math.ceil(count / _MOST_TASKS)
        tasks = [range(first, min(first + length, count)) for first in range(0, count, length)]
        return reduce(merge, in_threads(sum_blocks, tasks))

    def reduce_loaded(
        self, function: Callable[[LoadedRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """There is just one partition."""
        return function(LoadedRows(self._values, self._all_labels, self._selection))

    @cached_property
    def _rows_by_class(self) -> list[Integers]:
        return rows_by_class(self._labels, len(self.totals))

    def sample(self, rows: int) -> "MemoryEngine":
        """A systematic sample of about so many rows."""
        counts = np.array([len(each) for each in self._rows_by_class])
        sizes = equal_allocation(counts, rows).astype(int)
        drawn = systematic_sample(self._rows_by_class, self._selection.weights, self.totals, sizes)
        places = drawn.row_numbers(self.rows)
        chosen = self._selection.narrowed(places, drawn.weights)
        cells = len(places) * len(self.design.dense_columns)
        if len(places) > _MOST_COPIED_SHARE * self.rows or cells > _MOST_COPIED_CELLS:
            return self._over(chosen, self.design)
        # A small sample is worth copying: a borrowed matrix would be picked over again in every pass.
        values = self._values.take(chosen.row_numbers(self._values.count))
        everything = Selection(None, drawn.weights)
        return MemoryEngine(self.design, values, self._labels[places], everything, len(self.totals))

    def restricted(self, encoding: Encoding) -> "MemoryEngine":
        """The same rows with other terms. Coded ones that they have already aren't encoded again."""
        design = DesignMatrix.of(encoding, self._values, self._selection.rows)
        if not (design.is_coded and self.design.is_coded):
            return self._over(self._selection, design)

        def encode(index: int) -> Callable[[], MatrixBlock]:
            return design.loader(self._values, self._block_rows[index], self._loaders[index]().sparse)

        engine = copy(self)
        engine.design = design
        engine._loaders = list(in_threads(encode, range(len(self._loaders))))
        engine._only_block = None
        engine._fold_weights = None
        return engine

    def reweighted(self, weights: Floats) -> "MemoryEngine":
        """A resample of these rows, given as a weight for each. A row's copies stay in one fold."""
        places = np.flatnonzero(weights)
        drawn = self._selection.narrowed(places, weights[places])
        label_count = len(self.totals)
        return MemoryEngine(
            self.design, self._values, self._all_labels, drawn, label_count, self._folds_of_drawn
        )

    def _folds_of_drawn(self, drawn: Selection) -> Folds:
        assert self._make_folds is not None, "only training rows have folds"
        count = self._values.count
        places = self._selection.row_numbers(count).searchsorted(drawn.row_numbers(count))
        own = None if self._selection.weights is None else self._selection.weights[places]
        folds = self._make_folds(Selection(drawn.rows, own))
        copies = np.asarray(drawn.weights) / (1 if own is None else own)
        return Folds(folds.fit * copies, folds.held * copies)

    def _over(self, selection: Selection, design: DesignMatrix) -> "MemoryEngine":
        label_count = len(self.totals)
        return MemoryEngine(design, self._values, self._all_labels, selection, label_count, self._make_folds)

    @cached_property
    def _folds(self) -> Folds:
        assert self._make_folds is not None, "only training rows have folds"
        return self._make_folds(self._selection)

    def folded(self) -> tuple["MemoryEngine", int]:
        """The same rows, in blocks that carry their folds, and the number of folds."""
        folds = self._folds
        engine = copy(self)
        engine._fold_weights = np.stack([folds.fit, folds.held])
        engine._only_block = None
        # Tuning so wide a model takes no Hessian, and so needs no long blocks.
        if self.design.block_rows > _OVERLONG * self.design.light_block_rows:
            engine._cut_into_blocks(self.design.light_block_rows)
        return engine, len(folds.fit)

    def fold_engines(self) -> Iterator["MemoryEngine"]:
        """For each fold, an engine over the rows that it fits. Each is encoded when its turn comes."""
        for fold in range(len(self._folds.fit)):
            yield self._over(self._folds.fitted_rows(fold, self._selection), self.design)

    def fold_assignment(self) -> Assignment:
        """These rows are all in one place, so their folds depend on no others."""
        return WholeTableAssignment()


def matrix_engine(
    matrix: Matrix,
    labels: Integers,
    selection: Selection,
    label_count: int,
    *,
    intercept: bool = True,
    offset: Floats | None = None,
    folds: Callable[[], Folds] | None = None,
) -> MemoryEngine:
    """An engine over a matrix of finite numbers, for callers that have already checked it.

    `folds` makes the folds of the selected rows, when they are first needed.
    """
    group = Group.of_matrix(*matrix_extent(matrix, selection.rows))
    encoding = Encoding((group,), ((group.name,),), intercept)
    values = Values(matrix.shape[0], {group.name: matrix}, offset)
    design = DesignMatrix.of(encoding, values, selection.rows)
    make_folds = None if folds is None else lambda _: folds()
    return MemoryEngine(design, values, labels, selection, label_count, make_folds)
