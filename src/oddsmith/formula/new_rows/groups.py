"""Finds a model's group of numbers in new data, however it is held, and checks its members."""

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.columns.groups import group_members
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.numbers import cell_numbers
from oddsmith.columns.table import Table, member_prefix
from oddsmith.formula.extents import matrix_extent
from oddsmith.formula.new_rows.problems import Problems
from oddsmith.formula.values import split_into_blocks

_BLOCK_CELLS = 2**18
_WHITE = 255


class _Outliers(Struct, frozen=True):
    """Some rows, with the place and the value of each one's member that is far or not finite."""

    rows: Integers
    places: Integers
    values: Floats


class GroupReader:
    """Reads a group whose members ran from `low` to `high` in training."""

    def __init__(self, name: str, low: Floats, high: Floats, members_are_terms: bool) -> None:
        self._name = name
        self._width = len(low)
        self._prefix = member_prefix(name, members_are_terms)
        self._holder = "the matrix" if members_are_terms else name
        self._highest = float(high.max())
        # Members on one scale, and those that never varied, are judged by the range of the whole group.
        pooled = (low == high) | (not members_are_terms)
        low = np.where(pooled, low.min(), low)
        high = np.where(pooled, high.max(), high)
        # A value is far if it lies a whole span outside the range.
        self._far_below = 2 * low - high
        self._far_above = 2 * high - low

    def read(self, table: Table, problems: Problems) -> Matrix:
        """The group as rows by members, once the rows with bad or far values have been reported."""
        matrix = self._find(table, problems)
        if matrix.shape[1] != self._width:
            raise DataError(
                f"The model needs {self._width:,} numbers in each row of {self._holder}, "
                f"and these rows have {matrix.shape[1]:,}. Give rows like those it was fitted to."
            )
        table.refuse_na_in(self._name, matrix)
        self._report_other_scale(table, matrix, problems)
        outliers = self._sparse_outliers(matrix) if is_sparse(matrix) else self._dense_outliers(matrix)
        if outliers:
            self._report_outliers(outliers, table.height, problems)
        return matrix

    def has_outliers(self, matrix: Matrix) -> bool:
        """Whether any member of a dense matrix is far outside its training range, or isn't finite."""
        return bool(self._dense_outliers(matrix))

    def _find(self, table: Table, problems: Problems) -> Matrix:
        """A matrix, the group itself, a column of lists, or flat columns that hold its members."""
        name = table.match_group(self._name)
        if name is not None:
            if table.kind(name) == "group":
                if table.height or table.members_are_terms:
                    return table.matrix(name)
                return np.empty((0, self._width))  # A frame without rows may not know its arrays' shape.
            if table.series(name).dtype in (pl.List, pl.Null):
                return self._from_lists(table.series(name), problems)
        return self._from_columns(table, problems)

    def _from_lists(self, lists: pl.Series, problems: Problems) -> Matrix:
        """Lists that aren't all alike. The sound ones are still scored."""
        matrix = np.full((len(lists), self._width), np.nan)
        for row, values in enumerate(lists.to_list()):
            try:
                matrix[row] = np.array(values, dtype=float).reshape(self._width)
            except (TypeError, ValueError):
                continue
        spoilt = np.isnan(matrix).all(axis=1)
        problems.report(spoilt, f"{self._name} is ", lists, f", which is not {self._width:,} numbers")
        return matrix

    def _from_columns(self, table: Table, problems: Problems) -> Matrix:
        names = [f"{self._prefix}{number}" for number in range(1, self._width + 1)]
        if not table.match(names[-1]):
            names = group_members(table.names, self._name)
        matrix = np.empty((table.height, len(names)), order="F")
        for place, name in enumerate(names):
            member = table.find(name, "the model")
            parsed = cell_numbers(table.cells(member), table.metadata.options.decimal)
            matrix[:, place] = parsed.values
            if parsed.unreadable.any():
                cells = table.series(member)
                problems.report(parsed.unreadable, f'{member} is "', cells, '", which is not a number')
        return matrix

    def _report_other_scale(self, table: Table, matrix: Matrix, problems: Problems) -> None:
        """`images` gives 16-bit files as 32-bit floats up to 255, but a model may know their raw values."""
        if self._name != "pixel" or table.members_are_terms or matrix.dtype != np.float32:
            return
        if 4 * _WHITE < self._highest < 2**16 and self._highest.is_integer():
            problems.report(
                matrix.max(axis=1) <= _WHITE,
                f"pixel runs from 0 to {_WHITE}, but ran to {self._highest:,.0f} in training: give the "
                "pictures' raw values as an array, or fit the model again",
            )

    def _report_outliers(self, outliers: list[_Outliers], height: int, problems: Problems) -> None:
        """Name one member in each row. Later outliers prevail over earlier ones."""
        members = np.zeros(height, dtype=int)
        values = np.zeros(height)
        for each in outliers:
            members[each.rows] = each.places + 1
            values[each.rows] = each.values
        found = (members > 0) & ~problems.unusable
        problems.report(found & np.isnan(values), self._prefix, members, " is missing")
        problems.report(found & np.isinf(values), self._prefix, members, " is infinite")
        far = ", far outside the training range"
        problems.report(found & np.isfinite(values), self._prefix, members, " is ", values, far, fatal=False)

    def _sparse_outliers(self, matrix: Matrix) -> list[_Outliers]:
        values = matrix.data
        places = matrix.indices
        is_far = (values < self._far_below.take(places)) | (values > self._far_above.take(places))
        outliers = []
        for entries in (np.flatnonzero(is_far), np.flatnonzero(~np.isfinite(values))):
            if len(entries):
                rows = matrix.indptr.searchsorted(entries, side="right") - 1
                outliers.append(_Outliers(rows, places[entries], values[entries]))
        return outliers

    def _dense_outliers(self, matrix: Matrix) -> list[_Outliers]:
        if matrix.size <= _BLOCK_CELLS:
            return self._block_outliers(matrix, 0)
        low, high = matrix_extent(matrix, None)
        if (low >= self._far_below).all() and (high <= self._far_above).all():
            return []
        length = max(_BLOCK_CELLS // self._width, 1)
        blocks = [rows for rows, _ in split_into_blocks(None, len(matrix), length)]
        by_block = in_threads(lambda rows: self._block_outliers(matrix[rows], rows.start), blocks)
        return [each for outliers in by_block for each in outliers]

    def _block_outliers(self, block: Matrix, first_row: int) -> list[_Outliers]:
        inside = (block >= self._far_below) & (block <= self._far_above)
        if inside.all():
            return []
        rows = np.flatnonzero(~inside.all(axis=1))
        # A member that isn't finite matters more than one that is only far.
        places = (~inside[rows] + 2 * ~np.isfinite(block[rows])).argmax(axis=1)
        return [_Outliers(rows + first_row, places, block[rows, places].astype(float))]
