"""The minimum of a quadratic loss plus a diagonal penalty, and the variances about it.

Inverting H + S takes the cube of its size, and the search for the strengths needs that often. But the penalty
holds most coordinates so firmly that the rows hardly move them, and they are then all but independent. So
only the loose ones are inverted together. That is near enough for the strengths, and as a preconditioner it
lets conjugate gradients find the exact minimum in a few products.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.threads import scipy_linalg
from oddsmith.matrix.products import square, triangle_times
from oddsmith.solve.whitening import whiten

# A coordinate is firm if its information is under this share of its penalty.
FIRM = 0.01
# So few coordinates are all inverted together.
_FEW = 120
_FEWEST_FOR_LAPACK = 300
# Single precision is twice as fast. It serves unless overlap inflates some variance so many times.
_PRECISIONS = ((np.float32, 3e5), (np.float64, np.inf))
# It isn't tried if the usual penalty is under this share of the diagonal.
_FEEBLE = 0.01
_PIVOT_FLOOR = 1e-14
_MOST_PRODUCTS = 50
# Conjugate gradients stop when the decrement has fallen to this share.
_LEFT_OVER = 1e-8


class Posterior(Struct, frozen=True):
    """With V for the inverse of the `hessian` plus the diagonal `penalty`.

    Attributes:
        loose: the coordinates that are inverted together.
        covariance: V among those, perhaps in single precision.
        firm_variances: V's diagonal at the other free coordinates, and zero elsewhere.
    """

    hessian: Floats
    penalty: Floats
    loose: Integers
    covariance: Floats
    firm_variances: Floats

    @classmethod
    def of(
        cls, hessian: Floats, penalty: Floats, free: Flags, firm: float = FIRM, apart: Flags | None = None
    ) -> "Posterior":
        """Coordinates that aren't `free` stand still. The Hessian is diagonal among those `apart`."""
        information = hessian.diagonal()
        is_firm = (information < firm * penalty) & (len(penalty) > _FEW)
        loose = np.flatnonzero(free & ~is_firm)
        firm_variances = np.divide(1, information + penalty, out=np.zeros(len(penalty)), where=is_firm)
        if apart is None or np.count_nonzero(apart[loose]) < _FEWEST_FOR_LAPACK:
            return cls(hessian, penalty, loose, _inverse(hessian, penalty, loose), firm_variances)
        rest = loose[~apart[loose]]
        last = loose[apart[loose]]
        covariance = _inverse_by_blocks(hessian, penalty, rest, last)
        return cls(hessian, penalty, np.append(rest, last), covariance, firm_variances)

    @property
    def variances(self) -> Floats:
        """About V's diagonal."""
        variances = self.firm_variances.copy()
        variances[self.loose] = self.covariance.diagonal()
        return variances

    @property
    def edf(self) -> Floats:
        """About each coordinate's effective degrees of freedom."""
        return 1 - self.penalty * self.variances

    def roughly_times(self, vectors: Floats) -> Floats:
        """About V times a vector, or each row of a matrix."""
        result = vectors * self.firm_variances
        result[..., self.loose] = vectors[..., self.loose].astype(self.covariance.dtype) @ self.covariance
        return result

    def traces(self, diagonals: Floats) -> Floats:
        """About the trace of V A V B, for each two of the diagonal matrices."""
        loose = diagonals[:, self.loose].astype(self.covariance.dtype)
        firm = diagonals * self.firm_variances
        return np.asarray(loose @ self.covariance**2 @ loose.T + firm @ firm.T)

    def wald_statistic(self, point: Floats, places: slice | Numbers) -> float:
        """About how far the penalised deviance would rise, if these coordinates of its minimum were zero."""
        is_own = np.zeros(len(point), dtype=bool)
        is_own[places] = True
        among_loose = np.flatnonzero(is_own[self.loose])
        values = point[self.loose[among_loose]]
        loose = values @ np.linalg.solve(self.covariance[np.ix_(among_loose, among_loose)], values)
        is_firm = is_own & (self.firm_variances > 0)
        return float(loose + point[is_firm] ** 2 @ (1 / self.firm_variances[is_firm]))

    def log_narrowing(self, is_own: Flags) -> float:
        """The log-determinant of some coordinates' prior covariance, less that of their posterior one."""
        among_loose = np.flatnonzero(is_own[self.loose])
        _, loose = np.linalg.slogdet(self.covariance[np.ix_(among_loose, among_loose)])
        firm = np.log(self.firm_variances[is_own & (self.firm_variances > 0)]).sum()
        return -float(np.log(self.penalty[is_own]).sum() + loose + firm)

    def solve(self, gradient: Floats) -> Floats:
        """V times the gradient, by preconditioned conjugate gradients."""
        solution = np.zeros_like(gradient)
        residual = gradient.copy()
        direction = self.roughly_times(residual)
        decrement = first_decrement = residual @ direction
        for _ in range(_MOST_PRODUCTS):
            if not decrement > _LEFT_OVER * first_decrement:
                break
            product = self.hessian @ direction + self.penalty * direction
            length = decrement / (direction @ product)
            solution += length * direction
            residual -= length * product
            preconditioned = self.roughly_times(residual)
            earlier, decrement = decrement, residual @ preconditioned
            direction = preconditioned + decrement / earlier * direction
        return solution


