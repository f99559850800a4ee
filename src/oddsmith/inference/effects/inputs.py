"""The user's columns as a model reads them.

A formula may read one column in many terms, as in `age + I(age^2) + log(age):sex`. No row can change in one
of them alone, so odds ratios, marginal effects and inverse prediction all move the column, not a term.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property
from oddsmith.base.words import listed
from oddsmith.columns.levels import match_names, value_name
from oddsmith.columns.names import find_column, match_column
from oddsmith.columns.spellings import number_in
from oddsmith.columns.times import as_times
from oddsmith.formula.bins.variables import BinnedNumber
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.expressions import Column, Expression, columns_in, evaluate
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.inference.effects.calculus import degree, only_compares, reads, undo

_SECONDS_A_DAY = 86_400

# Some rows' values by column: numbers, or a factor's level codes.
Settings = Mapping[str, Any]


class GroupMember(Struct, frozen=True):
    """A column's `place` in its group, and its `column` of the design matrix."""

    group: Group
    place: int
    column: int


class Input(Struct, frozen=True, dict=True):
    """One column, with all that reads it.

    Attributes:
        factor: the variable that reads it as levels. A column can be read both so and as a number.
        column: how arithmetic refers to it, if any reads it as a number.
        numbers: the variables whose arithmetic reads it.
        offset: the formula's offset, if that reads it.
        member: its place in a group, if it has one.
        terms: those that hold any of these variables. A repeated value's effect is the household's or the
            site's that it stands for, so it stays as it is when the number changes.
        training: its training range and mean, unless the model's file lacks them.
    """

    name: str
    factor: Factor | None
    column: Column | None
    numbers: tuple[Number, ...]
    offset: Expression | None
    member: GroupMember | None
    terms: tuple[Term, ...]
    training: Number | None

    @property
    def expressions(self) -> list[Expression]:
        """All the arithmetic that reads it."""
        expressions = [number.expression for number in self.numbers]
        return expressions if self.offset is None else [*expressions, self.offset]

    @property
    def is_time(self) -> bool:
        """Whether it holds dates or times, which are read as days since 1970."""
        return self.column is not None and self.column.time

    @property
    def binned(self) -> BinnedNumber | None:
        """The number, if it is cut into bins. Nothing else then reads the column."""
        return next((number for number in self.numbers if isinstance(number, BinnedNumber)), None)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the linear predictor is a straight line in it, wherever the other columns are held."""
        if self.factor is not None or self.column is None or self.binned is not None:
            return False
        if any(number.curve is not None for number in self.numbers):
            return False
        degrees = {number.name: degree(number.expression, self.column) for number in self.numbers}
        by_term = [sum(degrees.get(variable.name, 0) for variable in term.variables) for term in self.terms]
        return max(by_term, default=0) <= 1 and (self.offset is None or degree(self.offset, self.column) <= 1)

    @cached_property
    def is_flat(self) -> bool:
        """Whether it is only compared, as in I(age > 50), so that the linear predictor moves in jumps."""
        column = self.column
        if self.factor is not None or self.member is not None or column is None:
            return False
        return all(only_compares(expression, column) for expression in self.expressions)

    @property
    def was_missing(self) -> bool:
        """Whether the model has learned what a missing value of this number means."""
        is_flagged = any(number.flagged for number in self.numbers)
        return self.factor is None and is_flagged and (self.training is None or self.training.flagged)

    @property
    def typical(self) -> float:
        """The commonest level's code, or the mean, which for dates is a whole day. NaN if it isn't known."""
        if self.factor is not None:
            return self.factor.levels.index(self.factor.commonest)
        if self.training is None:
            return math.nan
        is_date = self.is_time and self.training.low % 1 == self.training.high % 1 == 0
        return round(self.training.mean) if is_date else self.training.mean

    def as_numbers(self, values: Any) -> Floats:
        """Its settings as arithmetic reads them. A level that spells no number is undefined."""
        if self.factor is None:
            return np.asarray(values, dtype=float)
        numbers = np.array([_level_number(level) for level in self.factor.levels])
        if self.factor.flagged:
            numbers[-1] = np.nan
        return np.asarray(numbers.take(values))

    def read(self, value: Any, argument: str) -> float:
        """A user's value as a setting: a level's code, a number, or a time's days since 1970."""
        if self.factor is not None:
            return level_code(self.factor, value)
        number = math.nan
        if isinstance(value, Real | np.bool_):
            number = float(value)
        elif self.is_time and isinstance(value, str | date):
            number = float(as_times(pl.Series([value])).values[0])
        if not math.isfinite(number):
            kind = "a date, such as 2024-01-31" if self.is_time else "a number"
            raise DataError(f"{argument} gives {self.name} the value {value!r:.60}. Give {kind}.")
        return number

    def shown(self, value: float, digits: int = 6) -> str:
        """A setting as its user would write it."""
        if self.factor is not None:
            return self.factor.levels[int(value)]
        if self.is_time and abs(value) < 1e6:
            moment = str(np.datetime64(round(value * _SECONDS_A_DAY), "s"))
            return moment.removesuffix("T00:00:00").replace("T", " ")
        text = f"{value:.{digits}g}"
        return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e15 else text


Inputs = Mapping[str, Input]


