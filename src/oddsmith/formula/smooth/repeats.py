"""The values of a number that recur in training, each with a shrunk effect of its own beside the curve.

A number may be a code, as a district's is, or may stand for one, as a household's income does in a panel.
Rows that share such a value share more than a curve can follow. This term is a random effect of the value. It
says nothing of the values between, so any other value scores by the curve alone.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.smooth.axes import ValueAxis
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number

MOST_VALUES = 1500
# Values that differ by less than this share are one, as 0.1 + 0.2 and 0.3 are.
_ROUNDING = 1e-12
_LEAST_GAP = 1e-200


class Repeats(Struct, frozen=True, forbid_unknown_fields=True):
    """Its fields are those of the model file. The `values` ascend."""

    variable: str
    values: tuple[float, ...]

    def axis(self, variable: Variable) -> ValueAxis:
        """The term's one axis."""
        assert isinstance(variable, Number)
        return ValueAxis(variable, self.values)

    def is_sound(self, variable: Variable | None) -> bool:
        """Whether a fit could have produced it. A model file may have been edited."""
        values = np.array(self.values)
        return (
            isinstance(variable, Number)
            and can_have_repeats(variable)
            and 0 < len(values) <= MOST_VALUES
            and bool(((variable.low <= values) & (values <= variable.high)).all())
            and len(distinct_places(values)) == len(values)
        )


def can_have_repeats(number: Number) -> bool:
    """A date doesn't come again, and a value's own effect could undo a curve's being monotone."""
    return number.has_free_curve and not number.is_time


def distinct_places(ascending: Floats) -> Integers:
    """The places of the values that exceed the one before by more than rounding."""
    sizes = np.abs(ascending)
    # Long codes differ by 1.
    rounding = np.minimum(_ROUNDING * sizes, np.maximum(0.5, 4 * np.spacing(sizes)))
    return np.flatnonzero(np.diff(ascending, prepend=-np.inf) > rounding + _LEAST_GAP)
