"""A weak normal prior on a model's effects, which places what the likelihood leaves unbounded.

The effects are those of an analysis of variance: a level's distance from the mean of its factor's levels, a
cell's distance from what its margins imply, and a slope over a typical step of its column. So the prior
doesn't depend on the reference level, the reference label, or the origin and units of a number.
"""

import math
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Term
from oddsmith.formula.terms.variables import Factor, Group, Number, Variable
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem

# One row's pull on an effect is under 1, so it can move the effect by less than this: an odds ratio of 20.
EFFECT_VARIANCE = 3.0
_MEAN_LOGIT_VARIANCE = 1e4
_ROUNDING = 1e-9


class _Coding(NamedTuple):
    """A variable's columns as its `effects`, one to a row, and as the one row of their `average`."""

    effects: Floats
    average: Floats


def weak_prior(problem: Problem, wanted: Flags) -> Floats:
    """The precision matrix of the parameters. It holds for moves of the `wanted` columns alone."""
    aliases = _aliases(problem)
    effects = _effects(problem.engine, wanted | aliases.any(axis=1))
    if aliases.size:
        # An aliased column has no coefficient, but its effect may be whatever suits the prior best.
        sizes = np.linalg.norm(np.abs(effects) @ np.abs(aliases), axis=0)
        axes, lengths, _ = np.linalg.svd(effects @ aliases / sizes.clip(min=1e-300), full_matrices=False)
        spare = axes[:, lengths > _ROUNDING]
        effects = effects - spare @ (spare.T @ effects)
    return over_parameters(problem.family, effects.T @ effects)


def over_parameters(family: Family, precision: Floats) -> Floats:
    """From a precision of one equation's coefficients to that of all parameters, with all labels alike."""
    equations, labels = len(family.layout), family.labels
    if family.shares_slopes:
        between = np.eye(equations) / equations
    else:
        between = (np.eye(equations) - 1 / labels) * labels / equations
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
    # Each term has a part in the effects of every subset of its variables. The empty one is the mean logit.
    mean_logit = -engine.design.centres[None].copy()
    mean_logit[0, 0] = 1
    effects: dict[frozenset[str], Floats] = {frozenset(): mean_logit}
    for term in encoding.terms:
        codings = _codings(term, steps)
        names = list(codings)
        sizes = range(len(names) + 1) if moved.intersection(names) else [0]
        for subset in (frozenset(each) for size in sizes for each in combinations(names, size)):
            part = _part(codings, subset)
            whole = effects.setdefault(subset, np.zeros((len(part), encoding.width)))
            whole[:, term.columns] += part
    mean_logit *= math.sqrt(EFFECT_VARIANCE / _MEAN_LOGIT_VARIANCE)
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


def _codings(term: Term, steps: dict[str, tuple[Floats, Floats]]) -> dict[str, _Coding]:
    codings = {}
    for variable, every_level in zip(term.variables, term.every_level, strict=True):
        if isinstance(variable, Factor):
            count = len(variable.levels)
            coded = np.eye(count)[:, variable.first_coded(every_level) :]
            average = coded.mean(axis=0, keepdims=True)
            # With this factor, two levels have the prior of one column of zeros and ones.
            codings[variable.name] = _Coding(
                (coded - average) * math.sqrt(count / max(count - 1, 1)), average
            )
        else:
            means, sizes = steps.get(variable.name) or _rough_steps(variable)
            codings[variable.name] = _Coding(np.diag(sizes), means[None])
    return codings


def _rough_steps(variable: Variable) -> tuple[Floats, Floats]:
    """The middle and the range of each column."""
    if isinstance(variable, Group):
        low, high = np.array([variable.low, variable.high])
    else:
        assert isinstance(variable, Number)
        low, high = np.array(variable.column_ranges()).T
    return (low + high) / 2, high - low


def _steps(engine: Engine, wanted: Flags, moved: set[str]) -> dict[str, tuple[Floats, Floats]]:
    """The mean and the typical step of each column, for the `moved` numbers that have a term of their own."""
    terms = [
        term for term in engine.design.encoding.terms if len(term.variables) == 1 and not term.has_factor
    ]
    terms = [term for term in terms if term.name in moved]
    measured = np.zeros(len(wanted), dtype=bool)
    means, sizes = np.zeros((2, len(wanted)))
    for term in terms:
        means[term.columns], sizes[term.columns] = _rough_steps(term.variables[0])
        measured[term.columns] = wanted[term.columns] if isinstance(term.variables[0], Group) else True
    if measured.any():
        means[measured], sizes[measured] = _measure(engine, np.flatnonzero(measured))
    return {term.name: (means[term.columns], sizes[term.columns]) for term in terms}


def _measure(engine: Engine, columns: Integers) -> tuple[Floats, Floats]:
    """Means, and steps of twice the variance over the mean deviation.

    That is 1 for zeros and ones, however rare either is, and 2.5 standard deviations for a normal column.
    """
    means = engine.reduce(lambda batch: batch.matrix.columns(columns) @ batch.counts()) / engine.totals.sum()

    def spreads(batch: Block) -> tuple[Floats, Floats]:
        distances = np.abs(batch.matrix.columns(columns) - means[:, None])
        return distances @ batch.counts(), distances**2 @ batch.counts()

    deviations, squares = engine.reduce(spreads)
    return means + engine.design.centres[columns], 2 * squares / deviations.clip(min=1e-300)
