"""The basis of `s(x)`: straight pieces between knots. A coefficient is the curve's height at its knot."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import FormulaError
from oddsmith.base.graph import Node, apply, interpolate
from oddsmith.base.records import replace
from oddsmith.formula.smooth.knots import MOST_USUAL_KNOTS, PIECES, place_knots
from oddsmith.formula.terms.interface import Curve, CurveRequest, Distribution

Direction = Literal["up", "down"]

MOST_KNOTS = 200
_ROUNDING = 1e-14
# The slope over a shorter piece could overflow.
_SHORTEST_PIECE = 1e-200
_FEWEST_COMPARED = 1000


class Smooth(Curve, frozen=True, tag="smooth", omit_defaults=True, forbid_unknown_fields=True):
    """Hat functions on ascending `knots`. Beyond the first and the last, the curve stays level.

    Attributes:
        monotone: The one way in which the curve may go.
        period: For a cycle, its length. The knots are then positions in the cycle.
        start: For a cycle, a value at which it begins.
        whole: Whether a cycle takes no notice of fractions, as the day of the week doesn't of the hour.
    """

    knots: tuple[float, ...]
    monotone: Direction | None = None
    period: float | None = None
    start: float = 0.0
    whole: bool = False

    @property
    def width(self) -> int:
        """One column for each knot."""
        return len(self.knots)

    @property
    def is_penalised(self) -> bool:
        """It is."""
        return True

    @property
    def is_fine(self) -> bool:
        """Whether it has more knots than a curve starts with."""
        return self.width > MOST_USUAL_KNOTS

    def refined(self, distribution: Distribution) -> "Smooth":
        """With a knot at every value, or as many as are allowed. It keeps its own, which pairs may share."""
        distribution = distribution.rounded()
        more = distribution.values
        if len(np.union1d(more, self.knots)) > MOST_KNOTS:
            more = place_knots(distribution, MOST_KNOTS - self.width - (MOST_USUAL_KNOTS - PIECES))
        more = _apart(more)
        is_known = np.isclose(more[:, None], self.knots, rtol=_ROUNDING, atol=_SHORTEST_PIECE).any(axis=1)
        return replace(self, knots=tuple(np.union1d(more[~is_known], self.knots).tolist()))

    def positions(self, values: Floats) -> Floats:
        """The values on the scale of the knots."""
        if self.period is None:
            return values
        since = (np.floor(values.real) if self.whole else values) - self.start
        return np.asarray(since - self.period * np.floor(since.real / self.period))

    def position_node(self, value: Node) -> Node:
        """The same steps as `positions`."""
        if self.period is None:
            return value
        since = (apply("floor", value) if self.whole else value) - self.start
        return since - self.period * apply("floor", since / self.period)

    def locate(self, values: Floats) -> tuple[Integers, Floats]:
        """Each value's piece, and how far along it the value lies. That is NaN for NaN."""
        positions = self.positions(values)
        knots = np.array(self.knots)
        if len(knots) == 1:
            return np.zeros(len(values), np.intp), positions * 0
        pieces = _count_reached(knots[1:-1], positions.real)
        fractions = (positions - knots.take(pieces)) / np.diff(knots).take(pieces)
        if np.iscomplexobj(fractions):
            return pieces, np.where(fractions.real < 0, 0, np.where(fractions.real > 1, 1, fractions))
        return pieces, fractions.clip(0, 1, out=fractions)

    def columns(self, values: Floats) -> list[Floats]:
        """The hat functions written out. A fit uses `locate` instead."""
        pieces, fractions = self.locate(values)
        return [
            (pieces == knot) * (1 - fractions) + (pieces == knot - 1) * fractions
            for knot in range(self.width)
        ]

    def nodes(self, name: str, value: Node) -> list[Node]:
        """The hat functions written out. An export interpolates in the coefficients instead."""
        position = self.position_node(value)
        hats = enumerate(np.eye(self.width), 1)
        return [interpolate(f"hat {number} {name}", self.knots, hat, position) for number, hat in hats]

    def is_sound(self) -> bool:
        """Whether the knots ascend, and any cycle has a length."""
        return (
            0 < self.width <= MOST_KNOTS
            and bool(np.isfinite([*self.knots, self.start]).all() and (np.diff(self.knots) > 0).all())
            and (self.period is None or (0 < self.period < np.inf and self.monotone is None))
        )


