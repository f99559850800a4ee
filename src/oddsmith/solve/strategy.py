"""How a problem's Hessian is used, which follows from what it costs.

    NEWTON          A small problem gets its Hessian at every step, and is solved to the last digits.
    QUASI_NEWTON    A larger one gets a Hessian when that saves enough passes, and L-BFGS steps between.
    PRECONDITIONED  A penalised one that is too wide for a whole Hessian gets L-BFGS steps from parts of it.

`choose_strategy` works this out once for each problem. Every choice that depends on the cost is made here.
"""

import math
from enum import IntEnum

from msgspec import Struct

from oddsmith.base.arrays import Integers
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family

# Penalised fits wider than this go without a whole Hessian.
WIDEST_WHOLE_HESSIAN = 1600
_MOST_ANCHORS = 2100
_MOST_ANCHOR_CELLS = 2e7


class Detail(IntEnum):
    """What to compute at a point: only the gradient, a Hessian good enough to steer by, or the exact one."""

    GRADIENT = 0
    ROUGH = 1
    EXACT = 2


class Tolerances(Struct, frozen=True):
    """Where penalised fits stop, in the terms of `Goal`. An objective's relative error is about distance².

    Attributes:
        fit: the distance for a single fit.
        ridge_reach: the reach for a single ridge fit.
        path: the distance for the many fits of a path, which keeps each objective within 1e-8.
        drawing: the distance for a path that is only drawn.
        drawn_strengths: how many fits such a path has.
    """

    fit: float
    ridge_reach: float
    path: float
    drawing: float
    drawn_strengths: int


class Strategy(Struct, frozen=True):
    """One of the three ways above, with what is known of the problem's costs.

    Attributes:
        tolerances: looser where each digit costs more.
        cost: of a pass with a Hessian, in passes for a gradient.
        anchors: the columns whose rows of the Hessian a preconditioner keeps. None if the whole is used.
        is_slow_to_read: whether fetching the rows costs so much that a Hessian adds little to a pass.
    """

    tolerances: Tolerances
    cost: float = 1.0
    anchors: Integers | None = None
    is_slow_to_read: bool = False

    @property
    def hessians_are_cheap(self) -> bool:
        """Whether every step gets one."""
        return self.cost <= 1

    @property
    def is_preconditioned(self) -> bool:
        """Whether the problem is too wide for a whole Hessian."""
        return self.anchors is not None

    @property
    def preconditioner_lifetime(self) -> int:
        """The steps that the first preconditioner serves for."""
        return 2 + round(self.cost / 8)

    def working_set_lifetime(self, share: float, fits: int) -> float:
        """The steps after which the Hessian of this `share` of the parameters has repaid so many fits."""
        return 2 + min(self.cost * share**2 / fits, 10)

    def steering_rows(self, engine: Engine, parameters: int) -> int:
        """The size of the sample whose Hessian steers a tall problem.

        Each full pass shrinks the error by the sample's noise, which is about the root of 2.5 times
        parameters over rows. So more rows are weighed against more passes.
        """
        # A sampled row costs a gradient and a Hessian, and unless it is borrowed it must be encoded first.
        row_cost = self.cost + (1 if engine.design.borrows else 7)
        rows_for = {passes: 2.5 * parameters * 1e-7 ** (-2 / (passes + 1)) for passes in range(2, 10)}
        best = min(rows_for, key=lambda passes: passes + row_cost * rows_for[passes] / engine.rows)
        return int(min(rows_for[best], engine.rows / 3))


NEWTON = Strategy(Tolerances(fit=1e-9, ridge_reach=1e-6, path=1e-9, drawing=1e-9, drawn_strengths=20))
QUASI_NEWTON = Strategy(
    Tolerances(fit=1e-6, ridge_reach=1e-2, path=3e-5, drawing=1e-3, drawn_strengths=20), cost=8.0
)
PRECONDITIONED = Strategy(
    Tolerances(fit=4e-6, ridge_reach=1e-2, path=4e-6, drawing=1e-3, drawn_strengths=10), cost=8.0
)


