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
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from oddsmith.base.arrays import Integers, running
from oddsmith.base.errors import LimitError, RuleError
from oddsmith.base.words import amount, counted, spelt
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.rules.parse import Limit
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import percent, stated, unscored_out_of_reach
from oddsmith.decision.sweep import Sweep
from oddsmith.decision.thresholds import Threshold

MOST_CUTS = 20


def complement(share: float) -> float:
    """1 - share, as decimals: 1 - 0.95 is 0.05."""
    return float(1 - Decimal(repr(share)))


def binomial_cdf(count: Any, trials: Any, chance: float) -> Any:
    from scipy.special import betaincc

    return np.where(count >= trials, 1.0, betaincc(count + 1, np.maximum(trials - count, 1), chance))


def _within(chance: Any, risk: float) -> Any:
    return chance <= risk * (1 + 1e-12)  # Equality counts, whichever way it was rounded.


def allowed_errors(trials: int, rate: float, risk: float) -> int:
    """The largest m with BinomCDF(m; trials, rate) <= risk, or -1."""

    def is_too_many(errors: int) -> bool:
        return not _within(binomial_cdf(errors, trials, rate), risk)

    return bisect_right(range(trials), False, key=is_too_many) - 1


def rows_needed(rate: float, risk: float) -> int:
    """The fewest rows in which no error at all shows that the error rate is at most `rate`."""
    return 1 if rate == 1 else math.ceil(math.log(risk) / math.log1p(-rate) - 1e-9)


def error_rate(limit: Limit) -> float:
    return complement(limit.bound) if limit.is_floor else limit.bound


def check_guarantee(sample: Sample, limit: Limit) -> None:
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
    if error_rate(limit) == 0:
        title = MEASURES[limit.measure].title
        raise RuleError(
            f"No sample can promise a {title} of {stated(limit.bound)} on new rows. "
            f"Ask for a little less, such as {limit.measure} {'>= 0.99' if limit.is_floor else '<= 0.01'}."
        )


def independent_rows(sample: Sample, limit: Limit) -> Sample:
    """One seeded row for each subject and label, since a subject's rows are not independent.

    Precision takes one for each subject whatever its label: a row of each would change the event rate.
    """
    if sample.subjects is None:
        return sample
    if sample.one_each is not None:
        return sample.one_each(limit.measure)
    weights = np.ones(len(sample.values), np.int64) if sample.frequencies is None else sample.frequencies
    usable = (weights > 0) & (~np.isnan(sample.values) | (limit.measure == "recall"))
    groups = 2 * sample.subjects.astype(np.int64) + (sample.is_event & (limit.measure != "precision"))
    # Drawing from sorted rows makes the result the same for any row order, and for weights as for repeats.
    order = np.lexsort((sample.is_event, sample.values, groups))
    order = order[usable[order]]
    totals = running(weights[order])
    bounds = totals[np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))]
    draws = np.random.default_rng([sample.seed, 1]).integers(bounds[:-1], bounds[1:])
    drawn = order[totals.searchsorted(draws, side="right") - 1]
    return Sample(sample.is_event[drawn], sample.values[drawn], scale=sample.scale)


@dataclass(frozen=True)
class Guarantee:
    threshold: Threshold
    basis: str  # Why this threshold, as a sentence.


def guaranteed(sample: Sample, limit: Limit, risk: float, among: list[Threshold] | None) -> Guarantee:
    """The best threshold that keeps `limit` with at most this `risk`. `among` runs from high to low."""
    check_guarantee(sample, limit)
    rows = independent_rows(sample, limit)
    if limit.measure == "precision":
        return _precision(sample, rows.swept, limit, risk, among)
    if limit.measure == "recall":
        level, basis = _recall(sample, rows, limit, risk)
        threshold = sample.axis.at_level(level)
        safe = [each for each in among or () if each.cut <= level][:1]
    else:
        level, basis = _false_alarms(sample, rows.swept, limit, risk)
        threshold = sample.axis.just_above(sample.swept.stop(level))
        safe = [each for each in among or () if each.cut > level][-1:]
    if among is None:
        return Guarantee(threshold, basis)
    if not safe:
        side = "lower" if limit.is_floor != sample.lower else "higher"
        raise RuleError(
            f"None of the thresholds given can promise {goal_text(limit)}: that takes "
            f"{sample.axis.printed(threshold)} or {side}. Add one, or "
            "let the rule choose among all the scores."
        )
    return Guarantee(safe[0], f"{basis} This is the nearest threshold given on the safe side of that.")


