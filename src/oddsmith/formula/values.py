"""The value of each variable in some rows of a table."""

from dataclasses import dataclass
from typing import Any

from oddsmith.base.arrays import Floats, Integers

Rows = slice | Integers


@dataclass(frozen=True)
class Values:
    """By variable's name: floats for a number, level codes for a factor, a matrix for a group."""

    count: int
    columns: dict[str, Any]
    offset: Floats | None = None

    def take(self, rows: Rows, without: str | None = None) -> "Values":
        """Some of the rows. `without` names a group that is too large to copy."""
        count = len(range(*rows.indices(self.count))) if isinstance(rows, slice) else len(rows)
        if count == self.count and without is None and isinstance(rows, slice):
            return self
        columns = {name: column[rows] for name, column in self.columns.items() if name != without}
        return Values(count, columns, None if self.offset is None else self.offset[rows])


def split_into_blocks(rows: Integers | None, count: int, length: int) -> list[tuple[slice, Rows]]:
    """Cut a selection into even stretches of about `length`: each one's place in it, and its rows."""
    total = count if rows is None else len(rows)
    pieces = round(total / length)
    if pieces <= 1:
        return [(slice(0, total), slice(0, total) if rows is None else rows)]
    places = [slice(total * piece // pieces, total * (piece + 1) // pieces) for piece in range(pieces)]
    return [(place, place if rows is None else rows[place]) for place in places]
