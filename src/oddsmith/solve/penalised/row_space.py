"""Ridge with more columns than rows, as a problem with only as many columns as rows.

A direction that changes no row's linear predictor can only add to the penalty, so the slopes are a
combination of the rows of the scaled matrix Z. If W whitens ZZ', then Z'W' is an orthonormal basis of those
combinations, and ridge on the columns of ZZ'W' has the same fit and the same penalty, in every fold too.
"""

from functools import reduce
from operator import iadd

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, joined_blocks
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Engine
from oddsmith.engine.memory import matrix_engine
from oddsmith.matrix.block import MatrixBlock
from oddsmith.sampling.folds import Folds
from oddsmith.sampling.splits import Selection
from oddsmith.solve.penalised.problem import PenalisedProblem
from oddsmith.solve.problem import Problem
from oddsmith.solve.whitening import whiten

_MOST_ROWS = 4000
_MOST_CELLS = 2**28
# Columns are copied out in this many lots, which bounds the memory that they take.
_LOTS = 12


class RowSpace(Struct, frozen=True):
    """`small` stands in for `whole`, whose rows are in `blocks`. `whitener` is W."""

    whole: PenalisedProblem
    small: PenalisedProblem
    blocks: list[MatrixBlock]
    whitener: Floats

    @classmethod
    def of(cls, whole: PenalisedProblem) -> "RowSpace | None":
        """None where it wouldn't pay: sparse columns are cheaper left as they are."""
        problem = whole.problem
        engine = problem.engine
        columns = np.flatnonzero(problem.kept & (whole.scales > 0))
        is_wide = len(columns) > max(1.5 * engine.rows, 200)
        is_dense = len(engine.design.dense_columns) > len(columns) / 2
        if whole.has_lasso or not (is_wide and is_dense):
            return None
        if engine.rows > min(_MOST_ROWS, _MOST_CELLS / len(columns)):
            return None
        blocks = engine.map(lambda block: block.matrix)
        products = _row_products(blocks, columns, whole.scales)
        whitener = whiten(products, 1e-12 * products.diagonal())
        whitener = whitener[whitener.diagonal() > 0]
        if not len(whitener):
            return None
        small = _with_columns(engine, products @ whitener.T)
        scales = np.minimum(np.arange(len(whitener) + 1.0), 1)
        kept = np.concatenate([problem.kept[:1], scales[1:] > 0])
        stand_in = Problem(small, problem.family.with_width(len(kept)), kept)
        return cls(
            whole, replace(whole, problem=stand_in, scales=scales, standardize=False), blocks, whitener
        )

    def lift(self, parameters: Floats) -> Floats:
        """The whole problem's parameters that give the same linear predictors."""
        small = self.small.problem
        problem = self.whole.problem
        scales = self.whole.scales
        coefficients = parameters[small.family.layout]
        shares = coefficients[:, 1:] @ self.whitener
        slopes = np.zeros(problem.family.layout.shape)
        first = 0
        for block in self.blocks:
            rows = block.own.shape[1]
            slopes += block.transposed_times(shares[:, first : first + rows])
            first += rows
        slopes *= np.divide(1, scales**2, where=problem.kept & (scales > 0), out=np.zeros(len(scales)))
        slopes[:, 0] = coefficients[:, 0] - coefficients @ small.engine.design.centres
        result = np.empty(problem.family.size)
        result[problem.family.layout] = slopes
        return result


def _row_products(blocks: list[MatrixBlock], columns: Integers, scales: Floats) -> Floats:
    """ZZ'."""

    def products(lot: Integers) -> Floats:
        scaled = np.concatenate([block.columns(lot).T for block in blocks])
        scaled /= scales[lot]
        result: Floats = np.dot(scaled, scaled.T)
        return result

    return reduce(iadd, in_threads(products, np.array_split(columns, _LOTS)))


def _with_columns(engine: Engine, matrix: Floats) -> Engine:
    """The same labels, weights, offsets and folds beside other columns."""

    def folds() -> Folds:
        return Folds(*np.concatenate(engine.folded()[0].map(lambda block: block.folds), axis=-1))

    beside = engine.map(lambda block: (block.labels, block.weights, block.offset))
    labels, weights, offset = joined_blocks(beside)
    selection = Selection(None, weights)
    intercept = engine.design.encoding.intercept
    return matrix_engine(
        matrix, labels, selection, len(engine.totals), intercept=intercept, offset=offset, folds=folds
    )
