"""The area under part of the ROC curve, with an interval from each row's influence (Dodd and Pepe, 2003)."""

import math

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.tables import frame
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.ranking import has_auc_variance, placement_variance, share_limits


def partial_auc_table(sample: Sample, over: str, start: float, stop: float, level: float) -> pl.DataFrame:
    """The area under recall over a range of "fpr", or under specificity over a range of "recall".

    `standardised` is McClish's rescaling, on which guessing gives 0.5 and a perfect ranking 1.
    """
    width = stop - start
    # Read from its other end, with the labels exchanged, a range of recall is one of false alarms.
    low, high = (start, stop) if over == "fpr" else (1 - stop, 1 - start)
    areas = width * np.array(_mean_height(sample, over == "recall", low, high, level))
    guessing = (high**2 - low**2) / 2
    standardised = (1 + (areas - guessing) / (width - guessing)) / 2
    names = ("area", "lower", "upper", "standardised", "standardised_lower", "standardised_upper")
    figures = {"from": start, "to": stop, **dict(zip(names, [*areas, *standardised], strict=True))}
    return frame({"over": pl.Series([over]), **{name: np.array([each]) for name, each in figures.items()}})


def _mean_height(
    sample: Sample, is_mirrored: bool, low: float, high: float, level: float
) -> tuple[float, float, float]:
    """The curve's mean height between `low` and `high`, and its limits."""
    sweep = sample.swept
    if not (sweep.events and sweep.others):
        return math.nan, math.nan, math.nan
    across = sweep.fp / sweep.others
    up = sweep.tp / sweep.events
    if is_mirrored:
        across, up = 1 - up[::-1], 1 - across[::-1]

    # What a row of each label adds to the height, at each distinct score.
    of_rising = _mean_along(across, np.array([0, 1.0]), np.array([0, 1.0]), low, high)
    of_rising = (high - of_rising) / (high - low)
    of_running = _mean_along(across, across, up, low, high) / (high - low)
    height = float(of_rising @ np.diff(up))
    if not has_auc_variance(sample):
        return height, math.nan, math.nan

    placements = np.array([of_rising - height, of_running - of_running @ np.diff(across)])
    worst = np.array([-height, placements[1, 0]])
    best = np.array([1 - height, placements[1, -1]])
    if is_mirrored:
        placements = placements[::-1, ::-1]
        worst = worst[::-1]
        best = best[::-1]
    by_row = placements[(~sample.is_event[sample.kept]).astype(np.intp), sample.places]
    limits = share_limits(sample, height, placement_variance(by_row, sample), worst, best, level)
    return height, limits.lower, limits.upper


def _mean_along(stops: Floats, across: Floats, up: Floats, low: float, high: float) -> Floats:
    """Between each stop and the next, the mean of a curve that is held level below `low` and above `high`.

    The curve joins the points (`across`, `up`), and is straight between neighbouring stops.
    """
    starts = stops[:-1]
    lengths = np.diff(stops)
    below = np.clip(low - starts, 0, lengths)
    above = np.clip(stops[1:] - high, 0, lengths)
    inside = np.interp((starts.clip(low, high) + stops[1:].clip(low, high)) / 2, across, up)
    at_low, at_high = np.interp([low, high], across, up)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = (below * at_low + above * at_high + (lengths - below - above) * inside) / lengths
    return np.asarray(np.where(lengths > 0, means, inside))
