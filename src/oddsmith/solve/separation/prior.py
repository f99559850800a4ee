"""A weak normal prior on a model's effects, which places what the likelihood leaves unbounded.

The effects are those of an analysis of variance: a level's distance from the mean of its factor's levels, a
cell's distance from what its margins imply, and a slope over a typical step of its column. So the prior
doesn't depend on the reference level, the reference label, or the origin and units of a number.
"""

import math
from functools import reduce
from itertools import combinations

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Term
from oddsmith.formula.terms.interface import Variable
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem

# On the log-odds scale. One row's residual is under 1, so it can move an effect by less than this: an odds
# ratio of 20.
EFFECT_VARIANCE = 3.0
_MEAN_VARIANCE = 1e4
_ROUNDING = 1e-9


class _Coding(Struct, frozen=True):
    """A variable's columns as its `effects`, one to a row, and as the one row of their `average`."""

    effects: Floats
    average: Floats


class _Steps(Struct, frozen=True):
    """The `means` of a number's columns, and the `sizes` of a typical step in each."""

    means: Floats
    sizes: Floats


def weak_prior(problem: Problem, wanted: Flags) -> Floats:
    """The precision matrix of the parameters. It holds for moves of the `wanted` columns alone.

    Under every link it is about as wide in log-odds.
    """
    aliases = _aliases(problem)
    effects = _effects(problem.engine, wanted | aliases.any(axis=1))
    if aliases.size:
        # An aliased column has no coefficient, but its effect may be whatever suits the prior best.
        sizes = np.linalg.norm(np.abs(effects) @ np.abs(aliases), axis=0)
        axes, lengths, _ = np.linalg.svd(effects @ aliases / sizes.clip(min=1e-300), full_matrices=False)
        spare = axes[:, lengths > _ROUNDING]
        effects = effects - spare @ (spare.T @ effects)
    return over_parameters(problem.family, effects.T @ effects) * problem.log_odds_per_unit**2


def over_parameters(family: Family, precision: Floats) -> Floats:
    """From a precision of one equation's coefficients to that of all parameters, with all labels alike."""
    between = family.equation_precision()
    result = np.zeros((family.size, family.size))
    for first, second in zip(*np.nonzero(between), strict=True):
        places = np.ix_(family.layout[first], family.layout[second])
        result[places] += between[first, second] * precision
    return result


def _aliases(problem: Problem) -> Floats:
    """(columns, aliases): the combinations of columns that are zero in every row."""
    dependencies = problem.rank.dependencies if problem.rank else ()
    aliases = np.zeros((len(problem.kept), len(dependencies)))
    for place, (columns, weights) in enumerate(dependencies):
        aliases[columns, place] = weights
    return aliases


def _effects(engine: Engine, wanted: Flags) -> Floats:
    """(effects, columns): each effect in units of its prior standard deviation."""
    encoding = engine.design.encoding
    terms = [term for term in encoding.terms if wanted[term.columns].any()]
    moved = {variable.name for term in terms for variable in term.variables}
    steps = _steps(engine, wanted, moved)
    # Each term has a part in the effects of every subset of its variables. The empty one is the mean.
    mean = -engine.design.centres[None].copy()
    mean[0, 0] = 1
    effects: dict[frozenset[str], Floats] = {frozenset(): mean}
    for term in encoding.terms:
        if term.axes:  # It has penalties of its own.
            continue
        codings = _codings(term, steps)
        names = list(codings)
        largest = len(names) if moved.intersection(names) else 0
        subsets = [frozenset(each) for size in range(largest + 1) for each in combinations(names, size)]
        for subset in subsets:
            part = _part(codings, subset)
            whole = effects.setdefault(subset, np.zeros((len(part), encoding.width)))
            whole[:, term.columns] += part
    mean *= math.sqrt(EFFECT_VARIANCE / _MEAN_VARIANCE)
    stacked: Floats = np.concatenate(list(effects.values()))
    return stacked / math.sqrt(EFFECT_VARIANCE)


def _part(codings: dict[str, _Coding], subset: frozenset[str]) -> Floats:
    """What a term's columns add to the effects of some of its variables, averaged over the others."""
    names = list(codings)[::-1]  # The first variable varies fastest.
    factors = [codings[name].effects if name in subset else codings[name].average for name in names]
    product: Floats = reduce(np.kron, factors)
    # Terms may list the same variables in different orders, so the effects go by the names' order.
    by_variable = product.reshape(*map(len, factors), -1)
    result: Floats = by_variable.transpose(*np.argsort(names), len(names)).reshape(product.shape)
    return result


def _codings(term: Term, steps: dict[str, _Steps]) -> dict[str, _Coding]:
    factors = {factor.name: factor for factor in term.factors}
    codings = {}
    for variable, every_level in zip(term.variables, term.every_level, strict=True):
        if variable.name in factors:
            codings[variable.name] = _factor_coding(factors[variable.name].coding(every_level))
        else:
            own = steps.get(variable.name) or _rough_steps(variable)
            codings[variable.name] = _Coding(np.diag(own.sizes), own.means[None])
    return codings


def _factor_coding(levels_by_column: Floats) -> _Coding:
    count = len(levels_by_column)
    average = levels_by_column.mean(axis=0, keepdims=True)
    # With this scaling, two levels have the prior of one column of zeros and ones.
    return _Coding((levels_by_column - average) * math.sqrt(count / max(count - 1, 1)), average)


def _rough_steps(variable: Variable) -> _Steps:
    """The middle and the range of each column."""
    low, high = variable.column_ranges().T
    return _Steps((low + high) / 2, high - low)


def _steps(engine: Engine, wanted: Flags, moved: set[str]) -> dict[str, _Steps]:
    """Those of the `moved` numbers that have a term of their own. A group's are rough unless wanted."""
    terms = [
        term
        for term in engine.design.encoding.terms
        if len(term.variables) == 1 and not term.has_factor and term.name in moved
    ]
    is_measured = np.zeros(len(wanted), dtype=bool)
    means = np.zeros(len(wanted))
    sizes = np.zeros(len(wanted))
    for term in terms:
        rough = _rough_steps(term.variables[0])
        means[term.columns] = rough.means
        sizes[term.columns] = rough.sizes
        is_measured[term.columns] = True if term.group is None else wanted[term.columns]
    if is_measured.any():
        measured = _measure(engine, np.flatnonzero(is_measured))
        means[is_measured] = measured.means
        sizes[is_measured] = measured.sizes
    return {term.name: _Steps(means[term.columns], sizes[term.columns]) for term in terms}


def _measure(engine: Engine, columns: Integers) -> _Steps:
    """Means, and steps of twice the variance over the mean deviation.

    That is 1 for zeros and ones, however rare either is, and 2.5 standard deviations for a normal column.
    """
    means = engine.reduce(lambda block: block.matrix.columns(columns) @ block.counts()) / engine.totals.sum()

    def spreads(block: Block) -> tuple[Floats, Floats]:
        distances = np.abs(block.matrix.columns(columns) - means[:, None])
        return distances @ block.counts(), distances**2 @ block.counts()

    deviations, squares = engine.reduce(spreads)
    return _Steps(means + engine.design.centres[columns], 2 * squares / deviations.clip(min=1e-300))
