"""The ways in which a block of the design matrix holds columns that we don't write out ourselves."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.records import cached_property, replace
from oddsmith.formula.encoding import Slot
from oddsmith.formula.values import Rows


class BorrowedMatrix(Struct, frozen=True, dict=True):
    """Some rows of the user's own matrix, which is too large to copy. It is centred as it is used.

    Attributes:
        matrix: Rows by members, in the user's type and order.
        centres: What is taken off each member.
        far: Whether a product would lose digits unless the centres were taken off first.
        chosen: Some rows of a matrix in C order. They stay where they are until BLAS needs them side by side.
    """

    matrix: Numbers
    centres: Floats
    far: bool
    chosen: Integers | None = None

    @property
    def rows(self) -> Integers:
        """The numbers of its rows in `matrix`."""
        return np.arange(len(self.matrix)) if self.chosen is None else self.chosen

    @cached_property
    def values(self) -> Numbers:
        """Its rows side by side, not centred."""
        return self.matrix if self.chosen is None else self.matrix.take(self.chosen, 0)

    @cached_property
    def for_blas(self) -> tuple[Floats, Floats]:
        """Float64 values, and the centres that are still to be taken off them."""
        values = self.values
        if self.far:
            return values - self.centres, np.zeros_like(self.centres)
        if values.dtype != np.float64 or values.itemsize not in values.strides:
            values = values.astype(np.float64)
        return values, self.centres

    def take(self, rows: Rows) -> "BorrowedMatrix":
        """Some of its rows, without a copy where the matrix's order allows."""
        if self.chosen is not None:
            return replace(self, chosen=self.chosen[rows])
        if isinstance(rows, slice) or not self.matrix.flags.c_contiguous:
            return replace(self, matrix=self.matrix[rows])
        return replace(self, chosen=np.ascontiguousarray(rows, np.intp))

    def take_members(self, members: Integers) -> "BorrowedMatrix":
        """A copy of some of its columns, in the matrix's own order."""
        values = self.values
        chosen = values.take(members, axis=1) if values.flags.c_contiguous else values[:, members]
        return BorrowedMatrix(chosen, self.centres[members], self.far)


class CompressedRows(NamedTuple):
    """A sparse matrix. Row i has `data[k]` in column `indices[k]`, for k in `starts[i] : starts[i + 1]`."""

    starts: Integers
    indices: Integers
    data: Floats

    @property
    def compressed(self) -> "CompressedRows":
        """Itself. `CodedColumns` can be turned into this form too."""
        return self


def slot_rows(slots: list[Slot], count: int) -> CompressedRows:
    """One entry for each slot in every row."""
    indices = np.empty((count, len(slots)), np.uint32)
    data = np.empty((count, len(slots)))
    for place, slot in enumerate(slots):
        indices[:, place], data[:, place] = slot.entries()
    starts = np.arange(0, indices.size + 1, len(slots), dtype=np.uint64)
    return CompressedRows(starts, indices.ravel(), data.ravel())


class ColumnPlaces(Struct, frozen=True):
    """Which of the design matrix's columns each part of a block holds.

    Attributes:
        width: The number of columns in all.
        own: Those that we computed.
        borrowed: Those of the user's matrix.
        dense: The own ones, then the borrowed ones.
        first_sparse: The column that the sparse part counts from.
    """

    width: int
    own: slice | Integers
    borrowed: slice
    dense: slice | Integers
    first_sparse: int = 0
