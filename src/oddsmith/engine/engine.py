"""`Engine`: all that a solver may ask of its rows.

A solver never sees the rows. It hands the engine a *kernel*, a function of one block, and gets the sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from operator import add
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.values import Values
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.sampling.assign_splits import Assignment
from oddsmith.sampling.splits import Selection

Result = TypeVar("Result")
Kernel = Callable[[Block], Result]


def add_up(left: Any, right: Any) -> Any:
    """Add numbers and arrays, through any nesting of tuples."""
    if isinstance(left, tuple):
        return tuple(map(add_up, left, right))
    return left + right


class LoadedRows(Struct, frozen=True):
    """One partition's `values` and `labels`, with the `selection` of them that an engine has."""

    values: Values
    labels: Integers
    selection: Selection


class Engine(ABC):
    """Some weighted, labelled rows of a design matrix.

    Attributes:
        rows: How many there are.
        totals: The weight of each class.
        in_memory: Whether they are one partition that stays loaded.
        reading_cost: The nanoseconds that every pass spends on fetching a row.
        label_sums: The count and the weight of each class in the intercept's column and in each factor's,
            shaped (2, classes, columns), if they are known without a pass.
    """

    design: DesignMatrix
    rows: int
    totals: Floats
    in_memory: bool = False
    reading_cost: float = 0.0
    label_sums: Floats | None = None

    @abstractmethod
    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """One pass. Blocks merge in order, so the bits don't depend on the number of threads."""

    @abstractmethod
    def reduce_loaded(
        self, function: Callable[[LoadedRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass over whole partitions, for a caller that cuts its own blocks."""

    @abstractmethod
    def sample(self, rows: int) -> "Engine":
        """About so many rows in memory, rich in the rare classes and weighted to stand for all."""

    @abstractmethod
    def restricted(self, encoding: Encoding) -> "Engine":
        """The same rows with some of the terms."""

    @abstractmethod
    def folded(self) -> "tuple[Engine, int]":
        """The same rows, in blocks that carry their folds, and the number of folds."""

    @abstractmethod
    def fold_engines(self) -> "Iterator[Engine]":
        """For each fold, an engine over the rows that it fits."""

    @abstractmethod
    def fold_assignment(self) -> Assignment:
        """The rule that gives each partition's rows these folds."""

    def map(self, kernel: Kernel[Result]) -> list[Result]:
        """Each block's result, in order."""
        return self.reduce(lambda block: [kernel(block)], add)

    def gather(self, kernel: Kernel[tuple[Floats, Floats]], most: int) -> tuple[Floats, Floats]:
        """The `most` items with the lowest keys. The kernel gives a block's keys and items."""

        def keep_lowest(keys: Floats, items: Floats) -> tuple[Floats, Floats]:
            kept = np.argsort(keys, kind="stable")[:most]
            return keys[kept], items[kept]

        return self.reduce(
            lambda block: keep_lowest(*kernel(block)),
            lambda left, right: keep_lowest(*map(np.concatenate, zip(left, right, strict=True))),
        )
