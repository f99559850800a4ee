"""Profile-likelihood limits and tests for linear contrasts of the parameters.

The profile is the best objective with the contrast held at a value. The root of twice its rise is nearly a
straight line in that value, and its slope comes free with each refit, so Newton's method finds a limit in two
or three refits. All start from the full model's Hessian, and all limits share their passes over the rows.

A contrast's profile is summed up in three numbers, which make a row of an array: the signed root of its
likelihood ratio against zero, and how far below and how far above its estimate the limits lie.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import critical_value
from oddsmith.base.errors import LimitError
from oddsmith.base.progress import announce
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import own_threads
from oddsmith.base.words import option
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.refits import best_value, checked_rise, higher_peak, other_peaks, refit_goal
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.newton import Solution, minimise
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.strategy import Strategy

MOST_PROFILED_CONTRASTS = 5_000
# A last Newton step from this close to the critical value leaves an error of about its square.
CLOSE_ENOUGH = 3e-4

_MOST_REFITS = 80
_MOST_HALVINGS = 50
_MOST_TRIES = 4


def profile_parameters(fit: Fit, level: float, wanted: Flags | None = None) -> Floats:
    """The profile of each `wanted` parameter, with the intercepts taken where the columns are zero."""
    if wanted is None:
        wanted = fit.problem.free
    contrasts = fit.problem.about_zero()
    profiles = np.full((len(contrasts), 3), np.nan)
    profiles[wanted] = profile_contrasts(fit, list(contrasts[wanted]), level)
    return profiles


def profile_contrasts(fit: Fit, contrasts: Sequence[Floats], level: float) -> Floats:
    """The profile of each contrast. It holds a test only if the fit prefers such tests to Wald's."""
    announce("Profiling the likelihood")
    critical = critical_value(level)
    has_tests = fit.abilities.has(Ability.PROFILE_TESTS)
    tasks = []
    for contrast in contrasts:
        if has_tests:
            tasks.append(_signed_root(fit, contrast))
        tasks.append(_outermost_limit(fit, -contrast, critical))
        tasks.append(_outermost_limit(fit, contrast, critical))
    with own_threads():
        answers = fit.problem.run_together([_nan_if_lost(task) for task in tasks])

    if not has_tests:
        return np.column_stack([np.full(len(contrasts), np.nan), np.reshape(answers, (-1, 2))])
    profiles = np.reshape(answers, (-1, 3))
    # A limit that falls short of a zero which the test doesn't reject has missed a peak.
    values = np.array([contrast @ fit.parameters for contrast in contrasts])
    is_short = profiles[:, 1:] < np.column_stack([values, -values])
    accepts_zero = np.abs(profiles[:, :1]) < (1 - CLOSE_ENOUGH) * critical
    profiles[:, 1:][is_short & accepts_zero] = np.nan
    return profiles


def scaled_profiles(profiles: Floats, factors: Floats) -> Floats:
    """The profiles of some contrasts once each has been multiplied by its factor."""
    roots, below, above = profiles.T
    with np.errstate(invalid="ignore"):
        distances = np.where(factors > 0, [below, above], [above, below]) * np.abs(factors)
    return np.column_stack([roots * np.sign(factors), *distances])


def profile_work(fit: Fit) -> float:
    """What one profile costs, in rows times squared parameters. A weight counts as so many rows."""
    return float(fit.problem.engine.totals.sum() * fit.problem.free_count**2)


def check_profile_count(count: int) -> None:
    """Refuse to profile so many contrasts that it would never end."""
    if count > MOST_PROFILED_CONTRASTS:
        raise LimitError(
            f"That needs {count:,} profiles, and the limit is {MOST_PROFILED_CONTRASTS:,}. "
            f"Name the levels to compare, or use {option('interval', 'wald')}."
        )


# Refits with a contrast held.


