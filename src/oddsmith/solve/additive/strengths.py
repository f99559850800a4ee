"""A step towards the penalties' strengths that have the highest restricted likelihood (REML).

A penalty b'Sb is a normal prior, and the restricted likelihood integrates the parameters out. Where the loss
is quadratic, its negative logarithm has this slope in the logarithm of each strength:

    (b'Sb - the degrees of freedom that S leaves to the rows) / 2.

Fellner and Schall's rule multiplies each strength by the ratio of those two. It crawls where two penalties
share a term, so Newton's method is used on all the strengths together (Wood, Goude and Shaw, 2015).
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.solve.additive.posterior import Posterior

# The limits of a strength's logarithm. At 0, a term's values are expected to vary by about 1.
LOWEST = -7.0
HIGHEST = 20.0
_LONGEST_STEP = 2.5
# A term that starts stiffer than these may be caught at nothing, though it has a better fit.
_GUESSES = np.arange(1.0, 4.6, 0.5)
# The least curvature that a step trusts, as a share of that of Fellner and Schall's rule.
_LEAST_CURVATURE = 0.25
# So few degrees of freedom are as good as none.
_NO_FREEDOM = 1e-3


@dataclass(frozen=True)
class StrengthStep:
    """The `change` in the strengths' logarithms, and the `gain` in log-likelihood that it promises.

    `limits` bound each change. One that turns back has its limit halved, so the search can't cycle.
    """

    change: Floats
    limits: Floats
    gain: float

    @classmethod
    def first(cls, count: int) -> "StrengthStep":
        """What stands before any step."""
        return cls(np.zeros(count), np.full(count, _LONGEST_STEP), 0.0)


def guess_strength(diagonal: Floats, information: Floats, scores: Floats) -> float:
    """The best logarithm on a grid, for a term that is still at zero, if its coordinates were independent."""
    own = diagonal > 0
    ratios = information[own] / np.outer(np.exp(_GUESSES), diagonal[own])
    squares = scores[own] ** 2 / information[own].clip(min=1e-300)
    likelihoods = (squares * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=1)
    return float(_GUESSES[likelihoods.argmax()])


def strength_step(
    posterior: Posterior,
    minimum: Floats,
    diagonals: Floats,
    log_strengths: Floats,
    inflations: Floats,
    last: StrengthStep,
) -> StrengthStep:
    """Newton's step from these strengths, at which the penalised loss has this `minimum`.

    `inflations` say how many times noisier each penalty's term is than the likelihood makes out.
    """
    penalties = np.exp(log_strengths)[:, None] * diagonals
    shares = np.divide(penalties, posterior.penalty, out=np.zeros_like(penalties), where=penalties > 0)
    freedoms = (shares.sum(axis=1) - penalties @ posterior.variances).clip(min=0)
    deflated = minimum / np.sqrt(inflations)[:, None]
    pulls = penalties * deflated
    squares = np.vecdot(pulls, deflated)

    slopes = (squares - freedoms) / 2
    curvature = np.diag(slopes) - pulls @ posterior.roughly_times(pulls).T
    curvature += (shares @ shares.T - posterior.traces(penalties)) / 2

    # A strength stays where it is if it would pass its limit, or shrink what has already gone.
    is_spent = (freedoms < _NO_FREEDOM) | (log_strengths >= HIGHEST)
    moving = np.where(slopes < 0, ~is_spent, (log_strengths > LOWEST) & (squares > 1e-9))
    change = np.zeros(len(slopes))
    scales = np.sqrt(squares + freedoms)[moving] / 2
    eigenvalues, vectors = np.linalg.eigh(curvature[np.ix_(moving, moving)] / np.outer(scales, scales))
    eigenvalues = np.maximum(np.abs(eigenvalues), _LEAST_CURVATURE)
    change[moving] = -vectors @ (slopes[moving] / scales @ vectors / eigenvalues) / scales

    turns_back = change * last.change < 0
    limits = np.where(turns_back, last.limits / 2, np.minimum(1.2 * last.limits, _LONGEST_STEP))
    change = (log_strengths + change.clip(-limits, limits)).clip(LOWEST, HIGHEST) - log_strengths
    return StrengthStep(change, limits, float(np.abs(slopes * change).max()) / 2)
