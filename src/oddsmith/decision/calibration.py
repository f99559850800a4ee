"""How well probabilities match the shares of events that follow them, and the fits that correct them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.tables import frame
from oddsmith.decision.curves import probability_stops
from oddsmith.decision.logistic_line import LogisticLine, fit_basis, fit_intercept, fit_line
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table, subject_groups
from oddsmith.decision.uncertainty.ranking import independent_counts
from oddsmith.decision.uncertainty.rates import effective_trials, wilson
from oddsmith.formula.terms.spline import Spline, natural_spline

# For the least count of the rarer label, the quantiles of a smooth curve's knots. Those for three to five
# knots are Harrell's, and two knots give a line.
_KNOT_SHARES = {
    400: (0.05, 0.275, 0.5, 0.725, 0.95),
    100: (0.05, 0.35, 0.65, 0.95),
    25: (0.1, 0.5, 0.9),
    0: (0.0, 1.0),
}
_FARTHEST_LOGIT = 20.0
_MOST_LOGITS = 5_000  # More are rounded to the next step, which no chart can show.
_LOGIT_STEP = 1 / 256
_TAIL_SHARE = 0.001
_TAIL_ROWS = 5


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
            design = np.column_stack([np.ones(len(logits)), logits])[:, : len(rows)]
            fitted = line.intercept + line.slope * logits
            errors[rows] = np.sqrt(_covariance(sample, line, design, fitted).diagonal())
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


def curve_table(sample: Sample, points: int, level: float) -> pl.DataFrame:
    """A smooth calibration curve, with pointwise limits: the labels' regression on a spline of the logits.

    The spline is natural and cubic, and has fewer knots when events are few. The curve leaves out the
    highest and lowest scores, where it would rest on a few rows. It is empty if even a line has no estimate.
    """
    sweep = sample.swept
    events = np.diff(sweep.tp)
    others = np.diff(sweep.fp)
    logits = sample.log_odds(sweep.levels).clip(-_FARTHEST_LOGIT, _FARTHEST_LOGIT)
    if len(logits) > _MOST_LOGITS:
        logits = np.round(logits / _LOGIT_STEP) * _LOGIT_STEP
    distinct, places = np.unique(logits, return_inverse=True)
    events = np.bincount(places, events)
    others = np.bincount(places, others)
    found = _fit_spline(sample, distinct, events, others)
    if found is None:
        return frame(dict.fromkeys(["predicted", "observed", "lower", "upper"], np.empty(0)))

    basis, fit = found
    design = basis(distinct)[places]
    covariance = _covariance(sample, fit, design, design @ fit.estimates)
    rows = sample.n if sample.survey is None else len(sample.kept_weights)
    tail = min(max(_TAIL_SHARE, _TAIL_ROWS / rows), 0.25)
    ends = np.quantile(distinct, [tail, 1 - tail], weights=events + others, method="inverted_cdf")
    lowest, highest = sigmoid(ends)
    predicted = np.linspace(lowest, highest, points)
    drawn = basis(logit_of(predicted))
    estimates = drawn @ fit.estimates
    margins = sample.critical_value(level) * np.sqrt(np.vecdot(drawn @ covariance, drawn))
    return frame(
        {
            "predicted": predicted,
            "observed": sigmoid(estimates),
            "lower": sigmoid(estimates - margins),
            "upper": sigmoid(estimates + margins),
        }
    )


def _fit_spline(
    sample: Sample, logits: Floats, events: Numbers, others: Numbers
) -> tuple[Callable[[Floats], Floats], LogisticLine] | None:
    """The basis, intercept first, and the fit with the most knots that the rows support."""
    if fit_line(logits, events, others) is None:
        return None
    rarer = min(independent_counts(sample))
    # Knots go where the information is: among rows that are nearly certain, a bend can't be estimated.
    information = (events + others) * sigmoid(logits) * sigmoid(-logits)
    for least, shares in _KNOT_SHARES.items():
        knots = np.unique(np.quantile(logits, shares, weights=information, method="inverted_cdf"))
        if rarer < least or len(knots) < len(shares):
            continue
        basis = partial(_with_intercept, natural_spline(knots))
        fit = fit_basis(basis(logits)[:, 1:], events, others)
        if fit is not None:
            return basis, fit
    return None


def _with_intercept(spline: Spline, logits: Floats) -> Floats:
    return np.column_stack([np.ones(len(logits)), *spline.columns(logits)])


def _covariance(sample: Sample, fit: LogisticLine, design: Floats, fitted: Floats) -> Floats:
    """The fit's own, or else the sandwich, which sums the gradients within subjects or by the design.

    `design` and the `fitted` log-odds have a row for each distinct score.
    """
    if sample.is_independent:
        return fit.covariance
    residuals = sample.is_event[sample.kept] - sigmoid(fitted)[sample.places]
    influences = fit.covariance @ (residuals * design[sample.places].T)
    if (units := sample.units) is not None:
        # A design gives variances, and those of a sum and a difference give a covariance.
        pairs = [[units.variance(a + b) - units.variance(a - b) for a in influences] for b in influences]
        return np.divide(pairs, 4)
    assert sample.subjects is not None
    subjects = sample.subjects[sample.kept]
    shifts = np.array([np.bincount(subjects, sample.kept_weights * each) for each in influences])
    count = np.count_nonzero(np.bincount(subjects))
    correction = count / (count - 1) if count > 1 else np.nan
    return np.asarray(shifts @ shifts.T * correction)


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
