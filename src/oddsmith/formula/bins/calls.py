"""Reads `bins(...)` in a formula. Like `s()`, it stands outside R's algebra."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.columns.table import Table
from oddsmith.columns.times import as_times
from oddsmith.formula.bins.binning import MOST_BINS, USUAL_BINS, USUAL_LEAST, Binning, Monotone
from oddsmith.formula.calls import match_arguments, plain_number, whole_number
from oddsmith.formula.expressions import Column
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.formula.terms.factor import FactorRequest
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.kinds import to_request
from oddsmith.formula.terms.number import NumberRequest

_MONOTONE: dict[str, Monotone] = {"up": "up", "down": "down", "true": "either", "false": ""}


def is_bins(node: Syntax) -> bool:
    """Whether it is a call of `bins`."""
    return node.kind == "call" and node.text == "bins"


def bins_in(node: Syntax) -> Syntax | None:
    """The first call of `bins` in a tree."""
    return node if is_bins(node) else next(filter(None, map(bins_in, node.children)), None)


class BinsRequest(Struct, frozen=True):
    """A plain column's `request`, and the `binning` that the formula asks for it."""

    request: Request
    binning: Binning


def bins_requests(
    calls: Sequence[tuple[str, Syntax]], table: Table, dot: Sequence[str], described: Collection[str]
) -> dict[str, BinsRequest]:
    """By column, for calls with their signs. `bins(.)` leaves out the columns already `described`."""
    named: dict[str, BinsRequest] = {}
    implied: dict[str, BinsRequest] = {}
    removed = set()
    for sign, call in calls:
        given = match_arguments(call, "x", "edges", "monotone", "most", "least")
        if given["x"].kind != "dot":
            found = _read(call, given["x"], given, table)
            name = found.request.name
            if sign == "-":
                removed.add(name)
            elif named.setdefault(name, found) != found:
                raise FormulaError(f"The formula has bins for {name} twice, and they differ. Keep one.")
        elif sign == "-" or "edges" in given:
            raise FormulaError(f"{call} is for all the columns, so it can only be added, and without edges.")
        else:
            others = [name for name in dot if name not in described]
            implied |= {name: _read(call, Syntax("name", name), given, table) for name in others}
    return {name: found for name, found in (implied | named).items() if name not in removed}


def _read(call: Syntax, subject: Syntax, given: dict[str, Syntax], table: Table) -> BinsRequest:
    request = to_request(subject, table) if subject.kind in ("name", "call") else None
    if subject.kind == "name" and not isinstance(request, NumberRequest | FactorRequest):
        raise FormulaError(
            f"{subject} is a group of columns, so it can't be cut into bins. Add {quoted(subject.text)} "
            f"to the formula as it is, or use a member: bins({subject}_1)."
        )
    if isinstance(request, FactorRequest):
        return BinsRequest(request, _of_levels(call, subject, given, request))
    if subject.kind != "name" or not isinstance(request, NumberRequest):
        raise FormulaError(
            f"In {call}, {subject} is not a column. Name one without quotes, as in bins(age), and compute "
            "anything else as a column before fitting."
        )
    if "edges" not in given:
        return BinsRequest(request, _searched(call, given, _monotone(call, given.get("monotone"))))
    if extra := given.keys() - {"x", "edges"}:
        raise FormulaError(f"In {call}, the edges settle the bins, so {min(extra)} has no use. Keep one.")
    is_time = isinstance(request.expression, Column) and request.expression.time
    return BinsRequest(request, Binning(given=True, edges=_edges(call, given["edges"], is_time)))


def _of_levels(call: Syntax, subject: Syntax, given: dict[str, Syntax], request: FactorRequest) -> Binning:
    """A direction says that the levels have an order. A dot's doesn't, since most factors have none."""
    if "edges" in given:
        raise FormulaError(
            f"In {call}, {request.name} has levels, so it has no edges. Write bins({subject}) to pool its "
            f"levels, with monotone=True to pool only neighbours, or {subject} alone to keep each."
        )
    monotone = "" if given["x"].kind == "dot" else _monotone(call, given.get("monotone"))
    if monotone and request.reference is not None:
        raise FormulaError(
            f"In {call}, the reference would take its level out of the order. Bins need none: leave it out."
        )
    return _searched(call, given, monotone)


def _searched(call: Syntax, given: dict[str, Syntax], monotone: Monotone) -> Binning:
    most = whole_number(call, given["most"], "most", MOST_BINS) if "most" in given else USUAL_BINS
    least = plain_number(given["least"]) if "least" in given else USUAL_LEAST
    if not 0 <= least <= 0.5:
        raise FormulaError(f"In {call}, least is a share of the rows. Give one from 0 to 0.5, such as 0.05.")
    return Binning(monotone, most, least)


def _monotone(call: Syntax, given: Syntax | None) -> Monotone:
    if given is None:
        return ""
    if given.text.lower() not in _MONOTONE:
        raise FormulaError(f'In {call}, monotone is {given}. Give "up", "down", or True for either.')
    return _MONOTONE[given.text.lower()]


def _edges(call: Syntax, given: Syntax, is_time: bool) -> tuple[float, ...]:
    is_list = given.kind == "call" and given.text == "c"
    if not is_list or not given.children:
        raise FormulaError(
            f"In {call}, the edges are {given}. Give a list, as in edges=[25, 40]. To limit the number of "
            "bins that are found, write most=4."
        )
    if len(given.children) >= MOST_BINS:
        raise LimitError(f"bins() has {len(given.children):,} edges, and the limit is {MOST_BINS - 1}.")
    edges = tuple(_date(call, each) if is_time else plain_number(each) for each in given.children)
    if not all(low < high for low, high in pairwise(edges)):
        raise FormulaError(
            f"In {call}, the edges don't rise. Give each once, from the lowest to the highest."
        )
    return edges


def _date(call: Syntax, given: Syntax) -> float:
    days = float(as_times(pl.Series([given.text])).values[0])
    if given.kind != "text" or not abs(days) < 1e6:
        raise FormulaError(f'In {call}, {given} is not a date. Give the edges as in ["2024-01-01"].')
    return days
