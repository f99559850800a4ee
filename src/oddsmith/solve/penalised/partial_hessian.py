"""The loss's Hessian among some of the parameters, at a cost that depends on them alone."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.family.family import LEAST_CURVATURE, Family
from oddsmith.matrix.block import Block
from oddsmith.solve.objective import fold_weights
from oddsmith.solve.problem import WIDEST_WHOLE_HESSIAN, Problem

# Dense columns are dear to pass over and tend to be correlated, so their Hessian pays for longer.
_MOST_DENSE_MEMBERS = 4000


def hessian_among(
    problem: Problem, members: Integers, point: Floats, fold: int | None, dtype: Any
) -> Floats | None:
    """None if they are too many. `members` are in order, and include all that aren't zero at the `point`."""
    family, engine = problem.family, problem.engine
    is_dense = not engine.design.sparse_entries
    # Inverting this many takes about as long as fifty passes.
    affordable = min((500 * engine.rows * family.size) ** (1 / 3), _MOST_DENSE_MEMBERS)
    most = max(affordable * is_dense, WIDEST_WHOLE_HESSIAN)
    if len(members) > most:
        return None
    if is_dense and family.kind == "multinomial":
        return engine.reduce(partial(_by_label, family, members, point, fold, dtype)).astype(float)
    columns = np.union1d(0, np.flatnonzero(np.isin(family.layout, members).any(axis=0)))
    narrow = family.with_width(len(columns))
    if narrow.size > most:
        return None
    parameters = np.empty(narrow.size, np.intp)
    parameters[narrow.layout] = family.layout[:, columns]
    hessian = engine.reduce(partial(_by_column, narrow, columns, point[parameters], fold, dtype))
    inside = parameters.searchsorted(members)
    return hessian[inside][:, inside]


def _by_column(
    narrow: Family, columns: Integers, point: Floats, fold: int | None, dtype: Any, batch: Block
) -> Floats:
    block = batch.matrix.narrowed(columns)
    part = Block(block, batch.labels, batch.weights, batch.offset)
    return narrow.loss_gradient_hessian(
        part, point, fold_weights(batch, fold), partial(block.gram, dtype=dtype)
    )[2]


def _by_label(
    family: Family, members: Integers, point: Floats, fold: int | None, dtype: Any, batch: Block
) -> Floats:
    """Each label uses few of the columns that some label does. Between labels j and k the Hessian is
    -X'p[j]p[k]X, so one product gives all of those; within a label it is X'p(1 - p)X."""
    labels, columns = np.divmod(members, family.layout.shape[1])
    distinct, places = np.unique(columns, return_inverse=True)
    values, weights = batch.matrix.columns(distinct), fold_weights(batch, fold)
    values = (values if weights is None else values * np.sqrt(weights, dtype=float)).astype(dtype)[places]
    logarithms = family.log_probabilities(family.logits(batch, point))
    # Probabilities that float32 could only hold as subnormal numbers would slow the products many times over.
    probabilities = np.exp(logarithms) * (logarithms > np.log(np.finfo(dtype).tiny) / 3)
    between = values * probabilities.astype(dtype)[labels]
    hessian: Floats = np.dot(between, between.T)
    np.negative(hessian, out=hessian)
    for label, ends in enumerate(pairwise(labels.searchsorted(range(family.labels + 1)))):
        chances = probabilities[label] + LEAST_CURVATURE * (batch.labels == label)
        own = slice(*ends)
        within = values[own] * np.sqrt(chances * -np.expm1(logarithms[label])).astype(dtype)
        hessian[own, own] = np.dot(within, within.T)
    return hessian
