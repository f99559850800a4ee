"""Finds the candidate threshold that best meets a rule, from the counts alone."""

from fractions import Fraction
from typing import Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.rules.parse import Costs, Fewest, Highest, Limit

# A rule that picks one candidate.
Goal = Fewest | Highest | Limit | Costs

_NOISE = 1e-12  # Sums of fractional weights or amounts that agree this closely are equal.
_MOST_FRACTIONS = 1_000


class Candidates(Struct, frozen=True, eq=False):
    """The counts at each candidate, in order of rising alarms. A cost rule adds each cell's total cost."""

    counts: Counts
    costs: Counts | None = None
    prevalence: float | None = None
    unscored_events: float = 0

    @property
    def whole(self) -> bool:
        """Whether the counts are integers."""
        return bool(self.counts.tp.dtype.kind == "i")

    def values(self, measure: str) -> Floats:
        """A measure as rules judge it: at the given prevalence, and with unscored events as misses."""
        counts = self.counts
        if measure == "recall":
            counts = counts._replace(fn=counts.fn + self.unscored_events)
        elif measure != "fpr":
            counts = counts.restated(self.prevalence)
        values: Floats = counts.alarms if measure == "alarms" else MEASURES[measure](counts)
        return values

    def restated_costs(self) -> Counts:
        """Each cell's total cost at the given prevalence."""
        assert self.costs is not None
        return self.costs.restated(self.prevalence, self.counts)

    def optimised_value(self, goal: Goal, index: int) -> float:
        """One candidate's value of what the goal optimises: a cost, a measure or a count of errors."""
        if isinstance(goal, Costs):
            return float(self.restated_costs().total[index])
        counts = self.counts.each(lambda cell: cell[index : index + 1])
        if isinstance(goal, Highest):
            return float(replace(self, counts=counts).values(goal.measure)[0])
        errors = counts.fn if _error_to_lower(goal) == "fn" else counts.fp
        return float(errors[0])


class Winner(Struct, frozen=True, eq=False):
    """The best candidate. `tied` has all that are as good on the rule's first test, the winner included."""

    index: int
    tied: Integers


def best_candidate(goal: Goal, candidates: Candidates) -> Winner | None:
    """The best candidate, or None if none will do. No other beats it on one error and ties on the other."""
    counts = candidates.counts
    if isinstance(goal, Fewest):
        return _with_fewest(goal.cell, np.arange(len(counts.tp)), counts)
    if isinstance(goal, Limit):
        return _with_fewest(_error_to_lower(goal), within_limit(goal, candidates), counts)
    tied = _nearly_best(goal, candidates)
    has_row_amounts = isinstance(goal, Costs) and goal.per_row
    if len(tied) > 1 and candidates.whole and not has_row_amounts:
        tied = _exactly_best(goal, candidates, tied)
    winner = _with_fewest("fn", tied, counts)
    return None if winner is None else Winner(winner.index, tied)


def within_limit(limit: Limit, candidates: Candidates) -> Integers:
    """The candidates that keep a limit."""
    # A ratio of whole counts is rounded once, just as the typed limit is, so equal ones compare equal.
    is_exact = candidates.whole and candidates.prevalence is None
    tolerance = 0 if is_exact else _NOISE * limit.bound
    values = candidates.values(limit.measure)
    if limit.is_floor:
        return np.flatnonzero(values >= limit.bound - tolerance)
    return np.flatnonzero(values <= limit.bound + tolerance)


def _error_to_lower(goal: Fewest | Limit) -> Literal["fn", "fp"]:
    if isinstance(goal, Fewest):
        return goal.cell
    return "fp" if goal.measure == "recall" else "fn"


def _with_fewest(error: Literal["fn", "fp"], eligible: Integers, counts: Counts) -> Winner | None:
    """Ties go to the fewest of the other error. Misses fall along the candidates, and false alarms rise."""
    if not len(eligible):
        return None
    if error == "fn":
        first_as_good = counts.tp.searchsorted(counts.tp[eligible[-1]])
        tied = eligible[eligible >= first_as_good]
        return Winner(int(tied[0]), tied)
    first_worse = counts.fp.searchsorted(counts.fp[eligible[0]], side="right")
    tied = eligible[eligible < first_worse]
    return Winner(int(tied[-1]), tied)


def _nearly_best(goal: Highest | Costs, candidates: Candidates) -> Integers:
    """The candidates that are best, give or take rounding."""
    if isinstance(goal, Highest):
        values = candidates.values(goal.measure)
        return np.flatnonzero(values >= np.fmax.reduce(values) - _NOISE)
    cells = candidates.restated_costs()
    totals = cells.total
    cheapest = totals.argmin()
    tolerance = _NOISE * sum(abs(cell[cheapest]) for cell in cells)
    return np.flatnonzero(totals <= totals[cheapest] + tolerance)


def _exactly_best(goal: Highest | Costs, candidates: Candidates, near: Integers) -> Integers:
    """Settle near ties in fractions.

    Of a very long run of them, those with the fewest misses are tried, and for each count of misses only the
    two with the fewest and the most false alarms, since those between can be no better than both.
    """
    prevalence = None
    if candidates.prevalence is not None:
        prevalence = Fraction(repr(candidates.prevalence))

    def merit(index: int) -> Fraction:
        counts = candidates.counts.each(lambda cell: Fraction(int(cell[index]))).restated(prevalence)
        if isinstance(goal, Highest):
            return Fraction(*MEASURES[goal.measure].ratio(counts))
        prices = goal.prices.each(lambda price: Fraction(repr(price.factor)))
        return -Fraction(sum(price * count for price, count in zip(prices, counts, strict=True)))

    if len(near) > _MOST_FRACTIONS:
        changes = np.diff(candidates.counts.tp[near], prepend=-1, append=-1) != 0
        near = near[changes[:-1] | changes[1:]][-_MOST_FRACTIONS:]
    merits = np.array([merit(index) for index in near])
    best: Integers = near[merits == merits.max()]
    return best
