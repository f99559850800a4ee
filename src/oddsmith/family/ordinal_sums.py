"""Sums over the rows of an ordinal model, whose parameters are its cuts and then one set of slopes."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.family.family import Gram
from oddsmith.matrix.block import Block


def shared_sums(block: Block, cuts: int, points: Floats) -> Floats:
    """(points, rows): x b and any offset, which every equation adds to its own intercept."""
    sums = block.matrix.times(np.pad(points[:, cuts:], ((0, 0), (1, 0))))
    if block.offset is not None:
        sums += block.offset
    return sums


def sums_by_label(labels: Integers, values: Numbers, label_count: int) -> Floats:
    """(points, labels): the total of each row of `values` within each label."""
    return np.array([np.bincount(labels, row, label_count) for row in np.atleast_2d(values)])


def hessian_of(
    block: Block, cuts: int, gram: Gram, *, together: Floats, below: Floats, above: Floats, between: Floats
) -> Floats:
    """The Hessian, from weighted second derivatives of the rows' losses.

    together: each row's, in x b.
    below, above: each row's, in x b and the intercept of the cut below or above its label.
    between: for each pair of neighbouring cuts, minus the total of the derivative in both.
    """
    rows = np.arange(len(together))
    by_cut = np.zeros((cuts + 2, len(rows)))
    by_cut[block.labels, rows] = below
    by_cut[block.labels + 1, rows] = above
    by_cut = by_cut[1:-1]
    by_slope = gram(together)[1:, 1:]
    crossed = block.matrix.transposed_times(by_cut)[:, 1:]
    differences = np.diff(np.eye(cuts), axis=0)
    among_cuts = np.diag(by_cut.sum(axis=1)) + differences.T @ (between[:, None] * differences)
    return np.block([[among_cuts, crossed], [crossed.T, by_slope]])
