"""Reads a batch's times, and groups them into periods: those of the calendar, or round steps of a number."""

import math

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.table import Table
from oddsmith.columns.times import as_times

MOST_PERIODS = 40
_MOST_STEPS = 1_000
_ROUNDING = 1e-6
_ROWS_TRIED = 100
_CALENDAR = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


class Clock(Struct, frozen=True):
    """The `column` of times. Dates are read as days since 1970."""

    column: str
    is_date: bool

    @classmethod
    def of(cls, head: Table, wanted: str) -> "Clock":
        """From a table's first rows."""
        if not isinstance(wanted, str):
            raise DataError(f"time is {wanted!r:.60}. Give the name of a column of dates or numbers.")
        column = head.find(wanted, "the time")
        if head.kind(column) == "time":
            return cls(column, is_date=True)
        # A table in memory is its own head, and trying all its dates as numbers would outlast the rest.
        head = head.select([column]).take(range(min(head.height, _ROWS_TRIED)))
        numbers = head.numbers(column)
        # Such as 20260331.
        has_eight_digits = (
            len(numbers.values) and (numbers.values >= 1e7).all() and (numbers.values < 1e8).all()
        )
        if has_eight_digits and not head.numbers(column, time=True).unreadable.any():
            return cls(column, is_date=True)
        return cls(column, bool(numbers.unreadable.any()))

    def read(self, table: Table) -> Floats:
        """Each row's time."""
        times = table.numbers(self.column, self.is_date).values
        if not (is_known := np.isfinite(times)).all():
            cell = table.series(self.column)[int(is_known.argmin())]
            if np.isfinite(as_times(pl.Series([str(cell)]), "day-first").values[0]):
                raise DataError(
                    f'The time {self.column} has "{cell!s:.40}", whose day and month are in doubt. '
                    f"Give {option('dates', 'day-first')} or {option('dates', 'month-first')}."
                )
            found = "is missing in some rows" if cell is None else f'has the value "{cell!s:.40}"'
            raise DataError(
                f"The time {self.column} {found}. Give every row a number, or a date such as 2026-03-31."
            )
        return times

    def step(self, low: float, high: float) -> float:
        """The finest step in which times over this range are counted. Each divides any coarser one."""
        if self.is_date:
            return 1.0
        span = max(high - low, 1e-9 * abs(high), 1e-9)
        return 10.0 ** math.ceil(math.log10(span / _MOST_STEPS))

    def periods(self, starts: Floats) -> tuple[Integers, pl.Series, str]:
        """For steps with these starts: the period of each, the periods' starts, and what they are called."""
        if self.is_date:
            days = pl.Series("period", starts).cast(pl.Int32).cast(pl.Date)
            # Months, such as 2026-03, are read as their first days.
            units = list(_CALENDAR.items())[2 if (days.dt.day() == 1).all() else 0 :]
            options = ((name, days.dt.truncate(every)) for name, every in units)
        else:
            finest = self.step(starts[0], starts[-1])
            lengths = (finest * 10**power * digit for power in range(4) for digit in (1, 2, 5))
            options = (("period", pl.Series("period", start_of_step(starts, each))) for each in lengths)
        for name, of_steps in options:  # noqa: B007
            if of_steps.n_unique() <= MOST_PERIODS:
                break
        return of_steps.rle_id().to_numpy().astype(np.intp), of_steps.unique(maintain_order=True), name


def steps_of(times: Floats, step: float) -> tuple[Floats, Integers]:
    """The starts of the steps that hold any of these times, and each time's place among them."""
    if not len(times):
        return times, np.zeros(0, dtype=np.intp)
    numbers = np.floor(times / step + _ROUNDING)
    first = numbers.min()
    places = (numbers - first).astype(np.intp)
    is_used = np.bincount(places) > 0
    starts = start_of_step((first + np.flatnonzero(is_used) + 0.5) * step, step)
    return starts, places if is_used.all() else (is_used.cumsum() - 1)[places]


def start_of_step(times: Floats, step: float) -> Floats:
    """The multiple of `step` at or below each time, whatever the rounding of a time that is one."""
    digits = 2 - math.floor(math.log10(step))
    return np.round(np.floor(times / step + _ROUNDING) * step, digits)
