"""Efron's and Harrell's bootstrap correction for optimism.

The whole fit is repeated on each resample, and scored twice: on that resample, and on the training rows. The
mean gap between the two is the optimism, and is taken from the model's own apparent figure.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from oddsmith.base.arguments import whole_number
from oddsmith.base.arrays import Floats, slices
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.progress import announce, unheard
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.base.words import option
from oddsmith.decision.measures import divide
from oddsmith.engine.memory import MemoryEngine
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.equations import Equations
from oddsmith.model.fitted import FittedModel
from oddsmith.model.imputed.training import ImputedTraining
from oddsmith.model.training import Training
from oddsmith.model.validation.imputed import imputed_optimism
from oddsmith.model.validation.measures import MEASURES, log_odds_in, outcome_measures
from oddsmith.model.validation.refits import SharedRefits
from oddsmith.model.validation.resamples import Bootstrap

MOST_RESAMPLES = 100_000
_PURPOSE = "Validation by the bootstrap"
_CELLS_IN_A_BATCH = 2**15  # So that a batch's arrays stay in a core's own cache.


def validate(model: FittedModel, resamples: int, seed: int) -> pl.DataFrame:
    """Each measure's apparent value, its optimism, and the value corrected for that."""
    resamples = whole_number(resamples, "resamples", 10, MOST_RESAMPLES)
    seed = whole_number(seed, "seed", 0, 2**64)
    if (resamples, seed) not in model.validations:
        model.validations[resamples, seed] = _validation(model, resamples, seed)
    return model.validations[resamples, seed].clone()


def _validation(model: FittedModel, resamples: int, seed: int) -> pl.DataFrame:
    training = _training_to_resample(model)
    if isinstance(training, ImputedTraining):
        return _table(model.equations, *imputed_optimism(training, model.equations, resamples, seed))
    bootstrap = Bootstrap.of(training.unchanged_rows(), seed)
    return optimism_table(training, model.equations, bootstrap, bootstrap.draw, resamples)


def _training_to_resample(model: FittedModel) -> Training:
    model.abilities.require(Ability.PROBABILITIES, _PURPOSE)
    held_out = f"Fit with {option('split', (75, 25))}, and judge the model on the rows that are held out."
    if model.equations.random is not None:
        raise FitError(
            f"{_PURPOSE} would mix groups that a refit has seen with those that it hasn't. {held_out}"
        )
    if model.setup.design.has_replicates:
        raise FitError(
            f"{_PURPOSE} draws a survey's clusters again, and replicate weights don't name them. {held_out}"
        )
    if model.recalibration is not None:
        raise FitError(f"{_PURPOSE} is of the fit itself. Validate the model before it is recalibrated.")
    training = model.training(_PURPOSE)
    if not training.rows.in_memory:
        raise LimitError(
            f"{_PURPOSE} refits the model many times, and needs its rows in memory. "
            f"Fit with {option('stream', False)}; or, with so many rows, hold some out by a split."
        )
    return training


@own_threads()
def optimism_table(
    training: Training, equations: Equations, bootstrap: Bootstrap, draw: Callable[[int], Floats], count: int
) -> pl.DataFrame:
    """The table for `count` resamples, whose weights `draw` gives by their numbers."""
    outcomes = equations.family.reported_labels
    engine = training.candidates()
    assert isinstance(engine, MemoryEngine)
    shared = SharedRefits.of(training.estimate())

    def refitted(weights: Floats) -> Floats:
        """(outcomes, rows). NaN if the resample lacks a class, or can't be fitted for another reason."""
        if np.bincount(bootstrap.labels, weights, len(equations.labels)).all():
            try:
                with unheard():
                    return log_odds_in(training.repeat_fit(engine.reweighted(weights)), engine)
            except (DataError, FitError):
                pass
        return np.full((len(outcomes), engine.rows), np.nan)

    def gaps(numbers: slice) -> Floats:
        """(outcomes, measures, resamples)."""
        weights = np.array([draw(number) for number in range(count)[numbers]])
        log_odds = np.empty((len(outcomes), *weights.shape))
        is_fitted = np.zeros(len(weights), dtype=bool)
        if shared is not None:
            log_odds[0], is_fitted = shared.fit(weights)
        for place in np.flatnonzero(~is_fitted):
            log_odds[:, place] = refitted(weights[place])
        own, original = outcome_measures(log_odds, bootstrap.labels, outcomes, [weights, bootstrap.weights])
        return np.where(np.isnan(log_odds[:, None, :, 0]), np.nan, own - original)

    # A full refit is long, so those go one at a time.
    size = max(_CELLS_IN_A_BATCH // engine.rows, 1) if shared else 1
    found = []
    for batch in in_threads(gaps, list(slices(count, size))):
        found.append(batch)
        announce(f"Validating: resample {min(len(found) * size, count):,} of {count:,}")
    fitted = log_odds_in(equations, engine)[:, None]
    apparent = outcome_measures(fitted, bootstrap.labels, outcomes, [bootstrap.weights])
    return _table(equations, apparent, np.concatenate(found, axis=-1))


def _table(equations: Equations, apparent: Floats, gaps: Floats) -> pl.DataFrame:
    """From a figure for each outcome and measure, and its gap in each resample."""
    outcomes = equations.family.reported_labels
    apparent = apparent.ravel()
    gaps = gaps.reshape(len(apparent), -1)
    used = np.isfinite(gaps).sum(axis=1)
    optimism = divide(np.where(np.isfinite(gaps), gaps, 0).sum(axis=1), used)
    optimism[used < gaps.shape[1] / 2] = np.nan  # The resamples that remain would be a biased few.
    names = {"measure": pl.Series(MEASURES * len(outcomes))}
    if len(outcomes) > 1:
        names = {
            "outcome": pl.Series([equations.label_names[each] for each in outcomes for _ in MEASURES])
        } | names
    figures = {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism}
    return frame({**names, **figures, "resamples": used})
