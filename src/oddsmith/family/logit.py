"""The logit link: the linear predictor is the log-odds of the event."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply, case
from oddsmith.base.logistic import logit_of, sigmoid, softplus
from oddsmith.family.link import Link
from oddsmith.family.normal_average import normal_average, normal_average_node

# Beyond this a probability is 0 or 1 for every purpose, and the terms of its average would soon underflow.
_FARTHEST_AVERAGED = 200.0


class Logit(Link):
    """G(t) = 1 / (1 + exp(-t)), the logistic curve."""

    name = "logit"
    title = "Logistic"
    scale_name = "logit"
    latent_variance = np.pi**2 / 3
    is_logit = True

    def linear_predictor(self, probabilities: Any) -> Any:
        """log(p / (1 - p))."""
        return logit_of(probabilities)

    def probability(self, linear_predictors: Any) -> Any:
        """The logistic curve."""
        return sigmoid(linear_predictors)

    def log_probability(self, linear_predictors: Floats) -> Floats:
        """-log(1 + exp(-t))."""
        return -softplus(-linear_predictors)

    def event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """-(1 - G) and G (1 - G)."""
        complement = sigmoid(-linear_predictors)
        return -complement, complement * sigmoid(linear_predictors)

    def probability_node(self, linear_predictor: Node) -> Node:
        """Every export has the logistic curve as one operation."""
        return apply("sigmoid", linear_predictor)

    def log_odds(self, linear_predictors: Any) -> Any:
        """The linear predictors themselves."""
        return linear_predictors

    def log_odds_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """Those of the identity."""
        return np.ones_like(linear_predictors), np.zeros_like(linear_predictors)

    def log_odds_node(self, linear_predictor: Node) -> Node:
        """The linear predictor itself."""
        return linear_predictor

    def averaged(self, linear_predictors: Floats, std_devs: Floats) -> Floats:
        """The log-odds of the mean of the smaller tail, which keeps its digits, with the sign put back."""
        nearer = -np.minimum(np.abs(linear_predictors), _FARTHEST_AVERAGED)
        of_tail = logit_of(normal_average(sigmoid, nearer, std_devs))
        result: Floats = np.where(linear_predictors < 0, of_tail, -of_tail)
        return result

    def averaged_node(self, linear_predictor: Node, std_dev: Node) -> Node:
        """The same steps as `averaged`."""
        size = apply("abs", linear_predictor)
        size = case([(apply(">", size, _FARTHEST_AVERAGED), _FARTHEST_AVERAGED)], size)
        tail = normal_average_node(self.probability_node, apply("-", 0, size).named("centre"), std_dev)
        of_tail = (apply("log", tail) - apply("log1p", apply("-", 0, tail))).named("average log odds")
        return case([(apply("<", linear_predictor, 0), of_tail)], apply("-", 0, of_tail))

    def cut_for(self, log_odds: float) -> float:
        """The threshold's own log-odds."""
        return log_odds


LOGIT = Logit()
