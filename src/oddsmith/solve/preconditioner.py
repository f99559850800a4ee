"""An approximate Hessian for models that are too wide for the whole one.

In each equation it keeps the rows of a few anchor columns (at least the intercept), and the diagonal of what
they leave of the other columns, which is their Schur complement. Terms between equations are ignored.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.whitening import whiten_some


class _EquationFactor(Struct, frozen=True):
    """One equation's part of a preconditioner.

    Attributes:
        parameters: the places of the equation's parameters.
        whitener: of the Hessian among the anchors.
        shared: the whitener times the anchors' rows. None if no other column is free.
        reciprocals: of the diagonal that the anchors leave, and zero for a column that isn't free.
    """

    parameters: Integers
    whitener: Floats
    shared: Floats | None
    reciprocals: Floats


class Preconditioner(Struct, frozen=True):
    """The factors of every equation."""

    anchors: Integers
    equations: list[_EquationFactor]
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        """Block elimination: the anchors, then the other columns, and back."""
        result = np.zeros_like(gradient)
        for equation in self.equations:
            anchors = equation.parameters[self.anchors]
            whitened = equation.whitener @ gradient[anchors]
            if equation.shared is not None:
                # With one anchor, `dot` is three times as fast as `@`.
                others = gradient[equation.parameters] - whitened.dot(equation.shared)
                others *= equation.reciprocals
                result[equation.parameters] += others
                whitened -= equation.shared @ others
            result[anchors] += whitened @ equation.whitener
        return result


class HessianParts(Struct, frozen=True):
    """The sums that a preconditioner is made of, with the loss and gradient from the same pass.

    `rows` is (equations, anchors, columns), and `diagonals` is (equations, columns).
    """

    loss: float
    gradient: Floats
    layout: Integers
    anchors: Integers
    rows: Floats
    diagonals: Floats
    ridge: Floats

    def preconditioner(self, free: Flags) -> Preconditioner:
        """For steps in the `free` parameters."""
        return Preconditioner(self.anchors, [self._factor(place, free) for place in range(len(self.layout))])

    def _factor(self, equation: int, free: Flags) -> _EquationFactor:
        parameters = self.layout[equation]
        rows = self.rows[equation]
        diagonal = self.diagonals[equation]
        ridge = self.ridge[parameters]

        corner = rows[:, self.anchors] + np.diag(ridge[self.anchors])
        corner[np.diag_indices_from(corner)] *= 1 + 1e-6
        whitener = whiten_some(corner, free[parameters[self.anchors]], 0.0)
        others = free[parameters]
        others[self.anchors] = False
        reciprocals = np.zeros(len(parameters))
        if not others.any():
            return _EquationFactor(parameters, whitener, None, reciprocals)

        shared = whitener @ (rows * others)
        # Rare columns share their few rows, which a diagonal can't see: more ridge tempers them.
        left = np.maximum(diagonal - (shared**2).sum(axis=0), 1e-6 * diagonal) + 3 * ridge
        np.divide(1, left, out=reciprocals, where=others & (left > 0))
        return _EquationFactor(parameters, whitener, shared, reciprocals)


class CentredSteps(Struct, frozen=True):
    """For ridge with an equation for every label.

    Adding the same to all equations changes no probability, so at the minimum they sum to zero. A
    preconditioner can't see that, and its steps are centred to keep it so.
    """

    base: Curvature
    equations: int
    exact: bool = False

    def solve(self, gradient: Floats) -> Floats:
        """The base's step, less its mean over the equations."""
        steps = self.base.solve(gradient).reshape(self.equations, -1)
        result: Floats = (steps - steps.mean(axis=0)).ravel()
        return result
