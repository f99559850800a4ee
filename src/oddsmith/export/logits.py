"""The graph from a row's columns to a model's logits."""

from functools import reduce
from itertools import product
from operator import mul

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import (
    NULL,
    Complaint,
    Members,
    Node,
    Table,
    apply,
    as_node,
    case,
    combine,
    pick,
    search,
)
from oddsmith.columns.missing import Blanks
from oddsmith.columns.table import member_prefix
from oddsmith.export.readings import Input, Levels, column_input
from oddsmith.formula.encoding import Term
from oddsmith.formula.expressions import FUNCTIONS, OPERATORS, Call, Column, Constant, Expression, columns_in
from oddsmith.formula.terms.curves import Polynomial, Spline
from oddsmith.formula.terms.variables import Factor, Group, Number
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Check
from oddsmith.model.undetermined import MOST_NAMED, complaint

_OPPOSITES = {"<": [">="], "<=": [">"], ">": ["<="], ">=": ["<"], "==": ["<", ">"]}


class Logits:
    """Follows `Equations.logits`. With `flat`, each member of a group is an input of its own."""

    def __init__(self, equations: Equations, flat: bool) -> None:
        self._equations, self._flat = equations, flat
        self._inputs: dict[Column, Node] = {}
        self._blanks: dict[Column, Node] = {}
        self._optional = any(
            isinstance(each, Number) and each.filled for each in equations.encoding.variables
        )
        self._columns = {variable.name: self._read(variable) for variable in equations.encoding.variables}

    def nodes(self, names: list[str]) -> list[Node]:
        """A logit for each equation. Equations that share their slopes share one sum."""
        equations = self._equations
        offset = equations.encoding.offset
        offsets = [] if offset is None else [self._expression(offset).named("offset")]

        def terms(slopes: Floats, name: str) -> list[Node]:
            return [
                node
                for term in equations.encoding.terms
                for node in self._term(term, slopes, equations.centres, name)
            ]

        shared = None
        if equations.family.shares_slopes:
            shared = [
                combine("sum", [*terms(equations.coefficients[0], ""), *offsets] or [0]).named("shared sum")
            ]
        logits = []
        for name, slopes in zip(names, equations.coefficients, strict=True):
            total = combine("sum", [*(shared or [*terms(slopes, name), *offsets]), slopes[0]])
            logits.append(apply("finite", total.named(f"linear {name}")).named(f"logit {name}"))
        if not equations.estimability.checks:
            return logits
        determined = combine("sum", list(map(self._determined, equations.estimability.checks)))
        return [
            (logit + determined).named(f"determined {name}")
            for logit, name in zip(logits, names, strict=True)
        ]

    def _determined(self, check: Check) -> Node:
        """Zero for a row that passes this check of estimability, and null for any other."""
        encoding = self._equations.encoding
        name = f"dependency of {' '.join(check.names)}"
        parts = [
            node
            for term in encoding.terms
            if check.weights[term.columns].any()
            for node in self._term(term, check.weights, np.zeros(encoding.width), name)
        ]
        total = combine("sum", [*parts, check.weights[0]]).named(name)
        expressions = {each.name: each.expression for each in encoding.variables if isinstance(each, Number)}
        columns = dict.fromkeys(
            column.name for each in check.names for column in columns_in(expressions.get(each, Column(each)))
        )
        reason = Complaint(tuple(columns)[:MOST_NAMED], complaint(encoding, check))
        passes = apply("<=", apply("abs", total), check.tolerance)
        return case([(passes, 0)], Node("refusal", data=reason)).named("check")

    def _read(self, variable: Number | Factor | Group) -> list[Node]:
        if isinstance(variable, Factor):
            return [Node("level", data=Levels.of(variable), name=f"level {variable.name}")]
        if isinstance(variable, Number):
            return self._number(variable)
        if self._flat:
            return [Node("number", data=Input(name)) for name in variable.column_names()]
        members = Members(variable.name, member_prefix(variable.name, variable.bare), variable.width)
        return [Node("group", data=members, name=f"group {variable.name}")]

    def _number(self, number: Number) -> list[Node]:
        value, flags = self._expression(number.expression).named(f"value {number.name}"), []
        if number.filled:
            missing = self._missing(number.expression)
            if number.flagged:
                flags = [case([(missing, 1)], 0).named(f"missing {number.name}")]
                missing = apply("==", flags[0], 1)
            value = case([(missing, number.mean)], value).named(f"filled {number.name}")
        if isinstance(number.curve, Polynomial):
            return [*_polynomial(number.name, number.curve, value), *flags]
        if isinstance(number.curve, Spline):
            return [*_spline(number.name, number.curve, value), *flags]
        return [value, *flags]

    def _missing(self, expression: Expression) -> Node:
        """Some input is blank, and none is unreadable."""
        columns = dict.fromkeys(columns_in(expression))
        inputs = [self._inputs[column] for column in columns]
        blanks = [self._blanks[column] for column in columns]
        if len(inputs) == 1:
            return blanks[0]
        sound = [
            apply("or", blank, apply("==", each, each)) for blank, each in zip(blanks, inputs, strict=True)
        ]
        return combine("and", [combine("or", blanks), *sound])

    def _add_input(self, column: Column) -> None:
        kind = "date" if column.time else "number"
        given = column_input(self._equations.encoding, column, self._optional)
        value = Node(kind, data=given, name=f"{kind} {column.name}")
        blank = apply("blank", value, data=given)
        na = Blanks.of(() if column.habits is None else column.habits.na)
        if column.time:
            codes = [apply("and", apply(">=", value, day), apply("<", value, day + 1)) for day in na.days]
        else:
            codes = [apply("==", value, number) for number in na.numbers]
        if codes:
            is_code = combine("or", codes)
            blank = apply("or", blank, is_code)
            refusal = Node("refusal", data=Complaint((column.name,), "which means missing"))
            value = case([(is_code, NULL if self._optional else refusal)], value).named(
                f"answer {column.name}"
            )
        self._inputs[column] = value
        self._blanks[column] = blank

    def _expression(self, expression: Expression) -> Node:
        if isinstance(expression, Column):
            if expression not in self._inputs:
                self._add_input(expression)
            return self._inputs[expression]
        if isinstance(expression, Constant):
            return as_node(expression.value)
        if isinstance(expression, Call):
            return _operate(expression.function, self._expression(expression.argument))
        result = self._expression(expression.first)
        for operator, operand in expression.rest:
            result = _operate(operator, result, self._expression(operand))
        return result

    def _term(self, term: Term, slopes: Floats, centres: Floats, equation: str) -> list[Node]:
        """A product for each column of the term's numbers. Its factors only choose the coefficient."""
        slopes, centres = slopes[term.columns], centres[term.columns]
        name, first = f"{term.name} {equation}", self._columns[term.variables[0].name][0]
        if first.operation == "group":
            centred = Table(f"centres {name}", tuple(centres.tolist())) if centres.any() else None
            return [apply("dot", first, data=(Table(f"slopes {name}", tuple(slopes.tolist())), centred))]
        factors = [each for each in term.variables if isinstance(each, Factor)]
        columns = [self._columns[each.name] for each in term.variables if not isinstance(each, Factor)]
        products = [reduce(mul, parts[::-1]) if parts else None for parts in product(*columns[::-1])]
        if not factors:
            return [
                slope * (node - centre)
                for node, slope, centre in zip(products, slopes.tolist(), centres.tolist(), strict=True)
                if node is not None
            ]
        index = self._columns[factors[0].name][0]
        for factor in factors[1:]:
            index = apply("cell", index, *self._columns[factor.name], data=len(factor.levels))
        remarks = [":".join(levels) for levels in product(*(factor.levels for factor in factors))]
        picked = [pick(f"effects {name}", table, index, remarks) for table in _by_level(term, slopes)]
        return [slope if node is None else slope * node for slope, node in zip(picked, products, strict=True)]


