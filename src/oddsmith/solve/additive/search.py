"""The search for an additive model's parameters and strengths together (Gu's performance iteration).

Each round takes the loss to be quadratic about the current point. It moves the strengths towards the best for
that quadratic, which takes no pass over the rows, and then steps to its penalised minimum. A Hessian costs
many gradients, so one serves until the linear predictors have drifted from where it was taken.
"""

import math
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.records import cached_property, replace
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.matrix.block import Block
from oddsmith.solve.additive.coordinates import Coordinates
from oddsmith.solve.additive.monotone import Constraints
from oddsmith.solve.additive.posterior import FIRM, Posterior
from oddsmith.solve.additive.strengths import (
    HIGHEST,
    LOWEST,
    Slopes,
    StrengthStep,
    guess_strength,
    strength_step,
)
from oddsmith.solve.problem import Problem

_MOST_ROUNDS = 200
_MOST_TUNING_ROUNDS = 40
_MOST_BACKTRACKS = 30
_MOST_LENIENT_ROUNDS = 15
# One column may move its rows this many times further than all rows drift.
_LOCAL_DRIFT = 8
# A step whose decrement is under this share of the degrees of freedom can't change the best strengths much.
_SMALL_STEP = 0.1


class Precision(Struct, frozen=True):
    """How far a search goes.

    Attributes:
        gain: in the restricted log-likelihood, that the step of any one strength may still promise.
        decrement: of the last step that isn't taken, as a share of the loss.
        drift: the typical move of a linear predictor, for which a Hessian still serves.
        updates: the most times that the strengths are moved between two passes. With none, they stay.
        firm: a coordinate whose information is under this share of its penalty is inverted alone.
    """

    gain: float
    decrement: float
    drift: float
    updates: int
    firm: float = FIRM


class Smoother(Struct, frozen=True, dict=True):
    """A problem, with what the search needs to know of its penalties.

    Attributes:
        inflations: for each penalty, how many times noisier its term is than the likelihood makes out.
        prior: a precision matrix of the plain parameters, which is counted with the loss.
        scale: multiplies the loss, so that a sample counts for its own rows and not for all.
        bounds: of the strengths' logarithms.
    """

    problem: Problem
    coordinates: Coordinates
    inflations: Floats
    prior: Floats | None = None
    scale: float = 1.0
    bounds: tuple[Floats | float, Floats | float] = (LOWEST, HIGHEST)

    @cached_property
    def constraints(self) -> Constraints | None:
        """Those of the monotone curves."""
        return Constraints.of(self.coordinates)


class Start(Struct, frozen=True):
    """Where a search starts. It may know the loss's `hessian`, which was taken at `hessian_parameters`.

    A strength that is NaN is guessed from the scores of its term, which is new and has no other penalty.
    """

    parameters: Floats
    log_strengths: Floats
    hessian: Floats | None = None
    hessian_parameters: Floats | None = None


class Quadratic(Struct, frozen=True):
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


class Smoothed(Struct, frozen=True, dict=True):
    """Where a search ended. `binding` has the constraints that hold a curve level there."""

    smoother: Smoother
    quadratic: Quadratic
    log_strengths: Floats
    binding: Floats
    posterior: Posterior

    @property
    def encoding(self) -> Encoding:
        """The terms that were fitted."""
        return self.smoother.problem.engine.design.encoding

    @cached_property
    def parameters(self) -> Floats:
        """The estimates."""
        return self.smoother.coordinates.to_parameters(self.quadratic.point)


def smooth(smoother: Smoother, start: Start, precision: Precision) -> Smoothed:
    """Tune and step in turn until the strengths have settled, and then only step."""
    here = _first_quadratic(smoother, start)
    tuning = _tuned(smoother, here, _first_strengths(smoother, here, start), precision)
    is_tuning = True
    for rounds in range(_MOST_ROUNDS):
        posterior = tuning.posterior
        minimum = tuning.minimum
        binding: Floats = np.zeros((0, len(minimum)))
        if smoother.constraints is not None:
            minimum, binding = smoother.constraints.nearest(posterior, minimum)
        step = minimum - here.point
        decrement = -float((here.gradient + posterior.penalty * here.point) @ step)
        is_near = not _has_drifted(smoother, here, minimum, precision.drift)
        # If all rows are separated, the loss dwindles as fast as the decrement.
        is_level = decrement <= precision.decrement * max(here.value, 1.0)
        if ((is_near or is_level) and tuning.move.gain < precision.gain) or rounds >= _MOST_TUNING_ROUNDS:
            is_tuning = False
        # The start may not be monotone, so there is always one step.
        if rounds and not is_tuning and is_level:
            break

        # A sample's Hessian is allowed to overshoot for a while, since that of all rows would cost far more.
        is_lenient = math.isinf(precision.drift) and rounds < _MOST_LENIENT_ROUNDS
        there = _advance(
            smoother, here, step, posterior.penalty, needs_hessian=not is_near, is_lenient=is_lenient
        )
        if there is None:
            break
        here = there
        if is_tuning and (tuning.move.gain >= precision.gain or decrement > _SMALL_STEP * tuning.edf):
            tuning = _tuned(smoother, here, tuning.log_strengths + tuning.move.change, precision, tuning.move)
        else:
            # The last inverse still serves as a preconditioner.
            posterior = replace(posterior, hessian=here.hessian)
            tuning = replace(tuning, posterior=posterior, minimum=penalised_minimum(here, posterior))
    else:
        raise FitError(
            f"The fit didn't converge in {_MOST_ROUNDS} steps. Look for extreme weights, or for columns that "
            "give the label away."
        )
    return Smoothed(smoother, here, tuning.log_strengths, binding, tuning.posterior)