def _inverse(hessian: Floats, penalty: Floats, loose: Integers) -> Floats:
    """LAPACK takes half the time of `whiten`, but has to be imported, and can't pass over a zero pivot."""
    if len(loose) > _FEWEST_FOR_LAPACK:
        diagonal = (hessian.diagonal() + penalty)[loose]
        is_hopeless = np.median(penalty[loose] / diagonal.clip(min=1e-300)) < _FEEBLE
        for precision, most_inflation in _PRECISIONS[1:] if is_hopeless else _PRECISIONS:
            matrix = hessian.astype(precision, copy=False).take(loose, axis=0).take(loose, axis=1)
            np.fill_diagonal(matrix, diagonal)
            factor, invert = scipy_linalg().get_lapack_funcs(("potrf", "potri"), dtype=precision)
            root, has_failed = factor(matrix.T, lower=True, overwrite_a=True)
            if has_failed:
                continue
            triangle, _ = invert(root, lower=True, overwrite_c=True)
            if (triangle.diagonal() * diagonal).max() < most_inflation:
                inverse: Floats = triangle.T + triangle
                np.fill_diagonal(inverse, triangle.diagonal())
                return inverse
    whitener = whiten_with(hessian[np.ix_(loose, loose)], penalty[loose])
    return square(whitener)


def _inverse_by_blocks(hessian: Floats, penalty: Floats, rest: Integers, apart: Integers) -> Floats:
    """A diagonal block is eliminated at next to no cost, which leaves Schur's complement to be inverted."""
    count = len(rest)
    pivots = (hessian.diagonal() + penalty)[apart]
    rows = hessian[rest]
    across = rows[:, apart] / pivots
    complement = rows[:, rest] - square((across * np.sqrt(pivots)).T)
    whitener = whiten_with(complement, penalty[rest])
    root = np.hstack([whitener, -triangle_times(whitener, across)])
    inflation = (np.vecdot(whitener.T, whitener.T) * (hessian.diagonal() + penalty)[rest]).max()
    precision = next(each for each, most_inflation in _PRECISIONS if not inflation > most_inflation)
    inverse = square(root.astype(precision, copy=False))
    places = np.arange(count, len(inverse))
    inverse[places, places] += 1 / pivots
    return inverse


def whiten_with(hessian: Floats, penalty: Floats) -> Floats:
    """The whitener of the Hessian plus a diagonal penalty. The Hessian is overwritten."""
    np.fill_diagonal(hessian, hessian.diagonal() + penalty)
    return whiten(hessian, _PIVOT_FLOOR * hessian.diagonal())
