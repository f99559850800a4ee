"""Expands a formula's algebra against a table into a list of terms, by R's rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oddsmith.base.errors import DataError, FormulaError, LimitError
from oddsmith.columns.metadata import Unusable
from oddsmith.columns.table import Table
from oddsmith.formula.calls import to_expression
from oddsmith.formula.expressions import Chain, Column, Expression, columns_in
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import column_request, to_request

MOST_TERMS = 20_000
DOT = Syntax("dot", ".")

# An ordered set of terms, each a set of variables' names.
_Terms = dict[frozenset[str], None]


@dataclass(frozen=True)
class Formula:
    """The right-hand side. Terms run from main effects to the highest interactions."""

    requests: tuple[Request, ...]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offset: Expression | None = None

    @property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        names = [name for request in self.requests for name in request.source_columns]
        if self.offset is not None:
            names += [column.name for column in columns_in(self.offset)]
        return list(dict.fromkeys(names))

    @property
    def inner_columns(self) -> list[Column]:
        """The columns that are read inside arithmetic, as age is in log(age), or by the offset.

        A column may be a variable too and still be listed, since stepwise selection may drop that variable.
        """
        columns: list[Column] = []
        for request in self.requests:
            for expression in request.expressions:
                if not isinstance(expression, Column):
                    columns += columns_in(expression)
        if self.offset is not None:
            columns += columns_in(self.offset)
        return list(dict.fromkeys(columns))


def response_columns(left: Syntax, table: Table) -> tuple[str, ...]:
    """The outcome's column, or the two of cbind(events, others). The others may be "total - events"."""
    is_counts = left.kind == "call" and left.text == "cbind" and len(left.children) == 2
    names = left.children if is_counts else (left,)
    subtracts = is_counts and names[1].operators == ("-",) and names[1].children[1] == names[0]
    if subtracts:
        names = (names[0], names[1].children[0])
    if any(name.kind != "name" for name in names):
        raise FormulaError(
            f"The left side of the formula is {left}. It must be a column's name or, with columns of "
            "counts, cbind(events, others) or cbind(events, total - events). Compute anything else as a "
            "column before fitting."
        )
    found = tuple(table.find(name.text, "the label") for name in names)
    if subtracts:
        events, total = found
        return events, f"{total} - {events}"
    return found


def sources_of(response: tuple[str, ...]) -> tuple[str, ...]:
    """The response's names and, for columns of counts, the column that the second one is read from."""
    if len(response) != 2:
        return response
    events, others = response
    return events, others, others.removesuffix(f" - {events}")


def names_in(node: Syntax) -> set[str]:
    """Every name in a tree."""
    if node.kind == "name":
        return {node.text}
    return set().union(*map(names_in, node.children))


def has_dot(node: Syntax) -> bool:
    """Whether a tree has the dot that stands for all other columns."""
    return node.kind == "dot" or any(map(has_dot, node.children))


def expand(right: Syntax, table: Table, dot: Callable[[set[str]], Sequence[str]]) -> Formula:
    """The terms of a formula's right side.

    `dot` gives the columns that `.` stands for. It is told the offset's columns, which it must leave out.
    """
    offsets = _offsets(right, table)
    offset_columns = {column.name for offset in offsets for column in columns_in(offset)}
    expansion = _Expansion(table, dot(offset_columns) if has_dot(right) else ())
    found = expansion.terms(right)

    place = {name: index for index, name in enumerate(expansion.requests)}
    terms = sorted((tuple(sorted(term, key=place.__getitem__)) for term in found), key=len)
    used = {name for term in terms for name in term}
    requests = tuple(request for name, request in expansion.requests.items() if name in used)
    _check_interactions(requests, terms)
    if has_dot(right):
        _check_ambiguous(table, expansion.set_aside)
    if not terms and not expansion.intercept:
        raise FormulaError(
            "The formula has no terms and no intercept, so there is nothing to fit. Add a term."
        )
    return Formula(requests, tuple(terms), expansion.intercept, _sum_of(offsets))


def _sum_of(offsets: list[Expression]) -> Expression | None:
    if not offsets:
        return None
    if len(offsets) == 1:
        return offsets[0]
    return Chain(offsets[0], tuple(("+", other) for other in offsets[1:]))


def _is_offset(node: Syntax) -> bool:
    return node.kind == "call" and node.text == "offset" and len(node.children) == 1


def _offsets(node: Syntax, table: Table) -> list[Expression]:
    """The offsets that are added to the formula. One anywhere else is an error."""
    if _is_offset(node):
        return [to_expression(node.children[0], table)]
    if node.kind == "call":
        return []
    found = []
    for operator, child in zip((node.text or "+", *node.operators), node.children, strict=False):
        inside = _offsets(child, table)
        if inside and (operator != "+" or not set(node.operators) <= {"+", "-"}):
            raise FormulaError(f"In {node}, an offset is not simply added. Write + offset(...) on its own.")
        found += inside
    return found


