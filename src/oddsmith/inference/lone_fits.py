"""Many models of one column each, fitted side by side.

A column is a list of points with each label's weight at each. Newton's method then runs on whole arrays of
columns, and a column leaves the arrays when it has settled. One that separates the labels has no estimate,
but its loss still falls to a limit, which is all that its likelihood-ratio test needs.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.decision.thresholds import SLACK

_MOST_STEPS = 200
# The fall that a last step may promise, as a share of the loss.
_SETTLED = 1e-15


class Points(NamedTuple):
    """`values` is (columns, points). `counts` is (labels, columns, points), or (labels, 1, points)."""

    values: Floats
    counts: Floats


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


def fit_points(points: Points) -> LoneFits:
    values, counts = points
    columns, labels = len(values), len(counts)
    totals = np.broadcast_to(counts.sum(axis=2).T, (columns, labels))
    low, high = _extents(points)
    varies = (low.min(axis=1) < high.max(axis=1)) & (np.count_nonzero(totals, axis=1) > 1)
    unknown = np.full((3, columns, labels - 1), np.nan)
    fits = LoneFits(
        totals,
        varies * (np.count_nonzero(totals, axis=1) - 1),
        entropies(totals),
        totals.sum(axis=1) - totals.max(axis=1),
        varies & (_parted(low, high) | ~totals.all(axis=1)),
        *unknown,
    )
    if varies.any():
        _fit_varying(Points(values[varies], _some(counts, varies)), fits, varies)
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


def _some(per_column: Floats, chosen: Flags) -> Floats:
    return per_column if per_column.shape[-2] == 1 else per_column[..., chosen, :]


def _extents(points: Points) -> tuple[Floats, Floats]:
    """(columns, labels): the lowest and highest value under each label."""
    values, counts = points
    ends = []
    for present in counts > 0:
        if len(present) == 1:
            own = values.compress(present[0], axis=1)
            ends.append((own.min(axis=1, initial=np.inf), own.max(axis=1, initial=-np.inf)))
        else:
            ends.append(
                (
                    np.where(present, values, np.inf).min(axis=1),
                    np.where(present, values, -np.inf).max(axis=1),
                )
            )
    low, high = np.array(ends).transpose(1, 2, 0)
    return low, high


def _parted(low: Floats, high: Floats) -> Flags:
    """Whether some cut has each label wholly on one side of it, ties allowed."""
    order = np.lexsort((high, low))
    low, high = np.take_along_axis(low, order, 1), np.take_along_axis(high, order, 1)
    return np.asarray((np.maximum.accumulate(high, axis=1)[:, :-1] <= low[:, 1:]).any(axis=1))


def _fit_varying(points: Points, fits: LoneFits, places: Flags) -> None:
    values, counts = points
    totals, weights = fits.totals[places], counts.sum(axis=0)
    centres = np.vecdot(values, weights) / totals.sum(axis=1)
    values -= centres[:, None]
    scales = np.sqrt(np.vecdot(values * values, weights) / totals.sum(axis=1))
    values /= scales[:, None]
    observed = np.stack([totals, np.vecdot(values, counts).T], axis=2)[:, 1:]
    parameters, fits.loss[places], variances = _newton(values, weights, observed, totals)
    slopes = parameters[..., 1] / scales[:, None]
    fits.slopes[places] = slopes
    fits.intercepts[places] = parameters[..., 0] - slopes * centres[:, None]
    fits.errors[places] = np.sqrt(np.abs(variances)) / scales[:, None]
    fits.wrong[places] = _misclassified(_logits(parameters, values), counts, totals)


def _logits(parameters: Floats, values: Floats) -> Floats:
    """(equations, columns, points), from (columns, equations, 2)."""
    intercepts, slopes = parameters.T[..., None]
    logits: Floats = slopes * values
    logits += intercepts
    return logits


def _misclassified(logits: Floats, counts: Floats, totals: Floats) -> Floats:
    decided = logits[0] >= -SLACK
    if len(logits) > 1:
        decided = np.concatenate([np.zeros_like(logits[:1]), logits - SLACK]).argmax(axis=0)
    right = sum(np.vecdot(decided == label, each) for label, each in enumerate(counts))
    result: Floats = (totals.sum(axis=1) - right).clip(min=0)
    return result


def _newton(values: Floats, weights: Floats, observed: Floats, totals: Floats) -> tuple[Floats, ...]:
    """The parameters, the loss and the slopes' variances. `observed` sums 1 and x under each label."""
    logs = np.log(np.maximum(totals, 1e-15 * totals.max(axis=1, keepdims=True)))
    best = np.stack([logs[:, 1:] - logs[:, :1], np.zeros(observed.shape[:2])], axis=2)
    losses, variances, steps = np.full(len(best), np.inf), np.empty(best.shape[:2]), np.zeros_like(best)
    floors = _SETTLED * entropies(totals)
    active = np.arange(len(best))
    for _ in range(_MOST_STEPS):
        trial = best[active] + steps[active]
        loss, gradient, hessian = _expansion(trial, values, weights, observed[active])
        better = loss <= losses[active] + 1e4 * floors[active]
        # A trace more curvature keeps the Hessian invertible as a separated column's fit runs away.
        lift = 1e-14 * np.trace(hessian, axis1=1, axis2=2) + 1e-200
        inverse = np.linalg.inv(hessian[better] + lift[better, None, None] * np.eye(gradient.shape[1]))
        step = -np.vecdot(inverse, gradient[better, None])
        moved = active[better]
        steps[active] /= 4
        best[moved], losses[moved] = trial[better], loss[better]
        steps[moved] = step.reshape(-1, *best.shape[1:])
        variances[moved] = inverse.diagonal(axis1=1, axis2=2)[:, 1::2]
        going = ~better
        going[better] = -np.vecdot(step, gradient[better]) > floors[moved]
        if not going.any():
            break
        if not going.all():
            active, values, weights = active[going], values[going], _some(weights, going)
    return best + steps, losses.clip(min=0), variances


def _expansion(parameters: Floats, values: Floats, weights: Floats, observed: Floats) -> tuple[Floats, ...]:
    columns, equations, _ = parameters.shape
    terms = _logits(parameters, values)
    losses = -(parameters * observed).sum(axis=(1, 2))
    reference: Floats | float = 1.0
    if terms.max() > 700:
        largest = terms.max(axis=0).clip(min=0)
        terms -= largest
        losses += np.vecdot(largest, weights)
        reference = np.exp(-largest)
    np.exp(terms, out=terms)
    total = (terms[0] if equations == 1 else terms.sum(axis=0)) + reference
    terms /= total
    losses += np.vecdot(np.log(total, out=total), weights)
    weighted = terms * weights
    gradients = np.stack([weighted.sum(axis=2), np.vecdot(weighted, values)]).T - observed
    hessians = np.empty((columns, equations, 2, equations, 2))
    for first, second in combinations_with_replacement(range(equations), 2):
        bends = np.subtract(float(first == second), terms[second], out=total)
        bends *= weighted[first]
        plain = bends.sum(axis=1)
        bends *= values
        linear = bends.sum(axis=1)
        square = np.array([[plain, linear], [linear, np.vecdot(bends, values)]]).T
        hessians[:, first, :, second] = hessians[:, second, :, first] = square
    return losses, gradients.reshape(columns, -1), hessians.reshape(columns, 2 * equations, -1)
