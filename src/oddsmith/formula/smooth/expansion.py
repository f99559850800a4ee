"""Adds the terms of `s(...)` to those of the rest of a formula.

They stand outside R's algebra: each is simply added or removed. What the formula says of a column by name
outranks what `s(.)` or a pair would give it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from oddsmith.base.errors import FormulaError
from oddsmith.columns.table import Table
from oddsmith.formula.smooth.calls import SmoothCall
from oddsmith.formula.smooth.curve import SmoothRequest
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.formula.terms.factor import FactorRequest
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import column_request
from oddsmith.formula.terms.number import NumberRequest


@dataclass
class SmoothExpansion:
    """Gathers a formula's penalised variables into `requests`, and its named `pairs`.

    Attributes:
        plain: The variables of the rest of the formula.
        described: The columns that have a main effect there.
    """

    table: Table
    plain: dict[str, Request]
    described: set[str]
    requests: dict[str, Request] = field(default_factory=dict)
    pairs: dict[frozenset[str], tuple[str, str]] = field(default_factory=dict)

    def add(self, calls: Sequence[SmoothCall], dot: Sequence[str]) -> None:
        """The named curves come first, then the pairs, and then the columns of the `dot` that are left."""
        for call in calls:
            if len(call.subjects) == 1 and not call.is_dot:
                self._add_named(call)
        for call in calls:
            if len(call.subjects) == 2:
                self._add_pair(call)
        for call in calls:
            if call.is_dot:
                self._add_dot(call, dot)

    def remove(self, call: SmoothCall) -> None:
        """Take away what the call would add. A pair leaves its two variables their own terms."""
        if call.is_dot:
            raise FormulaError(f"{call.syntax} can't be taken away. Remove it from the formula.")
        found = [call.requests(subject, self.table) for subject in call.subjects]
        if len(found) == 2:
            self.pairs.pop(frozenset(requests[0].name for requests in found), None)
            return
        for request in found[0]:
            if pair := next((pair for pair in self.pairs.values() if request.name in pair), None):
                raise FormulaError(
                    f"{call.syntax} can't be taken away, since the pair of {' and '.join(pair)} adds to it. "
                    "Keep it, or remove the pair too."
                )
            self.requests.pop(request.name, None)

    def _add_named(self, call: SmoothCall) -> None:
        request, *cycles = call.requests(call.subjects[0], self.table)
        if request.name in self.plain:
            raise FormulaError(
                f"The formula has {request.name} both in {call.syntax} and outside it. Its levels are "
                f"either shrunk or not, so keep one. For an interaction, write s({quoted(request.name)}, x)."
            )
        earlier = _curve_of(self.requests.get(request.name))
        if earlier is not None and earlier.monotone != call.monotone:
            raise FormulaError(f"The formula has {request.name} twice, with different monotone. Keep one.")
        self.requests[request.name] = request
        self._imply(cycles)

    def _imply(self, requests: Sequence[Request]) -> None:
        for request in requests:
            if request.name not in self.plain:
                self.requests.setdefault(request.name, request)

    def _add_pair(self, call: SmoothCall) -> None:
        names = []
        for subject in call.subjects:
            requests = call.requests(subject, self.table)
            self._imply(requests)
            name = requests[0].name
            curve = _curve_of(self.requests.get(name))
            if curve is not None and curve.monotone:
                raise FormulaError(
                    f"{name} is held monotone, and {call.syntax} could undo that. Keep one of the two."
                )
            if not isinstance(self.plain.get(name), FactorRequest | None):
                raise FormulaError(
                    f"{name} is a factor in {call.syntax} and a number elsewhere. Write it the same in both."
                )
            names.append(name)
        first, second = names
        if first == second:
            raise FormulaError(f"{call.syntax} pairs a column with itself. Write s({call.subjects[0]}).")
        self.pairs.setdefault(frozenset(names), (first, second))

    def _add_dot(self, call: SmoothCall, columns: Sequence[str]) -> None:
        read = [request.source_columns for request in self.requests.values()]
        described = self.described | {names[0] for names in read if len(names) == 1}
        for name in columns:
            if name in described:
                continue
            if self.table.kind(name) == "group":
                self.requests[name] = column_request(self.table, name)
            elif isinstance(self.plain.get(name), FactorRequest):  # It is in a plain interaction.
                self.requests[name] = self.plain[name]
            else:
                self._imply(call.requests(Syntax("name", name), self.table, is_implied=True))


def _curve_of(request: Request | None) -> SmoothRequest | None:
    curve = request.curve if isinstance(request, NumberRequest) else None
    return curve if isinstance(curve, SmoothRequest) else None
