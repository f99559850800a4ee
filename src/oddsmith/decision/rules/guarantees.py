"""Thresholds whose limit holds on the population, with a stated confidence, at any sample size.

Recall and false alarms rest on order statistics. A cut at the (m+1)th smallest of n event scores misses
more than a share q of all events only if at most m of the n fell in the population's lowest q, which has
probability at most BinomCDF(m; n, q), with ties or without.

Precision is not monotone, so each of a few cuts gets a binomial test, with Bonferroni's correction. The cuts
sit just above order statistics of the scores, found without the labels; given such a score, the rows above it
are independent draws from the population above it, so the tests are exact.
"""

import math
from bisect import bisect_right
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Integers, running
from oddsmith.base.distributions import binomial_cdf
from oddsmith.base.errors import LimitError, RuleError
from oddsmith.base.words import amount, counted, option, spelt
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.rules.parse import Limit, Rule, limits_of
from oddsmith.decision.rules.reasons import OrderStatistic, PrecisionTests, limit_text
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import percent, stated
from oddsmith.decision.sweep import Sweep
from oddsmith.decision.thresholds import Threshold, cuts_of

MOST_CUTS = 20  # For a guarantee of precision.


class GuaranteedThreshold(Struct, frozen=True):
    """A threshold that keeps a limit on new data, and how it was found."""

    threshold: Threshold
    reason: OrderStatistic | PrecisionTests


def guaranteed_threshold(
    sample: Sample, limit: Limit, risk: float, among: list[Threshold] | None
) -> GuaranteedThreshold:
    """The best threshold that keeps `limit` with at most this `risk`. `among` runs from high to low."""
    _check_guarantee(sample, limit)
    if limit.measure == "precision":
        return _by_binomial_tests(sample, limit, risk, among)
    return _by_order_statistic(sample, limit, risk, among)


def working_limit(sample: Sample, limit: Limit, risk: float, threshold: Threshold) -> Limit:
    """The stricter limit that a guarantee puts on the sample itself, for resamples to apply."""
    if limit.measure == "precision":
        return Limit("precision", float(MEASURES["precision"](sample.counts_at(threshold))))
    trials = _trials(_independent_rows(sample, limit), limit)
    rate = max(allowed_errors(trials, _error_rate(limit), risk), 0) / trials
    return Limit(limit.measure, 1 - rate if limit.is_floor else rate)


# The binomial arithmetic.


def complement(share: float) -> float:
    """1 - share, as decimals: 1 - 0.95 is 0.05."""
    return float(1 - Decimal(repr(share)))


def risk_of_each(rule: Rule, confidence: float) -> float:
    """The risk that each of a rule's limits may take, by Bonferroni's inequality."""
    return complement(confidence) / len(limits_of(rule))


def allowed_errors(trials: int, rate: float, risk: float) -> int:
    """The largest m with BinomCDF(m; trials, rate) <= risk, or -1."""

    def is_too_many(errors: int) -> bool:
        return not _within(binomial_cdf(errors, trials, rate), risk)

    return bisect_right(range(trials), False, key=is_too_many) - 1


def rows_needed(rate: float, risk: float) -> int:
    """The fewest rows in which no error at all shows that the error rate is at most `rate`."""
    if rate == 1:
        return 1
    return math.ceil(math.log(risk) / math.log1p(-rate) - 1e-9)


def _within(chance: Any, risk: float) -> Any:
    return chance <= risk * (1 + 1e-12)  # Equality counts, whichever way it was rounded.


def _error_rate(limit: Limit) -> float:
    if limit.is_floor:
        return complement(limit.bound)
    return limit.bound


# The rows that a guarantee may count.


def _refuse_sampling_weights(sample: Sample) -> None:
    """Stop if the rows have sampling weights, under which no guarantee is exact."""
    if sample.survey is None:
        return
    confidence = spelt("confidence", "--confidence")
    frequency = spelt("od.Frequency", "--frequency")
    raise RuleError(
        "An exact guarantee counts independent rows that were equally likely to be drawn, and these have "
        f"sampling weights. Leave out {confidence}, and judge the threshold by its design-based intervals. "
        f"If the weights are whole counts of rows, say so with {frequency}."
    )


