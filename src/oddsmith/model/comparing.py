"""The test of two nested models, and the checks that make it valid.

It is the likelihood ratio, unless the larger model has clusters, sampling weights or imputed values. Then
it is Wald's F test of the coefficients that only the larger one has.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.records import replace
from oddsmith.base.words import amount, listed, option, spelt
from oddsmith.engine.engine import add_up
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.criteria import information_criteria
from oddsmith.estimators.mixed.estimator import Mixed
from oddsmith.inference.goodness_of_fit import chi_square_table, with_random_slopes
from oddsmith.inference.hypotheses import Hypothesis
from oddsmith.inference.wald_tests import wald_test
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.model.fitted import FittedModel

# A likelihood ratio under this is a variance that stayed at zero.
_NO_GAIN = 1e-6


def compare_models(first: FittedModel, second: FittedModel) -> pl.DataFrame:
    """Test whether the larger of two nested models fits better. They may come in either order."""
    smaller, larger = sorted((first, second), key=_parameter_count)
    for model in (smaller, larger):
        model.abilities.require(Ability.COMPARISON, model.formula, _instead())
    _check_same_shrinkage(smaller, larger)
    _check_same_family(smaller, larger)
    _check_same_design(smaller, larger)
    _check_same_rows(smaller, larger)
    _check_nested(smaller, larger)

    figures = {}
    for name in ("log_likelihood", "aicc", "bic"):
        figures[f"smaller_{name}"] = _figure(smaller, name)
        figures[f"larger_{name}"] = _figure(larger, name)
    test = _wald_table if larger.abilities.has_wald_tests else _likelihood_ratio_table
    return test(smaller, larger, figures).select(
        pl.lit(smaller.formula).alias("smaller"), pl.lit(larger.formula).alias("larger"), pl.all()
    )


def _likelihood_ratio_table(
    smaller: FittedModel, larger: FittedModel, figures: dict[str, float]
) -> pl.DataFrame:
    """Chi-square, unless the smaller model sets a variance to zero, which is the edge of its range.

    For one such variance the statistic follows an even mixture of the chi-squares on df and df - 1 degrees of
    freedom (Self and Liang, 1987). For more, that mixture bounds the p-value from above (Perlman, 1969).
    """
    if smaller.is_mixed and (smaller.nodes == 1) != (larger.nodes == 1):
        figures = figures | _laplace_figures(smaller, "smaller") | _laplace_figures(larger, "larger")
    statistic = max(2 * (figures["larger_log_likelihood"] - figures["smaller_log_likelihood"]), 0.0)
    df = _parameter_count(larger) - _parameter_count(smaller)
    table = chi_square_table(statistic, df, **figures)
    if _effect_count(larger) == _effect_count(smaller):
        return table
    p_value = 1.0
    if statistic > _NO_GAIN:
        p_value = (chi_square_p(statistic, df) + (chi_square_p(statistic, df - 1) if df > 1 else 0.0)) / 2
    return table.with_columns(p_value=pl.lit(p_value))


def _laplace_figures(model: FittedModel, side: str) -> dict[str, float]:
    """Laplace's error can be larger than a term's effect, so it must be made in both models or in neither."""
    if model.nodes == 1:
        return {}
    if not model.has_rows:
        raise FitError(
            f"{model.formula} was fitted by quadrature and the other model by Laplace's method, so their "
            f"likelihoods can't be compared. Fit it again with {option('nodes', 1)}."
        )
    problem = model.training("A comparison").estimate().problem
    loss = Mixed(nodes=1).fit(problem.engine, model.family).loss
    aicc, bic = information_criteria(loss, _parameter_count(model), _figure(model, "n"))
    return {f"{side}_log_likelihood": -loss, f"{side}_aicc": aicc, f"{side}_bic": bic}


def _wald_table(smaller: FittedModel, larger: FittedModel, figures: dict[str, float]) -> pl.DataFrame:
    """The F test, under the larger model's covariance, that its further coefficients are zero."""
    equations = larger.equations.recentred(np.zeros_like(larger.equations.centres))
    shared = _column_keys(smaller)
    is_further = np.array([_key(name) not in shared for name in equations.encoding.column_names])
    parameters = np.unique(equations.family.layout[:, is_further & equations.kept])
    count = _parameter_count(larger) - _parameter_count(smaller)
    if not _has_columns_of(larger, smaller) or len(parameters) != count:
        raise FitError(
            "With clusters, sampling weights or imputation, models are compared by Wald's test of the "
            f"further terms, and {larger.formula} isn't written as {smaller.formula} and then some more. "
            "Write it so."
        )
    test = wald_test(equations, Hypothesis.of(parameters, equations.family.size), larger.results.unbounded)
    table = chi_square_table(test.statistic, test.df, **figures, denominator_df=test.denominator_df)
    return table.with_columns(p_value=pl.lit(test.p_value).fill_nan(None))


