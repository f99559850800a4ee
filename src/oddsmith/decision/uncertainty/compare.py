"""Compares two models' scores on the same rows: DeLong's test of AUC, and McNemar's at their thresholds."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from oddsmith.base.arguments import share
from oddsmith.base.arrays import Flags
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.errors import DataError
from oddsmith.base.tables import frame
from oddsmith.base.words import counted
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.decision.measures import divide, inner
from oddsmith.decision.overall import ranking_note
from oddsmith.decision.rules.guarantees import binomial_cdf
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.ranking import has_auc_variance, placement_variance, row_placements

if TYPE_CHECKING:
    from oddsmith.decision.scores import LabelledScores as Scores

_FIGURES = ("a", "b", "difference", "lower", "upper", "statistic", "p_value")


def compare_scores(a: "Scores", b: "Scores", *, thresholds: Any = None, level: float = 0.95) -> pl.DataFrame:
    """One row for AUC, and one each for accuracy, recall and fpr at the two models' thresholds.

    `thresholds` is a pair of numbers or Choices, or one for both. It is 0.5 unless the scores are on a scale
    of their own, when only AUC is compared. Rows that either model couldn't score are left out of both.
    """
    level = share(level, "level", 0.95)
    for each in (a, b):
        each.require_rows("A paired comparison")
    _check_same_rows(a, b)
    either = np.isnan(a.values) | np.isnan(b.values)
    subjects = b.subjects if a.subjects is None else a.subjects
    a, b = (replace(each, values=np.where(either, np.nan, each.values), subjects=subjects) for each in (a, b))
    if (note := ranking_note(a)) and note.kind == "one_label":
        raise DataError(f"These scores can't be compared. {note.message}")
    rows = [_delong(a, b, level)]
    if thresholds is not None or "score" not in (a.scale, b.scale):
        cuts = _cuts(a, b, 0.5 if thresholds is None else thresholds)
        rows += [_mcnemar(a, b, cuts, name, level) for name in ("accuracy", "recall", "fpr")]
    text = {name: pl.Series([row[name] for row in rows]) for name in ("measure", "test")}
    figures = {name: np.array([row[name] for row in rows], dtype=np.float64) for name in _FIGURES}
    return frame(text | {"n": np.array([row["n"] for row in rows])} | figures)


def _cuts(a: "Scores", b: "Scores", thresholds: Any) -> tuple[float, float]:
    pair = thresholds if isinstance(thresholds, tuple | list) else [thresholds] * 2
    if len(pair) != 2:
        raise DataError(f"thresholds has {counted(len(pair), 'value')}. Give one for each of the two models.")
    return a.threshold(pair[0]).cut, b.threshold(pair[1]).cut


def _check_same_rows(a: Sample, b: Sample) -> None:
    """Rows are paired by position. Their numbers can be compared only if they count in tables of one length:
    a model numbers its test rows within its whole table, and scores of those rows alone count from 0."""
    if len(a.values) == len(b.values) and a.index is not None and b.index is not None:
        first, second = (each.index if each.rows is None else each.index[each.rows] for each in (a, b))
        check_index(first, "first scores", second.to_series(), "other scores' columns")
    if len(a.values) != len(b.values):
        problem = f"one has {counted(len(a.values), 'row')} and the other {len(b.values):,}"
    elif a.table_length == b.table_length and not np.array_equal(a.row_numbers, b.row_numbers):
        problem = "they come from different rows of the table"
    elif not np.array_equal(a.is_event, b.is_event):
        problem = f"their events differ, first at row {a.row_numbers[np.argmax(a.is_event != b.is_event)]:,}"
    elif np.any((1 if a.weights is None else a.weights) != (1 if b.weights is None else b.weights)):
        problem = "their weights differ"
    else:
        return
    raise DataError(
        f"A paired comparison needs both models' scores on the same rows, but {problem}. "
        "Score the same rows in the same order with both, or fit both with the same split and seed."
    )


def _row(
    measure: str, test: str, n: float, pair: tuple[float, float], variance: float, level: float
) -> dict[str, Any]:
    difference, margin = pair[0] - pair[1], critical_value(level) * math.sqrt(variance)
    figures = (*pair, difference, max(difference - margin, -1), min(difference + margin, 1))
    return {"measure": measure, "test": test, "n": n} | dict(zip(_FIGURES, figures, strict=False))


def _normal_test(difference: float, variance: float) -> dict[str, float]:
    statistic = 0.0 if difference == 0 and variance == 0 else float(divide(difference, math.sqrt(variance)))
    return {
        "statistic": statistic if math.isfinite(statistic) else math.nan,
        "p_value": float(normal_p(np.array([statistic]))[0]),
    }


def _delong(a: Sample, b: Sample, level: float) -> dict[str, Any]:
    variance = (
        placement_variance(row_placements(a) - row_placements(b), a) if has_auc_variance(a) else math.nan
    )
    row = _row("auc", "delong", a.n, (a.ranking_auc, b.ranking_auc), variance, level)
    return row | _normal_test(row["difference"], variance)


def _mcnemar(a: Sample, b: Sample, cuts: tuple[float, float], name: str, level: float) -> dict[str, Any]:
    """The exact binomial test of the rows on which they disagree; with subjects, a test of their totals."""
    is_event = a.is_event[a.kept]
    weights = a.kept_weights * {"accuracy": True, "recall": is_event, "fpr": ~is_event}[name]

    def hits(sample: Sample, cut: float) -> Flags:
        alarms = sample.values[a.kept] >= cut
        return alarms == is_event if name == "accuracy" else alarms

    first, second = hits(a, cuts[0]), hits(b, cuts[1])
    only_a, only_b, n = weights[first & ~second].sum(), weights[second & ~first].sum(), weights.sum().item()
    rates = float(weights[first].sum() / n), float(weights[second].sum() / n)
    net = float(only_a - only_b)
    if a.subjects is None:
        null_variance = float(only_a + only_b)
        variance = max(null_variance - net**2 / n, 0)
    else:
        subjects = a.subjects[a.kept]
        sums = np.bincount(subjects, weights * (first.astype(np.int8) - second))
        residuals = sums - np.bincount(subjects, weights) * net / n
        null_variance, variance = float(inner(sums, sums)), float(inner(residuals, residuals))
    row = _row(name, "mcnemar", n, rates, variance / n**2, level) | _normal_test(net, null_variance)
    if a.subjects is None and a.whole:
        row["p_value"] = min(2 * float(binomial_cdf(min(only_a, only_b), only_a + only_b, 0.5)), 1.0)
    return row
