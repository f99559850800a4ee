"""The variance of an estimate from its values under each set of replicate weights.

It is a weighted sum of the replicates' squared distances from their mean, or from the estimate itself. The
multipliers depend on how the weights were made (Wolter, 2007).
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import spelt
from oddsmith.decision.measures import divide
from oddsmith.sampling.design import StudyDesign

# Replicates that have less than this share of their squared length to themselves are dependent.
_DEPENDENT = 1e-10
# Rounded weights make the rows of one stratum disagree by less than this squared share.
_ROUNDING = 1e-3


class ReplicateSums(Struct, frozen=True):
    """Sums over rows that describe their replicate weights.

    A row's distance in a replicate is the squared relative change of its weight.

    Attributes:
        gram: (replicates, replicates), the weights' cross-products.
        distances: (3, replicates). The rows' distances, times their totals over all replicates to the powers
            0, 1 and 2.
        spreads: how far the rows' own weights are from their replicates' mean, and how far those vary.
    """

    gram: Floats
    distances: Floats
    spreads: Floats

    @classmethod
    def of(cls, weights: Floats, replicates: Floats) -> "ReplicateSums":
        """From the rows' own weights, which are above zero, and their replicates: (rows, replicates)."""
        distances = (replicates / weights[:, None] - 1) ** 2
        totals = distances.sum(axis=1)
        by_powers = np.array([totals**0, totals, totals**2]) @ distances
        means = replicates.mean(axis=1)
        spreads = np.array([np.abs(means - weights).sum(), replicates.std(axis=1).sum()])
        return cls(replicates.T @ replicates, by_powers, spreads)

    def __add__(self, other: "ReplicateSums") -> "ReplicateSums":
        return ReplicateSums(
            self.gram + other.gram, self.distances + other.distances, self.spreads + other.spreads
        )


class Replication(Struct, frozen=True):
    """How replicates give a variance.

    Attributes:
        multipliers: of each replicate's squared distance.
        about_estimate: whether distances are from the estimate, and not from the replicates' mean.
        df: the rank of the weights, less one.
        is_jackknife: whether the replicates move so little that only smooth figures have a variance.
    """

    multipliers: Floats
    about_estimate: bool
    df: int
    is_jackknife: bool

    @classmethod
    def of(cls, design: StudyDesign, sums: ReplicateSums) -> "Replication":
        """For weights that were made as the design says."""
        off_centre, varied = sums.spreads
        if varied and off_centre > varied:
            raise DataError(
                "The replicate weights don't centre on the sampling weights, as they would if they were made "
                "from them. If they are factors, multiply each by the sampling weight; otherwise check that "
                "they are the replicates of this weight."
            )
        is_jackknife = str(design.method).startswith("JK")
        return cls(_multipliers(design, sums), bool(design.mse), _rank(sums.gram) - 1, is_jackknife)

    def deviations(self, values: Floats, estimate: Floats | float) -> Floats:
        """From values with a replicate along the first axis, to terms whose squares add up to a variance."""
        centre = estimate if self.about_estimate else values[self.multipliers > 0].mean(axis=0)
        return np.asarray(((values - centre).T * np.sqrt(self.multipliers)).T)


def _multipliers(design: StudyDesign, sums: ReplicateSums) -> Floats:
    count = len(sums.gram)
    each: Floats = np.ones(count)
    if design.replicate_scales:
        each = np.array(design.replicate_scales)
    elif design.method == "JKn" and design.scale is None:
        each = _stratified_jackknife(sums)
    if design.scale is not None:
        return each * design.scale
    usual = {
        "BRR": 1 / count,
        "Fay": 1 / (count * (1 - (design.rho or 0.0)) ** 2),
        "JK1": (count - 1) / count,
        "JK2": 1.0,
        "JKn": 1.0,
        "bootstrap": 1 / (count - 1),
        "SDR": 4 / count,
    }
    return each * usual[str(design.method)]


def _stratified_jackknife(sums: ReplicateSums) -> Floats:
    """(n - 1) / n for a replicate that drops one of n clusters, whose rows' distances total n / (n - 1)."""
    moved, first, second = sums.distances
    if np.any(second * moved > (1 + _ROUNDING) * first**2):
        scales = spelt("replicate_scales=", "--replicate-scales")
        raise DataError(
            "These jackknife weights were adjusted after they were made, so they don't show how many "
            f"clusters each stratum has. Give the survey's own multiplier for each replicate as {scales}."
        )
    return np.where(first > 0, divide(moved, first), 1.0)


def _rank(gram: Floats) -> int:
    """By Gaussian elimination, which sets aside each replicate that depends on those before it."""
    remainder = gram.copy()
    rank = 0
    for place in range(len(gram)):
        pivot = remainder[place, place]
        if pivot > _DEPENDENT * gram[place, place]:
            rank += 1
            remainder[place:, place:] -= np.outer(remainder[place, place:], remainder[place, place:] / pivot)
    return rank
