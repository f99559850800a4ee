"""Arithmetic on columns, as data. Only the functions listed here can ever run."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.columns.metadata import ColumnFormat
from oddsmith.columns.table import Table

# Far deeper than any formula can nest.
_DEEPEST = 150


def _comparison(compare: np.ufunc) -> Callable[[Floats, Floats], Floats]:
    """A comparison that gives 1 or 0, and leaves a missing value missing."""
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, compare(left, right))


FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
OPERATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
}


class Column(Struct, frozen=True, tag="column", omit_defaults=True):
    """A column's numbers; for a `time`, days since 1970. `habits` is how training wrote them as text."""

    name: str
    time: bool = False
    habits: ColumnFormat | None = None


class Constant(Struct, frozen=True, tag="constant"):
    """A number in the formula."""

    value: float


class Call(Struct, frozen=True, tag="call"):
    """One of the `FUNCTIONS`, applied to an argument."""

    function: str
    argument: "Expression"

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise ValueError(f"unknown function {self.function!r}")


class Chain(Struct, frozen=True, tag="chain"):
    """Operators applied from left to right. Being flat, a long sum needs no deep recursion."""

    first: "Expression"
    rest: "tuple[tuple[str, Expression], ...]"

    def __post_init__(self) -> None:
        if any(operator not in OPERATORS for operator, _ in self.rest):
            raise ValueError("unknown operator")


Expression = Column | Constant | Call | Chain


def columns_in(expression: Expression) -> Iterator[Column]:
    """Each column that it reads, as often as it does."""
    match expression:
        case Column():
            yield expression
        case Call(argument=argument):
            yield from columns_in(argument)
        case Chain(first=first, rest=rest):
            yield from columns_in(first)
            for _, operand in rest:
                yield from columns_in(operand)


def distinct_columns(expression: Expression) -> list[Column]:
    """Each column that it reads, once."""
    return list(dict.fromkeys(columns_in(expression)))


def is_sound_expression(expression: Expression) -> bool:
    """Whether a formula could have produced it. A model file may have been edited."""
    return _depth(expression) <= _DEEPEST and any(columns_in(expression))


def _depth(expression: Expression) -> int:
    match expression:
        case Call(argument=argument):
            return 1 + _depth(argument)
        case Chain(first=first, rest=rest):
            return 1 + max(map(_depth, (first, *(operand for _, operand in rest))))
    return 0


def read_expression(table: Table, expression: Expression) -> Floats:
    """The value in each row of a training table."""
    return evaluate(expression, lambda column: table.numbers(column.name, column.time).values)


def evaluate(expression: Expression, numbers: Callable[[Column], Floats]) -> Floats:
    """The value in each row: NaN where a column is missing, infinite where the arithmetic has no answer."""
    if isinstance(expression, Column):
        return numbers(expression)
    inputs = {column: numbers(column) for column in columns_in(expression)}
    with np.errstate(all="ignore"):
        result = _compute(expression, inputs)
    missing = reduce(np.logical_or, map(np.isnan, inputs.values()))
    return np.where(missing, np.nan, np.where(np.isnan(result), np.inf, result))


def _compute(expression: Expression, inputs: dict[Column, Floats]) -> Floats:
    match expression:
        case Column():
            return inputs[expression]
        case Constant(value=value):
            return np.array(value)
        case Call(function=function, argument=argument):
            return FUNCTIONS[function](_compute(argument, inputs))
        case Chain(first=first, rest=rest):
            result = _compute(first, inputs)
            for operator, operand in rest:
                result = OPERATORS[operator](result, _compute(operand, inputs))
            return result
