"""Lift, cost and net benefit across thresholds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.tables import frame
from oddsmith.decision.measures import divide
from oddsmith.decision.rules.costs import cell_costs
from oddsmith.decision.rules.parse import Costs
from oddsmith.decision.sample import Sample
from oddsmith.decision.tables import stops_table, threshold_columns
from oddsmith.decision.thresholds import Threshold, cuts_of


def lift_table(sample: Sample, shares: Floats) -> pl.DataFrame:
    """Straight lines between the stops share a block of tied scores pro rata, so row order can't matter."""
    sweep = sample.swept
    alarms, rows = sweep.tp + sweep.fp, shares * sample.n
    events = np.interp(rows, alarms, sweep.tp)
    gain = divide(events, sweep.events)
    # The score that the last of these rows has; a share of the rows may be a hair above a whole number.
    stops = alarms.searchsorted(rows * (1 - 1e-12))
    columns = {
        "share": shares,
        "rows": rows,
        "events": events,
        "gain": gain,
        "lift": gain / shares,
        "band_lift": np.diff(gain, prepend=0) / np.diff(shares, prepend=0),
    }
    return frame(columns).hstack(stops_table(sample, stops, lambda counts: {}))


def cost_table(
    sample: Sample, costs: Costs, where: Sequence[Threshold] | Integers | None, prevalence: float | None
) -> pl.DataFrame:
    """`where` is thresholds, stops, or None for every stop."""
    sweep = sample.swept
    if isinstance(where, Sequence):
        stops: Integers | slice = sweep.stops(cuts_of(where))
        table = frame(threshold_columns(sample, where))
    else:
        stops = slice(None) if where is None else where
        table = stops_table(sample, where, lambda counts: {})
    counts = sweep.counts(stops)
    total = cell_costs(sample, costs, stops).restated(prevalence, counts).total
    name, total = ("gain", 0.0 - total) if costs.as_gain else ("cost", total)
    figures = {
        name: total,
        f"{name}_per_row": divide(total, sample.n),
        "alarms": counts.restated(prevalence).alarms,
    }
    return table.hstack(frame(counts._asdict() | figures))


def net_benefit_table(sample: Sample, probabilities: Floats, prevalence: float | None) -> pl.DataFrame:
    """True alarms per row, less false ones at the odds that acting at each probability implies."""
    sweep = sample.swept
    stops = probability_stops(sample, probabilities)
    counts = sweep.counts(stops).restated(prevalence)
    odds = probabilities / (1 - probabilities)
    return frame(
        {
            "threshold": probabilities,
            "net_benefit": divide(counts.tp - odds * counts.fp, counts.total),
            "alarm_all": divide(counts.events - odds * counts.others, counts.total),
            "alarm_none": np.zeros(len(odds)),
        }
    )


def probability_stops(sample: Sample, probabilities: Floats) -> Numbers:
    """The stops at which the alarms are the rows with at least these reported probabilities."""
    if sample.recalibration is None and sample.scale != "score":
        return sample.swept.stops(cuts_of([sample.axis.typed(each) for each in probabilities]))
    return (-sample.probabilities(sample.swept.levels)).searchsorted(-probabilities, side="right")
