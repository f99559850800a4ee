"""Training rows with more than a solver needs of them: their values, their numbers and their clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.expressions import Column
from oddsmith.formula.values import Values
from oddsmith.matrix.block import Block

Result = TypeVar("Result")


@dataclass(frozen=True)
class SourceBlock:
    """`place` is among the training rows, and `rows` counts in the source. `numbers` reads any column."""

    batch: Block
    values: Values
    place: slice
    rows: Integers
    numbers: Callable[[Column], Floats]
    clusters: Integers | None = None


class Stretches(Protocol):
    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result: ...
