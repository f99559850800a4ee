"""Intervals for the figures of a ranking: AUC, average precision and the Kolmogorov-Smirnov statistic.

Each figure lies between 0 and 1 and is lopsided near either end, so an estimate with a margin on both sides
covers too seldom when events are few. Each gets limits of Wilson's kind instead.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import RANK_MEASURES, inner
from oddsmith.decision.sample import Sample
from oddsmith.decision.survey.rows import SurveyUnits
from oddsmith.decision.sweep import blocks
from oddsmith.decision.uncertainty.groups import independent_groups
from oddsmith.decision.uncertainty.rates import ConfidenceLimits, effective_trials, wilson_within

_NO_VARIANCE = 1e-28  # What rounding leaves of zero.
_UNDEFINED = ConfidenceLimits(math.nan, math.nan)

# The next three were set by simulation, and tests/decision/simulation.py checks them.
_UNSEEN = 1 / 3  # The part of a row of each label that is imagined at each end of the ranking.
_MOST_SELECTION = 1.3  # The most by which the critical value for KS's lower limit is raised.
_SELECTION_ABOVE = 0.45  # The share of that rise by which the one for its upper limit is lowered.


# AUC.


def auc_interval(sample: Sample, level: float, *, plain: bool = False) -> ConfidenceLimits:
    """From DeLong's variance. The `plain` interval is his own: the estimate, give or take its margin."""
    if not has_auc_variance(sample):
        return _UNDEFINED
    auc = sample.ranking_auc
    variance = _auc_variance(sample)
    if math.isnan(variance) and sample.survey is not None:
        return _UNDEFINED
    if variance < _NO_VARIANCE:
        # Every pair came out the same way. If under this share of all pairs did, that would be too unlikely.
        share = ((1 - level) / 2) ** (1 / _independent_pairs(sample))
        return ConfidenceLimits(auc * share, 1 - (1 - auc) * share)
    if plain:
        margin = sample.critical_value(level) * math.sqrt(variance)
        return ConfidenceLimits(float(np.maximum(auc - margin, 0)), float(np.minimum(auc + margin, 1)))
    return share_limits(sample, auc, variance, np.full(2, -auc), np.full(2, 1 - auc), level)


def share_limits(
    sample: Sample, estimate: float, variance: float, worst: Floats, best: Floats, level: float
) -> ConfidenceLimits:
    """For a share of the pairs. `worst` and `best` are the extreme placements of an event and of another."""
    if math.isnan(variance):
        return _UNDEFINED
    # The share of the pairs that one more unit of each label would be in.
    shares = np.array([each.unit / (each.total + each.unit) for each in _label_weights(sample)])
    return _score_limits(estimate, variance, worst * shares, best * shares, _student(sample, level))


def has_auc_variance(sample: Sample) -> bool:
    """It takes more than one row of each label."""
    if sample.survey is not None and not sample.pooled:
        is_event = sample.is_event[sample.kept]
        return 1 < int(np.count_nonzero(is_event)) < len(is_event) - 1
    return min(sample.swept.events, sample.swept.others) > 1


def row_placements(sample: Sample) -> Floats:
    """DeLong's placement of each kept row: the share of its pairs that are in the right order, less AUC."""
    of_events, of_others = _placements(sample, sample.swept.tp, sample.swept.fp)
    return np.where(sample.is_event[sample.kept], of_events[sample.places], of_others[sample.places])


def placement_variance(placements: Floats, sample: Sample) -> float:
    """DeLong's variance of AUC or of a difference in it; with subjects, Obuchowski's sums within each.

    In a survey it is the design's variance of the same linearised figure.
    """
    is_event = sample.is_event[sample.kept]
    if sample.units is not None:
        return sample.units.variance(
            placements / np.where(is_event, sample.swept.events, sample.swept.others)
        )
    weights = sample.kept_weights
    if sample.subjects is None:
        return _delong_variance(sample, np.bincount(~is_event, weights * placements**2, 2))
    subjects = sample.subjects[sample.kept]
    shares = weights / np.where(is_event, sample.swept.events, sample.swept.others)
    count = np.count_nonzero(np.bincount(subjects))
    sums = np.bincount(subjects, shares * placements)
    if count > 1:
        return float(inner(sums, sums) * count / (count - 1))
    return math.nan


