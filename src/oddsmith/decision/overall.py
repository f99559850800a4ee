"""Figures of a whole set of scores, which need no threshold."""

import math
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.base.words import amount, counted, option
from oddsmith.decision.measures import LOSS_MEASURES, RANK_MEASURES, entropy, inner
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.uncertainty.ranking import auc_interval, independent_counts
from oddsmith.notes.note import Note, TextNote

LOSSES = ("log", "squared", "absolute")


def losses(logits: Floats) -> Floats:
    """Each of LOSSES for a row whose own label has these logits."""
    miss = sigmoid(-logits)
    return np.stack([softplus(-logits), miss * miss, miss])


def weighted_losses(logits: Floats, counts: Numbers) -> Floats:
    """Losses times counts. A loss may be infinite where there is no row to bear it."""
    return losses(np.where(counts > 0, logits, 0.0)) * counts


def loss_measures(sample: Sample) -> dict[str, float]:
    sweep = sample.swept
    if not (sample.has_probabilities and sweep.last):
        return dict.fromkeys(LOSS_MEASURES, math.nan)

    def total(block: slice) -> Any:
        logits, sums = sample.logits(0.0 - sweep.keys[block]), 0.0
        for sign, counts in zip((1, -1), sweep.steps(block), strict=True):
            present = np.flatnonzero(counts > 0)
            sums = sums + inner(losses(sign * logits[present]), counts[present].astype(np.float64))
        return sums

    means = dict(
        zip(LOSSES, np.sum(list(in_threads(total, blocks(sweep.last))), axis=0) / sample.n, strict=True)
    )
    null = entropy(sweep.events, sweep.others)
    return {name: float(measure.finish(means[measure.loss], null)) for name, measure in LOSS_MEASURES.items()}


def measures_table(sample: Sample, level: float, plain: bool) -> pl.DataFrame:
    sweep = sample.swept
    _ = sweep.tp  # Several passes follow, so the totals are worth keeping.
    ranks = {name: sweep.measure(name) for name in RANK_MEASURES}
    lower, upper = auc_interval(sample, level, plain=plain)
    figures = {
        "n": sample.n,
        "events": sweep.events,
        "unscored": sample.unscored,
        "auc": ranks.pop("auc"),
        "auc_lower": lower,
        "auc_upper": upper,
        **ranks,
        **loss_measures(sample),
    }
    return frame({name: np.array([value]) for name, value in figures.items()})


def ranking_note(sample: Sample) -> Note | None:
    """Why these scores can't rank the labels, if they can't."""
    sweep = sample.swept
    other, event = sample.labels
    if not (sweep.events and sweep.others):
        if sample.n:
            absent = "non-event" if sweep.events else "event"
            label = other if sweep.events else event
            found = f"Only one label is among the {counted(sample.n, 'scored row')}: there is no {absent}"
            found += "" if label is None else f" ({label})"
        else:
            found = "No row has both a label and a score"
        return TextNote(
            kind="one_label", columns=(), text=f"{found}, so ranking is undefined. Use rows with both labels."
        )
    if sample.ranking_auc < 0.5:
        side = "higher" if sample.lower else "lower"
        remedy = f"say so with {option('direction', side)}" if sample.scale == "score" else "reverse them"
        return TextNote(
            kind="backwards",
            columns=(),
            text=f"These scores rank backwards (AUC {sample.ranking_auc:.3f}): rows labelled {event} tend to "
            f"score {side} than the others. Scores are never flipped: check which label is the event, or "
            f"{remedy}.",
        )
    return None


def surely_backwards(sample: Sample) -> bool:
    """Whether AUC is further below one half than scores that know nothing would give once in a thousand."""
    events, others = independent_counts(sample)
    return 0.5 - sample.ranking_auc > 3.09 * math.sqrt((events + others + 1) / (12 * events * others))


def notes(sample: Sample) -> tuple[Note, ...]:
    found = [*sample.source_notes, ranking_note(sample)]
    if sample.unscored:
        message = f"The counts leave out {counted(sample.unscored, 'row')} that couldn't be scored."
        if events := sample.unscored_events:
            message += f" The events among them ({amount(events)}) count as misses towards a recall limit."
        found.append(TextNote(kind="unscored", columns=(), text=message))
    if sample.fitted:
        found.append(
            TextNote(
                kind="fitted_rows",
                columns=(),
                text="The model was fitted to these rows, so the figures flatter it.",
            )
        )
    if sample.binned_up_to is not None and sample.swept.events and sample.swept.others:
        bound = inner(np.diff(sample.swept.tp) / sample.swept.events, np.diff(sample.swept.fp))
        message = (
            f"The scores are held in {counted(sample.swept.last, 'bin')}. Counts are exact at the thresholds "
            f"shown, and AUC is within {bound / (2 * sample.swept.others):.2g} of its exact value."
        )
        found.append(TextNote(kind="binned", columns=(), text=message))
    return tuple(note for note in found if note)
