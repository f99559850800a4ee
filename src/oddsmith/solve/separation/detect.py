"""Proofs that no maximum-likelihood estimate exists, from the cheapest to the one that always decides.

The data are separated if some direction in the parameters makes a row's label likelier and no row's less so.
Every link is a rising curve, so none of this depends on the link.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.formula.terms.factor import Factor
from oddsmith.matrix.block import Block
from oddsmith.solve.newton import Solution
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.directions import find_direction

# Linear programs in up to this many parameters are quick.
_FEW_PARAMETERS = 60
# Above this many parameters a Hessian is dear, so a pass to look for separating columns comes first.
_MANY_PARAMETERS = 400


class PureLevel(Struct, frozen=True):
    """A factor's level that lacks some label, with its weight under each label."""

    factor: str
    level: str
    totals: Floats


class Separation(Struct, frozen=True):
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


def before_fitting(problem: Problem) -> Separation | None:
    """The proofs that are cheaper than starting a fit that will fail."""
    separation = by_levels(problem)
    if separation is None and problem.family.size > _MANY_PARAMETERS:
        return by_single_columns(problem)
    return separation


def by_levels(problem: Problem) -> Separation | None:
    """Levels in which a label never occurs; in an ordinal model, levels that lie wholly at one end."""
    pure = []
    for factor, (rows, weights) in level_tables(problem):
        is_seen = rows > 0
        if problem.family.shares_slopes:
            is_pure = (is_seen.sum(axis=0) == 1) & (is_seen[0] | is_seen[-1])
        else:
            is_pure = is_seen.any(axis=0) & ~is_seen.all(axis=0)
        for level in np.flatnonzero(is_pure):
            pure.append(PureLevel(factor.name, factor.levels[level], weights[:, level]))
    return Separation(levels=tuple(pure)) if pure else None


def level_tables(problem: Problem) -> Iterator[tuple[Factor, Floats]]:
    """Each factor that has a term of its own, with its table: (rows or weight, labels, levels)."""
    engine = problem.engine
    labels = problem.family.labels
    main_effects = [(term.factor, term.columns) for term in engine.design.encoding.terms if term.factor]
    if not main_effects:
        return

    def by_label(block: Block) -> tuple[Floats, Floats]:
        has_label = (block.labels == np.arange(labels)[:, None]).astype(float)
        rows = block.matrix.transposed_times(has_label)
        if block.weights is None:
            return rows, rows
        return rows, block.matrix.transposed_times(has_label * block.weights)

    sums = engine.label_sums
    if sums is None:
        sums = np.array(engine.reduce(by_label))
    for factor, columns in main_effects:
        table = sums[:, :, columns]
        if table.shape[2] < len(factor.levels):
            reference = sums[:, :, :1] - table.sum(axis=2, keepdims=True)
            table = np.concatenate([reference, table], axis=2)
        # The reference level's weight is a difference, which rounding can leave short of zero.
        yield factor, table * (table[0] > 0)


def by_single_columns(problem: Problem) -> Separation | None:
    """Columns whose values under some labels are all at or above those under the others."""
    family = problem.family

    def extents(block: Block) -> Floats:
        """Each label's least value of each column, and of its negative."""
        found = np.array([block.matrix.extent(block.labels == label) for label in range(family.labels)])
        result: Floats = np.stack([found[:, 0], -found[:, 1]])
        return result

    least, negated = problem.engine.reduce(extents, lambda left, right: np.minimum(left, right))
    greatest = -negated
    separates = _rises_with_labels(problem, least, greatest) | _rises_with_labels(problem, -greatest, -least)
    varies = least.min(axis=0) < greatest.max(axis=0)
    columns = np.flatnonzero(separates & varies & problem.kept)
    return Separation(columns=tuple(columns.tolist())) if len(columns) else None


def _rises_with_labels(problem: Problem, least: Floats, greatest: Floats) -> Flags:
    """Whether a growing slope on each column separates, from its (labels, columns) extremes."""
    parted = []
    for side in problem.family.divisions():
        below = greatest[~side].max(axis=0)
        above = least[side].min(axis=0)
        if problem.has_intercept:
            parted.append(below <= above)
        else:  # The only place to cut is zero.
            parted.append((below <= 0) & (above >= 0))
    return problem.family.is_separated(parted)


def by_trend(problem: Problem, solution: Solution) -> Separation | None:
    """Follow where an unfinished fit is heading: it may classify every row, or drift in a few parameters."""
    if classifies_all(problem, solution.parameters):
        return _fewest_terms(problem, problem.free)
    sizes = np.abs(solution.step) * problem.per_parameter(problem.engine.design.scales)
    drifting = problem.free & (sizes >= 1e-3 * sizes.max())
    drifting[problem.family.layout[:, 0]] = problem.has_intercept
    if np.count_nonzero(drifting) > _FEW_PARAMETERS:
        return None
    return by_linear_program(problem, drifting)


def by_linear_program(problem: Problem, allowed: Flags) -> Separation | None:
    """Decide whether the allowed parameters can separate."""
    direction = find_direction(problem, np.flatnonzero(allowed))
    return None if direction is None else _fewest_terms(problem, direction != 0)


def classifies_all(problem: Problem, parameters: Floats) -> bool:
    """Whether these parameters prove that every row is separated."""
    family = problem.family

    def least_margin(block: Block) -> float:
        products = block.matrix.times(parameters[family.layout])
        return min(
            float((family.contrasts(label) @ products[:, block.labels == label]).min(initial=np.inf))
            for label in range(family.labels)
        )

    return problem.engine.reduce(least_margin, min) > 1e-6


def _fewest_terms(problem: Problem, used: Flags) -> Separation:
    """Name the terms of a separating direction, without those that it can do without."""
    encoding = problem.engine.design.encoding
    layout = problem.family.layout
    used = used.copy()
    used[layout[:, 0]] = problem.has_intercept
    if np.count_nonzero(used) <= _FEW_PARAMETERS:
        for effect in reversed(encoding.effects):
            own: Integers = layout[:, effect.columns]
            fewer = used.copy()
            fewer[own] = False
            if used[own].any() and fewer.any() and find_direction(problem, np.flatnonzero(fewer)) is not None:
                used = fewer
    return Separation(terms=tuple(encoding.effects_of(np.flatnonzero(used[layout].any(axis=0)))))
