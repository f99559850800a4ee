"""Adds the terms of `s(...)` to those of the rest of a formula.

They stand outside R's algebra: each is simply added or removed. What the formula says of a column by name
outranks what `s(.)` or a pair would give it.
"""

from collections.abc import Sequence

from oddsmith.base.errors import FormulaError
from oddsmith.formula.algebra import Expansion
from oddsmith.formula.smooth.calls import SmoothCall
from oddsmith.formula.smooth.curve import SmoothRequest
from oddsmith.formula.smooth.levels import ShrunkRequest
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.formula.terms.factor import FactorRequest
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import column_request
from oddsmith.formula.terms.number import NumberRequest

_Names = tuple[str, ...]


class SmoothExpansion:
    """Follows the `algebra`, which found the plain `requests` and `terms` and set the calls of `s` aside."""

    def __init__(self, algebra: Expansion, requests: Sequence[Request], terms: Sequence[_Names]) -> None:
        self._table = algebra.table
        self._plain = {request.name: request for request in requests}
        self._main_effects = [term[0] for term in terms if len(term) == 1]
        self._interactions = [term for term in terms if len(term) > 1]
        self._requests: dict[str, Request] = {}
        self._pairs: dict[frozenset[str], tuple[str, str]] = {}

        added = [call for sign, call in algebra.smooth_calls if sign == "+"]
        self._take_from_plain_dot(added, algebra.named)
        for call in sorted(added, key=lambda call: (call.is_dot, len(call.subjects))):
            if call.is_dot:
                self._add_dot(call, [name for name in algebra.dot if name not in algebra.removed])
            elif len(call.subjects) == 2:
                self._add_pair(call)
            else:
                self._add_named(call)
        for sign, call in algebra.smooth_calls:
            if sign == "-":
                self._remove(call)
        self._check_kinds()
        self._check_monotone()

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """The two variables of each `s(a, b)`."""
        return tuple(self._pairs.values())

    def ordered(self) -> tuple[tuple[Request, ...], tuple[_Names, ...]]:
        """All the variables, and the terms: plain main effects, those of `s()`, and then interactions."""
        main_effects = [(name,) for name in (*self._main_effects, *self._requests)]
        return tuple((self._plain | self._requests).values()), (*main_effects, *self._interactions)

    def _take_from_plain_dot(self, calls: Sequence[SmoothCall], named: set[str]) -> None:
        """In `. + s(age)`, the curve takes the place of age's straight line."""
        crossed = {name for term in self._interactions for name in term}
        from_dot = set(self._main_effects) - named - crossed
        if from_dot and any(call.is_dot for call in calls):
            raise FormulaError("The formula has both . and s(.), which stand for the same columns. Keep one.")
        subjects = [each for call in calls for each in call.subjects if each.kind == "name"]
        for name in from_dot.intersection(self._table.match(each.text) for each in subjects):
            self._main_effects.remove(name)
            del self._plain[name]

    def _remove(self, call: SmoothCall) -> None:
        """Take away what the call would add. A pair leaves its two variables their own terms."""
        if call.is_dot:
            raise FormulaError(f"{call.syntax} can't be taken away. Remove it from the formula.")
        found = [call.requests(subject, self._table) for subject in call.subjects]
        if len(found) == 2:
            self._pairs.pop(frozenset(requests[0].name for requests in found), None)
            return
        for request in found[0]:
            if pair := next((pair for pair in self._pairs.values() if request.name in pair), None):
                raise FormulaError(
                    f"{call.syntax} can't be taken away, since the pair of {' and '.join(pair)} adds to it. "
                    "Keep it, or remove the pair too."
                )
            self._requests.pop(request.name, None)

    def _add_named(self, call: SmoothCall) -> None:
        request, *cycles = call.requests(call.subjects[0], self._table)
        if request.name in self._plain:
            raise FormulaError(
                f"The formula has {request.name} both in {call.syntax} and outside it. Its levels are "
                f"either shrunk or not, so keep one. For an interaction, write s({quoted(request.name)}, x)."
            )
        earlier = _curve_of(self._requests.get(request.name))
        if earlier is not None and earlier.monotone != call.monotone:
            raise FormulaError(f"The formula has {request.name} twice, with different monotone. Keep one.")
        self._requests[request.name] = request
        self._imply(cycles)

    def _imply(self, requests: Sequence[Request]) -> None:
        for request in requests:
            if request.name not in self._plain:
                self._requests.setdefault(request.name, request)

    def _add_pair(self, call: SmoothCall) -> None:
        names = []
        for subject in call.subjects:
            requests = call.requests(subject, self._table)
            self._imply(requests)
            name = requests[0].name
            curve = _curve_of(self._requests.get(name))
            if curve is not None and curve.monotone:
                raise FormulaError(
                    f"{name} is held monotone, and {call.syntax} could undo that. Keep one of the two."
                )
            if not isinstance(self._plain.get(name), FactorRequest | None):
                raise FormulaError(
                    f"{name} is a factor in {call.syntax} and a number elsewhere. Write it the same in both."
                )
            names.append(name)
        first, second = names
        if first == second:
            raise FormulaError(f"{call.syntax} pairs a column with itself. Write s({call.subjects[0]}).")
        self._pairs.setdefault(frozenset(names), (first, second))

    def _add_dot(self, call: SmoothCall, columns: Sequence[str]) -> None:
        """The columns that have no main effect yet."""
        main_effects = [*(self._plain[name] for name in self._main_effects), *self._requests.values()]
        described = {each.source_columns[0] for each in main_effects if len(each.source_columns) == 1}
        for name in columns:
            if name in described:
                continue
            if self._table.kind(name) == "group":
                self._requests[name] = column_request(self._table, name)
            elif isinstance(self._plain.get(name), FactorRequest):  # It is in a plain interaction.
                self._requests[name] = self._plain[name]
            else:
                self._imply(call.requests(Syntax("name", name), self._table, is_implied=True))

    def _check_kinds(self) -> None:
        for name, request in self._requests.items():
            if isinstance(request, ShrunkRequest) and f"s({quoted(name)})" in self._requests:
                raise FormulaError(
                    f"Inside s(), {name} is both a number and a factor. Write C({quoted(name)}) in every "
                    "s(), or in none."
                )

    def _check_monotone(self) -> None:
        """A plain term in the same column could undo a curve's being monotone."""
        for request in self._requests.values():
            curve = _curve_of(request)
            if curve is None or curve.monotone is None:
                continue
            for other in (*self._plain.values(), *self._requests.values()):
                if other is not request and other.source_columns == request.source_columns:
                    raise FormulaError(
                        f"{request.name} is held monotone, and {other.name} could undo that. "
                        "Keep one of the two."
                    )


def _curve_of(request: Request | None) -> SmoothRequest | None:
    curve = request.curve if isinstance(request, NumberRequest) else None
    return curve if isinstance(curve, SmoothRequest) else None
