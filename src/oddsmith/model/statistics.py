"""A model's tests, intervals and diagnostics.

Each function checks that the model's fit allows its statistic, finds what the statistic needs, and hands that
to `inference`, which does the arithmetic.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import polars as pl

from oddsmith.base.arguments import flattened, share, whole_number
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.forks import require_polars
from oddsmith.base.words import option
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.dataset.access import SourceOptions
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.covariance import BIAS_REDUCED
from oddsmith.estimators.fit import Fit
from oddsmith.inference import goodness_of_fit
from oddsmith.inference.coefficients import coefficient_table, covariance_table
from oddsmith.inference.design_errors import with_covariance
from oddsmith.inference.diagnostics import inflation_table, residual_table
from oddsmith.inference.effects.inverse import inverse_table
from oddsmith.inference.effects.marginal import marginal_effect_table
from oddsmith.inference.effects.odds_ratios import odds_ratio_table, ratios_of, require_odds_ratios
from oddsmith.inference.effects.population import Population
from oddsmith.inference.effects.predictions import contribution_table
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_parameters
from oddsmith.inference.profile_intervals import DisputedLimits, ProfileLimits, WithoutDoubtful
from oddsmith.inference.unbounded import OneSidedLimits, Unbounded
from oddsmith.inference.wald import USUAL_LEVEL, Revision
from oddsmith.model.deciding import label_series
from oddsmith.model.fitted import FittedModel
from oddsmith.model.new_data import read_new_rows
from oddsmith.model.scoring import require_room_for_rows
from oddsmith.model.training import Training
from oddsmith.prepare.prepared import Prepared

if TYPE_CHECKING:
    from oddsmith.model.imputed.training import ImputedTraining

# Coefficients and their effects.


def coefficients(
    model: FittedModel,
    interval: str | None = None,
    *,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """Estimates on the scale of the linear predictor, with standard errors, tests and intervals.

    interval: "wald" or "profile"; by default, `default_interval`. Firth's profile also replaces the tests.
    errors: "HC0" (or "robust"), "HC1" or "HC3", for sandwich standard errors. With clusters the default is
        "CR2", which is bias-reduced and has Satterthwaite's degrees of freedom.
    cluster: a column, or an array with a value for each row, whose equal values mark dependent rows. By
        default it is the fit's own, which False declines.
    """
    equations, revise = _equations_and_revision(model, interval, errors, cluster, level)
    table = coefficient_table(equations, level, revise)
    if not equations.encoding.is_additive:
        return table
    # One height of a curve is no hypothesis. `effects` tests the whole term.
    is_plain = ~pl.col("term").is_in(equations.encoding.penalised_column_names)
    return table.with_columns(pl.when(is_plain).then(pl.col("statistic", "p_value")))


def odds_ratios(
    model: FittedModel,
    steps: Mapping[str, Step] | Step | None = None,
    *,
    levels: Mapping[str, Any] | str = "reference",
    at: Mapping[str, Any] | None = None,
    only: str | Sequence[str] | None = None,
    interval: str | None = None,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
    with_facts: bool = False,
) -> pl.DataFrame:
    """Odds ratios: by default, for one unit of each number and for each level against the reference.

    steps: a step, a pair (from, to) or "range", for all numbers or as `{"Income": 100}`.
    levels: "all" for every pair, or two levels to compare, as `{"Home": ("rent", "owner")}`.
    at: where to hold variables that interact; otherwise at each level, or at the mean.
    only: the variables, or members of a group, to give ratios for.
    interval, errors, cluster: as for `coefficients`.
    with_facts: adds the columns `step` and `held`, from which a contrast can be worded afresh.
    """
    require_odds_ratios(model.family.link)
    equations, revise = _equations_and_revision(model, interval, errors, cluster, level)
    wanted = [only] if isinstance(only, str) else only
    return odds_ratio_table(equations, steps, levels, at, level, revise, wanted, with_facts=with_facts)


def contrast(
    model: FittedModel,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    *,
    interval: str | None = None,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """The odds at the `first` values over the odds at the `second`."""
    from oddsmith.inference.effects.contrast import contrast_between

    require_odds_ratios(model.family.link)
    between = contrast_between(model.equations.encoding, first, second)
    equations, revise = _equations_and_revision(model, interval, errors, cluster, level)
    return ratios_of(equations, [between], level, revise).drop("term", "variable")


def covariance(model: FittedModel, *, errors: str | None = None, cluster: Any = None) -> pl.DataFrame:
    """The covariance matrix of the coefficients."""
    model.abilities.require(Ability.STANDARD_ERRORS, "A covariance matrix")
    return covariance_table(_with_errors(model, errors, cluster))


def ratios_beside_tests(
    model: FittedModel, steps: Mapping[str, Step], only: Sequence[str] | None = None
) -> pl.DataFrame:
    """`odds_ratios` with its facts, and with intervals that don't contradict the tests of the terms."""
    revise = _revision(model, None, USUAL_LEVEL)
    if model.results.disputed is not None:
        revise = DisputedLimits(model.results.disputed, revise)
    return odds_ratio_table(model.equations, steps, revise=revise, only=only, with_facts=True)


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
    if not _is_own_errors(model, errors, cluster):
        model.abilities.require(Ability.ROBUST_ERRORS, "A robust standard error")
    return cast("ImputedTraining", _training(model, purpose))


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
    training = _training(model, purpose)
    fit = training.estimate()
    equations = _with_errors(model, errors, cluster).recentred(fit.problem.engine.design.centres)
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
    return inverse_table(_with_errors(model, errors, cluster), probabilities, variable, at or {}, level)


