"""The logistic curve, its inverse and its integral."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats

# exp overflows a little above this, where log(1 + exp(x)) has long been x to the last bit.
LARGEST_EXPONENT = 700.0


def sigmoid(logits: Any) -> Any:
    """The probabilities that have these log-odds: 1 / (1 + exp(-x))."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


def logit_of(probabilities: Any) -> Any:
    """The log-odds of these probabilities: log(p / (1 - p))."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities) - np.log1p(-probabilities)


def softplus(values: Floats) -> Floats:
    """log(1 + exp(x))."""
    result: Floats = np.log1p(np.exp(-np.abs(values))) + np.maximum(values, 0)
    return result
