"""Chooses a penalty's strength by the loss on held-out folds."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.penalised.problem import PathPoint, PenalisedProblem

_MOST_STRENGTHS = 100
# Held-out losses need far less precision than estimates do.
_FOLD_TOLERANCE = 4e-3
# To count as better, a trial must lower the summed loss by this much, and by this share of itself besides.
_LEAST_GAIN = 0.02
_LEAST_RELATIVE_GAIN = 1e-5
# A trial with this many times the best loss is clearly worse.
_CLEARLY_WORSE = 1.05


class Trial(Struct, frozen=True):
    """One strength, and the mean loss on the rows that its folds held out."""

    strength: float
    held_out_loss: float


class Tuning(Struct, frozen=True):
    """The chosen strength, a start near its fit, and every trial, strongest first."""

    strength: float
    start: Floats | None = None
    trials: tuple[Trial, ...] = ()


class _Grid(Struct, frozen=True):
    """The strengths to try.

    Attributes:
        ratio: of each strength to the one before.
        patience: how many in a row may fail to improve.
        power: the power of a column's units that the strength goes as.
    """

    ratio: float
    patience: int
    power: int


_RIDGE_GRID = _Grid(ratio=10 ** (-1 / 2), patience=2, power=2)
_LASSO_GRID = _Grid(ratio=10 ** (-1 / 8), patience=3, power=1)


def cross_validate(whole: PenalisedProblem, fitted: PenalisedProblem) -> Tuning:
    """Weaken the penalty until the held-out loss stops falling. `fitted` is `whole`, or its stand-in."""
    engine = fitted.problem.engine
    try:
        folded_engine, _ = engine.folded()
    except DataError:
        if engine.rows > whole.problem.family.labels:
            raise
        return Tuning(strength=1.0)  # With one row for each label, none can be held out.
    folded = fitted.on(folded_engine)

    grid = _LASSO_GRID if whole.has_lasso else _RIDGE_GRID
    # A level loss means nothing until the columns in the smallest units have had their chance.
    all_in_play = whole.strongest * (whole.spreads.min() / whole.spreads.max()) ** grid.power
    if whole.standardize == "common":
        all_in_play /= 10  # A rare level has few rows to show its worth in, even then.

    search = _StrengthSearch(max(float(engine.totals.sum()), engine.rows), grid.patience)
    search.follow(_trials(folded, whole.strongest, grid.ratio), all_in_play)
    # No ridge zeroes every slope, so the best may be stronger than the first.
    if not whole.has_lasso and search.best is search.trials[0]:
        search.follow(_trials(folded, whole.strongest / grid.ratio, 1 / grid.ratio), math.inf)
    trials = sorted(search.trials, key=lambda trial: -trial.strength)
    return Tuning(search.best.strength, search.start, tuple(trials))


class _StrengthSearch:
    """The trials so far. A later one is best only if it is better by enough to matter."""

    best: Trial
    start: Floats

    def __init__(self, rows: float, patience: int) -> None:
        self.trials: list[Trial] = []
        self._patience = patience
        self._margin = _LEAST_GAIN / rows
        # On separable rows the loss falls for ever. But n rows, all predicted rightly, support a probability
        # of only (n + 1) / (n + 2), by Laplace's rule of succession.
        self._least_loss = math.log1p(1 / (rows + 1))

    def follow(self, trials: Iterator[tuple[Trial, Floats]], all_in_play: float) -> None:
        """Take trials until patience runs out. Above `all_in_play`, only a clearly worse one uses it up."""
        misses = 0
        for trial, start in trials:
            if self._is_best(trial):
                self.best = trial
                self.start = start
                misses = 0
            elif (
                trial.strength <= all_in_play
                or trial.held_out_loss > _CLEARLY_WORSE * self.best.held_out_loss
            ):
                misses += 1
            self.trials.append(trial)
            if misses == self._patience or self.best.held_out_loss <= self._least_loss:
                return

    def _is_best(self, trial: Trial) -> bool:
        if not self.trials:
            return True
        return trial.held_out_loss < self.best.held_out_loss * (1 - _LEAST_RELATIVE_GAIN) - self._margin


def _trials(folded: PenalisedProblem, first: float, ratio: float) -> Iterator[tuple[Trial, Floats]]:
    """Each strength in turn, with the mean of its folds' fits."""
    engine = folded.problem.engine
    # A block's `folds` are the weights that each fold fits, and then those that it holds out.
    shares = engine.reduce(lambda block: block.folds[0].sum(axis=1, dtype=float)) / engine.totals.sum()
    histories: list[list[PathPoint]] = [[] for _ in shares]
    for strength in (first * ratio ** np.arange(_MOST_STRENGTHS)).tolist():
        announce(f"Cross-validating strength {strength:.3g}")
        starts = np.array([folded.extrapolate(history, strength) for history in histories])
        points = folded.fit_together([strength] * len(shares), starts, _FOLD_TOLERANCE, shares)
        for history, point in zip(histories, points, strict=True):
            history[:] = [*history[-1:], PathPoint(strength, point)]
        loss, weight = engine.reduce(partial(_held_out_loss, folded.problem.family, points))
        yield Trial(strength, float(loss / weight) if weight else 0.0), points.mean(axis=0)


def _held_out_loss(family: Family, points: Floats, block: Block) -> tuple[float, float]:
    """The folds' total loss on the rows that they held out, and the weight of those rows."""
    equations, width = family.layout.shape
    every = block.matrix.times(points[:, family.layout].reshape(-1, width))
    held_out_weights = block.folds[1]
    folds, rows = np.divmod(np.flatnonzero(held_out_weights > 0), len(block.labels))
    linear_predictors = every.reshape(len(points), equations, -1)[folds, :, rows].T
    if block.offset is not None:
        linear_predictors = linear_predictors + block.offset[rows]
    weights = held_out_weights[folds, rows].astype(float)
    log_probabilities = family.own_log_probabilities(linear_predictors, block.labels[rows])
    return -float(log_probabilities @ weights), float(weights.sum())
