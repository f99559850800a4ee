"""What the covariance gains because the penalties' strengths are themselves estimates.

(H + S)⁻¹ takes the strengths as known, so the band of a curve that shrinks to a line or to nothing collapses,
though the rows could not have told a gentle bend from chance. The usual correction (Wood, Pya and Säfken,
2016) is by derivatives at the estimated strengths, and those vanish just there. So each term's strengths are
summed over on a grid, with the restricted likelihood times a half-Cauchy prior on the term's spread (Gelman,
2006) for weights. That gives the mean squared error of the term's estimate. Other terms keep their strengths.
"""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.matrix.products import triangle_times
from oddsmith.solve.additive.evidence import Evidence
from oddsmith.solve.additive.search import Smoothed, penalised_minimum
from oddsmith.solve.additive.strengths import HIGHEST, LOWEST

# The grid: logarithms of the first strength, and of the second's ratio to it.
_LOG_STRENGTHS = np.arange(LOWEST, HIGHEST, 0.5)
_LOG_RATIOS = np.arange(-6.0, 7.0, 3.0)
# With so many degrees of freedom, a term's strengths are as good as known.
_WELL_KNOWN = 20.0
# A direction whose variance grows by less than this share is left as it is.
_LEAST_GROWTH = 0.01


def doubt_root(found: Smoothed, whitener: Floats, design_effects: list[float]) -> Floats:
    """D, such that the parameters' covariance is (H + S)⁻¹ + DD'. The `whitener` is in the coordinates."""
    coordinates = found.smoother.coordinates
    minimum = penalised_minimum(found.quadratic, found.posterior)

    def whitened_root(place: int) -> Floats:
        own = coordinates.terms[place]
        penalty = found.posterior.penalty[own.places]
        columns = whitener[:, own.places]
        if len(penalty) - penalty @ np.einsum("ij,ij->j", columns, columns) > _WELL_KNOWN:
            return np.zeros((len(whitener), 0))
        # The term's coordinates are `unwhitener` times variables that have unit variance.
        unwhitener = np.linalg.cholesky(columns.T @ columns)
        own_whitener = np.linalg.inv(unwhitener)
        estimate = minimum[own.places] / np.sqrt(design_effects[place])
        evidence = Evidence.of(own_whitener.T @ own_whitener, penalty, estimate)
        errors = _mean_squared_error(evidence, estimate, own.diagonals)
        ratios, directions = np.linalg.eigh(own_whitener @ errors @ own_whitener.T)
        grows = ratios > 1 + _LEAST_GROWTH
        growth = directions[:, grows] * np.sqrt(design_effects[place] * (ratios[grows] - 1))
        return np.asarray(columns @ (own_whitener.T @ growth))

    roots = np.hstack([whitened_root(place) for place in range(len(coordinates.terms))])
    return coordinates.to_parameters(triangle_times(whitener.T, roots, is_lower=False))


def _mean_squared_error(evidence: Evidence, estimate: Floats, diagonals: Floats) -> Floats:
    """Of an estimate, over the grid. At each ratio, one decomposition serves for all the strengths."""
    shapes, priors = _grid(diagonals)
    scales = 1 / np.sqrt(shapes)[:, :, None]
    sizes, bases = np.linalg.eigh(scales * evidence.information * scales.mT)
    bases *= scales
    scores = (evidence.score @ bases)[:, None]
    # These are (ratios, strengths, directions).
    strengths = np.exp(_LOG_STRENGTHS)[:, None]
    variances = 1 / (sizes.clip(min=0)[:, None] + strengths)
    log_likelihoods = (scores**2 * variances + np.log(strengths * variances)).sum(axis=2) / 2
    weights = (priors * np.exp(log_likelihoods - log_likelihoods.max()))[:, :, None]
    weights /= weights.sum()

    misses = (scores * variances) @ bases.mT - estimate
    spreads = bases * (weights * variances).sum(axis=1, keepdims=True)
    return np.asarray((spreads @ bases.mT + (weights * misses).mT @ misses).sum(axis=0))


def _grid(diagonals: Floats) -> tuple[Floats, Floats]:
    """The penalty at each ratio, with a first strength of 1, and the prior for each ratio and strength."""
    first = 1 / np.cosh(_LOG_STRENGTHS / 2)
    if len(diagonals) == 1:
        return diagonals, first[None]
    shapes = diagonals[0] + np.exp(_LOG_RATIOS)[:, None] * diagonals[1]
    edges = np.array([-np.inf, *(_LOG_RATIOS[:-1] + _LOG_RATIOS[1:]) / 2, np.inf])
    below = np.arctan(np.exp((edges[:, None] + _LOG_STRENGTHS) / 2))
    return shapes, first * np.diff(below, axis=0)
