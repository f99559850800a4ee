"""The few tail areas that tests need. Written out, they spare a summary the import of SciPy."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from oddsmith.base.arguments import share
from oddsmith.base.arrays import Floats


def normal_p(statistics: Floats) -> Floats:
    """Two-sided."""
    return np.array([*map(math.erfc, (abs(statistics) * math.sqrt(0.5)).tolist())])


@cache
def critical_value(level: float) -> float:
    return NormalDist().inv_cdf((1 + share(level, "level", 0.95)) / 2)


def chi_square_p(statistic: float, df: int) -> float:
    return math.exp(log_chi_square_p(statistic, df))


def log_chi_square_p(statistic: float, df: int) -> float:
    """The upper tail's logarithm. For whole degrees of freedom the tail is a finite sum of positive terms."""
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


def _log_erfc_of_root(square: float) -> float:
    if square < 700:
        return math.log(math.erfc(math.sqrt(square)))
    # Beyond this erfc underflows, and three terms of its asymptotic series give eight digits.
    return -square - math.log(math.pi * square) / 2 + math.log1p((0.75 / square - 0.5) / square)
