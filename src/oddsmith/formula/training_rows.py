"""Learns a formula's encoding from the training rows, whether they are one partition or many.

For each partition, and then for the whole:

    reading = FormulaReading.of(formula, partition, keep_missing)
    summary = summary.merged(reading.summarise(training))
    learned = summary.freeze(table)
    values = learned.values(reading)
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import in_threads
from oddsmith.columns.table import Table
from oddsmith.formula.bins.variables import with_bins
from oddsmith.formula.encoding import Encoding, RandomTerm
from oddsmith.formula.expand import Formula
from oddsmith.formula.expressions import read_expression
from oddsmith.formula.groupings import GroupingReading, GroupingSummary, LearnedGrouping
from oddsmith.formula.smooth.budget import within_budget
from oddsmith.formula.smooth.pairs import NAMED_PAIR_KNOTS, NAMED_PAIR_LEVELS
from oddsmith.formula.terms.interface import LearnedVariable, TrainingRows, VariableReading, VariableSummary
from oddsmith.formula.terms.number import Number, NumberSummary, summarise_column
from oddsmith.formula.values import Values, refuse_infinite
from oddsmith.sampling.splits import Selection

_FEWEST_THREADED_VALUES = 2**15

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def _each(function: Callable[[_Item], _Result], items: Sequence[_Item], threaded: bool) -> list[_Result]:
    return list(in_threads(function, items) if threaded else map(function, items))


class FormulaReading(Struct, frozen=True, dict=True):
    """Every variable of a formula in one partition. With `threaded`, variables are worked on side by side."""

    formula: Formula
    table: Table
    readings: list[VariableReading]
    groupings: list[GroupingReading]
    offset: Floats | None
    keep_missing: bool
    threaded: bool

    @classmethod
    def of(
        cls, formula: Formula, table: Table, keep_missing: bool, threaded: bool = False
    ) -> "FormulaReading":
        """Read the table. With `keep_missing`, a missing value will get a column or a level of its own."""
        readings = _each(lambda request: request.read(table), formula.all_requests, threaded)
        groupings = [grouping.read(table) for grouping in formula.groupings]
        offset = None if formula.offset is None else read_expression(table, formula.offset)
        return cls(formula, table, readings, groupings, offset, keep_missing, threaded)

    @cached_property
    def incomplete_rows(self) -> dict[str, Flags]:
        """By variable, the rows that it makes unusable. An infinite value is an error."""
        incomplete = {}
        for reading in self.readings:
            if reading.missing is not None and (rows := reading.unusable(self.keep_missing)) is not None:
                incomplete[reading.request.name] = rows
        for grouping in self.groupings:
            incomplete |= grouping.incomplete_rows
        if self.offset is not None:
            refuse_infinite("The offset", np.isinf(self.offset), is_computed=True)
            incomplete["offset"] = np.isnan(self.offset)
        return incomplete

    def summarise(
        self, training: Selection, labels: Integers | None = None, class_count: int = 1
    ) -> "FormulaSummary":
        """Sum up the training rows, which must be complete. Their `labels` give totals by class."""
        rows = TrainingRows(training, labels, class_count)
        summaries = _each(lambda reading: reading.summarise(rows), self.readings, self.threaded)
        inner = [summarise_column(self.table, column, rows) for column in self.formula.inner_columns]
        groupings = [grouping.summarise(rows) for grouping in self.groupings]
        return FormulaSummary(self.formula, summaries, inner, groupings, self.keep_missing)


class FormulaSummary(Struct, frozen=True):
    """The summary of each variable and grouping, and of each column that is read inside arithmetic."""

    formula: Formula
    summaries: list[VariableSummary]
    inner_columns: list[NumberSummary]
    groupings: list[GroupingSummary]
    keep_missing: bool

    def condensed(self) -> "FormulaSummary":
        """In a size that doesn't grow with the rows. A table of one partition has no need of it."""
        return replace(self, summaries=[summary.condensed() for summary in self.summaries])

    def merged(self, later: "FormulaSummary") -> "FormulaSummary":
        """The summary of this partition's rows and a later one's."""
        summaries = zip(self.summaries, later.summaries, strict=True)
        inner_columns = zip(self.inner_columns, later.inner_columns, strict=True)
        groupings = zip(self.groupings, later.groupings, strict=True)
        return replace(
            self,
            groupings=[first.merged(second) for first, second in groupings],
            summaries=[first.merged(second) for first, second in summaries],
            inner_columns=[first.merged(second) for first, second in inner_columns],
        )

    @property
    def _is_large(self) -> bool:
        """Whether some curve has so many values to place its knots among that threads would help."""
        found = (summary.distribution for summary in self.summaries if isinstance(summary, NumberSummary))
        return any(each is not None and len(each.values) > _FEWEST_THREADED_VALUES for each in found)

    def freeze(self, table: Table) -> "LearnedFormula":
        """Learn the encoding. `table` has the columns' types and metadata, and need have no rows."""
        formula = self.formula
        predictors = {name for request in formula.all_requests for name in request.source_columns}
        inner_predictors = [summary for summary in self.inner_columns if summary.request.name in predictors]
        for summary in (*self.summaries, *inner_predictors):
            summary.check_codes(table)
        frozen = _each(
            lambda summary: summary.freeze(table, self.keep_missing), self.summaries, self._is_large
        )
        learned = within_budget(frozen)
        binnings = dict(formula.binnings)
        learned = [with_bins(each, binnings.get(each.variable.name), self.keep_missing) for each in learned]
        groupings = [summary.freeze(table) for summary in self.groupings]
        unneeded = {each.variable.name for each in learned if not each.is_needed}
        encoding = Encoding(
            variables=tuple(each.variable for each in learned[: len(formula.requests)] if each.is_needed),
            term_names=tuple(names for names in formula.terms if unneeded.isdisjoint(names)),
            intercept=formula.intercept,
            offset=formula.offset,
            inner_columns=self._inner_numbers(),
            random_terms=self._random_terms(learned, groupings),
            strata=() if formula.strata is None else formula.strata.columns,
            most_pairs=formula.most_pairs,
        ).with_pairs(formula.pairs, NAMED_PAIR_KNOTS, NAMED_PAIR_LEVELS, searched=False)
        return LearnedFormula(formula, encoding, learned, groupings)

    def _random_terms(
        self, learned: list[LearnedVariable], groupings: list[LearnedGrouping]
    ) -> tuple[RandomTerm, ...]:
        variables: dict[str, Any] = {each.variable.name: each.variable for each in learned}
        by_columns = {each.grouping.columns: each.grouping for each in groupings}
        return tuple(
            RandomTerm(
                grouping=by_columns[term.grouping.columns],
                variables=tuple(variables[request.name] for request in term.slopes.requests),
                terms=term.slopes.terms,
                intercept=term.slopes.intercept,
            )
            for term in self.formula.random_terms
        )

    def _inner_numbers(self) -> tuple[Number, ...]:
        numbers = []
        for summary in self.inner_columns:
            with suppress(DataError):  # Values too large to be a variable can still go inside a logarithm.
                numbers.append(summary.to_number(filled=summary.has_missing))
        return tuple(numbers)


