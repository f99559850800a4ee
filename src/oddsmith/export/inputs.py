"""The start of an export's graph: a row's columns, and the formula's arithmetic on them."""

import numpy as np

from oddsmith.base.graph import NULL, Complaint, Node, apply, as_node, case, combine
from oddsmith.base.records import replace
from oddsmith.columns.missing import NaValues
from oddsmith.export.readings import ColumnInput, LevelLookup
from oddsmith.formula.encoding import Encoding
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
from oddsmith.formula.new_rows.levels import LevelMatcher
from oddsmith.formula.terms.factor import Factor

# No comparison holds for a null, so a comparison fails only where one of its opposites holds.
_OPPOSITES = {"<": [">="], "<=": [">"], ">": ["<="], ">=": ["<"], "==": ["<", ">"]}


class RowInputs:
    """The `GraphInputs` from which variables build their nodes. Each column is read once."""

    def __init__(self, encoding: Encoding, has_flat_groups: bool) -> None:
        self.has_flat_groups = has_flat_groups
        self._encoding = encoding
        self._may_be_missing = any(number.filled for number in encoding.all_numbers)
        self._levels: dict[tuple[str, tuple[str, ...], bool], Node] = {}
        self._group_levels: dict[Factor, Node] = {}
        self._values: dict[Column, Node] = {}
        self._blanks: dict[Column, Node] = {}

    def value(self, expression: Expression) -> Node:
        """The value of some arithmetic on the row's columns."""
        match expression:
            case Column():
                if expression not in self._values:
                    self._add_column(expression)
                return self._values[expression]
            case Constant(value=value):
                return as_node(value)
            case Call(function=function, argument=argument):
                return _function(function, self.value(argument))
            case Chain(first=first, rest=rest):
                result = self.value(first)
                for operator, operand in rest:
                    result = _operator(operator, result, self.value(operand))
                return result

    def is_missing(self, expression: Expression) -> Node:
        """Some column of the expression is blank, and none is unreadable. Ask for its `value` first."""
        columns = distinct_columns(expression)
        blanks = [self._blanks[column] for column in columns]
        if len(columns) == 1:
            return blanks[0]
        readable = []
        for column, blank in zip(columns, blanks, strict=True):
            value = self._values[column]
            readable.append(apply("or", blank, apply("==", value, value)))
        return combine("and", [combine("or", blanks), *readable])

    def level(self, matcher: LevelMatcher, may_be_new: bool = False, blank_is_new: bool = False) -> Node:
        """The code of the row's level. If it `may_be_new`, one that training lacked comes after the rest."""
        key = (matcher.name, tuple(matcher.levels), may_be_new)
        if key not in self._levels:
            new = len(matcher.levels) if may_be_new else None
            lookup = replace(LevelLookup.of(matcher), new=new, blank_is_new=blank_is_new)
            self._levels[key] = Node("level", data=lookup, name=f"level {matcher.name}")
        return self._levels[key]

    def group_level(self, factor: Factor) -> Node:
        """The same for a column of a mixed model's groups, where a new level comes after all the others."""
        if factor not in self._group_levels:
            lookup = replace(LevelLookup.of(factor.matcher), new=len(factor.levels), blank_is_new=True)
            self._group_levels[factor] = Node("level", data=lookup, name=f"group {factor.name}")
        return self._group_levels[factor]

    def member(self, name: str) -> Node:
        """A group's member, where groups are flat."""
        return Node("number", data=ColumnInput(name))

    def _add_column(self, column: Column) -> None:
        """Read a column, in which the values that `na` named in training are blank too."""
        stored = self._encoding.stored_column(column)
        kind = "date" if column.time else "number"
        given = ColumnInput.of(stored, optional=self._may_be_missing)
        value = Node(kind, data=given, name=f"{kind} {column.name}")
        blank = apply("blank", value, data=given)

        na = NaValues.of(stored.format.na)
        if column.time:
            codes = [apply("and", apply(">=", value, day), apply("<", value, day + 1)) for day in na.days]
        else:
            codes = [apply("==", value, number) for number in na.numbers]
        if codes:
            is_code = combine("or", codes)
            blank = apply("or", blank, is_code)
            refusal = Node("refusal", data=Complaint((column.name,), "which means missing"))
            instead = NULL if self._may_be_missing else refusal
            value = case([(is_code, instead)], value).named(f"answer {column.name}")
        self._values[column] = value
        self._blanks[column] = blank


# Arithmetic on constants is worked out here, since SQL would take them for decimals.


@np.errstate(all="ignore")
def _function(name: str, argument: Node) -> Node:
    if argument.operation == "constant":
        return as_node(float(FUNCTIONS[name](np.array(argument.data))))
    return apply(name, argument)


@np.errstate(all="ignore")
def _operator(operator: str, left: Node, right: Node) -> Node:
    if left.operation == right.operation == "constant":
        return as_node(float(OPERATORS[operator](np.array(left.data), np.array(right.data))))
    if operator == "!=":
        return _comparison("==", left, right, if_true=0)
    if operator in _OPPOSITES:
        return _comparison(operator, left, right, if_true=1)
    if operator == "^":
        return _power(left, right)
    return apply(operator, left, right)


def _comparison(operator: str, left: Node, right: Node, if_true: int) -> Node:
    """1 or 0, and null if either side is."""
    fails = combine("or", [apply(opposite, left, right) for opposite in _OPPOSITES[operator]])
    return case([(apply(operator, left, right), if_true), (fails, 1 - if_true)])


def _power(base: Node, exponent: Node) -> Node:
    if exponent.is_nonzero_constant:
        return base * base if exponent.data == 2 else apply("^", base, exponent)
    # Most libraries give 1 for NaN^0 and 1^NaN, which would hide a missing value.
    unknown = [apply("null", each) for each in (base, exponent) if each.operation != "constant"]
    return case([(combine("or", unknown), NULL)], apply("^", base, exponent))
