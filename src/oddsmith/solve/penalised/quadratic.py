"""Minimises a quadratic plus an L1 penalty exactly, by searching for the parameters' signs.

Given the signs, the answer is a linear solve. The Hessian H is inverted once, on a base set B of parameters,
and kept as the tableau that maps (Hd on B, d elsewhere) to (d on B, Hd elsewhere) for any step d. Signs that
differ from the base in k places then cost one k-by-k solve, so many fits and iterations share the inverse.
"""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.solve.whitening import whiten

_MOST_ROUNDS = 200


class DegenerateError(Exception):
    """The signs are taking too many solves to find."""


class Quadratic:
    """`damping` raises the diagonal by this share, so that dependent columns still give a finite step.

    A minimum that takes more than `most_solves` raises DegenerateError.
    """

    def __init__(self, hessian: Floats, base: Flags, damping: float, most_solves: float = math.inf) -> None:
        self._most_solves, self._solves = most_solves, 0
        self._units = np.sqrt(hessian.diagonal().clip(min=1e-200))
        self._hessian = hessian / self._units / self._units[:, None]
        np.fill_diagonal(self._hessian, 1 + damping)
        self._damping = damping
        self._invert(base)

    def _invert(self, base: Flags) -> None:
        """The tableau lists the base first. It is transposed, so that each column lies together."""
        self._order, size = np.argsort(~base, kind="stable"), np.count_nonzero(base)
        ordered = self._hessian.take(self._order, axis=0).take(self._order, axis=1)
        whitener = whiten(ordered[:size, :size], np.full(size, self._damping / 100))
        self._base = base.copy()
        # A pivot lost to rounding leaves its parameter outside the base.
        self._base[self._order[:size]] = kept = whitener.diagonal() > 0
        if not kept.all():
            return self._invert(self._base)
        shared = whitener @ ordered[:size, size:]
        ordered[:size, :size] = whitener.T @ whitener
        ordered[:size, size:] = whitener.T @ shared
        ordered[size:, :size] = -ordered[:size, size:].T
        ordered[size:, size:] -= shared.T @ shared
        self._tableau = ordered

    @property
    def inflation(self) -> float:
        """The largest variance inflation in the base: how much a rounding of the Hessian is magnified."""
        return float(self._tableau.diagonal()[: np.count_nonzero(self._base)].max(initial=1))

    def lowest(self, point: Floats, gradient: Floats, lasso: Floats) -> tuple[Floats, float]:
        """The minimum of the expansion about `point` plus `lasso` times each parameter's size; and d'Hd."""
        start, gradient, lasso = point * self._units, gradient / self._units, lasso / self._units
        here, bend, value = start, np.zeros_like(start), 0.0
        self._solves = 0
        for _ in range(_MOST_ROUNDS):
            slopes = gradient + bend
            entering = (here == 0) & (np.abs(slopes) > lasso * (1 + 1e-10))
            if here is not start and not entering.any():
                break
            signs = np.where(entering, -np.sign(slopes), np.sign(here))
            for careful in (None, here):
                there, bend = self._settle(start, gradient, lasso, signs.copy(), careful)
                reached = (there - start) @ (gradient + bend / 2) + lasso @ (np.abs(there) - np.abs(start))
                if reached < value:
                    break
            here, value, stalled = there, float(reached), reached >= value
            if stalled:
                break
        return here / self._units, max(float((here - start) @ bend), 0.0)

    def _settle(
        self, start: Floats, gradient: Floats, lasso: Floats, signs: Floats, careful: Floats | None
    ) -> tuple[Floats, Floats]:
        """Zero parameters until the solution has the signs that it assumed.

        Zeroing all that disagree is quick and nearly always goes downhill. Walking from the point `careful`
        and zeroing only the first to cross always does. Either way each round zeroes one more, so it ends.
        """
        penalised = lasso > 0
        while True:
            active = (signs != 0) | ~penalised
            step, bend = self._solve(active, np.where(active, -gradient - lasso * signs, -start))
            there = start + step
            wrong = np.flatnonzero((signs * there < 0) & penalised)
            if not len(wrong):
                return there, bend
            if careful is not None:
                shares = careful[wrong] / (careful[wrong] - there[wrong])
                careful = careful + shares.min() * (there - careful)
                wrong = wrong[~(shares > shares.min())]  # Never none, even after an overflow.
                careful[wrong] = 0
            signs[wrong] = 0

    def _solve(self, active: Flags, given: Floats) -> tuple[Floats, Floats]:
        """d and Hd, given Hd on the active parameters and d on the others."""
        self._solves += 1
        if self._solves > self._most_solves:
            raise DegenerateError
        if np.count_nonzero(active != self._base) > 40 + len(active) // 3:
            self._invert(active)
        swapped, inputs = np.flatnonzero((active != self._base)[self._order]), given[self._order]
        wanted, inputs[swapped] = inputs[swapped], 0
        outputs = np.dot(inputs, self._tableau)
        if len(swapped):
            rows = self._tableau[swapped]
            unknown = np.linalg.solve(rows.take(swapped, axis=1).T, wanted - outputs[swapped])
            outputs += np.dot(unknown, rows)
            outputs[swapped] = unknown
        found = np.empty_like(outputs)
        found[self._order] = outputs
        return np.where(active, found, given), np.where(active, given, found)
