"""The part of an export's graph that adds a known group's effects, or averages over those of a new one."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from msgspec import Struct

from oddsmith.base.graph import Node, Operand, apply, as_node, case, combine, find, pick
from oddsmith.export.inputs import RowInputs
from oddsmith.family.link import Link
from oddsmith.formula.groupings import Grouping
from oddsmith.inference.random_effects import TermEffects

# A table of more groups than this is packed, and has no comment with each one's name.
_MOST_NAMED_GROUPS = 100


class TermNodes(Struct, frozen=True):
    """A random term's `effects`, with a node for each of its `columns` Z. The intercept's is the number 1."""

    effects: TermEffects
    columns: Sequence[Operand]


class RandomEffectGraph:
    """Follows `RandomEffects.added_to`. A term with no fitted group reads no column of groups."""

    def __init__(self, terms: Sequence[TermNodes], inputs: RowInputs) -> None:
        self._inputs = inputs
        self._codes: dict[str, Node] = {}
        known = [term for term in terms if term.effects.is_fitted.any()]
        self.shifts = [self._shift(term) for term in known]
        self.shift_groupings = [term.effects.term.grouping.name for term in known]
        variance = combine("sum", [self._variance(term) for term in terms])
        self._variance_of_row = apply("finite", variance).named("variance of new groups")
        self._std_dev = apply("sqrt", self._variance_of_row).named("spread of new groups")

    def averaged(self, linear_predictor: Node, curve: Link) -> Node:
        """The population's average where some group is new. The predictor already has the `shifts`."""
        has_new_group = apply(">", self._variance_of_row, 0)
        has_none = apply("<=", self._variance_of_row, 0)
        average = curve.averaged_node(linear_predictor, self._std_dev)
        return case([(has_new_group, average), (has_none, linear_predictor)])

    def _shift(self, term: TermNodes) -> Node:
        """z'u. Each table ends with a zero for a new group."""
        effects = term.effects
        grouping = effects.term.grouping
        remarks = [*grouping.level_names, "(new)"] if grouping.count <= _MOST_NAMED_GROUPS else []
        tables = np.where(effects.is_fitted, effects.effects.T, 0.0)
        parts = [
            pick(f"effects {grouping.name} {name}", [*table, 0.0], self._code(grouping), remarks) * column
            for name, table, column in zip(effects.term.column_names, tables, term.columns, strict=True)
        ]
        return combine("sum", parts).named(f"shift {grouping.name}")

    def _variance(self, term: TermNodes) -> Node:
        """z'Sz for a new group, and zero for a known one."""
        effects = term.effects
        grouping = effects.term.grouping
        parts = []
        for first, second in combinations_with_replacement(range(len(term.columns)), 2):
            entry = effects.covariance[first, second] * (1 if first == second else 2)
            parts.append(as_node(entry) * term.columns[first] * term.columns[second])
        variance = combine("sum", parts)
        if len(parts) > 1:  # Where effects are perfectly correlated, rounding may take the sum below zero.
            variance = case([(apply("<", variance, 0), 0)], variance)
        if not effects.is_fitted.any():
            return variance
        code = self._code(grouping)
        if effects.is_fitted.all():
            is_known = apply("<", code, grouping.count)
        else:
            is_known = apply("==", pick(f"fitted {grouping.name}", [*effects.is_fitted, 0], code), 1)
        return case([(is_known, 0)], variance).named(f"variance {grouping.name}")

    def _code(self, grouping: Grouping) -> Node:
        """The row's group, or the count of groups for a new one."""
        if grouping.key not in self._codes:
            levels = [self._inputs.group_level(factor) for factor in grouping.factors]
            self._codes[grouping.key] = _cell_code(grouping, levels) if grouping.cells else levels[0]
        return self._codes[grouping.key]


def _cell_code(grouping: Grouping, levels: Sequence[Node]) -> Node:
    """The group of a combination of levels. A new level would pass for a carry, so it is tested apart."""
    is_new = [
        apply(">=", level, len(factor.levels)) for level, factor in zip(levels, grouping.factors, strict=True)
    ]
    cell = combine("sum", [level * stride for level, stride in zip(levels, grouping.strides, strict=True)])
    found = find(f"groups {grouping.name}", grouping.cells, cell.named(f"cell {grouping.name}"))
    return case([(combine("or", is_new), grouping.count)], found).named(f"group {grouping.name}")
