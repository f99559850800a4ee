"""Firth's method: the loss less half the log-determinant of the information. Its estimates are finite."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.logistic import sigmoid
from oddsmith.design.block import Batch
from oddsmith.likelihood.base import Likelihood
from oddsmith.solve.curvature import Factored
from oddsmith.solve.objective import Detail, Objective, Point
from oddsmith.solve.passes import Task
from oddsmith.solve.problem import Rotation


@dataclass(frozen=True)
class FirthObjective(Objective):
    """Its gradient is that of the loss if each row gained half its leverage as an event and half as not.

    The Hessian of those enlarged rows is not this objective's own, but it is close enough to steer by.
    """

    @property
    def hessian_cost(self) -> float:
        # A fresh curvature costs little here, but it is inexact, so what L-BFGS has learned is worth keeping.
        return 8.0

    def at(self, parameters: Floats, detail: Detail) -> Task[Point]:
        loss, gradient, information = yield from self.expand(parameters, Detail.EXACT)
        if not information.exact:
            return Point(parameters, math.inf, loss, gradient, self.restrict(information))
        problem = self.problem
        adjustment, enlarged = yield partial(
            _enlarged_rows, problem.likelihood, parameters, information, problem.rotation, detail
        )
        curvature = None
        if detail != Detail.SLOPE:
            curvature = self.restrict(self.factor(enlarged) or self.prop_up(enlarged))
        return Point(
            parameters, loss - information.log_determinant / 2, loss, gradient + adjustment, curvature
        )


def _enlarged_rows(
    likelihood: Likelihood,
    parameters: Floats,
    information: Factored,
    rotation: Rotation | None,
    detail: Detail,
    batch: Batch,
) -> tuple[Floats, Floats]:
    logits = likelihood.logits(batch, parameters)[0]
    events, others = sigmoid(logits), sigmoid(-logits)
    leverages = batch.counts() * events * others * information.variances(batch.block)
    adjustment = batch.block.transposed_times((leverages * (events - 0.5))[None])[0]
    if detail == Detail.SLOPE:
        return adjustment, np.zeros(0)
    block = batch.block if rotation is None else rotation.batch(batch).block
    return adjustment, block.gram((batch.counts() + leverages) * events * others)
