"""Adjusted risks by standardisation: each training row is given one value of a column, and scored.

The mean of those probabilities is the risk at that value (the g-formula). Standard errors are by the delta
method, for the rows as they are. A survey's rows stand for a population, so its errors also have the design's
variance of the mean (Graubard and Korn, 1999). Intervals are made on the scale of the log-odds for a risk,
and of the logarithm for a ratio, so that they hold only possible values.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arguments import flattened
from oddsmith.base.arrays import Flags, Floats, joined_blocks
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.decision.survey.rows import SurveyRows, SurveyUnits, units_of
from oddsmith.estimators.covariance import Covariance
from oddsmith.formula.values import Values
from oddsmith.inference.effects.inputs import Input, find_input, with_members
from oddsmith.inference.effects.marginal_sums import EffectSums, ScoredBlock, at_each_setting, column_part
from oddsmith.inference.effects.population import Population
from oddsmith.inference.equations import Equations
from oddsmith.inference.unbounded import Unbounded
from oddsmith.inference.wald import Estimates, wald_estimates
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.prepare.prepared import Prepared

MOST_VALUES = 200
# A number with no more distinct values than this gets a risk for each, unless others are named.
_FEW_VALUES = 10

# Estimates, their variances and their degrees of freedom, each as (settings, labels).
Linearised = tuple[Floats, Floats, Floats]


class Exposure(Struct, frozen=True):
    """The column that is set, and its `settings`, of which the first is the reference."""

    column: Input
    settings: list[float]

    @classmethod
    def of(cls, equations: Equations, rows: Prepared, name: str, values: Any) -> "Exposure":
        """By default, every level of a factor, or every value of a number that has few."""
        inputs = with_members(equations.encoding, [name])
        column = inputs[find_input(inputs, list(inputs), name, "risks", values=True)]
        settings: list[float]
        if values is not None:
            settings = [column.read(value, "risks") for value in flattened([values])]
        elif column.factor is not None:
            settings = list(range(len(column.factor.levels)))
        else:
            settings = _own_values(column, rows)
        if not settings:
            raise DataError(f"No value of {column.name} was given. Give the reference, and then the others.")
        if len(settings) > MOST_VALUES:
            raise LimitError(
                f"{column.name} would have {len(settings):,} risks, and the limit is {MOST_VALUES}. "
                "Name the values to compare."
            )
        return cls(column, settings)


def _own_values(column: Input, rows: Prepared) -> list[float]:
    def distinct(source: SourceBlock) -> Floats:
        assert column.column is not None
        return np.unique(source.numbers(column.column))[: _FEW_VALUES + 2]

    values = rows.over_blocks(distinct, np.union1d)
    values = values[~np.isnan(values)]
    if len(values) > _FEW_VALUES:
        raise DataError(
            f"{column.name} is a number with more than {_FEW_VALUES} values. Give those to compare, the "
            f"reference first, such as {column.shown(values[0])} and {column.shown(column.typical, 3)}."
        )
    return [float(value) for value in values]


class Standardised(Struct, frozen=True):
    """One fit's adjusted risks, with all that their variances need.

    Attributes:
        risks: (settings, labels). NaN where training doesn't determine them.
        gradients: (settings, labels, parameters).
        is_doubtful: the settings whose coefficients are unbounded, so that Wald's limits would mislead.
        survey: the design of a survey's rows, and their probabilities as (settings, labels, rows).
    """

    risks: Floats
    gradients: Floats
    covariance: Covariance | None
    is_doubtful: Flags
    survey: tuple[SurveyUnits, Floats] | None = None

    def combined(self, own: Floats, first: Floats) -> Linearised:
        """Each risk times `own`, plus the first setting's times `first`."""
        estimates = own * self.risks + first * self.risks[0]
        if self.covariance is None:
            return estimates, np.full_like(estimates, np.nan), np.full_like(estimates, np.inf)
        gradients = np.nan_to_num(own[..., None] * self.gradients + first[..., None] * self.gradients[0])
        variances = np.vecdot(gradients @ self.covariance.matrix, gradients)
        if self.survey is not None:
            units, by_row = self.survey
            for place, label in np.ndindex(estimates.shape):
                values = own[place, label] * by_row[place, label] + first[place, label] * by_row[0, label]
                influences = (values - estimates[place, label]) / units.weights.sum()
                variances[place, label] += units.variance(influences)
        variances[self.is_doubtful] = np.nan
        if self.is_doubtful[0] and first.any():
            variances[:] = np.nan
        df = self.covariance.df_of(gradients.reshape(-1, gradients.shape[-1]))
        return estimates, variances, df.reshape(estimates.shape)


@own_threads()
def standardise(
    equations: Equations,
    rows: Prepared,
    exposure: Exposure,
    unbounded: Unbounded | None = None,
    population: Population | None = None,
) -> Standardised:
    """The risks at each setting. The arguments are as for `marginal_effect_table`."""

    def block_sums(source: SourceBlock) -> EffectSums:
        if population is None:
            return _risk_sums(exposure, source, equations)
        return population.averaged(partial(_risk_sums, exposure, source), equations)

    sums = rows.over_blocks(block_sums, add)
    risks = np.where((sums.undetermined == 0)[:, None], sums.totals / sums.weights[:, None], np.nan)
    is_survey = rows.design.is_survey and equations.covariance is not None
    return Standardised(
        risks=risks,
        gradients=sums.gradients / sums.weights[:, None, None],
        covariance=equations.covariance if population is None else population.covariance,
        is_doubtful=_doubtful_settings(equations, exposure, unbounded),
        survey=_survey_rows(equations, rows, exposure) if is_survey else None,
    )


