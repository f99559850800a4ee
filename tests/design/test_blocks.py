"""Products and ranges of blocks against plain NumPy, at sizes on both sides of each change of method."""

import numpy as np
import pytest

from oddsmith.formula.extents import _large_extent, matrix_extent
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.parts import BorrowedMatrix, ColumnPlaces


def own_block(values, centres):
    return MatrixBlock.of_columns(np.vstack([np.ones(len(values)), (values - centres).T]))


def borrowed_block(values, centres):
    width = values.shape[1] + 1
    places = ColumnPlaces(width, slice(1), slice(1, width), slice(None))
    return MatrixBlock(places, np.ones((1, len(values))), BorrowedMatrix(values, centres, far=False))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("make", [own_block, borrowed_block])
@pytest.mark.parametrize(
    ("rows", "width", "vectors"), [(9, 3, 2), (30_001, 7, 6), (10_240, 30, 5), (2_500, 190, 3)]
)
def test_products(rows, width, vectors, make, order):
    random = np.random.default_rng(rows)
    values, centres = np.asarray(random.normal(2, size=(rows, width)), order=order), random.normal(size=width)
    weights, along_rows = random.random(rows), random.normal(size=(vectors, rows))
    block, plain = make(values, centres), np.column_stack([np.ones(rows), values - centres])
    np.testing.assert_allclose(block.transposed_times(along_rows), along_rows @ plain, atol=1e-9)
    np.testing.assert_allclose(block.gram(weights), plain.T @ (plain * weights[:, None]), atol=1e-8)


@pytest.mark.parametrize("find", [_large_extent, lambda values: matrix_extent(values, None)])
@pytest.mark.parametrize("rows", [1, 2, 5, 7, 67])
def test_the_extent_sees_every_row(find, rows):
    for row in range(rows):
        values = np.ones((rows, 4))
        values[row] = -5, 9, np.nan, np.inf
        low, high = find(values)
        np.testing.assert_array_equal(low, values.min(axis=0))
        np.testing.assert_array_equal(high[[0, 1, 3]], values.max(axis=0)[[0, 1, 3]])
