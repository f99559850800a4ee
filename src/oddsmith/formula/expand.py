"""Expands a formula's algebra against a table into a list of terms, by R's rules."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.records import replace
from oddsmith.columns.metadata import Unusable
from oddsmith.columns.table import Table
from oddsmith.formula.algebra import Expansion, is_apart, is_offset
from oddsmith.formula.bins.binning import Binning
from oddsmith.formula.bins.calls import bins_requests
from oddsmith.formula.calls import to_expression
from oddsmith.formula.expressions import Chain, Column, Expression, columns_in
from oddsmith.formula.grouped_syntax import bar_groupings, is_bar, is_strata, strata_grouping
from oddsmith.formula.groupings import GroupingRequest
from oddsmith.formula.smooth.calls import is_pairs, most_pairs
from oddsmith.formula.smooth.expansion import SmoothExpansion
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.formula.terms.factor import FactorRequest
from oddsmith.formula.terms.interface import Request
from oddsmith.formula.terms.number import NumberRequest

DOT = Syntax("dot", ".")


class RandomRequest(Struct, frozen=True):
    """`(1 + x | g)`: the `slopes` of the formula `1 + x` vary from group to group, and are correlated."""

    grouping: GroupingRequest
    slopes: "Formula"


class Formula(Struct, frozen=True):
    """The right-hand side. Terms run from main effects to the highest interactions.

    Attributes:
        random_terms: Those of a mixed model.
        strata: The matched sets of a conditional model.
        pairs: The two variables of each `s(a, b)`.
        most_pairs: How many more the fit may search for.
        binnings: The variables inside `bins()`, each with what is asked of its bins.
    """

    requests: tuple[Request, ...]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offset: Expression | None = None
    random_terms: tuple[RandomRequest, ...] = ()
    strata: GroupingRequest | None = None
    pairs: tuple[tuple[str, str], ...] = ()
    most_pairs: int = 0
    binnings: tuple[tuple[str, Binning], ...] = ()

    @property
    def is_additive(self) -> bool:
        """Whether it has a term from `s()`."""
        return any(request.is_penalised for request in self.requests)

    @property
    def all_requests(self) -> list[Request]:
        """Its own variables, and then those that only a random slope has."""
        requests = {request.name: request for request in self.requests}
        for term in self.random_terms:
            for request in term.slopes.requests:
                requests.setdefault(request.name, request)
        return list(requests.values())

    @property
    def groupings(self) -> list[GroupingRequest]:
        """The matched sets, or the distinct groupings of the random terms."""
        if self.strata is not None:
            return [self.strata]
        return list({term.grouping.columns: term.grouping for term in self.random_terms}.values())

    @property
    def group_columns(self) -> list[str]:
        """The columns that say which group or set a row is in."""
        return list(dict.fromkeys(name for grouping in self.groupings for name in grouping.columns))

    @property
    def outer_group(self) -> tuple[str, ...]:
        """The columns of the matched sets, or of the first grouping that is nested in no other, if any."""
        groupings = [grouping.columns for grouping in self.groupings]
        return next((own for own in groupings if not any(set(each) < set(own) for each in groupings)), ())

    @property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        names = [name for request in self.all_requests for name in request.source_columns]
        if self.offset is not None:
            names += [column.name for column in columns_in(self.offset)]
        return list(dict.fromkeys(names + self.group_columns))

    @property
    def inner_columns(self) -> list[Column]:
        """The columns that are read inside arithmetic, as age is in log(age), or by the offset.

        A column may be a variable too and still be listed, since stepwise selection may drop that variable.
        """
        columns: list[Column] = []
        for request in self.all_requests:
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


def learns_gaps(node: Syntax) -> bool:
    """Whether a tree has a term that learns what a missing value means, so that rows with gaps are kept."""
    return (node.kind == "call" and node.text in ("s", "bins")) or any(map(learns_gaps, node.children))


def expand(right: Syntax, table: Table, dot: Callable[[set[str]], Sequence[str]]) -> Formula:
    """The terms of a formula's right side.

    `dot` gives the columns that `.` stands for. It is told the offset's columns, which it must leave out.
    """
    offsets = [to_expression(call.children[0], table) for call in _added(right, is_offset)]
    offset_columns = {column.name for offset in offsets for column in columns_in(offset)}
    bars = [(bar, grouping) for bar in _added(right, is_bar) for grouping in bar_groupings(bar, table)]
    strata = strata_grouping(_added(right, is_strata), table)
    groupings = [grouping for _, grouping in bars] if strata is None else [strata]
    if bars and strata is not None:
        raise FormulaError(
            f"The formula has both {bars[0][0]} and strata({strata.name}). A set's intercept is either "
            "random or conditioned away, so keep one of them."
        )

    group_columns = {name for grouping in groupings for name in grouping.columns}
    others = [name for name in dot(offset_columns) if name not in group_columns] if has_dot(right) else []
    expansion = Expansion(table, others)
    fixed = _fixed_terms(right, expansion)
    if has_dot(right):
        _check_ambiguous(table, expansion.set_aside)
    if strata is not None:
        if not fixed.terms:
            raise FormulaError(f"The formula has only strata({strata.name}), so nothing to fit. Add a term.")
        # Each set has an intercept of its own, so factors have a reference level whatever is written.
        fixed = replace(fixed, intercept=True)
    if not fixed.terms and not fixed.intercept:
        raise FormulaError(
            "The formula has no terms and no intercept, so there is nothing to fit. Add a term."
        )
    random_terms = _random_terms(bars, fixed, table)
    formula = replace(fixed, offset=_sum_of(offsets), random_terms=random_terms, strata=strata)
    _check_binned_alone(formula)
    return formula


def _fixed_terms(right: Syntax, expansion: Expansion) -> Formula:
    """The terms of R's algebra, with those of `s()` and what `pairs()` allows."""
    most = most_pairs(_added(right, is_pairs))
    formula = _with_bins(Formula(*expansion.ordered(right), expansion.intercept), expansion)
    if not expansion.smooth_calls and not most:
        return formula
    smooth = SmoothExpansion(expansion, formula.requests, formula.terms)
    requests, terms = smooth.ordered()
    formula = replace(formula, requests=requests, terms=terms, pairs=smooth.pairs, most_pairs=most)
    if most and not formula.is_additive:
        raise FormulaError(
            "pairs() searches among the columns inside s(), and the formula has none. Write s(.) + pairs()."
        )
    return formula


