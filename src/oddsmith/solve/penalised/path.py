"""A penalised problem at any strength: single fits, the fits of folds, and paths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import FitError
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.family.multinomial import Multinomial
from oddsmith.solve.curvature import Factored
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.penalised.lasso import Fit, proximal_newton
from oddsmith.solve.penalised.penalties import ElasticNet, Scaling, column_deviations, common_scales
from oddsmith.solve.penalised.wide import descend
from oddsmith.solve.problem import Problem
from oddsmith.solve.starting import draw_sample, head_start

# Strengths within this factor of each other are fitted together, at most so many at a time.
_NEIGHBOURHOOD = 1.55
_MOST_TOGETHER = 12


@dataclass(frozen=True)
class Shrinkage:
    """The penalty acts on each parameter times its column's entry in `scales`; the intercept's is zero."""

    problem: Problem
    scales: Floats
    mix: float
    standardize: Scaling

    @classmethod
    def of(cls, engine: Engine, family: Family, penalty: ElasticNet) -> "Shrinkage":
        encoding = engine.design.encoding
        if isinstance(family, Multinomial):
            family = Multinomial(encoding.width, family.labels, symmetric=True)
        scales = column_deviations(engine) if penalty.standardize else np.ones(encoding.width)
        standardize = penalty.standardize
        if standardize == "common":
            deviations = scales
            scales = common_scales(encoding, deviations)
            standardize = True if np.array_equal(scales, deviations) else "common"
        kept = (encoding.spans > 0) & (scales > 0)
        kept[0], scales[0] = encoding.intercept, 0
        return cls(Problem(engine, family, kept), scales, penalty.mix, standardize)

    def on(self, engine: Engine) -> "Shrinkage":
        return replace(self, problem=replace(self.problem, engine=engine))

    @cached_property
    def _weights(self) -> Floats:
        return self.problem.per_parameter(self.scales)

    def objective(self, strength: float, fold: int | None = None) -> Objective:
        """The smooth part: the loss and the ridge."""
        return Objective(self.problem, strength * (1 - self.mix) * self._weights**2, fold=fold)

    def charge(self, strength: float, parameters: Floats) -> float:
        sizes = np.abs(parameters) * self._weights
        return strength * float((1 - self.mix) / 2 * sizes @ sizes + self.mix * sizes.sum())

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation, in its own units."""
        return self.scales if self.standardize is True else column_deviations(self.problem.engine)

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviations of the columns that vary, in the units that are penalised."""
        varying = (self.deviations > 0) & (self.scales > 0)
        return self.deviations[varying] / self.scales[varying] if varying.any() else np.ones(1)

    @cached_property
    def _null(self) -> Floats:
        """The fit without slopes."""
        problem = self.problem
        if problem.engine.design.encoding.offset is None or not problem.kept[0]:
            return problem.null_point
        intercepts = replace(problem, kept=problem.kept & (self.scales == 0))
        return replace(self, problem=intercepts).fit_alone(1.0)

    @cached_property
    def strongest(self) -> float:
        """The least strength that zeroes every slope; for ridge, one that shrinks every slope hard."""
        problem = self.problem
        ridge = 10 * float(problem.engine.totals.min() * self.spreads.max() ** 2)
        slopes = problem.free & (self._weights > 0)
        if not self.mix or not slopes.any():
            return ridge
        gradient = problem.run(Objective(problem).at(self._null, Detail.SLOPE)).gradient
        return float(np.max(np.abs(gradient[slopes]) / self._weights[slopes])) / self.mix or ridge

    @property
    def precision(self) -> float:
        """The `distance` at which a fit stops. The objective's relative error is about its square."""
        return 1e-9 if self.problem.hessian_cost <= 1 else 1e-6 if self.problem.anchors is None else 4e-6

    @property
    def path_precision(self) -> float:
        """Where fits are dear and many, only as much as keeps the objective within 1e-8."""
        return 3e-5 if self.problem.hessian_cost > 1 and self.problem.anchors is None else self.precision

    def fit_alone(self, strength: float, start: Floats | None = None, margin: float = 1) -> Floats:
        """`margin` makes the fit so many times more precise than usual."""
        problem, guide, tolerance = self.problem, None, max(self.precision / margin, 1e-9)
        if self.mix or problem.anchors is not None:
            starts = (problem.null_point if start is None else start)[None]
            return np.asarray(self.fit([strength], starts, tolerance)[0])
        objective = self.objective(strength)
        if start is None:
            start, guide = head_start(objective, draw_sample(problem.engine))
        goal = Goal(tolerance, 1e-6 if problem.hessian_cost <= 1 else 1e-2)
        solution = problem.run(minimise(objective, start, goal, guide))
        # Rounding can keep the last digits of the estimates moving long after the objective has settled.
        if not (solution.converged or abs(solution.last.gradient @ solution.step) <= 1e-12 * solution.value):
            raise _unsettled(strength)
        return solution.parameters

    def fit(
        self, strengths: Sequence[float], starts: Floats, tolerance: float, shares: Floats | None = None
    ) -> Floats:
        """Like fits, side by side. With `shares`, the nth is to fold n, which has that share of the weight.

        A fold has fewer rows than the whole, and gets as much penalty for each.
        """
        fits = []
        for place, (strength, start) in enumerate(zip(strengths, starts, strict=True)):
            fold, share = (None, 1.0) if shares is None else (place, float(shares[place]))
            lasso = share * strength * self.mix * self._weights
            fits.append(Fit(self.objective(share * strength, fold), lasso, start, share))
        if self.mix:
            proximal_newton(self.problem, fits, tolerance)
        if self.problem.anchors is not None:
            self._fit_wide([fit for fit in fits if not fit.settled], tolerance)
        elif not self.mix:
            self._fit_ridges(fits, strengths[len(fits) // 2], tolerance)
        for fit, strength in zip(fits, strengths, strict=True):
            if not fit.settled:
                raise _unsettled(strength)
        return np.array([fit.parameters for fit in fits])

    def _fit_wide(self, fits: list[Fit], tolerance: float) -> None:
        """Several start from the sketch of the middle one."""
        sketch = None
        if len(fits) > 1:
            middle = fits[len(fits) // 2]
            _, _, sketch = self.problem.run(middle.objective.sketch(middle.parameters))
        self.problem.run_together([descend(fit, tolerance, sketch) for fit in fits])

    def _fit_ridges(self, fits: list[Fit], typical: float, tolerance: float) -> None:
        """They all steer by the curvature of all rows at their centre, and a fold by its share of that."""
        centre = np.mean([fit.parameters for fit in fits], axis=0)
        whole = self.problem.run(self.objective(typical).at(centre, Detail.ROUGH))
        assert isinstance(whole.curvature, Factored)
        # Folds' starts err alike, so Newton's step on all rows mends them all without a pass.
        step = -whole.curvature.solve(whole.gradient)
        mends = fits[0].objective.fold is not None and -whole.gradient @ step < 0.1 * whole.value
        tasks = [
            minimise(
                fit.objective,
                self._if_sound(fit.parameters + step * mends, fit.parameters),
                Goal(tolerance, math.inf),
                Factored(whole.curvature.whitener / math.sqrt(fit.share)),
            )
            for fit in fits
        ]
        for fit, solution in zip(fits, self.problem.run_together(tasks), strict=True):
            fit.parameters, fit.settled = solution.parameters, solution.converged

    def path(self, strengths: Floats, tolerance: float) -> Iterator[Floats]:
        """The fit at each strength, strongest first. Each starts where the fits before it were heading."""
        done: list[tuple[float, Floats]] = []
        # Where the first slope is about to enter, rounding alone could let it in.
        first = int(np.count_nonzero(strengths >= self.strongest)) if self.mix else 0
        yield from [self._null] * first
        while first < len(strengths):
            group = strengths[first : first + _MOST_TOGETHER]
            group = group[group * _NEIGHBOURHOOD >= group[0]].tolist()
            starts = np.array([self.extrapolate(done, strength) for strength in group])
            points = self.fit(group, starts, tolerance)
            done = [*done, *zip(group, points, strict=True)][-2:]
            first += len(group)
            yield from points

    def extrapolate(self, done: Sequence[tuple[float, Floats]], strength: float) -> Floats:
        """A start on the line through the last two fits, against the strength's logarithm."""
        if len(done) < 2:
            return done[-1][1] if done else self._null
        (earlier, before), (latest, last) = done[-2:]
        start = last + (last - before) * min(math.log(latest / strength) / math.log(earlier / latest), 12)
        if self.mix:
            start[(start * last <= 0) & (self._weights > 0)] = 0
        return self._if_sound(start, last)

    def _if_sound(self, start: Floats, otherwise: Floats) -> Floats:
        family = self.problem.family
        cuts_cross = family.shares_slopes and (np.diff(start[family.layout[:, 0]]) >= 0).any()
        return otherwise if cuts_cross else start


def _unsettled(strength: float) -> FitError:
    return FitError(
        f"The fit didn't converge at strength {strength:.4g}, where the objective is flat to within "
        "rounding. Use a stronger penalty, or look for extreme values among the columns."
    )
