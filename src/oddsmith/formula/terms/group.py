"""A group: many numbers under one name, such as a picture's pixels or the columns of a matrix."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import field

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import FormulaError
from oddsmith.base.graph import Members, Node
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.table import MATRIX_NAME, Table, member_prefix
from oddsmith.formula.extents import by_columns_if_small, matrix_extent, rows_with
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.new_rows.groups import GroupReader
from oddsmith.formula.terms.interface import (
    GraphInputs,
    LearnedVariable,
    PlainColumns,
    Request,
    TrainingRows,
    Variable,
    VariableReading,
    VariableSummary,
)
from oddsmith.formula.values import (
    is_extreme,
    is_sound_range,
    numbers_as_text,
    refuse_extreme,
    refuse_infinite,
)


class Group(Variable, frozen=True, tag="group", omit_defaults=True, dict=True):
    """Each member is a column of the design matrix, as it stands. A group is never in an interaction.

    Attributes:
        shape: That of one row, such as (28, 28).
        low: Each member's lowest training value.
        high: Each member's highest training value.
        members_are_terms: Whether each member is tested and shown as a term of its own, as in a matrix.
    """

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    members_are_terms: bool = field(default=False, name="bare")  # That is its name in the model file.

    def __post_init__(self) -> None:
        if not math.prod(self.shape) == len(self.low) == len(self.high):
            raise ValueError(f"the ranges of {self.name} don't match its shape")

    @classmethod
    def of_matrix(cls, low: Floats, high: Floats) -> "Group":
        """For a matrix whose columns have these ranges."""
        return cls(
            MATRIX_NAME, (len(low),), tuple(low.tolist()), tuple(high.tolist()), members_are_terms=True
        )

    def with_members(self, kept: Flags) -> "Group":
        """The group in which the other members pass for constants, so that a fit leaves them out."""
        return replace(self, high=tuple(np.where(kept, self.high, self.low).tolist()))

    @property
    def width(self) -> int:
        """The number of members."""
        return len(self.low)

    @property
    def prefix(self) -> str:
        """What comes before a member's number in its name."""
        return member_prefix(self.name, self.members_are_terms)

    @property
    def input_columns(self) -> list[str]:
        """None: its one column holds many values a row."""
        return []

    @property
    def can_interact(self) -> bool:
        """No, as for its request."""
        return False

    @property
    def nature(self) -> str:
        """Its shape."""
        return f"group of {' x '.join(f'{side:,}' for side in self.shape)} columns"

    def column_names(self, every_level: bool = False) -> list[str]:
        """`pixel_1`, `pixel_2`, ..., or for a matrix `x1`, `x2`, ..."""
        prefix = self.prefix
        return [f"{prefix}{number}" for number in range(1, self.width + 1)]

    def column_count(self, every_level: bool = False) -> int:
        """One for each member."""
        return self.width

    def column_ranges(self, every_level: bool = False) -> Floats:
        """Those of the members."""
        return np.array([self.low, self.high]).T

    @cached_property
    def _reader(self) -> GroupReader:
        return GroupReader(self.name, np.array(self.low), np.array(self.high), self.members_are_terms)

    def read_new(self, columns: NewColumns) -> Matrix:
        """A row with a member that is missing or infinite isn't scored."""
        return self._reader.read(columns.table, columns.problems)

    def has_outliers(self, matrix: Matrix) -> bool:
        """Whether reading this dense matrix, of the right width, would report any row."""
        return self._reader.has_outliers(matrix)

    def member_as_text(self, values: Matrix, place: int) -> pl.Series:
        """One member's values as a message shows them."""
        member = values[:, [place]]
        return numbers_as_text(np.ravel(member.toarray() if is_sparse(member) else member))

    def nodes(self, inputs: GraphInputs) -> list[Node]:
        """One node for the whole group, unless the target needs one for each member."""
        if inputs.has_flat_groups:
            return [inputs.member(name) for name in self.column_names()]
        return [Node("group", data=Members(self.name, self.prefix, self.width), name=f"group {self.name}")]

    def is_sound(self) -> bool:
        """Whether it has members, and each has a range."""
        return is_sound_range(np.array(self.low), np.array(self.high)) and min(self.shape, default=0) > 0


