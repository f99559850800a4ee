"""The sums of `scalar.py` in one compiled pass, for the commonest case: a random intercept under the logit.

The odds against a row's label at a node are its own odds times a factor that its group shares. So there is
one exponential for each row and one for each node, and a product of many rows takes one logarithm.
"""

import math

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled

# With linear predictors under the first and shifts under the second, no product below can overflow.
FARTHEST_PREDICTOR = 100.0
_FARTHEST_SHIFT = 230.0
_LARGEST_PRODUCT = 1e150
# The scores of this many nodes wait together, so that their products are long loops.
_WAITING = 512


@compiled
def find_modes(
    rows: tuple[Floats, Integers, Floats],
    edges: Integers,
    std_dev: float,
    limits: tuple[int, float],
    peaks: Floats,
) -> None:
    """Fill in each group's mode and standard error, by Newton's method within a bracket.

    `rows` holds the odds against each row's label, the labels and the weights.
    """
    odds, labels, weights = rows
    most_steps, tolerance = limits
    for group in range(len(edges) - 1):
        mode = 0.0
        low = -np.inf
        high = np.inf
        last = np.inf
        curvature = 1.0
        for _ in range(most_steps):
            up = math.exp(min(max(std_dev * mode, -_FARTHEST_SHIFT), _FARTHEST_SHIFT))
            down = 1 / up
            first = 0.0
            second = 0.0
            for row in range(np.uint64(edges[group]), np.uint64(edges[group + 1])):
                against = odds[row] * (down if labels[row] else up)
                own = 1 / (1 + against)
                miss = weights[row] * against * own
                first += -miss if labels[row] else miss
                second += miss * own
            slope = std_dev * first + mode
            curvature = std_dev * std_dev * second + 1
            step = -slope / curvature
            if not step * step * curvature > tolerance * tolerance:
                mode += step
                break
            low = max(low, min(mode, mode - slope))
            high = min(high, max(mode, mode - slope))
            if abs(step) > 0.7 * last or not low <= mode + step <= high:
                mode = math.sinh((math.asinh(low) + math.asinh(high)) / 2)
                last = np.inf
            else:
                mode += step
                last = abs(step)
        peaks[0, group] = mode
        peaks[1, group] = 1 / math.sqrt(curvature)


@compiled
def _add_products(scores: Floats, count: int, covariance: Floats) -> None:
    """Add the products of the first `count` scores to the lower triangle."""
    for first in range(len(scores)):
        for second in range(first + 1):
            total = 0.0
            for place in range(count):
                total += scores[first, place] * scores[second, place]
            covariance[first, second] += total


@compiled
def _node_losses(
    rows: tuple[Floats, Integers, Floats], span: tuple[int, int], factors: Floats, found: Floats
) -> None:
    """Each node's loss over a span of rows, as `found[0]` plus the logarithm of `found[1]`."""
    odds, labels, weights = rows
    count = factors.shape[1]
    for node in range(count):
        found[0, node] = 0.0
        found[1, node] = 1.0
    largest = max(factors[0, 0], factors[1, 0], factors[0, count - 1], factors[1, count - 1])
    bound = 1.0
    for row in range(np.uint64(span[0]), np.uint64(span[1])):
        label = np.uint64(labels[row])
        if weights[row] != 1:
            for node in range(count):
                found[0, node] += weights[row] * math.log1p(odds[row] * factors[label, node])
            continue
        for node in range(count):
            found[1, node] *= 1 + odds[row] * factors[label, node]
        bound *= 1 + odds[row] * largest
        if bound > _LARGEST_PRODUCT:
            bound = 1.0
            for node in range(count):
                found[0, node] += math.log(found[1, node])
                found[1, node] = 1.0


@compiled
def integrate(
    rows: tuple[Floats, Integers, Floats],
    edges: Integers,
    std_dev: float,
    rule: tuple[Floats, Floats],
    peaks: Floats,
    posterior: Floats,
) -> float:
    """Fill in the `posterior`: for each group, each node's probability and exp(sd u). Return the loss."""
    nodes, log_weights = rule
    count = len(nodes)
    factors = np.empty((2, count))
    found = np.empty((2, count))
    loss = 0.0
    for group in range(len(edges) - 1):
        mode = peaks[0, group]
        error = peaks[1, group]
        for node in range(count):
            shift = std_dev * (mode + error * nodes[node])
            factors[0, node] = math.exp(min(max(shift, -_FARTHEST_SHIFT), _FARTHEST_SHIFT))
            factors[1, node] = 1 / factors[0, node]
        _node_losses(rows, (edges[group], edges[group + 1]), factors, found)

        lowest = np.inf
        for node in range(count):
            found[0, node] += (mode + error * nodes[node]) ** 2 / 2 - log_weights[node]
            lowest = min(lowest, found[0, node])
        total = 0.0
        for node in range(count):
            found[0, node] = math.exp(lowest - found[0, node]) / found[1, node]
            total += found[0, node]
        for node in range(count):
            posterior[0, group, node] = found[0, node] / total
            posterior[1, group, node] = factors[0, node]
        loss += lowest - math.log(total * error)
    return loss


