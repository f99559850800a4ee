"""The mean of a curve over a normal effect, E f(t + s Z), by the trapezoidal rule.

For a smooth curve that rule's error falls exponentially with the number of points, and unlike Gauss and
Hermite's it stays small when s is large. The points are fixed, so that a row's result depends on it alone.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, combine

# For the logistic curve the error is under 1e-8 up to s = 5, and about 1e-5 at s = 10.
_POINTS = np.arange(-32, 33) / 5
_DENSITIES = np.exp(-(_POINTS**2) / 2)
_RULE = list(zip(_POINTS.tolist(), (_DENSITIES / _DENSITIES.sum()).tolist(), strict=True))


def normal_average(curve: Callable[[Floats], Floats], centres: Floats, std_devs: Floats) -> Floats:
    """The mean of the curve about each centre. The terms are added in a fixed order."""
    total = np.zeros(np.broadcast_shapes(centres.shape, np.shape(std_devs)))
    for point, weight in _RULE:
        total += weight * curve(centres + point * std_devs)
    return total


def normal_average_node(curve: Callable[[Node], Node], centre: Node, std_dev: Node) -> Node:
    """The same sum in the language of the exports."""
    terms = [weight * curve(centre + point * std_dev) for point, weight in _RULE]
    return combine("sum", terms).named("population average")