def _with_bins(plain: Formula, expansion: Expansion) -> Formula:
    """Add a main effect for each column inside `bins()`. The dot passes over those that are written out."""
    if not expansion.bins_calls:
        return plain
    table = expansion.table
    requests = {request.name: request for request in plain.requests}
    main_effects = [term for term in plain.terms if len(term) == 1]
    written = [requests[name] for (name,) in main_effects if name in expansion.named]
    curved = {name for _, call in expansion.smooth_calls for each in call.subjects for name in names_in(each)}
    described = {name for request in written for name in request.source_columns} | expansion.removed
    described |= {table.find(name, "the formula") for name in curved}
    binned = bins_requests(expansion.bins_calls, table, expansion.dot, described)
    expansion.named.update(binned)  # So that s(.) passes over them in turn.
    terms = (*main_effects, *((name,) for name in binned), *plain.terms[len(main_effects) :])
    return replace(
        plain,
        requests=tuple((requests | {name: each.request for name, each in binned.items()}).values()),
        terms=tuple(dict.fromkeys(terms)),
        binnings=tuple((name, each.binning) for name, each in binned.items()),
    )


def _check_binned_alone(formula: Formula) -> None:
    """A bin has one effect only if nothing else reads its column."""
    binned = dict(formula.binnings)
    others = [request for request in formula.requests if request.name not in binned]
    others += [request for term in formula.random_terms for request in term.slopes.requests]
    read = {name for request in others for name in request.source_columns}
    read |= {name for term in (*formula.terms, *formula.pairs) if len(term) > 1 for name in term}
    read |= {column.name for column in formula.inner_columns}
    if shared := next((name for name in binned if name in read), None):
        raise FormulaError(
            f"The formula has {shared} in bins() and in another term. Keep one of them. To keep bins(.) away "
            f"from it, add {quoted(shared)} by itself."
        )


