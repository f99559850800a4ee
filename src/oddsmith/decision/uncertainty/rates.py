"""Wilson's intervals for rates, widened for repeated subjects and restated for another prevalence."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.decision.measures import MEASURES, RATES, Counts, divide


class ConfidenceLimits(NamedTuple):
    """The two ends of an interval: numbers, or arrays of them."""

    lower: Any
    upper: Any


def wilson(rate: Any, trials: Any, level: float) -> ConfidenceLimits:
    """Wilson's score interval for a share of so many trials."""
    return wilson_within(rate, trials, critical_value(level))


def wilson_within(rate: Any, trials: Any, critical: float) -> ConfidenceLimits:
    """The shares that lie within so many of their own standard errors of the rate."""

    def lower(share: Any) -> Any:
        # The smaller root, in the form that doesn't cancel, so that a rate of 0 gives exactly 0.
        hits = share * trials
        reach = critical * np.sqrt(hits * (1 - share) + critical**2 / 4)
        return divide(share * hits, hits + critical**2 / 2 + reach)

    return ConfidenceLimits(lower(rate), 1 - lower(1 - rate))


def effective_trials(hits: Numbers, trials: Numbers) -> Floats:
    """For each column, how many independent trials would give its rate as precisely. Rows are subjects."""
    only_set: Floats = effective_trials_in_sets(hits, trials, np.array([0]))[0]
    return only_set


def effective_trials_in_sets(hits: Numbers, trials: Numbers, starts: Integers) -> Floats:
    """`effective_trials` for each set of rows from `starts`, by Rao and Scott's design effect."""

    def total(cells: Any) -> Any:
        return np.add.reduceat(np.asarray(cells, dtype=np.float64), starts)

    count = total(trials)
    subjects = total(trials > 0)
    rate = divide(total(hits), count)
    residuals = hits - trials * np.repeat(rate, np.diff(starts, append=len(hits)), axis=0)
    variance = divide(total(residuals**2), count**2) * (subjects / np.maximum(subjects - 1, 1))
    measured = np.minimum(divide(rate * (1 - rate), variance), count)
    # Without any spread to measure, assume the worst: that all of a subject's rows agree.
    worst = divide(count**2, total(np.square(trials, dtype=np.float64)))
    return np.asarray(np.where((rate > 0) & (rate < 1) & (subjects > 1), measured, worst))


class _Share(Struct, frozen=True):
    """An estimated share of some rows, and its limits."""

    value: Any
    lower: Any
    upper: Any

    def complement(self) -> "_Share":
        """The share of the other rows."""
        return _Share(1 - self.value, 1 - self.upper, 1 - self.lower)

    def times(self, factor: float) -> "_Share":
        """The share of more rows, of which these are the part `factor`."""
        return _Share(self.value * factor, self.lower * factor, self.upper * factor)


def rate_columns(
    counts: Counts, trials: dict[str, Floats], level: float, prevalence: float | None
) -> dict[str, Numbers]:
    """Every measure, then each rate's interval. `trials` replaces the number of rows behind a rate."""
    restated = counts.restated(prevalence)
    columns = {name: measure(restated) for name, measure in MEASURES.items()}
    rates = {}
    for name, measure in RATES.items():
        value = measure(counts)
        _, rows = measure.ratio(counts)
        rates[name] = _Share(value, *wilson(value, trials.get(name, rows), level))
    for name, rate in rates.items():
        limits = ConfidenceLimits(rate.lower, rate.upper)
        if name in ("recall", "fpr", "specificity"):  # These don't depend on the prevalence.
            columns[name] = rate.value
        elif prevalence is not None:
            limits = _restated_limits(name, rates["recall"], rates["fpr"], prevalence)
        columns[f"{name}_lower"] = limits.lower
        columns[f"{name}_upper"] = limits.upper
    return columns


def _restated_limits(name: str, recall: _Share, fpr: _Share, prevalence: float) -> ConfidenceLimits:
    """A rate's limits at another prevalence, by Zou and Donner's recovery of variance estimates."""
    tp = recall.times(prevalence)
    fn = recall.complement().times(prevalence)
    fp = fpr.times(1 - prevalence)
    tn = fpr.complement().times(1 - prevalence)
    if name == "precision":
        return _limits_of_ratio(tp, fp)
    if name == "npv":
        return _limits_of_ratio(tn, fn)
    if name == "accuracy":
        return _limits_of_sum(tp, tn)
    return _limits_of_sum(tp, fp)  # The alarm rate.


def _limits_of_sum(first: _Share, second: _Share) -> ConfidenceLimits:
    total = first.value + second.value
    below = np.hypot(first.lower - first.value, second.lower - second.value)
    above = np.hypot(first.upper - first.value, second.upper - second.value)
    return ConfidenceLimits(total - below, total + above)


def _limits_of_ratio(part: _Share, rest: _Share) -> ConfidenceLimits:
    """Of part / (part + rest)."""
    nan_if_undefined = np.where(part.value + rest.value > 0, 0, np.nan)
    return ConfidenceLimits(
        _least_ratio(part, rest) + nan_if_undefined, 1 - _least_ratio(rest, part) + nan_if_undefined
    )


def ratio_limits(first: Floats, second: Floats) -> ConfidenceLimits:
    """Of the ratio of two independent shares, each as (value, lower, upper), by Zou and Donner's way."""
    limits = _limits_of_ratio(_Share(*first), _Share(*second))
    return ConfidenceLimits(*(divide(each, 1 - each) for each in limits))


def _least_ratio(part: _Share, rest: _Share) -> Any:
    low = part.lower * (2 * part.value - part.lower)
    high = rest.upper * (2 * rest.value - rest.upper)
    product = part.value * rest.value
    root = product + np.sqrt(np.maximum(product**2 - low * high, 0))
    return np.where(low > 0, divide(low, low + root), 0)