@dataclass(frozen=True)
class GroupRequest(Request):
    """A column of arrays, or the one column of a matrix."""

    shape: tuple[int, ...]
    members_are_terms: bool

    @classmethod
    def of(cls, table: Table, name: str) -> "GroupRequest":
        """For a group of the table."""
        shape = table.shape(name)
        if 0 in shape:
            raise FormulaError(f"{name} holds empty arrays, of shape {shape}. Leave it out of the formula.")
        return cls(name, shape, table.members_are_terms)

    @property
    def can_interact(self) -> bool:
        """No: a large matrix is used where it lies, and a product would be a copy."""
        return False

    def member_name(self, place: int) -> str:
        """The name of a member, by its place from 0."""
        return f"{member_prefix(self.name, self.members_are_terms)}{place + 1}"

    def read(self, table: Table) -> "GroupReading":
        """The table's own matrix, unless it is small."""
        matrix = table.matrix(self.name)
        table.refuse_na_in(self.name, matrix)
        return GroupReading(self, by_columns_if_small(matrix))


@dataclass(frozen=True)
class GroupReading(VariableReading):
    """`values` is a dense or sparse matrix of rows by members."""

    request: GroupRequest
    values: Matrix

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        """Each member's lowest and highest value in all the rows."""
        return matrix_extent(self.values, None)

    @cached_property
    def missing(self) -> Flags | None:
        """The extent is needed anyway, and is finite if the numbers are: a clean matrix takes one pass."""
        low, high = self.extent
        if math.isfinite(low.min()) and math.isfinite(high.max()):
            return None
        name = "The matrix" if self.request.members_are_terms else self.request.name
        refuse_infinite(name, rows_with(self.values, np.isinf), is_matrix=self.request.members_are_terms)
        return rows_with(self.values, np.isnan)

    def unusable(self, keep_missing: bool) -> Flags | None:
        """Members are never filled in."""
        return self.missing

    def summarise(self, training: TrainingRows) -> "GroupSummary":
        """Each member's range."""
        rows = training.selection.rows
        if rows is None:
            return GroupSummary(self.request, *self.extent)
        if not len(rows):
            infinite = np.full(self.values.shape[1], np.inf)
            return GroupSummary(self.request, infinite, -infinite)
        return GroupSummary(self.request, *matrix_extent(self.values, rows))

    def plain_columns(self) -> PlainColumns:
        """A column for each member."""
        names = [self.request.member_name(place) for place in range(self.values.shape[1])]
        return PlainColumns(names, self.values, extent=self.extent, are_terms=self.request.members_are_terms)


@dataclass(frozen=True)
class GroupSummary(VariableSummary):
    """Each member's lowest and highest training value."""

    request: GroupRequest
    low: Floats
    high: Floats

    def merged(self, later: "GroupSummary") -> "GroupSummary":
        """The ranges that cover both."""
        return GroupSummary(self.request, np.minimum(self.low, later.low), np.maximum(self.high, later.high))

    def freeze(self, table: Table, keep_missing: bool) -> LearnedVariable:
        """Refuse members that are too large or too small for the arithmetic."""
        request = self.request
        sizes = np.maximum(self.high, -self.low)
        spans = self.high - self.low
        for place in np.flatnonzero(is_extreme(sizes, spans)).tolist():
            refuse_extreme(request.member_name(place), sizes[place], spans[place])
        low = tuple(self.low.tolist())
        high = tuple(self.high.tolist())
        return LearnedVariable(Group(request.name, request.shape, low, high, request.members_are_terms))
