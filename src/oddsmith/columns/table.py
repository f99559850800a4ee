"""The `Table`: named columns, some of which are groups of many numbers, with their metadata.

A data frame or a file becomes a `FrameTable`. An array or a sparse matrix becomes a `MatrixTable`, whose
one column is the group `x`. Everything downstream asks the same questions of both.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, Self

import polars as pl

from oddsmith.base.arrays import Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property
from oddsmith.base.words import option
from oddsmith.columns.cells import as_text
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.metadata import Metadata, Unusable
from oddsmith.columns.missing import NaValues
from oddsmith.columns.names import match_column
from oddsmith.columns.numbers import ParsedValues, as_numbers
from oddsmith.columns.options import Codes
from oddsmith.columns.times import as_times
from oddsmith.columns.value_labels import with_labels

Kind = Literal["number", "time", "text", "group"]

MATRIX_NAME = "x"


def member_prefix(group: str, members_are_terms: bool) -> str:
    """Members are `pixel_1`, `pixel_2`, ... in a frame, and `x1`, `x2`, ... in a matrix."""
    return group if members_are_terms else f"{group}_"


class Table(ABC):
    """Columns by name. A group's members, such as `pixel_7`, can be named like columns too.

    Attributes:
        metadata: Where the table came from and how it was read.
        members_are_terms: Whether each member of a group is a term of its own, as a matrix's columns are.
            Otherwise a group is one term, as a picture's pixels are.
    """

    metadata: Metadata
    members_are_terms: ClassVar[bool]

    @property
    @abstractmethod
    def height(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The columns' names. A group counts as one column."""

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What a column or a group's member holds."""

    @cached_property
    def groups(self) -> list[str]:
        """The names of the columns that are groups."""
        return [name for name in self.names if self.kind(name) == "group"]

    @abstractmethod
    def estimated_bytes(self) -> int:
        """About how much memory the values take."""

    # Finding columns.

    @abstractmethod
    def match(self, wanted: str) -> str | None:
        """The table's own spelling of a column or a group's member, if it has one."""

    @abstractmethod
    def find(self, wanted: str, purpose: str = "") -> str:
        """As `match`, but an absent column is an error. `purpose` is a noun, such as "the weights"."""

    @abstractmethod
    def match_group(self, wanted: str) -> str | None:
        """The column that may hold a model's group. A matrix stands for a group of any name."""

    @abstractmethod
    def stored_columns(self, wanted: Collection[str]) -> list[str]:
        """The columns that must be read to get whichever of these exist: for a member, its group."""

    def why_unusable(self, wanted: str) -> Unusable | None:
        """Why a column of the source isn't in the table, if it was set aside."""
        unusable = self.metadata.unusable
        if not unusable or self.match(wanted):
            return None
        name = match_column(list(unusable), wanted)
        return unusable.get(name or "")

    # Values.

    @abstractmethod
    def cells(self, name: str) -> pl.Series:
        """A column or a group's member. In a column of mixed cells, each keeps its type."""

    def series(self, name: str) -> pl.Series:
        """As `cells`, but a column of mixed cells is given as text."""
        return as_text(self.cells(name))

    def labelled_series(self, name: str) -> pl.Series:
        """As `series`, but with the labels of coded categories, which a table for scoring holds as codes."""
        return with_labels(self.series(name), self.metadata.codings.get(name))

    def numbers(self, name: str, time: bool = False) -> ParsedValues:
        """Any column as numbers, or as days since 1970, by this table's decimal mark and date order."""
        if time:
            return as_times(self.cells(name), self.metadata.dates)
        return as_numbers(self.cells(name), self.metadata.decimal)

    @abstractmethod
    def shape(self, group: str) -> tuple[int, ...]:
        """The shape of one row of a group, such as (28, 28)."""

    @abstractmethod
    def matrix(self, group: str) -> Matrix:
        """A group's numbers, as rows by members."""

    # Other tables from this one.

    @abstractmethod
    def take(self, rows: Integers | Sequence[int]) -> Self:
        """A copy of these rows, which doesn't keep the others in memory."""

    @abstractmethod
    def select(self, names: Collection[str]) -> Self:
        """Just the `stored_columns` of these, or else the first, so that the rows can still be counted."""

    @abstractmethod
    def concatenate(self, later: Sequence[Self]) -> Self:
        """This table's rows and then those of the `later` ones, with this one's metadata."""

    @abstractmethod
    def has_missing_members(self) -> bool:
        """Whether a member that is a term of its own has missing values."""

    @abstractmethod
    def members_as_columns(self) -> "Table":
        """The table with each member that is a term of its own as a column, where it can have a flag."""

    # The option `na`.

    def na_values(self, names: Iterable[str | None]) -> dict[str, Codes]:
        """The further values that meant missing in these columns, for `blank_na` to blank in new rows."""
        formats = self.metadata.formats
        return {
            name: formats[name].na for name in filter(None, names) if name in formats and formats[name].na
        }

    @abstractmethod
    def blank_na(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> Self:
        """A table for scoring with these values blank and, in `names`, those of its own option `na`."""

    def refuse_na_in(self, group: str, matrix: Matrix) -> None:
        """Stop if a group holds a value that `na` names.

        A model keeps no codes for a group's members, so it would score that value as real.
        """
        na = self.metadata.options.na
        if not na:
            return
        if isinstance(na, Mapping):
            na = tuple(code for name in na if self._holder(name) == group for code in na[name])
        values = matrix.data if is_sparse(matrix) else matrix
        for number in NaValues.of(na).numbers:
            if (values == number).any():
                holder = "The matrix" if self.members_are_terms else f"The group {group}"
                raise DataError(
                    f"{holder} holds {number:g}, but na doesn't apply to its numbers. Put NaN in those "
                    f"places, or name the columns that na is for, as in {option('na', {'y': [9]})}."
                )

    # Members of groups.

    def _member(self, name: str) -> tuple[str, int] | None:
        """The group of a member such as `pixel_7`, and its position there."""
        for group in self.groups:
            number = name.removeprefix(member_prefix(group, self.members_are_terms))
            if number != name and number.isdecimal() and 0 < int(number[:12]) <= math.prod(self.shape(group)):
                return group, int(number) - 1
        return None

    def _holder(self, wanted: str) -> str | None:
        """The column itself, or the group of a member."""
        name = self.match(wanted)
        if name is None or name in self.names:
            return name
        member = self._member(name)
        return None if member is None else member[0]

    def _member_series(self, name: str) -> pl.Series:
        member = self._member(name)
        if member is None:
            raise DataError(
                f"{name} is a group of many numbers, and one column is needed here. Name a member."
            )
        group, position = member
        column = self.matrix(group)[:, position]
        return pl.Series(name, column.toarray().ravel() if is_sparse(column) else column)

    def _no_such_member(self, wanted: str, group: str) -> DataError:
        prefix = member_prefix(group, self.members_are_terms)
        count = math.prod(self.shape(group))
        return DataError(f"There is no column {wanted}. Use one of {prefix}1 to {prefix}{count}.")
