"""An array or a sparse matrix as a table."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.base.arrays import Integers
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.matrices import Matrix, is_sparse, stack_matrices
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.names import match_column
from oddsmith.columns.options import Codes
from oddsmith.columns.table import MATRIX_NAME, Kind, Table


@dataclass(frozen=True, eq=False)
class MatrixTable(Table):
    """A table whose one column is the group `x`, with the members `x1`, `x2`, ...

    It holds the user's own matrix, and Polars has no part in fitting it. That keeps fits from arrays quick,
    and lets them run in a forked process, where Polars' threads are gone.
    """

    values: Matrix
    metadata: Metadata = Metadata()

    members_are_terms = True

    @property
    def height(self) -> int:
        """The matrix's number of rows."""
        return int(self.values.shape[0])

    def estimated_bytes(self) -> int:
        """Eight bytes for each stored number."""
        return 8 * int(self.values.size)

    @property
    def names(self) -> list[str]:
        """Just the group `x`."""
        return [MATRIX_NAME]

    def kind(self, name: str) -> Kind:
        """`x` is a group, and its members are numbers."""
        return "group" if name == MATRIX_NAME else "number"

    def match(self, wanted: str) -> str | None:
        """The group, or a member such as `x3`."""
        if self._member(wanted):
            return wanted
        return match_column(self.names, wanted)

    def find(self, wanted: str, purpose: str = "") -> str:
        """The group or a member. The error gives the range of the members."""
        if name := self.match(wanted):
            return name
        raise self._no_such_member(wanted, MATRIX_NAME)

    def match_group(self, wanted: str) -> str | None:
        """The matrix, whatever the model calls its group."""
        return MATRIX_NAME

    def stored_columns(self, wanted: Collection[str]) -> list[str]:
        """The whole matrix."""
        return self.names

    def cells(self, name: str) -> pl.Series:
        """One column of the matrix."""
        return self._member_series(name)

    def shape(self, group: str) -> tuple[int, ...]:
        """The number of columns."""
        return (self.values.shape[1],)

    def matrix(self, group: str) -> Matrix:
        """The matrix itself."""
        return self.values

    def take(self, rows: Integers | Sequence[int]) -> "MatrixTable":
        """A copy of these rows."""
        return replace(self, values=self.values[np.asarray(rows, dtype=np.intp)])

    def select(self, names: Collection[str]) -> "MatrixTable":
        """The table itself, since it has one column."""
        return self

    def concatenate(self, later: Sequence["MatrixTable"]) -> "MatrixTable":
        """The matrices stacked."""
        return replace(self, values=stack_matrices([table.values for table in (self, *later)]))

    def has_missing_members(self) -> bool:
        """Whether a dense matrix holds NaN."""
        # A sparse matrix is never spread into columns: they would be dense.
        return not is_sparse(self.values) and bool(np.isnan(self.values).any())

    def members_as_columns(self) -> FrameTable:
        """A frame with the columns `x1`, `x2`, ..."""
        self.refuse_na_in(MATRIX_NAME, self.values)
        names = [f"{MATRIX_NAME}{number + 1}" for number in range(self.values.shape[1])]
        return FrameTable(pl.from_numpy(self.values, names, orient="row"), self.metadata)

    def blank_na(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> "MatrixTable":
        """The table itself: `na` doesn't apply to a matrix, as `refuse_na_in` says."""
        return self
