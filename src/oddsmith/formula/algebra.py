"""R's algebra of terms: sums, differences, products and powers of the variables in a formula."""

from collections.abc import Sequence

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.columns.metadata import Unusable
from oddsmith.columns.table import Table
from oddsmith.formula.bins.calls import bins_in, is_bins
from oddsmith.formula.grouped_syntax import is_bar, is_strata
from oddsmith.formula.smooth.calls import SmoothCall, is_pairs, is_smooth
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import column_request, to_request

MOST_TERMS = 20_000

# An ordered set of terms, each a set of variables' names.
_Terms = dict[frozenset[str], None]


def is_offset(node: Syntax) -> bool:
    return node.kind == "call" and node.text == "offset" and len(node.children) == 1


def is_apart(node: Syntax) -> bool:
    """Whether it is added to a formula without being one of its terms."""
    return is_offset(node) or is_bar(node) or is_strata(node) or is_pairs(node)


def _check_interactions(requests: Sequence[Request], terms: Sequence[tuple[str, ...]]) -> None:
    groups = {request.name for request in requests if not request.can_interact}
    for term in terms:
        if len(term) > 1 and (crossed := groups.intersection(term)):
            name = crossed.pop()
            raise FormulaError(
                f"{name} is a group, so it can't be in an interaction. Use a member: {name}_1."
            )


class Expansion:
    """Walks a tree, noting its variables in the order of their first appearance.

    Attributes:
        set_aside: The unusable columns that come after a minus.
        removed: The variables that do.
        named: Those that are written out, and don't only come from the dot.
        smooth_calls: Each call of `s`, with its sign.
        bins_calls: The same for `bins`.
    """

    def __init__(self, table: Table, dot: Sequence[str]) -> None:
        self.table = table
        self.dot = dot
        self.requests: dict[str, Request] = {}
        self.intercept = True
        self.set_aside: list[Unusable] = []
        self.removed: set[str] = set()
        self.named: set[str] = set()
        self.smooth_calls: list[tuple[str, SmoothCall]] = []
        self.bins_calls: list[tuple[str, Syntax]] = []
        self._sign = "+"

    def ordered(self, node: Syntax) -> tuple[tuple[Request, ...], tuple[tuple[str, ...], ...]]:
        """The variables that are used, and the terms in order. Those of `s()` wait in `smooth_calls`."""
        found = self.terms(node)
        place = {name: index for index, name in enumerate(self.requests)}
        terms = sorted((tuple(sorted(term, key=place.__getitem__)) for term in found), key=len)
        used = {name for term in terms for name in term}
        requests = tuple(request for name, request in self.requests.items() if name in used)
        _check_interactions(requests, terms)
        return requests, tuple(terms)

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
        if is_apart(node):
            return {}
        if is_smooth(node):
            self.smooth_calls.append((self._sign, SmoothCall.of(node)))
            return {}
        if is_bins(node):
            self.bins_calls.append((self._sign, node))
            return {}
        if node.kind != "chain":
            request = to_request(node, self.table)
            self.named.add(request.name)
            return {self._note(request): None}
        if node.operators[0] in "+-":
            return self._sum(list(zip(("+", *node.operators), node.children, strict=True)))
        if crossed := _smooth_in(node):
            raise FormulaError(
                f"In {node}, {crossed} is in an interaction, and s() can only be added. For two columns "
                "together write s(a, b), or let pairs() find them."
            )
        if crossed := bins_in(node):
            raise FormulaError(
                f"In {node}, {crossed} is in an interaction, and bins() can only be added. Combine the "
                "columns into one before fitting, or cross a comparison such as I(age > 40)."
            )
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
                for term in self._subtracted(node):
                    self._check_removable(term, total)
                    total.pop(term, None)
        return _checked(total)

    def _subtracted(self, node: Syntax) -> _Terms:
        """The terms after a minus. `s(.)` passes over the columns among them."""
        outer = self._sign
        self._sign = "-" if outer == "+" else "+"
        terms = self.terms(node)
        self._sign = outer
        self.removed.update(name for term in terms if len(term) == 1 for name in term)
        return terms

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


def _smooth_in(node: Syntax) -> Syntax | None:
    """The first call of `s` in a tree."""
    return node if is_smooth(node) else next(filter(None, map(_smooth_in, node.children)), None)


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
