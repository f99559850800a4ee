"""The coefficients, their covariance, and the odds ratios that they give."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from oddsmith.estimators.abilities import Ability
from oddsmith.inference.coefficients import coefficient_table, covariance_table
from oddsmith.inference.effects.odds_ratios import odds_ratio_table, ratios_of, require_odds_ratios
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.profile_intervals import DisputedLimits
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.fitted import FittedModel
from oddsmith.model.statistics.uncertainty import (
    equations_and_revision,
    revision_for,
    with_errors,
)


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
    equations, revise = equations_and_revision(model, interval, errors, cluster, level)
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
    equations, revise = equations_and_revision(model, interval, errors, cluster, level)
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
    equations, revise = equations_and_revision(model, interval, errors, cluster, level)
    return ratios_of(equations, [between], level, revise).drop("term", "variable")


def covariance(model: FittedModel, *, errors: str | None = None, cluster: Any = None) -> pl.DataFrame:
    """The covariance matrix of the coefficients."""
    model.abilities.require(Ability.STANDARD_ERRORS, "A covariance matrix")
    return covariance_table(with_errors(model, errors, cluster))


def ratios_beside_tests(
    model: FittedModel, steps: Mapping[str, Step], only: Sequence[str] | None = None
) -> pl.DataFrame:
    """`odds_ratios` with its facts, and with intervals that don't contradict the tests of the terms."""
    revise = revision_for(model, None, USUAL_LEVEL)
    if model.results.disputed is not None:
        revise = DisputedLimits(model.results.disputed, revise)
    return odds_ratio_table(model.equations, steps, revise=revise, only=only, with_facts=True)
