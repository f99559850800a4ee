"""One view of a frame or a bare matrix: named columns, some of which are groups of many numbers."""

import math
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.cells import as_text
from oddsmith.columns.missing import Blanks, missing_codes
from oddsmith.columns.names import find_column, match_column
from oddsmith.columns.numbers import Parsed, as_numbers
from oddsmith.columns.options import Codes, Habits, Loaded, Options, ReadOptions, Unusable
from oddsmith.columns.times import as_times
from oddsmith.columns.value_labels import with_labels
from oddsmith.io.reading import checked_options, load, load_raw

Kind = Literal["number", "time", "text", "group"]
# A two-dimensional NumPy array, or a SciPy matrix in compressed rows.
Matrix = Any

MATRIX_NAME = "x"

_NO_OPTIONS = Options()


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and type(data) is not np.ndarray and bool(sparse.issparse(data))


def _is_matrix(data: object) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and not isinstance(data[0], dict)
    return (isinstance(data, np.ndarray) and data.dtype.names is None) or is_sparse(data)


def as_matrix(data: Any) -> Matrix:
    """The user's numbers as rows by columns, without a copy wherever that can be avoided."""
    if is_sparse(data):
        matrix = data.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix.astype(np.float64, copy=False)
    try:
        matrix = data.astype(float).filled(np.nan) if hasattr(data, "filled") else np.asarray(data)
        if matrix.dtype.kind not in "fiubc":
            matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The matrix must hold rows of numbers ({error}). Pass a data frame to use text columns."
        ) from error
    if matrix.dtype.kind == "c" or matrix.ndim == 0:
        raise DataError(
            f"The matrix holds {matrix.dtype} of shape {matrix.shape}. Pass rows of real numbers."
        )
    return matrix if matrix.ndim == 2 else matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))


def member_prefix(group: str, bare: bool) -> str:
    """Members are `pixel_1`, `pixel_2`, ... in a frame and `x1`, `x2`, ... in a bare matrix."""
    return group if bare else f"{group}_"


