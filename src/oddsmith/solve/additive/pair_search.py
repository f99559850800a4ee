"""Ranks pairs of variables by how much interaction is left in a fit's residuals.

The rows' scores and their variances are added up in the cells of a grid for each pair. What a row effect and
a column effect can't explain in such a table is Rao's score test for the interaction. A broad interaction
shows best on a coarse grid and a sharp one on a fine grid, so each table is also tested with its bins merged.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.matrix.block import Block
from oddsmith.solve.additive.grid import BINS, SIDE, Bins, NumberBins, learn_bins
from oddsmith.solve.additive.residuals import CELL_PRIOR, normal_deviate, uncorrelated_residuals

MOST_VARIABLES = 48
GRIDS = (2, 4, 8, BINS)
# NumPy adds this many rows to tables in less time than the compiler takes to start.
_MOST_UNCOMPILED = 1e7
_TINY = 1e-9

Moments = tuple[float, Floats, Floats]


class RankedPair(Struct, frozen=True, eq=False):
    """Two variables, by name, and the evidence that they interact.

    Attributes:
        z: About a standard normal deviate if they don't, on the grid where it is highest.
        statistics: The deviance that the interaction would explain, on each of the `GRIDS`.
        means: What it would explain by chance.
        effects: (equations, SIDE, SIDE): its size in each cell, on the grid where it gains most.
    """

    bins: tuple[Bins, Bins]
    z: float
    statistics: Floats
    means: Floats
    effects: Floats

    @property
    def first(self) -> str:
        """One variable's name."""
        return self.bins[0].name

    @property
    def second(self) -> str:
        """The other's."""
        return self.bins[1].name

    @property
    def gain(self) -> float:
        """The deviance that the interaction would explain beyond chance, on the grid where that is most."""
        return max(float((self.statistics - self.means).max()), 0.0)

    @property
    def p_value(self) -> float:
        """It allows for the several grids, but not for the number of pairs."""
        return min(len(GRIDS) * math.erfc(self.z / math.sqrt(2)) / 2, 1.0)


def rank_pairs(
    engine: Engine,
    family: Family,
    parameters: Floats,
    *,
    among: Collection[str] | None = None,
    weights_are_counts: bool = True,
) -> list[RankedPair]:
    """Every pair of main effects that the model has no term for, with the strongest evidence first.

    `among` names the variables that may be paired. Of more than `MOST_VARIABLES`, only those with the largest
    effects are. Weights that aren't counts are scaled to Kish's effective number of rows.
    """
    encoding = engine.design.encoding
    terms = [term for term in main_effects(encoding) if among is None or variable_of(term).name in among]
    if len(terms) > MOST_VARIABLES:
        terms = _strongest(engine, family, parameters, terms)
    variables = [variable_of(term) for term in terms]
    pairs = open_pairs(encoding, variables)
    if not len(pairs):
        return []
    bins = learn_bins(engine, variables)
    is_large = engine.rows * len(pairs) * len(family.slope_layout) > _MOST_UNCOMPILED
    tables, weight, squares = engine.reduce(partial(_block_tables, family, parameters, bins, pairs, is_large))
    return ranked(tables if weights_are_counts else tables * (weight / squares), bins, pairs)


def main_effects(encoding: Encoding) -> list[Term]:
    """The terms of one number or factor that varies: the first for each set of source columns."""
    found: dict[frozenset[str], Term] = {}
    for term in encoding.terms:
        if len(term.variables) == 1 and term.group is None and encoding.spans[term.columns].any():
            found.setdefault(frozenset(term.variables[0].source_columns), term)
    return list(found.values())


def variable_of(term: Term) -> Number | Factor:
    """The variable of a main effect."""
    return term.binned or (term.numbers[0] if term.numbers else term.factors[0])


def open_pairs(encoding: Encoding, variables: Sequence[Number | Factor]) -> Integers:
    """(pairs, 2): the places of those variables whose columns aren't yet together in any term."""
    joined = [{name for each in term.variables for name in each.source_columns} for term in encoding.terms]
    joined = [columns for columns in joined if len(columns) > 1]
    sources = [set(variable.source_columns) for variable in variables]
    pairs = [
        (first, second)
        for first, second in combinations(range(len(variables)), 2)
        if not any(sources[first] | sources[second] <= columns for columns in joined)
    ]
    return np.array(pairs, np.intp).reshape(-1, 2)


def _strongest(engine: Engine, family: Family, parameters: Floats, terms: list[Term]) -> list[Term]:
    """Those whose effects vary most over the rows."""
    job = partial(_block_moments, engine.design.encoding, parameters[family.slope_layout], terms)
    spreads = effect_spreads(*engine.reduce(job))
    return [terms[place] for place in np.sort(np.argsort(-spreads, kind="stable")[:MOST_VARIABLES])]


def _block_moments(encoding: Encoding, slopes: Floats, terms: list[Term], block: Block) -> Moments:
    return effect_moments(encoding, slopes, terms, block.values(), block.counts())


def effect_moments(
    encoding: Encoding, slopes: Floats, terms: list[Term], values: Values, weights: Floats
) -> Moments:
    """The weight, and the weighted sums of each main effect and of its square, as (terms, equations)."""
    sums = np.empty((len(terms), len(slopes)))
    squares = np.empty_like(sums)
    for place, term in enumerate(terms):
        effects = np.zeros((len(slopes), values.count))
        name = term.variables[0].name
        for slot in encoding.slots(Values(values.count, {name: values.columns[name]}), [term]):
            columns, numbers = slot.entries()
            effects += slopes.take(np.atleast_1d(columns), axis=1) * numbers
        sums[place] = effects @ weights
        squares[place] = effects**2 @ weights
    return float(weights.sum()), sums, squares


