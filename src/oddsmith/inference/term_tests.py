"""Likelihood-ratio tests of each term and of the whole model."""

import math

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.progress import announce
from oddsmith.base.tables import frame
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.criteria import information_criteria
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.refits import Reduced, checked_rise, fit_without, whole_fit
from oddsmith.formula.encoding import Effect
from oddsmith.matrix.block import Block
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.penalised.penalties import column_deviations
from oddsmith.solve.problem import Problem

# A refit that is compared only with the full model may be out by this share of its statistic.
_LOOSE_REFIT = 1e-6


def effect_table(fit: Fit) -> pl.DataFrame:
    """Type II tests: each term against the model that has all others but those that contain it.

    A penalty leaves no honest test, so its terms get an `importance` instead: the standard deviation of
    their part of the linear predictor. A fit with a shrunk factor has both.
    """
    problem = fit.problem
    effects = problem.engine.design.encoding.effects
    statistics = importance = np.full(len(effects), np.nan)
    has_tests = fit.abilities.has(Ability.LIKELIHOOD_RATIO_TESTS)
    if has_tests:
        announce("Testing each term")
        pairs = _type_two_pairs(fit, effects)
        df = [larger.size - smaller.size for larger, smaller in pairs]
        statistics = np.array([_likelihood_ratio(fit, larger, smaller) for larger, smaller in pairs])
    else:
        # A penalty may give the first label an equation too, which adds no freedom.
        slope_sets = min(len(problem.family.slope_layout), problem.family.labels - 1)
        df = [slope_sets * int(problem.kept[effect.columns].sum()) for effect in effects]
    if fit.shrunk or not has_tests:
        importance = importances(fit, effects)
    return frame(
        {
            "term": pl.Series([effect.name for effect in effects], dtype=pl.String),
            "df": pl.Series(df, dtype=pl.Int64),
            "statistic": statistics,
            "p_value": np.array(list(map(chi_square_p, statistics, df))),
            "importance": importance,
        }
    )


def _likelihood_ratio(fit: Fit, larger: Reduced, smaller: Reduced) -> float:
    if larger.size <= smaller.size:
        return math.nan
    return 2 * checked_rise(fit, smaller.value - larger.value)


def _type_two_pairs(fit: Fit, effects: list[Effect]) -> list[tuple[Reduced, Reduced]]:
    """For each term, the fit without the terms that contain it, and the fit without the term as well."""
    interactions = {place: effect for place, effect in enumerate(effects) if len(effect.variables) > 1}
    omissions = []
    for place, effect in enumerate(effects):
        containing = frozenset(
            other for other, larger in interactions.items() if effect.variables < larger.variables
        )
        omissions.append((containing, containing | {place}))

    def columns_of(places: frozenset[int]) -> Flags:
        omitted = np.zeros(len(fit.problem.kept), dtype=bool)
        for place in places:
            omitted[effects[place].columns] = True
        return omitted

    distinct = list(dict.fromkeys(places for pair in omissions for places in pair))
    share = 0.0 if interactions else _LOOSE_REFIT
    refits = fit_without(fit, [columns_of(places) for places in distinct], share=share)
    without = dict(zip(distinct, refits, strict=True))
    return [(without[fewer], without[more]) for fewer, more in omissions]


def importances(fit: Fit, effects: list[Effect]) -> Floats:
    """The standard deviation of each term's part of the linear predictors, pooled over the equations."""
    engine = fit.problem.engine
    slopes = fit.parameters[fit.problem.family.layout]
    by_column = np.sqrt((slopes**2).mean(axis=0)) * column_deviations(engine)
    importance: Floats = by_column[[effect.columns.start for effect in effects]]

    # A term of several columns needs a pass over the rows.
    wide = [place for place, effect in enumerate(effects) if effect.columns.stop - effect.columns.start > 1]

    def moments(block: Block) -> Floats:
        sums = []
        for place in wide:
            own = np.zeros_like(slopes)
            own[:, effects[place].columns] = slopes[:, effects[place].columns]
            parts = block.matrix.times(own)
            sums.append(np.array([parts, parts**2]) @ block.counts())
        return np.array(sums)

    if wide:
        means, squares = engine.reduce(moments).transpose(1, 0, 2) / engine.totals.sum()
        importance[wide] = np.sqrt((squares - means**2).clip(min=0).mean(axis=1))
    return importance


def whole_model_table(fit: Fit) -> pl.DataFrame:
    """The test of the model against its intercepts alone, with AICc and BIC.

    After Firth's method the test compares penalised likelihoods.
    """
    abilities = fit.abilities
    n = float(fit.problem.engine.totals.sum())
    slopes = np.arange(len(fit.problem.kept)) > 0
    # A mixed model is tested against one that keeps its random effects.
    null = null_model(fit.problem) if fit.mixed is None else fit_without(fit, [slopes])[0]
    whole = whole_fit(fit)
    loss = whole.value if abilities.maximises_likelihood else fit.loss

    statistic = aicc = bic = math.nan
    df = None
    if abilities.has(Ability.INFORMATION_CRITERIA):
        aicc, bic = information_criteria(loss, whole.size, n)
        df = whole.size - null.size
    if abilities.has(Ability.LIKELIHOOD_RATIO_TESTS):
        without_slopes = null
        if not abilities.maximises_likelihood:
            (without_slopes,) = fit_without(fit, [slopes])
        statistic = _likelihood_ratio(fit, whole, without_slopes)
    return frame(
        {
            "log_likelihood": np.array([-loss]),
            "null_log_likelihood": np.array([-null.value]),
            "statistic": np.array([statistic]),
            "df": pl.Series([df], dtype=pl.Int64),
            "p_value": np.array([chi_square_p(statistic, df or 0)]),
            "aicc": np.array([aicc]),
            "bic": np.array([bic]),
            "n": np.array([int(n) if n.is_integer() else n]),
        }
    )


def null_model(problem: Problem) -> Reduced:
    """The best fit without slopes. It keeps the offset, and the intercepts if the model has them."""
    engine = problem.engine
    if not problem.kept[0]:
        return Reduced(problem.loss(problem.null_point), 0)
    size = problem.family.labels - 1
    if engine.design.encoding.offset is None:
        # Under any link, the intercepts match the labels' shares.
        return Reduced(-float(engine.totals @ np.log(engine.totals / engine.totals.sum())), size)
    null = Problem(engine, problem.family, np.arange(len(problem.kept)) == 0)
    objective = Objective(null, np.zeros(len(null.free)))
    return Reduced(null.run(minimise(objective, null.first_point, Goal(1e-8, 1e-3))).value, size)