def _check_guarantee(sample: Sample, limit: Limit) -> None:
    _refuse_sampling_weights(sample)
    if sample.fitted or sample.out_of_fold:
        rows = "rows that the model was fitted to" if sample.fitted else "out-of-fold scores, from other fits"
        remedy = spelt(
            "Give rows that the fit never saw, fit with split=(0.6, 0.2, 0.2), or leave out confidence.",
            "Give a file of labelled rows that the fit never saw, or leave out --confidence.",
        )
        raise RuleError(
            f"A guarantee needs held-out rows scored by the final model, and these are {rows}. {remedy}"
        )
    if not sample.whole:
        raise RuleError(
            "A guarantee counts independent rows, and these weights are fractional. "
            "Use whole frequencies, or leave out confidence."
        )
    if _error_rate(limit) == 0:
        milder = ">= 0.99" if limit.is_floor else "<= 0.01"
        raise RuleError(
            f"No sample can promise a {MEASURES[limit.measure].title} of {stated(limit.bound)} on new rows. "
            f"Ask for a little less, such as {limit.measure} {milder}."
        )


def _independent_rows(sample: Sample, limit: Limit) -> Sample:
    """One seeded row for each subject and label, since a subject's rows are not independent.

    Precision takes one for each subject whatever its label: a row of each would change the event rate.
    """
    if sample.subjects is None:
        return sample
    if sample.one_each is not None:
        return sample.one_each(limit.measure)
    weights = sample.row_weights
    usable = weights > 0
    if limit.measure != "recall":  # Only recall counts the rows that have no score.
        usable &= ~np.isnan(sample.values)
    groups = 2 * sample.subjects.astype(np.int64)
    if limit.measure != "precision":
        groups += sample.is_event
    # Drawing from sorted rows makes the result the same for any row order, and for weights as for repeats.
    order = np.lexsort((sample.is_event, sample.values, groups))
    order = order[usable[order]]
    totals = running(weights[order])
    bounds = totals[np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))]
    draws = np.random.default_rng([sample.seed, 1]).integers(bounds[:-1], bounds[1:])
    drawn = order[totals.searchsorted(draws, side="right") - 1]
    return Sample(sample.is_event[drawn], sample.values[drawn], scale=sample.scale)


def _too_few(sample: Sample, limit: Limit, risk: float, needed: int, found: float, noun: str) -> RuleError:
    units = counted(needed, noun)
    if sample.subjects is not None:
        units += " from different subjects or clusters"
    return RuleError(
        f"Promising {limit_text(limit)} with {stated(complement(risk))} confidence takes at least {units}, "
        f"and these rows have {amount(found)}. Hold out more rows, or ease the limit or the confidence."
    )


def unscored_out_of_reach(unscored: float, events: float, goal: str) -> RuleError:
    """The error for a recall limit that the events without a score break by themselves."""
    return RuleError(
        f"{amount(unscored)} of {counted(events, 'event')} ({percent(unscored / events)}) can't be scored "
        f"and count as misses, which puts {goal} out of reach. Keep incomplete rows by fitting with "
        f"{option('missing', 'indicator')}, or lower the limit."
    )


# Recall and false alarms.


def _trials(rows: Sample, limit: Limit) -> int:
    """The rows that could be errors: the events for recall, and the others for false alarms."""
    if limit.measure == "recall":
        return int(rows.swept.events + rows.unscored_events)
    return int(rows.swept.others)


