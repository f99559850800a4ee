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
from oddsmith.decision.tables import measures_at_stops, threshold_columns
from oddsmith.decision.thresholds import Threshold, cuts_of


def lift_table(sample: Sample, shares: Floats) -> pl.DataFrame:
    """Cumulative gain and lift in the top shares of the rows.

    Straight lines between the stops share out tied scores pro rata, so that the rows' order can't matter.
    """
    sweep = sample.swept
    alarms = sweep.tp + sweep.fp
    rows = shares * sample.n
    events = np.interp(rows, alarms, sweep.tp)
    gain = divide(events, sweep.events)
    columns = {
        "share": shares,
        "rows": rows,
        "events": events,
        "gain": gain,
        "lift": gain / shares,
        "band_lift": np.diff(gain, prepend=0) / np.diff(shares, prepend=0),
    }
    # The score that the last of these rows has. A share of the rows may be a hair above a whole number.
    stops = alarms.searchsorted(rows * (1 - 1e-12))
    return frame(columns).hstack(measures_at_stops(sample, stops))


def costs_at_thresholds(
    sample: Sample, costs: Costs, thresholds: Sequence[Threshold], prevalence: float | None
) -> pl.DataFrame:
    """The counts and the total cost at each of these thresholds."""
    stops = sample.swept.stops(cuts_of(thresholds))
    return frame(threshold_columns(sample, thresholds)).hstack(
        _cost_columns(sample, costs, stops, prevalence)
    )


def costs_at_stops(
    sample: Sample, costs: Costs, stops: Integers | None, prevalence: float | None
) -> pl.DataFrame:
    """The counts and the total cost at `stops`, or at all of them."""
    figures = _cost_columns(sample, costs, slice(None) if stops is None else stops, prevalence)
    return measures_at_stops(sample, stops).hstack(figures)


def _cost_columns(
    sample: Sample, costs: Costs, stops: Integers | slice, prevalence: float | None
) -> pl.DataFrame:
    counts = sample.swept.counts(stops)
    name = "cost"
    total = cell_costs(sample, costs, stops).restated(prevalence, counts).total
    if costs.as_gain:
        name = "gain"
        total = 0.0 - total
    return frame(
        {
            **counts._asdict(),
            name: total,
            f"{name}_per_row": divide(total, sample.n),
            "alarms": counts.restated(prevalence).alarms,
        }
    )


def net_benefit_table(sample: Sample, probabilities: Floats, prevalence: float | None) -> pl.DataFrame:
    """Vickers and Elkin's decision curve.

    Net benefit is the true alarms per row, less the false ones at the odds that each threshold implies.
    """
    counts = sample.swept.counts(probability_stops(sample, probabilities)).restated(prevalence)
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
