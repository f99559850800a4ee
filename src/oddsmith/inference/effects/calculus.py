"""The shape of a formula's arithmetic in one column: its derivative, its degree, its cuts and its inverse."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.formula.expressions import (
    FUNCTIONS,
    OPERATORS,
    Call,
    Chain,
    Column,
    Constant,
    Expression,
    columns_in,
)

_DERIVATIVES: dict[str, Callable[[Any], Any]] = {
    "abs": np.sign,
    "exp": np.exp,
    "log": lambda value: 1 / value,
    "log10": lambda value: 1 / (value * math.log(10)),
    "log1p": lambda value: 1 / (1 + value),
    "log2": lambda value: 1 / (value * math.log(2)),
    "sqrt": lambda value: 0.5 / np.sqrt(value),
}
# The derivatives in the left and the right operand. Comparisons are flat.
_PARTIALS: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "+": lambda left, right: (1, 1),
    "-": lambda left, right: (1, -1),
    "*": lambda left, right: (right, left),
    "/": lambda left, right: (1 / right, -left / right**2),
    "^": lambda left, right: (right * left ** (right - 1), left**right * np.log(left)),
}
_INVERSES: dict[str, Callable[[Any], Any]] = {
    "exp": np.log,
    "log": np.exp,
    "log10": lambda value: 10**value,
    "log1p": np.expm1,
    "log2": np.exp2,
    "sqrt": lambda value: np.where(value < 0, np.nan, value**2),
}
# From an operation's result and its other operand: the left operand, and the right one.
_LEFT_OPERANDS = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}
_RIGHT_OPERANDS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.subtract,
    "-": lambda result, left: left - result,
    "*": np.divide,
    "/": lambda result, left: left / result,
}
_GRID_POINTS = 513
_HALVINGS = 60


def is_comparison(expression: Expression) -> bool:
    """Whether the expression's last operation compares, as in age > 50."""
    return isinstance(expression, Chain) and expression.rest[-1][0] not in _PARTIALS


def derivative(expression: Expression, column: Column, numbers: Callable[[Column], Any]) -> Any:
    """The derivative in one column, for each row or as one number for all. `numbers` reads any column."""
    if isinstance(expression, Column):
        return float(expression == column)
    with np.errstate(all="ignore"):
        return _with_derivative(expression, column, numbers)[1]


def _with_derivative(expression: Expression, column: Column, numbers: Callable[[Column], Any]) -> Any:
    """The expression's value and its derivative in the column, by forward differentiation."""
    match expression:
        case Column():
            return numbers(expression), float(expression == column)
        case Constant(value=value):
            return np.float64(value), 0.0
        case Call(function=function, argument=argument):
            inner, slope = _with_derivative(argument, column, numbers)
            return FUNCTIONS[function](inner), _chained(_DERIVATIVES[function](inner), slope)
        case Chain(first=first, rest=rest):
            left, slope = _with_derivative(first, column, numbers)
            for operator, operand in rest:
                right, other = _with_derivative(operand, column, numbers)
                partials = _PARTIALS[operator](left, right) if operator in _PARTIALS else (0, 0)
                slope = _chained(partials[0], slope) + _chained(partials[1], other)
                left = OPERATORS[operator](left, right)
            return left, slope


def _chained(outer: Any, inner: Any) -> Any:
    """What doesn't move contributes nothing, even where the outer derivative is undefined."""
    return np.where(inner == 0, 0.0, outer * inner)


def reads(expression: Expression | None, column: Column) -> bool:
    """Whether there is an expression, and it reads the column."""
    return expression is not None and column in columns_in(expression)


def degree(expression: Expression, column: Column) -> float:
    """Of the expression as a polynomial in the column, and infinite if it is none. A power counts as none."""
    if not reads(expression, column):
        return 0
    if not isinstance(expression, Chain):
        return 1 if isinstance(expression, Column) else math.inf
    result = degree(expression.first, column)
    for operator, operand in expression.rest:
        other = degree(operand, column)
        if operator in ("+", "-"):
            result = max(result, other)
        elif operator == "*":
            result += other
        elif other or (result and operator != "/"):
            return math.inf
    return result


def comparisons_in(expression: Expression) -> Iterator[Chain]:
    """The outermost comparisons in an expression."""
    if isinstance(expression, Call):
        yield from comparisons_in(expression.argument)
    elif isinstance(expression, Chain) and is_comparison(expression):
        yield expression
    elif isinstance(expression, Chain):
        for operand in (expression.first, *(operand for _, operand in expression.rest)):
            yield from comparisons_in(operand)


def only_compares(expression: Expression, column: Column) -> bool:
    """Whether the column is read inside comparisons alone, so that the expression is flat between cuts."""
    compared = sum(list(columns_in(each)).count(column) for each in comparisons_in(expression))
    return compared == list(columns_in(expression)).count(column)


def undo(expression: Expression, column: Column, result: Any, numbers: Callable[[Column], Any]) -> Any:
    """The column's values that give a result, found by reversing each operation. `numbers` gives the others.

    None if the column is read twice, or through something that can't be reversed, such as a square.
    """
    if list(columns_in(expression)).count(column) != 1:
        return None
    with np.errstate(all="ignore"):
        while not isinstance(expression, Column | Constant):
            if isinstance(expression, Call):
                if expression.function not in _INVERSES:
                    return None
                result = _INVERSES[expression.function](result)
                expression = expression.argument
                continue
            operator, right = expression.rest[-1]
            left = Chain(expression.first, expression.rest[:-1]) if expression.rest[1:] else expression.first
            if operator not in _LEFT_OPERANDS:
                return None
            if reads(left, column):
                result = _LEFT_OPERANDS[operator](result, _with_derivative(right, column, numbers)[0])
                expression = left
            else:
                result = _RIGHT_OPERANDS[operator](result, _with_derivative(left, column, numbers)[0])
                expression = right
    return result


def grid_over(low: float, high: float) -> Floats:
    """Evenly spaced points, close enough to show where a curve turns or crosses."""
    return np.linspace(low, high, _GRID_POINTS)


def roots(function: Callable[[Floats], Floats], low: float, high: float) -> Floats:
    """Where a function changes sign between two ends, in order: found on a grid and refined by bisection."""
    grid = grid_over(low, high)
    is_above = function(grid) > 0
    cells = np.flatnonzero(is_above[:-1] != is_above[1:])
    left = grid[cells]
    right = grid[cells + 1]
    for _ in range(_HALVINGS if len(cells) else 0):
        middle = (left + right) / 2
        is_like_left = (function(middle) > 0) == is_above[cells]
        left = np.where(is_like_left, middle, left)
        right = np.where(is_like_left, right, middle)
    return left