@compiled
def differentiate(
    rows: tuple[Floats, Integers, Floats],
    edges: Integers,
    std_dev: float,
    integral: tuple[Floats, Floats, Floats],
    columns: Floats,
    results: tuple[Floats, Floats, Floats],
) -> None:
    """The derivatives, from the `integral`: the rule's nodes, the peaks and the posterior.

    The results are each row's mean residual, curvature times u, and curvature; the standard deviation's own
    first and second derivatives; and the lower triangle of the scores' covariance. `columns` is (columns,
    rows). Its first is the intercept, and it may have no others if the covariance isn't wanted.
    """
    odds, labels, weights = rows
    nodes, peaks, posterior = integral
    by_row, own_sums, covariance = results
    count = len(nodes)
    width = len(columns)
    factors = np.empty((2, count))
    effects = np.empty(count)
    scores = np.empty((count, width + 1))
    means = np.empty(width + 1)
    values = np.empty(width)
    waiting = np.empty((width + 1, _WAITING))
    filled = 0
    for group in range(len(edges) - 1):
        mode = peaks[0, group]
        error = peaks[1, group]
        start = np.uint64(edges[group])
        stop = np.uint64(edges[group + 1])
        for node in range(count):
            effects[node] = mode + error * nodes[node]
            factors[0, node] = posterior[1, group, node]
            factors[1, node] = 1 / posterior[1, group, node]
        scores[:] = 0.0

        own_second = 0.0
        for row in range(start, stop):
            label = np.uint64(labels[row])
            signed = -weights[row] if label else weights[row]
            first = 0.0
            second = 0.0
            with_effect = 0.0
            for column in range(width):
                values[column] = columns[column, row]
            for node in range(count):
                against = odds[row] * factors[label, node]
                own = 1 / (1 + against)
                residual = signed * against * own
                share = posterior[0, group, node]
                first += share * residual
                curvature = share * abs(residual) * own
                second += curvature
                with_effect += curvature * effects[node]
                own_second += curvature * effects[node] * effects[node]
                for column in range(width):
                    scores[node, column] += residual * values[column]
            by_row[0, row] = first
            by_row[1, row] = with_effect
            by_row[2, row] = second

        by_mode = 0.0
        by_log_error = -1.0
        means[:] = 0.0
        for node in range(count):
            share = posterior[0, group, node]
            slope = std_dev * scores[node, 0] + effects[node]
            by_mode += share * slope
            by_log_error += share * slope * error * nodes[node]
            scores[node, width] = effects[node] * scores[node, 0]
            for column in range(width + 1):
                means[column] += share * scores[node, column]
        if filled + count > _WAITING:
            _add_products(waiting, filled, covariance)
            filled = 0
        for node in range(count):
            root = math.sqrt(posterior[0, group, node])
            for column in range(width + 1):
                waiting[column, filled + node] = root * (scores[node, column] - means[column])
        filled += count

        moving = _add_moving_nodes(
            rows, (edges[group], edges[group + 1]), std_dev, (mode, error, by_mode, by_log_error), by_row
        )
        own_sums[0] += means[width] + moving
        own_sums[1] += own_second
    _add_products(waiting, filled, covariance)


@compiled
def _add_moving_nodes(
    rows: tuple[Floats, Integers, Floats],
    span: tuple[int, int],
    std_dev: float,
    group: tuple[float, float, float, float],
    by_row: Floats,
) -> float:
    """Allow for the way that a group's nodes move: in its rows' residuals, and in the standard deviation's.

    `group` holds its mode and standard error, and the loss's derivatives in the mode and the error's log.
    """
    odds, labels, weights = rows
    mode, error, by_mode, by_log_error = group
    up = math.exp(min(max(std_dev * mode, -_FARTHEST_SHIFT), _FARTHEST_SHIFT))
    down = 1 / up
    on_second = -by_log_error * error * error / 2
    first = 0.0
    second = 0.0
    third = 0.0
    for row in range(np.uint64(span[0]), np.uint64(span[1])):
        against = odds[row] * (down if labels[row] else up)
        own = 1 / (1 + against)
        sign = -1.0 if labels[row] else 1.0
        curvature = weights[row] * against * own * own
        skew = sign * curvature * (2 * own - 1)
        first += sign * weights[row] * against * own
        second += curvature
        third += skew
        by_row[0, row] += on_second * std_dev * std_dev * skew
        by_row[3, row] = curvature
    on_first = -error * error * (by_mode + on_second * std_dev**3 * third)
    for row in range(np.uint64(span[0]), np.uint64(span[1])):
        by_row[0, row] += on_first * std_dev * by_row[3, row]
    return on_first * (first + mode * std_dev * second) + on_second * std_dev * (
        2 * second + mode * std_dev * third
    )
