"""A threshold as people type and read it, and the cut that scores are compared with.

Logits are compared as logits, since far out their probabilities round to the same number. But their
thresholds are typed and shown as probabilities, and the two scales don't round-trip to the last bit. This
module makes sure that a row which is tied with a threshold is an alarm by every route.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cache
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arguments import finite_number
from oddsmith.base.arrays import Floats
from oddsmith.base.errors import RuleError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.records import replace
from oddsmith.columns.levels import match_names
from oddsmith.decision.recalibration import Recalibration, finite_logits
from oddsmith.decision.sweep import Sweep

Scale = Literal["logit", "probability", "score"]
# Each rating's number and name, lowest first.
Ratings = tuple[tuple[float, str], ...]

SLACK = 1e-9  # Well above the rounding in a logit, which differs from one way of summing to another.
LARGEST = 1e300  # Scores stay inside this, so that there is a finite cut on either side.
_CERTAIN = 37.0  # The first whole logit whose probability rounds to 1.
_DIGITS = range(4, 17)  # The significant digits of a printed threshold.
_STEP = 1e-6  # Clear of a score even in single precision.


@cache
def round_shares() -> Any:
    """Probabilities of three decimals, and those of two digits further out."""
    small = [float(f"{digits}e-{power}") for power in range(4, 9) for digits in range(10, 100)]
    return np.unique([*small, *(np.arange(1, 1000) / 1000), *(round(1 - each, 8) for each in small)])


@cache
def round_edges(scale: Scale) -> Any:
    """Where pooled scores always have the edge of a bin."""
    edges = logit_of(round_shares()) if scale == "logit" else round_shares()
    return np.concatenate([[-np.inf], edges])


class Threshold(Struct, frozen=True):
    """One threshold among a set of scores."""

    shown: float  # What its user sees: see `Axis.shown`.
    logit: float | None  # Before any recalibration. None unless the scores are logits.
    cut: float  # Among the sweep's levels: an alarm is `level >= cut`.
    typed: str | None = None  # How its user gave it.


def cuts_of(thresholds: Sequence[Threshold]) -> Floats:
    """The thresholds' cuts, as an array."""
    return np.array([each.cut for each in thresholds], dtype=np.float64)


