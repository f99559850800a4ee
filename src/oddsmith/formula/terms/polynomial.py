"""`poly(x, degree)`: orthogonal polynomials, as in R, or plain powers with `raw=TRUE`."""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node
from oddsmith.formula.calls import match_arguments, whole_number
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.interface import Curve, CurveRequest, Distribution

HIGHEST_DEGREE = 20
_MOST_DISTINCT = 4096


class Polynomial(Curve, frozen=True, tag="polynomial"):
    """Polynomials by their three-term recurrence.

    p[0] = 1, and p[k + 1] = (x - shifts[k]) p[k] - ratios[k] p[k - 1]. Column k is p[k + 1] / norms[k].
    """

    shifts: tuple[float, ...]
    ratios: tuple[float, ...]
    norms: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.shifts) == len(self.ratios) == len(self.norms) or 0 in self.norms:
            raise ValueError("a polynomial's parts don't agree")

    @property
    def width(self) -> int:
        """The degree."""
        return len(self.shifts)

    def columns(self, values: Floats) -> list[Floats]:
        """The polynomials of degree 1 and up."""
        powers = [np.zeros_like(values), np.ones_like(values)]
        for shift, ratio in zip(self.shifts, self.ratios, strict=True):
            powers.append((values - shift) * powers[-1] - ratio * powers[-2])
        return [power / norm for power, norm in zip(powers[2:], self.norms, strict=True)]

    def nodes(self, name: str, value: Node) -> list[Node]:
        """The recurrence, without its products by p[0] = 1 or by a ratio of 0."""
        powers: list[Node] = []
        for shift, ratio in zip(self.shifts, self.ratios, strict=True):
            power = value - shift
            if powers:
                power = power * powers[-1]
            if ratio and len(powers) == 1:
                power = power - ratio
            elif ratio and powers:
                power = power - ratio * powers[-2]
            powers.append(power.named(f"degree {len(powers) + 1} {name}"))
        return [power / norm for power, norm in zip(powers, self.norms, strict=True)]


@dataclass(frozen=True)
class PolynomialRequest(CurveRequest):
    """With `raw`, the columns are the plain powers of the number."""

    degree: int
    raw: bool

    @property
    def width(self) -> int:
        """The degree."""
        return self.degree

    def learn(self, name: str, distribution: Distribution) -> Polynomial:
        """The polynomials that are orthonormal over the training rows, or the plain powers."""
        if self.raw:
            zeros = (0.0,) * self.degree
            return Polynomial(shifts=zeros, ratios=zeros, norms=(1.0,) * self.degree)
        return _orthogonal(self.degree, distribution.values, distribution.weights)

    def condense(self, distribution: Distribution) -> Distribution:
        """Gauss's quadrature, by Golub and Welsch's method.

        Its n nodes share the first 2n moments of the values, and the polynomials depend on nothing else.
        """
        values = distribution.values
        if len(values) <= _MOST_DISTINCT:
            return distribution
        centre = values[len(values) // 2]
        scale = values[-1] - values[0]
        recurrence = _orthogonal(self.degree + 1, (values - centre) / scale, distribution.weights)
        jacobi_matrix = np.diag(recurrence.shifts) + np.diag(np.sqrt(recurrence.ratios[1:]), -1)
        nodes, vectors = np.linalg.eigh(jacobi_matrix)
        return Distribution(centre + scale * nodes, distribution.weights.sum() * vectors[0] ** 2)


def polynomial_call(call: Syntax) -> PolynomialRequest:
    """Read `poly(x, degree, raw)`."""
    given = match_arguments(call, "x", "degree", "raw")
    degree = whole_number(call, given.get("degree"), "degree", HIGHEST_DEGREE)
    raw = str(given.get("raw")).lower() in ("true", "t", "1")
    return PolynomialRequest(given["x"], degree, raw)


def _orthogonal(degree: int, values: Floats, weights: Floats) -> Polynomial:
    """Stieltjes's procedure, which makes each polynomial orthogonal to the two before it."""
    before = np.zeros_like(values)
    current = np.ones_like(values)
    shifts = []
    ratios = []
    squares = [float(weights.sum())]
    for _ in range(degree):
        shifts.append(float((weights * current**2) @ values / squares[-1]))
        ratios.append(squares[-1] / squares[-2] if len(squares) > 1 else 0.0)
        following = (values - shifts[-1]) * current - ratios[-1] * before
        before = current
        current = following
        squares.append(float(weights @ current**2))
    return Polynomial(tuple(shifts), tuple(ratios), tuple(square**0.5 for square in squares[1:]))
