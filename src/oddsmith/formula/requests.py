"""What each name or call in a formula asks for, before any row has been looked at."""

import math
from dataclasses import dataclass

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.base.words import listed
from oddsmith.columns.options import Code, Codes
from oddsmith.columns.table import Table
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
from oddsmith.formula.syntax import Node, quoted

HIGHEST_DEGREE = 20
MOST_SPLINE_COLUMNS = 100


@dataclass(frozen=True)
class PolynomialRequest:
    degree: int
    raw: bool


@dataclass(frozen=True)
class SplineRequest:
    columns: int
    knots: tuple[float, ...] | None


@dataclass(frozen=True)
class NumberRequest:
    name: str
    expression: Expression
    curve: PolynomialRequest | SplineRequest | None = None


@dataclass(frozen=True)
class FactorRequest:
    """`name` is the column's own: C(site) is still called site."""

    name: str
    reference: str | None = None
    codes: tuple[tuple[str, Code], ...] = ()  # By level, where the levels are value labels.
    na: Codes = ()


@dataclass(frozen=True)
class GroupRequest:
    name: str
    shape: tuple[int, ...]
    bare: bool


Request = NumberRequest | FactorRequest | GroupRequest


def column_request(table: Table, name: str) -> Request:
    match table.kind(name):
        case "group":
            if 0 in (shape := table.shape(name)):
                raise FormulaError(
                    f"{name} holds empty arrays, of shape {shape}. Leave it out of the formula."
                )
            return GroupRequest(name, shape, table.bare)
        case "text":
            return _factor_request(table, name)
        case _:
            return NumberRequest(name, _numeric_column(table, name))


def source_columns(request: Request) -> list[str]:
    if isinstance(request, NumberRequest):
        return list(dict.fromkeys(column.name for column in columns_in(request.expression)))
    return [request.name]


def to_request(node: Node, table: Table) -> Request:
    if node.kind == "name":
        return column_request(table, table.find(node.text, "the formula"))
    if node.kind != "call":
        raise FormulaError(f"{node} is not a term. Name a column, or put arithmetic inside I().")
    if node.text in ("C", "factor", "as.factor"):
        return _factor(node, table)
    if node.text == "poly":
        given = _arguments(node, "x", "degree", "raw")
        degree = _whole(node, given.get("degree"), "degree", HIGHEST_DEGREE)
        raw = str(given.get("raw")).lower() in ("true", "t", "1")
        return NumberRequest(str(node), to_expression(given["x"], table), PolynomialRequest(degree, raw))
    if node.text == "ns":
        given = _arguments(node, "x", "df", "knots")
        return NumberRequest(str(node), to_expression(given["x"], table), _spline(node, given))
    return NumberRequest(str(node), to_expression(node, table))


def to_expression(node: Node, table: Table) -> Expression:
    expression = _arithmetic(node, table)
    if not any(columns_in(expression)):
        raise FormulaError(f"{node} uses no column. Remove it, or name a column in it.")
    return expression


def _arithmetic(node: Node, table: Table) -> Expression:
    if node.kind == "name":
        return _numeric_column(table, table.find(node.text, "the formula"))
    if node.kind == "number":
        return Constant(_number(node))
    if node.kind == "call" and node.text not in (*FUNCTIONS, "I"):
        known = listed([*FUNCTIONS, "I", "C", "poly", "ns", "offset"], most=20)
        raise FormulaError(
            f"{node.text}() can't be used there. Formulas know {known}; the last four can't be nested. "
            "Compute anything else as a column before fitting."
        )
    if node.kind == "call":
        argument = _arithmetic(_arguments(node, "x")["x"], table)
        return argument if node.text == "I" else Call(node.text, argument)
    if node.kind not in ("bracket", "sign", "chain") or not set(node.operators) <= set(OPERATORS):
        raise FormulaError(f"{node} is not arithmetic. Use numbers, columns of numbers and + - * / ^ < >.")
    first, *others = (_arithmetic(child, table) for child in node.children)
    if node.kind == "chain":
        return Chain(first, tuple(zip(node.operators, others, strict=True)))
    return Chain(Constant(0.0), (("-", first),)) if node.text == "-" else first


def _numeric_column(table: Table, name: str) -> Column:
    kind = table.kind(name)
    if kind == "group":
        raise FormulaError(f"{name} is a group, so it can't go inside a function. Use a member: {name}_1.")
    if kind == "text" and not isinstance(table.series(name).max(), bool):
        example = table.series(name).drop_nulls().head(1).to_list()
        raise FormulaError(
            f"{name} holds text, such as {example}, so it can't go into arithmetic. "
            f"Write {quoted(name)} alone to use its levels."
        )
    return Column(name, kind == "time", table.habits(name))


def _factor(node: Node, table: Table) -> FactorRequest:
    given = _arguments(node, "x", "reference")
    name = table.find(given["x"].text, "the formula") if given["x"].kind == "name" else None
    if name is None or table.kind(name) == "group":
        raise FormulaError(f'{node} must name one column, as in C(site, reference="north").')
    reference = given.get("reference")
    if reference is None:
        return _factor_request(table, name)
    return _factor_request(table, name, reference.text if reference.kind == "text" else str(reference))


def _factor_request(table: Table, name: str, reference: str | None = None) -> FactorRequest:
    loaded = table.loaded
    has_labels = loaded is not None and name in loaded.level_codes and loaded.codings[name].labels
    codes = tuple(loaded.level_codes[name].items()) if loaded is not None and has_labels else ()
    return FactorRequest(name, reference, codes, table.na_in([name]).get(name, ()))


def _spline(node: Node, given: dict[str, Node]) -> SplineRequest:
    if "knots" not in given:
        return SplineRequest(_whole(node, given.get("df"), "df", MOST_SPLINE_COLUMNS), None)
    listing = given["knots"]
    items = listing.children if listing.kind == "call" and listing.text == "c" else (listing,)
    knots = tuple(sorted(set(map(_number, items))))
    if "df" in given or len(knots) >= MOST_SPLINE_COLUMNS:
        raise FormulaError(f"{node} needs either df or fewer than {MOST_SPLINE_COLUMNS} knots. Give one.")
    return SplineRequest(len(knots) + 1, knots)


def _arguments(call: Node, *names: str) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for child in call.children:
        unfilled = [name for name in names if name not in given]
        name = child.text if child.kind == "keyword" else next(iter(unfilled), "")
        if name not in unfilled:
            raise FormulaError(f"{call} has an argument too many: {child}. It takes {listed(names)}.")
        given[name] = child.children[0] if child.kind == "keyword" else child
    if "x" not in given:
        raise FormulaError(f"{call} names no column. Put one first.")
    return given


def _number(node: Node) -> float:
    if node.kind == "sign":
        return _number(node.children[0]) * (-1 if node.text == "-" else 1)
    if node.kind != "number" or not math.isfinite(float(node.text)):
        raise FormulaError(f"The formula has {node} where a number belongs. Write a plain number.")
    return float(node.text)


def _whole(call: Node, node: Node | None, name: str, most: int) -> int:
    value = 0.0 if node is None else _number(node)
    if value < 1 or not value.is_integer():
        raise FormulaError(f"{call} needs a whole {name} from 1, as in {call.text}(age, {name}=3).")
    if value > most:
        raise LimitError(f"{call} asks for {name} {value:g}, and the limit is {most}. Lower it.")
    return int(value)
