"""Rows in memory, summed by threads."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce

import numpy as np

from oddsmith.base.arrays import Floats, Integers, slices
from oddsmith.base.caching import cached_property
from oddsmith.base.progress import count_pass
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Engine, Kernel, Result, add_up
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.matrix.design import LARGE_MATRIX, DesignMatrix
from oddsmith.sampling.splits import Folds, Selection

# Handing a task to a thread costs about as much as a light pass over one block, so a task takes several.
_MOST_TASKS = 32


class MemoryEngine(Engine):
    """`labels` goes with all of `values`; `folds` makes the folds of the selected rows, when first needed."""

    def __init__(
        self,
        design: DesignMatrix,
        values: Values,
        labels: Integers,
        selection: Selection,
        label_count: int,
        folds: Callable[[], Folds] | None = None,
    ) -> None:
        self.design = design
        self._values, self._all_labels, self._selection = values, labels, selection
        self._labels = labels if selection.rows is None else labels[selection.rows]
        self._make_folds = folds
        self._made_folds: Folds | None = None
        self._folds: Floats | None = None
        self.rows = len(self._labels)
        self.totals = label_totals(self._labels, selection.weights, label_count)
        self._cut(design.block_rows)
        self._offset = values.offset
        if values.offset is not None and selection.rows is not None:
            self._offset = values.offset[selection.rows]

    def _cut(self, block_rows: int) -> None:
        pieces = split_into_blocks(self._selection.rows, self._values.count, block_rows)
        self._places = [place for place, _ in pieces]
        self._loaders = self._prepare([rows for _, rows in pieces])
        self._whole: Block | None = None  # A lone batch is kept, with whatever passes work out from it.

    def _prepare(self, blocks: list[Rows]) -> list[Callable[[], MatrixBlock]]:
        each = map if self.design.borrows or len(blocks) == 1 else in_threads
        return list(each(partial(self.design.loader, self._values), blocks))

    def _batch(self, index: int) -> Block:
        place, weights = self._places[index], self._selection.weights
        return Block(
            self._loaders[index](),
            self._labels[place],
            None if weights is None else weights[place],
            None if self._offset is None else self._offset[place],
            None if self._folds is None else self._folds[..., place],
        )

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        count_pass()
        if self._whole is not None:
            return kernel(self._whole)
        blocks = len(self._places)
        if blocks == 1:
            batch = self._batch(0)
            self._whole = None if self.design.borrows else batch
            return kernel(batch)
        length = -(-blocks // _MOST_TASKS)
        tasks = [range(first, min(first + length, blocks)) for first in range(0, blocks, length)]
        return reduce(
            merge, in_threads(lambda task: reduce(merge, map(kernel, map(self._batch, task))), tasks)
        )

    @cached_property
    def _members(self) -> list[Integers]:
        return label_places(self._labels, len(self.totals))

    def sample(self, rows: int) -> "MemoryEngine":
        places, weights = systematic_sample(self._members, self._selection.weights, self.totals, rows)
        if 8 * len(places) > self.rows or len(places) * len(self.design.dense_columns) > LARGE_MATRIX / 4:
            return self.narrowed(places, weights)
        # A small sample is worth copying: a borrowed matrix would be picked over again in every pass.
        chosen = places if self._selection.rows is None else self._selection.rows[places]
        values, selection = self._values.take(chosen), Selection(None, weights)
        return MemoryEngine(self.design, values, self._labels[places], selection, len(self.totals))

    def narrowed(
        self, places: Integers, weights: Floats | None, folds: Callable[[], Folds] | None = None
    ) -> "MemoryEngine":
        """Some of these rows, by their places in this selection, with new weights."""
        rows = places if self._selection.rows is None else self._selection.rows[places]
        selection = Selection(rows, weights)
        return MemoryEngine(self.design, self._values, self._all_labels, selection, len(self.totals), folds)

    def restricted(self, encoding: Encoding) -> "MemoryEngine":
        values, selection = self._values, self._selection
        design = DesignMatrix.of(encoding, values, selection.rows)
        return MemoryEngine(design, values, self._all_labels, selection, len(self.totals), self.folds)

    def folds(self) -> Folds:
        assert self._make_folds is not None, "only training rows have folds"
        self._made_folds = self._made_folds or self._make_folds()
        return self._made_folds

    def folded(self) -> tuple["MemoryEngine", int]:
        folds, engine = self.folds(), copy(self)
        engine._folds, engine._whole = np.stack([folds.fit, folds.held]), None
        if (
            self.design.block_rows > 8 * self.design.light_block_rows
        ):  # Tuning so wide a model takes no Hessian.
            engine._cut(self.design.light_block_rows)
        return engine, len(folds.fit)


def label_totals(labels: Integers, weights: Floats | None, label_count: int) -> Floats:
    if weights is None and label_count == 2:
        events = np.count_nonzero(labels)
        return np.array([len(labels) - events, events], dtype=float)
    totals = np.zeros(label_count)
    for part in slices(len(labels), 2**17):  # bincount would first copy all the labels, as 64-bit numbers.
        totals += np.bincount(labels[part], None if weights is None else weights[part], label_count)
    return totals


def sample_shares(totals: Floats, rows: int) -> Floats:
    """Each label's share of a sample: equal, but for what a label with too few rows leaves to the others."""
    shares = np.zeros(len(totals))
    for done, label in enumerate(np.argsort(totals)):
        shares[label] = min(totals[label], (rows - shares.sum()) / (len(totals) - done))
    return shares


def label_places(labels: Integers, label_count: int) -> list[Integers]:
    dtype = np.int32 if len(labels) < 2**31 else np.int64

    def within(part: slice) -> list[Integers]:
        found = (np.flatnonzero(labels[part] == label) for label in range(label_count))
        return [np.add(places, part.start, dtype=dtype, casting="unsafe") for places in found]

    parts = [part for part, _ in split_into_blocks(None, len(labels), 2**18)]
    return list(map(np.concatenate, zip(*in_threads(within, parts), strict=True)))


def systematic_sample(
    members: list[Integers], weights: Floats | None, totals: Floats, size: int | Floats
) -> tuple[Integers, Floats]:
    """Places and new weights. One seeded draw from each stretch of a label's weight covers a sorted file.

    `members` holds each label's places. `size` is the number of rows, or the share to take of each label.
    """
    counts = np.array(list(map(len, members)))
    shares = (np.ceil(counts * size) if isinstance(size, np.ndarray) else sample_shares(counts, size)).astype(
        int
    )
    generator = np.random.default_rng(0)
    places, stands_for = [], []
    for member, share, total in zip(members, shares, totals, strict=True):
        if share == len(member):
            places.append(member)
            stands_for.append(np.ones(share) if weights is None else weights[member])
            continue
        marks = (np.arange(share) + generator.random(share)) * (total / share)
        drawn = marks.astype(np.intp) if weights is None else np.cumsum(weights[member]).searchsorted(marks)
        places.append(member.take(drawn, mode="clip"))
        stands_for.append(np.full(share, total / share))
    order = np.argsort(chosen := np.concatenate(places), kind="stable")
    return chosen[order].astype(np.intp), np.concatenate(stands_for)[order]