def _auc_variance(sample: Sample) -> float:
    """For independent rows the sweep is enough, and no row's own placement is needed."""
    if not sample.is_independent:
        return placement_variance(row_placements(sample), sample)
    sweep = sample.swept

    def sums_of_squares(block: slice) -> Floats:
        by_label = zip(sweep.steps(block), _placements(sample, *sweep.stretch(block)), strict=True)
        return np.array([inner(counts * placements, placements) for counts, placements in by_label])

    return _delong_variance(sample, np.sum(list(in_threads(sums_of_squares, blocks(sweep.last))), axis=0))


def _placements(sample: Sample, tp: Numbers, fp: Numbers) -> tuple[Floats, Floats]:
    """Those of an event, and of a non-event, at each score between these consecutive stops."""
    auc = sample.ranking_auc
    of_events = (1 - auc) - (fp[1:] + fp[:-1]) / (2 * sample.swept.others)
    of_others = (tp[1:] + tp[:-1]) / (2 * sample.swept.events) - auc
    return of_events, of_others


def _delong_variance(sample: Sample, squares: Numbers) -> float:
    """From the events' and the others' sums of squared placements."""
    sizes = np.array([sample.swept.events, sample.swept.others], dtype=np.float64)
    return float(np.sum(squares / (sizes * (sizes - 1))))


