"""Finds the candidate that best meets a rule. Candidates come in order of rising alarms."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.rules.parse import Costs, Fewest, Highest, Limit

Goal = Fewest | Highest | Limit | Costs

_NOISE = 1e-12  # Sums of fractional weights or amounts that agree this closely are equal.
_MOST_FRACTIONS = 1_000


@dataclass(frozen=True, eq=False)
class Candidates:
    counts: Counts
    spent: Counts | None = None  # For a cost rule: each cell's total cost.
    prevalence: float | None = None
    unscored_events: float = 0

    @property
    def whole(self) -> bool:
        return bool(self.counts.tp.dtype.kind == "i")

    def values(self, measure: str) -> Floats:
        """A measure as rules judge it: at the field's prevalence, with unscored events as misses."""
        counts = self.counts
        if measure == "recall":
            counts = counts._replace(fn=counts.fn + self.unscored_events)
        elif measure != "fpr":
            counts = counts.restated(self.prevalence)
        return counts.alarms if measure == "alarms" else MEASURES[measure](counts)  # type: ignore[no-any-return]

    def field_spending(self) -> Counts:
        assert self.spent is not None
        return self.spent.restated(self.prevalence, self.counts)


@dataclass(frozen=True, eq=False)
class Pick:
    index: int
    tied: Integers  # All that are as good on the rule's first test, the winner included.


def pick(goal: Goal, candidates: Candidates) -> Pick | None:
    """The best candidate, or None if none will do. No other beats it on one error and ties on the other."""
    counts = candidates.counts
    if isinstance(goal, Fewest):
        return best_of(np.arange(len(counts.tp)), counts, fewest=goal.cell)
    if isinstance(goal, Limit):
        eligible = meeting(goal, candidates)
        return best_of(eligible, counts, fewest="fp" if goal.measure == "recall" else "fn")
    tied = _near_best(goal, candidates)
    if len(tied) > 1 and candidates.whole and not (isinstance(goal, Costs) and goal.per_row):
        tied = _exactly_best(goal, candidates, tied)
    winner = best_of(tied, counts, fewest="fn")
    return winner and Pick(winner.index, tied)


def best_of(eligible: Integers, counts: Counts, *, fewest: str) -> Pick | None:
    """The one with the fewest of one error; ties go to the fewest of the other."""
    if not len(eligible):
        return None
    if fewest == "fn":
        tied = eligible[eligible >= counts.tp.searchsorted(counts.tp[eligible[-1]])]
        return Pick(int(tied[0]), tied)
    tied = eligible[eligible < counts.fp.searchsorted(counts.fp[eligible[0]], side="right")]
    return Pick(int(tied[-1]), tied)


def meeting(limit: Limit, candidates: Candidates) -> Integers:
    # A ratio of whole counts is rounded once, just as the typed limit is, so equal ones compare equal.
    give = 0 if candidates.whole and candidates.prevalence is None else _NOISE * limit.bound
    values = candidates.values(limit.measure)
    return np.flatnonzero(values >= limit.bound - give if limit.is_floor else values <= limit.bound + give)


def _near_best(goal: Highest | Costs, candidates: Candidates) -> Integers:
    if isinstance(goal, Highest):
        merit = candidates.values(goal.measure)
        return np.flatnonzero(merit >= np.fmax.reduce(merit) - _NOISE)
    spent = candidates.field_spending()
    cost = spent.total
    lowest = cost.argmin()
    return np.flatnonzero(cost <= cost[lowest] + _NOISE * sum(abs(cell[lowest]) for cell in spent))


def _exactly_best(goal: Highest | Costs, candidates: Candidates, near: Integers) -> Integers:
    """Settle near ties in fractions.

    Of a very long run of them, those with the fewest misses are tried, and for each count of misses only the
    two with the fewest and the most false alarms, since those between can be no better than both.
    """
    prevalence = None if candidates.prevalence is None else Fraction(repr(candidates.prevalence))

    def merit(index: Any) -> Any:
        counts = candidates.counts.each(lambda cell: Fraction(int(cell[index]))).restated(prevalence)
        if isinstance(goal, Highest):
            return Fraction(*MEASURES[goal.measure].ratio(counts))
        return -sum(
            Fraction(repr(price.factor)) * cell for price, cell in zip(goal.prices, counts, strict=True)
        )

    if len(near) > _MOST_FRACTIONS:
        changes = np.diff(candidates.counts.tp[near], prepend=-1, append=-1) != 0
        near = near[changes[:-1] | changes[1:]][-_MOST_FRACTIONS:]
    merits = np.array([merit(index) for index in near])
    return near[merits == merits.max()]  # type: ignore[no-any-return]
