"""Averages marginal effects over a population of groups, whose random intercepts add up to s Z.

The effect in the population is the mean, over a standard normal Z, of the effect with s Z added to each
intercept. So is its gradient in the coefficients, and its derivative in s is the mean of Z times its
derivative in the intercepts. The delta method can therefore allow for s being an estimate too.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.estimators.covariance import Covariance
from oddsmith.estimators.mixed.record import MixedEstimate
from oddsmith.inference.effects.marginal_sums import EffectSums
from oddsmith.inference.equations import Equations

# The trapezoidal rule runs this far in Z. Steps of at most these sizes, in Z and in the linear predictor,
# keep its error under 1e-6 for every link.
_REACH = 6.5
_LONGEST_STEP = 0.8
_LONGEST_SHIFT = 0.5


class Population(Struct, frozen=True):
    """The groups of a model that has only random intercepts.

    Attributes:
        std_dev: of the sum of a row's random intercepts.
        covariance: of the parameters, for the fit's centred columns, and last of `std_dev`.
    """

    std_dev: float
    covariance: Covariance

    @classmethod
    def of(cls, mixed: MixedEstimate) -> Self:
        """The population that a fit estimated."""
        std_dev = math.sqrt(sum(grouping.covariance.item() for grouping in mixed.groupings))
        root = mixed.joint_root()
        # From the variance to its square root. At zero, an effect is flat in that.
        root[:, -1] *= 1 / (2 * std_dev) if std_dev else 0.0
        return cls(std_dev, Covariance(root.T @ root))

    def averaged(self, sums_under: Callable[[Equations], EffectSums], equations: Equations) -> EffectSums:
        """The mean of some sums over the population. Their gradients gain a last place, for `std_dev`."""
        step = _LONGEST_SHIFT / max(self.std_dev, _LONGEST_SHIFT / _LONGEST_STEP)
        count = math.ceil(_REACH / step) if self.std_dev else 0
        points = step * np.arange(-count, count + 1)
        densities = np.exp(-(points**2) / 2)

        def weighted_sums(point: float, weight: float) -> EffectSums:
            sums = sums_under(replace(equations, correction=self.std_dev * point))
            in_intercepts = sums.gradients[..., equations.family.layout[:, 0]].sum(axis=-1, keepdims=True)
            return EffectSums(
                totals=weight * sums.totals,
                gradients=weight * np.concatenate([sums.gradients, point * in_intercepts], axis=-1),
                weights=weight * sums.weights,
                undetermined=sums.undetermined,
            )

        return reduce(add, map(weighted_sums, points, densities / densities.sum()))