def goal_text(limit: Limit) -> str:
    title = MEASURES[limit.measure].title
    return f"a {title} of {'at least' if limit.is_floor else 'at most'} {stated(limit.bound)}"


def _too_few(sample: Sample, limit: Limit, risk: float, needed: int, found: float, noun: str) -> RuleError:
    units = counted(needed, noun) + ("" if sample.subjects is None else " from different subjects")
    return RuleError(
        f"Promising {goal_text(limit)} with {stated(complement(risk))} confidence takes at least {units}, "
        f"and these rows have {amount(found)}. Hold out more rows, or ease the limit or the confidence."
    )


def recall_stop(sweep: Sweep, unscored: float, allowed: int) -> int:
    """The stop of the (m+1)th smallest event score, with unscored events as the smallest of all."""
    return int(sweep.tp.searchsorted(sweep.events + unscored - allowed))


def false_alarm_stop(sweep: Sweep, allowed: int) -> int:
    """The stop of the (m+1)th largest non-event score."""
    return int(sweep.fp.searchsorted(allowed + 1))


def _recall(sample: Sample, rows: Sample, limit: Limit, risk: float) -> tuple[float, str]:
    events = int(rows.swept.events + rows.unscored_events)
    allowed = allowed_errors(events, error_rate(limit), risk)
    if allowed < 0:
        raise _too_few(sample, limit, risk, rows_needed(error_rate(limit), risk), events, "event")
    if rows.unscored_events > allowed:
        goal = f"promising {goal_text(limit)}, which allows {counted(allowed, 'miss', 'misses')},"
        raise RuleError(unscored_out_of_reach(rows.unscored_events, events, goal))
    basis = (
        f"It is the {'lowest' if sample.lower else 'highest'} threshold that misses at most "
        f"{amount(allowed)} of {counted(events, 'event')}{_one_each(sample)}, "
        "the most that the promise allows."
    )
    return rows.swept.level(recall_stop(rows.swept, rows.unscored_events, allowed)), basis


def _false_alarms(sample: Sample, sweep: Sweep, limit: Limit, risk: float) -> tuple[float, str]:
    others = int(sweep.others)
    allowed = allowed_errors(others, limit.bound, risk)
    if allowed < 0:
        raise _too_few(sample, limit, risk, rows_needed(limit.bound, risk), others, "non-event")
    basis = (
        f"It is the {'highest' if sample.lower else 'lowest'} threshold that flags at most "
        f"{amount(allowed)} of {counted(others, 'non-event')}{_one_each(sample)}, "
        "the most that the promise allows."
    )
    return sweep.level(false_alarm_stop(sweep, allowed)), basis


def _one_each(sample: Sample) -> str:
    return "" if sample.subjects is None else " (one for each subject)"


def precision_stops(sweep: Sweep, limit: Limit, risk: float) -> Integers:
    """Stops to test, from the scores alone: alarms grow geometrically from the fewest that could pass."""
    rows = int(sweep.events + sweep.others)
    if rows < 2:
        return np.array([], dtype=np.intp)
    fewest = min(rows_needed(error_rate(limit), risk / MOST_CUTS), rows - 1)
    sizes = np.geomspace(fewest, rows - 1, MOST_CUTS).round()
    if sizes[4] < rows / 300:  # With many rows, spend few cuts on tiny shares of them.
        sparse = np.geomspace(fewest, rows / 300, 4, endpoint=False)
        sizes = np.concatenate([sparse, np.geomspace(rows / 300, rows - 1, MOST_CUTS - 4)]).round()
    return np.unique((sweep.tp + sweep.fp).searchsorted(sizes, side="right") - 1)


