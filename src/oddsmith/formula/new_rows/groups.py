"""Finds a model's group of numbers in new data, however it is held, and checks its members."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.columns.groups import group_members
from oddsmith.columns.numbers import cell_numbers
from oddsmith.columns.table import MATRIX_NAME, Matrix, Table, is_sparse, member_prefix
from oddsmith.formula.new_rows.problems import Problems
from oddsmith.formula.terms.variables import Group
from oddsmith.formula.values import split_into_blocks
from oddsmith.matrix.extents import matrix_extent

_BLOCK_CELLS = 2**18
_WHITE = 255


def read_group(group: Group, table: Table, problems: Problems) -> Matrix:
    matrix = _find(group, table, problems)
    if matrix.shape[1] != group.width:
        holder = "the matrix" if group.bare else group.name
        raise DataError(
            f"The model needs {group.width:,} numbers in each row of {holder}, "
            f"and these rows have {matrix.shape[1]:,}. Give rows like those it was fitted to."
        )
    table.refuse_na_in(group.name, matrix)
    _report_other_scale(group, table, matrix, problems)
    outside = (_sparse_outside if is_sparse(matrix) else _dense_outside)(matrix, *group.fences)
    if outside:
        members, numbers = np.zeros(table.height, dtype=int), np.zeros(table.height)
        for rows, places, values in outside:
            members[rows], numbers[rows] = places + 1, values
        found, name = (members > 0) & ~problems.unusable, (member_prefix(group.name, group.bare), members)
        problems.report(found & np.isnan(numbers), *name, " is missing")
        problems.report(found & np.isinf(numbers), *name, " is infinite")
        far = ", far outside the training range"
        problems.report(found & np.isfinite(numbers), *name, " is ", numbers, far, fatal=False)
    return matrix


def _report_other_scale(group: Group, table: Table, matrix: Matrix, problems: Problems) -> None:
    """`images` gives 16-bit files as 32-bit floats up to 255, but a model may know their raw values."""
    if group.name != "pixel" or table.bare or matrix.dtype != np.float32:
        return
    brightest = max(group.high)
    if 4 * _WHITE < brightest < 2**16 and brightest.is_integer():
        problems.report(
            matrix.max(axis=1) <= _WHITE,
            f"pixel runs from 0 to {_WHITE}, but ran to {brightest:,.0f} in training: give the pictures' raw "
            "values as an array, or fit the model again",
        )


def _find(group: Group, table: Table, problems: Problems) -> Matrix:
    """A bare matrix, the group itself, a column of lists, or flat columns that hold its members."""
    if table.bare:
        return table.matrix(MATRIX_NAME)
    if (name := table.match(group.name)) is not None:
        if table.kind(name) == "group":
            return table.matrix(name) if table.height else np.empty((0, group.width))
        if table.series(name).dtype in (pl.List, pl.Null):
            return _from_lists(group, table.series(name), problems)
    names = group.column_names()
    if not table.match(names[-1]):
        names = group_members(table.names, group.name)
    matrix = np.empty((table.height, len(names)), order="F")
    for place, member in enumerate(table.find(each, "the model") for each in names):
        parsed = cell_numbers(table.cells(member), table.given.decimal)
        matrix[:, place] = parsed.values
        if parsed.unreadable.any():
            problems.report(
                parsed.unreadable, f'{member} is "', table.series(member), '", which is not a number'
            )
    return matrix


def _from_lists(group: Group, lists: pl.Series, problems: Problems) -> Matrix:
    """Lists that aren't all alike. The sound ones are still scored."""
    matrix = np.full((len(lists), group.width), np.nan)
    for row, values in enumerate(lists.to_list()):
        try:
            matrix[row] = np.array(values, dtype=float).reshape(group.width)
        except (TypeError, ValueError):
            continue
    spoilt = np.isnan(matrix).all(axis=1)
    problems.report(spoilt, f"{group.name} is ", lists, f", which is not {group.width:,} numbers")
    return matrix


# Rows, and the place and value of each one's member that is far or not finite. Later entries prevail.
Outside = list[tuple[Integers, Integers, Floats]]


def _sparse_outside(matrix: Matrix, low: Floats, high: Floats) -> Outside:
    data, places = matrix.data, matrix.indices
    tests = (data < low.take(places)) | (data > high.take(places)), ~np.isfinite(data)
    return [
        (matrix.indptr.searchsorted(entries, side="right") - 1, places[entries], data[entries])
        for entries in map(np.flatnonzero, tests)
        if len(entries)
    ]


def _dense_outside(matrix: Matrix, low: Floats, high: Floats) -> Outside:
    if matrix.size <= _BLOCK_CELLS:
        return _block_outside(matrix, low, high)

    least, most = matrix_extent(matrix, None)
    if (least >= low).all() and (most <= high).all():
        return []

    def search(place: slice) -> Outside:
        found = _block_outside(matrix[place], low, high)
        return [(rows + place.start, members, values) for rows, members, values in found]

    places = [place for place, _ in split_into_blocks(None, len(matrix), max(_BLOCK_CELLS // len(low), 1))]
    return [each for found in in_threads(search, places) for each in found]


def _block_outside(block: Matrix, low: Floats, high: Floats) -> Outside:
    inside = (block >= low) & (block <= high)
    if np.count_nonzero(inside) == inside.size:
        return []
    rows = np.flatnonzero(~inside.all(axis=1))
    places = (~inside[rows] + 2 * ~np.isfinite(block[rows])).argmax(axis=1)
    return [(rows, places, block[rows, places].astype(float))]
