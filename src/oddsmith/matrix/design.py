"""Decides how an encoding's columns are held, and builds its blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats, Integers, shared_ones
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.formula.encoding import Encoding, Slot
from oddsmith.formula.extents import COMPILED_TYPES, LARGE_MATRIX
from oddsmith.formula.values import Rows, Values
from oddsmith.matrix.block import Borrowed, MatrixBlock, Places, Sparse

PROBE_ROWS = 31
# 4 MB of float64: small enough to stay in cache, large enough that threads seldom wait for the interpreter.
_BLOCK_CELLS = 2**19
# Past this many spans from zero, a column loses digits unless its centre is taken off before any product.
FAR = 1e3


def probe_rows(rows: Integers | None, count: int) -> Rows:
    """A few rows from all over a selection."""
    every = slice(None, None, -(-(count if rows is None else len(rows)) // PROBE_ROWS))
    return every if rows is None else rows[every]


class DesignMatrix:
    """An encoding, with the centres that keep its columns well conditioned and a plan for its blocks.

    Centres are medians of a few rows: unlike means they cost no pass, and an outlier can't drag them away.
    """

    def __init__(self, encoding: Encoding, probe: Values, rows: int) -> None:
        self.encoding = encoding
        self._lent, lent = self._choose_lender(probe, rows)
        self._sparse_matrix = probe.columns.get(self._lent or "") if self._is_sparse(probe) else None
        self._coded = self._should_code_factors(rows)
        self.places = self._place(lent)
        self._own = np.arange(encoding.width)[self.places.own]
        self.centres = np.zeros(encoding.width)
        self._probe = probe
        if encoding.intercept:
            self._find_centres(probe)

    @classmethod
    def of(cls, encoding: Encoding, values: Values, rows: Integers | None = None) -> "DesignMatrix":
        """For these rows of the values, or for all of them."""
        count = values.count if rows is None else len(rows)
        return cls(encoding, values.take(probe_rows(rows, values.count)), count)

    def _is_sparse(self, probe: Values) -> bool:
        return self._lent is not None and is_sparse(probe.columns[self._lent])

    def _choose_lender(self, probe: Values, rows: int) -> tuple[str | None, slice]:
        """The one group that is used where it lies, if any is too large to copy."""
        name, lent, largest = None, slice(0), LARGE_MATRIX
        for group, columns in self.encoding.groups:
            if rows * group.width > largest:
                name, lent, largest = group.name, columns, rows * group.width
        return name, lent

    def _should_code_factors(self, rows: int) -> bool:
        """Indicator columns are quicker while they are few: codes have to start the compiler."""
        indicators = sum(term.width for term in self.encoding.terms if term.has_factor)
        few = indicators <= 48 or rows * self.encoding.width**2 <= 3e8
        return not (few and rows * indicators <= 2e7)

    def _place(self, lent: slice) -> Places:
        width = self.encoding.width
        if self._sparse_matrix is not None:
            return Places(width, slice(1), slice(0), slice(1), first_sparse=1)
        if not self._coded and lent.stop in (0, width):
            return Places(width, slice(lent.start or width), lent, slice(None))
        own = np.ones(width, dtype=bool)
        own[lent] = False
        for term in self.encoding.terms:
            own[term.columns] &= not (self._coded and term.has_factor)
        columns = np.flatnonzero(own)
        return Places(width, columns, lent, np.concatenate([columns, np.arange(width)[lent]]))

    def _find_centres(self, probe: Values) -> None:
        middle = probe.count // 2
        for group, columns in self.encoding.groups:
            if not is_sparse(probe.columns[group.name]):
                self.centres[columns] = np.sort(probe.columns[group.name], axis=0)[middle]
        for column, shifts, numbers in self.encoding.slots(probe):
            if shifts is None:
                self.centres[column] = np.sort(numbers)[middle]

    @cached_property
    def dense_columns(self) -> Integers:
        return np.arange(self.encoding.width)[self.places.dense]

    @cached_property
    def sparse_entries(self) -> float:
        """Stored numbers per row in the sparse part."""
        if self._sparse_matrix is not None:
            return max(float(self._sparse_matrix.nnz / self._probe.count), 1.0)
        return self._coded * sum(slot.shifts is not None for slot in self.encoding.slots(self._probe))

    @cached_property
    def block_rows(self) -> int:
        """Enough rows that a block's work outweighs adding up its results."""
        width, dense = self.encoding.width, len(self.dense_columns)
        rows = min(_BLOCK_CELLS // dense, 2**15)
        if self._sparse_matrix is not None:
            return max(rows // 4, int(16 * width / self.sparse_entries))
        if self._coded:
            return max(rows, min(width**2 // 8, 2**22 // dense))
        return max(rows, min(dense, 2**21 // dense), 64)

    @property
    def light_block_rows(self) -> int:
        """The same for passes that add up no whole Hessian."""
        return min(self.block_rows, max(2**15, 4 * self.encoding.width)) if self._coded else self.block_rows

    @cached_property
    def scales(self) -> Floats:
        """How far each column usually lies from its centre when it isn't at it, whatever its outliers."""
        scales = np.where(self.encoding.spans > 0, self.encoding.spans, 1.0)
        distances = np.sort(np.abs(self.loader(self._probe, slice(None))().dense()), axis=0)
        zeros = (distances == 0).sum(axis=0)
        seen = np.flatnonzero(zeros < len(distances))
        scales[self.dense_columns[seen]] = distances[(zeros[seen] + len(distances) - 1) // 2, seen]
        return scales

    def loader(self, values: Values, rows: Rows) -> Callable[[], MatrixBlock]:
        """Encode these rows now, but leave a borrowed matrix where it is until each call."""
        own, sparse = self._encode(values.take(rows, without=self._lent))
        if self._sparse_matrix is not None:
            sparse = _sparse_rows(values.columns[self._lent or ""], rows)
        elif self._lent is not None:
            return partial(self._borrowing, own, sparse, values, rows)
        return partial(_itself, MatrixBlock(self.places, own, None, sparse))

    @property
    def borrows(self) -> bool:
        """Whether blocks read the user's own memory, which may change later."""
        return self._lent is not None

    @cached_property
    def _lent_is_far(self) -> bool:
        centres, scales = self.centres[self.places.borrowed], self.encoding.spans[self.places.borrowed]
        return bool(np.any(np.abs(centres) > FAR * scales, where=scales > 0))

    def _borrowing(self, own: Floats, sparse: Sparse | None, values: Values, rows: Rows) -> MatrixBlock:
        matrix, centres = values.columns[self._lent or ""], self.centres[self.places.borrowed]
        if matrix.shape != (values.count, len(centres)):  # Compiled loops would read past its end.
            raise DataError(
                f"The matrix has been changed since the fit: its shape is now {matrix.shape}. "
                "Fit again, or fit on a copy."
            )
        borrowed = Borrowed(matrix, centres, self._lent_is_far).take(rows)
        if matrix.dtype not in COMPILED_TYPES:  # The rarer types share float64's compiled loops.
            borrowed = Borrowed(borrowed.values.astype(np.float64), borrowed.centres, borrowed.far)
        return MatrixBlock(self.places, own, borrowed, sparse)

    def _encode(self, values: Values) -> tuple[Floats, Sparse | None]:
        if len(self._own) == 1 and not self._coded:
            # Shared, so that a narrow matrix isn't outweighed by its column of ones.
            return shared_ones(values.count)[None], None
        own = np.zeros((len(self._own), values.count))
        own[0] = 1.0
        for group, columns in self.encoding.groups:
            if group.name != self._lent:
                matrix, first = values.columns[group.name], self._own.searchsorted(columns.start)
                members = (matrix.toarray() if is_sparse(matrix) else matrix).T
                np.subtract(members, self.centres[columns, None], out=own[first : first + group.width])
        coded = []
        for slot in self.encoding.slots(values):
            if slot.shifts is None:
                np.subtract(
                    slot.values, self.centres[slot.column], out=own[self._own.searchsorted(slot.column)]
                )
            elif self._coded:
                coded.append(slot)
            else:
                rows = np.flatnonzero(slot.shifts >= 0)
                numbers = 1 if slot.values is None else slot.values[rows]
                own[self._own.searchsorted(slot.column) + slot.shifts[rows], rows] = numbers
        return own, _coded_rows(coded, values.count) if coded else None


def _coded_rows(slots: list[Slot], count: int) -> Sparse:
    """One entry for each slot in every row."""
    indices, data = np.empty((count, len(slots)), np.uint32), np.empty((count, len(slots)))
    for place, slot in enumerate(slots):
        indices[:, place], data[:, place] = slot.entries()
    return Sparse(np.arange(0, indices.size + 1, len(slots), dtype=np.uint64), indices.ravel(), data.ravel())


def _sparse_rows(matrix: Matrix, rows: Rows) -> Sparse:
    if not isinstance(rows, slice) or rows.step is not None:
        matrix, rows = matrix[rows], slice(None)
    first, stop, _ = rows.indices(matrix.shape[0])
    indices = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return Sparse(matrix.indptr[first : stop + 1].astype(np.uint64), indices, matrix.data)


def _itself(block: MatrixBlock) -> MatrixBlock:
    """A lambda would keep a model from being pickled."""
    return block
