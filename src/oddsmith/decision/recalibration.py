"""Maps logits to better probabilities. Decisions are taken before it, so it never changes one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.decision.lines import certain_where_right, logistic_line

if TYPE_CHECKING:
    from oddsmith.decision.sample import Sample


@dataclass(frozen=True)
class Recalibration:
    """Logistic: `sigmoid(intercept + slope * logit)`.

    Isotonic: straight lines through the points (`knots`, `heights`), logit against probability, and level
    beyond the ends. The knots rise strictly.
    """

    method: Literal["logistic", "isotonic"]
    intercept: float = 0.0
    slope: float = 1.0
    knots: tuple[float, ...] = ()
    heights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.method == "isotonic" and not (
            0 < len(self.knots) == len(self.heights)
            and all(np.diff(self.knots) > 0)
            and all(0 <= height <= 1 for height in self.heights)
        ):
            raise DataError("An isotonic recalibration needs rising knots, each with a height from 0 to 1.")

    @classmethod
    def fit(cls, scores: "Sample", method: str = "logistic") -> "Recalibration":
        """Learn the map from scores that the model was not fitted to, such as out-of-fold ones."""
        if method not in ("logistic", "isotonic"):
            raise DataError(f'The recalibration method is {method!r:.60}. Use "logistic" or "isotonic".')
        sweep = scores.swept
        if not (sweep.events and sweep.others):
            raise FitError("These rows have only one label, so they can't recalibrate. Use rows with both.")
        logits = scores.recalibration_input(sweep.levels)[::-1]
        events, others = np.diff(sweep.tp)[::-1], np.diff(sweep.fp)[::-1]
        if method == "isotonic":
            return _isotonic(logits, events, others)
        if scores.scale == "probability":
            logits = certain_where_right(logit_of(sweep.levels[::-1]), events, others)
        return _logistic(logits, events, others)

    def probabilities(self, logits: Floats) -> Floats:
        if self.method == "logistic":
            return sigmoid(self.logits(logits))  # type: ignore[no-any-return]
        return np.where(np.isnan(logits), np.nan, np.interp(logits, self.knots, self.heights))

    def logits(self, logits: Floats) -> Floats:
        if self.method == "logistic":
            return self.intercept + self.slope * logits
        return logit_of(self.probabilities(logits))  # type: ignore[no-any-return]


def _logistic(logits: Floats, events: Numbers, others: Numbers) -> Recalibration:
    if not np.isfinite(logits).all():
        raise FitError(
            "Some probabilities of exactly 0 or 1 turned out wrong, and no logistic curve can mend "
            "those. Use isotonic recalibration."
        )
    line = logistic_line(logits, events, others)
    if line is None:
        raise FitError(
            "The two labels' scores don't overlap, so logistic recalibration has no finite slope. "
            "Use isotonic recalibration, or more rows."
        )
    intercept, slope = line.estimates.tolist()
    if slope <= 0:
        raise FitError(
            f"The recalibration slope is {slope:.3g}: these scores rank backwards, and they are never "
            "flipped. Check which label is the event."
        )
    return Recalibration("logistic", intercept, slope)


def _isotonic(logits: Floats, events: Numbers, others: Numbers) -> Recalibration:
    from scipy.optimize import isotonic_regression

    # Probabilities that differ can share a logit.
    starts = np.flatnonzero(np.diff(logits, prepend=-np.inf) > 0)
    logits, sizes = logits[starts], np.add.reduceat(events + others, starts)
    fit = isotonic_regression(np.add.reduceat(events, starts) / sizes, weights=sizes)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    least = 0.5 / (sizes.sum() + 1)  # No sample shows that an event is impossible, or certain.
    heights = fit.x[ends].clip(least, 1 - least)
    return Recalibration("isotonic", knots=tuple(logits[ends].tolist()), heights=tuple(heights.tolist()))
