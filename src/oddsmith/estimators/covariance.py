"""The covariance of a fit's parameters, and Wald's inference from it."""

import math
from dataclasses import dataclass

import numpy as np

from oddsmith.base import distributions
from oddsmith.base.arguments import share
from oddsmith.base.arrays import Floats, Integers


@dataclass(frozen=True)
class Covariance:
    """The parameters' covariance, with the distribution of an estimate divided by its standard error.

    Attributes:
        matrix: (parameters, parameters). A parameter that wasn't estimated has a row and column of zeros.
        df: the degrees of freedom of Student's t. While they are infinite, the distribution is the normal.
    """

    matrix: Floats
    df: float = math.inf

    @property
    def standard_errors(self) -> Floats:
        """One for each parameter."""
        errors: Floats = np.sqrt(self.matrix.diagonal())
        return errors

    def p_values(self, statistics: Floats) -> Floats:
        """The two-sided p-values of Wald statistics, which are estimates divided by their standard errors."""
        if math.isinf(self.df):
            return distributions.normal_p(statistics)
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(statistics)))

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches on each side, at this confidence level."""
        if math.isinf(self.df):
            return distributions.critical_value(level)
        from scipy.special import stdtrit

        return float(stdtrit(self.df, (1 + share(level, "level", 0.95)) / 2))


def recentred(parameters: Floats, layout: Integers, shift: Floats) -> Floats:
    """Parameters, along the first axis, for columns whose centres have moved by `shift`."""
    result = parameters.copy()
    for equation in layout:
        result[equation[0]] += shift.dot(parameters[equation])
    return result
