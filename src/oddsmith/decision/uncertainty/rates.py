"""Wilson's intervals for rates, widened for repeated subjects and restated for another prevalence."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.decision.measures import MEASURES, Counts, divide

Interval = tuple[Any, Any]


def wilson(rate: Any, trials: Any, level: float) -> Interval:
    return wilson_within(rate, trials, critical_value(level))


def wilson_within(rate: Any, trials: Any, critical: float) -> Interval:
    """The shares that lie within so many of their own standard errors of the rate."""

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
