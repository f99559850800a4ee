"""The few tail areas that tests need. Written out, they spare a summary the import of SciPy."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.decision.thresholds import share


def normal_p(statistics: Floats) -> Floats:
    """Two-sided."""
    return np.array([math.erfc(size) for size in (np.abs(statistics) * math.sqrt(0.5)).tolist()])


@cache
def critical_value(level: float) -> float:
    return NormalDist().inv_cdf((1 + share(level, "level", 0.95)) / 2)


def chi_square_p(statistic: float, df: int) -> float:
    """The upper tail. For whole degrees of freedom it is a finite sum of positive terms."""
    if df < 1 or math.isnan(statistic):
        return math.nan
    half = statistic / 2
    if half <= 0:
        return 1.0
    powers = (df / 2 - step for step in range(1, df // 2 + 1))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(math.fsum(terms) + (math.erfc(math.sqrt(half)) if df % 2 else 0), 1.0)
