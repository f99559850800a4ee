"""A threshold as people type and read it, and the cut that scores are compared with."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cache
from typing import Any, Literal

import numpy as np

from oddsmith.base.arguments import finite_number
from oddsmith.base.arrays import Floats
from oddsmith.base.errors import RuleError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.columns.levels import match_names
from oddsmith.decision.recalibration import Recalibration, finite_logits
from oddsmith.decision.sweep import Sweep

Scale = Literal["logit", "probability", "score"]
# Each rating's number and name, lowest first.
Ratings = tuple[tuple[float, str], ...]

SLACK = 1e-9  # Well above the rounding in a logit, which differs from one way of summing to another.
LARGEST = 1e300  # Scores stay inside this, so that there is a finite cut on either side.
_CERTAIN = 37.0  # The first whole logit whose probability rounds to 1.
_DIGITS = range(4, 17)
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


@dataclass(frozen=True)
class Threshold:
    shown: float  # What its user sees: see `Axis.shown`.
    logit: float | None  # Before any recalibration.
    cut: float  # Among the sweep's levels: an alarm is `level >= cut`.
    typed: str | None = None  # How its user gave it.


def cuts_of(thresholds: Sequence[Threshold]) -> Floats:
    """The thresholds' cuts, as an array."""
    return np.array([each.cut for each in thresholds], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Axis:
    """Places thresholds among one set of scores. A higher level is always the more alarming."""

    scale: Scale
    sweep: Sweep
    slack: float = SLACK  # How far below a typed threshold a logit still counts as tied with it.
    single_precision: bool = False
    binned_up_to: float | None = None
    has_round_edges: bool = False
    recalibration: Recalibration | None = None  # Only for logits and probabilities.
    lower: bool = False  # The scores are lower in events, and the levels are their negatives.
    ratings: Ratings = ()

    def shown(self, levels: Any) -> Any:
        """Levels as users see them: the probabilities that are reported, or a score in its own units."""
        if self.recalibration is not None:
            logits = levels if self.scale == "logit" else finite_logits(levels)
            return sigmoid(self.recalibration.logits(logits))
        if self.lower:
            return 0.0 - levels
        return sigmoid(levels) if self.scale == "logit" else levels

    def rating(self, number: float) -> str | None:
        return dict(self.ratings).get(number)

    def number_of(self, text: str) -> float | None:
        """The number of the rating with this name."""
        (place,) = match_names([text], [name for _, name in self.ratings]) if self.ratings else (-1,)
        return None if place < 0 else self.ratings[place][0]

    def _text(self, number: float) -> str:
        name = self.rating(number)
        return number_text(number) if name is None else f"{number_text(number)} ({name})"

    def at_level(self, level: float) -> Threshold:
        """The threshold at a value on the scores' own scale."""
        if self.scale != "logit":
            return Threshold(float(self.shown(level)), None, level)
        cut = level - SLACK
        if (stop := self.sweep.stop(level)) < self.sweep.last:
            lower = self.sweep.level(stop + 1)
            cut = max(cut, level / 2 + lower / 2, math.nextafter(lower, math.inf))
        return Threshold(float(self.shown(level)), level, cut)

    def at_stop(self, stop: int) -> Threshold:
        """The candidate for a stop: its lowest alarm's score, or a finite cut above them all."""
        return self.at_level(self.sweep.level(stop)) if stop else self.just_above(1)

    def just_above(self, stop: int) -> Threshold:
        """The lowest threshold that is safely above the score of `stop`."""
        level = self.sweep.level(stop) if self.sweep.last else 0.0
        higher = self.sweep.level(stop - 1) if stop > 1 else math.inf
        if self.ratings:  # Nothing lies between two ratings, so the next one up is safe.
            levels = [-number if self.lower else number for number, _ in self.ratings]
            return self.at_level(min((each for each in levels if each > level), default=level + 1))
        if self.binned_up_to is not None:
            if stop > 1:
                return self.at_level(higher)
            level = self.binned_up_to
        step = _STEP * max(abs(level), 1 if self.scale == "logit" else min(higher - level, 1))
        if self.scale == "logit":  # Far enough to have another probability, where there is one.
            step = max(step, min(1e-15 * math.exp(min(level, _CERTAIN)), 1))
        return self.at_level(level + step if level < level + 2 * step < higher else higher)

    def typed(self, value: object) -> Threshold:
        """A threshold given as a number: a probability, unless the scores are on a scale of their own."""
        number = finite_number(value, "The threshold")
        # The cut above a probability of 1 has to be a little more than 1.
        if self.scale != "score" and not 0 <= number <= (1 if self.scale == "logit" else 1.001):
            hint = f', or a logit as "logit {number:g}"' if self.scale == "logit" else ""
            raise RuleError(f"The threshold is {number:g}. Give a probability from 0 to 1{hint}.")
        text = self._text(number)
        if self.recalibration is not None:
            return self._on_an_edge(self._before_recalibration(self.recalibration, number, text))
        if self.scale == "logit":
            logit, cut = self._logit_and_cut(number)
            return self._on_an_edge(Threshold(number, logit, cut, text))
        single = self.single_precision and abs(number) < float(np.finfo(np.float32).max)
        level = 0.0 - number if self.lower else number
        cut = min(level, float(np.float32(level))) if single else level
        return self._on_an_edge(Threshold(number, None, cut, text))

    def _before_recalibration(self, recalibration: Recalibration, probability: float, text: str) -> Threshold:
        """The threshold from which the mended probabilities are at least this one."""
        stop = self._last_stop_with(probability)
        if stop and self.shown(self.sweep.level(stop)) == probability:
            return replace(self.at_stop(stop), typed=text)
        mended = math.inf if probability > 1 else min(float(logit_of(probability)), _CERTAIN)
        logit = min(max(recalibration.lowest_logit(mended), -LARGEST), LARGEST)
        if self.scale == "logit":
            return Threshold(probability, logit, logit - self.slack, text)
        return Threshold(probability, None, 1 + _STEP if logit == LARGEST else float(sigmoid(logit)), text)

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

    def _logit_and_cut(self, probability: float) -> tuple[float, float]:
        """A score's own probability stands for that score, although the two don't round-trip."""
        logit = min(max(float(logit_of(probability)), -LARGEST), _CERTAIN)
        stop = self.sweep.stop(logit)
        if not stop or self.sweep.level(stop) != logit:
            stop = self._last_stop_with(probability)
        if probability > 0 and stop and sigmoid(self.sweep.level(stop)) == probability:
            own = self.at_stop(stop)
            # At one half the logit is exact, and the rounding in a model's zero may fall on either side.
            return self.sweep.level(stop), min(own.cut, -self.slack) if logit == 0 else own.cut
        # Another library's sigmoid or logit of a score differs from ours in the last bit or two.
        rounding = min(1e-15 * max(abs(logit), 1 / max(1 - probability, 0.001)), abs(logit) / 2)
        return logit, logit - self.slack if self.slack else self.at_level(logit - rounding).cut

    def _last_stop_with(self, probability: float) -> int:
        return bisect_right(self.sweep.keys, -probability, key=lambda key: -self.shown(-key))

    def _on_an_edge(self, threshold: Threshold) -> Threshold:
        """Binned scores have exact counts only at the edges, so a threshold inside a bin moves down."""
        if self.binned_up_to is None or threshold.cut > self.binned_up_to:
            return threshold
        gaps = round_edges(self.scale) - threshold.cut
        if self.has_round_edges and ((gaps >= 0) & (gaps <= 2 * SLACK * (self.scale == "logit"))).any():
            return threshold
        stop = self.sweep.stop(threshold.cut)
        on_edge = stop and self.sweep.level(stop) - threshold.cut <= 2 * SLACK
        return threshold if on_edge or stop == self.sweep.last else self.at_stop(stop + 1)

    def same_range(self, stop: int) -> tuple[float | None, float | None]:
        """Levels above the first and up to the second decide alike; None is no bound."""
        return (
            self.sweep.level(stop + 1) if stop < self.sweep.last else None,
            self.sweep.level(stop) if stop else None,
        )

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
    return repr(number).removesuffix(".0")


def range_text(above: float | None, up_to: float | None, lower: bool = False) -> str | None:
    """A range of thresholds with its ends rounded inwards; None if no short numbers fit inside it.

    It holds its upper end and not its lower one, or the reverse for scores that are `lower` in events.
    """
    for digits in _DIGITS[:6]:
        low = -math.inf if above is None else _rounded(above, digits, ROUND_CEILING)
        high = math.inf if up_to is None else _rounded(up_to, digits, ROUND_FLOOR)
        if low < high:
            words = []
            if above is not None:
                words += ["above" if low == above and not lower else "from", number_text(low)]
            if up_to is not None:
                open_end = "below" if above is None else "to just below"
                words += [open_end if high == up_to and lower else "up to", number_text(high)]
            return " ".join(words)
    return None
