"""The complementary log-log link: the linear predictor is the logarithm of a cumulative hazard."""

import math
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply, case
from oddsmith.family.link import FARTHEST, Link, ReflectedLink
from oddsmith.family.normal_average import normal_average, normal_average_node

# A hazard is held between exp(-300) and exp(300), so that its square is still a number.
_LARGEST_EXPONENT = 300.0

# Below this hazard, the closed forms cancel and a few terms of their series don't.
_SMALL_HAZARD = 1e-3

# These keep an average over a population's effects from rounding to a probability of 0, or of 1.
_LEAST_AVERAGED = -25.0
_LEAST_SURVIVAL = 1e-150


class ComplementaryLogLog(Link):
    """G(t) = 1 - exp(-h), with the hazard h = exp(t). A coefficient is the logarithm of a hazard ratio."""

    name = "cloglog"
    title = "Complementary log-log"
    scale_name = "complementary log-log"
    latent_variance = math.pi**2 / 6

    def linear_predictor(self, probabilities: Any) -> Any:
        """log(-log(1 - p))."""
        with np.errstate(divide="ignore"):
            return np.log(-np.log1p(-probabilities))

    def log_probability(self, linear_predictors: Floats) -> Floats:
        """log(1 - exp(-h)), in the form that keeps its digits on each side of one half (Maechler, 2012)."""
        hazards = _hazards(linear_predictors)
        below_half = np.log(-np.expm1(-hazards))
        above_half = np.log1p(-np.exp(-np.maximum(hazards, math.log(2))))
        result = np.where(hazards < math.log(2), below_half, above_half)
        is_vanishing = linear_predictors < -_LARGEST_EXPONENT
        return np.where(is_vanishing, np.maximum(linear_predictors, -FARTHEST), result)

    def log_complement(self, linear_predictors: Floats) -> Floats:
        """-h."""
        return -_hazards(linear_predictors)

    def event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """-r and r (r + h - 1), where r = h / (exp(h) - 1)."""
        hazards = _hazards(linear_predictors)
        ratio = hazards * np.exp(-hazards) / -np.expm1(-hazards)
        excess = np.where(hazards < _SMALL_HAZARD, hazards / 2 + hazards**2 / 12, ratio + hazards - 1)
        return -ratio, ratio * excess

    def non_event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """Both are h."""
        hazards = _hazards(linear_predictors)
        return hazards, hazards

    def reflected(self) -> Link:
        """The log-log curve."""
        return ReflectedLink(self)

    def probability_node(self, linear_predictor: Node) -> Node:
        """1 - exp(-h), by its series where h is small."""
        return _probability_node(_hazard_node(linear_predictor))

    def log_odds_node(self, linear_predictor: Node) -> Node:
        """log G + h, which is t itself where h vanishes."""
        hazard = _hazard_node(linear_predictor)
        is_vanishing = apply("<", linear_predictor, -_LARGEST_EXPONENT)
        return case([(is_vanishing, linear_predictor)], apply("log", _probability_node(hazard)) + hazard)

    def averaged(self, linear_predictors: Floats, std_devs: Floats) -> Floats:
        """log(-log S), where S is the mean of exp(-h)."""
        centres = np.maximum(linear_predictors, _LEAST_AVERAGED)
        survival = normal_average(lambda each: np.exp(-_hazards(each)), centres, std_devs)
        result: Floats = np.log(-np.log(survival + _LEAST_SURVIVAL))
        return result

    def averaged_node(self, linear_predictor: Node, std_dev: Node) -> Node:
        """The same steps as `averaged`."""
        too_small = (apply("<", linear_predictor, _LEAST_AVERAGED), _LEAST_AVERAGED)
        centre = case([too_small], linear_predictor).named("centre")
        survival = normal_average_node(_survival_node, centre, std_dev)
        return apply("log", apply("-", 0, apply("log", survival + _LEAST_SURVIVAL)))


def _survival_node(linear_predictor: Node) -> Node:
    """exp(-h). Where that is under 1e-175 it is zero, because some databases refuse to underflow."""
    survival = apply("exp", apply("-", 0, apply("exp", linear_predictor)))
    return case([(apply(">", linear_predictor, 6), 0)], survival)


def _hazards(linear_predictors: Floats) -> Floats:
    result: Floats = np.exp(np.clip(linear_predictors, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    return result


def _hazard_node(linear_predictor: Node) -> Node:
    too_large = (apply(">", linear_predictor, _LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return apply("exp", case([too_large], linear_predictor)).named("hazard")


def _probability_node(hazard: Node) -> Node:
    series = hazard * apply("-", 1, hazard * apply("-", 1 / 2, hazard * apply("-", 1 / 6, hazard / 24)))
    closed_form = apply("-", 1, apply("exp", apply("-", 0, hazard)))
    return case([(apply("<", hazard, _SMALL_HAZARD), series)], closed_form)
