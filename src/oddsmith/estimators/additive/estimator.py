"""The estimator of an additive model: curves, shrunk factors and pairs, each as smooth as the data say.

1. Fit the terms that the formula names, and estimate their penalties' strengths by REML (solve/additive/).
2. If rows that share a value of a number agree in their residuals, give its repeated values effects.
3. If the formula has `pairs()`, test every pair in the residuals, add the best, and fit again without
   any that their penalties shrink to nothing. Give more knots to a curve that clearly lacks them.
4. Let terms share a strength where the rows can't tell them apart, and fit once more (sharing.py).
5. Work out the covariance and each term's degrees of freedom.
"""

from dataclasses import dataclass, field

from oddsmith.base.errors import DataError, FitError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import CHECK_HELD_OUT, Abilities, Ability
from oddsmith.estimators.additive import stages
from oddsmith.estimators.additive.pairs import with_best_pairs, without_idle_pairs
from oddsmith.estimators.additive.sharing import with_shared_strengths
from oddsmith.estimators.additive.summing_up import sum_up
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.syntax import quoted
from oddsmith.solve.additive.detail import refined_curves
from oddsmith.solve.additive.repeats import repeats_to_add
from oddsmith.solve.additive.sampled_residuals import SampledResiduals
from oddsmith.solve.additive.search import Smoothed, Smoother
from oddsmith.solve.separation.detect import Separation

# The algebra's cost is the cube of the number of parameters.
_MOST_WITH_DETAIL = 6000


