"""Intervals in closed form: Wilson's for rates and DeLong's for AUC, both widened for repeated subjects."""

import math
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import MEASURES, Counts, divide, inner
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks

Interval = tuple[Any, Any]

_NO_VARIANCE = 1e-28  # What rounding leaves of zero.


def wilson(rate: Any, trials: Any, level: float) -> Interval:
    critical = critical_value(level)

    def lower(share: Any) -> Any:
        # The smaller root, in the form that doesn't cancel, so that a rate of 0 gives exactly 0.
        hits = share * trials
        reach = critical * np.sqrt(hits * (1 - share) + critical**2 / 4)
        return divide(share * hits, hits + critical**2 / 2 + reach)

    return lower(rate), 1 - lower(1 - rate)


def effective_trials(hits: Numbers, trials: Numbers, starts: Integers) -> Floats:
    """How many independent trials would be as precise. Rows are subjects, in sets from `starts`."""

    def total(cells: Any) -> Any:
        return np.add.reduceat(np.asarray(cells, dtype=np.float64), starts)

    count, subjects = total(trials), total(trials > 0)
    rate = divide(total(hits), count)
    residuals = hits - trials * np.repeat(rate, np.diff(starts, append=len(hits)), axis=0)
    variance = divide(total(residuals**2), count**2) * (subjects / np.maximum(subjects - 1, 1))
    # Without any spread to measure, assume the worst: that all of a subject's rows agree.
    worst = divide(count**2, total(np.square(trials, dtype=np.float64)))
    measured = np.minimum(divide(rate * (1 - rate), variance), count)
    return np.asarray(np.where((rate > 0) & (rate < 1) & (subjects > 1), measured, worst))


def restated_interval(name: str, rates: dict[str, tuple[Any, Any, Any]], prevalence: float) -> Interval:
    """A rate at another prevalence, from the (estimate, lower, upper) of recall and of fpr.

    This is the method of variance estimates recovery (Zou and Donner) for their sum or their ratio.
    """
    recall, fpr = np.array(rates["recall"]), np.array(rates["fpr"])
    opposite = [0, 2, 1]
    cells = Counts(recall, fpr, 1 - recall[opposite], 1 - fpr[opposite])
    tp, fp, fn, tn = (
        cell * weight for cell, weight in zip(cells, [prevalence, 1 - prevalence] * 2, strict=True)
    )
    if name in ("precision", "npv"):
        right, wrong = (tp, fp) if name == "precision" else (tn, fn)
        undefined = np.where(right[0] + wrong[0] > 0, 0, np.nan)
        return _least_share(right, wrong) + undefined, 1 - _least_share(wrong, right) + undefined
    first, second = (tp, tn) if name == "accuracy" else (tp, fp)
    down, up = (np.hypot(first[end] - first[0], second[end] - second[0]) for end in (1, 2))
    return first[0] + second[0] - down, first[0] + second[0] + up


def _least_share(part: Floats, rest: Floats) -> Any:
    """The lower limit of part / (part + rest)."""
    low, high = part[1] * (2 * part[0] - part[1]), rest[2] * (2 * rest[0] - rest[2])
    product = part[0] * rest[0]
    bottom = product + np.sqrt(np.maximum(product**2 - low * high, 0))
    return np.where(low > 0, divide(low, low + bottom), 0)


def rate_columns(
    counts: Counts, trials: dict[str, Floats], level: float, prevalence: float | None
) -> dict[str, Numbers]:
    """Every measure, then each rate's interval. `trials` replaces the number of rows behind a rate."""
    columns = {name: measure(counts.restated(prevalence)) for name, measure in MEASURES.items()}
    rates = {}
    for name, measure in MEASURES.items():
        if measure.is_rate:
            rate = measure(counts)
            rates[name] = (rate, *wilson(rate, trials.get(name, measure.ratio(counts)[1]), level))
    for name, (rate, lower, upper) in rates.items():
        if name in ("recall", "fpr", "specificity"):  # These don't depend on the prevalence.
            columns[name] = rate
        elif prevalence is not None:
            lower, upper = restated_interval(name, rates, prevalence)
        columns |= {f"{name}_lower": lower, f"{name}_upper": upper}
    return columns


def _placements(tp: Numbers, fp: Numbers, sample: Sample) -> tuple[Floats, Floats]:
    """For an event and a non-event at each score: the share of its pairs in the right order, less AUC."""
    sweep, auc = sample.swept, sample.ranking_auc
    return (1 - auc) - (fp[1:] + fp[:-1]) / (2 * sweep.others), (tp[1:] + tp[:-1]) / (2 * sweep.events) - auc


def row_placements(sample: Sample) -> Floats:
    of_events, of_others = _placements(sample.swept.tp, sample.swept.fp, sample)
    return np.where(sample.is_event[sample.kept], of_events[sample.places], of_others[sample.places])


def _delong(squares: Numbers, sample: Sample) -> float:
    """The variance, from the events' and the others' sums of squared placements."""
    sizes = np.array([sample.swept.events, sample.swept.others], dtype=np.float64)
    return float(np.sum(squares / (sizes * (sizes - 1))))


def placement_variance(placements: Floats, sample: Sample) -> float:
    """DeLong's variance of AUC or of a difference in it; with subjects, Obuchowski's sums within each."""
    is_event, weights = sample.is_event[sample.kept], sample.kept_weights
    if sample.subjects is None:
        return _delong(np.bincount(~is_event, weights * placements**2, 2), sample)
    subjects = sample.subjects[sample.kept]
    shares = weights / np.where(is_event, sample.swept.events, sample.swept.others)
    count = np.count_nonzero(np.bincount(subjects))
    sums = np.bincount(subjects, shares * placements)
    return float(inner(sums, sums) * count / (count - 1)) if count > 1 else math.nan


def has_auc_variance(sample: Sample) -> bool:
    return min(sample.swept.events, sample.swept.others) > 1


def auc_interval(sample: Sample, level: float) -> tuple[float, float]:
    if not has_auc_variance(sample):
        return math.nan, math.nan
    sweep, auc = sample.swept, sample.ranking_auc

    def squares(block: slice) -> Any:
        pairs = zip(sweep.steps(block), _placements(*sweep.stretch(block), sample), strict=True)
        return np.array([inner(counts * placements, placements) for counts, placements in pairs])

    if sample.subjects is None:
        variance = _delong(np.sum(list(in_threads(squares, blocks(sweep.last))), axis=0), sample)
    else:
        variance = placement_variance(row_placements(sample), sample)
    if variance < _NO_VARIANCE:
        # Every pair came out the same way. If under this share of all pairs did, that would be too unlikely.
        share = ((1 - level) / 2) ** (1 / _independent_pairs(sample))
        return auc * share, 1 - (1 - auc) * share
    margin = critical_value(level) * math.sqrt(variance)
    return float(np.maximum(auc - margin, 0)), float(np.minimum(auc + margin, 1))


def _independent_pairs(sample: Sample) -> float:
    """How many pairs of an event and a non-event can be made, with no row or subject in two of them."""
    if sample.subjects is None:
        return float(min(sample.swept.events, sample.swept.others))
    subjects, is_event = sample.subjects[sample.kept], sample.is_event[sample.kept]
    events, others, every = (
        len(np.unique(each)) for each in (subjects[is_event], subjects[~is_event], subjects)
    )
    return min(events, others, every // 2)
