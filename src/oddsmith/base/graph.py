"""The small language in which a scoring formula is described, once, for every target.

A number may be null (NaN, or NULL in SQL). Arithmetic on a null gives null, and no condition on one holds.

    inputs      number, date, level (a place among a factor's levels), group, and blank (of an input)
    arithmetic  constant, + - * / ^, sum, dot, max, floor, sigmoid, the functions of formulas,
                finite (else null)
    conditions  < <= > >= ==, and, or, null
    choices     case (conditions and values in turn, then a default), pick (from a table), cell (an index
                into two dimensions), search (how many knots lie at or below a number), find (a whole
                number's place in a table), label, refusal (a null, for which a program gives the reason)
    curves      interpolate (between knots), steps (between edges), grid (bilinear, in a table)
    reasons     member (of a group), ranking (the names of the largest positive numbers, which never tie),
                ranked (a name in a ranking, or null if there are too few or its second argument is null)
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any

from msgspec import Struct, field

from oddsmith.base.records import replace

INPUTS = ("number", "date", "level", "group")

_serials = count()


class Node(Struct, frozen=True, eq=False):
    """One operation. Nodes are equal only to themselves.

    Attributes:
        operation: One of those listed above.
        arguments: The nodes that it works on.
        data: What else the operation needs, such as a constant's value or a table.
        name: A node with a name is a step worth showing to a reader.
        serial: The order in which nodes were made, which puts each after its arguments.
    """

    operation: str
    arguments: tuple["Node", ...] = ()
    data: Any = None
    name: str | None = None
    serial: int = field(default_factory=_serials.__next__)

    @property
    def is_nonzero_constant(self) -> bool:
        """Whether it is safe to divide by."""
        return self.operation == "constant" and bool(self.data)

    def named(self, name: str) -> "Node":
        """The node as a step of its own. One that has a name keeps it."""
        if self.name:
            return self
        return replace(self, name=name, serial=next(_serials))

    def __add__(self, other: "Operand") -> "Node":
        return apply("+", self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return self if other == 0 else apply("-", self, other)

    def __mul__(self, other: "Operand") -> "Node":
        return self if other == 1 else apply("*", self, other)

    def __rmul__(self, other: float) -> "Node":
        return apply("*", other, self)

    def __truediv__(self, other: "Operand") -> "Node":
        return self if other == 1 else apply("/", self, other)


Operand = Node | float
NULL = math.nan


class Members(Struct, frozen=True):
    """A group of numbers: a list under `column`, or flat columns named `prefix` and a number from 1."""

    column: str
    prefix: str
    width: int


class Complaint(Struct, frozen=True):
    """Why a row isn't scored: the values of these columns, and then this text."""

    columns: tuple[str, ...]
    text: str


class Constants(Struct, frozen=True):
    """A table of numbers, with a remark on each if that helps a reader."""

    name: str
    values: tuple[float, ...]
    remarks: tuple[str, ...] = ()


class Pieces(Struct, frozen=True):
    """A function in pieces that meet at ascending `knots`. With `right`, a knot ends the step before it."""

    name: str
    knots: tuple[float, ...]
    values: tuple[float, ...]
    right: bool = False


class Grid(Struct, frozen=True):
    """A table of two dimensions: its `values` row by row, with `width` to a row."""

    name: str
    values: tuple[float, ...]
    width: int


class Ranking(Struct, frozen=True):
    """The `names` of a ranking's numbers, of which only the first `count` in their order are wanted."""

    names: tuple[str, ...]
    count: int


class ScoringGraph(Struct, frozen=True):
    """A model's outputs by name. `about` describes it, in lines that may hold anything a user typed."""

    outputs: dict[str, Node]
    about: tuple[str, ...]

    def nodes(self) -> list[Node]:
        """Each node after its arguments. There is no recursion, so a formula may be of any depth."""
        found = set(self.outputs.values())
        waiting = list(self.outputs.values())
        while waiting:
            fresh = set(waiting.pop().arguments) - found
            found |= fresh
            waiting += fresh
        return sorted(found, key=lambda node: node.serial)


def apply(operation: str, *operands: Operand, data: Any = None) -> Node:
    """An operation on nodes or numbers."""
    return Node(operation, tuple(map(as_node, operands)), data)


def as_node(operand: Operand) -> Node:
    """A node as it is, or a number as a constant."""
    return operand if isinstance(operand, Node) else Node("constant", data=float(operand))


def combine(operation: str, operands: Sequence[Operand]) -> Node:
    """An operation on any number of operands, of which one alone is the result."""
    return as_node(operands[0]) if len(operands) == 1 else apply(operation, *operands)


def case(branches: Iterable[tuple[Node, Operand]], otherwise: Operand = NULL) -> Node:
    """The value beside the first condition that holds."""
    return apply("case", *(part for branch in branches for part in branch), otherwise)


def pick(name: str, values: Iterable[float], index: Node, remarks: Iterable[str] = ()) -> Node:
    """The value at an index, from a table with this name."""
    return apply("pick", index, data=Constants(name, tuple(map(float, values)), tuple(remarks)))


def search(name: str, knots: Sequence[float], value: Node) -> Node:
    """How many of the ascending knots lie at or below the value."""
    return apply("search", value, data=Constants(name, tuple(knots)))


def find(name: str, keys: Iterable[int], value: Node) -> Node:
    """The place of a whole number among the keys, or their count if it is none of them."""
    return apply("find", value, data=Constants(name, tuple(map(float, keys))))


def interpolate(name: str, knots: Iterable[float], values: Iterable[float], value: Node) -> Node:
    """Straight lines between the values at the ascending knots, and level beyond the first and the last."""
    return apply("interpolate", value, data=Pieces(name, tuple(map(float, knots)), tuple(map(float, values))))


def steps(
    name: str, edges: Iterable[float], values: Iterable[float], value: Node, right: bool = False
) -> Node:
    """The value of the bin that holds a number. A bin includes its left edge, or with `right` its right."""
    pieces = Pieces(name, tuple(map(float, edges)), tuple(map(float, values)), right)
    return apply("steps", value, data=pieces)


def grid(name: str, table: Iterable[Iterable[float]], row: Node, column: Node) -> Node:
    """Bilinear interpolation in a table, at places that count from 0 and may be fractions."""
    rows = [tuple(map(float, each)) for each in table]
    return apply("grid", row, column, data=Grid(name, tuple(chain.from_iterable(rows)), len(rows[0])))
