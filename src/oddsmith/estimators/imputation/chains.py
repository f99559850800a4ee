"""Chained equations that are compatible with the formula (Bartlett, Seaman, White and Carpenter, 2015).

By Bayes's rule, a missing x should be drawn from

    p(x | the other predictors) times p(outcome | x, the other predictors).

The first factor is a regression of x, which proposes candidates. The second is the formula's own model, which
chooses among them. So the outcome bears on every imputed value just as the formula says that it does, through
whatever curves, interactions and link it has. Each chain starts from random values, and visits the incomplete
columns in turn, drawing all parameters afresh at each iteration.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.estimators.imputation.draws import LogisticFit
from oddsmith.estimators.imputation.gaps import IncompleteColumn, ObservedRows
from oddsmith.estimators.imputation.iterations import missing_share
from oddsmith.estimators.imputation.matrix import CompletedMatrix
from oddsmith.estimators.imputation.proposals import Candidates, Proposal, proposal_for
from oddsmith.estimators.imputation.survey import WeightRegression
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.prepare.gaps import Donors, Filling

# A column with so few gaps hardly moves the regressions, so it is visited only every few iterations.
_SLIGHT_SHARE = 0.02
_SLIGHT_PERIOD = 3


@own_threads()
def impute(rows: ObservedRows, imputations: int, iterations: int, seed: int | list[int]) -> list[Donors]:
    """The donors of each imputation, by their rows in the table. Threads don't change them."""
    first, *seeds = np.random.SeedSequence(seed).spawn(imputations + 1)
    start = _Start.of(rows, np.random.default_rng(first))

    def run(own_seed: np.random.SeedSequence) -> Donors:
        donors = _run_chain(start, iterations, np.random.default_rng(own_seed))
        return {column.name: _filling(rows, column, donors[column.name]) for column in rows.incomplete}

    return list(in_threads(run, seeds))


def _filling(rows: ObservedRows, column: IncompleteColumn, donors: Integers) -> Filling:
    sources = np.concatenate([rows.source_rows, rows.table.height + np.arange(len(column.unobserved))])
    return Filling(sources[column.gaps], sources[donors[column.gaps]], column.unobserved)


class _Start(Struct, frozen=True):
    """The regressions in one randomly completed table. They spare each chain most of its first fits."""

    matrix: CompletedMatrix
    outcome: LogisticFit
    proposals: list[Proposal]

    @classmethod
    def of(cls, rows: ObservedRows, random: np.random.Generator) -> "_Start":
        matrix = CompletedMatrix.at_random(rows, random)
        family = rows.family.with_width(len(matrix.columns))
        outcome = LogisticFit.of(family, _outcome_block(matrix), matrix.is_level)
        return cls(matrix, outcome, [proposal_for(column, matrix) for column in rows.incomplete])


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def _run_chain(start: _Start, iterations: int, random: np.random.Generator) -> dict[str, Integers]:
    matrix = start.matrix.restarted(random)
    rows = matrix.rows
    outcome = start.outcome
    proposals = list(start.proposals)
    is_slight = [missing_share(rows, column) < _SLIGHT_SHARE for column in rows.incomplete]
    for remaining in reversed(range(iterations)):
        matrix.refresh_cluster_means()
        weights = _random_weights(rows, random)
        block = _outcome_block(matrix)
        outcome = outcome.following(block)
        coefficients = outcome.draw(block, weights)
        survey = None if rows.sampling_weights is None else WeightRegression.drawn(matrix, weights)
        for place, column in enumerate(rows.incomplete):
            if remaining % _SLIGHT_PERIOD and is_slight[place]:
                continue
            proposals[place] = proposals[place].following(matrix)
            candidates = proposals[place].candidates(matrix, weights, random)
            likelihoods = _outcome_log_likelihoods(matrix, coefficients, column, candidates.donors)
            if survey is not None:
                likelihoods += survey.log_likelihoods(matrix, column, candidates.donors)
            matrix.fill(column, _choose(candidates, likelihoods, random))
    return matrix.donors


def _outcome_block(matrix: CompletedMatrix) -> Block:
    rows = matrix.rows
    return Block(MatrixBlock.of_columns(matrix.columns), rows.labels, rows.weights, rows.offset)


def _random_weights(rows: ObservedRows, random: np.random.Generator) -> Floats:
    """The Bayesian bootstrap's: an exponential draw for each cluster, or else for each subject of a row."""
    draws: Floats
    if rows.units is not None:
        draws = random.standard_exponential(rows.units.max() + 1)[rows.units]
    elif rows.weights is None or rows.sampling_weights is not None:
        draws = random.standard_exponential(rows.count)
    else:
        return np.asarray(random.standard_gamma(rows.weights))
    return draws if rows.weights is None else draws * rows.weights


def _outcome_log_likelihoods(
    matrix: CompletedMatrix, coefficients: Floats, column: IncompleteColumn, donors: Integers
) -> Floats:
    """(candidates, gaps). A candidate that leaves the formula undefined has no chance."""
    rows = matrix.rows
    linear_predictors = matrix.products(coefficients, column, donors)
    if rows.offset is not None:
        linear_predictors += rows.offset[column.gaps]
    flat = linear_predictors.reshape(len(coefficients), -1)
    labels = np.tile(rows.labels[column.gaps], len(donors))
    likelihoods = rows.family.own_log_probabilities(flat, labels)
    return np.where(np.isfinite(flat[0]), likelihoods, -np.inf).reshape(donors.shape)


def _choose(candidates: Candidates, log_likelihoods: Floats, random: np.random.Generator) -> Integers:
    """One donor for each gap, in proportion to its weight times its likelihood, by Gumbel's trick."""
    scores = (
        candidates.log_weights + log_likelihoods - np.log(random.standard_exponential(log_likelihoods.shape))
    )
    scores[np.isnan(scores)] = -np.inf
    return np.asarray(candidates.donors[scores.argmax(axis=0), np.arange(scores.shape[1])])
