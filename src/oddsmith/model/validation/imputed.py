"""The optimism of a model that pools imputations. They look at the outcome, so each resample has its own.

The model's completed tables take turns to stand for the population. A resample is imputed only twice. A fit
that is scored in its own table also fits that table's random draws, which the mean of m fits does only 1/m as
much. So its own table has that share of the score, and the other table has the rest.
"""

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.progress import announce, unheard
from oddsmith.base.threads import own_threads
from oddsmith.engine.memory import MemoryEngine
from oddsmith.inference.equations import Equations
from oddsmith.model.imputed.training import ImputedTraining
from oddsmith.model.validation.measures import MEASURES, log_odds_in, outcome_measures
from oddsmith.model.validation.resamples import Bootstrap


@own_threads()
def imputed_optimism(
    training: ImputedTraining, equations: Equations, resamples: int, seed: int
) -> tuple[Floats, Floats]:
    """The apparent figures as (outcomes, measures), and their gaps as (outcomes, measures, resamples)."""
    outcomes = equations.family.reported_labels
    bootstrap = Bootstrap.of(next(training.completed_rows()), seed)
    apparent = []
    gaps = np.empty((len(outcomes), len(MEASURES), resamples))
    done = 0
    for first, rows in enumerate(training.completed_rows()):
        population = rows.engine
        assert isinstance(population, MemoryEngine)
        fitted = log_odds_in(equations, population)[:, None]
        apparent.append(outcome_measures(fitted, bootstrap.labels, outcomes, [bootstrap.weights])[0, ..., 0])
        for number in range(first, resamples, len(training.donors)):
            try:
                with unheard():
                    gaps[..., number] = _gaps(training, population, bootstrap, number)
            except (DataError, FitError):
                gaps[..., number] = np.nan
            done += 1
            announce(f"Validating: resample {done:,} of {resamples:,}")
    return np.mean(apparent, axis=0), gaps


def _gaps(training: ImputedTraining, population: MemoryEngine, bootstrap: Bootstrap, number: int) -> Floats:
    """(outcomes, measures): how much better the refits do in this resample than in the population."""
    family = training.equations.family
    outcomes = family.reported_labels
    weights = bootstrap.draw(number)
    if not np.bincount(bootstrap.labels, weights, family.labels).all():
        return np.full((len(outcomes), len(MEASURES)), np.nan)
    drawn = np.flatnonzero(weights)
    selection = training.rows.partitions.whole().training.narrowed(drawn, weights[drawn])
    tables = list(training.imputed_afresh(selection, 2, seed=[bootstrap.seed, number]))
    fits = [training.repeat_fit(table) for table in tables]

    def measured(engines: list[MemoryEngine], labels: Integers, own_weights: Floats) -> Floats:
        log_odds = np.stack(list(map(log_odds_in, fits, engines)), axis=1)
        return np.asarray(outcome_measures(log_odds, labels, outcomes, [own_weights])[0].mean(axis=-1))

    own = measured(tables, bootstrap.labels[drawn], weights[drawn])
    other = measured(tables[::-1], bootstrap.labels[drawn], weights[drawn])
    in_resample = other + (own - other) / len(training.donors)
    return in_resample - measured([population] * 2, bootstrap.labels, bootstrap.weights)
