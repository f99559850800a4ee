"""Maps logits to better probabilities. The map rises, so it never has to change a decision."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.graph import Node, apply, pick, search
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.decision.lines import certain_where_right, logistic_line

if TYPE_CHECKING:
    from oddsmith.decision.sample import Sample

# How far, as a logit, each end of an isotonic step is moved to make the step rise.
TILT = 0.001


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

    def probability_node(self, logit: Node) -> Node:
        """`probabilities` in the language of the exports."""
        if self.method == "logistic":
            return apply("sigmoid", (self.slope * logit + self.intercept).named("recalibrated"))
        # Piece 0 lies below the first knot and the last piece above the last knot. Both are level.
        piece = search("calibration knots", self.knots, logit).named("calibration piece")
        slopes = np.diff(self.heights) / np.diff(self.knots)
        slope = pick("calibration slopes", (0, *slopes, 0), piece)
        distance = logit - pick("calibration starts", (self.knots[0], *self.knots), piece)
        return slope * distance + pick("calibration heights", (self.heights[0], *self.heights), piece)

    def lowest_logit(self, mended: float) -> float:
        """The lowest logit that is mapped to at least this one. It is infinite if none is, or all are."""
        if self.method == "logistic":
            return (mended - self.intercept) / self.slope
        probability = float(sigmoid(mended))
        right = int(np.searchsorted(self.heights, probability))
        if right in (0, len(self.knots)):
            return np.inf if right else -np.inf
        ends = slice(right - 1, right + 1)
        return float(np.interp(probability, self.heights[ends], self.knots[ends]))

    def rising(self) -> "Recalibration":
        """With each level stretch of an isotonic map tilted a little, the two beyond its ends too.

        A threshold inside a level stretch would divide rows that show the same probability. Tilted, the map
        keeps the scores' order, so `probability >= threshold` is the decision wherever the threshold lies.
        """
        if self.method == "logistic":
            return self
        reach = max(10 * (self.knots[-1] - self.knots[0]), 40, 1e-6 * max(map(abs, self.knots)))
        knots = np.array([self.knots[0] - reach, *self.knots, self.knots[-1] + reach])
        logits = logit_of(np.pad(self.heights, 1, mode="edge"))
        levels, firsts, sizes = np.unique(logits, return_index=True, return_counts=True)
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        tilts = np.minimum(TILT, np.minimum(gaps[:-1], gaps[1:]) / 4)
        for first, size, tilt in zip(firsts, sizes, tilts, strict=True):
            if size > 1:
                logits[first : first + size] += np.linspace(-tilt, tilt, size)
        return replace(self, knots=tuple(knots.tolist()), heights=tuple(sigmoid(logits).tolist()))

    def mirrored(self) -> "Recalibration":
        """The same map for the other label's logit and probability."""
        knots = tuple(-knot for knot in reversed(self.knots))
        heights = tuple(1 - height for height in reversed(self.heights))
        return Recalibration(self.method, 0.0 - self.intercept, self.slope, knots, heights)


def finite_logits(probabilities: Floats) -> Floats:
    """What a recalibration is given for probabilities, which may be 0 or 1."""
    return logit_of(np.clip(probabilities, 1e-300, 1 - 2**-53))  # type: ignore[no-any-return]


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
