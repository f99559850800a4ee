"""The `Table`: named columns, some of which are groups of many numbers, with their metadata.

A data frame or a file becomes a `FrameTable`. An array or a sparse matrix becomes a `MatrixTable`, whose
one column is the group `x`. Everything downstream asks the same questions of both.
"""

import math
import os
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from oddsmith.base.arrays import Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.cells import as_text
from oddsmith.columns.matrices import Matrix, as_matrix, is_sparse, stack_matrices
from oddsmith.columns.metadata import Metadata, Unusable
from oddsmith.columns.missing import Blanks, missing_codes
from oddsmith.columns.names import find_column, match_column
from oddsmith.columns.numbers import Parsed, as_numbers
from oddsmith.columns.options import Codes
from oddsmith.columns.times import as_times
from oddsmith.columns.value_labels import with_labels

Kind = Literal["number", "time", "text", "group"]

MATRIX_NAME = "x"


def member_prefix(group: str, bare: bool) -> str:
    """Members are `pixel_1`, `pixel_2`, ... in a frame, and `x1`, `x2`, ... in a bare matrix."""
    return group if bare else f"{group}_"


# TRANSITIONAL >>>
class _Old(ABCMeta):
    def __new__(cls, name, bases, namespace):  # type: ignore[no-untyped-def]
        if name == "Outline" and bases == (Table,):
            bases = (FrameTable,)
        return super().__new__(cls, name, bases, namespace)

    def __call__(cls, *args, **kwargs):  # type: ignore[no-untyped-def]
        if cls is not Table:
            return super().__call__(*args, **kwargs)
        assert not os.environ.get("ODDSMITH_NO_SHIM"), "Use FrameTable or MatrixTable"
        if "matrix" in kwargs:
            return MatrixTable(kwargs["matrix"])
        return args[0].with_metadata(paths=args[0].metadata.paths or kwargs.get("paths", ()))


class _Both(dict):  # type: ignore[type-arg]
    def __call__(self, name):  # type: ignore[no-untyped-def]
        return self.call(name)


class _Forwards(metaclass=_Old):
    def __getattr__(self, name: str) -> Any:
        if os.environ.get("ODDSMITH_NO_SHIM"):
            raise AttributeError(f"{name} is gone from Table: see reading's mail")
        if name == "bare":
            return self.members_are_terms
        if name == "loaded":
            return None if self.members_are_terms else FrameTable(self.frame, self.metadata)
        if name == "path":
            return self.metadata.paths[0] if self.metadata.paths else None
        if name in ("unusable", "habits"):
            both = _Both(self.metadata.unusable if name == "unusable" else self.metadata.formats)
            both.call = self.why_unusable if name == "unusable" else self.metadata.formats.get
            return both
        if name == "given" or name in Metadata.__dataclass_fields__:
            return getattr(self.metadata, name)
        old = {"stored": "stored_columns", "shown": "labelled_series", "without": "blank_na"}
        old |= {"na_in": "na_values"}
        if name in old:
            return getattr(self, old[name])
        raise AttributeError(name)


# <<< TRANSITIONAL


class Table(_Forwards, ABC):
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

    def numbers(self, name: str, time: bool = False) -> Parsed:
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
    def members_as_columns(self) -> "FrameTable":
        """The table with each member that is a term of its own as a column, where it can have a flag."""

    # The option `na`.

    def na_values(self, names: Iterable[str | None]) -> dict[str, Codes]:
        """The further values that meant missing in these columns, for `blank_na` to blank in new rows."""
        formats = self.metadata.formats
        return {name: formats[name].na for name in names if name in formats and formats[name].na}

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
        for number in Blanks.of(na).numbers:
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