def precision_risk(sweep: Sweep, limit: Limit, risk: float) -> float:
    """Each test's share of the risk. It follows from the number of rows alone, and so not from their ties."""
    rows = int(sweep.events + sweep.others)
    return risk / min(MOST_CUTS, max(rows - rows_needed(error_rate(limit), risk / MOST_CUTS), 1))


def passing(sweep: Sweep, stops: Integers, limit: Limit, risk: float) -> Integers:
    """Which of `stops` have too few false alarms for their precision to be below the limit."""
    counts = sweep.counts(stops)
    return np.flatnonzero(_within(binomial_cdf(counts.fp, counts.alarms, error_rate(limit)), risk))


def _precision(
    sample: Sample, sweep: Sweep, limit: Limit, risk: float, among: list[Threshold] | None
) -> Guarantee:
    if among is not None and len(among) > MOST_CUTS:
        raise LimitError(
            f"A precision guarantee tests at most {MOST_CUTS} thresholds, not {len(among)}. Give fewer."
        )
    if among is None:
        stops, each_risk = precision_stops(sweep, limit, risk), precision_risk(sweep, limit, risk)
    else:
        stops, each_risk = sweep.stops(np.array([each.cut for each in among])), risk / len(among)
    needed, rows = rows_needed(error_rate(limit), each_risk), sweep.events + sweep.others
    if rows < needed + (among is None):
        raise _too_few(sample, limit, risk, needed + (among is None), rows, "row")
    passed = passing(sweep, stops, limit, each_risk)
    if not len(passed):
        best = np.fmax.reduce(MEASURES["precision"](sweep.counts(stops)), initial=0)
        raise RuleError(
            f"No threshold can promise {goal_text(limit)} with {stated(complement(risk))} confidence. The "
            f"best of {counted(len(stops), 'cut')} tested has {percent(best)} here, and even with no false "
            f"alarm the promise takes {counted(needed, 'alarm')}. Hold out more rows, ease the limit or "
            "the confidence, or give as among a few thresholds that were found on other rows."
        )
    best = passed[sweep.tp[stops[passed]].argmax()]
    if among is None:
        threshold = sample.axis.just_above(sample.swept.stop(sweep.level(int(stops[best]) + 1)))
    else:
        threshold = among[best]
    return Guarantee(
        threshold,
        f"Of {counted(len(stops), 'cut')} fixed without the labels, it catches the most events among the "
        f"{len(passed)} that passed a binomial test with Bonferroni's correction.",
    )


def promise(sample: Sample, limits: list[Limit], confidence: float) -> str:
    """What is promised and on what assumption."""
    claims = {
        "recall": "at least {} of events "
        + ("get an alarm or a review" if len(limits) > 1 else "are caught"),
        "fpr": "at most {} of non-events raise a false alarm",
        "precision": "at least {} of alarms are real events",
    }
    claim = " and ".join(claims[limit.measure].format(stated(limit.bound)) for limit in limits)
    assumption = "new rows are independent draws from the same population as these"
    if sample.subjects is not None:
        assumption = "new subjects come from the same population as these, and each subject counts equally"
    if sample.by_time:
        assumption += ", with no drift over time"
    if sample.name is None:  # Only a model's own split is known to be held out.
        assumption += ", and that none of these rows helped to fit the model"
    return f"With {stated(confidence)} confidence, {claim} on new data, assuming that {assumption}"


def working_limit(sample: Sample, limit: Limit, risk: float, cut: float) -> Limit:
    """The stricter limit that a guarantee puts on the sample itself, for resamples to apply."""
    if limit.measure == "precision":
        reached = float(MEASURES["precision"](sample.swept.counts(sample.swept.stop(cut))))
        return Limit("precision", reached)
    rows = independent_rows(sample, limit)
    trials = int(rows.swept.events + rows.unscored_events if limit.is_floor else rows.swept.others)
    rate = max(allowed_errors(trials, error_rate(limit), risk), 0) / trials
    return Limit(limit.measure, 1 - rate if limit.is_floor else rate)