def _count_reached(knots: Floats, values: Floats) -> Integers:
    """How many knots each value is at or above. For many values, trying them all is quicker than a search."""
    if len(values) < _FEWEST_COMPARED:
        return knots.searchsorted(values, side="right")
    is_reached = np.ascontiguousarray(values) >= knots[:, None]
    return np.asarray(is_reached.view(np.uint8).sum(axis=0, dtype=np.uint8), np.intp)


class Cycle(Struct, frozen=True):
    """The fields of a cyclic `Smooth`, and the number of `pieces` in it."""

    period: float
    start: float = 0.0
    whole: bool = False
    pieces: int = PIECES

    def curve(self) -> Smooth:
        """Even knots. The last stands for the same point as the first, unless the values are whole."""
        knots = np.linspace(0, self.period, self.pieces + 1)[: self.pieces if self.whole else None]
        return Smooth(tuple(knots.tolist()), None, self.period, self.start, self.whole)


# In days since 1970, whose first Monday was 5 January.
DATE_CYCLES = {
    "year": Cycle(365.2425),
    "week": Cycle(7.0, start=4.0, whole=True, pieces=7),
    "day": Cycle(1.0),
}


@dataclass(frozen=True)
class SmoothRequest(CurveRequest):
    """`is_implied` says that the formula didn't name this curve, so it is left out if it is of no use."""

    monotone: Direction | None = None
    cycle: Cycle | None = None
    is_implied: bool = False

    @property
    def width(self) -> int:
        """Any number of distinct values gets as far as `learn`."""
        return 0

    @property
    def is_penalised(self) -> bool:
        """It is."""
        return True

    def condense(self, distribution: Distribution) -> Distribution:
        """Rounding gives the same knots however the rows are partitioned."""
        return distribution.rounded()

    def learn(self, name: str, distribution: Distribution) -> Smooth:
        """Place the knots."""
        if self.cycle is not None:
            return self.cycle.curve()
        knots = _apart(place_knots(distribution.rounded()))
        return Smooth(tuple(knots.tolist()), self.monotone)

    def is_needed(self, name: str, distribution: Distribution | None, has_missing: bool) -> bool:
        """Whether the training values vary in the way that the curve does."""
        if distribution is None:
            return not self.is_implied
        if self.cycle is not None and self.is_implied:
            return _shows_cycle(distribution.rounded().values, self.cycle)
        if len(distribution.values) > 1 or has_missing:
            return True
        if self.is_implied:
            return False
        raise FormulaError(
            f"{name} needs at least two distinct values, and every training row has the same one. "
            "Leave it out of the formula."
        )


def _apart(knots: Floats) -> Floats:
    """Without knots that differ from the one before only by rounding, as 0.1 + 0.2 does from 0.3."""
    is_apart = np.diff(knots) > _ROUNDING * np.abs(knots[1:]) + _SHORTEST_PIECE
    return knots[np.append(True, is_apart)] if is_apart.any() else np.unique(knots[[0, -1]])


def _shows_cycle(values: Floats, cycle: Cycle) -> bool:
    """Whether a cycle can be told from a trend: it repeats, and the values fall in different parts of it."""
    if values[-1] - values[0] < 1.5 * cycle.period:
        return False
    if np.diff(values).min() >= cycle.period:  # The first of each month is on some weekday only by chance.
        return False
    positions = np.sort(cycle.curve().positions(values))
    gaps = np.diff(positions, append=positions[0] + cycle.period)
    # Clocks that go forward move midnight by one piece of a day.
    return bool(cycle.period - gaps.max() > (0 if cycle.whole else 1.01 * cycle.period / cycle.pieces))