@dataclass(frozen=True, eq=False)
class FrameTable(Table):
    """A table held as a Polars frame. A group is a column of the type Array."""

    frame: pl.DataFrame
    metadata: Metadata = Metadata()

    members_are_terms = False

    # TRANSITIONAL >>>
    def __init__(self, frame: Any, metadata: Any = Metadata(), **old: Any) -> None:  # noqa: B008
        if isinstance(frame, FrameTable):
            frame, metadata = frame.frame, frame.metadata
        if isinstance(metadata, tuple):
            metadata = Metadata(notes=metadata)
        if "path" in old:
            old["paths"] = tuple(filter(None, [old.pop("path")]))
        old = {{"given": "options", "habits": "formats"}.get(name, name): old[name] for name in old}
        object.__setattr__(self, "frame", frame)
        object.__setattr__(self, "metadata", replace(metadata, **old) if old else metadata)

    # <<< TRANSITIONAL

    def with_frame(self, frame: pl.DataFrame) -> "FrameTable":
        """Other rows or columns from the same source."""
        return FrameTable(frame, self.metadata)

    def with_metadata(self, **changes: Any) -> "FrameTable":
        """The same frame, with these fields of the metadata changed."""
        return FrameTable(self.frame, replace(self.metadata, **changes))

    @property
    def height(self) -> int:
        return self.frame.height

    def estimated_bytes(self) -> int:
        return int(self.frame.estimated_size())

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def _types(self) -> dict[str, pl.DataType]:
        return dict(zip(self.names, self.frame.dtypes, strict=True))

    def kind(self, name: str) -> Kind:
        dtype = self._types.get(name)
        if dtype is None:  # A group's member.
            return "number"
        if isinstance(dtype, pl.Array):
            return "group"
        if dtype.is_numeric() or isinstance(dtype, pl.Duration):
            return "number"
        return "time" if isinstance(dtype, pl.Date | pl.Datetime) else "text"

    def match(self, wanted: str) -> str | None:
        if wanted in self._types or self._member(wanted):
            return wanted
        return match_column(self.names, wanted)

    def find(self, wanted: str, purpose: str = "") -> str:
        if name := self.match(wanted):
            return name
        if unusable := self.why_unusable(wanted):
            raise DataError(unusable.message)
        for group in self.groups:
            prefix = member_prefix(group, self.members_are_terms)
            if wanted.startswith(prefix) and wanted.removeprefix(prefix).isdecimal():
                raise self._no_such_member(wanted, group)
        other_names = self.metadata.other_names
        if other := match_column(list(other_names), wanted):
            line = other_names[other]
            raise DataError(
                f'There is no column "{wanted}", but line {line:,} of the file has that name. '
                f"If that line is the header, give {option('header', line)}"
            )
        return find_column(self.names, wanted, purpose)

    def match_group(self, wanted: str) -> str | None:
        return self.match(wanted)

    def stored_columns(self, wanted: Collection[str]) -> list[str]:
        holders = {name if name in self._types else self._holder(name) for name in wanted}
        return [name for name in self.names if name in holders]

    def cells(self, name: str) -> pl.Series:
        if name in self._types:
            return self.frame.get_column(name)
        return self._member_series(name)

    def shape(self, group: str) -> tuple[int, ...]:
        dtype = self._types[group]
        assert isinstance(dtype, pl.Array), "only a group has a shape"
        return tuple(dtype.shape)

    def matrix(self, group: str) -> Matrix:
        return as_matrix(self.frame.get_column(group).to_numpy())

    def take(self, rows: Integers | Sequence[int]) -> "FrameTable":
        taken = self.with_frame(self.frame[rows])
        damaged = self.metadata.damaged
        if not damaged:
            return taken
        return taken.with_metadata(
            damaged={place: damaged[int(row)] for place, row in enumerate(rows) if row in damaged}
        )

    def select(self, names: Collection[str]) -> "FrameTable":
        kept = self.stored_columns(names) or self.names[:1]
        return self.with_frame(pl.DataFrame([self.frame.get_column(name) for name in kept]))

    def concatenate(self, later: Sequence["FrameTable"]) -> "FrameTable":
        tables = [self, *later]
        damaged: dict[int, str] = {}
        start = 0
        for table in tables:
            damaged |= {start + row: problem for row, problem in table.metadata.damaged.items()}
            start += table.height
        frame = pl.concat([table.frame for table in tables], how="vertical_relaxed", rechunk=True)
        return FrameTable(frame, replace(self.metadata, damaged=damaged))

    def has_missing_members(self) -> bool:
        return False

    def members_as_columns(self) -> "FrameTable":
        return self

    def blank_na(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> "FrameTable":
        blanked = []
        for wanted in {*na, *filter(None, names)}:
            name = self.match(wanted)
            if name not in self._types:
                continue
            codes = (*na.get(wanted, ()), *missing_codes(self.metadata, name))
            if codes:
                blanked.append(Blanks.of(codes).from_series(self.cells(name)))
        return self.with_frame(self.frame.with_columns(blanked)) if blanked else self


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
        return int(self.values.shape[0])

    def estimated_bytes(self) -> int:
        return 8 * int(self.values.size)

    @property
    def names(self) -> list[str]:
        return [MATRIX_NAME]

    def kind(self, name: str) -> Kind:
        return "group" if name == MATRIX_NAME else "number"

    def match(self, wanted: str) -> str | None:
        if self._member(wanted):
            return wanted
        return match_column(self.names, wanted)

    def find(self, wanted: str, purpose: str = "") -> str:
        if name := self.match(wanted):
            return name
        raise self._no_such_member(wanted, MATRIX_NAME)

    def match_group(self, wanted: str) -> str | None:
        return MATRIX_NAME

    def stored_columns(self, wanted: Collection[str]) -> list[str]:
        return self.names

    def cells(self, name: str) -> pl.Series:
        return self._member_series(name)

    def shape(self, group: str) -> tuple[int, ...]:
        return (self.values.shape[1],)

    def matrix(self, group: str) -> Matrix:
        return self.values

    def take(self, rows: Integers | Sequence[int]) -> "MatrixTable":
        return replace(self, values=self.values[np.asarray(rows, dtype=np.intp)])

    def select(self, names: Collection[str]) -> "MatrixTable":
        return self

    def concatenate(self, later: Sequence["MatrixTable"]) -> "MatrixTable":
        return replace(self, values=stack_matrices([table.values for table in (self, *later)]))

    def has_missing_members(self) -> bool:
        # A sparse matrix is never spread into columns: they would be dense.
        return not is_sparse(self.values) and bool(np.isnan(self.values).any())

    def members_as_columns(self) -> FrameTable:
        self.refuse_na_in(MATRIX_NAME, self.values)
        names = [f"{MATRIX_NAME}{number + 1}" for number in range(self.values.shape[1])]
        return FrameTable(pl.from_numpy(self.values, names, orient="row"), self.metadata)

    def blank_na(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> "MatrixTable":
        return self

    def with_frame(self, frame: pl.DataFrame) -> FrameTable:  # TRANSITIONAL
        return FrameTable(frame)
