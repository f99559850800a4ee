"""Separation within matched sets, where the conditional likelihood has no maximum.

That is so if, along some direction d, no control ever lies above a case of its own set. Each such pair is a
constraint (case - control) . d >= 0. As in separation/directions.py, a linear program maximises a positive
combination of them over a box, and holds only those that have been violated so far.
"""

from functools import partial

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.matrix.block import Block
from oddsmith.solve.conditional.sets import SetBlock
from oddsmith.solve.problem import Problem

# Each constraint is scaled to a largest entry of 1.
_SLACK = 1e-9
_STRICT = 1e-6
_MOST_ROUNDS = 200
# With more columns than this in a direction, it is too slow to try it without each term.
_FEW_COLUMNS = 60


def separating_columns(problem: Problem) -> Integers | None:
    """The columns of a separating direction, if there is one, less any term that it can do without."""
    used = _moved_columns(problem, problem.kept)
    if used is None:
        return None
    if np.count_nonzero(used) <= _FEW_COLUMNS:
        for effect in reversed(problem.engine.design.encoding.effects):
            fewer = used.copy()
            fewer[effect.columns] = False
            if used[effect.columns].any() and fewer.any():
                moved = _moved_columns(problem, fewer)
                used = used if moved is None else moved
    return np.flatnonzero(used)


def _moved_columns(problem: Problem, allowed: Flags) -> Flags | None:
    """The columns that some separating direction moves, among those allowed."""
    from scipy.optimize import linprog

    engine = problem.engine
    columns = np.flatnonzero(allowed)
    scales = engine.design.scales[columns]
    gain = engine.reduce(partial(_gain, columns, scales))
    held = np.empty((0, len(columns)))
    options = {"primal_feasibility_tolerance": _SLACK / 10, "dual_feasibility_tolerance": _SLACK}
    for _ in range(_MOST_ROUNDS):
        answer = linprog(-gain, A_ub=-held, b_ub=np.zeros(len(held)), bounds=(-1, 1), options=options)
        if not answer.success or -answer.fun < _STRICT:
            return None
        least, pairs = engine.gather(partial(_worst_pairs, columns, scales, answer.x), 200 + 4 * len(columns))
        if least[0] >= -_SLACK:
            moved = np.zeros_like(allowed)
            moved[columns] = np.abs(answer.x) > _SLACK
            return moved
        held = np.concatenate([held, np.unique(pairs[least < -_SLACK], axis=0)])
    return None


def _gain(columns: Integers, scales: Floats, block: Block) -> Floats:
    """The sum over the sets of the mean case less the mean control, each scaled like a constraint."""
    assert isinstance(block, SetBlock)
    sizes = np.diff(block.starts)
    shares = np.where(
        block.labels, np.repeat(block.cases, sizes), np.repeat(block.cases - block.totals, sizes)
    )
    values = block.matrix.own[columns] / scales[:, None]
    gaps = np.add.reduceat(values * (block.counts() / shares), block.starts[:-1], axis=1)
    largest = np.maximum.reduceat(np.abs(values).max(axis=0), block.starts[:-1])
    gain: Floats = gaps @ (1 / np.where(largest > 0, largest, 1.0))
    return gain


def _worst_pairs(columns: Integers, scales: Floats, direction: Floats, block: Block) -> tuple[Floats, Floats]:
    """For each set, the constraint of its lowest case and its highest control, with its margin first."""
    assert isinstance(block, SetBlock)
    values = (block.matrix.own[columns] / scales[:, None]).T
    sets = np.repeat(np.arange(len(block.cases)), np.diff(block.starts))
    # Each set's controls in rising order, and then its cases: the pair lies where they meet.
    order = np.lexsort((values @ direction, block.labels, sets))
    lowest_cases = block.starts[1:] - np.add.reduceat(block.labels, block.starts[:-1])
    pairs = values[order[lowest_cases]] - values[order[lowest_cases - 1]]
    pairs /= np.abs(pairs).max(axis=1, keepdims=True, initial=1e-300)
    return pairs @ direction, pairs
