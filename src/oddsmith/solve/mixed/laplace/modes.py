"""The likeliest standardised effects u of a batch, by Newton's method with step halving.

With A = ZL, they minimise the rows' loss at Xb + Au, plus u'u / 2. That is strictly convex: its gradient is
A'r + u and its Hessian is H = I + A'WA, where r and W hold the losses' first and second derivatives.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import cached_property
from oddsmith.family.family import Family
from oddsmith.solve.mixed.laplace import row_loops
from oddsmith.solve.mixed.laplace.factor import EffectsFactor
from oddsmith.solve.mixed.laplace.row_losses import WeightedLosses
from oddsmith.solve.mixed.laplace.rows import LaplaceRows

_MOST_STEPS = 200
_MOST_HALVINGS = 40
# A step that moves no linear predictor further than this hardly changes W, so it needs no checking.
_SAFE_MOVE = 0.1
# The loss is corrected for the step that is left, so its error is about the square of this.
_LAST_MOVE = 1e-7
# Crossed effects can trade a constant, which moves no row. Under heavy weights, that is all rounding.
_LAST_STEP = 1e-3


class EffectsProblem:
    """That minimisation, for given fixed effects and factors L.

    Attributes:
        factor: (a row's effects, a row's effects): the groupings' factors along the diagonal.
        loadings: (rows, a row's effects): the entries of A.
        intercepts, shared: each equation's own part of Xb, and the part that they share, with any offset.
    """

    def __init__(self, family: Family, rows: LaplaceRows, fixed: Floats, factors: list[Floats]) -> None:
        self.rows = rows
        self.fixed = fixed
        self.factor = np.zeros((rows.values.shape[1],) * 2)
        for span, factor in zip(rows.spans, factors, strict=True):
            self.factor[span, span] = factor
        self.loadings = rows.values @ self.factor
        self.labelled = rows.labelled(family)
        self.intercepts = fixed[family.layout[:, 0]]
        slopes = fixed[family.layout[:1]]
        slopes[0, 0] = 0.0
        self.shared = rows.block.matrix.times(slopes)[0]
        if rows.block.offset is not None:
            self.shared += rows.block.offset

    def times(self, effects: Floats) -> Floats:
        """A u."""
        result = np.zeros(len(self.loadings))
        row_loops.add_times(self.rows.pattern.places, self.loadings, effects, result)
        return result

    def transposed_times(self, vector: Floats) -> Floats:
        """A'v."""
        result = np.zeros(self.rows.pattern.size)
        row_loops.add_transposed_times(self.rows.pattern.places, self.loadings, vector, result)
        return result

    def at(self, effects: Floats) -> "EffectsPoint":
        """The problem's state at these effects."""
        return EffectsPoint(self, effects, self.times(effects))

    def minimise(self, start: Floats | None) -> "EffectsPoint | None":
        """The modes. None if the parameters are so far out that arithmetic fails."""
        here = self.at(np.zeros(self.rows.pattern.size) if start is None else start)
        for _ in range(_MOST_STEPS):
            moves = self.times(here.step)
            largest = float(np.abs(moves).max())
            if largest < _LAST_MOVE and np.abs(here.step).max() < _LAST_STEP:
                return here
            there = self._line_search(here, moves, largest)
            if there is None:
                break
            here = there
        return None if start is None else self.minimise(None)

    def _line_search(self, here: "EffectsPoint", moves: Floats, largest: float) -> "EffectsPoint | None":
        if not math.isfinite(largest):
            return None
        length = 1.0
        for _ in range(_MOST_HALVINGS):
            there = EffectsPoint(self, here.effects + length * here.step, here.shifts + length * moves)
            if length * largest < _SAFE_MOVE or there.value < here.value:
                return there
            length /= 2
        return None


class EffectsPoint(Struct, frozen=True, dict=True):
    """Some effects u with their `shifts` Au. The rest is worked out when it is first needed."""

    problem: EffectsProblem
    effects: Floats
    shifts: Floats

    @cached_property
    def losses(self) -> WeightedLosses:
        """The rows' losses and their derivatives."""
        problem = self.problem
        return problem.labelled.at(problem.intercepts, problem.shared + self.shifts)

    @cached_property
    def value(self) -> float:
        """The rows' loss, plus u'u / 2."""
        return self.losses.total() + float(self.effects @ self.effects) / 2

    @cached_property
    def gradient(self) -> Floats:
        """A'r + u."""
        return self.problem.transposed_times(self.losses.first) + self.effects

    @cached_property
    def hessian(self) -> EffectsFactor:
        """I + A'WA."""
        pattern = self.problem.rows.pattern
        entries = pattern.identity()
        row_loops.add_gram(pattern.slots, self.problem.loadings, self.losses.second, entries)
        return EffectsFactor(pattern, entries)

    @cached_property
    def step(self) -> Floats:
        """Newton's."""
        return -self.hessian.solve(self.gradient)
