"""Reads what each decision costs under each label."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from msgspec import Struct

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
_ANY = object()  # What * stands for.


class _GivenCost(Struct, frozen=True):
    """The cost of a decision under an actual label, as it was given. Either may be _ANY."""

    actual: Any
    decided: Any
    cost: Any

    @property
    def wildcards(self) -> int:
        """How many of the two are a *."""
        return (self.actual is _ANY) + (self.decided is _ANY)


def names_a_table(rule: str) -> bool:
    """Whether a rule's text may be the path of a file of costs."""
    return rule.lower().endswith(_TABLE_SUFFIXES)


def is_cost_matrix(rule: object) -> bool:
    """Whether it is meant as one: text with arrows, a table's path, a mapping, rows of numbers or a frame."""
    if isinstance(rule, str):
        return "->" in rule or names_a_table(rule)
    return isinstance(rule, Mapping | list | tuple | os.PathLike) or len(getattr(rule, "shape", ())) == 2


def read_cost_matrix(rule: Any, labels: Sequence[Label]) -> CostMatrix:
    """Cells that aren't given cost 1 if the decision is wrong, and nothing if it is right."""
    names = [value_name(label) for label in labels]
    if not is_cost_matrix(rule):
        raise _unreadable(rule, names, f"A threshold needs two labels, and this model has {len(names)}. ")
    costs = 1.0 - np.eye(len(names))
    named = set()
    # Later costs overwrite earlier ones, so a cell that is named outranks one that a * stands for.
    for given in sorted(_given_costs(rule, names), key=lambda each: -each.wildcards):
        cost = finite_number(given.cost, "A cost")
        if abs(cost) > LARGEST_COST:
            raise RuleError(f"A cost is {cost:g}, and the most is 1e100. Use a larger unit.")
        for actual, decided in product(_places(given.actual, names), _places(given.decided, names)):
            if not given.wildcards:
                if (actual, decided) in named:
                    raise RuleError(
                        f"The costs give {given.actual}->{given.decided} twice. Give each cell once."
                    )
                named.add((actual, decided))
            elif actual == decided:
                continue  # A * stands only for mistakes.
            costs[actual, decided] = cost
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


def _given_costs(rule: Any, names: Sequence[str]) -> Iterator[_GivenCost]:
    if isinstance(rule, str) and "->" in rule:
        return _from_text(rule, names)
    if isinstance(rule, Mapping):
        return _from_mapping(rule, names)
    if isinstance(rule, list | tuple | np.ndarray):
        return _from_rows(rule, names)
    return _from_table(rule, names)


def _from_text(rule: str, names: Sequence[str]) -> Iterator[_GivenCost]:
    """Such as "cost high->low=10, *->high=2"."""
    text = re.sub(r"^\s*cost\s", "", rule, flags=re.IGNORECASE).rstrip(" \t\r\n,")
    if len(text) > _LONGEST:
        raise _unreadable(rule, names)
    start = 0
    while start < len(text):
        match = _CELL.match(text, start)
        if match is None:
            raise _unreadable(rule, names)
        try:
            cost = float(match[3])
        except ValueError:
            raise _unreadable(rule, names) from None
        yield _GivenCost(_label_in(match[1]), _label_in(match[2]), cost)
        start = match.end()


def _label_in(text: str) -> Any:
    text = text.strip()
    return _ANY if text == "*" else text.strip("`")


def _from_mapping(rule: Mapping[Any, Any], names: Sequence[str]) -> Iterator[_GivenCost]:
    """Either {actual: {decided: cost}} or {(actual, decided): cost}."""
    for key, value in rule.items():
        if isinstance(value, Mapping):
            for decided, cost in value.items():
                yield _GivenCost(key, decided, cost)
        elif isinstance(key, tuple) and len(key) == 2:
            yield _GivenCost(key[0], key[1], value)
        else:
            raise _unreadable(rule, names, "A mapping is {actual: {decided: cost}}. ")


def _from_rows(rule: Any, names: Sequence[str]) -> Iterator[_GivenCost]:
    rows = np.array(rule, dtype=object)
    if rows.shape != (len(names), len(names)):
        raise _unreadable(rule, names, f"Rows and columns go with {listed(names, 12)}, in that order. ")
    for (actual, decided), cost in zip(product(names, names), rows.ravel(), strict=True):
        yield _GivenCost(actual, decided, cost)


def _from_table(source: Any, names: Sequence[str]) -> Iterator[_GivenCost]:
    """The columns actual, predicted and cost; or the actual labels, and then a column for each decision.

    A pandas frame may have the actual labels as its index.
    """
    from oddsmith.io.reading import read

    if hasattr(source, "index") and hasattr(source, "columns") and set(source.index) == set(source.columns):
        for actual, decided in product(source.index, source.columns):
            yield _GivenCost(actual, decided, source.at[actual, decided])
        return
    table = read(source)
    if [name.lower() for name in table.columns] == ["actual", "predicted", "cost"]:
        for row in table.iter_rows():
            yield _GivenCost(*row)
    elif table.width == len(names) + 1:
        for actual, *costs in table.iter_rows():
            for decided, cost in zip(table.columns[1:], costs, strict=True):
                yield _GivenCost(actual, decided, cost)
    else:
        raise _unreadable(table.columns, names, "The first column names the actual label. ")