def effect_spreads(weight: float, sums: Floats, squares: Floats) -> Floats:
    """Each effect's sum of squares about its mean."""
    return np.asarray((squares - sums**2 / weight).sum(axis=1))


def _block_tables(
    family: Family, parameters: Floats, bins: list[Bins], pairs: Integers, is_large: bool, block: Block
) -> tuple[Floats, float, float]:
    """The tables of one block, and the sums of its weights and of their squares."""
    scores, variances = uncorrelated_residuals(family, parameters, block)
    weights = block.counts()
    values = block.values()
    codes = np.array([each.codes(values.columns[each.name]) for each in bins])
    tables = tabulate(codes, pairs, scores * weights, variances * weights, is_large=is_large)
    return tables, float(weights.sum()), float(weights @ weights)


def tabulate(
    codes: Integers, pairs: Integers, scores: Floats, variances: Floats, *, is_large: bool
) -> Floats:
    """(equations, pairs, SIDE, SIDE): each cell's sum of scores, with its variance as the imaginary part.

    Held so, the two sums take one addition.
    """
    amounts = scores + 1j * variances
    tables = np.zeros((len(scores), len(pairs), SIDE * SIDE), complex)
    starts = codes.astype(np.uint16) * SIDE
    for own_tables, own_amounts in zip(tables, amounts, strict=True):
        if is_large:
            from oddsmith.solve.additive.pair_search_loops import add_to_tables

            add_to_tables(starts, codes, pairs, own_amounts, own_tables)
            continue
        for table, (first, second) in zip(own_tables, pairs, strict=True):
            np.add.at(table, np.add(starts[first], codes[second], dtype=np.intp), own_amounts)
    return tables.reshape(len(scores), len(pairs), SIDE, SIDE)


def ranked(tables: Floats, bins: Sequence[Bins], pairs: Integers) -> list[RankedPair]:
    """Test each pair's table on every grid, and sort them."""
    is_number = np.array([isinstance(each, NumberBins) for each in bins])[pairs]
    z = np.full(len(pairs), -np.inf)
    statistics = np.zeros((len(pairs), len(GRIDS)))
    means = np.zeros_like(statistics)
    effects = np.zeros((len(pairs), len(GRIDS), len(tables), SIDE, SIDE))
    for kinds in np.unique(is_number, axis=0):
        alike = np.flatnonzero((is_number == kinds).all(axis=1))
        for grid in range(len(GRIDS)) if kinds.any() else [-1]:
            lengths = np.where(kinds, BINS // GRIDS[grid], 1)
            merged = tables[:, alike]
            for axis in np.flatnonzero(kinds):
                merged = np.add.reduceat(merged, np.arange(0, SIDE, lengths[axis]), axis=2 + axis)
            cells, *moments = _interaction(merged.real, merged.imag)
            statistic, mean, variance = (each.sum(axis=0) for each in moments)
            z[alike] = np.maximum(z[alike], normal_deviate(statistic, mean, variance))
            statistics[alike, grid] = statistic
            means[alike, grid] = mean
            rows, columns = np.arange(SIDE) // lengths[:, None]
            effects[alike, grid] = cells[..., rows[:, None], columns].swapaxes(0, 1)
    best = effects[np.arange(len(pairs)), (statistics - means).argmax(axis=1)]
    sides = [(bins[first], bins[second]) for first, second in pairs]
    return [
        RankedPair(sides[place], z[place].item(), statistics[place], means[place], best[place])
        for place in np.argsort(-z, kind="stable")
    ]


def _interaction(scores: Floats, variances: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each table's effects net of its margins, their score statistic, and its null mean and variance.

    The margins' effects are fitted by weighted least squares, with the rows' effects eliminated first.
    """
    row_variances = variances.sum(axis=-1, keepdims=True) + _TINY
    shares = variances / row_variances
    identity = np.eye(scores.shape[-1])
    column_variances = variances.sum(axis=-2, keepdims=True)
    reduced = identity * (column_variances * (1 + _TINY) + _TINY) - variances.swapaxes(-1, -2) @ shares
    # A constant can pass from the columns' effects to the rows'. Holding their mean at zero settles that.
    column_shares = column_variances / row_variances.sum(axis=-2, keepdims=True)
    inverse = np.linalg.inv(reduced + column_variances.swapaxes(-1, -2) * column_shares)

    within_rows = scores - shares * scores.sum(axis=-1, keepdims=True)
    column_effects = within_rows.sum(axis=-2, keepdims=True) @ inverse
    fitted = column_effects - (shares * column_effects).sum(axis=-1, keepdims=True)
    left = within_rows - variances * fitted

    spread = shares @ inverse
    diagonal = np.einsum("...ii->...i", inverse)[..., None, :]
    leverages = shares + variances * (diagonal - 2 * spread + (spread * shares).sum(axis=-1, keepdims=True))
    free = (1 - leverages).clip(min=0)
    kept = variances / (variances + CELL_PRIOR)
    cells = (-2, -1)
    effects = left / (variances + CELL_PRIOR)
    statistic = (left * effects).sum(axis=cells)
    # The variance is a bound, which is exact where all cells are alike or all are full.
    return effects, statistic, (kept * free).sum(axis=cells), 2 * (kept**2 * free).sum(axis=cells)
