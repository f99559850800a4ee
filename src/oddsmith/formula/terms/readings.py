"""Reads what a formula asks for, sums up its training rows, and freezes the result as an encoding."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers, highest, lowest
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.words import counted, listed, option
from oddsmith.columns.levels import MISSING, UNSEEN, Levels, match_names, to_levels
from oddsmith.columns.matrices import Matrix
from oddsmith.columns.sentinels import EndCodes, refuse_codes
from oddsmith.columns.table import Table
from oddsmith.formula.expressions import Column, columns_in, read_expression
from oddsmith.formula.extents import by_columns_if_small, matrix_extent, rows_with
from oddsmith.formula.terms.factor import Factor, FactorRequest
from oddsmith.formula.terms.group import GroupRequest
from oddsmith.formula.terms.interface import Request, Variable
from oddsmith.formula.terms.number import NumberRequest
from oddsmith.formula.terms.summaries import GroupSummary, NumberSummary, weigh_distinct
from oddsmith.sampling.splits import Selection


@dataclass(frozen=True)
class NumberReading:
    """`table` is where the values came from, if its columns are to be checked for codes for no answer."""

    request: NumberRequest
    values: Floats
    table: Table | None = None

    @cached_property
    def missing(self) -> Flags | None:
        finite = np.isfinite(self.values)
        if finite.all():
            return None
        refuse_infinite(
            self.request.name, np.isinf(self.values), not isinstance(self.request.expression, Column)
        )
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
        whole = low.is_integer() and high.is_integer() and _are_whole(values)
        column = self.request.expression
        ends = EndCodes.of(values, weights, low, high, column.time) if isinstance(column, Column) else None
        sums = float(total), float(weight)
        return NumberSummary(self.request, flagged, low, high, *sums, distinct, whole, ends)

    def check_codes(self, training: Selection, own: NumberSummary | None = None) -> None:
        """Refuse codes for no answer in the columns that it reads. `own` is its summary, if at hand."""
        if self.table is None:
            return
        expression = self.request.expression
        if isinstance(expression, Column):
            check_summary(self.table, own or self.summary(training))
            return
        for column in dict.fromkeys(columns_in(expression)):
            values = read_expression(self.table, column)
            finite = np.where(np.isinf(values), np.nan, values)
            NumberReading(NumberRequest(column.name, column), finite, self.table).check_codes(training)

    def freeze(self, training: Selection, keep_missing: bool) -> tuple[Variable, Any]:
        summary = self.summary(training)
        self.check_codes(training, summary)
        return summary.freeze(keep_missing), self.values


def check_summary(table: Table, summary: NumberSummary) -> None:
    """Refuse codes for no answer, if the summary is of one of the table's own columns."""
    column = summary.request.expression
    if table.loaded is None or summary.ends is None or not isinstance(column, Column):
        return
    if column.name in table.names:  # A group's members are measurements.
        refuse_codes(table.loaded, column.name, summary.ends, column.time)


def _are_whole(values: Floats) -> bool:
    """A stretch at a time, which stays in the cache and stops at the first fraction."""
    blocks = (values[start : start + 2**15] for start in range(0, len(values), 2**15))
    return all(np.array_equal(np.floor(block), block) for block in blocks)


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
    levels = tuple(every[level] for level in order)
    by_level = {level.strip(): code for level, code in request.codes}
    codes = tuple(by_level[level] for level in levels[: len(levels) - flagged]) if by_level else ()
    return Factor(request.name, levels, every[totals.argmax()], flagged, codes, request.na), lookup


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
        low, high = self.extent
        if math.isfinite(lowest(low)) and math.isfinite(highest(high)):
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
        matrix = table.matrix(request.name)
        table.refuse_na_in(request.name, matrix)
        return GroupReading(request, by_columns_if_small(matrix))
    return NumberReading(request, read_expression(table, request.expression), table)


def find_gaps(readings: list[Reading], offset: Floats | None, keep_missing: bool) -> dict[str, Flags]:
    """The rows that each variable makes unusable."""
    gaps = {
        reading.request.name: reading.missing
        for reading in readings
        if reading.missing is not None and (isinstance(reading, GroupReading) or not keep_missing)
    }
    if offset is not None:
        refuse_infinite("The offset", np.isinf(offset), is_computed=True)
        gaps["offset"] = np.isnan(offset)
    return gaps


def refuse_infinite(name: str, infinite: Flags, is_computed: bool = False) -> None:
    if not (count := int(infinite.sum())):
        return
    where = f"in {counted(count, 'row')}, first in row {infinite.argmax():,} (counting from 0)"
    if is_computed:
        example = ": log(x + 1) suits a column with zeros" if "log" in name else ""
        raise DataError(
            f"{name} is infinite or undefined {where}. Correct or blank those values, or change the "
            f"formula{example}."
        )
    blank = "put NaN" if name == "The matrix" else f"give {option('na', ['inf', '-inf'])}"
    raise DataError(f"{name} is infinite {where}. Correct those values or, if they mean missing, {blank}.")
