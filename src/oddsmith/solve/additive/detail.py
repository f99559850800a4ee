"""Finds the curves that have too few knots, and gives them more.

Thirty knots can't follow a number that acts through many narrow thresholds. Such a curve leaves residuals
that agree within narrow bins, which a score test shows.
"""

from collections.abc import Mapping

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.terms.number import Number
from oddsmith.solve.additive.residuals import CELL_PRIOR, normal_deviate
from oddsmith.solve.additive.sampled_residuals import SampledResiduals, distribution_of

_FEWEST_ROWS = 1000
_GRIDS = (64, 192)
_LEAST_Z = 3.5
# Of the deviance. Less would hardly show in the AUC.
_LEAST_SHARE = 0.004
_MOST_REFINED = 3


def refined_curves(
    engine: Engine, sample: SampledResiduals, design_effects: Mapping[tuple[str, ...], float]
) -> list[Number]:
    """The variables whose residuals call for more knots, with their finer curves. The clearest is first."""
    if engine.totals.sum() < _FEWEST_ROWS:
        return []
    numbers = [each for each in sample.numbers if isinstance(each.curve, Smooth) and not each.curve.is_fine]
    variances = sample.variances * _dispersion(sample)
    gains = np.array(
        [_clear_gain(each, sample, variances * design_effects.get((each.name,), 1.0)) for each in numbers]
    )
    best = np.argsort(-gains, kind="stable")[:_MOST_REFINED]
    return [_refined(engine, numbers[each]) for each in best if gains[each] > _LEAST_SHARE * sample.deviance]


def _dispersion(sample: SampledResiduals) -> float:
    """Copies of a row would make every curve look rough."""
    squares = sum(float((np.bincount(sample.fits, each) ** 2).sum()) for each in sample.scores)
    return max(squares / (float(sample.variances.sum()) + CELL_PRIOR), 1.0)


def _clear_gain(number: Number, sample: SampledResiduals, variances: Floats) -> float:
    """The deviance that narrow bins would explain beyond chance, or 0 if that is in doubt."""
    order, firsts, _ = sample.runs[number.name]
    if len(firsts) <= len(number.column_names()):
        return 0.0
    scores = sample.scores.take(order, axis=1)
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
    return replace(number, curve=number.curve.refined(distribution_of(engine, number.name)))
