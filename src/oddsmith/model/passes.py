"""A pass that scores a table partition by partition, in memory, from files or on Dask's workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.dataset.dataset import merge_by_name
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import ScoredRows

Found = TypeVar("Found")


@dataclass(frozen=True)
class RowCounts:
    """How many rows of a new table have a label and a weight, and how many lack one of them."""

    labelled: int = 0
    unlabelled: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(self.labelled + other.labelled, self.unlabelled + other.unlabelled)


@dataclass(frozen=True, kw_only=True)
class ScoredPartition:
    """The rows of one partition that belong to one split, such as the test rows, with their scores.

    Attributes:
        number: the partition's place in the table.
        height: the number of rows in the whole partition.
        source_rows: each row's number within the partition. None if they are all of its rows, in order.
        subject_codes: codes from 0, if this partition is the whole table.
        subjects: otherwise, the subjects as they are written.
        subject_keys: hashes of those, which are the same in every partition.
        counts: of the rows with and without a label, if the table is a new one.
    """

    number: int
    height: int
    linear_predictors: Floats
    labels: Integers
    weights: Floats | None
    source_rows: Integers | None = None
    subject_codes: Integers | None = None
    subjects: pl.Series | None = None
    subject_keys: Numbers | None = None
    times: Floats | None = None
    counts: RowCounts = RowCounts()

    def scored(self, equations: Equations) -> ScoredRows:
        """These rows by themselves."""
        return ScoredRows(equations, self.linear_predictors, self.labels, self.weights)


@dataclass(frozen=True)
class ScoringPass:
    """How to score a table's parts. It is run again for each sum over rows that are too many to hold.

    Attributes:
        reduce: calls a function on each partition, and merges the results in order.
        score: takes what `reduce` gives for a partition, and scores each part's rows in it.
        time_edges: cuts the times into periods, which resamples keep whole.
    """

    reduce: Callable[[Callable[..., Any], Callable[[Any, Any], Any]], Any]
    score: Callable[..., Mapping[str, ScoredPartition]]
    time_edges: Floats | None = None

    def run(
        self,
        functions: Mapping[str, Callable[[ScoredPartition], Found]],
        merge: Callable[[Found, Found], Found],
    ) -> dict[str, Found]:
        """One pass, in which each part has a function of its own."""
        job = partial(_on_parts, self.score, functions)
        found: dict[str, Found] = self.reduce(job, partial(merge_by_name, merge))
        return found


def _on_parts(
    score: Callable[..., Mapping[str, ScoredPartition]],
    functions: Mapping[str, Callable[[ScoredPartition], Found]],
    *partition: Any,
) -> dict[str, Found]:
    parts = score(*partition)
    return {part: function(parts[part]) for part, function in functions.items()}
