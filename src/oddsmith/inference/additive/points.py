"""The values of a variable at which its term's shape is given."""

from datetime import date, timedelta

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import LimitError
from oddsmith.formula.smooth.axes import Axis, KnotAxis
from oddsmith.formula.smooth.curve import DATE_CYCLES, Smooth
from oddsmith.formula.term import Term
from oddsmith.formula.terms.number import Number
from oddsmith.inference.effects.average_row import TermMeans

MISSING = "missing"
_GRID_POINTS = 25
_MOST_LEVELS = 3_000
_A_MONDAY_IN_JANUARY = date(2001, 1, 1)


class Points(Struct, frozen=True):
    """Some values of one variable.

    Attributes:
        texts: each value in words.
        numbers: each as a number: for a date its days since 1970, and for a cycle its place in that. NaN for
            a level, a bin or missing.
        columns: (points, columns): what a row with each value has in the variable's columns.
        shares: of the training weight. A row between two knots is shared between them. NaN if unknown.
        is_date: whether the numbers are dates.
        is_cycle: whether they are places in a cycle of dates.
    """

    texts: list[str]
    numbers: Floats
    columns: Floats
    shares: Floats
    is_date: bool = False
    is_cycle: bool = False

    @property
    def is_numeric(self) -> bool:
        """Whether a line should join them. Two values are read as levels."""
        return bool(np.isfinite(self.numbers).sum() > 2)


def points_of(term: Term, means: TermMeans) -> list[Points]:
    """For each variable of an s() term, or for the one of a plain term."""
    if term.axes:
        return [_along(axis, np.array(own)) for axis, own in zip(term.axes, means.margins, strict=True)]
    if (binned := term.binned) is not None:
        labels = binned.bin_labels()
        shown = [place for place, label in enumerate(labels) if label is not None]
        counts = np.array(binned.binning.counts or [np.nan] * len(labels), dtype=float)
        texts = [str(labels[place]) for place in shown]
        return [Points(texts, _unknown(texts), binned.bin_columns()[shown], counts[shown] / counts.sum())]
    if (factor := term.factor) is not None:
        texts = list(factor.levels)
        if len(texts) > _MOST_LEVELS:
            raise LimitError(
                f"{factor.name} has {len(texts):,} levels, and the limit for a shape is {_MOST_LEVELS:,}. "
                "Ask for the other terms by name, and see its odds ratios instead."
            )
        return [Points(texts, _unknown(texts), factor.coding(term.every_level[0]), _unknown(texts))]
    number = term.numbers[0]
    grid = np.linspace(number.low, number.high, _GRID_POINTS)
    grid = np.unique(grid.round() if number.whole else grid)
    texts = _number_texts(number, grid) + [MISSING] * number.flagged
    values = np.append(grid, [np.nan] * number.flagged)
    return [Points(texts, values, np.column_stack(number.columns(values)), _unknown(texts), number.is_time)]


def _along(axis: Axis, shares: Floats) -> Points:
    columns = np.eye(axis.width)
    if not isinstance(axis, KnotAxis):
        return Points(axis.labels, _unknown(axis.labels), columns, shares)
    number = axis.variable
    knots = np.array(axis.curve.knots)
    is_cycle = number.is_time and axis.curve.period is not None
    texts = _cycle_texts(axis.curve) if is_cycle else _number_texts(number, knots)
    numbers = np.append(knots, [np.nan] * number.flagged)
    is_date = number.is_time and not is_cycle
    return Points(texts + [MISSING] * number.flagged, numbers, columns, shares, is_date, is_cycle)


def _unknown(texts: list[str]) -> Floats:
    return np.full(len(texts), np.nan)


def _number_texts(number: Number, values: Floats) -> list[str]:
    """In as few digits as tell them apart."""
    if number.is_time:
        moments = np.round(values * 86_400).astype("datetime64[s]")
        days = moments.astype("datetime64[D]")
        shown = days if len(np.unique(days)) == len(days) else moments
        return [str(moment).replace("T", " ") for moment in shown]
    for digits in range(4, 18):
        texts = [
            f"{value:.0f}" if 1e3 <= abs(value) < 1e15 and digits == 4 else f"{value:.{digits}g}"
            for value in values
        ]
        if len(set(texts)) == len(texts):
            break
    return texts


def _cycle_texts(curve: Smooth) -> list[str]:
    if curve.period == DATE_CYCLES["day"].period:
        return [
            f"{minute // 60:02}:{minute % 60:02}" for minute in (round(knot * 1440) for knot in curve.knots)
        ]
    days = [_A_MONDAY_IN_JANUARY + timedelta(min(round(knot), 364)) for knot in curve.knots]
    return [f"{day:%a}" if curve.whole else f"{day.day} {day:%b}" for day in days]
