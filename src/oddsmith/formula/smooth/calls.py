"""Reads `s(...)` and `pairs(...)` in a formula."""

from typing import cast, get_args

from msgspec import Struct

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.base.words import listed
from oddsmith.columns.table import Table
from oddsmith.formula.calls import plain_number, to_expression
from oddsmith.formula.expressions import Column
from oddsmith.formula.smooth.curve import DATE_CYCLES, Cycle, Direction, SmoothRequest
from oddsmith.formula.smooth.levels import ShrunkRequest
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.formula.terms.factor import FactorRequest
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import to_request
from oddsmith.formula.terms.number import NumberRequest

# What pairs() allows when it is given no number, and the most that it can be given.
USUAL_PAIRS = 20
MOST_PAIRS = 100


def is_smooth(node: Syntax) -> bool:
    """Whether it is a call of `s`."""
    return node.kind == "call" and node.text == "s"


def is_pairs(node: Syntax) -> bool:
    """Whether it is a call of `pairs`."""
    return node.kind == "call" and node.text == "pairs"


def most_pairs(calls: list[Syntax]) -> int:
    """How many pairs a formula with these calls of `pairs` allows."""
    if not calls:
        return 0
    if len(calls) > 1:
        raise FormulaError(f"The formula has both {calls[0]} and {calls[1]}. Keep one.")
    (call,) = calls
    if not call.children:
        return USUAL_PAIRS
    given, *others = call.children
    if others or given.kind != "number" or not float(given.text).is_integer():
        raise FormulaError(
            f"{call} takes only the most pairs to find, as in pairs(5). To name a pair, write s(a, b)."
        )
    if float(given.text) > MOST_PAIRS:
        raise LimitError(f"{call} asks for too many pairs: the limit is {MOST_PAIRS}. Lower it.")
    return int(float(given.text))


class SmoothCall(Struct, frozen=True):
    """A call of `s`, with its one or two `subjects` and its options."""

    syntax: Syntax
    subjects: tuple[Syntax, ...]
    monotone: Direction | None = None
    cycle: Syntax | None = None

    @classmethod
    def of(cls, call: Syntax) -> "SmoothCall":
        """Check the arguments, as far as that can be done without the table."""
        subjects = tuple(child for child in call.children if child.kind != "keyword")
        options: dict[str, Syntax] = {}
        for child in call.children:
            if child.kind != "keyword":
                continue
            if child.text not in ("monotone", "cycle") or child.text in options:
                raise FormulaError(
                    f"{call} has an argument too many: {child}. s() takes monotone or cycle, and learns "
                    "the rest from the data. To set the degrees of freedom yourself, write ns(x, 4)."
                )
            options[child.text] = child.children[0]
        _check_subjects(call, subjects, list(options))
        return cls(call, subjects, _direction(call, options.get("monotone")), options.get("cycle"))

    @property
    def is_dot(self) -> bool:
        """Whether it is `s(.)`."""
        return self.subjects[0].kind == "dot"

    def requests(self, subject: Syntax, table: Table, is_implied: bool = False) -> list[Request]:
        """The variable of one subject, followed by its cycles if it is a date."""
        plain = to_request(subject, table)
        if isinstance(plain, FactorRequest):
            if self.monotone or self.cycle:
                raise FormulaError(
                    f"In {self.syntax}, {plain.name} has levels, so it can't be monotone or a cycle. "
                    f"Write s({subject}), or give the levels as numbers."
                )
            return [ShrunkRequest(plain.name, plain.reference, plain.codes, plain.na, is_implied)]
        if not plain.can_interact and subject.kind == "name":
            raise FormulaError(
                f"{plain.name} is a group of columns, so it can't have a curve. Write {quoted(plain.name)} "
                f"alone, or use a member: s({plain.name}_1)."
            )
        if not isinstance(plain, NumberRequest) or plain.is_curved or not plain.can_interact:
            raise FormulaError(f"In {self.syntax}, {subject} already has a shape. Use it or s(), not both.")

        expression = to_expression(subject, table)
        text = quoted(plain.name) if subject.kind == "name" else plain.name
        is_time = isinstance(expression, Column) and expression.time
        if self.cycle is not None:
            curve = SmoothRequest(subject, cycle=self._cycle(is_time))
            return [NumberRequest(f"s({text}, cycle={self.cycle})", expression, curve)]
        curves = {f"s({text})": SmoothRequest(subject, self.monotone, is_implied=is_implied)}
        if is_time and self.monotone is None:
            for name, cycle in DATE_CYCLES.items():
                curves[f's({text}, cycle="{name}")'] = SmoothRequest(subject, cycle=cycle, is_implied=True)
        if clash := curves.keys() & table.names:
            raise FormulaError(f"A column is called {clash.pop()}, which is also a curve's name. Rename it.")
        return [NumberRequest(name, expression, curve) for name, curve in curves.items()]

    def _cycle(self, is_time: bool) -> Cycle:
        given = self.cycle
        assert given is not None
        if is_time and given.kind == "text" and given.text in DATE_CYCLES:
            return DATE_CYCLES[given.text]
        if given.kind == "number" and plain_number(given) > 0:
            return Cycle(plain_number(given))
        names = listed([f'"{name}"' for name in DATE_CYCLES], joiner="or")
        raise FormulaError(
            f"In {self.syntax}, the cycle is {given}. Give its length, as in s(hour, cycle=24), "
            f"or for a column of dates {names}."
        )


def _check_subjects(call: Syntax, subjects: tuple[Syntax, ...], options: list[str]) -> None:
    if not subjects:
        raise FormulaError(f"{call} names no column. Put one first, as in s(age), or write s(.) for all.")
    if constant := next((each for each in subjects if each.kind in ("number", "text")), None):
        raise FormulaError(
            f"In {call}, {constant} is not a column. Name columns without quotes. s() learns its own "
            "smoothness: to set the degrees of freedom yourself, write ns(x, 4)."
        )
    if len(subjects) > 2:
        raise FormulaError(f"{call} has more than two columns. Write it as pairs, such as s(a, b) + s(a, c).")
    if len(subjects) == 2 and any(each.kind == "dot" for each in subjects):
        raise FormulaError(f"{call} has a dot in a pair. Write s(.) + pairs() to find the pairs that help.")
    if len(options) == 2:
        raise FormulaError(f"In {call}, a cycle ends where it starts, so it can't be monotone. Keep one.")
    if options and (len(subjects) == 2 or subjects[0].kind == "dot"):
        raise FormulaError(
            f"In {call}, {options[0]} is for a curve in one named column. Give that column its own s()."
        )
    if algebra := next((each for each in subjects if each.kind in ("chain", "sign", "bracket")), None):
        raise FormulaError(
            f"In {call}, {algebra} is not one column. For a curve in each, write s(a) + s(b); for a pair, "
            f"s(a, b); and for arithmetic, s(I({algebra}))."
        )


def _direction(call: Syntax, given: Syntax | None) -> Direction | None:
    if given is None:
        return None
    if given.kind not in ("text", "name") or given.text not in get_args(Direction):
        raise FormulaError(f'In {call}, monotone is {given}. Give "up" or "down".')
    return cast(Direction, given.text)
