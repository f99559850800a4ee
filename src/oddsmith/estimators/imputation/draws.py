"""The regressions of an imputation, whose parameters are drawn afresh each time that they are used.

A draw is the fit under random weights, one for each independent unit: Newton and Raftery's (1994) weighted
likelihood bootstrap. So it allows for clusters and sampling weights as it does for single rows.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.sampling.counts import label_totals

# A weak prior keeps every fit finite. These are its standard deviations: of a level's log-odds, of the
# numbers' effect along each of their principal axes, and of one number's alone, in case some are collinear.
_LEVEL_DEVIATION = 2.5
_NUMBERS_DEVIATION = 5.0
_COLLINEAR_DEVIATION = 50.0
# This share of each sum of squares is added to it, for the same reason.
_RIDGE = 1e-6
_MOST_STEPS = 50
_MOST_HALVINGS = 30


def linear_fit(gram: Floats, products: Floats) -> Floats:
    """The least-squares coefficients, from X'WX and X'Wy. Column 0 is the intercept."""
    ridge = _RIDGE * (gram.diagonal() + 1)
    ridge[0] = 0
    return np.asarray(np.linalg.solve(gram + np.diag(ridge), products))


class LogisticFit(Struct, frozen=True):
    """A binary, multinomial or ordinal regression, at or near its posterior mode.

    Attributes:
        precision: of the prior.
        inverse: of the Hessian near the `mode`.
    """

    family: Family
    precision: Floats
    mode: Floats
    inverse: Floats

    @classmethod
    def of(cls, family: Family, block: Block, is_level: Flags) -> "LogisticFit":
        """The fit to standardised columns, of which some mark a factor's levels."""
        counts = block.counts()
        correlations = block.matrix.gram(counts) / counts.sum()
        is_number = ~is_level
        is_number[0] = False
        by_column = correlations * np.outer(is_number, is_number) / _NUMBERS_DEVIATION**2
        by_column += np.diag(is_level / _LEVEL_DEVIATION**2 + is_number / _COLLINEAR_DEVIATION**2)
        precision = np.zeros((family.size, family.size))
        for equation in family.layout:
            precision[np.ix_(equation, equation)] = by_column

        start = np.zeros(family.size)
        start[family.layout[:, 0]] = family.null_intercepts(label_totals(block.labels, counts, family.labels))
        return cls(family, precision, start, np.empty((0, 0)))._refitted(block, tolerance=0.01)

    def following(self, block: Block) -> "LogisticFit":
        """The fit to rows whose imputed values have changed. This one will do if it is near enough."""
        gradient = self._objective(block, self.mode, block.weights)[1]
        # At this distance, the parameters are under one standard error from the mode on average.
        if gradient @ self.inverse @ gradient < self.family.size / 2:
            return self
        return self._refitted(block, tolerance=self.family.size)

    def draw(self, block: Block, weights: Floats) -> Floats:
        """(equations, columns): one Newton step towards the fit under these random weights."""
        step = self.inverse @ self._objective(block, self.mode, weights)[1]
        while not self.family.are_valid(self.mode - step):  # An ordinal model's cuts must not cross.
            step = step / 2
        return np.asarray((self.mode - step)[self.family.layout])

    def _objective(self, block: Block, point: Floats, weights: Floats | None) -> tuple[float, Floats]:
        losses, gradients = self.family.loss_and_gradient(block, point[None], weights)
        pull = self.precision @ point
        return losses[0] + point @ pull / 2, gradients[0] + pull

    def _refitted(self, block: Block, tolerance: float) -> "LogisticFit":
        """Newton's method, until a step promises less than the `tolerance` on the scale of chi-square."""
        point = self.mode
        for _ in range(_MOST_STEPS):
            loss, gradient, hessian = self.family.loss_gradient_hessian(
                block, point, block.weights, block.matrix.gram
            )
            pull = self.precision @ point
            inverse = np.linalg.inv(hessian + self.precision)
            step = inverse @ (gradient + pull)
            point = self._descended(block, point, step, loss + float(point @ pull) / 2)
            if (gradient + pull) @ step < tolerance:
                break
        return replace(self, mode=point, inverse=inverse)

    def _descended(self, block: Block, point: Floats, step: Floats, value: float) -> Floats:
        for _ in range(_MOST_HALVINGS):
            trial = point - step
            if self.family.are_valid(trial) and self._objective(block, trial, block.weights)[0] <= value:
                return trial
            step = step / 2
        return point
