"""Keeps a model's penalised columns few enough to fit: each step inverts a matrix with a row for each."""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.records import replace
from oddsmith.formula.smooth.axes import KnotAxis
from oddsmith.formula.smooth.knots import thinned
from oddsmith.formula.smooth.levels import commonest_levels
from oddsmith.formula.smooth.pairs import main_axis
from oddsmith.formula.terms.factor import LearnedFactor
from oddsmith.formula.terms.interface import LearnedVariable

COLUMN_BUDGET = 1500
_NARROWEST = 4


def within_budget(learned: Sequence[LearnedVariable]) -> list[LearnedVariable]:
    """The widest terms give way first: a factor loses its rarest levels, and a curve some of its knots."""
    widths = [axis.width for each in learned if (axis := main_axis(each.variable))]
    if sum(widths) <= COLUMN_BUDGET:
        return list(learned)
    caps = np.arange(COLUMN_BUDGET + 1)
    totals = np.minimum.outer(caps, widths).sum(axis=1)
    most = max(int(caps[totals <= COLUMN_BUDGET][-1]), _NARROWEST)
    return [_narrowed(each, most) for each in learned]


def _narrowed(learned: LearnedVariable, most: int) -> LearnedVariable:
    axis = main_axis(learned.variable)
    if axis is None or axis.width <= most:
        return learned
    if isinstance(learned, LearnedFactor):
        return commonest_levels(learned, most)
    assert isinstance(axis, KnotAxis)
    if axis.curve.whole:  # The days of the week are already few.
        return learned
    curve = replace(axis.curve, knots=thinned(axis.curve.knots, most))
    return LearnedVariable(replace(axis.variable, curve=curve))
