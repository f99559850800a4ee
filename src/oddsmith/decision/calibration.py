"""How well probabilities match the shares of events that follow them, and the fits that correct them."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.tables import frame
from oddsmith.decision.curves import probability_stops
from oddsmith.decision.logistic_line import LogisticLine, fit_intercept, fit_line
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table, subject_groups
from oddsmith.decision.uncertainty.rates import effective_trials, wilson


def calibration_table(sample: Sample, bins: int, equal_width: bool, level: float) -> pl.DataFrame:
    """The mean probability and the share of events in each bin, lowest first, with Wilson's intervals."""
    sweep = sample.swept
    probabilities = sample.probabilities(sweep.levels)
    stops = _bin_stops(sample, bins, equal_width)
    alarms = sweep.tp + sweep.fp
    sizes = np.diff(alarms[stops])
    events = np.diff(sweep.tp[stops])
    lower, upper = wilson(events / sizes, _bin_trials(sample, stops, sizes, level), level)
    highest_first = {
        "lowest": probabilities[stops[1:] - 1],
        "highest": probabilities[stops[:-1]],
        "n": sizes,
        "events": events,
        "predicted": np.add.reduceat(probabilities * np.diff(alarms), stops[:-1]) / sizes,
        "observed": events / sizes,
        "lower": lower,
        "upper": upper,
    }
    columns = {name: column[::-1] for name, column in highest_first.items()}
    return frame({"bin": np.arange(1, len(sizes) + 1), **columns})


def _bin_stops(sample: Sample, bins: int, equal_width: bool) -> Integers:
    """Stops between bins. Tied scores are never divided, so there may be fewer bins than asked for."""
    sweep = sample.swept
    shares = np.arange(1, bins) / bins
    if equal_width:
        inside = probability_stops(sample, shares)
    else:
        inside = (sweep.tp + sweep.fp).searchsorted(shares * sample.n * (1 - 1e-12))
    return np.union1d(inside, [0, sweep.last])


def _bin_trials(sample: Sample, stops: Integers, sizes: Numbers, level: float) -> Numbers:
    """How many independent rows each bin is worth."""
    if sample.units is not None and len(sizes):
        return sample.units.trials(
            sample.is_event[sample.kept], sample.cells_between(stops), len(sizes), level
        )
    groups = subject_groups(sample)
    if groups is None or not len(sizes):
        return sizes
    bins = sample.cells_between(stops)
    events = cross_table(groups, bins, sample.event_weights, len(sizes))
    return effective_trials(events, cross_table(groups, bins, sample.kept_weights, len(sizes)))


def line_table(sample: Sample, level: float) -> pl.DataFrame:
    """Cox's calibration intercept, with the slope held at 1; then the free slope and its own intercept."""
    sweep = sample.swept
    events = np.diff(sweep.tp)
    others = np.diff(sweep.fp)
    logits = _finite_where_right(sample.log_odds(sweep.levels), events, others)
    estimates = np.full(3, np.nan)
    errors = np.full(3, np.nan)
    for rows, fit in (([0], fit_intercept), ([2, 1], fit_line)):
        line = fit(logits, events, others)
        if line is not None:
            estimates[rows] = line.estimates
            errors[rows] = np.sqrt(_variances(sample, line, logits))
    margins = sample.critical_value(level) * errors
    return frame(
        {
            "measure": pl.Series(["intercept", "slope", "intercept_with_slope"]),
            "estimate": estimates,
            "std_error": errors,
            "lower": estimates - margins,
            "upper": estimates + margins,
        }
    )


def _variances(sample: Sample, line: LogisticLine, level_logits: Floats) -> Floats:
    """The line's own, or else the sandwich, which sums the gradients within subjects or by the design."""
    if sample.is_independent:
        return line.covariance.diagonal()
    logits = level_logits[sample.places]
    residuals = sample.is_event[sample.kept] - sigmoid(line.intercept + line.slope * logits)
    powers = range(len(line.estimates))
    if sample.units is not None:
        influences = line.covariance @ np.array([residuals * logits**power for power in powers])
        return np.array([sample.units.variance(each) for each in influences])
    assert sample.subjects is not None
    subjects = sample.subjects[sample.kept]
    weighted = sample.kept_weights * residuals
    shifts = line.covariance @ np.array([np.bincount(subjects, weighted * logits**power) for power in powers])
    count = np.count_nonzero(np.bincount(subjects))
    correction = count / (count - 1) if count > 1 else np.nan
    return np.asarray((shifts @ shifts.T * correction).diagonal())


def _finite_where_right(logits: Floats, events: Numbers, others: Numbers) -> Floats:
    """Probabilities of 0 and 1 that were right say nothing of the line, so a far finite logit stands in."""
    is_right = np.isinf(logits) & (np.where(logits > 0, others, events) == 0)
    return np.where(is_right, np.copysign(100.0, logits), logits)


def fit_recalibration(sample: Sample, method: str) -> Recalibration:
    """Learn a recalibration from scores that the model was not fitted to, such as out-of-fold ones."""
    if method not in ("logistic", "isotonic"):
        raise DataError(f'The recalibration method is {method!r:.60}. Use "logistic" or "isotonic".')
    sweep = sample.swept
    if not (sweep.events and sweep.others):
        raise FitError("These rows have only one label, so they can't recalibrate. Use rows with both.")
    # The sweep runs downwards, and a map upwards.
    logits = sample.recalibration_input(sweep.levels)[::-1]
    events = np.diff(sweep.tp)[::-1]
    others = np.diff(sweep.fp)[::-1]
    if method == "isotonic":
        return _fit_isotonic(logits, events, others)
    if sample.scale == "probability":
        logits = _finite_where_right(logit_of(sweep.levels[::-1]), events, others)
    return _fit_logistic(logits, events, others)


def _fit_logistic(logits: Floats, events: Numbers, others: Numbers) -> Recalibration:
    if not np.isfinite(logits).all():
        raise FitError(
            "Some probabilities of exactly 0 or 1 turned out wrong, and no logistic curve can mend "
            "those. Use isotonic recalibration."
        )
    line = fit_line(logits, events, others)
    if line is None:
        raise FitError(
            "The two labels' scores don't overlap, so logistic recalibration has no finite slope. "
            "Use isotonic recalibration, or more rows."
        )
    if line.slope <= 0:
        raise FitError(
            f"The recalibration slope is {line.slope:.3g}: these scores rank backwards, and they are never "
            "flipped. Check which label is the event."
        )
    return Recalibration("logistic", line.intercept, line.slope)


def _fit_isotonic(logits: Floats, events: Numbers, others: Numbers) -> Recalibration:
    """By pooling adjacent violators. Only the two ends of each step become knots."""
    from scipy.optimize import isotonic_regression

    # Probabilities that differ can share a logit.
    starts = np.flatnonzero(np.diff(logits, prepend=-np.inf) > 0)
    sizes = np.add.reduceat(events + others, starts)
    fit = isotonic_regression(np.add.reduceat(events, starts) / sizes, weights=sizes)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    least = 0.5 / (sizes.sum() + 1)  # No sample shows that an event is impossible, or certain.
    heights = fit.x[ends].clip(least, 1 - least)
    knots = logits[starts][ends]
    return Recalibration("isotonic", knots=tuple(knots.tolist()), heights=tuple(heights.tolist()))
