"""Goodness of fit, residuals and collinearity."""

import polars as pl

from oddsmith.base.arguments import whole_number
from oddsmith.base.errors import FitError
from oddsmith.base.words import option
from oddsmith.estimators.abilities import Ability
from oddsmith.inference import goodness_of_fit
from oddsmith.inference.diagnostics import inflation_table, residual_table
from oddsmith.model.deciding import label_series
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scoring import require_room_for_rows
from oddsmith.model.statistics.uncertainty import training_for


def lack_of_fit(model: FittedModel) -> pl.DataFrame:
    """The test against the saturated model, which gives each distinct row its own probabilities."""
    training = training_for(model, "The test of lack of fit", Ability.GOODNESS_OF_FIT)
    fit = training.estimate()
    keyed = training.fitted_by(goodness_of_fit.with_random_slopes(model.equations, fit.problem.engine.design))
    return goodness_of_fit.lack_of_fit_table(fit, keyed.linear_predictors[0], keyed.labels, keyed.weights)


def hosmer_lemeshow(model: FittedModel, groups: int = 10) -> pl.DataFrame:
    """Observed against expected counts, in groups cut at the quantiles of the fitted probabilities."""
    groups = whole_number(groups, "groups", 3, 10_000)
    rows = training_for(model, "The Hosmer-Lemeshow test", Ability.GOODNESS_OF_FIT).scored("train").usable
    return goodness_of_fit.hosmer_lemeshow_table(
        model.equations, rows.linear_predictors, rows.labels, rows.weights, groups
    )


def proportional_odds(model: FittedModel) -> pl.DataFrame:
    """An ordinal model's score test of whether every cut has the same slopes, under any link."""
    if not model.family.shares_slopes:
        raise FitError(
            f"Only an ordinal model assumes proportional odds, and this one is {model.family.kind}. "
            f"If there are three or more labels in an order, fit with {option('ordered', True)}."
        )
    if model.results.proportional_odds is not None:
        return model.results.proportional_odds.clone()
    training = training_for(model, "The test of proportional odds", Ability.SCORE_TESTS)
    return goodness_of_fit.proportional_odds_table(training.estimate())


def residuals(model: FittedModel) -> pl.DataFrame:
    """Each training row's residuals, leverage and Cook's distance, by its row in the source."""
    if model.imputation is not None:
        model.abilities.require(Ability.INFLUENCE, "A residual")
    training = training_for(model, "A residual", Ability.PROBABILITIES)
    require_room_for_rows(training.rows, "A table of residuals")
    return residual_table(training.estimate(), training.unchanged_rows(), label_series(model.labels))


def variance_inflation(model: FittedModel) -> pl.DataFrame:
    """How many times each term's variance is raised by its correlation with the others."""
    model.abilities.require(Ability.VARIANCE_INFLATION, "Variance inflation")
    if model.results.inflation is not None:
        return model.results.inflation.clone()
    return inflation_table(model.equations)
