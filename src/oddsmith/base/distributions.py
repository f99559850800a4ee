"""The normal, chi-square and binomial tails that every summary needs.

They come from the standard library, because importing `scipy.special` would add over half to the time of a
small `oddsmith fit`. Any other distribution comes from SciPy, imported late.
"""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from oddsmith.base.arguments import share
from oddsmith.base.arrays import Floats

# Beyond the root of this, erfc underflows.
_LARGEST_SQUARE = 700
_MOST_SUMMED_TRIALS = 10_000


def normal_p(statistics: Floats) -> Floats:
    """The two-sided p-values of standard normal statistics."""
    values: Floats = np.abs(statistics) * math.sqrt(0.5)
    is_known = ~np.isnan(values)  # A penalised fit may have a million coefficients, and no statistic.
    values[is_known] = list(map(math.erfc, values[is_known].tolist()))
    return values


@cache
def critical_value(level: float) -> float:
    """The normal quantile that bounds a two-sided interval at this confidence level."""
    return NormalDist().inv_cdf((1 + share(level, "level", 0.95)) / 2)


def chi_square_p(statistic: float, df: int) -> float:
    """The upper tail of the chi-square distribution."""
    return math.exp(log_chi_square_p(statistic, df))


def log_chi_square_p(statistic: float, df: int) -> float:
    """That tail's logarithm, which still ranks p-values that are too small for a float.

    For whole degrees of freedom the tail is a finite sum (Abramowitz and Stegun, 26.4.4 and 26.4.5).
    """
    if df < 1 or math.isnan(statistic):
        return math.nan
    half = statistic / 2
    if half <= 0:
        return 0.0
    powers = (df / 2 - step for step in range(1, df // 2 + 1))
    logs = [power * math.log(half) - half - math.lgamma(power + 1) for power in powers]
    if df % 2:
        logs.append(_log_erfc_of_root(half))
    largest = max(logs)
    return min(largest + math.log(math.fsum(math.exp(each - largest) for each in logs)), 0.0)


def binomial_cdf(count: int, trials: int, chance: float) -> float:
    """The probability of at most `count` successes."""
    if count >= trials:
        return 1.0
    if trials > _MOST_SUMMED_TRIALS:
        from scipy.special import betaincc

        return float(betaincc(count + 1, trials - count, chance))
    # Each term comes from its neighbour, outwards from the largest, so none overflows or loses digits.
    mode = min(int((trials + 1) * chance), trials)
    down = np.arange(mode, 0, -1)
    up = np.arange(mode, trials)
    below = np.cumprod(down * (1 - chance) / ((trials - down + 1) * chance))
    above = np.cumprod((trials - up) * chance / ((up + 1) * (1 - chance)))
    terms = np.concatenate([below[::-1], [1.0], above])
    return float(terms[: count + 1].sum() / terms.sum())


def _log_erfc_of_root(square: float) -> float:
    if square < _LARGEST_SQUARE:
        return math.log(math.erfc(math.sqrt(square)))
    # Three terms of its asymptotic series give eight digits here.
    return -square - math.log(math.pi * square) / 2 + math.log1p((0.75 / square - 0.5) / square)
