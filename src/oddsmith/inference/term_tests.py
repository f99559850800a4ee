"""Likelihood-ratio tests of each term and of the whole model."""

import math

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.progress import announce
from oddsmith.base.tables import frame
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.refits import Reduced, checked_rise, fit_without, whole_fit
from oddsmith.formula.encoding import Effect
from oddsmith.matrix.block import Block
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.penalised.penalties import column_deviations
from oddsmith.solve.problem import Problem


def effect_table(estimate: Fit) -> pl.DataFrame:
    """Type II tests: each term against the model that has all others but those that contain it.

    A penalty leaves no honest test, so its terms get an `importance` instead: the standard deviation of
    their part of the logit. A fit with a shrunk factor has both.
    """
    problem = estimate.problem
    effects = problem.engine.design.encoding.effects
    statistics = importance = np.full(len(effects), np.nan)
    if estimate.information is None:
        sizes = np.concatenate([[0], np.cumsum(problem.kept)]) * _slope_sets(problem)
        df = [int(sizes[effect.columns.stop] - sizes[effect.columns.start]) for effect in effects]
        importance = _importance(estimate, effects)
    else:
        announce("Testing each term")
        pairs = _type_two_pairs(estimate, effects)
        df = [larger.size - smaller.size for larger, smaller in pairs]
        statistics = np.array([_ratio(estimate, larger, smaller) for larger, smaller in pairs])
        if estimate.shrunk:
            importance = _importance(estimate, effects)
    return frame(
        {
            "term": pl.Series([effect.name for effect in effects], dtype=pl.String),
            "df": pl.Series(df, dtype=pl.Int64),
            "statistic": statistics,
            "p_value": np.array(list(map(chi_square_p, statistics, df))),
            "importance": importance,
        }
    )


def _slope_sets(problem: Problem) -> int:
    return 1 if problem.family.shares_slopes else problem.family.labels - 1


def _ratio(estimate: Fit, larger: Reduced, smaller: Reduced) -> float:
    return (
        2 * checked_rise(estimate, smaller.value - larger.value) if larger.size > smaller.size else math.nan
    )


def _type_two_pairs(estimate: Fit, effects: list[Effect]) -> list[tuple[Reduced, Reduced]]:
    interactions = [(place, effect) for place, effect in enumerate(effects) if len(effect.variables) > 1]
    wanted = []
    for place, effect in enumerate(effects):
        relatives = frozenset(other for other, larger in interactions if effect.variables < larger.variables)
        wanted.append((relatives, relatives | {place}))

    def columns_of(places: frozenset[int]) -> Flags:
        omitted = np.zeros(len(estimate.problem.kept), dtype=bool)
        for place in places:
            omitted[effects[place].columns] = True
        return omitted

    distinct = list(dict.fromkeys(places for pair in wanted for places in pair))
    reduced = fit_without(estimate, list(map(columns_of, distinct)), share=0.0 if interactions else 1e-6)
    fits = dict(zip(distinct, reduced, strict=True))
    return [(fits[larger], fits[smaller]) for larger, smaller in wanted]


def _importance(estimate: Fit, effects: list[Effect]) -> Floats:
    engine = estimate.problem.engine
    slopes = estimate.parameters[estimate.problem.family.layout]
    alone = np.sqrt((slopes**2).mean(axis=0)) * column_deviations(engine)
    result: Floats = alone[[effect.columns.start for effect in effects]]
    wide = [place for place, effect in enumerate(effects) if effect.columns.stop - effect.columns.start > 1]

    def moments(batch: Block) -> Floats:
        sums = []
        for place in wide:
            own = np.zeros_like(slopes)
            own[:, effects[place].columns] = slopes[:, effects[place].columns]
            parts = batch.matrix.times(own)
            sums.append(np.array([parts, parts**2]) @ batch.counts())
        return np.array(sums)

    if wide:
        means, squares = engine.reduce(moments).transpose(1, 0, 2) / engine.totals.sum()
        result[wide] = np.sqrt((squares - means**2).clip(min=0).mean(axis=1))
    return result


def whole_model_table(estimate: Fit) -> pl.DataFrame:
    """The model against its intercepts alone. Firth's test compares penalised likelihoods."""
    problem, n = estimate.problem, float(estimate.problem.engine.totals.sum())
    null = _null_model(problem)
    whole = whole_fit(estimate)
    size = whole.size
    loss = whole.value if estimate.method == "mle" else estimate.loss
    statistic = aicc = bic = math.nan
    if estimate.method == "firth":
        (held,) = fit_without(estimate, [np.arange(len(problem.kept)) > 0])
        statistic = _ratio(estimate, whole, held)
    elif estimate.method == "mle":
        statistic = _ratio(estimate, whole, null)
    if estimate.information is not None:
        aicc, bic = information_criteria(loss, size, n)
    df = size - null.size if estimate.information is not None else None
    figures = {
        "log_likelihood": -loss,
        "null_log_likelihood": -null.value,
        "statistic": statistic,
        "df": df,
        "p_value": chi_square_p(statistic, df or 0),
        "aicc": aicc,
        "bic": bic,
        "n": int(n) if n.is_integer() else n,
    }
    return frame(
        {
            name: pl.Series([df], dtype=pl.Int64) if name == "df" else np.array([value])
            for name, value in figures.items()
        }
    )


def information_criteria(loss: float, size: int, n: float) -> tuple[float, float]:
    """AICc, which is undefined unless the rows outnumber the parameters by two, and BIC."""
    aicc = 2 * loss + 2 * size * n / (n - size - 1) if n > size + 1 else math.nan
    return aicc, 2 * loss + size * math.log(n)


def _null_model(problem: Problem) -> Reduced:
    engine, kept = problem.engine, problem.kept & (np.arange(len(problem.kept)) == 0)
    size = (problem.family.labels - 1) * int(kept[0])
    if not kept[0]:
        return Reduced(problem.loss(problem.null_point), size)
    if engine.design.encoding.offset is None:
        return Reduced(-float(engine.totals @ np.log(engine.totals / engine.totals.sum())), size)
    null = Problem(engine, problem.family, kept)
    objective = Objective(null, np.zeros(len(null.free)))
    return Reduced(null.run(minimise(objective, null.null_point, Goal(1e-8, 1e-3))).value, size)
