"""Judges whether a column all but gives the label away, as one that is recorded after the outcome does.

A column is judged from a table of its levels, its ranges or its gaps against the labels. Rows that are
dropped for a missing value are judged here; `inference.screening.leaks` makes the tables of a fit's columns.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats

# The share of the labels' entropy that a leak explains. Honest measurements reach more than categories do.
_CATEGORIES = 0.75
_MEASUREMENTS = 0.85
# Fewer rows than this, outside the commonest label, can agree with a column by chance.
_FEWEST_ROWS = 20


class Leak(Struct, frozen=True):
    """A column, whether it is its being missing that tells, and the share of labels that it gets right."""

    name: str
    by_gaps: bool
    accuracy: float


def has_rows_to_judge(totals: Floats) -> bool:
    """Whether labels with these totals have enough rows that no column would match them by chance."""
    return bool(totals.sum() - totals.max() >= _FEWEST_ROWS)


def leak_in_values(name: str, table: Floats, measured: bool = False) -> Leak | None:
    """`table` is the weight of each label, in a row for each level, or each range of a `measured` number."""
    table = table[table.any(axis=1)]
    if not has_rows_to_judge(table.sum(axis=0)):
        return None
    least = _MEASUREMENTS if measured and len(table) > 2 else _CATEGORIES
    if _explained(table) < least:
        return None
    return Leak(name, by_gaps=False, accuracy=_accuracy(table))


def leak_in_gaps(name: str, missing: Floats, totals: Floats) -> Leak | None:
    """`missing` is the weight of each label among the rows that lack the column.

    A column that is known under one label only, or missing under one only, need only be so for half of it.
    """
    known = (totals - missing) * ~np.isclose(missing, totals, rtol=1e-12, atol=0)
    table = np.array([missing, known])
    if not has_rows_to_judge(totals) or not table.any(axis=1).all():
        return None
    is_one_label = np.count_nonzero(table, axis=1, keepdims=True) == 1
    is_most_of_it = table >= np.maximum(totals / 2, _FEWEST_ROWS)
    if (is_one_label & is_most_of_it).any() or _explained(table) >= _CATEGORIES:
        return Leak(name, by_gaps=True, accuracy=_accuracy(table))
    return None


def _accuracy(table: Floats) -> float:
    return float(table.max(axis=1).sum() / table.sum())


def _explained(table: Floats) -> float:
    """McFadden's R², with each row predicted from the others, so that a level of one row explains nothing."""
    totals = table.sum(axis=0)
    shares = totals / totals.sum()
    probabilities = ((table - 1).clip(min=0) + shares) / np.maximum(table.sum(axis=1, keepdims=True), 1)
    return 1 - _log_likelihood(table, probabilities) / _log_likelihood(totals, shares)


def _log_likelihood(counts: Floats, probabilities: Floats) -> float:
    occurs = counts > 0
    return float(counts[occurs] @ np.log(probabilities[occurs]))
