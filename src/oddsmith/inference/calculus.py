"""Derivatives of a formula's arithmetic, by the chain rule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.design.expressions import FUNCTIONS, OPERATORS, Call, Chain, Column, Constant, Expression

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


def is_comparison(expression: Expression) -> bool:
    return isinstance(expression, Chain) and expression.rest[-1][0] not in _PARTIALS


def derivative(expression: Expression, column: Column, numbers: Callable[[Column], Any]) -> Any:
    """In one column, for each row or as one number for all."""
    if isinstance(expression, Column):
        return float(expression == column)
    with np.errstate(all="ignore"):
        return _with_derivative(expression, column, numbers)[1]


def _with_derivative(expression: Expression, column: Column, numbers: Callable[[Column], Any]) -> Any:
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