def _independent_pairs(sample: Sample) -> float:
    """How many pairs of an event and a non-event can be made, with no row or subject in two of them."""
    if sample.units is not None:
        everyone = sample.units.effective_counts(np.ones(len(sample.kept_weights), dtype=bool))[0]
        return float(min(*independent_counts(sample), everyone / 2))
    if sample.subjects is None:
        return float(min(sample.swept.events, sample.swept.others))
    subjects = sample.subjects[sample.kept]
    is_event = sample.is_event[sample.kept]
    with_events = len(np.unique(subjects[is_event]))
    with_others = len(np.unique(subjects[~is_event]))
    return min(with_events, with_others, len(np.unique(subjects)) // 2)


# Limits of Wilson's kind.


class _LabelWeight(Struct, frozen=True):
    """The weight of one independent row or subject with a label, and that of them all."""

    unit: float
    total: float


def _label_weights(sample: Sample) -> list[_LabelWeight]:
    """For the events, and then the others."""
    totals = [float(sample.swept.events), float(sample.swept.others)]
    if sample.units is not None and not sample.pooled:
        effective = _effective_counts(sample, sample.units)
        return [_LabelWeight(total / count, total) for total, count in zip(totals, effective, strict=True)]
    if sample.subjects is None or sample.pooled:  # Pooled subjects are too many for one to matter.
        return [_LabelWeight(1.0, total) for total in totals]
    subjects = sample.subjects[sample.kept]
    is_event = sample.is_event[sample.kept]
    counts = [np.count_nonzero(np.bincount(subjects[rows])) for rows in (is_event, ~is_event)]
    return [_LabelWeight(total / count, total) for total, count in zip(totals, counts, strict=True)]


def _effective_counts(sample: Sample, units: SurveyUnits) -> list[float]:
    """Kish's number of equal events, and of others, over the effect that clusters have on AUC's variance.

    Neither is less than Kish's number of the clusters themselves.
    """
    is_event = sample.is_event[sample.kept]
    labels = (is_event, ~is_event)
    of_units = [float(units.effective_counts(rows)[0]) for rows in labels]
    if units.clusters is None:
        return of_units
    influences = row_placements(sample) / np.where(is_event, sample.swept.events, sample.swept.others)
    of_rows = float(inner(units.weights**2, influences**2))
    if of_rows < _NO_VARIANCE:
        return of_units
    effect = max(1.0, units.variance(influences) / of_rows)
    weights = [units.weights[rows] for rows in labels]
    counts = [float(each.sum() ** 2 / inner(each, each)) / effect for each in weights]
    return list(map(max, counts, of_units))


def independent_counts(sample: Sample) -> list[float]:
    """How many rows or subjects have the event, and how many don't."""
    return [each.total / each.unit for each in _label_weights(sample)]


def _student(sample: Sample, level: float) -> float:
    """Student's critical value for the count of the rarer label, by the first term of Fisher's expansion.

    A survey's own degrees of freedom serve if they are fewer.
    """
    degrees_of_freedom = max(min(independent_counts(sample)) - 1, 1)
    normal = critical_value(level)
    of_label = normal + (normal**3 + normal) / (4 * degrees_of_freedom)
    return float(np.maximum(of_label, sample.critical_value(level)))


def _score_limits(
    estimate: float, variance: float, falls: Floats, rises: Floats, critical: float
) -> ConfidenceLimits:
    """Wilson's limits, for the number of trials at which a share would have this variance.

    The rows that most affect a good ranking, such as an event that scores like a non-event, are so few that
    a small sample may have none, and its variance is then far too small. So each limit allows for part of a
    row of each label: `falls` and `rises` are what a whole one would do at the worst place and at the best.
    """

    def allowing_for(changes: Floats) -> ConfidenceLimits:
        share = estimate + _UNSEEN * changes.sum()
        spread = variance + _UNSEEN * (changes @ changes)
        trials = 0.0
        if spread > _NO_VARIANCE:
            trials = share * (1 - share) / spread
        if trials > 0:
            return wilson_within(estimate, trials, critical)
        return ConfidenceLimits(estimate, estimate)

    return ConfidenceLimits(float(allowing_for(falls).lower), float(allowing_for(rises).upper))


def resampled_interval(
    sample: Sample, name: str, variance: float, stops: Integers, level: float
) -> ConfidenceLimits:
    """For AUC or average precision, from the variance of its resamples. `stops` trace the sweep."""
    if math.isnan(variance) or not has_auc_variance(sample):
        return _UNDEFINED
    measure = RANK_MEASURES[name]
    tp = sample.swept.tp[stops]
    fp = sample.swept.fp[stops]

    def with_top(events: float, others: float) -> float:
        return float(measure(np.append(0, tp + events), np.append(0, fp + others)))

    def with_bottom(events: float, others: float) -> float:
        return float(measure(np.append(tp, tp[-1] + events), np.append(fp, fp[-1] + others)))

    event, other = (each.unit for each in _label_weights(sample))
    falls = np.array([with_bottom(event, 0), with_top(0, other)]) - measure(tp, fp)
    rises = np.array([with_top(event, 0), with_bottom(0, other)]) - measure(tp, fp)
    return _score_limits(sample.swept.measure(name), variance, falls, rises, _student(sample, level))


# The Kolmogorov-Smirnov statistic.


def ks_interval(sample: Sample, level: float) -> ConfidenceLimits:
    """Newcombe's interval for the gap between recall and fpr at the best cut, moved down for the choice.

    The best of many cuts flatters its gap, and the more so the smaller the gap is beside its noise, since
    more cuts then compete. The lower limit's critical value is raised by an amount that follows that ratio,
    and the upper one's is lowered by part of it. Where Smirnov's test finds no gap, the lower limit is zero.
    """
    if not has_auc_variance(sample):
        return _UNDEFINED
    sweep = sample.swept
    stop = int(np.abs(sweep.tp / sweep.events - sweep.fp / sweep.others).argmax())
    rates = np.array([sweep.tp[stop] / sweep.events, sweep.fp[stop] / sweep.others])
    order = np.argsort(rates)
    rates = rates[order]
    trials = _trials_at(sample, stop, level)[order]
    if sample.survey is not None and np.isnan(trials).any():
        return _UNDEFINED
    low, high = rates
    gap = float(high - low)
    noise = math.sqrt((1 / trials).sum())
    selection = 0.0
    if gap:
        selection = min(math.sqrt(noise / gap), _MOST_SELECTION)
    critical = critical_value(level)

    lower = 0.0
    if gap > noise * math.sqrt(-math.log((1 - level) / 4) / 2):
        each = wilson_within(rates, trials, critical + selection)
        lower = max(gap - math.hypot(each.upper[0] - low, high - each.lower[1]), 0.0)
    each = wilson_within(rates, trials, max(critical - _SELECTION_ABOVE * selection, critical / 2))
    upper = gap + math.hypot(low - each.lower[0], each.upper[1] - high)
    return ConfidenceLimits(lower, min(upper, 1.0))


def _trials_at(sample: Sample, stop: int, level: float) -> Floats:
    """How many independent events, and others, would give recall and fpr at a stop as precisely."""
    if sample.units is not None:
        return sample.units.trials(
            sample.places < stop, (~sample.is_event[sample.kept]).astype(np.intp), 2, level
        )
    groups = independent_groups(sample)
    if groups is None:
        return np.array([sample.swept.events, sample.swept.others], dtype=float)
    is_event = sample.is_event[sample.kept]
    by_label = sample.kept_weights * np.array([is_event, ~is_event])
    trials = np.column_stack([np.bincount(groups, weights) for weights in by_label])
    hits = np.column_stack([np.bincount(groups, weights * (sample.places < stop)) for weights in by_label])
    return effective_trials(hits, trials)