class Axis(Struct, frozen=True, eq=False):
    """Places thresholds among one set of scores. A higher level is always the more alarming."""

    scale: Scale
    sweep: Sweep
    slack: float = SLACK  # How far below a typed threshold a logit still counts as tied with it.
    single_precision: bool = False
    binned_up_to: float | None = None  # The highest true score, when the levels are the lower edges of bins.
    has_round_edges: bool = False  # Whether each of `round_edges` is the edge of a bin, even of an empty one.
    recalibration: Recalibration | None = None  # Only for logits and probabilities.
    lower: bool = False  # The scores are lower in events, and the levels are their negatives.
    ratings: Ratings = ()

    # Thresholds that the scores give.

    def at_level(self, level: float) -> Threshold:
        """The threshold at a value on the scores' own scale.

        The cut for a logit lies a little below it, but at most halfway to the next lower score.
        """
        shown = float(self.shown(level))
        if self.scale != "logit":
            return Threshold(shown, None, level)
        cut = level - SLACK
        stop = self.sweep.stop(level)
        if stop < self.sweep.last:
            next_lower = self.sweep.level(stop + 1)
            cut = max(cut, level / 2 + next_lower / 2, math.nextafter(next_lower, math.inf))
        return Threshold(shown, level, cut)

    def at_stop(self, stop: int) -> Threshold:
        """The candidate for a stop: its lowest alarm's score, or a finite cut above them all."""
        if stop:
            return self.at_level(self.sweep.level(stop))
        return self.just_above(1)

    def just_above(self, stop: int) -> Threshold:
        """The lowest threshold that is safely above the score of `stop`."""
        level = self.sweep.level(stop) if self.sweep.last else 0.0
        next_higher = self.sweep.level(stop - 1) if stop > 1 else math.inf
        if self.ratings:  # Nothing lies between two ratings, so the next one up is safe.
            levels = [-number if self.lower else number for number, _ in self.ratings]
            return self.at_level(min((each for each in levels if each > level), default=level + 1))
        if self.binned_up_to is not None:
            if stop > 1:
                return self.at_level(next_higher)
            level = self.binned_up_to
        if self.scale == "logit":
            # Far enough to have another probability, where there is one.
            to_next_probability = min(1e-15 * math.exp(min(level, _CERTAIN)), 1)
            step = max(_STEP * max(abs(level), 1), to_next_probability)
        else:
            step = _STEP * max(abs(level), min(next_higher - level, 1))
        has_room = level < level + 2 * step < next_higher
        return self.at_level(level + step if has_room else next_higher)

    def same_range(self, stop: int) -> tuple[float | None, float | None]:
        """Levels above the first and up to the second decide as this stop does. None is no bound."""
        above = None
        if stop < self.sweep.last:
            above = self.sweep.level(stop + 1)
        up_to = self.sweep.level(stop) if stop else None
        return above, up_to

    # Thresholds that a user types.

    def typed(self, value: object) -> Threshold:
        """A threshold given as a number: a probability, unless the scores are on a scale of their own."""
        number = finite_number(value, "The threshold")
        # The cut above a probability of 1 has to be a little more than 1.
        most = 1 if self.scale == "logit" else 1.001
        if self.scale != "score" and not 0 <= number <= most:
            hint = f', or a logit as "logit {number:g}"' if self.scale == "logit" else ""
            raise RuleError(f"The threshold is {number:g}. Give a probability from 0 to 1{hint}.")
        if self.recalibration is not None:
            threshold = self._at_recalibrated(self.recalibration, number)
        elif self.scale == "logit":
            threshold = self._at_probability(number)
        else:
            threshold = self._at_number(number)
        return self._on_an_edge(replace(threshold, typed=self._text(number)))

    def typed_logit(self, value: object, *, exact: bool = False) -> Threshold:
        """A threshold given as a logit, before any recalibration. An `exact` one is itself the cut."""
        logit = finite_number(value, "The threshold's logit")
        if self.scale == "score":
            raise RuleError(
                "These scores are on a scale of their own, so give the threshold as a plain number."
            )
        if self.scale == "probability":
            return self.typed(float(self.shown(sigmoid(logit))))
        cut = logit if exact else self.at_level(logit).cut
        return self._on_an_edge(Threshold(float(self.shown(logit)), logit, cut, f"logit {logit!r}"))

    def number_of(self, name: str) -> float | None:
        """The number of the rating with this name, if there is one."""
        if not self.ratings:
            return None
        (place,) = match_names([name], [each for _, each in self.ratings])
        return None if place < 0 else self.ratings[place][0]

    def _at_number(self, number: float) -> Threshold:
        """A score in single precision is tied with the number that rounds to it."""
        cut = 0.0 - number if self.lower else number
        if self.single_precision and abs(number) < float(np.finfo(np.float32).max):
            cut = min(cut, float(np.float32(cut)))
        return Threshold(number, None, cut)

    def _at_probability(self, probability: float) -> Threshold:
        """A logit's own probability stands for that logit, although the two don't round-trip."""
        logit = min(max(float(logit_of(probability)), -LARGEST), _CERTAIN)
        stop = self.sweep.stop(logit)
        if not stop or self.sweep.level(stop) != logit:
            stop = self._last_stop_with(probability)
        if probability > 0 and stop and sigmoid(self.sweep.level(stop)) == probability:
            cut = self.at_stop(stop).cut
            if logit == 0:  # This logit is exact, and the rounding in a model's zero may fall on either side.
                cut = min(cut, -self.slack)
            return Threshold(probability, self.sweep.level(stop), cut)
        if self.slack:
            return Threshold(probability, logit, logit - self.slack)
        # Another library's sigmoid or logit of a score differs from ours in the last bit or two.
        rounding = min(1e-15 * max(abs(logit), 1 / max(1 - probability, 0.001)), abs(logit) / 2)
        return Threshold(probability, logit, self.at_level(logit - rounding).cut)

    def _at_recalibrated(self, recalibration: Recalibration, probability: float) -> Threshold:
        """The threshold from which the recalibrated probabilities are at least this one."""
        stop = self._last_stop_with(probability)
        if stop and self.shown(self.sweep.level(stop)) == probability:
            return self.at_stop(stop)
        target = math.inf if probability > 1 else min(float(logit_of(probability)), _CERTAIN)
        logit = min(max(recalibration.least_to_reach(target), -LARGEST), LARGEST)
        if self.scale == "logit":
            return Threshold(probability, logit, logit - self.slack)
        cut = 1 + _STEP if logit == LARGEST else float(sigmoid(logit))
        return Threshold(probability, None, cut)

    def _last_stop_with(self, probability: float) -> int:
        """The stop at which the alarms are the rows that show at least this probability."""
        return bisect_right(self.sweep.keys, -probability, key=lambda key: -self.shown(-key))

    def _on_an_edge(self, threshold: Threshold) -> Threshold:
        """Binned scores have exact counts only at the edges, so a threshold inside a bin moves down."""
        if self.binned_up_to is None or threshold.cut > self.binned_up_to:
            return threshold
        if self.has_round_edges:
            gaps = round_edges(self.scale) - threshold.cut
            tolerance = 2 * SLACK if self.scale == "logit" else 0
            if ((gaps >= 0) & (gaps <= tolerance)).any():
                return threshold
        stop = self.sweep.stop(threshold.cut)
        is_on_edge = stop > 0 and self.sweep.level(stop) - threshold.cut <= 2 * SLACK
        if is_on_edge or stop == self.sweep.last:
            return threshold
        return self.at_stop(stop + 1)

    # Thresholds as a user reads them.

    def shown(self, levels: Any) -> Any:
        """Levels as users see them: the probabilities that are reported, or a score in its own units."""
        if self.recalibration is not None:
            logits = levels if self.scale == "logit" else finite_logits(levels)
            return sigmoid(self.recalibration.log_odds(logits))
        if self.lower:
            return 0.0 - levels
        return sigmoid(levels) if self.scale == "logit" else levels

    def rating(self, number: float) -> str | None:
        """The name of the rating with this number, if there is one."""
        return dict(self.ratings).get(number)

    def _text(self, number: float) -> str:
        name = self.rating(number)
        if name is None:
            return number_text(number)
        return f"{number_text(number)} ({name})"

    def shown_range(self, above: float | None, up_to: float | None) -> tuple[float | None, float | None]:
        """A range of levels as users see it, with its smaller end first."""
        first = None if above is None else float(self.shown(above))
        second = None if up_to is None else float(self.shown(up_to))
        return (second, first) if self.lower else (first, second)

    def short_number(self, threshold: Threshold) -> float | None:
        """The shortest rounding of a threshold that gives the same decisions when typed back, if any does."""
        stop = self.sweep.stop(threshold.cut)
        for number in roundings(threshold.shown, self.lower):
            again = self.typed(number)
            is_near = abs((again.logit or 0) - (threshold.logit or 0)) < 0.01
            if is_near and self.sweep.stop(again.cut) == stop:
                return number
        return None

    def printed(self, threshold: Threshold) -> str:
        """Short text that gives the same decisions when it is typed back as a rule."""
        if threshold.typed is not None:
            return threshold.typed
        if (number := self.short_number(threshold)) is not None:
            return self._text(number)
        if threshold.logit is None:
            return self._text(threshold.shown)
        stop = self.sweep.stop(threshold.cut)
        logit = next(number for number in roundings(threshold.logit) if self.sweep.stop(number) == stop)
        return f"logit {logit!r}"


