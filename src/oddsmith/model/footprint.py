"""Recognises the rows that a model was fitted to among others, by logits that agree more often than chance.

Only logits that one training row has to itself are evidence: a common one turns up in new rows too.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.model.scored import Scored

_MOST_PROBED = 2**17
_ROWS_A_BIT = 4
_MOST_BYTES = 2**12
# In standard errors: new rows reach this once in 300,000 tables.
_SURE = 4.5
# The last bits of a logit may differ from one machine to another.
_UNSTEADY_BITS = np.uint64(20)


class Footprint(Struct, frozen=True, forbid_unknown_fields=True):
    """What a model file keeps of the lone logits. Each casts a vote, by its hash, for one of the `bits`.

    A bit is the majority of at least four votes, so a fitted row agrees with its bit at most 69% of the time
    and any other row 50%. That settles nothing about one row, and a great deal about a few hundred.
    """

    rows: Annotated[int, Meta(ge=1, le=2**62)]
    chance: Annotated[float, Meta(ge=0)]
    bits: Annotated[bytes, Meta(min_length=1, max_length=_MOST_BYTES)]

    def are_among(self, scored: Scored) -> bool:
        probe, bits = _probe(scored), np.unpackbits(np.frombuffer(self.bits, np.uint8))
        places, votes = _ballots(np.unique(probe), len(bits))
        lead = np.count_nonzero(bits[places] == votes) - len(votes) / 2
        # Each fitted row adds this much to the lead, on average.
        edge = math.sqrt(len(bits) / (2 * math.pi * self.rows))
        noise = _SURE * math.sqrt(len(votes)) / 2
        return _are_many(lead / edge, noise / edge, self.chance, len(probe))


@dataclass(frozen=True)
class LoneLogits:
    """`chance` is Good and Turing's estimate of how often a new row has one of the sorted `hashes`."""

    hashes: Numbers
    chance: float

    @classmethod
    def of(cls, fitted: Scored) -> "LoneLogits":
        rows = fitted.usable
        times = 1 if rows.weights is None else np.ceil(rows.weights.clip(max=3)).astype(np.intp)
        hashes, counts = np.unique(_hashed(rows.logits[0]).repeat(times), return_counts=True)
        return cls(hashes[counts == 1], float(2 * (np.count_nonzero(counts == 2) + 1) / counts.sum()))

    def are_among(self, scored: Scored) -> bool:
        probe = _probe(scored)
        distinct = np.unique(probe)
        met = self.hashes.searchsorted(distinct) < self.hashes.searchsorted(distinct, "right")
        return _are_many(int(met.sum()), 5, self.chance, len(probe))

    def footprint(self) -> Footprint | None:
        size = 8 * min(len(self.hashes) // (8 * _ROWS_A_BIT), _MOST_BYTES)
        if not size:
            return None
        places, votes = _ballots(self.hashes, size)
        majorities = np.bincount(places, votes - 0.5, size) > 0
        return Footprint(len(self.hashes), self.chance, np.packbits(majorities).tobytes())


def _are_many(met: float, noise: float, chance: float, rows: int) -> bool:
    return bool(met > 3 * chance * rows + max(noise, rows / 10))


def _probe(scored: Scored) -> Numbers:
    logits = scored.usable.logits[0]
    return _hashed(logits[:: len(logits) // _MOST_PROBED + 1])


def _hashed(logits: Floats) -> Numbers:
    """By the mixing steps of SplitMix64. Model files depend on it, so it never changes."""
    hashes = (logits + 0.0).view(np.uint64) >> _UNSTEADY_BITS
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(factor)
    return hashes


def _ballots(hashes: Numbers, size: int) -> tuple[Integers, Integers]:
    """Each hash's bit, and its vote of 0 or 1."""
    return np.divmod((hashes % np.uint64(2 * size)).astype(np.intp), 2)
