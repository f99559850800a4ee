"""Laplace's approximation as a `MarginalLikelihood`: a sum over batches, in one pass for each point."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from operator import add
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.progress import count_pass
from oddsmith.base.records import cached_property
from oddsmith.base.words import amount
from oddsmith.engine.engine import add_up
from oddsmith.family.family import Family
from oddsmith.solve.mixed.laplace.batch import LaplaceKernel
from oddsmith.solve.mixed.laplace.rows import BatchReducer, LaplaceRows
from oddsmith.solve.mixed.marginal import LevelModes, MarginalLikelihood, MarginalPoint, ParameterLayout
from oddsmith.solve.strategy import Detail

# A difference of the gradient moves the linear predictors by about this much, and so keeps about six digits.
_STEP = 1e-6
# Rounding in the gradient grows with the rows' total weight. Past this much, the step grows as its root.
_HEAVY_ROWS = 1e5
# Beyond this, no step is both long enough for the rounding and short enough for the curvature.
_MOST_WEIGHT = 1e10
# Along a direction in which the columns vary less than this, they are collinear.
_LEAST_VARIANCE = 1e-10


class Laplace(MarginalLikelihood):
    """The integral over the effects, taken as that of the normal curve that matches it at its peak.

    The gradient is analytic, and the exact Hessian is made of its differences. The groupings' columns should
    have a mean square of about 1.
    """

    def __init__(
        self, family: Family, layout: ParameterLayout, level_counts: Sequence[int], reduce: BatchReducer
    ) -> None:
        self.layout = layout
        self._family = family
        self._level_counts = level_counts
        self._reduce = reduce

    def at(self, parameters: Floats, detail: Detail) -> MarginalPoint:
        """One pass, whatever the detail."""
        nowhere = MarginalPoint(parameters, np.inf, np.zeros(len(parameters)))
        if not self._family.are_valid(parameters[: self.layout.fixed]):
            return nowhere
        steps = self._steps if detail == Detail.EXACT else None
        kernel = LaplaceKernel(self._family, self.layout, parameters)
        loss, gradient, curvature = self._reduce(partial(kernel.sums, detail, steps), add_up)
        if not (np.isfinite(loss) and np.isfinite(gradient).all() and np.isfinite(curvature).all()):
            return nowhere
        if steps is not None:
            return MarginalPoint(parameters, loss, gradient, _hessian_from(steps, curvature), is_exact=True)
        if detail == Detail.ROUGH:
            return MarginalPoint(parameters, loss, gradient, curvature + self._bending(parameters, gradient))
        return MarginalPoint(parameters, loss, gradient)

    def apart(self) -> "Laplace":
        """The same for one batch in memory, but with last modes of its own, so that searches can overlap."""
        (rows,) = self._reduce(lambda rows: [copy(rows)], add)

        def one_pass(kernel: Callable[[LaplaceRows], Any], _: object) -> Any:
            count_pass()
            return kernel(rows)

        return Laplace(self._family, self.layout, self._level_counts, one_pass)

    def modes(self, parameters: Floats) -> list[LevelModes]:
        """A level without rows keeps the covariance of all the levels."""
        result = [
            LevelModes(
                np.zeros((count, len(factor))), np.tile(factor @ factor.T, (count, 1, 1)), np.zeros(count)
            )
            for count, factor in zip(self._level_counts, self.layout.factors(parameters), strict=True)
        ]
        for batch in self._reduce(LaplaceKernel(self._family, self.layout, parameters).levels, add):
            for whole, part in zip(result, batch, strict=True):
                whole.modes[part.codes] = part.found.modes
                whole.covariances[part.codes] = part.found.covariances
                whole.weights[part.codes] = part.found.weights
        return result

    def _bending(self, parameters: Floats, gradient: Floats) -> Floats:
        """The curvature that comes from squaring L. Near a variance of zero, it is all that there is."""
        parts = []
        for factor, slopes in zip(
            self.layout.factors(parameters), self.layout.factors(gradient), strict=True
        ):
            ratios = np.abs(slopes.diagonal()) / np.abs(factor.diagonal()).clip(min=1e-8)
            parts.append(np.diag(ratios) + 1)
        return np.diag(self.layout.packed(np.zeros(self.layout.fixed), parts))

    @cached_property
    def _steps(self) -> Floats:
        """A row for each difference. They whiten the columns, so units and collinearity cost no digits."""
        gram = self._reduce(_gram, add)
        if gram[0, 0] > _MOST_WEIGHT:
            raise FitError(
                f"The rows stand for {amount(gram[0, 0])} cases, and beyond {amount(_MOST_WEIGHT)} rounding "
                "spoils the standard errors of Laplace's method. With so many cases in each group, fit the "
                "groups as an ordinary factor."
            )
        scales = np.sqrt(gram.diagonal()[1:] / gram[0, 0])
        scales[scales == 0] = 1.0
        variances, directions = np.linalg.eigh(gram[1:, 1:] / gram[0, 0] / np.outer(scales, scales))
        steps = np.eye(self.layout.size)
        slopes = self._family.layout[0, 1:]
        steps[np.ix_(slopes, slopes)] = (directions / np.sqrt(variances.clip(min=_LEAST_VARIANCE))).T / scales
        result: Floats = _STEP * np.sqrt(max(gram[0, 0] / _HEAVY_ROWS, 1)) * steps
        return result


def _gram(rows: LaplaceRows) -> Floats:
    return rows.block.matrix.gram(rows.block.counts())


def _hessian_from(steps: Floats, changes: Floats) -> Floats:
    """The symmetric matrix that turns each step into its change of the gradient."""
    along_steps = changes @ steps.T
    inverse = np.linalg.inv(steps)
    result: Floats = inverse @ ((along_steps + along_steps.T) / 2) @ inverse.T
    return result
