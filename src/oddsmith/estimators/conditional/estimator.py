"""Conditional logistic regression: each matched set has an intercept, which is conditioned away.

An intercept for each pair can't be estimated along with the slopes: the odds ratios would come out squared.
Given how many cases a set has, its likelihood doesn't involve its intercept at all (solve/conditional/).
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Integers
from oddsmith.base.errors import FitError, LimitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed, option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities, Ability
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.solve.conditional.likelihood import ConditionalLikelihood
from oddsmith.solve.conditional.separation import separating_columns
from oddsmith.solve.conditional.sets import SetEngine
from oddsmith.solve.newton import Solution, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.unpenalised import exact_goal

_MOST_COLUMNS = 2000
# The Hessians that a search gets once separation has been ruled out.
_MOST_HESSIANS = 100
# A standard error this large, over its column's range, may be that of an estimate which is running away.
_DOUBTFUL_ERROR = 1e3


@dataclass(frozen=True)
class Conditional(Estimator):
    """Maximises the exact conditional likelihood by Newton's method."""

    @property
    def name(self) -> str:
        """Short for conditional logistic regression."""
        return "conditional"

    @property
    def title(self) -> str:
        """In full."""
        return "maximum conditional likelihood"

    @property
    def abilities(self) -> Abilities:
        """Errors, tests and intervals, but nothing that needs a row's probability."""
        no_probabilities = (
            "needs probabilities, and a conditional model has none: the intercept of each matched set was "
            "conditioned away. Read its odds ratios instead. Where the sets are samples of a population, "
            "such as clinics, (1 | set) in place of strata(set) gives probabilities."
        )
        cause = "is not available for a conditional model, whose unit is the matched set."
        refusals = {
            Ability.PROBABILITIES: no_probabilities,
            Ability.PROBABILITY_CURVE: no_probabilities,
            Ability.ROBUST_ERRORS: f"{cause} Its usual errors already allow for the sets.",
            Ability.PROFILE_TESTS: f"{cause} Use the terms' likelihood-ratio tests.",
            Ability.INFLUENCE: f"{cause} Fit again without a doubtful set, and compare the estimates.",
            Ability.GOODNESS_OF_FIT: f"{cause} Add a curve or an interaction, and read its test.",
            Ability.SCORE_TESTS: f"{cause} Fit the larger model, and compare the two.",
            Ability.STEPWISE: f"{cause} Fit the formulas that you have in mind, and compare them.",
            Ability.PENALTY_PATH: f"{cause} Take out strata(), and fit with {option('penalty', 'lasso')}.",
        }
        return Abilities(maximises_likelihood=True, refusals=refusals)

    def suits(self, family: Family) -> bool:
        """Only for two labels and the logit is a set's count of cases sufficient for its intercept."""
        return family.event is not None and family.link.is_logit

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Drop the columns that don't vary within sets or are aliased there, and maximise."""
        if not self.suits(family):
            raise _unsuited(family)
        problem = _full_rank_problem(engine)
        objective = Objective(problem)
        solution = _maximise(objective)
        return Fit(
            estimator=self,
            objective=objective,
            parameters=solution.parameters,
            value=solution.value,
            loss=solution.value,
            information=solution.hessian,
        )


def _full_rank_problem(engine: Engine) -> Problem:
    encoding = engine.design.encoding
    name = ":".join(encoding.strata)
    if encoding.width > _MOST_COLUMNS:
        raise LimitError(
            f"The model has {encoding.width - 1:,} coefficients, and with strata() the limit is "
            f"{_MOST_COLUMNS - 1:,}. Merge rare levels, or use fewer columns."
        )
    sets = SetEngine(engine)
    if not sets.counts.sets:
        raise FitError(
            f"No set of {name} has both a case and a control, so there is nothing to compare. "
            "In strata(), name the column that a case shares with its controls."
        )
    candidates = encoding.spans > 0
    candidates[0] = False
    rank = find_rank(sets, candidates)
    if not rank.kept.any():
        terms = [effect.name for effect in encoding.effects]
        raise FitError(
            f"No term varies within a set of {name} that has both a case and a control, so matching has "
            f"removed the effect of {listed(terms)}. Add a term on which the rows weren't matched."
        )
    return Problem(sets, ConditionalLikelihood(encoding.width), rank.kept, rank)


def _maximise(objective: Objective) -> Solution:
    """Quick convergence shows that a maximum exists, so only a slow or vague search is doubted."""
    problem = objective.problem
    encoding = problem.engine.design.encoding
    goal = exact_goal(problem)
    solution = problem.run(minimise(objective, problem.null_point, goal))
    errors = np.sqrt(solution.hessian.inverse.diagonal()) * encoding.spans
    if solution.converged and errors.max() < _DOUBTFUL_ERROR:
        return solution
    if (columns := separating_columns(problem)) is not None:
        raise _separated(encoding, columns)
    solution = problem.run(minimise(objective, solution.parameters, replace(goal, hessians=_MOST_HESSIANS)))
    if not solution.converged:
        moves = np.abs(solution.step) * encoding.spans
        names = encoding.effects_of(np.flatnonzero(problem.kept & ~(moves < 0.1 * moves.max())))
        raise FitError(
            f"The fit didn't converge: the estimates for {listed(names)} were still moving, because the "
            "likelihood is flat there to within rounding. Look for extreme values or near copies among "
            "those columns."
        )
    return solution


def _separated(encoding: Encoding, columns: Integers) -> FitError:
    names = [encoding.column_names[column] for column in columns]
    subject = names[0] if len(names) == 1 else f"a combination of {listed(names)}"
    terms = listed(encoding.effects_of(columns), joiner="or")
    return FitError(
        f"The cases are separated from their controls by {subject}: in every set where it varies, the cases "
        "lie on the same side. So the odds ratio has no finite estimate, and would only run to zero or "
        f"infinity. Leave out {terms}, or merge rare levels, and report those sets' counts instead."
    )


def _unsuited(family: Family) -> FitError:
    if family.event is None:
        return FitError(
            f"strata() needs two labels, cases and controls, and the outcome has {family.labels}. "
            "Merge labels, or fit each against the controls on its own rows."
        )
    return FitError(
        f"strata() needs the logit link, and this model's link is {family.link.name}: under no other can a "
        "set's intercept be conditioned away. Leave out the link, or write (1 | set) for a mixed model."
    )
