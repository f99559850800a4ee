"""How much each row sways a fit: its leverage, and the one-step effect of leaving it out.

This is Pregibon's (1981) method, with the observed information, and with a matrix in place of each number
where a model has several equations.
"""

from itertools import combinations_with_replacement

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.curvature import FactoredHessian

# A row whose leverage is this close to 1 settles its own fit, so nothing predicts it once it is deleted.
_ALONE = 1e-9


class RowInfluence(Struct, frozen=True):
    """For one copy of each row. A row that settles its own fit has only a leverage.

    Attributes:
        leverages: trace(V H), where V is the covariance and H the row's part of the information.
        deleted_gradients: (equations, rows): its log-likelihood's gradient in the fit without it.
        squared_steps: d' inverse(V) d, where d is one Newton step towards that fit.
    """

    leverages: Floats
    deleted_gradients: Floats
    squared_steps: Floats


def row_influence(
    family: Family, information: FactoredHessian, block: Block, linear_predictors: Floats
) -> RowInfluence:
    """The influence of each row of a block on the fit that has this `information`."""
    equations = len(linear_predictors)
    gradients = family.label_gradients(linear_predictors, block.labels)
    curvatures = family.label_curvatures(linear_predictors, block.labels)
    if equations == 1:
        covariances = information.variances(block.matrix)[None, None]
    else:
        covariances = linear_predictor_covariances(block.matrix, family.layout, information.inverse)

    hats = np.einsum("efr,fgr->reg", curvatures, covariances)
    complements = np.eye(equations) - hats
    is_alone = ~(np.linalg.det(complements) > _ALONE)
    complements[is_alone] = np.eye(equations)
    deleted = np.linalg.solve(complements, gradients.T[..., None])[..., 0].T
    deleted = np.where(is_alone, np.nan, deleted)
    return RowInfluence(
        leverages=np.einsum("ree->r", hats),
        deleted_gradients=deleted,
        squared_steps=np.einsum("er,efr,fr->r", deleted, covariances, deleted),
    )


def linear_predictor_covariances(matrix: MatrixBlock, layout: Integers, covariance: Floats) -> Floats:
    """(equations, equations, rows): x'Vx for each pair of equations, given the parameters' covariance V."""
    result = np.empty((len(layout), len(layout), matrix.own.shape[1]))
    for first, second in combinations_with_replacement(range(len(layout)), 2):
        part = covariance[np.ix_(layout[first], layout[second])]
        result[first, second] = result[second, first] = matrix.quadratic((part + part.T) / 2)
    return result
