"""Blocks of training rows with more than a solver needs: their values, row numbers and clusters."""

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
    """A block, and where its rows came from.

    Attributes:
        values: The variables' values in these rows.
        place: Where they lie among the training rows.
        rows: Their numbers in the source table.
        numbers: Reads any column of the source in these rows.
        clusters: Each row's cluster, if clusters were asked for.
    """

    block: Block
    values: Values
    place: slice
    rows: Integers
    numbers: Callable[[Column], Floats]
    clusters: Integers | None = None


class BlockSource(Protocol):
    """Training rows that can be passed over as `SourceBlock`s."""

    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        """One pass over the complete training rows. `cluster` is a column's name, or an array."""
