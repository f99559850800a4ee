"""An engine over a bare matrix of finite numbers, for callers that have already checked it."""

from collections.abc import Callable

from oddsmith.base.arrays import Floats, Integers
from oddsmith.columns.matrices import Matrix
from oddsmith.columns.table import MATRIX_NAME
from oddsmith.engine.memory import MemoryEngine
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.terms.variables import Group
from oddsmith.formula.values import Values
from oddsmith.matrix.design import DesignMatrix
from oddsmith.matrix.extents import matrix_extent
from oddsmith.sampling.splits import Folds, Selection


def matrix_engine(
    matrix: Matrix,
    labels: Integers,
    selection: Selection,
    label_count: int,
    *,
    intercept: bool = True,
    offset: Floats | None = None,
    folds: Callable[[], Folds] | None = None,
) -> MemoryEngine:
    rows, width = matrix.shape
    low, high = matrix_extent(matrix, selection.rows)
    group = Group(MATRIX_NAME, (width,), tuple(low.tolist()), tuple(high.tolist()), bare=True)
    values = Values(rows, {MATRIX_NAME: matrix}, offset)
    design = DesignMatrix.of(Encoding((group,), ((MATRIX_NAME,),), intercept), values, selection.rows)
    return MemoryEngine(design, values, labels, selection, label_count, folds)
