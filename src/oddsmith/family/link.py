"""Links: the curves that turn a linear predictor into a probability."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply

# Beyond any real linear predictor, and its square is still finite.
FARTHEST = 1e100
_ROUNDING_STEPS = 256


class Link(ABC):
    """A rising curve G, with P(event) = G(x b). Both G and 1 - G must be log-concave.

    The binary and ordinal families derive everything else from the methods here. Each tail is given on the
    log scale and by itself, because 1 - G has no digits left where G is near 1.

    name: as `fit` takes it.
    title: for a heading, as in "Probit regression".
    scale_name: what the linear predictor is called, as in "on the probit scale".
    latent_variance: that of the distribution G, against which an intraclass correlation sets the groups'.
    is_logit: whether the linear predictor is the log-odds. Only then are there odds ratios.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    scale_name: ClassVar[str]
    latent_variance: ClassVar[float]
    is_logit: ClassVar[bool] = False

    @abstractmethod
    def linear_predictor(self, probabilities: Any) -> Any:
        """The link function itself: the inverse of G."""

    @abstractmethod
    def log_probability(self, linear_predictors: Floats) -> Floats:
        """log G."""

    @abstractmethod
    def event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of -log G, which is the loss of an event."""

    def event_loss_and_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """-log G with its first and second derivatives. A link may replace this, to share their work."""
        first, second = self.event_derivatives(linear_predictors)
        return -self.log_probability(linear_predictors), first, second

    @abstractmethod
    def probability_node(self, linear_predictor: Node) -> Node:
        """G in the language of the exports."""

    @abstractmethod
    def log_odds_node(self, linear_predictor: Node) -> Node:
        """log(G / (1 - G)) in the language of the exports. It must stay finite where G rounds to 0 or 1."""

    @abstractmethod
    def averaged(self, linear_predictors: Floats, std_devs: Floats) -> Floats:
        """The linear predictors whose probabilities are the means of G(t + s Z), for a standard normal Z.

        They score the rows of a group that a mixed model hasn't seen, by the population's average.
        """

    @abstractmethod
    def averaged_node(self, linear_predictor: Node, std_dev: Node) -> Node:
        """`averaged` in the language of the exports."""

    # The next three suit a symmetric curve, for which 1 - G(t) = G(-t). Any other must replace them.

    def log_complement(self, linear_predictors: Floats) -> Floats:
        """log(1 - G)."""
        return self.log_probability(-linear_predictors)

    def non_event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of -log(1 - G), which is the loss of a non-event."""
        first, second = self.event_derivatives(-linear_predictors)
        return -first, second

    def reflected(self) -> "Link":
        """The curve 1 - G(-t)."""
        return self

    def probability(self, linear_predictors: Any) -> Any:
        """G."""
        with np.errstate(invalid="ignore"):
            return np.exp(self.log_probability(linear_predictors))

    def log_odds(self, linear_predictors: Any) -> Any:
        """log(G / (1 - G)): the scale on which every model's scores and thresholds are held."""
        with np.errstate(invalid="ignore"):
            return self.log_probability(linear_predictors) - self.log_complement(linear_predictors)

    def log_odds_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of `log_odds`."""
        event_first, event_second = self.event_derivatives(linear_predictors)
        other_first, other_second = self.non_event_derivatives(linear_predictors)
        return other_first - event_first, other_second - event_second

    def cut_for(self, log_odds: float) -> float:
        """The least linear predictor whose log-odds reach a threshold's, by bisection to the last bit."""
        below = -FARTHEST
        above = FARTHEST
        if self.log_odds(np.float64(below)) >= log_odds:
            return -np.inf
        if self.log_odds(np.float64(above)) < log_odds:
            return np.inf
        while below < (middle := (below + above) / 2) < above:
            if self.log_odds(np.float64(middle)) >= log_odds:
                above = middle
            else:
                below = middle
        # Rounding can make the log-odds dip, and a row that is exactly at the threshold must still reach it.
        nearby = above - np.abs(np.spacing(above)) * np.arange(_ROUNDING_STEPS)
        return float(nearby[self.log_odds(nearby) >= log_odds].min(initial=above))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))


@dataclass(frozen=True)
class ReflectedLink(Link):
    """The curve 1 - G(-t) of an asymmetric link, whose two tails change places."""

    original: Link

    def linear_predictor(self, probabilities: Any) -> Any:
        """The inverse of the reflected curve."""
        return -self.original.linear_predictor(1 - probabilities)

    def log_probability(self, linear_predictors: Floats) -> Floats:
        """The original's upper tail."""
        return self.original.log_complement(-linear_predictors)

    def log_complement(self, linear_predictors: Floats) -> Floats:
        """The original's lower tail."""
        return self.original.log_probability(-linear_predictors)

    def event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """Those of the original's non-event."""
        first, second = self.original.non_event_derivatives(-linear_predictors)
        return -first, second

    def non_event_derivatives(self, linear_predictors: Floats) -> tuple[Floats, Floats]:
        """Those of the original's event."""
        first, second = self.original.event_derivatives(-linear_predictors)
        return -first, second

    def probability_node(self, linear_predictor: Node) -> Node:
        """1 - G(-t) in the language of the exports."""
        return apply("-", 1, self.original.probability_node(apply("-", 0, linear_predictor)))

    def log_odds_node(self, linear_predictor: Node) -> Node:
        """The original's, with both signs changed."""
        return apply("-", 0, self.original.log_odds_node(apply("-", 0, linear_predictor)))

    def averaged(self, linear_predictors: Floats, std_devs: Floats) -> Floats:
        """The original's, with both signs changed."""
        return -self.original.averaged(-linear_predictors, std_devs)

    def averaged_node(self, linear_predictor: Node, std_dev: Node) -> Node:
        """The same in the language of the exports."""
        return apply("-", 0, self.original.averaged_node(apply("-", 0, linear_predictor), std_dev))

    def reflected(self) -> Link:
        """The original."""
        return self.original
