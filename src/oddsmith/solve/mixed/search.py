"""The search for a marginal likelihood's maximum: Newton's method, with BFGS between Hessians.

Unlike a plain loss, this one isn't convex. A variance of zero is always a stationary point, and beyond its
best value the loss bends downwards. So a negative curvature is taken as positive, which still steps downhill,
and a search that ends with an exact Hessian checks that it isn't on a saddle.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.solve.mixed.marginal import MarginalLikelihood, MarginalPoint
from oddsmith.solve.strategy import Detail
from oddsmith.solve.whitening import whiten

# An entry of L beyond this leaves every row's label all but certain, so the search is running away.
RUNAWAY = 60.0
_MOST_BACKTRACKS = 30
_SUFFICIENT_DECREASE = 1e-4
# A step with a smaller decrement is under 1e-4 of a standard error long.
_NO_DECREMENT = 1e-9
# As a share of the diagonal, a curvature under this is rounding error.
_FLAT = 1e-9
# The step from an exact Hessian leaves so little that it may be this many times the goal.
_LAST_STEP = 10


class MarginalGoal(Struct, frozen=True):
    """When to stop. The step that is left is taken too.

    Attributes:
        decrement: the most that it may have, which is its squared length in standard errors.
        reach: the most that it may move an entry of L.
        exact: whether the search must end with the exact Hessian.
        steps: after so many, the search gives up.
    """

    decrement: float
    reach: float = math.inf
    exact: bool = False
    steps: int = 300


class Optimum(Struct, frozen=True):
    """Where a search ended. `hessian` is from the point before, and is exact only if the goal said so."""

    parameters: Floats
    loss: float
    hessian: Floats
    converged: bool


class MarginalSearch(Struct, frozen=True):
    """A search among the points that differ from its start by some combination of the `moves`.

    Attributes:
        moves: (parameters, count), orthonormal.
        noise: the share of the loss that may be rounding error.
    """

    likelihood: MarginalLikelihood
    moves: Floats
    noise: float = 1e-12

    def from_start(self, start: Floats, goal: MarginalGoal, guide: Floats | None = None) -> Optimum:
        """Search from these parameters. A `guide` is a like problem's Hessian, which spares the first."""
        here = self.likelihood.at(start, Detail.ROUGH if guide is None else Detail.GRADIENT)
        return self.from_point(here if here.hessian is not None else replace(here, hessian=guide), goal)

    def from_point(self, here: MarginalPoint, goal: MarginalGoal) -> Optimum:
        """Search from a point that has a Hessian."""
        if not _is_finite(here):
            return Optimum(here.parameters, math.nan, np.eye(len(here.parameters)), converged=False)
        for _ in range(goal.steps):
            step = self.step(here)
            decrement = -float(here.gradient @ step)
            if not self._is_short(here, step, goal):
                there = self._line_search(here, step)
            elif goal.exact and not here.is_exact:
                there = self.likelihood.at(here.parameters + step, Detail.EXACT)
            elif (there := self._off_saddle(here)) is None:
                return Optimum(here.parameters + step, here.loss - decrement / 2, _hessian(here), True)

            if there is None and not here.is_exact:
                there = self.likelihood.at(here.parameters, Detail.EXACT)
            if there is None or not _is_finite(there):
                # Even the exact Hessian's step gains nothing. If it promised little, the rest is rounding.
                is_rounding = here.is_exact and decrement < 1e-5 + 100 * self.noise * here.loss
                return Optimum(here.parameters, here.loss, _hessian(here), is_rounding)
            here = there if there.hessian is not None else self._with_bfgs(here, there)
            if np.abs(self._factors(here.parameters)).max() > RUNAWAY:
                break
        return Optimum(here.parameters, here.loss, _hessian(here), converged=False)

    def step(self, here: MarginalPoint) -> Floats:
        """Newton's step, with every curvature taken as positive."""
        whitener = self.whitener(_hessian(here))
        result: Floats = -(whitener @ here.gradient) @ whitener
        return result

    def whitener(self, hessian: Floats) -> Floats:
        """(moves, parameters): the W for which W'W is the Hessian's inverse among the moves."""
        return positive_whitener(self.moves.T @ hessian @ self.moves) @ self.moves.T

    def _factors(self, parameters: Floats) -> Floats:
        return parameters[self.likelihood.layout.fixed :]

    def _is_short(self, here: MarginalPoint, step: Floats, goal: MarginalGoal) -> bool:
        decrement = -float(here.gradient @ step)
        allowance = _LAST_STEP if here.is_exact and goal.exact else 1
        is_near = np.abs(self._factors(step)).max() <= goal.reach or decrement < _NO_DECREMENT
        return bool(decrement <= allowance * goal.decrement and is_near)

    def _line_search(self, here: MarginalPoint, step: Floats) -> MarginalPoint | None:
        """The point after the longest good share of the step. None if none helps."""
        decrement = -float(here.gradient @ step)
        # Where the loss has hardly any curvature in L, the step is far too long to be believed.
        trusted = np.maximum(0.7 * np.abs(self._factors(here.parameters)), 0.5)
        excess = max(float((np.abs(self._factors(step)) / trusted).max()), decrement / (20 * here.loss + 1))
        length = 1 / max(excess, 1)
        for _ in range(_MOST_BACKTRACKS):
            there = self.likelihood.at(here.parameters + length * step, Detail.GRADIENT)
            rise = there.loss - here.loss if _is_finite(there) else math.inf
            if rise < -_SUFFICIENT_DECREASE * length * decrement:
                return there
            # Near the minimum the values differ only by rounding, but the slope can still be trusted.
            if rise <= self.noise * here.loss and abs(there.gradient @ step) <= 0.9 * decrement:
                return there
            promised = length * decrement
            if promised < self.noise * here.loss / 100:
                break
            length *= min(max(promised / (2 * (abs(rise) + promised)), 0.1), 0.5)
        return None

    def _with_bfgs(self, here: MarginalPoint, there: MarginalPoint) -> MarginalPoint:
        """The new point with the old Hessian, corrected by the change in the gradient (Powell's damping)."""
        moves = self.moves
        root = np.linalg.inv(positive_whitener(moves.T @ _hessian(here) @ moves))
        hessian = root @ root.T
        step = (there.parameters - here.parameters) @ moves
        change = (there.gradient - here.gradient) @ moves
        expected = hessian @ step
        curvature = float(step @ expected)
        if curvature > 0:
            if step @ change < 0.2 * curvature:
                share = 0.8 * curvature / (curvature - step @ change)
                change = share * change + (1 - share) * expected
            hessian += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / curvature
        return replace(there, hessian=moves @ hessian @ moves.T)

    def _off_saddle(self, here: MarginalPoint) -> MarginalPoint | None:
        """A lower point, along a direction in which an exact Hessian bends downwards, if there is one."""
        if not here.is_exact:
            return None
        hessian = _hessian(here)
        whitener = self.whitener(hessian)
        curvatures, directions = np.linalg.eigh(whitener @ hessian @ whitener.T)
        if curvatures.min(initial=0) > -0.5:
            return None
        direction = directions[:, 0] @ whitener
        direction /= max(2 * np.abs(self._factors(direction)).max(), 1)
        for length in (1, 0.2, 0.04):
            there = self.likelihood.at(here.parameters + length * direction, Detail.ROUGH)
            if _is_finite(there) and there.loss < here.loss - 1e-7 - self.noise * here.loss:
                return there
        return None

    def differenced(self, optimum: Optimum) -> Optimum:
        """The optimum with its Hessian from central differences of the gradient."""
        layout = self.likelihood.layout
        steadied = optimum.hessian + np.diag(np.arange(layout.size) >= layout.fixed)
        steps = 0.01 * self.whitener(steadied)

        def gradient(step: Floats) -> Floats:
            return self.likelihood.at(optimum.parameters + step, Detail.GRADIENT).gradient

        along_steps = np.array([gradient(step) - gradient(-step) for step in steps]) @ steps.T / 2
        back = self.moves @ np.linalg.inv(steps @ self.moves)
        return replace(optimum, hessian=back @ ((along_steps + along_steps.T) / 2) @ back.T)


def positive_whitener(hessian: Floats) -> Floats:
    """The W for which W'W is the inverse of a symmetric matrix, once its eigenvalues are made positive."""
    if not len(hessian):
        return hessian
    sizes = np.abs(hessian.diagonal())
    whitener = whiten(hessian, _FLAT * sizes)
    if whitener.diagonal().all():
        return whitener
    scales = np.sqrt(np.where(sizes > 0, sizes, 1))
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scales, scales))
    result: Floats = (directions / np.sqrt(np.abs(curvatures).clip(min=_FLAT))).T / scales
    return result


def _hessian(point: MarginalPoint) -> Floats:
    assert point.hessian is not None
    return point.hessian


def _is_finite(point: MarginalPoint) -> bool:
    parts = (point.loss, point.gradient, 0.0 if point.hessian is None else point.hessian)
    return all(np.isfinite(part).all() for part in parts)