class LearnedFormula(Struct, frozen=True):
    """The encoding, with the way from any partition of the training table to its values."""

    formula: Formula
    encoding: Encoding
    variables: list[LearnedVariable]
    groupings: list[LearnedGrouping]

    @property
    def merged_spellings(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """By factor, the spellings of each level that had several."""
        learned = [*self.variables, *(factor for each in self.groupings for factor in each.factors)]
        return {each.variable.name: each.merged_spellings for each in learned if each.merged_spellings}

    @property
    def unused_columns(self) -> list[str]:
        """Those that `s(.)` stood for, and that gave it nothing to learn."""
        used = set(self.encoding.required_columns)
        names = [name for request in self.formula.requests for name in request.source_columns]
        return [name for name in dict.fromkeys(names) if name not in used]

    @property
    def level_totals(self) -> dict[str, Floats]:
        """By factor, (2, classes, levels): the training rows of each level, and their weight."""
        totals = {each.variable.name: each.level_totals for each in self.variables}
        return {name: table for name, table in totals.items() if table is not None}

    def values(self, reading: FormulaReading) -> Values:
        """The variables' values in every row of a partition."""
        pairs = zip(self.variables, reading.readings, strict=True)
        jobs = [partial(variable.values, own_reading) for variable, own_reading in pairs]
        columns = _each(lambda job: job(), jobs, reading.threaded)
        names = [each.variable.name for each in self.variables]
        by_name = dict(zip(names, columns, strict=True))
        for learned, own_reading in zip(self.groupings, reading.groupings, strict=True):
            by_name[learned.grouping.key] = learned.codes(own_reading)
        return Values(reading.table.height, by_name, reading.offset)

    def values_of_table(self, table: Table) -> Values:
        """The same for rows that have been checked before."""
        return self.values(FormulaReading.of(self.formula, table, keep_missing=True))
