"""Which rows and terms deserve a second look: residuals, influence and variance inflation."""

from operator import add

import numpy as np
import polars as pl

from oddsmith.base.arrays import Numbers
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.fit import Fit
from oddsmith.inference.equations import Equations
from oddsmith.inference.influence import row_influence
from oddsmith.inference.random_effects import RandomEffects
from oddsmith.matrix.source_block import BlockSource, SourceBlock

# Near copies can be correlated by exactly 1 after rounding, which would have no inverse without this.
_RIDGE = 1e-14


@own_threads()
def residual_table(fit: Fit, rows: BlockSource, labels: pl.Series) -> pl.DataFrame:
    """Deviance and Pearson residuals, leverage and Cook's distance, for one copy of each training row.

    A mixed model's residuals are given the effects of each row's groups.
    """
    random = RandomEffects.of(fit)
    blocks = rows.over_blocks(lambda source: [_residual_columns(fit, random, source)], add)
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return frame({**columns, "label": labels.gather(columns["label"])})


def _residual_columns(fit: Fit, random: RandomEffects | None, source: SourceBlock) -> dict[str, Numbers]:
    family = fit.problem.family
    block = source.block
    linear_predictors = family.linear_predictors(block, fit.parameters)
    if random is not None:
        linear_predictors = random.with_known_groups(linear_predictors, source.values)
    log_probabilities = family.log_probabilities(linear_predictors + fit.correction)
    own = log_probabilities[block.labels, np.arange(len(block.labels))]

    # With an event, the table gives its probability, and a residual has a sign.
    shown = own
    signs = np.ones(len(own))
    if family.event is not None:
        shown = log_probabilities[family.event]
        signs[block.labels != family.event] = -1

    leverages = distances = np.full(len(own), np.nan)
    if fit.abilities.has(Ability.INFLUENCE):
        assert fit.information is not None
        influence = row_influence(family, fit.information, block, linear_predictors)
        leverages = influence.leverages
        distances = influence.squared_steps / fit.problem.free_count

    with np.errstate(over="ignore"):
        pearson = signs * np.sqrt(np.expm1(-own))
    return {
        "row": source.rows,
        "label": block.labels,
        "weight": block.counts(),
        "probability": np.exp(shown),
        "deviance": signs * np.sqrt(-2 * own),
        "pearson": pearson,
        "leverage": leverages,
        "cooks_distance": distances,
    }


def inflation_table(equations: Equations) -> pl.DataFrame:
    """Fox and Monette's generalised variance inflation, from the correlations R of the slopes' estimates.

    For a term's own block, that is det R[own] times det inverse(R)[own].
    """
    assert equations.covariance is not None
    layout = equations.family.layout
    effects = equations.encoding.effects
    slopes = np.unique(layout[:, 1:][:, equations.kept[1:]])
    errors = equations.covariance.standard_errors[slopes]
    correlations = equations.covariance.matrix[np.ix_(slopes, slopes)] / np.outer(errors, errors)
    precisions = np.linalg.inv(correlations + _RIDGE * np.eye(len(slopes)))

    df = np.zeros(len(effects), np.int64)
    log_factors = np.full(len(effects), np.nan)
    for place, effect in enumerate(effects):
        parameters = np.unique(layout[:, effect.columns][:, equations.kept[effect.columns]])
        if not len(parameters):
            continue
        places = slopes.searchsorted(parameters)
        own = np.ix_(places, places)
        df[place] = len(parameters)
        log_factors[place] = sum(
            np.linalg.slogdet(each[own]).logabsdet for each in (correlations, precisions)
        )

    with np.errstate(over="ignore"):
        return frame(
            {
                "term": pl.Series([effect.name for effect in effects], dtype=pl.String),
                "df": df,
                "vif": np.exp(log_factors),
                "std_error_factor": np.exp(log_factors / (2 * df.clip(min=1))),
            }
        )
