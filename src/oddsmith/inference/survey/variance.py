"""What each way of finding a survey's variance gives."""

import math

from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.notes.note import Note


class WhitenedVariance(Struct, frozen=True):
    """The covariance of the estimates, in coordinates where the information is the identity.

    Attributes:
        middle: (parameters, parameters).
        design_df: the design's degrees of freedom.
        most_df: a limit on those of any test, where a few heavy rows make most of the variance.
        notes: what the user must know of it.
    """

    middle: Floats
    design_df: int
    most_df: float = math.inf
    notes: tuple[Note, ...] = ()
