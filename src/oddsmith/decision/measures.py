"""Each measure, defined once, with the direction that is better."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers


class Counts(NamedTuple):
    """The four cells of a confusion matrix: numbers, exact fractions, or arrays of either."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    @property
    def events(self) -> Any:
        """The rows that have the event."""
        return self.tp + self.fn

    @property
    def others(self) -> Any:
        """The rows that don't."""
        return self.fp + self.tn

    @property
    def alarms(self) -> Any:
        """The rows that raise an alarm."""
        return self.tp + self.fp

    @property
    def total(self) -> Any:
        """All the rows."""
        return self.events + self.others

    def each(self, function: Callable[[Any], Any]) -> "Counts":
        """The function of each cell."""
        return Counts(*map(function, self))

    def real(self) -> "Counts":
        """As floats, whose products can't overflow."""
        return self.each(lambda cell: np.asarray(cell, dtype=np.float64))

    def restated(self, prevalence: Any, rows: "Counts | None" = None) -> "Counts":
        """As if events were `prevalence` of the same total. Cells that hold costs need their `rows`."""
        if prevalence is None:
            return self
        rows = self if rows is None else rows
        with np.errstate(divide="ignore", invalid="ignore"):
            event = prevalence * rows.total / rows.events
            other = (1 - prevalence) * rows.total / rows.others
            return Counts(self.tp * event, self.fp * other, self.fn * event, self.tn * other)


def divide(top: Any, bottom: Any) -> Any:
    """A ratio that is NaN, without a warning, where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)


class Measure(Struct, frozen=True):
    """A figure of a confusion matrix. It is kept as a ratio, so that fractions can judge ties exactly."""

    title: str
    better: Literal["higher", "lower"]
    ratio: Callable[[Counts], tuple[Any, Any]]
    is_rate: bool = False  # A share of rows, which has a Wilson interval.
    squared: bool = False  # The ratio is the measure's square, with its sign.

    def __call__(self, counts: Counts) -> Any:
        value = divide(*self.ratio(counts.real()))
        if self.squared:
            return np.copysign(np.sqrt(np.abs(value)), value)
        return value


def _determinant(counts: Counts) -> Any:
    return counts.tp * counts.tn - counts.fp * counts.fn


def _matthews(counts: Counts) -> tuple[Any, Any]:
    """The signed square of the correlation, as a ratio."""
    determinant = _determinant(counts)
    cleared = counts.fn + counts.tn
    return determinant * abs(determinant), counts.events * counts.others * counts.alarms * cleared


MEASURES = {
    "accuracy": Measure(
        "accuracy", "higher", lambda counts: (counts.tp + counts.tn, counts.total), is_rate=True
    ),
    "recall": Measure("recall", "higher", lambda counts: (counts.tp, counts.events), is_rate=True),
    "precision": Measure("precision", "higher", lambda counts: (counts.tp, counts.alarms), is_rate=True),
    "fpr": Measure("false-alarm rate", "lower", lambda counts: (counts.fp, counts.others), is_rate=True),
    "specificity": Measure("specificity", "higher", lambda counts: (counts.tn, counts.others), is_rate=True),
    "npv": Measure(
        "negative predictive value", "higher", lambda counts: (counts.tn, counts.fn + counts.tn), is_rate=True
    ),
    "alarm_rate": Measure("alarm rate", "lower", lambda counts: (counts.alarms, counts.total), is_rate=True),
    "f1": Measure("F1", "higher", lambda counts: (2 * counts.tp, counts.alarms + counts.events)),
    "youden": Measure(
        "Youden's J", "higher", lambda counts: (_determinant(counts), counts.events * counts.others)
    ),
    "mcc": Measure("Matthews correlation", "higher", _matthews, squared=True),
    "balanced_accuracy": Measure(
        "balanced accuracy",
        "higher",
        lambda counts: (
            counts.tp * counts.others + counts.tn * counts.events,
            2 * counts.events * counts.others,
        ),
    ),
}


RATES = {name: measure for name, measure in MEASURES.items() if measure.is_rate}


def baseline_accuracy(counts: Counts) -> Any:
    """The accuracy of always answering the commoner label."""
    return divide(np.maximum(counts.events, counts.others), counts.total)


class RankMeasure(Struct, frozen=True):
    """A figure of the whole sweep, along the last axis, so that it serves a batch of resamples too.

    `part` reduces a stretch of stops and `merge` joins the stretches, which lets a long sweep go in blocks.
    """

    better: Literal["higher", "lower"]
    part: Callable[[Floats, Floats, Any, Any], Any]
    merge: Callable[..., Any] = np.sum

    def __call__(self, tp: Numbers, fp: Numbers) -> Any:
        return self.stretch(tp, fp, tp[..., -1], fp[..., -1])

    def stretch(self, tp: Numbers, fp: Numbers, events: Any, others: Any) -> Any:
        """The figure's part from some consecutive stops of a sweep with these totals."""
        return self.part(*(np.asarray(item, dtype=np.float64) for item in (tp, fp, events, others)))


def inner(left: Numbers, right: Numbers) -> Any:
    """Sums of products along the last axis, without BLAS, whose own threads would change the bits."""
    return np.einsum("...i,...i->...", left, right)


def _auc(tp: Floats, fp: Floats, events: Any, others: Any) -> Any:
    """The trapezoid rule, which counts a tied pair as one half."""
    return divide(inner(np.diff(fp), tp[..., 1:] + tp[..., :-1]), 2 * events * others)


def _average_precision(tp: Floats, fp: Floats, events: Any, others: Any) -> Any:
    """The sum of precision times the step in recall."""
    # A resample may have no alarms at its first stops, where it also gains no recall.
    precision = tp[..., 1:] / np.maximum(tp[..., 1:] + fp[..., 1:], np.finfo(float).tiny)
    return divide(inner(np.diff(tp), precision), events)


def _ks(tp: Floats, fp: Floats, events: Any, others: Any) -> Any:
    """Kolmogorov and Smirnov's statistic: the largest gap between recall and the false-alarm rate."""
    return divide(np.abs(tp * others[..., None] - fp * events[..., None]).max(axis=-1), events * others)


RANK_MEASURES = {
    "auc": RankMeasure("higher", _auc),
    "average_precision": RankMeasure("higher", _average_precision),
    "ks": RankMeasure("higher", _ks, merge=np.max),
}


class LossMeasure(Struct, frozen=True):
    """A figure of the probabilities: the mean of one loss, then `finish` with the null model's log loss."""

    better: Literal["higher", "lower"]
    loss: Literal["log", "squared", "absolute"]
    finish: Callable[[Any, Any], Any] = lambda mean, null: mean


def entropy(*totals: Any) -> Any:
    """The log loss of always predicting the labels' shares of these totals; undefined with one label."""
    shares = divide(np.array(totals), sum(totals))
    loss = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=0)
    return np.where(loss > 0, loss, np.nan)


def _nagelkerke(mean: Any, null: Any) -> Any:
    """Cox and Snell's R squared, over the most that it could be."""
    with np.errstate(over="ignore"):
        return np.expm1(2 * (mean - null)) / np.expm1(-2 * null)


LOSS_MEASURES = {
    "brier": LossMeasure("lower", "squared"),
    "log_loss": LossMeasure("lower", "log"),
    "rase": LossMeasure("lower", "squared", lambda mean, null: np.sqrt(mean)),
    "mean_abs_deviation": LossMeasure("lower", "absolute"),
    "entropy_r2": LossMeasure("higher", "log", lambda mean, null: 1 - mean / null),
    "generalized_r2": LossMeasure("higher", "log", _nagelkerke),
}