@dataclass(frozen=True)
class Additive(Estimator):
    """Minimises the negative log-likelihood plus each term's penalties, whose strengths it estimates."""

    design_effects: stages.DesignEffects = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Short for generalised additive model."""
        return "additive"

    @property
    def title(self) -> str:
        """In full."""
        return "penalised likelihood, with smoothness by REML"

    @property
    def abilities(self) -> Abilities:
        """Wald's errors, from the Bayesian covariance, but nothing that needs a plain likelihood."""
        cause = "is for fits without a penalty, and this model's s() terms have one."
        by_wald = f"{cause} Use Wald's tests and intervals, which allow for it."
        refusals = {
            Ability.ROBUST_ERRORS: f"{cause} If rows depend on each other, fit with their cluster.",
            Ability.PROFILE_INTERVALS: by_wald,
            Ability.PROFILE_TESTS: by_wald,
            Ability.LIKELIHOOD_RATIO_TESTS: by_wald,
            Ability.COMPARISON: "has s() terms, whose penalty leaves its likelihood ratio no p-value.",
            Ability.VARIANCE_INFLATION: f"{cause} Fit the same columns without s() to see which overlap.",
            Ability.INFLUENCE: f"{cause} Fit again without a doubtful row, and compare the curves.",
            Ability.GOODNESS_OF_FIT: f"{cause} {CHECK_HELD_OUT}",
            Ability.SCORE_TESTS: f"{cause} Fit the larger model too, and compare the two on held-out rows.",
            Ability.STEPWISE: f"{cause} They already shrink to nothing where they don't help.",
            Ability.PENALTY_PATH: "shows one penalty over a range of strengths, and each of this model's "
            "s() terms has its own. Fit a formula without s().",
        }
        return Abilities(maximises_likelihood=False, refusals=refusals)

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """The five steps. Terms that an earlier search found in other rows are left out first."""
        encoding = engine.design.encoding.without_searched_terms()
        if encoding != engine.design.encoding:
            engine = engine.restricted(encoding)
        _check(encoding, family)
        draft = stages.fit(stages.set_up(engine, family, self.design_effects), is_draft=True)
        draft, residuals = self._with_repeats(draft)
        draft, smoother = self._with_detail(draft, residuals)
        found = stages.fit(with_shared_strengths(smoother, draft), draft)
        return self._fit_of(*stages.hold_finite(found))

    def _with_repeats(self, draft: Smoothed) -> tuple[Smoothed, SampledResiduals | None]:
        """The draft, with any repeated values that need effects, and its residuals.

        Left in the residuals, those effects would pass for many pairs and rough curves. Where the user has
        named the clusters, the model is for new ones, whose values would be new too.
        """
        problem = draft.smoother.problem
        residuals = SampledResiduals.of(problem.engine, problem.family, draft.parameters)
        if residuals is None or self.design_effects:
            return draft, residuals
        wider = replace(draft.encoding, repeats=tuple(repeats_to_add(problem.engine, residuals)))
        if not wider.repeats or problem.family.with_width(wider.width).size > _MOST_WITH_DETAIL:
            return draft, residuals
        draft = stages.fit(self._recast(draft, wider), draft, is_draft=True)
        problem = draft.smoother.problem
        return draft, SampledResiduals.of(problem.engine, problem.family, draft.parameters)

    def _with_detail(self, draft: Smoothed, residuals: SampledResiduals | None) -> tuple[Smoothed, Smoother]:
        """The last draft, and the problem with the pairs and the knots that the rows call for."""
        problem = draft.smoother.problem
        wider = draft.encoding
        pair_inflation = 1.0
        if wider.most_pairs:
            announce("Looking for pairs")
            wider, pair_inflation = with_best_pairs(draft, is_weighted=bool(self.design_effects))
        for number in refined_curves(problem.engine, residuals, self.design_effects) if residuals else ():
            finer = wider.with_variables([number])
            if problem.family.with_width(finer.width).size <= _MOST_WITH_DETAIL:
                wider = finer
        if wider.pairs != draft.encoding.pairs:
            draft = stages.fit(self._recast(draft, wider, pair_inflation), draft, is_draft=True)
            wider = without_idle_pairs(draft, self.design_effects)
        return draft, self._recast(draft, wider, pair_inflation)

    def _recast(self, draft: Smoothed, encoding: Encoding, pair_inflation: float = 1.0) -> Smoother:
        """The same rows, with other terms or knots."""
        problem = draft.smoother.problem
        if encoding == draft.encoding:
            return draft.smoother
        engine = problem.engine.restricted(encoding)
        return stages.set_up(
            engine, problem.family, self.design_effects, draft.smoother.coordinates, pair_inflation
        )

    def pilot(self, engine: Engine, family: Family) -> Fit:
        """A fit so stiff that it can't follow the noise, whose residuals can therefore measure that."""
        _check(engine.design.encoding, family)
        return self._fit_of(stages.fit_stiffly(stages.set_up(engine, family, {})))

    def _fit_of(self, found: Smoothed, separation: Separation | None = None) -> Fit:
        objective, information, smoothing = sum_up(found, self.design_effects)
        quadratic = found.quadratic
        return Fit(
            estimator=self,
            objective=objective,
            parameters=found.parameters,
            value=quadratic.value + float(found.posterior.penalty @ quadratic.point**2) / 2,
            loss=quadratic.loss,
            information=information,
            separation=separation,
            smoothing=smoothing,
        )


def additive_estimator(penalty: object, encoding: Encoding) -> Additive:
    """The estimator for a formula with s(), which takes no other penalty."""
    if str(penalty).lower() != "none":
        raise DataError(
            f"The penalty is {penalty!r:.60}, and s() terms have their own, whose strength is estimated. "
            "Leave out the penalty. To shrink a plain term, put it inside s()."
        )
    if encoding.random_terms:
        name = encoding.groupings[0].columns[0]
        raise FitError(
            f"s() terms can't be fitted beside {encoding.random_terms[0].name}. For a shrunk effect of each "
            f"group, write s(factor({quoted(name)})); for errors that allow for the groups, give "
            f"{option('cluster', name)}; or for curves in a mixed model, write ns(x, 4)."
        )
    if encoding.strata:
        raise FitError("s() terms can't be fitted beside strata(). For a curve there, write ns(x, 4).")
    return Additive()


def _check(encoding: Encoding, family: Family) -> None:
    if not encoding.intercept:
        raise FitError("An s() term is a departure from the intercept, so keep that: take out the 0 or -1.")
    if len(family.slope_layout) > 1:
        for term in encoding.terms:
            if term.monotone is not None:
                raise FitError(
                    f"{term.name} can't be held monotone for labels without an order, since one label's "
                    "rise is another's fall. Give the labels' order, or leave out monotone."
                )
