"""How well probabilities match the shares of events that follow them."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.distributions import critical_value
from oddsmith.base.logistic import sigmoid
from oddsmith.base.tables import frame
from oddsmith.decision.curves import probability_stops
from oddsmith.decision.lines import Line, certain_where_right, logistic_line
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table, subject_groups
from oddsmith.decision.uncertainty.rates import effective_trials, wilson


def _bin_stops(sample: Sample, bins: int, equal_width: bool) -> Integers:
    """Stops between bins. Tied scores are never divided, so there may be fewer bins than asked for."""
    sweep, shares = sample.swept, np.arange(1, bins) / bins
    if equal_width:
        inside = probability_stops(sample, shares)
    else:
        inside = (sweep.tp + sweep.fp).searchsorted(shares * sample.n * (1 - 1e-12))
    return np.union1d(inside, [0, sweep.last])


def calibration_table(sample: Sample, bins: int, equal_width: bool, level: float) -> pl.DataFrame:
    sweep = sample.swept
    probabilities = sample.probabilities(sweep.levels)
    stops, alarms = _bin_stops(sample, bins, equal_width), sweep.tp + sweep.fp
    sizes, events = np.diff(alarms[stops]), np.diff(sweep.tp[stops])
    trials = sizes
    if (groups := subject_groups(sample)) is not None and len(sizes):
        places, weights = stops.searchsorted(sample.places, side="right") - 1, sample.kept_weights
        hits = cross_table(groups, places, weights * sample.is_event[sample.kept], len(sizes))
        trials = effective_trials(hits, cross_table(groups, places, weights, len(sizes)), np.array([0]))[0]
    lower, upper = wilson(events / sizes, trials, level)
    columns = {
        "lowest": probabilities[stops[1:] - 1],
        "highest": probabilities[stops[:-1]],
        "n": sizes,
        "events": events,
        "predicted": np.add.reduceat(probabilities * np.diff(alarms), stops[:-1]) / sizes,
        "observed": events / sizes,
        "lower": lower,
        "upper": upper,
    }
    return frame(
        {"bin": np.arange(1, len(sizes) + 1)} | {name: cells[::-1] for name, cells in columns.items()}
    )


def _subject_covariance(sample: Sample, line: Line, logits: Floats) -> Floats:
    """The sandwich, with one score for each subject."""
    assert sample.subjects is not None
    subjects, logits = sample.subjects[sample.kept], logits[sample.places]
    intercept, slope = (*line.estimates, 1.0)[:2]
    residuals = sample.kept_weights * (sample.is_event[sample.kept] - sigmoid(intercept + slope * logits))
    sums = np.array(
        [np.bincount(subjects, residuals * logits**power) for power in range(len(line.estimates))]
    )
    count = np.count_nonzero(np.bincount(subjects))
    shifts = line.covariance @ sums
    return np.asarray(shifts @ shifts.T * (count / (count - 1) if count > 1 else np.nan))


def line_table(sample: Sample, level: float) -> pl.DataFrame:
    """The intercept with the slope held at 1 (ideally 0), then the slope (ideally 1) and its intercept."""
    sweep = sample.swept
    events, others = np.diff(sweep.tp), np.diff(sweep.fp)
    logits = certain_where_right(sample.log_odds(sweep.levels), events, others)
    estimates, errors = np.full(3, np.nan), np.full(3, np.nan)
    for places, slope in (([0], False), ([2, 1], True)):
        if line := logistic_line(logits, events, others, slope=slope):
            covariance = (
                line.covariance if sample.subjects is None else _subject_covariance(sample, line, logits)
            )
            estimates[places], errors[places] = line.estimates, np.sqrt(covariance.diagonal())
    margins = critical_value(level) * errors
    return frame(
        {
            "measure": pl.Series(["intercept", "slope", "intercept_with_slope"]),
            "estimate": estimates,
            "std_error": errors,
            "lower": estimates - margins,
            "upper": estimates + margins,
        }
    )