class ConstrainedCurvature(Struct, frozen=True, dict=True):
    """A curvature whose Newton steps leave a contrast as it is."""

    unconstrained: Curvature
    contrast: Floats

    @property
    def exact(self) -> bool:
        """Whether it comes from the true Hessian."""
        return self.unconstrained.exact

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def direction(self) -> Floats:
        """The cheapest way to raise the contrast by 1. NaN where no curvature is left, which ends a refit."""
        direction = self.unconstrained.solve(self.contrast)
        return direction / max(float(direction @ self.contrast), 1e-300)

    def solve(self, gradient: Floats) -> Floats:
        """Newton's step among those that don't change the contrast."""
        step = self.unconstrained.solve(gradient - self.contrast * (self.direction @ gradient))
        return np.asarray(step - self.direction * (self.contrast @ step))


class ConstrainedObjective(Objective, frozen=True, kw_only=True):
    """An objective that is minimised with a contrast staying where it starts."""

    unconstrained: Objective
    contrast: Floats

    @classmethod
    def of(cls, fit: Fit, contrast: Floats) -> "ConstrainedObjective":
        """The fit's own objective, with the contrast held."""
        return cls(fit.problem, unconstrained=fit.objective, contrast=contrast)

    @property
    def strategy(self) -> Strategy:
        """That of the unconstrained objective."""
        return self.unconstrained.strategy

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        """The unconstrained objective's value and gradient, with a constrained curvature."""
        point = yield from self.unconstrained.at(parameters, detail)
        if point.curvature is None:
            return point
        return replace(point, curvature=ConstrainedCurvature(point.curvature, self.contrast))


# Following one profile.


class _LostProfileError(Exception):
    """The profile is too flat or too steep to follow any further."""


def _nan_if_lost(task: Task[float]) -> Task[float]:
    """A profile that can't be followed has no limit, and shouldn't cost the user the others."""
    try:
        return (yield from task)
    except _LostProfileError:
        return math.nan


class _ProfilePoint(Struct, frozen=True):
    """The best fit once the contrast has moved by `shift`.

    There the objective lies `rise` above its least value, and has this `slope` in the contrast.
    """

    parameters: Floats
    curvature: ConstrainedCurvature
    shift: float = 0.0
    rise: float = 0.0
    slope: float = 0.0

    @property
    def root(self) -> float:
        """The root of the likelihood-ratio statistic."""
        return math.sqrt(2 * self.rise)

    def start_for(self, shift: float) -> Floats:
        """Where the best fit at another shift would be, if the objective were quadratic."""
        return self.parameters + (shift - self.shift) * self.curvature.direction


def _at_estimate(fit: Fit, contrast: Floats) -> _ProfilePoint:
    assert fit.information is not None
    return _ProfilePoint(fit.parameters, ConstrainedCurvature(fit.information, contrast))


def _outermost_limit(fit: Fit, contrast: Floats, critical: float) -> Task[float]:
    """How far above the estimate the upper limit lies.

    Firth's likelihood may have several peaks, each with values that aren't rejected. The interval spans all.
    """
    ceiling = best_value(fit) + critical**2 / 2
    peaks = [_at_estimate(fit, contrast)] if fit.value <= ceiling else []
    for peak in other_peaks(fit):
        if peak.value <= ceiling:
            peaks.append(_ProfilePoint(peak.parameters, ConstrainedCurvature(peak.curvature, contrast)))
    shifts = [float(contrast @ (peak.parameters - fit.parameters)) for peak in peaks]
    outermost = int(np.argmax(shifts))
    return shifts[outermost] + (yield from _limit(fit, peaks[outermost], critical))


