"""Roles for rows that must stay together: those of one subject, or of one moment."""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted

# How far a part may stray from its share so that a cut in time splits no subject.
_SLACK = 0.1


def roles_by_subject(
    labels: Integers,
    weights: Floats | None,
    shares: Sequence[float],
    subjects: Integers,
    random: np.random.Generator,
) -> Integers:
    """Each row's part, or -1 where it has no label. A row of subject -1 is a subject by itself."""
    rows, owners, sizes = _subject_table(labels, weights, subjects)
    if len(sizes) < len(shares):
        raise DataError(
            f"{counted(len(sizes), 'subject')} can't fill {len(shares)} parts, as each stays whole. "
            "Split by a column with more values."
        )
    sizes = sizes[:, sizes.any(axis=0)]
    sizes /= sizes.sum(axis=0)
    # Among few subjects one shuffle can be badly out of balance, so take the best of several.
    tries = [_deal_subjects(sizes, shares, random) for _ in range(min(40, 1 + 4000 // len(sizes)))]
    best = min(tries, key=lambda parts: _imbalance(parts, sizes, shares))
    roles = np.full(len(labels), -1, dtype=np.int8)
    roles[rows] = best[owners]
    return roles


def subject_counts(labels: Integers, subjects: Integers) -> Integers:
    """How many subjects have each label."""
    counts: Integers = np.count_nonzero(_subject_table(labels, None, subjects)[2], axis=0)
    return counts


def _owners(subjects: Integers) -> Integers:
    """Subjects numbered from 0 without gaps."""
    owners = subjects.astype(np.int64)
    unknown = np.flatnonzero(owners < 0)
    owners[unknown] = owners.max(initial=0) + 1 + np.arange(len(unknown))
    if owners.max(initial=0) > 8 * len(owners):
        return np.unique(owners, return_inverse=True)[1]
    numbers: Integers = np.cumsum(np.bincount(owners) > 0) - 1
    return numbers[owners]


def _subject_table(
    labels: Integers, weights: Floats | None, subjects: Integers
) -> tuple[Integers, Integers, Floats]:
    """The labelled rows, their subjects, and each subject's weight of each label."""
    rows = np.flatnonzero(labels >= 0)
    owners = _owners(subjects[rows])
    shape = int(owners.max(initial=-1)) + 1, int(labels.max(initial=0)) + 1
    cells = owners * shape[1] + labels[rows]
    sizes = np.bincount(cells, None if weights is None else weights[rows], shape[0] * shape[1])
    return rows, owners, sizes.reshape(shape).astype(np.float64)


def _deal_subjects(sizes: Floats, shares: Sequence[float], random: np.random.Generator) -> Integers:
    """Line up at random the subjects that have the scarcest label, cut the line by the shares, and so on."""
    parts = np.full(len(sizes), -1, dtype=np.int8)
    for label in np.argsort(np.count_nonzero(sizes, axis=0), kind="stable"):
        line = random.permutation(np.flatnonzero((parts < 0) & (sizes[:, label] > 0)))
        lengths = sizes[line, label]
        dealt = np.bincount(parts + 1, sizes[:, label], len(shares) + 1)[1:]
        owed = np.cumsum(np.maximum(np.array(shares) - dealt, 1e-12))
        points = np.cumsum(lengths) - lengths * random.random(len(line))
        parts[line] = (owed[:-1] * lengths.sum() / owed[-1]).searchsorted(points)
    for empty in np.flatnonzero(np.bincount(parts, minlength=len(shares)) == 0):
        parts[random.choice(np.flatnonzero(parts == np.bincount(parts).argmax()))] = empty
    return parts


def _imbalance(parts: Integers, sizes: Floats, shares: Sequence[float]) -> tuple[int, int, float]:
    dealt = np.array([np.bincount(parts, column, len(shares)) for column in sizes.T])
    return int((dealt[:, 0] == 0).sum()), int((dealt == 0).sum()), float(((dealt - shares) ** 2).sum())


def roles_by_time(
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
    starts, earlier = _moments(times, None if weights is None else weights[rows])
    if len(starts) < (len(shares) - 1 if exact else 1):
        raise DataError(
            f"The split's time has {counted(len(starts) + 1, 'different value')}, too few to fill its parts. "
            "Use a finer time, or split without it."
        )
    targets = np.cumsum(shares)[:-1]
    if subjects is not None:
        free = ~_straddled(starts, times, _owners(subjects[rows]))
        starts, earlier = starts[free], earlier[free]
    cuts = _nearest(earlier, targets)
    unmet = len(cuts) < len(targets) or np.abs(earlier[cuts] - targets).max() > _SLACK
    if subjects is not None and (unmet if exact else not cuts):
        raise DataError(
            "The subjects' rows overlap in time, so no split keeps each subject whole and also puts the "
            "past before the future. Split by subject or by time, whichever suits the model's use."
        )
    roles = np.full(len(labels), -1, dtype=np.int8)
    roles[rows] = sum((times >= start).view(np.int8) for start in starts[cuts])
    return roles


def _moments(times: Numbers, weights: Floats | None) -> tuple[Numbers, Floats]:
    """Every distinct time but the first, and the share of the weight that lies before it."""
    order = None if weights is None else np.argsort(times)
    ascending = np.sort(times) if order is None else times[order]
    firsts = np.flatnonzero(ascending[1:] != ascending[:-1]) + 1
    if weights is None:
        return ascending[firsts], firsts / len(times)
    running = np.cumsum(weights[order])
    return ascending[firsts], running[firsts - 1] / running[-1:]


def _straddled(starts: Numbers, times: Numbers, owners: Integers) -> Numbers:
    """Whether some subject has rows both before and from each of `starts`."""
    moments = starts.searchsorted(times, side="right")
    first = np.full(owners.max() + 1, len(starts))
    last = np.zeros_like(first)
    np.minimum.at(first, owners, moments)
    np.maximum.at(last, owners, moments)
    size = len(starts) + 1
    return np.cumsum(np.bincount(first, minlength=size) - np.bincount(last, minlength=size))[:-1] > 0


def _nearest(earlier: Floats, targets: Floats) -> list[int]:
    """A different cut for each target, as near to it as the others allow."""
    if len(earlier) <= len(targets):
        return list(range(len(earlier)))
    cuts: list[int] = []
    for index, target in enumerate(targets):
        low, high = cuts[-1] + 1 if cuts else 0, len(earlier) - (len(targets) - index - 1)
        cuts.append(low + int(np.abs(earlier[low:high] - target).argmin()))
    return cuts
