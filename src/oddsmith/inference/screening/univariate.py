"""Logistic models of one column each.

A column that separates the labels has no estimate, but its loss still falls to a limit, which is all that its
likelihood-ratio test needs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, slices
from oddsmith.decision.thresholds import SLACK
from oddsmith.engine.memory import MemoryEngine
from oddsmith.family.choose import family_class
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.inference.screening.points import FEW_POINTS, Points, entropies, weighted_sums
from oddsmith.inference.screening.stacked_newton import solve_stacked, stacked_logits
from oddsmith.matrix.design import DesignMatrix
from oddsmith.sampling.splits import Selection
from oddsmith.solve.newton import Goal, minimise
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation import detect

# Numbers that are transposed at a time, which keeps the copy in cache.
_TRANSPOSED = 2**14


@dataclass(frozen=True)
class UnivariateFits:
    """Every array has a row for each column.

    Attributes:
        totals: each label's weight, among the rows that have the column.
        df: the degrees of freedom of the column's test.
        loss: the negative log-likelihood.
        wrong: the weight of the rows whose most probable label is not their own.
        separates: whether the column separates the labels.
        intercepts, slopes, errors: for each label but the first. `errors` are those of the slopes.
    """

    totals: Floats
    df: Numbers
    loss: Floats
    wrong: Floats
    separates: Flags
    intercepts: Floats
    slopes: Floats
    errors: Floats

    @classmethod
    def null(cls, totals: Floats) -> "UnivariateFits":
        """The models without a slope, to be filled in."""
        intercepts, slopes, errors = np.full((3, len(totals), totals.shape[1] - 1), np.nan)
        df = np.zeros(len(totals), dtype=np.int64)
        wrong = totals.sum(axis=1) - totals.max(axis=1)
        return cls(totals, df, entropies(totals), wrong, df > 0, intercepts, slopes, errors)

    @classmethod
    def joined(cls, parts: Sequence["UnivariateFits"]) -> "UnivariateFits":
        """The columns of all the parts, one after another."""
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def replace_column(self, place: int, refit: "UnivariateFits") -> None:
        """Take one column's figures from another fit to the same rows."""
        for name, figures in vars(self).items():
            if name != "totals":
                figures[place] = vars(refit)[name][0]


def fit_levels(table: Floats) -> UnivariateFits:
    """A factor, from its (levels, labels) weights: each level's own shares are the best fit."""
    table = table[table.any(axis=1)]
    totals = table.sum(axis=0)
    fits = UnivariateFits.null(totals[None])
    if len(table):
        fits.df[0] = (len(table) - 1) * (np.count_nonzero(totals) - 1)
    fits.loss[0] = entropies(table).sum()
    fits.wrong[0] = totals.sum() - table.max(axis=1).sum()
    fits.separates[0] = fits.df[0] > 0 and not table.all()
    return fits


# Many numbers side by side.


def fit_points(points: Points) -> UnivariateFits:
    """For labels without an order. The loss is NaN for a column that far outliers kept from converging."""
    totals = np.broadcast_to(points.counts.sum(axis=2).T, (len(points.values), len(points.counts)))
    low, high = _sufficient_extents(points)
    labels_seen = np.count_nonzero(totals, axis=1)
    varies = (low.min(axis=1) < high.max(axis=1)) & (labels_seen > 1)

    fits = UnivariateFits.null(totals)
    fits.df[:] = varies * (labels_seen - 1)
    fits.separates[:] = varies & (_are_parted(low, high) | ~totals.all(axis=1))
    if varies.any():
        _fit_varying(points.of_columns(varies), fits, varies)
    for estimates in (fits.intercepts, fits.slopes, fits.errors):
        estimates[fits.separates] = np.nan
    return fits