def _instead() -> str:
    way = spelt('od.compare(a.scores("test"), b.scores("test"))', "oddsmith threshold, with --compare")
    return f"Compare their scores on held-out rows: {way}."


def _figure(model: FittedModel, name: str) -> float:
    """From the table of the whole model's test, with NaN for null."""
    value: float | None = model.results.whole_model[name][0]
    return math.nan if value is None else value


def _parameter_count(model: FittedModel) -> int:
    """A factor whose levels were shrunk counts as one, as in the whole model's test."""
    intercepts = (len(model.labels) - 1) * model.equations.encoding.intercept
    variances = sum(math.comb(term.width + 1, 2) for term in model.equations.encoding.random_terms)
    return int(model.results.whole_model["df"][0] or 0) + intercepts + variances


def _effect_count(model: FittedModel) -> int:
    """How many random effects each row has."""
    return sum(term.width for term in model.equations.encoding.random_terms)


def _check_nested(smaller: FittedModel, larger: FittedModel) -> None:
    if _has_random_terms_of(larger, smaller):
        if _has_columns_of(larger, smaller):
            return
        # A conditional model has no linear predictors to regress.
        if larger.imputation:  # Wald's test takes the further terms by name, and says so if it can't.
            return
        if not larger.is_conditional and _spans(larger, smaller):
            return
    raise FitError(f"{smaller.formula} is not nested in {larger.formula}, so there is no test. {_instead()}")


