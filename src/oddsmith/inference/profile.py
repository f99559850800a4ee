"""Profile-likelihood limits and tests for linear contrasts of the parameters.

The profile is the best objective with the contrast held at a value. The root of twice its rise is nearly a
straight line in that value, and its slope comes free with each refit, so Newton's method finds a limit in two
or three refits. All start from the full model's Hessian, and all limits share their passes over the rows.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.caching import cached_property
from oddsmith.base.distributions import critical_value
from oddsmith.base.progress import announce
from oddsmith.base.threads import own_threads
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.refits import best_value, checked_rise, higher_peak, other_peaks, refit_goal
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.newton import Solution, minimise
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Problem

_MOST_REFITS = 80
_MOST_HALVINGS = 50
_MOST_TRIES = 4
# A last Newton step from this close to the critical value leaves an error of about its square.
_CLOSE = 3e-4


class _LostError(Exception):
    """The profile is too flat or too steep to follow any further."""


@dataclass(frozen=True)
class Across:
    """A curvature whose steps leave a contrast as it is."""

    whole: Curvature
    contrast: Floats

    @property
    def exact(self) -> bool:
        return self.whole.exact

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def along(self) -> Floats:
        """The cheapest way to raise the contrast by 1. NaN where no curvature is left, which ends a refit."""
        direction = self.whole.solve(self.contrast)
        result: Floats = direction / max(float(direction @ self.contrast), 1e-300)
        return result

    def solve(self, gradient: Floats) -> Floats:
        step = self.whole.solve(gradient - self.contrast * (self.along @ gradient))
        result: Floats = step - self.along * (self.contrast @ step)
        return result


@dataclass(frozen=True, kw_only=True)
class Tied(Objective):
    """Another objective, searched with a contrast staying where it starts."""

    free: Objective
    contrast: Floats

    @property
    def hessian_cost(self) -> float:
        return self.free.hessian_cost

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        point = yield from self.free.at(parameters, detail)
        return replace(point, curvature=point.curvature and Across(point.curvature, self.contrast))


class _Place(NamedTuple):
    """A point on the profile: the contrast has moved by `shift`, and the objective has risen by `rise`."""

    shift: float
    parameters: Floats
    rise: float
    slope: float
    guide: Across

    def start_for(self, shift: float) -> Floats:
        return self.parameters + (shift - self.shift) * self.guide.along


def profile_contrasts(estimate: Fit, contrasts: Sequence[Floats], level: float) -> Floats:
    """A row for each contrast: the signed root of its likelihood ratio (Firth's method only), and how far
    below and above its estimate the limits lie."""
    announce("Profiling the likelihood")
    critical, tested = critical_value(level), estimate.method == "firth"

    def tasks() -> Iterator[Task[float]]:
        for contrast in contrasts:
            yield from [_signed_root(estimate, contrast)] if tested else []
            yield from (_outermost_limit(estimate, side * contrast, critical) for side in (-1, 1))

    with own_threads():
        answers = estimate.problem.run_together(list(map(_or_undefined, tasks())))
    found = np.reshape(answers, (len(contrasts), 2 + tested))
    if not tested:
        return np.column_stack([np.full(len(found), np.nan), found])
    # A limit that falls short of a zero which the test doesn't reject has missed a peak.
    values = np.reshape(contrasts, (len(found), len(estimate.parameters))) @ estimate.parameters
    is_short = found[:, 1:] < np.column_stack([values, -values])
    found[:, 1:][is_short & (np.abs(found[:, :1]) < (1 - _CLOSE) * critical)] = np.nan
    return found


def _or_undefined(task: Task[float]) -> Task[float]:
    """A profile that can't be followed has no limit, and shouldn't cost the user the others."""
    try:
        return (yield from task)
    except _LostError:
        return math.nan


def profile_parameters(estimate: Fit, level: float, wanted: Flags | None = None) -> Floats:
    """The same for each parameter, with the intercepts taken where the columns are zero."""
    problem = estimate.problem
    contrasts = about_zero(problem)
    result = np.full((len(contrasts), 3), np.nan)
    wanted = problem.free if wanted is None else wanted
    result[wanted] = profile_contrasts(estimate, list(contrasts[wanted]), level)
    return result


def about_zero(problem: Problem) -> Floats:
    """The matrix that takes parameters for centred columns to those for the columns as they are."""
    contrasts = np.eye(problem.family.size)
    for parameters in problem.family.layout:
        contrasts[parameters[0], parameters[1:]] = -problem.engine.design.centres[1:]
    return contrasts


def _peak(estimate: Fit, contrast: Floats) -> _Place:
    assert estimate.information is not None
    return _Place(0.0, estimate.parameters, 0.0, 0.0, Across(estimate.information, contrast))


def _outermost_limit(estimate: Fit, contrast: Floats, critical: float) -> Task[float]:
    """Around each high peak are values that aren't rejected. The interval spans them all."""
    ceiling = best_value(estimate) + critical**2 / 2
    peaks = [(0.0, _peak(estimate, contrast))] if estimate.value <= ceiling else []
    for peak in other_peaks(estimate):
        if peak.value <= ceiling:
            place = _Place(0.0, peak.parameters, 0.0, 0.0, Across(peak.curvature, contrast))
            peaks.append((float(contrast @ (peak.parameters - estimate.parameters)), place))
    shift, place = max(peaks, key=lambda peak: peak[0])
    return shift + (yield from _limit(estimate, place, critical))


def _limit(estimate: Fit, peak: _Place, critical: float) -> Task[float]:
    here, inside, contrast = peak, peak, peak.guide.contrast
    shift, outside = critical * math.sqrt(contrast @ here.guide.whole.solve(contrast)), math.inf
    for _ in range(_MOST_REFITS):
        here = yield from _towards(estimate, here, shift)
        is_close = abs(critical - math.sqrt(2 * here.rise)) < _CLOSE * critical
        if is_close and (higher := (yield from _higher(estimate, here))):
            here, outside = higher, math.inf
        root = math.sqrt(2 * here.rise)
        if root < critical:
            inside = here
        else:
            outside = here.shift
        shift = here.shift + (critical - root) * root / here.slope if here.slope > 0 else math.inf
        if abs(critical - root) < _CLOSE * critical and math.isfinite(shift):
            return shift
        # A refit from afar may have found a lower peak of Firth's likelihood. Those from inside are trusted.
        if here is inside and outside < 1.01 * inside.shift:
            outside = math.inf
        if not inside.shift < shift < min(outside, 3 * here.shift):
            here, shift = inside, (inside.shift + outside) / 2 if outside < math.inf else 3 * here.shift
    return math.nan


def _signed_root(estimate: Fit, contrast: Floats) -> Task[float]:
    here, value = _peak(estimate, contrast), float(contrast @ estimate.parameters)
    zero = here._replace(shift=-value, parameters=here.start_for(-value), rise=math.inf)
    with suppress(_LostError):
        for _ in range(_MOST_REFITS):
            here = yield from _towards(estimate, here, -value)
            if here.shift == -value:
                zero = here
                break
    rise = ((yield from _higher(estimate, zero)) or zero).rise
    return math.copysign(math.sqrt(2 * rise), value) if rise < math.inf else math.nan


def _towards(estimate: Fit, here: _Place, shift: float) -> Task[_Place]:
    """The profile at `shift`, or on the way there if that is too far to reach in one refit."""
    objective = Tied(estimate.problem, free=estimate.objective, contrast=here.guide.contrast)
    for _ in range(_MOST_TRIES):
        shift = yield from _within_reach(estimate, here, shift)
        solution = yield from minimise(objective, here.start_for(shift), refit_goal(estimate), here.guide)
        if solution.converged:
            return _place(estimate, shift, solution)
        shift = (shift + here.shift) / 2
    raise _LostError


def _higher(estimate: Fit, here: _Place) -> Task[_Place | None]:
    """The profile at the same shift, if it is on another peak."""
    contrast, value = here.guide.contrast, best_value(estimate) + here.rise
    objective = Tied(estimate.problem, free=estimate.objective, contrast=contrast)
    solution = yield from higher_peak(estimate, objective, contrast[None], here.parameters, value)
    return None if solution is None else _place(estimate, here.shift, solution)


def _place(estimate: Fit, shift: float, solution: Solution) -> _Place:
    guide, rise = solution.curvature, checked_rise(estimate, solution.value - best_value(estimate))
    if not solution.converged or math.isnan(rise):
        raise _LostError
    assert isinstance(guide, Across)
    return _Place(shift, solution.parameters, rise, float(solution.last.gradient @ guide.along), guide)


def _within_reach(estimate: Fit, here: _Place, shift: float) -> Task[float]:
    """A long step can put cuts out of order, or leave no information for Firth's penalty. So shorten it."""
    if not (estimate.problem.family.shares_slopes or estimate.method == "firth"):
        return shift
    ceiling = estimate.value + 2 * here.rise + 20 + abs(estimate.value)
    for _ in range(_MOST_HALVINGS):
        if (yield from estimate.objective.at(here.start_for(shift), Detail.SLOPE)).value < ceiling:
            return shift
        shift = (shift + here.shift) / 2
    raise _LostError
