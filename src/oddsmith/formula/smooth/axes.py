"""The axes of a penalised term's table of coefficients.

A curve has one axis, with a column for each knot, and a row lies between two of them. A shrunk factor has one
with a column for each level, and a number's repeated values have one with a column for each value. A pair has
one for each of its variables, and the first varies fastest.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number

_SINGLE_PRECISION = 1e-7
_NEARLY_ZERO = 1e-30
_WIDEST = 1e300

Locator = Callable[[Smooth, Floats], tuple[Integers, Floats]]


class Places(NamedTuple):
    """Where rows lie on an axis: 1 - fraction of each is in the column `code`, and the rest in the next.

    Levels have no `fractions`. A negative code is a level without a column.
    """

    codes: Integers
    fractions: Floats | None


class KnotAxis(Struct, frozen=True):
    """A column for each of the curve's knots, and a last one for missing if training had any."""

    variable: Number
    curve: Smooth

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.curve.width + self.variable.flagged

    @property
    def labels(self) -> list[str]:
        """Each knot's number, from 1."""
        return [*map(str, range(1, self.curve.width + 1)), *["missing"] * self.variable.flagged]

    def locate(self, values: Floats, among_knots: Locator = Smooth.locate) -> Places:
        """Missing lies all the way from the last knot to the next column. Values may be complex."""
        number = self.variable
        missing = np.isnan(values)
        if not number.filled or not missing.any():
            return Places(*among_knots(self.curve, values))
        codes, fractions = among_knots(self.curve, np.where(missing, number.mean, values))
        if number.flagged:
            codes[missing] = self.curve.width - 1
            fractions[missing] = 1
        return Places(codes, fractions)


class LevelAxis(Struct, frozen=True, dict=True):
    """A column for each of the `chosen` levels, which are places among the factor's."""

    variable: Factor
    chosen: tuple[int, ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.chosen)

    @property
    def labels(self) -> list[str]:
        """The chosen levels."""
        return [self.variable.levels[place] for place in self.chosen]

    @cached_property
    def level_columns(self) -> Integers:
        """The column of each level, or -1. One more entry stands for a level that training lacked."""
        columns = np.full(len(self.variable.levels) + 1, -1)
        columns[list(self.chosen)] = np.arange(self.width)
        return columns

    def locate(self, values: Integers) -> Places:
        """The column of each row's level."""
        return Places(self.level_columns.take(np.maximum(values, -1), mode="wrap"), None)


class ValueAxis(Struct, frozen=True, dict=True):
    """A column for each of some ascending `values` of a number. Any other value has none."""

    variable: Number
    values: tuple[float, ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.values)

    @property
    def labels(self) -> list[str]:
        """The values, in digits enough to tell them apart and to be matched if they are typed."""
        texts = ([f"{value:.{digits}g}" for value in self.values] for digits in range(8, 18))
        return next(each for each in texts if self._are_matched(each))

    def _are_matched(self, texts: list[str]) -> bool:
        return bool((self.locate(np.array(texts, float)).codes == np.arange(self.width)).all())

    @cached_property
    def edges(self) -> Floats:
        """The start and the end of a span about each value, which allows for saving in single precision."""
        values = np.array(self.values)
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(gaps[:-1], gaps[1:]).clip(max=1 if self.variable.whole else _WIDEST)
        reach = np.minimum(_SINGLE_PRECISION * np.abs(values) + _NEARLY_ZERO, nearest / 4)
        reach = np.maximum(reach, 2 * np.spacing(np.abs(values)))
        return np.column_stack([values - reach, values + reach]).ravel()

    def locate(self, values: Floats) -> Places:
        """The column of each row's value, which may be complex. A missing one has none."""
        passed = self.edges.searchsorted(values.real, side="right")
        return Places(np.where(passed % 2, passed // 2, -1), None)


Axis = KnotAxis | LevelAxis | ValueAxis


def corners(axes: Sequence[Axis], places: Sequence[Places]) -> tuple[Integers, list[tuple[int, Any]]]:
    """Each row's first cell in the table, or -1; then each cell that it touches, as a step and a weight.

    A weight of None means ones.
    """
    cells = places[0].codes
    if len(axes) == 2:
        others = places[1].codes
        cells = np.where((cells < 0) | (others < 0), -1, cells + others * axes[0].width)
    touched: list[tuple[int, Any]] = [(0, None)]
    for stride, (_, fractions) in zip((1, axes[0].width), places, strict=False):
        if fractions is not None:
            touched = [
                (step + further, share if weight is None else weight * share)
                for further, share in ((0, 1 - fractions), (stride, fractions))
                for step, weight in touched
            ]
    return cells, touched
