"""A grouping: the column, or the combination of columns, that says which group each row belongs to.

It goes through the same four stages as a variable (terms/interface.py), and reads each of its columns as a
factor. Unlike a factor it has no columns in the design matrix, and a level that training didn't see is no
problem: it is a *new* group.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.records import cached_property
from oddsmith.columns.table import Table
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.terms.factor import Factor, FactorReading, FactorRequest, FactorSummary, LearnedFactor
from oddsmith.formula.terms.interface import TrainingRows

# The code of a row whose group is missing, or wasn't among the training rows.
NEW = -1
# Exports number the combinations of levels in doubles, which hold whole numbers up to this.
_MOST_COMBINATIONS = 2**53


def codes_key(columns: Sequence[str]) -> str:
    """The name in `Values.columns` of the groups' codes. Their column may be a variable as well."""
    return f"(| {':'.join(columns)})"


class Grouping(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """The groups of the training rows. A group's code is its place among them.

    Attributes:
        factors: The levels of each column.
        cells: With several columns, the combinations of levels that occur, ascending. Each is one number,
            whose digits are the levels' codes: see `strides`.
    """

    factors: tuple[Factor, ...]
    cells: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return tuple(factor.name for factor in self.factors)

    @property
    def name(self) -> str:
        """Such as `school` or `school:class`."""
        return ":".join(self.columns)

    @property
    def key(self) -> str:
        """The name of its codes in `Values.columns`."""
        return codes_key(self.columns)

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.cells or self.factors[0].levels)

    @property
    def strides(self) -> list[int]:
        """What each factor's code is multiplied by in a cell's number."""
        return _strides(self.factors)

    @property
    def level_names(self) -> list[str]:
        """Each group's name, such as `north` or `north:3`."""
        if not self.cells:
            return list(self.factors[0].levels)
        digits = list(zip(self.factors, self.strides, strict=True))
        return [
            ":".join(factor.levels[cell // stride % len(factor.levels)] for factor, stride in digits)
            for cell in self.cells
        ]

    def codes_of(self, levels: Sequence[Integers]) -> Integers:
        """Each row's group, from the code of its level in each column. A negative one makes it NEW."""
        if not self.cells:
            return np.maximum(levels[0], NEW)
        cells = _cell_numbers(levels, self.strides)
        places = self._cell_array.searchsorted(cells).clip(max=len(self.cells) - 1)
        return np.where(self._cell_array[places] == cells, places, NEW)

    @cached_property
    def _cell_array(self) -> Integers:
        return np.array(self.cells, dtype=np.int64)

    def read_new(self, columns: NewColumns) -> Integers:
        """The groups of rows that are to be scored. A table without the column has only new groups."""
        table = columns.table
        if absent := [name for name in self.columns if not table.match(name)]:
            remark = f"there is no column {absent[0]}, so the group is taken as new"
            columns.problems.report(np.ones(table.height, dtype=bool), remark, fatal=False)
            return np.full(table.height, NEW)
        return self.codes_of([each.matcher.find(table, columns.find(each.name)) for each in self.factors])

    def is_sound(self) -> bool:
        """Whether a fit could have produced it. A model file may have been edited."""
        if not self.factors or not all(factor.is_sound() and not factor.flagged for factor in self.factors):
            return False
        if len(self.factors) == 1:
            return not self.cells
        combinations = _combinations(self.factors)
        if not self.cells or min(self.cells) < 0 or not max(self.cells) < combinations <= _MOST_COMBINATIONS:
            return False
        return bool((np.diff(self._cell_array) > 0).all())


def _combinations(factors: Sequence[Factor]) -> int:
    return math.prod(len(factor.levels) for factor in factors)


def _strides(factors: Sequence[Factor]) -> list[int]:
    return [_combinations(factors[place + 1 :]) for place in range(len(factors))]


def _cell_numbers(levels: Sequence[Integers], strides: Sequence[int]) -> Integers:
    """Each row's combination of levels as one number, or NEW if it lacks any of them."""
    codes = np.array(levels, dtype=np.int64)
    return np.where(codes.min(axis=0) < 0, NEW, np.array(strides) @ codes)


class GroupingRequest(Struct, frozen=True):
    """The columns that a formula names after a bar, or inside strata()."""

    factors: tuple[FactorRequest, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return tuple(factor.name for factor in self.factors)

    @property
    def name(self) -> str:
        """Such as `school` or `school:class`."""
        return ":".join(self.columns)

    def read(self, table: Table) -> "GroupingReading":
        """Code each column by its distinct values."""
        return GroupingReading([factor.read(table) for factor in self.factors])


class GroupingReading(Struct, frozen=True):
    """A grouping's columns in one partition."""

    factors: list[FactorReading]

    @property
    def incomplete_rows(self) -> dict[str, Flags]:
        """By column, the rows that lack it. They can't be fitted, however other missing values are kept."""
        return {each.request.name: each.missing for each in self.factors if each.missing is not None}

    def summarise(self, training: TrainingRows) -> "GroupingSummary":
        """Count the training rows of each value, and list the combinations that they have."""
        unlabelled = TrainingRows(training.selection)
        summaries = [factor.summarise(unlabelled) for factor in self.factors]
        if len(self.factors) == 1:
            return GroupingSummary(summaries, frozenset())
        distinct = np.unique([training.of(factor.values) for factor in self.factors], axis=1)
        spellings = [
            [factor.spellings[code] for code in codes]
            for factor, codes in zip(self.factors, distinct.tolist(), strict=True)
        ]
        return GroupingSummary(summaries, frozenset(zip(*spellings, strict=True)))


class GroupingSummary(Struct, frozen=True):
    """Each column's summary and, with several columns, the `combinations` of their values in training."""

    factors: list[FactorSummary]
    combinations: frozenset[tuple[Any, ...]]

    def merged(self, later: "GroupingSummary") -> "GroupingSummary":
        """The summary of this partition's rows and a later one's."""
        factors = [first.merged(second) for first, second in zip(self.factors, later.factors, strict=True)]
        return GroupingSummary(factors, self.combinations | later.combinations)

    def freeze(self, table: Table) -> "LearnedGrouping":
        """Number the groups that have training rows."""
        learned = [summary.to_factor(table) for summary in self.factors]
        factors = tuple(each.variable for each in learned)
        if len(factors) == 1:
            return LearnedGrouping(Grouping(factors), learned)
        if _combinations(factors) > _MOST_COMBINATIONS:
            raise LimitError(
                f"{Grouping(factors).name} has too many combinations of levels to number. "
                "Join those columns into one before fitting."
            )
        levels = [
            np.array([each.by_spelling[value] for value in values])
            for each, values in zip(learned, zip(*self.combinations, strict=True), strict=True)
        ]
        cells = np.unique(_cell_numbers(levels, _strides(factors)))
        return LearnedGrouping(Grouping(factors, tuple(cells[cells != NEW].tolist())), learned)


class LearnedGrouping(Struct, frozen=True):
    """A frozen grouping, with the way from a reading of the training table to its codes."""

    grouping: Grouping
    factors: list[LearnedFactor]

    def codes(self, reading: GroupingReading) -> Integers:
        """Each row's group, or NEW."""
        pairs = zip(self.factors, reading.factors, strict=True)
        return self.grouping.codes_of([factor.values(own_reading) for factor, own_reading in pairs])
