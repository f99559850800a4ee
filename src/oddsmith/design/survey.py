"""Reads what a formula asks for, sums up its training rows, and freezes the result as an encoding."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, listed
from oddsmith.data.levels import MISSING, UNSEEN, Levels, match_names, to_levels
from oddsmith.data.splits import Selection
from oddsmith.data.table import Matrix, Table, is_sparse
from oddsmith.design.design import COMPILED_TYPES, LARGE_MATRIX
from oddsmith.design.expressions import Column, Expression, evaluate
from oddsmith.design.requests import FactorRequest, GroupRequest, NumberRequest, Request
from oddsmith.design.summaries import GroupSummary, NumberSummary, weigh_distinct
from oddsmith.design.values import stretches
from oddsmith.design.variables import Factor, Variable

_CACHED_CELLS = 2**19


@dataclass(frozen=True)
class NumberReading:
    request: NumberRequest
    values: Floats

    @cached_property
    def missing(self) -> Flags | None:
        finite = np.isfinite(self.values)
        if finite.all():
            return None
        refuse_infinite(self.request.name, np.isinf(self.values))
        return ~finite

    def summary(self, training: Selection) -> NumberSummary:
        weights = training.weights
        values = self.values if training.rows is None else self.values[training.rows]
        flagged = self.missing is not None and bool((absent := np.isnan(values)).any())
        if flagged:
            values, weights = values[~absent], None if weights is None else weights[~absent]
        if not len(values):
            return NumberSummary(self.request, flagged)
        total, weight = (
            (values.sum(), len(values)) if weights is None else ((values * weights).sum(), weights.sum())
        )
        distinct = None if self.request.curve is None else weigh_distinct(values, weights)
        low, high = float(values.min()), float(values.max())
        return NumberSummary(self.request, flagged, low, high, float(total), float(weight), distinct)

    def freeze(self, training: Selection, keep_missing: bool) -> tuple[Variable, Any]:
        return self.summary(training).freeze(keep_missing), self.values


@dataclass(frozen=True)
class FactorReading:
    request: FactorRequest
    levels: Levels

    @cached_property
    def missing(self) -> Flags | None:
        return self.levels.codes < 0 if self.levels.codes.min() < 0 else None

    def freeze(self, training: Selection, keep_missing: bool) -> tuple[Variable, Any]:
        codes, names = self.levels.codes, self.levels.names
        chosen = codes if training.rows is None else codes[training.rows]
        if self.missing is not None:
            chosen = np.where(chosen < 0, len(names), chosen)
        totals = np.bincount(chosen, training.weights, len(names) + 1)
        factor, lookup = freeze_factor(self.request, names, totals)
        unchanged = lookup == [*range(len(names)), MISSING]
        return factor, codes if unchanged else np.array(lookup, np.int32).take(codes, mode="wrap")


def freeze_factor(
    request: FactorRequest, names: tuple[str, ...], totals: Numbers
) -> tuple[Factor, list[int]]:
    """The levels that training saw, and each name's new code. `totals` and the codes end with missing."""
    order = np.flatnonzero(totals[:-1]).tolist()
    if request.reference is not None:
        seen = [names[level] for level in order]
        (place,) = match_names([request.reference], seen)
        if place < 0:
            raise FormulaError(
                f'{request.name} has no level "{request.reference}" in the training rows. '
                f"Choose the reference from {listed(seen, most=12)}."
            )
        order.insert(0, order.pop(place))
    flagged = bool(totals[-1])
    order += [len(names)] * flagged
    every = (*names, "(missing)" if "missing" in map(str.lower, names) else "missing")
    lookup = [UNSEEN] * len(names) + [MISSING]
    for code, level in enumerate(order):
        lookup[level] = code
    return Factor(
        request.name, tuple(every[level] for level in order), every[totals.argmax()], flagged
    ), lookup


