"""The compiled sums of the conditional likelihood. likelihood.py derives them."""

import cmath
import math

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled

# A term under exp(-40), or 4e-18, is lost in rounding beside one of about 1.
_NEGLIGIBLE = 40.0
# The bounds below never leave a set more nodes than this.
MOST_NODES = 40
# How far a tilted set's expected cases may be from its count. The count is then among its likeliest.
_TILT_TOLERANCE = 0.3
_MOST_TILTS = 200


@compiled
def set_sums(
    predictors: Floats,
    labels: Integers,
    weights: Floats,
    starts: Integers,
    cases: Floats,
    totals: Floats,
    columns: Floats,
    losses: Floats,
    residuals: Floats,
    curvatures: Floats,
    added: Floats,
    subtracted: Floats,
    filled: Integers,
) -> None:
    """Fill each set's loss, and each row's residual: its expected cases, less those that it has.

    The Hessian is X' diag(curvatures) X + A'A - S'S, where A and S are the first `filled` rows of `added` and
    `subtracted`. `columns` is X as (columns, rows). Give it no columns to skip A and S. The `starts` are
    unsigned, which spares every index a test of its sign.
    """
    work = np.empty((4, np.intp(np.diff(starts).max())))
    for index in range(len(cases)):
        first = starts[index]
        stop = starts[index + 1]
        if cases[index] == 1:
            losses[index] = _one_case(predictors, labels, weights, first, stop, residuals, curvatures)
            for column in range(len(columns)):
                mean = 0.0
                for row in range(first, stop):
                    mean += curvatures[row] * columns[column, row]
                subtracted[filled[1], column] = mean
            filled[1] += 1
        else:
            losses[index] = _tilt(predictors, labels, weights, first, stop, cases[index], totals[index], work)
            losses[index] += _several_cases(
                labels,
                weights,
                first,
                stop,
                cases[index],
                totals[index],
                columns,
                work,
                residuals,
                curvatures,
                added,
                subtracted,
                filled,
            )


@compiled
def _one_case(
    predictors: Floats,
    labels: Integers,
    weights: Floats,
    first: int,
    stop: int,
    residuals: Floats,
    chances: Floats,
) -> float:
    """The loss of a set with one case, whose linear predictor is zero. Each row's chance is a softmax."""
    highest = 0.0
    for row in range(first, stop):
        highest = max(highest, predictors[row])
    own = 0.0
    others = 0.0
    for row in range(first, stop):
        chances[row] = weights[row] * math.exp(predictors[row] - highest)
        own += chances[row] * labels[row]
        others += chances[row] * (1 - labels[row])
    scale = 1 / (own + others)
    for row in range(first, stop):
        chances[row] *= scale
        residuals[row] = -others * scale if labels[row] else chances[row]
    return highest + math.log(own + others) if highest > 0 else math.log1p(others)


@compiled
def _tilt(
    predictors: Floats,
    labels: Integers,
    weights: Floats,
    first: int,
    stop: int,
    cases: float,
    total: float,
    work: Floats,
) -> float:
    """Find an intercept at which the set expects its own cases, by Newton's method within a bracket.

    It leaves each row's p and 1 - p in the first two rows of `work`, and returns their plain logistic loss.
    """
    highest = -math.inf
    lowest = math.inf
    mean = 0.0
    for row in range(first, stop):
        highest = max(highest, predictors[row])
        lowest = min(lowest, predictors[row])
        mean += weights[row] * predictors[row]
    log_odds = math.log(cases / (total - cases))
    low = log_odds - highest
    high = log_odds - lowest
    intercept = log_odds - mean / total
    for attempt in range(_MOST_TILTS):
        excess = -cases
        variance = 0.0
        for row in range(first, stop):
            tilted = predictors[row] + intercept
            odds = math.exp(-abs(tilted))
            likelier = 1 / (1 + odds)
            work[0, row - first] = likelier if tilted > 0 else odds * likelier
            work[1, row - first] = odds * likelier if tilted > 0 else likelier
            excess += weights[row] * work[0, row - first]
            variance += weights[row] * odds * likelier * likelier
        if not abs(excess) > _TILT_TOLERANCE or attempt == _MOST_TILTS - 1:
            break
        if excess > 0:
            high = intercept
        else:
            low = intercept
        intercept -= excess / variance
        if not low < intercept < high:
            intercept = (low + high) / 2

    # The likelier labels' probabilities are each over a half, so hundreds can share one logarithm.
    loss = 0.0
    product = 1.0
    for row in range(first, stop):
        tilted = predictors[row] + intercept
        loss += weights[row] * max(tilted * (1 - 2 * labels[row]), 0.0)
        likelier = max(work[0, row - first], work[1, row - first])
        if weights[row] != 1:
            loss -= weights[row] * math.log1p(-min(work[0, row - first], work[1, row - first]))
        elif product < 1e-200:
            loss -= math.log(product)
            product = likelier
        else:
            product *= likelier
    return loss - math.log(product)


