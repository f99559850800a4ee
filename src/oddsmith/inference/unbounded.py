"""Limits and tests where some rows are separated, so that some contrasts have no finite maximum.

Such a contrast is tested by its likelihood ratio, and its profile interval is open on the side where the
likelihood keeps rising. Every other contrast keeps the limits that it was given.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.progress import announce
from oddsmith.base.threads import own_threads
from oddsmith.estimators.estimate import Fit
from oddsmith.inference.coefficients import Revise
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import Across, Tied, about_zero
from oddsmith.inference.profile_intervals import Columns, check_profile_count
from oddsmith.solve.newton import Solution
from oddsmith.solve.passes import Task
from oddsmith.solve.separation.limit import approach

# Of profiles made unasked: how many, and their rows times squared parameters, each and in all.
_MOST_UNASKED = 40
_MOST_WORK_EACH = 3e8
_MOST_WORK = 1.2e9
# A sum that is under this share of its parts has cancelled.
_CANCELLED = 1e-6
# A profile that has risen by less is flat, and is followed for so many standard errors.
_FLAT = 1e-5
_FURTHEST = 30
_MOST_REFITS = 40
_CLOSE = 3e-4


@dataclass(frozen=True)
class Unbounded:
    """What a model keeps of its separation.

    Each of the `directions` in which its likelihood rises for ever lists the parameters that move, and by how
    much, with intercepts taken where the columns are zero. `shrunk` names the factors with shrunk levels.
    """

    directions: tuple[tuple[tuple[int, float], ...], ...]
    shrunk: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimate: Fit) -> "Unbounded | None":
        if estimate.directions is None:
            return None
        shift = about_zero(estimate.problem)
        moves = shift @ estimate.directions
        moves[np.abs(moves) < _CANCELLED * (np.abs(shift) @ np.abs(estimate.directions))] = 0
        directions = tuple(
            tuple((place, float(move[place])) for place in np.flatnonzero(move).tolist()) for move in moves.T
        )
        return cls(directions, tuple(factor.name for factor in estimate.shrunk))

    def moving(self, size: int) -> Flags:
        """The parameters that have no finite maximum."""
        return self.moves(np.arange(size)[:, None], np.ones((size, 1)), size)

    def moves(self, parameters: Integers, numbers: Floats, size: int) -> Flags:
        """The same for contrasts, each a row of `numbers` times `parameters`."""
        found = np.zeros(len(numbers), dtype=bool)
        for direction in self.directions:
            moves = np.zeros(size)
            for place, move in direction:
                moves[place] = move
            parts = moves[parameters] * numbers
            found |= np.abs(parts.sum(axis=1)) > _CANCELLED * np.abs(parts).sum(axis=1)
        return found

    def shrunk_parameters(self, equations: Equations) -> Flags:
        found = np.zeros(equations.family.size, dtype=bool)
        for effect in equations.encoding.effects:
            if effect.name in self.shrunk:
                found[equations.family.layout[:, effect.columns]] = True
        return found


@dataclass(frozen=True)
class OneSided:
    """Revises a table's unbounded rows, and leaves the rest to `bounded`. Shrunk levels get no limits.

    The rows' profiles are `known` for single parameters, or else need the `estimate`. They are null without
    either, or if they would be slow and weren't `asked` for.
    """

    unbounded: Unbounded
    equations: Equations
    level: float
    known: Floats | None = None
    estimate: Fit | None = None
    asked: bool = False
    bounded: Revise | None = None

    def __call__(self, parameters: Integers, numbers: Floats, wald: Columns) -> Columns:
        estimates, size = wald["estimate"], self.equations.family.size
        is_shrunk = (self.unbounded.shrunk_parameters(self.equations)[parameters] & (numbers != 0)).any(
            axis=1
        )
        is_open = self.unbounded.moves(parameters, numbers, size) & ~is_shrunk & ~np.isnan(estimates)
        if self.bounded is not None:
            others = wald | {"estimate": np.where(is_open | is_shrunk, np.nan, estimates)}
            wald = self.bounded(parameters, numbers, others) | {"estimate": estimates}
        roots, below, above = found = np.full((3, len(numbers)), np.nan)
        found[:, is_open] = self._profiles(parameters[is_open], numbers[is_open]).T
        columns = {
            "statistic": roots,
            "p_value": normal_p(roots),
            "lower": estimates - below,
            "upper": estimates + above,
        }
        return wald | {name: np.where(is_open | is_shrunk, new, wald[name]) for name, new in columns.items()}

    def _profiles(self, parameters: Integers, numbers: Floats) -> Floats:
        result = np.full((len(numbers), 3), np.nan)
        wanted, contrasts = [], []
        for row, (places, factors) in enumerate(zip(parameters, numbers, strict=True)):
            contrast = np.bincount(places, factors, self.equations.family.size)
            used = np.flatnonzero(contrast)
            if len(used) > 1 or self.known is None:
                wanted.append(row)
                contrasts.append(contrast)
                continue
            root, below, above = self.known[used[0]]
            factor = contrast[used[0]]
            if factor > 0:
                result[row] = root, below * factor, above * factor
            else:
                result[row] = -root, -above * factor, -below * factor
        if wanted and self.estimate is not None and (self.asked or _is_quick(self.estimate, len(wanted))):
            check_profile_count(len(wanted))
            raw = np.array(contrasts) @ about_zero(self.estimate.problem)
            result[wanted] = one_sided_profiles(self.estimate, list(raw), self.level)
        return result


def _is_quick(estimate: Fit, count: int) -> bool:
    problem = estimate.problem
    work = (
        problem.engine.totals.sum() * problem.free_count**2
    )  # Weights must be treated as repeated rows are.
    return bool(work <= _MOST_WORK_EACH and count <= min(_MOST_UNASKED, _MOST_WORK / work))


def usual_one_sided(estimate: Fit, unbounded: Unbounded, level: float) -> Floats | None:
    """The profile of each unbounded parameter, if they are quick."""
    size = estimate.problem.family.size
    wanted = unbounded.moving(size)
    if not (wanted.any() and _is_quick(estimate, int(wanted.sum()))):
        return None
    result = np.full((size, 3), np.nan)
    result[wanted] = one_sided_profiles(estimate, list(about_zero(estimate.problem)[wanted]), level)
    return result


def one_sided_profiles(estimate: Fit, contrasts: Sequence[Floats], level: float) -> Floats:
    """A row for each contrast: the signed root of its likelihood ratio, and how far below and above its
    estimate the limits lie."""
    announce("Profiling the likelihood")
    critical = critical_value(level)
    with own_threads():
        tasks = [_Profile(estimate, contrast).figures(critical) for contrast in contrasts]
        return np.array(estimate.problem.run_together(tasks))


@dataclass(frozen=True)
class _Profile:
    """The best fit at each value of an unbounded contrast.

    The rise in its loss is convex and has no lowest point, so it either falls steadily one way or is zero.
    """

    estimate: Fit
    contrast: Floats

    def figures(self, critical: float) -> Task[tuple[float, float, float]]:
        here = yield from self._moved(None, 0.0)
        if not here.converged:
            return math.nan, math.nan, math.nan
        value = float(self.contrast @ self.estimate.parameters)
        below = yield from self._distance(here, -1, critical)
        above = math.inf
        if below == math.inf:
            above = yield from self._distance(here, 1, critical)
        if below == above == math.inf:
            return 0.0, below, above
        zero = yield from self._at(here, -value)
        root = math.sqrt(2 * self._rise(zero)) if zero.converged else math.nan
        # The prior may hold the estimate short of a limit, and the interval then reaches back to it. If that
        # takes in a zero which the test would reject, the two disagree even on the sign, so there is no test.
        if value <= 0 < value - below or value + above < 0 <= value:
            root = math.nan
        return root if above == math.inf else -root, max(below, 0.0), max(above, 0.0)

    def _distance(self, here: Solution, side: int, critical: float) -> Task[float]:
        """How far the limit on this side lies from the estimate, by Newton's method."""
        assert self.estimate.information is not None
        unit = math.sqrt(self.contrast @ self.estimate.information.solve(self.contrast))
        for _ in range(_MOST_REFITS):
            distance = side * self._shift(here)
            rise, slope = self._rise(here), side * self._slope(here)
            root, longest = math.sqrt(2 * rise), 2 * unit + abs(distance) / 2
            if rise < _FLAT:
                if distance > _FURTHEST * unit:
                    return math.inf
                step = longest
            elif slope <= 0:
                return math.inf
            elif root < critical:
                step = min((critical - root) * root / slope, longest)
            else:
                # From beyond the limit, a step along the convex rise itself can't overshoot.
                step = (critical**2 / 2 - rise) / slope
            if abs(critical - root) < _CLOSE * critical:
                return distance + step
            here = yield from self._moved(here, side * step)
            if not here.converged:
                break
        return math.nan

    def _at(self, here: Solution, shift: float) -> Task[Solution]:
        for _ in range(_MOST_REFITS):
            here = yield from self._moved(here, shift - self._shift(here))
            if not here.converged or math.isclose(self._shift(here), shift, rel_tol=1e-7, abs_tol=1e-300):
                break
        return here

    def _moved(self, here: Solution | None, step: float) -> Task[Solution]:
        """The fit after a step in the contrast, or part of it if the whole would put cuts out of order."""
        estimate = self.estimate
        objective = Tied(estimate.problem, free=estimate.objective, contrast=self.contrast)
        if here is None:
            return (yield from approach(objective, estimate.parameters))
        assert estimate.information is not None
        # The curvature at the estimate says how the rest should follow. Far out, little of it is left.
        along = Across(estimate.information, self.contrast).along
        for _ in range(_MOST_REFITS):
            found = yield from approach(objective, here.parameters + step * along)
            if math.isfinite(found.value):
                break
            step /= 2
        return found

    def _shift(self, here: Solution) -> float:
        return float(self.contrast @ (here.parameters - self.estimate.parameters))

    def _rise(self, here: Solution) -> float:
        return max(here.value - self.estimate.value, 0.0)

    def _slope(self, here: Solution) -> float:
        assert isinstance(here.curvature, Across)
        return float(here.last.gradient @ here.curvature.along)
