"""The values of a model's variables in some rows, and the limits on what a value may be."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, option

Rows = slice | Integers

# Sums of squares of numbers beyond this, or of spans below its reciprocal, leave float64's range.
_LARGEST = 1e140


class Values(Struct, frozen=True):
    """`columns` has, by variable's name, floats for a number, codes for a factor and a matrix for a group.

    It also has the codes of a mixed model's groups, or of matched sets, under `groupings.codes_key`.
    """

    count: int
    columns: dict[str, Any]
    offset: Floats | None = None

    def take(self, rows: Rows, without: str | None = None) -> "Values":
        """Some of the rows. `without` names a group that is too large to copy."""
        if isinstance(rows, slice):
            count = len(range(*rows.indices(self.count)))
            if count == self.count and without is None:
                return self
        else:
            count = len(rows)
        columns = {name: column[rows] for name, column in self.columns.items() if name != without}
        return Values(count, columns, None if self.offset is None else self.offset[rows])


def split_into_blocks(rows: Integers | None, count: int, length: int) -> list[tuple[slice, Rows]]:
    """Cut some `rows`, or all `count` of them, into even blocks of about `length`.

    For each block it gives the block's place among those rows, and the rows themselves.
    """
    total = count if rows is None else len(rows)
    blocks = round(total / length)
    if blocks <= 1:
        whole = slice(0, total)
        return [(whole, whole if rows is None else rows)]
    places = [slice(total * block // blocks, total * (block + 1) // blocks) for block in range(blocks)]
    return [(place, place if rows is None else rows[place]) for place in places]


def numbers_as_text(values: Floats, is_time: bool = False) -> pl.Series:
    """Numbers, or the dates of days since 1970, as a message shows them."""
    series = pl.Series(values, dtype=pl.Float64, nan_to_null=True)
    if is_time:
        series = series.floor().cast(pl.Int32, strict=False).cast(pl.Date)
    return series.cast(pl.String).str.strip_suffix(".0").fill_null("missing")


def refuse_infinite(name: str, infinite: Flags, is_computed: bool = False, is_matrix: bool = False) -> None:
    """Stop if any training row is `infinite`. The remedy depends on where the values came from."""
    count = int(infinite.sum())
    if not count:
        return
    where = f"in {counted(count, 'row')}, first in row {infinite.argmax():,} (counting from 0)"
    if is_computed:
        example = ": log(x + 1) suits a column with zeros" if "log" in name else ""
        raise DataError(
            f"{name} is infinite or undefined {where}. Correct or blank those values, or change the "
            f"formula{example}."
        )
    blank = "put NaN" if is_matrix else f"give {option('na', ['inf', '-inf'])}"
    raise DataError(f"{name} is infinite {where}. Correct those values or, if they mean missing, {blank}.")


def is_extreme(largest: Any, span: Any) -> Any:
    """Whether columns with these largest sizes and these spans would overflow or underflow in a fit."""
    return (largest > _LARGEST) | ((span > 0) & (span < 1 / _LARGEST))


def refuse_extreme(name: str, largest: float, span: float) -> None:
    """Stop at a column that `is_extreme`."""
    if is_extreme(largest, span):
        raise DataError(
            f"{name} has values of size {largest:.3g}, whose squares can't be held in floating point. "
            "Change its units, or blank the values if they stand for missing."
        )


def is_sound_range(low: Any, high: Any) -> bool:
    """Whether training could have given these ranges, with room to spare."""
    return bool(np.all((low >= -10 * _LARGEST) & (low <= high) & (high <= 10 * _LARGEST)))