def contributions(
    model: FittedModel, row: Any, centred: bool = True, **reading: Unpack[SourceOptions]
) -> pl.DataFrame:
    """Each term's part of the linear predictor, for a dict, a short table, or a source row's number."""
    first = 0
    if isinstance(row, Integral):
        first = int(row)
        row = _training(model, "A row's number").rows.source_row(first)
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


# Goodness of fit and diagnostics.


def lack_of_fit(model: FittedModel) -> pl.DataFrame:
    """The test against the saturated model, which gives each distinct row its own probabilities."""
    training = _training(model, "The test of lack of fit", Ability.GOODNESS_OF_FIT)
    fit = training.estimate()
    keyed = training.fitted_by(goodness_of_fit.with_random_slopes(model.equations, fit.problem.engine.design))
    return goodness_of_fit.lack_of_fit_table(fit, keyed.linear_predictors[0], keyed.labels, keyed.weights)


def hosmer_lemeshow(model: FittedModel, groups: int = 10) -> pl.DataFrame:
    """Observed against expected counts, in groups cut at the quantiles of the fitted probabilities."""
    groups = whole_number(groups, "groups", 3, 10_000)
    rows = _training(model, "The Hosmer-Lemeshow test", Ability.GOODNESS_OF_FIT).scored("train").usable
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
    training = _training(model, "The test of proportional odds", Ability.SCORE_TESTS)
    return goodness_of_fit.proportional_odds_table(training.estimate())


def residuals(model: FittedModel) -> pl.DataFrame:
    """Each training row's residuals, leverage and Cook's distance, by its row in the source."""
    if model.imputation is not None:
        model.abilities.require(Ability.INFLUENCE, "A residual")
    training = _training(model, "A residual", Ability.PROBABILITIES)
    require_room_for_rows(training.rows, "A table of residuals")
    return residual_table(training.estimate(), training.unchanged_rows(), label_series(model.labels))


def variance_inflation(model: FittedModel) -> pl.DataFrame:
    """How many times each term's variance is raised by its correlation with the others."""
    model.abilities.require(Ability.VARIANCE_INFLATION, "Variance inflation")
    if model.results.inflation is not None:
        return model.results.inflation.clone()
    return inflation_table(model.equations)


# Which errors and intervals a table gets.


def default_interval(model: FittedModel) -> str:
    """What tables use by default: "profile" for a small fit by Firth's method, and else "wald".

    Even then, coefficients that separate get profile limits and tests, where those are quick.
    """
    if not model.abilities.has(Ability.PROFILE_TESTS) or model.results.profile is None:
        return "wald"
    is_unprofiled = np.isnan(model.results.profile[model.equations.kept]).all(axis=1)
    return "wald" if is_unprofiled.any() else "profile"


