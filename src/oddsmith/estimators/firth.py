"""Firth's method: maximum likelihood under Jeffreys' prior, which removes most bias and is always finite."""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities, Ability, comparison_refusal, path_refusal
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.firth.objective import FirthObjective, highest_peak
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.starting import starting_values
from oddsmith.solve.unpenalised import FullRank, check_converged, drop_aliased


@dataclass(frozen=True)
class Firth(Estimator):
    """Maximises the log-likelihood plus half the log-determinant of the information."""

    @property
    def name(self) -> str:
        """As `penalty` takes it."""
        return "firth"

    @property
    def title(self) -> str:
        """In full."""
        return "Firth's penalised likelihood"

    @property
    def abilities(self) -> Abilities:
        """Tests and intervals come from the penalised likelihood, which no other fit shares."""
        refusals = {
            Ability.ROBUST_ERRORS: "is for maximum likelihood. After Firth's method, robust and clustered "
            "errors are too small for the very terms that separate. Merge or remove those terms, "
            "and fit again.",
            Ability.COMPARISON: comparison_refusal(f"fitted by {self.name}"),
            Ability.PENALTY_PATH: path_refusal(self.name),
        }
        return Abilities(maximises_likelihood=False, refusals=refusals)

    def suits(self, family: Family) -> bool:
        """Only binary logistic regression.

        Jeffreys' prior removes the bias only under the canonical link, and the gradient here is the logit's.
        """
        return family.is_binary_logit

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Fit the columns that aren't aliased, or refuse a model that the method doesn't suit."""
        if not self.suits(family):
            raise _unsuited(family)
        return self.fit_full_rank(drop_aliased(Problem.of(engine, family)))

    def fit_full_rank(self, full_rank: FullRank) -> Fit:
        """Climb to the peak of the penalised likelihood, and correct the intercept for prediction."""
        announce("Fitting by Firth's method")
        problem = full_rank.problem
        objective = FirthObjective(problem)
        start = starting_values(Objective(problem), full_rank.sample).parameters
        goal = Goal(distance=1e-10, reach=1e-8)
        if full_rank.sample is not None:
            start = _ridge_start(problem, start)
            goal = Goal(distance=1e-7, reach=1e-6)
        solution = problem.run(highest_peak(objective, start, goal))
        check_converged(problem, solution)
        likelihood = problem.run(objective.expand(solution.parameters, Detail.EXACT))
        return Fit(
            estimator=self,
            objective=objective,
            parameters=solution.parameters,
            value=solution.value,
            loss=likelihood.loss,
            information=likelihood.hessian,
            correction=_intercept_correction(problem, solution.parameters),
        )


def _unsuited(family: Family) -> FitError:
    if family.event is None:
        return FitError(f"Firth's method needs two labels. With more, use {option('penalty', 'ridge')}.")
    return FitError(
        f"Firth's method is derived for the logit link, and this model's link is {family.link.name}. "
        f"Leave out the link, or use {option('penalty', 'ridge')}."
    )


def _ridge_start(problem: Problem, start: Floats) -> Floats:
    """Firth's passes over many rows are dear, so plain ones come first, kept finite by a mild ridge."""
    mild = Objective(problem, ridge=0.1 * (problem.weakest * problem.engine.design.scales) ** 2)
    return problem.run(minimise(mild, start, Goal(distance=1e-4, reach=0.3, hessians=12))).parameters


def _intercept_correction(problem: Problem, parameters: Floats) -> float:
    """Firth's estimates lean towards one half. This shift makes the predicted events total the observed."""
    if not problem.has_intercept:
        return 0.0
    assert problem.rank is not None
    is_intercept = np.arange(len(parameters)) == 0
    intercept_only = replace(problem, kept=is_intercept, rank=replace(problem.rank, rotation=None))
    guide = FactoredHessian(np.diag(is_intercept / np.sqrt(problem.engine.totals.min())))
    goal = Goal(distance=1e-10, reach=1e-9)
    solution = problem.run(minimise(Objective(intercept_only), parameters, goal, guide))
    check_converged(problem, solution)
    return float(solution.parameters[0] - parameters[0])
