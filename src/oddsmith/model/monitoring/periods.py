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
from oddsmith.model.monitoring.named_periods import EXAMPLES, first_days, unit_of

MOST_PERIODS = 40
_MOST_STEPS = 1_000
_ROUNDING = 1e-6
_ROWS_TRIED = 100
_CALENDAR = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


class Clock(Struct, frozen=True):
    """The `column` of times. Dates are read as days since 1970.

    If it names quarters or weeks, that is its `unit`, and each is read as its first day.
    """

    column: str
    is_date: bool
    unit: str | None = None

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
        if unit := next(filter(None, map(unit_of, head.series(column))), None):
            return cls(column, is_date=True, unit=unit)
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
        if self.unit is None:
            times = table.numbers(self.column, self.is_date).values
        else:
            times = first_days(table.series(self.column), self.unit)
        if not (is_known := np.isfinite(times)).all():
            raise self._unreadable(table.series(self.column)[int(is_known.argmin())])
        return times

    def _unreadable(self, cell: object) -> DataError:
        wanted = "a number, or a date such as 2026-03-31"
        if self.unit is not None:
            wanted = f"a {self.unit} of the calendar, such as {EXAMPLES[self.unit]}"
        elif np.isfinite(as_times(pl.Series([str(cell)]), "day-first").values[0]):
            return DataError(
                f'The time {self.column} has "{cell!s:.40}", whose day and month are in doubt. '
                f"Give {option('dates', 'day-first')} or {option('dates', 'month-first')}."
            )
        found = "is missing in some rows" if cell is None else f'has the value "{cell!s:.40}"'
        return DataError(f"The time {self.column} {found}. Give every row {wanted}.")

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
            shortest = self.unit or ("month" if (days.dt.day() == 1).all() else "day")
            units = list(_CALENDAR.items())[list(_CALENDAR).index(shortest) :]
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