def choose_strategy(engine: Engine, family: Family, needs_whole_hessian: bool) -> Strategy:
    """The strategy for these rows, from a rough count of the nanoseconds that each kind of pass takes."""
    is_read = engine.reading_cost > 0
    if engine.rows * family.size**2 <= 4e6 and family.size <= 100:
        return replace(NEWTON, is_slow_to_read=is_read)

    gradient = _gradient_time(engine, family)
    if needs_whole_hessian or family.size <= WIDEST_WHOLE_HESSIAN:
        cost = 1.1 + _hessian_time(engine, family) / gradient
        return replace(QUASI_NEWTON, cost=cost, is_slow_to_read=is_read and cost < 1.6)

    anchors = engine.design.dense_columns
    if len(anchors) > _MOST_ANCHORS or family.layout.size * len(anchors) > _MOST_ANCHOR_CELLS:
        anchors = anchors[:1]
    cost = 3 + _preconditioner_time(engine, family, len(anchors)) / gradient
    return replace(PRECONDITIONED, cost=cost, anchors=anchors)


def _gradient_time(engine: Engine, family: Family) -> float:
    dense = len(engine.design.dense_columns)
    equations = len(family.slope_layout)
    each_row = equations * 0.1 * dense + 0.3 * dense + equations * (6 + 1.5 * engine.design.sparse_entries)
    return engine.rows * each_row + 50 * family.size + 4e4 + engine.rows * engine.reading_cost


def _hessian_time(engine: Engine, family: Family) -> float:
    """X'WX for each pair of equations, and one factorisation."""
    dense = len(engine.design.dense_columns)
    sparse = engine.design.sparse_entries
    equations = len(family.slope_layout)
    gram = engine.rows * (0.8 * dense + dense**2 / 250 + sparse * (sparse + dense) / 2)
    return gram * equations * (equations + 1) / 2 + family.size**3 / 25


def _preconditioner_time(engine: Engine, family: Family, anchors: int) -> float:
    """For each equation, the anchors' rows of X'WX and a factorisation among them."""
    each_row = len(engine.design.dense_columns) / 30 + engine.design.sparse_entries
    return len(family.slope_layout) * (engine.rows * anchors * each_row + anchors**3 / 25)


class HessianSchedule:
    """Follows one search, and gives a point a Hessian when that is cheaper than the passes that it saves.

    So a tall problem starts from a sample's Hessian, takes a few passes for gradients, and ends with the one
    exact Hessian that the standard errors need.
    """

    def __init__(self, strategy: Strategy, ends_exact: bool) -> None:
        self.steps = 0
        self.hessians = 0
        self._ends_exact = ends_exact
        # Where reading dominates, a Hessian in every pass takes the fewest.
        self._saves_passes = ends_exact and strategy.is_slow_to_read
        self._is_every_step = self._saves_passes or strategy.hessians_are_cheap
        self._cost = strategy.cost
        self._distances: list[float] = []  # Of the steps since the last Hessian.
        self._excess = math.inf

    def record_step(self, distance: float, excess: float) -> None:
        """Note a step's distance, and how many times longer it is than the goal allows."""
        self.steps += 1
        self._distances.append(distance)
        self._excess = excess

    def record_hessian(self) -> None:
        """Note that a point had a new Hessian."""
        self.hessians += 1
        self._distances = []

    def first_detail(self, has_guide: bool) -> Detail:
        """What to compute at the start."""
        if has_guide and not self._saves_passes:
            return Detail.GRADIENT
        return Detail.EXACT if self._is_every_step else Detail.ROUGH

    def next_detail(self) -> Detail:
        """What to compute after the step that was last recorded."""
        if self._is_every_step or self._excess <= 1:
            return Detail.EXACT
        # Each step shrinks the distance by a steady rate, about the Hessian's relative error. Until that has
        # been seen, take it to be the distance: both a sample's Hessian and a stale one are that far out.
        *earlier, distance = self._distances[-4:]
        rate = distance
        if earlier:
            rate = (distance / max(earlier[0], 1e-300)) ** (1 / len(earlier))
        next_excess = self._excess * rate
        if self._ends_exact and next_excess <= 0.7:
            return Detail.EXACT
        # A new Hessian would be out by as much as the step after it, or by float32's error.
        fresh_rate = min(max(distance * rate, 1e-4), 0.3)
        saved = _passes_left(next_excess, rate) - _passes_left(next_excess, fresh_rate)
        if saved > self._cost - 1 and len(self._distances) > self._cost / 4:
            return Detail.ROUGH
        return Detail.GRADIENT


def _passes_left(excess: float, rate: float) -> float:
    if excess <= 1 or rate <= 0:
        return 0
    if not rate < 1:
        return math.inf
    return math.log(excess) / -math.log(rate)
