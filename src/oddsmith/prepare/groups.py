"""An engine's rows by group, for likelihoods in which a group, and not a row, is the independent unit.

`GroupedRows` is to such a likelihood what `Engine` is to a plain one: a kernel is summed over *batches*,
each of which holds some whole groups. Groups that cross can't be batched, so `all_rows` gives them at once.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.progress import count_pass
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, option
from oddsmith.engine.engine import Engine, LoadedRows, Result, add_up
from oddsmith.formula.groupings import Grouping, codes_key
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix

_BATCH_ROWS = 2**13


class TermRows(Struct, frozen=True):
    """A random term in some rows.

    Attributes:
        codes: Each row's group.
        columns: (effects, rows): Z, what each of a group's effects is multiplied by. It isn't centred.
        group_count: The groups of all the training rows.
    """

    codes: Integers
    columns: Floats
    group_count: int


class AllRows(Struct, frozen=True):
    """A `block` of the design matrix, with each of the encoding's random `terms` in the same rows."""

    block: Block
    terms: tuple[TermRows, ...]


class GroupBatch(Struct, frozen=True, dict=True):
    """Some whole groups, one after another.

    Attributes:
        terms: Each of the encoding's random terms, in these rows.
        starts: Group j has the rows from `starts[j]` up to `starts[j + 1]`.
        codes: Each group's code among those of all the training rows.
    """

    block: Block
    terms: tuple[TermRows, ...]
    starts: Integers
    codes: Integers

    @property
    def columns(self) -> Floats:
        """(effects, rows): Z of the first random term."""
        return self.terms[0].columns

    @cached_property
    def sizes(self) -> Integers:
        """The rows of each group."""
        return np.diff(self.starts)


class GroupedRows(Struct, frozen=True, eq=False):
    """An engine's rows, as batches of whole groups.

    Attributes:
        group_count: One more than the highest code of a group.
        key: The name of the groups' codes among the rows' values.
        batch_rows: About how many rows a batch has. A larger group is a batch of its own.
        batches: Those of rows in memory, which are sorted and encoded once. Other rows are in every pass.
    """

    engine: Engine
    group_count: int
    key: str
    batch_rows: int
    batches: list[GroupBatch] | None

    @classmethod
    def of(
        cls, engine: Engine, grouping: Grouping | None = None, batch_rows: int = _BATCH_ROWS
    ) -> "GroupedRows":
        """By this grouping; or else by the encoding's matched sets, or by its first random term's."""
        encoding = engine.design.encoding
        if grouping is not None:
            columns = grouping.columns
        else:
            columns = encoding.strata or encoding.random_terms[0].grouping.columns
        key = codes_key(columns)
        if engine.in_memory:
            batches = engine.reduce_loaded(partial(_batches, engine.design, key, batch_rows), add)
            return cls(engine, int(batches[-1].codes[-1]) + 1, key, batch_rows, batches)
        partitions_of_group = np.bincount(np.concatenate(engine.reduce_loaded(partial(_codes, key), add)))
        _refuse_divided(":".join(columns), int(np.count_nonzero(partitions_of_group > 1)))
        return cls(engine, len(partitions_of_group), key, batch_rows, None)

    @property
    def in_memory(self) -> bool:
        """Whether a pass costs no reading."""
        return self.batches is not None

    def reduce(
        self, kernel: Callable[[GroupBatch], Result], merge: Callable[[Result, Result], Result] = add_up
    ) -> Result:
        """One pass. Batches merge in order, so the bits don't depend on the number of threads."""
        if self.batches is None:
            job = partial(_sum_batches, self.engine.design, self.key, self.batch_rows, kernel, merge)
            return self.engine.reduce_loaded(job, merge)
        count_pass()
        return reduce(merge, in_threads(kernel, self.batches))

    def map(self, kernel: Callable[[GroupBatch], Result]) -> list[Result]:
        """Each batch's result, in order."""
        return self.reduce(lambda batch: [kernel(batch)], add)


def all_rows(engine: Engine) -> AllRows:
    """Every row at once, in the table's order. They must be in memory."""
    if not engine.in_memory:
        terms = " + ".join(term.name for term in engine.design.encoding.random_terms)
        raise DataError(
            f"{terms} can be fitted only to rows in memory, since its groups can't be taken one at a time. "
            f"Give {option('stream', False)} with a table on this machine, or keep one grouping factor."
        )
    places = np.arange(engine.rows)
    encoded: list[AllRows] = engine.reduce_loaded(lambda rows: [_encode(engine.design, rows, places)], add)
    return encoded[0]


def _order_by(codes: Integers) -> Integers:
    """A stable sort, 16 bits at a time: only for so few does NumPy use a radix sort, which is far faster."""
    if (codes[1:] >= codes[:-1]).all():
        return np.arange(len(codes))
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    for shift in range(16, int(codes.max()).bit_length(), 16):
        order = order[np.argsort((codes[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def _refuse_divided(name: str, count: int) -> None:
    if count:
        raise DataError(
            f"{name} has {counted(count, 'group')} with rows in more than one partition, and a group must "
            f"be fitted whole. Save the table with each {name} in one file, repartition a Dask frame by "
            f"{name}, or hold the rows in memory with {option('stream', False)}."
        )


# What a pass does with one partition. On a cluster, these run on the workers.


def _codes(key: str, rows: LoadedRows) -> list[Integers]:
    return [np.unique(rows.selection.pick(rows.values.columns[key]))]


def _batches(design: DesignMatrix, key: str, batch_rows: int, rows: LoadedRows) -> list[GroupBatch]:
    return list(in_threads(lambda make: make(), _batch_makers(design, key, batch_rows, rows)))


def _sum_batches(
    design: DesignMatrix,
    key: str,
    batch_rows: int,
    kernel: Callable[[GroupBatch], Result],
    merge: Callable[[Result, Result], Result],
    rows: LoadedRows,
) -> Result:
    return reduce(
        merge, in_threads(lambda make: kernel(make()), _batch_makers(design, key, batch_rows, rows))
    )


def _batch_makers(
    design: DesignMatrix, key: str, batch_rows: int, rows: LoadedRows
) -> list[Callable[[], GroupBatch]]:
    """Sort the rows by group, and cut them at the first group's edge after each even share of them."""
    codes = rows.selection.pick(rows.values.columns[key])
    order = _order_by(codes)
    codes = codes[order].astype(np.intp)
    starts = np.concatenate([[0], np.flatnonzero(codes[1:] != codes[:-1]) + 1, [len(codes)]])
    shares = np.linspace(0, len(codes), max(round(len(codes) / batch_rows), 1) + 1)
    cuts = np.unique(starts.searchsorted(shares)).tolist()

    def batch(edges: Integers) -> GroupBatch:
        encoded = _encode(design, rows, order[edges[0] : edges[-1]])
        return GroupBatch(encoded.block, encoded.terms, edges - edges[0], codes[edges[:-1]])

    return [partial(batch, starts[first : last + 1]) for first, last in pairwise(cuts)]


def _encode(design: DesignMatrix, rows: LoadedRows, places: Integers) -> AllRows:
    """The rows at these places among the selected ones."""
    selection = rows.selection
    chosen = places if selection.rows is None else selection.rows[places]
    values = rows.values.take(chosen)
    weights = None if selection.weights is None else selection.weights[places]
    block = Block(design.loader(values, slice(None))(), rows.labels[chosen], weights, values.offset)
    terms = tuple(
        TermRows(term.codes(values).astype(np.intp), term.columns(values), term.grouping.count)
        for term in design.encoding.random_terms
    )
    return AllRows(block, terms)
