"""The Cholesky factor of the effects' Hessian: its determinant, its solutions, and part of its inverse."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.threads import scipy_linalg
from oddsmith.solve.mixed.laplace import factor_loops
from oddsmith.solve.mixed.laplace.pattern import FactorPattern


class EffectsFactor:
    """The factor of a positive definite matrix, whose `entries` it overwrites.

    Attributes:
        half_log_determinant: not finite if rounding has left the matrix without a factor.
    """

    def __init__(self, pattern: FactorPattern, entries: Floats) -> None:
        self._pattern = pattern
        self._entries = entries
        factor_loops.eliminate(pattern.starts, pattern.indices, pattern.corner, entries)
        pivots = entries[pattern.starts[:-1]]
        if pattern.corner:
            corner = pattern.corner_of(entries)
            _, failed = scipy_linalg().lapack.dpotrf(corner, lower=True, clean=False, overwrite_a=True)
            pivots = np.append(pivots, np.nan if failed else corner.diagonal())
        self.half_log_determinant = float(np.log(pivots).sum())

    def solve(self, vector: Floats) -> Floats:
        """The inverse times a vector."""
        pattern = self._pattern
        result = vector.copy()
        factor_loops.solve_forwards(pattern.starts, pattern.indices, self._entries, result)
        if pattern.corner:
            corner = pattern.corner_of(self._entries)
            last = result[-pattern.corner :]
            last[:], _ = scipy_linalg().lapack.dpotrs(corner, last, lower=True)
        factor_loops.solve_backwards(pattern.starts, pattern.indices, self._entries, result)
        return result

    def selected_inverse(self) -> Floats:
        """The inverse's entries within the pattern, which has every pair of effects that share a row."""
        pattern = self._pattern
        entries = self._entries.copy()
        if pattern.corner:
            scipy_linalg().lapack.dpotri(pattern.corner_of(entries), lower=True, overwrite_c=True)
        factor_loops.invert(pattern.starts, pattern.indices, pattern.corner, entries)
        return entries
