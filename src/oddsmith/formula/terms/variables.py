"""The frozen inputs of a model: what each was in training, and the columns that it becomes."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.columns.options import Codes
from oddsmith.columns.table import member_prefix
from oddsmith.formula.expressions import Expression
from oddsmith.formula.terms.curves import Polynomial, Spline


class Number(Struct, frozen=True, tag="number", omit_defaults=True):
    """With `filled`, a missing value becomes the mean; with `flagged`, it also sets a column of its own.

    `whole` says whether every training value was a whole number. A file of format version 1 doesn't tell.
    """

    name: str
    expression: Expression
    low: float
    high: float
    mean: float
    curve: Polynomial | Spline | None = None
    filled: bool = False
    flagged: bool = False
    whole: bool | None = None

    def column_names(self) -> list[str]:
        names = [self.name]
        if self.curve is not None:
            names = [f"{self.name}[{number + 1}]" for number in range(self.curve.width)]
        return [*names, f"{self.name}[missing]"] if self.flagged else names

    def columns(self, values: Floats) -> list[Floats]:
        if self.filled:
            missing = np.isnan(values)
            values = np.where(missing, self.mean, values)
        columns = [values] if self.curve is None else self.curve.columns(values)
        return [*columns, missing.astype(float)] if self.filled and self.flagged else columns

    def column_ranges(self) -> list[tuple[float, float]]:
        """About the lowest and highest value of each column."""
        ranges = [(self.low, self.high)]
        if self.curve is not None:
            grid = self.curve.columns(np.linspace(self.low, self.high, 200))
            ranges = [(column.min(), column.max()) for column in grid]
        return [*ranges, (0.0, 1.0)] if self.flagged else ranges


class Factor(Struct, frozen=True, tag="factor", omit_defaults=True):
    """The first level is the reference. With `flagged`, the last level stands for a missing value.

    Levels that were value labels have their `codes`, in the same order. `na` are further values for missing.
    """

    name: str
    levels: tuple[str, ...]
    commonest: str
    flagged: bool = False
    codes: Codes = ()
    na: Codes = ()

    def __post_init__(self) -> None:
        if self.commonest not in self.levels:
            raise ValueError(f"{self.name} has no level {self.commonest!r}")
        if self.codes and len(self.codes) != len(self.known):
            raise ValueError(f"the codes of {self.name} don't match its levels")

    @property
    def known(self) -> tuple[str, ...]:
        """The levels that a value can have."""
        return self.levels[: len(self.levels) - self.flagged]

    def first_coded(self, every_level: bool) -> int:
        """The first level with a column. A lone level keeps one, so that it is reported as constant."""
        return 0 if every_level or len(self.levels) == 1 else 1

    def column_names(self, every_level: bool) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels[self.first_coded(every_level) :]]


class Group(Struct, frozen=True, tag="group", omit_defaults=True, dict=True):
    """Many numbers under one name. The members of a `bare` matrix count as separate terms."""

    name: str
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    bare: bool = False

    def __post_init__(self) -> None:
        if not math.prod(self.shape) == len(self.low) == len(self.high):
            raise ValueError(f"the ranges of {self.name} don't match its shape")

    @property
    def width(self) -> int:
        return len(self.low)

    @cached_property
    def fences(self) -> tuple[Floats, Floats]:
        """Beyond these a value is far: a whole span outside the training range."""
        low, high = np.array(self.low), np.array(self.high)
        # Members on one scale, and those that never varied, are judged by the range of the whole group.
        pooled = (low == high) | (not self.bare)
        low, high = np.where(pooled, low.min(), low), np.where(pooled, high.max(), high)
        return 2 * low - high, 2 * high - low

    def column_names(self) -> list[str]:
        prefix = member_prefix(self.name, self.bare)
        return [f"{prefix}{number}" for number in range(1, self.width + 1)]


Variable = Number | Factor | Group
