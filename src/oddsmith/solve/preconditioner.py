"""An approximate Hessian for models that are too wide for the whole one.

In each equation it keeps the rows of a few anchor columns (at least the intercept), and the diagonal of what
they leave of the other columns, which is their Schur complement. Terms between equations are ignored.
"""

from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.threads import in_threads
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.whitening import whiten_some


class _EquationFactor(Struct, frozen=True):
    """One equation's part of a preconditioner.

    Attributes:
        parameters: the places of the equation's parameters.
        columns: the same, as a slice if they are consecutive, which spares copying them.
        whitener: of the Hessian among the anchors.
        shared: the whitener times the anchors' rows. None if no other column is free.
        reciprocals: of the diagonal that the anchors leave, and zero for a column that isn't free.
    """

    parameters: Integers
    columns: Integers | slice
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
            whitened = equation.whitener @ gradient[anchors].astype(equation.whitener.dtype)
            if equation.shared is not None:
                # With one anchor, `dot` is three times as fast as `@`.
                others = gradient[equation.columns] - whitened.dot(equation.shared)
                others *= equation.reciprocals
                result[equation.columns] += others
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
        factors = in_threads(partial(self._factor, free=free), range(len(self.layout)))
        return Preconditioner(self.anchors, list(factors))

    def _factor(self, equation: int, free: Flags) -> _EquationFactor:
        parameters = self.layout[equation]
        is_run = (np.diff(parameters) == 1).all()
        columns = slice(parameters[0], parameters[-1] + 1) if is_run else parameters
        rows = self.rows[equation]
        diagonal = self.diagonals[equation]
        ridge = self.ridge[parameters]

        corner = rows.take(self.anchors, axis=1) + np.diag(ridge[self.anchors])
        corner[np.diag_indices_from(corner)] *= 1 + 1e-6
        whitener = whiten_some(corner, free[parameters[self.anchors]], 0.0)
        others = free[parameters]
        others[self.anchors] = False
        reciprocals = np.zeros(len(parameters))
        if not others.any():
            # Applying it is as quick as reading it, and it needs no more digits than its sums had.
            return _EquationFactor(parameters, columns, whitener.astype(rows.dtype), None, reciprocals)

        shared = whitener @ (rows * others)
        # Rare columns share their few rows, which a diagonal can't see: more ridge tempers them.
        left = np.maximum(diagonal - (shared**2).sum(axis=0), 1e-6 * diagonal) + 3 * ridge
        np.divide(1, left, out=reciprocals, where=others & (left > 0))
        return _EquationFactor(parameters, columns, whitener, shared, reciprocals)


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