def _by_order_statistic(
    sample: Sample, limit: Limit, risk: float, among: list[Threshold] | None
) -> GuaranteedThreshold:
    rows = _independent_rows(sample, limit)
    sweep = rows.swept
    trials = _trials(rows, limit)
    errors = allowed_errors(trials, _error_rate(limit), risk)
    if errors < 0:
        noun = "event" if limit.measure == "recall" else "non-event"
        raise _too_few(sample, limit, risk, rows_needed(_error_rate(limit), risk), trials, noun)

    if limit.measure == "recall":
        if rows.unscored_events > errors:
            goal = f"promising {limit_text(limit)}, which allows {counted(errors, 'miss', 'misses')},"
            raise unscored_out_of_reach(rows.unscored_events, trials, goal)
        # The (m+1)th smallest event score, with unscored events as the smallest of all.
        level = sweep.level(int(sweep.tp.searchsorted(trials - errors)))
        threshold = sample.axis.at_level(level)
        safe = [each for each in among or () if each.cut <= level]
    else:
        # Just above the (m+1)th largest non-event score.
        level = sweep.level(int(sweep.fp.searchsorted(errors + 1)))
        threshold = sample.axis.just_above(sample.swept.stop(level))
        safe = [each for each in reversed(among or ()) if each.cut > level]

    reason = OrderStatistic(
        errors=errors,
        trials=trials,
        one_per_subject=sample.subjects is not None,
        among_offered=among is not None,
    )
    if among is None:
        return GuaranteedThreshold(threshold, reason)
    if not safe:
        side = "lower" if limit.is_floor != sample.lower else "higher"
        raise RuleError(
            f"None of the thresholds given can promise {limit_text(limit)}: that takes "
            f"{sample.axis.printed(threshold)} or {side}. Add one, or let the rule choose among all the "
            "scores."
        )
    return GuaranteedThreshold(safe[0], reason)


# Precision.


def _by_binomial_tests(
    sample: Sample, limit: Limit, risk: float, among: list[Threshold] | None
) -> GuaranteedThreshold:
    sweep = _independent_rows(sample, limit).swept
    rows = int(sweep.events + sweep.others)
    rate = _error_rate(limit)
    if among is None:
        fewest_alarms = rows_needed(rate, risk / MOST_CUTS)
        stops = _stops_to_test(sweep, fewest_alarms)
        # Counted from the number of rows alone, so that their ties can't affect it.
        tests = min(MOST_CUTS, max(rows - fewest_alarms, 1))
    elif len(among) > MOST_CUTS:
        raise LimitError(
            f"A precision guarantee tests at most {MOST_CUTS} thresholds, not {len(among)}. Give fewer."
        )
    else:
        stops = sweep.stops(cuts_of(among))
        tests = len(among)

    alarms_needed = rows_needed(rate, risk / tests)
    # A cut that comes from the scores lies just above one of them, which takes one row more.
    fewest_rows = alarms_needed + 1 if among is None else alarms_needed
    if rows < fewest_rows:
        raise _too_few(sample, limit, risk, fewest_rows, rows, "row")

    counts = sweep.counts(stops)
    p_values = [
        binomial_cdf(int(fp), int(tp + fp), rate) for tp, fp in zip(counts.tp, counts.fp, strict=True)
    ]
    passed = np.flatnonzero(_within(np.array(p_values), risk / tests))
    if not len(passed):
        best_precision = np.fmax.reduce(MEASURES["precision"](counts), initial=0)
        raise RuleError(
            f"No threshold can promise {limit_text(limit)} with {stated(complement(risk))} confidence. The "
            f"best of {counted(len(stops), 'cut')} tested has {percent(best_precision)} here, and even with "
            f"no false alarm the promise takes {counted(alarms_needed, 'alarm')}. Hold out more rows, ease "
            "the limit or the confidence, or give as among a few thresholds that were found on other rows."
        )
    best = passed[counts.tp[passed].argmax()]
    reason = PrecisionTests(tested=len(stops), passed=len(passed))
    if among is not None:
        return GuaranteedThreshold(among[best], reason)
    next_lower = sweep.level(int(stops[best]) + 1)
    return GuaranteedThreshold(sample.axis.just_above(sample.swept.stop(next_lower)), reason)


def _stops_to_test(sweep: Sweep, fewest_alarms: int) -> Integers:
    """Stops found from the scores alone: their alarms grow geometrically from the fewest that could pass."""
    rows = int(sweep.events + sweep.others)
    if rows < 2:
        return np.array([], dtype=np.intp)
    first = min(fewest_alarms, rows - 1)
    alarms = np.geomspace(first, rows - 1, MOST_CUTS).round()
    if alarms[4] < rows / 300:  # With many rows, spend few cuts on tiny shares of them.
        sparse = np.geomspace(first, rows / 300, 4, endpoint=False)
        alarms = np.concatenate([sparse, np.geomspace(rows / 300, rows - 1, MOST_CUTS - 4)]).round()
    return np.unique((sweep.tp + sweep.fp).searchsorted(alarms, side="right") - 1)
