"""Temporary: what `Fit` and `Problem` are about to give themselves."""

import math

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.abilities import Abilities
from oddsmith.estimators.estimate import Fit
from oddsmith.solve.problem import Problem


def abilities(fit: Fit) -> Abilities:
    return getattr(fit, "abilities", None) or Abilities(fit.method if fit.information is not None else "ridge")


def about_zero(problem: Problem) -> Floats:
    contrasts = np.eye(problem.family.size)
    for parameters in problem.family.layout:
        contrasts[parameters[0], parameters[1:]] = -problem.engine.design.centres[1:]
    return contrasts


def unbounded_moves(fit: Fit) -> Floats | None:
    if fit.directions is None:
        return None
    shift = about_zero(fit.problem)
    moves = shift @ fit.directions
    moves[np.abs(moves) < 1e-6 * (np.abs(shift) @ np.abs(fit.directions))] = 0
    return moves


def information_criteria(loss: float, size: int, n: float) -> tuple[float, float]:
    aicc = 2 * loss + 2 * size * n / (n - size - 1) if n > size + 1 else math.nan
    return aicc, 2 * loss + size * math.log(n)
