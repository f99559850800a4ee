"""`PointScale`: the straight line between a card's points and the log-odds of the event."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, as_node

_FARTHEST_CUT = 1e9


class PointScale(Struct, frozen=True, forbid_unknown_fields=True):
    """`base` points mean `odds` non-events to one event, and each `double` more points double those odds."""

    base: float
    odds: float
    double: float

    @property
    def step(self) -> float:
        """What one point takes from the log-odds."""
        return math.log(2) / self.double

    @property
    def even(self) -> float:
        """The points that mean even odds."""
        return self.base - self.double * math.log2(self.odds)

    def coefficients(self, terms: int) -> Floats:
        """The intercept and the slopes of a model whose columns hold points."""
        return np.array([self.even * self.step] + [-self.step] * terms)

    def log_odds(self, points: Floats) -> Floats:
        """Of the event."""
        return (self.even - points) * self.step

    def log_odds_node(self, points: Node) -> Node:
        """The same arithmetic for an export."""
        return (as_node(self.even) - points) * self.step

    def points(self, log_odds: Floats) -> Floats:
        """The nearest whole points."""
        return np.rint(self.even - log_odds / self.step)

    def most_points(self, cuts: Floats) -> Floats:
        """The highest whole points whose log-odds reach each cut."""
        nearest = self.points(cuts)
        return np.where(self.log_odds(nearest) >= cuts, nearest, nearest - 1)

    def most_points_at(self, cut: float) -> int | None:
        """The same for one cut. None at a threshold of 0, or above 1."""
        return int(self.most_points(np.array(cut))) if abs(cut) < _FARTHEST_CUT else None
