"""The squares of the clusters' scores, unadjusted: the middle of the plain clustered sandwich."""

from functools import partial
from operator import add
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers, slices
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import Family
from oddsmith.inference.clusters.sums import ClusterSums
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.source_block import BlockSource, SourceBlock

# With more parameters than this, each cluster is likely to touch few of them, so its score is kept sparse.
_MOST_DENSE = 200
# How many multiplications BLAS does in the time that a sparse product takes for one.
_SPARSE_COST = 50
_CHUNK_CELLS = 2**22


def whitened_squared_scores(fit: Fit, rows: BlockSource, cluster: object) -> tuple[Floats, int]:
    """The sum of the squares of the clusters' scores, whitened by the information, and how many there are."""
    assert fit.information is not None
    family = fit.problem.family
    whitener = fit.information.whitener
    if family.size <= _MOST_DENSE:
        kernel = partial(_dense_scores, family, fit.parameters)
        sums = rows.over_blocks(kernel, ClusterSums.merged, cluster).sums
        whitened = sums[:, :-1] @ whitener.T
        return whitened.T @ whitened, int(np.count_nonzero(sums[:, -1]))

    from scipy import sparse

    parts = rows.over_blocks(partial(_sparse_scores, family, fit.parameters), add, cluster)
    codes, places = np.unique(np.concatenate([own for own, _ in parts]), return_inverse=True)
    scores = _adder(places, np.ones(len(places))) @ sparse.vstack([each for _, each in parts], format="csr")
    if _SPARSE_COST * np.sum(np.diff(scores.indptr) ** 2.0) < len(codes) * family.size**2:
        return whitener @ (scores.T @ scores).toarray() @ whitener.T, len(codes)
    squares = np.zeros((family.size, family.size))
    for part in slices(len(codes), max(_CHUNK_CELLS // family.size, 1)):
        written_out = scores[part].toarray()
        squares += written_out.T @ written_out
    return whitener @ squares @ whitener.T, len(codes)


def _row_gradients(family: Family, parameters: Floats, source: SourceBlock) -> Floats:
    block = source.block
    return family.label_gradients(family.linear_predictors(block, parameters), block.labels) * block.counts()


def _dense_scores(family: Family, parameters: Floats, source: SourceBlock) -> ClusterSums:
    """With a last column that is positive for a cluster that has rows."""
    assert source.clusters is not None
    codes, places = np.unique(source.clusters, return_inverse=True)
    columns = source.block.matrix.columns(np.arange(family.layout.shape[1]))
    sums = np.zeros((len(codes), family.size + 1))
    sums[:, -1] = 1
    for own, gradients in zip(family.layout, _row_gradients(family, parameters, source), strict=True):
        sums[:, own] += np.array([np.bincount(places, gradients * column) for column in columns]).T
    return ClusterSums(sums, codes)


def _sparse_scores(family: Family, parameters: Floats, source: SourceBlock) -> list[tuple[Integers, Any]]:
    """A block's clusters, and their scores as a sparse matrix."""
    from scipy import sparse

    assert source.clusters is not None
    codes, places = np.unique(source.clusters, return_inverse=True)
    total = sparse.csr_array((len(codes), family.size))
    for own, gradients in zip(family.layout, _row_gradients(family, parameters, source), strict=True):
        for sums, columns in _summed_parts(source.block.matrix, _adder(places, gradients)):
            total += sparse.csr_array((sums.data, own[columns][sums.indices], sums.indptr), total.shape)
    return [(codes, total)]


def _summed_parts(matrix: MatrixBlock, adder: Any) -> list[tuple[Any, Integers]]:
    """The `adder` times the dense part and any sparse part, each with its columns of the design matrix."""
    from scipy import sparse

    columns = np.arange(matrix.places.width)
    parts: list[tuple[Any, Integers]] = [
        (sparse.csr_array(adder @ matrix.dense()), columns[matrix.places.dense])
    ]
    if matrix.sparse is not None:
        starts, indices, data = matrix.sparse.compressed
        later = columns[matrix.places.first_sparse :]
        stored = slice(starts[0], starts[-1])
        rows = sparse.csr_array(
            (data[stored], indices[stored], starts - starts[0]), (matrix.row_count, len(later)), dtype=float
        )
        parts.append((adder @ rows, later))
    return parts


def _adder(places: Integers, weights: Floats) -> Any:
    """The sparse matrix that adds each weighted row to its place."""
    from scipy import sparse

    return sparse.csr_array((weights, (places, np.arange(len(places)))))
