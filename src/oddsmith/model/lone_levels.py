"""Keeps the numbers of a level's only row out of a model.

In `site * income`, a site with one row has no slope, and its dependency says that its income is always that
row's. The model file, the exports and the report would all show the value. So the level is treated as if it
had no rows: its indicator becomes a dependency, and is eliminated from the others, which removes the value.
"""

from collections.abc import Iterator

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.terms.factor import Factor
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Dependency

# A weight that elimination leaves at under this share of its parts has cancelled.
_CANCELLED = 1e-7

# The weights of a sum of the design's columns, by column.
Weights = dict[int, float]


def redact_lone_levels(equations: Equations, engine: Engine) -> Equations:
    """The same equations, with no dependency that holds the numbers of a level's only row."""
    crossings = dict.fromkeys(
        tuple(term.factors)
        for dependency in equations.dependencies
        for term in equations.estimability.terms_of(dependency.columns)
        if term.factors and term.numbers
    )
    if not crossings:
        return equations
    sums = engine.reduce(lambda block: block.matrix.transposed_times(block.counts()[None]))[0]
    sums[0] = engine.totals.sum()
    dependencies = [dict(zip(each.columns, each.weights, strict=True)) for each in equations.dependencies]
    withheld: list[Weights] = []
    # What is left of each withheld indicator once the earlier ones have been eliminated from it.
    remainders: list[Weights] = []
    for factors in crossings:
        for indicator in _lone_cells(equations.encoding, factors, sums):
            remainder = indicator
            for earlier in remainders:
                remainder = _eliminated(remainder, earlier)
            if not remainder:
                continue
            reduced = [_eliminated(each, remainder) for each in dependencies]
            if reduced != dependencies:
                dependencies = reduced
                withheld.append(indicator)
                remainders.append(remainder)
    stored = [_stored(each, lone=False) for each in dependencies if each]
    stored += [_stored(each, lone=True) for each in withheld]
    return replace(equations, dependencies=tuple(stored))


def _stored(weights: Weights, lone: bool) -> Dependency:
    return Dependency(tuple(weights), tuple(weights.values()), lone)


def _lone_cells(encoding: Encoding, factors: tuple[Factor, ...], sums: Floats) -> Iterator[Weights]:
    """The indicator of each combination of levels that has one row. `sums` are the columns' totals."""
    for cell in np.ndindex(*(len(factor.levels) for factor in factors)):
        indicator = cell_indicator(encoding, dict(zip(factors, cell, strict=True)))
        rows = sum(weight * sums[column] for column, weight in indicator.items())
        if _CANCELLED < rows < 2 - _CANCELLED:
            yield indicator


def cell_indicator(encoding: Encoding, cell: dict[Factor, int]) -> Weights:
    """A cell's indicator in the design's columns. It is empty if the model has no term for such cells."""
    if not cell:
        return _constant(encoding)
    names = {factor.name for factor in cell}
    term = next((each for each in encoding.terms if {one.name for one in each.variables} == names), None)
    if term is None:
        return {}
    places = []
    for factor, every_level in zip(term.factors, term.every_level, strict=True):
        place = cell[factor] - factor.first_coded(every_level)
        if place < 0:
            return _reference_indicator(encoding, cell, factor)
        places.append(place)
    return {term.columns.start + int(np.ravel_multi_index(places, term.widths, order="F")): 1.0}


def _reference_indicator(encoding: Encoding, cell: dict[Factor, int], factor: Factor) -> Weights:
    """A reference level has no column: it is all the factor's levels, less the others."""
    total = cell_indicator(encoding, {each: level for each, level in cell.items() if each != factor})
    if not total:
        return {}
    for level in range(1, len(factor.levels)):
        for column, weight in cell_indicator(encoding, cell | {factor: level}).items():
            total[column] = total.get(column, 0.0) - weight
    return total


def _constant(encoding: Encoding) -> Weights:
    """Without an intercept, the columns of the first factor add up to 1."""
    if encoding.intercept:
        return {0: 1.0}
    for term in encoding.terms:
        if term.every_level == (True,):
            return dict.fromkeys(range(term.columns.start, term.columns.stop), 1.0)
    return {}


def _eliminated(weights: Weights, indicator: Weights) -> Weights:
    """One step of Gaussian elimination: less the multiple of `indicator` that clears its first column."""
    pivot = min(indicator)
    if pivot not in weights:
        return weights
    multiple = weights[pivot] / indicator[pivot]
    result = dict(weights)
    for column, weight in indicator.items():
        result[column] = result.get(column, 0.0) - multiple * weight
        if abs(result[column]) <= _CANCELLED * abs(multiple * weight):
            del result[column]
    return result
