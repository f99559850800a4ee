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
        self._most_solves = most_solves
        self._solves = 0
        # Inside, each parameter is in the units that give the Hessian a unit diagonal.
        self._units = np.sqrt(hessian.diagonal().clip(min=1e-200))
        self._hessian = hessian / self._units / self._units[:, None]
        np.fill_diagonal(self._hessian, 1 + damping)
        self._damping = damping
        self._invert(base)

    def _invert(self, base: Flags) -> None:
        """The tableau lists the base first. It is transposed, so that each column lies together."""
        self._order = np.argsort(~base, kind="stable")
        size = np.count_nonzero(base)
        ordered = self._hessian.take(self._order, axis=0).take(self._order, axis=1)
        whitener = whiten(ordered[:size, :size], np.full(size, self._damping / 100))
        self._base = base.copy()
        # A pivot lost to rounding leaves its parameter outside the base.
        kept = whitener.diagonal() > 0
        self._base[self._order[:size]] = kept
        if not kept.all():
            self._invert(self._base)
            return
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

    def minimise(self, point: Floats, gradient: Floats, lasso: Floats) -> tuple[Floats, float]:
        """The minimum of the expansion about `point` plus `lasso` times each parameter's size; and d'Hd.

        Each round lets in the zeros whose gradients exceed their penalty, and then settles the signs.
        """
        start = point * self._units
        gradient = gradient / self._units
        lasso = lasso / self._units
        here = start
        change = np.zeros_like(start)  # In the gradient, from the start to here.
        value = 0.0
        self._solves = 0
        for _ in range(_MOST_ROUNDS):
            gradient_here = gradient + change
            entering = (here == 0) & (np.abs(gradient_here) > lasso * (1 + 1e-10))
            if here is not start and not entering.any():
                break
            signs = np.where(entering, -np.sign(gradient_here), np.sign(here))
            for walk_from in (None, here):
                there, change = self._settle(start, gradient, lasso, signs.copy(), walk_from)
                reached = (there - start) @ (gradient + change / 2) + lasso @ (np.abs(there) - np.abs(start))
                if reached < value:
                    break
            here = there
            if reached >= value:
                break
            value = float(reached)
        return here / self._units, max(float((here - start) @ change), 0.0)

    def _settle(
        self, start: Floats, gradient: Floats, lasso: Floats, signs: Floats, walk_from: Floats | None
    ) -> tuple[Floats, Floats]:
        """Zero parameters until the solution has the signs that it assumed. It comes with Hd.

        Zeroing all that disagree is quick and nearly always goes downhill. Walking from the point `walk_from`
        and zeroing only the first to cross always does. Either way each round zeroes one more, so it ends.
        """
        penalised = lasso > 0
        while True:
            active = (signs != 0) | ~penalised
            step, change = self._solve(active, np.where(active, -gradient - lasso * signs, -start))
            there = start + step
            wrong = np.flatnonzero((signs * there < 0) & penalised)
            if not len(wrong):
                return there, change
            if walk_from is not None:
                shares = walk_from[wrong] / (walk_from[wrong] - there[wrong])
                walk_from = walk_from + shares.min() * (there - walk_from)
                wrong = wrong[~(shares > shares.min())]  # Never none, even after an overflow.
                walk_from[wrong] = 0
            signs[wrong] = 0

    def _solve(self, active: Flags, given: Floats) -> tuple[Floats, Floats]:
        """d and Hd, given Hd on the active parameters and d on the others."""
        self._solves += 1
        if self._solves > self._most_solves:
            raise DegenerateError
        if np.count_nonzero(active != self._base) > 40 + len(active) // 3:
            self._invert(active)
        swapped = np.flatnonzero((active != self._base)[self._order])
        inputs = given[self._order]
        wanted = inputs[swapped]
        inputs[swapped] = 0
        outputs = np.dot(inputs, self._tableau)
        if len(swapped):
            rows = self._tableau[swapped]
            unknown = np.linalg.solve(rows.take(swapped, axis=1).T, wanted - outputs[swapped])
            outputs += np.dot(unknown, rows)
            outputs[swapped] = unknown
        found = np.empty_like(outputs)
        found[self._order] = outputs
        return np.where(active, found, given), np.where(active, given, found)
