"""A term of a model: its columns of the design matrix, and the numbers that each row has in them."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.formula.bins.variables import BinnedVariable
from oddsmith.formula.smooth.axes import Axis, ValueAxis, corners
from oddsmith.formula.smooth.pairs import subject_of
from oddsmith.formula.smooth.penalties import monotone_constraints, term_penalties
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values


class Slot(NamedTuple):
    """One number in each row of the design matrix, and the column that it falls in.

    Without `shifts` that is `column`. With them it is `column + shifts[row]`, or none where the shift is
    negative: so a factor costs one slot, however many levels it has. No `values` means ones.
    """

    column: int
    shifts: Integers | None
    values: Any

    def entries(self) -> tuple[Any, Any]:
        """Each row's column and number. A row that fills no column gets a zero in the intercept's."""
        if self.shifts is None:
            return self.column, self.values
        present = self.shifts >= 0
        columns = (self.shifts + self.column) * present
        if self.values is None:
            return columns, present
        return columns, present * self.values


class Term(Struct, frozen=True, dict=True):
    """A product of variables.

    Attributes:
        variables: Among the term's columns, the first variable's vary fastest.
        every_level: For each variable, whether it is a factor that keeps its reference level's column.
        widths: The number of columns of each variable.
        columns: Its columns of the design matrix.
    """

    variables: tuple[Variable, ...]
    every_level: tuple[bool, ...]
    widths: tuple[int, ...]
    columns: slice

    @property
    def name(self) -> str:
        """Such as `age:site`."""
        return ":".join(variable.name for variable in self.variables)

    @property
    def width(self) -> int:
        """The number of its columns."""
        return math.prod(self.widths)

    @cached_property
    def numbers(self) -> list[Number]:
        """Its variables that are numbers."""
        return [variable for variable in self.variables if isinstance(variable, Number)]

    @cached_property
    def factors(self) -> list[Factor]:
        """Its variables that are factors."""
        return [variable for variable in self.variables if isinstance(variable, Factor)]

    @property
    def group(self) -> Group | None:
        """The group, if the term is one."""
        first = self.variables[0]
        return first if isinstance(first, Group) else None

    @property
    def factor(self) -> Factor | None:
        """The factor, if the term is a factor's main effect."""
        return self.factors[0] if self.factors and len(self.variables) == 1 else None

    @property
    def has_factor(self) -> bool:
        """Whether a row's levels choose among its columns."""
        return bool(self.factors)

    @property
    def is_coded(self) -> bool:
        """Whether a row fills only a few of its columns, which its slots' shifts choose."""
        return self.has_factor

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Those of a `SmoothTerm`."""
        return ()

    @property
    def penalties(self) -> tuple[Floats, ...]:
        """Matrices over its columns, each with a strength of its own in the fit. A plain term has none."""
        return ()

    @property
    def monotone(self) -> Floats | None:
        """C, if the fit must keep every element of C b from being negative."""
        return None

    @property
    def is_searched(self) -> bool:
        """Whether it was chosen by looking at the labels."""
        return False

    @property
    def has_repeats(self) -> bool:
        """Whether it is a random effect of a number's repeated values."""
        return False

    @property
    def binned(self) -> BinnedVariable | None:
        """The variable of a `BinnedTerm`."""
        return None

    @property
    def only_factors(self) -> bool:
        """Whether it has no numbers, so that its columns mark the cells of a table."""
        return len(self.factors) == len(self.variables)

    @property
    def missing_flag(self) -> int | None:
        """The column that marks missing values, if the term is the main effect of a number that has one."""
        if len(self.variables) == 1 and self.numbers and self.numbers[0].flagged:
            return int(self.columns.stop) - 1
        return None

    @property
    def indicators(self) -> slice | None:
        """The columns that mark levels or missing values by 0 and 1, if it has any."""
        if self.only_factors:
            return self.columns
        flag = self.missing_flag
        return None if flag is None else slice(flag, flag + 1)

    def column_names(self) -> list[str]:
        """Such as `age:site[north]`."""
        parts = [variable.column_names(every_level) for variable, every_level in self._codings()]
        if len(parts) == 1:
            return parts[0]
        return [":".join(names[::-1]) for names in product(*parts[::-1])]

    def column_spans(self, is_centred: bool) -> Floats:
        """About how far each column can lie from its centre, or from zero where it has no centre."""
        if is_centred and len(self.variables) == 1:
            return self.variables[0].column_spans(self.every_level[0])
        sizes = [
            np.abs(variable.column_ranges(every_level)).max(axis=1)
            for variable, every_level in self._codings()
        ]
        spans: Floats = reduce(np.kron, sizes[::-1])
        return spans

    def _codings(self) -> Iterator[tuple[Variable, bool]]:
        return zip(self.variables, self.every_level, strict=True)

    def slots(self, values: Values, number_columns: dict[str, list[Floats]]) -> list[Slot]:
        """A slot for each product of its numbers' columns. Its factors shift them all alike."""
        products: list[tuple[int, Any]] = [(self.columns.start, None)]
        shifts = None
        stride = 1
        for variable, every_level, width in zip(self.variables, self.every_level, self.widths, strict=True):
            if isinstance(variable, Factor):
                codes = values.columns[variable.name]
                coded = np.subtract(codes, variable.first_coded(every_level), dtype=np.intp)
                if shifts is None:
                    shifts = coded * stride
                else:
                    shifts = np.where((shifts < 0) | (coded < 0), -1, shifts + coded * stride)
            else:
                products = [
                    (column + index * stride, numbers if so_far is None else so_far * numbers)
                    for index, numbers in enumerate(number_columns[variable.name])
                    for column, so_far in products
                ]
            stride *= width
        return [Slot(column, shifts, numbers) for column, numbers in products]


