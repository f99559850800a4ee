"""The pass over an outcome that finds its classes.

Each partition counts its labels as they are spelt. The classes, their order and the event are then read from
those counts, just as they would be from the whole column.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.levels import MISSING, recode
from oddsmith.columns.outcome.labels import MAX_LABELS, Labels, Outcome, distinct_labels
from oddsmith.columns.outcome.order import read_labels
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.sampling.counts import ClassCounts, label_totals

Extra = TypeVar("Extra")

# More labels than this are shares or will be refused, and so many from each partition show which.
_MOST_SPELLINGS = 10 * MAX_LABELS


class SpeltLabels(Struct, frozen=True):
    """One partition's labels, as `codes` into its distinct `values`. `outcome` says what is declared."""

    name: str
    codes: Integers
    values: list[Any]
    outcome: Outcome

    @classmethod
    def of(cls, labels: Any, name: str) -> "SpeltLabels":
        """From an `Outcome`, a series or an array."""
        codes, values, coding = distinct_labels(labels, name)
        outcome = labels if isinstance(labels, Outcome) else Outcome(labels)
        return cls(name, codes, values, replace(outcome, values=None, coding=coding))

    def recoded(self, class_of: Mapping[Any, int]) -> Integers:
        """Each row's class, or -1."""
        lookup = [class_of.get(value, MISSING) for value in self.values]
        if lookup == list(range(len(lookup))):
            return self.codes.astype(np.int8, copy=False)
        return recode(self.codes, lookup, np.int8)


class LabelCounts(Struct, frozen=True):
    """By one partition's distinct `values`: all their `rows`, and the `counts` of those that have weight.

    `weight` is that of every row, with or without a label.
    """

    name: str
    outcome: Outcome
    values: list[Any]
    rows: Floats
    counts: ClassCounts
    weight: float
    is_weighted: bool

    @classmethod
    def of(cls, labels: SpeltLabels, weights: Floats | None) -> "LabelCounts":
        """Count one partition. No weight may be missing."""
        size = len(labels.values)
        counts = ClassCounts.of(labels.codes, weights, size)
        if weights is None:
            return cls(
                labels.name, labels.outcome, labels.values, counts.weights, counts, len(labels.codes), False
            )
        rows = label_totals(labels.codes, None, size)
        return cls(labels.name, labels.outcome, labels.values, rows, counts, float(weights.sum()), True)

    def truncated(self) -> "LabelCounts":
        """In a size that doesn't grow with the rows."""
        kept = slice(_MOST_SPELLINGS)
        counts = replace(self.counts, rows=self.counts.rows[kept], weights=self.counts.weights[kept])
        return replace(self, values=self.values[kept], rows=self.rows[kept], counts=counts)

    def by_class(self, class_of: Mapping[Any, int], class_count: int) -> ClassCounts:
        """The counts, once the class of each value is known."""
        places = np.array([class_of[value] + 1 for value in self.values], dtype=np.intp)
        rows = np.bincount(places, self.counts.rows, class_count + 1)[1:]
        weights = np.bincount(places, self.counts.weights, class_count + 1)[1:]
        return ClassCounts(rows.astype(np.int64), weights.astype(float), self.counts.are_frequencies)


@dataclass(frozen=True)
class LabelPass(Generic[Extra]):
    """What the pass found.

    Attributes:
        labels: The classes in order, with any notes on them.
        codes: The class of each value as it is spelt, or -1. Shares have none.
        partitions: By number, the counts of each partition that has rows.
        extras: By number, whatever else its reader gave.
    """

    labels: Labels
    codes: dict[Any, int]
    partitions: dict[int, LabelCounts]
    extras: dict[int, Extra]

    @property
    def counts(self) -> dict[int, ClassCounts]:
        """By partition, the rows and the weight of each class."""
        class_count = len(self.labels.values)
        return {number: each.by_class(self.codes, class_count) for number, each in self.partitions.items()}

    @property
    def unlabelled(self) -> float:
        """The weight of the rows that are in no class."""
        labelled = sum(each.weights.sum() for each in self.counts.values())
        return float(sum(each.weight for each in self.partitions.values()) - labelled)


def label_pass(
    dataset: Dataset,
    read: Callable[[LoadedPartition], tuple[LabelCounts, Extra]],
    *,
    column: str | None,
    event: Any = None,
    ordered: Any = None,
    binary: bool = False,
    weights_count: bool | None = True,
    has_domain: bool = False,
) -> LabelPass[Extra]:
    """Find the classes of the outcome in `column`, or of one that comes beside the table.

    `read` counts one partition's labels, and may learn something else in the same pass. Labels are judged
    rare or stray by their rows unless the `weights_count`; None means that they do if they are whole. The
    other options are those of `read_labels`.
    """
    found = dataset.map(partial(_read_partition, read, not dataset.in_memory))
    partitions = {number: counts for number, counts, _ in found}
    first = next(iter(partitions.values()))
    if has_domain and not any(each.counts.rows.any() for each in partitions.values()):
        raise DataError("No row that has a label and a weight is in the domain. Check its condition.")
    if weights_count is None:
        weights_count = all(each.counts.are_frequencies for each in partitions.values())
    values, rows, weights = _summed(list(partitions.values()), weights_count)

    if column is not None:
        outcome = Outcome.of(dataset.head, column)
        dtype = outcome.values.dtype
        declared = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None
    else:
        outcome = first.outcome
        declared = None if outcome.coding is None else values
    labels = read_labels(
        replace(outcome, values=_as_column(first.name, values, declared), repeats=rows),
        first.name,
        event=event,
        ordered=ordered,
        weights=weights if first.is_weighted else None,
        binary=binary,
    )
    codes = {} if labels.are_shares else dict(zip(values, labels.codes.tolist(), strict=True))
    return LabelPass(labels, codes, partitions, {number: extra for number, _, extra in found})


def _summed(partitions: list[LabelCounts], weights_count: bool) -> tuple[list[Any], Floats, Floats]:
    """The distinct values of the whole table, with the rows and the weight of each."""
    first = partitions[0]
    sizes = [each.counts.weights if weights_count else each.counts.rows.astype(float) for each in partitions]
    if len(partitions) == 1:
        return first.values, first.rows, sizes[0]
    values = list(dict.fromkeys(value for each in partitions for value in each.values))
    places = {value: place for place, value in enumerate(values)}
    rows = np.zeros(len(values))
    weights = np.zeros(len(values))
    for each, size in zip(partitions, sizes, strict=True):
        own = [places[value] for value in each.values]
        np.add.at(rows, own, each.rows)
        np.add.at(weights, own, size)
    return values, rows, weights


def _read_partition(
    read: Callable[[LoadedPartition], tuple[LabelCounts, Extra]], truncate: bool, partition: LoadedPartition
) -> tuple[int, LabelCounts, Extra]:
    counts, extra = read(partition)
    return partition.number, counts.truncated() if truncate else counts, extra


def _as_column(name: str, values: list[Any], declared: Sequence[str] | None) -> Any:
    """The distinct values as a column. Numbers need no Polars, which a forked process may not have."""
    if not any(isinstance(value, str) for value in values):
        return values
    # Partitions that don't all keep to the `declared` categories have no one order.
    is_declared = declared is not None and set(values) <= set(declared)
    return pl.Series(name, values, pl.Enum(declared or ()) if is_declared else None, strict=False)
