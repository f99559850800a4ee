"""The loss's Hessian among some of the parameters, at a cost that depends on them alone."""

from functools import partial
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.objective import fold_weights
from oddsmith.solve.problem import Problem
from oddsmith.solve.strategy import WIDEST_WHOLE_HESSIAN

# Dense columns are dear to pass over and tend to be correlated, so their Hessian pays for longer.
_MOST_DENSE_MEMBERS = 4000


def hessian_among(
    problem: Problem, members: Integers, point: Floats, fold: int | None, dtype: Any
) -> Floats | None:
    """None if they are too many. `members` are in order, and include all that aren't zero at the `point`."""
    family = problem.family
    engine = problem.engine
    is_dense = not engine.design.sparse_entries
    most: float = WIDEST_WHOLE_HESSIAN
    if is_dense:
        # Inverting this many takes about as long as fifty passes.
        most = max(min((500 * engine.rows * family.size) ** (1 / 3), _MOST_DENSE_MEMBERS), most)
    if len(members) > most:
        return None
    if is_dense and family.has_partial_hessian:
        return engine.reduce(partial(_by_parameter, family, members, point, fold, dtype)).astype(float)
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
    narrow: Family, columns: Integers, point: Floats, fold: int | None, dtype: Any, block: Block
) -> Floats:
    """A block's whole Hessian on some of its columns."""
    matrix = block.matrix.narrowed(columns)
    part = Block(matrix, block.labels, block.weights, block.offset)
    gram = partial(matrix.gram, dtype=dtype)
    _, _, hessian = narrow.loss_gradient_hessian(part, point, fold_weights(block, fold), gram)
    return hessian


def _by_parameter(
    family: Family, members: Integers, point: Floats, fold: int | None, dtype: Any, block: Block
) -> Floats:
    """A block's Hessian among the members alone, where the family has a way to it."""
    return family.partial_hessian(block, point, fold_weights(block, fold), members, dtype)
