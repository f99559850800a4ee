"""The likelihood-ratio test of two nested models, and the checks that make it valid."""

import math
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import amount, listed, spelt
from oddsmith.engine.engine import add_up
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.goodness_of_fit import chi_square_table, with_random_slopes
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.model.fitted import FittedModel


def compare_models(first: FittedModel, second: FittedModel) -> pl.DataFrame:
    """Test whether the larger of two nested models fits better. They may come in either order."""
    smaller, larger = sorted((first, second), key=_parameter_count)
    for model in (smaller, larger):
        model.abilities.require(Ability.COMPARISON, model.formula, _instead())
    _check_same_shrinkage(smaller, larger)
    _check_same_family(smaller, larger)
    _check_same_rows(smaller, larger)
    if not (_has_columns_of(larger, smaller) or _spans(larger, smaller)):
        raise FitError(
            f"{smaller.formula} is not nested in {larger.formula}, so there is no test. {_instead()}"
        )

    figures = {}
    for name in ("log_likelihood", "aicc", "bic"):
        figures[f"smaller_{name}"] = _figure(smaller, name)
        figures[f"larger_{name}"] = _figure(larger, name)
    statistic = max(2 * (figures["larger_log_likelihood"] - figures["smaller_log_likelihood"]), 0.0)
    table = chi_square_table(statistic, _parameter_count(larger) - _parameter_count(smaller), **figures)
    return table.select(
        pl.lit(smaller.formula).alias("smaller"), pl.lit(larger.formula).alias("larger"), pl.all()
    )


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
    return int(model.results.whole_model["df"][0] or 0) + intercepts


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
        raise DataError(
            f"A likelihood-ratio test needs both models fitted to the same rows, but {difference}. Use the "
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
    nulls = [_figure(model, "null_log_likelihood") for model in (smaller, larger)]
    if has_same_null and not math.isclose(*nulls, rel_tol=1e-9):
        return "their labels differ"

    for variable in inner.variables:
        other = outer.variable(variable.name)
        if other is not None and variable.differs_from(other):
            return f"their values of {variable.name} differ"

    # On the larger model's rows, in whatever order, the smaller must have the loss of its own fit.
    if larger.has_rows and _has_variables_of(larger, smaller):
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

    def columns(model: FittedModel) -> set[frozenset[str]]:
        encoding = model.equations.encoding
        names = encoding.column_names if encoding.intercept else encoding.column_names[1:]
        return {frozenset(name.split(":")) for name in names}

    return _has_variables_of(larger, smaller) and columns(smaller) <= columns(larger)


def _spans(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the larger model's columns can match any linear predictor of the smaller, as poly(x, 2) can x.

    One with random slopes stands for them all. It is regressed on those columns, and must leave no residual.
    """
    inner, outer = (model.training("Telling whether these are nested") for model in (smaller, larger))
    scored = inner.fitted_by(with_random_slopes(smaller.equations, inner.estimate().problem.engine.design))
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
