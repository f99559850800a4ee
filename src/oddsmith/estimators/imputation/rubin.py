"""Rubin's rules for pooling the estimates of several imputations, and their degrees of freedom."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats

# So many degrees of freedom are as good as infinitely many.
_MANY = 1e12


class Between(Struct, frozen=True):
    """The part of a pooled covariance that comes from the differences between so many `imputations`.

    Its `matrix` is (1 + 1/m) B, where B is the covariance of the m estimates. The rest is the mean of their
    own covariances: that within imputations.
    """

    matrix: Floats
    imputations: int

    @classmethod
    def of(cls, estimates: Floats) -> "Between":
        """From a row of estimates for each imputation."""
        count = len(estimates)
        deviations = estimates - estimates.mean(axis=0)
        return cls((1 + 1 / count) / (count - 1) * (deviations.T @ deviations), count)

    def shares(self, contrasts: Floats, total: Floats) -> Floats:
        """For each row of `contrasts`, this part's share of its variance under the `total` covariance."""
        own = np.vecdot(contrasts @ self.matrix, contrasts)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((own / np.vecdot(contrasts @ total, contrasts)).clip(0, 1))


def pool_each(estimates: Floats, variances: Floats, complete_df: Floats) -> tuple[Floats, Floats, Floats]:
    """Pooled estimates, their variances and their degrees of freedom. Imputations are on the first axis."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        return estimates.mean(axis=0), total, barnard_rubin_df(between / total, count, complete_df)


def barnard_rubin_df(shares: Floats, imputations: int, complete_df: Floats) -> Floats:
    """Barnard and Rubin's (1999) degrees of freedom, which never exceed those of the complete data.

    `shares` are those of each variance that lie between imputations.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        observed_df = _shrunk(complete_df) * (1 - shares)
        return np.asarray(1 / (shares**2 / (imputations - 1) + 1 / observed_df))


def missing_information(shares: Floats, df: Floats) -> Floats:
    """The fraction of missing information, from the share of variance between imputations (Rubin, 1987)."""
    return np.asarray(shares + (1 - shares) * 2 / (df + 3))


def joint_df(increase: float, count: int, imputations: int, complete_df: float) -> float:
    """The denominator's degrees of freedom in the D1 test of `count` parameters, by Reiter (2007).

    `increase` is the mean relative increase in their variance that the missing values cause. Reiter's
    expansion fails with very few imputations or rows. There, those of Li, Raghunathan and Rubin (1991) are
    joined with those of the observed data, as Barnard and Rubin do for one parameter.
    """
    between_df = count * (imputations - 1)
    shrunk = float(_shrunk(np.array(min(complete_df, _MANY))))
    if between_df <= 4:
        reciprocal = 2 * (increase / (1 + increase)) ** 2 / (between_df * (1 + 1 / count))
        return 1 / (reciprocal + (1 + increase) / shrunk)

    scaled = increase * between_df / (between_df - 2)
    grown = 1 + scaled
    less_two = shrunk - 2 * grown
    less_four = shrunk - 4 * grown
    if less_four <= 0:
        large_sample_df = 4 + (between_df - 4) * (grown / max(scaled, 1 / _MANY)) ** 2
        return 1 / (1 / large_sample_df + (1 + increase) / shrunk)
    series = less_two * (1 / grown + 4 / less_four) ** 2 + 4 / grown + 4 / less_two + 8 / less_four
    return 4 + less_four / (1 + scaled**2 * series / (between_df - 4))


def _shrunk(complete_df: Floats) -> Floats:
    """v (v + 1) / (v + 3), written so that it holds for infinite v."""
    return np.asarray(complete_df * (1 - 2 / (complete_df + 3)))