class Table:
    """Columns by name, with the reading options `given`. A bare matrix is a table with the one group `x`."""

    def __init__(
        self,
        loaded: Loaded | None = None,
        matrix: Matrix = None,
        paths: tuple[Path, ...] = (),
        given: Options = _NO_OPTIONS,
    ) -> None:
        self.given = given if loaded is None else loaded.given
        self.paths = (loaded.path,) if loaded is not None and loaded.path else paths
        self.loaded = loaded
        self._matrix = matrix
        self.bare = loaded is None
        self.height: int = matrix.shape[0] if self.bare else self.frame.height
        self.names: list[str] = [MATRIX_NAME] if self.bare else self.frame.columns

    @property
    def frame(self) -> pl.DataFrame:
        assert self.loaded is not None, "a bare matrix has no frame"
        return self.loaded.frame

    @cached_property
    def _types(self) -> dict[str, pl.DataType]:
        return {} if self.bare else dict(zip(self.names, self.frame.dtypes, strict=True))

    @cached_property
    def groups(self) -> list[str]:
        return self.names if self.bare else [name for name in self.names if self.kind(name) == "group"]

    def match(self, wanted: str) -> str | None:
        """The table's own spelling of a column or a group's member."""
        if wanted in self._types or self._member(wanted):
            return wanted
        return match_column(self.names, wanted)

    def find(self, wanted: str, purpose: str = "") -> str:
        if name := self.match(wanted):
            return name
        if unusable := self.unusable(wanted):
            raise DataError(unusable.message)
        for group in self.groups:
            prefix, count = member_prefix(group, self.bare), math.prod(self.shape(group))
            if self.bare or (wanted.startswith(prefix) and wanted.removeprefix(prefix).isdecimal()):
                raise DataError(f"There is no column {wanted}. Use one of {prefix}1 to {prefix}{count}.")
        others = {} if self.loaded is None else self.loaded.other_names
        if other := match_column(list(others), wanted):
            raise DataError(
                f'There is no column "{wanted}", but line {others[other]:,} of the file has that name. '
                f"If that line is the header, give {option('header', others[other])}"
            )
        return find_column(self.names, wanted, purpose)

    def unusable(self, wanted: str) -> Unusable | None:
        """Why a column of the source isn't in the table, if it was set aside."""
        if self.loaded is None or not self.loaded.unusable or self.match(wanted):
            return None
        return self.loaded.unusable.get(match_column(list(self.loaded.unusable), wanted) or "")

    def habits(self, name: str) -> Habits | None:
        return None if self.loaded is None else self.loaded.habits.get(name)

    def na_in(self, names: Iterable[str | None]) -> dict[str, Codes]:
        """The further values that meant missing in these columns, for `without` to blank in new rows."""
        habits = {name: self.habits(name) for name in names if name is not None}
        return {name: each.na for name, each in habits.items() if each is not None and each.na}

    def without(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> "Table":
        """A table for scoring with these values blank and, in `names`, those of its own option `na`."""
        if self.loaded is None:
            return self
        blanked = []
        for wanted in {*na, *filter(None, names)}:
            if (name := self.match(wanted)) in self._types:
                codes = (*na.get(wanted, ()), *missing_codes(self.loaded, name))
                blanked += [Blanks.of(codes).from_series(self.cells(name))] if codes else []
        if not blanked:
            return self
        return Table(replace(self.loaded, frame=self.frame.with_columns(blanked)), paths=self.paths)

    def stored(self, wanted: Collection[str]) -> list[str]:
        """The columns that hold whichever of these exist: for a group's member, the group."""
        found = filter(None, map(self.match, wanted))
        holders = {name if name in self._types else (self._member(name) or (name,))[0] for name in found}
        return [name for name in self.names if name in holders]

    def kind(self, name: str) -> Kind:
        dtype = self._types.get(name)
        if dtype is None:
            return "group" if name in self.names else "number"
        if isinstance(dtype, pl.Array):
            return "group"
        if dtype.is_numeric() or isinstance(dtype, pl.Duration):
            return "number"
        return "time" if isinstance(dtype, pl.Date | pl.Datetime) else "text"

    def numbers(self, name: str, time: bool = False) -> Parsed:
        """Any column as numbers, or as days since 1970, by the spelling of this table."""
        decimal, dates = (None, None) if self.loaded is None else (self.loaded.decimal, self.loaded.dates)
        return as_times(self.cells(name), dates) if time else as_numbers(self.cells(name), decimal)

    def series(self, name: str) -> pl.Series:
        """A column or a group's member. One of mixed cells is given as text."""
        return as_text(self.cells(name))

    def shown(self, name: str) -> pl.Series:
        """As `series`, but with the labels of coded categories, which a table for scoring holds as codes."""
        return with_labels(self.series(name), None if self.loaded is None else self.loaded.codings.get(name))

    def cells(self, name: str) -> pl.Series:
        """As `series`, but mixed cells keep their types."""
        if name in self._types:
            return self.frame.get_column(name)
        member = self._member(name)
        if member is None:
            raise DataError(
                f"{name} is a group of many numbers, and one column is needed here. Name a member."
            )
        column = self.matrix(member[0])[:, member[1]]
        return pl.Series(name, column.toarray().ravel() if is_sparse(column) else column)

    def shape(self, group: str) -> tuple[int, ...]:
        dtype = self._types.get(group)
        return tuple(dtype.shape) if isinstance(dtype, pl.Array) else (self._matrix.shape[1],)

    def matrix(self, group: str) -> Matrix:
        return self._matrix if self.bare else as_matrix(self.frame.get_column(group).to_numpy())

    def refuse_na_in(self, group: str, matrix: Matrix) -> None:
        """A model keeps no codes for a group's members, so it would score as real what `na` names."""
        na = self.given.na
        if not na:
            return
        if isinstance(na, Mapping):
            na = tuple(code for name in na if self.stored([name]) == [group] for code in na[name])
        numbers = Blanks.of(na).numbers
        values = matrix.data if is_sparse(matrix) else matrix
        if found := next((f"{number:g}" for number in numbers if (values == number).any()), None):
            holder = "The matrix" if self.bare else f"The group {group}"
            raise DataError(
                f"{holder} holds {found}, but na doesn't apply to its numbers. Put NaN in those places, or "
                f"name the columns that na is for, as in {option('na', {'y': [9]})}."
            )

    def with_frame(self, frame: pl.DataFrame) -> "Table":
        """Other rows or columns from the same source."""
        return Table(Loaded(frame) if self.loaded is None else replace(self.loaded, frame=frame))

    def _member(self, name: str) -> tuple[str, int] | None:
        for group in self.groups:
            number = name.removeprefix(member_prefix(group, self.bare))
            if number != name and number.isdecimal() and 0 < int(number[:12]) <= math.prod(self.shape(group)):
                return group, int(number) - 1
        return None


def open_table(
    data: Any, options: ReadOptions, columns: Collection[str] | None = None, *, raw: bool = False
) -> Table:
    """`columns` are those that will be used, if known. With `raw`, a text file's cells stay as written."""
    if isinstance(data, Table):
        return data
    if _is_matrix(data):
        return Table(matrix=as_matrix(data), given=checked_options(options) if options else _NO_OPTIONS)
    return Table(load_raw(data, **options) if raw else load(data, columns=columns, **options))
