"""Each row's residuals and their variances, in a form that every family shares, and tests of their sums."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

# Added to each cell's variance. Without it, one surprising row in a thin cell would pass for a finding.
CELL_PRIOR = 1.0
_TINY = 1e-300


def uncorrelated_residuals(family: Family, parameters: Floats, block: Block) -> tuple[Floats, Floats]:
    """The scores in each set of slopes and their variances, at unit weight, both as (sets, rows).

    A multinomial model's equations are swept out in turn, as in Cholesky's method. That leaves a chain of
    independent binary choices, whose test statistics add up.
    """
    linear_predictors = family.linear_predictors(block, parameters)
    scores = family.label_gradients(linear_predictors, block.labels)
    curvatures = family.label_curvatures(linear_predictors, block.labels)
    if family.shares_slopes:
        return scores.sum(axis=0, keepdims=True), curvatures.sum(axis=(0, 1))[None].clip(min=0)
    for done in range(len(scores) - 1):
        later = slice(done + 1, None)
        shares = curvatures[later, done] / np.maximum(curvatures[done, done], _TINY)
        scores[later] -= shares * scores[done]
        curvatures[later, later] -= shares[:, None] * curvatures[done, later]
    return scores, np.einsum("iir->ir", curvatures).clip(min=0)


def normal_deviate(statistic: Floats, mean: Floats, variance: Floats) -> Floats:
    """For a weighted sum of chi-squares, by Satterthwaite's match and Wilson and Hilferty's cube root.

    A statistic that can hardly vary is no evidence.
    """
    can_vary = mean > 1e-3
    mean = np.where(can_vary, mean, 1.0)
    root_variance = np.where(can_vary, variance, 1.0) / (9 * mean**2)
    deviates = (np.cbrt(statistic / mean) - 1 + root_variance) / np.sqrt(root_variance)
    return np.where(can_vary, deviates, -np.inf)
