"""What the predictors do to predictions: marginal effects, risks, inverse prediction and contributions."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import polars as pl

from oddsmith.base.arguments import flattened, share
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.forks import require_polars
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.dataset.access import SourceOptions
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.effects.inverse import inverse_table
from oddsmith.inference.effects.marginal import marginal_effect_table
from oddsmith.inference.effects.population import Population
from oddsmith.inference.effects.predictions import contribution_table
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.fitted import FittedModel
from oddsmith.model.new_data import read_new_rows
from oddsmith.model.statistics.uncertainty import is_own_errors, training_for, with_errors
from oddsmith.prepare.prepared import Prepared

if TYPE_CHECKING:
    from oddsmith.model.imputed.training import ImputedTraining


def marginal_effects(
    model: FittedModel, *, errors: str | None = None, cluster: Any = None, level: float = USUAL_LEVEL
) -> pl.DataFrame:
    """The average change in probability: per unit of each column, and from each factor's reference."""
    _require_one_curve(model, "A marginal effect")
    is_usual = errors is None and cluster is None and share(level, "level", USUAL_LEVEL) == USUAL_LEVEL
    if is_usual and model.results.marginal_effects is not None:
        return model.results.marginal_effects.clone()
    if model.imputation is not None:
        return _imputed(model, "A marginal effect", errors, cluster).marginal_effect_table(level)
    equations, rows, population = _for_averaging(model, "A marginal effect", errors, cluster)
    return marginal_effect_table(equations, rows, level, model.results.unbounded, population)


def risks(
    model: FittedModel,
    variable: str,
    values: Any = None,
    *,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """The mean probability if every training row had each value of `variable`, with their contrasts."""
    from oddsmith.inference.effects.risks import Exposure, risk_table, standardise

    _require_one_curve(model, "An adjusted risk")
    if model.imputation is not None:
        training = _imputed(model, "An adjusted risk", errors, cluster)
        return training.risk_table(variable, values, share(level, "level", USUAL_LEVEL))
    equations, rows, population = _for_averaging(model, "An adjusted risk", errors, cluster)
    exposure = Exposure.of(equations, rows, variable, values)
    found = standardise(equations, rows, exposure, model.results.unbounded, population)
    outcomes = [equations.label_names[label] for label in equations.family.reported_labels]
    return risk_table(exposure, outcomes, found.risks, found.combined, share(level, "level", USUAL_LEVEL))


def completed_tables(model: FittedModel) -> pl.DataFrame:
    """The training rows as each imputation completed them, one table under another."""
    if model.imputation is None:
        raise FitError(
            f"Nothing was imputed for {model.formula:.80}. Only a fit with {option('missing', 'impute')}, "
            "to rows that have gaps, has completed tables."
        )
    require_polars("A completed table")
    return _imputed(model, "A completed table", None, None).completed_tables()


def _imputed(model: FittedModel, purpose: str, errors: str | None, cluster: Any) -> "ImputedTraining":
    """The completed tables of an imputed model, which has no errors but its own."""
    if not is_own_errors(model, errors, cluster):
        model.abilities.require(Ability.ROBUST_ERRORS, "A robust standard error")
    return cast("ImputedTraining", training_for(model, purpose))


def _require_one_curve(model: FittedModel, purpose: str) -> None:
    """Random intercepts only shift the one curve, so its probabilities can be averaged over them."""
    random_terms = model.equations.encoding.random_terms
    if not random_terms:
        model.abilities.require(Ability.PROBABILITY_CURVE, purpose)
    elif not all(term.is_intercept for term in random_terms):
        model.abilities.require(Ability.PROBABILITY_CURVE, f"{purpose} under a random slope")


def _for_averaging(
    model: FittedModel, purpose: str, errors: str | None, cluster: Any
) -> tuple[Equations, Prepared, Population | None]:
    """The equations about the centres of the training rows, those rows, and any population of groups."""
    training = training_for(model, purpose)
    fit = training.estimate()
    equations = with_errors(model, errors, cluster).recentred(fit.problem.engine.design.centres)
    population = None if fit.mixed is None else Population.of(fit.mixed)
    # The groups' own effects play no part, and needn't be sent to workers.
    return replace(equations, random=None), training.unchanged_rows(), population


def inverse_predict(
    model: FittedModel,
    probability: Any = 0.5,
    variable: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """The value of `variable` that gives each probability, with Fieller's interval.

    The other variables are held as `at` says, or else at their mean or their commonest level.
    """
    model.abilities.require(Ability.PROBABILITY_CURVE, "Inverse prediction")
    if model.recalibration is not None:
        raise FitError("Inverse prediction follows the fitted curve. Use the model before recalibration.")
    probabilities = [share(each, "The probability", 0.5) for each in flattened([probability])]
    if not probabilities:
        raise DataError("No probability was given. Give one or more, such as 0.5.")
    return inverse_table(with_errors(model, errors, cluster), probabilities, variable, at or {}, level)


def contributions(
    model: FittedModel, row: Any, centred: bool = True, **reading: Unpack[SourceOptions]
) -> pl.DataFrame:
    """Each term's part of the linear predictor, for a dict, a short table, or a source row's number."""
    first = 0
    if isinstance(row, Integral):
        first = int(row)
        row = training_for(model, "A row's number").rows.source_row(first)
    elif isinstance(row, Mapping) and all(np.ndim(value) == 0 for value in row.values()):
        row = [dict(row)]
    rows, linear_predictors = read_new_rows(model.equations, row, reading)
    count = linear_predictors.shape[1]
    if count == 1 and np.isnan(linear_predictors[0, 0]):
        raise DataError(
            f"The row can't be scored: {rows.problems.series()[0]}. Correct it, or choose another."
        )
    average = model.results.average_row if centred else None
    numbers = first + np.arange(count)
    table = contribution_table(model.equations, rows.values, linear_predictors, numbers, average)
    if centred and average is None:
        problem = "counts from zero, since the model's file lacks the average training row: fit it again"
        return table.with_columns(problem=pl.lit(problem))
    return table