class BinnedTerm(Term, frozen=True):
    """A variable inside `bins()`. Even a factor's column then holds numbers, which its bins give it."""

    variable: BinnedVariable

    @classmethod
    def of(cls, variable: BinnedVariable, start: int) -> "BinnedTerm":
        """The term whose first column is `start`."""
        width = variable.column_count()
        return cls((variable,), (False,), (width,), slice(start, start + width), variable)

    @property
    def name(self) -> str:
        """Such as `bins(age)`."""
        return f"bins({self.variable.name})"

    @cached_property
    def factors(self) -> list[Factor]:
        """No level has a column of its own."""
        return []

    @property
    def binned(self) -> BinnedVariable:
        """Its variable."""
        return self.variable

    @property
    def missing_flag(self) -> int | None:
        """Only given edges have one."""
        return None if self.variable.binning.scores else super().missing_flag

    def slots(self, values: Values, number_columns: dict[str, list[Floats]]) -> list[Slot]:
        """A slot for each column."""
        name = self.variable.name
        columns = number_columns.get(name) or self.variable.columns(values.columns[name])
        return [Slot(place, None, column) for place, column in enumerate(columns, self.columns.start)]


class SmoothTerm(Term, frozen=True):
    """A curve, a shrunk factor or a pair: a penalised table of coefficients with one axis or two."""

    table_axes: tuple[Axis, ...]
    searched: bool = False

    @classmethod
    def of(cls, axes: tuple[Axis, ...], start: int, searched: bool = False) -> "SmoothTerm":
        """The term whose first column is `start`."""
        variables = tuple(axis.variable for axis in axes)
        every_level = tuple(isinstance(variable, Factor) for variable in variables)
        widths = tuple(axis.width for axis in axes)
        return cls(variables, every_level, widths, slice(start, start + math.prod(widths)), axes, searched)

    @property
    def name(self) -> str:
        """Such as `s(age)`, `s(city)` or `s(age, city)`. A number's repeated values are `s(C(age))`."""
        if self.has_repeats:
            return f"s(C({subject_of(self.variables[0])}))"
        if len(self.variables) == 1 and self.numbers:
            return self.numbers[0].name
        return f"s({', '.join(map(subject_of, self.variables))})"

    @property
    def factor(self) -> None:
        """It is no plain main effect: no level is a reference, and none can be separated."""
        return None

    @property
    def is_coded(self) -> bool:
        """A row fills one, two or four columns."""
        return True

    @property
    def axes(self) -> tuple[Axis, ...]:
        """One for each variable."""
        return self.table_axes

    @property
    def penalties(self) -> tuple[Floats, ...]:
        """Their sum has full rank. They are made anew at each call."""
        return term_penalties(self.axes)

    @property
    def monotone(self) -> Floats | None:
        """A row for each piece of a monotone curve."""
        return monotone_constraints(self.axes)

    @property
    def is_searched(self) -> bool:
        """Whether the fit found it, and the formula didn't name it."""
        return self.searched

    @property
    def has_repeats(self) -> bool:
        """Whether its columns are the repeated values of a number."""
        return isinstance(self.axes[0], ValueAxis)

    def column_names(self) -> list[str]:
        """Such as `s(age)[3]`, `s(city)[Leeds]` or `s(age, city)[3, Leeds]`."""
        name = self.name
        cells = product(*(axis.labels for axis in self.axes[::-1]))
        return [f"{name}[{', '.join(labels[::-1])}]" for labels in cells]

    def column_spans(self, is_centred: bool) -> Floats:
        """Each runs from 0 to 1."""
        return np.ones(self.width)

    def slots(self, values: Values, number_columns: dict[str, list[Floats]]) -> list[Slot]:
        """A slot for each corner of the row's cell in the table."""
        places = [axis.locate(values.columns[axis.variable.name]) for axis in self.axes]
        cells, touched = corners(self.axes, places)
        return [Slot(self.columns.start + step, cells, weight) for step, weight in touched]
