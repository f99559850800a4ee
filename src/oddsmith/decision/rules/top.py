"""A budget at scoring time: alarms for the highest scores of one table, whatever the model's threshold.

Exactly so many rows get an alarm, unless fewer have a score. Of rows that tie at the cut, the earlier win.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from numbers import Integral

import numpy as np
from msgspec import Struct

from oddsmith.base.arguments import finite_number
from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import RuleError
from oddsmith.base.words import option


def read_top(top: object) -> int | Fraction:
    """A number of rows, or a share of them just as it was written: 0.29 of 100 rows is 29."""
    number = finite_number(top, "top")
    if isinstance(top, Integral) and number >= 0:
        return int(top)
    if not 0 < number < 1:
        raise RuleError(
            f"top is {top!r:.60}. Give a whole number of rows, as in {option('top', 200)}, or a share above "
            f"0 and below 1, as in {option('top', 0.05)}."
        )
    return Fraction(str(number))


class TopRows(Struct):
    """Gives alarms to a table's partitions in order: above the `cut`, and to so many more `ties` at it."""

    cut: float
    ties: int

    @classmethod
    def of(
        cls, top: int | Fraction, partitions: Iterable[Floats], count_rows: Callable[[], int]
    ) -> "TopRows":
        """From one pass over the scores, in which NaN is an unscored row. Only the highest are held.

        A share is of all the table's rows, and is rounded down.
        """
        count = top if isinstance(top, int) else math.floor(top * count_rows())
        if not count:
            return cls(math.inf, 0)
        held: list[Floats] = [np.empty(0)]
        for scores in partitions:
            held.append(scores[~np.isnan(scores)])
            if sum(map(len, held)) > 2 * count:
                held = [_highest(held, count)]
        highest = _highest(held, count)
        cut = float(highest.min(initial=math.inf))
        return cls(cut, int(np.count_nonzero(highest == cut)))

    def alarms(self, scores: Floats) -> Flags:
        """Those of the next partition."""
        alarms: Flags = scores > self.cut
        tied = np.flatnonzero(scores == self.cut)[: self.ties]
        alarms[tied] = True
        self.ties -= len(tied)
        return alarms


def _highest(pieces: list[Floats], count: int) -> Floats:
    scores = np.concatenate(pieces)
    return scores if len(scores) <= count else np.partition(scores, -count)[-count:].copy()
