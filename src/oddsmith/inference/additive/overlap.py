"""What a pair has in common with its two columns' own terms.

The fit may put any part of a column's effect in a pair, so neither term means much alone. For reading, each
pair's average over one column is handed to the other column's term, as in an analysis of variance. The sum
of the terms, and so every prediction, stays the same.
"""

from functools import reduce

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.smooth.axes import Axis, KnotAxis, LevelAxis
from oddsmith.inference.effects.average_row import AverageRow


class Reading(Struct, frozen=True):
    """A term's coefficients as they are read: `matrix` times those of the model's `columns`."""

    columns: Integers
    matrix: Floats

    @classmethod
    def as_fitted(cls, term: Term) -> "Reading":
        """The term's own coefficients."""
        return cls(np.arange(term.columns.start, term.columns.stop), np.eye(term.width))


def readings(encoding: Encoding, average: AverageRow) -> dict[str, Reading]:
    """By the term's name, for each term that gives or takes anything."""
    alone = (term for term in encoding.terms if len(term.axes) == 1 and not term.has_repeats)
    own_terms = {term.variables[0].name: term for term in alone}
    found: dict[str, Reading] = {}
    for pair, means in zip(encoding.terms, average.terms, strict=True):
        if len(pair.axes) != 2:
            continue
        fitted = Reading.as_fitted(pair)
        left = [np.eye(width) for width in pair.widths]
        for side, other in ((0, 1), (1, 0)):
            taker = own_terms.get(pair.variables[side].name)
            shares = np.array(means.margins[other])
            # A pair that lacks some of a factor's levels has no average over it.
            if taker is None or not np.isclose(shares.sum(), 1, rtol=0, atol=1e-9):
                continue
            left[other] = left[other] - shares
            factors = {side: _onto(taker.axes[0], pair.axes[side]), other: shares[None]}
            so_far = found.get(taker.name) or Reading.as_fitted(taker)
            found[taker.name] = Reading(
                np.append(so_far.columns, fitted.columns),
                np.hstack([so_far.matrix, np.kron(factors[1], factors[0])]),
            )
        found[pair.name] = Reading(fitted.columns, reduce(np.kron, left[::-1]))
    return found


def _onto(fine: Axis, coarse: Axis) -> Floats:
    """(fine, coarse): the same function on the finer axis, which has all the other's knots or levels."""
    if isinstance(fine, KnotAxis):
        assert isinstance(coarse, KnotAxis)
        matrix = np.zeros((fine.width, coarse.width))
        for place, hat in enumerate(np.eye(coarse.curve.width)):
            matrix[: fine.curve.width, place] = np.interp(fine.curve.knots, coarse.curve.knots, hat)
        if fine.variable.flagged:
            matrix[-1, -1] = 1
        return matrix
    assert isinstance(fine, LevelAxis)
    assert isinstance(coarse, LevelAxis)
    return np.asarray(np.equal.outer(fine.chosen, coarse.chosen), dtype=float)
