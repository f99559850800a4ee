"""Divides a screen's columns into jobs, each of which turns some into points and fits them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, slices
from oddsmith.base.records import cached_property
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.family.family import Family
from oddsmith.formula.terms.interface import PlainColumns
from oddsmith.inference.screening.points import Points
from oddsmith.inference.screening.univariate import UnivariateFits, fit_by_solver, fit_levels, fit_points

# Points in one array: few enough to stay in cache.
_CELLS = 2**18
# Numbers that are copied out to be fitted together.
_MOST_COPIED = 2**21
# Columns that are read together, so that rows stored end to end are read in long runs.
_READ_TOGETHER = 100
_BINS = 256


class ScreenJob(Struct, frozen=True):
    """The names of some columns, and the work that fits them."""

    names: Sequence[str]
    run: Callable[[], UnivariateFits]


class ScreenedOutcome(Struct, frozen=True, dict=True):
    """The training rows' labels and weights, and the family that each column is fitted in."""

    labels: Integers
    weights: Floats
    family: Family

    def jobs(self, variables: Sequence[PlainColumns]) -> Iterator[ScreenJob]:
        """The jobs that fit every column. Single numbers are put side by side, and come last."""
        numbers = []
        for columns in variables:
            if columns.is_factor:
                yield ScreenJob(columns.names, partial(self._fit_factor, columns.values))
            elif is_sparse(columns.values):
                yield from self._sparse_jobs(columns.names, columns.values.tocsc())
            elif columns.extent is not None:
                yield from self._dense_jobs(columns.names, columns.values, *columns.extent)
            else:
                numbers.append(columns)
        if numbers:
            names = [columns.names[0] for columns in numbers]
            matrix = np.array([columns.values[:, 0] for columns in numbers]).T
            yield from self._dense_jobs(names, matrix, matrix.min(axis=0), matrix.max(axis=0))

    @cached_property
    def _counts(self) -> Floats:
        """(labels, 1, rows): each row's weight, under its own label."""
        return np.asarray((self.labels == np.arange(self.family.labels)[:, None, None]) * self.weights)

    def _fit_factor(self, codes: Integers) -> UnivariateFits:
        known = codes >= 0
        table = cross_table(
            codes[known].astype(np.intp), self.labels[known], self.weights[known], self.family.labels
        )
        table = table[table.any(axis=1)]
        if len(table) == 2:
            return self._fit(Points(np.array([[0.0, 1.0]]), table.T[:, None]))
        if self.family.shares_slopes:
            return fit_by_solver(self.family, None, table.T)
        return fit_levels(table)

    def _dense_jobs(
        self, names: Sequence[str], matrix: Matrix, low: Floats, high: Floats
    ) -> Iterator[ScreenJob]:
        """`low` and `high` bound each column, and are NaN for one with missing values."""
        an_eighth = -(-len(names) // 8)  # So that a few long columns still keep several threads busy.
        width = max(_CELLS // len(matrix), min(_READ_TOGETHER, an_eighth))
        for some in slices(len(names), width):
            yield ScreenJob(names[some], partial(self._fit_dense, matrix[:, some], low[some], high[some]))

    def _fit_dense(self, matrix: Matrix, low: Floats, high: Floats) -> UnivariateFits:
        if len(matrix) > 2 * _BINS and (points := self._binned(matrix, low, high)):
            return self._fit(points)
        has_missing = np.isnan(low + high)
        width = max(_MOST_COPIED // (self.family.labels - 1) // len(matrix), 1)
        fits = []
        for some in slices(matrix.shape[1], width):
            values = matrix[:, some].T
            if has_missing[some].any():
                fits.append(self._fit(Points(np.nan_to_num(values), self._counts * ~np.isnan(values))))
            else:
                fits.append(self._fit(Points(values, self._counts)))
        return UnivariateFits.joined(fits)

    def _binned(self, matrix: Matrix, low: Floats, high: Floats) -> Points | None:
        """A point for each distinct value, or None unless each falls in an evenly spaced bin of its own.

        That is so for pixels, flags and small counts.
        """
        if np.isnan(high - low).any() or len(np.unique(matrix[: 4 * _BINS, 0])) > _BINS:
            return None
        scales = (_BINS - 1) / np.where(high > low, high - low, 1)
        size = len(low) * _BINS
        values = np.full(size, np.nan)
        counts = np.zeros(self.family.labels * size)
        is_weighted = bool((self.weights != 1).any())
        for rows in slices(len(matrix), _CELLS // len(low)):
            block = np.ascontiguousarray(matrix[rows], dtype=float)
            places = block - low
            places *= scales
            places += np.arange(0.5, size, _BINS)
            bins = places.astype(np.intp)
            earlier = values.copy()
            values[bins] = block
            if (values.take(bins) != block).any() or (np.abs(values - earlier) > 0).any():
                return None
            bins += self.labels[rows, None].astype(np.intp) * size
            weights = np.repeat(self.weights[rows], len(low)) if is_weighted else None
            counts += np.bincount(bins.ravel(), weights, len(counts))
        return Points(np.nan_to_num(values).reshape(-1, _BINS), counts.reshape(self.family.labels, -1, _BINS))

    def _sparse_jobs(self, names: Sequence[str], matrix: Matrix) -> Iterator[ScreenJob]:
        """Columns of like length go together, so that little of an array is padding."""
        lengths = np.diff(matrix.indptr)
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            members, order = np.split(order, [max(_CELLS // (lengths[order[0]] + 8), 1)])
            yield ScreenJob([names[member] for member in members], partial(self._fit_sparse, matrix, members))

    def _fit_sparse(self, matrix: Matrix, members: Integers) -> UnivariateFits:
        """A point for each stored number, and one last point for all the zeros."""
        matrix = matrix[:, members]
        lengths = np.diff(matrix.indptr)
        columns = np.repeat(np.arange(len(members)), lengths)
        points = np.arange(matrix.nnz) - matrix.indptr[columns]
        values = np.zeros((len(members), lengths.max() + 1))
        counts = np.zeros((self.family.labels, *values.shape))
        values[columns, points] = matrix.data
        counts[self.labels[matrix.indices], columns, points] = self.weights[matrix.indices]
        totals = self._counts.sum(axis=2)
        zeros = totals - counts.sum(axis=2)
        counts[..., -1] = zeros * (zeros > 1e-12 * totals)
        return self._fit(Points(np.nan_to_num(values), counts * ~np.isnan(values)))

    def _fit(self, points: Points) -> UnivariateFits:
        """Side by side where that works. Ordered labels, and columns that fail, go to the general solver."""
        counts = np.broadcast_to(points.counts, (self.family.labels, *points.values.shape)).swapaxes(0, 1)
        if self.family.shares_slopes:
            columns = zip(points.values, counts, strict=True)
            return UnivariateFits.joined([fit_by_solver(self.family, *column) for column in columns])
        fits = fit_points(points)
        for place in np.flatnonzero(np.isnan(fits.loss)).tolist():
            separates = fits.separates[place]
            refit = fit_by_solver(self.family, points.values[place], counts[place], separates=separates)
            fits.replace_column(place, refit)
        return fits
