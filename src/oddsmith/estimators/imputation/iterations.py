"""How many iterations a chain needs to forget its random start.

Two things slow it. The regressions are partly fitted to imputed values, so each iteration leaves about the
missing share of their error. And where a row lacks two columns that go together, each is drawn to suit the
other, so an iteration leaves about their squared correlation.
"""

import math

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.imputation.gaps import IncompleteColumn, ObservedRows

_FEWEST = 5
_MOST = 60
# A chain is run until about this share of its starting error would be left.
_FORGOTTEN = 0.005
# About how often a gap keeps its donor for want of a better candidate.
_KEPT = 0.2


def usual_iterations(rows: ObservedRows) -> int:
    """Enough for the column with the most gaps, and for the slowest pair."""
    needed = [_needed(1.0, missing_share(rows, column)) for column in rows.incomplete]
    is_gap = np.array([column.ranks < 0 for column in rows.incomplete], dtype=float)
    both_missing = np.triu(is_gap @ is_gap.T, 1) / rows.count
    squares = _rank_correlations(rows, is_gap) ** 2
    needed += [
        _needed(both_missing[pair], squares[pair]) for pair in zip(*both_missing.nonzero(), strict=True)
    ]
    return min(max(*needed, _FEWEST), _MOST)


def missing_share(rows: ObservedRows, column: IncompleteColumn) -> float:
    """The largest share of one label's rows that lack the column."""
    totals = np.bincount(rows.labels).clip(min=1)
    return float((np.bincount(rows.labels[column.gaps], minlength=len(totals)) / totals).max())


def _needed(error: float, left: float) -> int:
    """The iterations that wear this starting `error` away, if each would have `left` that share of it."""
    return math.ceil(math.log(_FORGOTTEN / error) / math.log(min(left + (1 - left) * _KEPT, 0.99)))


def _rank_correlations(rows: ObservedRows, is_gap: Floats) -> Floats:
    """Of each pair of incomplete columns, in the rows that have both."""
    scores = np.zeros_like(is_gap)
    for own, column in zip(scores, rows.incomplete, strict=True):
        ranks = column.ranks[column.ranks >= 0]
        own[column.ranks >= 0] = (ranks - ranks.mean()) / (ranks.std() or 1)
    return np.asarray(scores @ scores.T / ((1 - is_gap) @ (1 - is_gap).T).clip(min=1))
