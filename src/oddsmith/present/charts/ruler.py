"""The axis along which scores and thresholds are drawn."""

import json
import math

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import Frozen
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.decision.measures import divide
from oddsmith.decision.scores import Scores
from oddsmith.decision.thresholds import Scale
from oddsmith.present.charts.rounding import round_step, widened
from oddsmith.present.charts.style import SPACED, Spec, number

_PLENTY = 1_000  # With fewer rows of a label, narrow bars show only noise.
_EDGE = 0.03  # A probability this near to 0 or 1 is lost on a plain axis.
_WIDEST_LOGIT = 24
_TAIL = 0.005


class Ruler(Frozen):
    """A `stretched` ruler is even in the logit, and labelled in probabilities. Its ends hold the tails."""

    scale: Scale
    low: float
    high: float
    stretched: bool
    title: str

    @classmethod
    def of(cls, scores: Scores, cut: float) -> "Ruler":
        """Stretched when a plain axis would crowd the threshold, or most of the rows, into its ends."""
        sweep, scale = scores.swept, scores.scale
        stops = (sweep.tp + sweep.fp).searchsorted(np.array([1 - _TAIL, _TAIL]) * scores.n).clip(min=1)
        levels = np.array([*(sweep.level(stop) for stop in stops if sweep.last), cut])
        if scale == "score":
            step = round_step(np.ptp(levels) / 20)
            return cls(scale, *widened(levels.min(), levels.max() + step / 1e6, step), False, "Score")
        title = f"Probability of {scores.labels[1]}" + ", before recalibration" * bool(scores.recalibration)
        plain = cls(scale, 0.0, 1.0, False, title)
        inside = plain.levels(np.array([_EDGE, 1 - _EDGE]))
        lower, upper = sweep.counts(sweep.stops(inside)).alarms
        if inside[0] <= cut <= inside[1] and lower - upper >= 0.4 * scores.n:
            return plain
        logits = (levels if scale == "logit" else logit_of(levels.clip(0, 1))).clip(
            -_WIDEST_LOGIT, _WIDEST_LOGIT
        )
        return cls(
            scale, *widened(logits.min() - 0.1, logits.max() + 0.1, 1), True, f"{title} (ends stretched)"
        )

    def places(self, levels: Floats) -> Floats:
        """From the scores' own scale to the ruler's."""
        if self.scale == "logit" and not self.stretched:
            levels = sigmoid(levels)
        elif self.scale == "probability" and self.stretched:
            levels = logit_of(levels.clip(0, 1))
        return levels.clip(self.low, self.high)

    def levels(self, places: Floats) -> Floats:
        if self.scale == "logit" and not self.stretched:
            return np.asarray(logit_of(places))
        return np.asarray(sigmoid(places)) if self.scale == "probability" and self.stretched else places

    def bars(self, scores: Scores) -> pl.DataFrame:
        """The share of each label's rows between evenly spaced places."""
        sweep = scores.swept
        edges = np.linspace(self.low, self.high, 51 if min(sweep.events, sweep.others) >= _PLENTY else 26)
        counts = sweep.counts(np.array([sweep.last, *sweep.stops(self.levels(edges[1:-1])), 0]))
        columns = {
            "start": edges[:-1],
            "end": edges[1:],
            "events": divide(-np.diff(counts.tp), sweep.events or 1),
            "others": divide(-np.diff(counts.fp), sweep.others or 1),
        }
        return pl.DataFrame(columns)

    def encoding(self, field: str, title: str | None = None, ticks: int = 7) -> Spec:
        axis = SPACED | {"grid": False, "tickCount": ticks}
        if self.stretched:
            places, labels = zip(*self._ticks(ticks), strict=True)
            lookup = f"{json.dumps(labels)}[indexof({json.dumps(places)}, datum.value)]"
            axis |= {"values": places, "labelExpr": lookup}
        return number(
            field, title or self.title, axis=axis, domain=[self.low, self.high], nice=False, zero=False
        )

    def _ticks(self, most: int) -> list[tuple[float, str]]:
        """0.5, then a tick for each further 0 or 9 in the probability."""
        ticks = {0: (0.0, "0.5")}
        for power in range(1, 11):
            place, far = round(math.log(10**power - 1), 6), power > 4
            ticks[-power] = (-place, f"1e-{power}" if far else f"0.{'0' * (power - 1)}1")
            ticks[power] = (place, f"1 - 1e-{power}" if far else f"0.{'9' * power}")
        inside = [power for power in sorted(ticks) if self.low <= ticks[power][0] <= self.high]
        if len(inside) < 2:
            return [(end, f"{sigmoid(end):.6g}") for end in (self.low, self.high)]
        return [ticks[power] for power in inside if power % math.ceil(len(inside) / most) == 0]
