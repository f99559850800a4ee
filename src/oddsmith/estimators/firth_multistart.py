"""Looks for the peaks of Firth's likelihood in a small table, from many starts at once.

The determinant of the information is a sum over the sets of rows that could fix all the parameters, and any
such set can make a peak of its own. With the leverages held still, though, the problem is convex. So each
start is a guess at the leverages, which are then worked out afresh after every step.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem

_MOST_CELLS = 2**17
_MOST_DISTINCT_CELLS = 4000
# The fewer the rows, the more peaks they make, and the cheaper a start is.
_CELLS_OF_STARTS = 12_000
_FIRST_STEPS = 30
_MOST_STEPS = 40


@dataclass(frozen=True)
class Scout:
    """The distinct rows, with an orthonormal `basis` for their free columns.

    Parameters are `axes` times coordinates in that basis, which shrinks volumes by exp(`log_volume`).
    """

    columns: Floats
    offset: Floats
    events: Floats
    others: Floats
    basis: Floats
    axes: Floats
    log_volume: float

    @np.errstate(all="ignore")
    def search(self, point: Floats, contrasts: Floats) -> list[tuple[float, Floats]]:
        """Rough peaks with their objectives, best first, where the contrasts are as they are at `point`."""
        loose = np.linalg.qr((contrasts @ self.axes).T, "complete")[0][:, len(contrasts) :]
        ways, logits = self.basis @ loose, self.columns @ point + self.offset
        # Starting from the smallest logits, no row is saturated, and it doesn't matter where `point` is.
        start = logits - ways @ (logits @ ways)
        # Every test and limit rests on the one search without contrasts, so that gets the most starts.
        leverages = self._guesses[:: 4 if len(contrasts) else 1]
        found = np.tile(start, (len(leverages), 1))
        for _ in range(_FIRST_STEPS):
            found, falls = self._step(found, leverages, ways)
            if not falls.max() > 0.1:
                break
        for _ in range(_MOST_STEPS):
            values, leverages = self._at(found)
            order = values.argsort()
            distinct = order[_first_of_each(leverages[order])]
            values, last = values[distinct], found[distinct]
            found, falls = self._step(last, leverages[distinct], ways)
            if not falls.max() > 1e-4:
                break
        return list(zip(values, point + (last - logits) @ ways @ (self.axes @ loose).T, strict=True))

    @cached_property
    def _guesses(self) -> Floats:
        """Leverage on one, two or three rows: whole sets of rows, as starts, miss far more peaks. The first
        has next to none, so that no far row holds it back."""
        starts = 4 * min(max(_CELLS_OF_STARTS // self.basis.size, 16), 48)
        ranks = np.random.default_rng(0).random((starts, len(self.basis))).argsort()
        guesses = np.where(ranks < np.resize([1, 2, 3], (starts, 1)), 1, 1e-4)
        guesses[0] = 1e-8
        return guesses

    def _at(self, logits: Floats) -> tuple[Floats, Floats]:
        """The objective and the leverages, for each row of `logits`."""
        roots = curvature_roots(logits, self.events + self.others)
        order = np.argsort(-roots)[:, :, None]
        basis, triangle = np.linalg.qr(np.take_along_axis(roots[:, :, None] * self.basis, order, 1))
        leverages = np.empty_like(logits)
        np.put_along_axis(leverages, order[:, :, 0], (basis**2).sum(axis=2), 1)
        penalty = -np.log(np.abs(triangle.diagonal(0, 1, 2))).sum(axis=1) - self.log_volume
        return _loss(logits, self.events, self.others) + penalty, leverages

    def _step(self, logits: Floats, leverages: Floats, ways: Floats) -> tuple[Floats, Floats]:
        """A Newton step for rows enlarged by these leverages, and the fall that it promised."""
        events, others = self.events + leverages / 2, self.others + leverages / 2
        up, down = sigmoid(logits), sigmoid(-logits)
        descents = (events * down - others * up) @ ways
        hessians = (ways.T * ((events + others) * up * down)[:, None]) @ ways
        hessians += 1e-12 * (1 + hessians.trace(0, 1, 2))[:, None, None] * np.eye(ways.shape[1])
        steps = np.linalg.solve(hessians, descents[:, :, None])[:, :, 0]
        moves, before = steps @ ways.T, _loss(logits, events, others)
        for _ in range(25):
            if not (worse := _loss(logits + moves, events, others) > before * (1 + 1e-12)).any():
                break
            moves[worse] /= 4
        return logits + moves, (steps * descents).sum(axis=1)


def scout_for(problem: Problem) -> Scout | None:
    """None if the table is too large to search."""
    free, size = np.flatnonzero(problem.free), problem.family.size
    if problem.engine.rows * size > _MOST_CELLS:
        return None
    blocks = problem.engine.reduce(partial(_written_out, problem))
    rows, labels, counts = map(np.concatenate, zip(*blocks, strict=True))
    rows, places = np.unique(rows, axis=0, return_inverse=True)
    if len(rows) * len(free) > _MOST_DISTINCT_CELLS:
        return None
    events, others = (
        np.bincount(places.ravel(), counts * (labels == label)).astype(float) for label in (1, 0)
    )
    basis, triangle = np.linalg.qr(rows[:, free])
    axes = np.zeros((size, len(free)))
    axes[free] = np.linalg.inv(triangle)
    log_volume = float(np.log(np.abs(triangle.diagonal())).sum())
    return Scout(rows[:, :-1], rows[:, -1], events, others, basis, axes, log_volume)


def curvature_roots(logits: Floats, counts: Floats) -> Floats:
    """The root of count * p * (1 - p), which keeps its digits where p rounds to 1."""
    result: Floats = np.sqrt(counts) * np.exp(-np.abs(logits) / 2 - softplus(-np.abs(logits)))
    return result


def _written_out(problem: Problem, batch: Block) -> list[tuple[Floats, Integers, Floats]]:
    size = problem.family.size
    columns = [batch.matrix.columns(np.arange(size)), problem.family.logits(batch, np.zeros(size))]
    return [(np.vstack(columns).T, batch.labels, batch.counts())]


def _loss(logits: Floats, events: Floats, others: Floats) -> Floats:
    tails = (events + others) * np.log1p(np.exp(-np.abs(logits)))
    result: Floats = (tails + np.maximum(others * logits, -events * logits)).sum(axis=1)
    return result


def _first_of_each(leverages: Floats) -> Flags:
    """Searches whose leverages have come together will end on one peak."""
    squares = (leverages**2).sum(axis=1)
    alike = squares[:, None] + squares - 2 * leverages @ leverages.T < 1e-3
    return np.asarray(~np.tril(alike, -1).any(axis=1))
