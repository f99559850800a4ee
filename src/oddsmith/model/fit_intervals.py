"""95% intervals for how well a model fits some held-out rows."""

import math

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.progress import announce
from oddsmith.decision.measures import LOSS_MEASURES, entropy
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.uncertainty.bootstrap import POOLED_CELLS
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.model.scored import Scored

# By measure. Those that are undefined or unbounded are left out.
Intervals = dict[str, tuple[float, float]]


def fit_intervals(scored: Scored, recalibration: Recalibration | None) -> Intervals:
    announce("Resampling for intervals")
    if len(scored.equations.labels) == 2:
        scores = scored.scores() if recalibration is None else scored.scores().recalibrate(recalibration)
        found = {"auc": auc_interval(scores, 0.95), **_resampled(scores, "log_loss", "generalized_r2")}
    else:
        found = _resampled(scored.rescored(_own_logits), "log_loss")
        (lower, upper), null = found["log_loss"], entropy(*scored.sums(None).totals)
        r_squared = LOSS_MEASURES["generalized_r2"].finish
        found["generalized_r2"] = float(r_squared(upper, null)), float(r_squared(lower, null))
    return {name: ends for name, ends in found.items() if all(map(math.isfinite, ends))}


def _resampled(scores: LabelledScores, *names: str) -> Intervals:
    table = scores.bootstrap(*names, most=POOLED_CELLS)
    lower, upper = (table[end].to_numpy().tolist() for end in ("lower", "upper"))
    return dict(zip(names, zip(lower, upper, strict=True), strict=True))


def _own_logits(scored: Scored) -> tuple[Flags, Floats]:
    """As two-label scores that give each row the probability of its own label, the rows keep their loss."""
    with np.errstate(invalid="ignore", divide="ignore"):
        own = scored.equations.family.own_log_probabilities(scored.logits, scored.labels)
        return np.ones(len(own), dtype=bool), np.minimum(own - np.log(-np.expm1(own)), 40)
