"""Figures of a whole set of scores that need no threshold, and the notes on those scores."""

import math

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.decision.measures import LOSS_MEASURES, entropy, inner
from oddsmith.decision.notes import (
    BinnedScores,
    OnlyOneLabel,
    RankingNote,
    RanksBackwards,
    ReplicatesNotAtHand,
    RowsWithoutScores,
    ScoresOfFittedRows,
)
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.uncertainty.ranking import auc_interval, independent_counts
from oddsmith.notes.note import Note

LOSSES = ("log", "squared", "absolute")
_ONCE_IN_A_THOUSAND = 3.09  # The normal quantile.


def row_losses(own_log_odds: Floats) -> Floats:
    """Each of LOSSES, for rows that give these log-odds to the label that they have."""
    shortfall = sigmoid(-own_log_odds)
    return np.stack([softplus(-own_log_odds), shortfall * shortfall, shortfall])


def loss_measures(sample: Sample) -> dict[str, float]:
    """Each of LOSS_MEASURES; NaN unless the scores stand for probabilities."""
    sweep = sample.swept
    if not (sample.has_probabilities and sweep.last):
        return dict.fromkeys(LOSS_MEASURES, math.nan)

    def block_totals(block: slice) -> Floats:
        log_odds = sample.log_odds(0.0 - sweep.keys[block])
        totals = np.zeros(len(LOSSES))
        for sign, counts in zip((1, -1), sweep.steps(block), strict=True):
            # A loss may be infinite where no row bears it.
            present = np.flatnonzero(counts > 0)
            totals += inner(row_losses(sign * log_odds[present]), counts[present].astype(np.float64))
        return totals

    totals = np.sum(list(in_threads(block_totals, blocks(sweep.last))), axis=0)
    means = dict(zip(LOSSES, totals / sample.n, strict=True))
    null_loss = entropy(sweep.events, sweep.others)
    return {
        name: float(measure.finish(means[measure.loss], null_loss)) for name, measure in LOSS_MEASURES.items()
    }


def measures_table(sample: Sample, level: float, plain: bool) -> pl.DataFrame:
    """One row with the figures of the ranking and of the probabilities. `plain` is as for `auc_interval`."""
    sweep = sample.swept
    _ = sweep.tp  # Several passes follow, so the totals are worth keeping.
    lower, upper = auc_interval(sample, level, plain=plain)
    figures = {
        "n": sample.n,
        "events": sweep.events,
        "unscored": sample.unscored,
        "auc": sample.ranking_auc,
        "auc_lower": lower,
        "auc_upper": upper,
        "average_precision": sweep.measure("average_precision"),
        "ks": sweep.measure("ks"),
        **loss_measures(sample),
    }
    return frame({name: np.array([value]) for name, value in figures.items()})


def ranking_note(sample: Sample) -> RankingNote | None:
    """Why these scores can't rank the labels, if they can't."""
    sweep = sample.swept
    other, event = sample.labels
    if not (sweep.events and sweep.others):
        absent = other if sweep.events else event
        return OnlyOneLabel(
            rows=float(sample.n),
            has_events=bool(sweep.events),
            absent=None if absent is None else str(absent),
        )
    if sample.ranking_auc < 0.5:
        return RanksBackwards(
            auc=sample.ranking_auc, event=str(event), lower=sample.lower, own_scale=sample.scale == "score"
        )
    return None


def surely_backwards(sample: Sample) -> bool:
    """Whether AUC is further below one half than chance allows, by Mann and Whitney's test at 0.001."""
    events, others = independent_counts(sample)
    null_error = math.sqrt((events + others + 1) / (12 * events * others))
    return 0.5 - sample.ranking_auc > _ONCE_IN_A_THOUSAND * null_error


def notes_on(sample: Sample) -> tuple[Note, ...]:
    """The notes on reading the scores, and then those on the scores themselves."""
    sweep = sample.swept
    notes = list(sample.source_notes)
    if (note := ranking_note(sample)) is not None:
        notes.append(note)
    if sample.unscored:
        notes.append(RowsWithoutScores(rows=sample.unscored, events=sample.unscored_events))
    if sample.fitted:
        notes.append(ScoresOfFittedRows())
    if sample.survey is not None and sample.survey.lacks_replicates:
        notes.append(ReplicatesNotAtHand())
    if sample.binned_up_to is not None and sweep.events and sweep.others:
        # A pair that shares a bin counts one half, where it should count 0 or 1.
        tied_pairs = inner(np.diff(sweep.tp) / sweep.events, np.diff(sweep.fp))
        notes.append(BinnedScores(bins=sweep.last, auc_error=float(tied_pairs / (2 * sweep.others))))
    return tuple(notes)
