"""Reads the parts of a formula that name groups: `(1 + x | g)`, in lme4's notation, and `strata(set)`."""

from oddsmith.base.errors import FormulaError
from oddsmith.columns.table import Table
from oddsmith.formula.groupings import GroupingRequest
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.factor import FactorRequest


def is_bar(node: Syntax) -> bool:
    """Whether it is a random term, with its slopes before the bar and its groups after."""
    return node.kind == "bar"


def is_strata(node: Syntax) -> bool:
    """Whether it names matched sets."""
    return node.kind == "call" and node.text == "strata"


def bar_groupings(bar: Syntax, table: Table) -> list[GroupingRequest]:
    """The groupings of a random term. `a:b` is one, of combinations; `a/b` is two, `a` and `a:b`."""
    return [_grouping(names, bar, table) for names in _nested_names(bar.children[1], bar)]


def _nested_names(node: Syntax, bar: Syntax) -> list[list[str]]:
    """The columns of each grouping, from the outermost to the innermost."""
    if node.kind == "name":
        return [[node.text]]
    if node.kind == "bracket":
        return _nested_names(node.children[0], bar)
    if node.kind != "chain" or set(node.operators) not in ({":"}, {"/"}):
        raise FormulaError(
            f"In {bar}, the groups are {node}. After the bar, name a column; a:b for combinations; or a/b "
            "for b nested in a. For crossed groups, write (1 | a) + (1 | b)."
        )
    groupings = _nested_names(node.children[0], bar)
    for operator, child in zip(node.operators, node.children[1:], strict=True):
        inner = [groupings[-1] + names for names in _nested_names(child, bar)]
        groupings = groupings + inner if operator == "/" else groupings[:-1] + inner
    return groupings


def strata_grouping(calls: list[Syntax], table: Table) -> GroupingRequest | None:
    """The matched sets. Several columns, in one call or in several, stand for their combinations."""
    names = []
    for call in calls:
        if any(child.kind != "name" for child in call.children):
            raise FormulaError(f"{call} must name the column of the matched sets, as in strata(pair).")
        names += [child.text for child in call.children]
    return _grouping(names, calls[0], table) if calls else None


def _grouping(names: list[str], node: Syntax, table: Table) -> GroupingRequest:
    columns = dict.fromkeys(table.find(name, "the groups") for name in names)
    for column in columns:
        if table.kind(column) == "group":
            raise FormulaError(f"In {node}, {column} holds arrays. Name a column with one value a row.")
    return GroupingRequest(tuple(FactorRequest.of(table, column) for column in columns))
