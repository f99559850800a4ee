"""Many models of one column each, fitted side by side.

A column is a list of points with each label's weight at each. Newton's method then runs on whole arrays of
columns, and a column leaves the arrays when it has settled. One that separates the labels has no estimate,
but its loss still falls to a limit, which is all that its likelihood-ratio test needs.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers, slices
from oddsmith.decision.thresholds import SLACK

# For each precision: the most steps, and the fall that a last one may promise, as a share of the null loss.
_LIMITS = {np.float32: (8, 1e-7), np.float64: (60, 1e-13)}
# A far outlier's curvature can hide how much is left to gain. So, unless there is no estimate, steps must
# also be this short.
_SHORT = 1e-6
# Numbers in one tile of a pass: few enough that a chain of NumPy steps stays in cache.
_TILE = 2**18
_TRANSPOSED = 2**14
_FEW_POINTS = 512


class Points(NamedTuple):
    """`values` is (columns, points). `counts` is (labels, columns, points), or (labels, 1, points)."""

    values: Numbers
    counts: Floats

    def of_columns(self, chosen: Flags | slice) -> "Points":
        if isinstance(chosen, np.ndarray) and chosen.all():
            return self
        return Points(
            self.values[chosen], self.counts if self.counts.shape[1] == 1 else self.counts[:, chosen]
        )

    def of_points(self, chosen: slice) -> "Points":
        return Points(self.values[:, chosen], self.counts[..., chosen])

    def summed(self, kernel: Callable[..., Floats], *per_column: Floats) -> Floats:
        """A pass, tile by tile. The kernel gives each column's sums, from a tile and its `per_column`."""
        columns, length = self.values.shape
        sums = []
        for some in slices(columns, max(_TILE // length, 1)):
            strip, own = self.of_columns(some), [each[some] for each in per_column]
            tiles = [kernel(*strip.of_points(part), *own) for part in slices(length, _TILE)]
            sums.append(np.sum(tiles, axis=0, dtype=float))
        return np.concatenate(sums)


class LoneFits(NamedTuple):
    """A row for each column. The estimates have a place for each label but the first."""

    totals: Floats
    df: Floats
    loss: Floats
    wrong: Floats
    separates: Flags
    intercepts: Floats
    slopes: Floats
    errors: Floats


class _Found(NamedTuple):
    """`variances` are those of the slopes."""

    parameters: Floats
    losses: Floats
    variances: Floats
    settled: Flags


def fit_points(points: Points) -> LoneFits:
    """The loss is NaN for a column that didn't settle, as far outliers can keep one from doing."""
    totals = np.broadcast_to(points.counts.sum(axis=2).T, (len(points.values), len(points.counts)))
    varies, parted = _spread(points)
    seen = np.count_nonzero(totals, axis=1)
    varies &= seen > 1
    unknown = np.full((3, len(totals), totals.shape[1] - 1), np.nan)
    fits = LoneFits(
        totals,
        varies * (seen - 1),
        entropies(totals),
        totals.sum(axis=1) - totals.max(axis=1),
        varies & (parted | ~totals.all(axis=1)),
        *unknown,
    )
    if varies.any():
        _fit_varying(points.of_columns(varies), fits, varies)
    unknown[:, fits.separates] = np.nan
    return fits


def fit_levels(table: Floats) -> LoneFits:
    """A factor, from its (levels, labels) weights: each level's own shares are the best fit."""
    table = table[table.any(axis=1)]
    totals = table.sum(axis=0)
    df = (len(table) - 1) * (int(np.count_nonzero(totals)) - 1) if len(table) else 0
    wrong = totals.sum() - table.max(axis=1).sum()
    figures = (totals, df, entropies(table).sum(), wrong, df > 0 and not table.all())
    return LoneFits(*(np.array([each]) for each in figures), *np.full((3, 1, len(totals) - 1), np.nan))


def entropies(totals: Floats) -> Floats:
    """The loss of the model that knows only the labels' totals, for each row of them."""
    shares = np.divide(totals, totals.sum(axis=1)[:, None], out=np.ones(totals.shape), where=totals > 0)
    result: Floats = -(totals * np.log(shares)).sum(axis=1)
    return result


def _spread(points: Points) -> tuple[Flags, Flags]:
    """Whether each column varies, and whether it parts the labels. A few points clear most columns."""
    stride = max(points.values.shape[1] // _FEW_POINTS, 1)
    low, high = _extents(points.of_points(slice(None, None, stride)))
    if stride > 1 and (doubtful := _parted(low, high)).any():
        low[doubtful], high[doubtful] = _extents(points.of_columns(doubtful))
    return low.min(axis=1) < high.max(axis=1), _parted(low, high)


def _extents(points: Points) -> tuple[Floats, Floats]:
    """(columns, labels): the lowest and highest value under each label."""
    ends = []
    values = np.ascontiguousarray(points.values, float)
    for present in points.counts > 0:
        own = values.compress(present[0], axis=1) if len(present) == 1 else np.where(present, values, np.nan)
        ends.append([np.fmin.reduce(own, 1, initial=np.inf), np.fmax.reduce(own, 1, initial=-np.inf)])
    low, high = np.array(ends).transpose(1, 2, 0)
    return low, high


def _parted(low: Floats, high: Floats) -> Flags:
    """Whether some cut has each label wholly on one side of it, ties allowed."""
    order = np.lexsort((high, low))
    low, high = np.take_along_axis(low, order, 1), np.take_along_axis(high, order, 1)
    return np.asarray((np.maximum.accumulate(high, axis=1)[:, :-1] <= low[:, 1:]).any(axis=1))


def _fit_varying(points: Points, fits: LoneFits, places: Flags) -> None:
    totals, counts = fits.totals[places], points.counts
    pooled, centres, scales = _standardised(points, totals.sum(axis=1))
    observed = np.stack([totals, np.column_stack([_total(pooled.values, each) for each in counts])], axis=2)
    found = _newton(pooled, observed, _start(pooled, observed), fits.separates[places])
    slopes = found.parameters[..., 1] / scales[:, None]
    fits.loss[places] = np.where(found.settled, found.losses, np.nan)
    fits.slopes[places] = slopes
    fits.intercepts[places] = found.parameters[..., 0] - slopes * centres[:, None]
    fits.errors[places] = np.sqrt(found.variances) / scales[:, None]
    gains = Points(pooled.values, counts[1:] - counts[0]).summed(_gain, found.parameters)
    fits.wrong[places] = (totals[:, 1:].sum(axis=1) - gains).clip(min=0)


def _standardised(points: Points, sizes: Floats) -> tuple[Points, Floats, Floats]:
    """The points with their labels pooled, and the means and standard deviations that they had."""
    (columns, length), weights = points.values.shape, points.counts.sum(axis=0)
    values = np.empty((columns, length))
    for part in slices(length, _TRANSPOSED // columns + 1):
        values[:, part] = points.values[:, part]
    pooled, centres = Points(values, weights[None]), _total(values, weights) / sizes
    values -= centres[:, None]
    scales = np.sqrt(pooled.summed(lambda tile, counts: _total(tile * tile, counts[0])) / sizes)
    values *= 1 / scales[:, None]
    return pooled, centres, scales


def _start(pooled: Points, observed: Floats) -> Floats:
    """Passes in single precision take half as long, and are good enough to steer by."""
    if pooled.values.shape[1] <= _FEW_POINTS:
        return _discriminant(observed)
    unit = pooled.counts.max()
    rough = Points(pooled.values, (pooled.counts / unit).astype(np.float32))
    return _newton(rough, observed / unit, _discriminant(observed), np.ones(len(observed), bool)).parameters


def _null(observed: Floats) -> Floats:
    """Parameters are (columns, equations, 2). `observed` sums 1 and x under each label."""
    totals = observed[..., 0]
    logs = np.log(np.maximum(totals, 1e-15 * totals.max(axis=1, keepdims=True)))
    return np.stack([logs[:, 1:] - logs[:, :1], np.zeros_like(logs[:, 1:])], axis=2)


def _discriminant(observed: Floats) -> Floats:
    """Fisher's linear discriminant, which for a normal column estimates the same parameters."""
    totals, sums = observed[..., 0], observed[..., 1]
    means = sums / np.maximum(totals, 1e-300)
    within = np.maximum(1 - np.vecdot(means, sums) / totals.sum(axis=1), 0.25)
    lines = np.stack([-(means**2) / 2, means], axis=2) / within[:, None, None]
    result: Floats = _null(observed) + lines[:, 1:] - lines[:, :1]
    return result


def _logits(parameters: Floats, values: Floats) -> Floats:
    """(equations, columns, points)."""
    intercepts, slopes = parameters.T[..., None].astype(values.dtype)
    logits: Floats = slopes * values
    logits += intercepts
    return logits


def _gain(values: Floats, gains: Floats, parameters: Floats) -> Floats:
    """How much more weight is classified rightly than by always answering the first label."""
    logits = _logits(parameters, values)
    if len(logits) == 1:
        return _total(logits[0] >= -SLACK, gains[0])
    decided = np.concatenate([np.zeros_like(logits[:1]), logits - SLACK]).argmax(axis=0)
    return reduce(np.add, (_total(decided == label, each) for label, each in enumerate(gains, 1)))


def _newton(pooled: Points, observed: Floats, start: Floats, loose: Flags) -> _Found:
    """The `start` is tried as a step from the null model. Of `loose` columns only the loss need settle."""
    most_steps, rounding = _LIMITS[pooled.counts.dtype.type]
    best, losses = _null(observed), entropies(observed[..., 0])
    steps, floors, variances = start - best, rounding * losses, np.zeros(best.shape[:2])
    active, done = np.arange(len(best)), np.zeros(len(best), bool)
    for _ in range(most_steps):
        trial = best[active] + steps[active]
        loss, gradient, hessian = _expansion(pooled, observed[active, 1:], trial)
        better = loss <= losses[active] + 100 * floors[active]
        moved = active[better]
        best[moved], losses[moved] = trial[better], loss[better]
        steps[active] /= 4
        step, fall, variances[moved] = _steps(gradient[better], hessian[better], rounding)
        # Saturated points have no curvature, so a step can be far too long.
        length = np.abs(step).max(axis=(1, 2)) / (1 + np.abs(best[moved]).max(axis=(1, 2)))
        steps[moved] = step / np.maximum(length / 4, 1)[:, None, None]
        done[moved] = (fall <= floors[moved]) & (loose[moved] | (length < _SHORT))
        if done.all():
            break
        active, pooled = active[~done[active]], pooled.of_columns(~done[active])
    is_short = np.abs(steps).max(axis=(1, 2), keepdims=True) < 0.1  # A long one that gains nothing is noise.
    settled = done & (loose | ~np.isnan(variances[:, 0]))
    return _Found(best + steps * is_short, losses.clip(min=0), variances, settled)


def _steps(gradients: Floats, hessians: Floats, rounding: float) -> tuple[Floats, Floats, Floats]:
    """Newton's steps, the falls that they promise, and the slopes' variances unless those lack digits."""
    bends, axes = np.linalg.eigh(hessians)
    # A trace of curvature keeps the step finite as a separated column's fit runs away.
    bends = np.maximum(bends, rounding / 10 * bends[:, -1:] + 1e-140)
    inverses = (axes / bends[:, None]) @ axes.mT
    steps = -np.vecdot(inverses, gradients[:, None])
    variances = inverses.diagonal(axis1=1, axis2=2)[:, 1::2]
    return (
        steps.reshape(*variances.shape, 2),
        -np.vecdot(steps, gradients),
        np.where(bends[:, :1] > 1e-8 * bends[:, -1:], variances, np.nan),
    )


def _expansion(pooled: Points, observed: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's loss, gradient and Hessian. The labels enter only through what is `observed`."""
    columns, equations, _ = parameters.shape
    sums = pooled.summed(_normaliser_sums, parameters)
    hessians = np.empty((columns, equations, 2, equations, 2))
    moments = sums[:, 1 + 2 * equations :].reshape(columns, -1, 3)[..., [[0, 1], [1, 2]]]
    for place, (first, second) in enumerate(combinations_with_replacement(range(equations), 2)):
        hessians[:, first, :, second] = hessians[:, second, :, first] = moments[:, place]
    return (
        sums[:, 0] - (parameters * observed).sum(axis=(1, 2)),
        sums[:, 1 : 1 + 2 * equations] - observed.reshape(columns, -1),
        hessians.reshape(columns, 2 * equations, -1),
    )


def _normaliser_sums(values: Floats, counts: Floats, parameters: Floats) -> Floats:
    """Sums of log(1 + sum exp(logits)); of its slope in each equation, times 1 and x; and of its curvature
    in each pair of equations, times 1, x and x squared."""
    values = values.astype(counts.dtype, copy=False)
    terms, weights = _logits(parameters, values), counts[0]
    reference: Floats | float = 1.0
    shift: Floats | float = 0.0
    if terms.max() > 80:  # exp would overflow single precision.
        largest = terms.max(axis=0).clip(min=0)
        terms -= largest
        shift, reference = _total(largest, weights), np.exp(-largest)
    np.exp(terms, out=terms)
    scratch = (terms[0] if len(terms) == 1 else terms.sum(axis=0)) + reference
    terms /= scratch
    sums = [_total(np.log(scratch, out=scratch), weights) + shift]
    for probabilities in terms:
        sums += [
            _total(probabilities, weights),
            _total(np.multiply(probabilities, values, out=scratch), weights),
        ]
    for first, second in combinations_with_replacement(range(len(terms)), 2):
        bends = np.subtract(float(first == second), terms[second], out=scratch)
        for factor in (terms[first], values, values):
            bends *= factor
            sums.append(_total(bends, weights))
    return np.array(sums).T


def _total(amounts: Numbers, weights: Floats) -> Floats:
    """Each column's weighted sum. Unlike `vecdot`, `dot` lets other threads run however small its result."""
    result: Floats = np.dot(amounts, weights[0]) if len(weights) == 1 else np.vecdot(amounts, weights)
    return result
