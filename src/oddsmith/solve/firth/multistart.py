"""Looks for the peaks of Firth's likelihood in a small table, from many starts at once.

The determinant of the information is a sum over the sets of rows that could fix all the parameters, and any
such set can make a peak of its own. With the leverages held still, though, the problem is convex. So each
start is a guess at the leverages, which are then worked out afresh after every step.

Arrays of log-odds and of leverages are shaped (starts, rows).
"""

from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.base.records import cached_property
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem

_MOST_CELLS = 2**17
_MOST_DISTINCT_CELLS = 4000
# The fewer the rows, the more peaks they make, and the cheaper a start is.
_CELLS_OF_STARTS = 12_000
_FIRST_STEPS = 30
_MOST_STEPS = 40
_MOST_BACKTRACKS = 25


class RoughPeak(Struct, frozen=True):
    """Where a start ended, and the objective there."""

    value: float
    parameters: Floats


class Multistart(Struct, frozen=True, dict=True):
    """A table's distinct rows, each with its counts of `events` and `others`.

    `basis` is an orthonormal basis of their free columns. Parameters are `axes` times coordinates in that
    basis, which shrinks volumes by exp(`log_volume`).
    """

    rows: Floats
    offset: Floats
    events: Floats
    others: Floats
    basis: Floats
    axes: Floats
    log_volume: float

    @classmethod
    def of(cls, problem: Problem) -> "Multistart | None":
        """None if the table is too large to search."""
        free = np.flatnonzero(problem.free)
        size = problem.family.size
        if problem.engine.rows * size > _MOST_CELLS:
            return None
        blocks = problem.engine.map(partial(_rows_and_offset, problem))
        rows, labels, counts = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        rows, places = np.unique(rows, axis=0, return_inverse=True)
        if len(rows) * len(free) > _MOST_DISTINCT_CELLS:
            return None
        events = np.bincount(places.ravel(), counts * (labels == 1)).astype(float)
        others = np.bincount(places.ravel(), counts * (labels == 0)).astype(float)
        basis, triangle = np.linalg.qr(rows[:, free])
        axes = np.zeros((size, len(free)))
        axes[free] = np.linalg.inv(triangle)
        log_volume = float(np.log(np.abs(triangle.diagonal())).sum())
        return cls(rows[:, :-1], rows[:, -1], events, others, basis, axes, log_volume)

    @np.errstate(all="ignore")
    def search(self, point: Floats, contrasts: Floats) -> list[RoughPeak]:
        """The peaks, highest first, among the parameters whose contrasts are as they are at `point`."""
        complete, _ = np.linalg.qr((contrasts @ self.axes).T, "complete")
        free_axes = complete[:, len(contrasts) :]
        directions = self.basis @ free_axes
        at_point = self.rows @ point + self.offset

        # Every test and limit rests on the one search without contrasts, so that gets the most starts.
        leverages = self._guesses[::4] if len(contrasts) else self._guesses
        # Starting from the smallest log-odds, no row is saturated, and it doesn't matter where `point` is.
        log_odds = np.tile(at_point - directions @ (at_point @ directions), (len(leverages), 1))
        for _ in range(_FIRST_STEPS):
            log_odds, decrements = self._newton_step(log_odds, leverages, directions)
            if not decrements.max() > 0.1:
                break

        for _ in range(_MOST_STEPS):
            values, leverages = self._objective_and_leverages(log_odds)
            order = values.argsort()
            distinct = order[_first_of_each(leverages[order])]
            values = values[distinct]
            evaluated = log_odds[distinct]
            log_odds, decrements = self._newton_step(evaluated, leverages[distinct], directions)
            if not decrements.max() > 1e-4:
                break
        points = point + (evaluated - at_point) @ directions @ (self.axes @ free_axes).T
        return [RoughPeak(value, parameters) for value, parameters in zip(values, points, strict=True)]

    @cached_property
    def _guesses(self) -> Floats:
        """Leverage on one, two or three rows: whole sets of rows, as starts, miss far more peaks.

        The first has next to none, so that no far row holds it back.
        """
        starts = 4 * min(max(_CELLS_OF_STARTS // self.basis.size, 16), 48)
        ranks = np.random.default_rng(0).random((starts, len(self.basis))).argsort()
        guesses = np.where(ranks < np.resize([1, 2, 3], (starts, 1)), 1, 1e-4)
        guesses[0] = 1e-8
        return guesses

    def _objective_and_leverages(self, log_odds: Floats) -> tuple[Floats, Floats]:
        roots = curvature_roots(log_odds, self.events + self.others)
        order = np.argsort(-roots)[:, :, None]
        basis, triangle = np.linalg.qr(np.take_along_axis(roots[:, :, None] * self.basis, order, 1))
        leverages = np.empty_like(log_odds)
        np.put_along_axis(leverages, order[:, :, 0], (basis**2).sum(axis=2), 1)
        penalty = -np.log(np.abs(triangle.diagonal(0, 1, 2))).sum(axis=1) - self.log_volume
        return _loss(log_odds, self.events, self.others) + penalty, leverages

    def _newton_step(self, log_odds: Floats, leverages: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """The log-odds after a step for rows augmented by these leverages, and each step's decrement."""
        events = self.events + leverages / 2
        others = self.others + leverages / 2
        of_event = sigmoid(log_odds)
        of_other = sigmoid(-log_odds)
        scores = (events * of_other - others * of_event) @ directions
        hessians = (directions.T * ((events + others) * of_event * of_other)[:, None]) @ directions
        hessians += 1e-12 * (1 + hessians.trace(0, 1, 2))[:, None, None] * np.eye(directions.shape[1])
        steps = np.linalg.solve(hessians, scores[:, :, None])[:, :, 0]

        moves = steps @ directions.T
        before = _loss(log_odds, events, others)
        for _ in range(_MOST_BACKTRACKS):
            is_worse = _loss(log_odds + moves, events, others) > before * (1 + 1e-12)
            if not is_worse.any():
                break
            moves[is_worse] /= 4
        return log_odds + moves, (steps * scores).sum(axis=1)


def curvature_roots(log_odds: Floats, counts: Floats) -> Floats:
    """The root of count * p * (1 - p), which keeps its digits where p rounds to 1."""
    result: Floats = np.sqrt(counts) * np.exp(-np.abs(log_odds) / 2 - softplus(-np.abs(log_odds)))
    return result


def _rows_and_offset(problem: Problem, block: Block) -> tuple[Floats, Integers, Floats]:
    """A block's rows, with the offset as their last column; their labels; and their counts."""
    size = problem.family.size
    offset = problem.family.linear_predictors(block, np.zeros(size))
    return np.vstack([block.matrix.columns(np.arange(size)), offset]).T, block.labels, block.counts()


def _loss(log_odds: Floats, events: Floats, others: Floats) -> Floats:
    tails = (events + others) * np.log1p(np.exp(-np.abs(log_odds)))
    result: Floats = (tails + np.maximum(others * log_odds, -events * log_odds)).sum(axis=1)
    return result


def _first_of_each(leverages: Floats) -> Flags:
    """Searches whose leverages have come together will end on one peak, so only the first goes on."""
    squares = (leverages**2).sum(axis=1)
    are_alike = squares[:, None] + squares - 2 * leverages @ leverages.T < 1e-3
    return np.asarray(~np.tril(are_alike, -1).any(axis=1))
