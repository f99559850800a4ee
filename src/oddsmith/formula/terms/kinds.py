"""The list of the kinds of variable: which one a column or a call in a formula asks for."""

from collections.abc import Callable

from oddsmith.base.errors import FormulaError
from oddsmith.columns.table import Table
from oddsmith.formula.bins.variables import BinnedFactor, BinnedNumber
from oddsmith.formula.calls import numeric_column, to_expression
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.factor import Factor, FactorRequest, factor_call
from oddsmith.formula.terms.group import Group, GroupRequest
from oddsmith.formula.terms.interface import CurveRequest, Request
from oddsmith.formula.terms.number import Number, NumberRequest
from oddsmith.formula.terms.polynomial import polynomial_call
from oddsmith.formula.terms.spline import spline_call

# The variables that a model file may hold.
SavedVariable = Number | Factor | Group | BinnedNumber | BinnedFactor

CALLS: dict[str, Callable[[Syntax, Table], Request]] = {
    "C": factor_call,
    "factor": factor_call,
    "as.factor": factor_call,
}
CURVE_CALLS: dict[str, Callable[[Syntax], CurveRequest]] = {
    "poly": polynomial_call,
    "ns": spline_call,
}


def column_request(table: Table, name: str) -> Request:
    """What a column is when a formula just names it."""
    match table.kind(name):
        case "group":
            return GroupRequest.of(table, name)
        case "text":
            return FactorRequest.of(table, name)
        case _:
            return NumberRequest(name, numeric_column(table, name))


def to_request(node: Syntax, table: Table) -> Request:
    """What a name or a call asks for. A call that isn't listed here is arithmetic, such as log(x)."""
    if node.kind == "name":
        return column_request(table, table.find(node.text, "the formula"))
    if node.kind != "call":
        raise FormulaError(f"{node} is not a term. Name a column, or put arithmetic inside I().")
    if node.text in CALLS:
        return CALLS[node.text](node, table)
    if node.text in CURVE_CALLS:
        curve = CURVE_CALLS[node.text](node)
        return NumberRequest(str(node), to_expression(curve.argument, table), curve)
    return NumberRequest(str(node), to_expression(node, table))
