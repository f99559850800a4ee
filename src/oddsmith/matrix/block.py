"""Some rows of the design matrix X, and the products that every fit is made of.

A block has up to three parts. `own` holds centred columns that we computed, the intercept first. `borrowed`
is a view of the user's matrix, centred on the fly. `sparse` holds factors and sparse matrices as compressed
rows. Vectors come in batches, one to a row, so that many fits can share a pass.
"""

from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, shared_ones
from oddsmith.base.caching import cached_property
from oddsmith.formula.values import Rows, split_into_blocks

# Up to this many columns, BLAS's general product beats its symmetric one.
_NARROW = 24
# BLAS multiplies matrices of up to a million terms where they lie, and first repacks larger ones.
_SHORT_ROWS, _UNPACKED_TERMS = 512, 10**6
# Weighted rows of this size stay in a core's own cache, and their memory is reused without page faults.
_GRAM_BYTES = 2**20
_SIGNS = np.array([1.0, -1.0])


@dataclass(frozen=True)
class Borrowed:
    """Rows by members, as the user holds them. `far` says that a product would lose digits to the centres.

    `chosen` rows of a matrix in C order stay where they are until BLAS needs them side by side.
    """

    matrix: Numbers
    centres: Floats
    far: bool
    chosen: Integers | None = None

    @property
    def rows(self) -> Integers:
        return np.arange(len(self.matrix)) if self.chosen is None else self.chosen

    @cached_property
    def values(self) -> Numbers:
        return self.matrix if self.chosen is None else self.matrix.take(self.chosen, 0)

    def take(self, rows: Rows) -> "Borrowed":
        if self.chosen is not None:
            return Borrowed(self.matrix, self.centres, self.far, self.chosen[rows])
        if isinstance(rows, slice) or not self.matrix.flags.c_contiguous:
            return Borrowed(self.matrix[rows], self.centres, self.far)
        return Borrowed(self.matrix, self.centres, self.far, np.ascontiguousarray(rows, np.intp))

    @cached_property
    def for_blas(self) -> tuple[Floats, Floats]:
        """Float64 values, and the centres that are still to be taken off them."""
        if self.far:
            return self.values - self.centres, np.zeros_like(self.centres)
        usable = self.values.dtype == np.float64 and self.values.itemsize in self.values.strides
        return self.values if usable else self.values.astype(np.float64), self.centres


class Sparse(NamedTuple):
    starts: Integers
    indices: Integers
    data: Floats


@dataclass(frozen=True)
class Places:
    """Which of X's columns each part holds. `dense` lists the own ones, then the borrowed ones."""

    width: int
    own: slice | Integers
    borrowed: slice
    dense: slice | Integers
    first_sparse: int = 0


def _loops() -> Any:
    from oddsmith.matrix import sparse_loops

    return sparse_loops


