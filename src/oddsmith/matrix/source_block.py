"""Training rows with more than a solver needs of them: their values, their numbers and their clusters."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.frozen import Frozen
from oddsmith.formula.expressions import Column
from oddsmith.formula.values import Values
from oddsmith.matrix.block import Batch

Result = TypeVar("Result")


class Stretch(Frozen):
    """`place` is among the training rows, and `rows` counts in the source. `numbers` reads any column."""

    batch: Batch
    values: Values
    place: slice
    rows: Integers
    numbers: Callable[[Column], Floats]
    clusters: Integers | None = None


class Stretches(Protocol):
    def over_stretches(
        self,
        kernel: Callable[[Stretch], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result: ...