def _by_level(term: Term, slopes: Floats) -> Floats:
    """A row for each product of numbers, with a slope for every combination of levels, references too."""
    padding = []
    factors: list[int] = []
    numbers: list[int] = []
    for axis, (variable, width) in enumerate(zip(term.variables, term.widths, strict=True)):
        padding.append((len(variable.levels) - width if isinstance(variable, Factor) else 0, 0))
        (factors if isinstance(variable, Factor) else numbers).append(axis)
    padded = np.pad(slopes.reshape(term.widths, order="F"), padding).transpose(*numbers[::-1], *factors)
    return padded.reshape(-1, np.prod(padded.shape[len(numbers) :]))


def _operate(operator: str, *operands: Node) -> Node:
    """Constants are worked out here, since SQL would take them for decimals."""
    if all(each.operation == "constant" for each in operands):
        with np.errstate(all="ignore"):
            return as_node({**FUNCTIONS, **OPERATORS}[operator](*(np.array(each.data) for each in operands)))  # type: ignore[operator]
    if operator in (*_OPPOSITES, "!="):
        holds, test = (0, "==") if operator == "!=" else (1, operator)
        fails = combine("or", [apply(opposite, *operands) for opposite in _OPPOSITES[test]])
        return case([(apply(test, *operands), holds), (fails, 1 - holds)])
    if operator != "^":
        return apply(operator, *operands)
    base, power = operands
    if power.operation == "constant" and power.data != 0:
        return base * base if power.data == 2 else apply("^", base, power)
    # Most libraries give 1 for NaN^0 and 1^NaN, which would hide a missing value.
    unknown = [apply("null", each) for each in operands if each.operation != "constant"]
    return case([(combine("or", unknown), NULL)], apply("^", base, power))


def _polynomial(name: str, curve: Polynomial, value: Node) -> list[Node]:
    powers: list[Node] = []
    for shift, ratio in zip(curve.shifts, curve.ratios, strict=True):
        power = value - shift
        if powers:
            power = power * powers[-1]
            if ratio:
                power = power - (ratio * powers[-2] if len(powers) > 1 else ratio)
        powers.append(power.named(f"degree {len(powers) + 1} {name}"))
    return [power / norm for power, norm in zip(powers, curve.norms, strict=True)]


def _spline(name: str, curve: Spline, value: Node) -> list[Node]:
    piece = search(f"knots {name}", curve.knots, value).named(f"piece {name}")
    distance = (value - pick(f"starts {name}", (curve.knots[0], *curve.knots), piece)).named(
        f"distance {name}"
    )
    columns = []
    for number, pieces in enumerate(curve.pieces, 1):
        constant, linear, square, cube = (
            pick(f"power {power} of {number} {name}", values, piece)
            for power, values in enumerate(zip(*pieces, strict=True))
        )
        cubic = constant + distance * (linear + distance * (square + distance * cube))
        columns.append(cubic.named(f"spline {number} {name}"))
    return columns
