"""`ns(x, df)` and `ns(x, knots=...)`: natural cubic splines, with the same basis as R's."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FormulaError
from oddsmith.base.graph import Node, pick, search
from oddsmith.formula.calls import match_arguments, plain_number, whole_number
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.interface import Curve, CurveRequest, Distribution

MOST_SPLINE_COLUMNS = 100
MOST_DISTINCT = 2**20


class Spline(Curve, frozen=True, tag="spline"):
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
        """The degrees of freedom."""
        return len(self.pieces)

    def columns(self, values: Floats) -> list[Floats]:
        """Find each value's piece, and evaluate its cubics by Horner's rule."""
        knots = np.array(self.knots)
        piece = np.searchsorted(knots, values, side="right")
        distance = values - knots[np.maximum(piece - 1, 0)]
        columns = []
        for powers in np.array(self.pieces).transpose(0, 2, 1):
            constant, linear, square, cube = powers.take(piece, axis=1)
            columns.append(constant + distance * (linear + distance * (square + distance * cube)))
        return columns

    def nodes(self, name: str, value: Node) -> list[Node]:
        """The same steps as `columns`."""
        piece = search(f"knots {name}", self.knots, value).named(f"piece {name}")
        start = pick(f"starts {name}", (self.knots[0], *self.knots), piece)
        distance = (value - start).named(f"distance {name}")
        columns = []
        for number, pieces in enumerate(self.pieces, 1):
            constant, linear, square, cube = (
                pick(f"power {power} of {number} {name}", values, piece)
                for power, values in enumerate(zip(*pieces, strict=True))
            )
            cubic = constant + distance * (linear + distance * (square + distance * cube))
            columns.append(cubic.named(f"spline {number} {name}"))
        return columns

    def is_sound(self) -> bool:
        """Whether the knots ascend."""
        return not (np.diff(self.knots) <= 0).any()


@dataclass(frozen=True)
class SplineRequest(CurveRequest):
    """Without `knots`, the inner ones are quantiles. The outer ones are the ends of the training values."""

    degrees_of_freedom: int
    knots: tuple[float, ...] | None

    @property
    def width(self) -> int:
        """The degrees of freedom."""
        return self.degrees_of_freedom

    def learn(self, name: str, distribution: Distribution) -> Spline:
        """Place the knots, and work out the basis on them."""
        values = distribution.values
        inner = np.array(self.knots) if self.knots else _inner_knots(self.width, distribution)
        knots = np.concatenate([values[:1], inner, values[-1:]])
        if np.any(np.diff(knots) <= 0):
            raise FormulaError(
                f"{name} has a knot outside the training values, {values[0]:g} to {values[-1]:g}. "
                "Move it inside."
            )
        return natural_spline(knots)

    def condense(self, distribution: Distribution) -> Distribution:
        """Keep the two ends and values at even ranks, so that the knots have very nearly their ranks."""
        last = len(distribution.values) - 1
        if last < MOST_DISTINCT:
            return distribution
        running = np.cumsum(distribution.weights)
        marks = running.searchsorted(np.linspace(0, running[-1], MOST_DISTINCT // 2))
        kept = np.unique([0, *marks.clip(max=last), last])
        return Distribution(distribution.values[kept], np.diff(running[kept], prepend=0))


def spline_call(call: Syntax) -> SplineRequest:
    """Read `ns(x, df, knots)`."""
    given = match_arguments(call, "x", "df", "knots")
    if "knots" not in given:
        return SplineRequest(given["x"], whole_number(call, given.get("df"), "df", MOST_SPLINE_COLUMNS), None)
    listing = given["knots"]
    is_vector = listing.kind == "call" and listing.text == "c"
    items = listing.children if is_vector else (listing,)
    knots = tuple(sorted(set(map(plain_number, items))))
    if "df" in given or len(knots) >= MOST_SPLINE_COLUMNS:
        raise FormulaError(f"{call} needs either df or fewer than {MOST_SPLINE_COLUMNS} knots. Give one.")
    return SplineRequest(given["x"], len(knots) + 1, knots)


def _inner_knots(width: int, distribution: Distribution) -> Floats:
    """Quantiles of the rows as if each were repeated; of the distinct values if ties would merge knots."""
    values = distribution.values
    shares = np.arange(1, width) / width
    ends = np.cumsum(distribution.weights / min(distribution.weights.min(), 1))

    def value_at(ranks: Floats) -> Floats:
        return values.take(np.searchsorted(ends, ranks, side="right"), mode="clip")

    position = shares * (ends[-1] - 1)
    below = value_at(np.floor(position))
    above = value_at(np.ceil(position))
    knots: Floats = below + (position - np.floor(position)) * (above - below)
    if np.all(np.diff([values[0], *knots, values[-1]]) > 0):
        return knots
    return np.quantile(values, shares)


def natural_spline(knots: Floats) -> Spline:
    """B-splines without the first, rotated so that their second derivatives are zero at both ends."""
    pieces = np.stack([_b_splines(knots, left) for left, _ in pairwise(knots)], axis=1)[1:]
    last = pieces[:, -1]
    span = knots[-1] - knots[-2]
    second_derivatives = np.stack([2 * pieces[:, 0, 2], 2 * last[:, 2] + 6 * last[:, 3] * span], axis=1)
    rotation = np.linalg.qr(second_derivatives, mode="complete")[0][:, 2:]
    inside = np.einsum("bc,bpk->cpk", rotation, pieces)

    # Beyond each end, the spline goes on with the value and the slope that it has there.
    below = inside[:, :1] * [1, 1, 0, 0]
    above = np.zeros_like(below)
    above[:, 0, 0] = inside[:, -1] @ [1, span, span**2, span**3]
    above[:, 0, 1] = inside[:, -1] @ [0, 1, 2 * span, 3 * span**2]
    table = np.concatenate([below, inside, above], axis=1).tolist()
    return Spline(tuple(knots.tolist()), tuple(tuple(map(tuple, column)) for column in table))


def _b_splines(knots: Floats, left: float) -> Floats:
    """Each cubic B-spline on the piece that starts at `left`, in powers of the distance from there.

    This is Cox and de Boor's recursion, applied to the polynomials' coefficients.
    """
    padded = np.pad(knots, 3, mode="edge") - left
    splines = np.zeros((len(padded) - 1, 4))
    splines[np.searchsorted(padded, 0, side="right") - 1, 0] = 1
    for degree in (1, 2, 3):
        starts = padded[:-degree, None]
        widths = padded[degree:, None] - starts
        times_distance = np.roll(splines, 1, axis=1)
        rising = (times_distance - starts * splines) / np.where(widths > 0, widths, np.inf)
        splines = rising[:-1] + splines[1:] - rising[1:]
    return splines
