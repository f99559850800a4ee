"""Counts, rates and decisions at given thresholds, and at every one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import LimitError
from oddsmith.base.logistic import sigmoid
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.decision.columns import group_codes
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy
from oddsmith.decision.rules.costs import accumulate
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.thresholds import Threshold, cuts_of
from oddsmith.decision.uncertainty.groups import MOST_GROUPS, cross_table, subject_groups
from oddsmith.decision.uncertainty.rates import effective_trials, rate_columns

MOST_CELLS = 20_000_000


def threshold_columns(sample: Sample, thresholds: Sequence[Threshold]) -> dict[str, Any]:
    columns = {"threshold": np.array([each.shown for each in thresholds], dtype=np.float64)}
    if sample.scale == "logit":
        columns["threshold_logit"] = np.array([each.logit for each in thresholds], dtype=np.float64)
    return columns | _rating_column(sample, columns["threshold"], "threshold_rating")


def _rating_column(sample: Sample, numbers: Floats, name: str) -> dict[str, Any]:
    if not sample.ratings:
        return {}
    return {
        name: pl.Series(numbers).replace_strict(dict(sample.ratings), default=None, return_dtype=pl.String)
    }


def _repeated(columns: dict[str, Any], rows: Integers) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def _counts_by(sample: Sample, units: Integers, cuts: Floats) -> Counts:
    """Counts for each unit (rows) and cut (columns), in one pass."""
    cells = (int(units.max(initial=0)) + 1) * len(cuts)
    if cells > MOST_CELLS:
        raise LimitError(
            f"These groups and thresholds make {cells:,} sets of counts, and the most is {MOST_CELLS:,}. "
            "Give fewer thresholds, or a column with fewer values."
        )
    keys, places = np.unique(-cuts, return_inverse=True)
    above = keys.searchsorted(-sample.values[sample.kept])  # How many cuts each row falls short of.
    event_weights = sample.kept_weights * sample.is_event[sample.kept]
    events, others = (
        cross_table(units, above, weights, len(keys) + 1)
        for weights in (event_weights, sample.kept_weights - event_weights)
    )
    return accumulate(Counts(events, others, events, others)).each(lambda cell: cell[:, places + 1])


def _subject_trials(sample: Sample, codes: Integers, cuts: Floats) -> dict[str, Floats]:
    """The effective number of rows behind each rate, for each code and cut."""
    groups = subject_groups(sample)
    if groups is None or not len(groups):
        return {}
    pairs, units = np.unique(codes * MOST_GROUPS + groups, return_inverse=True)
    starts = np.flatnonzero(np.diff(pairs // MOST_GROUPS, prepend=-1))
    counts = _counts_by(sample, units, cuts)
    rates = {name: measure for name, measure in MEASURES.items() if measure.is_rate}
    return {name: effective_trials(*rate.ratio(counts), starts).ravel() for name, rate in rates.items()}


def at_table(
    sample: Sample, thresholds: Sequence[Threshold], by: Any, prevalence: float | None, level: float
) -> pl.DataFrame:
    cuts, columns = cuts_of(thresholds), threshold_columns(sample, thresholds)
    if by is None:
        counts = sample.swept.counts(sample.swept.stops(cuts))
        codes: Integers = np.zeros(0 if sample.subjects is None else len(sample.kept_weights), dtype=np.intp)
    else:
        column = sample.column(by, "by")
        codes, values = group_codes(column if isinstance(sample.kept, slice) else column.gather(sample.kept))
        counts = _counts_by(sample, codes, cuts).each(np.ravel)
        columns = _repeated(columns, np.tile(np.arange(len(cuts)), len(values)))
    rates = rate_columns(counts, _subject_trials(sample, codes, cuts), level, prevalence)
    first = {name: rates.pop(name) for name in ("accuracy", "recall", "precision", "fpr")}
    restated = counts.restated(prevalence)
    columns |= counts._asdict() | first
    columns |= {"baseline_accuracy": baseline_accuracy(restated), "alarms": restated.alarms} | rates
    if prevalence is not None:
        columns["prevalence"] = np.full(len(counts.tp), prevalence)
        columns["sample_precision"] = MEASURES["precision"](counts)
    table = frame(columns)
    if by is None:
        return table
    name = values.name if values.name and values.name not in columns else "group"
    return table.insert_column(0, values.gather(np.repeat(np.arange(len(values)), len(cuts))).alias(name))


def stops_table(
    sample: Sample, stops: Integers | None, figures: Callable[[Counts], dict[str, Numbers]]
) -> pl.DataFrame:
    """The candidate threshold and some figures of the counts at `stops`, or at all of them."""
    sweep, axis = sample.swept, sample.axis

    def rows(levels: Floats, counts: Counts) -> pl.DataFrame:
        logits = {"threshold_logit": levels} if sample.scale == "logit" else {}
        shown = axis.shown(levels)
        ratings = _rating_column(sample, shown, "threshold_rating")
        return frame({"threshold": shown, **logits, **ratings, **figures(counts)})

    top = axis.at_stop(0)
    top_level = top.cut if top.logit is None else top.logit
    if stops is not None:
        levels = np.full(len(stops), top_level)
        levels[stops > 0] = 0.0 - sweep.keys[stops[stops > 0] - 1]
        return rows(levels, sweep.counts(stops))

    def chunk(block: slice) -> pl.DataFrame:
        """Each block becomes a chunk of the table as it is, so that no column is copied."""
        levels, (tp, fp) = 0.0 - sweep.keys[block], sweep.stretch(block)
        if block.start:
            return rows(levels, sweep.counts_from(tp[1:], fp[1:]))
        return rows(np.concatenate([[top_level], levels]), sweep.counts_from(tp, fp))

    return pl.concat(in_threads(chunk, blocks(max(sweep.last, 1))), rechunk=False)


def measured(counts: Counts, *names: str) -> dict[str, Numbers]:
    real = counts.real()
    return {name: MEASURES[name](real) for name in names}


def sweep_table(sample: Sample, stops: Integers | None) -> pl.DataFrame:
    return stops_table(
        sample,
        stops,
        lambda counts: counts._asdict() | measured(counts, "accuracy", "recall", "precision", "fpr"),
    )


def _labels(sample: Sample, flags: Numbers, known: Numbers | None = None) -> pl.Series:
    codes = pl.Series(flags.astype(np.uint8))
    if known is not None and not known.all():
        codes = codes.scatter(np.flatnonzero(~known), None)
    return pl.Series(list(sample.labels), strict=False).gather(codes)


def _row_columns(sample: Sample, rows: Integers | slice) -> dict[str, Any]:
    values = sample.values[rows]
    unknown = np.full(len(values), np.nan)
    columns: dict[str, Any] = {
        "row": sample.row_numbers[rows],
        "label": _labels(sample, sample.is_event[rows]),
        "probability": sample.probabilities(values) if sample.has_probabilities else unknown,
    }
    if sample.scale == "logit":
        columns["logit"] = values
    elif sample.scale == "score":
        columns["score"] = sample.axis.shown(values)
        columns |= _rating_column(sample, columns["score"], "rating")
    if sample.recalibration is not None and sample.scale != "score":
        columns["uncalibrated"] = sigmoid(values) if sample.scale == "logit" else values
    if sample.frequencies is not None:
        columns["weight"] = sample.frequencies[rows]
    return columns


def decisions_table(sample: Sample, thresholds: Sequence[tuple[Threshold, float | None]]) -> pl.DataFrame:
    """`thresholds` each come with the cut at which review starts, if they have one."""
    rows, scored = _row_columns(sample, slice(None)), ~np.isnan(sample.values)
    outcomes = pl.Series(["TN", "FP", "FN", "TP", None])
    any_review = any(review is not None for _, review in thresholds)

    def decide(threshold: Threshold, review: float | None) -> pl.DataFrame:
        alarms = sample.values >= threshold.cut
        columns = rows | _repeated(threshold_columns(sample, [threshold]), np.zeros(len(alarms), np.intp))
        columns["decision"] = _labels(sample, alarms, scored)
        columns["outcome"] = outcomes.gather(np.where(scored, 2 * sample.is_event + alarms, 4))
        if any_review:
            columns["review"] = ~alarms & (sample.values >= (np.inf if review is None else review))
        return frame(columns)

    table = pl.concat(decide(*each) for each in thresholds)
    first = ["row", "label", "probability", "threshold", "decision", "outcome"]
    return table.select(*first, pl.exclude(first))


def changes_table(sample: Sample, before: Threshold, after: Threshold) -> pl.DataFrame:
    was, now = sample.values >= before.cut, sample.values >= after.cut
    rows = np.flatnonzero(was != now)
    columns = _row_columns(sample, rows)
    first = {name: columns.pop(name) for name in ("row", "label")}
    return frame(
        first | {"before": _labels(sample, was[rows]), "after": _labels(sample, now[rows])} | columns
    )
