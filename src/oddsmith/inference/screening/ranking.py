"""Fits every column alone, and ranks them by their likelihood-ratio tests."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers, are_whole, slices
from oddsmith.base.caching import cached_property
from oddsmith.base.distributions import log_chi_square_p
from oddsmith.base.tables import frame
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.engine.memory import MemoryEngine
from oddsmith.family.choose import family_of
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values, split_into_blocks
from oddsmith.inference.screening.leaks import Leak
from oddsmith.inference.screening.univariate import LoneFits, Points, entropies, fit_levels, fit_points
from oddsmith.matrix.design import DesignMatrix
from oddsmith.sampling.splits import Selection
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation import detect

# Points in one array: few enough to stay in cache.
_CELLS = 2**18
# Numbers that are copied out to be fitted together.
_MOST_COPIED = 2**21
# Columns that are read together, so that rows stored end to end are read in long runs.
_SLAB = 100
_BINS = 256

# The names of some columns, and the work that fits them.
Job = tuple[Sequence[str], Callable[[], LoneFits]]


@dataclass(frozen=True)
class Screen:
    """The training rows' labels and weights. Each method turns a kind of column into jobs."""

    labels: Integers
    weights: Floats
    label_count: int
    kind: str

    @cached_property
    def _counts(self) -> Floats:
        result: Floats = (self.labels == np.arange(self.label_count)[:, None, None]) * self.weights
        return result

    def factor(self, name: str, codes: Integers) -> Job:
        def fit() -> LoneFits:
            known = codes >= 0
            table = cross_table(
                codes[known].astype(np.intp), self.labels[known], self.weights[known], self.label_count
            )
            table = table[table.any(axis=1)]
            if len(table) == 2:
                return self._fit(Points(np.array([[0.0, 1.0]]), table.T[:, None]))
            return _by_solver(self.kind, None, table.T) if self.kind == "ordinal" else fit_levels(table)

        return [name], fit

    def matrix(self, names: Sequence[str], matrix: Matrix, extent: tuple[Floats, Floats]) -> Iterator[Job]:
        """`extent` bounds each column, and is NaN for one with missing values."""
        if is_sparse(matrix):
            yield from self._sparse(names, matrix.tocsc())
            return
        width = max(_CELLS // len(matrix), min(_SLAB, -(-len(names) // 8)))
        for slab in slices(len(names), width):
            yield names[slab], partial(self._dense, matrix[:, slab], extent[0][slab], extent[1][slab])

    def _dense(self, matrix: Matrix, low: Floats, high: Floats) -> LoneFits:
        if len(matrix) > 2 * _BINS and (points := self._tally(matrix, low, high)):
            return self._fit(points)
        width = max(_MOST_COPIED // (self.label_count - 1) // len(matrix), 1)
        slabs = slices(matrix.shape[1], width)
        return joined([self._rows(matrix[:, slab], low[slab] + high[slab]) for slab in slabs])

    def _rows(self, matrix: Matrix, bounds: Floats) -> LoneFits:
        values, counts = matrix.T, self._counts
        if np.isnan(bounds).any():
            values, counts = np.nan_to_num(values), counts * ~np.isnan(values)
        return self._fit(Points(values, counts))

    def _tally(self, matrix: Matrix, low: Floats, high: Floats) -> Points | None:
        """Pixels, flags and small counts have few values, evenly spaced. So try giving each its own bin."""
        if np.isnan(high - low).any() or len(np.unique(matrix[: 4 * _BINS, 0])) > _BINS:
            return None
        scales, size = (_BINS - 1) / np.where(high > low, high - low, 1), len(low) * _BINS
        values, counts = np.full(size, np.nan), np.zeros(self.label_count * size)
        uniform = bool((self.weights == 1).all())
        for rows, _ in split_into_blocks(None, len(matrix), _CELLS // len(low)):
            chunk = np.ascontiguousarray(matrix[rows], dtype=float)
            places = chunk - low
            places *= scales
            places += np.arange(0.5, size, _BINS)
            bins, before = places.astype(np.intp), values.copy()
            values[bins] = chunk
            if (values.take(bins) != chunk).any() or (np.abs(values - before) > 0).any():
                return None
            bins += self.labels[rows, None].astype(np.intp) * size
            weights = None if uniform else np.repeat(self.weights[rows], len(low))
            counts += np.bincount(bins.ravel(), weights, len(counts))
        return Points(np.nan_to_num(values).reshape(-1, _BINS), counts.reshape(self.label_count, -1, _BINS))

    def _sparse(self, names: Sequence[str], matrix: Matrix) -> Iterator[Job]:
        """Columns of like length go together, so that little of an array is padding."""
        lengths = np.diff(matrix.indptr)
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            members, order = np.split(order, [max(_CELLS // (lengths[order[0]] + 8), 1)])
            yield [names[member] for member in members], partial(self._stored, matrix, members)

    def _stored(self, matrix: Matrix, members: Integers) -> LoneFits:
        """The stored numbers, and one last point for all the zeros."""
        matrix = matrix[:, members]
        lengths = np.diff(matrix.indptr)
        columns = np.repeat(np.arange(len(members)), lengths)
        points = np.arange(matrix.nnz) - matrix.indptr[columns]
        values = np.zeros((len(members), lengths.max() + 1))
        counts = np.zeros((self.label_count, *values.shape))
        values[columns, points] = matrix.data
        counts[self.labels[matrix.indices], columns, points] = self.weights[matrix.indices]
        totals = self._counts.sum(axis=2)
        zeros = totals - counts.sum(axis=2)
        counts[..., -1] = zeros * (zeros > 1e-12 * totals)
        return self._fit(Points(np.nan_to_num(values), counts * ~np.isnan(values)))

    def _fit(self, points: Points) -> LoneFits:
        """Columns that can't be fitted side by side are left to the general solver."""
        counts = np.broadcast_to(points.counts, (self.label_count, *points.values.shape))
        if self.kind == "ordinal":
            return joined(
                [
                    _by_solver(self.kind, values, counts[:, place])
                    for place, values in enumerate(points.values)
                ]
            )
        fits = fit_points(points)
        for place in np.flatnonzero(np.isnan(fits.loss)):
            again = _by_solver(self.kind, points.values[place], counts[:, place], fits.separates[place])
            for every, own in zip(fits[1:], again[1:], strict=True):
                every[place] = own[0]
        return fits


def joined(fits: Sequence[LoneFits]) -> LoneFits:
    return LoneFits(*map(np.concatenate, zip(*fits, strict=True)))


def _by_solver(kind: str, values: Floats | None, counts: Floats, separates: bool = False) -> LoneFits:
    """One column, from each label's weight at each point. Without `values`, they are a factor's levels."""
    fits, seen = fit_levels(counts.sum(axis=1)[None]), counts[counts.any(axis=1)]
    labels, points = np.nonzero(seen)
    column, weights = points if values is None else values[points].astype(float), seen[labels, points]
    if len(seen) < 2 or column.min() == column.max():
        return fits
    problem = _lone_problem(kind, column, labels, weights)
    engine, family = problem.engine, problem.family
    separates = separates or bool(detect.by_levels(problem) or detect.by_single_columns(problem))
    goal = Goal(1e-7, math.inf if separates else 1e-6, exact=True)
    solution = problem.run(minimise(Objective(problem), problem.null_point, goal))
    decided = engine.map(
        lambda batch: family.log_probabilities(family.logits(batch, solution.parameters)).argmax(0)
    )
    fits.wrong[0] = weights @ (np.concatenate(decided) != labels)
    fits.df[0], fits.loss[0], fits.separates[0] = family.size - len(seen) + 1, solution.value, separates
    if values is not None and not separates:
        intercepts, slopes = family.layout[: 1 if family.shares_slopes else None].T
        variances = [solution.curvature.solve(np.eye(family.size)[slope])[slope] for slope in slopes]
        fits.slopes[0], fits.errors[0] = solution.parameters[slopes], np.sqrt(variances)
        fits.intercepts[0] = solution.parameters[intercepts] - fits.slopes[0] * engine.design.centres[1]
    return fits


def _lone_problem(kind: str, column: Numbers, labels: Integers, weights: Floats) -> Problem:
    """A column of integers holds a factor's codes."""
    variable: Variable = Number("x", Column("x"), column.min(), column.max(), column.mean())
    if column.dtype.kind == "i":
        variable = Factor("x", tuple(map(str, range(column.max() + 1))), "0")
    encoding, rows = Encoding((variable,), (("x",),)), Values(len(column), {"x": column})
    design, count = DesignMatrix.of(encoding, rows), int(labels.max()) + 1
    engine = MemoryEngine(design, rows, labels, Selection(None, weights), count)
    return Problem(engine, family_of(kind, encoding.width, count), encoding.spans > 0)


def screen_table(
    names: Sequence[str], fits: LoneFits, estimates: dict[str, Floats], leaks: Mapping[int, Leak]
) -> pl.DataFrame:
    """Best first: by p-value, taken as a logarithm so that those which round to zero keep their order.

    A column that leaks by being missing comes first, since the rows that have it can't show that.
    """
    n, null, tested = fits.totals.sum(axis=1), entropies(fits.totals), fits.df > 0
    statistics = np.where(tested, 2 * (null - fits.loss).clip(min=0), np.nan)
    logs = np.array(list(map(log_chi_square_p, statistics.tolist(), fits.df.tolist())))
    problems = np.select(
        [n == 0, np.count_nonzero(fits.totals, axis=1) < 2, ~tested, fits.separates], [0, 1, 2, 3], 4
    )
    texts = ["always missing", "known under one label only", "constant", "separates the labels", None]
    with np.errstate(invalid="ignore"):
        figures = {
            "n": n.astype(np.int64) if n.max() < 2**53 and are_whole(n) else n,
            "df": fits.df.astype(np.int64),
            "statistic": statistics,
            "p_value": np.exp(logs),
            "fdr_p_value": false_discovery_p(np.exp(logs)),
            "misclassification": fits.wrong / n,
            "baseline_misclassification": 1 - fits.totals.max(axis=1) / n,
            "entropy_r2": statistics / (2 * null),
        }
    told = pl.Series(texts).gather(problems)
    ranks = logs.copy()
    for place, leak in leaks.items():
        own = told[place]
        if leak.by_gaps:
            own, ranks[place] = "whether it is missing nearly gives the label away", -np.inf
        told[place] = f"likely a leak: {own or 'it nearly gives the label away'}"
    table = frame({"term": pl.Series(names), **figures, **estimates, "problem": told})
    return table[np.argsort(ranks, kind="stable")]


def false_discovery_p(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment. Columns that weren't tested don't count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    raised = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    result = np.full(len(p_values), np.nan)
    result[order] = np.minimum.accumulate(raised[::-1])[::-1]
    return result
