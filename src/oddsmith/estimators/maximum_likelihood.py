"""The default estimator: maximum likelihood where it exists, and something finite where it doesn't.

No estimate exists if the data are separated. The fit is then the first of these that applies:

1. Too many coefficients for the rows: ridge, with its strength chosen by cross-validation.
2. A small table that suits Firth's method: that.
3. Only some rows separated: the limit of maximum likelihood. A factor with many rare levels has them shrunk.
4. All rows separated, or nearly: Firth's method if it suits, and ridge if not.

Firth's method is derived for binary logistic regression, so it never suits another family or link.
"""

from dataclasses import dataclass

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities, Ability, path_refusal
from oddsmith.estimators.firth import Firth
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.estimators.limit import fit_in_limit
from oddsmith.estimators.penalised import Penalised
from oddsmith.estimators.rare_levels import factors_to_shrink, shrunk_columns
from oddsmith.family.family import Family
from oddsmith.solve.penalised.penalties import Ridge
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation import detect
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.unpenalised import MOST_UNPENALISED, drop_aliased, maximise_likelihood

# Up to this many rows, a separated table gains by Firth's correction of every term's bias.
SMALL_TABLE = 300
# A limit takes tens of Hessians, so a table with more coefficients than this counts as wide.
MOST_IN_LIMIT = 2000
# Dropping aliased columns is unlikely to save more coefficients than this.
_MOST_ALIASED = 200


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """Maximum likelihood by Newton's method, with the fallbacks above for separated data."""

    @property
    def name(self) -> str:
        """Short for maximum-likelihood estimate."""
        return "mle"

    @property
    def title(self) -> str:
        """In full."""
        return "maximum likelihood"

    @property
    def abilities(self) -> Abilities:
        """All but those that belong to another method."""
        refusals = {
            Ability.PROFILE_TESTS: f"is for Firth's method. Fit with {option('penalty', 'firth')}.",
            Ability.PENALTY_PATH: path_refusal(self.name),
        }
        return Abilities(maximises_likelihood=True, refusals=refusals)

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Look for evident separation, drop the aliased columns, and maximise the likelihood."""
        problem = Problem.of(engine, family)
        if separation := detect.before_fitting(problem):
            return self._despite_separation(problem, separation, start=None)

        full_rank = drop_aliased(problem)
        search = maximise_likelihood(full_rank)
        solution = search.solution
        if search.separation:
            return self._despite_separation(full_rank.problem, search.separation, solution.parameters)
        return Fit(
            estimator=self,
            objective=search.objective,
            parameters=solution.parameters,
            value=solution.value,
            loss=solution.value,
            information=solution.hessian,
        )

    def _despite_separation(self, problem: Problem, separation: Separation, start: Floats | None) -> Fit:
        """The four fallbacks, in order. `start` is where a plain fit had got to."""
        totals = problem.engine.totals
        shrunk = factors_to_shrink(problem.engine.design.encoding, separation)
        unshrunk = replace(problem, kept=problem.kept & ~shrunk_columns(shrunk, len(problem.kept)))
        most_for_firth = 0 if shrunk else _most_for_firth(problem)
        most = max(_most_in_limit(totals), most_for_firth)

        is_far_too_wide = unshrunk.free_count > min(most + _MOST_ALIASED, MOST_UNPENALISED)
        if is_far_too_wide or (shrunk and problem.free_count > MOST_IN_LIMIT):
            return _ridge(problem, replace(separation, extent="wide"))
        full_rank = drop_aliased(unshrunk)
        if full_rank.problem.free_count > most:
            return _ridge(problem, replace(separation, extent="wide"))

        suits_firth = full_rank.problem.free_count <= most_for_firth
        if suits_firth and totals.sum() <= SMALL_TABLE:
            return replace(Firth().fit_full_rank(full_rank), separation=separation)

        if fit := fit_in_limit(self, full_rank, separation, shrunk, start):
            return fit

        whole = replace(separation, extent="whole")
        if suits_firth:
            return replace(Firth().fit_full_rank(full_rank), separation=whole)
        return _ridge(problem, whole)


def _ridge(problem: Problem, separation: Separation) -> Fit:
    fit = Penalised(Ridge()).estimate(problem.engine, problem.family)
    return replace(fit, separation=separation)


def _most_for_firth(problem: Problem) -> float:
    """Ten coefficients, or one for five rows of the rarer label. With more, Firth's method predicts badly."""
    if not Firth().suits(problem.family):
        return 0
    return max(10, float(problem.engine.totals.min()) / 5)


def _most_in_limit(totals: Floats) -> float:
    """One coefficient for each row outside the commonest label, or two if each still has ten rows in all."""
    rarer = totals.sum() - totals.max()
    most = max(rarer, min(2 * rarer, totals.sum() / 10))
    return float(min(most, MOST_IN_LIMIT))
