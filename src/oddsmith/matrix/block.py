"""A block of rows of the design matrix X, and the products that every fit is made of.

Vectors come in batches, one to a row, so that many fits can share a pass over the data.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, shared_ones
from oddsmith.base.records import cached_property
from oddsmith.formula.values import Values, split_into_blocks
from oddsmith.matrix.coded import CodedColumns
from oddsmith.matrix.parts import BorrowedMatrix, ColumnPlaces, CompressedRows

# Up to this many columns, BLAS's general product beats its symmetric one.
_NARROW = 24
# Up to this many, a compiled loop beats BLAS on a borrowed matrix.
_WIDEST_COMPILED = 64
# BLAS multiplies matrices of up to a million terms where they lie, and first repacks larger ones.
_UNPACKED_TERMS = 10**6
_SHORT_ROWS = 512
# Weighted rows of this size stay in a core's own cache, and their memory is reused without page faults.
_GRAM_BYTES = 2**20
_FEWEST_GRAM_ROWS = 600
_SIGNS = np.array([1.0, -1.0])

SparsePart = CompressedRows | CodedColumns


def _sparse_loops() -> ModuleType:
    """Imported late, since starting the compiler takes longer than a small fit."""
    from oddsmith.matrix import sparse_loops

    return sparse_loops


class MatrixBlock(Struct, frozen=True):
    """Some rows of X, in up to three parts.

    Attributes:
        places: Which columns each part holds.
        own: (columns, rows): the centred columns that we computed, the intercept first.
        borrowed: A view of the user's large dense matrix.
        sparse: Factors with many levels, penalised curves, or the user's sparse matrix.
    """

    places: ColumnPlaces
    own: Floats
    borrowed: BorrowedMatrix | None = None
    sparse: SparsePart | None = None

    @classmethod
    def of_columns(cls, columns: Floats) -> "MatrixBlock":
        """A block whose columns are all written out, as (columns, rows)."""
        return cls(ColumnPlaces(len(columns), slice(None), slice(0), slice(None)), columns)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.own.shape[1])

    def times(self, vectors: Floats) -> Floats:
        """X v for each v: from (vectors, columns) to (vectors, rows)."""
        places = self.places
        result: Floats
        if self.borrowed is None:
            result = vectors[:, places.own].dot(self.own)
        else:
            values, centres = self.borrowed.for_blas
            slopes = vectors[:, places.borrowed]
            result = _product(slopes, values.T)
            result += vectors[:, :1] - (slopes @ centres)[:, None]
            if len(self.own) > 1:
                result += vectors[:, places.own][:, 1:] @ self.own[1:]
        if isinstance(self.sparse, CodedColumns):
            self.sparse.add_times(np.ascontiguousarray(vectors), result)
        elif self.sparse is not None:
            slopes = np.ascontiguousarray(vectors[:, places.first_sparse :])
            _sparse_loops().add_times(*self.sparse, slopes, result)
        return result

    def transposed_times(self, vectors: Floats) -> Floats:
        """X'v for each v: from (vectors, rows) to (vectors, columns)."""
        places = self.places
        own = _summed_over_rows(vectors, self.own.T)
        if len(self.own) == places.width:
            return own
        result = np.zeros((len(vectors), places.width))
        if isinstance(self.sparse, CodedColumns):
            self.sparse.add_transposed_times(np.ascontiguousarray(vectors), result)
        elif self.sparse is not None:
            totals = np.zeros_like(result[:, places.first_sparse :])
            _sparse_loops().add_transposed_times(*self.sparse, np.ascontiguousarray(vectors), totals)
            result[:, places.first_sparse :] = totals
        result[:, places.own] = own
        if self.borrowed is not None:
            values, centres = self.borrowed.for_blas
            result[:, places.borrowed] = _summed_over_rows(vectors, values) - own[:, :1] * centres
        return result

    def gram(self, weights: Floats, dtype: Any = np.float64) -> Floats:
        """X'WX for weights that aren't negative. float32 is twice as fast, and enough for a Newton step."""
        width = self.places.width
        if self.sparse is None and self.borrowed is not None and self._suits_compiled_gram(self.borrowed):
            return self._compiled_gram(self.borrowed, weights)
        item_bytes = 4 if dtype is np.float32 else 8
        length = max(_GRAM_BYTES // item_bytes // width, _FEWEST_GRAM_ROWS, 2 * width)
        if self.sparse is None and len(weights) > 1.5 * length:
            return self._gram_in_parts(weights, dtype, length)
        if len(self.own) == width <= _NARROW:
            return _summed_over_rows(self.own * weights, self.own.T)

        roots = np.sqrt(weights)
        weighted = self.dense(roots, dtype)
        # One array on both sides reaches BLAS's symmetric product, which does half the work.
        dense_gram: Floats = np.dot(weighted.T, weighted).astype(np.float64, copy=False)
        if isinstance(self.places.dense, slice) and self.sparse is None:
            return dense_gram

        dense = np.arange(width)[self.places.dense]
        result = self._sparse_gram(roots, weighted, dense)
        result[np.ix_(dense, dense)] = dense_gram
        return result

    def _suits_compiled_gram(self, borrowed: BorrowedMatrix) -> bool:
        is_in_order = isinstance(self.places.dense, slice)
        return is_in_order and self.places.width <= _WIDEST_COMPILED and borrowed.matrix.flags.c_contiguous

    def _compiled_gram(self, borrowed: BorrowedMatrix, weights: Floats) -> Floats:
        from oddsmith.matrix.dense_loops import fill_gram

        result = np.empty((self.places.width, self.places.width))
        fill_gram(self.own, borrowed.matrix, borrowed.rows, borrowed.centres, weights, result)
        return result

    def _sparse_gram(self, roots: Floats, weighted: Floats, dense: Integers) -> Floats:
        """X'WX but for the products among the `dense` columns, which come `weighted` by W's `roots`."""
        width = self.places.width
        if isinstance(self.sparse, CodedColumns):
            result = self.sparse.gram(roots**2, width)
            cross = np.zeros((len(dense), width))
            self.sparse.add_transposed_times(np.multiply(weighted.T, roots, order="C"), cross)
            result[dense] = cross
            result[:, dense] = cross.T
            return result
        half = np.zeros((width, width))
        if self.sparse is None:
            return half
        first = self.places.first_sparse
        cross = np.zeros((width - first, len(dense)))
        _sparse_loops().add_gram(*self.sparse, roots, weighted, half[first:, first:], cross)
        half[first:, dense] += cross
        return half + half.T

    def _gram_in_parts(self, weights: Floats, dtype: Any, length: int) -> Floats:
        first, *others = (rows for rows, _ in split_into_blocks(None, len(weights), length))
        total = self._take(first).gram(weights[first], dtype)
        for rows in others:
            total += self._take(rows).gram(weights[rows], dtype)
        return total

    def _take(self, rows: slice) -> "MatrixBlock":
        """Some rows of a block without a sparse part."""
        borrowed = None if self.borrowed is None else self.borrowed.take(rows)
        return MatrixBlock(self.places, self.own[:, rows], borrowed)

    def squares(self, weights: Floats) -> Floats:
        """The diagonal of X'WX."""
        result = np.zeros(self.places.width)
        if self.sparse is not None:
            _sparse_loops().add_squares(*self.sparse.compressed, weights, result[self.places.first_sparse :])
        values = self.dense()
        # With a borrowed part the values are a fresh copy, which may be overwritten.
        squares = np.square(values, out=None if self.borrowed is None else values)
        result[self.places.dense] = np.dot(weights, squares)
        return result

    def quadratic(self, matrix: Floats) -> Floats:
        """x'Mx for each row x and a symmetric M."""
        dense = np.arange(self.places.width)[self.places.dense]
        values = self.dense()
        result: Floats = np.einsum("ij,ij->i", values @ matrix[np.ix_(dense, dense)], values)
        if self.sparse is not None:
            first = self.places.first_sparse
            inner = matrix[first:, first:]
            _sparse_loops().add_quadratic(
                *self.sparse.compressed, values, inner, matrix[first:, dense], result
            )
        return result

    def extent(self, chosen: Flags) -> tuple[Floats, Floats]:
        """Each column's lowest and highest value in the chosen rows."""
        rows = np.flatnonzero(chosen)
        low = np.full(self.places.width, np.inf)
        high = np.full(self.places.width, -np.inf)
        if self.sparse is not None:
            first = self.places.first_sparse
            _sparse_loops().widen_extent(*self.sparse.compressed, rows, low[first:], high[first:])
        values = self.dense()[rows]
        low[self.places.dense] = values.min(axis=0, initial=np.inf)
        high[self.places.dense] = values.max(axis=0, initial=-np.inf)
        return low, high

    def columns(self, wanted: Integers) -> Floats:
        """Some distinct columns written out in full, as (columns, rows)."""
        result = np.zeros((len(wanted), self.row_count))
        targets = self._places_among(wanted)
        if self.sparse is not None and np.count_nonzero(targets[self.places.dense] >= 0) < len(wanted):
            _sparse_loops().copy_columns(*self.sparse.compressed, targets[self.places.first_sparse :], result)
        own = targets[self.places.own]
        result[own[own >= 0]] = self.own[own >= 0]
        if self.borrowed is not None:
            borrowed = targets[self.places.borrowed]
            members = np.flatnonzero(borrowed >= 0)
            result[borrowed[members]] = self.borrowed.values.T[members] - self.borrowed.centres[members, None]
        return result

    def narrowed(self, wanted: Integers) -> "MatrixBlock":
        """The block with only these columns, which are in order and start with the intercept."""
        targets = self._places_among(wanted)
        is_own_kept = targets[self.places.own] >= 0
        own_places = targets[self.places.own][is_own_kept]

        members = np.flatnonzero(targets[self.places.borrowed] >= 0)
        member_places = targets[self.places.borrowed][members]
        borrowed = None
        borrowed_places = slice(0)
        if self.borrowed is not None and len(members):
            borrowed = self.borrowed.take_members(members)
            borrowed_places = slice(member_places[0], member_places[-1] + 1)

        sparse = None
        if self.sparse is not None:
            sparse = _sparse_loops().keep_columns(self.sparse.compressed, targets[self.places.first_sparse :])

        dense = np.concatenate([own_places, member_places])
        in_order = sparse is None and bool((np.diff(dense) > 0).all())
        places = ColumnPlaces(len(wanted), own_places, borrowed_places, slice(None) if in_order else dense)
        return MatrixBlock(places, self.own[is_own_kept], borrowed, sparse)

    def _places_among(self, wanted: Integers) -> Integers:
        """Each column's place among the wanted ones, or -1."""
        places = np.full(self.places.width, -1)
        places[wanted] = np.arange(len(wanted))
        return places

    def dense(self, factors: Floats | None = None, dtype: Any = np.float64) -> Floats:
        """The own and borrowed columns as (rows, columns), with each row times its factor."""
        if self.borrowed is None:
            if factors is None:
                return self.own.T
            scaled: Floats = np.multiply(self.own, factors, out=np.empty(self.own.shape, dtype))
            return scaled.T

        from oddsmith.matrix.dense_loops import scale_rows

        borrowed = self.borrowed
        matrix = borrowed.matrix
        if factors is None:
            factors = self.own[0]  # The intercept's ones.
        by_rows = matrix.flags.c_contiguous or matrix.strides[0] >= matrix.strides[1]
        shape = (self.row_count, len(self.own) + len(borrowed.centres))
        result = np.empty(shape, dtype, order="C" if by_rows else "F")
        scale_rows(self.own, matrix, borrowed.rows, borrowed.centres, factors, result)
        return result


def _product(left: Floats, right: Floats) -> Floats:
    """`dot` lets other threads run however small its result, but unlike `@` it copies a strided matrix."""
    result: Floats = left.dot(right) if right.flags.forc else left @ right
    return result


def _summed_over_rows(left: Floats, right: Floats) -> Floats:
    """(few, rows) times (rows, few). As a stack of short products it is up to four times as fast."""
    count, rows = left.shape
    width = right.shape[1]
    cells = count * width
    if count == 1 or cells * rows <= _UNPACKED_TERMS or cells * _SHORT_ROWS > _UNPACKED_TERMS:
        return _product(left, right)
    whole = rows - rows % _SHORT_ROWS
    stack = left[:, :whole].reshape(count, -1, _SHORT_ROWS).swapaxes(0, 1)
    products = stack @ right[:whole].reshape(-1, _SHORT_ROWS, width)
    result: Floats = products.sum(axis=0) + left[:, whole:] @ right[whole:]
    return result


class Block(Struct, frozen=True, dict=True):
    """A block of the design matrix, with what goes beside it in a fit.

    Attributes:
        matrix: The rows of X.
        labels: The class of each row, from 0.
        weights: None means ones.
        offset: What is added to each row's linear predictor.
        folds: (2, folds, rows): each row's weight among those that a fold fits, then those it holds out.
        read_values: Reads `values`, if the block is an engine's.
    """

    matrix: MatrixBlock
    labels: Integers
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Any = None
    read_values: Callable[[], Values] | None = None

    def values(self) -> Values:
        """The variables' values in these rows, before they were encoded."""
        assert self.read_values is not None, "an engine's blocks have values"
        return self.read_values()

    @cached_property
    def signs(self) -> Floats:
        """For two classes, (1, rows): -1 for an event and 1 for the other."""
        return _SIGNS.take(self.labels[None])

    def counts(self) -> Floats:
        """The weights, or ones. They must not be written to."""
        return shared_ones(len(self.labels)) if self.weights is None else self.weights
