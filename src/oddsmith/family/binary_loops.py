"""The sums of `binary_logit` in compiled loops, for blocks that need the compiler anyway.

The C library's exp and log take one number at a time, and would be half of a pass. Written out as series,
they take a whole vector register at a time.
"""

import math

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.compiled import compiled, inlined
from oddsmith.base.logistic import LARGEST_EXPONENT
from oddsmith.base.prefetch import prefetch

_LOG_2 = math.log(2)
# Taylor's series, highest power first, with enough terms for double precision where they are used.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ARTANH_SERIES = tuple(1 / power for power in range(19, 0, -2))
# A float64 is a sign, an exponent plus this bias, and so many bits of fraction.
_EXPONENT_BIAS = 1023
_FRACTION_BITS = 52
# So many numbers stay in a core's own cache between a tile's two readings.
_TILE_CELLS = 2048


@inlined
def _series(coefficients: tuple[float, ...], value: float) -> float:
    """Horner's rule, for the odd and the even powers side by side."""
    odd = coefficients[0]
    even = coefficients[1]
    for place in range(2, len(coefficients), 2):
        odd = odd * value**2 + coefficients[place]
        even = even * value**2 + coefficients[place + 1]
    return odd * value + even


@inlined
def _power_of_2(exponent: np.int32) -> float:
    return np.int64((exponent + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)


@inlined
def _exp(value: float) -> float:
    """As 2^k exp(r), with r at most half of log 2."""
    doublings = np.rint(value * (1 / _LOG_2))
    rest = value - doublings * _LOG_2
    return _series(_EXP_SERIES, rest) * _power_of_2(np.int32(doublings))


@inlined
def _log1p(value: float) -> float:
    """With 1 + value = 2^k m and m near 1, this is k log 2 + 2 artanh((m - 1) / (m + 1))."""
    bits = np.float64((1 + value) * math.sqrt(2)).view(np.int64)
    doublings = np.int32((bits >> _FRACTION_BITS) - _EXPONENT_BIAS)
    # Where k is 0, m - 1 is the value itself, which keeps the digits of a tiny one.
    excess = (1 + value) * _power_of_2(-doublings) - 1 if doublings else value
    ratio = excess / (excess + 2)
    return doublings * _LOG_2 + 2 * ratio * _series(_ARTANH_SERIES, ratio**2)


@compiled
def row_terms(values: Floats, labels: Integers, weights: Floats, odds_plus_one: Floats) -> float:
    """The total loss. The `values` come as linear predictors, and are left as weighted residuals.

    The two series have a loop each, because the processor overlaps more rows of a short one.
    """
    loss = 0.0
    odds = odds_plus_one  # The one is added last.
    for row in range(len(values)):
        against = -values[row] if labels[row] else values[row]
        capped = against if against < LARGEST_EXPONENT else LARGEST_EXPONENT
        odds[row] = _exp(capped) if capped > -LARGEST_EXPONENT else 0.0
        # What the cap took off. This also passes on a NaN.
        loss += weights[row] * (0.0 if against <= LARGEST_EXPONENT else against - LARGEST_EXPONENT)
    for row in range(len(values)):
        loss += weights[row] * _log1p(odds[row])
        residual = weights[row] * (odds[row] / (1 + odds[row]))
        values[row] = -residual if labels[row] else residual
        odds[row] += 1
    return loss


@compiled
def matrix_sums(
    matrix: Numbers,
    rows: Integers,
    centres: Floats,
    point: Floats,
    labels: Integers,
    weights: Floats,
    results: tuple[Floats, Floats, Floats],
) -> float:
    """The loss of a large matrix's rows, which are read from memory once for both x b and the gradient.

    Each of those two steps asks for half of the next tile's rows, so that memory is seldom idle.
    """
    residuals, odds_plus_one, gradient = results
    length = max(_TILE_CELLS // len(centres) // 8, 1) * 8
    loss = 0.0
    for first in range(0, len(rows), length):
        tile = slice(first, first + length)
        values = residuals[tile]
        _fill_linear_predictors(matrix, rows[first:], centres, point, values)
        loss += row_terms(values, labels[tile], weights[tile], odds_plus_one[tile])
        _add_gradient(matrix, rows[first:], centres, values, gradient)
    return loss


@compiled
def _fill_linear_predictors(
    matrix: Numbers, rows: Integers, centres: Floats, point: Floats, values: Floats
) -> None:
    """Of the first rows. Four at a time share each load of the centres and the slopes."""
    slopes = point[1:]
    last = len(values) - 1
    for first in range(0, len(values), 4):
        # Past the end, the last row stands in.
        places = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
        one = matrix[rows[places[0]]]
        two = matrix[rows[places[1]]]
        three = matrix[rows[places[2]]]
        four = matrix[rows[places[3]]]
        a = b = c = d = point[0]
        for column in range(len(slopes)):
            centre = centres[column]
            slope = slopes[column]
            a += (one[column] - centre) * slope
            b += (two[column] - centre) * slope
            c += (three[column] - centre) * slope
            d += (four[column] - centre) * slope
        for place in (0, 1):
            prefetch(matrix, rows[min(len(values) + first // 2 + place, len(rows) - 1)])
        values[places[0]] = a
        values[places[1]] = b
        values[places[2]] = c
        values[places[3]] = d


@compiled
def _add_gradient(
    matrix: Numbers, rows: Integers, centres: Floats, residuals: Floats, gradient: Floats
) -> None:
    """X' times the residuals, four rows at a time. Past the end, the last stands in with no residual."""
    gradient[0] += residuals.sum()
    by_slope = gradient[1:]
    last = len(residuals) - 1
    for first in range(0, len(residuals), 4):
        for place in (0, 1):
            prefetch(matrix, rows[min((3 * len(residuals) + first) // 2 + place, len(rows) - 1)])
        one = matrix[rows[first]]
        two = matrix[rows[min(first + 1, last)]]
        three = matrix[rows[min(first + 2, last)]]
        four = matrix[rows[min(first + 3, last)]]
        a = residuals[first]
        b = residuals[first + 1] if first + 1 <= last else 0.0
        c = residuals[first + 2] if first + 2 <= last else 0.0
        d = residuals[first + 3] if first + 3 <= last else 0.0
        for column in range(len(by_slope)):
            centre = centres[column]
            by_slope[column] += (
                (one[column] - centre) * a
                + (two[column] - centre) * b
                + (three[column] - centre) * c
                + (four[column] - centre) * d
            )
