"""The few stops of a sweep that can win a rule, so that a page can run any rule without holding them all."""

from typing import Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.decision.rules.candidates import Candidates
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sweep import Sweep

_MOST = 1_200
# In hundredths of a percent: every whole percent, and finer steps near either end.
_NEAR_AN_END = (*range(1, 10), *range(10, 100, 10), 150, 250, 750)
_ROUND = {*range(0, 10_001, 100), *_NEAR_AN_END, *(10_000 - each for each in _NEAR_AN_END)}
ROUND_LIMITS = tuple(each / 10_000 for each in sorted(_ROUND))
_NOISE = 1e-12

Coverage = Literal["all", "round", "none"]


class Contenders(Struct, frozen=True, eq=False):
    """Some stops of a sweep. By `coverage`, they hold the winner of "all" rules, of those whose limits are
    "round", or of "none" for certain.
    """

    stops: Integers
    coverage: Coverage

    @classmethod
    def of(cls, scores: LabelledScores, prevalence: float | None) -> "Contenders":
        """All that can win if they are few, or else those on the convex hull and at round limits."""
        sweep = scores.swept
        catching = _catching(sweep)
        if len(catching) <= _MOST:
            return cls(catching, "all")
        candidates = Candidates(sweep.counts(catching), None, prevalence, scores.unscored_events)
        winners = catching[_within_round_limits(candidates)]
        hull = _convex_hull(sweep, catching)
        if len(hull) > _MOST:
            return cls(np.union1d(winners, hull[:: len(hull) // _MOST + 1]), "none")
        return cls(np.union1d(winners, hull), "round")


def _catching(sweep: Sweep) -> Integers:
    """The two ends, and the stops that catch an event. Any other only adds false alarms to the one before."""
    return np.concatenate([[0], 1 + np.flatnonzero(sweep.tp[1:-1] > sweep.tp[:-2]), [sweep.last]])


def _convex_hull(sweep: Sweep, stops: Integers) -> Integers:
    """The vertices of the ROC curve's convex hull.

    Any prices are least at one of them, at any prevalence. Accuracy, Youden's J, F1 and a positive Matthews
    correlation are quasi-convex in the counts, so they are highest at one too.
    """
    hull = stops
    while True:
        rise = np.diff(sweep.tp[hull]).astype(float)
        run = np.diff(sweep.fp[hull]).astype(float)
        flattens = rise[:-1] * run[1:] > rise[1:] * run[:-1]
        if flattens.all():
            return hull
        hull = hull[np.concatenate([[True], flattens, [True]])]


def _within_round_limits(candidates: Candidates) -> Integers:
    """For each round limit the last candidate within it, or for recall the best of the first few."""
    limits: Floats = np.array(ROUND_LIMITS)
    floors = limits * (1 - _NOISE)
    ceilings = limits * (1 + _NOISE)
    best_from_here = np.fmax.accumulate(candidates.values("precision")[::-1])[::-1]
    false_alarms = candidates.counts.fp
    last = len(false_alarms) - 1
    enough = candidates.values("recall").searchsorted(floors).clip(max=last)
    places = np.concatenate(
        [
            false_alarms.searchsorted(false_alarms[enough], side="right") - 1,
            candidates.values("fpr").searchsorted(ceilings, side="right") - 1,
            candidates.values("alarm_rate").searchsorted(ceilings, side="right") - 1,
            (-best_from_here).searchsorted(-floors, side="right") - 1,
        ]
    )
    # The last stop flags every row, and may add only false alarms to the one before it.
    return np.append(places.clip(0, last), last - 1)
