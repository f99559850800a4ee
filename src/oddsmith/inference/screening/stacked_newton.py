"""Newton's method for many logistic models of one column each, on whole arrays of columns.

A column leaves the arrays when it has converged. Parameters are shaped (columns, equations, 2): an intercept
and a slope for each label but the first. The labels enter a logistic likelihood only through its sufficient
statistics, `observed`, which are shaped (columns, labels, 2) and sum 1 and x under each label. So the points
are `pooled` over the labels. Their values must be standardised.
"""

from itertools import combinations_with_replacement

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.inference.screening.points import FEW_POINTS, Points, entropies, weighted_sums

# For each precision: the most steps, and the fall that a last one may promise, as a share of the null loss.
_LIMITS = {np.float32: (8, 1e-7), np.float64: (60, 1e-13)}
# A far outlier's curvature can hide how much is left to gain. So, unless there is no estimate, steps must
# also be this short.
_SHORT = 1e-6
# Beyond this, exp would overflow single precision.
_LARGEST_EXPONENT = 80


class StackedSolutions(Struct, frozen=True):
    """Each column's parameters, its loss, the variances of its slopes, and whether it converged."""

    parameters: Floats
    losses: Floats
    variances: Floats
    converged: Flags


def solve_stacked(pooled: Points, observed: Floats, separates: Flags) -> StackedSolutions:
    """The maximum likelihood of each column. Of one that `separates` the labels, only the loss converges."""
    if pooled.values.shape[1] <= FEW_POINTS:
        return _newton(pooled, observed, _discriminant(observed), separates)
    # Passes in single precision take half as long, and are good enough for a start.
    unit = pooled.counts.max()
    single = Points(pooled.values, (pooled.counts / unit).astype(np.float32))
    rough = _newton(single, observed / unit, _discriminant(observed), np.ones_like(separates))
    return _newton(pooled, observed, rough.parameters, separates)


def stacked_logits(parameters: Floats, values: Floats) -> Floats:
    """(equations, columns, points)."""
    intercepts, slopes = parameters.T[..., None].astype(values.dtype)
    logits: Floats = slopes * values
    logits += intercepts
    return logits


def _null_parameters(observed: Floats) -> Floats:
    totals = observed[..., 0]
    logs = np.log(np.maximum(totals, 1e-15 * totals.max(axis=1, keepdims=True)))
    intercepts = logs[:, 1:] - logs[:, :1]
    return np.stack([intercepts, np.zeros_like(intercepts)], axis=2)


def _discriminant(observed: Floats) -> Floats:
    """Fisher's linear discriminant, which for a normal column estimates the same parameters."""
    totals = observed[..., 0]
    sums = observed[..., 1]
    means = sums / np.maximum(totals, 1e-300)
    within = np.maximum(1 - np.vecdot(means, sums) / totals.sum(axis=1), 0.25)
    lines = np.stack([-(means**2) / 2, means], axis=2) / within[:, None, None]
    return np.asarray(_null_parameters(observed) + lines[:, 1:] - lines[:, :1])


def _newton(pooled: Points, observed: Floats, start: Floats, loss_only: Flags) -> StackedSolutions:
    """The `start` is tried as a step from the null model. A step that doesn't help is cut to a quarter."""
    most_steps, rounding = _LIMITS[pooled.counts.dtype.type]
    best = _null_parameters(observed)
    losses = entropies(observed[..., 0])
    tolerances = rounding * losses
    steps = start - best
    variances = np.zeros(best.shape[:2])
    is_done = np.zeros(len(best), bool)
    active = np.arange(len(best))
    for _ in range(most_steps):
        trial = best[active] + steps[active]
        trial_losses, gradients, hessians = _loss_gradient_hessian(pooled, observed[active, 1:], trial)
        is_better = trial_losses <= losses[active] + 100 * tolerances[active]
        moved = active[is_better]
        best[moved] = trial[is_better]
        losses[moved] = trial_losses[is_better]

        steps[active] /= 4
        full_steps, falls, variances[moved] = _newton_steps(
            gradients[is_better], hessians[is_better], rounding
        )
        # Saturated points have no curvature, so a step can be far too long.
        lengths = np.abs(full_steps).max(axis=(1, 2)) / (1 + np.abs(best[moved]).max(axis=(1, 2)))
        steps[moved] = full_steps / np.maximum(lengths / 4, 1)[:, None, None]

        is_done[moved] = (falls <= tolerances[moved]) & (loss_only[moved] | (lengths < _SHORT))
        if is_done.all():
            break
        pooled = pooled.of_columns(~is_done[active])
        active = active[~is_done[active]]

    # The last step is taken untried, unless it is long: a long one that gains nothing is noise.
    is_short = np.abs(steps).max(axis=(1, 2), keepdims=True) < 0.1
    converged = is_done & (loss_only | ~np.isnan(variances[:, 0]))
    return StackedSolutions(best + steps * is_short, losses.clip(min=0), variances, converged)


