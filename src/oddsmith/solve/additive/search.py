"""The search for an additive model's parameters and strengths together (Gu's performance iteration).

Each round takes the loss to be quadratic about the current point. It moves the strengths towards the best for
that quadratic, which takes no pass over the rows, and then steps to its penalised minimum. A Hessian costs
many gradients, so one serves until the linear predictors have drifted from where it was taken.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.additive.coordinates import Coordinates
from oddsmith.solve.additive.monotone import Constraints
from oddsmith.solve.additive.posterior import Posterior
from oddsmith.solve.additive.strengths import StrengthStep, strength_step
from oddsmith.solve.problem import Problem

_MOST_ROUNDS = 200
_MOST_TUNING_ROUNDS = 40
_MOST_BACKTRACKS = 30
# One column may move its rows this many times further than all rows drift.
_LOCAL_DRIFT = 8


@dataclass(frozen=True)
class Precision:
    """How far a search goes.

    Attributes:
        gain: in the restricted log-likelihood, that the step of any one strength may still promise.
        decrement: of the last step that isn't taken, as a share of the loss.
        drift: the typical move of a linear predictor, for which a Hessian still serves.
        updates: the most times that the strengths are moved between two passes.
    """

    gain: float
    decrement: float
    drift: float
    updates: int


@dataclass(frozen=True)
class Smoother:
    """A problem, with what the search needs to know of its penalties.

    Attributes:
        inflations: for each penalty, how many times noisier its term is than the likelihood makes out.
        prior: a precision matrix of the plain parameters, which is counted with the loss.
        scale: multiplies the loss, so that a sample counts for its own rows and not for all.
    """

    problem: Problem
    coordinates: Coordinates
    inflations: Floats
    prior: Floats | None = None
    scale: float = 1.0

    @cached_property
    def constraints(self) -> Constraints | None:
        """Those of the monotone curves."""
        return Constraints.of(self.coordinates)


@dataclass(frozen=True)
class Quadratic:
    """The loss about a `point`, in the smoother's coordinates. `value` includes any prior and scale.

    The `hessian` was taken at `hessian_point`. `loss_hessian` is that of the loss alone, in the parameters.
    """

    point: Floats
    loss: float
    value: float
    gradient: Floats
    hessian: Floats
    hessian_point: Floats
    loss_hessian: Floats


@dataclass(frozen=True)
class Smoothed:
    """Where a search ended. `binding` has the constraints that hold a curve level there."""

    smoother: Smoother
    quadratic: Quadratic
    log_strengths: Floats
    binding: Floats
    posterior: Posterior

    @cached_property
    def parameters(self) -> Floats:
        """The estimates."""
        return self.smoother.coordinates.to_parameters(self.quadratic.point)


def smooth(smoother: Smoother, parameters: Floats, log_strengths: Floats, precision: Precision) -> Smoothed:
    """Search from these parameters and strengths. With no `updates`, the strengths stay as they are."""
    diagonals = smoother.coordinates.diagonals
    here = _expand(smoother, smoother.coordinates.of_parameters(parameters))
    move = StrengthStep.first(len(log_strengths))
    is_tuning = precision.updates > 0
    posterior = None
    for rounds in range(_MOST_ROUNDS):
        for _ in range(precision.updates if is_tuning else 1):
            if is_tuning:
                log_strengths = log_strengths + move.change
            if is_tuning or posterior is None or posterior.hessian is not here.hessian:
                penalty = np.exp(log_strengths) @ diagonals
                posterior = Posterior.of(here.hessian, penalty, smoother.problem.free)
            gradient = here.gradient + posterior.penalty * here.point
            minimum = here.point - posterior.solve(gradient)
            if is_tuning:
                move = strength_step(posterior, minimum, diagonals, log_strengths, smoother.inflations, move)
            if move.gain < precision.gain:
                break
        assert posterior is not None

        binding = diagonals[:0]
        if smoother.constraints is not None:
            minimum, binding = smoother.constraints.nearest(posterior, minimum)
        step = minimum - here.point
        decrement = -float(gradient @ step)
        is_near = not _has_drifted(smoother, here, minimum, precision.drift)
        if (is_near and move.gain < precision.gain) or rounds >= _MOST_TUNING_ROUNDS:
            is_tuning = False
        # The start may not be monotone, so there is always one step.
        if rounds and not is_tuning and decrement <= precision.decrement * here.value:
            break
        here = _advance(smoother, here, step, posterior.penalty, needs_hessian=not is_near)
    assert posterior is not None
    return Smoothed(smoother, here, log_strengths, binding, posterior)


def _has_drifted(smoother: Smoother, here: Quadratic, point: Floats, most: float) -> bool:
    """Whether the Hessian is too far from this point to serve there."""
    problem = smoother.problem
    move = point - here.hessian_point
    intercepts = problem.family.layout[:, 0]
    # The intercepts' information is the sum of the rows' curvatures.
    mean_square = move @ here.hessian @ move / here.hessian.diagonal()[intercepts].sum()
    coordinates = smoother.coordinates
    reach = problem.reach(coordinates.to_parameters(point), coordinates.to_parameters(move))
    return bool(mean_square > most**2 or reach > _LOCAL_DRIFT * most)


def _advance(
    smoother: Smoother, here: Quadratic, step: Floats, penalty: Floats, *, needs_hessian: bool
) -> Quadratic:
    """After the step, or after as much of it as lowers the penalised loss."""
    highest = (here.value + penalty @ here.point**2 / 2) * (1 + 1e-9)
    for halvings in range(_MOST_BACKTRACKS):
        point = here.point + step / 2**halvings
        if not smoother.problem.family.are_valid(smoother.coordinates.to_parameters(point)):
            continue
        there = _expand(smoother, point) if needs_hessian and not halvings else _moved(smoother, here, point)
        if there.value + penalty @ point**2 / 2 <= highest:
            return _expand(smoother, point) if halvings else there
    return _expand(smoother, here.point)


def _expand(smoother: Smoother, point: Floats) -> Quadratic:
    """One pass, with a Hessian."""
    problem = smoother.problem
    parameters = smoother.coordinates.to_parameters(point)
    loss, gradient, loss_hessian = problem.engine.reduce(partial(_hessian_sums, problem.family, parameters))
    hessian = smoother.coordinates.of_hessian(loss_hessian)
    if smoother.scale != 1:
        hessian *= smoother.scale
    if smoother.prior is not None:
        hessian += smoother.prior
    value, gradient = _value_and_gradient(smoother, point, loss, gradient)
    return Quadratic(point, loss, value, gradient, hessian, point, loss_hessian)


def _moved(smoother: Smoother, here: Quadratic, point: Floats) -> Quadratic:
    """One pass, without."""
    problem = smoother.problem
    parameters = smoother.coordinates.to_parameters(point)
    loss, gradient = problem.engine.reduce(partial(_gradient_sums, problem.family, parameters))
    value, gradient = _value_and_gradient(smoother, point, loss, gradient)
    return replace(here, point=point, loss=loss, value=value, gradient=gradient)


def _value_and_gradient(
    smoother: Smoother, point: Floats, loss: float, gradient: Floats
) -> tuple[float, Floats]:
    value = smoother.scale * loss if math.isfinite(loss) else math.inf
    gradient = smoother.scale * smoother.coordinates.of_gradient(gradient)
    if smoother.prior is None:
        return value, gradient
    pull = smoother.prior @ point
    return value + float(pull @ point) / 2, gradient + pull


def _hessian_sums(family: Family, parameters: Floats, block: Block) -> tuple[float, Floats, Floats]:
    return family.loss_gradient_hessian(block, parameters, block.weights, block.matrix.gram)


def _gradient_sums(family: Family, parameters: Floats, block: Block) -> tuple[float, Floats]:
    losses, gradients = family.loss_and_gradient(block, parameters[None], block.weights)
    return float(losses[0]), gradients[0]
