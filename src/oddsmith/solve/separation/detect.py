"""Proofs that no maximum-likelihood estimate exists, from the cheapest to the one that always decides.

The data are separated if some direction in the parameters makes a row's label likelier and no row's less so.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.formula.terms.variables import Factor
from oddsmith.matrix.block import Block
from oddsmith.solve.newton import Solution
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.directions import find_direction

# Linear programs in up to this many parameters are quick.
_FEW_PARAMETERS = 60


class PureLevel(NamedTuple):
    """A factor's level, with its weight under each label."""

    factor: str
    level: str
    totals: Floats


@dataclass(frozen=True)
class Separation:
    """What separates: these `levels`, each of these `columns` alone, or these `terms` together.

    The `extent` says if the table also proved wholly separated, or too wide for a limit to be sought.
    """

    levels: tuple[PureLevel, ...] = ()
    columns: tuple[int, ...] = ()
    terms: tuple[str, ...] = ()
    extent: Literal["whole", "wide"] | None = None

    def deciding_factors(self, weight: float) -> list[str]:
        """Those that have only one label in each level. `weight` is that of all rows."""
        explained: dict[str, float] = defaultdict(float)
        for level in self.levels:
            explained[level.factor] += level.totals.max()
        return [name for name, total in explained.items() if math.isclose(total, weight)]


def level_tables(problem: Problem) -> Iterator[tuple[Factor, Floats]]:
    """Each factor that has a term of its own, with (rows or weight, labels, levels)."""
    encoding, labels = problem.engine.design.encoding, problem.family.labels
    terms = [term for term in encoding.terms if len(term.variables) == 1 and term.has_factor]
    if not terms:
        return

    def by_label(batch: Block) -> tuple[Floats, Floats]:
        chosen = (batch.labels == np.arange(labels)[:, None]).astype(float)
        rows = batch.matrix.transposed_times(chosen)
        return rows, rows if batch.weights is None else batch.matrix.transposed_times(chosen * batch.weights)

    known = problem.engine.label_sums
    sums = np.array(problem.engine.reduce(by_label)) if known is None else known
    for term in terms:
        factor, table = term.variables[0], sums[:, :, term.columns]
        assert isinstance(factor, Factor)
        if term.width < len(factor.levels):
            table = np.concatenate([sums[:, :, :1] - table.sum(axis=2, keepdims=True), table], axis=2)
        # The reference level's weight is a difference, which rounding can leave short of zero.
        yield factor, table * (table[0] > 0)


def by_levels(problem: Problem) -> Separation | None:
    """Levels in which a label never occurs; in an ordinal model, levels that lie wholly at one end."""
    pure = []
    for factor, (rows, weights) in level_tables(problem):
        seen = rows > 0
        if problem.family.shares_slopes:
            lacking = (seen.sum(axis=0) == 1) & (seen[0] | seen[-1])
        else:
            lacking = seen.any(axis=0) & ~seen.all(axis=0)
        pure += [
            PureLevel(factor.name, factor.levels[level], weights[:, level])
            for level in np.flatnonzero(lacking)
        ]
    return Separation(levels=tuple(pure)) if pure else None


def by_single_columns(problem: Problem) -> Separation | None:
    """Columns whose values under some labels are all at or above those under the others."""
    family = problem.family

    def extents(batch: Block) -> Floats:
        found = np.array([batch.matrix.extent(batch.labels == label) for label in range(family.labels)])
        result: Floats = np.stack([found[:, 0], -found[:, 1]])
        return result

    lowest, negated = problem.engine.reduce(extents, lambda left, right: np.minimum(left, right))
    separating = np.zeros(len(problem.kept), dtype=bool)
    for low, high in ((lowest, -negated), (negated, -lowest)):
        parted = []
        for side in family.divisions():
            below, above = high[~side].max(axis=0), low[side].min(axis=0)
            # Without an intercept, the only place to cut is zero.
            parted.append(below <= above if problem.kept[0] else (below <= 0) & (above >= 0))
        separating |= np.all(parted, axis=0) if family.shares_slopes else np.any(parted, axis=0)
    varies = lowest.min(axis=0) < -negated.min(axis=0)
    columns = np.flatnonzero(separating & varies & problem.kept)
    return Separation(columns=tuple(columns.tolist())) if len(columns) else None


def by_trend(problem: Problem, solution: Solution) -> Separation | None:
    """Follow where an unfinished fit is heading: it may classify every row, or drift in a few parameters."""
    if classifies_all(problem, solution.parameters):
        return _fewest_terms(problem, problem.free)
    sizes = np.abs(solution.step) * problem.per_parameter(problem.engine.design.scales)
    drifting = problem.free & (sizes >= 1e-3 * sizes.max())
    drifting[problem.family.layout[:, 0]] = problem.kept[0]
    return by_search(problem, drifting) if np.count_nonzero(drifting) <= _FEW_PARAMETERS else None


def by_search(problem: Problem, allowed: Flags) -> Separation | None:
    """Decide by linear programming whether the allowed parameters can separate."""
    direction = find_direction(problem, np.flatnonzero(allowed))
    return None if direction is None else _fewest_terms(problem, direction != 0)


def classifies_all(problem: Problem, parameters: Floats) -> bool:
    """Whether these parameters prove that every row is separated."""
    family = problem.family

    def least_margin(batch: Block) -> float:
        logits = batch.matrix.times(parameters[family.layout])
        return min(
            float((family.contrasts(label) @ logits[:, batch.labels == label]).min(initial=np.inf))
            for label in range(family.labels)
        )

    return problem.engine.reduce(least_margin, min) > 1e-6


def _fewest_terms(problem: Problem, used: Flags) -> Separation:
    """Name the terms of a separating direction, without those that it can do without."""
    encoding, layout = problem.engine.design.encoding, problem.family.layout
    used = used.copy()
    used[layout[:, 0]] = problem.kept[0]
    if np.count_nonzero(used) <= _FEW_PARAMETERS:
        for effect in reversed(encoding.effects):
            own: Integers = layout[:, effect.columns]
            fewer = used.copy()
            fewer[own] = False
            if used[own].any() and fewer.any() and find_direction(problem, np.flatnonzero(fewer)) is not None:
                used = fewer
    return Separation(terms=tuple(encoding.effects_of(np.flatnonzero(used[layout].any(axis=0)))))
