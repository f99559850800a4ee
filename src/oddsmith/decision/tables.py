"""Tables of counts, rates and decisions, at given thresholds or at every one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import LimitError
from oddsmith.base.logistic import sigmoid
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.decision.columns import group_codes
from oddsmith.decision.measures import MEASURES, RATES, Counts, baseline_accuracy
from oddsmith.decision.rules.costs import accumulate
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.thresholds import Threshold, cuts_of
from oddsmith.decision.uncertainty.groups import MOST_GROUPS, cross_table, subject_groups
from oddsmith.decision.uncertainty.rates import effective_trials_in_sets, rate_columns

MOST_CELLS = 20_000_000
_MAIN_RATES = ("accuracy", "recall", "precision", "fpr")


def threshold_columns(sample: Sample, thresholds: Sequence[Threshold]) -> dict[str, Any]:
    """The columns that name each threshold: as it is shown, and as a logit or a rating if it is one."""
    columns: dict[str, Any] = {"threshold": np.array([each.shown for each in thresholds], dtype=np.float64)}
    if sample.scale == "logit":
        columns["threshold_logit"] = np.array([each.logit for each in thresholds], dtype=np.float64)
    if sample.ratings:
        columns["threshold_rating"] = _rating_names(sample, columns["threshold"])
    return columns


def _rating_names(sample: Sample, numbers: Floats) -> pl.Series:
    return pl.Series(numbers).replace_strict(dict(sample.ratings), default=None, return_dtype=pl.String)


def _take(columns: dict[str, Any], rows: Integers) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


# At given thresholds.


def at_table(
    sample: Sample, thresholds: Sequence[Threshold], by: Any, prevalence: float | None, level: float
) -> pl.DataFrame:
    """Counts, measures and intervals at each threshold, and for each value of any column `by`."""
    cuts = cuts_of(thresholds)
    columns = threshold_columns(sample, thresholds)
    if by is None:
        counts = sample.swept.counts(sample.swept.stops(cuts))
        return frame(columns | _figure_columns(counts, _trials(sample, None, cuts, level), prevalence, level))

    column = sample.column(by, "by")
    if not isinstance(sample.kept, slice):
        column = column.gather(sample.kept)
    codes, values = group_codes(column)
    counts = _counts_by(sample, codes, cuts).each(np.ravel)
    columns = _take(columns, np.tile(np.arange(len(cuts)), len(values)))
    columns |= _figure_columns(counts, _trials(sample, codes, cuts, level), prevalence, level)
    name = values.name if values.name and values.name not in columns else "group"
    groups = values.gather(np.repeat(np.arange(len(values)), len(cuts)))
    return frame(columns).insert_column(0, groups.alias(name))


def _figure_columns(
    counts: Counts, trials: dict[str, Floats], prevalence: float | None, level: float
) -> dict[str, Any]:
    rates = rate_columns(counts, trials, level, prevalence)
    restated = counts.restated(prevalence)
    columns = counts._asdict()
    for name in _MAIN_RATES:
        columns[name] = rates.pop(name)
    columns["baseline_accuracy"] = baseline_accuracy(restated)
    columns["alarms"] = restated.alarms
    columns |= rates
    if prevalence is not None:
        columns["prevalence"] = np.full(len(counts.tp), prevalence)
        columns["sample_precision"] = MEASURES["precision"](counts)
    return columns


def _counts_by(sample: Sample, codes: Integers, cuts: Floats) -> Counts:
    """(codes, cuts): the counts of the kept rows with each code, at each cut, in one pass."""
    cells = (int(codes.max(initial=0)) + 1) * len(cuts)
    if cells > MOST_CELLS:
        raise LimitError(
            f"These groups and thresholds make {cells:,} sets of counts, and the most is {MOST_CELLS:,}. "
            "Give fewer thresholds, or a column with fewer values."
        )
    keys, places = np.unique(-cuts, return_inverse=True)
    cuts_above = keys.searchsorted(-sample.values[sample.kept])
    event_weights = sample.event_weights
    events = cross_table(codes, cuts_above, event_weights, len(keys) + 1)
    others = cross_table(codes, cuts_above, sample.kept_weights - event_weights, len(keys) + 1)
    return accumulate(Counts(events, others, events, others)).each(lambda cell: cell[:, places + 1])


def _trials(sample: Sample, codes: Integers | None, cuts: Floats, level: float) -> dict[str, Floats]:
    """The effective number of rows behind each rate, for each code and cut. Independent rows need none."""
    units = sample.units
    if units is None:
        return _subject_trials(sample, 0 if codes is None else codes, cuts)
    count = 1 if codes is None else int(codes.max(initial=-1)) + 1
    is_event = sample.is_event[sample.kept]
    values = sample.values[sample.kept]
    trials = {name: np.empty((count, len(cuts))) for name in RATES}
    for place, cut in enumerate(cuts):
        alarms = values >= cut
        # A rate's ratio adds up cells, and a sum of flags marks the rows that are in any of them.
        cells = Counts(alarms & is_event, alarms & ~is_event, ~alarms & is_event, ~alarms & ~is_event)
        for name, rate in RATES.items():
            hits, among = rate.ratio(cells)
            trials[name][:, place] = units.trials(hits, codes, count, level, among)
    return {name: each.ravel() for name, each in trials.items()}


def _subject_trials(sample: Sample, codes: Integers | int, cuts: Floats) -> dict[str, Floats]:
    """`_trials` from the differences between subjects. It is empty without them."""
    groups = subject_groups(sample)
    if groups is None or not len(groups):
        return {}
    pairs, pair_codes = np.unique(codes * MOST_GROUPS + groups, return_inverse=True)
    starts = np.flatnonzero(np.diff(pairs // MOST_GROUPS, prepend=-1))
    counts = _counts_by(sample, pair_codes, cuts)
    return {
        name: effective_trials_in_sets(*rate.ratio(counts), starts).ravel() for name, rate in RATES.items()
    }


# At the stops of the sweep.


def measures_at_stops(sample: Sample, stops: Integers | None, *names: str) -> pl.DataFrame:
    """The candidate threshold and the named measures at `stops`, or at all of them."""
    return _stops_table(sample, stops, lambda counts: _measure_columns(counts, names))


def sweep_table(sample: Sample, stops: Integers | None) -> pl.DataFrame:
    """The candidate threshold, the counts and the main rates at `stops`, or at all of them."""
    return _stops_table(
        sample, stops, lambda counts: counts._asdict() | _measure_columns(counts, _MAIN_RATES)
    )


def _measure_columns(counts: Counts, names: Sequence[str]) -> dict[str, Numbers]:
    real = counts.real()
    return {name: MEASURES[name](real) for name in names}


def _stops_table(
    sample: Sample, stops: Integers | None, figures: Callable[[Counts], dict[str, Numbers]]
) -> pl.DataFrame:
    sweep = sample.swept

    def table(levels: Floats, counts: Counts) -> pl.DataFrame:
        columns = {"threshold": sample.axis.shown(levels)}
        if sample.scale == "logit":
            columns["threshold_logit"] = levels
        if sample.ratings:
            columns["threshold_rating"] = _rating_names(sample, columns["threshold"])
        return frame(columns | figures(counts))

    top = sample.axis.at_stop(0)
    top_level = top.cut if top.logit is None else top.logit
    if stops is not None:
        levels = np.full(len(stops), top_level)
        levels[stops > 0] = 0.0 - sweep.keys[stops[stops > 0] - 1]
        return table(levels, sweep.counts(stops))

    def block_table(block: slice) -> pl.DataFrame:
        levels = 0.0 - sweep.keys[block]
        tp, fp = sweep.stretch(block)
        if block.start:
            return table(levels, sweep.counts_from(tp[1:], fp[1:]))
        return table(np.concatenate([[top_level], levels]), sweep.counts_from(tp, fp))

    # Each block stays a chunk of the table, so that no column is copied.
    return pl.concat(in_threads(block_table, blocks(max(sweep.last, 1))), rechunk=False)


# For each row.


def decisions_table(
    sample: Sample, thresholds: Sequence[Threshold], reviews: Sequence[Threshold | None]
) -> pl.DataFrame:
    """Each row's decision and outcome at each threshold. `reviews` has the start of each one's band."""
    row_columns = _row_columns(sample, slice(None))
    is_scored = ~np.isnan(sample.values)
    outcomes = pl.Series(["TN", "FP", "FN", "TP", None])
    tables = []
    for threshold, review in zip(thresholds, reviews, strict=True):
        alarms = sample.values >= threshold.cut
        columns = row_columns | _take(threshold_columns(sample, [threshold]), np.zeros(len(alarms), np.intp))
        columns["decision"] = _label_column(sample, alarms, is_scored)
        columns["outcome"] = outcomes.gather(np.where(is_scored, 2 * sample.is_event + alarms, 4))
        if any(reviews):
            review_cut = np.inf if review is None else review.cut
            columns["review"] = ~alarms & (sample.values >= review_cut)
        tables.append(frame(columns))
    first = ["row", "label", "probability", "threshold", "decision", "outcome"]
    return pl.concat(tables).select(*first, pl.exclude(first))


def changes_table(sample: Sample, before: Threshold, after: Threshold) -> pl.DataFrame:
    """The rows whose decision differs between two thresholds."""
    was_alarm = sample.values >= before.cut
    is_alarm = sample.values >= after.cut
    rows = np.flatnonzero(was_alarm != is_alarm)
    columns = _row_columns(sample, rows)
    first = {
        "row": columns.pop("row"),
        "label": columns.pop("label"),
        "before": _label_column(sample, was_alarm[rows]),
        "after": _label_column(sample, is_alarm[rows]),
    }
    return frame(first | columns)


def _row_columns(sample: Sample, rows: Integers | slice) -> dict[str, Any]:
    values = sample.values[rows]
    columns: dict[str, Any] = {
        "row": sample.row_numbers[rows],
        "label": _label_column(sample, sample.is_event[rows]),
    }
    if sample.has_probabilities:
        columns["probability"] = sample.probabilities(values)
    else:
        columns["probability"] = np.full(len(values), np.nan)
    if sample.scale == "logit":
        columns["logit"] = values
    elif sample.scale == "score":
        columns["score"] = sample.axis.shown(values)
        if sample.ratings:
            columns["rating"] = _rating_names(sample, columns["score"])
    if sample.recalibration is not None and sample.scale != "score":
        columns["uncalibrated"] = sigmoid(values) if sample.scale == "logit" else values
    if sample.frequencies is not None:
        columns["weight"] = sample.frequencies[rows]
    return columns


def _label_column(sample: Sample, is_event: Flags, is_known: Flags | None = None) -> pl.Series:
    codes = pl.Series(is_event.astype(np.uint8))
    if is_known is not None and not is_known.all():
        codes = codes.scatter(np.flatnonzero(~is_known), None)
    return pl.Series(list(sample.labels), strict=False).gather(codes)