@compiled
def _several_cases(
    labels: Integers,
    weights: Floats,
    first: int,
    stop: int,
    cases: float,
    total: float,
    columns: Floats,
    work: Floats,
    residuals: Floats,
    curvatures: Floats,
    added: Floats,
    subtracted: Floats,
    filled: Integers,
) -> float:
    """The log-probability that the tilted rows have just so many cases, by the inverse Fourier transform.

    At each node, `work[2] + i work[3]` is a row's weight times how far its complex probability lies from p.
    """
    size = stop - first
    variance = 0.0
    for row in range(size):
        curvatures[first + row] = weights[first + row] * work[0, row] * work[1, row]
        residuals[first + row] = 0.0
        variance += curvatures[first + row]
    # Counts a whole period away must be impossible or, by Bernstein's inequality, negligible.
    reach = _NEGLIGIBLE / 3 + math.sqrt(_NEGLIGIBLE**2 / 9 + 2 * _NEGLIGIBLE * variance)
    # An odd period has no node at pi, where a row with p = 1/2 would give a zero to divide by.
    period = (int(min(reach, total - cases)) + 1) | 1

    first_added = filled[0]
    first_subtracted = filled[1]
    # The node at zero adds 1, with the curvatures above. Each other one stands for its mirror image too.
    mass = 1.0
    # Turning a point round the circle is far cheaper than a sine, and so few turns lose no digit that counts.
    half_step = cmath.rect(1.0, math.pi / period)
    centring_step = cmath.rect(1.0, -2 * math.pi * (cases % period) / period)
    half_turn = 1.0 + 0.0j
    centring = 1.0 + 0.0j
    for _ in range(min(period // 2, MOST_NODES)):
        half_turn *= half_step
        centring *= centring_step
        versine = 2 * half_turn.imag * half_turn.imag
        if variance * versine > _NEGLIGIBLE:
            break
        sine = 2 * half_turn.imag * half_turn.real
        term = 2 * centring * _characteristic(weights, first, size, sine, versine, work)
        mass += term.real
        for row in range(size):
            # If p moves by d, then p (1 - p) moves by d (1 - 2 p) - d².
            moved = complex(work[2, row], work[3, row])
            share = term * moved
            weight = weights[first + row]
            residuals[first + row] += share.real
            curvatures[first + row] += (
                term.real * weight * work[0, row] * work[1, row]
                + share.real * (work[1, row] - work[0, row])
                - (share * moved).real / weight
            )
        if len(columns):
            root = _square_root(term)
            for column in range(len(columns)):
                real = 0.0
                imaginary = 0.0
                for row in range(size):
                    real += work[2, row] * columns[column, first + row]
                    imaginary += work[3, row] * columns[column, first + row]
                added[filled[0], column] = root.real * real - root.imag * imaginary
                subtracted[filled[1], column] = root.real * imaginary + root.imag * real
            filled[0] += 1
            filled[1] += 1

    scale = 1 / mass
    for row in range(first, stop):
        residuals[row] *= scale
        curvatures[row] *= scale
    if len(columns):
        root_scale = math.sqrt(scale)
        for column in range(len(columns)):
            for place in range(filled[0] - first_added):
                added[first_added + place, column] *= root_scale
                subtracted[first_subtracted + place, column] *= root_scale
            mean = 0.0
            for row in range(first, stop):
                mean += residuals[row] * columns[column, row]
            subtracted[filled[1], column] = mean
        filled[1] += 1
    for row in range(size):
        own_residual = -work[1, row] if labels[first + row] else work[0, row]
        residuals[first + row] += weights[first + row] * own_residual
    return math.log(mass / period)


@compiled
def _square_root(number: complex) -> complex:
    """Either root of a number no larger than 2. The library's guards against overflow cost more than this."""
    larger = math.sqrt((math.sqrt(number.real**2 + number.imag**2) + abs(number.real)) / 2)
    smaller = number.imag / (2 * larger) if larger else 0.0
    return complex(larger, smaller) if number.real >= 0 else complex(smaller, larger)


@compiled
def _characteristic(
    weights: Floats, first: int, size: int, sine: float, versine: float, work: Floats
) -> complex:
    """E exp(i t S), given sin t and 1 - cos t. It is a product over the rows. It also fills `work[2:]`."""
    product = 1.0 + 0.0j
    log_modulus = 0.0
    phase = 0.0
    for row in range(size):
        event = work[0, row]
        variance = event * work[1, row]
        real = 1 - event * versine
        imaginary = event * sine
        weight = weights[first + row]
        if weight == 1:
            product *= complex(real, imaginary)
        else:
            log_modulus += weight * math.log1p(-2 * variance * versine) / 2
            phase += weight * math.atan2(imaginary, real)
        scale = weight * variance / (real * real + imaginary * imaginary)
        work[2, row] = scale * versine * (event - work[1, row])
        work[3, row] = scale * sine
    return product * cmath.exp(complex(log_modulus, phase)) if phase else product
