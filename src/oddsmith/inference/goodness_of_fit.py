"""Tests of whether a model's form suits its rows: lack of fit, Hosmer-Lemeshow and parallel slopes."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.errors import FitError, LimitError
from oddsmith.base.records import replace
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.base.words import counted
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.rare_levels import shrunk_columns
from oddsmith.family.family import spread_over_columns
from oddsmith.inference.equations import Equations
from oddsmith.inference.screening.points import entropies
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix

MOST_SEPARATE_SLOPES = 4_000


def chi_square_table(statistic: float, df: int, **others: float | str | None) -> pl.DataFrame:
    """A chi-square test as one row, and any other columns. With no degrees of freedom it has no p-value."""
    figures = {"statistic": statistic, "df": df, "p_value": chi_square_p(statistic, df), **others}
    return frame({name: _one_cell(value) for name, value in figures.items()})


def _one_cell(value: float | str | None) -> pl.Series | Floats:
    if isinstance(value, str | None):
        return pl.Series([value], dtype=pl.String)
    return np.array([value])


def with_random_slopes(equations: Equations, design: DesignMatrix) -> Equations:
    """Equations under which two rows get the same linear predictor only if they have the same columns."""
    parameters = np.zeros(equations.family.size)
    slopes = np.random.default_rng(0).uniform(0.5, 1.5, equations.encoding.width) / design.scales
    parameters[equations.family.layout] = slopes * equations.kept
    return replace(equations, parameters=parameters, centres=design.centres, covariance=None, correction=0.0)


def lack_of_fit_table(fit: Fit, keys: Floats, labels: Integers, weights: Floats | None) -> pl.DataFrame:
    """The deviance from the saturated model, which gives each pattern of the predictors its own shares.

    Rows of one pattern have equal `keys`, such as their linear predictors `with_random_slopes`.
    """
    label_count = fit.problem.family.labels
    counts = np.ones(len(labels)) if weights is None else weights
    _, patterns = np.unique(keys, return_inverse=True)
    table = cross_table(patterns, labels, counts, label_count)
    saturated_loss = float(entropies(table).sum())
    loss = (fit.limit or fit).loss
    df = len(table) * (label_count - 1) - fit.problem.free_count

    problem = None
    if df < 1:
        problem = "The model is saturated: it can match the shares of every pattern."
    elif np.median(table.sum(axis=1)) < 3:
        problem = "Most patterns have only a row or two, so the p-value is unreliable. See Hosmer-Lemeshow."
    return chi_square_table(
        max(2 * (loss - saturated_loss), 0.0),
        max(df, 0),
        patterns=len(table),
        log_likelihood=-loss,
        saturated_log_likelihood=-saturated_loss,
        problem=problem,
    )


def hosmer_lemeshow_table(
    equations: Equations, linear_predictors: Floats, labels: Integers, weights: Floats | None, groups: int
) -> pl.DataFrame:
    """Hosmer and Lemeshow's test, or for more than two labels Fagerland and Hosmer's forms of it."""
    family = equations.family
    counts = np.ones(len(labels)) if weights is None else weights
    # This rises with the probability of any label but the first, and unlike it never rounds to 1.
    risks = np.logaddexp.reduce(linear_predictors[: len(family.slope_layout)], axis=0)
    used, places = np.unique(_quantile_cuts(risks, counts, groups).searchsorted(risks), return_inverse=True)
    if len(used) < 3:
        raise FitError(
            f"The fitted probabilities fall into {counted(len(used), 'group')}, and Hosmer-Lemeshow needs "
            "three. For a model with few distinct rows, test the lack of fit instead."
        )
    observed = cross_table(places, labels, counts, family.labels)
    probabilities = equations.probabilities(linear_predictors)
    expected = np.column_stack([np.bincount(places, each * counts) for each in probabilities])
    statistic = float(((observed - expected) ** 2 / expected.clip(min=1e-300)).sum())
    # Each equation costs a degree of freedom for its intercept, and one more if it has slopes of its own.
    df = (len(used) - 1) * len(family.layout) - len(family.slope_layout)
    return chi_square_table(statistic, df, groups=len(used))


def _quantile_cuts(values: Floats, counts: Floats, groups: int) -> Floats:
    """The highest value at or below each quantile, as if the rows were repeated."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order] / min(counts.min(), 1))
    ranks = np.floor(np.arange(1, groups) * (ends[-1] - 1) / groups)
    places = ends.searchsorted(ranks, side="right").clip(max=len(order) - 1)
    return np.asarray(values[order[places]])


@own_threads()
def proportional_odds_table(fit: Fit) -> pl.DataFrame:
    """The score test of parallel slopes, against the model that gives each cut its own.

    Under the logit link, parallel slopes are proportional odds. The test uses the observed information.
    Separated rows tell nothing, and the levels of a shrunk factor are taken as known.
    """
    problem = fit.problem
    family = problem.family
    at_limit = fit.limit or fit
    is_tested = problem.kept & ~shrunk_columns(fit.shrunk, len(problem.kept))
    if at_limit.objective.pinned is not None:
        is_tested[1:] &= ~at_limit.objective.pinned[family.layout[0, 1:]]
    separate_layout = np.arange(family.layout.size).reshape(family.layout.shape)
    if separate_layout.size > MOST_SEPARATE_SLOPES:
        raise LimitError(
            f"Slopes for each cut would make {separate_layout.size:,} coefficients, and the limit for this "
            f"test is {MOST_SEPARATE_SLOPES:,}. Use fewer columns, or merge labels."
        )

    def score_and_information(block: Block) -> tuple[Floats, Floats]:
        linear_predictors = family.linear_predictors(block, at_limit.parameters)
        gradients = family.label_gradients(linear_predictors, block.labels) * block.counts()
        curvatures = family.label_curvatures(linear_predictors, block.labels) * block.counts()
        matrix = problem.steady_matrix(block)
        information = spread_over_columns(matrix, separate_layout, lambda *pair: curvatures[pair])
        return matrix.transposed_times(gradients).ravel(), information

    score, information = problem.engine.reduce(score_and_information)
    # A level with no rows on either side of a cut tells nothing about its slope there.
    tested = separate_layout[:, is_tested].ravel()
    tested = tested[information.diagonal()[tested] > 0]
    scales = np.sqrt(information.diagonal()[tested])
    scaled_score = score[tested] / scales
    scaled_information = information[np.ix_(tested, tested)] / np.outer(scales, scales)
    statistic = scaled_score @ np.linalg.pinv(scaled_information, 1e-12, hermitian=True) @ scaled_score
    df = (len(family.layout) - 1) * int(np.count_nonzero(is_tested[1:]))
    return chi_square_table(float(statistic), df)
