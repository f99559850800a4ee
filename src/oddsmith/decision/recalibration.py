"""A map from a model's log-odds to better probabilities. It rises, so it never has to change a decision."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.graph import Node, apply, pick, search
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.records import replace

# How far, as a logit, each end of an isotonic step is moved to make the step rise.
TILT = 0.001


@dataclass(frozen=True)
class Recalibration:
    """A rising map from logits to probabilities. A logit is the log-odds of the event, whatever the link.

    Logistic (Platt's scaling): `sigmoid(intercept + slope * logit)`.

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

    def probabilities(self, logits: Floats) -> Floats:
        """The recalibrated probabilities."""
        if self.method == "isotonic":
            return np.where(np.isnan(logits), np.nan, np.interp(logits, self.knots, self.heights))
        probabilities: Floats = sigmoid(self.log_odds(logits))
        return probabilities

    def log_odds(self, logits: Floats) -> Floats:
        """The log-odds of the recalibrated probabilities."""
        if self.method == "logistic":
            return self.intercept + self.slope * logits
        log_odds: Floats = logit_of(self.probabilities(logits))
        return log_odds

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

    def least_to_reach(self, log_odds: float) -> float:
        """The least logit that is mapped to at least these log-odds; infinite if none is, or all are."""
        if self.method == "logistic":
            return (log_odds - self.intercept) / self.slope
        probability = float(sigmoid(log_odds))
        right = int(np.searchsorted(self.heights, probability))
        if right == 0:
            return -np.inf
        if right == len(self.knots):
            return np.inf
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
    logits: Floats = logit_of(np.clip(probabilities, 1e-300, 1 - 2**-53))
    return logits
