"""Reads the calls in a formula: their arguments, and their arithmetic on columns."""

import math

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.base.words import listed
from oddsmith.columns.table import Table
from oddsmith.formula.expressions import (
    FUNCTIONS,
    OPERATORS,
    Call,
    Chain,
    Column,
    Constant,
    Expression,
    distinct_columns,
)
from oddsmith.formula.syntax import Syntax, quoted


def match_arguments(call: Syntax, *names: str) -> dict[str, Syntax]:
    """A call's arguments by name, whether given by position or by keyword. Only `x` is required."""
    given: dict[str, Syntax] = {}
    for child in call.children:
        unfilled = [name for name in names if name not in given]
        if child.kind == "keyword":
            name = child.text
            value = child.children[0]
        else:
            name = next(iter(unfilled), "")
            value = child
        if name not in unfilled:
            raise FormulaError(f"{call} has an argument too many: {child}. It takes {listed(names)}.")
        given[name] = value
    if "x" not in given:
        raise FormulaError(f"{call} names no column. Put one first.")
    return given


def plain_number(node: Syntax) -> float:
    """An argument that must be a finite number, with or without a sign."""
    if node.kind == "sign":
        number = plain_number(node.children[0])
        return -number if node.text == "-" else number
    if node.kind != "number" or not math.isfinite(float(node.text)):
        raise FormulaError(f"The formula has {node} where a number belongs. Write a plain number.")
    return float(node.text)


def whole_number(call: Syntax, node: Syntax | None, name: str, most: int) -> int:
    """The argument `name` of a call, which must be a whole number from 1 to `most`."""
    value = 0.0 if node is None else plain_number(node)
    if value < 1 or not value.is_integer():
        raise FormulaError(f"{call} needs a whole {name} from 1, as in {call.text}(age, {name}=3).")
    if value > most:
        raise LimitError(f"{call} asks for {name} {value:g}, and the limit is {most}. Lower it.")
    return int(value)


def to_expression(node: Syntax, table: Table) -> Expression:
    """Arithmetic on at least one of the table's columns."""
    expression = _arithmetic(node, table)
    if not distinct_columns(expression):
        raise FormulaError(f"{node} uses no column. Remove it, or name a column in it.")
    return expression


def _arithmetic(node: Syntax, table: Table) -> Expression:
    if node.kind == "name":
        return numeric_column(table, table.find(node.text, "the formula"))
    if node.kind == "number":
        return Constant(plain_number(node))
    if node.kind == "call":
        return _function(node, table)
    if node.kind not in ("bracket", "sign", "chain") or not set(node.operators) <= set(OPERATORS):
        raise FormulaError(f"{node} is not arithmetic. Use numbers, columns of numbers and + - * / ^ < >.")
    first, *others = (_arithmetic(child, table) for child in node.children)
    if node.kind == "chain":
        return Chain(first, tuple(zip(node.operators, others, strict=True)))
    if node.text == "-":
        return Chain(Constant(0.0), (("-", first),))
    return first


def _function(call: Syntax, table: Table) -> Expression:
    if call.text not in (*FUNCTIONS, "I"):
        known = listed([*FUNCTIONS, "I", "C", "poly", "ns", "s", "bins", "offset"], most=20)
        raise FormulaError(
            f"{call.text}() can't be used there. Formulas know {known}; the last six can't be nested. "
            "Compute anything else as a column before fitting."
        )
    argument = _arithmetic(match_arguments(call, "x")["x"], table)
    return argument if call.text == "I" else Call(call.text, argument)


def numeric_column(table: Table, name: str) -> Column:
    """A column that can be read as numbers: numbers, dates, or true and false."""
    kind = table.kind(name)
    if kind == "group":
        raise FormulaError(f"{name} is a group, so it can't go inside a function. Use a member: {name}_1.")
    if kind == "text" and not isinstance(table.series(name).max(), bool):
        example = table.series(name).drop_nulls().head(1).to_list()
        raise FormulaError(
            f"{name} holds text, such as {example}, so it can't go into arithmetic. "
            f"Write {quoted(name)} alone to use its levels."
        )
    return Column(name, kind == "time", table.metadata.formats.get(name))
