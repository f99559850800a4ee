"""Ways of multiplying a gradient by the inverse of a Hessian, exactly or nearly."""

from typing import Protocol

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.products import square

_REMEMBERED_STEPS = 20


class Curvature(Protocol):
    """A Hessian, or anything that stands in for one."""

    @property
    def exact(self) -> bool:
        """Whether it is the Hessian itself, in full precision."""

    def solve(self, gradient: Floats) -> Floats:
        """Its inverse times the gradient."""


class FactoredHessian(Struct, frozen=True, dict=True):
    """A whole Hessian, as the `whitener` W for which W'W is its inverse.

    Parameters that can't move have columns of zeros. `pivots` is the diagonal of W, before any rotation.
    """

    whitener: Floats
    exact: bool = False
    pivots: Floats | None = None

    def solve(self, gradient: Floats) -> Floats:
        """W'W times the gradient."""
        result: Floats = self.whitener.dot(gradient).dot(self.whitener)
        return result

    @cached_property
    def inverse(self) -> Floats:
        """W'W."""
        return square(self.whitener)

    @property
    def log_determinant(self) -> float:
        """That of the Hessian among the parameters that can move."""
        assert self.pivots is not None, "a Hessian that only steers keeps no pivots"
        return -2 * float(np.log(self.pivots[self.pivots != 0]).sum())

    def holding(self, held: Integers) -> "HeldHessian":
        """The Hessian of a search in which these parameters stand still."""
        blocked, _ = np.linalg.qr(self.whitener[:, held])
        return HeldHessian(self, held, blocked)

    def variances(self, matrix: MatrixBlock) -> Floats:
        """x'W'Wx for each row x of a model with one equation."""
        if matrix.sparse is not None:
            return matrix.quadratic(self.inverse)
        whitened = matrix.times(self.whitener)
        result: Floats = np.einsum("ij,ij->j", whitened, whitened)
        return result


class HeldHessian(Struct, frozen=True):
    """A Hessian with some parameters held still, by projection: a refit needs no factorisation of its own.

    `blocked` is an orthonormal basis of the whitened directions that would move them.
    """

    whole: FactoredHessian
    held: Integers
    blocked: Floats

    @property
    def exact(self) -> bool:
        """As the whole Hessian is."""
        return self.whole.exact

    def solve(self, gradient: Floats) -> Floats:
        """Whiten, remove the blocked directions, and transform back."""
        of_others = gradient.copy()
        of_others[self.held] = 0
        whitened = self.whole.whitener @ of_others
        result: Floats = (whitened - self.blocked @ (whitened @ self.blocked)) @ self.whole.whitener
        result[self.held] = 0
        return result


class Secant(Struct, frozen=True):
    """A past step, the `change` in the gradient over it, and their inner `product`."""

    step: Floats
    change: Floats
    product: float

    @classmethod
    def of(cls, step: Floats, change: Floats) -> "Secant":
        """With the product worked out."""
        return cls(step, change, float(step @ change))


class LBFGS(Struct, frozen=True):
    """A `base` Hessian, corrected by how the gradient has changed over the steps since."""

    base: Curvature
    secants: tuple[Secant, ...] = ()
    scale: float = 1.0

    def solve(self, gradient: Floats) -> Floats:
        """Nocedal's two-loop recursion."""
        if not self.secants:
            return self.base.solve(gradient)
        remainder = gradient.copy()
        shares = []
        for secant in reversed(self.secants):
            share = secant.step @ remainder / secant.product
            remainder -= share * secant.change
            shares.append(share)
        result = self.scale * self.base.solve(remainder)
        for secant, share in zip(self.secants, reversed(shares), strict=True):
            result += (share - secant.change @ result / secant.product) * secant.step
        return result

    def updated(self, secant: Secant) -> "LBFGS":
        """With one more step, unless the objective didn't curve upwards along it."""
        predicted = float(secant.change @ self.base.solve(secant.change))
        if not (secant.product > 0 and predicted > 0):
            return self
        secants = (*self.secants, secant)
        return LBFGS(self.base, secants[-_REMEMBERED_STEPS:], scale=secant.product / predicted)
