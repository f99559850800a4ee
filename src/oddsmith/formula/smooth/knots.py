"""Where a curve's knots go. They are training values, and don't depend on how the rows are partitioned."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, quantile_places
from oddsmith.formula.terms.interface import Distribution

PIECES = 24
# The shares of the rows beyond further knots, at each end. Quantiles alone would leave the tails straight.
_TAILS = np.array([0.02, 0.008, 0.002])
_FEWEST_TAIL_VALUES = 4
_MOST_SPIKES = 4
_SPIKE_SHARE = 0.1
MOST_USUAL_KNOTS = PIECES + 1 + 2 * len(_TAILS) + 3 * _MOST_SPIKES
# Sums of weights depend on their order. This keeps that from deciding a tie.
_SLACK = 1e-9


def place_knots(distribution: Distribution, pieces: int = PIECES) -> Floats:
    """Every value if there are few. Otherwise the ends, quantiles, tail knots, and both sides of a spike."""
    values = distribution.values
    if len(values) <= pieces + 1 + 2 * len(_TAILS):
        return values
    last = len(values) - 1
    weights = _capped(distribution.weights, pieces)
    middle = quantile_places(weights, np.arange(1, pieces) / pieces - _SLACK)
    tails = quantile_places(weights, np.concatenate([_TAILS, 1 - _TAILS]) - _SLACK)
    tails = tails[(tails >= _FEWEST_TAIL_VALUES) & (tails <= last - _FEWEST_TAIL_VALUES)]
    places = np.concatenate([[0, last], middle, tails, _around_spikes(distribution.weights)])
    return np.asarray(values[np.unique(places.clip(0, last))])


def _capped(weights: Floats, pieces: int) -> Floats:
    """Weights of which none is more than one piece's share, so that ties don't use up the knots."""
    if weights.max() * pieces <= weights.sum():
        return weights
    ordered = np.sort(weights)
    # If the heaviest values fill a piece each, the rest share the other pieces.
    heaviest = ordered[::-1][:pieces]
    caps = np.cumsum(ordered)[::-1][:pieces] / np.arange(pieces, 0, -1)
    return np.asarray(np.minimum(weights, caps[np.argmax(heaviest <= caps)]))


def _around_spikes(weights: Floats) -> Integers:
    """A value that many rows share, such as zero, often differs from its neighbours by a jump."""
    spikes = np.flatnonzero(weights >= (_SPIKE_SHARE - _SLACK) * weights.sum())[:_MOST_SPIKES]
    return np.concatenate([spikes - 1, spikes, spikes + 1])


def thinned(knots: tuple[float, ...], most: int) -> tuple[float, ...]:
    """At most so many of the knots, evenly by their order, with both ends."""
    places = np.unique(np.linspace(0, len(knots) - 1, most).round().astype(int))
    return tuple(knots[place] for place in places)
