"""The measures that are validated, for a batch of fits at once. Arrays are shaped (fits, rows)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, running
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.base.records import replace
from oddsmith.decision.measures import LOSS_MEASURES, RANK_MEASURES, divide, entropy, inner
from oddsmith.engine.engine import LoadedRows
from oddsmith.engine.memory import MemoryEngine
from oddsmith.inference.equations import Equations

MEASURES = ("auc", "brier", "log_loss", "generalized_r2", "calibration_intercept", "calibration_slope")

_MOST_STEPS = 30
_LAST_STEP = 1e-3  # What is left after so small a step is about its square.


def outcome_measures(log_odds: Floats, labels: Integers, outcomes: range, weightings: list[Floats]) -> Floats:
    """(weightings, outcomes, measures, fits), for each outcome against the rest."""
    by_outcome = zip(log_odds, outcomes, strict=True)
    return np.stack([batch_measures(each, labels == outcome, weightings) for each, outcome in by_outcome], 1)


def log_odds_in(equations: Equations, engine: MemoryEngine) -> Floats:
    """(outcomes, rows). A level that a resample lacks has no coefficient, and so scores as the reference."""
    return engine.reduce_loaded(partial(_score, replace(equations, dependencies=())), np.append)


def _score(equations: Equations, rows: LoadedRows) -> Floats:
    linear_predictors = equations.linear_predictors(rows.values, rows.selection.rows)
    return np.array(
        [equations.log_odds(linear_predictors, each) for each in equations.family.reported_labels]
    )


def batch_measures(log_odds: Floats, is_event: Flags, weightings: Sequence[Floats]) -> Floats:
    """(weightings, measures, fits): each of MEASURES under each set of weights, which share the sorting."""
    order = np.argsort(-log_odds, axis=1)
    ranked_events = is_event[order]
    # With these offsets, `order` picks from the flattened batch.
    order += np.arange(len(log_odds))[:, None] * log_odds.shape[1]
    is_tied = np.diff(log_odds.take(order)) == 0
    probabilities = sigmoid(log_odds)
    losses = {
        "squared": np.square(is_event - probabilities),
        "log": softplus(np.where(is_event, -log_odds, log_odds)),
    }
    found = []
    for given in weightings:
        weights = np.broadcast_to(given, log_odds.shape)
        ranked = weights.take(order)
        ranked_event_weights = ranked * ranked_events
        tp = _at_stops(ranked_event_weights, is_tied)
        fp = _at_stops(ranked - ranked_event_weights, is_tied)
        events = tp[:, -1]
        others = fp[:, -1]
        means = {name: divide(inner(each, weights), events + others) for name, each in losses.items()}
        figures = {
            name: LOSS_MEASURES[name].finish(means[LOSS_MEASURES[name].loss], entropy(events, others))
            for name in MEASURES
            if name in LOSS_MEASURES
        }
        figures["auc"] = RANK_MEASURES["auc"](tp, fp)
        line = _calibration_lines(log_odds, probabilities, is_event, weights)
        figures["calibration_intercept"], figures["calibration_slope"] = line
        found.append([figures[name] for name in MEASURES])
    return np.array(found)


def _at_stops(ranked_weights: Floats, is_tied: Flags) -> Floats:
    """Running totals from zero. Inside a run of tied scores they stand still, and then take its whole."""
    totals = running(ranked_weights)
    if is_tied.any():
        totals[:, 1:-1][is_tied] = 0
        np.maximum.accumulate(totals, axis=1, out=totals)
    return totals


@np.errstate(all="ignore")
def _calibration_lines(log_odds: Floats, probabilities: Floats, is_event: Flags, weights: Floats) -> Floats:
    """The intercepts and slopes of the labels' regressions on the log-odds. NaN where there is none.

    By Newton's method from the diagonal. A step that would move the log-odds far is shortened.
    """
    lines = np.repeat([[0.0], [1.0]], len(log_odds), axis=1)
    for _ in range(_MOST_STEPS):
        residuals = weights * (is_event - probabilities)
        curvatures = weights * probabilities * (1 - probabilities)
        moments = curvatures * log_odds
        total = curvatures.sum(axis=1)
        centre = moments.sum(axis=1) / total
        spread = inner(moments, log_odds) - total * centre**2
        spread[spread < 1e-12 * total] = np.nan  # Scores that are all equal have no slope.
        excess = residuals.sum(axis=1)
        slope = (inner(residuals, log_odds) - centre * excess) / spread
        steps = np.array([excess / total - slope * centre, slope])
        # A slope that is too steep has little curvature, and a full step from it overshoots.
        reach = np.maximum(np.abs(excess / total), 2 * np.abs(slope) / np.maximum(np.abs(lines[1]), 0.1))
        lines += steps / np.maximum(reach, 1)
        is_moving = np.abs(steps).max(axis=0) > _LAST_STEP * np.minimum(np.abs(lines[1]), 1)
        if not is_moving.any():
            break
        probabilities = sigmoid(lines[0, :, None] + lines[1, :, None] * log_odds)
    lines[:, is_moving] = np.nan
    return lines
