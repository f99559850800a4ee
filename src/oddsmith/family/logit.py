"""The logit link: the linear predictor is the log-odds of the event."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply
from oddsmith.base.logistic import logit_of, sigmoid, softplus
from oddsmith.family.link import Link


class Logit(Link):
    """G(t) = 1 / (1 + exp(-t)), the logistic curve."""

    name = "logit"
    title = "Logistic"
    scale_name = "logit"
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

    def cut_for(self, log_odds: float) -> float:
        """The threshold's own log-odds."""
        return log_odds


LOGIT = Logit()
