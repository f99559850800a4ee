"""Fits under a penalty, with its strength chosen by cross-validation when none is given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.objective import Objective
from oddsmith.solve.penalised.path import Shrinkage
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.solve.penalised.row_space import RowSpace

_MOST_STRENGTHS = 100
# Held-out losses need far less precision than estimates do.
_FOLD_TOLERANCE = 4e-3


@dataclass(frozen=True)
class Trial:
    """One strength, and the mean loss on the rows that its folds held out."""

    strength: float
    held_out_loss: float


@dataclass(frozen=True)
class PenalisedFit:
    """`objective` is the smooth part of what was minimised, and `charge` the whole penalty at the minimum."""

    objective: Objective
    parameters: Floats
    charge: float
    penalty: ElasticNet
    trials: tuple[Trial, ...]


def fit_penalised(engine: Engine, family: Family, penalty: ElasticNet) -> PenalisedFit:
    if penalty.strength is None and penalty.standardize is True:
        penalty = penalty.at(None, "common")
    shrinkage = Shrinkage.of(engine, family, penalty)
    space = RowSpace.of(shrinkage)
    strength, start = penalty.strength, None
    trials: list[Trial] = []
    if strength is None:
        strength, start, trials = _cross_validate(shrinkage, space.small if space else shrinkage)
    if space:
        start = space.lift(space.small.fit_alone(strength, start, margin=30))
    parameters = shrinkage.fit_alone(strength, start)
    return PenalisedFit(
        shrinkage.objective(strength),
        parameters,
        shrinkage.charge(strength, parameters),
        penalty.at(strength, shrinkage.standardize),
        tuple(sorted(trials, key=lambda trial: -trial.strength)),
    )


def _cross_validate(whole: Shrinkage, fitted: Shrinkage) -> tuple[float, Floats | None, list[Trial]]:
    """The strength with the least held-out loss, a start near its fit, and all that were tried.

    Strengths weaken until the loss stops falling. Ridge has no strongest, so it may then look the other way.
    `fitted` is the `whole` problem or its stand-in.
    """
    engine = fitted.problem.engine
    try:
        folded = fitted.on(engine.folded()[0])
    except DataError:
        if engine.rows > whole.problem.family.labels:
            raise
        return 1.0, None, []  # With one row for each label, none can be held out.
    # A ridge strength goes as the square of a column's units, and a lasso's as the units themselves.
    power, patience = (1, 3) if whole.mix else (2, 2)
    ratio = 10 ** (-1 / 8) if whole.mix else 10 ** (-1 / 2)
    # A level loss means nothing until the columns in the smallest units have had their chance.
    all_in_play = whole.strongest * (whole.spreads.min() / whole.spreads.max()) ** power
    if whole.standardize == "common":
        all_in_play /= 10  # A rare level has few rows to show its worth in, even then.
    search = _Search(max(float(engine.totals.sum()), engine.rows), patience)
    search.follow(_trials(folded, whole.strongest, ratio), all_in_play)
    if not whole.mix and search.best is search.trials[0]:
        search.follow(_trials(folded, whole.strongest / ratio, 1 / ratio), np.inf)
    return search.best.strength, search.start, search.trials


class _Search:
    """The trials so far. A later one is best only if it is better by enough to matter.

    On separable rows the loss falls for ever. But n rows, all predicted rightly, support a probability of
    only (n + 1) / (n + 2), by Laplace's rule of succession, and the search ends at that loss.
    """

    best: Trial
    start: Floats

    def __init__(self, rows: float, patience: int) -> None:
        self.trials: list[Trial] = []
        self._margin, self._floor, self._patience = 0.02 / rows, math.log1p(1 / (rows + 1)), patience

    def follow(self, trials: Iterator[tuple[Trial, Floats]], all_in_play: float) -> None:
        misses = 0
        for trial, start in trials:
            if not self.trials or trial.held_out_loss < self.best.held_out_loss * (1 - 1e-5) - self._margin:
                self.best, self.start, misses = trial, start, 0
            elif trial.strength <= all_in_play or trial.held_out_loss > 1.05 * self.best.held_out_loss:
                misses += 1
            self.trials.append(trial)
            if misses == self._patience or self.best.held_out_loss <= self._floor:
                return


def _trials(shrinkage: Shrinkage, first: float, ratio: float) -> Iterator[tuple[Trial, Floats]]:
    """Each strength in turn, with the mean of its folds' fits."""
    engine, family = shrinkage.problem.engine, shrinkage.problem.family
    shares = engine.reduce(lambda batch: batch.folds[0].sum(axis=1, dtype=float)) / engine.totals.sum()
    histories: list[list[tuple[float, Floats]]] = [[] for _ in shares]
    for strength in (first * ratio ** np.arange(_MOST_STRENGTHS)).tolist():
        announce(f"Cross-validating strength {strength:.3g}")
        starts = np.array([shrinkage.extrapolate(history, strength) for history in histories])
        points = shrinkage.fit([strength] * len(shares), starts, _FOLD_TOLERANCE, shares)
        histories = [[*each[-1:], (strength, point)] for each, point in zip(histories, points, strict=True)]
        loss, weight = engine.reduce(partial(_held_out, family, points))
        yield Trial(strength, float(loss / weight) if weight else 0.0), points.mean(axis=0)


def _held_out(family: Family, points: Floats, batch: Block) -> tuple[float, float]:
    """Each fold's loss on the rows that it held out, in all, and their weight."""
    logits = batch.matrix.times(points[:, family.layout].reshape(-1, family.layout.shape[1]))
    folds, rows = np.divmod(np.flatnonzero(batch.folds[1] > 0), len(batch.labels))
    held = logits.reshape(len(points), len(family.layout), -1)[folds, :, rows].T
    held = held if batch.offset is None else held + batch.offset[rows]
    weights = batch.folds[1][folds, rows].astype(float)
    return -float(family.own_log_probabilities(held, batch.labels[rows]) @ weights), float(weights.sum())