def inputs_of(encoding: Encoding) -> dict[str, Input]:
    """By name, in the formula's order. A group's members are here only if another term reads them too."""
    numbers: dict[str, list[Number]] = defaultdict(list)
    columns: dict[str, Column] = {}
    for number in encoding.numbers:
        columns |= {column.name: column for column in columns_in(number.expression)}
        for name in columns_read([number]):
            numbers[name].append(number)
    if encoding.offset is not None:
        columns |= {column.name: column for column in columns_in(encoding.offset)}
    factors = {factor.name: factor for factor in encoding.factors}
    terms: dict[str, list[Term]] = defaultdict(list)
    for term in (each for each in encoding.terms if not each.has_repeats):
        for name in columns_read(term.variables):
            terms[name].append(term)
    inner = {number.name: number for number in encoding.inner_columns}

    inputs = {}
    for name in dict.fromkeys([*columns_read(encoding.variables), *columns]):
        column = columns.get(name)
        training = None
        if column is not None:
            training = inner.get(name) or _training_from(numbers[name], column)
        inputs[name] = Input(
            name=name,
            factor=factors.get(name),
            column=column,
            numbers=tuple(numbers[name]),
            offset=encoding.offset if column and reads(encoding.offset, column) else None,
            member=_member(encoding, name),
            terms=tuple(terms[name]),
            training=training,
        )
    return inputs


def columns_read(variables: Iterable[Variable]) -> list[str]:
    """The names of the columns behind some variables, groups aside."""
    return list(dict.fromkeys(name for variable in variables for name in variable.input_columns))


def _member(encoding: Encoding, name: str) -> GroupMember | None:
    for group, columns in encoding.groups:
        number = name.removeprefix(group.prefix)
        if number != name and number.isdecimal() and 0 < int(number[:12]) <= group.width:
            return GroupMember(group, int(number) - 1, columns.start + int(number) - 1)
    return None


def member_input(name: str, member: GroupMember) -> Input:
    """For a member that no other term reads. Its mean isn't kept, so NaN stands for it."""
    column = Column(name)
    training = Number(name, column, member.group.low[member.place], member.group.high[member.place], math.nan)
    return Input(name, None, column, numbers=(), offset=None, member=member, terms=(), training=training)


def with_members(encoding: Encoding, names: Iterable[object]) -> dict[str, Input]:
    """The encoding's inputs, and those of these names that are members of a group and nothing more."""
    inputs = inputs_of(encoding)
    for name in map(str, names):
        if name not in inputs and (member := _member(encoding, name)) is not None:
            inputs[name] = member_input(name, member)
    return inputs


def _training_from(numbers: list[Number], column: Column) -> Number | None:
    """From a variable that is the column itself or, in a file of 0.2.1, a function of it that can be undone.

    The mean is then that function's, undone: for a logarithm, the geometric mean.
    """
    for number in numbers:
        if number.expression == column:
            return number
    for number in numbers:
        if set(columns_in(number.expression)) == {column}:
            summary = np.array([number.low, number.mean, number.high])
            found = undo(number.expression, column, summary, lambda _: math.nan)
            if found is not None and np.isfinite(found).all() and np.diff(found).prod() >= 0:
                low, mean, high = sorted(float(f"{value:.12g}") for value in found)
                return Number(column.name, column, low, high, mean, None, number.filled, number.flagged)
    return None


def _level_number(level: str) -> float:
    number = {"false": 0, "true": 1}.get(level.lower(), number_in(level))
    return math.inf if number is None else float(number)


def level_code(factor: Factor, level: object) -> int:
    """The place of a level that a user named."""
    (code,) = match_names([value_name(level)], factor.levels)
    if code < 0:
        raise DataError(
            f'{factor.name} has no level "{level}". Choose from {listed(factor.levels, most=12)}.'
        )
    return code


def evaluate_at(expression: Expression, inputs: Inputs, settings: Settings) -> Floats:
    """An expression's value in rows whose columns have these settings."""
    return evaluate(expression, lambda column: inputs[column.name].as_numbers(settings[column.name]))


def variables_at(variables: Iterable[Variable], inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """The values of numbers and factors, by name, in rows whose columns have these settings."""

    def numbers(column: Column) -> Floats:
        return inputs[column.name].as_numbers(settings[column.name])

    return {each.name: each.values_at(numbers, settings) for each in variables if each.input_columns}


def find_input(inputs: Inputs, names: list[str], wanted: str, argument: str, *, values: bool = False) -> str:
    """One of `names`. A term such as log(age) stands for its one column.

    Where `values` go with the name, it is refused: they might be meant as logarithms.
    """
    if isinstance(wanted, str) and match_column(names, wanted) is None:
        numbers = {number.name: number for each in inputs.values() for number in each.numbers}
        if (term := match_column(list(numbers), wanted)) is not None:
            columns = columns_read([numbers[term]])
            if len(columns) > 1 or (values and not isinstance(numbers[term].expression, Column)):
                raise DataError(
                    f"{argument} names the term {term}, but it takes columns, in their own units. "
                    f"Name {listed(columns, joiner='or')}."
                )
            wanted = columns[0]
    if not names:
        raise DataError(f"{argument} names {wanted}, but the model has no column of that kind. Leave it out.")
    return find_column(names, wanted, argument)


def unknown_range(name: str, remedy: str) -> DataError:
    """The error for a column whose range a file of 0.2.1 didn't keep."""
    return DataError(
        f"The model's file doesn't hold the range or the mean of {name}. {remedy}, or fit the model again."
    )
