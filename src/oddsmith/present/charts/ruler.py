"""The axis along which scores and thresholds are drawn."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.columns.round_numbers import round_step, widened
from oddsmith.decision.measures import divide
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sweep import Sweep
from oddsmith.formula.bins.points import PointScale
from oddsmith.present.charts.style import SPACED, UNEVEN, as_json, number
from oddsmith.present.colours import FAINT
from oddsmith.present.sections import Spec
from oddsmith.present.wording import event_name

_PLENTY = 1_000  # With fewer rows of a label, narrow bars show only noise.
_EDGE = 0.03  # A probability this near to 0 or 1 is lost on a plain axis.
_WIDEST_LOG_ODDS = 24
_TAIL = 0.005
_MOST_POINTS = 25
CERTAIN = 36  # The log-odds from which a probability rounds to 1.
_CROWDED = 0.05  # Of the axis, for the middle of a label's scores.

Spacing = Literal["plain", "logit", "logarithmic", "points", "card"]
Tick = tuple[float, str]


class Ruler(Struct, frozen=True, eq=False):
    """Gives each level of `scores` a place from `low` to `high`. The ends hold the tails.

    A "logit" ruler stretches probabilities near 0 and 1. A "logarithmic" one is the inverse hyperbolic sine
    of score / `unit`, which takes zeros and negative scores too. "points" gives each whole score a bar.
    A "card" ruler gives log-odds as the points of a scorecard, whose scale is `card`.
    """

    scores: LabelledScores
    spacing: Spacing
    low: float
    high: float
    unit: float = 1.0
    card: PointScale | None = None

    @classmethod
    def of(cls, scores: LabelledScores, cuts: Sequence[float], card: PointScale | None = None) -> "Ruler":
        """The ruler that holds the `cuts` and each label's range, however rare that label is."""
        ranges = _label_quantiles(scores.swept, _TAIL)
        levels = np.array([*ranges.ravel(), *cuts])
        if card is not None:
            return cls._of_card(scores, levels, card)
        if scores.scale == "score":
            return cls._of_scores(scores, levels)
        plain = cls(scores, "plain", 0.0, 1.0)
        inside = plain.levels(np.array([_EDGE, 1 - _EDGE]))
        counts = scores.swept.counts(scores.swept.stops(inside))
        holds_events = counts.tp[0] - counts.tp[1] >= 0.4 * scores.swept.events
        holds_others = counts.fp[0] - counts.fp[1] >= 0.4 * scores.swept.others
        if holds_events and holds_others and inside[0] <= min(cuts) and max(cuts) <= inside[1]:
            return plain
        log_odds = cls(scores, "logit", -_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS).places(levels)
        return cls(scores, "logit", *widened(log_odds.min() - 0.1, log_odds.max() + 0.1, 1))

    @classmethod
    def _of_card(cls, scores: LabelledScores, levels: Floats, card: PointScale) -> "Ruler":
        """Its bars all hold as many whole scores, or else some would stand out by their width alone."""
        points = card.points(levels[abs(levels) < CERTAIN])
        if not len(points):
            points = card.points(np.zeros(1))
        step = max(round_step(2 * float(np.ptp(points)) / _bar_count(scores)), 1)
        low, high = widened(points.min() - 1, points.max() + 2, step)
        return cls(scores, "card", low - 0.5, high - 0.5, step, card)

    @classmethod
    def _of_scores(cls, scores: LabelledScores, levels: Floats) -> "Ruler":
        sweep = scores.swept
        if 0 < sweep.last <= _MOST_POINTS or scores.axis.ratings:
            points = np.array([*scores.axis.shown(sweep.levels), *dict(scores.axis.ratings)])
            if (points % 1 == 0).all() and np.ptp(points) < _MOST_POINTS and abs(points).max() < 1e9:
                return cls(scores, "points", points.min() - 0.5, points.max() + 0.5)
        shown = scores.axis.shown(levels)
        middles = abs(_label_quantiles(sweep, 0.1))
        # A label that is crowded near zero gains from a logarithm. One that is crowded elsewhere would not.
        crowded = middles.max(axis=1)[middles.max(axis=1) < _CROWDED * np.ptp(shown)]
        if crowded.any():
            unit = 10.0 ** math.floor(math.log10(crowded[crowded > 0].min() / 10))
            places = np.arcsinh(shown / unit)
            return cls(scores, "logarithmic", *widened(places.min(), places.max() + 1e-6, 0.5), unit)
        step = round_step(np.ptp(shown) / 20)
        return cls(scores, "plain", *widened(shown.min(), shown.max() + step / 1e6, step))

    @property
    def direction(self) -> int:
        """1 if alarms lie to the right of a threshold, and -1 if to the left."""
        return -1 if self.scores.axis.lower or self.card else 1

    def places(self, levels: Floats) -> Floats:
        """From the sweep's levels to the ruler. A cut among points falls between two bars."""
        if self.card is not None:
            return (self.card.most_points(levels) + 0.5).clip(self.low, self.high)
        scale = self.scores.scale
        if self.spacing == "points":
            levels = np.ceil(levels) - 0.5
        elif self.spacing == "logarithmic":
            levels = np.arcsinh(levels / self.unit)
        elif self.spacing == "plain" and scale == "logit":
            levels = sigmoid(levels)
        elif self.spacing == "logit" and scale == "probability":
            levels = logit_of(levels.clip(0, 1))
        return (self.direction * levels).clip(self.low, self.high)

    def levels(self, places: Floats) -> Floats:
        """From the ruler back to the sweep's levels."""
        if self.card is not None:
            return self.card.log_odds(places)
        scale = self.scores.scale
        if self.spacing == "plain" and scale == "logit":
            return np.asarray(logit_of(places))
        if self.spacing == "logit" and scale == "probability":
            return np.asarray(sigmoid(places))
        if self.spacing == "logarithmic":
            return self.direction * self.unit * np.sinh(places)
        return self.direction * places

    def bars(self, scores: LabelledScores) -> pl.DataFrame:
        """The share of each label's rows between evenly spaced places."""
        sweep = scores.swept
        count = _bar_count(scores)
        if self.spacing in ("points", "card"):
            count = round((self.high - self.low) / self.unit)
        edges = np.linspace(self.low, self.high, count + 1)
        inner = sweep.stops(self.levels(edges[1:-1]))
        stops = [sweep.last, *inner, 0] if self.direction > 0 else [0, *inner, sweep.last]
        counts = sweep.counts(np.array(stops))
        columns = {
            "start": edges[:-1],
            "end": edges[1:],
            "events": divide(abs(np.diff(counts.tp)), sweep.events or 1),
            "others": divide(abs(np.diff(counts.fp)), sweep.others or 1),
        }
        return pl.DataFrame(columns)

    @property
    def title(self) -> str:
        """What the axis of scores is called, with a word on any uneven spacing."""
        if self.card is not None:
            return "Points"
        if self.scores.scale == "score":
            name = "Rating" if self.scores.axis.ratings else "Score"
            return f"{name} (logarithmic)" if self.spacing == "logarithmic" else name
        name = f"Probability of {event_name(self.scores)}"
        if self.scores.recalibration:
            return f"{name} (recalibrated; unevenly spaced)"
        return f"{name} (ends stretched)" if self.spacing == "logit" else name

    def score_encoding(self, field: str, ticks: int) -> Spec:
        """The encoding of a score, with about so many ticks. Points are named under their bars."""
        marks = self._points() if self.spacing == "points" else self._ticks(ticks)
        return self._encoding(field, self.title, marks, ticks)

    def threshold_encoding(self, field: str, ticks: int) -> Spec:
        """The encoding of a threshold. Points are named at the cuts before their bars."""
        if self.spacing != "points":
            return self._encoding(field, "Threshold", self._ticks(ticks), ticks)
        marks = [(point - self.direction / 2, text) for point, text in self._points()]
        return self._encoding(field, "Threshold", marks, ticks)

    def _encoding(self, field: str, title: str, marks: list[Tick], ticks: int) -> Spec:
        is_even = not marks or self.spacing == "points"
        thinning = SPACED if is_even else UNEVEN
        axis = thinning | {"grid": False, "tickCount": ticks}
        if marks:
            places, labels = zip(*marks, strict=True)
            lookup = f"{as_json(labels)}[indexof({as_json(places)}, datum.value)]"
            axis |= {"values": places, "labelExpr": lookup, "ticks": True, "tickSize": 4, "tickColor": FAINT}
            axis["tickCount"] = len(marks)
        return number(field, title, axis=axis, domain=[self.low, self.high], nice=False, zero=False)

    def _points(self) -> list[Tick]:
        return [(point, f"{point:.0f}") for point in np.arange(self.low + 0.5, self.high).tolist()]

    def _ticks(self, most: int) -> list[Tick]:
        """Empty where Vega's own will do."""
        if self.spacing == "logarithmic":
            sizes = [self.unit * 10**power for power in range(40)]
            offered = [(each, f"{each:,.9g}") for each in (0, *sizes, *(-size for size in sizes))]
        elif self.spacing == "logit":
            offered = _zeros_and_nines()
        elif self.scores.recalibration and self.scores.scale != "score":
            offered = [(tenths / 10, str(tenths / 10)) for tenths in range(1, 10)] + [(0.05, "0.05")]
        else:
            return []
        cuts = np.array([self.scores.threshold(value).cut for value, _ in offered])
        places = self.places(cuts).round(6).tolist()
        ticks = sorted(
            (place, text)
            for place, (value, text) in zip(places, offered, strict=True)
            if self.low < place < self.high or value == place == 0
        )
        if len(ticks) < 2:
            ends = np.array([self.low, self.high])
            shown = self.scores.axis.shown(self.levels(ends))
            return [(end, f"{value:.6g}") for end, value in zip(ends.tolist(), shown, strict=True)]
        return ticks[:: math.ceil(len(ticks) / most)]


def _bar_count(scores: LabelledScores) -> int:
    return 50 if min(scores.swept.events, scores.swept.others) >= _PLENTY else 25


def _zeros_and_nines() -> list[Tick]:
    """0.5, then a tick for each further 0 or 9 in the probability."""
    ticks = [(0.5, "0.5")]
    for power in range(1, 11):
        small = f"0.{'0' * (power - 1)}1"
        large = f"0.{'9' * power}"
        if power > 4:
            small = f"1e-{power}"
            large = f"1 - {small}"
        ticks += [(10.0**-power, small), (1 - 10.0**-power, large)]
    return ticks


def _label_quantiles(sweep: Sweep, tail: float) -> Floats:
    """For each label that has rows, the two levels that leave `tail` of them outside."""
    shares = np.array([1 - tail, tail])
    stops = [totals.searchsorted(shares * totals[-1]) for totals in (sweep.tp, sweep.fp) if totals[-1]]
    return np.array([[sweep.level(stop) for stop in pair] for pair in stops]).reshape(-1, 2)
