"""Reads what each decision costs under each label."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from oddsmith.base.arguments import finite_number
from oddsmith.base.errors import RuleError
from oddsmith.base.words import listed
from oddsmith.columns.levels import match_names, value_name
from oddsmith.columns.outcome.labels import Label

# costs[actual][decision], in the order of the labels.
CostMatrix = tuple[tuple[float, ...], ...]

LARGEST_COST = 1e100
_LONGEST = 100_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_LABEL = r"`[^`]+`|[^`,]{1,200}?"
_CELL = re.compile(rf"[\s,]*({_LABEL})->\s*({_LABEL})\s*=\s*([-+]?[\d.]+(?:e[-+]?\d+)?)(?=[\s,]|$)")
_ANY = object()

# An actual label, a decision, and the cost.
_Cell = tuple[Any, Any, Any]


def is_cost_matrix(rule: object) -> bool:
    """Whether it is meant as one: text with arrows, a table's path, a mapping, rows of numbers or a frame."""
    if isinstance(rule, str):
        return "->" in rule or rule.lower().endswith(_TABLE_SUFFIXES)
    return isinstance(rule, Mapping | list | tuple | os.PathLike) or len(getattr(rule, "shape", ())) == 2


def read_cost_matrix(rule: Any, labels: Sequence[Label]) -> CostMatrix:
    """Cells that aren't given cost 1 if the decision is wrong, and nothing if it is right."""
    names = [value_name(label) for label in labels]
    if not is_cost_matrix(rule):
        raise _unreadable(rule, names, f"A threshold needs two labels, and this model has {len(names)}. ")
    costs = 1.0 - np.eye(len(names))
    # A cell that is named outranks one that a * stands for.
    cells = sorted(_cells(rule, names), key=lambda cell: -sum(each is _ANY for each in cell[:2]))
    named = set()
    for actual, decided, amount in cells:
        cost = finite_number(amount, "A cost")
        if abs(cost) > LARGEST_COST:
            raise RuleError(f"A cost is {cost:g}, and the most is 1e100. Use a larger unit.")
        exact = actual is not _ANY and decided is not _ANY
        for cell in product(_places(actual, names), _places(decided, names)):
            if exact and cell in named:
                raise RuleError(f"The costs give {actual}->{decided} twice. Give each cell once.")
            if exact or cell[0] != cell[1]:
                costs[cell] = cost
            named |= {cell} if exact else set()
    return tuple(map(tuple, costs.tolist()))


def _unreadable(rule: object, names: Sequence[str], why: str = "") -> RuleError:
    return RuleError(
        f"Can't read the costs {rule!r:.80}. {why}Give the cost of each mistake as actual->decided, such as "
        f'"cost {names[-1]}->{names[0]}=10, *->{names[-1]}=2"; or a table with a row for each actual label '
        "and a column for each decision."
    )


def _places(label: Any, names: Sequence[str]) -> Sequence[int]:
    if label is _ANY:
        return range(len(names))
    places = match_names([value_name(label)], names)
    if places[0] < 0:
        raise RuleError(f'The costs name "{label!s:.60}", which is no label. Use {listed(names, 12, "or")}.')
    return places


def _cells(rule: Any, names: Sequence[str]) -> Iterator[_Cell]:
    if isinstance(rule, str) and "->" in rule:
        yield from _text_cells(rule, names)
    elif isinstance(rule, Mapping):
        for key, given in rule.items():
            if isinstance(given, Mapping):
                yield from ((key, decided, cost) for decided, cost in given.items())
            elif isinstance(key, tuple) and len(key) == 2:
                yield key[0], key[1], given
            else:
                raise _unreadable(rule, names, "A mapping is {actual: {decided: cost}}. ")
    elif isinstance(rule, list | tuple | np.ndarray):
        rows = np.array(rule, dtype=object)
        if rows.shape != (len(names),) * 2:
            raise _unreadable(rule, names, f"Rows and columns go with {listed(names, 12)}, in that order. ")
        yield from ((*pair, cost) for pair, cost in zip(product(names, names), rows.ravel(), strict=True))
    else:
        yield from _table_cells(rule, names)


def _text_cells(rule: str, names: Sequence[str]) -> Iterator[_Cell]:
    text, start = re.sub(r"^\s*cost\s", "", rule, flags=re.IGNORECASE).rstrip(" \t\r\n,"), 0
    while start < len(text):
        match = _CELL.match(text, start) if len(text) <= _LONGEST else None
        try:
            amount = float(match[3] if match else "")
        except ValueError:
            raise _unreadable(rule, names) from None
        assert match is not None
        actual, decided = (
            _ANY if each.strip() == "*" else each.strip().strip("`") for each in match.group(1, 2)
        )
        yield actual, decided, amount
        start = match.end()


def _table_cells(source: Any, names: Sequence[str]) -> Iterator[_Cell]:
    """The columns actual, predicted and cost; or the actual labels, and then a column for each decision."""
    from oddsmith.io.reading import read

    if hasattr(source, "index") and hasattr(source, "columns") and set(source.index) == set(source.columns):
        yield from ((*pair, source.at[pair]) for pair in product(source.index, source.columns))
        return
    table = read(source)
    if [name.lower() for name in table.columns] == ["actual", "predicted", "cost"]:
        yield from table.iter_rows()
    elif table.width == len(names) + 1:
        for actual, *costs in table.iter_rows():
            yield from ((actual, *cell) for cell in zip(table.columns[1:], costs, strict=True))
    else:
        raise _unreadable(table.columns, names, "The first column names the actual label. ")
