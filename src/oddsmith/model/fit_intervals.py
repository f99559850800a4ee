"""95% intervals for how well a model fits some held-out rows."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.progress import announce
from oddsmith.decision.measures import LOSS_MEASURES, entropy
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.uncertainty.bootstrap import FIGURE_CELLS
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.model.scored import Scored, ScoredRows

# The lower and upper limits, by measure.
Intervals = dict[str, tuple[float, float]]

_CERTAIN = 40  # Log-odds beyond these add nothing to the loss.


def fit_intervals(scored: Scored, recalibration: Recalibration | None) -> Intervals:
    """For log loss and generalized R2, and for any event's AUC. Those that aren't finite are left out."""
    announce("Resampling for intervals")
    event = scored.equations.family.event
    if event is None:
        return _finite(_of_all_labels(scored))
    return _finite(_of_event(scored.scores(event), recalibration))


def _finite(intervals: Intervals) -> Intervals:
    return {name: limits for name, limits in intervals.items() if all(map(math.isfinite, limits))}


def _of_event(scores: LabelledScores, recalibration: Recalibration | None) -> Intervals:
    if recalibration is not None:
        scores = scores.recalibrate(recalibration)
    auc = auc_interval(scores, 0.95)
    return {"auc": (auc.lower, auc.upper), **_bootstrap(scores, "log_loss", "generalized_r2")}


def _of_all_labels(scored: Scored) -> Intervals:
    """R2 falls as the log loss rises, so its limits follow from those, with the null model's loss fixed."""
    lower, upper = _bootstrap(scored.rescored(_own_log_odds), "log_loss")["log_loss"]
    null_loss = entropy(*scored.sums(None).totals)
    r_squared = LOSS_MEASURES["generalized_r2"].finish
    return {
        "log_loss": (lower, upper),
        "generalized_r2": (float(r_squared(upper, null_loss)), float(r_squared(lower, null_loss))),
    }


def _bootstrap(scores: LabelledScores, *names: str) -> Intervals:
    table = scores.bootstrap(*names, most=FIGURE_CELLS)
    # Through NumPy, which turns nulls into NaN: a Polars query would hang in a forked process.
    lower = table["lower"].to_numpy().tolist()
    upper = table["upper"].to_numpy().tolist()
    return {name: (lower[row], upper[row]) for row, name in enumerate(names)}


def _own_log_odds(rows: ScoredRows) -> tuple[Flags, Floats]:
    """Every row as an event, scored by the log-odds of its own label. That leaves its log loss as it is."""
    with np.errstate(invalid="ignore", divide="ignore"):
        own = rows.equations.family.own_log_probabilities(rows.linear_predictors, rows.labels)
        log_odds = own - np.log(-np.expm1(own))
    return np.ones(len(own), dtype=bool), np.minimum(log_odds, _CERTAIN)
