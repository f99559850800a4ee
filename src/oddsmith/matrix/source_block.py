"""Blocks of training rows with more than a solver needs: their values, row numbers and clusters."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.expressions import Column
from oddsmith.formula.values import Values
from oddsmith.matrix.block import Block

Result = TypeVar("Result")


class SourceBlock(Struct, frozen=True):
    """A block, and where its rows came from.

    Attributes:
        values: The variables' values in these rows.
        place: Where they lie among the training rows.
        rows: Their numbers in the source table.
        numbers: Reads any column of the source in these rows.
        clusters: Each row's cluster, by the codes of `SampleLayout`. None makes each row a unit by itself.
        strata: Each row's stratum, if there are strata.
        read_replicates: Reads `replicate_weights`, if the design has them.
    """

    block: Block
    values: Values
    place: slice
    rows: Integers
    numbers: Callable[[Column], Floats]
    clusters: Integers | None = None
    strata: Integers | None = None
    read_replicates: Callable[[], Floats] | None = None

    def replicate_weights(self) -> Floats:
        """Shaped (rows, replicates): each replicate's whole weights, on the scale of the block's own."""
        assert self.read_replicates is not None, "the design has replicates"
        return self.read_replicates()


class BlockSource(Protocol):
    """Training rows that can be passed over as `SourceBlock`s."""

    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        """One pass over the complete training rows. `cluster`, a name or an array, replaces the design's."""
