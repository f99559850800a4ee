"""Tests of whether a model's form suits its rows: lack of fit, Hosmer-Lemeshow and proportional odds."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.errors import FitError, LimitError
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.base.words import counted
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.rare_levels import shrunk_columns
from oddsmith.family.family import spread_over_columns
from oddsmith.inference.derivatives import label_bends, label_slopes
from oddsmith.inference.equations import Equations
from oddsmith.inference.screening.univariate import entropies
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix

MOST_SEPARATE_SLOPES = 4_000


def chi_square_table(statistic: float, df: int, **others: Any) -> pl.DataFrame:
    """A test as one row. Without degrees of freedom there is no p-value."""
    figures = {"statistic": statistic, "df": df, "p_value": chi_square_p(statistic, df), **others}
    return frame(
        {
            name: pl.Series([value], dtype=pl.String) if isinstance(value, str | None) else np.array([value])
            for name, value in figures.items()
        }
    )


def fingerprinting(equations: Equations, design: DesignMatrix) -> Equations:
    """Equations with arbitrary slopes: two rows get the same logit only if they have the same columns."""
    parameters = np.zeros(equations.family.size)
    slopes = np.random.default_rng(0).uniform(0.5, 1.5, equations.encoding.width) / design.scales
    parameters[equations.family.layout] = slopes * equations.kept
    return replace(equations, parameters=parameters, centres=design.centres, covariance=None, correction=0.0)


def lack_of_fit_table(
    estimate: Fit, fingerprints: Floats, labels: Integers, weights: Floats | None
) -> pl.DataFrame:
    """The deviance from the saturated model, which gives each pattern of the predictors its own shares."""
    count = estimate.problem.family.labels
    patterns = np.unique(fingerprints, return_inverse=True)[1]
    table = cross_table(patterns, labels, np.ones(len(labels)) if weights is None else weights, count)
    saturated = float(entropies(table).sum())
    loss = (estimate.limit or estimate).loss
    df = len(table) * (count - 1) - estimate.problem.free_count
    problem = None
    if df < 1:
        problem = "The model is saturated: it can match the shares of every pattern."
    elif np.median(table.sum(axis=1)) < 3:
        problem = "Most patterns have only a row or two, so the p-value is unreliable. See Hosmer-Lemeshow."
    return chi_square_table(
        max(2 * (loss - saturated), 0.0),
        max(df, 0),
        patterns=len(table),
        log_likelihood=-loss,
        saturated_log_likelihood=-saturated,
        problem=problem,
    )


def hosmer_lemeshow_table(
    equations: Equations, logits: Floats, labels: Integers, weights: Floats | None, groups: int
) -> pl.DataFrame:
    """For more than two labels, Fagerland and Hosmer's forms of the test."""
    count, ordinal = len(equations.labels), equations.family.shares_slopes
    counts = np.ones(len(labels)) if weights is None else weights
    risks = logits[0] if ordinal else np.logaddexp.reduce(logits, axis=0)
    used, places = np.unique(np.searchsorted(_cuts(risks, counts, groups), risks), return_inverse=True)
    if len(used) < 3:
        raise FitError(
            f"The fitted probabilities fall into {counted(len(used), 'group')}, and Hosmer-Lemeshow needs "
            "three. For a model with few distinct rows, test the lack of fit instead."
        )
    observed = cross_table(places, labels, counts, count)
    expected = np.array([np.bincount(places, each * counts) for each in equations.probabilities(logits)]).T
    statistic = float(((observed - expected) ** 2 / expected.clip(min=1e-300)).sum())
    return chi_square_table(
        statistic, (len(used) - 2) * (count - 1) + ordinal * (count - 2), groups=len(used)
    )


def _cuts(values: Floats, counts: Floats, groups: int) -> Floats:
    """The highest value at or below each quantile, as if the rows were repeated."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order] / min(counts.min(), 1))
    ranks = np.floor(np.arange(1, groups) * (ends[-1] - 1) / groups)
    result: Floats = values[order[np.searchsorted(ends, ranks, side="right").clip(max=len(order) - 1)]]
    return result


@own_threads()
def proportional_odds_table(estimate: Fit) -> pl.DataFrame:
    """The score test of the model that gives each cut its own slopes, by the observed information.

    Separated rows tell nothing, and the levels of a shrunk factor are taken as known.
    """
    problem, family = estimate.problem, estimate.problem.family
    at_limit = estimate.limit or estimate
    tested = problem.kept & ~shrunk_columns(estimate.shrunk, len(problem.kept))
    if at_limit.objective.pinned is not None:
        tested[1:] &= ~at_limit.objective.pinned[family.layout[0, 1:]]
    separate = np.arange(family.layout.size).reshape(family.layout.shape)
    if separate.size > MOST_SEPARATE_SLOPES:
        raise LimitError(
            f"Slopes for each cut would make {separate.size:,} coefficients, and the limit for this test is "
            f"{MOST_SEPARATE_SLOPES:,}. Use fewer columns, or merge labels."
        )

    def sums(batch: Block) -> tuple[Floats, Floats]:
        logits, block = family.logits(batch, at_limit.parameters), problem.steady_matrix(batch)
        slopes = label_slopes(family, logits, batch.labels) * batch.counts()
        bends = label_bends(family, logits, batch.labels) * batch.counts()
        information = spread_over_columns(block, separate, lambda first, second: bends[first, second])
        return block.transposed_times(slopes).ravel(), information

    score, information = problem.engine.reduce(sums)
    kept = separate[:, tested].ravel()
    kept = kept[information.diagonal()[kept] > 0]
    scales = np.sqrt(information.diagonal()[kept])
    # A level with no rows on either side of a cut tells nothing about its slope there.
    inverse = np.linalg.pinv(
        information[np.ix_(kept, kept)] / np.outer(scales, scales), 1e-12, hermitian=True
    )
    scaled, df = score[kept] / scales, (len(separate) - 1) * int(np.count_nonzero(tested[1:]))
    return chi_square_table(float(scaled @ inverse @ scaled), df)
