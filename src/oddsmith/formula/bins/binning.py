"""`Binning`: where a column is cut, what training put in each bin, and the weight of that evidence."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers

Monotone = Literal["", "up", "down", "either"]

MOST_BINS = 50
USUAL_BINS = 8
USUAL_LEAST = 0.05
# The group of a level that had no rows when the bins were found.
NO_BIN = -1
LARGEST_SCORE = 1e9
# Fewer missing values than this say too little to move a score.
_FEWEST_MISSING = 20
# Up to this many edges, comparing with each is quicker than a binary search.
_FEW_EDGES = 24


class Binning(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The bins of a number or a factor. These names are fields of the model file.

    The last bin is for missing values, and a factor's last but one is for any other level. Both may be empty.

    Attributes:
        monotone: The way that the risk must go as a number rises, or along the levels, if the formula says.
        most: The most bins to find, besides those.
        least: The least share of the training rows in each bin that is found.
        given: Whether the bins were settled without the outcome.
        edges: Of a number. A bin holds its lower edge, and not its upper one.
        groups: Of a factor: the bin of each of its known levels.
        counts: The training weight of each bin.
        events: That of its events, if the outcome has an event.
        scores: What each bin puts in the term's one column: its weight of evidence or, on a card, its points.
            Without them, every bin but the first has a column of its own.
    """

    monotone: Monotone = ""
    most: int = USUAL_BINS
    least: float = USUAL_LEAST
    given: bool = False
    edges: tuple[float, ...] = ()
    groups: tuple[int, ...] = ()
    counts: tuple[float, ...] = ()
    events: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()

    @property
    def label_counts(self) -> Floats:
        """(2, bins): the weight of each bin's other rows, and of its events."""
        return np.array([np.subtract(self.counts, self.events).clip(min=0), self.events])

    @property
    def evidence(self) -> Floats:
        """Each bin's weight of evidence. It is NaN for an empty bin, and for a few missing values."""
        others, events = self.label_counts
        if not events.sum() > 0 < others.sum():
            return np.full(len(events), np.nan)
        evidence: Floats = weights_of_evidence(events, others) + np.log(events.sum() / others.sum())
        if self.counts[-1] < _FEWEST_MISSING:
            evidence[-1] = np.nan
        return evidence

    @property
    def information(self) -> Floats:
        """Each bin's part of the information value: the difference of its two shares, times its evidence."""
        others, events = self.label_counts
        with np.errstate(invalid="ignore"):
            parts = (others / others.sum() - events / events.sum()) * self.evidence
        # The half row can turn the sign of a small bin's evidence, and no bin takes information away.
        return np.asarray(np.nan_to_num(parts).clip(min=0))

    def is_sound(self, size: int) -> bool:
        """Whether a fit could have given it so many bins. A model file may have been edited."""
        return (
            len(self.counts) == size
            and len(self.events) in (0, size)
            and all(0 <= weight < 1e300 for weight in (*self.counts, *self.events))
            and sum(self.counts) > 0
            and (len(self.scores) == len(self.events) == size if self.scores else self.given)
            and all(abs(score) <= LARGEST_SCORE for score in self.scores)
            and bool(np.isfinite(self.edges).all())
            and all(low < high for low, high in pairwise(self.edges))
        )


def number_places(edges: Any, values: Floats) -> Integers:
    """How many of the edges lie at or below each value. NaN gets the place after them all."""
    places: Integers
    if len(edges) > _FEW_EDGES:
        places = np.searchsorted(edges, values, side="right")
    else:
        places = np.zeros(np.shape(values), np.int8)
        for edge in edges:
            places += (values >= edge).view(np.int8)
    missing = np.isnan(values)
    return np.where(missing, len(edges) + 1, places) if missing.any() else places


def weights_of_evidence(events: Floats, others: Floats) -> Floats:
    """Up to the whole table's log-odds: log(a bin's other rows / its events), so that safer is higher.

    A bin with only one label gets half a row more of each. An empty bin has none, which is NaN.
    """
    added = np.where((events > 0) & (others > 0), 0.0, 0.5)
    return np.where(events + others > 0, np.log((others + added) / (events + added)), np.nan)
