"""A penalised problem at any strength: single fits, the fits of folds, and paths."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.records import cached_property, replace
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.penalised.lasso import PenalisedSearch, proximal_newton
from oddsmith.solve.penalised.penalties import ElasticNet, Scaling, column_deviations, common_scales
from oddsmith.solve.penalised.wide import descend
from oddsmith.solve.problem import Problem
from oddsmith.solve.starting import Start, draw_sample, safe_start, starting_values
from oddsmith.solve.strategy import Detail, Tolerances

# Strengths within this factor of each other are fitted together, at most so many at a time.
_NEIGHBOURHOOD = 1.55
_MOST_TOGETHER = 12


class PathPoint(Struct, frozen=True):
    """The fit at one strength."""

    strength: float
    parameters: Floats


class PenalisedProblem(Struct, frozen=True, dict=True):
    """The penalty acts on each parameter times its column's entry in `scales`; the intercept's is zero.

    `mix` and `standardize` are as in `ElasticNet`.
    """

    problem: Problem
    scales: Floats
    mix: float
    standardize: Scaling

    @classmethod
    def of(cls, engine: Engine, family: Family, penalty: ElasticNet) -> "PenalisedProblem":
        """Measure the columns, and leave out those that are constant."""
        encoding = engine.design.encoding
        standardize = penalty.standardize
        scales = column_deviations(engine) if standardize else np.ones(encoding.width)
        if standardize == "common":
            deviations = scales
            scales = common_scales(encoding, deviations)
            if np.array_equal(scales, deviations):
                standardize = True
        kept = (encoding.spans > 0) & (scales > 0)
        kept[0] = encoding.intercept
        scales[0] = 0
        return cls(Problem(engine, family.for_penalty(), kept), scales, penalty.mix, standardize)

    def on(self, engine: Engine) -> "PenalisedProblem":
        """The same penalty on other rows."""
        return replace(self, problem=replace(self.problem, engine=engine))

    @property
    def has_lasso(self) -> bool:
        """Whether any of the penalty is on the slopes' sizes, and so can zero them."""
        return self.mix > 0

    @property
    def tolerances(self) -> Tolerances:
        """Where its fits stop."""
        return self.problem.strategy.tolerances

    @cached_property
    def _parameter_scales(self) -> Floats:
        return self.problem.per_parameter(self.scales)

    def objective(self, strength: float, fold: int | None = None) -> Objective:
        """The smooth part: the loss and the ridge."""
        return Objective(self.problem, strength * (1 - self.mix) * self._parameter_scales**2, fold=fold)

    def penalty_at(self, strength: float, parameters: Floats) -> float:
        """What the whole penalty adds to the loss."""
        sizes = np.abs(parameters) * self._parameter_scales
        return strength * float((1 - self.mix) / 2 * sizes @ sizes + self.mix * sizes.sum())

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation, in its own units."""
        return self.scales if self.standardize is True else column_deviations(self.problem.engine)

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviations of the columns that vary, in the units that are penalised."""
        varies = (self.deviations > 0) & (self.scales > 0)
        if not varies.any():
            return np.ones(1)
        return self.deviations[varies] / self.scales[varies]

    @cached_property
    def _without_slopes(self) -> Floats:
        """The fit of the intercepts alone."""
        problem = self.problem
        if problem.engine.design.encoding.offset is None or not problem.has_intercept:
            return problem.null_point
        intercepts = replace(problem, kept=problem.kept & (self.scales == 0))
        return replace(self, problem=intercepts).fit(1.0)

    @cached_property
    def strongest(self) -> float:
        """The least strength that zeroes every slope; for ridge, one that shrinks them all hard."""
        problem = self.problem
        # On the log-odds scale a slope's information is about the rarest label's total times a variance.
        information = float(problem.engine.totals.min() * self.spreads.max() ** 2)
        ridge = 10 * information * problem.log_odds_per_unit**2
        slopes = problem.free & (self._parameter_scales > 0)
        if not self.has_lasso or not slopes.any():
            return ridge
        gradient = problem.run(Objective(problem).at(self._without_slopes, Detail.GRADIENT)).gradient
        steepest = float(np.max(np.abs(gradient[slopes]) / self._parameter_scales[slopes]))
        return steepest / self.mix or ridge

    def fit(self, strength: float, start: Floats | None = None, margin: float = 1) -> Floats:
        """The parameters at one strength. `margin` makes them so many times more precise than usual."""
        problem = self.problem
        tolerance = max(self.tolerances.fit / margin, 1e-9)
        if self.has_lasso or problem.strategy.is_preconditioned:
            if start is None:
                start = problem.first_point
            return np.asarray(self.fit_together([strength], start[None], tolerance)[0])

        objective = self.objective(strength)
        if start is None:
            first = starting_values(objective, draw_sample(problem.engine))
        else:
            first = Start(problem.run(safe_start(objective, start)))
        goal = Goal(distance=tolerance, reach=self.tolerances.ridge_reach)
        solution = problem.run(minimise(objective, first.parameters, goal, first.guide))
        # Rounding can keep the last digits of the estimates moving long after the objective has settled.
        has_settled = abs(solution.last.gradient @ solution.step) <= 1e-12 * solution.value
        if not (solution.converged or has_settled):
            raise _unconverged(strength)
        return solution.parameters

    def fit_together(
        self, strengths: Sequence[float], starts: Floats, tolerance: float, shares: Floats | None = None
    ) -> Floats:
        """Like fits, side by side. With `shares`, the nth is to fold n, which has that share of the weight.

        A fold has fewer rows than the whole, and gets as much penalty for each.
        """
        searches = []
        for place, (strength, start) in enumerate(zip(strengths, starts, strict=True)):
            fold = None if shares is None else place
            share = 1.0 if shares is None else float(shares[place])
            lasso = share * strength * self.mix * self._parameter_scales
            searches.append(PenalisedSearch(self.objective(share * strength, fold), lasso, start, share))
        safe = self.problem.run_together([safe_start(each.objective, each.parameters) for each in searches])
        for search, start in zip(searches, safe, strict=True):
            search.parameters = start

        if self.has_lasso:
            proximal_newton(self.problem, searches, tolerance)
        if self.problem.strategy.is_preconditioned:
            self._fit_wide([search for search in searches if not search.converged], tolerance)
        elif not self.has_lasso:
            self._fit_ridges(searches, strengths[len(searches) // 2], tolerance)
        for search, strength in zip(searches, strengths, strict=True):
            if not search.converged:
                raise _unconverged(strength)
        return np.array([search.parameters for search in searches])

    def _fit_wide(self, searches: list[PenalisedSearch], tolerance: float) -> None:
        """Several start with the preconditioner of the middle one."""
        parts = None
        if len(searches) > 1:
            middle = searches[len(searches) // 2]
            parts = self.problem.run(middle.objective.hessian_parts(middle.parameters))
        self.problem.run_together([descend(search, tolerance, parts) for search in searches])

    def _fit_ridges(self, searches: list[PenalisedSearch], typical_strength: float, tolerance: float) -> None:
        """They all steer by the Hessian of all rows at their centre, and a fold by its share of that."""
        centre = np.mean([search.parameters for search in searches], axis=0)
        whole = self.problem.run(self.objective(typical_strength).at(centre, Detail.ROUGH))
        assert isinstance(whole.curvature, FactoredHessian)
        # Folds' starts err alike, so a short Newton step on all rows mends them all without a pass.
        step = -whole.curvature.solve(whole.gradient)
        are_folds = searches[0].objective.fold is not None
        takes_step = are_folds and -whole.gradient @ step < 0.1 * whole.value
        tasks = []
        for search in searches:
            start = search.parameters
            if takes_step and self.problem.family.are_valid(start + step):
                start = start + step
            guide = FactoredHessian(whole.curvature.whitener / math.sqrt(search.share))
            tasks.append(minimise(search.objective, start, Goal(tolerance, reach=math.inf), guide))
        for search, solution in zip(searches, self.problem.run_together(tasks), strict=True):
            search.parameters = solution.parameters
            search.converged = solution.converged

    def path(self, strengths: Floats, tolerance: float) -> Iterator[Floats]:
        """The fit at each strength, strongest first. Each starts where the fits before it were heading."""
        done = 0
        if self.has_lasso:
            # Where the first slope is about to enter, rounding alone could let it in.
            done = int(np.count_nonzero(strengths >= self.strongest))
            yield from [self._without_slopes] * done
        history: list[PathPoint] = []
        while done < len(strengths):
            upcoming = strengths[done : done + _MOST_TOGETHER]
            neighbours = upcoming[upcoming * _NEIGHBOURHOOD >= upcoming[0]].tolist()
            starts = np.array([self.extrapolate(history, strength) for strength in neighbours])
            points = self.fit_together(neighbours, starts, tolerance)
            history = [*history, *map(PathPoint, neighbours, points)][-2:]
            done += len(neighbours)
            yield from points

    def extrapolate(self, history: Sequence[PathPoint], strength: float) -> Floats:
        """A start on the line through the last two fits, against the strength's logarithm."""
        if not history:
            return self._without_slopes
        last = history[-1]
        if len(history) == 1:
            return last.parameters
        before = history[-2]
        ahead = math.log(last.strength / strength) / math.log(before.strength / last.strength)
        start = last.parameters + (last.parameters - before.parameters) * min(ahead, 12)
        if self.has_lasso:
            start[(start * last.parameters <= 0) & (self._parameter_scales > 0)] = 0
        return start if self.problem.family.are_valid(start) else last.parameters


def _unconverged(strength: float) -> FitError:
    return FitError(
        f"The fit didn't converge at strength {strength:.4g}, where the objective is flat to within "
        "rounding. Use a stronger penalty, or look for extreme values among the columns."
    )