@np.errstate(divide="ignore", invalid="ignore")
def _risk_sums(exposure: Exposure, source: SourceBlock, equations: Equations) -> EffectSums:
    block = ScoredBlock(equations, source)
    totals = []
    gradients = []
    undetermined = []
    for rows in at_each_setting(partial(column_part, exposure.column), exposure.settings, block):
        totals.append(rows.probabilities @ block.counts)
        gradients.append(rows.gradients)
        undetermined.append(block.undetermined(rows.moves))
    weights = np.full(len(totals), block.counts.sum())
    return EffectSums(np.array(totals), np.array(gradients), weights, np.array(undetermined, dtype=float))


def _survey_rows(equations: Equations, rows: Prepared, exposure: Exposure) -> tuple[SurveyUnits, Floats]:
    @np.errstate(divide="ignore", invalid="ignore")
    def by_row(source: SourceBlock) -> list[tuple[Any, ...]]:
        block = ScoredBlock(equations, source)
        each_setting = at_each_setting(partial(column_part, exposure.column), exposure.settings, block)
        probabilities = np.array([each.probabilities for each in each_setting]).T
        replicates = source.replicate_weights() if rows.design.has_replicates else None
        return [(probabilities, block.counts, source.strata, source.clusters, replicates)]

    blocks = rows.over_blocks(by_row, add)
    probabilities, weights, strata, clusters, replicates = joined_blocks(blocks)
    survey = SurveyRows(rows.design, strata, replicates, rows.layout, clusters)
    return units_of(survey, weights, None), probabilities.T


def _doubtful_settings(equations: Equations, exposure: Exposure, unbounded: Unbounded | None) -> Flags:
    """A factor's levels that have an unbounded or shrunk coefficient, or every setting of such a number."""
    count = len(exposure.settings)
    if unbounded is None:
        return np.zeros(count, dtype=bool)
    parameters = unbounded.moving(equations.family.size) | unbounded.shrunk_parameters(equations)
    is_doubtful = np.asarray(parameters[equations.family.layout].any(axis=0))
    column = exposure.column
    factor = column.factor
    if factor is None or [term.factor for term in column.terms] != [factor]:
        found = any(is_doubtful[term.columns].any() for term in column.terms)
        return np.full(count, found or (column.member is not None and is_doubtful[column.member.column]))
    codes = np.array(exposure.settings, dtype=np.intp)
    (slot,) = equations.encoding.slots(Values(count, {factor.name: codes}), column.terms)
    columns, _ = slot.entries()
    # The reference level has no coefficient. If it is separated, all the others' are unbounded.
    is_doubtful[0] = is_doubtful[column.terms[0].columns].all()
    return np.asarray(is_doubtful[columns])


def risk_table(
    exposure: Exposure,
    outcomes: Sequence[str],
    risks: Floats,
    combined: Callable[[Floats, Floats], Linearised],
    level: float,
) -> pl.DataFrame:
    """The risks of the `outcomes`, with each one's ratio to the first and difference from it.

    `combined` is `Standardised.combined`, or its pooled form for several imputations.
    """
    ones = np.ones_like(risks)
    is_first = np.repeat([np.arange(len(risks)) == 0], len(outcomes), axis=0).ravel()

    def wald(estimates: Floats, own: Floats, first: Floats) -> Estimates:
        _, variances, df = combined(own, first)
        errors = np.sqrt(np.where(variances > 0, variances, np.nan))
        return wald_estimates(estimates.T.ravel(), errors.T.ravel(), df.T.ravel(), level)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        spreads = risks * (1 - risks)
        log_odds = wald(logit_of(risks), 1 / spreads, 0 * ones)
        log_ratios = wald(np.log(risks / risks[0]), 1 / risks, -ones / risks[0]).withheld(is_first)
        differences = wald(risks - risks[0], ones, -ones).withheld(is_first)
        figures = {
            "risk": risks.T.ravel(),
            "lower": sigmoid(log_odds.lower),
            "upper": sigmoid(log_odds.upper),
            "ratio": np.exp(log_ratios.estimate),
            "ratio_lower": np.exp(log_ratios.lower),
            "ratio_upper": np.exp(log_ratios.upper),
            "difference": differences.estimate,
            "difference_lower": differences.lower,
            "difference_upper": differences.upper,
            "p_value": differences.p_value,
            "std_error": log_odds.std_error * spreads.T.ravel(),
        }
    shown = [exposure.column.shown(value) for value in exposure.settings]
    texts = {"level": shown * len(outcomes)}
    if len(outcomes) > 1:
        texts = {"outcome": [outcome for outcome in outcomes for _ in shown], **texts}
    return frame({**{name: pl.Series(each, dtype=pl.String) for name, each in texts.items()}, **figures})
