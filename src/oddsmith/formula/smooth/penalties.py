"""The penalties of a term, as matrices S over its columns. A fit adds b'Sb for each, times a strength.

A term has one or two. The first has full rank, so a strong one shrinks the term to nothing, and a curve's
second shrinks it to a line. A curve's columns add up to the intercept's. Its first penalty therefore holds
its mean height near zero, which costs nothing since the intercept takes up that mean.
"""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.formula.smooth.axes import Axis, KnotAxis
from oddsmith.formula.smooth.curve import Smooth

# A cycle's last knot is its first. A step between those two costs as much as one this many times its size.
_JOIN = 100.0
# At unit strength, these make a term's values vary by about 1, however many columns it has.
_STEP_VARIANCE = 6.0
_BEND_VARIANCE = 240.0
_LEVEL_VARIANCE = 3.0
_MISSING_VARIANCE = 6.0
_PAIR_ROUGHNESS = 1.2
_PAIR_SIZE = 0.6
_HELD = 1e3
_MOST_UNEVEN = 3.0


def term_penalties(axes: Sequence[Axis]) -> tuple[Floats, ...]:
    """For a curve: one on its steps, and one on its bends. For a pair: a product. Otherwise ridge."""
    sides = side_penalties(axes)
    return sides[0] if len(sides) == 1 else (np.kron(sides[1][0], sides[0][0]),)


def side_penalties(axes: Sequence[Axis]) -> list[tuple[Floats, ...]]:
    """Those along each axis, whose Kronecker products are the term's."""
    return [_alone(axes[0])] if len(axes) == 1 else [(_along(axis),) for axis in axes]


def _alone(axis: Axis) -> tuple[Floats, ...]:
    if not isinstance(axis, KnotAxis):
        return (np.eye(axis.width) / _LEVEL_VARIANCE,)
    held = _squares(_widened(_mean(axis.curve), axis)) * _HELD
    if axis.curve.is_fine:
        # With ridge alone, its heights are shrunk as a factor's levels are.
        return np.eye(axis.width) / _LEVEL_VARIANCE + held, _roughness(axis)
    steps = _roughness(axis) + held
    bends = _widened(_bends(axis.curve), axis)
    if not len(bends):
        return (steps,)
    return steps, _squares(bends) * (axis.curve.width - 1) ** 3 / _BEND_VARIANCE


def monotone_constraints(axes: Sequence[Axis]) -> Floats | None:
    """C, such that the term is monotone where no element of C b is negative. None if it needn't be."""
    axis = axes[0]
    if not isinstance(axis, KnotAxis) or axis.curve.monotone is None or axis.curve.width < 2:
        return None
    rises = _widened(np.diff(np.eye(axis.curve.width), axis=0), axis)
    return rises if axis.curve.monotone == "up" else -rises


def _along(axis: Axis) -> Floats:
    if not isinstance(axis, KnotAxis):
        return np.eye(axis.width)
    return _roughness(axis) * _PAIR_ROUGHNESS + np.eye(axis.width) / axis.width * _PAIR_SIZE


def _roughness(axis: KnotAxis) -> Floats:
    """Of its steps, and of how far missing lies from its mean."""
    pieces = max(axis.curve.width - 1, 1)
    return _squares(_steps(axis)) * pieces / _STEP_VARIANCE + _squares(_missing(axis)) / _MISSING_VARIANCE


def _squares(contrasts: Floats) -> Floats:
    return contrasts.T @ contrasts


def _mean(curve: Smooth) -> Floats:
    return np.full((1, curve.width), 1 / curve.width)


def _widened(rows: Floats, axis: KnotAxis) -> Floats:
    """Contrasts of the knots, with a zero for the column of missing."""
    return np.hstack([rows, np.zeros((len(rows), axis.width - axis.curve.width))])


def _steps(axis: KnotAxis) -> Floats:
    """The differences between neighbouring knots, each over the size that is expected of it."""
    curve = axis.curve
    knots = np.eye(curve.width)
    rows = [np.diff(knots, axis=0) / np.sqrt(_step_variances(curve))[:, None]]
    if curve.period is not None:
        rows.append((knots[-1] - knots[0]) * (1 if curve.whole else _JOIN))
    return _widened(np.vstack(rows), axis)


def _step_variances(curve: Smooth) -> Floats:
    """With a mean of 1. Pieces hold equally many rows, but a curve can change more over a long one."""
    if curve.width < 3:
        return np.ones(curve.width - 1)
    roots = np.sqrt(np.diff(curve.knots))
    variances = (roots / np.median(roots)).clip(1 / _MOST_UNEVEN, _MOST_UNEVEN)
    return np.asarray(variances / variances.mean())


def _bends(curve: Smooth) -> Floats:
    """The change of slope at each inner knot, times the harmonic mean of the lengths of its two pieces.

    For even knots that is the second difference. A line has none, however the knots lie, and yet a curve
    may bend sharply where the values are dense.
    """
    if curve.width < 3 or curve.whole:
        return np.zeros((0, curve.width))
    lengths = np.diff(curve.knots)[:, None]
    rises = np.diff(np.eye(curve.width), axis=0)
    if curve.period is not None:
        return rises - np.roll(rises, 1, axis=0)
    before = lengths[:-1] / (lengths[:-1] + lengths[1:])
    return np.asarray(2 * (before * rises[1:] - (1 - before) * rises[:-1]))


def _missing(axis: KnotAxis) -> Floats:
    """The coefficient of missing, less the mean of the curve."""
    if not axis.variable.flagged:
        return np.zeros((0, axis.width))
    return np.append(np.full(axis.curve.width, -1 / axis.curve.width), 1.0)[None]
