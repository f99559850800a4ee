"""The rows' losses as all of a row's linear predictors move together, which is what a random effect does.

Binary and ordinal models are both cumulative: P(Y > j) = H(equation j), with H the family's curve. With
a = -log H, and u and v the equations below and above a row's label, the row's loss is

    a(u) - log(1 - exp(a(u) - a(v))).

The last label has only the first term, and the first label has -log(1 - H(v)).
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.family.family import Family

# Far enough into a tail both terms underflow, or one dwarfs the other. These keep every derivative finite.
_LEAST_GAP = 1e-290
_WIDEST_GAP = 700.0


class UpperDerivatives(Struct, frozen=True):
    """For the rows of middle labels: derivatives in the equation above the label, with the one below still.

    `with_shift` is the mixed second derivative, in that equation and in the shift of both.
    """

    first: Floats
    second: Floats
    with_shift: Floats


class ShiftedLosses(Struct, frozen=True):
    """Each row's loss, and its `first` and `second` derivatives in a shift of all its equations."""

    losses: Floats
    first: Floats
    second: Floats
    upper: UpperDerivatives | None


class CumulativeRows:
    """Some labelled rows of a binary or ordinal family.

    Attributes:
        equations: the one below each row's label, or the only one beside the first label.
        middle: the rows whose label is at neither end. They depend on the next equation too.
    """

    def __init__(self, family: Family, labels: Integers) -> None:
        self._curve = family.curve
        self._is_first = labels == 0
        self._signs = np.where(self._is_first, -1.0, 1.0)
        self.equations = np.maximum(labels.astype(np.intp) - 1, 0)
        self.middle = np.flatnonzero((labels > 0) & (labels < family.labels - 1))

    def at(self, intercepts: Floats, shared: Floats) -> ShiftedLosses:
        """The losses where equation j is `intercepts[j] + shared`. Rows lie along the last axis."""
        losses, first, second = self._at_one_cut(shared + intercepts[self.equations])
        middle = self.middle
        if not len(middle):
            return ShiftedLosses(losses, first, second, None)

        above = shared[..., middle] + intercepts[self.equations[middle] + 1]
        above_losses, above_first, above_second = self._curve.event_loss_and_derivatives(above)
        gaps = above_losses - losses[..., middle]
        # The gap's term has the derivatives -r and r (1 + r), where r = 1 / (exp(gap) - 1).
        is_open = (gaps > _LEAST_GAP) & (gaps < _WIDEST_GAP)
        gaps = gaps.clip(_LEAST_GAP, _WIDEST_GAP)
        ratios = is_open / np.expm1(gaps)
        slopes = above_first - first[..., middle]
        losses[..., middle] -= np.log(-np.expm1(-gaps))
        first[..., middle] -= ratios * slopes
        widening = (1 + ratios) * slopes
        second[..., middle] += ratios * slopes * widening - ratios * (above_second - second[..., middle])
        pull = ratios * above_first
        upper = UpperDerivatives(
            first=-pull,
            second=pull * ((1 + ratios) * above_first) - ratios * above_second,
            with_shift=pull * widening - ratios * above_second,
        )
        return ShiftedLosses(losses, first, np.maximum(second, 0), upper)

    def _at_one_cut(self, linear_predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss of being above the cut, or for the first label below it, with two derivatives."""
        curve = self._curve
        reflected = curve.reflected()
        signed = linear_predictors * self._signs
        if reflected is curve:
            losses, first, second = curve.event_loss_and_derivatives(signed)
            return losses, first * self._signs, second
        found = np.empty((3, *signed.shape))
        for tail, rows in ((reflected, self._is_first), (curve, ~self._is_first)):
            found[..., rows] = tail.event_loss_and_derivatives(signed[..., rows])
        return found[0], found[1] * self._signs, found[2]
