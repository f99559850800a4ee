"""The interface of a marginal likelihood: that of the rows, with the groups' effects integrated out.

Each grouping, such as `(1 + week | patient)`, gives every level the effects b = L u, where u is standard
normal and L is lower triangular. A row adds z'b to each of its linear predictors.

The parameters are the family's, for centred columns, and then each grouping's L, row by row. No entry of L is
bounded: the likelihood depends only on LL', and is smooth where a variance is zero. So zero is an ordinary
point of the search, and needs no constraint.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.solve.strategy import Detail


class ParameterLayout(Struct, frozen=True):
    """Where each parameter lies.

    Attributes:
        fixed: how many the family has. They come first.
        sizes: how many effects each grouping gives a level.
    """

    fixed: int
    sizes: tuple[int, ...]

    @property
    def places(self) -> list[slice]:
        """The entries of each grouping's L, which are in the order of `np.tril_indices`."""
        places = []
        start = self.fixed
        for size in self.sizes:
            places.append(slice(start, start + size * (size + 1) // 2))
            start = places[-1].stop
        return places

    @property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.places[-1].stop)

    @property
    def diagonals(self) -> list[int]:
        """The places of the entries on each L's diagonal."""
        pairs = zip(self.places, self.sizes, strict=True)
        return [place.start + row * (row + 3) // 2 for place, size in pairs for row in range(size)]

    def factors(self, parameters: Floats) -> list[Floats]:
        """Each grouping's L."""
        factors: list[Floats] = [np.zeros((size, size)) for size in self.sizes]
        for factor, place in zip(factors, self.places, strict=True):
            factor[np.tril_indices(len(factor))] = parameters[place]
        return factors

    def packed(self, fixed: Floats, factors: Sequence[Floats]) -> Floats:
        """One vector from the fixed effects and each grouping's L. It serves for their gradients too."""
        return np.concatenate([fixed, *(factor[np.tril_indices(len(factor))] for factor in factors)])


class MarginalPoint(Struct, frozen=True):
    """The negative marginal log-likelihood at some parameters, with its derivatives in all of them.

    Attributes:
        loss: infinite where the parameters aren't valid.
        gradient: that of the loss as it is computed.
        hessian: None if only the gradient was asked for. It need not be positive definite.
        is_exact: whether the Hessian is the observed information, and not only good enough to steer by.
    """

    parameters: Floats
    loss: float
    gradient: Floats
    hessian: Floats | None = None
    is_exact: bool = False


class LevelModes(Struct, frozen=True):
    """One grouping's likeliest effects b given the rows.

    Attributes:
        modes: (levels, effects). A level without rows has the mode zero.
        covariances: (levels, effects, effects), conditional on the rows.
        weights: the total weight of each level's rows.
    """

    modes: Floats
    covariances: Floats
    weights: Floats


class MarginalLikelihood(ABC):
    """One way of taking the integral. It may remember the last modes, to start the next point's from."""

    layout: ParameterLayout

    @abstractmethod
    def at(self, parameters: Floats, detail: Detail) -> MarginalPoint:
        """The loss and gradient, and at least as much of the Hessian as `detail` asks for.

        A search takes a rough Hessian at its start, corrects it by BFGS, and asks for the exact one at its
        end. It uses any Hessian that it is given, so one that costs little should come with every point.
        """

    @abstractmethod
    def modes(self, parameters: Floats) -> list[LevelModes]:
        """Each grouping's, on the scale of b."""


class WithPrior(MarginalLikelihood):
    """A likelihood plus p'Pp / 2, for the parameters p and a normal prior's `precision` P."""

    def __init__(self, likelihood: MarginalLikelihood, precision: Floats) -> None:
        self.layout = likelihood.layout
        self._likelihood = likelihood
        self._precision = precision

    def at(self, parameters: Floats, detail: Detail) -> MarginalPoint:
        """The likelihood's point, with the prior's terms added."""
        point = self._likelihood.at(parameters, detail)
        pull = self._precision @ parameters
        return replace(
            point,
            loss=point.loss + float(pull @ parameters) / 2,
            gradient=point.gradient + pull,
            hessian=None if point.hessian is None else point.hessian + self._precision,
        )

    def modes(self, parameters: Floats) -> list[LevelModes]:
        """The likelihood's own."""
        return self._likelihood.modes(parameters)
