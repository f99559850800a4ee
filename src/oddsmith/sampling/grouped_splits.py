"""Splits rows that must stay together: those of one subject, or of one moment in time."""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted

# How far a part may stray from its share so that a cut in time splits no subject.
_SLACK = 0.1


def parts_by_subject(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    subjects: Integers,
    random: np.random.Generator,
) -> Integers:
    """Each row's part, or -1 where it has no label. Subjects stay whole, and classes as even as they allow.

    A row of subject -1 is a subject by itself.
    """
    rows = np.flatnonzero(labels >= 0)
    owners = _renumbered(subjects[rows])
    sizes = _subjects_by_classes(owners, labels[rows], None if weights is None else weights[rows])
    if len(sizes) < len(shares):
        raise DataError(
            f"{counted(len(sizes), 'subject')} can't fill {len(shares)} parts, as each stays whole. "
            "Split by a column with more values."
        )
    sizes = sizes[:, sizes.any(axis=0)]
    sizes /= sizes.sum(axis=0)
    # Among few subjects one shuffle can be badly out of balance, so take the best of several.
    tries = [_shuffle_subjects(sizes, shares, random) for _ in range(min(40, 1 + 4000 // len(sizes)))]
    best = min(tries, key=lambda tried: _imbalance(tried, sizes, shares))
    parts = np.full(len(labels), -1, dtype=np.int8)
    parts[rows] = best[owners]
    return parts


def subject_counts(labels: Integers, subjects: Integers) -> Integers:
    """How many subjects have rows of each class."""
    rows = np.flatnonzero(labels >= 0)
    sizes = _subjects_by_classes(_renumbered(subjects[rows]), labels[rows], None)
    counts: Integers = np.count_nonzero(sizes, axis=0)
    return counts


def _renumbered(subjects: Integers) -> Integers:
    """Subjects numbered from 0 without gaps, with a new number for each -1."""
    owners = subjects.astype(np.int64)
    unknown = np.flatnonzero(owners < 0)
    owners[unknown] = owners.max(initial=0) + 1 + np.arange(len(unknown))
    if owners.max(initial=0) > 8 * len(owners):
        return np.unique(owners, return_inverse=True)[1]
    numbers: Integers = np.cumsum(np.bincount(owners) > 0) - 1
    return numbers[owners]


def _subjects_by_classes(subjects: Integers, labels: Integers, weights: Floats | None) -> Floats:
    """Each subject's weight in each class."""
    subject_count = int(subjects.max(initial=-1)) + 1
    class_count = int(labels.max(initial=0)) + 1
    sizes = np.bincount(subjects * class_count + labels, weights, subject_count * class_count)
    return sizes.reshape(subject_count, class_count).astype(np.float64)


def _shuffle_subjects(sizes: Floats, shares: Sequence[float], random: np.random.Generator) -> Integers:
    """Each subject's part.

    The subjects of the scarcest class are lined up at random, and the line is cut by the shares. Then the
    subjects that are left of the next class make up what each part is still owed of it, and so on.
    """
    parts = np.full(len(sizes), -1, dtype=np.int8)
    for label in np.argsort(np.count_nonzero(sizes, axis=0), kind="stable"):
        line = random.permutation(np.flatnonzero((parts < 0) & (sizes[:, label] > 0)))
        lengths = sizes[line, label]
        given = np.bincount(parts + 1, sizes[:, label], len(shares) + 1)[1:]
        owed = np.cumsum(np.maximum(np.array(shares) - given, 1e-12))
        points = np.cumsum(lengths) - lengths * random.random(len(line))
        parts[line] = (owed[:-1] * lengths.sum() / owed[-1]).searchsorted(points)
    for empty in np.flatnonzero(np.bincount(parts, minlength=len(shares)) == 0):
        largest = np.bincount(parts).argmax()
        parts[random.choice(np.flatnonzero(parts == largest))] = empty
    return parts


def _imbalance(parts: Integers, sizes: Floats, shares: Sequence[float]) -> tuple[int, int, float]:
    """A sort key: classes absent from the first part, classes absent from any, and the squared error."""
    given = np.array([np.bincount(parts, column, len(shares)) for column in sizes.T])
    return int((given[:, 0] == 0).sum()), int((given == 0).sum()), float(((given - shares) ** 2).sum())


def parts_by_time(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    times: Numbers,
    subjects: Integers | None,
    exact: bool = True,
) -> Integers:
    """Each row's period, or -1 where it has no label. Unless `exact`, there may be fewer than asked for."""
    rows = np.flatnonzero(labels >= 0)
    times = times[rows]
    if unknown := int(np.count_nonzero(times != times)):
        raise DataError(
            f"The split's time is missing in {counted(unknown, 'row')}, which can't be placed in the past "
            "or the future. Fill it in, or remove those rows."
        )
    starts, share_before = _possible_cuts(times, None if weights is None else weights[rows])
    fewest_cuts = len(shares) - 1 if exact else 1
    if len(starts) < fewest_cuts:
        raise DataError(
            f"The split's time has {counted(len(starts) + 1, 'different value')}, too few to fill its parts. "
            "Use a finer time, or split without it."
        )
    if subjects is not None:
        is_free = ~_divides_a_subject(starts, times, _renumbered(subjects[rows]))
        starts = starts[is_free]
        share_before = share_before[is_free]
    targets = np.cumsum(shares)[:-1]
    cuts = _nearest_cuts(share_before, targets)
    if subjects is not None and (
        len(cuts) < fewest_cuts or (exact and np.abs(share_before[cuts] - targets).max() > _SLACK)
    ):
        raise DataError(
            "The subjects' rows overlap in time, so no split keeps each subject whole and also puts the "
            "past before the future. Split by subject or by time, whichever suits the model's use."
        )
    periods = np.full(len(labels), -1, dtype=np.int8)
    periods[rows] = sum((times >= start).view(np.int8) for start in starts[cuts])
    return periods


def _possible_cuts(times: Numbers, weights: Floats | None) -> tuple[Numbers, Floats]:
    """Every distinct time but the first, and the share of the weight that lies before each."""
    if weights is None:
        ascending = np.sort(times)
        firsts = _first_places(ascending)
        return ascending[firsts], firsts / len(times)
    order = np.argsort(times)
    ascending = times[order]
    firsts = _first_places(ascending)
    running = np.cumsum(weights[order])
    return ascending[firsts], running[firsts - 1] / running[-1:]


def _first_places(ascending: Numbers) -> Integers:
    return np.flatnonzero(ascending[1:] != ascending[:-1]) + 1


def _divides_a_subject(starts: Numbers, times: Numbers, subjects: Integers) -> Flags:
    """Whether some subject has rows both before and from each of `starts`."""
    moments = starts.searchsorted(times, side="right")
    first = np.full(subjects.max() + 1, len(starts))
    last = np.zeros_like(first)
    np.minimum.at(first, subjects, moments)
    np.maximum.at(last, subjects, moments)
    size = len(starts) + 1
    under_way = np.cumsum(np.bincount(first, minlength=size) - np.bincount(last, minlength=size))
    return under_way[:-1] > 0


def _nearest_cuts(share_before: Floats, targets: Floats) -> list[int]:
    """A different cut for each target, as near to it as the others allow."""
    if len(share_before) <= len(targets):
        return list(range(len(share_before)))
    cuts: list[int] = []
    for index, target in enumerate(targets):
        low = cuts[-1] + 1 if cuts else 0
        high = len(share_before) - (len(targets) - index - 1)
        cuts.append(low + int(np.abs(share_before[low:high] - target).argmin()))
    return cuts
