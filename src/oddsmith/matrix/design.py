"""Decides how an encoding's columns are held, and builds its blocks."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats, Integers, shared_ones
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.extents import COMPILED_TYPES, LARGE_MATRIX
from oddsmith.formula.values import Rows, Values
from oddsmith.matrix.block import MatrixBlock, SparsePart
from oddsmith.matrix.coded import CodedColumns
from oddsmith.matrix.parts import BorrowedMatrix, ColumnPlaces, CompressedRows, slot_rows

PROBE_ROWS = 31
# Past this many spans from zero, a column loses digits unless its centre is taken off before any product.
FAR = 1e3
# 4 MB of float64: small enough to stay in cache, large enough that threads seldom wait for the interpreter.
_BLOCK_CELLS = 2**19


def probe_rows(rows: Integers | None, count: int) -> Rows:
    """A few rows from all over these `rows`, or from all `count` of them."""
    total = count if rows is None else len(rows)
    every = slice(None, None, math.ceil(total / PROBE_ROWS))
    return every if rows is None else rows[every]


class DesignMatrix:
    """The plan for a design matrix of so many `rows`. `probe` has the values of a few of them.

    The largest group is used where it lies, if it is too large to copy. Factors are held as sparse columns
    if they have many levels, and penalised curves as codes. Everything else is written out.

    Attributes:
        encoding: What the columns are.
        is_coded: Whether the sparse part is `CodedColumns`.
        places: Which part of a block holds each column.
        centres: What is taken off each column to keep it well conditioned. They are the probe's medians:
            unlike means they cost no pass, and an outlier can't drag them away.
    """

    def __init__(self, encoding: Encoding, probe: Values, rows: int) -> None:
        self.encoding = encoding
        self._probe = probe
        self._borrowed_name, borrowed_columns = _group_to_borrow(encoding, rows)
        self._borrows_sparse = self._borrowed_name is not None and is_sparse(self._borrowed_matrix(probe))
        self._has_sparse_factors = _are_factors_sparse(encoding, rows)
        self.is_coded = self._has_sparse_factors and encoding.is_additive
        plain_terms = (term for term in encoding.terms if term.width and not term.axes)
        self._slotted_terms = list(plain_terms) if self.is_coded else None
        self.places = self._place_columns(borrowed_columns)
        self._own_columns = np.arange(encoding.width)[self.places.own]
        self.centres = _medians(encoding, probe) if encoding.intercept else np.zeros(encoding.width)

    @classmethod
    def of(cls, encoding: Encoding, values: Values, rows: Integers | None = None) -> "DesignMatrix":
        """For these rows of the values, or for all of them."""
        count = values.count if rows is None else len(rows)
        return cls(encoding, values.take(probe_rows(rows, values.count)), count)

    def without_centres(self) -> "DesignMatrix":
        """The same columns and scales, for blocks that hold differences between rows."""
        design = copy(self)
        vars(design)["scales"] = self.scales
        design.centres = np.zeros_like(self.centres)
        return design

    def _place_columns(self, borrowed: slice) -> ColumnPlaces:
        width = self.encoding.width
        if self._borrows_sparse:  # A sparse matrix is always a model's only term.
            return ColumnPlaces(width, own=slice(1), borrowed=slice(0), dense=slice(1), first_sparse=1)
        if not self._has_sparse_factors and borrowed.stop in (0, width):
            # The parts are in order, so slices will do, and they need no copying.
            return ColumnPlaces(width, slice(borrowed.start or width), borrowed, slice(None))
        is_own = np.ones(width, dtype=bool)
        is_own[borrowed] = False
        for term in self.encoding.terms:
            if self._has_sparse_factors and term.is_coded:
                is_own[term.columns] = False
        own = np.flatnonzero(is_own)
        return ColumnPlaces(width, own, borrowed, np.concatenate([own, np.arange(width)[borrowed]]))

    # What the solvers and the engines ask of it.

    @property
    def borrows(self) -> bool:
        """Whether blocks read the user's own memory, which may change later."""
        return self._borrowed_name is not None

    @cached_property
    def dense_columns(self) -> Integers:
        """The columns that aren't sparse, in the order of `MatrixBlock.dense`."""
        return np.arange(self.encoding.width)[self.places.dense]

    @cached_property
    def sparse_entries(self) -> float:
        """About how many numbers a row has in the sparse part."""
        if self._borrows_sparse:
            return max(float(self._borrowed_matrix(self._probe).nnz / self._probe.count), 1.0)
        if self._has_sparse_factors:
            return sum(slot.shifts is not None for slot in self.encoding.slots(self._probe))
        return 0

    @cached_property
    def block_rows(self) -> int:
        """Enough rows that a block's work outweighs adding up its results."""
        width = self.encoding.width
        dense = len(self.dense_columns)
        rows = min(_BLOCK_CELLS // dense, 2**15)
        if self._borrows_sparse:
            return max(rows // 4, int(4 * width / self.sparse_entries))
        if self.is_coded:
            return max(rows, min(width**2 // 16, 2**17))
        if self._has_sparse_factors:
            return max(rows, min(width**2 // 8, 2**22 // dense))
        return max(rows, min(2 * dense, 2**21 // dense), 64)

    @property
    def light_block_rows(self) -> int:
        """The same for passes that add up no whole Hessian."""
        if self._has_sparse_factors:
            return min(self.block_rows, max(2**15, 4 * self.encoding.width))
        return self.block_rows

    @cached_property
    def scales(self) -> Floats:
        """Each column's median distance from its centre, in the rows where it isn't at it; else its span."""
        scales = np.where(self.encoding.spans > 0, self.encoding.spans, 1.0)
        block = self.loader(self._probe, slice(None))()
        distances = np.sort(np.abs(block.dense()), axis=0)
        zeros = (distances == 0).sum(axis=0)
        varied = np.flatnonzero(zeros < len(distances))
        middles = (zeros[varied] + len(distances) - 1) // 2
        scales[self.dense_columns[varied]] = distances[middles, varied]
        return scales

    # Blocks.

    def loader(
        self, values: Values, rows: Rows, earlier: SparsePart | None = None
    ) -> Callable[[], MatrixBlock]:
        """Encode these rows now, but leave a borrowed matrix where it is until each call.

        `earlier` is the sparse part of the same rows under another encoding, which may save some work.
        """
        own, sparse = self._encode(values.take(rows, without=self._borrowed_name), earlier)
        if self._borrows_sparse:
            sparse = _sparse_matrix_rows(self._borrowed_matrix(values), rows)
        elif self.borrows:
            return partial(self._borrowing_block, own, sparse, values, rows)
        return partial(_itself, MatrixBlock(self.places, own, None, sparse))

    def _encode(self, values: Values, earlier: SparsePart | None) -> tuple[Floats, SparsePart | None]:
        """A block's own columns, and its sparse factors."""
        if len(self._own_columns) == 1 and not self._has_sparse_factors:
            # Shared, so that a narrow matrix isn't outweighed by its column of ones.
            return shared_ones(values.count)[None], None
        own = np.zeros((len(self._own_columns), values.count))
        own[0] = 1.0
        for group, columns in self.encoding.groups:
            if group.name != self._borrowed_name:
                matrix = values.columns[group.name]
                members = matrix.toarray() if is_sparse(matrix) else matrix
                first = self._own_columns.searchsorted(columns.start)
                np.subtract(members.T, self.centres[columns, None], out=own[first : first + group.width])

        sparse_slots = []
        for slot in self.encoding.slots(values, self._slotted_terms):
            place = self._own_columns.searchsorted(slot.column)
            if slot.shifts is None:
                np.subtract(slot.values, self.centres[slot.column], out=own[place])
            elif self._has_sparse_factors:
                sparse_slots.append(slot)
            else:
                rows = np.flatnonzero(slot.shifts >= 0)
                own[place + slot.shifts[rows], rows] = 1 if slot.values is None else slot.values[rows]
        if self.is_coded:
            return own, CodedColumns.of(self.encoding, values, sparse_slots, earlier)
        if not sparse_slots:
            return own, None
        return own, slot_rows(sparse_slots, values.count)

    def _borrowed_matrix(self, values: Values) -> Matrix:
        assert self._borrowed_name is not None
        return values.columns[self._borrowed_name]

    @cached_property
    def _is_borrowed_far(self) -> bool:
        centres = self.centres[self.places.borrowed]
        spans = self.encoding.spans[self.places.borrowed]
        return bool(np.any(np.abs(centres) > FAR * spans, where=spans > 0))

    def _borrowing_block(
        self, own: Floats, sparse: SparsePart | None, values: Values, rows: Rows
    ) -> MatrixBlock:
        matrix = self._borrowed_matrix(values)
        centres = self.centres[self.places.borrowed]
        if matrix.shape != (values.count, len(centres)):  # Compiled loops would read past its end.
            raise DataError(
                f"The matrix has been changed since the fit: its shape is now {matrix.shape}. "
                "Fit again, or fit on a copy."
            )
        borrowed = BorrowedMatrix(matrix, centres, self._is_borrowed_far).take(rows)
        if matrix.dtype not in COMPILED_TYPES:  # The rarer types share float64's compiled loops.
            borrowed = BorrowedMatrix(borrowed.values.astype(np.float64), centres, borrowed.far)
        return MatrixBlock(self.places, own, borrowed, sparse)


def _group_to_borrow(encoding: Encoding, rows: int) -> tuple[str | None, slice]:
    """The name and the columns of the widest group, if it is too large to copy."""
    if encoding.groups:
        group, columns = max(encoding.groups, key=lambda each: each[0].width)
        if rows * group.width > LARGE_MATRIX:
            return group.name, columns
    return None, slice(0)


def _are_factors_sparse(encoding: Encoding, rows: int) -> bool:
    """Dense indicator columns are quicker while they are few: sparse ones have to start the compiler."""
    indicators = sum(term.width for term in encoding.terms if term.is_coded)
    # An additive fit takes only a few Hessians, and none again for its tests.
    most_products = 1e9 if encoding.is_additive else 3e8
    are_few = indicators <= 48 or rows * encoding.width**2 <= most_products
    return not are_few or rows * indicators > 2e7


def _medians(encoding: Encoding, probe: Values) -> Floats:
    """Of each column. Those of factors and sparse matrices are left at zero, so that they can stay sparse."""
    centres = np.zeros(encoding.width)
    middle = probe.count // 2
    for group, columns in encoding.groups:
        matrix = probe.columns[group.name]
        if not is_sparse(matrix):
            centres[columns] = np.sort(matrix, axis=0)[middle]
    for slot in encoding.slots(probe):
        if slot.shifts is None:
            centres[slot.column] = np.sort(slot.values)[middle]
    return centres


def _sparse_matrix_rows(matrix: Matrix, rows: Rows) -> CompressedRows:
    """Some rows of a SciPy matrix. Consecutive rows share its memory."""
    if not isinstance(rows, slice) or rows.step is not None:
        matrix = matrix[rows]
        rows = slice(None)
    first, stop, _ = rows.indices(matrix.shape[0])
    unsigned_indices = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return CompressedRows(matrix.indptr[first : stop + 1].astype(np.uint64), unsigned_indices, matrix.data)


def _itself(block: MatrixBlock) -> MatrixBlock:
    """A lambda would keep a model from being pickled."""
    return block
