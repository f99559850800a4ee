"""Limits and tests where some rows are separated, so that some contrasts have no finite maximum.

Such a contrast is tested by its likelihood ratio, and its profile interval is open on the side where the
likelihood keeps rising. Every other contrast keeps the limits that it was given.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.estimators.fit import Fit
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import (
    CLOSE_ENOUGH,
    ConstrainedCurvature,
    ConstrainedObjective,
    check_profile_count,
    profile_slope,
    profile_work,
    scaled_profiles,
)
from oddsmith.inference.wald import Contrasts, Estimates, Revision
from oddsmith.solve.newton import Solution
from oddsmith.solve.passes import Task
from oddsmith.solve.separation.limit import approach

# Of the profiles that are made unasked: their number, and their `profile_work`, each and in all.
_MOST_UNASKED = 40
_MOST_WORK_EACH = 3e8
_MOST_WORK = 1.2e9
# A sum that is under this share of its parts has cancelled.
_CANCELLED = 1e-6
# A profile that has risen by less than this is flat, and is followed for `_FURTHEST` standard errors.
_FLAT = 1e-5
_FURTHEST = 30
_MOST_REFITS = 40


class Unbounded(Struct, frozen=True):
    """What a model keeps of its separation.

    Attributes:
        directions: those in which its likelihood rises for ever. Each lists the parameters that move, and by
            how much, with the intercepts taken where the columns are zero.
        shrunk: the factors whose levels were shrunk.
    """

    directions: tuple[tuple[tuple[int, float], ...], ...]
    shrunk: tuple[str, ...] = ()

    @classmethod
    def of(cls, fit: Fit) -> "Unbounded | None":
        """None unless the fit is a limit of maximum likelihood."""
        moves = fit.unbounded_moves
        if moves is None:
            return None
        directions = tuple(
            tuple((place, float(move[place])) for place in np.flatnonzero(move).tolist()) for move in moves.T
        )
        return cls(directions, tuple(factor.name for factor in fit.shrunk))

    def moving(self, size: int) -> Flags:
        """Which of so many parameters have no finite maximum."""
        return self.moves(Contrasts(np.arange(size)[:, None], np.ones((size, 1))), size)

    def moves(self, contrasts: Contrasts, size: int) -> Flags:
        """Which of these contrasts, among so many parameters, have no finite maximum."""
        found = np.zeros(len(contrasts), dtype=bool)
        for direction in self.directions:
            moves = np.zeros(size)
            for place, move in direction:
                moves[place] = move
            parts = moves[contrasts.parameters] * contrasts.weights
            found |= np.abs(parts.sum(axis=1)) > _CANCELLED * np.abs(parts).sum(axis=1)
        return found

    def shrunk_parameters(self, equations: Equations) -> Flags:
        """The parameters of the shrunk factors' levels."""
        found = np.zeros(equations.family.size, dtype=bool)
        for effect in equations.encoding.effects:
            if effect.name in self.shrunk:
                found[equations.family.layout[:, effect.columns]] = True
        return found


class OneSidedLimits(Struct, frozen=True):
    """A revision of the unbounded contrasts. Those of shrunk levels get no limits.

    Attributes:
        profiles: those of single parameters, if they are known.
        fit: to profile any other contrast. Without it their limits are null.
        asked: whether to make profiles that would be slow.
        bounded: a revision for the contrasts that have a finite maximum.
    """

    unbounded: Unbounded
    equations: Equations
    level: float
    profiles: Floats | None = None
    fit: Fit | None = None
    asked: bool = False
    bounded: Revision | None = None

    def __call__(self, contrasts: Contrasts, wald: Estimates) -> Estimates:
        estimates = wald.estimate
        is_shrunk = contrasts.involve(self.unbounded.shrunk_parameters(self.equations))
        is_open = self.unbounded.moves(contrasts, self.equations.family.size)
        is_open &= ~is_shrunk & ~np.isnan(estimates)
        if self.bounded is not None:
            # A revision leaves alone the rows that have no estimate.
            others = wald.replaced(is_open | is_shrunk, estimate=np.nan)
            wald = replace(self.bounded(contrasts, others), estimate=estimates)

        found = np.full((len(contrasts), 3), np.nan)
        found[is_open] = self._profiles_of(contrasts.take(is_open))
        roots, below, above = found.T
        return wald.replaced(
            is_open | is_shrunk,
            statistic=roots,
            p_value=normal_p(roots),
            lower=estimates - below,
            upper=estimates + above,
        )

    def _profiles_of(self, contrasts: Contrasts) -> Floats:
        found = np.full((len(contrasts), 3), np.nan)
        unknown = {}
        for row, vector in enumerate(contrasts.vectors(self.equations.family.size)):
            used = np.flatnonzero(vector)
            if len(used) == 1 and self.profiles is not None:
                found[row] = scaled_profiles(self.profiles[used], vector[used])[0]
            else:
                unknown[row] = vector
        if unknown and self.fit is not None and (self.asked or _is_quick(self.fit, len(unknown))):
            check_profile_count(len(unknown))
            centred = np.array(list(unknown.values())) @ self.fit.problem.about_zero()
            found[list(unknown)] = one_sided_profiles(self.fit, list(centred), self.level)
        return found