def _equations_and_revision(
    model: FittedModel, interval: str | None, errors: str | None, cluster: Any, level: float
) -> tuple[Equations, Revision | None]:
    """The equations with the covariance that was asked for, and what is to replace Wald's figures."""
    is_robust = not _is_own_errors(model, errors, cluster)
    if interval not in (None, "wald", "profile"):
        raise DataError(f'interval is {interval!r:.60}. Use "wald" or "profile".')
    if interval == "profile" and is_robust:
        raise DataError(
            "A profile interval trusts the likelihood, and robust errors don't. "
            f"Leave out one of them, or use {option('interval', 'wald')}."
        )
    if interval == "profile" and model.abilities.has_wald_tests:
        model.abilities.require(Ability.PROFILE_INTERVALS, "A profile interval")
    equations = _with_errors(model, errors, cluster)
    return equations, _revision(model, "wald" if is_robust else interval, share(level, "level", USUAL_LEVEL))


def _with_errors(model: FittedModel, errors: str | None, cluster: Any) -> Equations:
    """The model's equations, with another covariance if `errors` or a `cluster` asks for one."""
    equations = model.equations
    design = model.setup.design
    if _is_own_errors(model, errors, cluster):
        return equations
    model.abilities.require(Ability.STANDARD_ERRORS, "A robust interval")
    training = _training(model, "A robust standard error", Ability.ROBUST_ERRORS)
    fit = training.estimate()
    if cluster is False and errors is None:
        return replace(equations, covariance=fit.covariance(equations.centres))

    is_clustered = design.has_clusters if cluster is None else cluster is not False
    cluster = cluster if is_clustered else None
    check_index(training.rows.index, "fitted data", cluster, "clusters")
    rows = training.unchanged_rows() if is_clustered else training.rows
    from oddsmith.inference.sandwich import robust_covariance  # Late, since few calls need it.

    robust = robust_covariance(fit, rows, errors, cluster, is_clustered=is_clustered)
    return with_covariance(equations, fit, robust)


def _is_own_errors(model: FittedModel, errors: str | None, cluster: Any) -> bool:
    """Whether what is asked for is what the model has already, so that a loaded one can give it too."""
    design = model.setup.design
    if cluster is False:
        return errors is None and not design.has_clusters
    if cluster is not None and not (isinstance(cluster, str) and cluster == design.cluster):
        return False
    covariance = model.equations.covariance
    return errors is None or (
        covariance is not None and covariance.kind == str(errors).upper() == BIAS_REDUCED
    )


def _revision(model: FittedModel, interval: str | None, level: float) -> Revision | None:
    """What is to replace Wald's figures. Profiles at the usual level are kept with the model's results."""
    results = model.results
    if results.unbounded is not None:
        return _one_sided_revision(model, results.unbounded, interval, level)
    if interval == "wald":
        return None

    is_all_profiled = default_interval(model) == "profile"
    if level == USUAL_LEVEL and (interval is None or is_all_profiled) and results.profile is not None:
        return ProfileLimits(results.profile, _fit_if_held(model), level, keeps_wald=not is_all_profiled)
    if interval == "profile" or is_all_profiled:
        fit = _training(model, "A profile interval", Ability.PROFILE_INTERVALS).estimate()
        return ProfileLimits(profile_parameters(fit, level), fit, level)
    separating = {name for note in model.notes if note.kind == "separation" for name in note.columns}
    return WithoutDoubtful(model.equations, separating) if separating else None


def _one_sided_revision(
    model: FittedModel, unbounded: Unbounded, interval: str | None, level: float
) -> Revision:
    """Under separation: no limits for unbounded rows, quick profiles of them, or profiles of every row."""
    withheld = OneSidedLimits(unbounded, model.equations, level)
    if interval == "wald" or model.abilities.has_wald_tests:
        return withheld
    if interval is None:
        profiles = model.results.profile if level == USUAL_LEVEL else None
        return replace(withheld, profiles=profiles, fit=_fit_if_held(model))

    fit = _training(model, "A profile interval").estimate()
    assert fit.limit is not None
    is_bounded = ~unbounded.moving(model.family.size) & ~unbounded.shrunk_parameters(model.equations)
    profiles = profile_parameters(fit.limit, level, fit.problem.free & is_bounded)
    return replace(withheld, fit=fit, asked=True, bounded=ProfileLimits(profiles, fit.limit, level))


def _training(model: FittedModel, purpose: str, ability: Ability | None = None) -> Training:
    """The training rows and the fit, for a `purpose` that may need an `ability` too."""
    if ability is not None:
        model.abilities.require(ability, purpose)
    return model.training(purpose, other_rows_serve=False)


def _fit_if_held(model: FittedModel) -> Fit | None:
    return _training(model, "A profile interval").estimate() if model.has_rows else None
