"""Looks in a plain fit's residuals for the curves and pairs that it has missed.

These are Rao's score tests on binned variables, so nothing is refitted, and a few thousand rows are enough.
A finding must be both beyond doubt and large enough to matter.
"""

import math
from collections import Counter
from functools import partial
from itertools import combinations
from operator import add
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers, joined_blocks
from oddsmith.engine.engine import Engine, LoadedRows
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.smooth.suggestion import with_curves
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.solve.additive import pair_search
from oddsmith.solve.additive.grid import BINS, SIDE, Bins, NumberBins, bins_of, spaced_rows
from oddsmith.solve.additive.residuals import CELL_PRIOR, normal_deviate, uncorrelated_residuals

# The chance that a right model is said to miss a curve, and again that it is said to miss a pair.
_FALSE_ALARM_RATE = 0.0001
# Less of the deviance than this hardly shows in the AUC.
_LEAST_SHARE = 0.005
# A missed curve leaves faint traces in the columns that go with it, and in pairs.
_LEAST_BESIDE_A_CURVE = 0.2
_USUAL_ROWS = 10_000
_MOST_ROWS = 60_000
_MOST_CELLS = 2e6
_ENOUGH_OF_A_LABEL = 500
_MOST_PAIRED = 12
_GRIDS = (4, 8, BINS)