def _sufficient_extents(points: Points) -> tuple[Floats, Floats]:
    """`_extents` from a few points, which for most columns are enough to show that the labels overlap."""
    stride = max(points.values.shape[1] // FEW_POINTS, 1)
    low, high = _extents(points.of_points(slice(None, None, stride)))
    if stride > 1 and (doubtful := _are_parted(low, high)).any():
        low[doubtful], high[doubtful] = _extents(points.of_columns(doubtful))
    return low, high


def _extents(points: Points) -> tuple[Floats, Floats]:
    """(columns, labels): the lowest and the highest value under each label."""
    values = np.ascontiguousarray(points.values, float)
    low = []
    high = []
    for present in points.counts > 0:
        own = values.compress(present[0], axis=1) if len(present) == 1 else np.where(present, values, np.nan)
        low.append(np.fmin.reduce(own, axis=1, initial=np.inf))
        high.append(np.fmax.reduce(own, axis=1, initial=-np.inf))
    return np.column_stack(low), np.column_stack(high)


def _are_parted(low: Floats, high: Floats) -> Flags:
    """For each column, whether some cut has each label wholly on one side of it, ties allowed."""
    order = np.lexsort((high, low))
    starts = np.take_along_axis(low, order, axis=1)
    ends = np.maximum.accumulate(np.take_along_axis(high, order, axis=1), axis=1)
    return np.asarray((ends[:, :-1] <= starts[:, 1:]).any(axis=1))


def _fit_varying(points: Points, fits: UnivariateFits, places: Flags) -> None:
    """Fill in these `places` of the fits."""
    totals = fits.totals[places]
    counts = points.counts
    pooled, means, deviations = _standardised(points, totals.sum(axis=1))
    sums = np.column_stack([weighted_sums(pooled.values, own) for own in counts])
    solved = solve_stacked(pooled, np.stack([totals, sums], axis=2), fits.separates[places])

    slopes = solved.parameters[..., 1] / deviations[:, None]
    fits.loss[places] = np.where(solved.converged, solved.losses, np.nan)
    fits.slopes[places] = slopes
    fits.intercepts[places] = solved.parameters[..., 0] - slopes * means[:, None]
    fits.errors[places] = np.sqrt(solved.variances) / deviations[:, None]
    gains = Points(pooled.values, counts[1:] - counts[0]).summed(_gain, solved.parameters)
    fits.wrong[places] = (totals[:, 1:].sum(axis=1) - gains).clip(min=0)


def _standardised(points: Points, sizes: Floats) -> tuple[Points, Floats, Floats]:
    """The points with their labels pooled, and the means and standard deviations that they had."""
    columns, length = points.values.shape
    weights = points.counts.sum(axis=0)
    values = np.empty((columns, length))
    for part in slices(length, _TRANSPOSED // columns + 1):
        values[:, part] = points.values[:, part]
    pooled = Points(values, weights[None])
    means = weighted_sums(values, weights) / sizes
    values -= means[:, None]
    deviations = np.sqrt(pooled.summed(lambda tile, counts: weighted_sums(tile * tile, counts[0])) / sizes)
    values *= 1 / deviations[:, None]
    return pooled, means, deviations


def _gain(values: Floats, gains: Floats, parameters: Floats) -> Floats:
    """How much more weight is classified rightly than by always answering the first label."""
    logits = stacked_logits(parameters, values)
    if len(logits) == 1:
        return weighted_sums(logits[0] >= -SLACK, gains[0])
    decided = np.concatenate([np.zeros_like(logits[:1]), logits - SLACK]).argmax(axis=0)
    by_label = [weighted_sums(decided == label, own) for label, own in enumerate(gains, 1)]
    return np.asarray(np.sum(by_label, axis=0))


# One column by the general solver.


def fit_by_solver(
    family: Family, values: Numbers | None, counts: Floats, *, separates: bool = False
) -> UnivariateFits:
    """One column, from its (labels, points) weights. Without `values`, the points are a factor's levels."""
    fits = UnivariateFits.null(counts.sum(axis=1)[None])
    seen = counts[counts.any(axis=1)]
    labels, points = np.nonzero(seen)
    weights = seen[labels, points]
    column = points if values is None else values[points].astype(float)
    if len(seen) < 2 or column.min() == column.max():
        return fits

    problem = _problem_of(column, labels, weights, family)
    family = problem.family
    separates = separates or bool(detect.by_levels(problem) or detect.by_single_columns(problem))
    goal = Goal(1e-7, math.inf if separates else 1e-6, exact=True)
    solution = problem.run(minimise(Objective(problem), problem.null_point, goal))
    decided = problem.engine.map(
        lambda block: family.log_probabilities(family.linear_predictors(block, solution.parameters)).argmax(0)
    )
    fits.df[0] = family.size - len(family.layout)
    fits.loss[0] = solution.value
    fits.wrong[0] = weights @ (np.concatenate(decided) != labels)
    fits.separates[0] = separates
    if values is not None and not separates:
        intercepts, slopes = family.slope_layout.T
        variances = [solution.curvature.solve(np.eye(family.size)[slope])[slope] for slope in slopes]
        fits.slopes[0] = solution.parameters[slopes]
        fits.errors[0] = np.sqrt(variances)
        fits.intercepts[0] = (
            solution.parameters[intercepts] - fits.slopes[0] * problem.engine.design.centres[1]
        )
    return fits


def _problem_of(column: Numbers, labels: Integers, weights: Floats, like: Family) -> Problem:
    """A column of integers holds a factor's codes. Its rows may lack some of the family's labels."""
    variable: Variable = Number("x", Column("x"), column.min(), column.max(), column.mean())
    if column.dtype.kind == "i":
        variable = Factor("x", tuple(map(str, range(column.max() + 1))), "0")
    encoding = Encoding((variable,), (("x",),))
    values = Values(len(column), {"x": column})
    label_count = int(labels.max()) + 1
    engine = MemoryEngine(
        DesignMatrix.of(encoding, values), values, labels, Selection(None, weights), label_count
    )
    family = family_class(label_count, like.is_ordered)(encoding.width, label_count)
    return Problem(engine, family, encoding.spans > 0)
