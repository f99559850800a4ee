"""Recognises the rows that a model was fitted to, so that they can't pass for new ones in a guarantee.

The evidence is linear predictors that match those of training rows more often than chance allows. Only a
value that one training row has to itself counts, since a common one turns up in new rows too.
"""

import math
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.model.scored import ScoredRows

_MOST_SAMPLED = 2**17
_ROWS_PER_BIT = 4
_MOST_BYTES = 2**12
# New rows come this many standard errors above chance once in 300,000 tables.
_STANDARD_ERRORS = 4.5
# So few exact matches prove nothing.
_COINCIDENCES = 5
# The last bits of a linear predictor may differ from one machine to another.
_IGNORED_BITS = np.uint64(20)


class Footprint(Struct, frozen=True, forbid_unknown_fields=True):
    """What a model file keeps of its `UniqueScores`. Each of their hashes votes on one of the `bits`.

    A bit is the majority of at least four votes, so a fitted row agrees with its bit at most 69% of the time
    and any other row 50%. That settles nothing about one row, and a great deal about a few hundred.
    """

    rows: Annotated[int, Meta(ge=1, le=2**62)]
    chance: Annotated[float, Meta(ge=0)]
    bits: Annotated[bytes, Meta(min_length=1, max_length=_MOST_BYTES)]

    def are_among(self, rows: ScoredRows) -> bool:
        """Whether many of the fitted rows are among these."""
        sample = _sampled_hashes(rows)
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8))
        places, votes = _votes(np.unique(sample), len(bits))
        excess = np.count_nonzero(bits[places] == votes) - len(votes) / 2
        excess_per_fitted_row = math.sqrt(len(bits) / (2 * math.pi * self.rows))
        noise = _STANDARD_ERRORS * math.sqrt(len(votes)) / 2
        matches = excess / excess_per_fitted_row
        return _exceeds_chance(matches, noise / excess_per_fitted_row, self.chance, len(sample))


class UniqueScores(Struct, frozen=True):
    """The linear predictors that just one training row has.

    Attributes:
        hashes: of those linear predictors, sorted.
        chance: Good and Turing's estimate of how often a new row has one of them.
    """

    hashes: Numbers
    chance: float

    @classmethod
    def of(cls, training: ScoredRows) -> Self:
        """Find them among the training rows."""
        rows = training.usable
        hashes = _hashes(rows.linear_predictors[0])
        if rows.weights is not None and not training.is_survey:
            # It matters only whether a value occurs once, twice or more.
            hashes = hashes.repeat(np.ceil(rows.weights.clip(max=3)).astype(np.intp))
        distinct, counts = np.unique(hashes, return_counts=True)
        chance = 2 * (np.count_nonzero(counts == 2) + 1) / counts.sum()
        return cls(distinct[counts == 1], float(chance))

    def are_among(self, rows: ScoredRows) -> bool:
        """Whether many of the fitted rows are among these."""
        sample = _sampled_hashes(rows)
        distinct = np.unique(sample)
        is_match = self.hashes.searchsorted(distinct) < self.hashes.searchsorted(distinct, "right")
        return _exceeds_chance(int(is_match.sum()), _COINCIDENCES, self.chance, len(sample))

    def footprint(self) -> Footprint | None:
        """The form that a file may hold. None if the rows are too few to hide in it."""
        size = 8 * min(len(self.hashes) // (8 * _ROWS_PER_BIT), _MOST_BYTES)
        if not size:
            return None
        places, votes = _votes(self.hashes, size)
        majorities = np.bincount(places, votes - 0.5, size) > 0
        return Footprint(len(self.hashes), self.chance, np.packbits(majorities).tobytes())


def _exceeds_chance(matches: float, noise: float, chance: float, rows: int) -> bool:
    return bool(matches > 3 * chance * rows + max(noise, rows / 10))


def _sampled_hashes(rows: ScoredRows) -> Numbers:
    linear_predictors = rows.usable.linear_predictors[0]
    step = len(linear_predictors) // _MOST_SAMPLED + 1
    return _hashes(linear_predictors[::step])


def _hashes(linear_predictors: Floats) -> Numbers:
    """By the mixing steps of SplitMix64. Model files depend on this, so it must never change."""
    hashes = (linear_predictors + 0.0).view(np.uint64) >> _IGNORED_BITS
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(factor)
    return hashes


def _votes(hashes: Numbers, size: int) -> tuple[Integers, Integers]:
    """For each hash, the place of its bit and its vote of 0 or 1."""
    return np.divmod((hashes % np.uint64(2 * size)).astype(np.intp), 2)