class Missed(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a plain fit has missed. These are fields of the model file.

    Attributes:
        formula: One that would catch it.
        curves: The variables that want curves, with the clearest first.
        pair: The two that most clearly interact.
    """

    formula: str
    curves: tuple[str, ...] = ()
    pair: tuple[str, str] | None = None


def find_missed(engine: Engine, family: Family, parameters: Floats, formula: str) -> Missed | None:
    """What a fit of this formula to independent rows has clearly missed, or None. It takes one light pass."""
    terms = _lone_terms(engine.design.encoding)
    if len(terms) < 2 and not any(term.numbers for term in terms):
        return None
    job = partial(_sampled, engine.design, family, parameters, terms, _sampling_step(engine))
    blocks = engine.reduce_loaded(job, add)
    weights, losses, scores, variances, spreads, *columns = joined_blocks(blocks, axis=-1)
    variables = map(pair_search.variable_of, terms)
    bins = [bins_of(variable, column, weights) for variable, column in zip(variables, columns, strict=True)]
    codes = np.array([each.codes(column) for each, column in zip(bins, columns, strict=True)])

    least_gain = _LEAST_SHARE * 2 * losses.sum()
    gains = _sweep_out_curves(bins, codes, scores, variances, least_gain)
    least_gain = max(least_gain, _LEAST_BESIDE_A_CURVE * max(gains.values(), default=0.0))

    spreads = spreads.sum(axis=1)
    spreads[list(gains)] = np.inf
    paired = np.sort(np.argsort(-spreads, kind="stable")[:_MOST_PAIRED])
    pair = _clear_pair([bins[place] for place in paired], codes[paired], scores, variances, least_gain)
    curves = tuple(bins[place].name for place in gains)
    if not curves and not pair:
        return None
    return Missed(with_curves(formula, {*curves, *(pair or ())}, has_pairs=bool(pair)), curves, pair)


def _lone_terms(encoding: Encoding) -> list[Term]:
    """The straight lines and factors whose column is in no other term. The rest have had some thought."""
    uses = Counter(name for term in encoding.terms for each in term.variables for name in each.source_columns)
    return [
        term
        for term in pair_search.main_effects(encoding)
        if all(uses[name] == 1 for name in term.variables[0].source_columns)
        and all(number.curve is None for number in term.numbers)
    ]


def _sampling_step(engine: Engine) -> int:
    """One row in so many is read. A rare label calls for more."""
    rarest = engine.totals[engine.totals > 0].min() / engine.totals.sum()
    wanted = min(max(_ENOUGH_OF_A_LABEL / rarest, _USUAL_ROWS), _MOST_ROWS)
    return math.ceil(engine.rows / min(wanted, _MOST_CELLS / len(engine.design.dense_columns)))


def _sampled(
    design: DesignMatrix, family: Family, parameters: Floats, terms: list[Term], step: int, loaded: LoadedRows
) -> list[list[Numbers]]:
    """Of the spaced rows: the weights, and the weighted losses, scores and variances.

    Then each term's sum of squares, as (terms, 1), and each variable's values.
    """
    rows, weights = spaced_rows(loaded, step)
    if not len(rows):
        return []
    values = loaded.values.take(rows)
    block = Block(design.loader(values, slice(None))(), loaded.labels[rows], weights, values.offset)
    losses = -family.own_log_probabilities(family.linear_predictors(block, parameters), block.labels)
    scores, variances = uncorrelated_residuals(family, parameters, block)
    slopes = parameters[family.slope_layout]
    spreads = pair_search.effect_spreads(
        *pair_search.effect_moments(design.encoding, slopes, terms, values, weights)
    )
    columns = [values.columns[term.variables[0].name] for term in terms]
    return [[weights, losses * weights, scores * weights, variances * weights, spreads[:, None], *columns]]


def _sweep_out_curves(
    bins: list[Bins], codes: Integers, scores: Floats, variances: Floats, least_gain: float
) -> dict[int, float]:
    """The gain of each clear curve, by its variable's place. Each in turn is taken out of the `scores`."""
    waiting = [place for place, each in enumerate(bins) if isinstance(each, NumberBins)]
    least_z = _least_z(len(waiting) * len(_GRIDS))
    found: dict[int, float] = {}
    while waiting:
        sums, information = (_bin_sums(codes[waiting], each) for each in (scores, variances))
        z, gains = _curve_tests(sums, information)
        clear = np.flatnonzero((z > least_z) & (gains > least_gain))
        if not len(clear):
            break
        best = clear[gains[clear].argmax()]
        found[waiting[best]] = gains[best]
        least_gain = max(least_gain, _LEAST_BESIDE_A_CURVE * gains[best])
        scores -= variances * (sums[best] / (information[best] + CELL_PRIOR))[:, codes[waiting[best]]]
        waiting = [waiting[place] for place in clear if place != best]
    return found


def _bin_sums(codes: Integers, amounts: Floats) -> Floats:
    """(variables, equations, bins)."""
    return np.array([[np.bincount(own, each, SIDE) for each in amounts] for own in codes])


def _curve_tests(sums: Floats, information: Floats) -> tuple[Floats, Floats]:
    """Each variable's normal deviate and gain, on its best grid.

    No allowance is made for the slopes that were fitted, which errs on the safe side.
    """
    z = []
    gains = []
    for count in _GRIDS:
        starts = np.arange(0, SIDE, BINS // count)
        scores, variances = (np.add.reduceat(each, starts, axis=-1) for each in (sums, information))
        scores -= variances * (scores.sum(axis=-1) / (variances.sum(axis=-1) + CELL_PRIOR))[..., None]
        statistic = (scores**2 / (variances + CELL_PRIOR)).sum(axis=(1, 2))
        kept = variances / (variances + CELL_PRIOR)
        mean = kept.sum(axis=(1, 2))
        z.append(normal_deviate(statistic, mean, 2 * (kept**2).sum(axis=(1, 2))))
        gains.append(statistic - mean)
    return np.max(z, axis=0), np.max(gains, axis=0)


def _clear_pair(
    bins: list[Bins], codes: Integers, scores: Floats, variances: Floats, least_gain: float
) -> tuple[str, str] | None:
    """Only the clearest is named, since it leaves traces in the pairs that resemble it."""
    pairs = np.array(list(combinations(range(len(bins)), 2)))
    if not len(pairs):
        return None
    tables = pair_search.tabulate(codes, pairs, scores, variances, is_large=False)
    ranked = pair_search.ranked(tables, bins, pairs)
    clear = [
        each for each in ranked if each.p_value * len(pairs) < _FALSE_ALARM_RATE and each.gain > least_gain
    ]
    return (clear[0].first, clear[0].second) if clear else None


def _least_z(tests: int) -> float:
    """By Bonferroni's rule."""
    return -NormalDist().inv_cdf(_FALSE_ALARM_RATE / max(tests, 1))