def roundings(number: float, lower: bool = False) -> Iterator[float]:
    """Ever closer roundings, then the number itself. More alarms come first, to keep a recall guarantee."""
    directions = (ROUND_CEILING, ROUND_FLOOR) if lower else (ROUND_FLOOR, ROUND_CEILING)
    for digits in _DIGITS:
        yield from (_rounded(number, digits, direction) for direction in directions)
    yield number


def _rounded(number: float, digits: int, direction: str) -> float:
    return float(Context(prec=digits, rounding=direction).create_decimal(repr(number)))


def number_text(number: float) -> str:
    """A number with all its digits, and no ".0"."""
    return repr(number).removesuffix(".0")


def range_text(above: float | None, up_to: float | None, lower: bool = False) -> str | None:
    """A range of thresholds with its ends rounded inwards; None if no short numbers fit inside it.

    It holds its upper end and not its lower one, or the reverse for scores that are `lower` in events.
    """
    for digits in _DIGITS[:6]:
        low = -math.inf if above is None else _rounded(above, digits, ROUND_CEILING)
        high = math.inf if up_to is None else _rounded(up_to, digits, ROUND_FLOOR)
        if low >= high:
            continue
        words = []
        if above is not None:
            is_excluded = low == above and not lower
            words += ["above" if is_excluded else "from", number_text(low)]
        if up_to is not None:
            is_excluded = high == up_to and lower
            below = "below" if above is None else "to just below"
            words += [below if is_excluded else "up to", number_text(high)]
        return " ".join(words)
    return None
