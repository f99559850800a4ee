"""Ways of multiplying a gradient by the inverse of a Hessian, exactly or nearly."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.matrix.block import MatrixBlock
from oddsmith.solve.whitening import whiten_some

_REMEMBERED_STEPS = 20


class Curvature(Protocol):
    @property
    def exact(self) -> bool: ...

    def solve(self, gradient: Floats) -> Floats: ...


@dataclass(frozen=True)
class Factored:
    """A whole Hessian, as the W for which W'W is its inverse. Parameters that can't move have zeros."""

    whitener: Floats
    exact: bool = False
    pivots: Floats | None = None

    def solve(self, gradient: Floats) -> Floats:
        result: Floats = self.whitener.dot(gradient).dot(self.whitener)
        return result

    @cached_property
    def inverse(self) -> Floats:
        result: Floats = np.dot(self.whitener.T, self.whitener)
        return result

    @property
    def log_determinant(self) -> float:
        assert self.pivots is not None, "a Hessian that only steers keeps no pivots"
        return -2 * float(np.log(self.pivots[self.pivots != 0]).sum())

    def holding(self, held: Integers) -> "Held":
        return Held(self, held, np.linalg.qr(self.whitener[:, held])[0])

    def variances(self, block: MatrixBlock) -> Floats:
        """x' inverse x for each row of a model with one equation."""
        if block.sparse is not None:
            return block.quadratic(self.inverse)
        whitened = block.times(self.whitener)
        result: Floats = np.einsum("ij,ij->j", whitened, whitened)
        return result


@dataclass(frozen=True)
class Held:
    """A Hessian with some parameters held still, by projection: a refit needs no factorisation of its own."""

    whole: Factored
    held: Integers
    blocked: Floats

    @property
    def exact(self) -> bool:
        return self.whole.exact

    def solve(self, gradient: Floats) -> Floats:
        loose = gradient.copy()
        loose[self.held] = 0
        whitened = self.whole.whitener @ loose
        result: Floats = (whitened - self.blocked @ (whitened @ self.blocked)) @ self.whole.whitener
        result[self.held] = 0
        return result


@dataclass(frozen=True)
class Outline:
    """For models too wide for a whole Hessian: in each equation, the rows of a few anchor columns (at least
    the intercept) and the diagonal of what they leave of the others. Links between equations are ignored."""

    layout: Integers
    anchors: Integers
    whiteners: list[Floats]
    shares: list[Floats]
    reciprocals: Floats
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        result = np.zeros_like(gradient)
        parts = zip(self.layout, self.whiteners, self.shares, self.reciprocals, strict=True)
        for parameters, whitener, shares, reciprocals in parts:
            whitened = whitener @ gradient[parameters[self.anchors]]
            if shares.size:
                others = (gradient[parameters] - whitened @ shares) * reciprocals
                result[parameters] += others
                whitened -= shares @ others
            result[parameters[self.anchors]] += whitened @ whitener
        return result


@dataclass(frozen=True)
class Sketch:
    """The sums for an outline: `rows` is (equations, anchors, columns), `diagonals` (equations, columns)."""

    layout: Integers
    anchors: Integers
    rows: Floats
    diagonals: Floats
    ridge: Floats

    def outline(self, free: Flags) -> Outline:
        anchors, whiteners, shares, reciprocals = self.anchors, [], [], np.zeros(self.layout.shape)
        for equation, parameters in enumerate(self.layout):
            rows, diagonal, ridge = self.rows[equation], self.diagonals[equation], self.ridge[parameters]
            corner = rows[:, anchors] + np.diag(ridge[anchors])
            corner[np.diag_indices_from(corner)] *= 1 + 1e-6
            whiteners.append(whiten_some(corner, free[parameters[anchors]], 0.0))
            others = free[parameters]
            others[anchors] = False
            shares.append(whiteners[-1] @ (rows * others) if others.any() else np.zeros((0, 0)))
            if others.any():
                # Rare columns share their few rows, which a diagonal can't see: more ridge tempers them.
                left = np.maximum(diagonal - (shares[-1] ** 2).sum(axis=0), 1e-6 * diagonal) + 3 * ridge
                np.divide(1, left, out=reciprocals[equation], where=others & (left > 0))
        return Outline(self.layout, anchors, whiteners, shares, reciprocals)


@dataclass(frozen=True)
class Balanced:
    """For ridge with an equation for every label. Adding the same to all of them changes no probability, so
    at the minimum they sum to zero. An outline can't see that, and its steps are centred to keep it so."""

    base: Curvature
    equations: int
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        steps = self.base.solve(gradient).reshape(self.equations, -1)
        result: Floats = (steps - steps.mean(axis=0)).ravel()
        return result


@dataclass(frozen=True)
class Memory:
    """L-BFGS: a curvature, corrected by how the gradient has changed over the steps since."""

    base: Curvature
    pairs: tuple[tuple[Floats, Floats, float], ...] = ()
    scale: float = 1.0

    def solve(self, gradient: Floats) -> Floats:
        if not self.pairs:
            return self.base.solve(gradient)
        remainder, shares = gradient.copy(), []
        for step, change, product in reversed(self.pairs):
            shares.append(step @ remainder / product)
            remainder -= shares[-1] * change
        result = self.scale * self.base.solve(remainder)
        for (step, change, product), share in zip(self.pairs, reversed(shares), strict=True):
            result += (share - change @ result / product) * step
        return result

    def after(self, step: Floats, change: Floats) -> "Memory":
        product, predicted = float(step @ change), float(change @ self.base.solve(change))
        if not (product > 0 and predicted > 0):
            return self
        pairs = (*self.pairs, (step, change, product))[-_REMEMBERED_STEPS:]
        return replace(self, pairs=pairs, scale=product / predicted)