def _limit(fit: Fit, peak: _ProfilePoint, critical: float) -> Task[float]:
    """The shift from a peak at which the root reaches the critical value.

    Newton's method starts at Wald's limit. The answer stays between a point `inside` the interval and a shift
    `outside` it, and a step that would leave that bracket gives way to bisection.
    """
    contrast = peak.curvature.contrast
    shift = critical * math.sqrt(contrast @ peak.curvature.unconstrained.solve(contrast))
    here = inside = peak
    outside = math.inf
    for _ in range(_MOST_REFITS):
        here = yield from _refit_towards(fit, here, shift)
        if _is_close(here.root, critical) and (higher := (yield from _on_higher_peak(fit, here))):
            here = higher
            outside = math.inf
        if here.root < critical:
            inside = here
        else:
            outside = here.shift

        shift = math.inf
        if here.slope > 0:
            shift = here.shift + (critical - here.root) * here.root / here.slope
        if _is_close(here.root, critical) and math.isfinite(shift):
            return shift

        # A refit from afar may have found a lower peak of Firth's likelihood. Those from inside are trusted.
        if here is inside and outside < 1.01 * inside.shift:
            outside = math.inf
        if not inside.shift < shift < min(outside, 3 * here.shift):
            shift = (inside.shift + outside) / 2 if outside < math.inf else 3 * here.shift
            here = inside
    return math.nan


def _is_close(root: float, critical: float) -> bool:
    return abs(critical - root) < CLOSE_ENOUGH * critical


def _signed_root(fit: Fit, contrast: Floats) -> Task[float]:
    """The root of the likelihood ratio against a contrast of zero, with the estimate's sign."""
    here = _at_estimate(fit, contrast)
    value = float(contrast @ fit.parameters)
    zero = replace(here, shift=-value, parameters=here.start_for(-value), rise=math.inf)
    with suppress(_LostProfileError):
        for _ in range(_MOST_REFITS):
            here = yield from _refit_towards(fit, here, -value)
            if here.shift == -value:
                zero = here
                break
    best = (yield from _on_higher_peak(fit, zero)) or zero
    return math.copysign(best.root, value) if best.rise < math.inf else math.nan


def _refit_towards(fit: Fit, here: _ProfilePoint, shift: float) -> Task[_ProfilePoint]:
    """The profile at `shift`, or on the way there if that is too far to reach in one refit."""
    objective = ConstrainedObjective.of(fit, here.curvature.contrast)
    for _ in range(_MOST_TRIES):
        shift = yield from _within_reach(fit, here, shift)
        solution = yield from minimise(objective, here.start_for(shift), refit_goal(fit), here.curvature)
        if solution.converged:
            return _profile_point(fit, shift, solution)
        shift = (shift + here.shift) / 2
    raise _LostProfileError


def _within_reach(fit: Fit, here: _ProfilePoint, shift: float) -> Task[float]:
    """Halve a step until its objective is moderate.

    A long one can put cuts out of order, leave no information for Firth's penalty, or run into a link's
    steep tail. None of that can befall the plain logit.
    """
    family = fit.problem.family
    if fit.objective.is_convex and family.link.is_logit and not family.is_ordered:
        return shift
    ceiling = fit.value + 2 * here.rise + 20 + abs(fit.value)
    for _ in range(_MOST_HALVINGS):
        point = yield from fit.objective.at(here.start_for(shift), Detail.GRADIENT)
        if point.value < ceiling:
            return shift
        shift = (shift + here.shift) / 2
    raise _LostProfileError


def _on_higher_peak(fit: Fit, here: _ProfilePoint) -> Task[_ProfilePoint | None]:
    """The profile at the same shift, if it is on another peak of Firth's likelihood."""
    contrast = here.curvature.contrast
    objective = ConstrainedObjective.of(fit, contrast)
    value = best_value(fit) + here.rise
    solution = yield from higher_peak(fit, objective, contrast[None], here.parameters, value)
    return None if solution is None else _profile_point(fit, here.shift, solution)


def _profile_point(fit: Fit, shift: float, solution: Solution) -> _ProfilePoint:
    rise = checked_rise(fit, solution.value - best_value(fit))
    if not solution.converged or math.isnan(rise):
        raise _LostProfileError
    assert isinstance(solution.curvature, ConstrainedCurvature)
    return _ProfilePoint(solution.parameters, solution.curvature, shift, rise, profile_slope(solution))


def profile_slope(solution: Solution) -> float:
    """The derivative of the profile in its contrast, at the solution of a constrained refit."""
    assert isinstance(solution.curvature, ConstrainedCurvature)
    return float(solution.last.gradient @ solution.curvature.direction)
