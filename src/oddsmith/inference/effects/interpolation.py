"""The probabilities after many different shifts of the linear predictor, for the cost of a few.

Switching a column from 0 to 1, or giving every row one level of a factor, shifts each row's linear predictor
by a coefficient. A probability is a smooth function of that shift. So it is worked out at some Chebyshev
points that span the shifts, and interpolated between them to within rounding.
"""

import numpy as np
from msgspec import Struct
from numpy.polynomial import chebyshev

from oddsmith.base.arrays import Floats
from oddsmith.family.family import Family

_POINT_COUNTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
# A Chebyshev series of probabilities has converged once its terms are as small as this.
_NEGLIGIBLE = 1e-14


class Interpolation(Struct, frozen=True):
    """A function's values at some shifts are `weights` times its values at the `points`.

    Attributes:
        points: (points, sets of slopes).
        weights: (shifts, points). Each row sums to 1.
    """

    points: Floats
    weights: Floats

    @classmethod
    def exact(cls, shifts: Floats) -> "Interpolation":
        """Each shift is a point of its own."""
        return cls(shifts, np.eye(len(shifts)))


def chebyshev_interpolation(family: Family, shifts: Floats) -> Interpolation | None:
    """For shifts shaped (shifts, sets of slopes). None unless it needs fewer points than there are shifts."""
    if shifts.shape[1] > 1:
        return None
    middle = (shifts.max() + shifts.min()) / 2
    radius = max((shifts.max() - shifts.min()) / 2, 1e-8)
    # The link's curve is hardest to match where it bends, so it is tried on rows that the shifts take there.
    rows = np.linspace(-radius - 3, radius + 3, 41)
    for count in _POINT_COUNTS:
        if count >= len(shifts):
            break
        points = chebyshev.chebpts1(count)
        to_series = np.linalg.inv(chebyshev.chebvander(points, count - 1))
        last_terms = to_series[-2:] @ family.curve.probability(radius * points[:, None] + rows)
        if np.abs(last_terms).max() < _NEGLIGIBLE:
            weights = chebyshev.chebvander((shifts[:, 0] - middle) / radius, count - 1) @ to_series
            return Interpolation(middle + radius * points[:, None], weights)
    return None