def _has_random_terms_of(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether each of the smaller model's random terms lies within one of the larger's."""
    return all(
        any(
            {*term.grouping.columns} == {*other.grouping.columns}
            and {*term.column_names} <= {*other.column_names}
            for other in larger.equations.encoding.random_terms
        )
        for term in smaller.equations.encoding.random_terms
    )


def _check_same_design(smaller: FittedModel, larger: FittedModel) -> None:
    """The larger model's design decides the test, so the smaller must not have been given another."""
    if {*smaller.equations.encoding.strata} != {*larger.equations.encoding.strata}:
        raise FitError(
            f"{smaller.formula} and {larger.formula} don't have the same matched sets, so their likelihoods "
            "can't be compared. Give both the same strata()."
        )
    inner = smaller.setup.design
    outer = larger.setup.design
    # A mixed model's groups take the place of clusters, and the test is then of whether they matter.
    groups = {name for term in larger.equations.encoding.random_terms for name in term.grouping.columns}
    has_own_clusters = inner.has_clusters and not inner.cluster_is_default and inner.cluster not in groups
    has_same_clusters = outer.has_clusters and (inner.cluster, inner.strata) == (outer.cluster, outer.strata)
    if inner.is_survey != outer.is_survey or (has_own_clusters and not has_same_clusters):
        raise FitError(
            f"{smaller.formula} and {larger.formula} were fitted with different clusters or kinds of weight, "
            "so there is no test. Give both the same."
        )


def _check_same_shrinkage(smaller: FittedModel, larger: FittedModel) -> None:
    """A likelihood with a factor's levels integrated out can't be set against one that estimates each."""
    for one, other in ((smaller, larger), (larger, smaller)):
        free = {variable.name for variable in other.equations.encoding.variables} - {*other.abilities.shrunk}
        if names := [name for name in one.abilities.shrunk if name in free]:
            raise FitError(
                f"The levels of {listed(names)} were shrunk in {one.formula} but not in {other.formula}, "
                f"so there is no test. {_instead()}"
            )


def _check_same_family(smaller: FittedModel, larger: FittedModel) -> None:
    if smaller.family.kind != larger.family.kind or smaller.labels != larger.labels:
        raise FitError(f"The models differ in their kind, their labels or their event. {_instead()}")
    if smaller.family.link != larger.family.link:
        raise FitError(
            f"One model has the {smaller.family.link.name} link and the other the {larger.family.link.name} "
            "link, so neither is nested in the other, and there is no test. On the same rows, the lower AICc "
            f"or BIC marks the better fit. {_instead()}"
        )


def _check_same_rows(smaller: FittedModel, larger: FittedModel) -> None:
    difference = _difference_in_rows(smaller, larger)
    if difference is not None:
        test = "Wald's test" if larger.abilities.has_wald_tests else "A likelihood-ratio test"
        raise DataError(
            f"{test} needs both models fitted to the same rows, but {difference}. Use the "
            "same split and seed, and drop the rows that miss a value in either model before fitting both."
        )


def _difference_in_rows(smaller: FittedModel, larger: FittedModel) -> str | None:
    """The first sign that the models had different rows, in words. All but the last show in a model file."""
    inner = smaller.equations.encoding
    outer = larger.equations.encoding
    inner_n, outer_n = (_figure(model, "n") for model in (smaller, larger))
    if not math.isclose(inner_n, outer_n, rel_tol=1e-12):
        return f"{smaller.formula} has {amount(inner_n)} and {larger.formula} has {amount(outer_n)}"

    has_same_null = inner.intercept == outer.intercept and inner.offset == outer.offset
    # A mixed model's null keeps its random effects.
    has_same_null &= not (smaller.is_mixed or larger.is_mixed)
    nulls = [_figure(model, "null_log_likelihood") for model in (smaller, larger)]
    if has_same_null and not math.isclose(*nulls, rel_tol=1e-9):
        return "their labels differ"

    for variable in inner.variables:
        other = outer.variable(variable.name)
        if other is not None and variable.differs_from(other):
            return f"their values of {variable.name} differ"

    groupings = {term.grouping.key: term.grouping for term in outer.random_terms}
    for term in inner.random_terms:
        if groupings.get(term.grouping.key, term.grouping).level_names != term.grouping.level_names:
            return f"their groups of {term.grouping.name} differ"

    # On the larger model's rows, in whatever order, the smaller must have the loss of its own fit.
    can_score = not (larger.is_conditional or larger.imputation) and all(
        term.grouping.key in groupings for term in inner.random_terms
    )
    if (
        larger.has_rows
        and can_score
        and _has_variables_of(larger, smaller)
        and _has_random_terms_of(larger, smaller)
    ):
        loss = larger.training("A likelihood-ratio test").fitted_by(smaller.equations).loss()
        if not math.isclose(loss, smaller.results.losses[0], rel_tol=1e-8):
            return "their rows differ"
    return None


def _has_variables_of(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the smaller model can read the larger one's values."""

    def codings(model: FittedModel) -> set[Any]:
        encoding = model.equations.encoding
        kinds = {(variable.name, type(variable)) for variable in encoding.variables}
        return kinds | {(factor.name, factor.levels) for factor in encoding.factors}

    has_same_offset = larger.equations.encoding.offset == smaller.equations.encoding.offset
    return has_same_offset and codings(smaller) <= codings(larger)


def _has_columns_of(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the names of the design's columns show the nesting. a:b is the same as b:a."""
    return _has_variables_of(larger, smaller) and _column_keys(smaller) <= _column_keys(larger)


def _column_keys(model: FittedModel) -> set[frozenset[str]]:
    encoding = model.equations.encoding
    return set(map(_key, encoding.column_names if encoding.intercept else encoding.column_names[1:]))


def _key(column_name: str) -> frozenset[str]:
    return frozenset(column_name.split(":"))


def _spans(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the larger model's columns can match any linear predictor of the smaller, as poly(x, 2) can x.

    One with random slopes stands for them all. It is regressed on those columns, and must leave no residual.
    """
    inner, outer = (model.training("Telling whether these are nested") for model in (smaller, larger))
    fixed = replace(smaller.equations, random=None)
    scored = inner.fitted_by(with_random_slopes(fixed, inner.estimate().problem.engine.design))
    rank = outer.estimate().problem.rank
    assert rank is not None
    if not np.array_equal(scored.labels, outer.scored("train").usable.labels):
        raise DataError("The models' rows differ, or are in another order. Fit both to one table.")
    rows = outer.unchanged_rows()

    def least_squares_sums(slopes: Floats) -> tuple[Floats, Floats, float]:
        """X'Wr, X'WX and r'Wr, for the residuals r from these slopes."""

        def sums(source: SourceBlock) -> tuple[Floats, Floats, float]:
            block = source.block
            counts = block.counts()
            residuals = scored.linear_predictors[0, source.place] - block.matrix.times(slopes[None])[0]
            if block.offset is not None:
                residuals -= block.offset
            products = block.matrix.transposed_times((residuals * counts)[None])[0]
            return products, block.matrix.gram(counts), residuals**2 @ counts

        totals: tuple[Floats, Floats, float] = rows.over_blocks(sums, add_up)
        return totals

    # The rank's whitener may be a sample's, so it only scales the least-squares problem.
    whitener = rank.whitener
    products, gram, total_squares = least_squares_sums(np.zeros(len(whitener)))
    inverse = whitener.T @ np.linalg.pinv(whitener @ gram @ whitener.T, hermitian=True) @ whitener
    _, _, residual_squares = least_squares_sums(inverse @ products)
    return bool(residual_squares <= 1e-12 * total_squares)