def _is_quick(fit: Fit, count: int) -> bool:
    work = profile_work(fit)
    return work <= _MOST_WORK_EACH and count <= min(_MOST_UNASKED, _MOST_WORK / work)


def usual_one_sided(fit: Fit, unbounded: Unbounded, level: float) -> Floats | None:
    """The profile of each unbounded parameter, or None if they would be slow."""
    size = fit.problem.family.size
    wanted = unbounded.moving(size)
    if not (wanted.any() and _is_quick(fit, int(wanted.sum()))):
        return None
    profiles = np.full((size, 3), np.nan)
    profiles[wanted] = one_sided_profiles(fit, list(fit.problem.about_zero()[wanted]), level)
    return profiles


def one_sided_profiles(fit: Fit, contrasts: Sequence[Floats], level: float) -> Floats:
    """The profile of each unbounded contrast, with an infinite distance to a limit that doesn't exist."""
    announce("Profiling the likelihood")
    critical = critical_value(level)
    with own_threads():
        tasks = [_OneSidedSearch(fit, contrast).profile(critical) for contrast in contrasts]
        return np.array(fit.problem.run_together(tasks))


class _OneSidedSearch(Struct, frozen=True):
    """Follows the best fit at each value of an unbounded contrast.

    The rise in its loss is convex and has no lowest point, so it either falls steadily one way or is zero.
    """

    fit: Fit
    contrast: Floats

    def profile(self, critical: float) -> Task[Floats]:
        """The signed root of the likelihood ratio, and the distances to the limits below and above."""
        here = yield from approach(ConstrainedObjective.of(self.fit, self.contrast), self.fit.parameters)
        if not here.converged:
            return np.full(3, np.nan)
        below = yield from self._distance(here, -1, critical)
        above = math.inf
        if below == math.inf:
            above = yield from self._distance(here, 1, critical)
        if below == above == math.inf:
            return np.array([0.0, below, above])

        value = float(self.contrast @ self.fit.parameters)
        zero = yield from self._refit_at(here, -value)
        root = math.sqrt(2 * self._rise(zero)) if zero.converged else math.nan
        # The prior may hold the estimate short of a limit, and the interval then reaches back to it. If that
        # takes in a zero which the test would reject, the two disagree even on the sign, so there is no test.
        if value <= 0 < value - below or value + above < 0 <= value:
            root = math.nan
        return np.array([root if above == math.inf else -root, max(below, 0.0), max(above, 0.0)])

    def _distance(self, here: Solution, side: int, critical: float) -> Task[float]:
        """How far the limit on this side lies from the estimate, by Newton's method."""
        assert self.fit.information is not None
        error = math.sqrt(self.contrast @ self.fit.information.solve(self.contrast))
        for _ in range(_MOST_REFITS):
            distance = side * self._shift(here)
            slope = side * profile_slope(here)
            rise = self._rise(here)
            root = math.sqrt(2 * rise)
            longest = 2 * error + abs(distance) / 2
            if rise < _FLAT:
                if distance > _FURTHEST * error:
                    return math.inf
                step = longest
            elif slope <= 0:
                return math.inf
            elif root < critical:
                step = min((critical - root) * root / slope, longest)
            else:
                # From beyond the limit, a step along the convex rise itself can't overshoot.
                step = (critical**2 / 2 - rise) / slope
            if abs(critical - root) < CLOSE_ENOUGH * critical:
                return distance + step
            here = yield from self._refit_after(here, side * step)
            if not here.converged:
                break
        return math.nan

    def _refit_at(self, here: Solution, shift: float) -> Task[Solution]:
        """The fit where the contrast has moved by `shift` from the estimate, in as many steps as it takes."""
        for _ in range(_MOST_REFITS):
            here = yield from self._refit_after(here, shift - self._shift(here))
            if not here.converged or math.isclose(self._shift(here), shift, rel_tol=1e-7, abs_tol=1e-300):
                break
        return here

    def _refit_after(self, here: Solution, step: float) -> Task[Solution]:
        """The fit after a step in the contrast, or part of it if the whole would put cuts out of order."""
        assert self.fit.information is not None
        objective = ConstrainedObjective.of(self.fit, self.contrast)
        # The curvature at the estimate says how the rest should follow. Far out, little of it is left.
        direction = ConstrainedCurvature(self.fit.information, self.contrast).direction
        for _ in range(_MOST_REFITS):
            found = yield from approach(objective, here.parameters + step * direction)
            if math.isfinite(found.value):
                break
            step /= 2
        return found

    def _shift(self, here: Solution) -> float:
        return float(self.contrast @ (here.parameters - self.fit.parameters))

    def _rise(self, here: Solution) -> float:
        return max(here.value - self.fit.value, 0.0)
