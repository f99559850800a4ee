"""Assigns training rows to folds for cross-validation: stratified, by subject, or forward in time."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.sampling.counts import in_use
from oddsmith.sampling.grouped_splits import parts_by_subject, parts_by_time, subject_counts
from oddsmith.sampling.ranks import Ranks, divide_by_rank, divides_rows, parts_by_rank
from oddsmith.sampling.splits import FOLD_STREAM, Selection, check_seed

FOLDS = 5


class Folds(Struct, frozen=True):
    """Shaped (folds, rows): each row's weight among those that a fold fits, and those that it holds out."""

    fit: Numbers
    held: Numbers

    def fitted_rows(self, fold: int, selection: Selection) -> Selection:
        """The rows that one fold fits, of the `selection` that these folds divide."""
        places = np.flatnonzero(self.fit[fold])
        return selection.narrowed(places, None if selection.weights is None else self.fit[fold, places])


def make_folds(
    labels: Integers,
    weights: Floats | None,
    *,
    seed: int,
    subjects: Integers | None = None,
    times: Numbers | None = None,
    ranks: Ranks | None = None,
) -> Folds:
    """Folds whose fitted rows always hold every class. The arguments are those of `split_rows`.

    So some rows may never be held out: the earliest in time, and those of a class with one row or subject.
    """
    check_seed(seed)
    labels = in_use(labels, weights)
    if times is not None:
        return _forward_folds(labels, weights, times, subjects)
    if subjects is not None:
        held = _held_by_subject(labels, weights, seed, subjects)
    else:
        held = _held_by_rank(labels, weights, seed, ranks)
    return Folds(weighted(labels >= 0, weights) - held, held)


def fold_count(sizes: Numbers, noun: str) -> int:
    """Five, or fewer if a class couldn't be in each. `sizes` counts each class's rows or subjects."""
    if not (sizes > 1).any():
        raise DataError(f"Cross-validation needs a label with two {noun}.")
    return int(min(FOLDS, sizes[sizes > 1].min()))


def weighted(chosen: Flags, weights: Floats | None) -> Numbers:
    """The weight of each chosen row, and zero for the others."""
    return chosen.view(np.uint8) if weights is None else chosen * weights


def _held_by_rank(labels: Integers, weights: Floats | None, seed: int, ranks: Ranks | None) -> Numbers:
    """The weights that each stratified fold holds out."""
    frequencies = weights if weights is not None and divides_rows(weights, ranks) else None
    sizes = np.bincount(labels + 1, frequencies)[1:] if ranks is None else ranks.totals
    count = fold_count(sizes, "rows")
    shares = [1 / count] * count
    if frequencies is not None:
        held = divide_by_rank(labels, frequencies, shares, seed, FOLD_STREAM, ranks)
    else:
        folds = parts_by_rank(labels, shares, seed, FOLD_STREAM, ranks)
        held = weighted(folds == np.arange(count, dtype=np.int8)[:, None], weights)
    for lone_class in np.flatnonzero(sizes == 1):
        held[:, labels == lone_class] = 0
    return held


def _held_by_subject(labels: Integers, weights: Floats | None, seed: int, subjects: Integers) -> Numbers:
    """The weights that each fold of whole subjects holds out."""
    sizes = subject_counts(labels, subjects)
    count = fold_count(sizes, "subjects")
    random = np.random.default_rng([seed, FOLD_STREAM])
    folds = parts_by_subject(labels, weights, [1 / count] * count, subjects, random)
    held = weighted(folds == np.arange(count)[:, None], weights)
    # Where a fold holds out all of a class, it fits those subjects instead.
    for label in np.flatnonzero(sizes):
        rows = np.flatnonzero(labels == label)
        for fold in np.flatnonzero(held[:, rows].all(axis=1)):
            held[fold, rows] = 0
            held[fold, np.isin(subjects, subjects[rows]) & (subjects >= 0)] = 0
    return held


def _forward_folds(
    labels: Integers, weights: Floats | None, times: Numbers, subjects: Integers | None
) -> Folds:
    """Cut time into periods. Each fold fits the periods before the one that it holds out."""
    shares = [1 / (FOLDS + 1)] * (FOLDS + 1)
    periods = parts_by_time(labels, weights, shares, times, subjects, exact=False)
    used = labels >= 0
    classes = np.flatnonzero(np.bincount(labels[used]))
    all_seen = max(periods[labels == label].min() for label in classes)
    held_periods = np.arange(all_seen + 1, int(periods.max()) + 1)[:, None]
    if not len(held_periods):
        raise DataError(
            "Cross-validation in time order needs every label to occur before the last training period, "
            "and one doesn't. Give training a larger share, or split without time."
        )
    return Folds(
        fit=weighted(used & (periods < held_periods), weights),
        held=weighted(periods == held_periods, weights),
    )
