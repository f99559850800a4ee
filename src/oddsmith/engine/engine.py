"""What a solver may ask of a selection of rows, wherever they are held."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import add
from typing import Any, TypeVar

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.formula.encoding import Encoding
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix

Result = TypeVar("Result")
Kernel = Callable[[Block], Result]


def add_up(left: Any, right: Any) -> Any:
    """Add numbers and arrays, through any nesting of tuples."""
    return tuple(map(add_up, left, right)) if isinstance(left, tuple) else left + right


class Engine(ABC):
    """`rows` counts the rows; `totals` holds each label's weight."""

    design: DesignMatrix
    rows: int
    totals: Floats
    # Nanoseconds that every pass spends on fetching a row.
    reading_cost: float = 0.0
    # (rows or weight, labels, columns) for the intercept and each factor, if known without a pass.
    label_sums: Floats | None = None

    @abstractmethod
    def reduce(self, kernel: Kernel[Result], merge: Callable[[Result, Result], Result] = add_up) -> Result:
        """One pass. Blocks merge in order, so the bits don't depend on the number of threads."""

    @abstractmethod
    def sample(self, rows: int) -> "Engine":
        """About so many rows in memory, rich in the rare labels and weighted to stand for all."""

    @abstractmethod
    def folded(self) -> "tuple[Engine, int]":
        """The same rows, in batches that carry their folds, and the number of folds."""

    @abstractmethod
    def restricted(self, encoding: Encoding) -> "Engine":
        """The same rows with some of the terms."""

    def map(self, kernel: Kernel[Result]) -> list[Result]:
        """Each block's result, in order."""
        return self.reduce(lambda batch: [kernel(batch)], add)

    def gather(self, kernel: Kernel[tuple[Floats, Floats]], most: int) -> tuple[Floats, Floats]:
        """The `most` items with the lowest keys. The kernel gives a block's keys and items."""

        def lowest(keys: Floats, items: Floats) -> tuple[Floats, Floats]:
            kept = np.argsort(keys, kind="stable")[:most]
            return keys[kept], items[kept]

        return self.reduce(
            lambda batch: lowest(*kernel(batch)),
            lambda left, right: lowest(*map(np.concatenate, zip(left, right, strict=True))),
        )
