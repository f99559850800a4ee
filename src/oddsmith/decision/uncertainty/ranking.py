"""Intervals for the figures of a ranking: AUC, average precision and the Kolmogorov-Smirnov statistic.

Each figure lies between 0 and 1 and is lopsided near either end, so an estimate with a margin on both sides
covers too seldom when events are few. Each gets limits of Wilson's kind instead.
"""

import math
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import RANK_MEASURES, inner
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.uncertainty.groups import independent_groups
from oddsmith.decision.uncertainty.rates import effective_trials, wilson_within

_NO_VARIANCE = 1e-28  # What rounding leaves of zero.
# Of a row of each label, the part that is imagined at each end of the ranking, as set by simulation.
_UNSEEN = 1 / 3
# How far the critical value for KS is raised: see `ks_interval`. tests/decision/simulation.py checks these.
_SELECTION = 1.0
_MOST_SELECTION = 1.3
_SELECTION_ABOVE = 0.45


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


def auc_interval(sample: Sample, level: float, *, plain: bool = False) -> tuple[float, float]:
    """From DeLong's variance. The `plain` interval is his own: the estimate, give or take its margin."""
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
    if not plain:
        shares = np.array([unit / (total + unit) for unit, total in _units(sample)])
        return _score_limits(auc, variance, -auc * shares, (1 - auc) * shares, _student(sample, level))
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


def _units(sample: Sample) -> list[tuple[float, float]]:
    """For the events and the others: the weight of one independent row or subject, and that of them all."""
    totals = [float(sample.swept.events), float(sample.swept.others)]
    if sample.subjects is None or sample.pooled:  # Pooled subjects are too many for one to matter.
        return [(1.0, total) for total in totals]
    subjects, is_event = sample.subjects[sample.kept], sample.is_event[sample.kept]
    counts = [np.count_nonzero(np.bincount(subjects[rows])) for rows in (is_event, ~is_event)]
    return [(total / count, total) for total, count in zip(totals, counts, strict=True)]


def _student(sample: Sample, level: float) -> float:
    """Student's critical value for the count of the rarer label, by the first term of Fisher's expansion."""
    freedom = max(min(independent_counts(sample)) - 1, 1)
    normal = critical_value(level)
    return normal + (normal**3 + normal) / (4 * freedom)


def independent_counts(sample: Sample) -> list[float]:
    """The rows or subjects that have the event, and those that don't."""
    return [total / unit for unit, total in _units(sample)]


def _score_limits(
    estimate: float, variance: float, falls: Floats, rises: Floats, critical: float
) -> tuple[float, float]:
    """Wilson's limits, for the number of trials at which a share would have this variance.

    The rows that most affect a good ranking, such as an event that scores like a non-event, are so few that
    a small sample may have none, and its variance is then far too small. So each limit allows for part of a
    row of each label: `falls` and `rises` are what a whole one would do at the worst place and at the best.
    """
    limits = []
    for side, changes in enumerate((falls, rises)):
        share = estimate + _UNSEEN * changes.sum()
        spread = variance + _UNSEEN * (changes @ changes)
        trials = share * (1 - share) / spread if spread > _NO_VARIANCE else 0.0
        limits.append(float(wilson_within(estimate, trials, critical)[side]) if trials > 0 else estimate)
    return limits[0], limits[1]


def resampled_interval(
    sample: Sample, name: str, resampled: Floats, tp: Numbers, fp: Numbers, level: float
) -> tuple[float, float]:
    """For AUC or average precision, from the variance of its resamples. `tp` and `fp` trace the sweep."""
    resampled = resampled[~np.isnan(resampled)]
    if len(resampled) < 2 or not has_auc_variance(sample):
        return math.nan, math.nan
    measure = RANK_MEASURES[name]
    (event, _), (other, _) = _units(sample)

    def change(events: float, others: float, on_top: bool) -> float:
        if on_top:
            return float(measure(np.append(0, tp + events), np.append(0, fp + others)) - measure(tp, fp))
        return float(
            measure(np.append(tp, tp[-1] + events), np.append(fp, fp[-1] + others)) - measure(tp, fp)
        )

    falls = np.array([change(event, 0, on_top=False), change(0, other, on_top=True)])
    rises = np.array([change(event, 0, on_top=True), change(0, other, on_top=False)])
    return _score_limits(
        sample.swept.measure(name), float(resampled.var(ddof=1)), falls, rises, _student(sample, level)
    )


def ks_interval(sample: Sample, level: float) -> tuple[float, float]:
    """Newcombe's interval for the gap between recall and fpr at the best cut, moved down for the choice.

    The best of many cuts flatters its gap, and the more so the smaller the gap is beside its noise, since
    more cuts then compete. The lower limit's critical value is raised by an amount that follows that ratio,
    and the upper one's is lowered by part of it. Where Smirnov's test finds no gap, the lower limit is zero.
    """
    if not has_auc_variance(sample):
        return math.nan, math.nan
    sweep = sample.swept
    stop = int(np.abs(sweep.tp / sweep.events - sweep.fp / sweep.others).argmax())
    rates = np.array([sweep.tp[stop] / sweep.events, sweep.fp[stop] / sweep.others])
    trials = _trials_at(sample, stop)
    order = np.argsort(rates)
    (low, high), trials = rates[order], trials[order]
    gap = float(high - low)
    noise = math.sqrt((1 / trials).sum())
    selection = min(_SELECTION * math.sqrt(noise / gap), _MOST_SELECTION) if gap else 0.0

    def margin(critical: float, wider: bool) -> float:
        lower, upper = wilson_within(np.array([low, high]), trials, critical)
        return (
            math.hypot(low - lower[0], upper[1] - high)
            if wider
            else math.hypot(upper[0] - low, high - lower[1])
        )

    critical = critical_value(level)
    is_real = gap > noise * math.sqrt(-math.log((1 - level) / 4) / 2)
    lower = max(gap - margin(critical + selection, wider=False), 0.0) if is_real else 0.0
    upper = gap + margin(max(critical - _SELECTION_ABOVE * selection, critical / 2), wider=True)
    return lower, min(upper, 1.0)


def _trials_at(sample: Sample, stop: int) -> Floats:
    """How many independent events, and others, would give recall and fpr at a stop as precisely."""
    groups = independent_groups(sample)
    if groups is None:
        return np.array([sample.swept.events, sample.swept.others], dtype=float)
    is_event = sample.is_event[sample.kept]
    weights = sample.kept_weights * np.array([is_event, ~is_event])
    trials = np.column_stack([np.bincount(groups, each) for each in weights])
    hits = np.column_stack([np.bincount(groups, each * (sample.places < stop)) for each in weights])
    return np.asarray(effective_trials(hits, trials, np.array([0]))[0])
