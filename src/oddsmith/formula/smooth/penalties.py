"""The penalties of a term, as matrices S over its columns. A fit adds b'Sb for each, times a strength.

A term's penalties add up to a matrix of full rank, so strong ones shrink it to nothing. A curve's columns add
up to the intercept's. Its first penalty therefore has the square of its mean height, which costs nothing
since the intercept takes up that mean.
"""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.formula.smooth.axes import Axis, KnotAxis, LevelAxis
from oddsmith.formula.smooth.curve import Smooth

# A cycle's last knot is its first. A step between those two costs as much as one this many times its size.
_JOIN = 100.0


def term_penalties(axes: Sequence[Axis]) -> tuple[Floats, ...]:
    """For a curve: its steps, its bends, and how far missing lies from its mean. For levels: ridge.

    A pair has a penalty on the steps along each axis, as in a tensor product (Wood, 2006).
    """
    if all(isinstance(axis, LevelAxis) for axis in axes):
        return (np.eye(np.prod([axis.width for axis in axes])),)
    if len(axes) == 2:
        first, second = axes
        return (
            np.kron(np.eye(second.width), _along(first)),
            np.kron(_along(second), np.eye(first.width)),
        )
    (axis,) = axes
    assert isinstance(axis, KnotAxis)
    contrasts = [_steps(axis), _widened(_bends(axis.curve), axis), _missing(axis)]
    return tuple(rows.T @ rows for rows in contrasts if len(rows))


def monotone_constraints(axes: Sequence[Axis]) -> Floats | None:
    """C, such that the term is monotone where no element of C b is negative. None if it needn't be."""
    axis = axes[0]
    if not isinstance(axis, KnotAxis) or axis.curve.monotone is None or axis.curve.width < 2:
        return None
    rises = _widened(np.diff(np.eye(axis.curve.width), axis=0), axis)
    return rises if axis.curve.monotone == "up" else -rises


def _along(axis: Axis) -> Floats:
    if isinstance(axis, LevelAxis):
        return np.eye(axis.width)
    rows = np.vstack([_steps(axis), _missing(axis)])
    return rows.T @ rows


def _widened(rows: Floats, axis: KnotAxis) -> Floats:
    """Contrasts of the knots, with a zero for the column of missing."""
    return np.pad(rows, [(0, 0), (0, axis.width - axis.curve.width)])


def _steps(axis: KnotAxis) -> Floats:
    """The differences between neighbouring knots, and the mean."""
    curve = axis.curve
    knots = np.eye(curve.width)
    rows = [np.diff(knots, axis=0), knots.mean(axis=0)]
    if curve.period is not None:
        rows.append((knots[-1] - knots[0]) * (1 if curve.whole else _JOIN))
    return _widened(np.vstack(rows), axis)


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
