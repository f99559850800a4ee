"""The probit link: the linear predictor is a normal quantile.

SciPy is imported late, so that a logistic fit doesn't wait for it.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply, as_node, case
from oddsmith.family.link import FARTHEST, Link

# Below this the curvature's formula cancels, and its limit of 1 is right to eight digits.
_FAR_TAIL = -1e4
# Within this distance of zero, the density over G keeps 13 digits when it is taken from their logarithms.
_NEAR = 20.0

# With these, the exports' polynomial gives the normal tail to about 15 digits.
_DEGREE = 22
_CENTRE = 5.0
_TERMS_TO_A_STEP = 6


class Probit(Link):
    """G is the standard normal distribution function."""

    name = "probit"
    title = "Probit"
    scale_name = "probit"
    latent_variance = 1.0

    def linear_predictor(self, probabilities: Any) -> Any:
        """The normal quantile."""
        from scipy.special import ndtri

        return ndtri(probabilities)

    def log_probability(self, linear_predictors: Floats) -> Floats:
        """The logarithm of the normal distribution function."""
        from scipy.special import log_ndtr

        result: Floats = log_ndtr(np.clip(linear_predictors, -FARTHEST, FARTHEST))
        return result

    def event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """-r and r (r + t), where r is the inverse Mills ratio: the normal density over G."""
        from scipy.special import erfcx

        bounded = np.clip(linear_predictors, -FARTHEST, FARTHEST)
        ratio = math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * bounded)
        return -ratio, np.where(bounded < _FAR_TAIL, 1.0, ratio * (ratio + bounded))

    def event_loss_and_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """Unless a row is far out, the inverse Mills ratio comes from log G, which spares `erfcx`."""
        from scipy.special import log_ndtr

        if not np.abs(linear_predictors).max(initial=0) < _NEAR:
            return super().event_loss_and_derivatives(linear_predictors)
        losses = -log_ndtr(linear_predictors)
        ratio = np.exp(losses - 0.5 * linear_predictors**2) / math.sqrt(2 * math.pi)
        return losses, -ratio, ratio * (ratio + linear_predictors)

    def probability_node(self, linear_predictor: Node) -> Node:
        """The smaller tail, or its complement."""
        tail = apply("exp", _log_tail_node(linear_predictor)).named("normal tail")
        return case([(apply("<", linear_predictor, 0), tail)], apply("-", 1, tail))

    def log_odds_node(self, linear_predictor: Node) -> Node:
        """The log-odds of the smaller tail, with the linear predictor's sign."""
        log_tail = _log_tail_node(linear_predictor)
        of_tail = (log_tail - apply("log1p", apply("-", 0, apply("exp", log_tail)))).named("tail log odds")
        return case([(apply("<", linear_predictor, 0), of_tail)], apply("-", 0, of_tail))

    def averaged(self, linear_predictors: Floats, std_devs: Floats) -> Floats:
        """t / sqrt(1 + s^2), exactly, because a sum of normal variables is normal."""
        result: Floats = linear_predictors / np.sqrt(std_devs * std_devs + 1)
        return result

    def averaged_node(self, linear_predictor: Node, std_dev: Node) -> Node:
        """The same formula."""
        return linear_predictor / apply("sqrt", std_dev * std_dev + 1)


def _log_tail_node(linear_predictor: Node) -> Node:
    """log G(-|t|) from plain arithmetic, because SQL and JavaScript have no normal distribution.

    The method is Shepherd and Laframboise's (1981). With z = |t| and c a constant, G(-z) exp(z^2 / 2) (z + c)
    is a smooth function of (z - c) / (z + c), which a polynomial matches for every z.
    """
    size = apply("abs", linear_predictor)
    size = case([(apply(">", size, FARTHEST), FARTHEST)], size).named("normal distance")
    argument = ((size - _CENTRE) / (size + _CENTRE)).named("normal argument")
    highest, *others = _tail_polynomial()
    polynomial = as_node(highest)
    for place, coefficient in enumerate(others, 1):
        polynomial = polynomial * argument + coefficient
        if place % _TERMS_TO_A_STEP == 0:  # Databases limit the depth of one expression.
            polynomial = polynomial.named("normal series")
    return (apply("log", polynomial / (size + _CENTRE)) - size * size / 2).named("log normal tail")


@cache
def _tail_polynomial() -> list[float]:
    """That polynomial's coefficients, highest power first, by least squares at Chebyshev's points."""
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    arguments = chebyshev.chebpts1(100)
    sizes = _CENTRE * (1 + arguments) / (1 - arguments)
    scaled_tails = erfcx(math.sqrt(0.5) * sizes) / 2 * (sizes + _CENTRE)
    coefficients = chebyshev.cheb2poly(chebyshev.chebfit(arguments, scaled_tails, _DEGREE))
    return [float(each) for each in reversed(coefficients)]
