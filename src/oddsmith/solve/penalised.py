"""Fits under a penalty, with its strength chosen by cross-validation when none is given."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import announce
from oddsmith.design.block import Batch
from oddsmith.engine.base import Engine
from oddsmith.likelihood.base import Likelihood
from oddsmith.likelihood.multinomial import Multinomial
from oddsmith.solve.curvature import Curvature
from oddsmith.solve.newton import Goal, Solution, minimise
from oddsmith.solve.objective import Detail, Objective
from oddsmith.solve.penalties import ElasticNet, column_deviations
from oddsmith.solve.problem import Problem
from oddsmith.solve.starting import draw_sample, head_start

_STRENGTH_RATIO = 10**-0.5
_MOST_STRENGTHS = 24


@dataclass(frozen=True)
class Trial:
    """One strength, and the mean loss on the rows that its folds held out."""

    strength: float
    held_out_loss: float


@dataclass(frozen=True)
class PenalisedFit:
    objective: Objective
    solution: Solution
    penalty: ElasticNet
    trials: tuple[Trial, ...]


def fit_penalised(engine: Engine, likelihood: Likelihood, penalty: ElasticNet) -> PenalisedFit:
    encoding = engine.design.encoding
    if isinstance(likelihood, Multinomial):
        likelihood = Multinomial(encoding.width, likelihood.labels, symmetric=True)
    deviations = column_deviations(engine) if penalty.standardize or penalty.strength is None else None
    scales = deviations.copy() if deviations is not None and penalty.standardize else np.ones(encoding.width)
    kept = (encoding.spans > 0) & (scales > 0)
    kept[0], scales[0] = encoding.intercept, 0
    problem = Problem(engine, likelihood, kept)
    unit_ridge = problem.per_parameter(scales**2)

    trials: tuple[Trial, ...] = ()
    if penalty.strength is None:
        assert deviations is not None
        # Even the most variable column is shrunk hard at this strength.
        spread = 1.0 if penalty.standardize else float(deviations.max()) ** 2 or 1.0
        trials, start, guide = _cross_validate(problem, unit_ridge, 10 * float(engine.totals.min()) * spread)
        penalty = replace_strength(penalty, min(trials, key=lambda trial: trial.held_out_loss).strength)
    objective = Objective(problem, unit_ridge * (penalty.strength or 0))
    if not trials:
        start, guide = head_start(objective, draw_sample(engine))
    goal = Goal(1e-9, 1e-6) if problem.hessian_cost <= 1 else Goal(1e-6, 1e-2)
    return PenalisedFit(objective, problem.run(minimise(objective, start, goal, guide)), penalty, trials)


def replace_strength(penalty: ElasticNet, strength: float) -> ElasticNet:
    return ElasticNet(strength, penalty.mix, penalty.standardize)


def _cross_validate(
    problem: Problem, unit_ridge: Floats, strongest: float
) -> tuple[tuple[Trial, ...], Floats, Curvature | None]:
    """Weaken the penalty until the held-out loss stops falling. Also gives a start near the best fit.

    The folds move in step, sharing each pass and one curvature.
    """
    engine, count = problem.engine.folded()
    problem = replace(problem, engine=engine)
    points = np.tile(problem.null_point, (count, 1))
    # A fold has fewer rows, and gets as much penalty for each.
    shares = engine.reduce(lambda batch: batch.folds[0].sum(axis=1, dtype=float)) / engine.totals.sum()
    trials: list[Trial] = []
    best_loss, best_start, best_guide, misses = math.inf, problem.null_point, None, 0
    while misses < 2 and len(trials) < _MOST_STRENGTHS:
        strength = strongest * _STRENGTH_RATIO ** len(trials)
        announce(f"Cross-validating strength {strength:.3g}")
        whole = Objective(problem, strength * unit_ridge)
        guide = problem.run(whole.at(points.mean(axis=0), Detail.ROUGH)).curvature
        folds = [
            Objective(problem, share * strength * unit_ridge, fold=fold) for fold, share in enumerate(shares)
        ]
        goal = Goal(2e-3, math.inf)
        solutions = problem.run_together(
            [minimise(*pair, goal, guide) for pair in zip(folds, points, strict=True)]
        )
        points = np.array([solution.parameters for solution in solutions])
        loss, weight = engine.reduce(partial(_held_out, problem.likelihood, points))
        trials.append(Trial(strength, float(loss / weight)))
        misses = (
            0
            if trials[-1].held_out_loss < best_loss * (1 - 1e-4) - 1e-5 * trials[0].held_out_loss
            else misses + 1
        )
        if trials[-1].held_out_loss < best_loss:
            best_loss, best_start, best_guide = trials[-1].held_out_loss, points.mean(axis=0), guide
    return tuple(trials), best_start, best_guide


def _held_out(likelihood: Likelihood, points: Floats, batch: Batch) -> tuple[float, float]:
    return likelihood.slopes(batch, points, batch.folds[1])[0].sum(), batch.folds[1].sum(dtype=float)
