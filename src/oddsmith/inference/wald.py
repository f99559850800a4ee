"""Linear contrasts of the parameters, with Wald's tests and intervals.

Coefficients and odds ratios are both tables of contrasts. Each table starts from Wald's figures. Where those
would mislead, a `Revision` replaces them, by the profile likelihood or by nulls.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.distributions import critical_value
from oddsmith.base.records import replace
from oddsmith.estimators.covariance import Covariance, critical_values, p_values

# The confidence level of every interval, unless another is asked for.
USUAL_LEVEL = 0.95


class Contrasts(Struct, frozen=True):
    """Each contrast is a weighted sum of a few parameters. Both arrays have a row for each contrast.

    Attributes:
        parameters: the places of the parameters.
        weights: what each is multiplied by. A weight of zero only fills a row out.
    """

    parameters: Integers
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Flags) -> "Contrasts":
        """Some of the contrasts."""
        return Contrasts(self.parameters[chosen], self.weights[chosen])

    def involve(self, marked: Flags) -> Flags:
        """Whether each contrast gives weight to any of the `marked` parameters."""
        return np.asarray((marked[self.parameters] & (self.weights != 0)).any(axis=1))

    def values(self, parameters: Floats) -> Floats:
        """Each contrast of these parameters."""
        return np.asarray((parameters[self.parameters] * self.weights).sum(axis=1))

    def standard_errors(self, covariance: Covariance | None) -> Floats:
        """NaN without a covariance, and for a contrast that has no variance."""
        if covariance is None:
            return np.full(len(self), np.nan)
        own = covariance.matrix[self.parameters[:, :, None], self.parameters[:, None, :]]
        variances = np.einsum("ri,rij,rj->r", self.weights, own, self.weights)
        return np.sqrt(np.where(variances > 0, variances, np.nan))

    def df(self, covariance: Covariance | None) -> Floats | None:
        """The degrees of freedom of each contrast's t. None where the distribution is the normal."""
        if covariance is None or covariance.has_one_df:
            return shared_df(covariance, len(self))
        size = len(covariance.matrix)
        return covariance.df_of(np.reshape(self.vectors(size), (len(self), size)))

    def vectors(self, size: int) -> list[Floats]:
        """Each contrast written out, with a weight for every one of `size` parameters."""
        pairs = zip(self.parameters, self.weights, strict=True)
        return [np.bincount(parameters, weights, size).astype(float) for parameters, weights in pairs]


@dataclass(frozen=True)
class Estimates:
    """Some estimates with their tests and intervals, under the names that tables give them. NaN is null."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats

    def columns(self) -> dict[str, Floats]:
        """The columns of a table, in order."""
        return dict(vars(self))

    def replaced(self, rows: Flags, **columns: Floats | float) -> "Estimates":
        """With some columns replaced, in these rows alone."""
        current = self.columns()
        return replace(self, **{name: np.where(rows, new, current[name]) for name, new in columns.items()})

    def withheld(self, rows: Flags) -> "Estimates":
        """With no test or interval in these rows."""
        return self.replaced(rows, statistic=np.nan, p_value=np.nan, lower=np.nan, upper=np.nan)


# From some contrasts and Wald's figures for them to better figures.
Revision = Callable[[Contrasts, Estimates], Estimates]


def wald_estimates(estimates: Floats, errors: Floats, df: Floats | None, level: float) -> Estimates:
    """Wald's test of zero and interval for each estimate: by Student's t with `df`, or else by the normal."""
    statistics = estimates / errors
    margins = errors * (critical_value(level) if df is None else critical_values(level, df))
    return Estimates(
        estimates, errors, statistics, p_values(statistics, df), estimates - margins, estimates + margins
    )


def shared_df(covariance: Covariance | None, count: int) -> Floats | None:
    """The covariance's own degrees of freedom, so many times. None where the distribution is the normal."""
    return None if covariance is None or math.isinf(covariance.df) else np.full(count, covariance.df)
