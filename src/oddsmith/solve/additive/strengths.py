"""A step towards the penalties' strengths that have the highest restricted likelihood (REML).

A penalty b'Sb is a normal prior, and the restricted likelihood integrates the parameters out. Where the loss
is quadratic, its negative logarithm has this slope in the logarithm of each strength:

    (b'Sb - the degrees of freedom that S leaves to the rows) / 2.

Fellner and Schall's rule multiplies each strength by the ratio of those two. It crawls where two penalties
share a term, so Newton's method is used on all the strengths together (Wood, Goude and Shaw, 2015).
"""

import numpy as np
from msgspec import Struct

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


class StrengthStep(Struct, frozen=True):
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


class Slopes(Struct, frozen=True):
    """The two parts of each slope, b'Sb and the degrees of freedom, and the matrix of second derivatives."""

    squares: Floats
    freedoms: Floats
    curvature: Floats

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        minimum: Floats,
        diagonals: Floats,
        log_strengths: Floats,
        inflations: Floats,
    ) -> "Slopes":
        """At these strengths, where the penalised loss has this `minimum`.

        `inflations` say how many times noisier each penalty's term is than the likelihood makes out.
        """
        penalties = np.exp(log_strengths)[:, None] * diagonals
        shares = np.divide(penalties, posterior.penalty, out=np.zeros_like(penalties), where=penalties > 0)
        freedoms = (shares.sum(axis=1) - penalties @ posterior.variances).clip(min=0)
        deflated = minimum / np.sqrt(inflations)[:, None]
        pulls = penalties * deflated
        squares = np.vecdot(pulls, deflated)
        curvature = np.diag(squares - freedoms) / 2 - pulls @ posterior.roughly_times(pulls).T
        curvature += (shares @ shares.T - posterior.traces(penalties)) / 2
        return cls(squares, freedoms, curvature)


def strength_step(
    parts: Slopes, log_strengths: Floats, bounds: tuple[Floats | float, Floats | float], last: StrengthStep
) -> StrengthStep:
    """Newton's step. A strength stays if it would pass a bound, or shrink what has already gone."""
    lowest, highest = bounds
    slopes = (parts.squares - parts.freedoms) / 2
    may_rise = (log_strengths < highest) & (parts.freedoms > _NO_FREEDOM)
    may_fall = (log_strengths > lowest) & (parts.squares > _NO_FREEDOM**3)
    moving = np.where(slopes < 0, may_rise, may_fall)

    scales = np.sqrt(parts.squares + parts.freedoms)[moving] / 2
    eigenvalues, vectors = np.linalg.eigh(parts.curvature[np.ix_(moving, moving)] / np.outer(scales, scales))
    eigenvalues = np.maximum(np.abs(eigenvalues), _LEAST_CURVATURE)
    change = np.zeros(len(slopes))
    change[moving] = -vectors @ (slopes[moving] / scales @ vectors / eigenvalues) / scales

    turns_back = change * last.change < 0
    limits = np.where(turns_back, last.limits / 2, np.minimum(1.2 * last.limits, _LONGEST_STEP))
    change = (log_strengths + change.clip(-limits, limits)).clip(lowest, highest) - log_strengths
    return StrengthStep(change, limits, float(np.abs(slopes * change).max()) / 2)
