"""Each row's weighted loss, and its derivatives as an effect shifts all of its linear predictors alike."""

from abc import ABC, abstractmethod

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.family.binary_loops import row_terms
from oddsmith.family.cumulative import CumulativeRows, ShiftedLosses
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

# A central difference over this distance keeps about nine digits.
_STEP = 1e-4


class CutDerivatives(Struct, frozen=True):
    """The derivatives of a row's loss, and of its `first` and `second`, in each equation that it depends on.

    Each is shaped (sides, rows): a middle label has a cut on two sides. Summed, they are those in the shift.
    """

    loss: Floats
    first: Floats
    second: Floats


class WeightedLosses(ABC):
    """The rows' losses at some linear predictors.

    Attributes:
        first, second: (rows,): the derivatives in the shift.
    """

    first: Floats
    second: Floats

    @abstractmethod
    def total(self) -> float:
        """The sum of the losses."""

    @abstractmethod
    def by_side(self) -> CutDerivatives:
        """What the gradient of Laplace's approximation needs."""


class LabelledRows:
    """A block's rows under a family.

    Attributes:
        equations: (sides, rows): the equation on each side of a row's label.
    """

    def __init__(self, family: Family, block: Block) -> None:
        self._family = family
        self._block = block
        self._cumulative = CumulativeRows(family, block.labels)
        self.equations: Integers = np.tile(self._cumulative.equations, (min(len(family.layout), 2), 1))
        self.equations[-1, self._cumulative.middle] += 1

    def at(self, intercepts: Floats, shared: Floats) -> WeightedLosses:
        """The losses where equation j is `intercepts[j] + shared`, by the cheapest arithmetic there is."""
        if self._family.is_binary_logit:
            return _LogitLosses(self._block, intercepts[0] + shared)
        return _CumulativeLosses(self._cumulative, self._block.counts(), intercepts, shared)


class _LogitLosses(WeightedLosses):
    """Logistic regression's, from the odds against each row's own label. The array given is overwritten."""

    def __init__(self, block: Block, linear_predictors: Floats) -> None:
        self._block = block
        self._odds_plus_one = np.empty_like(linear_predictors)
        self._total = row_terms(linear_predictors, block.labels, block.counts(), self._odds_plus_one)
        self.first = linear_predictors
        self.second = np.abs(self.first) / self._odds_plus_one

    def total(self) -> float:
        return self._total

    def by_side(self) -> CutDerivatives:
        third = self.second * (2 / self._odds_plus_one - 1) * self._block.signs[0]
        return CutDerivatives(self.first[None], self.second[None], third[None])


class _CumulativeLosses(WeightedLosses):
    """Any other model's. A link gives two derivatives, so the third is a difference of the second."""

    def __init__(self, rows: CumulativeRows, counts: Floats, intercepts: Floats, shared: Floats) -> None:
        self._rows = rows
        self._counts = counts
        self._intercepts = intercepts
        self._shared = shared
        self._found = rows.at(intercepts, shared)
        self.first = self._found.first * counts
        self.second = self._found.second * counts

    def total(self) -> float:
        return float(self._found.losses @ self._counts)

    def by_side(self) -> CutDerivatives:
        found = self._found
        ahead = self._curvatures(self._rows.at(self._intercepts, self._shared + _STEP))
        behind = self._curvatures(self._rows.at(self._intercepts, self._shared - _STEP))
        return CutDerivatives(
            loss=self._split(found.first, None if found.upper is None else found.upper.first),
            first=self._curvatures(found),
            second=(ahead - behind) / (2 * _STEP),
        )

    def _curvatures(self, found: ShiftedLosses) -> Floats:
        return self._split(found.second, None if found.upper is None else found.upper.with_shift)

    def _split(self, both: Floats, upper: Floats | None) -> Floats:
        """A weighted row for each side, from their sum and the middle labels' upper side."""
        result = np.zeros((min(len(self._intercepts), 2), len(both)))
        result[0] = both
        if upper is not None:
            result[1, self._rows.middle] = upper
            result[0] -= result[1]
        result *= self._counts
        return result
