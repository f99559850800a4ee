"""The frozen map from variables to the columns of the design matrix. Column 0 is the intercept."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import LimitError
from oddsmith.formula.expressions import Expression
from oddsmith.formula.terms.variables import Factor, Group, Number, Variable
from oddsmith.formula.values import Values

MOST_COLUMNS = 5_000_000


@dataclass(frozen=True)
class Term:
    """A product of variables, and the `columns` that it fills. The first variable varies fastest."""

    variables: tuple[Variable, ...]
    every_level: tuple[bool, ...]
    widths: tuple[int, ...]
    columns: slice
    has_factor: bool

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @property
    def width(self) -> int:
        return math.prod(self.widths)

    def column_names(self) -> list[str]:
        parts = list(map(_column_names, self.variables, self.every_level))
        return parts[0] if len(parts) == 1 else [":".join(names[::-1]) for names in product(*parts[::-1])]


class Slot(NamedTuple):
    """One number in each row, and the column that it falls in.

    Without `shifts` that is `column`. With them it is `column + shifts[row]`, or none where the shift is
    negative: so a factor costs one slot, however many levels it has. No `values` means ones.
    """

    column: int
    shifts: Integers | None
    values: Any

    def entries(self) -> tuple[Any, Any]:
        """Each row's column and number. A row that fills none gets a zero in the intercept's column."""
        if self.shifts is None:
            return self.column, self.values
        present = self.shifts >= 0
        return (
            self.shifts + self.column
        ) * present, present if self.values is None else present * self.values


class Effect(NamedTuple):
    """What one row of an effects table tests."""

    name: str
    variables: frozenset[str]
    columns: slice


@dataclass(frozen=True)
class Encoding:
    """`inner_columns` describe the columns that are read inside arithmetic. A file of 0.2.1 has none."""

    variables: tuple[Variable, ...]
    term_names: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offset: Expression | None = None
    inner_columns: tuple[Number, ...] = ()

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        by_name = {variable.name: variable for variable in self.variables}
        terms: list[Term] = []
        start, lacks_constant = 1, not self.intercept
        for index, names in enumerate(self.term_names):
            variables, every_level, has_factor = tuple(map(by_name.__getitem__, names)), [], False
            for variable in variables:
                factor = isinstance(variable, Factor)
                every_level.append(factor and (lacks_constant or not self._has_margin(index, variable.name)))
                lacks_constant, has_factor = lacks_constant and not factor, has_factor or factor
            widths = tuple(map(_width, variables, every_level))
            columns = slice(start, start := start + math.prod(widths))
            terms.append(Term(variables, tuple(every_level), widths, columns, has_factor))
            if start > MOST_COLUMNS:
                raise LimitError(
                    f"With {terms[-1].name} the model has {start:,} columns, "
                    f"and the limit is {MOST_COLUMNS:,}. Merge rare levels, or leave that term out."
                )
        return tuple(terms)

    def _has_margin(self, index: int, factor: str) -> bool:
        """R's rule: a factor loses its reference level if an earlier term covers the rest of this one."""
        rest = set(self.term_names[index]) - {factor}
        return not rest or any(rest.issubset(earlier) for earlier in self.term_names[:index])

    @cached_property
    def width(self) -> int:
        return self.terms[-1].columns.stop if self.terms else 1

    @cached_property
    def column_names(self) -> list[str]:
        return ["Intercept", *chain.from_iterable(map(Term.column_names, self.terms))]

    @cached_property
    def effects(self) -> list[Effect]:
        """The terms, with each column of a bare matrix as a term of its own."""
        effects = []
        for term in self.terms:
            first = term.variables[0]
            if isinstance(first, Group) and first.bare:
                for column, name in enumerate(first.column_names(), term.columns.start):
                    effects.append(Effect(name, frozenset([name]), slice(column, column + 1)))
            else:
                names = frozenset(variable.name for variable in term.variables)
                effects.append(Effect(term.name, names, term.columns))
        return effects

    def effects_of(self, columns: Sequence[int] | Integers) -> list[str]:
        """The names of the effects that hold these columns."""
        starts = [effect.columns.start for effect in self.effects]
        found = np.unique(np.searchsorted(starts, columns, side="right")) - 1
        return [self.effects[index].name for index in found if index >= 0]

    @cached_property
    def spans(self) -> Floats:
        """About how far each column can lie from its centre. Zero marks a constant."""
        spans = np.empty(self.width)
        spans[0] = 1.0
        for term in self.terms:
            first = term.variables[0]
            if isinstance(first, Group):
                low, high = np.array(first.low), np.array(first.high)
                spans[term.columns] = high - low if self.intercept else np.maximum(high, -low)
            elif len(term.variables) == 1 and self.intercept:
                ranges = first.column_ranges() if isinstance(first, Number) else [(0, len(first.levels) > 1)]
                spans[term.columns] = [high - low for low, high in ranges]
            else:
                sizes = [
                    np.abs(variable.column_ranges()).max(axis=1)
                    if isinstance(variable, Number)
                    else np.ones(width)
                    for variable, width in zip(term.variables, term.widths, strict=True)
                ]
                spans[term.columns] = reduce(np.kron, sizes[::-1])
        return spans

    def slots(self, values: Values, terms: Sequence[Term] | None = None) -> Iterator[Slot]:
        """Every term but the groups, or those given. A level that isn't known fills no column."""
        if terms is None and len(self.groups) == len(self.terms):
            return
        numbers = {
            variable.name: variable.columns(values.columns[variable.name])
            for variable in self.variables
            if isinstance(variable, Number) and variable.name in values.columns
        }
        for term in self.terms if terms is None else terms:
            if not isinstance(term.variables[0], Group):
                yield from _term_slots(term, values, numbers)

    @cached_property
    def groups(self) -> list[tuple[Group, slice]]:
        return [(first, term.columns) for term in self.terms if isinstance(first := term.variables[0], Group)]


def _column_names(variable: Variable, every_level: bool) -> list[str]:
    return variable.column_names(every_level) if isinstance(variable, Factor) else variable.column_names()


def _width(variable: Variable, every_level: bool) -> int:
    if isinstance(variable, Factor):
        return len(variable.levels) - variable.first_coded(every_level)
    return variable.width if isinstance(variable, Group) else len(variable.column_names())


def _term_slots(term: Term, values: Values, numbers: dict[str, list[Floats]]) -> list[Slot]:
    products: list[tuple[int, Any]] = [(term.columns.start, None)]
    shifts, stride = None, 1
    for variable, every_level, width in zip(term.variables, term.every_level, term.widths, strict=True):
        if isinstance(variable, Factor):
            coded = np.subtract(
                values.columns[variable.name], variable.first_coded(every_level), dtype=np.intp
            )
            if shifts is None:
                shifts = coded * stride
            else:
                shifts = np.where((shifts < 0) | (coded < 0), -1, shifts + coded * stride)
        else:
            products = [
                (column + index * stride, factor if so_far is None else so_far * factor)
                for index, factor in enumerate(numbers[variable.name])
                for column, so_far in products
            ]
        stride *= width
    return [Slot(column, shifts, numbers) for column, numbers in products]
