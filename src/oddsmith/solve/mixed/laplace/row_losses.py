"""Each row's weighted loss, and its derivatives as an effect shifts all of its linear predictors alike."""

from abc import ABC, abstractmethod

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.family.binary_logit import LARGEST_EXPONENT
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

# A central difference over this distance keeps about nine digits.
_STEP = 1e-4


class ShiftedLosses(ABC):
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
    def by_equation(self) -> tuple[Floats, Floats, Floats]:
        """(equations, rows): the derivatives of the loss, `first` and `second` in each linear predictor."""


def shifted_losses(family: Family, block: Block, linear_predictors: Floats) -> ShiftedLosses:
    """The losses of a block's rows, by the cheapest arithmetic that the family allows."""
    if family.is_binary_logit:
        return _LogitLosses(block, linear_predictors[0])
    return _FamilyLosses(family, block, linear_predictors)


class _LogitLosses(ShiftedLosses):
    """Logistic regression's, from the odds against each row's own label: one exponential for each row."""

    def __init__(self, block: Block, linear_predictors: Floats) -> None:
        self._block = block
        self._log_odds = linear_predictors * block.signs[0]
        self._odds = np.exp(np.minimum(self._log_odds, LARGEST_EXPONENT))
        self._own = 1 / (1 + self._odds)
        other = self._odds * self._own
        if block.weights is not None:
            other *= block.weights
        self.first = other * block.signs[0]
        self.second = other * self._own

    def total(self) -> float:
        return float(np.maximum(np.log1p(self._odds), self._log_odds) @ self._block.counts())

    def by_equation(self) -> tuple[Floats, Floats, Floats]:
        third = self.second * (2 * self._own - 1) * self._block.signs[0]
        return self.first[None], self.second[None], third[None]


class _FamilyLosses(ShiftedLosses):
    """Any family's. It gives two derivatives, so the third is a difference of the second."""

    def __init__(self, family: Family, block: Block, linear_predictors: Floats) -> None:
        self._family = family
        self._block = block
        self._linear_predictors = linear_predictors
        self._gradients = -family.label_gradients(linear_predictors, block.labels) * block.counts()
        self._curvatures = self._curvatures_at(0.0)
        self.first = self._gradients.sum(axis=0)
        self.second = self._curvatures.sum(axis=0).clip(min=0)

    def total(self) -> float:
        own = self._family.own_log_probabilities(self._linear_predictors, self._block.labels)
        return -float(own @ self._block.counts())

    def by_equation(self) -> tuple[Floats, Floats, Floats]:
        return self._gradients, self._curvatures, self._thirds

    @cached_property
    def _thirds(self) -> Floats:
        return (self._curvatures_at(_STEP) - self._curvatures_at(-_STEP)) / (2 * _STEP)

    def _curvatures_at(self, shift: float) -> Floats:
        curvatures = self._family.label_curvatures(self._linear_predictors + shift, self._block.labels)
        result: Floats = curvatures.sum(axis=0) * self._block.counts()
        return result