class _Tuning(Struct, frozen=True):
    """The penalised `minimum` of a quadratic at some strengths, and the `move` that they would make next."""

    log_strengths: Floats
    posterior: Posterior
    minimum: Floats
    move: StrengthStep

    @property
    def edf(self) -> float:
        return float(self.posterior.edf.sum())


def _tuned(
    smoother: Smoother,
    here: Quadratic,
    log_strengths: Floats,
    precision: Precision,
    move: StrengthStep | None = None,
) -> _Tuning:
    """Move the strengths towards the best for this quadratic. That takes no pass."""
    diagonals = smoother.coordinates.diagonals
    move = move or StrengthStep.first(len(log_strengths))
    for _ in range(max(precision.updates, 1)):
        penalty = np.exp(log_strengths) @ diagonals
        posterior = Posterior.of(
            here.hessian, penalty, smoother.problem.free, precision.firm, smoother.coordinates.apart
        )
        minimum = penalised_minimum(here, posterior)
        if precision.updates:
            slopes = Slopes.of(posterior, minimum, diagonals, log_strengths, smoother.inflations)
            move = strength_step(slopes, log_strengths, smoother.bounds, move)
        tuning = _Tuning(log_strengths, posterior, minimum, move)
        if move.gain < precision.gain:
            break
        log_strengths = log_strengths + move.change
    return tuning


def penalised_minimum(here: Quadratic, posterior: Posterior) -> Floats:
    """Of the quadratic, with the posterior's penalty and no constraint."""
    return here.point - posterior.solve(here.gradient + posterior.penalty * here.point)


def _first_strengths(smoother: Smoother, here: Quadratic, start: Start) -> Floats:
    log_strengths = start.log_strengths.copy()
    for place in np.flatnonzero(np.isnan(log_strengths)):
        diagonal = smoother.coordinates.diagonals[place]
        scores = here.gradient / np.sqrt(smoother.inflations[place])
        log_strengths[place] = guess_strength(diagonal, here.hessian.diagonal(), scores)
    return log_strengths.clip(*smoother.bounds)


def _first_quadratic(smoother: Smoother, start: Start) -> Quadratic:
    point = smoother.coordinates.of_parameters(start.parameters)
    if start.hessian is None or start.hessian_parameters is None:
        return _expand(smoother, point)
    hessian_point = smoother.coordinates.of_parameters(start.hessian_parameters)
    hessian = _whole_hessian(smoother, start.hessian)
    return _moved(smoother, Quadratic(point, 0.0, 0.0, point, hessian, hessian_point, start.hessian), point)


def _has_drifted(smoother: Smoother, here: Quadratic, point: Floats, most: float) -> bool:
    """Whether the Hessian is too far from this point to serve there."""
    problem = smoother.problem
    move = point - here.hessian_point
    intercepts = problem.family.layout[:, 0]
    # The intercepts' information is the sum of the rows' curvatures.
    mean_square = move @ here.hessian @ move / here.hessian.diagonal()[intercepts].sum()
    coordinates = smoother.coordinates
    # Where the rows say next to nothing, the penalty gives the curvature, and that doesn't drift.
    is_penalised = coordinates.diagonals.any(axis=0)
    shares = np.where(is_penalised, here.loss_hessian.diagonal().clip(0, 1), 1.0)
    reach = problem.reach(coordinates.to_parameters(point), shares * coordinates.to_parameters(move))
    return bool(mean_square > most**2 or reach > _LOCAL_DRIFT * most)


def _advance(
    smoother: Smoother,
    here: Quadratic,
    step: Floats,
    penalty: Floats,
    *,
    needs_hessian: bool,
    is_lenient: bool,
) -> Quadratic | None:
    """After the step, or as much of it as lowers the penalised loss. None if only rounding is left."""
    highest = (here.value + penalty @ here.point**2 / 2) * (1 + 1e-9)
    for halvings in range(_MOST_BACKTRACKS):
        point = here.point + step / 2**halvings
        if not smoother.problem.family.are_valid(smoother.coordinates.to_parameters(point)):
            continue
        there = _expand(smoother, point) if needs_hessian and not halvings else _moved(smoother, here, point)
        if there.value + penalty @ point**2 / 2 <= highest:
            return _expand(smoother, point) if halvings and not is_lenient else there
    return None if here.hessian_point is here.point else _expand(smoother, here.point)


def _expand(smoother: Smoother, point: Floats) -> Quadratic:
    """One pass, with a Hessian."""
    problem = smoother.problem
    parameters = smoother.coordinates.to_parameters(point)
    loss, gradient, loss_hessian = problem.engine.reduce(partial(_hessian_sums, problem.family, parameters))
    value, gradient = _value_and_gradient(smoother, point, loss, gradient)
    hessian = _whole_hessian(smoother, loss_hessian)
    return Quadratic(point, loss, value, gradient, hessian, point, loss_hessian)


def _whole_hessian(smoother: Smoother, loss_hessian: Floats) -> Floats:
    hessian = smoother.coordinates.of_hessian(loss_hessian)
    if smoother.scale != 1:
        hessian *= smoother.scale
    if smoother.prior is not None:
        hessian += smoother.prior
    return hessian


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
