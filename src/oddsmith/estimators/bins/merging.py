"""Merges a row of small cells into the few bins that tell the labels apart best.

The bins maximise the binomial likelihood, less a price for each, among those that are large enough and whose
event rates have the right shape. Dynamic programming finds them exactly: the best bins that end with the run
of cells (j, l) are the best that end with some run (i, j) which may come before it, and then that run.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.bins.binning import Monotone, weights_of_evidence

# All three are in units of log-likelihood. A cut must gain more than Akaike's price of a parameter.
_PRICE_OF_BIN = 1.0
# The best of many cuts of pure noise gains this much about one time in ten.
_LEAST_GAIN = 4.0
# What a peak or a valley must gain over the best monotone bins.
_PRICE_OF_TURN = 4.0
# In a large table anything is significant, so a cut or a turn must also add this share to the column's gain.
_SHARE_FOR_BIN = 0.002
_SHARE_FOR_TURN = 0.05

# The shapes of the event rates. The first two come before the turn of the last two.
_UP, _DOWN, _PEAK, _VALLEY = range(4)
_RULED_OUT = {
    "": [],
    "either": [_PEAK, _VALLEY],
    "up": [_DOWN, _PEAK, _VALLEY],
    "down": [_UP, _PEAK, _VALLEY],
}


def best_cuts(
    cells: Floats, most: int, least: float, monotone: Monotone = "", has_evidence: bool = False
) -> Integers:
    """The places of the cells that start each bin after the first.

    Args:
        cells: (2, cells): the weight of each cell's other rows, and of its events.
        most: The most bins.
        least: The least weight of a bin.
        monotone: The way that the event rate must go. Otherwise it may turn once, if the data insist.
        has_evidence: Whether the column is already known to be more than noise.
    """
    count = cells.shape[1]
    if count < 2 or not cells.sum(axis=1).all():
        return np.zeros(0, dtype=np.intp)
    sums = np.pad(np.cumsum(cells, axis=1), ((0, 0), (1, 0)))
    # runs[:, i, j] has the cells from i up to j.
    runs = (sums[:, None, :] - sums[:, :, None]).clip(min=0)
    sizes = runs.sum(axis=0)
    is_allowed = (sizes > 0) & (sizes >= least * (1 - 1e-12))
    likelihoods = np.where(is_allowed, log_likelihood(runs), -np.inf)
    with np.errstate(invalid="ignore"):
        rates = runs[1] / sizes
    risks = -weights_of_evidence(runs[1], runs[0])

    best = _best_likelihoods(likelihoods, rates, risks, most)
    gains = best[..., count].max(axis=2) - log_likelihood(sums[:, -1])
    gains[_RULED_OUT[monotone]] = -np.inf
    largest = max(gains.max(), 0.0)
    merits = gains - max(_PRICE_OF_BIN, _SHARE_FOR_BIN * largest) * np.arange(most)
    merits[_PEAK:] -= max(_PRICE_OF_TURN, _SHARE_FOR_TURN * largest)
    shape, cut_count = map(int, np.unravel_index(merits.argmax(), merits.shape))
    # A column with few cells gives noise few chances.
    needed = 0.0 if has_evidence else min(_LEAST_GAIN, _PRICE_OF_BIN + np.log(count - 1)) - _PRICE_OF_BIN
    if not merits[shape, cut_count] > needed:
        return np.zeros(0, dtype=np.intp)
    return _traced(best, rates, risks, shape, cut_count)


def log_likelihood(counts: Floats) -> Floats:
    """Of rows at their own event rate. The first axis has the weights of the two labels."""
    with np.errstate(invalid="ignore", divide="ignore"):
        terms = counts * np.log(counts / counts.sum(axis=0))
    return np.asarray(np.where(counts > 0, terms, 0.0).sum(axis=0))


def _barriers(rates: Floats, risks: Floats, cut: int) -> Floats:
    """(2, i, l): 0 where the run (cut, l) is riskier than (i, cut), then where it is safer, and else -inf.

    Both figures must agree, since the half row that a bin of one label gets can put them out of step.
    """
    by_rate = rates[cut, cut + 1 :] - rates[:cut, cut, None]
    by_risk = risks[cut, cut + 1 :] - risks[:cut, cut, None]
    return np.where([np.minimum(by_rate, by_risk) > 0, np.maximum(by_rate, by_risk) < 0], 0.0, -np.inf)


def _best_likelihoods(likelihoods: Floats, rates: Floats, risks: Floats, most: int) -> Floats:
    """(shapes, cuts, j, l): the best likelihood of the cells up to l, in bins of which the last is (j, l)."""
    ends = len(likelihoods)
    best = np.full((4, most, ends, ends), -np.inf)
    best[:_PEAK, 0, 0] = likelihoods[0]
    for cut in range(1, ends - 1):
        before = best[:, :-1, :cut, cut].copy()
        # A turn needs a step before it.
        before[_PEAK:, 1:] = np.maximum(before[_PEAK:, 1:], before[:_PEAK, 1:])
        barriers = _barriers(rates, risks, cut)[[0, 1, 1, 0], None]
        best[:, 1:, cut, cut + 1 :] = (before[..., None] + barriers).max(axis=2) + likelihoods[cut, cut + 1 :]
    return best


def _traced(best: Floats, rates: Floats, risks: Floats, shape: int, cut_count: int) -> Integers:
    """Follow the best bins back from the last cell."""
    end = best.shape[-1] - 1
    cut = int(best[shape, cut_count, :, end].argmax())
    cuts = []
    for earlier in reversed(range(cut_count)):
        cuts.append(cut)
        barrier = _barriers(rates, risks, cut)[int(shape in (_DOWN, _PEAK)), :, end - cut - 1]
        shapes = [shape, shape - _PEAK] if shape >= _PEAK and earlier else [shape]
        before = best[shapes, earlier, :cut, cut] + barrier
        place, start = map(int, np.unravel_index(before.argmax(), before.shape))
        shape = shapes[place]
        end = cut
        cut = start
    return np.array(cuts[::-1], dtype=np.intp)