def _check_ambiguous(table: Table, removed: list[Unusable]) -> None:
    """`.` stands for a column that has two readings too, unless the formula takes that column out."""
    for unusable in table.metadata.unusable.values():
        if unusable.kind == "ambiguous" and unusable not in removed:
            raise DataError(unusable.message)


def _check_interactions(requests: Sequence[Request], terms: Sequence[tuple[str, ...]]) -> None:
    groups = {request.name for request in requests if not request.can_interact}
    for term in terms:
        if len(term) > 1 and (crossed := groups.intersection(term)):
            name = crossed.pop()
            raise FormulaError(
                f"{name} is a group, so it can't be in an interaction. Use a member: {name}_1."
            )


class _Expansion:
    """Walks a tree, noting its variables in the order of their first appearance."""

    def __init__(self, table: Table, dot: Sequence[str]) -> None:
        self.table = table
        self.dot = dot
        self.requests: dict[str, Request] = {}
        self.intercept = True
        self.set_aside: list[Unusable] = []

    def terms(self, node: Syntax) -> _Terms:
        """The terms that a part of the formula stands for."""
        if node.kind == "bracket":
            return self.terms(node.children[0])
        if node.kind == "dot":
            return _checked({self._note(column_request(self.table, name)): None for name in self.dot})
        if node.kind == "sign":
            return self._sum([(node.text, node.children[0])])
        if node.kind == "number" and node.text in ("0", "1"):
            return self._sum([("+", node)])
        if _is_offset(node):
            return {}
        if node.kind != "chain":
            return {self._note(to_request(node, self.table)): None}
        if node.operators[0] in "+-":
            return self._sum(list(zip(("+", *node.operators), node.children, strict=True)))
        if node.operators[0] == "^":
            return self._power(node)
        return self._product(node)

    def _note(self, request: Request) -> frozenset[str]:
        earlier = self.requests.get(request.name)
        if earlier is None or request.overrules(earlier):
            self.requests[request.name] = request
        return frozenset([request.name])

    def _sum(self, parts: list[tuple[str, Syntax]]) -> _Terms:
        """Add and remove terms from left to right. + 1 and - 0 keep the intercept; - 1 and + 0 drop it."""
        total: _Terms = {}
        for sign, node in parts:
            if node.kind == "number" and node.text in ("0", "1"):
                self.intercept = (sign == "+") == (node.text == "1")
            elif sign == "+":
                total.update(self.terms(node))
            elif node.kind == "name" and (unusable := self.table.why_unusable(node.text)):
                self.set_aside.append(unusable)
            else:
                for term in self.terms(node):
                    self._check_removable(term, total)
                    total.pop(term, None)
        return _checked(total)

    def _check_removable(self, term: frozenset[str], total: _Terms) -> None:
        for group in self.table.groups:
            members = [name for name in term if name not in self.table.names and name.startswith(group)]
            if members and term not in total and frozenset([group]) in total:
                raise FormulaError(
                    f"{members[0]} can't be taken out of the group {group}. Remove it from the data instead."
                )

    def _power(self, node: Syntax) -> _Terms:
        """(a + b + c)^2 is the terms, and their interactions up to that order."""
        base, exponent = node.children
        result = single = self.terms(base)
        if not exponent.text.isdecimal() or exponent.kind != "number" or len(single) < 2:
            raise FormulaError(
                f"In a formula, ^ crosses terms, as in (a + b + c)^2, so {node} does nothing. "
                f"For a power, write I({node})."
            )
        for _ in range(min(int(exponent.text[:6]), len(single)) - 1):
            result = _checked(result | _crossed(result, single))
        return result

    def _product(self, node: Syntax) -> _Terms:
        """a:b is the interaction, a * b is a + b + a:b, and a / b is a + a:b."""
        result = self.terms(node.children[0])
        for operator, child in zip(node.operators, node.children[1:], strict=True):
            other = self.terms(child)
            if operator not in ":*/" or not (result and other):
                raise FormulaError(f"{node} is not a term. For arithmetic, write I({node}).")
            if operator == ":":
                result = _crossed(result, other)
            elif operator == "*":
                result = _checked(result | other | _crossed(result, other))
            else:
                result = _checked(result | _crossed({frozenset().union(*result): None}, other))
        return result


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    result: _Terms = {}
    for first in left:
        result.update((first | second, None) for second in right)
        _checked(result)
    return result


def _checked(terms: _Terms) -> _Terms:
    if len(terms) > MOST_TERMS:
        raise LimitError(
            f"The formula expands to more than {MOST_TERMS:,} terms, which is the limit. "
            "Use fewer interactions, or pass many columns as a group or a matrix."
        )
    return terms