def _newton_steps(gradients: Floats, hessians: Floats, rounding: float) -> tuple[Floats, Floats, Floats]:
    """The steps, the falls in loss that they promise, and the slopes' variances unless those lack digits."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessians)
    largest = eigenvalues[:, -1:]
    # A trace of curvature keeps the step finite as a separated column's fit runs away.
    eigenvalues = np.maximum(eigenvalues, rounding / 10 * largest + 1e-140)
    inverses = (eigenvectors / eigenvalues[:, None]) @ eigenvectors.mT
    steps = -np.vecdot(inverses, gradients[:, None])
    variances = inverses.diagonal(axis1=1, axis2=2)[:, 1::2]
    has_digits = eigenvalues[:, :1] > 1e-8 * eigenvalues[:, -1:]
    falls = -np.vecdot(steps, gradients)
    return steps.reshape(*variances.shape, 2), falls, np.where(has_digits, variances, np.nan)


def _loss_gradient_hessian(
    pooled: Points, observed: Floats, parameters: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each column. Here `observed` lacks the first label."""
    columns, equations, _ = parameters.shape
    sums = pooled.summed(_normaliser_sums, parameters)
    normalisers, expected, moments = np.split(sums, [1, 1 + 2 * equations], axis=1)
    losses = normalisers[:, 0] - (parameters * observed).sum(axis=(1, 2))
    gradients = expected - observed.reshape(columns, -1)

    blocks = moments.reshape(columns, -1, 3)[..., [[0, 1], [1, 2]]]
    hessians = np.empty((columns, equations, 2, equations, 2))
    for place, (first, second) in enumerate(combinations_with_replacement(range(equations), 2)):
        hessians[:, first, :, second] = hessians[:, second, :, first] = blocks[:, place]
    return losses, gradients, hessians.reshape(columns, 2 * equations, -1)


def _normaliser_sums(values: Floats, counts: Floats, parameters: Floats) -> Floats:
    """Each column's sums of log(1 + sum exp(logits)), and of that function's derivatives.

    The first derivative in each equation is summed times 1 and x, and the second in each pair of equations
    times 1, x and x squared. The arithmetic is done in place, since it is nearly all that a screen costs.
    """
    values = values.astype(counts.dtype, copy=False)
    weights = counts[0]
    logits = stacked_logits(parameters, values)
    first_label: Floats | float = 1.0
    shift: Floats | float = 0.0
    if logits.max() > _LARGEST_EXPONENT:
        largest = logits.max(axis=0).clip(min=0)
        logits -= largest
        shift = weighted_sums(largest, weights)
        first_label = np.exp(-largest)

    odds = np.exp(logits, out=logits)
    scratch = (odds[0] if len(odds) == 1 else odds.sum(axis=0)) + first_label
    probabilities = np.divide(odds, scratch, out=odds)
    sums = [weighted_sums(np.log(scratch, out=scratch), weights) + shift]
    for own in probabilities:
        sums.append(weighted_sums(own, weights))
        sums.append(weighted_sums(np.multiply(own, values, out=scratch), weights))
    for first, second in combinations_with_replacement(range(len(probabilities)), 2):
        curvatures = np.subtract(float(first == second), probabilities[second], out=scratch)
        for factor in (probabilities[first], values, values):
            curvatures *= factor
            sums.append(weighted_sums(curvatures, weights))
    return np.array(sums).T