@dataclass(frozen=True)
class GroupReading:
    request: GroupRequest
    matrix: Matrix

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        return matrix_extent(self.matrix, None)

    @cached_property
    def missing(self) -> Flags | None:
        """The extent is needed anyway, and is finite if the numbers are: a clean matrix takes one pass."""
        if np.isfinite(self.extent).all():
            return None
        refuse_infinite(
            self.request.name if not self.request.bare else "The matrix", rows_with(self.matrix, np.isinf)
        )
        return rows_with(self.matrix, np.isnan)

    def summary(self, training: Selection) -> GroupSummary:
        if training.rows is None:
            return GroupSummary(self.request, *self.extent)
        if not len(training.rows):
            return GroupSummary(self.request, *np.outer([np.inf, -np.inf], np.ones(self.matrix.shape[1])))
        return GroupSummary(self.request, *matrix_extent(self.matrix, training.rows))

    def freeze(self, training: Selection, keep_missing: bool) -> tuple[Variable, Any]:
        return self.summary(training).freeze(keep_missing), self.matrix


Reading = NumberReading | FactorReading | GroupReading


def read_request(table: Table, request: Request) -> Reading:
    if isinstance(request, FactorRequest):
        return FactorReading(request, to_levels(table.series(request.name)))
    if isinstance(request, GroupRequest):
        return GroupReading(request, table.matrix(request.name))
    return NumberReading(request, read_expression(table, request.expression))


def read_expression(table: Table, expression: Expression) -> Floats:
    def numbers(column: Column) -> Floats:
        return table.numbers(column.name, column.time).values

    return evaluate(expression, numbers)


def refuse_infinite(name: str, infinite: Flags) -> None:
    if count := int(infinite.sum()):
        raise DataError(
            f"{name} is infinite or undefined in {counted(count, 'row')}, first in row {infinite.argmax():,} "
            "(counting from 0). Correct or blank those values, or change the formula: "
            "log(x + 1) suits a column with zeros."
        )


def matrix_extent(matrix: Matrix, rows: Integers | None) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value. A sparse matrix gets those of all its numbers, as a bound."""
    width = matrix.shape[1]
    if is_sparse(matrix):
        indices = (matrix if rows is None else matrix[rows]).indices
        used = np.zeros(width)
        used[indices] = 1
        with np.errstate(invalid="ignore"):
            return used * matrix.data.min(initial=0), used * matrix.data.max(initial=0)

    cells = (len(matrix) if rows is None else len(rows)) * width
    if cells <= _CACHED_CELLS:
        return _small_extent(matrix if rows is None else matrix[rows])
    find, most = (_large_extent, 2**20) if cells > LARGE_MATRIX else (_small_extent, _CACHED_CELLS)
    pieces = [chosen for _, chosen in stretches(rows, len(matrix), max(most // width, 1))]
    ends = np.array(list(in_threads(lambda chosen: find(matrix[chosen]), pieces)))
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def _large_extent(block: Matrix) -> tuple[Floats, Floats]:
    from oddsmith.design.dense_loops import extent

    compilable = block.flags.c_contiguous and block.dtype in COMPILED_TYPES
    return extent(block) if compilable else _small_extent(block)


def _small_extent(matrix: Matrix) -> tuple[Floats, Floats]:
    """NumPy reduces short rows slowly, so runs of them are first taken as one long row."""
    count, width = matrix.shape
    run = max(min(512 // width, math.isqrt(count) // 2), 1) if matrix.flags.c_contiguous else 1
    long, rest = matrix[: count - count % run].reshape(-1, run * width), matrix[count - count % run :]
    ends = np.concatenate([long.min(axis=0), long.max(axis=0), rest.ravel()], dtype=float).reshape(-1, width)
    return ends.min(axis=0), ends.max(axis=0)


def rows_with(matrix: Matrix, test: np.ufunc) -> Flags:
    """The rows in which some number passes the test."""
    if is_sparse(matrix):
        found = np.zeros(matrix.shape[0], dtype=bool)
        found[np.searchsorted(matrix.indptr, np.flatnonzero(test(matrix.data)), side="right") - 1] = True
        return found
    pieces = [rows for _, rows in stretches(None, len(matrix), max(2**20 // matrix.shape[1], 1))]
    return np.concatenate(list(in_threads(lambda rows: test(matrix[rows]).any(axis=1), pieces)))