@dataclass(frozen=True)
class MatrixBlock:
    places: Places
    own: Floats
    borrowed: Borrowed | None = None
    sparse: Sparse | None = None

    @classmethod
    def of_columns(cls, columns: Floats) -> "MatrixBlock":
        return cls(Places(len(columns), slice(None), slice(0), slice(None)), columns)

    def times(self, vectors: Floats) -> Floats:
        """X v for each v: from (vectors, columns) to (vectors, rows)."""
        result: Floats
        if self.borrowed is None:
            result = vectors[:, self.places.own].dot(self.own)
        else:
            values, centres = self.borrowed.for_blas
            slopes = vectors[:, self.places.borrowed]
            result = _product(slopes, values.T)
            result += vectors[:, :1] - (slopes @ centres)[:, None]
            if len(self.own) > 1:
                result += vectors[:, self.places.own][:, 1:] @ self.own[1:]
        if self.sparse is not None:
            _loops().add_times(
                *self.sparse, np.ascontiguousarray(vectors[:, self.places.first_sparse :]), result
            )
        return result

    def transposed_times(self, vectors: Floats) -> Floats:
        """X'v for each v: from (vectors, rows) to (vectors, columns)."""
        own = _summed_over_rows(vectors, self.own.T)
        if len(self.own) == self.places.width:
            return own
        result = np.zeros((len(vectors), self.places.width))
        if self.sparse is not None:
            totals = np.zeros_like(result[:, self.places.first_sparse :])
            _loops().add_transposed_times(*self.sparse, np.ascontiguousarray(vectors), totals)
            result[:, self.places.first_sparse :] = totals
        result[:, self.places.own] = own
        if self.borrowed is not None:
            values, centres = self.borrowed.for_blas
            result[:, self.places.borrowed] = _summed_over_rows(vectors, values) - own[:, :1] * centres
        return result

    def gram(self, weights: Floats, dtype: Any = np.float64) -> Floats:
        """X'WX for weights that are not negative. In float32 it is twice as fast, and good for steering."""
        length = max(_GRAM_BYTES // (4 if dtype is np.float32 else 8) // self.places.width, 600)
        if self.sparse is None and len(weights) > 1.5 * length:
            parts = split_into_blocks(None, len(weights), length)
            return reduce(iadd, (self._take(rows).gram(weights[rows], dtype) for rows, _ in parts))
        if len(self.own) == self.places.width <= _NARROW:
            return _summed_over_rows(self.own * weights, self.own.T)
        roots = np.sqrt(weights)
        weighted = self.dense(roots, dtype)
        # One array on both sides reaches BLAS's symmetric product, which does half the work.
        inner: Floats = np.dot(weighted.T, weighted).astype(np.float64, copy=False)
        if isinstance(self.places.dense, slice) and self.sparse is None:
            return inner
        width, first = self.places.width, self.places.first_sparse
        dense = np.arange(width)[self.places.dense]
        result = np.zeros((width, width))
        if self.sparse is not None:
            cross = np.zeros((width - first, len(dense)))
            _loops().add_gram(*self.sparse, roots, weighted, result[first:, first:], cross)
            result[first:, dense] += cross
            result = result + result.T
        result[np.ix_(dense, dense)] = inner
        return result

    def _take(self, rows: slice) -> "MatrixBlock":
        return MatrixBlock(self.places, self.own[:, rows], self.borrowed and self.borrowed.take(rows))

    def squares(self, weights: Floats) -> Floats:
        """The diagonal of X'WX."""
        result = np.zeros(self.places.width)
        if self.sparse is not None:
            _loops().add_squares(*self.sparse, weights, result[self.places.first_sparse :])
        values = self.dense()
        result[self.places.dense] = np.dot(
            weights, np.square(values, out=None if self.borrowed is None else values)
        )
        return result

    def quadratic(self, matrix: Floats) -> Floats:
        """x'Mx for each row x and a symmetric M."""
        dense, values = np.arange(self.places.width)[self.places.dense], self.dense()
        result: Floats = np.einsum("ij,ij->i", values @ matrix[np.ix_(dense, dense)], values)
        if self.sparse is not None:
            first = self.places.first_sparse
            _loops().add_quadratic(
                *self.sparse, values, matrix[first:, first:], matrix[first:, dense], result
            )
        return result

    def extent(self, chosen: Flags) -> tuple[Floats, Floats]:
        """Each column's lowest and highest value in the chosen rows."""
        low, high = np.full(self.places.width, np.inf), np.full(self.places.width, -np.inf)
        rows, first = np.flatnonzero(chosen), self.places.first_sparse
        if self.sparse is not None:
            _loops().widen_extent(*self.sparse, rows, low[first:], high[first:])
        values = self.dense()[rows]
        low[self.places.dense] = values.min(axis=0, initial=np.inf)
        high[self.places.dense] = values.max(axis=0, initial=-np.inf)
        return low, high

    def columns(self, wanted: Integers) -> Floats:
        """Distinct columns written out in full, as (columns, rows)."""
        result = np.zeros((len(wanted), self.own.shape[1]))
        places = np.full(self.places.width, -1)
        places[wanted] = np.arange(len(wanted))
        if self.sparse is not None and np.count_nonzero(places[self.places.dense] >= 0) < len(wanted):
            _loops().copy_columns(*self.sparse, places[self.places.first_sparse :], result)
        own = places[self.places.own]
        result[own[own >= 0]] = self.own[own >= 0]
        if self.borrowed is not None:
            values, centres = self.borrowed.values, self.borrowed.centres
            members = np.flatnonzero(places[self.places.borrowed] >= 0)
            result[places[self.places.borrowed][members]] = values.T[members] - centres[members, None]
        return result

    def narrowed(self, wanted: Integers) -> "MatrixBlock":
        """Only these columns, which are in order and start with the intercept."""
        places = np.full(self.places.width, -1)
        places[wanted] = np.arange(len(wanted))
        own, lent = places[self.places.own], places[self.places.borrowed]
        members, borrowed, sparse = np.flatnonzero(lent >= 0), None, None
        if self.borrowed is not None and len(members):
            values, centres = self.borrowed.values, self.borrowed.centres
            chosen = values.take(members, axis=1) if values.flags.c_contiguous else values[:, members]
            borrowed = Borrowed(chosen, centres[members], self.borrowed.far)
        if self.sparse is not None:
            sparse = Sparse(*_loops().keep_columns(*self.sparse, places[self.places.first_sparse :]))
        dense = np.concatenate([own[own >= 0], lent[members]])
        span = slice(lent[members[0]], lent[members[-1]] + 1) if len(members) else slice(0)
        in_order = sparse is None and bool((np.diff(dense) > 0).all())
        narrow = Places(len(wanted), own[own >= 0], span, slice(None) if in_order else dense)
        return MatrixBlock(narrow, self.own[own >= 0], borrowed, sparse)

    def dense(self, factors: Floats | None = None, dtype: Any = np.float64) -> Floats:
        """The own and borrowed columns as (rows, columns), with each row times its factor."""
        if self.borrowed is None:
            if factors is None:
                return self.own.T
            scaled: Floats = np.multiply(self.own, factors, out=np.empty(self.own.shape, dtype))
            return scaled.T
        from oddsmith.matrix.dense_loops import scale_rows

        matrix, rows, centres = self.borrowed.matrix, self.borrowed.rows, self.borrowed.centres
        by_rows = matrix.flags.c_contiguous or matrix.strides[0] >= matrix.strides[1]
        result = np.empty((len(rows), len(self.own) + len(centres)), dtype, "C" if by_rows else "F")
        scale_rows(self.own, matrix, rows, centres, self.own[0] if factors is None else factors, result)
        return result


def _product(left: Floats, right: Floats) -> Floats:
    """`dot` lets other threads run however small its result, but unlike `@` it copies a strided matrix."""
    result: Floats = left.dot(right) if right.flags.forc else left @ right
    return result


def _summed_over_rows(left: Floats, right: Floats) -> Floats:
    """(few, rows) times (rows, few). As a stack of short products it is up to four times as fast."""
    (count, rows), width = left.shape, right.shape[1]
    if count == 1 or count * width * rows <= _UNPACKED_TERMS or count * width * _SHORT_ROWS > _UNPACKED_TERMS:
        return _product(left, right)
    whole = rows - rows % _SHORT_ROWS
    stack = left[:, :whole].reshape(count, -1, _SHORT_ROWS).swapaxes(0, 1)
    products = stack @ right[:whole].reshape(-1, _SHORT_ROWS, width)
    result: Floats = products.sum(axis=0) + left[:, whole:] @ right[whole:]
    return result


@dataclass(frozen=True)
class Block:
    """A block with what goes beside it in a fit.

    `folds` is (2, folds, rows): each row's weight among those that a fold fits, then those it holds out.
    """

    matrix: MatrixBlock
    labels: Integers
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Any = None

    @cached_property
    def signs(self) -> Floats:
        """For two labels, one row that holds -1 for an event and 1 for the other."""
        return _SIGNS.take(self.labels[None])

    def counts(self) -> Floats:
        return shared_ones(len(self.labels)) if self.weights is None else self.weights
