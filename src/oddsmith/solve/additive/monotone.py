"""Holds curves monotone: the minimum of a quadratic, among the points c at which C c isn't negative."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.solve.additive.coordinates import Coordinates
from oddsmith.solve.additive.posterior import Posterior

# A level piece rises by this much, so that rounding can't make it fall.
_LEAST_RISE = 1e-9


class Constraints(Struct, frozen=True):
    """C, with a row for each piece of each monotone curve: over the parameters, and over the coordinates."""

    rises: Floats
    rows: Floats

    @classmethod
    def of(cls, coordinates: Coordinates) -> "Constraints | None":
        """None if no curve is monotone."""
        found = []
        for own in coordinates.terms:
            if (rises := own.term.monotone) is not None:
                found.append(np.zeros((len(rises), coordinates.size)))
                found[-1][:, own.places] = rises
        if not found:
            return None
        rises = np.vstack(found)
        return cls(rises, coordinates.of_gradient(rises.T).T)

    def nearest(self, posterior: Posterior, minimum: Floats) -> tuple[Floats, Floats]:
        """The constrained minimum, from the free one, and the `rises` that are held level there.

        The multipliers solve the dual problem, which is least squares without negative coefficients.
        """
        shortfalls = _LEAST_RISE - self.rows @ minimum
        if (shortfalls <= 0).all():
            return minimum, self.rises[:0]
        from scipy.optimize import nnls

        moves = np.array([posterior.solve(row) for row in self.rows])
        effects = self.rows @ moves.T
        variances, axes = np.linalg.eigh(effects + effects.T)
        roots = np.sqrt(variances.clip(min=1e-13 * variances[-1]) / 2)
        multipliers, _ = nnls((axes * roots).T, shortfalls @ axes / roots, maxiter=50 * len(roots))
        point = minimum + multipliers @ moves
        # The moves are solved only to some digits. The shortest correction leaves no piece short.
        shortfalls = (_LEAST_RISE - self.rows @ point).clip(min=0)
        return point + np.linalg.lstsq(self.rows, shortfalls)[0], self.rises[multipliers > 0]
