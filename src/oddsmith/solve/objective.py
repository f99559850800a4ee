"""The function that a fit minimises, evaluated at a point."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.curvature import Curvature, FactoredHessian
from oddsmith.solve.passes import GradientRequest, Task
from oddsmith.solve.preconditioner import CentredSteps, HessianParts
from oddsmith.solve.problem import Problem, Rotation
from oddsmith.solve.strategy import Detail as Detail
from oddsmith.solve.strategy import Strategy
from oddsmith.solve.whitening import whiten_some

# Pivots below these shares of the diagonal are rounding error.
_PIVOT_FLOORS = {np.float32: 1e-4, np.float64: 1e-14}


class Point(Struct, frozen=True):
    """`loss` is the negative log-likelihood alone. The rest are of the whole objective."""

    parameters: Floats
    value: float
    loss: float
    gradient: Floats
    curvature: Curvature | None

    @property
    def has_exact_hessian(self) -> bool:
        """Whether its curvature is the Hessian itself, in full precision."""
        return self.curvature is not None and self.curvature.exact


class Expansion(Struct, frozen=True):
    """The loss and its gradient at a point, with the Hessian of the whole objective."""

    loss: float
    gradient: Floats
    hessian: FactoredHessian


class Objective(Struct, frozen=True):
    """The negative log-likelihood, plus any quadratic penalty.

    Attributes:
        problem: the rows and the family.
        ridge: adds half the sum of this times each parameter's square.
        held: free parameters that stay where they start.
        fold: keeps to the rows that this fold fits.
        prior: a precision matrix P, which adds b'Pb / 2.
        pinned: parameters that stay where they start too, and are left out of the Hessian, which would be
            singular with them.
    """

    # Whether a minimum is sure to be the only one.
    is_convex: ClassVar[bool] = True

    problem: Problem
    ridge: Floats | None = None
    held: Integers | None = None
    fold: int | None = None
    prior: Floats | None = None
    pinned: Flags | None = None

    @property
    def strategy(self) -> Strategy:
        """How a search should use its Hessian."""
        return self.problem.strategy

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        """The value and gradient, and as much of the Hessian as `detail` asks for. It takes one pass."""
        curvature: Curvature | None = None
        if detail == Detail.GRADIENT:
            loss, gradient = yield GradientRequest(parameters, self.fold)
        elif self.problem.strategy.is_preconditioned:
            parts = yield from self.hessian_parts(parameters)
            loss = parts.loss
            gradient = parts.gradient
            curvature = self.preconditioner(parts)
        else:
            expansion = yield from self.expand(parameters, detail)
            loss = expansion.loss
            gradient = expansion.gradient
            curvature = self.restrict(expansion.hessian)
        if self.ridge is None and self.prior is None:
            return Point(parameters, loss, loss, gradient, curvature)

        penalty_gradient = np.zeros_like(parameters)
        if self.ridge is not None:
            penalty_gradient += self.ridge * parameters
        if self.prior is not None:
            penalty_gradient += self.prior @ parameters
        value = loss + penalty_gradient @ parameters / 2
        return Point(parameters, value, loss, gradient + penalty_gradient, curvature)

    # With a whole Hessian.

    def expand(self, parameters: Floats, detail: Detail) -> Task[Expansion]:
        """A rough Hessian is summed in float32, and again in float64 if that leaves it singular."""
        problem = self.problem
        rotation = problem.rotation
        is_rough = detail == Detail.ROUGH and problem.fits_float32
        for dtype in (np.float32, np.float64) if is_rough else (np.float64,):
            sums = partial(_hessian_sums, problem.family, parameters, self.fold, rotation, dtype)
            loss, gradient, hessian = yield sums
            factored = self.factor(hessian, dtype)
            if factored is not None:
                break
        if rotation is not None:
            gradient = gradient @ rotation.inverse
        return Expansion(loss, gradient, factored or self.factor_damped(hessian))

    def factor(self, hessian: Floats, dtype: Any = np.float64) -> FactoredHessian | None:
        """Add the penalties to a Hessian in rotated columns, and factor it. None if it is singular."""
        rotation = self.problem.rotation
        penalties = []
        if self.ridge is not None:
            penalties.append(np.diag(self.ridge))
        if self.prior is not None:
            penalties.append(self.prior)
        for penalty in penalties:
            hessian = hessian + (
                penalty if rotation is None else rotation.matrix.T @ penalty @ rotation.matrix
            )

        free = self.problem.free
        if self.pinned is not None:
            free = free & ~self.pinned
        whitener = whiten_some(hessian, free, _PIVOT_FLOORS[dtype])
        pivots = whitener.diagonal()
        if np.count_nonzero(pivots) < np.count_nonzero(free):
            return None
        if rotation is not None:
            whitener = whitener @ rotation.matrix.T
        return FactoredHessian(whitener, exact=dtype is np.float64, pivots=pivots)

    def factor_damped(self, hessian: Floats) -> FactoredHessian:
        """A singular Hessian still steers, in the directions where it curves, once its diagonal is raised."""
        damping = np.diag(1e-9 * hessian.diagonal() + 1e-200)
        factored = self.factor(np.nan_to_num(hessian) + damping)
        return FactoredHessian(np.zeros_like(hessian) if factored is None else factored.whitener)

    def restrict(self, hessian: FactoredHessian) -> Curvature:
        """The Hessian for steps that leave the `held` parameters alone."""
        return hessian if self.held is None else hessian.holding(self.held)

    # Without one.

    def hessian_parts(self, parameters: Floats) -> Task[HessianParts]:
        """The parts of the Hessian that a preconditioner is made of."""
        problem = self.problem
        anchors = problem.strategy.anchors
        assert self.ridge is not None, "only penalised fits go without a whole Hessian"
        assert anchors is not None
        dtype = np.float32 if problem.fits_float32 else np.float64
        sums = partial(_part_sums, problem.family, parameters, self.fold, anchors, dtype)
        loss, gradient, rows, diagonals = yield sums
        return HessianParts(loss, gradient, problem.family.layout, anchors, rows, diagonals, self.ridge)

    def preconditioner(self, parts: HessianParts) -> Curvature:
        """An approximate Hessian for all free parameters."""
        problem = self.problem
        if not problem.family.is_overparameterised:
            return parts.preconditioner(problem.free)
        return CentredSteps(parts.preconditioner(problem.per_parameter(problem.kept)), len(parts.layout))


def fold_weights(block: Block, fold: int | None) -> Numbers | None:
    """The rows' weights in a fold's fit, or in the fit of all rows."""
    return block.weights if fold is None else block.folds[0, fold]


def _hessian_sums(
    family: Family, parameters: Floats, fold: int | None, rotation: Rotation | None, dtype: Any, block: Block
) -> tuple[float, Floats, Floats]:
    """A block's loss, gradient and Hessian, in rotated columns."""
    if rotation is not None:
        block = rotation.rotated(block)
        parameters = rotation.inverse @ parameters
    gram = partial(block.matrix.gram, dtype=dtype)
    return family.loss_gradient_hessian(block, parameters, fold_weights(block, fold), gram)


def _part_sums(
    family: Family, parameters: Floats, fold: int | None, anchors: Integers, dtype: Any, block: Block
) -> tuple[float, Floats, Floats, Floats]:
    """A block's loss and gradient, and each equation's anchor rows and diagonal of the Hessian."""
    matrix = block.matrix
    weights = fold_weights(block, fold)
    losses, gradients = family.loss_and_gradient(block, parameters[None], weights)
    curvatures = family.row_curvatures(block, parameters)
    if weights is not None:
        curvatures = curvatures * weights
    if len(anchors) == family.layout.shape[1]:
        rows = np.empty((len(curvatures), len(anchors), len(anchors)), dtype)
        for own, each in zip(rows, curvatures, strict=True):
            own[:] = matrix.gram(each, dtype)
        diagonals = np.zeros(family.layout.shape)
    else:
        columns = matrix.columns(anchors)
        rows = np.array([matrix.transposed_times(columns * each) for each in curvatures])
        diagonals = np.array([matrix.squares(each) for each in curvatures])
    return losses[0], gradients[0], rows, diagonals
