"""Rows in pieces, on disk or on a cluster. Each piece is summed by the engine for rows in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.progress import unheard
from oddsmith.columns.matrices import is_sparse
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.engine.engine import Engine, Kernel, Result, add_up
from oddsmith.engine.memory import MemoryEngine, label_places, label_totals, sample_shares, systematic_sample
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.values import Rows, Values
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.design import DesignMatrix, probe_rows
from oddsmith.sampling.assign_splits import ByKey, Cells, Count, Dealer, Units, fold_by_rank
from oddsmith.sampling.splits import Folds, Ranks, Selection

_MOST_SAMPLE_ROWS = 200_000
_MOST_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS = 20_000
_FRAGMENT_ROWS = 4096
# Blocks are never kept, so a longer table calls for no other plan, nor for the compiler's memory.
_LONGEST_PLAN = 2**21
# Nanoseconds to read and encode one number.
_READING = 6.0


class Opened(Protocol):
    """A piece as a fit sees it."""

    codes: Integers

    @property
    def values(self) -> Values: ...
    @property
    def training(self) -> Selection: ...
    def units(self, selection: Selection, keyed: bool) -> Units: ...
    def cells(self, selection: Selection) -> Cells: ...
    def table_of(self, rows: Integers) -> Table: ...


class Reader(Protocol):
    @property
    def is_keyed(self) -> bool:
        """Whether folds go by subject or time."""

    @property
    def seed(self) -> int: ...
    def open(self, slab: LoadedPartition, ticket: Any) -> Opened: ...
    def values(self, table: Table) -> Values: ...


class Drawn(NamedTuple):
    """A piece's share of the solver's sample."""

    table: Table
    labels: Integers
    weights: Floats


def sample_rates(counts: Collection[Count], width: int) -> Floats:
    """The share of each label's rows to draw."""
    rows = np.sum([count.rows for count in counts], axis=0)
    size = min(_MOST_SAMPLE_ROWS, _MOST_SAMPLE_CELLS // max(width, 1), rows.sum() // 10)
    size = max(size, _FEWEST_SAMPLE_ROWS) if rows.sum() >= 3 * _FEWEST_SAMPLE_ROWS else 100
    rates: Floats = sample_shares(rows, size) / np.maximum(rows, 1)
    return rates


def draw(piece: Opened, selection: Selection, rates: Floats) -> list[Drawn]:
    rows = np.arange(len(piece.codes)) if selection.rows is None else selection.rows
    if not len(rows):
        return []
    labels = piece.codes[rows]
    totals = label_totals(labels, selection.weights, len(rates))
    places, weights = systematic_sample(label_places(labels, len(rates)), selection.weights, totals, rates)
    return [Drawn(piece.table_of(rows[places]), labels[places], weights)]


def merge_drawn(earlier: list[Drawn], later: list[Drawn]) -> list[Drawn]:
    """Short shares are joined as they come, so that a longer table's sample isn't in more fragments."""
    if earlier and later and len(earlier[-1].labels) < _FRAGMENT_ROWS:
        return [*earlier[:-1], joined([earlier[-1], later[0]]), *later[1:]]
    return earlier + later


def joined(drawn: Sequence[Drawn]) -> Drawn:
    tables, labels, weights = zip(*drawn, strict=True)
    if not tables[0].bare:
        frame = pl.concat([table.frame for table in tables], how="vertical_relaxed", rechunk=True)
        table = tables[0].with_frame(frame)
    elif is_sparse(tables[0].matrix(MATRIX_NAME)):
        from scipy.sparse import vstack

        table = Table(matrix=vstack([table.matrix(MATRIX_NAME) for table in tables], format="csr"))
    else:
        table = Table(matrix=np.concatenate([table.matrix(MATRIX_NAME) for table in tables]))
    return Drawn(table, np.concatenate(labels), np.concatenate(weights))


class SampleEngine(MemoryEngine):
    """A pass over the sample isn't one over the data, so it isn't counted."""

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        with unheard():
            return super().reduce(kernel, merge)


class PieceEngine(MemoryEngine):
    """It serves one pass, so each block is encoded only when its turn comes, and stays in the cache."""

    def _prepare(self, blocks: list[Rows]) -> list[Callable[[], MatrixBlock]]:
        # No closure over self: a cycle would keep the piece's rows until the next collection.
        return [partial(_block, self.design, self._values, rows) for rows in blocks]


def _block(design: DesignMatrix, values: Values, rows: Rows) -> MatrixBlock:
    return design.loader(values, rows)()


class Share(NamedTuple):
    """What one piece is told: its reader's `ticket`, and its ranks in each dealing of folds."""

    ticket: Any
    ranks: tuple[Ranks | None, ...] = ()


@dataclass(frozen=True)
class View:
    """The training rows that each of `folds` in turn fits. One dealer more gives their own folds."""

    reader: Reader
    dealers: tuple[Dealer, ...] = ()
    folds: tuple[int, ...] = ()

    def open(self, slab: LoadedPartition, share: Share) -> tuple[Opened, Selection, Folds | None]:
        piece = self.reader.open(slab, share.ticket)
        selection = piece.training
        for depth, (dealer, ranks) in enumerate(zip(self.dealers, share.ranks, strict=True)):
            fit, held = np.split(dealer.weights(piece.units(selection, isinstance(dealer, ByKey)), ranks), 2)
            if depth == len(self.folds):
                return piece, selection, Folds(fit, held)
            inside = np.flatnonzero(weights := fit[self.folds[depth]])
            rows = inside if selection.rows is None else selection.rows[inside]
            selection = Selection(rows, None if selection.weights is None else weights[inside])
        return piece, selection, None


@dataclass(eq=False)
class PartitionedEngine(Engine):
    """`shares` and `counts` list the pieces that hold any of these rows."""

    dataset: Dataset
    view: View
    shares: Mapping[int, Share]
    counts: Mapping[int, Count]
    design: DesignMatrix
    drawn: Drawn | None = None
    label_sums: Floats | None = None

    def __post_init__(self) -> None:
        self.rows = int(sum(count.rows.sum() for count in self.counts.values()))
        self.totals = np.sum([count.weights for count in self.counts.values()], axis=0)
        self.reading_cost = _READING * (len(self.design.dense_columns) + 3 * self.design.sparse_entries + 3)
        self._folded: tuple[PartitionedEngine, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A kernel that mentions its engine must not take the sample and the cluster along."""
        return {name: getattr(self, name) for name in ("design", "rows", "totals", "reading_cost")}

    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        job = partial(_sum_piece, self.view, self.design, len(self.totals), kernel, merge)
        return self.dataset.reduce(job, merge, self.shares)

    def sample(self, rows: int) -> Engine:
        """Always the same sample: it is as large as is useful, and came with another pass if it could."""
        values, (_, labels, weights) = self._sample_values(), self._drawn()
        return SampleEngine(self.design, values, labels, Selection(None, weights), len(self.totals))

    def _sample_values(self) -> Values:
        return self.view.reader.values(self._drawn().table)

    def _drawn(self) -> Drawn:
        if self.drawn is None:
            rates = sample_rates(self.counts.values(), len(self.design.dense_columns))
            drawn = self.dataset.reduce(partial(_draw, self.view, rates), merge_drawn, self.shares)
            self.drawn = joined(drawn)
        return self.drawn

    def folded(self) -> tuple["PartitionedEngine", int]:
        if len(self.view.dealers) > len(self.view.folds):
            return self, self.view.dealers[-1].roles // 2
        if self._folded is None:
            dealer, ranks = self._deal_folds()
            view = replace(self.view, dealers=(*self.view.dealers, dealer))
            shares = {
                number: Share(share.ticket, (*share.ranks, own))
                for (number, share), own in zip(self.shares.items(), ranks, strict=True)
            }
            self._folded = replace(self, view=view, shares=shares), dealer.roles // 2
        return self._folded

    def _deal_folds(self) -> tuple[Dealer, Sequence[Ranks | None]]:
        reader = self.view.reader
        if not reader.is_keyed:
            return fold_by_rank(list(self.counts.values()), reader.seed)
        cells = self.dataset.reduce(partial(_cells, self.view), Cells.merged, self.shares)
        return cells.folds(reader.seed), [None] * len(self.shares)

    def by_fold(self) -> list["PartitionedEngine"]:
        """An engine for the rows that each fold fits."""
        whole, folds = self.folded()
        found = self.dataset.map(partial(_count_folds, whole.view, len(self.totals)), whole.shares)
        engines = []
        for fold in range(folds):
            counts = {number: own[fold] for number, own in zip(whole.shares, found, strict=True)}
            counts = {number: count for number, count in counts.items() if count.rows.any()}
            view = replace(whole.view, folds=(*whole.view.folds, fold))
            shares = {number: whole.shares[number] for number in counts}
            engines.append(PartitionedEngine(self.dataset, view, shares, counts, self.design))
        return engines

    def restricted(self, encoding: Encoding) -> "PartitionedEngine":
        return replace(self, design=design_of(encoding, self._sample_values(), self.rows), label_sums=None)


def design_of(encoding: Encoding, sample: Values, rows: int) -> DesignMatrix:
    # Rows picked by number are copied, where a slice would take the whole sample to every worker.
    probe = sample.take(np.arange(sample.count)[probe_rows(None, sample.count)])
    return DesignMatrix(encoding, probe, min(rows, _LONGEST_PLAN))


def _sum_piece(
    view: View,
    design: DesignMatrix,
    label_count: int,
    kernel: Kernel[Result],
    merge: Callable[[Result, Result], Result],
    slab: LoadedPartition,
    share: Share,
) -> Result:
    piece, selection, folds = view.open(slab, share)
    engine = PieceEngine(
        design, piece.values, piece.codes, selection, label_count, None if folds is None else lambda: folds
    )
    return (engine if folds is None else engine.folded()[0]).reduce(kernel, merge)


def _draw(view: View, rates: Floats, slab: LoadedPartition, share: Share) -> list[Drawn]:
    return draw(*view.open(slab, share)[:2], rates)


def _cells(view: View, slab: LoadedPartition, share: Share) -> Cells:
    piece, selection, _ = view.open(slab, share)
    return piece.cells(selection)


def _count_folds(view: View, label_count: int, slab: LoadedPartition, share: Share) -> list[Count]:
    piece, selection, folds = view.open(slab, share)
    assert folds is not None
    labels = piece.units(selection, keyed=False).labels
    return [Count.of(labels, weights.astype(float), label_count) for weights in folds.fit]