def _random_terms(
    bars: Sequence[tuple[Syntax, GroupingRequest]], fixed: Formula, table: Table
) -> tuple[RandomRequest, ...]:
    """The slopes of each bar. A grouping may have several terms, so long as no slope is in two of them."""
    requests = {request.name: request for request in fixed.requests}
    taken: set[tuple[frozenset[str], frozenset[str]]] = set()
    terms = []
    for bar, grouping in bars:
        slopes = _slopes(bar, requests, table)
        requests |= {request.name: request for request in slopes.requests}
        if clash := set(slopes.columns) & set(grouping.columns):
            raise FormulaError(f"In {bar}, {clash.pop()} is on both sides of the bar. Remove it from one.")
        for names in (*slopes.terms, *([()] if slopes.intercept else [])):
            effect = (frozenset(grouping.columns), frozenset(names))
            if effect in taken:
                raise FormulaError(
                    f"With {bar}, {grouping.name} has a random {':'.join(names) or 'intercept'} twice. "
                    "Keep one: (x | g) includes an intercept, and (0 + x | g) doesn't."
                )
            taken.add(effect)
        parts = _uncorrelated(bar, slopes) if bar.text == "||" else [slopes]
        terms += [RandomRequest(grouping, part) for part in parts]
    return tuple(terms)


def _slopes(bar: Syntax, earlier: dict[str, Request], table: Table) -> Formula:
    """The formula before a bar. A name must mean what it does in the `earlier` variables."""
    left = bar.children[0]
    if has_dot(left) or _added(left, is_apart):
        raise FormulaError(f"In {bar}, only 0, 1 and named terms can come before the bar, as in (1 + x | g).")
    expansion = Expansion(table, ())
    slopes = Formula(*expansion.ordered(left), expansion.intercept)
    if expansion.smooth_calls or expansion.bins_calls:
        call = "s()" if expansion.smooth_calls else "bins()"
        raise FormulaError(f"In {bar}, {call} can't be a random slope. Use the column itself, or ns(x, 3).")
    if not slopes.terms and not slopes.intercept:
        raise FormulaError(f"{bar} has no intercept and no slope. Write (1 | {bar.children[1]}).")
    renamed: dict[str, Request] = {}
    for request in slopes.requests:
        other = earlier.get(request.name, request)
        if not request.can_interact:
            raise FormulaError(f"{request.name} is a group of columns, so it can't be a random slope.")
        if type(request) is type(other):
            renamed[request.name] = other
        elif isinstance(request, NumberRequest):  # As in C(week) + (week | patient).
            renamed[request.name] = replace(request, name=f"I({quoted(request.name)})")
        else:
            raise FormulaError(
                f"{request.name} is a factor in {bar} and a number elsewhere. Write C({request.name}) in "
                f"both places, or I({request.name}) for the number."
            )
    terms = tuple(tuple(renamed[name].name for name in term) for term in slopes.terms)
    return replace(slopes, requests=tuple(renamed.values()), terms=terms)


def _uncorrelated(bar: Syntax, slopes: Formula) -> list[Formula]:
    """(1 + x || g) is (1 | g) + (0 + x | g)."""
    requests = {request.name: request for request in slopes.requests}
    for request in slopes.requests:
        if isinstance(request, FactorRequest) or request.is_curved:
            raise FormulaError(
                f"In {bar}, {request.name} may have several columns, and || is for plain numbers. "
                "Use one bar, or give each column a number of its own."
            )
    parts = [Formula(tuple(requests[name] for name in term), (term,), False) for term in slopes.terms]
    return [Formula((), ()), *parts] if slopes.intercept else parts


def _sum_of(offsets: list[Expression]) -> Expression | None:
    if not offsets:
        return None
    if len(offsets) == 1:
        return offsets[0]
    return Chain(offsets[0], tuple(("+", other) for other in offsets[1:]))


def _added(node: Syntax, is_wanted: Callable[[Syntax], bool]) -> list[Syntax]:
    """The offsets, bars or strata that are added to the formula. One anywhere else is an error."""
    if is_wanted(node):
        return [node]
    if node.kind in ("call", "bar"):
        return []
    found = []
    for operator, child in zip((node.text or "+", *node.operators), node.children, strict=False):
        inside = _added(child, is_wanted)
        if inside and (operator != "+" or not set(node.operators) <= {"+", "-"}):
            if is_offset(inside[0]):
                raise FormulaError(
                    f"In {node}, an offset is not simply added. Write + offset(...) on its own."
                )
            raise FormulaError(f"In {node}, {inside[0]} is not simply added. Write + {inside[0]} on its own.")
        found += inside
    return found


def _check_ambiguous(table: Table, removed: list[Unusable]) -> None:
    """`.` stands for a column that has two readings too, unless the formula takes that column out."""
    for unusable in table.metadata.unusable.values():
        if unusable.kind == "ambiguous" and unusable not in removed:
            raise DataError(unusable.message)
