"""Finds the curves that have too few knots, and gives them more.

Thirty knots can't follow a number that is really a code, such as a district's, or one that acts through many
narrow thresholds. Such a curve leaves residuals that agree within narrow bins, which a score test shows.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from operator import add

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine, LoadedRows
from oddsmith.family.family import Family
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.terms.interface import Distribution
from oddsmith.formula.terms.number import Number
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.solve.additive.grid import spaced_rows
from oddsmith.solve.additive.residuals import CELL_PRIOR, normal_deviate, uncorrelated_residuals

_FEWEST_ROWS = 1000
_TESTED_ROWS = 20_000
_GRIDS = (64, 192)
_LEAST_Z = 3.5
# Of the deviance. Less would hardly show in the AUC.
_LEAST_SHARE = 0.004
_MOST_REFINED = 3


def refined_curves(
    engine: Engine, family: Family, parameters: Floats, design_effects: Mapping[tuple[str, ...], float]
) -> list[Number]:
    """The variables whose residuals call for more knots, with their finer curves. The clearest is first."""
    numbers = [each for each in engine.design.encoding.numbers if _can_refine(each)]
    if not numbers or engine.totals.sum() < _FEWEST_ROWS:
        return []
    job = partial(_sampled, engine.design, family, parameters, numbers, math.ceil(engine.rows / _TESTED_ROWS))
    parts = zip(*engine.reduce_loaded(job, add), strict=True)
    fitted, losses, scores, variances, *columns = (np.concatenate(each, axis=-1) for each in parts)
    variances *= _dispersion(fitted, scores, variances)
    gains = np.array(
        [
            _clear_gain(number, values, scores, variances * design_effects.get((number.name,), 1.0))
            for number, values in zip(numbers, columns, strict=True)
        ]
    )
    best = np.argsort(-gains, kind="stable")[:_MOST_REFINED]
    return [_refined(engine, numbers[each]) for each in best if gains[each] > _LEAST_SHARE * 2 * losses.sum()]


def _can_refine(number: Number) -> bool:
    """A monotone curve's residuals show whatever it may not follow."""
    curve = number.curve
    return isinstance(curve, Smooth) and curve.period is None and not curve.monotone and not curve.is_fine


def _sampled(
    design: DesignMatrix,
    family: Family,
    parameters: Floats,
    numbers: Sequence[Number],
    step: int,
    loaded: LoadedRows,
) -> list[list[Floats]]:
    """Of the spaced rows: the fit, the weighted losses, scores and variances, and each number's values."""
    rows, weights = spaced_rows(loaded, step)
    if not len(rows):
        return []
    values = loaded.values.take(rows)
    block = Block(design.loader(values, slice(None))(), loaded.labels[rows], weights, values.offset)
    fitted = family.linear_predictors(block, parameters)
    losses = -family.own_log_probabilities(fitted, block.labels)
    scores, variances = uncorrelated_residuals(family, parameters, block)
    columns = [np.asarray(values.columns[number.name], float) for number in numbers]
    return [[np.atleast_2d(fitted)[0], losses * weights, scores * weights, variances * weights, *columns]]


def _dispersion(fitted: Floats, scores: Floats, variances: Floats) -> float:
    """Copies of a row, as in a bootstrap sample, would make every curve look rough. They share a fit."""
    _, groups = np.unique(fitted.round(10), return_inverse=True)
    squares = sum(float((np.bincount(groups, each) ** 2).sum()) for each in scores)
    return max(squares / (float(variances.sum()) + CELL_PRIOR), 1.0)


def _clear_gain(number: Number, values: Floats, scores: Floats, variances: Floats) -> float:
    """The deviance that narrow bins would explain beyond chance, or 0 if that is in doubt."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    firsts = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    if len(firsts) <= len(number.column_names()):
        return 0.0
    scores = scores.take(order, axis=1)
    variances = variances.take(order, axis=1)
    best = 0.0
    for bins in _GRIDS:
        # A bin starts with the first row of a value, so that ties stay together.
        starts = firsts[np.diff(firsts * bins // len(order), prepend=-1) > 0]
        sums, information = (np.add.reduceat(each, starts, axis=1) for each in (scores, variances))
        statistic = (sums**2 / (information + CELL_PRIOR)).sum()
        kept = information / (information + CELL_PRIOR)
        if normal_deviate(statistic, kept.sum(), 2 * (kept**2).sum()) > _LEAST_Z:
            best = max(best, float(statistic - kept.sum()))
    return best


def _refined(engine: Engine, number: Number) -> Number:
    assert isinstance(number.curve, Smooth)
    distribution = engine.reduce_loaded(partial(_distribution, number.name), Distribution.merged)
    return replace(number, curve=number.curve.refined(distribution))


def _distribution(name: str, loaded: LoadedRows) -> Distribution:
    rows, weights = spaced_rows(loaded, 1)
    values = np.asarray(loaded.values.columns[name][rows], float)
    is_known = ~np.isnan(values)
    return Distribution.of(values[is_known], weights[is_known]).rounded()
