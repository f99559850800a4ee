"""A mixed model's rows, in batches of whole groups, and whether they can tell the groups' variances."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.progress import count_pass
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, listed
from oddsmith.engine.engine import Engine, add_up
from oddsmith.formula.encoding import RandomTerm
from oddsmith.prepare.groups import AllRows, GroupBatch, GroupedRows, TermRows, all_rows
from oddsmith.solve.whitening import whiten

Batch = GroupBatch | AllRows
Merge = Callable[[Any, Any], Any]
# One pass: a kernel of a batch, and how its results merge.
Pass = Callable[[Callable[[Any], Any], Merge], Any]

# The share of its sum of squares that a slope's column must have to itself.
_DEPENDENT = 1e-14
# A sample takes one batch in so many.
_THINNING = 10
_FEWEST_SAMPLED_GROUPS = 100


class MixedRows(Struct, frozen=True):
    """Batches that share no group.

    Attributes:
        source: by the outermost grouping, or in one batch where the groupings cross.
        moments: for each term, the mean of z z' over the rows.
    """

    terms: tuple[RandomTerm, ...]
    source: GroupedRows | AllRows
    moments: tuple[Floats, ...]

    @classmethod
    def of(cls, engine: Engine) -> "MixedRows":
        """The engine's rows. It refuses a term whose variance has no estimate."""
        terms = engine.design.encoding.random_terms
        outer = min((term.grouping for term in terms), key=lambda grouping: len(grouping.columns))
        source: GroupedRows | AllRows
        if all(set(outer.columns) <= set(term.grouping.columns) for term in terms):
            source = GroupedRows.of(engine, outer)
            tallies = source.reduce(partial(_tallies, len(engine.totals)))
        else:
            source = all_rows(engine)
            tallies = _tallies(len(engine.totals), source)
        for term, (products, counts) in zip(terms, tallies, strict=True):
            _check_groups(term, *counts)
            _check_slopes(term, products)
        return cls(terms, source, tuple(products / engine.totals.sum() for products, _ in tallies))

    @property
    def are_crossed(self) -> bool:
        """Whether the groupings cross, so that a pass has one batch and takes one thread."""
        return isinstance(self.source, AllRows)

    def thinned(self) -> "MixedRows | None":
        """A few of the batches, if they are in memory and their groups are enough to suggest a variance."""
        source = self.source
        if isinstance(source, AllRows) or source.batches is None or len(source.batches) < _THINNING:
            return None
        batches = source.batches[_THINNING // 2 :: _THINNING]
        if sum(len(batch.codes) for batch in batches) < _FEWEST_SAMPLED_GROUPS:
            return None
        return replace(self, source=replace(source, batches=batches))

    def converted(self, convert: Callable[[Any], Any]) -> Pass:
        """Passes over the batches in another form. Those in memory are converted once."""
        source = self.source
        if isinstance(source, AllRows):
            return partial(_over_batches, [convert(source)])
        if source.batches is not None:
            return partial(_over_batches, list(map(convert, source.batches)))
        return partial(_over_partitions, source, convert)


def _over_batches(batches: list[Any], kernel: Callable[[Any], Any], merge: Merge = add_up) -> Any:
    count_pass()
    return reduce(merge, in_threads(kernel, batches))


def _over_partitions(
    rows: GroupedRows, convert: Callable[[Any], Any], kernel: Callable[[Any], Any], merge: Merge = add_up
) -> Any:
    return rows.reduce(partial(_after_converting, convert, kernel), merge)


def _after_converting(convert: Callable[[Any], Any], kernel: Callable[[Any], Any], batch: GroupBatch) -> Any:
    return kernel(convert(batch))


def _tallies(label_count: int, batch: Batch) -> tuple[tuple[Floats, Floats], ...]:
    """For each term: Z'WZ, and its counts of groups, of those with several rows, and with several labels."""
    weights = batch.block.counts()

    def tally(term: TermRows) -> tuple[Floats, Floats]:
        codes = term.codes - term.codes.min()
        size = int(codes.max()) + 1
        cells = codes + size * batch.block.labels.astype(np.intp)
        table = np.bincount(cells, weights, size * label_count).reshape(label_count, size)
        totals = table.sum(axis=0)
        counts = np.array([totals > 0, totals > 1, table.max(axis=0) < totals]).sum(axis=1)
        return (term.columns * weights) @ term.columns.T, counts

    return tuple(map(tally, batch.terms))


def _check_groups(term: RandomTerm, groups: int, repeated: int, varied: int) -> None:
    name = term.grouping.name
    if groups < 2:
        raise FitError(
            f"{name} has {counted(groups, 'group')} in the training rows, and a variance needs at least two. "
            f"Take {term.name} out of the formula."
        )
    if not repeated:
        raise FitError(
            f"Each of the {groups:,} groups of {name} has one row, so their variance can't be told from "
            f"chance. Take {term.name} out of the formula, or group by a column whose values repeat."
        )
    if not varied and term.intercept:
        raise FitError(
            f"The outcome never varies within a group of {name}, so the groups separate the labels, and "
            f"their variance has no finite estimate. Fit one row for each {name}, without {term.name}."
        )


def _check_slopes(term: RandomTerm, products: Floats) -> None:
    is_kept = whiten(products, _DEPENDENT * products.diagonal()).diagonal() > 0
    if not is_kept.all():
        names = [name for name, kept in zip(term.column_names, is_kept, strict=True) if not kept]
        raise FitError(
            f"In {term.name}, the slope of {listed(names)} has no variance of its own, because its column is "
            "constant or a combination of the others. Take it out of that term."
        )
