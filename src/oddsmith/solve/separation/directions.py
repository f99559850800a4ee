"""The linear program that finds a separating direction, or shows that there is none.

Every row gives constraints a.d >= 0, and the program maximises their sum over a box, as in Konis's test. It
holds only the constraints that have been violated so far, so the rows never leave their engine in bulk.
"""

from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import FitError
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.problem import Problem

# Each constraint is scaled to a largest entry of 1, so a far outlier weighs no more than any other row.
_SLACK = 1e-9
_STRICT = 1e-6
_MOST_ROUNDS = 200


def find_direction(problem: Problem, parameters: Integers) -> Floats | None:
    """A separating direction that moves only these parameters, in units of their columns' scales."""
    from scipy.optimize import linprog

    engine = problem.engine
    constraints = partial(_constraints, problem.family, parameters, engine.design.scales)
    gain = engine.reduce(lambda block: constraints(block).sum(axis=0))
    held = np.empty((0, len(parameters)))
    options = {"primal_feasibility_tolerance": _SLACK / 10, "dual_feasibility_tolerance": _SLACK}
    for _ in range(_MOST_ROUNDS):
        answer = linprog(-gain, A_ub=-held, b_ub=np.zeros(len(held)), bounds=(-1, 1), options=options)
        if not answer.success:
            break
        if -answer.fun < _STRICT:
            return None

        def margins(block: Block, direction: Floats = answer.x) -> tuple[Floats, Floats]:
            rows = constraints(block)
            return rows @ direction, rows

        least, rows = engine.gather(margins, 200 + 4 * len(parameters))
        if least[0] >= -_SLACK:
            direction = np.zeros(problem.family.size)
            direction[parameters] = np.where(np.abs(answer.x) > _SLACK, answer.x, 0)
            return direction
        held = np.concatenate([held, np.unique(rows[least < -_SLACK], axis=0)])
    raise FitError(
        "The fit doesn't settle, and the columns are too nearly dependent to tell whether they separate "
        "the labels. Remove near copies of columns, or fit with a ridge penalty."
    )


def _constraints(family: Family, parameters: Integers, scales: Floats, block: Block) -> Floats:
    """(constraints, parameters) for a block's rows."""
    enters = np.array([np.isin(parameters, equation) for equation in family.layout])
    column_of = np.empty(family.size, dtype=np.intp)
    column_of[family.layout] = np.arange(family.layout.shape[1])
    columns, repeats = np.unique(column_of[parameters], return_inverse=True)
    values = (block.matrix.columns(columns) / scales[columns, None])[repeats].T
    rows = np.concatenate(
        [
            values[block.labels == label] * signs
            for label in range(family.labels)
            for signs in family.contrasts(label) @ enters
        ]
    )
    result: Floats = rows / np.abs(rows).max(axis=1, keepdims=True, initial=1e-300)
    return result
