"""The function that a fit minimises, evaluated at a point."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Balanced, Curvature, Factored, Sketch
from oddsmith.solve.passes import Slope, Task
from oddsmith.solve.problem import Problem, Rotation
from oddsmith.solve.whitening import whiten_some

# Pivots below these shares of the diagonal are rounding error.
_FLOORS = {np.float32: 1e-4, np.float64: 1e-14}


class Detail(IntEnum):
    """How much to find out at a point: no curvature, one good enough to steer by, or the Hessian itself."""

    SLOPE = 0
    ROUGH = 1
    EXACT = 2


@dataclass(frozen=True)
class Point:
    """`value` and `gradient` are the objective's; `loss` is the negative log-likelihood alone."""

    parameters: Floats
    value: float
    loss: float
    gradient: Floats
    curvature: Curvature | None


@dataclass(frozen=True)
class Objective:
    """The loss, plus half the sum of `ridge` times each parameter's square.

    `held` lists free parameters that stay where they start. `fold` keeps to the rows that a fold fits.
    `prior` is a precision matrix P, which adds b'Pb / 2. `pinned` parameters stay where they start too, but
    are left out of the Hessian, which would be singular with them.
    """

    problem: Problem
    ridge: Floats | None = None
    held: Integers | None = None
    fold: int | None = None
    prior: Floats | None = None
    pinned: Flags | None = None

    @property
    def hessian_cost(self) -> float:
        return self.problem.hessian_cost

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        curvature: Curvature | None = None
        if detail == Detail.SLOPE:
            loss, gradient = yield Slope(parameters, self.fold)
        elif self.problem.anchors is not None:
            loss, gradient, sketch = yield from self.sketch(parameters)
            curvature = self.outline(sketch)
        else:
            loss, gradient, hessian = yield from self.expand(parameters, detail)
            curvature = self.restrict(hessian)
        if self.ridge is None and self.prior is None:
            return Point(parameters, loss, loss, gradient, curvature)
        pull = np.zeros_like(parameters) if self.ridge is None else self.ridge * parameters
        if self.prior is not None:
            pull += self.prior @ parameters
        return Point(parameters, loss + pull @ parameters / 2, loss, gradient + pull, curvature)

    def restrict(self, hessian: Factored) -> Curvature:
        return hessian if self.held is None else hessian.holding(self.held)

    def expand(self, parameters: Floats, detail: Detail) -> Task[tuple[float, Floats, Factored]]:
        """The loss, its gradient, and the objective's Hessian."""
        problem, rotation = self.problem, self.problem.rotation
        rough = detail == Detail.ROUGH and problem.fits_float32
        for dtype in (np.float32, np.float64) if rough else (np.float64,):
            loss, gradient, hessian = yield partial(
                _expansion, problem.family, parameters, self.fold, rotation, dtype
            )
            factored = self.factor(hessian, dtype)
            if factored is not None:
                break
        return (
            loss,
            gradient if rotation is None else gradient @ rotation.inverse,
            factored or self.prop_up(hessian),
        )

    def factor(self, hessian: Floats, dtype: Any = np.float64) -> Factored | None:
        """Add the penalties to a Hessian in rotated columns and factor it. None if it is singular."""
        rotation = self.problem.rotation
        free = self.problem.free if self.pinned is None else self.problem.free & ~self.pinned
        for added in (None if self.ridge is None else np.diag(self.ridge), self.prior):
            if added is not None:
                hessian = hessian + (
                    added if rotation is None else rotation.matrix.T @ added @ rotation.matrix
                )
        whitener = whiten_some(hessian, free, _FLOORS[dtype])
        pivots = whitener.diagonal()
        if np.count_nonzero(pivots) < np.count_nonzero(free):
            return None
        whitener = whitener if rotation is None else whitener @ rotation.matrix.T
        return Factored(whitener, dtype is np.float64, pivots)

    def prop_up(self, hessian: Floats) -> Factored:
        """A singular Hessian still steers, in the directions where it curves, once its diagonal is raised."""
        lift = np.diag(1e-9 * hessian.diagonal() + 1e-200)
        factored = self.factor(np.nan_to_num(hessian) + lift)
        return Factored(np.zeros_like(hessian) if factored is None else factored.whitener)

    def outline(self, sketch: Sketch) -> Curvature:
        problem = self.problem
        if len(sketch.layout) < problem.family.labels:
            return sketch.outline(problem.free)
        return Balanced(sketch.outline(problem.per_parameter(problem.kept)), len(sketch.layout))

    def sketch(self, parameters: Floats) -> Task[tuple[float, Floats, Sketch]]:
        """The loss, its gradient, and the parts of the objective's Hessian that outlines are made of."""
        problem, anchors = self.problem, self.problem.anchors
        assert self.ridge is not None, "only penalised fits go without a whole Hessian"
        assert anchors is not None
        dtype = np.float32 if problem.fits_float32 else np.float64
        loss, gradient, rows, diagonals = yield partial(
            _outline_sums, problem.family, parameters, self.fold, anchors, dtype
        )
        return loss, gradient, Sketch(problem.family.layout, anchors, rows, diagonals, self.ridge)


def fold_weights(batch: Block, fold: int | None) -> Numbers | None:
    return batch.weights if fold is None else batch.folds[0, fold]


def _expansion(
    family: Family,
    parameters: Floats,
    fold: int | None,
    rotation: Rotation | None,
    dtype: Any,
    batch: Block,
) -> tuple[float, Floats, Floats]:
    if rotation is not None:
        batch, parameters = rotation.batch(batch), rotation.inverse @ parameters
    return family.loss_gradient_hessian(
        batch, parameters, fold_weights(batch, fold), partial(batch.matrix.gram, dtype=dtype)
    )


def _outline_sums(
    family: Family, parameters: Floats, fold: int | None, anchors: Integers, dtype: Any, batch: Block
) -> tuple[float, Floats, Floats, Floats]:
    block, weights = batch.matrix, fold_weights(batch, fold)
    losses, gradients = family.loss_and_gradient(batch, parameters[None], weights)
    curvatures = family.row_curvatures(batch, parameters) * (1 if weights is None else weights)
    if len(anchors) == block.places.width:
        rows = np.array([block.gram(each, dtype)[anchors] for each in curvatures])
        return losses[0], gradients[0], rows, np.zeros(family.layout.shape)
    columns = block.columns(anchors)
    rows = np.array([block.transposed_times(columns * each) for each in curvatures])
    return losses[0], gradients[0], rows, np.array([block.squares(each) for each in curvatures])
