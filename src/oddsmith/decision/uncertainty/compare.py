"""Compares two models' scores on the same rows: DeLong's test of AUC, and McNemar's at their thresholds."""

import math
from typing import TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.distributions import binomial_cdf, normal_p
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.tables import frame
from oddsmith.base.words import counted
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.decision.measures import divide, inner
from oddsmith.decision.notes import OnlyOneLabel
from oddsmith.decision.overall import ranking_note
from oddsmith.decision.sample import Sample
from oddsmith.decision.thresholds import Threshold
from oddsmith.decision.uncertainty.ranking import has_auc_variance, placement_variance, row_placements

AnySample = TypeVar("AnySample", bound=Sample)


class PairedTest(Struct, frozen=True):
    """One measure of two models, `a` and `b`, on `n` rows. `variance` is that of the difference."""

    measure: str
    test: str
    n: float
    a: float
    b: float
    variance: float
    statistic: float
    p_value: float


def paired(a: AnySample, b: AnySample) -> tuple[AnySample, AnySample]:
    """Two sets of scores of the same rows, less the rows that either couldn't score."""
    a.require_rows("A paired comparison")
    b.require_rows("A paired comparison")
    _check_same_rows(a, b)
    is_unscored = np.isnan(a.values) | np.isnan(b.values)
    subjects = b.subjects if a.subjects is None else a.subjects
    survey = a.survey or b.survey
    a = replace(a, values=np.where(is_unscored, np.nan, a.values), subjects=subjects, survey=survey)
    b = replace(b, values=np.where(is_unscored, np.nan, b.values), subjects=subjects, survey=survey)
    if isinstance(note := ranking_note(a), OnlyOneLabel):
        raise DataError(f"These scores can't be compared. {note.message}")
    return a, b


def comparison_table(tests: list[PairedTest], critical: float) -> pl.DataFrame:
    """A row for each test, with Wald's interval of so many standard errors for the difference."""
    a = np.array([test.a for test in tests])
    b = np.array([test.b for test in tests])
    statistics = np.array([test.statistic for test in tests])
    margins = critical * np.sqrt([test.variance for test in tests])
    return frame(
        {
            "measure": pl.Series([test.measure for test in tests]),
            "test": pl.Series([test.test for test in tests]),
            "n": np.array([test.n for test in tests]),
            "a": a,
            "b": b,
            "difference": a - b,
            "lower": np.maximum(a - b - margins, -1),
            "upper": np.minimum(a - b + margins, 1),
            "statistic": np.where(np.isfinite(statistics), statistics, np.nan),
            "p_value": np.array([test.p_value for test in tests]),
        }
    )


def delong_test(a: Sample, b: Sample) -> PairedTest:
    """DeLong's test of the difference in AUC."""
    variance = math.nan
    if has_auc_variance(a):
        variance = placement_variance(row_placements(a) - row_placements(b), a)
    statistic = _z(a.ranking_auc - b.ranking_auc, variance)
    p_value = _p(statistic, a)
    return PairedTest("auc", "delong", a.n, a.ranking_auc, b.ranking_auc, variance, statistic, p_value)


def mcnemar_test(measure: str, a: Sample, b: Sample, of_a: Threshold, of_b: Threshold) -> PairedTest:
    """McNemar's test of "accuracy", "recall" or "fpr", from the rows on which the two disagree.

    It is the exact binomial test. With fractional weights it is the normal one, and with subjects that of
    their totals. In a survey it is Wald's, from the design's variance of the difference.
    """
    is_event = a.is_event[a.kept]
    weights = a.kept_weights
    # A hit is a row that counts towards the measure.
    hits_a = a.values[a.kept] >= of_a.cut
    hits_b = b.values[a.kept] >= of_b.cut
    if measure == "accuracy":
        hits_a = hits_a == is_event
        hits_b = hits_b == is_event
    elif measure == "recall":
        weights = weights * is_event
    else:
        weights = weights * ~is_event

    n = weights.sum().item()
    only_a = weights[hits_a & ~hits_b].sum()
    only_b = weights[hits_b & ~hits_a].sum()
    net = float(only_a - only_b)
    if a.units is not None:
        variance = a.units.variance((hits_a.astype(np.int8) - hits_b - net / n) * (weights > 0))
        null_variance = variance
    elif a.subjects is None:
        null_variance = float(only_a + only_b)
        variance = max(null_variance - net**2 / n, 0)
    else:
        subjects = a.subjects[a.kept]
        totals = np.bincount(subjects, weights * (hits_a.astype(np.int8) - hits_b))
        residuals = totals - np.bincount(subjects, weights) * net / n
        null_variance = float(inner(totals, totals))
        variance = float(inner(residuals, residuals))

    statistic = _z(net, null_variance)
    if a.is_independent and a.whole:
        p_value = min(2 * binomial_cdf(int(min(only_a, only_b)), int(only_a + only_b), 0.5), 1.0)
    else:
        p_value = _p(statistic, a)
    rate_a = float(weights[hits_a].sum() / n)
    rate_b = float(weights[hits_b].sum() / n)
    return PairedTest(measure, "mcnemar", n, rate_a, rate_b, variance / n**2, statistic, p_value)


def _z(difference: float, variance: float) -> float:
    if difference == 0 and variance == 0:
        return 0.0
    return float(divide(difference, math.sqrt(variance)))


def _p(statistic: float, sample: Sample) -> float:
    if sample.units is not None:
        return sample.units.p_value(statistic)
    return float(normal_p(np.array([statistic]))[0])


def _check_same_rows(a: Sample, b: Sample) -> None:
    """Rows are paired by position.

    Their numbers can be compared only if they count in tables of one length: a model numbers its test rows
    within its whole table, and scores of those rows alone count from 0.
    """
    if len(a.values) == len(b.values) and a.index is not None and b.index is not None:
        check_index(a.own_index, "first scores", b.own_index.to_series(), "other scores' columns")
    if len(a.values) != len(b.values):
        problem = f"one has {counted(len(a.values), 'row')} and the other {len(b.values):,}"
    elif a.table_length == b.table_length and not np.array_equal(a.row_numbers, b.row_numbers):
        problem = "they come from different rows of the table"
    elif not np.array_equal(a.is_event, b.is_event):
        problem = f"their events differ, first at row {a.row_numbers[np.argmax(a.is_event != b.is_event)]:,}"
    elif not _are_same_weights(a, b):
        problem = "their weights differ"
    else:
        return
    raise DataError(
        f"A paired comparison needs both models' scores on the same rows, but {problem}. "
        "Score the same rows in the same order with both, or fit both with the same split and seed."
    )


def _are_same_weights(a: Sample, b: Sample) -> bool:
    """Sampling weights need only be in proportion, since each model scales them by its own training rows."""
    weights_a = a.row_weights
    weights_b = b.row_weights
    if a.survey is None or b.survey is None:
        return np.array_equal(weights_a, weights_b)
    return np.allclose(weights_a * weights_b.sum(), weights_b * weights_a.sum(), rtol=1e-9, atol=0)
