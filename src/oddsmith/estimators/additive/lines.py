"""What to do when no curve bends by more than chance.

Each of many curves has some chance of following the noise, and each weak slope of being shrunk away. Where
the truth is straight, that predicts worse than a plain fit. So the terms are also judged together. If the
table shows no bend, all curves become lines. They then share one strength, as in ridge regression, except for
those that the rows show to be larger or far smaller.
"""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.solve.additive.posterior import Posterior
from oddsmith.solve.additive.search import Smoothed, Smoother, penalised_minimum
from oddsmith.solve.additive.strengths import HIGHEST, LOWEST

# Logarithms of Bayes factors: for the most bent of n curves, beyond log n; and against one term's being as
# large as the others.
_BENT = 2.7
_ABSENT = -3.0
# Where the truth is straight, that of one curve's bends has about this mean and standard deviation.
_CHANCE_MEAN = 0.45
_CHANCE_DEVIATION = 0.6
# The shared strength is this many times weaker than that of the average term, so that it spares weak slopes.
_LENIENCE = 4.0
# With fewer rows outside the commonest label for each term, none can be spared.
_ROWS_EACH = 3


def with_lines_if_straight(draft: Smoothed) -> Smoother:
    """The draft's smoother, with bounds on its strengths if the table shows no bend."""
    smoother = draft.smoother
    coordinates = smoother.coordinates
    # A curve's second penalty is on its bends.
    is_bend = np.diff(coordinates.owners, prepend=-1) == 0
    has_pairs = any(len(own.term.axes) > 1 for own in coordinates.terms)
    if has_pairs or (is_bend.any() and _shows_bends(draft, is_bend)):
        return smoother
    return replace(smoother, bounds=(np.where(is_bend, HIGHEST, LOWEST), _highest_strengths(draft, is_bend)))


def _highest_strengths(draft: Smoothed, is_bend: Flags) -> Floats:
    """The shared strength, for each term that may well be as large as the others."""
    smoother = draft.smoother
    highest = np.full(len(is_bend), HIGHEST)
    totals = smoother.problem.engine.totals
    if _ROWS_EACH * len(smoother.coordinates.terms) > totals.sum() - totals.max():
        return highest

    shared = max(-math.log(_LENIENCE * np.exp(-draft.log_strengths[~is_bend]).mean()), LOWEST)
    strengths = np.exp(np.where(is_bend, HIGHEST, np.minimum(draft.log_strengths, shared)))
    penalty = strengths @ smoother.coordinates.diagonals
    posterior = Posterior.of(draft.quadratic.hessian, penalty, smoother.problem.free)
    fitted = (smoother, posterior, penalised_minimum(draft.quadratic, posterior))
    for place in np.flatnonzero(~is_bend):
        if _evidence(*fitted, np.arange(len(is_bend)) == place) > _ABSENT:
            highest[place] = shared
    return highest


def _shows_bends(draft: Smoothed, is_bend: Flags) -> bool:
    """In one curve, or in all together: near copies of a column share its bends between them."""
    fitted = (draft.smoother, draft.posterior, penalised_minimum(draft.quadratic, draft.posterior))
    count = int(np.count_nonzero(is_bend))
    each = (_evidence(*fitted, np.arange(len(is_bend)) == place) for place in np.flatnonzero(is_bend))
    if any(evidence > _BENT + math.log(count) for evidence in each):
        return True
    return _evidence(*fitted, is_bend) > _BENT + _CHANCE_MEAN * count + 3 * _CHANCE_DEVIATION * math.sqrt(
        count
    )


def _evidence(smoother: Smoother, posterior: Posterior, minimum: Floats, penalties: Flags) -> float:
    """The logarithm of the Bayes factor for all that these penalties act on, by Savage and Dickey's ratio."""
    diagonals = smoother.coordinates.diagonals[penalties]
    inflations = (smoother.inflations[penalties, None] * (diagonals > 0)).max(axis=0)
    own = inflations > 0
    statistic = posterior.wald_statistic(minimum / np.sqrt(inflations.clip(min=1)), own)
    return (statistic - posterior.log_narrowing(own)) / 2
