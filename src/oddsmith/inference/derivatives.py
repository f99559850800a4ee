"""Each row's derivatives in its own logits, which a fit only ever needs summed.

Logits are (equations, rows). `labels` holds a label for each row, or is one label for all.
"""

from itertools import combinations_with_replacement

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.logistic import sigmoid, softplus
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.curvature import Factored

# A row whose leverage is this close to 1 settles its own fit, so nothing predicts it once it is deleted.
_ALONE = 1e-9


def label_slopes(family: Family, logits: Floats, labels: Integers | int) -> Floats:
    """(equations, rows): the derivatives of log P(label)."""
    logs, equations = family.log_probabilities(logits), np.arange(len(logits))[:, None]
    if not family.shares_slopes:
        return np.where(labels == equations + 1, -np.expm1(logs[1:]), -np.exp(logs[1:]))
    signs = (labels == equations + 1) * 1.0 - (labels == equations)
    shares = -softplus(logits) - softplus(-logits) - logs[labels, np.arange(logs.shape[1])]
    result: Floats = signs * np.exp(np.where(signs != 0, shares, 0))
    return result


def label_bends(family: Family, logits: Floats, labels: Integers | int) -> Floats:
    """(equations, equations, rows): the second derivatives of -log P(label)."""
    diagonal = np.arange(len(logits))
    if family.shares_slopes:
        slopes = label_slopes(family, logits, labels)
        bends: Floats = slopes * slopes[:, None]
        bends[diagonal, diagonal] -= slopes * (1 - 2 * sigmoid(logits))
        return bends
    logs = family.log_probabilities(logits)[1:]
    probabilities = np.exp(logs)
    bends = -probabilities * probabilities[:, None]
    bends[diagonal, diagonal] = -probabilities * np.expm1(logs)
    return bends


def logit_covariances(block: MatrixBlock, layout: Integers, covariance: Floats) -> Floats:
    """(equations, equations, rows), given the parameters' covariance."""
    result = np.empty((len(layout), len(layout), block.own.shape[1]))
    for first, second in combinations_with_replacement(range(len(layout)), 2):
        part = covariance[np.ix_(layout[first], layout[second])]
        result[first, second] = result[second, first] = block.quadratic((part + part.T) / 2)
    return result


def deletions(
    family: Family, information: Factored, batch: Block, logits: Floats
) -> tuple[Floats, Floats, Floats]:
    """What leaving out one copy of each row would do, by one Newton step: its leverage, its slopes in the fit
    without it, and the squared length of the step in standard errors."""
    slopes, bends = (each(family, logits, batch.labels) for each in (label_slopes, label_bends))
    if len(logits) == 1:
        spreads = information.variances(batch.matrix)[None, None]
    else:
        spreads = logit_covariances(batch.matrix, family.layout, information.inverse)
    hats = np.einsum("efr,fgr->reg", bends, spreads)
    left = np.eye(len(logits)) - hats
    alone = ~(np.linalg.det(left) > _ALONE)
    left[alone] = np.eye(len(logits))
    deleted = np.where(alone, np.nan, np.linalg.solve(left, slopes.T[..., None])[..., 0].T)
    return np.einsum("ree->r", hats), deleted, np.einsum("er,efr,fr->r", deleted, spreads, deleted)
