"""Polynomials and natural splines, learned from training values and frozen. Both match R's."""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FormulaError
from oddsmith.formula.requests import PolynomialRequest, SplineRequest

MOST_DISTINCT = 2**20


class Polynomial(Struct, frozen=True, tag="polynomial"):
    """Column k is p[k + 1] / norms[k]: p[0] = 1, and p[k + 1] = (x - shifts[k]) p[k] - ratios[k] p[k - 1]."""

    shifts: tuple[float, ...]
    ratios: tuple[float, ...]
    norms: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.shifts) == len(self.ratios) == len(self.norms) or 0 in self.norms:
            raise ValueError("a polynomial's parts don't agree")

    @property
    def width(self) -> int:
        return len(self.shifts)

    def columns(self, values: Floats) -> list[Floats]:
        before, current, result = np.zeros_like(values), np.ones_like(values), []
        for shift, ratio, norm in zip(self.shifts, self.ratios, self.norms, strict=True):
            before, current = current, (values - shift) * current - ratio * before
            result.append(current / norm)
        return result


class Spline(Struct, frozen=True, tag="spline"):
    """Cubic pieces between the knots, and a straight piece beyond each end.

    `pieces[column][piece]` holds the coefficients of 1, d, d^2 and d^3, where d is the distance from the
    piece's left knot (from the first knot, for the piece below it).
    """

    knots: tuple[float, ...]
    pieces: tuple[tuple[tuple[float, float, float, float], ...], ...]

    def __post_init__(self) -> None:
        if not self.knots or {len(column) for column in self.pieces} != {len(self.knots) + 1}:
            raise ValueError("a spline's pieces don't match its knots")

    @property
    def width(self) -> int:
        return len(self.pieces)

    def columns(self, values: Floats) -> list[Floats]:
        knots = np.array(self.knots)
        piece = np.searchsorted(knots, values, side="right")
        distance = values - knots[np.maximum(piece - 1, 0)]
        result = []
        for powers in np.array(self.pieces).transpose(0, 2, 1):
            constant, linear, square, cube = powers.take(piece, axis=1)
            result.append(constant + distance * (linear + distance * (square + distance * cube)))
        return result


def learn_curve(
    name: str, request: PolynomialRequest | SplineRequest, distinct: Floats, weights: Floats
) -> Polynomial | Spline:
    """`distinct` holds the training values in ascending order, and `weights` how often each occurs."""
    width = request.degree if isinstance(request, PolynomialRequest) else request.columns
    if len(distinct) <= width:
        raise FormulaError(
            f"{name} needs more than {width} distinct values, and the training rows have {len(distinct)}. "
            "Ask for fewer columns, or use the column as it is."
        )
    if isinstance(request, PolynomialRequest):
        if request.raw:
            return Polynomial((0.0,) * width, (0.0,) * width, (1.0,) * width)
        return _orthogonal(width, distinct, weights)
    inner = np.array(request.knots) if request.knots else _inner_knots(width, distinct, weights)
    knots = np.concatenate([distinct[:1], inner, distinct[-1:]])
    if np.any(np.diff(knots) <= 0):
        raise FormulaError(
            f"{name} has a knot outside the training values, {distinct[0]:g} to {distinct[-1]:g}. "
            "Move it inside."
        )
    return _natural_spline(knots)


def condensed(
    request: PolynomialRequest | SplineRequest, distinct: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Fewer values that give the same polynomial, or a spline whose knots have very nearly their ranks."""
    if isinstance(request, SplineRequest):
        if len(distinct) <= MOST_DISTINCT:
            return distinct, weights
        running = np.cumsum(weights)
        marks = running.searchsorted(np.linspace(0, running[-1], MOST_DISTINCT // 2))
        kept = np.unique([0, *marks.clip(max=len(running) - 1), len(running) - 1])
        return distinct[kept], np.diff(running[kept], prepend=0)
    if len(distinct) <= 4096:
        return distinct, weights
    # Gauss's quadrature: n nodes share the first 2n moments, and the polynomial depends on nothing else.
    centre, scale = distinct[len(distinct) // 2], distinct[-1] - distinct[0]
    recurrence = _orthogonal(request.degree + 1, (distinct - centre) / scale, weights)
    nodes, vectors = np.linalg.eigh(np.diag(recurrence.shifts) + np.diag(np.sqrt(recurrence.ratios[1:]), -1))
    return centre + scale * nodes, weights.sum() * vectors[0] ** 2


def _orthogonal(degree: int, values: Floats, weights: Floats) -> Polynomial:
    before, current = np.zeros_like(values), np.ones_like(values)
    shifts, ratios, squares = [], [], [float(weights.sum())]
    for _ in range(degree):
        shifts.append(float((weights * current**2) @ values / squares[-1]))
        ratios.append(squares[-1] / squares[-2] if len(squares) > 1 else 0.0)
        before, current = current, (values - shifts[-1]) * current - ratios[-1] * before
        squares.append(float(weights @ current**2))
    return Polynomial(tuple(shifts), tuple(ratios), tuple(square**0.5 for square in squares[1:]))


def _inner_knots(columns: int, values: Floats, weights: Floats) -> Floats:
    """Quantiles of the rows as if each were repeated; of the distinct values if ties would merge knots."""
    shares = np.arange(1, columns) / columns
    ends = np.cumsum(weights / min(weights.min(), 1))
    position = shares * (ends[-1] - 1)
    below, above = (
        values[np.searchsorted(ends, rank, side="right").clip(max=len(values) - 1)]
        for rank in (np.floor(position), np.ceil(position))
    )
    knots: Floats = below + (position - np.floor(position)) * (above - below)
    spread = np.all(np.diff([values[0], *knots, values[-1]]) > 0)
    return knots if spread else np.quantile(values, shares)


def _natural_spline(knots: Floats) -> Spline:
    """B-splines without the first, rotated so that none curves at either end."""
    pieces = np.stack([_b_splines(knots, left) for left, _ in pairwise(knots)], axis=1)[1:]
    last, span = pieces[:, -1], knots[-1] - knots[-2]
    bends = np.stack([2 * pieces[:, 0, 2], 2 * last[:, 2] + 6 * last[:, 3] * span], axis=1)
    rotation = np.linalg.qr(bends, mode="complete")[0][:, 2:]
    inside = np.einsum("bc,bpk->cpk", rotation, pieces)
    below, above = inside[:, :1] * [1, 1, 0, 0], np.zeros_like(inside[:, :1])
    above[:, 0, 0] = inside[:, -1] @ [1, span, span**2, span**3]
    above[:, 0, 1] = inside[:, -1] @ [0, 1, 2 * span, 3 * span**2]
    table = np.concatenate([below, inside, above], axis=1).tolist()
    return Spline(tuple(knots.tolist()), tuple(tuple(map(tuple, column)) for column in table))


def _b_splines(knots: Floats, left: float) -> Floats:
    """Each cubic B-spline on the piece that starts at `left`, in powers of the distance from there."""
    padded = np.pad(knots, 3, mode="edge") - left
    splines = np.zeros((len(padded) - 1, 4))
    splines[np.searchsorted(padded, 0, side="right") - 1, 0] = 1
    for degree in (1, 2, 3):
        starts, widths = padded[:-degree, None], (padded[degree:] - padded[:-degree])[:, None]
        times_distance = np.roll(splines, 1, axis=1)
        rising = (times_distance - starts * splines) / np.where(widths > 0, widths, np.inf)
        splines = rising[:-1] + splines[1:] - rising[1:]
    return splines
